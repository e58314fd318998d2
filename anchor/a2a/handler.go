package a2a

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/internal/callwire"
)

// Handler returns a handler that records every request to next as a call to this
// party. It answers 400 to a request without the headers that [Recorder.Transport]
// sets, so that no call stays off the record. Put it inside any compression.
//
// A request with the caller's proof gets the callee's in its response. If the proof is false or stale the
// answer is 401, and if it was used before, 409. Then next is not called, and nothing is recorded.
//
// Without a proof, the headers are only a claim. If authenticate is set, it gets each request with
// the party that it claims to be from; an error answers 401 and records nothing,
// so that a stranger cannot write in another's name.
func (rec *Recorder) Handler(terms Terms, authenticate func(*http.Request, Party) error, next http.Handler) http.Handler {
	return rec.HandlerWith(terms, HTTPOptions{Authenticate: authenticate}, next)
}

// HandlerWith is [Recorder.Handler] with more settings.
func (rec *Recorder) HandlerWith(terms Terms, opts HTTPOptions, next http.Handler) http.Handler {
	return &handler{recorder: rec, terms: terms, opts: opts, next: next}
}

type handler struct {
	recorder *Recorder
	terms    Terms
	opts     HTTPOptions
	next     http.Handler
}

// A refusal is the answer to a request that is not taken as a call.
type refusal struct {
	code    int
	message string
}

func (r *refusal) Error() string { return r.message }

