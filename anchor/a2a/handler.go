package a2a

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Handler returns a handler that records every request to next as a call to this
// party. It answers 400 to a request without the headers that [Recorder.Transport]
// sets, so that no call stays off the record. Put it inside any compression.
//
// The headers are only a claim. If authenticate is set, it gets each request with
// the party that it claims to be from; an error answers 401 and records nothing,
// so that a stranger cannot write in another's name.
func (rec *Recorder) Handler(terms Terms, authenticate func(*http.Request, Party) error, next http.Handler) http.Handler {
	return rec.HandlerWith(terms, HTTPOptions{Authenticate: authenticate}, next)
}

// HandlerWith is [Recorder.Handler] with more settings.
func (rec *Recorder) HandlerWith(terms Terms, opts HTTPOptions, next http.Handler) http.Handler {
	authenticate := opts.Authenticate
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		x := &exchange{recorder: rec, terms: &terms, role: Callee, record: recordFromHeaders(req.Header)}
		r := &x.record
		r.CalleeDID = rec.DID()
		r.CalleeNetworkID = rec.opts.NetworkID
		r.RequestReceivedAt = time.Now()
		if err := checkIdentity(r); err != nil {
			message := fmt.Sprintf("calls here are recorded, and need the headers %s and %s: %v", headerCall, headerCaller, err)
			http.Error(w, message, http.StatusBadRequest)
			return
		}

		input, readErr := io.ReadAll(http.MaxBytesReader(w, req.Body, MaxPayloadSize))
		req = req.WithContext(withScope(req.Context(), scope{callID: r.CallID, sessionID: r.SessionID}))
		req.Body = io.NopCloser(bytes.NewReader(input))
		if authenticate != nil && authenticate(req, Party{r.CallerDID, r.CallerNetworkID}) != nil {
			http.Error(w, "the request is not from the party that it names", http.StatusUnauthorized)
			return
		}
		req.Body = io.NopCloser(bytes.NewReader(input)) // authenticate may have read it

		if err := x.begin(input); err != nil {
			rec.opts.OnError(r, err)
			http.Error(w, "the call cannot be recorded, so it was not made", http.StatusServiceUnavailable)
			return
		}
		if readErr != nil {
			serveAndRecord(x, w, req, refuseBody(readErr))
			return
		}
		serveAndRecord(x, w, req, next)
	})
}

// refuseBody returns the handler for a request whose body could not be read.
func refuseBody(readErr error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, tooLarge := errors.AsType[*http.MaxBytesError](readErr)
		if tooLarge {
			http.Error(w, "the request is too large", http.StatusRequestEntityTooLarge)
			return
		}
		http.Error(w, "the request was cut short", http.StatusBadRequest)
	})
}

// serveAndRecord lets a handler answer, and records the call even if the handler panics.
func serveAndRecord(x *exchange, w http.ResponseWriter, req *http.Request, handler http.Handler) {
	response := &recordedResponse{to: w, exchange: x, isHead: req.Method == http.MethodHead}
	failure := errors.New("the handler panicked") // replaced below if it returns
	defer func() {
		if failure != nil {
			x.recordFailure(cmp.Or(req.Context().Err(), failure))
		} else {
			x.recordResponse(cmp.Or(response.code, http.StatusOK))
		}
	}()
	handler.ServeHTTP(response, req)
	if response.code == 0 {
		// The handler sent nothing. That is an empty success, unless it stopped because the caller had left.
		failure = req.Context().Err()
	} else {
		// A handler that answered did its work, whether or not the caller was still there.
		failure = response.lengthErr
	}
}

// A recordedResponse copies what a handler sends. It cannot be hijacked, which would bypass the record.
type recordedResponse struct {
	to       http.ResponseWriter
	exchange *exchange
	// isHead says that the request's method is HEAD, so that no body reaches the caller.
	isHead bool
	// code is the final HTTP status, or 0 while none has been sent.
	code int
	// lengthErr is set if the handler wrote more than the Content-Length that it declared.
	lengthErr error
}

func (w *recordedResponse) Header() http.Header { return w.to.Header() }

func (w *recordedResponse) WriteHeader(code int) {
	// A status below 200 is informational, and another follows it.
	if w.code == 0 && code >= 200 {
		w.code = code
	}
	w.to.WriteHeader(code)
}

func (w *recordedResponse) Write(p []byte) (int, error) {
	w.code = cmp.Or(w.code, http.StatusOK)
	n, err := w.to.Write(p)
	if errors.Is(err, http.ErrBodyNotAllowed) || w.isHead {
		// The caller gets no body, so none is recorded.
		return n, err
	}
	_, _ = w.exchange.Write(p)
	if errors.Is(err, http.ErrContentLength) {
		w.lengthErr = err
	}
	return n, err
}

func (w *recordedResponse) Flush() {
	w.code = cmp.Or(w.code, http.StatusOK)
	_ = http.NewResponseController(w.to).Flush()
}

func (w *recordedResponse) SetWriteDeadline(t time.Time) error {
	return http.NewResponseController(w.to).SetWriteDeadline(t)
}
