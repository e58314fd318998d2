package mcpproxy

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"
)

var (
	errTooLong         = errors.New("too long")
	errNoRoom          = errors.New("too many large requests are under way; try again shortly")
	errUnknownEncoding = errors.New("its encoding is not UTF-8, plain or compressed with gzip or deflate")
)

// readRequest sets the exchange's frame. It returns the body as it came, and the status with which to refuse it, should that be needed.
func (x *exchange) readRequest(held *heldBytes) (body []byte, refusalStatus int) {
	body, err := readBounded(io.TeeReader(x.req.Body, held))
	text := body
	if err == nil && len(body) > 0 {
		text, err = decodeRequest(x.req.Header, body, held)
	}
	if err == nil && isWide(text) {
		err = errUnknownEncoding
	}
	switch {
	case errors.Is(err, errTooLong):
		x.frame = oversizeFrame(text)
		return nil, http.StatusRequestEntityTooLarge
	case errors.Is(err, errNoRoom):
		x.frame = unreadFrame(text, err.Error())
		return nil, http.StatusServiceUnavailable
	case errors.Is(err, errUnknownEncoding):
		x.frame = unreadFrame(text, err.Error())
		return nil, http.StatusUnsupportedMediaType
	case err != nil:
		x.frame = unreadFrame(text, "its body could not be read: "+err.Error())
		return nil, http.StatusBadRequest
	}
	x.frame = readFrame(text)
	if x.frame.flaw != "" {
		return body, http.StatusBadRequest
	}
	// Clients take a JSON-RPC error as the failure of one call, where an HTTP error may cost them the connection.
	if !x.isForStream && slices.ContainsFunc(x.frame.messages, message.awaitsAnswer) {
		return body, http.StatusOK
	}
	return body, http.StatusServiceUnavailable
}

// decodeRequest returns the text that the server will read in a body.
func decodeRequest(header http.Header, body []byte, held *heldBytes) ([]byte, error) {
	// In a charset such as UTF-7, the same bytes can be other JSON.
	for _, contentType := range header.Values("Content-Type") {
		_, params, _ := mime.ParseMediaType(contentType)
		charset := strings.ToLower(params["charset"])
		if strings.Contains(strings.ToLower(contentType), "charset") && charset != "utf-8" && charset != "utf8" {
			return nil, errUnknownEncoding
		}
	}
	if encodingOf(header) == "" {
		return body, nil
	}
	inflated, err := inflate(encodingOf(header), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return readBounded(io.TeeReader(inflated, held))
}

// encodingOf returns "" for a body that is not compressed.
func encodingOf(header http.Header) string {
	encoding := strings.ToLower(strings.Join(header.Values("Content-Encoding"), ","))
	if encoding == "identity" {
		return ""
	}
	return encoding
}

func inflate(encoding string, compressed io.Reader) (io.Reader, error) {
	switch encoding {
	case "gzip", "x-gzip":
		return gzip.NewReader(compressed)
	case "deflate":
		return zlib.NewReader(compressed)
	}
	return nil, errUnknownEncoding
}

// readBounded reads a message. With errTooLong, it returns all that it has read.
func readBounded(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxMessageSize+1))
	if err == nil && len(text) > maxMessageSize {
		return text, errTooLong
	}
	return text, err
}

// heldBytes takes room for all that is written to it.
type heldBytes struct {
	room *semaphore.Weighted
	size int64
}

func (h *heldBytes) Write(p []byte) (int, error) {
	if !h.room.TryAcquire(int64(len(p))) {
		return 0, errNoRoom
	}
	h.size += int64(len(p))
	return len(p), nil
}

func (h *heldBytes) release() { h.room.Release(h.size) }
