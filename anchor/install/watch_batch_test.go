package install

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/batch"
	"github.com/anchorlog/anchorlog/log/devlog"
)

func newFixtures(t *testing.T, n int, p *policy.Policy) (fixtures []*fixture) {
	for range n {
		f := newFixture(t, InitOptions{})
		if p != theLog.Policy {
			f.remove("anchor")
			f.init(p, InitOptions{})
		}
		f.record("a")
		fixtures = append(fixtures, f)
	}
	return fixtures
}

// recordUntil has all homes record and get their receipts, again and again, since only those that are busy together share a request.
func (w *watching) recordUntil(fixtures []*fixture, done func() bool) {
	w.t.Helper()
	for records := uint64(1); records < 100; records++ {
		for _, f := range fixtures {
			w.await(f.Install, anchored(records))
			if saved := f.saved(); saved.Seq != records || saved.Root != f.root(records) {
				w.t.Fatalf("the saved receipt has %d of %d records", saved.Seq, records)
			}
		}
		if done() {
			return
		}
		var recording sync.WaitGroup
		for _, f := range fixtures {
			recording.Go(func() { f.record("more") })
		}
		recording.Wait()
	}
	w.t.Fatal("no statements shared a request")
}

func TestWatchBatchesByLogAndChecksByPolicy(t *testing.T) {
	t.Parallel()
	other, err := devlog.Start(t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, other.Close()) })
	reworded, err := policy.Parse(append([]byte("# the same, in other words\n"), theLog.Policy.Source...))
	must(t, err)
	fixtures := append(newFixtures(t, 3, theLog.Policy), newFixtures(t, 3, reworded)...)
	fixtures = append(fixtures, newFixtures(t, 4, other.Policy)...)

	var batched, sent sync.Map
	net := &network{hook: func(r *http.Request) (*http.Response, error) {
		if r.Method != http.MethodPost {
			return http.DefaultTransport.RoundTrip(r)
		}
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		leaves := [][]byte{body}
		if r.URL.Path == batch.Path {
			batched.Store("http://"+r.URL.Host, true)
			leaves, _ = batch.Split(body)
		}
		for _, leaf := range leaves {
			if _, again := sent.Swap(string(leaf), true); again {
				t.Errorf("a statement had to be sent twice:\n%s", leaf)
			}
		}
		hasFirst := bytes.Contains(body, []byte("\nlog "))
		if hasFirst != (r.Header.Get("Authorization") == "Bearer secret") {
			t.Errorf("a token must go with first statements, and with no others: %s", r.URL.Path)
		}
		return http.DefaultTransport.RoundTrip(r)
	}}
	opts := WatchOptions{Client: net.options()}
	opts.Client.Token = "secret"
	watch(t, opts, fixtures...).recordUntil(fixtures, func() bool {
		_, one := batched.Load(theLog.Policy.Logs[0].URL)
		_, two := batched.Load(other.Policy.Logs[0].URL)
		return one && two
	})
}

//nolint:bodyclose // the hooks hand their responses to the client
func TestWatchSendsAloneWhereBatchesFail(t *testing.T) {
	t.Parallel()
	answer := func(status int, body string) func(*http.Request) (*http.Response, error) {
		return func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))}, nil
		}
	}
	replacing := func(from, to string) func(*http.Request) (*http.Response, error) {
		return func(r *http.Request) (*http.Response, error) {
			resp, err := http.DefaultTransport.RoundTrip(r)
			if err != nil {
				return nil, err
			}
			defer resp.Body.Close()
			body, _ := io.ReadAll(resp.Body)
			return answer(http.StatusOK, strings.ReplaceAll(string(body), from, to))(r)
		}
	}
	for name, c := range map[string]struct {
		fail      func(*http.Request) (*http.Response, error)
		isNoticed bool
	}{
		"no such route":      {fail: answer(404, "")},
		"a wrong method":     {fail: answer(405, "")},
		"a proxy's limit":    {fail: answer(413, "<html>")},
		"a proxy's page":     {fail: answer(200, "<html>")},
		"false places":       {fail: replacing(`"index":`, `"index":1`)},
		"strangers' lines":   {fail: replacing("— ", "— x")},
		"a proxy that waits": {fail: answer(429, ""), isNoticed: true},
		"a lost answer":      {fail: loseAnswer, isNoticed: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var batches atomic.Int32
			net := &network{hook: func(r *http.Request) (*http.Response, error) {
				if r.URL.Path != batch.Path {
					return http.DefaultTransport.RoundTrip(r)
				}
				batches.Add(1)
				return c.fail(r)
			}}
			fixtures := newFixtures(t, 4, theLog.Policy)
			var failures atomic.Int32
			opts := WatchOptions{Client: net.options(), Report: func(e Event) {
				if e.Err != nil {
					failures.Add(1)
				}
			}}
			watch(t, opts, fixtures...).recordUntil(fixtures, func() bool { return batches.Load() > 0 })
			if c.isNoticed != (failures.Load() > 0) {
				t.Errorf("%d attempts failed", failures.Load())
			}
		})
	}
}

func TestWatchKeepsItsLeastInterval(t *testing.T) {
	t.Parallel()
	f, other := newFixture(t, InitOptions{}), newFixture(t, InitOptions{})
	w := watch(t, WatchOptions{MinInterval: 30 * time.Minute, Poll: 10 * time.Millisecond}, f, other)
	// A statement that added no record holds none back.
	w.await(f.Install, anchored(0))
	f.record("a")
	w.await(f.Install, anchored(1))

	// Each home has its own interval. By the time that the other has a receipt, this one could have had one too.
	f.record("b")
	f.record("c")
	other.record("a")
	w.await(other.Install, anchored(1))
	if seq := f.saved().Seq; seq != 1 {
		t.Fatalf("%d records are anchored within the interval", seq)
	}
	w.stop()
	if seq := f.saved().Seq; seq != 3 {
		t.Fatalf("stopped with %d of 3 records anchored", seq)
	}
}

func TestWatchAnchorsWhatWaitedForTheInterval(t *testing.T) {
	t.Parallel()
	for _, opts := range []WatchOptions{
		{MinInterval: 300 * time.Millisecond},
		{MinInterval: time.Hour, Heartbeat: 300 * time.Millisecond},
	} {
		f := newFixture(t, InitOptions{})
		f.record("a")
		w := watch(t, opts, f)
		w.await(f.Install, anchored(1))
		f.record("b")
		w.await(f.Install, anchored(2))
		w.stop()
	}
}
