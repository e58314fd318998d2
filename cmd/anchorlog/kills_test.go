//go:build unix

package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	cosignature "github.com/transparency-dev/formats/note"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/batch"
	"github.com/anchorlog/anchorlog/witness"
)

// A storm is a site under load whose processes are killed.
type storm struct {
	*site
	watch *daemon
	homes map[string]string // to their ids

	calm    atomic.Bool // ends the load
	load    sync.WaitGroup
	watched atomic.Int64 // receipts that watch was given
	lookups atomic.Int64
	kills   map[string]int

	lostDisks int
	uneven    int // the lost disks after which no quorum held the largest tree
}

// setting reads a number from the environment.
func (s *storm) setting(name string, fallback int) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(fallback)))
	s.ok(err)
	return n
}

// TestKills kills the log, its witnesses and watch at random moments, some of them during a recovery and some
// together. Some of the log's deaths also destroy its folder, and it is then restored from the witnesses.
// ANCHORLOG_KILLS is the number of faults, ANCHORLOG_LOST_DISKS how many of those are of that kind,
// and ANCHORLOG_SEED picks the moments.
func TestKills(t *testing.T) {
	s := &storm{site: newSite(t), homes: map[string]string{}, kills: map[string]int{}}
	total := s.setting("ANCHORLOG_KILLS", 20)
	lostDisks := s.setting("ANCHORLOG_LOST_DISKS", 3)
	seed := uint64(s.setting("ANCHORLOG_SEED", 1))
	s.startKeeping("--statements-per-minute", "0", "--installs-per-hour", "0")
	s.startWatch()
	t.Cleanup(s.load.Wait)
	for i := range 24 {
		s.load.Go(func() { s.install(rand.New(rand.NewPCG(seed, uint64(i+1)))) })
	}

	random := rand.New(rand.NewPCG(seed, 0))
	var deck []*daemon // dealt out, so that a short run has every victim
	for killed := 0; (killed < total || s.lostDisks < lostDisks) && !t.Failed(); {
		if random.IntN(4) > 0 {
			s.awaitReceipt()
		}
		if random.IntN(40) == 0 { // only a stop saves snapshots this early, and later kills leave those stale
			for _, d := range append([]*daemon{s.log}, s.witnesses[1:]...) {
				d.awaitReady()
				s.ok(d.stop())
				s.revive(d)
			}
		}
		<-time.After(time.Duration(random.Int64N(int64(200 * time.Millisecond))))
		// The losses are spread evenly over the run, each in the middle of its share.
		if s.lostDisks < lostDisks && 2*killed*lostDisks >= (2*s.lostDisks+1)*total {
			killed += s.loseDisk(random)
			continue
		}
		var victims []*daemon
		for range []int{1, 1, 1, 1, 2, 3}[random.IntN(6)] {
			if len(deck) == 0 {
				deck = append([]*daemon{s.log, s.log, s.log, s.watch, s.watch}, s.witnesses...)
				random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
			}
			if !slices.Contains(victims, deck[0]) && killed < total {
				victims, killed = append(victims, deck[0]), killed+1
			}
			deck = deck[1:]
		}
		s.strike(victims)
	}

	s.awaitReceipt()
	s.calm.Store(true)
	s.load.Wait()
	s.checkHomes()
	s.awaitWitnesses()
	s.audit(s.client)
	t.Logf("%d disks lost, %d of them with a largest tree that no quorum held", s.lostDisks, s.uneven)
	s.ok(s.log.stop())
	t.Logf("seed %d, kills %v: %d receipts, %d of them to watch, and %d lookups; %s", seed, s.kills, len(s.receipts), s.watched.Load(), s.lookups.Load(),
		s.run(0, "is whole", "log", "check", "log", "--policy", "policy"))
}

func (s *storm) receiptCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.receipts)
}

func (s *storm) awaitReceipt() {
	before := s.receiptCount()
	s.await("the log recovers", func() bool { return s.receiptCount() > before || s.Failed() })
}

func (s *storm) strike(victims []*daemon) {
	for _, d := range victims {
		s.kill(d)
	}
	for _, d := range victims {
		<-d.exited
		if i := slices.Index(s.witnesses, d); i >= 0 {
			s.checkRemembers(d, s.policy.Witnesses[i])
		}
		s.revive(d)
	}
}

