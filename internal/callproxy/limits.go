package callproxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
)

// The limits that an operator can change.
const (
	DefaultTimeout     = 10 * time.Minute
	DefaultMaxDuration = 24 * time.Hour
	DefaultMaxPeers    = 100
)

// HeaderLimits returns the most that a proxy takes of a request's headers, and of a response's. The second proxy on the way
// has room for what the first adds, such as a proof. Otherwise it would refuse what the first has recorded as passed on.
func HeaderLimits(role a2a.Role) (request, response int) {
	if role == a2a.Caller {
		return 32 << 10, 128 << 10
	}
	return 44 << 10, 64 << 10
}

const (
	// maxHeldBytes bounds the bodies of all requests that are under way.
	maxHeldBytes = 256 << 20
	// maxClientWait is how long a client may leave a piece of its response unread.
	maxClientWait = 30 * time.Second
	// maxEditedSize bounds a response in which URLs have to be changed.
	maxEditedSize = 1 << 20
)

// A budget counts the bytes of requests that are held in memory.
type budget struct {
	limit int64
	held  atomic.Int64
}

var errOverBudget = errors.New("over the budget")

// A countedReader takes from a budget what it reads. So a client has to send bytes to use it up, and not just announce them.
type countedReader struct {
	io.Reader
	budget *budget
	taken  int64
}

func (r *countedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.taken += int64(n)
	if r.budget.held.Add(int64(n)) > r.budget.limit && n > 0 {
		return n, errOverBudget
	}
	return n, err
}

// readBody reads a request's body, and leaves it to be read again. It counts against the budget until release is called.
func (b *budget) readBody(w http.ResponseWriter, req *http.Request) (body []byte, release func(), refused *refusal) {
	counted := &countedReader{Reader: http.MaxBytesReader(w, req.Body, a2a.MaxPayloadSize), budget: b}
	release = func() { b.held.Add(-counted.taken) }
	body, err := io.ReadAll(counted)
	_, isTooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case isTooLarge:
		return nil, release, refuse(http.StatusRequestEntityTooLarge, "the request is over %d MiB, the limit", a2a.MaxPayloadSize>>20)
	case errors.Is(err, errOverBudget):
		w.Header().Set("Retry-After", "1")
		return nil, release, refuse(http.StatusServiceUnavailable, "too many large requests are under way; try again shortly")
	case err != nil:
		return nil, release, refuse(http.StatusBadRequest, "the request was cut short, or came too slowly")
	}
	req.Body = io.NopCloser(bytes.NewReader(body))
	return body, release, nil
}

// An impatientWriter gives each write its own deadline, in place of the server's one for the whole response.
type impatientWriter struct {
	http.ResponseWriter
	control *http.ResponseController
	wait    time.Duration
}

func newImpatientWriter(w http.ResponseWriter, wait time.Duration) *impatientWriter {
	return &impatientWriter{w, http.NewResponseController(w), wait}
}

func (w *impatientWriter) extend() { _ = w.control.SetWriteDeadline(time.Now().Add(w.wait)) }

func (w *impatientWriter) WriteHeader(code int) {
	w.extend()
	w.ResponseWriter.WriteHeader(code)
}

func (w *impatientWriter) Write(p []byte) (int, error) {
	w.extend()
	return w.ResponseWriter.Write(p)
}

func (w *impatientWriter) Flush() {
	w.extend()
	_ = w.control.Flush()
}

// An impatientTransport gives up on a server that is silent for too long, and on a call that lasts too long.
type impatientTransport struct {
	next           http.RoundTripper
	silence, total time.Duration
}

func (t *impatientTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(req.Context())
	giveUp := func(format string, limit time.Duration) *time.Timer {
		return time.AfterFunc(limit, func() { cancel(fmt.Errorf(format, limit, context.DeadlineExceeded)) })
	}
	body := &impatientBody{
		ctx:          ctx,
		cancel:       cancel,
		silence:      t.silence,
		silenceTimer: giveUp("nothing came for %v: %w", t.silence),
		totalTimer:   giveUp("the call has lasted %v: %w", t.total),
	}
	resp, err := t.next.RoundTrip(req.WithContext(ctx))
	body.silenceTimer.Stop()
	if err != nil {
		defer body.end()
		return nil, body.explain(err)
	}
	body.ReadCloser = resp.Body
	resp.Body = body
	return resp, nil
}

type impatientBody struct {
	io.ReadCloser
	ctx     context.Context
	cancel  context.CancelCauseFunc
	silence time.Duration
	// silenceTimer runs only while the server is being waited for.
	silenceTimer, totalTimer *time.Timer
}

func (b *impatientBody) Read(p []byte) (int, error) {
	b.silenceTimer.Reset(b.silence)
	n, err := b.ReadCloser.Read(p)
	b.silenceTimer.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.explain(err)
	}
	return n, err
}

func (b *impatientBody) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}

func (b *impatientBody) end() {
	b.totalTimer.Stop()
	b.cancel(nil)
}

// explain returns the limit that was reached, if one was, and otherwise err.
func (b *impatientBody) explain(err error) error {
	if cause := context.Cause(b.ctx); errors.Is(cause, context.DeadlineExceeded) {
		return cause
	}
	return err
}
