package receipts

import (
	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/stamp"
)

// Stamp returns the time stamp at index.
func (r *Reader) Stamp(index uint64) (*stamp.Stamp, error) {
	data, err := r.Leaf(index)
	if err != nil {
		return nil, err
	}
	s, ok := stamp.Parse(data)
	if !ok {
		return nil, DamagedLeaf(index)
	}
	return s, nil
}

// StampProof proves a leaf in the tree that was stamped.
func (r *Reader) StampProof(index uint64, s *stamp.Stamp) (*stamp.Proof, error) {
	data, err := r.Leaf(index)
	if err != nil {
		return nil, err
	}
	receipt, err := prove(r.tiles.Nodes(r.ctx, r.latest.Size), Leaf{Index: index, Data: data, Hash: anchor.LeafHash(data)}, s.Head, nil)
	if err != nil {
		return nil, err
	}
	return &stamp.Proof{Leaf: data, Index: index, Inclusion: receipt.Proof, Stamp: *s}, nil
}