// loseDisk kills the log under load, destroys its folder, and restores it from a witness with the key alone.
// Half of the time a witness dies first, and so falls behind the others. It returns the number of faults.
func (s *storm) loseDisk(random *rand.Rand) (faults int) {
	s.awaitReceipt()
	victims := []*daemon{s.log}
	if random.IntN(2) == 0 {
		victims = slices.Insert(victims, 0, s.witnesses[random.IntN(len(s.witnesses))])
	}
	// A random moment seldom falls within a round of cosigning, so every other loss aims at one.
	aimed := s.lostDisks%2 == 0
	for _, d := range victims {
		<-time.After(time.Duration(random.Int64N(int64(150 * time.Millisecond))))
		if d == s.log && aimed {
			s.awaitCosignature()
		}
		s.kill(d)
		<-d.exited
	}
	s.destroyLog()
	for _, d := range victims[:len(victims)-1] {
		s.revive(d)
	}
	for _, d := range s.witnesses {
		d.awaitReady()
	}

	from := s.witnesses[1+random.IntN(2)].url
	restore := s.background("restore", "log", "restore", "log", "--from", from, "--policy", "policy")
	<-restore.exited
	if strings.Contains(restore.output(), "restore again") { // a witness was still at work on the dead log's last request
		restore = s.background("restore", "log", "restore", "log", "--from", from, "--policy", "policy")
		<-restore.exited
	}
	if !restore.cmd.ProcessState.Success() {
		s.Fatalf("the log cannot be restored:\n%s", restore.output())
	}
	s.lostDisks++
	if strings.Contains(restore.output(), "(0 published)") {
		s.uneven++
	}
	s.revive(s.log)
	return len(victims)
}

// awaitCosignature returns just as a keeping witness has cosigned more leaves.
func (s *storm) awaitCosignature() {
	keepers := s.witnesses[1:]
	largest := func() uint64 { return max(keepers[0].held(), keepers[1].held()) }
	before := largest()
	for deadline := time.Now().Add(time.Second); largest() == before && time.Now().Before(deadline); {
		<-time.After(200 * time.Microsecond)
	}
}

func (s *storm) kill(d *daemon) {
	if d.hasExited() {
		s.Fatalf("%s stopped by itself:\n%s", d.name, d.output())
	}
	s.ok(d.cmd.Process.Kill())
	s.kills[d.name]++
}

func (s *storm) revive(d *daemon) {
	s.checkNoAlarm(d)
	s.ok(os.Remove(d.outPath)) // a failure shows only the last run of each
	d.start()
}

// checkNoAlarm lets a kill explain nothing worse than a missing quorum.
func (s *storm) checkNoAlarm(d *daemon) {
	for line := range strings.Lines(d.output()) {
		if strings.Contains(line, "DATA RACE") || strings.Contains(line, "level=ERROR") && !strings.Contains(line, "waiting for a quorum") {
			s.Errorf("%s: %s", d.name, line)
		}
	}
}

// checkRemembers reads a copy of a dead witness's state, before the log can bring it up to date.
func (s *storm) checkRemembers(d *daemon, key *policy.Witness) {
	var cosigned uint64
	s.mu.Lock()
	for _, receipt := range slices.Backward(s.receipts[max(0, len(s.receipts)-50):]) {
		if bytes.Contains(receipt.Checkpoint, []byte("— "+d.name+" ")) {
			head, _ := policy.ParseHead(receipt.Checkpoint)
			cosigned = max(cosigned, head.Size)
		}
	}
	s.mu.Unlock()
	dir := s.path("copy")
	s.ok(os.RemoveAll(dir))
	s.ok(os.CopyFS(s.path("copy", "logs"), os.DirFS(s.path(d.name, "logs"))))
	s.write("copy/state", s.read(d.name, "state"))
	signer, err := readKey(s.path(d.name), "", cosignature.NewSignerForCosignatureV1)
	s.ok(err)
	w, err := witness.Open(dir, witness.Config{Signer: signer, Policy: s.policy})
	s.ok(err)
	defer w.Close()
	answer := httptest.NewRecorder()
	w.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, fmt.Sprintf("/%x/checkpoint", sha256.Sum256([]byte(rigOrigin))), nil))
	if head, _ := policy.ParseHead(answer.Body.Bytes()); head.Size < cosigned {
		s.Errorf("%s cosigned %d leaves, and after a kill holds: %s", key.Name, cosigned, answer.Body)
	}
}

// install anchors one series after another. Its last statement comes after the last kill.
func (s *storm) install(random *rand.Rand) {
	latest := s.newSeries()
	for last := false; !last; {
		last = s.calm.Load()
		if latest = latest.next("record"); !s.anchor(latest.leaf) {
			return
		}
		if !last && random.IntN(25) > 0 {
			continue
		}
		ended := latest
		s.load.Go(func() { s.lookUp(ended) })
		latest = s.newSeries()
	}
}

