package log

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func answering(status int, body string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		io.WriteString(w, body)
	})
}

// hangingUntil answers nothing until release is closed.
func hangingUntil(release <-chan struct{}) http.Handler {
	return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		select {
		case <-r.Context().Done():
		case <-release:
		}
		panic(http.ErrAbortHandler)
	})
}

// badWitnesses are the ways in which w can misbehave. Those that hang do so until release is closed.
func badWitnesses(w, other *testWitness, release <-chan struct{}) map[string]http.Handler {
	var size atomic.Int64
	return map[string]http.Handler{
		"down":    down,
		"hanging": hangingUntil(release),
		"slow": http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			answer := httptest.NewRecorder()
			w.real.ServeHTTP(answer, r)
			<-release
			answering(answer.Code, answer.Body.String()).ServeHTTP(rw, r)
		}),
		"garbage":       answering(200, "\x00\xff— w0.example AAAA\n\n\x1b[2J"),
		"empty":         answering(200, ""),
		"another's key": other.real,
		"redirect":      http.RedirectHandler(other.URL+"/add-checkpoint", http.StatusTemporaryRedirect),
		"endless": http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
			for range 1 << 10 {
				if _, err := rw.Write(bytes.Repeat([]byte("x"), 1<<16)); err != nil {
					return
				}
			}
		}),
		"huge size":    answering(409, "9000000000000000000\n"),
		"no size":      answering(409, "soon"),
		"false fork":   answering(422, "inconsistent"),
		"unknown log":  answering(404, ""),
		"server error": answering(500, "oops"),
		"shifting size": http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			answering(409, fmt.Sprintln(size.Add(1)%3)).ServeHTTP(rw, r)
		}),
	}
}

// caughtUp waits until w holds every leaf that has a receipt.
func (r *rig) caughtUp(w int) {
	r.t.Helper()
	size := must(r.client.Checkpoint(r.t.Context())).Size
	r.eventually("the witness catches up", func() bool {
		held, err := r.client.WitnessCheckpoint(r.t.Context(), r.policy.Witnesses[w])
		return err == nil && held.Size >= size
	})
}

func TestOneBadWitnessIsNotNoticed(t *testing.T) {
	t.Parallel()
	for name := range badWitnesses(&testWitness{}, &testWitness{swappable: newSwappable(t)}, nil) {
		t.Run(name, func(t *testing.T) {
			r := startRig(t)
			release := make(chan struct{})
			free := sync.OnceFunc(func() { close(release) })
			defer free()
			r.witnesses[0].set(badWitnesses(r.witnesses[0], r.witnesses[1], release)[name])
			in := r.newInstall()
			for range 3 {
				for _, c := range must(in.anchor(1).Receipt.Verify(r.policy)).Cosignatures {
					if c.Witness.Name == "w0" {
						t.Error("the receipt has the bad witness's cosignature")
					}
				}
			}
			r.restart() // one witness's bare claim must not keep a log from starting
			in.anchor(1)
			if strings.Contains(r.output.String(), "\x1b") {
				t.Error("a witness's bytes reached the output raw")
			}

			r.witnesses[0].heal()
			free()
			r.caughtUp(0)
			r.audit()
		})
	}
}

// Tessera's own client can crash on this: two witnesses that are behind by different amounts.
func TestWitnessesBehindCatchUpTogether(t *testing.T) {
	r := newRig(t)
	r.setPolicy(2, r.witnesses...)
	r.start()
	for _, w := range r.witnesses[:2] {
		r.crowd(300)
		w.set(down)
	}
	r.crowd(3)
	check(t, r.stop())
	r.witnesses[0].heal()
	r.witnesses[1].heal()
	r.start()
	r.caughtUp(0)
	r.caughtUp(1)
	r.audit()
}

func TestNoQuorum(t *testing.T) {
	r := startRig(t)
	quiet, busy := r.newInstall(), r.newInstall()
	quiet.anchor(1)
	r.settled()
	published := r.request("GET", "/checkpoint", nil).body
	release := make(chan struct{})
	free := sync.OnceFunc(func() { close(release) })
	defer free()
	r.witnesses[0].set(hangingUntil(release))
	r.witnesses[1].set(answering(409, "9000000\n"))

	_, err := busy.try(1)
	wantProblem(t, err, 503, "no-quorum")
	stored := must(r.log.tree.IntegratedSize(t.Context()))
	for range 200 {
		_, err := r.newInstall().try(1)
		wantProblem(t, err, 503, "no-quorum")
	}
	r.log.state.mu.Lock()
	held := len(r.log.state.writes)
	r.log.state.mu.Unlock()
	if now := must(r.log.tree.IntegratedSize(t.Context())); held != 1 || now != stored {
		t.Errorf("without a quorum it holds %d statements, and storage grew from %d to %d", held, stored, now)
	}
	if now := r.request("GET", "/checkpoint", nil).body; !bytes.Equal(now, published) {
		t.Errorf("it published without a quorum:\n%s", now)
	}
	if r.log.Ready() == nil || !strings.Contains(r.output.String(), "w0: no answer yet; w1: it claims to hold another tree") {
		t.Error("it does not say what it waits for")
	}
	if _, answer, err := r.client.Lookup(t.Context(), quiet.id()); err != nil || answer.Statement == nil {
		t.Errorf("an earlier statement cannot be looked up: %v", err)
	}

	r.witnesses[1].heal()
	r.audit()
}

func TestFirstStartWaitsForWitnesses(t *testing.T) {
	r := newRig(t)
	r.witnesses[0].set(down)
	r.witnesses[1].set(down)
	check(t, r.launch())
	r.eventually("it says so", func() bool { return strings.Contains(r.output.String(), "waiting for a quorum") })
	_, err := r.newInstall().try(1)
	wantProblem(t, err, 503, "no-quorum")
	if got := r.request("GET", "/checkpoint", nil).status; got != 503 {
		t.Errorf("the checkpoint gets HTTP %d", got)
	}
	r.witnesses[0].heal()
	r.audit()
}

// The witnesses then hold a tree that was never published, as after a crash.
func TestStopWithoutQuorum(t *testing.T) {
	r := startRig(t)
	r.settled()
	r.witnesses[0].set(down)
	r.witnesses[1].set(down)
	_, err := r.newInstall().try(1)
	wantProblem(t, err, 503, "no-quorum")
	check(t, r.stop())
	r.witnesses[0].heal()
	r.start()
	r.audit()
}
