package log

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// These tests count requests. Where a limit is a rate, the time that has passed gives
// the ceiling, so a slow machine cannot fail them.

// counted has h answer for the witness, and returns the number of requests to cosign.
func (w *testWitness) counted(h http.Handler) *atomic.Int64 {
	var requests atomic.Int64
	w.set(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			requests.Add(1)
		}
		h.ServeHTTP(rw, r)
	}))
	return &requests
}

func askingToWait(status int, retryAfter string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(status)
	})
}

func TestBusyLogKeepsToOneRequestASecond(t *testing.T) {
	t.Parallel()
	for name, configure := range map[string]func(*Config){
		"interval":                 func(c *Config) { c.CheckpointInterval = time.Second },
		"budget":                   func(c *Config) { c.WitnessBudget = 86400 },
		"budget outlasts interval": func(c *Config) { c.WitnessBudget, c.CheckpointInterval = 86400, time.Millisecond },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.configure = configure
			requests := r.witnesses[0].counted(r.witnesses[0].real)
			start := time.Now()
			r.start()
			in := r.newInstall()
			for range 3 {
				in.anchor(1)
			}
			_, answer, err := r.client.Lookup(t.Context(), in.id())
			if err != nil || answer.Statement == nil || answer.Statement.Seq != 3 {
				t.Errorf("the lookup lacks the latest statement: %v", err)
			}
			// Beyond the rate come the question at the start, and the first checkpoint.
			sent := requests.Load()
			allowed := 2 + int64(time.Since(start)/time.Second)
			if sent > allowed {
				t.Errorf("the witness got %d requests, and %d were allowed", sent, allowed)
			}
			warned := strings.Contains(r.output.String(), "do not allow so short a checkpoint interval")
			if warned != (name == "budget outlasts interval") {
				t.Errorf("warned of the interval: %v", warned)
			}
		})
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	t.Parallel()
	for name, refuse := range map[string]http.Handler{
		"seconds":     askingToWait(429, "3600"),
		"date":        askingToWait(429, time.Now().Add(48*time.Hour).UTC().Format(http.TimeFormat)),
		"unavailable": askingToWait(503, "3600"),
		"for years":   askingToWait(429, "999999999"),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			requests := r.witnesses[0].counted(refuse)
			r.start()
			r.eventually("it says why, with the wait cut to an hour", func() bool {
				return strings.Contains(r.output.String(), "asks to be left alone for 1h0m0s")
			})
			in := r.newInstall()
			for range 12 { // which outlasts the pause after a 429 with no header
				in.anchor(1)
			}
			if requests.Load() != 1 {
				t.Errorf("the witness got %d requests after it asked for none", requests.Load()-1)
			}
		})
	}
}

func TestWitnessIsAskedAgainAfterARateLimit(t *testing.T) {
	t.Parallel()
	for _, retryAfter := range []string{"1", "soon", "Mon, 02 Jan 2006 15:04:05 GMT"} {
		t.Run(retryAfter, func(t *testing.T) {
			r := newRig(t)
			requests := r.witnesses[0].counted(askingToWait(429, retryAfter))
			start := time.Now()
			r.start()
			r.eventually("it is asked again", func() bool { return requests.Load() >= 2 })
			sent := requests.Load()
			if sent > 1+int64(time.Since(start)/time.Second) {
				t.Errorf("the witness got %d requests in %v", sent, time.Since(start))
			}
			r.witnesses[0].heal()
			r.caughtUp(0)
		})
	}
}

func TestRetriesCountAgainstTheBudget(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"server error", "shifting size"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.configure = func(c *Config) { c.WitnessBudgets = map[string]int{"w0": 24} }
			requests := r.witnesses[0].counted(badWitnesses(r.witnesses[0], r.witnesses[1], nil)[name])
			r.start()
			in := r.newInstall()
			for range 5 {
				in.anchor(1)
			}
			r.eventually("the budget is used", func() bool { return requests.Load() >= 2 })
			if requests.Load() != 2 || r.log.witnesses.Interval() != 0 {
				t.Errorf("the witness got %d requests, and the interval is %v", requests.Load(), r.log.witnesses.Interval())
			}
		})
	}
}

func TestRationedWitnessCatchesUpOnTheLatestCheckpoint(t *testing.T) {
	r := newRig(t)
	r.start()
	in := r.newInstall()
	in.anchor(1)
	r.configure = func(c *Config) { c.WitnessBudgets = map[string]int{"w0": 86400} }
	check(t, r.stop())
	requests := r.witnesses[0].counted(r.witnesses[0].real)
	start := time.Now()
	r.start() // which costs a 409, since the new process does not know the witness's size
	for range 10 {
		in.anchor(1)
	}
	r.caughtUp(0)
	sent := requests.Load()
	if sent > 2+int64(time.Since(start)/time.Second) {
		t.Errorf("the witness got %d requests in %v", sent, time.Since(start))
	}
	r.audit()
}

func TestPacesThatCannotWork(t *testing.T) {
	r := newRig(t) // three of four
	for _, c := range []struct {
		cfg  Config
		want string // the error, or else the interval
	}{
		{Config{CheckpointInterval: 6 * time.Second}, "must be from 0 to 5s"},
		{Config{CheckpointInterval: -1}, "must be from 0 to 5s"},
		{Config{WitnessBudget: -1}, "cannot be negative"},
		{Config{WitnessBudgets: map[string]int{"w0": -1}}, "cannot be negative"},
		{Config{WitnessBudgets: map[string]int{"w0.example": 24}}, "no such witness"},
		{Config{WitnessBudget: 17279}, "need at least 17280 each"},
		{Config{WitnessBudgets: map[string]int{"w0": 24, "w3": 48}}, "such as w3 with 48 requests a day"},
		{Config{WitnessBudget: 17280}, "interval 5s"},
		{Config{WitnessBudget: 86400, CheckpointInterval: 3 * time.Second}, "interval 3s"},
		{Config{WitnessBudget: 86400, WitnessBudgets: map[string]int{"w0": 24, "w1": 43200}}, "interval 2s"},
		{Config{WitnessBudget: 24, WitnessBudgets: map[string]int{"w1": 0, "w2": 0, "w3": 0}}, "interval 0s"},
	} {
		c.cfg.Signer = r.signer
		c.cfg.Policy = r.policy
		l, err := Open(r.dir, c.cfg)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint("interval ", l.witnesses.Interval())
			check(t, l.Close())
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
