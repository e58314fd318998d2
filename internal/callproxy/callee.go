package callproxy

import (
	"errors"
	"net/http"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/internal/callwire"
)

// serveAsCallee takes a call for the party's agent.
func (p *Proxy) serveAsCallee(w http.ResponseWriter, c *call) {
	// Whoever names a caller has to prove it. Otherwise a stranger could fill the chain with calls that the other party lacks.
	claimed := c.req.Header.Get(callwire.HeaderCaller)
	hasProof := c.req.Header.Values(callwire.Header) != nil
	isAnonymous := !hasProof && (claimed == "" || claimed == callwire.Anonymous)
	isTrusted := slices.Contains(p.opts.UnprovenPeers, claimed)
	settings := a2a.HTTPOptions{
		OneSided:     isAnonymous,
		RequireProof: !isTrusted && (p.opts.RequireProof || !isAnonymous),
		StrictPath:   true,
		Authenticate: p.admit,
		RecorderFor:  func(caller a2a.Party, _ bool) (*a2a.Recorder, error) { return p.homes.recorderFor(caller.DID) },
	}
	if p.opts.URL != nil {
		settings.GatewayPrefix = p.opts.URL.EscapedPath()
	}
	toAgent := http.HandlerFunc(func(w http.ResponseWriter, taken *http.Request) { p.forwardToAgent(w, taken, c) })
	p.homes.main.HandlerWith(p.termsOf(c), settings, toAgent).ServeHTTP(w, c.req)
}

// admit refuses a caller that the operator did not name, if only those are to be served.
func (p *Proxy) admit(_ *http.Request, caller a2a.Party) error {
	if p.opts.ServesOnlyPeers() && !p.opts.isNamed(caller.DID) {
		return errors.New("the caller is not one of the peers")
	}
	return nil
}

// ServesOnlyPeers reports whether a callee's proxy shuts out the callers that the operator did not name.
func (o *Options) ServesOnlyPeers() bool { return o.RequireProof && len(o.Peers) > 0 }

func (o *Options) isNamed(did string) bool {
	return slices.Contains(o.Peers, did) || slices.Contains(o.UnprovenPeers, did)
}

// forwardToAgent passes on a call that has been noted. The headers of taken name it as it is recorded.
func (p *Proxy) forwardToAgent(w http.ResponseWriter, taken *http.Request, c *call) {
	served := origin{CallID: a2a.CallID(taken.Context()), SessionID: taken.Header.Get(callwire.HeaderSession)}
	p.forward(w, taken, c, forwarding{
		transport: p.upstream,
		body:      p.routePushes(c),
		prepare: func(out *http.Request) {
			// A caller could have had these taken off on the way, by naming them in Connection.
			for _, name := range []string{
				callwire.HeaderCall, callwire.HeaderParent, callwire.HeaderSession, callwire.HeaderCaller, callwire.HeaderNetwork,
			} {
				out.Header.Del(name)
				if value := taken.Header.Get(name); value != "" {
					out.Header.Set(name, value)
				}
			}
			out.Header.Del(callwire.Header)
			p.leaveClues(out.Header, c, served)
		},
		amend: func(resp *http.Response) error {
			p.watchForTask(resp, c, served)
			return errors.Join(p.amendExtendedCard(c, resp), p.restorePushes(c, resp))
		},
	})
}
