package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/stamp"
	"github.com/anchorlog/anchorlog/internal/tile"
)

// progressStep is the number of leaves between two reports of progress.
const progressStep = 1024

// Progress is told how many leaves are done. It may be nil.
type Progress = func(done, total int64)

// A Summary counts what a checked log holds. It has the fields of log.Summary, which it converts to.
type Summary struct {
	Origin    string
	Leaves    uint64 // all that are in storage
	Published uint64 // those under the checkpoint
	Installs  uint64
	Accepted  uint64 // statements that the rules took
	Epochs    uint64
	Inert     uint64 // leaves that are neither an epoch nor an accepted statement
	Stamps    uint64 // those of the inert leaves that are time stamps
}

func (s *Summary) count(leaf *registry.Leaf) {
	switch {
	case leaf.Epoch != nil:
		s.Epochs++
	case leaf.Accepted:
		s.Accepted++
		if leaf.Statement.Log != "" { // only an install's first statement names the log
			s.Installs++
		}
	default:
		s.Inert++
		if _, ok := stamp.Parse(leaf.Data); ok {
			s.Stamps++
		}
	}
}

// VerifyCheckpoint checks that a checkpoint, which was read from path, has its quorum and is of this log.
func VerifyCheckpoint(signed []byte, path, origin string, p *policy.Policy) (*policy.Checkpoint, error) {
	c, err := p.Verify(signed)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if c.Origin != origin {
		return nil, fmt.Errorf("%s is of the log %s, not %s", path, c.Origin, origin)
	}
	return c, nil
}

// Replay checks every leaf and tile of the tree that storage holds, as a monitor would, and that
// this tree extends the published one. Tessera's fsck is not used, as it can hang on a damaged log.
func Replay(ctx context.Context, source registry.Source, stored, published policy.Head, progress Progress) (*Summary, error) {
	if stored.Size < published.Size {
		return nil, fmt.Errorf("%w: its checkpoint has %d leaves, and its state only %d", ErrDamaged, published.Size, stored.Size)
	}
	scratch, err := os.MkdirTemp("", "anchorlog-check-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	replayer, err := registry.OpenReplayer(scratch, published.Origin, slog.Default())
	if err != nil {
		return nil, err
	}
	defer replayer.Close()

	summary := &Summary{Origin: published.Origin, Leaves: stored.Size, Published: published.Size}
	node := registry.NewTiles(source).Nodes(ctx, stored.Size)
	err = replayer.Advance(ctx, source, stored, func(leaf *registry.Leaf) error {
		if leaf.Fault != nil {
			return leaf.Fault
		}
		summary.count(leaf)
		if progress != nil && leaf.Index%progressStep == 0 {
			progress(int64(leaf.Index), int64(stored.Size))
		}
		return CheckHashTiles(node, leaf)
	})
	if err == nil {
		// The published tree is no larger, so this only checks that it is of the same history.
		err = replayer.Advance(ctx, source, published, nil)
	}
	_, isFault := errors.AsType[*registry.Fault](err)
	_, isFork := errors.AsType[*registry.Fork](err)
	if isFault || isFork || tile.IsDamage(err) {
		return nil, Damaged(err)
	}
	return summary, err
}

// CheckHashTiles compares the stored hashes that a leaf completes, which a replay has no
// other need of: its own in the bottom tile, and the root of each tile that it fills.
func CheckHashTiles(node func(level uint, position uint64) (tlog.Hash, error), leaf *registry.Leaf) error {
	want := leaf.Hash
	position := leaf.Index
	for level := uint(0); ; level += layout.TileHeight {
		got, err := node(level, position)
		if err != nil {
			return err
		}
		if got != want {
			path := layout.TilePath(uint64(level/layout.TileHeight), position/layout.TileWidth, 0)
			return fmt.Errorf("%w: hash %d of %s is wrong", registry.ErrBadTiles, position%layout.TileWidth, path)
		}
		fillsTile := (position+1)%layout.TileWidth == 0
		if !fillsTile {
			return nil
		}
		// The tile above must hold this tile's root, which is the hash of its two halves.
		halvesLevel := level + layout.TileHeight - 1
		rightHalf := position / (layout.TileWidth / 2)
		left, leftErr := node(halvesLevel, rightHalf-1)
		right, rightErr := node(halvesLevel, rightHalf)
		if err := errors.Join(leftErr, rightErr); err != nil {
			return err
		}
		want = tlog.NodeHash(left, right)
		position /= layout.TileWidth
	}
}
