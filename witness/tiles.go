package witness

import (
	"errors"
	"net/http"

	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/tile"
)

// maxTileReads bounds the tiles that are being served at once, since each is held in memory.
const maxTileReads = 64

// serveTile serves a kept log's tiles where C2SP tlog-mirror has them, beside its checkpoint.
// Only cosigned leaves are served, so a tile never changes.
func (w *Witness) serveTile(rw http.ResponseWriter, r *http.Request) {
	notFound := func(why string) {
		rw.Header().Set("Cache-Control", "no-store")
		refusal(http.StatusNotFound, "not-found", errors.New(why)).ServeHTTP(rw, r)
	}
	l := w.log(r.PathValue("hash"))
	if l == nil || l.tilesDir == "" {
		notFound("the witness does not keep the leaves of a log with this origin hash")
		return
	}
	size := l.head().Size
	t, ok := tile.Parse(r.PathValue("level"), r.PathValue("index"))
	if !ok || !t.Within(size) {
		notFound("the witness's checkpoint has no such tile")
		return
	}
	select {
	case w.tileReads <- struct{}{}:
		defer func() { <-w.tileReads }()
	default:
		refusal(http.StatusServiceUnavailable, "overloaded", errors.New("too many tiles are being read")).ServeHTTP(rw, r)
		return
	}
	data, err := t.Read(r.Context(), registry.Folder(l.tilesDir), size)
	if err != nil {
		w.logger.Debug("cannot read a tile", "folder", l.tilesDir, "cause", err)
		notFound("the witness has not fetched this tile yet, or cannot read it")
		return
	}
	rw.Header().Set("Content-Type", tile.ContentType)
	rw.Header().Set("Cache-Control", tile.CacheForever)
	rw.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = rw.Write(data)
}
