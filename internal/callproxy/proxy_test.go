package callproxy

import (
	"crypto/ed25519"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/internal/callwire"
)

func TestRequestsArriveAsSent(t *testing.T) {
	callee := startProxy(t, newParty(t), a2a.Callee, startAgent(t, echo)+"/mcp")
	caller := startProxy(t, newParty(t), a2a.Caller, callee.url)
	body := `{"jsonrpc":"2.0", "id":9007199254740993, "method":"tools/call"}`
	got := send("POST", caller.url, body, "Authorization: Bearer x", "Accept-Encoding: gzip")
	arrived := got.echoed()
	want(t, "URI", arrived.URI, "/mcp")
	want(t, "body", arrived.Body, body)
	want(t, "credentials", arrived.Header.Get("Authorization"), "Bearer x")
	want(t, "encoding", arrived.Header.Get("Accept-Encoding"), "identity")
	want(t, "caller", arrived.Header.Get(callwire.HeaderCaller), caller.DID())
	want(t, "proofs that the agents see", arrived.Header.Get(callwire.Header)+got.Header.Get(callwire.Header), "")
	want(t, "URI", send("GET", caller.url+"/tasks/a%2Fb:cancel?x=1;y=%zz", "").echoed().URI, "/mcp/tasks/a%2Fb:cancel?x=1;y=%zz")

	for _, side := range []*testProxy{caller, callee} {
		records := side.records(t, 2)
		want(t, "call", records[0].CallID, got.Header.Get(callwire.HeaderCall))
		want(t, "capabilities", records[0].Capability+" "+records[1].Capability, "tools/call http")
		want(t, "both keep proofs", records[0].Proof != "" && records[1].Proof != "", true)
	}
}

func TestPeersThatDoNotTakePart(t *testing.T) {
	agent := startAgent(t, echo)
	callee := startProxy(t, newParty(t), a2a.Callee, agent)
	unnamed := startProxy(t, newParty(t), a2a.Caller, agent)
	named := newParty(t)
	named.Peers = []string{callee.DID()}
	for _, p := range []*testProxy{callee, unnamed, startProxy(t, named, a2a.Caller, agent)} {
		want(t, "status", send("POST", p.url, "{}").StatusCode, 200)
		r := p.records(t, 1)[0]
		want(t, "one-sided", r.OneSided, true)
		want(t, "anonymous", r.CallerDID == callwire.Anonymous || r.CalleeDID == callwire.Anonymous, len(p.opts.Peers) == 0)
	}
}

func TestCalleeThatIsAwayIsNotTakenForAStranger(t *testing.T) {
	var isAway atomic.Bool
	isAway.Store(true)
	seller := newParty(t)
	seller.URL = must(ParseURL("https://gateway.example/seller"))
	callee := startProxy(t, seller, a2a.Callee, startAgent(t, echo))
	gateway := startAgent(t, func(w http.ResponseWriter, req *http.Request) {
		if isAway.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		http.StripPrefix("/seller", callee).ServeHTTP(w, req)
	})
	caller := startProxy(t, newParty(t), a2a.Caller, gateway+"/seller")
	want(t, "while away", send("POST", caller.url, "{}").StatusCode, 502)
	isAway.Store(false)
	want(t, "when back", send("POST", caller.url+"/pay", "{}").StatusCode, 200)
	want(t, "callee", caller.records(t, 1)[0].CalleeDID, callee.DID())
}

func TestRequireProof(t *testing.T) {
	agent := startAgent(t, echo)
	friend, strict := newParty(t), newParty(t)
	strict.RequireProof = true
	want(t, "a callee without a DID", send("POST", startProxy(t, strict, a2a.Caller, agent).url, "{}").StatusCode, 502)
	strict.Peers = []string{startProxy(t, friend, a2a.Callee, agent).DID()}
	callee := startProxy(t, strict, a2a.Callee, agent)
	want(t, "no proof", send("POST", callee.url, "{}").StatusCode, 401)
	want(t, "a stranger", send("POST", startProxy(t, newParty(t), a2a.Caller, callee.url).url, "{}").StatusCode, 401)
	want(t, "the peer", send("POST", startProxy(t, friend, a2a.Caller, callee.url).url, "{}").StatusCode, 200)
	callee.records(t, 1)
}

func TestHostileHeadersAtTheCallee(t *testing.T) {
	const released = "did:web:released.example"
	party := newParty(t)
	party.UnprovenPeers = []string{released}
	callee := startProxy(t, party, a2a.Callee, startAgent(t, echo))
	for name, test := range map[string]struct {
		code    int
		headers []string
	}{
		"a claim without a proof": {401, []string{callwire.HeaderCall + ": 1", callwire.HeaderCaller + ": did:web:victim.example"}},
		"no proof at all":         {400, []string{callwire.Header + ": a.b.c"}},
		"an empty proof":          {400, []string{callwire.Header + ": "}},
		"a huge proof":            {400, []string{callwire.Header + ": " + strings.Repeat("a", 20<<10)}},
		"a huge id":               {400, []string{callwire.HeaderCall + ": " + strings.Repeat("a", 300), callwire.HeaderCaller + ": " + released}},
		"a WebSocket":             {501, []string{"Connection: Upgrade", "Upgrade: websocket"}},
	} {
		want(t, name, send("POST", callee.url, "{}", test.headers...).StatusCode, test.code)
	}
	want(t, "a path that climbs", send("POST", callee.url+"/a/%2e%2e/admin", "{}").StatusCode, 400)
	claim := callwire.HeaderCaller + ": did:web:victim.example"
	want(t, "a claim beside the card", send("GET", callee.url+"/.well-known/agent.json", "", claim).echoed().Header.Get(callwire.HeaderCaller), "")

	arrived := send("POST", callee.url, "{}", callwire.HeaderCall+": stolen", callwire.HeaderParent+": stolen", callwire.HeaderSession+": stolen",
		callwire.HeaderCaller+": "+callwire.Anonymous, claim, "Connection: "+callwire.HeaderCaller,
		"Traceparent: 00-"+strings.Repeat("a", 32)+"-"+strings.Repeat("b", 16)+"-01",
		"Tracestate: anchorlog=stolen"+strings.Repeat(",a=b", 1000)).echoed()
	want(t, "the stranger's words reach the agent", strings.Contains(fmt.Sprint(arrived.Header), "stolen"), false)
	want(t, "caller", strings.Join(arrived.Header.Values(callwire.HeaderCaller), " "), callwire.Anonymous)
	want(t, "members of tracestate", len(traceStateMembers(arrived.Header)), maxTraceStateMembers)
	want(t, "a released peer", send("POST", callee.url, "{}", callwire.HeaderCall+": 1", callwire.HeaderCaller+": "+released).StatusCode, 200)
	want(t, "its record", callee.records(t, 2)[1].CallerDID, released)
}

