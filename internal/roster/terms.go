package roster

import (
	"time"

	"github.com/anchorlog/anchorlog/anchor"
)

// Terms are what a fleet's roster changes in the audit of one chain (section 9.5 of the specification).
// Package fleet hands them to package audit, which fills in Series and what follows it. Each audit needs its own.
type Terms struct {
	// SpareLookup gives the lookup that the fleet's pack has of an install from a log, unverified.
	// If there is none, its error wraps fs.ErrNotExist. It is needed only offline.
	SpareLookup func(id anchor.ID, origin string) ([]byte, error)
	// SpareReceipt is like SpareLookup, for the receipt that dates the install's records.
	// If it is set, a lookup without evidence also fills in Series, online too.
	SpareReceipt func(id anchor.ID, origin string) ([]byte, error)
	// Losses has the exception of each key that has one.
	Losses map[anchor.ID]*Loss
	// Erasures are those of the chain's keys and of the enrolled ids that the evidence holds, and
	// Retentions the fleet's. Both are oldest first. Only one from before DeclaredBefore excuses a gap.
	Erasures       []*Erasure
	Retentions     []*Retention
	DeclaredBefore time.Time
	// OtherCovers are the Covers of the same evidence's audits for other chains.
	OtherCovers []map[uint64]Cover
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
	// Covers has an element for each gap, by the number of its last record.
	Covers map[uint64]Cover
}

// A Cover is what the matching statements that cover a gap show of its age.
type Cover struct {
	// By is their earliest time, and Undated says that one of them has none.
	By      time.Time
	Undated bool
	// FirstIndexes has their lowest index in each log, by origin.
	FirstIndexes map[string]uint64
	// BehindHole says that a pack may lack the first receipt that covers the gap. HoleStart is the time before that hole, or zero.
	BehindHole bool
	HoleStart  time.Time
}

// SeriesFacts are about one key's statements in one log.
type SeriesFacts struct {
	ID  anchor.ID
	Log string
	// Records is how many the latest statement covers.
	Records uint64
	// Matched is how many the last statement that matches the evidence covers.
	Matched uint64
	// Shortened says that the key's loss applied. The chain was then held against the first Proved records only.
	Shortened bool
	Proved    uint64
	// LatestInGap says that the latest statement ends inside a gap, and so could not be checked.
	LatestInGap bool

	// FirstKnown says that the series' first statement with records is known to be the one at FirstIndex.
	// FirstNotBefore, unless it is zero, is a time before which that statement was not in the log.
	FirstKnown     bool
	FirstIndex     uint64
	FirstNotBefore time.Time

	// RecordsBy, unless it is zero, is a time by which all Records were anchored. Unread says why a receipt
	// for that could not be had or used. Both are only for a lookup without evidence.
	RecordsBy time.Time
	Unread    error
}
