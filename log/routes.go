package log

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/batch"
	"github.com/anchorlog/anchorlog/internal/tile"
	"github.com/anchorlog/anchorlog/log/internal/limit"
	"github.com/anchorlog/anchorlog/log/internal/reply"
	"github.com/anchorlog/anchorlog/log/internal/storage"
)

const (
	// waitTimeout bounds a request's wait for the log, beyond what the checkpoint interval adds.
	waitTimeout = 10 * time.Second
	// defaultPage is the number of statements listed for a request that gives no limit.
	defaultPage = 100

	maxUploads      = 128
	maxQueries      = 1024
	maxTileRequests = 256
	maxPageRequests = 64
)

// gates bound the requests under way, by kind, so that a flood of one kind
// neither uses up memory nor starves the others.
type gates struct {
	statements limit.Gate
	uploads    limit.Gate // batches whose bodies are arriving
	queries    limit.Gate // lookups, receipts and lists of statements
	tiles      limit.Gate // tiles and the checkpoint
	pages      limit.Gate
	reading    limit.Gate // those queries and pages that are reading storage, and not just waiting
}

func newGates() gates {
	return gates{
		statements: make(limit.Gate, storage.MaxWrites),
		uploads:    make(limit.Gate, maxUploads),
		queries:    make(limit.Gate, maxQueries),
		tiles:      make(limit.Gate, maxTileRequests),
		pages:      make(limit.Gate, maxPageRequests),
		reading:    make(limit.Gate, 2*runtime.GOMAXPROCS(0)),
	}
}

// A route is one kind of request.
type route struct {
	method, path string
	name         string     // labels its latency in the metrics
	gate         limit.Gate // nil if serve takes a place itself
	// serve answers a request, or returns the error to refuse it with.
	serve func(ctx context.Context, w http.ResponseWriter, r *http.Request) error
}

// newRoutes returns the handler for all that docs/spec/api.md describes.
func (l *Log) newRoutes() http.Handler {
	routes := []route{
		{"POST", "/v1/statements", "submit", nil, l.serveSubmit},
		{"POST", batch.Path, "batch", nil, l.serveBatch},
		{"GET", "/v1/receipts/{index}", "receipt", l.gates.queries, l.serveReceipt},
		{"GET", "/v1/installs/{id}", "lookup", l.gates.queries, l.serveLookup},
		{"GET", "/v1/installs/{id}/statements", "statements", l.gates.queries, l.serveStatements},
		{"GET", "/v1/stamps/{index}", "stamp", l.gates.queries, l.serveStamp},
		{"GET", "/checkpoint", "checkpoint", l.gates.tiles, l.serveCheckpoint},
		{"GET", "/tile/{level}/{index...}", "tile", l.gates.tiles, l.serveTile},
		{"GET", "/{$}", "page", l.gates.pages, l.pages.ServeOverview},
		{"GET", "/installs", "page", l.gates.pages, l.pages.ServeSearch},
		{"GET", "/installs/{id...}", "page", l.gates.pages, l.pages.ServeInstall},
		{"GET", "/policy", "page", l.gates.pages, l.pages.ServePolicy},
		{"GET", "/verify.html", "page", l.gates.pages, l.pages.ServeVerifier},
	}
	mux := http.NewServeMux()
	unmatched := http.NewServeMux() // tells a wrong method from a wrong path
	for _, route := range routes {
		mux.Handle(route.method+" "+route.path, l.handlerFor(route))
		unmatched.HandleFunc(route.path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Allow", route.method)
			l.refuse(w, r, reply.Problem(http.StatusMethodNotAllowed, "malformed", "this route takes "+route.method))
		})
	}
	unmatched.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		l.refuse(w, r, reply.NotFound("this log has no such route"))
	})
	mux.Handle("/", unmatched)
	return mux
}

// handlerFor puts a route behind its gate and the time limit, and measures it.
func (l *Log) handlerFor(route route) http.HandlerFunc {
	latency := l.metrics.latency.WithLabelValues(route.name)
	return func(w http.ResponseWriter, r *http.Request) {
		start := time.Now()
		timeout := waitTimeout + 2*l.witnesses.Interval() // a request may need two checkpoints
		ctx, cancel := context.WithTimeout(r.Context(), timeout)
		defer cancel()
		var err error
		if route.gate == nil {
			err = route.serve(ctx, w, r)
		} else {
			err = route.gate.Try(func() error { return route.serve(ctx, route.gate.Yielding(w), r) })
		}
		if err != nil {
			l.refuse(w, r, err)
			return
		}
		latency.Observe(time.Since(start).Seconds())
	}
}

// refuse answers with err.
func (l *Log) refuse(w http.ResponseWriter, r *http.Request, err error) {
	l.pages.Refuse(w, r, l.noteRefusal(r, err))
}

// noteRefusal counts a refusal, and returns its problem. Any other error than a problem is the operator's to see, and not the client's.
func (l *Log) noteRefusal(r *http.Request, err error) *client.Problem {
	problem, ok := errors.AsType[*client.Problem](err)
	if !ok {
		problem = reply.ErrStorage
		clientWaits := r.Context().Err() == nil
		if clientWaits && l.complaints.Due() {
			l.cfg.Logger.Error("a request failed", "route", r.Pattern, "cause", err)
		}
	}
	l.metrics.refusals.WithLabelValues(problem.Reason).Inc()
	return problem
}

