// Package tile names, reads and copies the files of a C2SP tlog-tiles tree.
//
// Such a tree has two kinds of file: tiles of up to 256 hashes, and entry bundles
// of up to 256 leaves. Here "tile" covers both. One with fewer than 256 is partial.
package tile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"

	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/bundle"
)

const (
	// MaxSize is that of a bundle full of the largest leaves, each after its two bytes of length.
	MaxSize = layout.EntryBundleWidth * (2 + anchor.MaxLeafSize)

	// ContentType is that of every tile.
	ContentType = "application/octet-stream"
	// CacheForever is the Cache-Control header of a published tile, which never changes.
	CacheForever = "public, max-age=31536000, immutable"

	// copiesAtOnce is more than one because syncs and requests overlap well.
	copiesAtOnce = 16
)

// A Path names a tile.
type Path struct {
	Entries bool   // it is an entry bundle, whose Level is 0
	Level   uint64 // 0 holds the leaves' hashes, and each level above the roots of the full tiles below
	Number  uint64 // counts the tiles of that level from 0
	Width   int    // how many hashes or leaves it holds, from 1 to 256
}

// Parse reads the path tile/LEVEL/NUMBER. It accepts only the one spelling that [Path.String] gives.
func Parse(level, number string) (Path, bool) {
	entries := level == "entries"
	if entries {
		level = "0"
	}
	l, n, partial, err := layout.ParseTileLevelIndexPartial(level, number)
	if err != nil || layout.TilePath(l, n, partial) != "tile/"+level+"/"+number {
		return Path{}, false
	}
	return Path{Entries: entries, Level: l, Number: n, Width: cmp.Or(int(partial), layout.TileWidth)}, true
}

func (p Path) String() string {
	// The conversion turns a full width into 0, which is how package layout says "full".
	if p.Entries {
		return layout.EntriesPath(p.Number, uint8(p.Width))
	}
	return layout.TilePath(p.Level, p.Number, uint8(p.Width))
}

// Within reports whether a tree of size leaves has all that the tile holds.
func (p Path) Within(size uint64) bool {
	nodes := size >> (layout.TileHeight * p.Level)
	// The first comparison keeps a huge number from overflowing in the second.
	return p.Number <= nodes/layout.TileWidth && p.Number*layout.TileWidth+uint64(p.Width) <= nodes
}

// Read cuts the tile from the one that a tree of the given size has in its place.
func (p Path) Read(ctx context.Context, source registry.Source, size uint64) ([]byte, error) {
	partial := layout.PartialTileSize(p.Level, p.Number, size)
	if p.Entries {
		data, err := source.ReadEntryBundle(ctx, p.Number, partial)
		if err != nil {
			return nil, err
		}
		end, ok := bundle.Size(data, p.Width)
		if !ok {
			return nil, p.errShort()
		}
		return data[:end], nil
	}
	data, err := source.ReadTile(ctx, p.Level, p.Number, partial)
	if err != nil {
		return nil, err
	}
	end := p.Width * tlog.HashSize
	if end > len(data) {
		return nil, p.errShort()
	}
	return data[:end], nil
}

func (p Path) errShort() error { return fmt.Errorf("%w: %s is short", registry.ErrBadTiles, p) }

// IsDamage tells tiles that are wrong or gone from storage that did not answer.
func IsDamage(err error) bool {
	return errors.Is(err, registry.ErrBadTiles) || errors.Is(err, fs.ErrNotExist)
}

// All lists the tiles of a tree of size leaves.
func All(size uint64) iter.Seq[Path] {
	return func(yield func(Path) bool) {
		nodes := size
		for level := uint64(0); nodes > 0; level++ {
			for first := uint64(0); first < nodes; first += layout.TileWidth {
				number := first / layout.TileWidth
				width := int(min(layout.TileWidth, nodes-first))
				if !yield(Path{Level: level, Number: number, Width: width}) {
					return
				}
				if level == 0 && !yield(Path{Entries: true, Number: number, Width: width}) {
					return
				}
			}
			nodes /= layout.TileWidth
		}
	}
}

// Copy hands write every tile of a tree of size leaves, and of the smaller tree that was
// published. It works on several at a time, and stops at the first failure.
func Copy(ctx context.Context, source registry.Source, size, published uint64,
	progress func(done, total int64), write func(context.Context, Path, []byte) error,
) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(copiesAtOnce)
	start := func(p Path) {
		group.Go(func() error {
			data, err := p.Read(running, source, size)
			if err != nil {
				return err
			}
			return write(running, p, data)
		})
	}
	for p := range All(size) {
		if running.Err() != nil {
			break
		}
		if p.Entries {
			progress(int64(p.Number*layout.EntryBundleWidth), int64(size))
		}
		start(p)
	}
	// A log starts by reading the published tree, whose partial tiles storage finds only by name.
	for p := range All(published) {
		copied := p.Width == layout.TileWidth || p.Width == int(layout.PartialTileSize(p.Level, p.Number, size))
		if !copied && p.Within(size) {
			start(p)
		}
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
