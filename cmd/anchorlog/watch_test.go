package main

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/log/devlog"
)

// TestWatchAsAService runs watch against a log behind a private CA that wants a token.
func TestWatchAsAService(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be interrupted on Windows")
	}
	t.Parallel()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	log, err := devlog.Start(filepath.Join(dir, "log"))
	check(err)
	defer log.Close()
	target, err := url.Parse(log.URL)
	check(err)
	var enrolled atomic.Bool
	front := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer the-token" {
			enrolled.Store(true)
		}
		if !enrolled.Load() {
			(&client.Problem{Status: http.StatusForbidden, Reason: "not-admitted"}).ServeHTTP(w, r)
			return
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	defer front.Close()
	check(os.WriteFile(filepath.Join(dir, "policy"), []byte(strings.ReplaceAll(string(log.Policy.Source), log.URL, front.URL)), 0o600))
	check(os.WriteFile(filepath.Join(dir, "ca.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), 0o600))

	run := func(code int, want string, args ...string) {
		t.Helper()
		cmd := exec.Command("anchorlog", args...)
		cmd.Dir, cmd.Env, cmd.Stdin = dir, []string{"GORACE=atexit_sleep_ms=0"}, strings.NewReader(`{"event":"e","detail":{}}`)
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != code || !strings.Contains(string(out), want) {
			t.Fatalf("%v: %v\n%s", args, err, out)
		}
	}
	run(0, "", "init", "h", "--policy", "policy")
	run(0, "", "record", "h")
	run(3, "--ca", "submit", "h", "--retry-for", "0")
	run(3, "ANCHORLOG_TOKEN", "submit", "h", "--ca", "ca.pem")

	slack := newFakeSlack(t)
	slack.down.Store(true)
	env := []string{"ANCHORLOG_TOKEN=the-token", "ANCHORLOG_WEBHOOK=" + slack.URL + "/the-token", "GORACE=atexit_sleep_ms=0"}
	p, err := startProcess(dir, filepath.Join(dir, "out"), env,
		"watch", "h", "--ca", "ca.pem", "--metrics-listen", "127.0.0.1:0", "--log-format", "json")
	check(err)
	defer p.kill()
	await := func(condition func() bool) {
		t.Helper()
		if !eventually(condition) {
			t.Fatal(p.output())
		}
	}
	var m []string
	await(func() bool {
		m = regexp.MustCompile(`(http://\S+)/metrics"`).FindStringSubmatch(p.output())
		return m != nil
	})
	hasMetric := func(line string) func() bool {
		return func() bool {
			resp, err := http.Get(m[1] + "/metrics")
			check(err)
			body, err := io.ReadAll(resp.Body)
			check(errors.Join(err, resp.Body.Close()))
			return strings.Contains(string(body), "\nanchorlog_watch_"+line+"\n")
		}
	}
	await(func() bool { return isReady(m[1]) })
	run(0, "", "record", "h")
	await(hasMetric("records_total 2"))
	seal := filepath.Join(dir, "h", "chain-head.json")
	check(os.Rename(seal, seal+".away"))
	await(hasMetric(`homes{state="alarm"} 1`))
	if out := p.output(); isReady(m[1]) || !strings.Contains(out, `"reason":"chain-head-missing"`) || strings.Contains(out, "the-token") {
		t.Fatal(out)
	}

	// A webhook that is down delays no anchor, and a stop delivers what it missed.
	await(hasMetric("webhook_failing 1"))
	check(os.Rename(seal+".away", seal))
	run(0, "", "record", "h")
	await(hasMetric("records_total 3"))
	slack.down.Store(false)
	check(p.stop())
	in, err := install.Open(filepath.Join(dir, "h"), "")
	check(err)
	host, err := os.Hostname()
	check(err)
	texts := slack.texts()
	if len(texts) != 2 || strings.Contains(p.output(), "the-token") {
		t.Fatalf("%q\n%s", texts, p.output())
	}
	for i, change := range []string{"ALARM", "cleared"} {
		want := fmt.Sprintf("watch on %s: %s: chain-head-missing\n• install %s, home ", host, change, in.ID())
		if !strings.Contains(texts[i], want) || !strings.Contains(texts[i], filepath.Join(filepath.Base(dir), "h")) {
			t.Errorf("got %q, want %q", texts[i], want)
		}
	}
}

// A fakeSlack is a webhook that answers 400 to a body without text, as Slack's does.
type fakeSlack struct {
	*httptest.Server
	down atomic.Bool

	mu       sync.Mutex
	received []string
}

func newFakeSlack(t *testing.T) *fakeSlack {
	s := &fakeSlack{}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	return s
}

func (s *fakeSlack) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body struct{ Text string }
	err := json.NewDecoder(r.Body).Decode(&body)
	switch {
	case s.down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case err != nil || body.Text == "":
		http.Error(w, "no_text", http.StatusBadRequest)
	default:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.received = append(s.received, strings.ReplaceAll(body.Text, "\u200b", ""))
	}
}

// texts returns the messages so far as a person sees them, without the spaces that have no width.
func (s *fakeSlack) texts() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.received)
}
