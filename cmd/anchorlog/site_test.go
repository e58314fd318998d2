//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/cmd/internal/localcluster"
)

// A site is a log in a folder and its witnesses, each a process.
type site struct {
	*rig
	scheme    string
	http      *http.Client
	flags     []string // for every server
	log       *daemon
	witnesses []*daemon
	client    *client.Client
}

// A daemon keeps its arguments and its address from one process to the next.
type daemon struct {
	*process
	site      *site
	name, url string
	line      string // in the policy
	args      []string
}

func newSite(t *testing.T) *site {
	return &site{rig: newRig(t), scheme: "http", http: http.DefaultClient}
}

// start creates and runs the log and three witnesses. Every quorum has one that replays.
func (s *site) start(logFlags ...string) *site {
	s.Helper()
	s.initLog(logFlags...)
	s.setPolicy(2, s.newWitness("w0"), s.newWitness("w1", "--replay"), s.newWitness("w2", "--replay"))
	for _, w := range s.witnesses {
		w.start()
	}
	s.log.start().awaitReady()
	return s
}

func (s *site) newDaemon(kind, name string, flags []string) *daemon {
	addr := localcluster.FreeAddr()
	args := []string{kind, "serve", name, "--policy", "policy", "--listen", addr, "--metrics-listen", "127.0.0.1:0"}
	return &daemon{site: s, name: name, url: s.scheme + "://" + addr, args: slices.Concat(args, s.flags, flags)}
}

func (s *site) initLog(flags ...string) {
	s.log = s.newDaemon("log", "log", flags)
	s.url = s.log.url
	s.log.line = s.run(0, "", "log", "init", "log", "--origin", rigOrigin, "--url", s.url)
}

func (s *site) newWitness(name string, flags ...string) *daemon {
	w := s.newDaemon("witness", name, flags)
	w.line = s.run(0, "", "witness", "init", name, "--name", name, "--url", w.url)
	return w
}

func (s *site) setPolicy(quorum int, witnesses ...*daemon) {
	s.Helper()
	text, group := s.log.line, fmt.Sprint("group g ", quorum)
	for _, w := range witnesses {
		text, group = text+w.line, group+" "+w.name
	}
	s.write("policy", text+group+"\nquorum g\n")
	var err error
	s.policy, err = policy.Parse([]byte(s.read("policy")))
	s.ok(err)
	s.client, err = client.New(s.policy, s.policy.Logs[0], client.Options{HTTP: s.http})
	s.ok(err)
	s.witnesses = witnesses
}

func (d *daemon) start() *daemon {
	d.process = d.site.background(d.name, d.args...)
	return d
}

func (d *daemon) awaitReady() {
	d.site.Helper()
	d.site.await(d.name+" is ready", func() bool {
		status, _ := d.site.get(d.url + "/readyz")
		return status == http.StatusOK || d.hasExited()
	})
	if d.hasExited() {
		d.site.Fatalf("%s stopped", d.name)
	}
}

func (d *daemon) restart() {
	d.site.Helper()
	d.site.ok(d.stop())
	d.start().awaitReady()
}

// get gives status 0 if there is no answer.
func (s *site) get(url string) (status int, body string) {
	resp, err := s.http.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text)
}

// metricsURL is the root of the process's --metrics-listen.
func (s *site) metricsURL(p *process) string {
	s.Helper()
	var m []string
	s.await("metrics are served", func() bool {
		m = regexp.MustCompile(`(https?://[\d.:]+)/metrics`).FindStringSubmatch(p.output())
		return m != nil
	})
	return m[1]
}

// metric returns the log's series anchorlog_NAME, or -1 if there is none.
func (s *site) metric(name string) float64 {
	_, body := s.get(s.metricsURL(s.log.process) + "/metrics")
	_, rest, _ := strings.Cut(body, "\nanchorlog_"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return -1
	}
	return value
}

// anchor sends a statement until it has a receipt, as an honest install does.
func (s *site) anchor(leaf []byte) bool {
	var err error
	if !eventually(func() bool {
		var logged *client.Logged
		if logged, err = s.client.Submit(s.Context(), leaf); err == nil {
			s.keep(logged.Receipt)
		}
		return !isOutage(err) || s.Context().Err() != nil
	}) || err != nil && s.Context().Err() == nil {
		s.Errorf("an honest install is stuck: %v", err)
	}
	return err == nil
}

// crowd has n new installs anchor once each.
func (s *site) crowd(n int) {
	s.Helper()
	var wg sync.WaitGroup
	for range n {
		wg.Go(func() { s.anchor(s.newSeries().next("first").leaf) })
	}
	if wg.Wait(); s.Failed() {
		s.FailNow()
	}
}

// enrol makes a home with one anchored record, and returns its id.
func (s *site) enrol(home string) string {
	s.Helper()
	id := strings.TrimSpace(s.run(0, "", "init", home, "--policy", "policy"))
	s.grow(home)
	return id
}

func (s *site) grow(home string) {
	s.Helper()
	s.run(0, "", "record", home)
	s.run(0, "", "submit", home, "--retry-for", "50s")
}

// settle waits until the log has nothing more to write, and returns its size.
func (s *site) settle() uint64 {
	s.Helper()
	var c *policy.Checkpoint
	s.await("the last leaf is an epoch about all before it", func() bool {
		// The lookup comes first, so that its epoch is among the checkpoint's leaves.
		_, answer, err := s.client.Lookup(s.Context(), s.newSeries().id())
		if err != nil {
			return false
		}
		c, err = s.client.Checkpoint(s.Context())
		return err == nil && answer.Checkpoint.Size == c.Size-1
	})
	return c.Size
}
