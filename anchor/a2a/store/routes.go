package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// maxRequestSize is the size of the largest request in JSON, in bytes.
const maxRequestSize = 256 << 10

// A server gives each request one of these times, and a client waits a little longer.
const (
	queryTimeout   = 50 * time.Second
	payloadTimeout = 5 * time.Minute
	// slowTimeout is for a chain's upload and import, its download, and a pairing pass.
	slowTimeout = 2 * time.Hour
)

// A route is one kind of request: who may make it, how long it may take, and what answers it.
type route struct {
	pattern string
	allows  func(Rights) bool
	timeout time.Duration
	answer  answerFunc
}

// An answerFunc gets the store as the asker sees it, and returns bytes, a stream, or a value for JSON.
// It writes nothing to w, which it has only for http.MaxBytesReader.
type answerFunc func(view *Store, w http.ResponseWriter, r *http.Request) (any, error)

// routes lists all that a server does. Each has a method of Client as its other end.
func (srv *server) routes() []route {
	anyRole := func(Rights) bool { return true }
	readsPayloads := func(r Rights) bool { return r.Payloads }
	return []route{
		{"POST /v1/find", anyRole, queryTimeout, withJSON(answerFind)},
		{"POST /v1/show", anyRole, queryTimeout, withJSON(srv.answerShow)},
		{"POST /v1/check", anyRole, slowTimeout, withJSON(srv.answerCheck)},
		{"GET /v1/chains", anyRole, queryTimeout, listChains},
		{"GET /v1/chains/{id}", anyRole, slowTimeout, getChain},
		{"PUT /v1/chains/{id}", Rights.isParty, slowTimeout, srv.putChain},
		{"GET /v1/chains/{id}/end", Rights.isParty, queryTimeout, getEnd},
		{"PUT /v1/chains/{id}/tail", Rights.isParty, slowTimeout, srv.putTail},
		{"GET /v1/payloads/{hash}", readsPayloads, payloadTimeout, getPayload},
		{"GET /v1/payloads/{hash}/remainder", readsPayloads, payloadTimeout, getRemainder},
		{"POST /v1/payloads", Rights.isParty, queryTimeout, answerOffer},
		{"PUT /v1/payloads/{hash}", Rights.isParty, payloadTimeout, srv.putPayload},
	}
}

// withJSON adapts a function whose request is the JSON in the body.
func withJSON[Request any](answer func(context.Context, *Store, Request) (any, error)) answerFunc {
	return func(view *Store, w http.ResponseWriter, r *http.Request) (any, error) {
		var request Request
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestSize))
		// A condition that was silently ignored would widen the answer.
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&request); err != nil {
			return nil, badRequest(err)
		}
		return answer(r.Context(), view, request)
	}
}

// badRequest marks an error as the asker's fault.
func badRequest(err error) error { return fmt.Errorf("%w: %w", errBadQuery, err) }

func answerFind(ctx context.Context, view *Store, q Query) (any, error) { return view.Find(ctx, q) }

// A callRequest is the body of /v1/show.
type callRequest struct {
	CallID string    `json:"callId"`
	Rules  a2a.Rules `json:"rules"`
}

func (srv *server) answerShow(ctx context.Context, view *Store, request callRequest) (any, error) {
	return view.CheckCall(ctx, request.CallID, CheckOptions{Rules: request.Rules, Client: srv.Client})
}

func (srv *server) answerCheck(ctx context.Context, view *Store, opts CheckOptions) (any, error) {
	opts.Client = srv.Client
	return view.Check(ctx, opts)
}

func listChains(view *Store, _ http.ResponseWriter, r *http.Request) (any, error) {
	return view.holdings(r.Context(), r.URL.Query().Get("party"))
}

func getChain(view *Store, _ http.ResponseWriter, r *http.Request) (any, error) {
	id, err := anchor.ParseID(r.PathValue("id"))
	if err != nil {
		return nil, badRequest(err)
	}
	earlier, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("earlier"), "0"))
	if err != nil {
		return nil, badRequest(err)
	}
	return view.openPack(r.Context(), id, earlier)
}

