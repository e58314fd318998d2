package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/transparency-dev/tessera"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/tile"
)

const (
	// RepublishInterval keeps an idle log's cosignatures fresh, and shows monitors that it lives.
	RepublishInterval = time.Minute
	// collectInterval is short because one collection clears only 100 bundles' partial files.
	collectInterval = 500 * time.Millisecond
)

// A Tree is a running log's Merkle tree: Tessera at work on a [Driver].
//
// Tessera first gives each leaf an index, then integrates it, which writes its
// tiles, and at last publishes a checkpoint that holds it.
type Tree struct {
	// Start sets these three.
	tessera.LogReader
	Appender *tessera.Appender
	Tiles    *registry.Tiles // a cache over the LogReader

	driver Driver
	known  atomic.Uint64 // the largest size that storage is known to have had tiles for
}

// Cosignatures is what Tessera needs in order to add witnesses' lines to a checkpoint:
// a group of witnesses, and the transport by which to ask them.
type Cosignatures interface {
	Endpoints() map[string]note.Verifier
	Satisfied(checkpoint []byte) bool
	http.RoundTripper
}

// NewTree returns a tree that cannot be used until Start has returned. The two steps are
// apart because the signer and the cosignatures that Start takes need the tree themselves.
func NewTree(driver Driver) *Tree { return &Tree{driver: driver} }

// Start opens the driver, and runs Tessera until ctx ends. Tessera asks for signatures at once.
func (t *Tree) Start(ctx context.Context, signer note.Signer, cosignatures Cosignatures) error {
	driver, options, err := t.driver.Open(ctx, &http.Client{Transport: cosignatures})
	if err != nil {
		return err
	}
	options = options.
		WithCheckpointSigner(signer).
		WithWitnesses(tessera.NewWitnessGroup(1, cosignatures), nil).
		WithCheckpointRepublishInterval(RepublishInterval).
		WithGarbageCollectionInterval(collectInterval)
	// Tessera's shutdown function only waits for a checkpoint, which a stopping log does itself.
	appender, _, reader, err := tessera.NewAppender(ctx, driver, options)
	if err != nil {
		return err
	}
	t.LogReader = reader
	t.Appender = appender
	t.Tiles = registry.NewTiles(reader)
	return nil
}

// Append writes a batch. It returns the positions in the batch of the entries that failed,
// with the last failure. Such an entry may have been written all the same.
func (t *Tree) Append(ctx context.Context, batch []*tessera.Entry) ([]int, error) {
	var failed []int
	// Tessera appends wherever its state says, even if that is over published leaves.
	if _, err := t.CheckSize(ctx); err != nil {
		for i := range batch {
			failed = append(failed, i)
		}
		return failed, err
	}
	futures := make([]tessera.IndexFuture, len(batch))
	for i, entry := range batch {
		futures[i] = t.Appender.Add(ctx, entry)
	}
	var size uint64
	var lastErr error
	for i, future := range futures {
		index, err := future()
		if err != nil {
			failed = append(failed, i)
			lastErr = err
			continue
		}
		size = max(size, index.Index+1)
	}
	// This comes after the loop because only the size at a batch's end has tiles.
	if t.driver.IntegratesAtOnce() {
		t.NoteSize(size)
	}
	return failed, lastErr
}

// KnownSize returns, without asking storage, the largest size that it is known to have had tiles for.
func (t *Tree) KnownSize() uint64 { return t.known.Load() }

// NoteSize records that storage has had tiles for size leaves.
func (t *Tree) NoteSize(size uint64) {
	for {
		known := t.known.Load()
		if known >= size || t.known.CompareAndSwap(known, size) {
			return
		}
	}
}

// CheckSize reads the size of the integrated tree, and checks that it has not gone down.
func (t *Tree) CheckSize(ctx context.Context) (uint64, error) {
	known := t.known.Load()
	size, err := t.IntegratedSize(ctx)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0, LostHistory("Tessera's state is gone (%v)", err)
	case err != nil:
		return 0, err
	case size < known:
		return 0, LostHistory("storage had %d leaves, and now has %d", known, size)
	}
	t.NoteSize(size)
	return size, nil
}

// ProveConsistency proves that the tree of size leaves extends that of oldSize.
func (t *Tree) ProveConsistency(ctx context.Context, oldSize, size uint64) ([]anchor.Hash, error) {
	return anchor.ProveConsistency(oldSize, size, t.Tiles.Nodes(ctx, size))
}

// uncached is for the checks below, from which the cache would hide a change underneath it.
func (t *Tree) uncached() *registry.Tiles { return registry.NewTiles(t.LogReader) }

// CheckHolds checks that storage has the tree of head. Its errors call that head by the name what.
func (t *Tree) CheckHolds(ctx context.Context, what string, head policy.Head) error {
	size, err := t.IntegratedSize(ctx)
	if err != nil {
		return err
	}
	if size < head.Size {
		return LostHistory("%s has %d leaves, and storage has only %d", what, head.Size, size)
	}
	stored, err := t.uncached().Tree(ctx, head.Size, size)
	if tile.IsDamage(err) {
		return LostHistory("%s has %d leaves, and storage cannot show them (%v)", what, head.Size, err)
	}
	if err != nil {
		return err
	}
	if stored.Root() != head.Root {
		return LostHistory("%s has other leaves than the first %d in storage", what, head.Size)
	}
	return nil
}

// CheckExtends checks that head, which Tessera read from storage, extends earlier.
// Its errors call earlier by the name what.
func (t *Tree) CheckExtends(ctx context.Context, what string, earlier, head policy.Head) error {
	if earlier.Size == 0 {
		return nil
	}
	if head.Size < earlier.Size {
		// Either leaves are gone, or another front end overtook this one.
		if err := t.CheckHolds(ctx, what, earlier); err != nil {
			return err
		}
		return fmt.Errorf("%w a tree of %d after one of %d", ErrNotSigning, head.Size, earlier.Size)
	}
	proof, err := anchor.ProveConsistency(earlier.Size, head.Size, t.uncached().Nodes(ctx, head.Size))
	if err != nil && !tile.IsDamage(err) {
		return err
	}
	extends := err == nil && anchor.VerifyConsistency(earlier.Size, head.Size, proof, earlier.Root, head.Root) == nil
	if !extends {
		return LostHistory("storage's tree of %d leaves does not extend %s of %d", head.Size, what, earlier.Size)
	}
	return nil
}
