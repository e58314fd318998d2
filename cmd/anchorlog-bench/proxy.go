package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	proxyClients = 32
	// slowSync is how long strace makes each sync take, which is far longer than all else in a call.
	slowSync = 100 * time.Millisecond
)

// benchProxy sends the same calls to one agent through two recording proxies, and through two bare ones.
func benchProxy(b *bench) error {
	agent := httptest.NewServer(http.HandlerFunc(answerTask))
	b.cleanup = append(b.cleanup, agent.Close)
	self, err := os.Executable()
	if err != nil {
		return err
	}
	bare := &proxyPair{url: agent.URL}
	for range 2 {
		if err := bare.prepend(b, self, "-bare-proxy", bare.url); err != nil {
			return err
		}
	}
	recording, err := b.startProxyPair("plain", agent.URL, "")
	if err != nil {
		return err
	}

	single, many := b.scaled(1000), b.scaled(20_000)
	bareFigures, bareErr := bare.measure(single, many)
	figures, err := recording.measure(single, many)
	if err := errors.Join(bareErr, err); err != nil {
		return err
	}
	for _, role := range []string{"caller", "callee"} {
		chain, err := os.ReadFile(filepath.Join(b.path("plain-"+role), "audit.jsonl"))
		if records := strings.Count(string(chain), `"a2a.call"`); records != 1+single+many {
			return errors.Join(err, fmt.Errorf("the %s's chain has %d records of %d calls", role, records, 1+single+many))
		}
	}
	b.note("a call through two bare reverse proxies", "%s", bareFigures.latency())
	b.note("a call through two recording proxies", "%s", figures.latency())
	b.note(fmt.Sprintf("%d clients, two bare reverse proxies", proxyClients), "%.0f calls/s", bareFigures.rate)
	b.note(fmt.Sprintf("%d clients, two recording proxies, until all is in the chains", proxyClients),
		"%.0f calls/s, %.2f of the bare rate", figures.rate, figures.rate/bareFigures.rate)
	return b.countProxySyncs(agent.URL, median(figures.samples))
}

// countProxySyncs makes every sync of one side slow, and sees how much longer a call takes. So it counts any wait, wherever it is.
func (b *bench) countProxySyncs(agentURL string, usual time.Duration) error {
	if _, err := exec.LookPath("strace"); err != nil {
		b.note("syncs that a call waits for", "not measured: it needs strace")
		return nil
	}
	for _, role := range []string{"caller", "callee"} {
		pair, err := b.startProxyPair("slow-"+role, agentURL, role)
		if err != nil {
			return err
		}
		slow, err := medianOf(21, pair.call)
		if err != nil {
			return err
		}
		syncs := float64(slow-usual) / float64(slowSync)
		b.check("syncs that a call waits for at the "+role, "1", math.Round(syncs) == 1, "%.2f", syncs)
	}
	return nil
}

// A proxyPair is the proxies between a client and the agent.
type proxyPair struct {
	// url is that of the one nearest to the client.
	url       string
	processes []*process
	// records says that the proxies have work left when the last call has been answered.
	records bool
	calls   atomic.Int64
}

var listeningLine = regexp.MustCompile(`listening on (\S+)\n`)

// prepend starts a proxy that forwards to p.url.
func (p *proxyPair) prepend(b *bench, command ...string) error {
	started, err := b.start(command[0], command[1:]...)
	if err != nil {
		return err
	}
	p.processes = append(p.processes, started)
	return started.until(func() bool {
		output, _ := os.ReadFile(started.output)
		match := listeningLine.FindSubmatch(output)
		if match != nil {
			p.url = string(match[1])
		}
		return match != nil
	})
}

// startProxyPair starts a callee's proxy and a caller's. The syncs of the one in slowRole take slowSync.
func (b *bench) startProxyPair(name, agentURL, slowRole string) (*proxyPair, error) {
	pair := &proxyPair{url: agentURL, records: true}
	for _, role := range []string{"callee", "caller"} {
		home := b.path(name + "-" + role)
		if _, err := b.runAnchorlog("", "a2a", "keygen", home+".key"); err != nil {
			return nil, err
		}
		var command []string
		if role == slowRole {
			// With -D the proxy is the process that is started, and strace ends with it.
			const syncs = "fsync,fdatasync,sync_file_range,syncfs"
			delay := fmt.Sprintf("inject=%s:delay_exit=%d", syncs, slowSync.Microseconds())
			command = []string{"strace", "-D", "-f", "--seccomp-bpf", "-o", os.DevNull, "-e", "trace=" + syncs, "-e", delay}
		}
		command = append(command, b.anchorlog, "a2a", "proxy", home, "--create", "--key", home+".key", "--role", role,
			"--to", pair.url, "--listen", "127.0.0.1:0")
		if err := pair.prepend(b, command...); err != nil {
			return nil, err
		}
	}
	return pair, nil
}

type proxyFigures struct {
	samples []time.Duration
	rate    float64
}

func (f proxyFigures) latency() string {
	return fmt.Sprintf("median %.2f ms, 99%% %s", median(f.samples).Seconds()*1000, ms(quantile(f.samples, 0.99)))
}

// measure times single calls one after the other, and then many at once. It stops proxies that record.
func (p *proxyPair) measure(single, many int) (figures proxyFigures, err error) {
	if err := p.call(); err != nil {
		return figures, err
	}
	for range single {
		start := time.Now()
		if err := p.call(); err != nil {
			return figures, err
		}
		figures.samples = append(figures.samples, time.Since(start))
	}
	start := time.Now()
	var clients errgroup.Group
	clients.SetLimit(proxyClients)
	for range many {
		clients.Go(p.call)
	}
	err = clients.Wait()
	for _, process := range p.processes {
		if p.records {
			err = errors.Join(err, process.stop())
		}
	}
	figures.rate = float64(many) / time.Since(start).Seconds()
	return figures, err
}

var proxyClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: proxyClients}}

// call sends an A2A message of about 1 KB. Each is different, and so is each answer, so that every payload is a new file.
func (p *proxyPair) call() error {
	number := p.calls.Add(1)
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"SendMessage","params":{"message":`+
		`{"messageId":"%032d","role":"ROLE_USER","parts":[{"text":%q}]}}}`, number, number, strings.Repeat("quote ", 150))
	resp, err := proxyClient.Post(p.url, "application/json", strings.NewReader(body))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("HTTP %d: %s", resp.StatusCode, answer)
	}
	return err
}

func answerTask(w http.ResponseWriter, req *http.Request) {
	_, _ = io.Copy(io.Discard, req.Body)
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"result":{"task":{"id":"%032d","status":{"state":"TASK_STATE_COMPLETED"}}}}`,
		time.Now().UnixNano())
}

// serveBareProxy is Go's reverse proxy with nothing added, in a process of its own as ours is.
func serveBareProxy(target string) error {
	to, err := url.Parse(target)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	proxy := httputil.NewSingleHostReverseProxy(to)
	proxy.Transport = proxyClient.Transport
	fmt.Printf("listening on http://%s\n", listener.Addr())
	server := &http.Server{Handler: proxy, ReadHeaderTimeout: time.Minute}
	return server.Serve(listener)
}
