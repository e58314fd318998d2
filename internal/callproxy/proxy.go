package callproxy

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/install"
)

// Options are a proxy's settings. Home, Key, Role, To and Transport are required.
type Options struct {
	Home     string
	Key      ed25519.PrivateKey
	Recorder a2a.RecorderOptions
	Role     a2a.Role
	// Terms may lack anything. Without a capability, each call has that of its JSON-RPC method.
	Terms a2a.Terms

	// To is where requests go, by way of Transport. URL is where clients reach the proxy, if their requests do not show it.
	To, URL   *url.URL
	Transport http.RoundTripper

	// Peers are the counterparties that the operator named. A caller has one at most, which is its callee or callwire.Anonymous.
	Peers []string
	// UnprovenPeers are the callers whose word a callee takes without a proof.
	UnprovenPeers []string
	// RequireProof refuses a side that does not take part. A callee that names peers then serves only those.
	RequireProof bool

	// ChainPerPeer gives each counterparty a home of its own. MaxPeers bounds those that nobody named.
	ChainPerPeer bool
	MaxPeers     int
	// Watch, if set, anchors installs until its context ends. It is started again whenever there is another.
	Watch func(context.Context, []*install.Install) error

	// KeepCard passes agent cards on as they are.
	KeepCard bool
	// PushRoutes lead a callee's push notifications through callers' proxies.
	PushRoutes []PushRoute

	// Timeout is how long the far side may be silent, and MaxDuration how long a call may last. Zero means the default.
	Timeout, MaxDuration time.Duration
}

// A Proxy forwards and records calls in one role. It needs [Proxy.Run] for as long as it serves.
type Proxy struct {
	opts  Options
	homes *homes
	links *links
	// upstream is opts.Transport within the limits on time.
	upstream http.RoundTripper
	callee   calleeIdentity
	budget   budget
	// clientWait is maxClientWait, except in tests.
	clientWait time.Duration
	// serving is read-locked by each request, so that Run can wait for the last.
	serving sync.RWMutex
	// warnOfSignedCard says only once that a card lost its signatures.
	warnOfSignedCard sync.Once
}

// New opens the homes, and records the calls that a crash left noted in them.
func New(opts Options) (*Proxy, error) {
	opts.Timeout = cmp.Or(opts.Timeout, DefaultTimeout)
	opts.MaxDuration = cmp.Or(opts.MaxDuration, DefaultMaxDuration)
	opts.Recorder.WriteBehind = true
	opened, err := openHomes(&opts)
	if err != nil {
		return nil, err
	}
	return &Proxy{
		opts:       opts,
		homes:      opened,
		links:      newLinks(opts.Home),
		upstream:   &impatientTransport{next: opts.Transport, silence: opts.Timeout, total: opts.MaxDuration},
		budget:     budget{limit: maxHeldBytes},
		clientWait: maxClientWait,
	}, nil
}

// DID returns the party's DID.
func (p *Proxy) DID() string { return p.homes.main.DID() }

// A call is a request that has been read.
type call struct {
	req     *http.Request
	body    []byte
	message message
	// self is the proxy's URL, as this request's client knows it.
	self *url.URL
	// recordedAs is the call's id, once a caller's proxy has sent it.
	recordedAs string
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	p.serving.RLock()
	defer p.serving.RUnlock()
	client := newImpatientWriter(w, p.clientWait)
	defer client.extend() // the server writes a response's end after this returns, maybe long after its last piece
	w = client
	refused := checkForwardable(req)
	if refused == nil && p.opts.Role == a2a.Caller {
		refused = p.checkNotFromPage(req)
	}
	if refused != nil {
		refused.send(w)
		return
	}
	// A caller asks below the URL that it was given, which may have any path.
	if strings.HasSuffix(req.URL.Path, IdentityPath) {
		p.serveIdentity(w, req)
		return
	}

	body, release, refused := p.budget.readBody(w, req)
	defer release()
	if refused != nil {
		refused.send(w)
		return
	}
	c := &call{req: req, body: body, message: readMessage(body), self: p.ownURL(req)}
	switch {
	case isCardRequest(req) && len(body) == 0:
		p.serveCard(w, c)
	case p.opts.Role == a2a.Caller:
		p.serveAsCaller(w, c)
	default:
		p.serveAsCallee(w, c)
	}
}

// A refusal is the proxy's own answer to a request that it does not pass on.
type refusal struct {
	code int
	text string
}

func refuse(code int, format string, args ...any) *refusal {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.text }

func (r *refusal) send(w http.ResponseWriter) { http.Error(w, "anchorlog proxy: "+r.text, r.code) }

// checkForwardable refuses a request that could not be recorded, or that could end up elsewhere than below the proxy's target.
func checkForwardable(req *http.Request) *refusal {
	segments := strings.FieldsFunc(req.URL.Path, func(r rune) bool { return r == '/' || r == '\\' || r == ';' })
	switch {
	case req.Method == http.MethodConnect || req.URL.IsAbs():
		return refuse(http.StatusBadRequest, "this is a reverse proxy: use its URL in place of the callee's, and not as HTTP_PROXY")
	case strings.EqualFold(req.Header.Get("Upgrade"), "websocket"):
		return refuse(http.StatusNotImplemented, "a WebSocket cannot be recorded; use JSON-RPC or REST")
	case slices.Contains(segments, ".."):
		return refuse(http.StatusBadRequest, `a path may not have ".." in it`)
	}
	return nil
}

func (p *Proxy) ownURL(req *http.Request) *url.URL {
	switch {
	case p.opts.URL != nil:
		return p.opts.URL
	case req.TLS != nil:
		return &url.URL{Scheme: "https", Host: req.Host}
	}
	return &url.URL{Scheme: "http", Host: req.Host}
}

// The terms that two proxies agree on if neither is given any.
const (
	defaultCapability = "http"
	defaultVersion    = "1"
)

// termsOf fills in what the operator left out. It looks only at the request, so a record that is recovered has the same terms.
func (p *Proxy) termsOf(c *call) a2a.Terms {
	terms := p.opts.Terms
	terms.Capability = cmp.Or(terms.Capability, c.message.method, defaultCapability)
	terms.CapabilityVersion = cmp.Or(terms.CapabilityVersion, defaultVersion)
	terms.PactVersion = cmp.Or(terms.PactVersion, defaultVersion)
	return terms
}

// Run looks after the homes until ctx ends. It then waits for the requests under way, records them, and anchors what is left.
func (p *Proxy) Run(ctx context.Context) error {
	anchors := &anchoring{watch: p.opts.Watch}
	defer anchors.stop()
	rescan := time.NewTicker(rescanEvery)
	defer rescan.Stop()
	reported := ""
	for {
		anchors.cover(p.homes.installs())
		select {
		case <-p.homes.added:
		case <-rescan.C:
			err := errors.Join(p.homes.openNew(), p.homes.spreadPolicy())
			if err != nil && err.Error() != reported {
				reported = err.Error()
				slog.Error("a counterparty's home cannot be opened, or cannot take the new policy", "cause", err)
			}
		case <-ctx.Done():
			p.serving.Lock()
			defer p.serving.Unlock()
			err := p.homes.close()
			anchors.cover(p.homes.installs())
			return err
		}
	}
}
