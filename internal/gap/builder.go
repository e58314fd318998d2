package gap

import (
	"fmt"

	"github.com/transparency-dev/merkle/compact"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// A Builder folds consecutive records and gaps into one gap.
type Builder struct {
	// OnSubtree, unless nil, gets each perfect subtree that is added or completed. Proofs are made of those.
	OnSubtree func(id compact.NodeID, root anchor.Hash)

	first, next uint64 // the numbers of the first record, and of the one to come
	// cover has the fewest subtrees that cover the records so far, from left to right.
	cover []subtree
}

type subtree struct {
	id   compact.NodeID
	root anchor.Hash
}

// NewBuilder starts a gap at the record with that number.
func NewBuilder(first uint64) *Builder { return &Builder{first: first, next: first} }

// Next returns the number of the record that has to come next.
func (b *Builder) Next() uint64 { return b.next }

// Empty reports whether nothing has been added.
func (b *Builder) Empty() bool { return b.next == b.first }

// AddRecord adds the next record, given its leaf hash.
func (b *Builder) AddRecord(leaf anchor.Hash) {
	b.add(subtree{compact.NewNodeID(0, b.next-1), leaf})
	b.next++
}

// AddGap adds a gap, which has to start at the next record.
func (b *Builder) AddGap(g Gap) {
	if g.First != b.next {
		panic(fmt.Sprintf("a gap of records %s cannot follow record %d", g.Span, b.next-1))
	}
	for i, id := range subtrees(g.Span) {
		b.add(subtree{id, g.Hashes[i]})
	}
	b.next = g.Last + 1
}

// add joins a subtree with its left sibling, for as long as the cover ends in that.
func (b *Builder) add(s subtree) {
	for {
		if b.OnSubtree != nil {
			b.OnSubtree(s.id, s.root)
		}
		last := len(b.cover) - 1
		isRightChild := s.id.Index%2 == 1
		if !isRightChild || last < 0 || b.cover[last].id.Level != s.id.Level {
			break
		}
		parent := compact.NewNodeID(s.id.Level+1, s.id.Index/2)
		s = subtree{parent, tlog.NodeHash(b.cover[last].root, s.root)}
		b.cover = b.cover[:last]
	}
	b.cover = append(b.cover, s)
}

// Gap returns the gap for all that has been added, which must not be nothing.
func (b *Builder) Gap() Gap {
	g := Gap{Span: recordset.Span{First: b.first, Last: b.next - 1}}
	for _, s := range b.cover {
		g.Hashes = append(g.Hashes, s.root)
	}
	return g
}

// Cut is Gap, after which the builder starts a new gap that touches that one.
func (b *Builder) Cut() Gap {
	g := b.Gap()
	b.first = b.next
	b.cover = b.cover[:0]
	return g
}

// Tree returns the records tree of a builder that started at record 1.
func (b *Builder) Tree() anchor.Tree {
	if b.first != 1 {
		panic("a records tree starts at record 1")
	}
	tree, _ := anchor.NewTree(b.next-1, b.Gap().Hashes) // the cover of a prefix is its frontier
	return tree
}
