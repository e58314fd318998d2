package mcpproxy

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base32"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/anchorlog/anchorlog/internal/nobrowser"
)

// maxBodyBytes bounds the bodies of all requests under way.
const maxBodyBytes = 256 << 20

const endedWithoutAnswer = "the response ended without it"

// HTTPOptions say where the server is.
type HTTPOptions struct {
	// To is the server's MCP endpoint, or its event stream in the HTTP+SSE transport.
	To        *url.URL
	Transport http.RoundTripper
	// OwnNames are the host names by which clients reach the proxy, apart from localhost.
	OwnNames []string
}

// An HTTPProxy stands in for a server that speaks Streamable HTTP, or the older HTTP+SSE.
type HTTPProxy struct {
	opts     HTTPOptions
	observer *observer
	stopping context.Context
	// session is the sessionId of clients that have none.
	session string
	room    *semaphore.Weighted
	// serving is held for reading by each request, so that Close can wait for them.
	serving sync.RWMutex
	// endpoints has the channel of each open HTTP+SSE stream, by the endpointKey of the URL that it gave for requests.
	endpoints sync.Map
	// scopes has, by the ids of recent events, the scope in which a stream without a session is resumed.
	scopes *lru.Cache[callKey, string]
}

// NewHTTP returns a proxy. When stopping ends, so do the requests that carry no call, such as streams that only listen.
func NewHTTP(stopping context.Context, opts Options, web HTTPOptions) *HTTPProxy {
	scopes, _ := lru.New[callKey, string](maxOpenCalls) // it fails only for a size of zero
	return &HTTPProxy{
		opts:     web,
		observer: newObserver(opts, web.To.Host),
		stopping: stopping,
		session:  rand.Text(),
		room:     semaphore.NewWeighted(maxBodyBytes),
		scopes:   scopes,
	}
}

// Close waits for the requests under way, and records the calls that are still unanswered.
func (p *HTTPProxy) Close() {
	p.serving.Lock()
	defer p.serving.Unlock()
	p.observer.close("the proxy stopped")
}

// An exchange is one request with its response.
type exchange struct {
	proxy   *HTTPProxy
	req     *http.Request
	target  *url.URL
	channel *channel
	// hasSession says that other exchanges share the channel's scope.
	hasSession bool
	// isForStream says that the request is of the HTTP+SSE transport, whose clients look for answers only on their stream.
	isForStream bool
	frame       *frame

	// whyUnanswered is what to record of calls that are open when the exchange ends. It is empty if answers may come on another.
	whyUnanswered string
	// endpoint is the key in proxy.endpoints under which the response is an HTTP+SSE stream, or empty.
	endpoint string
}

// ServeHTTP implements [http.Handler].
func (p *HTTPProxy) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	p.serving.RLock()
	defer p.serving.RUnlock()
	if err := nobrowser.Check(req, p.opts.OwnNames...); err != nil {
		refuse(w, http.StatusForbidden, &frame{}, "this is a proxy for MCP clients, and "+err.Error())
		return
	}
	x := p.route(req)
	if x == nil {
		refuse(w, http.StatusNotFound, &frame{}, "this proxy serves only its MCP server's endpoint, which is also at /")
		return
	}
	// A call, a stream and a wait for the disk can all outlast the server's usual limit.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})

	held := &heldBytes{room: p.room}
	defer held.release()
	body, status := x.readRequest(held)
	admission := p.observer.fromClient(x.channel, x.frame)
	refusal := admission.wait()
	if refusal != "" {
		refuse(w, status, x.frame, refusal)
		return
	}

	ctx, cancel := context.WithCancel(req.Context())
	defer cancel()
	if !admission.hasCall {
		defer context.AfterFunc(p.stopping, cancel)()
	}
	// A response that breaks off ends the handler with a panic.
	defer x.finish(admission.calls)
	x.forward(w, req.WithContext(ctx), body)
}

