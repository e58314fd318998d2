package registry

import (
	"context"
	"errors"
	"fmt"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/transparency-dev/merkle/compact"
	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/bundle"
)

// cachedTiles at 16 KB each make 8 MB.
const cachedTiles = 512

// ErrBadTiles means that a log's tiles or leaves are not those of its checkpoint.
// Nothing signs a tile, so this shows damage somewhere on the way, not cheating.
var ErrBadTiles = errors.New("the log's tiles do not match its checkpoint")

// A Source serves a log's C2SP tlog-tiles. A width of 0 means a full tile, and
// a wider tile may stand in for the one asked for. Nothing it returns is trusted.
type Source interface {
	ReadTile(ctx context.Context, level, index uint64, width uint8) ([]byte, error)
	ReadEntryBundle(ctx context.Context, index uint64, width uint8) ([]byte, error)
}

// Tiles reads a log's tree from a Source, and caches it. It authenticates
// nothing: verify what is built from it. It is safe for concurrent use.
type Tiles struct {
	source Source
	cache  *lru.Cache[tileID, *cachedTile]
}

// A tileID is the address of a tile of hashes. A tile spans eight levels of the tree.
type tileID struct{ level, index uint64 }

type cachedTile struct {
	mu   sync.Mutex // held while reading, so that callers who want the same tile cause one read
	rows tileRows
}

// tileRows holds a tile's hashes in row 0, and the nodes above them in the others.
type tileRows [][]anchor.Hash

// NewTiles returns an empty cache over source.
func NewTiles(source Source) *Tiles {
	cache, _ := lru.New[tileID, *cachedTile](cachedTiles) // fails only for a size below 1
	return &Tiles{source, cache}
}

// Nodes returns the nodes of the tree at a size for which the log has tiles,
// in the form that [anchor.ProveInclusion] takes. They also serve any smaller
// size. The function is for one goroutine.
func (t *Tiles) Nodes(ctx context.Context, size uint64) func(level uint, index uint64) (anchor.Hash, error) {
	// A proof takes several nodes in a row from one tile, so the last tile is kept at hand.
	var lastID tileID
	var last tileRows
	return func(level uint, index uint64) (_ anchor.Hash, err error) {
		if index >= size>>level {
			return anchor.Hash{}, fmt.Errorf("a tree of %d has no node %d at level %d", size, index, level)
		}
		tileLevel, tileIndex, row, column := layout.NodeCoordsToTileAddress(uint64(level), index)
		id := tileID{tileLevel, tileIndex}
		if last == nil || id != lastID {
			last, err = t.tile(ctx, id, size)
			if err != nil {
				return anchor.Hash{}, err
			}
			lastID = id
		}
		return last[row][column], nil
	}
}

// Tree returns the tree of the first size leaves, as the tiles of a log with logSize leaves have it.
func (t *Tiles) Tree(ctx context.Context, size, logSize uint64) (anchor.Tree, error) {
	node := t.Nodes(ctx, logSize)
	var frontier []anchor.Hash
	for _, id := range compact.RangeNodes(0, size, nil) {
		h, err := node(id.Level, id.Index)
		if err != nil {
			return anchor.Tree{}, err
		}
		frontier = append(frontier, h)
	}
	return anchor.NewTree(size, frontier)
}

// tile returns a tile that is at least as wide as it is in the tree of the given size.
func (t *Tiles) tile(ctx context.Context, id tileID, size uint64) (tileRows, error) {
	cached := t.cacheEntry(id)
	cached.mu.Lock()
	defer cached.mu.Unlock()
	partial := layout.PartialTileSize(id.level, id.index, size)
	width := fullWidth(partial)
	if cached.rows != nil && len(cached.rows[0]) >= width {
		return cached.rows, nil
	}
	data, err := t.source.ReadTile(ctx, id.level, id.index, partial)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", layout.TilePath(id.level, id.index, partial), err)
	}
	if len(data) < width*tlog.HashSize {
		return nil, fmt.Errorf("%w: %s is short", ErrBadTiles, layout.TilePath(id.level, id.index, partial))
	}
	cached.rows = parseTile(data, width)
	return cached.rows, nil
}

// cacheEntry returns the tile's entry in the cache, which is empty if it is new.
func (t *Tiles) cacheEntry(id tileID) *cachedTile {
	if cached, ok := t.cache.Get(id); ok {
		return cached
	}
	fresh := &cachedTile{}
	rival, rivalWasFirst, _ := t.cache.PeekOrAdd(id, fresh)
	if rivalWasFirst {
		return rival
	}
	return fresh
}

// parseTile takes the first width hashes of data, and computes the nodes above them.
func parseTile(data []byte, width int) tileRows {
	row := make([]anchor.Hash, width)
	for i := range row {
		row[i] = anchor.Hash(data[i*tlog.HashSize:])
	}
	rows := tileRows{row}
	for len(row) > 1 {
		above := make([]anchor.Hash, len(row)/2)
		for i := range above {
			above[i] = tlog.NodeHash(row[2*i], row[2*i+1])
		}
		rows = append(rows, above)
		row = above
	}
	return rows
}

// Bundle returns the leaves of one entry bundle in the tree of the given size.
func (t *Tiles) Bundle(ctx context.Context, index, size uint64) ([][]byte, error) {
	partial := layout.PartialTileSize(0, index, size)
	data, err := t.source.ReadEntryBundle(ctx, index, partial)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", layout.EntriesPath(index, partial), err)
	}
	leaves, _, ok := bundle.First(data, fullWidth(partial))
	if !ok {
		return nil, fmt.Errorf("%w: %s is short", ErrBadTiles, layout.EntriesPath(index, partial))
	}
	return leaves, nil
}

// fullWidth turns a width as package layout gives it, where 0 means a full tile, into a count.
func fullWidth(partial uint8) int {
	if partial == 0 {
		return layout.TileWidth
	}
	return int(partial)
}