func refuse(code int, format string, args ...any) error {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

// An arrival is a request that has not been taken yet.
type arrival struct {
	req *http.Request
	// record names the call and its parties.
	record  Record
	details callwire.Details
	// proof is the caller's, if it sent one. Unless isProven is set, its signer's key is not known.
	proof    *callwire.Proof
	isProven bool
	// document is the one that verified the proof, if that is of a did:web.
	document *Document
}

func (h *handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	a := &arrival{req: req}
	x, next, err := h.take(w, a)
	if err == nil {
		if a.details.OneSided {
			w.Header().Set(callwire.CalleeHeader, h.recorder.DID())
		}
		serveAndRecord(x, w, a.req, next)
		return
	}
	refused, isRefusal := errors.AsType[*refusal](err)
	if isRefusal {
		refused.ServeHTTP(w, req)
		return
	}
	h.recorder.opts.OnError(&a.record, err)
	http.Error(w, "the call cannot be recorded, so it was not made", http.StatusServiceUnavailable)
}

// take checks a request and notes it as a call. It returns the handler that is to answer.
func (h *handler) take(w http.ResponseWriter, a *arrival) (*exchange, http.Handler, error) {
	if err := h.identify(a); err != nil {
		return nil, nil, err
	}
	if err := h.checkProof(a); err != nil {
		return nil, nil, err
	}

	next := h.next
	input, readErr := io.ReadAll(http.MaxBytesReader(w, cmp.Or[io.ReadCloser](a.req.Body, http.NoBody), MaxPayloadSize))
	if readErr != nil && a.proof != nil {
		return nil, nil, refusalOfBody(readErr)
	}
	if readErr != nil {
		next = refusalOfBody(readErr)
	}
	x := newExchange(h.recorder, &h.terms, Callee, input, a.record)
	x.details.Request, x.details.ServedPath, x.details.OneSided = a.details.Request, a.details.ServedPath, a.details.OneSided
	if a.proof != nil && a.proof.InputHash != x.record.InputHash {
		return nil, nil, refuse(http.StatusUnauthorized, "the proof is of another body than the one that arrived")
	}
	x.givesProof, x.noted.Once = a.proof != nil, a.proof != nil
	if a.isProven {
		x.keepProof(a.req.Header.Get(callwire.Header), a.document)
	}

	a.req = a.requestToServe(input)
	caller := Party{a.record.CallerDID, a.record.CallerNetworkID}
	if h.opts.Authenticate != nil && h.opts.Authenticate(a.req, caller) != nil {
		return nil, nil, refuse(http.StatusUnauthorized, "the request is not from the party that it names")
	}
	a.req.Body = io.NopCloser(bytes.NewReader(input)) // Authenticate may have read it

	var err error
	x.recorder, err = h.recorderFor(caller, a.isProven)
	if err != nil {
		return nil, nil, err
	}
	return x, next, x.begin(a.req.Context(), func() error { return a.checkNew(h.recorder, x.recorder) })
}

// identify finds out which call a request claims to be, and from whom.
func (h *handler) identify(a *arrival) error {
	r := &a.record
	*r = recordFromHeaders(a.req.Header)
	r.CalleeDID = h.recorder.DID()
	r.CalleeNetworkID = h.recorder.opts.NetworkID
	r.RequestReceivedAt = time.Now()
	a.details.Request = requestOf(a.req.Method, a.req.URL)
	if err := a.readProof(); err != nil {
		return err
	}
	switch {
	case a.proof == nil && h.opts.RequireProof:
		return refuse(http.StatusUnauthorized, "calls here need the caller's proof in the header %s", callwire.Header)
	case h.opts.OneSided && (r.CallerDID == "" || r.CallerDID == callwire.Anonymous) && a.proof == nil:
		// Nothing that a stranger says may tie its call to another's.
		r.CallID, r.ParentCallID, r.SessionID = newCallID(), "", ""
		r.CallerDID, r.CallerNetworkID = callwire.Anonymous, defaultNetwork
		a.details.OneSided = true
	}
	if err := checkIdentity(r); err != nil {
		return refuse(http.StatusBadRequest, "calls here are recorded, and need the headers %s and %s: %v",
			callwire.HeaderCall, callwire.HeaderCaller, err)
	}
	return nil
}

// readProof takes the request's proof, which need not come with the other headers but must not contradict them.
func (a *arrival) readProof() error {
	proofs := a.req.Header.Values(callwire.Header)
	if len(proofs) == 0 {
		return nil
	}
	if len(proofs) > 1 {
		return refuse(http.StatusBadRequest, "the request has the header %s more than once", callwire.Header)
	}
	proof, err := callwire.Parse(proofs[0])
	if err != nil {
		return refuse(http.StatusBadRequest, "%s: %v", callwire.Header, err)
	}
	r := &a.record
	if r.CallID != "" && r.CallID != proof.CallID {
		// A gateway that records without proofs has passed on the header of the call that it serves.
		return nil
	}
	agrees := func(inHeader, inProof string) bool { return inHeader == "" || inHeader == inProof }
	if !agrees(r.CallerDID, proof.CallerDID) || !agrees(r.ParentCallID, proof.ParentCallID) || !agrees(r.SessionID, proof.SessionID) {
		return refuse(http.StatusUnauthorized, "the proof names another caller, parent or session than the headers")
	}
	r.CallID, r.CallerDID, r.ParentCallID, r.SessionID = proof.CallID, proof.CallerDID, proof.ParentCallID, proof.SessionID
	a.proof = proof
	return nil
}

// checkProof checks all of a proof that can be checked before the body is read.
func (h *handler) checkProof(a *arrival) error {
	proof := a.proof
	if proof == nil {
		return nil
	}
	if proof.Kind != callwire.Sent || proof.CalleeDID != h.recorder.DID() {
		return refuse(http.StatusUnauthorized, "the proof is not that of a call to this party, %s", h.recorder.DID())
	}
	if !h.isRequestOf(proof, a.req) {
		return refuse(http.StatusUnauthorized, "the proof is of another method, path or query than the request that arrived")
	}
	if err := checkFresh(proof); err != nil {
		return refuse(http.StatusUnauthorized, "%v", err)
	}
	if a.details.Path != proof.Path {
		a.details.ServedPath = a.details.Path
	}
	a.details.Request = proof.Request

	var err error
	a.document, err = h.recorder.verifyProof(a.req.Context(), proof)
	a.isProven = err == nil
	isUnknown := errors.Is(err, errUnknownSigner)
	switch {
	case isUnknown && h.opts.RequireProof:
		// The cause may tell of this side's network, so it stays here.
		return refuse(http.StatusUnauthorized, "the key %s is not in any DID document that is known here", proof.KeyID)
	case err != nil && !isUnknown:
		return refuse(http.StatusUnauthorized, "%v", err)
	}
	return nil
}

// isRequestOf reports whether a request is the one that a proof is of, as it arrived or as other handlers have made it.
func (h *handler) isRequestOf(proof *callwire.Proof, req *http.Request) bool {
	if len(proof.Path) > maxPathSize {
		return false
	}
	urls := []*url.URL{req.URL}
	arrived, err := url.ParseRequestURI(req.RequestURI)
	if err == nil {
		urls = append(urls, arrived)
	}
	for _, to := range urls {
		seen := requestOf(req.Method, to)
		if seen.Method == proof.Method && seen.QueryHash == proof.QueryHash && h.fitsPath(proof.Path, seen.Path) {
			return true
		}
	}
	return false
}

// fitsPath reports whether a gateway may have made the path that was seen of the one that was signed.
func (h *handler) fitsPath(signed, seen string) bool {
	if h.opts.StrictPath {
		beforeGateway := lastBytes(strings.TrimSuffix(h.opts.GatewayPrefix, "/")+seen, maxPathSize)
		return isSamePath(signed, seen) || isSamePath(signed, beforeGateway)
	}
	// A prefix that was added is not signed. That is borne only where a request needs no proof at all.
	return endsWithPath(signed, seen) || (endsWithPath(seen, signed) && !h.opts.RequireProof)
}

// requestToServe returns the request for the next handler. Its context and its headers name the call as it is recorded.
func (a *arrival) requestToServe(input []byte) *http.Request {
	req := a.req.WithContext(withScope(a.req.Context(), scope{callID: a.record.CallID, sessionID: a.record.SessionID}))
	req.Body = io.NopCloser(bytes.NewReader(input))
	if a.proof != nil || a.details.OneSided {
		req.Header = req.Header.Clone()
		setHeaders(req.Header, &a.record)
	}
	return req
}

func (h *handler) recorderFor(caller Party, isProven bool) (*Recorder, error) {
	if h.opts.RecorderFor == nil {
		return h.recorder, nil
	}
	chosen, err := h.opts.RecorderFor(caller, isProven)
	if err != nil {
		return nil, err
	}
	if chosen == nil || chosen.DID() != h.recorder.DID() {
		return nil, fmt.Errorf("a2a.HTTPOptions.RecorderFor has to return a recorder of %s", h.recorder.DID())
	}
	return chosen, nil
}

// checkNew refuses a call that came with a proof before, even if that has now been taken off. The recorder that was chosen
// remembers the call as safely as its note. The handler's own does too, since the choice may differ from one time to the next.
func (a *arrival) checkNew(own, chosen *Recorder) error {
	if a.details.OneSided {
		return nil
	}
	err := a.checkNewIn(chosen)
	if err == nil && !own.sharesHomeWith(chosen) {
		err = a.checkNewIn(own)
	}
	if err != nil || a.proof == nil {
		return err
	}
	// A slow body may have taken so long that the id of the proof's first use is forgotten.
	if err := checkFresh(a.proof); err != nil {
		return refuse(http.StatusUnauthorized, "%v", err)
	}
	return nil
}

func (a *arrival) checkNewIn(rec *Recorder) error {
	replayed := refuse(http.StatusConflict, "the call %q was taken before; a retry needs a new id", a.record.CallID)
	if a.proof == nil {
		seen, err := rec.journal.Seen(replayID(&a.record), time.Now())
		if seen {
			return replayed
		}
		return err
	}
	first, err := rec.journal.Claim(a.req.Context(), replayID(&a.record), time.Now())
	if err == nil && !first {
		return replayed
	}
	return err
}

func (rec *Recorder) sharesHomeWith(other *Recorder) bool {
	if rec.home == other.home {
		return true
	}
	ownHome, ownErr := os.Stat(rec.home)
	otherHome, otherErr := os.Stat(other.home)
	return ownErr == nil && otherErr == nil && os.SameFile(ownHome, otherHome)
}

// refusalOfBody returns the answer to a request whose body could not be read.
func refusalOfBody(readErr error) *refusal {
	_, tooLarge := errors.AsType[*http.MaxBytesError](readErr)
	if tooLarge {
		return &refusal{http.StatusRequestEntityTooLarge, "the request is too large"}
	}
	return &refusal{http.StatusBadRequest, "the request was cut short"}
}

func (r *refusal) ServeHTTP(w http.ResponseWriter, _ *http.Request) { http.Error(w, r.message, r.code) }
