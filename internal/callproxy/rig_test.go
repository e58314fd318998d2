package callproxy

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/internal/callwire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newParty returns the settings that a party's proxies share.
func newParty(t *testing.T) Options {
	dir := t.TempDir()
	return Options{Home: filepath.Join(dir, "home"), Key: must(a2a.CreateKey(filepath.Join(dir, "key")))}
}

type testProxy struct {
	*Proxy
	url string
	// stop returns when all calls are recorded.
	stop func()
}

func startProxy(t *testing.T, opts Options, role a2a.Role, to string, tweaks ...func(*Proxy)) *testProxy {
	t.Helper()
	opts.Role, opts.To, opts.Transport = role, must(url.Parse(to)), &http.Transport{DisableKeepAlives: true}
	proxy := must(New(opts))
	for _, tweak := range tweaks {
		tweak(proxy)
	}
	server := httptest.NewServer(proxy)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- proxy.Run(ctx) }()
	stop := sync.OnceFunc(func() {
		server.Close()
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return &testProxy{proxy, server.URL, stop}
}

func startAgent(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// echo answers with the request that it got, as an echoed.
func echo(w http.ResponseWriter, req *http.Request) {
	if req.URL.Path == IdentityPath {
		http.NotFound(w, req)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(echoed{req.RequestURI, req.Header, string(must(io.ReadAll(req.Body)))})
}

type echoed struct {
	URI    string
	Header http.Header
	Body   string
}

type answer struct {
	*http.Response
	body string
}

func (a answer) echoed() (e echoed) {
	_ = json.Unmarshal([]byte(a.body), &e)
	return e
}

// send makes a request with headers given as "Name: value".
func send(method, url, body string, headers ...string) answer {
	req := must(http.NewRequest(method, url, strings.NewReader(body)))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Add(name, value)
		if name == "Host" {
			req.Host = value
		}
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	must(0, err)
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body) // some tests cut it
	return answer{resp, string(text)}
}

type record struct {
	*a2a.Record
	callwire.Details
}

func recordsIn(home string) (records []record) {
	chain, _ := os.ReadFile(filepath.Join(home, "audit.jsonl"))
	for line := range strings.Lines(string(chain)) {
		if parsed, _ := a2a.ParseLine([]byte(line)); parsed != nil {
			r := record{Record: parsed}
			_ = json.Unmarshal(parsed.Extensions["anchorlog."+string(parsed.Role())], &r.Details)
			records = append(records, r)
		}
	}
	return records
}

// records stops the proxy, and demands a number of records of its home.
func (p *testProxy) records(t *testing.T, count int) []record {
	t.Helper()
	p.stop()
	records := recordsIn(p.opts.Home)
	if len(records) != count {
		t.Fatalf("the %s has %d records, want %d", p.opts.Role, len(records), count)
	}
	return records
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); <-time.After(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s: got %v, want %v", what, got, wanted)
	}
}
