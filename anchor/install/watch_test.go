package install

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

type watching struct {
	t      *testing.T
	events map[*Install]chan Event
	stop   func()
}

// watch polls only when asked to, so that a missed notification fails a test.
func watch(t *testing.T, opts WatchOptions, fixtures ...*fixture) *watching {
	w := &watching{t: t, events: map[*Install]chan Event{}}
	var installs []*Install
	for _, f := range fixtures {
		installs, w.events[f.Install] = append(installs, f.Install), make(chan Event, 10_000)
	}
	if opts.Poll == 0 {
		opts.Poll = time.Hour
	}
	report := opts.Report
	opts.Report = func(e Event) {
		if report != nil {
			report(e)
		}
		w.events[e.Install] <- e
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- Watch(ctx, installs, opts) }()
	w.stop = sync.OnceFunc(func() { cancel(); must(t, <-done) })
	t.Cleanup(w.stop)
	return w
}

// await fails on any error but the one that it waits for.
func (w *watching) await(in *Install, want func(Event) bool, tolerated ...string) Event {
	w.t.Helper()
	for timeout := time.After(time.Minute); ; {
		select {
		case e := <-w.events[in]:
			if want(e) {
				return e
			}
			if isAlarm(e.Err) && (len(tolerated) == 0 || reasonOf(e.Err) != tolerated[0]) {
				w.t.Fatalf("a false alarm: %v", e.Err)
			}
		case <-timeout:
			w.t.Fatal("the event never came")
		}
	}
}

func anchored(n uint64) func(Event) bool {
	return func(e Event) bool { return e.Err == nil && e.Status.Anchored == n }
}

func TestWatchManyHomes(t *testing.T) {
	t.Parallel()
	a, b, plain := newFixture(t, InitOptions{}), newFixture(t, InitOptions{}), newFixture(t, InitOptions{})
	elsewhere := filepath.Join(t.TempDir(), "app.log")
	must(t, os.WriteFile(elsewhere, nil, 0o600))
	plain.init(theLog.Policy, InitOptions{File: elsewhere})
	w := watch(t, WatchOptions{}, a, b, plain)
	for _, f := range []*fixture{a, b, plain} {
		w.await(f.Install, anchored(0))
	}
	must(t, os.WriteFile(elsewhere, []byte("one\ntwo\nth"), 0o600))
	w.await(plain.Install, anchored(2))

	a.record("a", "b")
	w.await(a.Install, anchored(2))
	chain := a.read(oatr.ChainFile)
	a.setChain("")
	w.await(a.Install, func(e Event) bool { return reasonOf(e.Err) == "erased" })

	// One home's alarm stops neither another home, nor a submit beside the watch, nor its own recovery.
	for range 50 {
		b.record("x")
	}
	b.submit(50)
	b.record("y")
	w.await(b.Install, anchored(51))
	a.setChain(chain)
	a.record("c")
	w.await(a.Install, anchored(3), "erased")

	b.record("last")
	w.stop()
	if seq := b.saved().Seq; seq != 52 {
		t.Fatalf("stopped with %d of 52 records anchored", seq)
	}
}

func TestWatchOutlastsTheLog(t *testing.T) {
	t.Parallel()
	f, net := newFixture(t, InitOptions{}), &network{hook: loseAnswer}
	f.record("a")
	w := watch(t, WatchOptions{Client: net.options()}, f)
	w.await(f.Install, func(e Event) bool { return errors.Is(e.Err, client.ErrUnreachable) && e.RetryIn > 0 })
	f.record("b")
	net.set(nil)
	w.await(f.Install, anchored(2))
}

func TestWatchHeartbeats(t *testing.T) {
	t.Parallel()
	f := newFixture(t, InitOptions{})
	f.record("a")
	w := watch(t, WatchOptions{Heartbeat: 50 * time.Millisecond}, f)
	last := w.await(f.Install, anchored(1))
	for range 2 {
		beat := w.await(f.Install, func(e Event) bool { return e.Err == nil && e.Status.Logged })
		if s := beat.Status; s.Added != 0 || s.Anchored != 1 || *s.Index <= *last.Status.Index {
			t.Fatalf("%+v", s)
		}
		last = beat
	}
}

func TestWatchPollsForWhatIsNotAnnounced(t *testing.T) {
	t.Parallel()
	f := newFixture(t, InitOptions{})
	in := f.Install
	f.record("a")
	w := watch(t, WatchOptions{Poll: 20 * time.Millisecond}, f)
	w.await(in, anchored(1))
	f.write(oatr.ChainFile, "")
	w.await(in, func(e Event) bool { return reasonOf(e.Err) == "erased" })
	f.setChain("")
	f.init(theLog.Policy, InitOptions{NewKey: true})
	w.await(in, func(e Event) bool { return e.Err == nil && e.Status.ID == f.ID() }, "erased")
}

func TestWatchTakesANewPolicyAndIgnoresABadOne(t *testing.T) {
	t.Parallel()
	f := newFixture(t, InitOptions{})
	in := f.Install
	const elsewhere = "http://127.0.0.1:1"
	moved, err := policy.Parse([]byte(strings.Replace(string(theLog.Policy.Source), theLog.Policy.Logs[0].URL, elsewhere, 1)))
	must(t, err)
	f.init(moved, InitOptions{})
	f.Install = in
	busyElsewhere := &network{hook: func(r *http.Request) (*http.Response, error) {
		if !strings.HasPrefix(r.URL.String(), elsewhere+"/") {
			return http.DefaultTransport.RoundTrip(r)
		}
		return &http.Response{StatusCode: http.StatusServiceUnavailable, Header: http.Header{"Retry-After": {"3600"}}, Body: http.NoBody}, nil
	}}
	f.record("a")
	w := watch(t, WatchOptions{Poll: 20 * time.Millisecond, Client: busyElsewhere.options()}, f)
	w.await(in, func(e Event) bool { return e.RetryIn >= time.Hour })
	f.init(theLog.Policy, InitOptions{})
	w.await(in, anchored(1))

	f.write("anchor/policy", string(theLog.Policy.Source[:200]))
	f.record("b")
	w.await(in, anchored(2))
}
