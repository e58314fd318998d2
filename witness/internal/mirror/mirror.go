// Package mirror writes a copy of a log as a C2SP tlog-tiles folder, for a monitor or a keeping witness.
package mirror

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/bundle"
)

const (
	// mirrorWriters is how many tiles are written at once. Beyond that, the replay waits for the disk.
	mirrorWriters = 16
	// PartialsExt ends the name of a folder of partial tiles: tile/0/007.p/19 is tile 7 with 19 hashes.
	PartialsExt = ".p"
	// maxLevels of tiles hold any tree whose size fits in 64 bits.
	maxLevels = 64 / layout.TileHeight
)

// A Mirror writes a tlog-tiles folder. Every byte is made from checked leaves;
// none is copied from the log's own tiles.
//
// Leaves are stored in bundles of 256, and their hashes in the tiles of level 0.
// Each full tile adds one hash, its root, to the tile of the level above. A bundle
// or a tile is written as soon as it is full, and the partial ones by Flush.
type Mirror struct {
	dir           string
	size          uint64          // the number of leaves
	partialBundle []byte          // the leaves after the last full bundle
	partialTiles  [][]anchor.Hash // for each level, the hashes after its last full tile
	swept         map[string]bool // the folders that sweep has cleaned
	writers       *errgroup.Group // nil while no write is under way
}

// Open continues the folder from the end of tree, which it must hold.
func Open(ctx context.Context, dir string, tree anchor.Tree) (*Mirror, error) {
	m := &Mirror{dir: dir, size: tree.Size(), swept: map[string]bool{}}
	tiles := registry.NewTiles(registry.Folder(dir))
	stored, err := tiles.Tree(ctx, m.size, m.size)
	if err != nil {
		return nil, err
	}
	if stored != tree {
		return nil, registry.ErrBadTiles
	}
	if err := m.readPartialTiles(ctx, tiles); err != nil {
		return nil, err
	}
	if err := m.readPartialBundle(ctx, tiles); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *Mirror) readPartialTiles(ctx context.Context, tiles *registry.Tiles) error {
	node := tiles.Nodes(ctx, m.size)
	// A level of tiles holds the tree's nodes at every eighth height.
	for height := uint(0); m.size>>height > 0; height += layout.TileHeight {
		nodes := m.size >> height
		inFullTiles := nodes - nodes%layout.TileWidth
		var tile []anchor.Hash
		for i := inFullTiles; i < nodes; i++ {
			hash, err := node(height, i)
			if err != nil {
				return err
			}
			tile = append(tile, hash)
		}
		m.partialTiles = append(m.partialTiles, tile)
	}
	return nil
}

// readPartialBundle checks its leaves against the partial tiles, so those are read first.
func (m *Mirror) readPartialBundle(ctx context.Context, tiles *registry.Tiles) error {
	if m.size%layout.TileWidth == 0 {
		return nil
	}
	leaves, err := tiles.Bundle(ctx, m.size/layout.TileWidth, m.size)
	if err != nil {
		return err
	}
	for i, leaf := range leaves {
		if anchor.LeafHash(leaf) != m.partialTiles[0][i] {
			return registry.ErrBadTiles
		}
		m.partialBundle = bundle.Append(m.partialBundle, leaf)
	}
	return nil
}

// Append adds the next leaf. Tiles that it fills are written in the background.
func (m *Mirror) Append(leaf *registry.Leaf) {
	number := m.size / layout.TileWidth // of the leaf's bundle, and of its tile at level 0
	m.partialBundle = bundle.Append(m.partialBundle, leaf.Data)
	m.size++
	if m.size%layout.TileWidth == 0 {
		m.write(layout.EntriesPath(number, 0), m.partialBundle)
		m.partialBundle = make([]byte, 0, len(m.partialBundle)) // the writer keeps the old one
	}
	m.appendHash(0, number, leaf.Hash)
}

// appendHash adds a hash to the partial tile of a level, which has the given number.
func (m *Mirror) appendHash(level int, number uint64, hash anchor.Hash) {
	if level == len(m.partialTiles) {
		m.partialTiles = append(m.partialTiles, nil)
	}
	m.partialTiles[level] = append(m.partialTiles[level], hash)
	tile := m.partialTiles[level]
	if len(tile) < layout.TileWidth {
		return
	}
	m.write(layout.TilePath(uint64(level), number, 0), encodeTile(tile))
	root := tileRoot(tile)
	m.partialTiles[level] = tile[:0]
	m.appendHash(level+1, number/layout.TileWidth, root)
}

func tileRoot(hashes []anchor.Hash) anchor.Hash {
	var tree anchor.Tree
	for _, h := range hashes {
		tree.Append(h)
	}
	return tree.Root()
}

func encodeTile(hashes []anchor.Hash) []byte {
	b := make([]byte, 0, len(hashes)*tlog.HashSize)
	for _, h := range hashes {
		b = append(b, h[:]...)
	}
	return b
}

