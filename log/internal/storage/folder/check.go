package folder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/transparency-dev/tessera/api/layout"
	tesseraclient "github.com/transparency-dev/tessera/client"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/bundle"
	"github.com/anchorlog/anchorlog/internal/tile"
	"github.com/anchorlog/anchorlog/log/internal/logdir"
	"github.com/anchorlog/anchorlog/log/internal/storage"
)

// Check implements [storage.Driver]. The log must be stopped.
func (d *Driver) Check(ctx context.Context, p *policy.Policy, progress storage.Progress) (*storage.Summary, error) {
	unlock, err := logdir.Lock(d.dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return check(ctx, d.tiles, d.settings.Origin, p, progress)
}

// Heads returns the stopped log's integrated tree, and its verified checkpoint.
// A log that was never served has no checkpoint.
func (d *Driver) Heads(p *policy.Policy) (stored policy.Head, published *policy.Checkpoint, err error) {
	return readHeads(d.tiles, d.settings.Origin, p)
}

// Tiles returns the stopped log's tiles, for copying them to other storage.
func (d *Driver) Tiles() registry.Source { return tesseraclient.FileFetcher{Root: d.tiles} }

func check(ctx context.Context, tiles, origin string, p *policy.Policy, progress storage.Progress) (*storage.Summary, error) {
	stored, published, err := readHeads(tiles, origin, p)
	if err != nil {
		return nil, err
	}
	if published == nil {
		return &storage.Summary{Origin: origin}, nil
	}
	summary, err := storage.Replay(ctx, registry.Folder(tiles), stored, published.Head, progress)
	if err != nil {
		return nil, err
	}
	return summary, checkPartialTiles(tiles, stored.Size)
}

// checkPartialTiles checks the files that Tessera will extend. It takes them by
// name and whole, where a reader ignores what follows their last entry.
func checkPartialTiles(tiles string, size uint64) error {
	for t := range tile.All(size) {
		if t.Width == layout.TileWidth {
			continue
		}
		path := filepath.Join(tiles, t.String())
		data, err := durable.ReadFile(path, tile.MaxSize)
		if errors.Is(err, fs.ErrNotExist) {
			return storage.Damaged(err)
		}
		if err != nil {
			return err
		}
		if !endsCleanly(t, data) {
			return fmt.Errorf("%w: %s has bytes after its last entry", storage.ErrDamaged, path)
		}
	}
	return nil
}

func endsCleanly(t tile.Path, data []byte) bool {
	if !t.Entries {
		// Tessera leaves extra hashes in a tile after a failed batch, and copes with those.
		return len(data)%tlog.HashSize == 0
	}
	_, end, ok := bundle.First(data, t.Width)
	return ok && end == len(data)
}

func readHeads(tiles, origin string, p *policy.Policy) (policy.Head, *policy.Checkpoint, error) {
	stored, err := ReadTreeState(tiles)
	if err != nil {
		return policy.Head{}, nil, fmt.Errorf("%w: %s is missing or unreadable", storage.ErrDamaged, TreeStatePath(tiles))
	}
	published, err := readCheckpoint(tiles, origin, p)
	if err == nil {
		return stored, published, nil
	}
	_, tilesErr := os.Stat(filepath.Join(tiles, "tile"))
	neverServed := errors.Is(err, fs.ErrNotExist) && stored.Size == 0 && tilesErr != nil
	if neverServed {
		return stored, nil, nil
	}
	return policy.Head{}, nil, storage.DamagedUnlessUntrusted(err)
}

// readCheckpoint verifies the checkpoint of any tlog-tiles folder.
func readCheckpoint(tiles, origin string, p *policy.Policy) (*policy.Checkpoint, error) {
	path := filepath.Join(tiles, layout.CheckpointPath)
	signed, err := durable.ReadFile(path, policy.MaxCheckpointSize)
	if err != nil {
		return nil, err
	}
	return storage.VerifyCheckpoint(signed, path, origin, p)
}

// StoredSize returns how many leaves the stopped log says that it has, or 0 if it cannot say.
func (d *Driver) StoredSize() uint64 {
	tree, _ := ReadTreeState(d.tiles)
	signed, _ := durable.ReadFile(filepath.Join(d.tiles, layout.CheckpointPath), policy.MaxCheckpointSize)
	published, _ := policy.ParseHead(signed)
	return max(tree.Size, published.Size)
}
