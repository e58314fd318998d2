package anchor

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math/bits"

	"github.com/transparency-dev/merkle/compact"
	"github.com/transparency-dev/merkle/proof"
	"golang.org/x/mod/sumdb/tlog"
)

var emptyRoot = Hash(sha256.Sum256(nil))

// LeafHash returns the RFC 6962 hash of a leaf of the log.
func LeafHash(leaf []byte) Hash { return tlog.RecordHash(leaf) }

// RecordLeafHash returns the RFC 6962 hash of a leaf of the records tree,
// given the SHA-256 of the record's raw line.
func RecordLeafHash(line Hash) Hash {
	var buf [1 + len(line)]byte
	copy(buf[1:], line[:])
	return sha256.Sum256(buf[:])
}

// A Tree is the right edge of an RFC 6962 tree: enough to append to it and to
// compute its root. The zero value is the empty tree. A copy is independent.
type Tree struct {
	size uint64
	// The leaves make one perfect subtree for each bit that is set in size: 13 leaves
	// are subtrees of 8, 4 and 1. edge[level] is the root of the one with 2^level leaves.
	edge [64]Hash
}

// NewTree restores a tree from its size and what Frontier returned.
func NewTree(size uint64, frontier []Hash) (Tree, error) {
	ids := compact.RangeNodes(0, size, nil)
	if len(ids) != len(frontier) {
		return Tree{}, fmt.Errorf("a tree of %d leaves has a frontier of %d hashes, not %d", size, len(ids), len(frontier))
	}
	t := Tree{size: size}
	for i, id := range ids {
		t.edge[id.Level] = frontier[i]
	}
	return t, nil
}

// Size returns the number of leaves.
func (t *Tree) Size() uint64 { return t.size }

// Frontier returns the roots of the tree's perfect subtrees, from left to right.
func (t *Tree) Frontier() []Hash {
	var hashes []Hash
	for _, id := range compact.RangeNodes(0, t.size, nil) {
		hashes = append(hashes, t.edge[id.Level])
	}
	return hashes
}

// Append adds a leaf, given its hash.
func (t *Tree) Append(leafHash Hash) { t.append(leafHash, nil) }

// append merges subtrees of equal size, the way that adding one to a binary number
// carries. It calls visit, if any, with each node that the leaf completes.
func (t *Tree) append(h Hash, visit func(compact.NodeID, Hash)) {
	for level := uint(0); ; level++ {
		if visit != nil {
			visit(compact.NewNodeID(level, t.size>>level), h)
		}
		if t.size>>level&1 == 0 {
			t.edge[level] = h
			break
		}
		h = joinSubtrees(level, t.edge[level], h)
		t.edge[level] = Hash{} // so that equal trees compare equal
	}
	t.size++
}

// emptyLines has, by level, the root of a perfect subtree whose records are all empty lines.
var emptyLines = func() (roots [65]Hash) {
	roots[0] = RecordLeafHash(sha256.Sum256(nil))
	for level := 1; level < len(roots); level++ {
		roots[level] = tlog.NodeHash(roots[level-1], roots[level-1])
	}
	return roots
}()

// joinSubtrees returns the parent of two subtrees of a level. It spares the
// hashing for runs of empty lines, of which a small gzip file can hold millions.
func joinSubtrees(level uint, left, right Hash) Hash {
	if left == emptyLines[level] && right == emptyLines[level] {
		return emptyLines[level+1]
	}
	return tlog.NodeHash(left, right)
}

// Root returns the tree's root.
func (t *Tree) Root() Hash {
	if t.size == 0 {
		return emptyRoot
	}
	// Join the subtrees from the smallest to the largest. n & (n-1) clears the lowest set bit of n.
	root := t.edge[bits.TrailingZeros64(t.size)]
	for rest := t.size & (t.size - 1); rest != 0; rest &= rest - 1 {
		root = tlog.NodeHash(t.edge[bits.TrailingZeros64(rest)], root)
	}
	return root
}

// A Prover is a tree that, as it grows, keeps the few nodes that proofs about
// its starting point need. One pass over a chain thus gives a proof.
type Prover struct {
	Tree
	start uint64                  // the size that the tree started from
	nodes map[compact.NodeID]Hash // the nodes that were kept
}

// NewProver starts from t.
func NewProver(t Tree) *Prover {
	p := &Prover{Tree: t, start: t.size, nodes: map[compact.NodeID]Hash{}}
	for _, id := range compact.RangeNodes(0, t.size, nil) {
		p.nodes[id] = t.edge[id.Level]
	}
	return p
}

