package otlp

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/semaphore"
)

// A body grows by pieces, so that a slow sender holds little more memory than it has sent.
const (
	firstPieceSize = 2 << 10
	maxPieceSize   = 256 << 10
)

// A body is a request's content, as it was sent.
type body struct {
	maxSize   int64
	allowance *semaphore.Weighted // in bytes, for all bodies together

	isGzip bool
	pieces [][]byte
	size   int64 // of the content
	held   int64 // of the allowance
}

// read takes in the whole of a request's body. The caller must call release, even after an error.
func (b *body) read(req *http.Request) error {
	switch strings.ToLower(strings.Join(req.Header.Values("Content-Encoding"), ",")) {
	case "gzip":
		b.isGzip = true
	case "", "identity":
	default:
		return refuse(http.StatusUnsupportedMediaType, "the only compression that is understood is gzip")
	}
	for b.size <= b.maxSize && req.ContentLength <= b.maxSize {
		err := b.readMore(req.Body)
		if errors.Is(err, io.EOF) && b.size <= b.maxSize {
			return nil
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
	}
	return tooLarge("the request is larger than %s", humanize.IBytes(uint64(b.maxSize)))
}

// readMore adds one piece. It returns io.EOF if that is the last.
func (b *body) readMore(source io.Reader) error {
	size := min(max(b.size, firstPieceSize), maxPieceSize)
	if !b.allowance.TryAcquire(size) {
		return tryLater("too many bytes are waiting to be recorded; try again shortly")
	}
	b.held += size
	// Unlike io.ReadFull, this tells a body that ends from one that is cut off.
	piece := make([]byte, size)
	filled := 0
	var err error
	for filled < len(piece) && err == nil {
		var n int
		n, err = source.Read(piece[filled:])
		filled += n
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return tryLater("the request was cut off, or came too slowly; send it again")
	}
	b.pieces = append(b.pieces, piece[:filled])
	b.size += int64(filled)
	return err
}

// content returns the body in one piece, and inflated.
func (b *body) content() ([]byte, error) {
	sent := bytes.Join(b.pieces, nil)
	if !b.isGzip || len(sent) == 0 {
		return sent, nil
	}
	inflater, err := gzip.NewReader(bytes.NewReader(sent))
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "the request says that it is gzip, and is not")
	}
	inflated, err := io.ReadAll(io.LimitReader(inflater, b.maxSize+1))
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "the request's gzip is damaged or cut short")
	}
	if int64(len(inflated)) > b.maxSize {
		return nil, tooLarge("the request inflates to more than %s", humanize.IBytes(uint64(b.maxSize)))
	}
	return inflated, nil
}

// release gives the body's memory back. It may be called again.
func (b *body) release() {
	b.pieces = nil
	b.allowance.Release(b.held)
	b.held = 0
}
