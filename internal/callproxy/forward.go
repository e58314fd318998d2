package callproxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"mime"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strings"
	"sync"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/internal/callwire"
)

// ParseURL reads a URL to which paths can be added. Its errors do not quote it, as it may hold a secret.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "":
		return nil, errors.New("expected a URL such as http://127.0.0.1:9000 or https://agent.example.com")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("the URL may not have a user, a query or a fragment; the client's own credentials and query are passed on")
	}
	return u, nil
}

// IsOwnTarget reports whether a proxy that listens at an address would plainly forward to itself.
func (o *Options) IsOwnTarget(listening netip.AddrPort) bool {
	host := strings.Replace(o.To.Hostname(), "localhost", "127.0.0.1", 1)
	target, err := netip.ParseAddrPort(net.JoinHostPort(host, portOf(o.To)))
	own := listening.Addr().Unmap()
	return err == nil && target.Port() == listening.Port() && (target.Addr() == own || (own.IsUnspecified() && target.Addr().IsLoopback()))
}

// A forwarding is what differs between the requests that a proxy passes on.
type forwarding struct {
	transport http.RoundTripper
	body      []byte
	// prepare may change the request that goes out, and amend the response that comes back.
	prepare func(out *http.Request)
	amend   func(*http.Response) error
}

// forward passes a request to the proxy's target, and the response back as it comes.
func (p *Proxy) forward(w http.ResponseWriter, req *http.Request, c *call, f forwarding) {
	rewrite := func(r *httputil.ProxyRequest) {
		r.SetURL(p.opts.To)
		if r.In.URL.Path == "/" {
			// The target is itself an endpoint, such as /mcp, and /mcp/ would be another.
			r.Out.URL.Path, r.Out.URL.RawPath = p.opts.To.Path, p.opts.To.RawPath
		}
		r.Out.URL.RawQuery = r.In.URL.RawQuery
		if p.opts.Role == a2a.Callee {
			r.SetXForwarded()
		}
		// Both sides have to hash and read the same plain bytes.
		r.Out.Header.Set("Accept-Encoding", "identity")
		for _, name := range []string{"Connection", "Upgrade", "Expect"} {
			r.Out.Header.Del(name)
		}
		r.Out.Body, r.Out.ContentLength, r.Out.TransferEncoding = nil, int64(len(f.body)), nil
		if len(f.body) > 0 {
			r.Out.Body = io.NopCloser(bytes.NewReader(f.body))
		}
		f.prepare(r.Out)
	}
	modify := func(resp *http.Response) error {
		resp.Header.Del(callwire.Header)
		resp.Header.Del(callwire.CalleeHeader)
		location, isInside := rebase(resp.Header.Get("Location"), p.opts.To, c.self)
		if isInside {
			resp.Header.Set("Location", location)
		}
		c.nameIn(resp.Header)
		return f.amend(resp)
	}
	fail := func(w http.ResponseWriter, req *http.Request, err error) {
		c.nameIn(w.Header())
		p.answerFailure(w, req, err)
	}
	proxy := httputil.ReverseProxy{
		Rewrite:        rewrite,
		Transport:      f.transport,
		ModifyResponse: modify,
		ErrorHandler:   fail,
		BufferPool:     copyBuffers{},
		ErrorLog:       slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	proxy.ServeHTTP(w, req)
}

// nameIn tells a caller's agent, in a response's headers, the id under which its call is recorded.
func (c *call) nameIn(header http.Header) {
	if c.recordedAs != "" {
		header.Set(callwire.HeaderCall, c.recordedAs)
	}
}

// answerFailure answers in place of a target that did not.
func (p *Proxy) answerFailure(w http.ResponseWriter, req *http.Request, err error) {
	if req.Context().Err() != nil {
		return // nobody is left to answer, and a callee's record then says so
	}
	slog.Warn("a request failed", "to", p.opts.To.String(), "cause", err)
	answer, isOwn := errors.AsType[*refusal](err)
	if !isOwn {
		answer = refuse(http.StatusBadGateway, "the agent did not answer")
	}
	if errors.Is(err, context.DeadlineExceeded) {
		answer.code = http.StatusGatewayTimeout
	}
	// The cause may tell of this side's network, so only the party's own agent gets it.
	if p.opts.Role == a2a.Caller {
		answer.text = err.Error()
	}
	answer.send(w)
}

// copyBuffers spares each response a buffer of its own.
type copyBuffers struct{}

type copyBuffer [32 << 10]byte

var freeBuffers = sync.Pool{New: func() any { return new(copyBuffer) }}

func (copyBuffers) Get() []byte  { return freeBuffers.Get().(*copyBuffer)[:] }
func (copyBuffers) Put(b []byte) { freeBuffers.Put((*copyBuffer)(b)) }

// rebase returns the URL that is to one base as text is to another. It reports false if text is not below from.
func rebase(text string, from, to *url.URL) (string, bool) {
	u, err := url.Parse(text)
	if err != nil || u.User != nil || !isSameServer(u, from) {
		return "", false
	}
	rest, isBelow := strings.CutPrefix(u.EscapedPath(), strings.TrimSuffix(from.EscapedPath(), "/"))
	if !isBelow || (rest != "" && rest[0] != '/') {
		return "", false
	}
	if u.RawQuery != "" {
		rest += "?" + u.RawQuery
	}
	return strings.TrimSuffix(to.String(), "/") + rest, true
}

// isSameServer reports whether a URL that a server gave names that server. One that says "localhost" or "0.0.0.0" means itself.
func isSameServer(given, server *url.URL) bool {
	address, err := netip.ParseAddr(given.Hostname())
	meansItself := given.Hostname() == "localhost" || (err == nil && (address.IsLoopback() || address.IsUnspecified()))
	isSameHost := meansItself || strings.EqualFold(given.Hostname(), server.Hostname())
	return given.Scheme == server.Scheme && isSameHost && portOf(given) == portOf(server)
}

func portOf(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Port()
	case u.Scheme == "https":
		return "443"
	}
	return "80"
}

func mediaTypeOf(header http.Header) string {
	mediaType, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	return mediaType
}

func isJSON(header http.Header) bool {
	mediaType := mediaTypeOf(header)
	return mediaType == "application/json" || strings.HasSuffix(mediaType, "+json")
}

// editResponse replaces the body of a successful response, which may be no longer than maxEditedSize.
func editResponse(resp *http.Response, edit func([]byte) ([]byte, error)) error {
	if resp.StatusCode != http.StatusOK {
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxEditedSize+1))
	_ = resp.Body.Close()
	if err != nil {
		return err
	}
	if len(body) > maxEditedSize {
		return refuse(http.StatusBadGateway, "an agent card or a list of push settings is over %d MiB, the limit", maxEditedSize>>20)
	}
	edited, err := edit(body)
	if err != nil {
		return err
	}
	resp.Body = io.NopCloser(bytes.NewReader(edited))
	if !bytes.Equal(edited, body) {
		resp.ContentLength = int64(len(edited))
		resp.Header.Set("Content-Length", fmt.Sprint(len(edited)))
		for _, name := range []string{"Etag", "Last-Modified", "Content-Digest", "Repr-Digest"} {
			resp.Header.Del(name)
		}
	}
	return nil
}
