package a2a

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/anchorlog/anchorlog/internal/callwire"
)

// drainTimeout is how long a stream that was closed early may take to reach its end.
const drainTimeout = 250 * time.Millisecond

// Transport returns a transport that records every request through next as a
// call to callee. A nil next means http.DefaultTransport. Each request is noted on disk, and then sent
// with the caller's proof. The callee's proof, if the response has one that verifies, is kept in the record.
//
// A call is on disk before its response is returned or, for an event stream or a
// response beyond MaxPayloadSize, once its body is read or closed. The call's id
// is in the header Anchorlog-Call-Id of the response's Request.
func (rec *Recorder) Transport(callee Party, terms Terms, next http.RoundTripper) http.RoundTripper {
	return rec.TransportWith(callee, terms, HTTPOptions{}, next)
}

// TransportWith is [Recorder.Transport] with more settings.
func (rec *Recorder) TransportWith(callee Party, terms Terms, opts HTTPOptions, next http.RoundTripper) http.RoundTripper {
	if next == nil {
		next = http.DefaultTransport
	}
	return &transport{recorder: rec, callee: callee, terms: terms, opts: opts, next: next}
}

type transport struct {
	recorder *Recorder
	callee   Party
	terms    Terms
	opts     HTTPOptions
	next     http.RoundTripper
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	input, err := readRequestBody(req)
	if err != nil {
		return nil, err
	}
	x := t.newExchange(req, input)
	err = checkIdentity(&x.record)
	if t.opts.RequireProof && t.callee.DID == callwire.Anonymous {
		err = errors.New("a proof is required, so the callee needs a DID")
	}
	if err == nil {
		err = x.begin(req.Context(), nil)
	}
	if err != nil {
		return nil, fmt.Errorf("a2a: the request was not sent, as it cannot be recorded: %w", err)
	}

	ctx, cancel := context.WithCancel(req.Context())
	req = req.Clone(ctx)
	setBodyOnce(req, input)
	resp, err := t.send(x, req)
	if err != nil {
		cancel()
		return nil, err
	}
	x.beginResponse(resp.StatusCode, resp.Header)
	proofErr := x.takeCalleesProof(ctx, resp.Header)
	if proofErr == nil {
		// The callee's proof is this side's evidence, and should outlive a crash during the response.
		x.noteProgress()
	} else {
		t.warnOfProof(x.record.CallID, proofErr)
	}

	body := &recordedBody{ReadCloser: resp.Body, exchange: x, ctx: ctx, cancel: cancel}
	resp.Body = body
	if proofErr != nil && t.opts.RequireProof {
		_ = body.Close()
		return nil, fmt.Errorf("a2a: the call was made, but its response (HTTP %d) lacks a proof from %s: %w",
			resp.StatusCode, t.callee.DID, proofErr)
	}
	mayBeStream := t.recorder.opts.WriteBehind && !isOnePiece(resp.Header)
	if x.stream != nil || mayBeStream {
		return resp, nil
	}
	// Reading to the end records the call. Of a very large response only the start is read here.
	start, err := io.ReadAll(io.LimitReader(body, MaxPayloadSize+1))
	if err != nil {
		_ = body.Close()
		return nil, err
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), body), body}
	return resp, nil
}

// warnOfProof tells of a proof that came and is not kept. A recorder that resolves no DIDs expects that of a did:web.
func (t *transport) warnOfProof(callID string, err error) {
	isExpected := errors.Is(err, errUnknownSigner) && t.recorder.opts.Resolve == nil
	if !errors.Is(err, errNoProof) && !isExpected {
		slog.Warn("the callee's proof is not accepted, so it could deny this call", "callId", callID, "callee", t.callee.DID, "cause", err)
	}
}

// newExchange starts the record of a new call.
func (t *transport) newExchange(req *http.Request, input []byte) *exchange {
	within := scopeOf(req.Context())
	x := newExchange(t.recorder, &t.terms, Caller, input, Record{
		CallID:          newCallID(),
		ParentCallID:    within.callID,
		SessionID:       within.sessionID,
		CallerDID:       t.recorder.DID(),
		CallerNetworkID: t.recorder.opts.NetworkID,
		CalleeDID:       t.callee.DID,
		CalleeNetworkID: cmp.Or(t.callee.NetworkID, defaultNetwork),
		RequestSentAt:   time.Now(),
	})
	x.details.Request = requestOf(req.Method, req.URL)
	// This stands until the callee shows a proof.
	x.details.OneSided = t.callee.DID == callwire.Anonymous || (t.opts.OneSided && !t.opts.RequireProof)
	return x
}

