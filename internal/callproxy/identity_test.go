package callproxy

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/internal/callwire"
)

// A gateway passes calls on to a callee, and answers the question for its DID as it is told to.
type gateway struct {
	url    string
	answer atomic.Value
}

func startGateway(t *testing.T, callee http.Handler) *gateway {
	g := &gateway{}
	g.url = startAgent(t, func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path != IdentityPath {
			callee.ServeHTTP(w, req)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		switch answer := g.answer.Load().([1]any)[0].(type) {
		case int:
			w.WriteHeader(answer)
		case string:
			fmt.Fprintf(w, `{"did":%q}`, answer)
		}
	})
	return g
}

// tell takes an HTTP status or a DID.
func (g *gateway) tell(answer any) { g.answer.Store([1]any{answer}) }

func TestOnlyAMissingRouteMeansThatTheCalleeHasNoDID(t *testing.T) {
	g := startGateway(t, http.HandlerFunc(echo))
	caller := startProxy(t, newParty(t), a2a.Caller, g.url)
	for _, answer := range []any{200, 302, 400, 401, 403, 500, 521, "", callwire.Anonymous, caller.DID()} {
		g.tell(answer)
		want(t, fmt.Sprint(answer), send("POST", caller.url, "{}").StatusCode, 502)
	}
	g.tell(404)
	want(t, "no route", send("POST", caller.url, "{}").StatusCode, 200)
	want(t, "callee", caller.records(t, 1)[0].CalleeDID, callwire.Anonymous)

	g.tell(401)
	party := newParty(t)
	party.Peers = []string{callwire.Anonymous}
	want(t, "named as anonymous", send("POST", startProxy(t, party, a2a.Caller, g.url).url, "{}").StatusCode, 200)
}

func TestCalleeStaysWhoItWas(t *testing.T) {
	const other = "did:web:other.example"
	callee := startProxy(t, newParty(t), a2a.Callee, startAgent(t, echo))
	g, buyer := startGateway(t, callee), newParty(t)
	afterRestart := func(told any) answer {
		g.tell(told)
		caller := startProxy(t, buyer, a2a.Caller, g.url)
		defer caller.stop()
		return send("POST", caller.url, "{}")
	}
	want(t, "first", afterRestart(callee.DID()).StatusCode, 200)
	for _, told := range []any{404, other} {
		got := afterRestart(told)
		want(t, fmt.Sprint(told), got.StatusCode == 502 && strings.Contains(got.body, "was "+callee.DID()), true)
	}
	want(t, "the same again", afterRestart(callee.DID()).StatusCode, 200)
	buyer.Peers = []string{other}
	want(t, "made out to the operator's choice", afterRestart(404).StatusCode, 401)
	want(t, "remembered", must(readCallee(buyer.Home, must(ParseURL(g.url)))), other)
	callee.records(t, 2)
}

func TestCalleeThatTakesPartAfterAll(t *testing.T) {
	callee := startProxy(t, newParty(t), a2a.Callee, startAgent(t, echo))
	g := startGateway(t, callee)
	g.tell(404)
	caller := startProxy(t, newParty(t), a2a.Caller, g.url)
	send("POST", caller.url, "{}")
	second := send("POST", caller.url, "{}").Header.Get(callwire.HeaderCall)
	for _, r := range caller.records(t, 2) {
		want(t, "only the second call is proven", r.CalleeDID == callee.DID() && r.Proof != "", r.CallID == second)
	}
}

func TestTheQuestionForTheDIDIsNoCall(t *testing.T) {
	callee := startProxy(t, newParty(t), a2a.Callee, startAgent(t, echo))
	caller := startProxy(t, newParty(t), a2a.Caller, callee.url+"/rpc")
	for _, method := range []string{"GET", "POST"} {
		want(t, method, strings.Contains(send(method, caller.url+IdentityPath, "").body, callee.DID()), true)
	}
	caller.records(t, 0)
	callee.records(t, 0)
}

func TestStoredCallee(t *testing.T) {
	did := must(readCallee(filepath.Join("testdata", "v1"), must(ParseURL("https://Seller.example/"))))
	want(t, "callee", did, "did:web:seller.example")
}
