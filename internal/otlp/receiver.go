package otlp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/anchorlog/anchorlog/internal/nobrowser"
	"github.com/anchorlog/anchorlog/internal/recorder"
)

// A signal is one of OpenTelemetry's kinds of data.
type signal struct {
	// take hands the content of a request to a writer.
	take func(content []byte, e encoding, w *writer) error
	// rejectedName is what the JSON of a partial success calls its count.
	rejectedName string
}

func signalAt(path string) (s signal, ok bool) {
	switch path {
	case "/v1/traces":
		return signal{recordTraces, "rejectedSpans"}, true
	case "/v1/logs":
		return signal{recordLogs, "rejectedLogRecords"}, true
	case "/v1/metrics":
		return signal{rejectMetrics, "rejectedDataPoints"}, true
	}
	return signal{}, false
}

// Options say where and how a receiver records.
type Options struct {
	Home string
	// Redact has RFC 6901 pointers to values to redact, within a tool call's payload or an event's detail.
	Redact []string
	// Hosts are the names by which senders may reach the receiver, apart from localhost and IP addresses.
	Hosts []string
	// MaxSize, unless zero, replaces DefaultMaxSize.
	MaxSize int64
	// Logger, unless nil, replaces slog's default.
	Logger *slog.Logger
}

// A Receiver is an [http.Handler] for OTLP. It answers 200 only once a request's records are on disk.
type Receiver struct {
	opts     Options
	queue    *recorder.Queue
	warnings *warnings
	misses   *misses

	stopping context.Context
	stop     context.CancelFunc

	bodies  *semaphore.Weighted // the bytes of the bodies that are held
	waiting *semaphore.Weighted // the requests that have been read, and are not yet answered
	turn    *semaphore.Weighted // the one request that is being decoded

	turnWait time.Duration // maxTurnWait, unless a test shortens it
}

// New makes the home if need be, so that one in which nothing can be recorded is noticed before anything is sent.
// The caller must also call Run.
func New(ctx context.Context, opts Options) (*Receiver, error) {
	if err := recorder.CheckHome(opts.Home); err != nil {
		return nil, err
	}
	if err := recorder.Ready(ctx, opts.Home); err != nil {
		return nil, err
	}

	opts.MaxSize = cmp.Or(opts.MaxSize, DefaultMaxSize)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	// Requests that are under way when ctx ends are still recorded.
	stopping, stop := context.WithCancel(context.WithoutCancel(ctx))
	return &Receiver{
		opts:     opts,
		queue:    recorder.NewQueue(stopping, opts.Home),
		warnings: newWarnings(opts.Logger),
		misses:   newMisses(opts.Redact, opts.Logger),
		stopping: stopping,
		stop:     stop,
		bodies:   semaphore.NewWeighted(heldPerBody * opts.MaxSize),
		waiting:  semaphore.NewWeighted(maxWaiting),
		turn:     semaphore.NewWeighted(1),
		turnWait: maxTurnWait,
	}, nil
}

// Run waits until ctx ends, which should be after the server has stopped. It returns once nothing is being written.
func (r *Receiver) Run(ctx context.Context) error {
	<-ctx.Done()
	r.stop()
	if err := r.waiting.Acquire(context.WithoutCancel(ctx), maxWaiting); err != nil {
		return err
	}
	r.waiting.Release(maxWaiting)
	return nil
}

func (r *Receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	e, _ := encodingOf(req)
	s, err := r.route(req)
	var outcome partial
	if err == nil {
		outcome, err = r.receive(req, s, e)
	}
	if err == nil {
		if outcome.message != "" {
			kind := fmt.Sprint(s.rejectedName, outcome.rejected > 0)
			r.warnings.warn(kind, "a request was not recorded in full", "rejected", outcome.rejected, "why", outcome.message)
		}
		e.accept(w, s.rejectedName, outcome)
		return
	}
	refused, ok := errors.AsType[*refusal](err)
	if !ok {
		refused = &refusal{status: http.StatusInternalServerError, text: err.Error()}
	}
	r.warnings.warn(fmt.Sprint(refused.status), "refused a request", "status", refused.status, "why", refused.text)
	// A sender that is cut off while it writes never reads the answer. One that waits to be asked for its body is not writing.
	if req.Header.Get("Expect") == "" {
		_, _ = io.CopyN(io.Discard, req.Body, heldPerBody*r.opts.MaxSize)
	}
	e.refuse(w, refused)
}