func TestReplayIsRefusedAfterARestart(t *testing.T) {
	party, agent := newParty(t), startAgent(t, echo)
	callee := startProxy(t, party, a2a.Callee, agent)
	buyer := newParty(t)
	buyer.Peers = []string{callee.DID()}
	proof := send("POST", startProxy(t, buyer, a2a.Caller, agent).url, "{}").echoed().Header.Get(callwire.Header)
	want(t, "first", send("POST", callee.url, "{}", callwire.Header+": "+proof).StatusCode, 200)
	callee.stop()
	callee = startProxy(t, party, a2a.Callee, agent)
	want(t, "second", send("POST", callee.url, "{}", callwire.Header+": "+proof).StatusCode, 409)
}

func TestCallerRefusesWebPages(t *testing.T) {
	party := newParty(t)
	party.URL = must(ParseURL("http://sidecar:7481"))
	caller := startProxy(t, party, a2a.Caller, startAgent(t, echo))
	for header, code := range map[string]int{
		"Origin: null": 403, "Referer: http://page.example/": 403, "Sec-Fetch-Site: cross-site": 403,
		"Host: page.example": 403, "Host: 0.0.0.0:7481": 403,
		"Host: sidecar:7481": 200, "Host: localhost": 200, "Host: [::1]:7481": 200, "Sec-Fetch-Mode: cors": 200,
	} {
		want(t, header, send("POST", caller.url, "{}", header).StatusCode, code)
	}
	caller.records(t, 4)
}

func TestAgentThatIsDown(t *testing.T) {
	callee := startProxy(t, newParty(t), a2a.Callee, startAgent(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	caller := startProxy(t, newParty(t), a2a.Caller, callee.url)
	want(t, "status", send("POST", caller.url, "{}").StatusCode, 502)
	sent, taken := caller.records(t, 1)[0], callee.records(t, 1)[0]
	want(t, "outcome", sent.Status+" "+taken.Status, "error error")
	want(t, "output", sent.OutputHash, taken.OutputHash)
}

func TestOnlyTheConfiguredPrefixMayBeMissing(t *testing.T) {
	agent, seller, buyer := startAgent(t, echo), newParty(t), newParty(t)
	seller.URL = must(ParseURL("https://gateway.example/seller/"))
	callee := startProxy(t, seller, a2a.Callee, agent)
	buyer.Peers = []string{callee.DID()}
	signer := startProxy(t, buyer, a2a.Caller, agent)
	long := "/" + strings.Repeat("a", 1020)
	for paths, code := range map[[2]string]int{
		{"/pay", "/pay"}: 200, {"/seller/pay", "/pay"}: 200, {"/seller", "/"}: 200, {"/seller" + long, long}: 200,
		{"/sandbox/pay", "/pay"}: 401, {"/quote", "/"}: 401, {"/seller/sandbox/pay", "/pay"}: 401, {"/pay", "/admin/pay"}: 401,
	} {
		proof := send("POST", signer.url+paths[0], "{}").echoed().Header.Get(callwire.Header)
		want(t, fmt.Sprintf("%.30q", paths), send("POST", callee.url+paths[1], "{}", callwire.Header+": "+proof).StatusCode, code)
	}
}

func TestCalleesProofHasToBeOfTheCallsTime(t *testing.T) {
	seller, buyer := newParty(t), newParty(t)
	did := a2a.KeyDID(seller.Key.Public().(ed25519.PublicKey))
	agent := startAgent(t, func(w http.ResponseWriter, req *http.Request) {
		claims := must(callwire.Parse(req.Header.Get(callwire.Header))).Claims
		claims.Time = claims.Time.Add(must(time.ParseDuration(req.URL.RawQuery)))
		w.Header().Set(callwire.Header, must(callwire.Sign(callwire.Taken, claims, seller.Key, did+"#"+strings.TrimPrefix(did, "did:key:"))))
	})
	buyer.Peers, buyer.RequireProof = []string{did}, true
	caller := startProxy(t, buyer, a2a.Caller, agent)
	isAccepted := map[string]bool{}
	for offset, code := range map[string]int{"-4m": 200, "4m": 200, "-6m": 502, "1h": 502, "-90000h": 502} {
		got := send("POST", caller.url+"/?"+offset, "{}")
		want(t, offset, got.StatusCode, code)
		isAccepted[got.Header.Get(callwire.HeaderCall)] = code == 200
	}
	for _, r := range caller.records(t, 5) {
		accepted, isNamed := isAccepted[r.CallID]
		want(t, "the response names the call", isNamed, true)
		want(t, "the proof is kept", r.Proof != "", accepted)
	}
}
