package roster

import (
	"time"

	"github.com/anchorlog/anchorlog/anchor"
)

// Terms are what a fleet's roster changes in the audit of one chain (section 9.5 of the specification).
// Package fleet hands them to package audit, which fills in Series, Erased and Expired. Each audit needs its own.
type Terms struct {
	// SpareLookup gives the lookup that the fleet's pack has of an install from a log, unverified.
	// If there is none, its error wraps fs.ErrNotExist. It is needed only offline.
	SpareLookup func(id anchor.ID, origin string) ([]byte, error)
	// Losses has the exception of each key that has one.
	Losses map[anchor.ID]*Loss
	// Erasures are those of the chain's keys and of the enrolled ids that the evidence holds, and
	// Retentions the fleet's. Both are oldest first. Only one from before DeclaredBefore excuses a gap.
	Erasures       []*Erasure
	Retentions     []*Retention
	DeclaredBefore time.Time
	// EnrolledBy is the time of the chain's first enrolment, from which on statements are expected.
	EnrolledBy time.Time
	// AtRest says that no further statement is expected.
	AtRest bool
	// SharedTail says that the evidence goes on as a later chain, whose audit judges the rest.
	SharedTail bool

	// Enrolled is set to make the fleet's own pack, which gets a lookup of each of these ids.
	Enrolled []anchor.ID

	// Series has what the audit found out about each series, beyond its report.
	Series []SeriesFacts
	// Erased and Expired get the number of records that each exception accounts for, early or not.
	Erased  map[*Erasure]uint64
	Expired map[*Retention]uint64
}

// SeriesFacts are about one key's statements in one log.
type SeriesFacts struct {
	ID  anchor.ID
	Log string
	// Records is how many the latest statement covers.
	Records uint64
	// Shortened says that the key's loss applied. The chain was then held against the first Proved records only.
	Shortened bool
	Proved    uint64

	// FirstKnown says that the series' first statement with records is known to be the one at FirstIndex.
	// FirstNotBefore, unless it is zero, is a time before which that statement was not in the log.
	FirstKnown     bool
	FirstIndex     uint64
	FirstNotBefore time.Time
}
