package callproxy

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/a2a"
)

func TestCards(t *testing.T) {
	// In a card, AGENT and PORT are the agent's.
	for name, test := range map[string]struct {
		card, want string
		keep       bool
	}{
		"version 1, signed": {
			card: `{"n":1.0,"signatures":[{}],"supportedInterfaces":[{"url":"AGENT/rpc?v=1"},{"url":"AGENT","protocolBinding":"GRPC"},` +
				`{"url":"https://other.example/"},{"url":"http://0.0.0.0:PORT"}]}`,
			want: `{"n":1.0,"supportedInterfaces":[{"url":"https://seller.example/a/rpc?v=1"},{"url":"https://seller.example/a"}]}`,
		},
		"version 0.3": {
			card: `{"additionalInterfaces":[{"transport":"JSONRPC","url":"AGENT/"}],"preferredTransport":"GRPC","url":"agent:50051"}`,
			want: `{"additionalInterfaces":[{"transport":"JSONRPC","url":"https://seller.example/a/"}],"preferredTransport":"JSONRPC",` +
				`"url":"https://seller.example/a/"}`,
		},
		"signed for the proxy": {
			card: `{ "url": "https://seller.example/a/rpc", "signatures": [{}] }`,
			want: `{ "url": "https://seller.example/a/rpc", "signatures": [{}] }`,
		},
		"kept":      {card: `{"url":"https://other.example/"}`, want: `{"url":"https://other.example/"}`, keep: true},
		"elsewhere": {card: `{"url":"https://seller.example/another"}`, want: "anchorlog proxy: the agent card has no HTTP interface"},
		"too large": {card: strings.Repeat(" ", maxEditedSize+1), want: "anchorlog proxy: an agent card or a list"},
	} {
		t.Run(name, func(t *testing.T) {
			agent := startAgent(t, func(w http.ResponseWriter, req *http.Request) {
				_, port, _ := strings.Cut(req.Host, ":")
				_, _ = strings.NewReplacer("AGENT", "http://"+req.Host, "PORT", port).WriteString(w, test.card)
			})
			party := newParty(t)
			party.URL, party.KeepCard, party.RequireProof = must(ParseURL("https://seller.example/a")), test.keep, true
			callee := startProxy(t, party, a2a.Callee, agent)
			if got := send("GET", callee.url+"/.well-known/agent-card.json", "").body; !strings.HasPrefix(got, test.want) {
				t.Errorf("got %s\nwant %s", got, test.want)
			}
			callee.records(t, 0)
		})
	}
}

func TestExtendedCardsAndRedirectsLeadThroughBothProxies(t *testing.T) {
	agent := startAgent(t, func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/old" {
			http.Redirect(w, req, "http://"+req.Host+"/new", http.StatusTemporaryRedirect)
			return
		}
		fmt.Fprintf(w, `{"result":{"url":"http://%s/rpc"}}`, req.Host)
	})
	callee := startProxy(t, newParty(t), a2a.Callee, agent)
	caller := startProxy(t, newParty(t), a2a.Caller, callee.url)
	card := send("POST", caller.url, `{"jsonrpc":"2.0","method":"GetExtendedAgentCard"}`).body
	want(t, "card", card, `{"result":{"url":"`+caller.url+`/rpc"}}`)
	want(t, "redirect", send("POST", caller.url+"/old", "{}").Header.Get("Location"), caller.url+"/new")
	want(t, "output", caller.records(t, 2)[0].OutputHash, callee.records(t, 2)[0].OutputHash)
}

func TestPushRoutes(t *testing.T) {
	party := newParty(t)
	party.PushRoutes = []PushRoute{must(ParsePushRoute("https://buyer.example/hooks=http://sidecar.example"))}
	callee := startProxy(t, party, a2a.Callee, startAgent(t, func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodGet {
			fmt.Fprint(w, `{"configs":[{"url":"http://sidecar.example/7"}]}`)
			return
		}
		echo(w, req)
	}))
	const webhook = "https://buyer.example/hooks/7"
	for _, test := range []struct {
		path, body string
		moves      bool
	}{
		{"/", `{"jsonrpc":"2.0","method":"message/send","params":{"configuration":{"pushNotificationConfig":{"url":"URL"}}}}`, true},
		{"/", `{"id":9007199254740993,"jsonrpc":"2.0","method":"CreateTaskPushNotificationConfig","params":{"url":"URL"}}`, true},
		{"/tasks/7/pushNotificationConfigs", `{"url":"URL"}`, true},
		{"/tasks/7/pushNotificationConfigs", `{"url": "https://buyer.example/hooksmith"}`, false},
		{"/", `{"jsonrpc":"2.0", "method":"tools/call", "params":{"url":"URL"}}`, false},
	} {
		sent := strings.Replace(test.body, "URL", webhook, 1)
		expected := sent
		if test.moves {
			expected = strings.Replace(test.body, "URL", "http://sidecar.example/7", 1)
		}
		want(t, "the agent's request", send("POST", callee.url+test.path, sent).echoed().Body, expected)
	}
	want(t, "settings", send("GET", callee.url+"/tasks/7/pushNotificationConfigs", "").body, `{"configs":[{"url":"`+webhook+`"}]}`)
}
