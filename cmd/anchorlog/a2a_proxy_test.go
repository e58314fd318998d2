//go:build unix

package main

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/internal/callwire"
)

// A proxyRig has a log, and parties whose homes and keys bear their names.
type proxyRig struct {
	*rig
	dids   map[string]string
	roster string
}

func newProxyRig(t *testing.T, parties ...string) *proxyRig {
	r := &proxyRig{rig: newRig(t), dids: map[string]string{}}
	_, err := r.background("log", "dev", "log", "--listen", "127.0.0.1:0").awaitURL()
	r.ok(err)
	for _, name := range parties {
		r.dids[name] = strings.TrimSpace(r.run(0, "", "a2a", "keygen", name+".key"))
		id := strings.TrimSpace(r.run(0, "", "init", name, "--policy", "log/policy"))
		r.roster += fmt.Sprintln(id, r.dids[name], name)
	}
	return r
}

type runningProxy struct {
	*process
	url string
}

func (r *proxyRig) proxy(party, role, to string, flags ...string) runningProxy {
	r.Helper()
	args := []string{"a2a", "proxy", party, "--key", party + ".key", "--role", role, "--to", to, "--listen", "127.0.0.1:0", "--anchor"}
	p := r.background(party+"-"+role, append(args, flags...)...)
	url, err := p.awaitURL()
	r.ok(err)
	return runningProxy{p, url}
}

// records returns the call records in a home and in those of its counterparties.
func (r *proxyRig) records(party string) []*a2a.Record {
	chains, err := filepath.Glob(r.path(party, "peers", "*", "audit.jsonl"))
	r.ok(err)
	var records []*a2a.Record
	for _, chain := range append(chains, r.path(party, "audit.jsonl")) {
		text, _ := os.ReadFile(chain) // a home without calls has no chain
		for line := range strings.Lines(string(text)) {
			if record, _ := a2a.ParseLine([]byte(line)); record != nil {
				records = append(records, record)
			}
		}
	}
	return records
}

// A switchboard is one address for a server that gets a new port each time it starts.
type switchboard struct {
	url    string
	target atomic.Value
}

func newSwitchboard(r *rig) *switchboard {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.ok(err)
	r.Cleanup(func() { _ = listener.Close() })
	s := &switchboard{url: "http://" + listener.Addr().String()}
	s.connect("")
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.relay(conn)
		}
	}()
	return s
}

// connect names the server's URL, or none.
func (s *switchboard) connect(url string) { s.target.Store(strings.TrimPrefix(url, "http://")) }

func (s *switchboard) relay(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", s.target.Load().(string))
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// TestProxyKills kills either proxy under load. ANCHORLOG_KILLS says how often, and ANCHORLOG_SEED picks the moments.
func TestProxyKills(t *testing.T) {
	r := newProxyRig(t, "buyer", "seller")
	setting := func(name string, byDefault uint64) uint64 {
		if n, err := strconv.ParseUint(os.Getenv(name), 10, 64); err == nil {
			return n
		}
		return byDefault
	}
	seed := setting("ANCHORLOG_SEED", 1)
	random := rand.New(rand.NewPCG(seed, 0))

	var served sync.Map
	var arrivals atomic.Int64
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		served.Store(req.Header.Get("Anchorlog-Call-Id"), true)
		arrivals.Add(1)
		if req.URL.Path == "/stream" {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, "data: working\n\n")
			w.(http.Flusher).Flush()
		}
		fmt.Fprint(w, "data: paid\n\n")
	}))
	defer agent.Close()
	type side struct {
		party, role, to, peer string
		at                    *switchboard
		running               runningProxy
	}
	seller := &side{party: "seller", role: "callee", to: agent.URL, peer: "buyer", at: newSwitchboard(r.rig)}
	buyer := &side{party: "buyer", role: "caller", to: seller.at.url, peer: "seller", at: newSwitchboard(r.rig)}
	start := func(s *side) {
		s.running = r.proxy(s.party, s.role, s.to, "--peer", r.dids[s.peer])
		s.at.connect(s.running.url)
	}
	start(seller)
	start(buyer)

	// Calls go only as the test hands them out, so that few are made while a proxy is down.
	paths := make(chan string)
	var clients sync.WaitGroup
	for client := range 6 {
		clients.Go(func() {
			for path := range paths {
				resp, err := http.Post(buyer.at.url+path, "application/json", strings.NewReader(fmt.Sprintf(`{"client":%d}`, client)))
				if err == nil {
					_, _ = io.Copy(io.Discard, resp.Body)
					_ = resp.Body.Close()
				}
			}
		})
	}
	for range setting("ANCHORLOG_KILLS", 12) {
		for range 8 + random.IntN(16) {
			paths <- []string{"/pay", "/stream"}[random.IntN(2)]
		}
		<-time.After(time.Duration(random.IntN(3000)) * time.Microsecond)
		victim := []*side{buyer, seller}[random.IntN(2)]
		victim.at.connect("")
		victim.running.kill()
		start(victim)
	}
	close(paths)
	clients.Wait()
	r.ok(buyer.running.stop())
	r.ok(seller.running.stop())

	// Whatever the agent did, and whatever either side holds a proof of, is in the other's chain.
	recorded := map[string]map[string]bool{"buyer": {}, "seller": {}}
	for party, ids := range recorded {
		for _, record := range r.records(party) {
			ids[record.CallID] = true
		}
	}
	for id := range served.Range {
		if !recorded["buyer"][id.(string)] || !recorded["seller"][id.(string)] {
			t.Errorf("the agent served call %s, which a chain lacks", id)
		}
	}
	proofs, recovered := 0, 0
	for _, s := range []*side{buyer, seller} {
		for _, record := range r.records(s.party) {
			details := detailsOf(r.rig, record)
			if details.Recovered {
				recovered++
			}
			if details.Proof == "" {
				continue
			}
			proofs++
			if !recorded[s.peer][record.CallID] {
				t.Errorf("the %s signed for call %s, and lacks it", s.peer, record.CallID)
			}
		}
	}

	// Both chains are anchored again in a later second, so that nothing excuses a missing record.
	<-time.After(time.Until(time.Now().Truncate(time.Second).Add(2 * time.Second)))
	for party := range recorded {
		r.run(0, "", "record", party)
		r.run(0, "", "submit", party)
	}
	r.write("roster", r.roster)
	r.run(0, "", "a2a", "import", "store", "--roster", "roster", "--policy", "log/policy")
	counts := r.checkStore("--grace", "0s")
	t.Logf("seed %d: %d calls served, %d proofs held, %d records recovered: %v", seed, arrivals.Load(), proofs, recovered, counts)
	if counts[a2a.Matched] == 0 || proofs == 0 {
		t.Error("no call got through")
	}
	// A crash can lose a request or a response on its way, or an outcome. It can do nothing else.
	for _, reason := range []a2a.Reason{a2a.Matched, a2a.Unverified} {
		delete(counts, reason)
	}
	if len(counts) > 0 {
		t.Errorf("honest parties are found to be %v", counts)
	}
}

