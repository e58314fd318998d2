package witness

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/anchorlog/anchorlog/witness/internal/testlog"
)

// replaying reopens the witness with Replay, and runs it until stop or the test's end.
func (r *rig) replaying() (stop func()) {
	r.cfg.Replay = true
	return r.running()
}

func (r *rig) await(what string, condition func() bool) {
	r.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !condition(); <-time.After(time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (r *rig) running() (stop func()) {
	r.reopen()
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- r.w.Run(ctx); close(done) }()
	stop = func() { cancel(); r.check(<-done) }
	r.Cleanup(stop)
	return stop
}

func TestReplayRefusesEveryLie(t *testing.T) { testEveryLie(t, false) }

func TestKeeperRefusesEveryLie(t *testing.T) { testEveryLie(t, true) }

func testEveryLie(t *testing.T, keep bool) {
	for _, lie := range testlog.Lies {
		t.Run(lie.Name, func(t *testing.T) {
			r := newRig(t)
			r.cfg.Keep = keep
			a := r.log.Honest()
			r.log.Pad(1) // beyond the published checkpoint
			stop := r.replaying()
			r.expect(200, r.add(r.log.Request(0)))
			honest := r.log.Size()
			lie.Tell(r.log, a)
			for range 2 {
				if body := r.expect(422, r.add(r.log.Request(honest))); !strings.Contains(body, `"reason":"`+lie.Reason) {
					t.Fatal(body)
				}
				r.log.Pad(300)
				r.expect(422, r.add(r.log.Request(honest)))
				r.expectSize(honest)
				if testutil.ToFloat64(r.w.metrics.cheating) != 1 {
					t.Fatal("the metric does not say that the log cheated")
				}
				stop()
				stop = r.replaying()
			}
		})
	}
}

func TestReplayCoversWhatWasCosignedWithoutIt(t *testing.T) {
	r := newRig(t)
	testlog.Lies[0].Tell(r.log, r.log.Honest())
	r.expect(200, r.add(r.log.Request(0)))
	r.replaying()
	r.expect(422, r.add(r.log.Request(r.log.Size())))
}

func TestReplayKeepsUpAndRefusesAFork(t *testing.T) {
	r := newRig(t)
	r.log.Honest()
	r.replaying()
	for deadline := time.Now().Add(time.Minute); testutil.ToFloat64(r.w.metrics.replayed) != float64(r.log.Size()); <-time.After(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it did not catch up by itself")
		}
	}
	fork := testlog.New(t, origin)
	fork.Pad(40)
	r.log.Become(fork)
	if body := r.expect(422, r.add(fork.Request(0))); !strings.Contains(body, `"reason":"fork"`) {
		t.Fatal(body)
	}
}

func TestReplayWaitsForTrueLeaves(t *testing.T) {
	r := newRig(t)
	r.log.Pad(10)
	r.replaying()
	for _, spoil := range []func(string, []byte) []byte{
		func(string, []byte) []byte { return nil },
		func(_ string, body []byte) []byte {
			return []byte(strings.ReplaceAll(string(body), "padding", "pudding"))
		},
	} {
		r.log.Filter(spoil)
		rec := r.add(r.log.Request(0))
		if r.expect(503, rec); rec.Header().Get("Retry-After") == "" || testutil.ToFloat64(r.w.metrics.cheating) != 0 {
			t.Fatal("unsigned bytes are no reason to give up on a log")
		}
	}
	r.log.Filter(nil)
	r.expect(200, r.add(r.log.Request(0)))
}
