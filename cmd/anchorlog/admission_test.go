//go:build unix

package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
)

// post sends a statement once, with headers given as names and values, and demands a status.
func (s *site) post(want int, leaf []byte, headers ...string) http.Header {
	s.Helper()
	req, err := http.NewRequest(http.MethodPost, s.url+"/v1/statements", bytes.NewReader(leaf))
	s.ok(err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	resp, err := s.http.Do(req)
	s.ok(err)
	defer resp.Body.Close()
	if body, _ := io.ReadAll(resp.Body); resp.StatusCode != want {
		s.Fatalf("%q: %s, want %d: %s", headers, resp.Status, want, body)
	}
	return resp.Header
}

func (s *site) first() []byte { return s.newSeries().next("first").leaf }

func TestTokensGateFirstStatements(t *testing.T) {
	s := newSite(t)
	newToken := func(label string) string { return strings.TrimSpace(s.run(0, "", "log", "token", "tokens", label)) }
	enrols := func(want int, token string) { t.Helper(); s.post(want, s.first(), "Authorization", "Bearer "+token) }
	laptops := newToken("laptops")
	s.start("--tokens", "tokens", "--installs-per-hour", "2", "--log-level", "debug")

	s.run(0, "", "init", "home", "--policy", "policy")
	s.run(3, "ANCHORLOG_TOKEN", "submit", "home")
	enrols(403, "")
	enrols(403, laptops+"x")
	enrols(403, strings.Fields(s.read("tokens"))[0]) // what is stored admits nobody
	s.run(0, "", "ANCHORLOG_TOKEN="+laptops, "submit", "home", "--retry-for", "50s")

	// The allowance is the token's, and a new token works at once.
	enrols(200, laptops)
	enrols(429, laptops)
	builds := newToken("builds")
	enrols(200, builds)

	// Revoking a token stops new installs, and not those that it admitted.
	s.write("tokens", "# "+s.read("tokens"))
	enrols(403, laptops)
	s.grow("home")

	// A bad edit neither opens the log nor shuts it.
	s.write("tokens", s.read("tokens")+laptops+"\n")
	enrols(403, laptops)
	enrols(200, builds)
	s.ok(os.Remove(s.path("tokens")))
	enrols(403, "")
	s.write("tokens", "")
	enrols(403, builds)
	if out := s.log.output(); strings.Count(out, "cannot reload") != 2 || !strings.Contains(out, "line 3") || strings.Contains(out, "alt_") {
		t.Errorf("each bad edit should be reported once, and no token:\n%s", out)
	}
	// Each id is named once, with its token's label, and none that was refused.
	var labels []string
	for _, m := range regexp.MustCompile(`admitted a new install" install=[0-9a-f]{64} tokenLabel=(.*)`).FindAllStringSubmatch(s.log.output(), -1) {
		labels = append(labels, m[1])
	}
	id := strings.TrimSpace(s.run(0, "", "init", "home", "--policy", "policy"))
	if strings.Join(labels, " ") != "laptops laptops builds builds" || !strings.Contains(s.log.output(), id[:64]+" tokenLabel=laptops") {
		t.Errorf("install %s, labels %q:\n%s", id, labels, s.log.output())
	}
}

func TestLimitsBySourceAndByInstall(t *testing.T) {
	const forwarded = "X-Forwarded-For"
	s := newSite(t).start("--installs-per-hour", "1", "--statements-per-minute", "2")
	one := s.newSeries().next("first")
	s.post(200, one.leaf, forwarded, "192.0.2.1")
	if s.post(429, s.first(), forwarded, "192.0.2.2").Get("Retry-After") == "" {
		t.Error("429 came without Retry-After")
	}

	// A stranger's replays cost the install nothing.
	two := one.next("second")
	for range 5 {
		s.post(200, one.leaf)
	}
	s.post(200, two.leaf)
	for range 5 {
		s.post(409, one.leaf)
	}
	s.post(429, two.next("third").leaf)

	s.log.args = append(s.log.args, "--trusted-proxy", "127.0.0.1", "--trusted-proxy", "198.51.100.0/24")
	s.log.restart()
	s.post(200, s.first(), forwarded, "192.0.2.1")
	s.post(200, s.first(), forwarded, "192.0.2.2:4711, 198.51.100.7")
	s.post(429, s.first(), forwarded, "192.0.2.2")
	s.post(429, s.first(), forwarded, "192.0.2.3, 192.0.2.1") // the client wrote the first
	s.post(429, s.first(), forwarded, "192.0.2.3", forwarded, "::ffff:192.0.2.1")
	s.post(200, s.first(), forwarded, "2001:db8::1")
	s.post(429, s.first(), forwarded, "2001:db8::2")
	s.post(200, s.first(), forwarded, "2001:db8:0:1::1")
}

func TestAFleetEnrolsFromOneAddressByDefault(t *testing.T) {
	s := newSite(t).start()
	for range 4 {
		s.crowd(250)
	}
	s.await("the map has them all", func() bool { return s.metric("log_installs") == 1000 })
}

// dial opens a connection to the log, and sends the start of a request.
func (s *site) dial(text string) net.Conn {
	s.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	s.ok(err)
	s.Cleanup(func() { _ = conn.Close() })
	s.ok(conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, text)
	s.ok(err)
	return conn
}

func (s *site) answer(conn net.Conn) *http.Response {
	s.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	s.ok(err)
	return resp
}

func TestSlowClientsAreCutOff(t *testing.T) {
	if testing.Short() {
		t.Skip("waits out the server's timeouts")
	}
	s := newSite(t).start()
	var slow []net.Conn
	for range 100 {
		slow = append(slow, s.dial(""), s.dial("GET /checkpoint HTTP/1.1\r\nHost: log\r\n"),
			s.dial("POST /v1/statements HTTP/1.1\r\nHost: log\r\nContent-Length: 500\r\n\r\nanchorlog/"))
	}
	s.post(200, s.first())
	for i, conn := range slow {
		if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("connection %d is still open", i)
		}
	}
}