func detailsOf(r *rig, record *a2a.Record) (details callwire.Details) {
	r.ok(json.Unmarshal(record.Extensions["anchorlog."+string(record.Role())], &details))
	return details
}

// checkStore returns how many findings of each kind the store has.
func (r *proxyRig) checkStore(flags ...string) map[a2a.Reason]int {
	cmd := exec.CommandContext(r.Context(), "anchorlog", append([]string{"a2a", "check", "store", "--json"}, flags...)...)
	cmd.Dir, cmd.Env = r.dir, r.env
	output, _ := cmd.Output() // the exit code follows from the findings
	var checked struct{ Counts map[a2a.Reason]int }
	r.ok(json.Unmarshal(output, &checked))
	return checked.Counts
}

// TestProxyOverTLSWithWebDIDs has each proxy fetch the other's document, from a site that the test runs.
func TestProxyOverTLSWithWebDIDs(t *testing.T) {
	r := newProxyRig(t, "buyer", "seller")
	site := httptest.NewTLSServer(http.FileServer(http.Dir(r.path("site"))))
	defer site.Close()
	certificate := site.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	r.ok(err)
	r.write("tls.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	r.write("tls.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})))
	r.env = append(r.env, "ANCHORLOG_CA=tls.pem")
	for party, keyDID := range r.dids {
		did := "did:web:" + strings.Replace(site.Listener.Addr().String(), ":", "%3A", 1) + ":" + party
		r.ok(os.MkdirAll(r.path("site", party), 0o700))
		r.write("site/"+party+"/did.json", fmt.Sprintf(
			`{"id":%[1]q,"assertionMethod":[{"id":"%[1]s#1","controller":%[1]q,"type":"Multikey","publicKeyMultibase":%[2]q}]}`,
			did, strings.TrimPrefix(keyDID, "did:key:")))
		r.dids[party], r.roster = did, strings.Replace(r.roster, keyDID, did, 1)
	}
	agent := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer agent.Close()
	r.write("pact", "Pay on delivery.")

	for _, test := range []struct {
		peer   string
		status int
	}{{r.dids["seller"], http.StatusUnauthorized}, {r.dids["buyer"], http.StatusOK}} {
		seller := r.proxy("seller", "callee", agent.URL, "--key-id", r.dids["seller"]+"#1", "--pact", "pact",
			"--peer", test.peer, "--tls-cert", "tls.pem", "--tls-key", "tls.key")
		buyer := r.proxy("buyer", "caller", seller.url, "--key-id", r.dids["buyer"]+"#1", "--pact", "pact")
		resp, err := http.Get(buyer.url + "/quote")
		r.ok(err)
		r.ok(resp.Body.Close())
		if resp.StatusCode != test.status {
			t.Errorf("with --peer %s: %s", test.peer, resp.Status)
		}
		r.ok(buyer.stop())
		r.ok(seller.stop())
	}
	sent, taken := r.records("buyer")[1], r.records("seller")[0]
	if detailsOf(r.rig, sent).Proof == "" || detailsOf(r.rig, taken).Proof == "" {
		t.Error("a side has not kept the other's proof")
	}
	r.write("roster", r.roster)
	r.run(0, "", "a2a", "import", "store", "--roster", "roster", "--policy", "log/policy")
	r.run(0, "matched: ", "a2a", "show", "store", sent.CallID)
}

// TestProxyLeavesRoomForHeaders sends the largest headers that the first proxy on their way takes.
func TestProxyLeavesRoomForHeaders(t *testing.T) {
	r := newProxyRig(t, "buyer", "seller")
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Padding", strings.Repeat("a", 65000))
	}))
	defer agent.Close()
	seller := r.proxy("seller", "callee", agent.URL, "--peer", r.dids["buyer"])
	buyer := r.proxy("buyer", "caller", seller.url)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, buyer.url, nil)
	r.ok(err)
	req.Header.Set("Padding", strings.Repeat("a", 36400))
	resp, err := http.DefaultClient.Do(req)
	r.ok(err)
	r.ok(resp.Body.Close())
	if resp.StatusCode != http.StatusOK {
		t.Errorf("the answer is %s", resp.Status)
	}
	if !strings.Contains(seller.output(), "give both --peer and --require-proof") {
		t.Error("the seller is not warned that it serves others than its peer")
	}
	r.ok(buyer.stop())
	r.ok(seller.stop())
}