// Append adds a leaf, given its hash.
func (p *Prover) Append(leafHash Hash) {
	p.append(leafHash, func(id compact.NodeID, h Hash) {
		// Proofs need the nodes on the path from the first new leaf to the root, and their siblings.
		onPath := p.start >> id.Level
		if id.Index/2 == onPath/2 {
			p.nodes[id] = h
		}
	})
}

// ConsistencyProof proves that the tree extends the one that p started from.
func (p *Prover) ConsistencyProof() ([]Hash, error) {
	return ProveConsistency(p.start, p.size, p.node)
}

// InclusionProof proves that the first leaf appended to p is in the tree.
func (p *Prover) InclusionProof() ([]Hash, error) {
	return ProveInclusion(p.start, p.size, p.node)
}

// node returns a node that a proof asks for. One that was not kept is on the right edge.
func (p *Prover) node(level uint, index uint64) (Hash, error) {
	if h, ok := p.nodes[compact.NewNodeID(level, index)]; ok {
		return h, nil
	}
	return p.edge[level], nil
}

// ProveInclusion builds the proof for a leaf in a tree of the given size.
// node returns the root of the index-th perfect subtree of 2^level leaves.
func ProveInclusion(index, size uint64, node func(level uint, index uint64) (Hash, error)) ([]Hash, error) {
	nodes, err := proof.Inclusion(index, size)
	if err != nil {
		return nil, err
	}
	return prove(nodes, node)
}

// ProveConsistency builds the proof between two sizes of a tree, as ProveInclusion does.
func ProveConsistency(oldSize, size uint64, node func(level uint, index uint64) (Hash, error)) ([]Hash, error) {
	nodes, err := proof.Consistency(oldSize, size)
	if err != nil {
		return nil, err
	}
	return prove(nodes, node)
}

// prove fetches the nodes that a proof is made of.
func prove(nodes proof.Nodes, node func(uint, uint64) (Hash, error)) ([]Hash, error) {
	hashes := make([]Hash, len(nodes.IDs))
	for i, id := range nodes.IDs {
		h, err := node(id.Level, id.Index)
		if err != nil {
			return nil, err
		}
		hashes[i] = h
	}
	// The nodes right of the path, where the tree is not perfect, fold into one hash.
	_, begin, end := nodes.Ephem()
	if end > begin {
		for _, left := range hashes[begin+1 : end] {
			hashes[begin] = tlog.NodeHash(left, hashes[begin])
		}
		hashes = append(hashes[:begin+1], hashes[end:]...)
	}
	return hashes, nil
}

// VerifyInclusion checks an RFC 6962 inclusion proof.
func VerifyInclusion(index, size uint64, leafHash Hash, hashes []Hash, root Hash) error {
	if proof.VerifyInclusion(hasher{}, index, size, leafHash[:], asSlices(hashes), root[:]) != nil {
		return fmt.Errorf("the inclusion proof for index %d in a tree of %d is false", index, size)
	}
	return nil
}

// VerifyConsistency checks an RFC 6962 consistency proof. From size 0, and
// between equal sizes, the proof is empty.
func VerifyConsistency(oldSize, size uint64, hashes []Hash, oldRoot, root Hash) error {
	if (oldSize == 0 && oldRoot != emptyRoot) || (size == 0 && root != emptyRoot) {
		return errors.New("the root of an empty tree is the SHA-256 of nothing")
	}
	if proof.VerifyConsistency(hasher{}, oldSize, size, asSlices(hashes), oldRoot[:], root[:]) != nil {
		return fmt.Errorf("the consistency proof from size %d to %d is false", oldSize, size)
	}
	return nil
}

func asSlices(hashes []Hash) [][]byte {
	s := make([][]byte, len(hashes))
	for i := range hashes {
		s[i] = hashes[i][:]
	}
	return s
}

// hasher is RFC 6962 hashing that allocates no digest state per node.
type hasher struct{}

func (hasher) Size() int         { return sha256.Size }
func (hasher) EmptyRoot() []byte { return new(emptyRoot)[:] }

func (hasher) HashLeaf(leaf []byte) []byte { return new(LeafHash(leaf))[:] }

func (hasher) HashChildren(l, r []byte) []byte { return new(tlog.NodeHash(Hash(l), Hash(r)))[:] }
