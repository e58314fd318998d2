package a2a

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/anchorlog/anchorlog/internal/callwire"
)

const defaultNetwork = "default"

// A Party is the other side of a call. An empty NetworkID means "default".
type Party struct{ DID, NetworkID string }

// Terms are what one side holds its calls to be about. Each side states its own, and copies none from the other.
type Terms struct {
	Capability, CapabilityVersion string
	// Pact is the governing terms, and Attestation what was relied on to verify the
	// other side. Both are kept with the payloads, and may be empty.
	Pact, Attestation []byte
	PactVersion       string
	VerificationTier  uint64
	// Amend, if set, may change a record before it is signed: to add extensions, say,
	// or to name the capability after the input. output is nil without a whole response.
	// What a proof says of the request stands: its changes to the call's id, the two DIDs and the input's hash are undone.
	Amend func(r *Record, input, output []byte)
}

// check refuses terms that no record could hold.
func (t *Terms) check() error {
	if err := checkName(t.Capability); err != nil {
		return fmt.Errorf("a2a.Terms.Capability: %w", err)
	}
	if err := checkName(t.CapabilityVersion); err != nil {
		return fmt.Errorf("a2a.Terms.CapabilityVersion: %w", err)
	}
	if err := checkName(t.PactVersion); err != nil {
		return fmt.Errorf("a2a.Terms.PactVersion: %w", err)
	}
	if t.VerificationTier > maxTier {
		return fmt.Errorf("a2a.Terms.VerificationTier: %d is not 0 to %d", t.VerificationTier, maxTier)
	}
	return nil
}

// HTTPOptions are the settings of [Recorder.TransportWith] and [Recorder.HandlerWith].
// With none set, the other side is expected to record its calls, and may do so without proofs.
//
// Both records have the path that the caller sent and signed. Unless StrictPath is set, a handler accepts
// that path with any prefix taken off, as by a gateway: a proof for /sandbox/pay is then good at /pay.
type HTTPOptions struct {
	// OneSided allows for another side that does not record. A handler then serves a request that names
	// no caller, under a new call id, as one from did:anchorlog:anonymous. A transport marks a call whose
	// response has no proof. Its callee may be that DID too, and is then not told who calls.
	OneSided bool
	// RequireProof demands a proof that verifies, and overrides OneSided. A handler answers 401 without one, and
	// records nothing. A transport has made the call by then, so it records it and returns an error for the response.
	RequireProof bool
	// StrictPath makes a handler demand the very path that was signed, from which only GatewayPrefix may be
	// missing. That is what a gateway takes off, such as /agents/seller, escaped as in a URL. It may be empty.
	StrictPath    bool
	GatewayPrefix string

	// Authenticate, if set, gets each request to a handler with the party that it is from, after any proof
	// has been checked. An error answers 401 and records nothing. With RequireProof, the party is certain.
	Authenticate func(*http.Request, Party) error
	// RecorderFor, if set, chooses the recorder of a request that a handler has accepted, before anything is
	// written. That recorder must have the handler's DID. Both it and the handler's own remember the call, to
	// know a replay. Unless proven is set, the caller is only a claim. An error answers 503.
	RecorderFor func(caller Party, proven bool) (*Recorder, error)
}

// A scope is what a context passes on to the calls that are made with it. Either id may be empty.
type scope struct {
	// callID is that of the call being served, which becomes their parent.
	callID    string
	sessionID string
}

type scopeKey struct{}

func withScope(ctx context.Context, s scope) context.Context {
	return context.WithValue(ctx, scopeKey{}, s)
}

func scopeOf(ctx context.Context) scope {
	s, _ := ctx.Value(scopeKey{}).(scope)
	return s
}

// WithSession returns a context whose outgoing calls belong to a session.
func WithSession(ctx context.Context, sessionID string) context.Context {
	return withScope(ctx, scope{callID: CallID(ctx), sessionID: sessionID})
}

// WithParent returns a context whose outgoing calls are the children of a call that another process serves.
func WithParent(ctx context.Context, callID string) context.Context {
	return withScope(ctx, scope{callID: callID, sessionID: scopeOf(ctx).sessionID})
}

// CallID returns the id of the call that a handler's context serves, or "".
// Calls made with that context are its children.
func CallID(ctx context.Context) string { return scopeOf(ctx).callID }

// setHeaders tells the callee about the call that r describes. It replaces whatever the request said before.
func setHeaders(header http.Header, r *Record) {
	for name, value := range map[string]string{
		callwire.HeaderCall:    r.CallID,
		callwire.HeaderParent:  r.ParentCallID,
		callwire.HeaderSession: r.SessionID,
		callwire.HeaderCaller:  r.CallerDID,
		callwire.HeaderNetwork: r.CallerNetworkID,
	} {
		header.Del(name)
		if value != "" {
			header.Set(name, value)
		}
	}
}

// recordFromHeaders is the callee's end of setHeaders.
func recordFromHeaders(header http.Header) Record {
	return Record{
		CallID:          header.Get(callwire.HeaderCall),
		ParentCallID:    header.Get(callwire.HeaderParent),
		SessionID:       header.Get(callwire.HeaderSession),
		CallerDID:       header.Get(callwire.HeaderCaller),
		CallerNetworkID: cmp.Or(header.Get(callwire.HeaderNetwork), defaultNetwork),
	}
}

// mediaTypeOf returns the Content-Type in lower case, without its parameters.
func mediaTypeOf(header http.Header) string {
	mediaType, _, _ := strings.Cut(header.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}

// isOnePiece reports whether a response's headers show that it is no stream: it is JSON, or has a length.
func isOnePiece(header http.Header) bool {
	mediaType := mediaTypeOf(header)
	return mediaType == "application/json" || strings.HasSuffix(mediaType, "+json") || header.Get("Content-Length") != ""
}

// checkIdentity checks the fields that say which call it is and between whom. They are known before the call is made.
func checkIdentity(r *Record) error {
	if r.CallID != "" && r.ParentCallID == r.CallID {
		return errors.New("a call cannot be its own parent")
	}
	return cmp.Or(
		checkName(r.CallID),
		checkOptionalName(r.ParentCallID),
		checkOptionalName(r.SessionID),
		checkDIDSyntax(r.CallerDID),
		checkDIDSyntax(r.CalleeDID),
		checkName(r.CallerNetworkID),
		checkName(r.CalleeNetworkID),
	)
}

func checkOptionalName(s string) error {
	if s == "" {
		return nil
	}
	return checkName(s)
}
