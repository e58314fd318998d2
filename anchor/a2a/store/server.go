package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// DefaultMaxPack is the size of the largest pack that a server takes, in bytes.
const DefaultMaxPack = 4 << 30

const (
	maxRequestSize = 256 << 10
	queryTimeout   = 50 * time.Second
	payloadTimeout = 5 * time.Minute
	// slowTimeout is for a chain's upload and import, its download, and a pairing pass.
	slowTimeout = 2 * time.Hour
	// Each party, and the auditors together, may have this many requests under way. No one's load is another's refusal.
	maxQuick, maxSlow = 16, 2
)

// Rights are what a token allows. The zero value allows nothing.
type Rights struct {
	// Party is the DID whose chains and payloads the token pushes, and whose calls it sees.
	Party string
	// Auditor sees all records and exports all chains, and pushes nothing. It excludes Party.
	Auditor bool
	// Payloads also reads the payloads of the calls that it sees.
	Payloads bool
}

// ServerOptions are the settings of a store's handler.
type ServerOptions struct {
	// Rights looks a bearer token up.
	Rights func(token string) Rights
	// Client reaches the logs, and its TLS settings serve for DID documents.
	Client client.Options
	// MaxPack is DefaultMaxPack if zero.
	MaxPack int64
}

type server struct {
	ServerOptions
	store *Store

	mu   sync.Mutex
	busy map[load]int
}

type load struct {
	party string
	slow  bool
}

type route struct {
	pattern string
	allow   func(Rights) bool
	timeout time.Duration
	// serve gets the store as the asker sees it. It answers with bytes, a stream, or a value for JSON.
	serve func(view *Store, w http.ResponseWriter, r *http.Request) (any, error)
}

func (h *server) routes() []route {
	anyRole := func(Rights) bool { return true }
	party := func(r Rights) bool { return r.Party != "" }
	return []route{
		{"POST /v1/find", anyRole, queryTimeout, withJSON((*Store).Find)},
		{"POST /v1/show", anyRole, queryTimeout, withJSON(func(s *Store, ctx context.Context, q callRequest) (*Call, error) {
			return s.Show(ctx, q.CallID, q.Rules)
		})},
		{"POST /v1/check", anyRole, slowTimeout, withJSON(func(s *Store, ctx context.Context, opts CheckOptions) (*Checked, error) {
			opts.Client = h.Client
			return s.Check(ctx, opts)
		})},
		{"GET /v1/chains", anyRole, queryTimeout, func(s *Store, _ http.ResponseWriter, r *http.Request) (any, error) {
			return s.holdings(r.Context(), r.URL.Query().Get("party"))
		}},
		{"GET /v1/chains/{id}", anyRole, slowTimeout, func(s *Store, _ http.ResponseWriter, r *http.Request) (any, error) {
			id, err := anchor.ParseID(r.PathValue("id"))
			if err != nil {
				return nil, fmt.Errorf("%w: %w", errBadQuery, err)
			}
			return s.openPack(r.Context(), id)
		}},
		{"PUT /v1/chains/{id}", party, slowTimeout, h.putChain},
		{"GET /v1/payloads/{hash}", func(r Rights) bool { return r.Payloads }, payloadTimeout, func(s *Store, _ http.ResponseWriter, r *http.Request) (any, error) {
			return s.Payload(r.Context(), r.URL.Query().Get("call"), r.PathValue("hash"))
		}},
		{"POST /v1/payloads", party, queryTimeout, withJSON(func(s *Store, ctx context.Context, o offer) ([]string, error) {
			if len(o) > maxOffer {
				return nil, fmt.Errorf("%w: offer at most %d payloads at once", errBadQuery, maxOffer)
			}
			return s.wanted(ctx, o)
		})},
		{"PUT /v1/payloads/{hash}", party, payloadTimeout, putPayload},
	}
}

type callRequest struct {
	CallID string    `json:"callId"`
	Rules  a2a.Rules `json:"rules"`
}

func withJSON[Q, A any](answer func(*Store, context.Context, Q) (A, error)) func(*Store, http.ResponseWriter, *http.Request) (any, error) {
	return func(s *Store, w http.ResponseWriter, r *http.Request) (any, error) {
		var q Q
		d := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestSize))
		// A condition that was silently ignored would widen the answer.
		d.DisallowUnknownFields()
		if err := d.Decode(&q); err != nil {
			return nil, fmt.Errorf("%w: %w", errBadQuery, err)
		}
		return answer(s, r.Context(), q)
	}
}

// Handler serves the store. It refuses whatever a request's token does not allow.
func (s *Store) Handler(opts ServerOptions) http.Handler {
	h := &server{ServerOptions: opts, store: s, busy: map[load]int{}}
	mux := http.NewServeMux()
	for _, route := range h.routes() {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) { h.serve(route, w, r) })
	}
	mux.Handle("/", &client.Problem{Status: http.StatusNotFound, Reason: "no-route", Detail: "this is an anchorlog store of call records, and it has no such route"})
	return mux
}

func (h *server) enter(l load) (leave func(), ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if n := h.busy[l]; n >= maxQuick || l.slow && n >= maxSlow {
		return nil, false
	}
	h.busy[l]++
	return func() { h.mu.Lock(); h.busy[l]--; h.mu.Unlock() }, true
}

