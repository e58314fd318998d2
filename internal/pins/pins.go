// Package pins gives an old checkpoint the proof that it lies within a pin of a history,
// so that the policy of its day counts for it (section 11.2 of the specification).
// replay.go is for those who have a log's leaves, and hold them against the pins (11.6).
package pins

import (
	"context"
	"errors"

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
	receipt.Checkpoint = WithProof(p.history, receipt.Checkpoint, func(pinSize uint64) Nodes { return p.tiles.Nodes(ctx, pinSize) })
}

// Nodes reads the hashes of a log's tree.
type Nodes = func(level uint, index uint64) (anchor.Hash, error)

// WithProof is [Prover.Prove] for a checkpoint alone. nodesFor returns those of a tree with at least that many leaves.
func WithProof(history *policy.Policy, checkpoint []byte, nodesFor func(pinSize uint64) Nodes) []byte {
	pin, ok := history.MissingPin(checkpoint)
	if !ok || verifies(history, checkpoint) {
		return checkpoint
	}
	head, _ := policy.ParseHead(checkpoint) // MissingPin has opened it
	proof, err := anchor.ProveConsistency(head.Size, pin.Size, nodesFor(pin.Size))
	if err != nil {
		return checkpoint
	}
	proved := policy.WithPinProof(checkpoint, pin, proof)
	if !verifies(history, proved) {
		return checkpoint
	}
	return proved
}

func verifies(history *policy.Policy, checkpoint []byte) bool {
	_, err := history.Verify(checkpoint)
	return err == nil
}

// OpenUndated is [anchor.Receipt.VerifyWithoutQuorum] for a receipt whose time may be done without. It also takes
// one that a log signed with a key of any earlier policy, pinned or not. That checkpoint has no cosignatures, and so dates nothing.
func OpenUndated(p *policy.Policy, receipt *anchor.Receipt) (*policy.Checkpoint, error) {
	checkpoint, err := receipt.VerifyWithoutQuorum(p)
	if !errors.Is(err, policy.ErrUntrusted) {
		return checkpoint, err
	}
	for _, earlier := range p.Earlier {
		keysOnly := *p.Today()
		keysOnly.Logs = earlier.Policy.Logs
		keysOnly.Witnesses = nil
		undated, err := receipt.VerifyWithoutQuorum(&keysOnly)
		if err == nil {
			undated.Log = p.Log(undated.Origin)
			return undated, nil
		}
	}
	return nil, err
}
