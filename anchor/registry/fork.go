package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/transparency-dev/merkle/compact"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// A Fork is a checkpoint whose tree does not hold the leaves seen earlier.
type Fork struct {
	// At Size, the earlier tree had the root Ours, and the checkpoint's has Theirs.
	Size         uint64
	Ours, Theirs anchor.Hash
	// Proof shows that the checkpoint extends Theirs. It is empty if the checkpoint is of that size.
	Proof []anchor.Hash
}

func (f *Fork) Error() string {
	return fmt.Sprintf("two histories: the first %d leaves had the root %s, and now have %s", f.Size, f.Ours, f.Theirs)
}

// CheckExtends checks that head, which is no smaller than tree, extends it. The
// error is a [*Fork] if it provably does not.
func (t *Tiles) CheckExtends(ctx context.Context, tree anchor.Tree, head policy.Head) error {
	_, err := t.proveExtends(ctx, tree, head)
	if !errors.Is(err, errNotExtended) {
		return err
	}
	size := tree.Size()
	ours := tree.Root()
	if head.Size == size {
		return &Fork{Size: size, Ours: ours, Theirs: head.Root}
	}
	// Accuse the log only if its own tiles lead to the root that it signed.
	theirTree, err := t.Tree(ctx, size, head.Size)
	if err != nil {
		return err
	}
	proof, err := anchor.ProveConsistency(size, head.Size, t.Nodes(ctx, head.Size))
	if err != nil {
		return err
	}
	theirs := theirTree.Root()
	if theirs == ours || anchor.VerifyConsistency(size, head.Size, proof, theirs, head.Root) != nil {
		return fmt.Errorf("%w of size %d", ErrBadTiles, head.Size)
	}
	return &Fork{Size: size, Ours: ours, Theirs: theirs, Proof: proof}
}

// errNotExtended does not say yet whether the log forked or its tiles are damaged.
var errNotExtended = errors.New("the tree is not under the root")

// proveExtends returns a verified proof that head extends tree. Only the nodes
// to the right of tree come from the log.
func (t *Tiles) proveExtends(ctx context.Context, tree anchor.Tree, head policy.Head) ([]anchor.Hash, error) {
	frontierIDs := compact.RangeNodes(0, tree.Size(), nil)
	frontier := tree.Frontier()
	logNode := t.Nodes(ctx, head.Size)
	proof, err := anchor.ProveConsistency(tree.Size(), head.Size, func(level uint, index uint64) (anchor.Hash, error) {
		i := slices.Index(frontierIDs, compact.NewNodeID(level, index))
		if i >= 0 {
			return frontier[i], nil
		}
		return logNode(level, index)
	})
	if err != nil {
		return nil, err
	}
	if anchor.VerifyConsistency(tree.Size(), head.Size, proof, tree.Root(), head.Root) != nil {
		return nil, errNotExtended
	}
	return proof, nil
}
