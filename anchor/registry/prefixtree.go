package registry

import "github.com/anchorlog/anchorlog/anchor"

// A prefixTree is the map: a binary tree in which the bits of a key lead from the
// root to its entry. An entry sits just deep enough to be alone in its subtree.
//
// It refers to subtrees by number instead of by pointer, so that the garbage
// collector has nothing to scan however many installs there are.
type prefixTree struct {
	root    ref
	nodes   arena[node]
	entries arena[Latest]
}

// A ref is a subtree: 0 for an empty one, i+1 for node i, and -(i+1) for entry i.
type ref int32

func (r ref) isEmpty() bool { return r == 0 }
func (r ref) isNode() bool  { return r > 0 }
func (r ref) isEntry() bool { return r < 0 }

// A node is a subtree with more than one entry.
type node struct {
	// hash is a cache. A change below the node zeroes it, and prefixTree.hash fills it in again.
	hash     anchor.Hash
	children [2]ref
}

func (t *prefixTree) node(r ref) *node    { return t.nodes.at(int(r - 1)) }
func (t *prefixTree) entry(r ref) *Latest { return t.entries.at(int(-r - 1)) }

// walk follows key to an entry, which may be another key's, or to nil.
// If path is not nil, it receives the siblings.
func (t *prefixTree) walk(key anchor.MapKey, path *[]anchor.Hash) *Latest {
	subtree := t.root
	for depth := 0; subtree.isNode(); depth++ {
		n := t.node(subtree)
		side := key.Bit(depth)
		if path != nil {
			*path = append(*path, t.hash(n.children[1-side]))
		}
		subtree = n.children[side]
	}
	if subtree.isEmpty() {
		return nil
	}
	return t.entry(subtree)
}

// put adds an entry, or replaces the one that has its key.
func (t *prefixTree) put(entry Latest) {
	slot := &t.root
	for depth := 0; !slot.isEmpty(); depth++ {
		if slot.isEntry() {
			resident := t.entry(*slot)
			if resident.Key == entry.Key {
				*resident = entry
				return
			}
			// Another key is in the way. It moves one level down, until the two keys part.
			var split node
			split.children[resident.Key.Bit(depth)] = *slot
			*slot = ref(t.nodes.add(split))
		}
		n := t.node(*slot)
		n.hash = anchor.Hash{}
		slot = &n.children[entry.Key.Bit(depth)]
	}
	*slot = -ref(t.entries.add(entry))
}

// hash returns the hash of a subtree, and computes only what has changed in it.
func (t *prefixTree) hash(subtree ref) anchor.Hash {
	if subtree.isEmpty() {
		return anchor.Hash{}
	}
	if subtree.isEntry() {
		return t.entry(subtree).Hash()
	}
	n := t.node(subtree)
	if n.hash == (anchor.Hash{}) {
		n.hash = anchor.MapNodeHash(t.hash(n.children[0]), t.hash(n.children[1]))
	}
	return n.hash
}

const arenaChunk = 1024

// An arena is a slice that grows without moving or copying its elements.
type arena[T any] struct {
	chunks []*[arenaChunk]T
	len    int
}

func (a *arena[T]) at(i int) *T { return &a.chunks[i/arenaChunk][i%arenaChunk] }

// add appends v and returns the new length.
func (a *arena[T]) add(v T) int {
	if a.len%arenaChunk == 0 {
		a.chunks = append(a.chunks, new([arenaChunk]T))
	}
	*a.at(a.len) = v
	a.len++
	return a.len
}
