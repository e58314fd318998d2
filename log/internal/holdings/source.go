package holdings

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/anchorlog/anchorlog/internal/tile"
)

// A Source is a [registry.Source] that takes each tile from the first of its witnesses that sends it.
type Source []holding

// Sources returns a source for each keeping witness, in which that one comes first.
// A wrong tile shows only in the check of the whole copy, and the next source is then worth a try.
func (hs *Holdings) Sources() []Source {
	keepers := hs.keepers()
	var sources []Source
	for i := range keepers {
		sources = append(sources, slices.Concat(keepers[i:], keepers[:i]))
	}
	return sources
}

// Name describes the source in an error.
func (s Source) Name() string { return "the copy from the witness " + s[0].name }

// ReadTile implements [registry.Source].
func (s Source) ReadTile(ctx context.Context, level, number uint64, width uint8) ([]byte, error) {
	return s.read(ctx, tile.Path{Level: level, Number: number, Width: cmp.Or(int(width), layout.TileWidth)})
}

// ReadEntryBundle implements [registry.Source].
func (s Source) ReadEntryBundle(ctx context.Context, number uint64, width uint8) ([]byte, error) {
	return s.read(ctx, tile.Path{Entries: true, Number: number, Width: cmp.Or(int(width), layout.TileWidth)})
}

func (s Source) read(ctx context.Context, t tile.Path) ([]byte, error) {
	failure := fmt.Errorf("no witness has %s", t)
	for _, h := range s {
		if !t.Within(h.checkpoint.Size) {
			continue
		}
		data, err := t.Read(ctx, h.client, h.checkpoint.Size)
		if err == nil {
			return data, nil
		}
		failure = fmt.Errorf("no witness sent %s; the last was %s: %w", t, h.name, err)
	}
	return nil, failure
}
