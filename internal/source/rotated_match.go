package source

import (
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
)

// A matching pairs a ledger's files with those on disk. A pair always has the same lines, so a
// wrong one can prove nothing false. The hints only choose among files that start alike.
type matching struct {
	known []knownFile
	found map[uint64]*logFile
	// byDigest has the files that start with the lines which a digest stands for, oldest first.
	byDigest map[anchor.Hash][]*logFile
}

// match returns the file on disk for each serial that has one. With anyOrder, a true copy counts wherever it is.
func match(known []knownFile, files []*logFile, anyOrder bool) map[uint64]*logFile {
	m := matching{known: known, found: map[uint64]*logFile{}, byDigest: map[anchor.Hash][]*logFile{}}
	for _, f := range files {
		for digest := range f.startsWith {
			m.byDigest[digest] = append(m.byDigest[digest], f)
		}
	}
	m.pairWhere(func(k *knownFile, f *logFile) bool { return f.sameStamp == k })
	// Compressing a file, and a careful copy, keep its time.
	m.pairWhere(func(k *knownFile, f *logFile) bool {
		return !f.live && f.end.isAt(k.End) && f.stamp.Modified == k.Stamp.Modified
	})
	m.pairInOrder(len(files))

	newest := -1
	for _, f := range m.found {
		newest = max(newest, f.place)
	}
	m.pairWhere(func(k *knownFile, f *logFile) bool {
		sameSecond := !f.live && f.stamp.Modified/int64(time.Second) == k.Stamp.Modified/int64(time.Second)
		return f.end.isAt(k.End) && (f.place < newest || sameSecond && !k.Gone && f.stamp.Modified <= k.Stamp.Modified || anyOrder)
	})
	return m.found
}

func (m *matching) pair(k *knownFile, f *logFile) {
	before := m.found[k.Serial]
	if before != nil {
		before.known = nil
	}
	m.found[k.Serial] = f
	f.known = k
}

// pairWhere gives each known file that has none yet the newest free file that passes a test.
func (m *matching) pairWhere(passes func(*knownFile, *logFile) bool) {
	for i := range slices.Backward(m.known) {
		k := &m.known[i]
		for _, f := range slices.Backward(m.byDigest[k.End.Digest]) {
			if m.found[k.Serial] == nil && f.known == nil && passes(k, f) {
				m.pair(k, f)
			}
		}
	}
}

// pairInOrder keeps the files' order. It starts with the newest, since it is the oldest that get deleted.
// That may pair a file with a later one that merely starts like it, so each then moves back as far as it can.
func (m *matching) pairInOrder(files int) {
	movable := map[uint64]bool{}
	before := files
	for i := range slices.Backward(m.known) {
		k := &m.known[i]
		// If all later files are gone, a file that starts like this one is far more likely to be new.
		mayBeThere := i == len(m.known)-1 || before < files || !k.Rotated && !k.Gone
		for _, f := range slices.Backward(m.byDigest[k.End.Digest]) {
			fits := f.known == nil && f.place < before && (!f.live || !k.Rotated)
			if mayBeThere && fits && m.found[k.Serial] == nil {
				m.pair(k, f)
				movable[k.Serial] = true
			}
		}
		if m.found[k.Serial] != nil {
			before = m.found[k.Serial].place
		}
	}
	after := -1
	for i := range m.known {
		k := &m.known[i]
		if m.found[k.Serial] == nil {
			continue
		}
		for _, f := range m.byDigest[k.End.Digest] {
			// A finished file grows only if a writer still had it open.
			asGood := !k.Finished || f.end.isAt(k.End) || f.stamp.ID == k.Stamp.ID
			if movable[k.Serial] && asGood && f.known == nil && !f.ignored && f.place > after && f.place < m.found[k.Serial].place {
				m.pair(k, f)
			}
		}
		after = m.found[k.Serial].place
	}
}