// lookUp demands that the first answer after a receipt show its statement.
func (s *storm) lookUp(ended series) {
	var lookup *anchor.Lookup
	var err error
	eventually(func() bool {
		lookup, _, err = s.client.Lookup(s.Context(), ended.id())
		return !isOutage(err) || s.Context().Err() != nil
	})
	if s.lookups.Add(1); s.Context().Err() == nil && (err != nil || !bytes.Equal(lookup.Statement, ended.leaf)) {
		s.Errorf("a lookup misses a statement that has its receipt (%v):\n%s", err, ended.leaf)
	}
}

// receiptsIn returns those in the answer to a statement or to a batch.
func receiptsIn(req *http.Request, answer []byte) ([]*anchor.Receipt, error) {
	if req.URL.Path != batch.Path {
		receipt, err := anchor.ParseReceipt(answer)
		if err != nil {
			return nil, err
		}
		return []*anchor.Receipt{receipt}, nil
	}
	body, _ := req.GetBody()
	request, _ := io.ReadAll(body)
	leaves, err := batch.Split(request)
	if err != nil {
		return nil, err
	}
	_, receipts, err := batch.Open(answer, leaves)
	return slices.DeleteFunc(receipts, func(r *anchor.Receipt) bool { return r == nil }), err
}

// startWatch runs watch on homes that keep growing, through a proxy that keeps its receipts.
func (s *storm) startWatch() {
	target, err := url.Parse(s.url)
	s.ok(err)
	var requests atomic.Int64
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) { p.SetURL(target) },
		// Most outages are sat out here, or kills would find watch backing off instead of at work.
		Transport: forwarder(func(req *http.Request) (resp *http.Response, err error) {
			body := []byte{}
			if req.Body != nil {
				body, _ = io.ReadAll(req.Body)
			}
			for patient := requests.Add(1)%4 > 0; ; <-time.After(20 * time.Millisecond) {
				again := req.Clone(req.Context())
				again.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
				again.Body, _ = again.GetBody()
				resp, err = http.DefaultTransport.RoundTrip(again)
				if !patient || req.Context().Err() != nil || err == nil && resp.StatusCode != http.StatusServiceUnavailable {
					return resp, err
				} else if err == nil {
					_ = resp.Body.Close()
				}
			}
		}),
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
		ModifyResponse: func(resp *http.Response) error {
			if resp.Request.Method != http.MethodPost || resp.StatusCode != http.StatusOK {
				return nil
			}
			body, err := io.ReadAll(resp.Body)
			if resp.Body = io.NopCloser(bytes.NewReader(body)); err != nil {
				return err
			}
			receipts, err := receiptsIn(resp.Request, body)
			for _, receipt := range receipts {
				s.keep(receipt)
				s.watched.Add(1)
			}
			return err
		},
	})
	s.Cleanup(proxy.Close)
	s.write("proxied", strings.Replace(s.read("policy"), s.url, proxy.URL, 1))
	s.watch = &daemon{site: s.site, name: "watch", args: []string{"watch", "--min-interval", "0"}}
	for _, home := range []string{"h0", "h1", "h2", "h3", "h4", "h5"} {
		s.homes[home] = strings.TrimSpace(s.run(0, "", "init", home, "--policy", "proxied"))
		s.watch.args = append(s.watch.args, home)
		s.run(0, "", "record", home)
		s.load.Go(func() {
			for !s.calm.Load() && s.Context().Err() == nil {
				if err := appendRecord(s.path(home)); err != nil {
					s.Error(err)
					return
				}
				<-time.After(100 * time.Millisecond)
			}
		})
	}
	s.watch.start()
}

func appendRecord(home string) error {
	w, err := oatr.OpenWriter(context.Background(), home)
	if err != nil {
		return err
	}
	return errors.Join(w.Append([]byte(`{"type":"note"}`)), w.Close())
}

// checkHomes demands that the watch which is running anchor every record, unaided.
func (s *storm) checkHomes() {
	for home, id := range s.homes {
		seal, err := oatr.ReadSeal(s.path(home))
		s.ok(err)
		s.await("watch has anchored all of "+home, func() bool {
			return strings.Contains(s.watch.output(), fmt.Sprintf("home=%s records=%d", home, seal.Seq))
		})
		s.run(0, "OK", "audit", home, "--policy", "policy", "--install", id, "--strict")
	}
	for _, d := range append([]*daemon{s.log, s.watch}, s.witnesses...) {
		s.checkNoAlarm(d)
	}
}
