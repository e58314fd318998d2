package cosign

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log/internal/wake"
)

func TestNoDayHoldsMoreThanTheBudget(t *testing.T) {
	for _, perDay := range []int{1, 2, 3, 24, 17280, 86400} {
		b := newBudget(perDay)
		now := time.Now()
		var sent []time.Time
		for i := range 3*perDay + 3 {
			if i == perDay+1 {
				now = now.Add(10 * day) // an idle stretch must save nothing up
			}
			now = now.Add(b.wait(now))
			b.spend(now)
			sent = append(sent, now)
		}
		for i := perDay; i < len(sent); i++ {
			span := sent[i].Sub(sent[i-perDay])
			if span <= day {
				t.Fatalf("a budget of %d allowed one more than that in %v", perDay, span)
			}
		}
		if sent[perDay-1].Sub(sent[0]) > day {
			t.Errorf("a budget of %d cannot be used up in a day", perDay)
		}
	}
}

func TestPausesAfterRateLimits(t *testing.T) {
	p := newPauses()
	bare := &refusal{response{status: http.StatusTooManyRequests}}
	for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 60, 60} {
		got := p.after(bare)
		if got != seconds*time.Second {
			t.Fatalf("it pauses for %v, want %v", got, seconds*time.Second)
		}
	}
	p.reset()
	if p.after(errors.New("down")) != minWitnessRetry || p.after(bare) != time.Second {
		t.Error("a success does not bring back the short pauses")
	}
}

// The clock here is synctest's, so the waits are exact.
func TestRoundsDoNotWaitForAWitnessThatCannotKeepUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		other := &remote{Witness: &policy.Witness{Name: "other"}, work: wake.NewSignal()}
		ws := &panel{remotes: []*remote{other}}
		needsNone, err := policy.Parse([]byte("quorum none\n"))
		if err != nil {
			t.Fatal(err)
		}
		wantWait := func(answersAfter, want time.Duration) {
			t.Helper()
			r := ws.beginRound(policy.Head{}, nil)
			time.AfterFunc(answersAfter, func() { r.record(other, answer{}) })
			start := time.Now()
			err := r.awaitQuorum(context.Background(), needsNone, answer.cosigned, stragglerGrace)
			if err != nil || time.Since(start) != want {
				t.Fatalf("the round waited %v, want %v (%v)", time.Since(start), want, err)
			}
			time.Sleep(time.Minute)
		}
		for range maxMissed {
			wantWait(time.Second, stragglerGrace)
		}
		wantWait(time.Second, 0)
		wantWait(time.Second, 0)

		// One answer in time, and it is waited for again.
		wantWait(time.Millisecond, 0)
		wantWait(time.Millisecond, time.Millisecond)

		other.rationed.Store(true)
		wantWait(time.Second, 0)
	})
}
