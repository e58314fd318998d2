// Package source knows how a chain's records lie on disk.
//
// There are three kinds of [Source]. A [Home] is a recorder's folder, whose
// records are linked and sealed. A [PlainFile] is any log of lines, with neither
// links nor a seal, and [Rotating] is such a log in many files. An install and an
// auditor both read through the interface, so another way to store a chain belongs here.
//
// An auditor takes all the bytes, with [Source.Stream], and judges them itself.
// An install opens a [Snapshot], which gives only the records that may be
// anchored, and can go on from a [Bookmark] without reading the rest again.
//
// home.go, plain.go and rotated.go hold the kinds, and file.go what they share.
package source

import (
	"context"
	"io"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
)

// A Source is the place where one chain's records are kept. Its files need not exist.
type Source interface {
	// Path returns the file whose lines are the records.
	Path() string
	// Sealed reports whether a recorder links the records and keeps a seal beside them.
	Sealed() bool
	// Rotates reports whether an honest writer may replace the file with one that holds other records.
	Rotates() bool

	// Stamps shows, without reading anything, whether the files have changed.
	Stamps() Stamps
	// FileToWatch returns the file whose change means that there may be more to anchor.
	FileToWatch() string

	// Stream opens the chain for an auditor. It ends where the chain ended
	// when it was opened, so that a busy recorder cannot keep a reader going.
	Stream() (*Content, error)
	// Snapshot opens the chain for an install that has anchored that many of its records.
	Snapshot(anchored uint64) (Snapshot, error)
}

// A Repairer is a source in which we can finish what a crashed writer left undone.
type Repairer interface {
	Repair(ctx context.Context) error
}

// A Skipper is a source that can leave out the start of its chain without reading it.
type Skipper interface {
	// StreamAfter is [Source.Stream] for a reader that needs none of the first records. It may give any
	// number of those as gaps. What it takes on trust for that shows when the roots are compared.
	StreamAfter(Shortcut) (*Content, error)
}

// A Shortcut is what a reader knows of the records that it does not need.
type Shortcut struct {
	// Records is how many it does not need.
	Records uint64
	// Tree is over those records, or the first of them. It is empty if the reader has none.
	Tree anchor.Tree
	// Known is where some later record ends, by the install's frontier. It is zero if there is none.
	Known oatr.Position
}

// A Snapshot is a chain as it was at one moment. Its caller must close it.
type Snapshot interface {
	// Stamp returns that of the chain's file at that moment.
	Stamp() Stamp
	// SealVerified reports whether there is a seal, and its HMAC was checked.
	SealVerified() bool
	// CanResume reports whether Read may skip the first records, which ended at the
	// bookmark when they were last read. It makes only checks that cost next to nothing.
	CanResume(records uint64, end Bookmark) bool
	// Read calls visit with each record that is anchored or may be. An [oatr.Fault]
	// means that those records are not in the form of a chain.
	Read(ctx context.Context, opts ReadOptions, visit func(*oatr.Record) error) (Ending, error)
	// Sync puts what the recorder has written on disk. The chain must have a record.
	Sync() error
	io.Closer
}

// ReadOptions say where [Snapshot.Read] starts, and how far it goes.
type ReadOptions struct {
	// From is the position after the records to skip.
	From oatr.Position
	// Closing says that the series ends with this read, so nothing can be left for later.
	Closing bool
	// OnGap gets each gap after From, at its place among the records.
	OnGap func(gap.Gap) error

	// The rest is for a log that rotates. Quick takes files that seem unchanged on trust.
	Quick bool
	// Root is that of the anchored records, by which their first file is found if there is no ledger.
	Root anchor.Hash
	// Cuts has the numbers of records after which the ledger's runs have to end.
	Cuts map[uint64]Cut
}

// An Ending says what [Snapshot.Read] found after the last record that it gave.
type Ending struct {
	// Unsealed counts the further records, which the seal does not cover.
	Unsealed uint64
	// Unfinished says that the file ends in a line that is not completely written.
	Unfinished bool
	// SealBehind says that the seal counts fewer records than are anchored, though the chain has them.
	SealBehind bool
	// SealMismatch is set if the chain does not end as its seal says. Read does not fail
	// with it, because a chain that lacks anchored records is the graver thing to report.
	SealMismatch *oatr.Fault
	// LacksGaps says that a home's chain tells of a prune or an erasure, and has no file of gaps.
	LacksGaps bool
	// Rotation is set for a log that rotates.
	Rotation *Rotation
}

// A Bookmark says where in a source a run of records ends. Installs store it.
type Bookmark struct {
	// Start and Offset bound the last record, and Head is its hash.
	Start  int64       `json:"start"`
	Offset int64       `json:"offset"`
	Head   anchor.Hash `json:"head"`
	// First is the first record's hash, which tells a rotated log from a changed one.
	First anchor.Hash `json:"first"`
	// File is the stamp that the chain's file had when it was read.
	File Stamp `json:"file"`
}

// MoveTo puts the bookmark after the next record.
func (b *Bookmark) MoveTo(record *oatr.Record) {
	if record.Records == 1 {
		b.First = record.Head
	}
	b.Start = record.Offset - int64(len(record.Line))
	b.Offset = record.Offset
	b.Head = record.Head
}