func getEnd(view *Store, _ http.ResponseWriter, r *http.Request) (any, error) {
	id, err := anchor.ParseID(r.PathValue("id"))
	if err != nil {
		return nil, badRequest(err)
	}
	return view.endOf(r.Context(), id)
}

func (srv *server) putChain(view *Store, w http.ResponseWriter, r *http.Request) (any, error) {
	return srv.takePack(view, w, r, true)
}

func (srv *server) putTail(view *Store, w http.ResponseWriter, r *http.Request) (any, error) {
	return srv.takePack(view, w, r, false)
}

// takePack imports the whole chain or the tail in a request's body.
func (srv *server) takePack(view *Store, w http.ResponseWriter, r *http.Request, isWhole bool) (any, error) {
	id, err := anchor.ParseID(r.PathValue("id"))
	if err != nil {
		return nil, badRequest(err)
	}
	limit := cmp.Or(srv.MaxPack, DefaultMaxPack)
	if r.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	view = view.withQuota(srv.Quota)
	// This runs once the install is known to be the party's, and is locked.
	saveUpload := func(out string, _ *policy.Policy) ([]audit.Finding, error) {
		room, err := view.roomForPack(r.Context(), id, isWhole, limit)
		if err != nil {
			return nil, err
		}
		if r.ContentLength > room {
			return nil, view.overQuota("this chain")
		}
		return nil, durable.Write(out, 0o600, func(file io.Writer) error {
			_, err := io.Copy(file, http.MaxBytesReader(w, r.Body, room))
			return err
		})
	}
	run := (*importer).runTail
	if isWhole {
		run = (*importer).run
	}
	return view.importPack(r.Context(), id, ImportOptions{Client: srv.Client}, saveUpload, run)
}

func getPayload(view *Store, _ http.ResponseWriter, r *http.Request) (any, error) {
	return view.Payload(r.Context(), r.URL.Query().Get("call"), r.PathValue("hash"))
}

func getRemainder(view *Store, _ http.ResponseWriter, r *http.Request) (any, error) {
	return view.Remainder(r.Context(), r.URL.Query().Get("call"), r.PathValue("hash"))
}

func answerOffer(view *Store, w http.ResponseWriter, r *http.Request) (any, error) {
	putBack := r.URL.Query().Get("pruned") == "1"
	return withJSON(func(ctx context.Context, view *Store, offered offer) (any, error) {
		if len(offered) > maxOffer {
			return nil, fmt.Errorf("%w: offer at most %d payloads at once", errBadQuery, maxOffer)
		}
		return view.wanted(ctx, offered, putBack)
	})(view, w, r)
}

func (srv *server) putPayload(view *Store, w http.ResponseWriter, r *http.Request) (any, error) {
	hash := r.PathValue("hash")
	used, err := parseUsed(r.URL.Query().Get("used"))
	if err != nil || !isHash(hash) {
		return nil, fmt.Errorf("%w: a payload needs its hash in lower-case hex, and used is an RFC 3339 time", errBadQuery)
	}
	content, err := io.ReadAll(http.MaxBytesReader(w, r.Body, a2a.MaxPayloadSize))
	if err != nil {
		return nil, badRequest(err)
	}
	return struct{}{}, view.withQuota(srv.Quota).put(r.Context(), payloadFile{hash, used, content})
}

// parseUsed reads the time that a sender gives for a payload. The store makes no use of it.
func parseUsed(text string) (time.Time, error) {
	if text == "" {
		return time.Now(), nil
	}
	return time.Parse(time.RFC3339Nano, text)
}

// isHash reports whether s is a SHA-256 in lower-case hex.
func isHash(s string) bool {
	return len(s) == 2*sha256.Size && strings.Trim(s, "0123456789abcdef") == ""
}
