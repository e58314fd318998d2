// Package pins gives an old checkpoint the proof that it lies within a pin of a history,
// so that the policy of its day counts for it (section 11.2 of the specification).
package pins

import (
	"context"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
)

// A Prover builds such proofs from one log's tiles. It is safe for concurrent use.
type Prover struct {
	history *policy.Policy
	tiles   *registry.Tiles
}

// NewProver returns nil, which proves nothing, unless the policy is a history.
func NewProver(p *policy.Policy, log registry.Source) *Prover {
	if len(p.Earlier) == 0 {
		return nil
	}
	return &Prover{history: p, tiles: registry.NewTiles(log)}
}

// Prove adds a pin line to a receipt's checkpoint, if that gives it a time which it would not have otherwise.
// If the tiles cannot be read or prove nothing, the receipt stays as it is, and is judged as that.
func (p *Prover) Prove(ctx context.Context, receipt *anchor.Receipt) {
	if p == nil {
		return
	}
	pin, ok := p.history.MissingPin(receipt.Checkpoint)
	if !ok || p.verifies(receipt.Checkpoint) {
		return
	}
	head, _ := policy.ParseHead(receipt.Checkpoint) // MissingPin has opened it
	proof, err := anchor.ProveConsistency(head.Size, pin.Size, p.tiles.Nodes(ctx, pin.Size))
	if err != nil {
		return
	}
	proved := policy.WithPinProof(receipt.Checkpoint, pin, proof)
	if p.verifies(proved) {
		receipt.Checkpoint = proved
	}
}

func (p *Prover) verifies(checkpoint []byte) bool {
	_, err := p.history.Verify(checkpoint)
	return err == nil
}