func (m *Mirror) path(name string) string { return filepath.Join(m.dir, filepath.FromSlash(name)) }

// write starts to write a file of the mirror. Its outcome comes from Wait.
func (m *Mirror) write(name string, data []byte) {
	m.sweep(path.Dir(name))
	if m.writers == nil {
		m.writers = new(errgroup.Group)
		m.writers.SetLimit(mirrorWriters)
	}
	m.writers.Go(func() error {
		if err := durable.MkdirAll(filepath.Dir(m.path(name)), 0o755); err != nil {
			return err
		}
		return durable.WriteFile(m.path(name), data, 0o644)
	})
}

// sweep removes the temporary files that a crash left in a folder, the first time that
// this mirror writes there. No other folder can have any, since the work resumes where
// it stopped. Folders of partial tiles are left to Prune.
func (m *Mirror) sweep(folder string) {
	if path.Ext(folder) == PartialsExt || m.swept[folder] {
		return
	}
	m.swept[folder] = true
	leftovers, _ := fs.Glob(os.DirFS(m.path(folder)), ".*.tmp*")
	for _, leftover := range leftovers {
		_ = os.Remove(m.path(path.Join(folder, leftover)))
	}
}

// Wait returns once all writes have ended, with the first error among them.
func (m *Mirror) Wait() error {
	if m.writers == nil {
		return nil
	}
	err := m.writers.Wait()
	m.writers = nil
	return err
}

// holds reports whether a file of the mirror has exactly this content.
func (m *Mirror) holds(name string, data []byte) bool {
	stored, _ := os.ReadFile(m.path(name))
	return bytes.Equal(stored, data)
}

// partials returns the partial tiles and the partial bundle of the current size, by name.
func (m *Mirror) partials() map[string][]byte {
	files := map[string][]byte{}
	number := m.size
	for level, tile := range m.partialTiles {
		number /= layout.TileWidth
		if len(tile) == 0 {
			continue
		}
		width := uint8(len(tile))
		files[layout.TilePath(uint64(level), number, width)] = encodeTile(tile)
		if level == 0 {
			files[layout.EntriesPath(number, width)] = m.partialBundle
		}
	}
	return files
}

// Flush makes every tile of the current size durable. It takes and returns the
// folders that hold partial tiles, for Publish or Prune.
func (m *Mirror) Flush(folders []string) ([]string, error) {
	for name, data := range m.partials() {
		if !slices.Contains(folders, path.Dir(name)) {
			folders = append(folders, path.Dir(name))
		}
		if !m.holds(name, data) {
			m.write(name, data)
		}
	}
	return folders, m.Wait()
}

// Publish writes the checkpoint of the flushed size, and then does what Prune does.
func (m *Mirror) Publish(checkpoint []byte, folders []string) ([]string, error) {
	if !m.holds("checkpoint", checkpoint) {
		m.write("checkpoint", checkpoint)
		if err := m.Wait(); err != nil {
			return folders, err
		}
	}
	return m.Prune(folders)
}

// Prune removes from folders the partial tiles that the flushed size does not
// need. It returns the folders that still have one.
func (m *Mirror) Prune(folders []string) ([]string, error) {
	needed := m.partials()
	var kept []string
	var errs []error
	for _, folder := range folders {
		entries, _ := os.ReadDir(m.path(folder)) // it may have been removed just before a crash
		for _, entry := range entries {
			name := path.Join(folder, entry.Name())
			if needed[name] == nil {
				errs = append(errs, os.Remove(m.path(name)))
			}
		}
		// This succeeds only if the folder is empty.
		err := os.Remove(m.path(folder))
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			kept = append(kept, folder)
		}
	}
	return kept, errors.Join(errs...)
}

// Trim removes the tiles that lie beyond the flushed size, which are left from leaves that were
// given up. Wider partial tiles in the folders that Flush returned are left to Prune.
func (m *Mirror) Trim() error {
	errs := []error{m.trimRow(m.size, func(number uint64) string { return layout.EntriesPath(number, 0) })}
	for level := range uint64(maxLevels) {
		name := func(number uint64) string { return layout.TilePath(level, number, 0) }
		errs = append(errs, m.trimRow(m.size>>(level*layout.TileHeight), name))
	}
	return errors.Join(errs...)
}

// trimRow trims one level of tiles, or the bundles. The row is to hold count hashes or leaves.
func (m *Mirror) trimRow(count uint64, name func(number uint64) string) error {
	first := count / layout.TileWidth
	for number := first; ; number++ {
		full := m.path(name(number))
		_, fullErr := os.Stat(full)
		_, partialsErr := os.Stat(full + PartialsExt)
		if fullErr != nil && partialsErr != nil {
			return nil
		}
		if err := os.RemoveAll(full); err != nil {
			return err
		}
		inUse := number == first && count%layout.TileWidth > 0
		if inUse {
			continue
		}
		if err := os.RemoveAll(full + PartialsExt); err != nil {
			return err
		}
	}
}