// send signs a request and sends it. Unless a response comes, it records the call, even after a panic.
func (t *transport) send(x *exchange, req *http.Request) (resp *http.Response, err error) {
	failure := errors.New("the transport panicked") // replaced below if it returns
	defer func() {
		if failure != nil {
			x.finish(failure, nil)
		}
	}()
	if req.Header == nil {
		req.Header = http.Header{}
	}
	if err := x.introduce(req.Header); err != nil {
		return nil, fmt.Errorf("a2a: the request was not sent, as it cannot be signed: %w", err)
	}
	x.record.RequestSentAt = time.Now()
	resp, err = t.next.RoundTrip(req)
	failure = nil
	if err != nil {
		failure = causeOfFailure(req.Context(), err)
	}
	return resp, err
}

// introduce sets the headers that tell the callee about the call, in place of any that the request had.
func (x *exchange) introduce(header http.Header) error {
	header.Del(callwire.Header)
	if x.record.CalleeDID == callwire.Anonymous {
		// A callee that records would put its own DID in its record, and the two would be found to differ.
		setHeaders(header, &Record{CallID: x.record.CallID, ParentCallID: x.record.ParentCallID, SessionID: x.record.SessionID})
		return nil
	}
	setHeaders(header, &x.record)
	x.givesProof = true
	proof, err := x.sign()
	header.Set(callwire.Header, proof)
	return err
}

// newCallID returns a UUID of version 7. It starts with the time, so a store adds
// new calls side by side in its database instead of all over it.
func newCallID() string {
	return uuid.Must(uuid.NewV7()).String() // only crypto/rand could fail, and it never does
}

// readRequestBody reads and closes a request's body.
func readRequestBody(req *http.Request) ([]byte, error) {
	if req.Body == nil {
		return nil, nil
	}
	input, readErr := io.ReadAll(io.LimitReader(req.Body, MaxPayloadSize+1))
	if err := errors.Join(readErr, req.Body.Close()); err != nil {
		return nil, err
	}
	if len(input) > MaxPayloadSize {
		return nil, fmt.Errorf("a2a: the request was not sent: it is larger than %d MiB, the limit", MaxPayloadSize>>20)
	}
	return input, nil
}

// setBodyOnce gives a request a body and no GetBody, so that net/http never sends the body twice under one id.
func setBodyOnce(req *http.Request, input []byte) {
	req.GetBody = nil
	req.ContentLength = int64(len(input))
	req.Body = http.NoBody
	if len(input) > 0 {
		req.Body = io.NopCloser(bytes.NewReader(input))
	}
}

// causeOfFailure returns the end of ctx, if that explains err, and otherwise err. It looks at the
// clock too, since http.Client's Timeout may cancel a request just before its context ends.
func causeOfFailure(ctx context.Context, err error) error {
	deadline, hasDeadline := ctx.Deadline()
	if hasDeadline && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return cmp.Or(ctx.Err(), err)
}

// A recordedBody is a response's body that records its call when it ends.
type recordedBody struct {
	io.ReadCloser
	// ctx is the request's, and cancel aborts the request.
	ctx    context.Context
	cancel func()

	// mu guards the fields below, as a body may be closed while it is being read.
	mu       sync.Mutex
	exchange *exchange
	// end is io.EOF or the error that ended the body. Once it is set, the call has been recorded.
	end error
}

func (b *recordedBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.end != nil {
		return 0, b.end
	}
	n, err := b.ReadCloser.Read(p)
	b.end = err
	b.exchange.take(p[:n])
	if errors.Is(err, io.EOF) {
		b.exchange.finish(nil, nil)
	} else if err != nil {
		b.exchange.finish(causeOfFailure(b.ctx, err), nil)
	}
	return n, err
}

// Close reads on for a moment. Clients stop at a stream's last event, just short of its
// end, and such a call would otherwise be recorded as one that the caller gave up.
func (b *recordedBody) Close() error {
	defer b.cancel()
	giveUp := time.AfterFunc(drainTimeout, b.cancel)
	defer giveUp.Stop()
	_, _ = io.Copy(io.Discard, b)
	return b.ReadCloser.Close()
}
