package source

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/transparency-dev/merkle/compact"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

const (
	ledgerVersion = 1
	// maxLedgerSize is enough for ten years of hourly files that are all kept.
	maxLedgerSize = 256 << 20
	// rememberedFiles is how many files that are gone would still be recognised if they were put back.
	rememberedFiles = 100
	// recentCuts is how many of the latest statements keep a run of their own, since a lookup may lag behind them.
	recentCuts = 16
)

// ErrDamagedLedger means that a ledger's file cannot be what an install wrote.
var ErrDamagedLedger = errors.New("the list of rotated files is damaged")

// A Ledger is what an install knows of a log's files: how to recognise each, and which records came from it.
// It is written before a statement is sent, so its last runs may never have been anchored.
// To an auditor it is only its owner's word, which the roots put to the test.
type Ledger struct {
	Version int `json:"version"`
	// Anchored is how many records are known to be anchored.
	Anchored uint64 `json:"anchored"`
	// Files are oldest first. One that has no run is from before the chain's start.
	Files []knownFile `json:"files"`
	// Runs cover the records from 1 on, in order.
	Runs []run `json:"runs"`
	// Ignored has the stamps of files that were read and are no part of the chain.
	Ignored []Stamp `json:"ignored,omitempty"`
}

// A knownFile is a file that has been read up to End.
type knownFile struct {
	// Serial counts the files from 1.
	Serial uint64 `json:"serial"`
	End    mark   `json:"end"`
	// Name and Stamp are hints, from when it was last seen.
	Name  string `json:"name"`
	Stamp Stamp  `json:"stamp"`
	// Rotated says that it was no longer the live file then, and Finished that End was its end too.
	Rotated  bool `json:"rotated,omitempty"`
	Finished bool `json:"finished,omitempty"`
	Gone     bool `json:"gone,omitempty"`
}

// A run is consecutive records from one file, with the hashes that stand for them once it is gone.
// A file has several runs if a statement ended in it, or if lines were added to it after the next file had begun.
type run struct {
	First  uint64        `json:"first"`
	Last   uint64        `json:"last"`
	Hashes []anchor.Hash `json:"hashes"`
	// File is a serial, or 0 if the file has been forgotten. End is where the run ends in it.
	File uint64 `json:"file"`
	End  mark   `json:"end"`
	// Cut says why the run must not be joined with the next.
	Cut Cut `json:"cut,omitempty"`
}

// A Cut is a reason for which the root over some number of records has to stay known.
type Cut string

const (
	// CutAtKey is for the last statement of an earlier key, or in a log that has ended, which every audit checks.
	CutAtKey Cut = "key"
	// CutAtLookup is for a kept lookup, at which a period can end.
	CutAtLookup Cut = "lookup"
)

func (r run) gap() gap.Gap {
	return gap.Gap{Span: recordset.Span{First: r.First, Last: r.Last}, Hashes: r.Hashes}
}

// startsInLine reports whether the run's first record is the rest of the line in which the file's run before it ended.
func (r run) startsInLine(from mark) bool {
	return from.isOpen() && r.End.Lines == from.Lines+r.gap().Count()-1
}

// LedgerOfLostFile returns the ledger of a chain of which only a tree and the last record's hash are left.
func LedgerOfLostFile(tree *anchor.Tree, head anchor.Hash) *Ledger {
	lost := run{First: 1, Last: tree.Size(), Hashes: tree.Frontier(), End: mark{Head: head}}
	return &Ledger{Anchored: tree.Size(), Runs: []run{lost}}
}

// readLedger returns an empty ledger if there is no such file.
func readLedger(path string) (*Ledger, error) {
	file, err := durable.ReadFile(path, maxLedgerSize)
	if errors.Is(err, fs.ErrNotExist) {
		return &Ledger{}, nil
	}
	if err != nil {
		return nil, err
	}
	var l Ledger
	err = json.Unmarshal(file, &l)
	if l.Version > ledgerVersion {
		return nil, fmt.Errorf("%s: version %d was written by a newer anchorlog; upgrade this one", path, l.Version)
	}
	if err == nil {
		err = l.check()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w (%w); put back a good copy", path, ErrDamagedLedger, err)
	}
	return &l, nil
}

