package batch

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/transparency-dev/merkle/compact"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// ErrFalseProof means that some leaves and the hashes around them do not make a checkpoint's root.
var ErrFalseProof = errors.New("the proof of a batch is false")

// A Leaf is one that a proof covers.
type Leaf struct {
	Index uint64
	Hash  anchor.Hash
}

// Prove returns the hashes of the proof for some leaves, once it has checked that they make the root.
// node is as in [anchor.ProveInclusion].
func Prove(head policy.Head, leaves []Leaf, node func(level uint, index uint64) (anchor.Hash, error)) ([]anchor.Hash, error) {
	hashes := []anchor.Hash{}
	w := walk{outside: func(begin, end uint64) (anchor.Hash, error) {
		hash, err := subtreeFromNodes(begin, end, node)
		hashes = append(hashes, hash)
		return hash, err
	}}
	if err := w.check(head, leaves); err != nil {
		return nil, err
	}
	return hashes, nil
}

// subtreeFromNodes returns the root of the leaves from begin to before end. At the tree's right edge that takes several nodes.
func subtreeFromNodes(begin, end uint64, node func(uint, uint64) (anchor.Hash, error)) (anchor.Hash, error) {
	ids := compact.RangeNodes(begin, end, nil)
	var root anchor.Hash
	for i, id := range slices.Backward(ids) {
		hash, err := node(id.Level, id.Index)
		if err != nil {
			return anchor.Hash{}, err
		}
		if i < len(ids)-1 {
			hash = tlog.NodeHash(hash, root)
		}
		root = hash
	}
	return root, nil
}

// verify checks a proof, and returns the RFC 6962 inclusion proof of each leaf, by its index.
func verify(head policy.Head, leaves []Leaf, hashes []anchor.Hash) (map[uint64][]anchor.Hash, error) {
	w := walk{paths: map[uint64][]anchor.Hash{}, outside: func(uint64, uint64) (anchor.Hash, error) {
		if len(hashes) == 0 {
			return anchor.Hash{}, fmt.Errorf("%w: it has too few hashes", ErrFalseProof)
		}
		next := hashes[0]
		hashes = hashes[1:]
		return next, nil
	}}
	if err := w.check(head, leaves); err != nil {
		return nil, err
	}
	if len(hashes) > 0 {
		return nil, fmt.Errorf("%w: it has too many hashes", ErrFalseProof)
	}
	return w.paths, nil
}

// A walk computes a tree's root as RFC 6962 defines it, but goes down only into the subtrees
// that hold one of the given leaves. So it hashes each node once, however many leaves are below it.
type walk struct {
	// outside gives the root of a subtree that holds none of them. It is called from left to right.
	outside func(begin, end uint64) (anchor.Hash, error)
	// paths, unless nil, gathers each leaf's siblings on the way up.
	paths map[uint64][]anchor.Hash
}

// check makes sure that the leaves are in the tree. They may be in any order, and repeat.
func (w walk) check(head policy.Head, leaves []Leaf) error {
	leaves = slices.Clone(leaves)
	slices.SortFunc(leaves, func(a, b Leaf) int { return cmp.Compare(a.Index, b.Index) })
	leaves = slices.Compact(leaves)
	if len(leaves) == 0 || leaves[len(leaves)-1].Index >= head.Size {
		return fmt.Errorf("%w: it is for no leaf, or for one beyond its checkpoint", ErrFalseProof)
	}
	root, err := w.root(0, head.Size, leaves)
	if err != nil {
		return err
	}
	if root != head.Root {
		return fmt.Errorf("%w: it does not lead to the root of the tree of %d", ErrFalseProof, head.Size)
	}
	return nil
}

// root returns that of the subtree from begin to before end. leaves are the given ones within it, in order.
func (w walk) root(begin, end uint64, leaves []Leaf) (anchor.Hash, error) {
	switch {
	case len(leaves) == 0:
		return w.outside(begin, end)
	case end-begin == 1 && len(leaves) > 1:
		return anchor.Hash{}, fmt.Errorf("%w: it has two leaves at index %d", ErrFalseProof, begin)
	case end-begin == 1:
		return leaves[0].Hash, nil
	}
	// The left subtree's size is the largest power of two below the whole's.
	middle := begin + 1<<(bits.Len64(end-begin-1)-1)
	split, _ := slices.BinarySearchFunc(leaves, middle, func(l Leaf, index uint64) int { return cmp.Compare(l.Index, index) })
	left, err := w.root(begin, middle, leaves[:split])
	if err != nil {
		return anchor.Hash{}, err
	}
	right, err := w.root(middle, end, leaves[split:])
	if err != nil {
		return anchor.Hash{}, err
	}
	w.addSibling(leaves[:split], right)
	w.addSibling(leaves[split:], left)
	return tlog.NodeHash(left, right), nil
}

func (w walk) addSibling(leaves []Leaf, sibling anchor.Hash) {
	if w.paths == nil {
		return
	}
	for _, leaf := range leaves {
		w.paths[leaf.Index] = append(w.paths[leaf.Index], sibling)
	}
}
