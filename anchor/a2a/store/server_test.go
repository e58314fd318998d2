package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/client"
)

// serve takes tokens that spell out their rights, such as "party DID payloads".
func serve(t *testing.T, s *Store) (server *httptest.Server, as func(token ...string) *Client) {
	server = httptest.NewServer(s.Handler(ServerOptions{MaxPack: 1 << 20, Rights: func(token string) Rights {
		r := Rights{Auditor: strings.Contains(token, "auditor"), Payloads: strings.Contains(token, "payloads")}
		_, _ = fmt.Sscanf(token, "party %s", &r.Party)
		return r
	}}))
	t.Cleanup(server.Close)
	return server, func(token ...string) *Client {
		return must(NewClient(server.URL, client.Options{Token: strings.Join(token, " ")}))
	}
}

func request(server *httptest.Server, token, line, body string) (int, string) {
	method, path, _ := strings.Cut(line, " ")
	req := must(http.NewRequest(method, server.URL+path, strings.NewReader(body)))
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := server.Client().Do(req)
	must(0, err)
	defer resp.Body.Close()
	return resp.StatusCode, string(must(io.ReadAll(resp.Body)))
}

func TestEveryRoleOnEveryRoute(t *testing.T) {
	t.Parallel()
	s, a, _, c := world(t)
	web, _ := serve(t, s)
	// The call "root" is from a to b, and c has no part in it.
	tokens := []string{"", "unknown", "payloads", "party " + a.did + " auditor", "party " + a.did, "party " + a.did + " payloads", "party " + c.did + " payloads", "auditor", "auditor payloads"}
	const refused = "401 401 401 401 "
	chain, payload := "/v1/chains/"+a.in.ID().String(), "/v1/payloads/"+hashOf("in root")
	table := map[string]struct{ line, body, want string }{
		"POST /v1/find":                     {"POST /v1/find", `{"tree":"root"}`, "200 200 404 200 200"},
		"POST /v1/show":                     {"POST /v1/show", `{"callId":"root"}`, "200 200 404 200 200"},
		"POST /v1/check":                    {"POST /v1/check", `{}`, "200 200 200 200 200"},
		"GET /v1/chains":                    {"GET /v1/chains?party=" + a.did, "", "200 200 404 200 200"},
		"GET /v1/chains/{id}":               {"GET " + chain, "", "200 200 404 200 200"},
		"PUT /v1/chains/{id}":               {"PUT " + chain, string(must(os.ReadFile(a.pack(t)))), "200 200 404 403 403"},
		"GET /v1/payloads/{hash}":           {"GET " + payload + "?call=root", "", "403 200 404 403 200"},
		"GET /v1/chains/{id}/end":           {"GET " + chain + "/end", "", "200 200 404 403 403"},
		"PUT /v1/chains/{id}/tail":          {"PUT " + chain + "/tail", "not a pack", "400 400 404 403 403"},
		"GET /v1/payloads/{hash}/remainder": {"GET " + payload + "/remainder?call=root", "", "403 404 404 403 404"},
		"POST /v1/payloads":                 {"POST /v1/payloads", `{}`, "200 200 200 403 403"},
		"PUT /v1/payloads/{hash}":           {"PUT " + payload, "in root", "200 200 200 403 403"},
	}
	for _, route := range (&server{}).routes() {
		row, ok := table[route.pattern]
		if !ok {
			t.Fatalf("%s is not in the table", route.pattern)
		}
		var got []string
		for _, token := range tokens {
			status, _ := request(web, token, row.line, row.body)
			got = append(got, fmt.Sprint(status))
		}
		expect(t, route.pattern, strings.Join(got, " "), refused+row.want)
	}
}

// Whatever a party asks, and whatever it writes in its own chain, it gets the same bytes whether or not the others' call exists.
func TestAPartyCannotDetectOthersCalls(t *testing.T) {
	t.Parallel()
	a, b, spy := newParty(t), newParty(t), newParty(t)
	secret := hashOf("in secret")
	call("own", spy, a)
	spy.add(spy.sign(a2a.Caller, "secret", spy, childOf("own")))
	spy.add(spy.sign(a2a.Callee, "secret", spy, childOf("own")))
	call("guess", spy, a, childOf("hidden"), func(r *a2a.Record) { r.InputHash = hashOf("in hidden") })
	spy.add(spy.sign(a2a.Caller, "bait", a)) // its finding must not say how long a's chain is
	s := newStore(t, a, b, spy)
	gatherLater(t, s, a, spy)
	web, _ := serve(t, s)
	handedOver := regexp.MustCompile(`handed over, complete as of [^"]*`) // an import without calls moves it too
	ask := func() (answers []string) {
		for _, q := range [][2]string{
			{"POST /v1/find", `{}`}, {"POST /v1/find", `{"limit":3}`}, {"POST /v1/find", `{"callId":"secret"}`}, {"POST /v1/find", `{"extension":"0xAB"}`},
			{"POST /v1/find", `{"session":"s-0xAB"}`}, {"POST /v1/find", `{"capability":"pay"}`}, {"POST /v1/find", `{"party":"` + b.did + `"}`},
			{"POST /v1/find", `{"caller":"` + a.did + `"}`}, {"POST /v1/find", `{"tree":"own"}`}, {"POST /v1/find", `{"tree":"guess"}`}, {"POST /v1/find", `{"tree":"hidden"}`},
			{"POST /v1/show", `{"callId":"secret"}`}, {"POST /v1/show", `{"callId":"hidden"}`}, {"POST /v1/show", `{"callId":"own"}`}, {"POST /v1/check", `{}`},
			{"POST /v1/show", `{"callId":"bait"}`}, {"GET /v1/payloads/" + secret + "?call=secret"}, {"GET /v1/payloads/" + secret + "?call=own"}, {"GET /v1/payloads/" + secret},
			{"POST /v1/payloads", `{"` + secret + `":"2026-03-02T12:00:00Z"}`}, {"GET /v1/chains?party=" + b.did}, {"GET /v1/chains/" + b.in.ID().String()},
		} {
			status, body := request(web, "party "+spy.did+" payloads", q[0], q[1])
			answers = append(answers, fmt.Sprint(q, status, handedOver.ReplaceAllString(body, "")))
		}
		return answers
	}
	before := ask()
	a.numbers[a2a.Callee]-- // a's faults in other calls are not the spy's business either
	call("secret", b, a, settled("0xAB"))
	call("hidden", b, a, childOf("own"))
	gather(s, a, b)
	for i, after := range ask() {
		expect(t, "answer", after, before[i])
	}
	expect(t, "the auditor's view", string(must(s.Payload(ctx, "secret", secret))), "in secret")
	if _, err := s.forParty(spy.did).Payload(ctx, "guess", hashOf("in hidden")); !errors.Is(err, ErrNotFound) {
		t.Errorf("a hash that both sides name, and a third party handed over: %v", err)
	}
}

