// Package gap lets hashes stand in for records that a chain no longer shows.
//
// A gap is a run of records, with the roots of the perfect subtrees that cover
// it. Those give the same records tree as the records would, so every record
// that is shown stays proved at its number. Records 3 to 8, for example, are
// the subtree of records 3 and 4, and that of records 5 to 8.
//
// The root over the first n records is known only if n does not end inside a
// gap. So whoever makes gaps cuts them wherever a statement must be checked,
// and two gaps may touch.
//
// A chain's gaps are in a file of their own beside it (file.go), so that no
// record can pose as one. A [Builder] (builder.go) makes gaps from records.
package gap

import (
	"sort"

	"github.com/transparency-dev/merkle/compact"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// A Gap is a run of records, and the roots of its subtrees from left to right.
type Gap struct {
	recordset.Span
	Hashes []anchor.Hash
}

// subtrees returns the fewest perfect subtrees that cover a span, from left to right.
func subtrees(span recordset.Span) []compact.NodeID {
	return compact.RangeNodes(span.First-1, span.Last, nil)
}

// Of returns the gap for all of a tree's records. The tree must not be empty.
func Of(tree *anchor.Tree) Gap {
	return Gap{Span: recordset.Span{First: 1, Last: tree.Size()}, Hashes: tree.Frontier()}
}

// AppendTo adds the gap's records to a tree, which must end just before them.
func (g Gap) AppendTo(tree *anchor.Tree) {
	b := NewBuilder(1)
	if tree.Size() > 0 {
		b.AddGap(Of(tree))
	}
	b.AddGap(g)
	*tree = b.Tree()
}

// A List is a chain's gaps, in order. They may touch, and never overlap.
type List []Gap

// Records returns the numbers of all records in the gaps.
func (l List) Records() recordset.Set {
	var set recordset.Set
	for _, g := range l {
		set = set.Append(g.Span)
	}
	return set
}

// Prefix returns how many records are missing at the chain's start.
func (l List) Prefix() uint64 {
	var missing uint64
	for _, g := range l {
		if g.First != missing+1 {
			break
		}
		missing = g.Last
	}
	return missing
}

// After leaves out the gaps that end at or before a record.
func (l List) After(number uint64) List {
	return l[sort.Search(len(l), func(i int) bool { return l[i].Last > number }):]
}

// Hides reports whether the root over that many records is unknown, because they end inside a gap.
func (l List) Hides(records uint64) bool {
	rest := l.After(records)
	return len(rest) > 0 && rest[0].First <= records
}

// A Reading tells a reader of a chain which numbers to pass over, and whom to tell.
type Reading struct {
	List
	// Visit, unless nil, gets each gap at its place among the records.
	Visit func(Gap) error
}
