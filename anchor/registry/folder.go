package registry

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
)

// A Folder is the path of a C2SP tlog-tiles folder, such as a monitor's mirror,
// as a [Source]. It serves every size up to the one for which it has tiles.
type Folder string

// ReadTile implements [Source].
func (f Folder) ReadTile(_ context.Context, level, index uint64, width uint8) ([]byte, error) {
	return f.read(layout.TilePath(level, index, 0), width, layout.TileWidth*tlog.HashSize)
}

// ReadEntryBundle implements [Source].
func (f Folder) ReadEntryBundle(_ context.Context, index uint64, width uint8) ([]byte, error) {
	return f.read(layout.EntriesPath(index, 0), width, layout.EntryBundleWidth*(2+anchor.MaxLeafSize))
}

// read takes the narrowest tile that will do: a wider one may be left from a write
// that never committed. name is the full tile's, and NAME.p/WIDTH is a partial one's.
func (f Folder) read(name string, width uint8, limit int64) ([]byte, error) {
	full := filepath.Join(string(f), filepath.FromSlash(name))
	partials := full + ".p"
	_, err := os.Stat(partials)
	if err == nil && width > 0 {
		for w := int(width); w < layout.TileWidth; w++ {
			data, err := durable.ReadFile(filepath.Join(partials, strconv.Itoa(w)), limit)
			if !errors.Is(err, fs.ErrNotExist) {
				return data, err
			}
		}
	}
	return durable.ReadFile(full, limit)
}