func TestConnectionsAndRequestsAreCapped(t *testing.T) {
	const limit, request = 20, "GET /checkpoint HTTP/1.1\r\nHost: log\r\n\r\n"
	s := newSite(t)
	s.http = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	s.start("--max-connections", fmt.Sprint(limit))
	for text, want := range map[string]int{
		"GET /checkpoint HTTP/1.1\r\nHost: log\r\nCookie: " + strings.Repeat("x", 13<<10) + "\r\n\r\n": 431,
		"POST /v1/statements HTTP/1.1\r\nHost: log\r\nContent-Length: 1000000\r\n\r\n":                 413,
	} {
		conn := s.dial(text)
		resp := s.answer(conn)
		if resp.StatusCode != want {
			t.Errorf("%s, want %d", resp.Status, want)
		}
		s.ok(errors.Join(resp.Body.Close(), conn.Close()))
	}

	var held []net.Conn
	for {
		conn := s.dial(request)
		resp := s.answer(conn)
		body, err := io.ReadAll(resp.Body)
		s.ok(errors.Join(err, resp.Body.Close()))
		if resp.StatusCode != http.StatusOK {
			if resp.StatusCode != 503 || resp.Header.Get("Retry-After") == "" || !bytes.Contains(body, []byte(`"reason":"overloaded"`)) {
				t.Fatalf("%s %v %s", resp.Status, resp.Header, body)
			}
			break
		}
		if held = append(held, conn); len(held) > limit {
			t.Fatalf("%d connections are open", len(held))
		}
	}
	if len(held) < limit/2 { // the witnesses have a few
		t.Errorf("refused after %d connections", len(held))
	}
	if refused := s.metric("connections_refused_total"); refused < 1 {
		t.Errorf("%v refusals are counted", refused)
	}
	for _, conn := range held {
		s.ok(conn.Close())
	}
	s.crowd(1)
}