// route returns nil for a path that is not the MCP server's. Whatever else is on its host is none of our business.
func (p *HTTPProxy) route(req *http.Request) *exchange {
	target := *p.opts.To
	target.RawQuery = req.URL.RawQuery
	x := &exchange{proxy: p, req: req, target: &target, whyUnanswered: endedWithoutAnswer}
	stream, isAnnounced := p.endpoints.Load(endpointKey(req.URL))
	if !isAnnounced && req.URL.Path != "/" && !p.isEndpoint(req.URL.Path) {
		return nil
	}
	if isAnnounced || req.URL.Path != "/" {
		target.Path, target.RawPath = req.URL.Path, req.URL.RawPath
	}

	sessionID := req.Header.Get("Mcp-Session-Id")
	resumedScope, isResumed := p.scopes.Get(eventKey(req.Header.Get("Last-Event-Id")))
	switch {
	case isAnnounced && req.Method == http.MethodPost:
		x.channel = new(stream.(channel))
		x.isForStream = true
		x.hasSession = true
	case sessionID != "":
		// Whoever knows a session's id can use the session, so records have only a hash of it.
		hash := keyOf(p.session, "session", sessionID)
		session := base32.StdEncoding.EncodeToString(hash[:15])
		x.channel = &channel{scope: session, session: session}
		x.hasSession = true
	case isResumed:
		x.channel = &channel{scope: resumedScope, session: p.session}
	default:
		x.channel = &channel{scope: rand.Text(), session: p.session}
	}
	return x
}

// isEndpoint allows for a server that redirects /mcp to /mcp/.
func (p *HTTPProxy) isEndpoint(path string) bool {
	return strings.TrimSuffix(path, "/") == strings.TrimSuffix(p.opts.To.Path, "/")
}

// endpointKey is the same however a client orders or escapes the query.
func endpointKey(u *url.URL) string { return u.Path + "?" + u.Query().Encode() }

func eventKey(id string) callKey { return keyOf("", "event", id) }

func (x *exchange) forward(w http.ResponseWriter, req *http.Request, body []byte) {
	rewrite := func(r *httputil.ProxyRequest) {
		r.Out.URL, r.Out.Host = x.target, ""
		r.Out.Header.Set("Accept-Encoding", "identity")
		// An upgrade would open a tunnel that nothing reads.
		for _, name := range []string{"Connection", "Upgrade", "Expect"} {
			r.Out.Header.Del(name)
		}
		r.Out.Body, r.Out.ContentLength, r.Out.TransferEncoding = nil, int64(len(body)), nil
		if len(body) > 0 {
			r.Out.Body = io.NopCloser(bytes.NewReader(body))
		}
	}
	fail := func(w http.ResponseWriter, req *http.Request, err error) {
		if req.Context().Err() != nil {
			panic(http.ErrAbortHandler) // or a client that is still there would get an empty 200
		}
		slog.Warn("a request failed", "to", x.proxy.opts.To.String(), "cause", err)
		x.whyUnanswered = err.Error()
		refuse(w, http.StatusBadGateway, x.frame, fmt.Sprintf("no answer from the server: %v", err))
	}
	proxy := httputil.ReverseProxy{
		Rewrite:        rewrite,
		Transport:      x.proxy.opts.Transport,
		ModifyResponse: x.readResponse,
		ErrorHandler:   fail,
		ErrorLog:       slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	proxy.ServeHTTP(w, req)
}

// finish records the calls whose answers can no longer come.
func (x *exchange) finish(calls []*call) {
	if x.whyUnanswered == endedWithoutAnswer && x.req.Context().Err() != nil {
		x.whyUnanswered = "the connection to the client ended, which may have cancelled the call"
	}
	if x.whyUnanswered != "" {
		x.proxy.observer.giveUp(calls, x.whyUnanswered)
	}
	if x.endpoint != "" {
		x.forgetEndpoint()
		x.proxy.observer.giveUpScope(x.channel.scope, "the server's event stream ended")
	}
}

// refuse answers a frame in place of the server.
func refuse(w http.ResponseWriter, status int, f *frame, why string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(f.refusal(why))
}