// route judges a request by its headers.
func (r *Receiver) route(req *http.Request) (signal, error) {
	if req.Method == "PRI" { // how HTTP/2 without TLS begins
		return signal{}, refuse(http.StatusHTTPVersionNotSupported,
			"this looks like gRPC, which is not served; set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf")
	}
	if err := nobrowser.Check(req, r.opts.Hosts...); err != nil {
		return signal{}, refuse(http.StatusForbidden, "this receiver keeps web pages out, so %v", err)
	}
	s, isRoute := signalAt(req.URL.Path)
	_, isKnown := encodingOf(req)
	switch {
	case !isRoute:
		return s, refuse(http.StatusNotFound, "OTLP over HTTP goes to /v1/traces and /v1/logs; "+
			"exporters add those paths to OTEL_EXPORTER_OTLP_ENDPOINT, but not to the endpoint of one signal")
	case req.Method != http.MethodPost:
		return s, refuse(http.StatusMethodNotAllowed, "OTLP is sent with POST")
	case !isKnown:
		return s, refuse(http.StatusUnsupportedMediaType, "the Content-Type must be %s or %s", asProtobuf, asJSON)
	}
	return s, nil
}

// receive records a request. Once it has the whole body, it goes on even if the sender leaves.
func (r *Receiver) receive(req *http.Request, s signal, e encoding) (partial, error) {
	sent := &body{maxSize: r.opts.MaxSize, allowance: r.bodies}
	defer sent.release()
	if err := sent.read(req); err != nil {
		return partial{}, err
	}
	if !r.waiting.TryAcquire(1) {
		return partial{}, tryLater("too many requests are waiting to be recorded; try again shortly")
	}
	defer r.waiting.Release(1)

	w := &writer{
		stopping:    r.stopping,
		queue:       r.queue,
		pointers:    r.opts.Redact,
		warnings:    r.warnings,
		misses:      r.misses,
		maxRepeated: repeatedPerBody * r.opts.MaxSize,
	}
	if err := r.takeTurn(sent, s, e, w); err != nil {
		return partial{}, err
	}
	// The last batch is written after the turn, so that small requests share their syncs.
	if err := w.flush(); err != nil {
		return partial{}, err
	}
	if w.written > 0 {
		r.misses.report()
	}
	return w.partial, nil
}

// takeTurn decodes a request, and writes all its records but the last batch.
func (r *Receiver) takeTurn(sent *body, s signal, e encoding, w *writer) error {
	ctx, cancel := context.WithTimeout(r.stopping, r.turnWait)
	defer cancel()
	if r.turn.Acquire(ctx, 1) != nil {
		return tryLater("other requests are still being recorded, or the receiver is stopping; try again shortly")
	}
	defer r.turn.Release(1)
	content, err := sent.content()
	if err != nil {
		return err
	}
	sent.release()
	isEmpty := e.isEmpty(content)
	if err := s.take(content, e, w); err != nil {
		return err
	}
	// OTLP has unknown fields ignored, so a body of another signal or an old form reads as an empty one.
	if !isEmpty && w.hasNothing() {
		w.partial.message = "nothing was recorded, since the body has nothing that this path takes; send resourceSpans with scopeSpans " +
			"to /v1/traces and resourceLogs with scopeLogs to /v1/logs, and update an exporter that sends instrumentationLibrarySpans"
	}
	return nil
}
