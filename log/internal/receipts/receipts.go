// Package receipts reads leaves back from a log's tiles, and proves them.
// It checks every proof that it builds, and needs neither the log's key nor its witnesses.
package receipts

import (
	"context"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/pins"
	"github.com/anchorlog/anchorlog/internal/remedy"
)

// maxCachedBundles bounds the memory of one request.
const maxCachedBundles = 8

// DamagedLeaf returns the error for a leaf that storage gives back wrong.
func DamagedLeaf(index uint64) error {
	return remedy.Errorf(remedy.DamagedLeaf, "leaf %d or its tiles are damaged in storage", index)
}

// A Leaf is what a receipt proves.
type Leaf struct {
	Index uint64
	Data  []byte
	Hash  anchor.Hash
}

// Prove returns a leaf's receipt under a checkpoint that was published lately, so that its tiles are at hand.
func Prove(ctx context.Context, tiles *registry.Tiles, leaf Leaf, c *policy.Checkpoint) (*anchor.Receipt, error) {
	return prove(tiles.Nodes(ctx, c.Size), leaf, c.Head, c.Note)
}

func prove(nodes func(uint, uint64) (anchor.Hash, error), leaf Leaf, head policy.Head, checkpoint []byte) (*anchor.Receipt, error) {
	proof, err := anchor.ProveInclusion(leaf.Index, head.Size, nodes)
	if err != nil {
		return nil, err
	}
	if anchor.VerifyInclusion(leaf.Index, head.Size, leaf.Hash, proof, head.Root) != nil {
		return nil, DamagedLeaf(leaf.Index)
	}
	return &anchor.Receipt{Leaf: leaf.Data, Index: leaf.Index, Proof: proof, Checkpoint: checkpoint}, nil
}

// An Archive finds the old checkpoints that a log's epochs hold.
type Archive interface {
	// EarliestEpoch returns the index of the epoch, among the first logSize
	// leaves, that has the smallest checkpoint of at least minSize leaves.
	EarliestEpoch(minSize, logSize uint64) (index uint64, found bool, err error)
}

// A Reader reads the leaves under one checkpoint, for one request.
type Reader struct {
	ctx     context.Context
	tiles   *registry.Tiles
	archive Archive
	latest  *policy.Checkpoint
	bundles map[uint64][][]byte // the leaves of each bundle read so far, by its number
}

// NewReader returns a reader for the request that ctx belongs to.
func NewReader(ctx context.Context, tiles *registry.Tiles, archive Archive, latest *policy.Checkpoint) *Reader {
	return &Reader{ctx: ctx, tiles: tiles, archive: archive, latest: latest, bundles: map[uint64][][]byte{}}
}

// Leaf returns the leaf at index, unchecked.
func (r *Reader) Leaf(index uint64) ([]byte, error) {
	number := index / layout.EntryBundleWidth
	if r.bundles[number] == nil {
		leaves, err := r.tiles.Bundle(r.ctx, number, r.latest.Size)
		if err != nil {
			return nil, err
		}
		if len(r.bundles) >= maxCachedBundles {
			clear(r.bundles)
		}
		r.bundles[number] = leaves
	}
	// Without the copy, a slow client would keep the whole bundle in memory.
	return append([]byte{}, r.bundles[number][index%layout.EntryBundleWidth]...), nil
}

// Epoch returns the epoch at index, with the head of its checkpoint.
func (r *Reader) Epoch(index uint64) (*anchor.Epoch, policy.Head, error) {
	data, err := r.Leaf(index)
	if err != nil {
		return nil, policy.Head{}, err
	}
	epoch, head, err := anchor.ParseEpoch(data)
	if err != nil {
		return nil, policy.Head{}, DamagedLeaf(index)
	}
	return epoch, head, nil
}

// Receipt proves a folded leaf under the earliest archived checkpoint that holds
// it and has at least minSize leaves, or else under the latest.
func (r *Reader) Receipt(index, minSize uint64) (*anchor.Receipt, error) {
	data, err := r.Leaf(index)
	if err != nil {
		return nil, err
	}
	leaf := Leaf{Index: index, Data: data, Hash: anchor.LeafHash(data)}
	epochIndex, archived, err := r.archive.EarliestEpoch(max(index+1, minSize), r.latest.Size)
	if err != nil {
		return nil, err
	}
	if !archived {
		return Prove(r.ctx, r.tiles, leaf, r.latest)
	}
	epoch, head, err := r.Epoch(epochIndex)
	if err != nil {
		return nil, err
	}
	// The old tree's partial tiles may have been collected, and the latest tree's hold the same hashes.
	return prove(r.tiles.Nodes(r.ctx, r.latest.Size), leaf, head, epoch.Checkpoint)
}

// WithPinLine adds the line to an old checkpoint, if there is one, with which an earlier policy of a history counts for it.
func (r *Reader) WithPinLine(history *policy.Policy, checkpoint []byte) []byte {
	return pins.WithProof(history, checkpoint, func(pinSize uint64) pins.Nodes {
		return r.tiles.Nodes(r.ctx, max(pinSize, r.latest.Size))
	})
}