// serveSubmit takes its place in the gate only once it has the body, so a slow sender holds none.
func (l *Log) serveSubmit(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
	leaf, err := readBody(w, r, anchor.MaxStatementSize, reply.ErrTooLarge)
	if err != nil {
		return err
	}
	identify := func() limit.Sender { return l.identify(r) }
	return l.gates.statements.Try(func() error {
		receipt, err := l.submit(ctx, leaf, identify)
		if err != nil {
			return err
		}
		buffer, _ := receiptBuffers.Get().(*[]byte)
		defer receiptBuffers.Put(buffer)
		*buffer = receipt.AppendTo((*buffer)[:0])
		return reply.Send(w, reply.TextPlain, reply.NoStore, *buffer)
	})
}

// receiptBuffers spare a busy log its largest piece of garbage.
var receiptBuffers = sync.Pool{New: func() any { return new([]byte) }}

// readBody reads a body of at most maxSize bytes, and refuses a larger one with tooLarge.
func readBody(w http.ResponseWriter, r *http.Request, maxSize int64, tooLarge error) ([]byte, error) {
	if r.ContentLength > maxSize {
		w.Header().Set("Connection", "close")
		return nil, tooLarge
	}
	var body []byte
	var err error
	if r.ContentLength > 0 {
		// A statement stays in memory until its receipt is sent, so it gets no room to spare.
		body = make([]byte, r.ContentLength)
		_, err = io.ReadFull(r.Body, body)
	} else {
		body, err = io.ReadAll(io.LimitReader(r.Body, maxSize+1))
	}
	if err != nil {
		return nil, reply.Malformed("the body did not arrive whole")
	}
	if int64(len(body)) > maxSize {
		w.Header().Set("Connection", "close")
		return nil, tooLarge
	}
	return body, nil
}

func (l *Log) serveReceipt(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
	index, err := strconv.ParseUint(r.PathValue("index"), 10, 63)
	if err != nil {
		return reply.Malformed("an index is a decimal number")
	}
	minSize := uint64(latestSize)
	if r.URL.Query().Get("size") != "latest" {
		minSize, err = numberParam(r, "size", 0)
		if err != nil {
			return err
		}
	}
	receipt, err := l.receipt(ctx, index, minSize)
	if err != nil {
		return err
	}
	return reply.Send(w, reply.TextPlain, reply.NoStore, receipt.Bytes())
}

func (l *Log) serveLookup(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
	id, err := anchor.ParseID(r.PathValue("id"))
	if err != nil {
		return reply.Malformed("%v", err)
	}
	lookup, err := l.lookup(ctx, id)
	if err != nil {
		return err
	}
	return reply.Send(w, reply.TextPlain, reply.NoStore, lookup.Bytes())
}

func (l *Log) serveStatements(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
	id, err := anchor.ParseID(r.PathValue("id"))
	if err != nil {
		return reply.Malformed("%v", err)
	}
	query, err := parseQuery(r)
	if err != nil {
		return err
	}
	page, err := l.statements(ctx, id, query)
	if err != nil {
		return err
	}
	body, err := json.Marshal(page)
	if err != nil {
		return err
	}
	return reply.Send(w, "application/json", reply.NoStore, append(body, '\n'))
}

func (l *Log) serveCheckpoint(ctx context.Context, w http.ResponseWriter, _ *http.Request) error {
	checkpoint, err := l.tree.ReadCheckpoint(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return reply.ErrNoQuorum // even the empty checkpoint needs one
	}
	if err != nil {
		return err
	}
	return reply.Send(w, reply.TextPlain, reply.NoCache, checkpoint)
}

func (l *Log) serveTile(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
	t, ok := tile.Parse(r.PathValue("level"), r.PathValue("index"))
	if !ok {
		return reply.NotFound("not a C2SP tlog-tiles path")
	}
	data, err := l.readTile(ctx, t)
	if err != nil {
		return err
	}
	// A restore drops leaves that were never published, so no cache may keep those.
	cacheControl := reply.NoStore
	published := l.state.status().checkpoint
	if published != nil && t.Within(published.Size) {
		cacheControl = tile.CacheForever
	}
	return reply.Send(w, tile.ContentType, cacheControl, data)
}

// parseQuery reads which of an install's statements a request wants.
func parseQuery(r *http.Request) (client.Query, error) {
	from, err := numberParam(r, "from", 0)
	if err != nil {
		return client.Query{}, err
	}
	minIndex, err := numberParam(r, "index", 0)
	if err != nil {
		return client.Query{}, err
	}
	pageSize, err := numberParam(r, "limit", defaultPage)
	if err != nil || pageSize < 1 || pageSize > client.MaxPage {
		return client.Query{}, reply.Malformed("limit is a number from 1 to %d", client.MaxPage)
	}
	return client.Query{From: from, MinIndex: minIndex, Limit: int(pageSize)}, nil
}

func numberParam(r *http.Request, name string, absent uint64) (uint64, error) {
	query := r.URL.Query()
	if !query.Has(name) {
		return absent, nil
	}
	n, err := strconv.ParseUint(query.Get(name), 10, 63)
	if err != nil {
		return 0, reply.Malformed("%s is a decimal number", name)
	}
	return n, nil
}
