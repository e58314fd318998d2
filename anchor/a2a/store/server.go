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

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/client"
)

// DefaultMaxPack is the size of the largest pack that a server takes, in bytes.
const DefaultMaxPack = 4 << 30

// Each party, and the auditors together, may have this many requests under way.
// The limits are separate, so that one party's load never gets another refused.
const (
	maxRequests = 16
	// maxSlowRequests is for the routes that have slowTimeout, which are counted apart.
	maxSlowRequests = 2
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

// hasOneRole reports whether the rights are a party's or an auditor's, and not both.
func (r Rights) hasOneRole() bool { return r.Auditor != r.isParty() }

func (r Rights) isParty() bool { return r.Party != "" }

// ServerOptions are the settings of a store's handler.
type ServerOptions struct {
	// Rights looks a bearer token up.
	Rights func(token string) Rights
	// Client reaches the logs, and its TLS settings serve for DID documents.
	Client client.Options
	// MaxPack is DefaultMaxPack if zero.
	MaxPack int64
	// Quota, unless zero, is how many bytes of the disk each party may fill.
	Quota int64
}

type server struct {
	ServerOptions
	store *Store

	// mu guards underWay, which counts the requests that are being served.
	mu       sync.Mutex
	underWay map[requestGroup]int
}

// A requestGroup is the requests that share a limit.
type requestGroup struct {
	// party is "" for the auditors.
	party string
	slow  bool
}

// Handler serves the store. It refuses whatever a request's token does not allow.
func (s *Store) Handler(opts ServerOptions) http.Handler {
	srv := &server{ServerOptions: opts, store: s, underWay: map[requestGroup]int{}}
	mux := http.NewServeMux()
	for _, route := range srv.routes() {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) { srv.serve(route, w, r) })
	}
	mux.Handle("/", problemNoRoute)
	return mux
}

// The refusals that say the same every time.
var (
	problemNoRoute = &client.Problem{
		Status: http.StatusNotFound,
		Reason: "no-route",
		Detail: "this is an anchorlog store of call records, and it has no such route",
	}
	problemUnauthenticated = &client.Problem{
		Status: http.StatusUnauthorized,
		Reason: "unauthenticated",
		Detail: "the store needs a token that it knows; put it in ANCHORLOG_TOKEN",
	}
	problemForbidden = &client.Problem{
		Status: http.StatusForbidden,
		Reason: "forbidden",
		Detail: "the token does not allow this: only a party pushes, and reading payloads is a right of its own",
	}
	problemRateLimited = &client.Problem{
		Status:     http.StatusTooManyRequests,
		Reason:     "rate-limited",
		Detail:     "too many of your requests are under way; try again when one has ended",
		RetryAfter: time.Second,
	}
	problemOverloaded = &client.Problem{
		Status:     http.StatusServiceUnavailable,
		Reason:     "overloaded",
		Detail:     "the request took too long; narrow a query, or send a chain again to resume",
		RetryAfter: time.Second,
	}
	problemInternal = &client.Problem{
		Status: http.StatusInternalServerError,
		Reason: "internal",
		Detail: "the store failed; its operator can see why",
	}
)

// serve admits a request, lets its route answer within the asker's view, and sends the answer.
func (srv *server) serve(route route, w http.ResponseWriter, r *http.Request) {
	rights := srv.rightsOf(r)
	if !rights.hasOneRole() {
		w.Header().Set("WWW-Authenticate", "Bearer")
		problemUnauthenticated.ServeHTTP(w, r)
		return
	}
	if !route.allows(rights) {
		problemForbidden.ServeHTTP(w, r)
		return
	}
	group := requestGroup{party: rights.Party, slow: route.timeout == slowTimeout}
	if !srv.enter(group) {
		problemRateLimited.ServeHTTP(w, r)
		return
	}
	defer srv.leave(group)

	ctx, cancel := context.WithTimeout(r.Context(), route.timeout)
	defer cancel()
	// The connection lasts a little longer, so that the asker can be told of a timeout.
	deadline := time.Now().Add(route.timeout + 5*time.Second)
	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(deadline)
	_ = connection.SetWriteDeadline(deadline)

	answer, err := route.answer(srv.store.forParty(rights.Party), w, r.WithContext(ctx))
	slog.Debug("request", "route", route.pattern, "asker", cmp.Or(rights.Party, "an auditor"), "error", err)
	if err != nil {
		problemFor(ctx, route, err).ServeHTTP(w, r)
		return
	}
	writeAnswer(w, answer)
}

// rightsOf returns those of a request's bearer token, or none.
func (srv *server) rightsOf(r *http.Request) Rights {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") || srv.Rights == nil {
		return Rights{}
	}
	return srv.Rights(token)
}

// enter counts a request as under way, or reports false if its group is at its limit.
func (srv *server) enter(group requestGroup) bool {
	limit := maxRequests
	if group.slow {
		limit = maxSlowRequests
	}
	srv.mu.Lock()
	defer srv.mu.Unlock()
	if srv.underWay[group] >= limit {
		return false
	}
	srv.underWay[group]++
	return true
}

func (srv *server) leave(group requestGroup) {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	srv.underWay[group]--
}

// writeAnswer sends bytes and streams as they are, and anything else as JSON.
func writeAnswer(w http.ResponseWriter, answer any) {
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
		encoder := json.NewEncoder(w)
		encoder.SetEscapeHTML(false) // escapes could take a record past its size limit, and so hide its call
		_ = encoder.Encode(answer)
	}
}

// refusals are the errors that cross from a server to its client, which turns each back into the same error.
var refusals = []struct {
	err    error
	status int
	reason string
}{
	{ErrNotFound, http.StatusNotFound, "not-found"},
	{errAgedOut, http.StatusGone, "aged-out"},
	{a2a.ErrWrongPayload, http.StatusConflict, "payload-mismatch"},
	{errNeedsWhole, http.StatusConflict, "needs-whole"},
	{errOverQuota, http.StatusRequestEntityTooLarge, "over-quota"},
	{errBadQuery, http.StatusBadRequest, "malformed"},
	{errUnusable, http.StatusBadRequest, "unusable"},
}

// problemFor returns what the asker is told of an error. One that is the store's own is only logged.
func problemFor(ctx context.Context, route route, err error) *client.Problem {
	tooLarge, isTooLarge := errors.AsType[*http.MaxBytesError](err)
	if isTooLarge {
		detail := fmt.Sprintf("the server takes at most %d bytes here", tooLarge.Limit)
		return &client.Problem{Status: http.StatusRequestEntityTooLarge, Reason: "too-large", Detail: detail}
	}
	if ctx.Err() != nil {
		return problemOverloaded
	}
	for _, refusal := range refusals {
		if errors.Is(err, refusal.err) {
			return &client.Problem{Status: refusal.status, Reason: refusal.reason, Detail: err.Error()}
		}
	}
	slog.Error("a request failed", "route", route.pattern, "cause", err)
	return problemInternal
}