func (l *Ledger) check() error {
	if l.Version != ledgerVersion {
		return errors.New("the version is missing")
	}
	reached := map[uint64]mark{}
	var serial uint64
	for _, f := range l.Files {
		if f.Serial <= serial || f.End.Lines == 0 || !f.End.isSound() {
			return fmt.Errorf("file %d is out of order or has no lines", f.Serial)
		}
		serial = f.Serial
		reached[serial] = mark{}
	}
	var records uint64
	for _, r := range l.Runs {
		follows := r.First == records+1 && r.Last >= r.First && r.Last <= gap.MaxRecord
		if !follows || len(r.Hashes) != len(compact.RangeNodes(records, r.Last, nil)) {
			return fmt.Errorf("records %d to %d are out of order, too many, or lack a hash", r.First, r.Last)
		}
		records = r.Last
		if r.File == 0 {
			continue
		}
		from, known := reached[r.File]
		hasItsLines := r.End.Lines == from.Lines+r.gap().Count() || r.startsInLine(from)
		if !known || !hasItsLines || r.End.Offset < from.next() || !r.End.isSound() {
			return fmt.Errorf("records %d to %d do not fit their file", r.First, r.Last)
		}
		reached[r.File] = r.End
	}
	for _, f := range l.Files {
		if reached[f.Serial].Lines > 0 && reached[f.Serial] != f.End {
			return fmt.Errorf("file %d does not end where its records do", f.Serial)
		}
	}
	return nil
}

// Bytes returns the ledger's file.
func (l *Ledger) Bytes() ([]byte, error) {
	l.Version = ledgerVersion
	doc, err := json.Marshal(l)
	return append(doc, '\n'), err
}

func (l *Ledger) records() uint64 {
	if len(l.Runs) == 0 {
		return 0
	}
	return l.Runs[len(l.Runs)-1].Last
}

// upTo returns a ledger without the runs that reach beyond a number of records.
func (l *Ledger) upTo(records uint64) *Ledger {
	shorter := &Ledger{Anchored: l.Anchored, Ignored: l.Ignored}
	ends := map[uint64]mark{}
	shortened := map[uint64]bool{}
	for _, r := range l.Runs {
		if r.Last <= records {
			shorter.Runs = append(shorter.Runs, r)
			ends[r.File] = r.End
		} else {
			shortened[r.File] = true
		}
	}
	for _, f := range l.Files {
		if shortened[f.Serial] {
			f.End = ends[f.Serial]
			f.Finished = false
		}
		if f.End.Lines > 0 {
			shorter.Files = append(shorter.Files, f)
		}
	}
	return shorter
}

// Settle notes how many records are anchored, and shrinks the ledger so that its size follows the files that are kept.
// It joins runs, but not at the given numbers of records, nor at any that it was given before.
func (l *Ledger) Settle(anchored uint64, cuts map[uint64]Cut) {
	l.Anchored = max(l.Anchored, anchored)
	settled := 0
	for i := range l.Runs {
		r := &l.Runs[i]
		if cuts[r.Last] != "" && r.Cut != CutAtKey {
			r.Cut = cuts[r.Last]
		}
		if r.Last <= l.Anchored {
			settled = i + 1
		}
	}
	l.forgetOldFiles()

	var joined []run
	for i, r := range l.Runs {
		last := len(joined) - 1
		if last < 0 || i >= settled-recentCuts || !joined[last].mayJoin(r) {
			joined = append(joined, r)
			continue
		}
		both := gap.NewBuilder(joined[last].First)
		both.AddGap(joined[last].gap())
		both.AddGap(r.gap())
		r.First = joined[last].First
		r.Hashes = both.Gap().Hashes
		joined[last] = r
	}
	l.Runs = joined
}

// mayJoin gives up a lookup's cut among forgotten files, where a period would have no record to show.
func (r run) mayJoin(next run) bool {
	if r.End.isOpen() && r.File != 0 {
		return false // no newline in the file may show where its last record ends
	}
	return r.File == next.File && (r.Cut == "" || r.Cut == CutAtLookup && r.File == 0)
}

func (l *Ledger) forgetOldFiles() {
	forgotten := map[uint64]bool{}
	gone := 0
	for _, f := range slices.Backward(l.Files) {
		if f.Gone {
			gone++
			forgotten[f.Serial] = gone > rememberedFiles
		}
	}
	l.Files = slices.DeleteFunc(l.Files, func(f knownFile) bool { return forgotten[f.Serial] })
	for i := range l.Runs {
		if forgotten[l.Runs[i].File] {
			l.Runs[i].File = 0
		}
	}
}
