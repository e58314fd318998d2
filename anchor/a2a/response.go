package a2a

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/anchorlog/anchorlog/internal/callwire"
)

// serveAndRecord lets a handler answer, and records the call even if the handler panics.
func serveAndRecord(x *exchange, w http.ResponseWriter, req *http.Request, handler http.Handler) {
	response := &recordedResponse{to: w, exchange: x, isHead: req.Method == http.MethodHead, length: -1}
	hasReturned := false
	defer func() {
		if !hasReturned {
			response.dropHeld()
			x.finish(cmp.Or(req.Context().Err(), errors.New("the handler panicked")), nil)
		}
	}()
	handler.ServeHTTP(response, req)
	hasReturned = true

	gone := req.Context().Err()
	if x.details.HTTPStatus == 0 && gone != nil {
		// The handler sent nothing because the caller had left. Otherwise that is an empty success.
		x.finish(gone, nil)
		return
	}
	response.begin(http.StatusOK)
	// A handler that answered did its work, whether or not the caller was still there. But a stream stops when that leaves.
	var cut error
	if x.stream != nil {
		cut = gone
	}
	if response.hasBody() && x.details.OutputSize < response.length {
		cut = cmp.Or(gone, io.ErrUnexpectedEOF)
	}
	if cut != nil {
		response.release()
	}
	held := x.output
	x.finish(response.lengthErr, cut)
	response.send(held)
}

// A recordedResponse copies what a handler sends. It cannot be hijacked, which would bypass the record.
//
// If the callee gives a proof, it holds the response back until the handler returns, so that the proof can
// have the outcome. It lets go at once of a stream, and of a response that is flushed or too large to keep.
type recordedResponse struct {
	to       http.ResponseWriter
	exchange *exchange
	// isHead says that the request's method is HEAD, so that no body reaches the caller.
	isHead bool
	// heldHeader is the header as it was when the response began, for as long as that is held back.
	heldHeader http.Header
	// length is the Content-Length that the handler declared, or -1. lengthErr is set if it wrote more.
	length    int64
	lengthErr error
}

func (w *recordedResponse) Header() http.Header { return w.to.Header() }

func (w *recordedResponse) WriteHeader(code int) {
	// A status below 200 is informational, and another follows it. One that is none at all makes net/http panic.
	isFinal := code >= 200 && code <= 999
	switch {
	case isFinal:
		w.begin(code)
	case w.exchange.details.HTTPStatus == 0:
		w.to.WriteHeader(code)
	}
}

// begin starts the response, unless it has begun.
func (w *recordedResponse) begin(code int) {
	x := w.exchange
	if x.details.HTTPStatus != 0 {
		return
	}
	x.beginResponse(code, w.Header())
	length, err := strconv.ParseInt(w.Header().Get("Content-Length"), 10, 64)
	if err == nil {
		w.length = length
	}
	w.heldHeader = w.Header().Clone()
	if !x.givesProof || x.stream != nil {
		w.release()
	}
}

func (w *recordedResponse) isHeld() bool { return w.heldHeader != nil }

func (w *recordedResponse) hasBody() bool {
	code := w.exchange.details.HTTPStatus
	return !w.isHead && code != http.StatusNoContent && code != http.StatusNotModified
}

// release sends what is held, and lets the rest pass as it comes.
func (w *recordedResponse) release() { w.send(w.exchange.output) }

// send sends the headers that are held, with the callee's proof, and then the start of the body.
func (w *recordedResponse) send(body []byte) {
	if !w.isHeld() {
		return
	}
	header := w.to.Header()
	later := header.Clone()
	clear(header)
	maps.Copy(header, w.heldHeader)
	w.heldHeader = nil
	if w.exchange.givesProof {
		header.Del(callwire.Header)
		// Signing fails only if the caller's ids leave no room for a proof. It has then done itself out of one.
		proof, err := w.exchange.sign()
		if err == nil {
			header.Set(callwire.Header, proof)
		}
	}
	w.to.WriteHeader(w.exchange.details.HTTPStatus)
	if len(body) > 0 {
		_, _ = w.to.Write(body) // a caller that has left shows in the next write, or not at all
	}
	// What the handler has set since the response began may be trailers.
	for name, values := range later {
		if name != callwire.Header {
			header[name] = values
		}
	}
}

// dropHeld forgets a response of which nothing was sent.
func (w *recordedResponse) dropHeld() {
	if w.isHeld() {
		x := w.exchange
		x.details.HTTPStatus, x.details.OutputSize = 0, 0
		x.output = []byte{}
	}
}

func (w *recordedResponse) Write(p []byte) (int, error) {
	x := w.exchange
	w.begin(http.StatusOK)
	size := x.details.OutputSize + int64(len(p))
	isTooLong := w.length >= 0 && size > w.length
	if size > MaxPayloadSize || isTooLong {
		w.release()
	}
	// Where the caller gets no body, none is recorded.
	switch {
	case !w.hasBody() && !w.isHeld():
		return w.to.Write(p)
	case w.isHead:
		return len(p), nil
	case !w.hasBody():
		return 0, http.ErrBodyNotAllowed
	case w.isHeld():
		x.take(p)
		return len(p), nil
	}
	n, err := w.to.Write(p)
	if errors.Is(err, http.ErrContentLength) {
		w.lengthErr = err
		return n, err
	}
	// All of p counts even if the write failed, since any part of it may have reached the caller.
	x.take(p)
	return n, err
}

func (w *recordedResponse) Flush() {
	w.begin(http.StatusOK)
	// A reverse proxy flushes whatever comes without a length, which does not make a stream of it.
	if w.isHeld() && w.exchange.recorder.opts.WriteBehind && isOnePiece(w.heldHeader) {
		return
	}
	w.release()
	_ = http.NewResponseController(w.to).Flush()
}

func (w *recordedResponse) SetWriteDeadline(t time.Time) error {
	return http.NewResponseController(w.to).SetWriteDeadline(t)
}