func TestClient(t *testing.T) {
	t.Parallel()
	a, b := newParty(t), newParty(t)
	call("a/../b c?", a, b, settled("0xAB"), func(r *a2a.Record) {
		r.Extensions["page"] = []byte(`"` + strings.Repeat("<", a2a.MaxRecordSize/2) + `"`)
	})
	s := newStore(t, a, b)
	web, as := serve(t, s)
	for _, p := range []*party{a, b} {
		p.anchor()
		expect(t, "added", must(as("party", p.did).Import(ctx, p.home, p.in.ID(), ImportOptions{Policy: testLog.Policy})).Added, 1)
	}
	for _, want := range []uint64{2, 0} {
		expect(t, "payloads", must(as("party", a.did).PushPayloads(ctx, "", a2a.HomePayloads(a.home))).Added, want)
	}
	id := must(as("auditor").Find(ctx, Query{Extension: "0xab"})).Calls[0].CallID
	c := must(as("party", b.did).Show(ctx, id, a2a.Rules{Before: time.Now().Add(time.Hour)}))
	expect(t, "show", c.OK && c.Caller.Record.Verify(nil) == nil, true)
	r := must(Replay(ctx, as("party", b.did, "payloads"), id, a2a.Rules{}))
	expect(t, "replay", fmt.Sprint(r.OK, " ", string(r.Parts[0].Content)), "true in "+id)
	expect(t, "check", must(as("auditor").Check(ctx, CheckOptions{Rules: a2a.Rules{Due: time.Now()}})).OK, true)
	exported := must(as("auditor").Export(ctx, a.did, t.TempDir()))
	expect(t, "export", bytes.Equal(must(os.ReadFile(exported[0])), must(os.ReadFile(s.packPath(a.in.ID())))), true)

	chain := "PUT /v1/chains/" + a.in.ID().String()
	for _, bad := range []struct {
		line, body string
		want       int
	}{
		{"POST /v1/find", `{"caller":"bob"}`, 400}, {"POST /v1/find", `{"party":"did:key:z6Mk…9QTvbDkk"}`, 400},
		{"POST /v1/find", `{"limit":10001}`, 400}, {"POST /v1/find", `{"colour":"red"}`, 400}, {"POST /v1/find", `{"extension":"` + strings.Repeat("x", maxValueSize+1) + `"}`, 400},
		{"POST /v1/find", strings.Repeat(" ", maxRequestSize+1), 413},
		{chain, "not a pack", 400}, {chain, strings.Repeat("x", 1<<20+1), 413}, {"PUT /v1/chains/x", "", 400},
		{"PUT /v1/payloads/" + hashOf("x"), "y", 409}, {"PUT /v1/payloads/x", "x", 400}, {"PUT /v1/payloads/" + hashOf("x"), strings.Repeat("x", a2a.MaxPayloadSize+1), 413},
	} {
		if status, body := request(web, "party "+a.did, bad.line, bad.body); status != bad.want || strings.Contains(body, s.dir) {
			t.Errorf("%s: %d %s", bad.line, status, body)
		}
	}
	expect(t, "afterwards", must(s.Check(ctx, CheckOptions{})).OK, true)
}

func TestClientDistrustsOtherServers(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"ok":true}`) }))
	defer other.Close()
	if _, err := must(NewClient(other.URL, client.Options{})).Check(ctx, CheckOptions{}); !errors.Is(err, client.ErrUnreachable) {
		t.Errorf("got %v", err)
	}
	for _, url := range []string{"http://store.example", "ftp://localhost", "https://user:secret@store.example"} {
		if _, err := NewClient(url, client.Options{}); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

// FuzzQueries asks as a party that took part in no call, of a store that has some.
func FuzzQueries(f *testing.F) {
	dir := f.TempDir()
	must(0, os.CopyFS(dir, os.DirFS("testdata/v1")))
	s := must(Open(dir))
	defer s.Close()
	h := s.Handler(ServerOptions{Rights: func(string) Rights { return Rights{Party: "did:web:stranger.example"} }})
	for _, seed := range []string{`{}`, `{"callId":"root"}`, `{"tree":"leaf","limit":2}`, `{"extension":"0xab","capability":"pay' OR 1 --","since":"0001-01-01T00:00:01Z"}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		for _, path := range []string{"/v1/find", "/v1/show"} {
			w, req := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
			req.Header.Set("Authorization", "Bearer x")
			if h.ServeHTTP(w, req); w.Code/100 != 4 && w.Body.String() != `{"calls":[],"more":false}`+"\n" {
				t.Fatalf("%s: %d %s", path, w.Code, w.Body)
			}
		}
	})
}
