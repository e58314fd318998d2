package a2a

import (
	"iter"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
)

// Evidence is what a store knows beside the entries of a call. Pairing asks for it only where a verdict turns on it.
// The methods return no error: an implementation keeps its own, and its user then discards the findings.
type Evidence interface {
	// Documents yields the DID documents that a party answers for: those that it published, and those in its own chains.
	// One with that SHA-256, if there is any, is among them however many the party has.
	Documents(party, sha256 string) iter.Seq[*Document]
	// DocumentSeenBy returns the document with that SHA-256 from a party's chains, whoever's it is, or nil.
	DocumentSeenBy(party, sha256 string) *Document
	// OnRoster reports whether an install is a party's.
	OnRoster(party string, install anchor.ID) bool
	// EnrolledWith returns the one counterparty for which a party's fleet enrols an install, or else "".
	EnrolledWith(party string, install anchor.ID) string
	// LastOpenNote returns the time by which the party in a role had anchored its last note that r's call was under way.
	// The time is zero if there is no such note, and also if no receipt dates it.
	LastOpenNote(r *Record, role Role) (anchoredBy time.Time, noted bool)
	// Records yields all that the party in a role has recorded of r's call, however many records that is.
	Records(r *Record, role Role) iter.Seq[*Record]
	// StartsWith reports whether the first size bytes of a record's output have that hash. It may not be known.
	StartsWith(whole *Record, size int64, hash string) (yes, known bool)
}

// noEvidence knows nothing.
type noEvidence struct{}

func (noEvidence) Documents(string, string) iter.Seq[*Document] { return func(func(*Document) bool) {} }
func (noEvidence) DocumentSeenBy(string, string) *Document      { return nil }
func (noEvidence) OnRoster(string, anchor.ID) bool              { return false }
func (noEvidence) EnrolledWith(string, anchor.ID) string        { return "" }
func (noEvidence) Records(*Record, Role) iter.Seq[*Record]      { return func(func(*Record) bool) {} }

func (noEvidence) LastOpenNote(*Record, Role) (time.Time, bool)   { return time.Time{}, false }
func (noEvidence) StartsWith(*Record, int64, string) (bool, bool) { return false, false }
