package callproxy

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"github.com/anchorlog/anchorlog/internal/callwire"
)

// isCardRequest reports whether a request is for the public agent card, which is no call. Nothing is recorded
// of it, so the path has to be the very one: an agent might take any that only ends so for something else.
func isCardRequest(req *http.Request) bool {
	isCard := req.URL.Path == "/.well-known/agent-card.json" || req.URL.Path == "/.well-known/agent.json"
	return isCard && (req.Method == http.MethodGet || req.Method == http.MethodHead || req.Method == http.MethodOptions)
}

func (p *Proxy) serveCard(w http.ResponseWriter, c *call) {
	p.forward(w, c.req, c, forwarding{
		transport: p.upstream,
		prepare: func(out *http.Request) {
			// Nobody has checked the first six. The others could get an answer that is not the whole card.
			for _, name := range []string{
				callwire.Header, callwire.HeaderCall, callwire.HeaderParent, callwire.HeaderSession, callwire.HeaderCaller, callwire.HeaderNetwork,
				"If-None-Match", "If-Modified-Since", "Range",
			} {
				out.Header.Del(name)
			}
		},
		amend: func(resp *http.Response) error {
			if c.req.Method != http.MethodGet {
				return nil
			}
			return p.amendCard(c, resp, "")
		},
	})
}

// amendExtendedCard amends the card that an agent gives in a call, to a client that it knows.
func (p *Proxy) amendExtendedCard(c *call, resp *http.Response) error {
	path := c.req.URL.Path
	switch {
	case c.message.method == "GetExtendedAgentCard" || c.message.method == "agent/getAuthenticatedExtendedCard":
		return p.amendCard(c, resp, "result")
	case c.req.Method == http.MethodGet && (strings.HasSuffix(path, "/extendedAgentCard") || strings.HasSuffix(path, "/v1/card")):
		return p.amendCard(c, resp, "")
	}
	return nil
}

// amendCard makes the card at a path in a response lead to the proxy.
func (p *Proxy) amendCard(c *call, resp *http.Response, path string) error {
	if p.opts.KeepCard {
		return nil
	}
	return editResponse(resp, func(body []byte) ([]byte, error) {
		routes := cardRoutes{to: p.opts.To, self: c.self}
		edited := editJSON(body, path, func(card []byte) []byte { return p.unsign(card, routes.edit(card)) })
		if routes.kept == 0 && len(routes.elsewhere) > 0 {
			slog.Warn("the agent card leads around the proxy", "names", routes.elsewhere[0], "to", p.opts.To.String(), "own", c.self.String())
			return nil, refuse(http.StatusBadGateway, "the agent card has no HTTP interface at the proxy's target or at its own URL, "+
				"so calls would not be recorded; the proxy's log has the three URLs")
		}
		return edited, nil
	})
}

// unsign takes the signatures off a card that has changed, as they no longer fit it.
func (p *Proxy) unsign(original, edited []byte) []byte {
	if bytes.Equal(original, edited) {
		return original
	}
	return editJSON(edited, "signatures", func(signatures []byte) []byte {
		if !bytes.ContainsRune(signatures, '{') {
			return signatures // an empty list
		}
		p.warnOfSignedCard.Do(func() { slog.Warn("the agent card's URLs had to change, so it is served without its signatures") })
		return nil
	})
}

// cardRoutes changes a card's interfaces to lead to the proxy, and takes out those that cannot.
type cardRoutes struct {
	to, self *url.URL
	// kept counts the interfaces that lead to the proxy, and elsewhere has the URLs of the others.
	kept      int
	elsewhere []string
}

func (r *cardRoutes) edit(card []byte) []byte {
	card = editJSON(card, "supportedInterfaces.*", r.editInterface)
	card = editJSON(card, "additionalInterfaces.*", r.editInterface)

	// Before version 1.0, the preferred interface is in the card itself.
	var old struct {
		URL                  string
		AdditionalInterfaces []struct{ URL, Transport string }
	}
	if json.Unmarshal(card, &old) != nil || old.URL == "" {
		return card
	}
	edited := r.editInterface(card)
	switch {
	case edited != nil:
		return edited
	case len(old.AdditionalInterfaces) > 0:
		next := old.AdditionalInterfaces[0]
		card = editJSON(card, "preferredTransport", editText(func(string) string { return next.Transport }))
		return editJSON(card, "url", editText(func(string) string { return next.URL }))
	}
	return editJSON(card, "url", func([]byte) []byte { return nil })
}

// editInterface returns nil for an interface that the proxy does not serve.
func (r *cardRoutes) editInterface(object []byte) []byte {
	var given struct{ URL, ProtocolBinding, Transport, PreferredTransport string }
	_ = json.Unmarshal(object, &given) // one without a URL leads nowhere
	through, isAtTarget := rebase(given.URL, r.to, r.self)
	asOwn, _ := rebase(given.URL, r.self, r.self)
	isAtProxy := asOwn != "" && isSameHost(given.URL, r.self)
	isGRPC := strings.EqualFold(given.ProtocolBinding+given.Transport+given.PreferredTransport, "grpc")
	if isGRPC || (!isAtTarget && asOwn == "") {
		r.elsewhere = append(r.elsewhere, given.URL)
		return nil
	}
	r.kept++
	switch {
	case isAtProxy:
		return object
	case !isAtTarget:
		through = asOwn
	}
	return editJSON(object, "url", editText(func(string) string { return through }))
}

func isSameHost(text string, u *url.URL) bool {
	parsed, err := url.Parse(text)
	return err == nil && strings.EqualFold(parsed.Hostname(), u.Hostname())
}
