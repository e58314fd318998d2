package callproxy

import (
	"log/slog"
	"net/http"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/internal/callwire"
	"github.com/anchorlog/anchorlog/internal/nobrowser"
)

// serveAsCaller signs for a request of the party's own agent, and sends it to the callee.
func (p *Proxy) serveAsCaller(w http.ResponseWriter, c *call) {
	callee, err := p.calleeDID(c.req.Context())
	if err != nil {
		slog.Warn("a call was not made, as the callee's DID is not known", "cause", err)
		refuse(http.StatusBadGateway, "the call was not made, as the callee's DID is not known: %v", err).send(w)
		return
	}
	recorder, err := p.homes.recorderFor(callee)
	if err != nil {
		slog.Error("a call was not made", "cause", err)
		refuse(http.StatusServiceUnavailable, "the call cannot be recorded, so it was not made: %v", err).send(w)
		return
	}

	// A callee that told its DID takes part. One that the operator named may not.
	mayNotTakePart := len(p.opts.Peers) > 0 || callee == callwire.Anonymous
	settings := a2a.HTTPOptions{OneSided: mayNotTakePart, RequireProof: p.opts.RequireProof}
	party := a2a.Party{DID: callee, NetworkID: p.opts.Recorder.NetworkID}
	from := p.originOf(c)
	ctx := a2a.WithSession(a2a.WithParent(c.req.Context(), from.CallID), from.SessionID)
	send := roundTripFunc(func(out *http.Request) (*http.Response, error) {
		c.recordedAs = out.Header.Get(callwire.HeaderCall)
		resp, err := p.upstream.RoundTrip(out)
		if err == nil && callee == callwire.Anonymous {
			p.noticeCallee(resp.Header, c.recordedAs)
		}
		return resp, err
	})
	p.forward(w, c.req.WithContext(ctx), c, forwarding{
		transport: recorder.TransportWith(party, p.termsOf(c), settings, send),
		body:      c.body,
		prepare:   func(out *http.Request) { setTraceState(out.Header, "") },
		amend:     func(resp *http.Response) error { return p.amendExtendedCard(c, resp) },
	})
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// checkNotFromPage keeps web pages from making the party sign.
func (p *Proxy) checkNotFromPage(req *http.Request) *refusal {
	var ownNames []string
	if p.opts.URL != nil {
		ownNames = append(ownNames, p.opts.URL.Hostname())
	}
	if err := nobrowser.Check(req, ownNames...); err != nil {
		return refuse(http.StatusForbidden, "a caller's proxy signs what it is sent, so %v", err)
	}
	return nil
}
