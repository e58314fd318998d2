package roster

import (
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// This file has the two exceptions that excuse a gap (section 10.5 of the specification).

// An Erasure says that some records of a key were erased.
type Erasure struct {
	Place
	ID      anchor.ID
	Reason  string
	Records recordset.Set
	// Statement was the key's latest when the erasure was declared. It covers all of Records.
	Statement NamedStatement
}

// A Retention says that every machine's records expire at an age.
type Retention struct {
	Place
	Reason string
	Age    time.Duration
	// Replaced is the time of the next retention, or zero if there is none.
	Replaced time.Time
}

// Moment returns the time before which a record has to be anchored to have expired. Nothing expires
// after the lookups' time, after the audit was announced, or once the retention has been replaced.
func (r *Retention) Moment(asOf, declaredBefore time.Time) time.Time {
	earliest := asOf
	for _, limit := range []time.Time{declaredBefore.Truncate(time.Second), r.Replaced} {
		if !limit.IsZero() && limit.Before(earliest) {
			earliest = limit
		}
	}
	return earliest.Add(-r.Age)
}