func (h *server) serve(route route, w http.ResponseWriter, r *http.Request) {
	var rights Rights
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") && h.Rights != nil {
		rights = h.Rights(token)
	}
	if rights.Auditor == (rights.Party != "") {
		w.Header().Set("WWW-Authenticate", "Bearer")
		(&client.Problem{Status: http.StatusUnauthorized, Reason: "unauthenticated", Detail: "the store needs a token that it knows; put it in ANCHORLOG_TOKEN"}).ServeHTTP(w, r)
		return
	}
	if !route.allow(rights) {
		(&client.Problem{Status: http.StatusForbidden, Reason: "forbidden", Detail: "the token does not allow this: only a party pushes, and reading payloads is a right of its own"}).ServeHTTP(w, r)
		return
	}
	leave, ok := h.enter(load{rights.Party, route.timeout == slowTimeout})
	if !ok {
		(&client.Problem{Status: http.StatusTooManyRequests, Reason: "rate-limited", Detail: "too many of your requests are under way; try again when one has ended", RetryAfter: time.Second}).ServeHTTP(w, r)
		return
	}
	defer leave()
	ctx, cancel := context.WithTimeout(r.Context(), route.timeout)
	defer cancel()
	deadline, control := time.Now().Add(route.timeout+5*time.Second), http.NewResponseController(w)
	_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline)

	answer, err := route.serve(h.store.as(rights.Party), w, r.WithContext(ctx))
	slog.Debug("request", "route", route.pattern, "asker", cmp.Or(rights.Party, "an auditor"), "error", err)
	if err != nil {
		problemFor(ctx, route, err).ServeHTTP(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Type", "application/octet-stream")
	switch answer := answer.(type) {
	case []byte:
		_, _ = w.Write(answer)
	case io.ReadCloser:
		defer answer.Close()
		if _, err := io.Copy(w, answer); err != nil {
			panic(http.ErrAbortHandler) // so that half a pack does not look whole
		}
	default:
		w.Header().Set("Content-Type", "application/json")
		e := json.NewEncoder(w)
		e.SetEscapeHTML(false) // escapes could take a record past its size limit, and so hide its call
		_ = e.Encode(answer)
	}
}

// refusals are the errors that cross from a server to its client.
var refusals = []struct {
	err    error
	status int
	reason string
}{
	{ErrNotFound, http.StatusNotFound, "not-found"},
	{errAgedOut, http.StatusGone, "aged-out"},
	{a2a.ErrWrongPayload, http.StatusConflict, "payload-mismatch"},
	{errBadQuery, http.StatusBadRequest, "malformed"},
	{errUnusable, http.StatusBadRequest, "unusable"},
}

func problemFor(ctx context.Context, route route, err error) *client.Problem {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return &client.Problem{Status: http.StatusRequestEntityTooLarge, Reason: "too-large", Detail: fmt.Sprintf("the server takes at most %d bytes here", tooLarge.Limit)}
	}
	if ctx.Err() != nil {
		return &client.Problem{Status: http.StatusServiceUnavailable, Reason: "overloaded", Detail: "the request took too long; narrow a query, or send a chain again to resume", RetryAfter: time.Second}
	}
	for _, r := range refusals {
		if errors.Is(err, r.err) {
			return &client.Problem{Status: r.status, Reason: r.reason, Detail: err.Error()}
		}
	}
	slog.Error("a request failed", "route", route.pattern, "cause", err)
	return &client.Problem{Status: http.StatusInternalServerError, Reason: "internal", Detail: "the store failed; its operator can see why"}
}

func (h *server) putChain(s *Store, w http.ResponseWriter, r *http.Request) (any, error) {
	id, err := anchor.ParseID(r.PathValue("id"))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errBadQuery, err)
	}
	limit := cmp.Or(h.MaxPack, DefaultMaxPack)
	if r.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	return s.importPack(r.Context(), id, ImportOptions{Client: h.Client}, func(out string, _ *policy.Policy) ([]audit.Finding, error) {
		return nil, durable.Write(out, 0o600, func(file io.Writer) error {
			_, err := io.Copy(file, http.MaxBytesReader(w, r.Body, limit))
			return err
		})
	})
}

func putPayload(s *Store, w http.ResponseWriter, r *http.Request) (any, error) {
	used, err := time.Now(), error(nil)
	if text := r.URL.Query().Get("used"); text != "" {
		used, err = time.Parse(time.RFC3339Nano, text)
	}
	if _, notHash := anchor.ParseID(r.PathValue("hash")); err != nil || notHash != nil || strings.Trim(r.PathValue("hash"), "0123456789abcdef") != "" {
		return nil, fmt.Errorf("%w: a payload needs its hash in lower-case hex, and used is an RFC 3339 time", errBadQuery)
	}
	payload, err := io.ReadAll(http.MaxBytesReader(w, r.Body, a2a.MaxPayloadSize))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errBadQuery, err)
	}
	return struct{}{}, s.put(r.Context(), parcel{r.PathValue("hash"), used, payload})
}
