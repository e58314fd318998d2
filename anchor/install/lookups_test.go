package install

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
)

// century is an interval that does not end during a test.
const century = 100 * 365 * 24 * time.Hour

// keptSeqs verifies the kept lookups, and returns the number of records in each.
func (f *fixture) keptSeqs() (seqs []uint64) {
	f.t.Helper()
	kept, err := f.state.KeptLookups(f.ID(), f.policy.Logs[0].Origin)
	must(f.t, err)
	for _, file := range kept {
		data, err := file.Read()
		must(f.t, err)
		lookup, err := anchor.ParseLookup(data)
		must(f.t, err)
		answer, err := lookup.Verify(f.policy, f.ID())
		must(f.t, err)
		seqs = append(seqs, answer.Statement.Seq)
	}
	return seqs
}

func (f *fixture) awaitKept(seq uint64) {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); <-time.After(20 * time.Millisecond) {
		seqs := f.keptSeqs()
		if len(seqs) > 0 && seqs[len(seqs)-1] == seq {
			return
		}
	}
	f.t.Fatalf("no lookup of %d records was kept: %v", seq, f.keptSeqs())
}

// stallLookups returns a network on which no lookup is ever answered, and their count.
func stallLookups() (*network, *atomic.Int64) {
	asked := new(atomic.Int64)
	return &network{hook: func(r *http.Request) (*http.Response, error) {
		if r.Method != http.MethodGet || !strings.Contains(r.URL.Path, "/installs/") {
			return http.DefaultTransport.RoundTrip(r)
		}
		asked.Add(1)
		<-r.Context().Done()
		return nil, r.Context().Err()
	}}, asked
}

func TestSubmitTriesLookupsSparingly(t *testing.T) {
	t.Parallel()
	f := newFixture(t, InitOptions{})
	f.submit(0)
	f.LookupInterval = century
	net, asked := stallLookups()
	submit := func() {
		f.record("a")
		status, err := f.Submit(t.Context(), net.options())
		if err != nil || status.Added != 1 || len(status.Warnings) > 0 {
			t.Fatalf("%+v, %v", status, err)
		}
	}
	submit()
	submit()
	if asked.Load() != 1 || len(f.keptSeqs()) != 0 {
		t.Fatalf("asked %d times, kept %v", asked.Load(), f.keptSeqs())
	}

	// The next try comes after a pause. Once one is kept, none is due.
	notes, err := filepath.Glob(f.state.File("lookups/*/*/tried"))
	must(t, err)
	pause := func() { must(t, os.Chtimes(notes[0], time.Time{}, time.Now().Add(-time.Hour))) }
	_, err = f.askLog(t.Context(), f.policy.Logs[0], f.ID(), client.Options{}) // waits for the epoch
	must(t, err)
	pause()
	f.submit(2)
	f.awaitKept(2)
	pause()
	submit()
	if asked.Load() != 1 {
		t.Fatalf("asked %d times", asked.Load())
	}

	// A close asks all the same.
	_, err = f.Close(t.Context(), net.options())
	if err != nil || asked.Load() != 2 {
		t.Fatalf("asked %d times: %v", asked.Load(), err)
	}
}

func TestLookupFromBeforeTheIntervalIsNotKept(t *testing.T) {
	t.Parallel()
	f := newFixture(t, InitOptions{})
	failures := f.keepLookups(t.Context(), client.Options{}, f.policy.Logs, time.Now().Add(time.Hour))
	if len(failures) != 1 || len(f.keptSeqs()) != 0 {
		t.Fatalf("%v, kept %v", failures, f.keptSeqs())
	}
	day := presentInterval(DefaultLookupInterval)
	if day.start.UTC().Format(time.TimeOnly) != "00:00:00" {
		t.Fatalf("the day starts at %v", day.start)
	}
}

func TestWatchKeepsLookupsUnprompted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, InitOptions{})
	f.record("a")
	watch(t, WatchOptions{LookupInterval: 2 * time.Second}, f)
	// Another install keeps the log busy, so that its lookups are recent.
	watch(t, WatchOptions{Heartbeat: 200 * time.Millisecond}, newFixture(t, InitOptions{}))
	for deadline := time.Now().Add(time.Minute); len(f.keptSeqs()) < 2; <-time.After(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("kept only %v", f.keptSeqs())
		}
	}
	f.awaitKept(1)
}

func TestWatchAnchorsWhileALookupStalls(t *testing.T) {
	t.Parallel()
	f := newFixture(t, InitOptions{})
	f.submit(0)
	net, asked := stallLookups()
	var gaveUp atomic.Bool
	w := watch(t, WatchOptions{Client: net.options(), LookupFailed: func(*Install, error) { gaveUp.Store(true) }}, f)
	for records := uint64(1); records < 3 || asked.Load() == 0; records++ {
		f.record("a")
		w.await(f.Install, anchored(records))
	}
	f.record("a")
	w.stop()
	if gaveUp.Load() || asked.Load() != 1 {
		t.Fatalf("asked %d times; gave up: %v", asked.Load(), gaveUp.Load())
	}
}
