package roster

import (
	"errors"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// This file has the two exceptions that excuse a gap (sections 10.5 and 10.7 of the specification).

// An Erasure says that some records of a key were erased.
type Erasure struct {
	Place
	ID      anchor.ID
	Reason  string
	Records recordset.Set
	// Statement was the key's latest when the erasure was declared. It covers all of Records.
	Statement NamedStatement
	// Order counts the erasures and retentions of a whole line of fleets, from 1.
	Order int
}

// UpTo returns a copy without the records after number last.
func (e *Erasure) UpTo(last uint64) *Erasure {
	limited := *e
	limited.Records, _ = e.Records.Split(recordset.Span{First: 1, Last: last})
	return &limited
}

// A Retention says that every machine's records expire at an age.
type Retention struct {
	Place
	Reason string
	Age    time.Duration
	// Replaced is the time of the next retention, or zero if there is none.
	Replaced time.Time
	// MaybeReplacedSooner says that the next one's receipt could have been swapped for a later one, to keep this one alive.
	MaybeReplacedSooner bool
	// Order is as in an [Erasure].
	Order int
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

func (e Entry) checkErasure() error {
	if e.Statement == nil || e.Statement.Records > maxNumber {
		return errors.New("an erasure names the statement that covers its records")
	}
	if err := checkText("the list of records", e.Records, maxRecordsSize); err != nil {
		return err
	}
	records, err := recordset.Parse(e.Records)
	if err != nil || records.String() != e.Records {
		return errors.New("an erasure's records are not spelled in their one way, as in 7,12-40")
	}
	if records.Last() > e.Statement.Records {
		return errors.New("an erasure names a record that its statement does not cover")
	}
	return checkText("the reason", e.Reason, maxReasonSize)
}

func (e Entry) checkRetention() error {
	if e.Seconds == 0 || e.Seconds > uint64(MaxRetention/time.Second) {
		return errors.New("a retention is from one second to a hundred years")
	}
	return checkText("the reason", e.Reason, maxReasonSize)
}

// ErasureEntries returns as few entries as it takes to say that some records of an id were erased.
func ErasureEntries(id anchor.ID, records recordset.Set, latest NamedStatement, reason string) []Entry {
	var entries []Entry
	for len(records) > 0 {
		fitting := spansThatFit(records)
		entries = append(entries, Entry{Kind: KindErased, ID: id, Reason: reason, Records: records[:fitting].String(), Statement: &latest})
		records = records[fitting:]
	}
	return entries
}

// spansThatFit returns how many spans, from the first, one entry has room for.
func spansThatFit(records recordset.Set) int {
	size := -len(",")
	for i, span := range records {
		size += len(",") + len(span.String())
		if size > maxRecordsSize {
			return i
		}
	}
	return len(records)
}

func (f *Fleet) erase(key *Key, e Entry, place Place) {
	records, _ := recordset.Parse(e.Records) // ParseEntry has checked them
	f.excuses++
	erasure := &Erasure{Place: place, ID: e.ID, Reason: e.Reason, Records: records, Statement: *e.Statement, Order: f.excuses}
	key.Erasures = append(key.Erasures, erasure)
}

// endRetention takes the place of an entry that replaces the present retention, if there is one.
func (f *Fleet) endRetention(place Place) {
	if len(f.Retentions) == 0 {
		return
	}
	last := f.Retentions[len(f.Retentions)-1]
	if last.Replaced.IsZero() {
		last.Replaced = place.Time
		last.MaybeReplacedSooner = !place.IsEarliest
	}
}

func (f *Fleet) retain(e Entry, place Place) {
	f.endRetention(place)
	f.excuses++
	age := time.Duration(e.Seconds) * time.Second
	f.Retentions = append(f.Retentions, &Retention{Place: place, Reason: e.Reason, Age: age, Order: f.excuses})
}

// ErasuresOf returns those of some ids, oldest first. An id may be repeated, or not be enrolled.
func (f *Fleet) ErasuresOf(ids []anchor.ID) []*Erasure {
	var all []*Erasure
	for _, id := range ids {
		if key, ok := f.byID[id]; ok {
			all = append(all, key.Erasures...)
		}
	}
	slices.SortFunc(all, func(a, b *Erasure) int { return a.Order - b.Order })
	return slices.Compact(all)
}
