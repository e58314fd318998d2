package witness

import (
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/witness/internal/testlog"
)

// inEveryMode runs a test with a witness that is plain, one that replays, and one that keeps.
func inEveryMode(t *testing.T, test func(r *rig)) {
	for _, mode := range []string{"plain", "replay", "keep"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.cfg.Replay = mode != "plain"
			r.cfg.Keep = mode == "keep"
			r.log.Honest()
			r.running()
			test(r)
		})
	}
}

// answer repeats a request while the witness is still replaying.
func (r *rig) answer(status int, request string) (body string) {
	r.Helper()
	r.await("the replay has caught up", func() bool {
		rec := r.add(request)
		if strings.Contains(rec.Body.String(), errStillReplaying.Error()) {
			return false
		}
		body = r.expect(status, rec)
		return true
	})
	return body
}

func TestLogsAndKeysChangeWhileTheWitnessRuns(t *testing.T) {
	inEveryMode(t, func(r *rig) {
		second := testlog.New(r.T, "second.example")
		second.Honest()
		r.answer(200, r.log.Request(0))
		r.answer(404, second.Request(0))
		staying := r.w.log(originHash(origin))
		r.check(r.w.SetPolicy(testlog.Policy(r.log, second)))
		r.answer(200, second.Request(0))
		if r.w.log(originHash(origin)) != staying {
			r.Error("a log that stays was opened again")
		}

		// A log that leaves and comes back is still held to what was cosigned.
		size := r.log.Size()
		r.check(r.w.SetPolicy(testlog.Policy(second)))
		r.answer(404, r.log.Request(size))
		r.check(r.w.SetPolicy(r.cfg.Policy))
		r.expectSize(size)

		pin := r.log.Pin()
		r.log.Pad(3)
		byOldKey := r.log.Request(size)
		r.check(r.w.SetPolicy(testlog.History(r.log.ChangeKey(r.cfg.Policy), r.cfg.Policy, pin)))
		r.answer(403, byOldKey)
		r.answer(200, r.log.Request(size))
		if r.cfg.Keep {
			r.expectTiles()
		}

		ended := testlog.History(testlog.Policy(r.log), testlog.Policy(second), second.End())
		r.check(r.w.SetPolicy(ended))
		r.answer(404, second.Request(second.Size()))
	})
}

func TestBadPolicyLeavesTheWitnessAsItWas(t *testing.T) {
	r := newRig(t)
	r.replaying()
	_, key := testlog.Key("second.example")
	for _, text := range []string{"", fmt.Sprintf("log %s\n", key)} {
		p, err := policy.Parse([]byte(text + "quorum none\n"))
		r.check(err)
		if r.w.SetPolicy(p) == nil {
			t.Errorf("the witness took %q", text)
		}
	}
	r.answer(200, r.log.Request(0))
}

func TestReplayingWitnessHoldsALogToItsPins(t *testing.T) {
	inEveryMode(t, func(r *rig) {
		if !r.cfg.Replay {
			return
		}
		other := testlog.New(r.T, origin)
		other.Pad(3)
		r.check(r.w.SetPolicy(testlog.History(r.cfg.Policy, r.cfg.Policy, other.Pin())))
		refusal := r.answer(422, r.log.Request(0))
		accused := testutil.ToFloat64(r.w.metrics.cheating.WithLabelValues(origin))
		if !strings.Contains(refusal, "does not start with a pin") || accused != 0 {
			r.Errorf("got %s, and %v for cheating", refusal, accused)
		}

		short := r.log.Request(0)
		r.log.Pad(2)
		r.check(r.w.SetPolicy(testlog.History(r.cfg.Policy, r.cfg.Policy, r.log.Pin())))
		if refusal := r.answer(503, short); !strings.Contains(refusal, "smaller than a pin") {
			r.Errorf("got %s", refusal)
		}
		r.answer(200, r.log.Request(0))
	})
}
