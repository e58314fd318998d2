package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

const (
	bundleWidth = layout.EntryBundleWidth
	// bundlesPerBatch bounds memory: a hostile bundle is 16 MB, and three batches are held.
	bundlesPerBatch = 4
)

// Read passes fn, in order and in batches, the leaves that follow from up to
// head. No leaf reaches fn before it is known to be under head's root, so fn
// may fold it for good. The caller authenticates head.
//
// Only a log that reads its own storage may leave checkSignatures off.
// If head does not extend from, the error is a [*Fork].
func Read(
	ctx context.Context, source Source, from anchor.Tree, head policy.Head,
	checkSignatures bool, fn func([]Leaf) error,
) error {
	return read(ctx, source, from, head, checkSignatures, func(b batch) error { return fn(b.leaves) })
}

// A batch is a run of leaves that are known to be under the head.
type batch struct {
	leaves []Leaf
	// proof shows that the head extends the tree that ends with these leaves.
	proof []anchor.Hash
}

// read is a pipeline of three stages that work at the same time, each on a batch
// of its own: the first fetches, the second parses, and the third calls fn.
func read(
	ctx context.Context, source Source, from anchor.Tree, head policy.Head,
	checkSignatures bool, fn func(batch) error,
) error {
	if head.Size < from.Size() {
		return fmt.Errorf("the checkpoint has %d leaves, and %d were already read", head.Size, from.Size())
	}
	f := &fetcher{tiles: NewTiles(source), tree: from, head: head}
	if head.Size == from.Size() {
		return f.tiles.CheckExtends(ctx, from, head)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	fetched := make(chan batch)
	var fetchErr error
	go func() {
		defer close(fetched)
		fetchErr = f.fetchAll(ctx, fetched)
	}()

	parsed := make(chan batch)
	go func() {
		defer close(parsed)
		for b := range fetched {
			parseLeaves(b.leaves, checkSignatures)
			parsed <- b
		}
	}()

	var fnErr error
	for b := range parsed {
		if fnErr != nil {
			continue // the other stages can end only once their batches are taken
		}
		fnErr = fn(b)
		if fnErr != nil {
			cancel()
		}
	}
	return cmp.Or(fnErr, fetchErr)
}

// A fetcher gets the leaves between tree and head, and checks that they are under head.
type fetcher struct {
	tiles *Tiles
	tree  anchor.Tree // grows with each batch that passes the check
	head  policy.Head
}

// fetchAll sends the batches to out, not yet parsed.
func (f *fetcher) fetchAll(ctx context.Context, out chan<- batch) error {
	for f.tree.Size() < f.head.Size {
		if err := ctx.Err(); err != nil {
			return err
		}
		b, err := f.nextBatch(ctx)
		if err != nil {
			// Look for a fork first, so that a log cannot hide one by withholding or spoiling the new leaves.
			cause := f.tiles.CheckExtends(ctx, f.tree, f.head)
			if fork, ok := errors.AsType[*Fork](cause); ok {
				return fork
			}
			return err
		}
		out <- b
	}
	return nil
}

// nextBatch fetches and checks the leaves that follow f.tree, and adds them to it.
func (f *fetcher) nextBatch(ctx context.Context) (batch, error) {
	begin := f.tree.Size()
	end := min(f.head.Size, (begin/bundleWidth+bundlesPerBatch)*bundleWidth)
	leaves, err := f.fetchLeaves(ctx, begin, end)
	if err != nil {
		return batch{}, err
	}
	grown := f.tree
	for i := range leaves {
		grown.Append(leaves[i].Hash)
	}
	proof, err := f.tiles.proveExtends(ctx, grown, f.head)
	if errors.Is(err, errNotExtended) {
		return batch{}, fmt.Errorf("%w: leaves %d to %d are not under the root of size %d",
			ErrBadTiles, begin, end-1, f.head.Size)
	}
	if err != nil {
		return batch{}, err
	}
	f.tree = grown
	return batch{leaves, proof}, nil
}

// fetchLeaves returns the leaves from begin up to end, unchecked. It asks for all of their bundles at once.
func (f *fetcher) fetchLeaves(ctx context.Context, begin, end uint64) ([]Leaf, error) {
	leaves := make([]Leaf, end-begin)
	var g errgroup.Group
	for bundle := begin / bundleWidth; bundle*bundleWidth < end; bundle++ {
		g.Go(func() error {
			entries, err := f.tiles.Bundle(ctx, bundle, f.head.Size)
			if err != nil {
				return err
			}
			for i, data := range entries {
				index := bundle*bundleWidth + uint64(i)
				if index >= begin {
					leaves[index-begin] = Leaf{Index: index, Data: data, Hash: anchor.LeafHash(data)}
				}
			}
			return nil
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	return leaves, nil
}
