package log

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/log/internal/logdir"
	"github.com/anchorlog/anchorlog/log/internal/storage/folder"
)

// wantRefusal starts a log that has lost history, and checks that it stops with
// the cause, having signed no tree but those it signed before.
func (r *rig) wantRefusal(cause string) {
	r.t.Helper()
	before := len(r.signer.signed())
	err := r.launch()
	if err == nil {
		err = r.wait()
	}
	r.wantLost(err, cause, before)
}

func (r *rig) wantLost(err error, cause string, signedBefore int) {
	r.t.Helper()
	if !errors.Is(err, ErrLostHistory) || !strings.Contains(err.Error(), cause) {
		r.t.Fatalf("got %v, want lost history with %q", err, cause)
	}
	for _, head := range r.signer.signed()[signedBefore:] {
		if head.Size > 0 { // the empty tree is part of every history
			r.t.Errorf("it signed a tree of %d", head.Size)
		}
	}
}

// settled waits until the log has nothing more to sign.
func (r *rig) settled() {
	r.t.Helper()
	r.eventually("the log is idle", func() bool {
		s := r.log.state
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.registry.Uncommitted() == 0 && isClosed(s.epoch.done) && s.epoch.checkpoint != nil
	})
}

func TestSecondLogOnOneFolder(t *testing.T) {
	r := startRig(t)
	r.crowd(3)
	_, err := Open(r.dir, Config{Signer: r.signer, Policy: r.policy})
	if !errors.Is(err, durable.ErrLocked) || !strings.Contains(err.Error(), "in use") {
		t.Fatalf("got %v", err)
	}
	r.audit()
}

func TestOpenNeverCreatesALog(t *testing.T) {
	r := newRig(t)
	empty := t.TempDir()
	if _, err := Open(empty, Config{Signer: r.signer, Policy: r.policy}); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("got %v", err)
	}
	if files := must(os.ReadDir(empty)); len(files) > 0 {
		t.Errorf("it left %v", files)
	}
}

// Each case loses some of a stopped log. Putting it back must bring the log back whole.
func TestLostHistoryAtStart(t *testing.T) {
	type backups struct{ state, tiles, all func() }
	remove := func(r *rig, elem ...string) { check(r.t, os.RemoveAll(r.path(elem...))) }
	changeLastBundle := func(r *rig, change func([]byte) []byte) {
		path := r.path(logdir.TilesDir, layout.EntriesPath(0, uint8(must(folder.ReadTreeState(r.path(logdir.TilesDir))).Size)))
		check(r.t, os.WriteFile(path, change(must(os.ReadFile(path))), 0o644))
	}
	for name, c := range map[string]struct {
		lose  func(*rig, backups)
		cause string
	}{
		"no state":   {func(r *rig, _ backups) { remove(r, logdir.TilesDir, ".state") }, "Tessera's state"},
		"no tiles":   {func(r *rig, _ backups) { remove(r, logdir.TilesDir) }, "Tessera's state"},
		"old state":  {func(_ *rig, old backups) { old.state() }, "storage has only"},
		"old tiles":  {func(_ *rig, old backups) { old.tiles() }, "the snapshot"},
		"old backup": {func(_ *rig, old backups) { old.all() }, "that the witness"},
		"old state and no snapshot": {func(r *rig, old backups) {
			old.state()
			remove(r, logdir.DerivedDir)
		}, "the last checkpoint"},
		"old backup without its checkpoint": {func(r *rig, old backups) {
			old.all()
			remove(r, logdir.TilesDir, "checkpoint")
		}, "that the witness"},
		"no hashes": {func(r *rig, _ backups) { remove(r, logdir.TilesDir, "tile", "0") }, "cannot show them"},
		"no leaves": {func(r *rig, _ backups) { remove(r, logdir.TilesDir, "tile", "entries") }, "tile/entries/000.p"},
		"bytes after the last leaf": {func(r *rig, _ backups) {
			changeLastBundle(r, func(b []byte) []byte { return append(b, 0) })
		}, "bytes after its last entry"},
		"a changed leaf and no snapshot": {func(r *rig, _ backups) {
			changeLastBundle(r, func(b []byte) []byte { b[len(b)-2] ^= 1; return b })
			remove(r, logdir.DerivedDir)
		}, "does not hold the leaves"},
		"a new log under the old key": {func(r *rig, _ backups) {
			remove(r)
			check(r.t, Init(r.t.Context(), r.dir, Settings{Origin: testOrigin, URL: r.front.URL}))
		}, "that the witness"},
		"old backup, and witnesses that show no checkpoint": {func(r *rig, old backups) {
			old.all()
			for _, w := range r.witnesses {
				w.set(http.HandlerFunc(func(rw http.ResponseWriter, req *http.Request) {
					if req.Method == http.MethodGet {
						http.NotFound(rw, req)
						return
					}
					w.real.ServeHTTP(rw, req)
				}))
			}
		}, "too many witnesses"},
	} {
		t.Run(name, func(t *testing.T) {
			r := startRig(t)
			r.crowd(3)
			check(t, r.stop())
			old := backups{r.backUp(logdir.TilesDir, ".state"), r.backUp(logdir.TilesDir), r.backUp()}
			r.start()
			r.crowd(3)
			check(t, r.stop())
			putBack := r.backUp()

			c.lose(r, old)
			r.wantRefusal(c.cause)

			putBack()
			r.start()
			r.audit()
		})
	}
}

// One witness that remembers is enough, even if a quorum of new ones would cosign the fork.
func TestOneWitnessExposesARestoredBackup(t *testing.T) {
	r := startRig(t)
	check(t, r.stop())
	restore := r.backUp()
	r.start()
	r.crowd(3)
	r.eventually("the first witness has it all", func() bool {
		return r.log.witnesses.Status(r.policy.Witnesses[0]).Cosigned > r.receipts[0].Index
	})
	check(t, r.stop())
	restore()
	r.setPolicy(3, r.witnesses[0], r.addWitness(false, false), r.addWitness(false, false), r.addWitness(false, false))
	r.wantRefusal("the witness w0")
}

func TestLostHistoryWhileRunning(t *testing.T) {
	for name, cause := range map[string]string{"gone": "Tessera's state is gone", "old": "and now has"} {
		t.Run(name, func(t *testing.T) {
			r := startRig(t)
			path := folder.TreeStatePath(r.path(logdir.TilesDir))
			old := must(os.ReadFile(path))
			r.crowd(3)
			r.settled()
			good, signed := must(os.ReadFile(path)), len(r.signer.signed())
			if name == "gone" {
				check(t, os.Remove(path))
			} else {
				check(t, durable.WriteFile(path, old, 0o644))
			}
			if _, err := r.newInstall().try(1); err == nil {
				t.Fatal("a statement got a receipt")
			}
			err := r.wait()
			if name == "old" && strings.Contains(fmt.Sprint(err), "storage has only") {
				cause = "storage has only" // Tessera's publisher saw it before the sequencer did
			}
			r.wantLost(err, cause, signed)

			check(t, os.WriteFile(path, good, 0o644))
			r.start()
			r.audit()
		})
	}
}

// Tessera goes by the checkpoint file's time, so a step of the clock shows as a step of that.
func TestClockSteps(t *testing.T) {
	r := startRig(t)
	in := r.newInstall()
	for _, step := range []time.Duration{24 * time.Hour, -24 * time.Hour} {
		r.settled()
		then := time.Now().Add(step)
		check(t, os.Chtimes(r.path(logdir.TilesDir, "checkpoint"), then, then))
		in.anchor(1)
	}
	if !strings.Contains(r.output.String(), "the clock stepped back") {
		t.Error("the step was not logged")
	}
	check(t, r.stop())
	future := time.Now().Add(24 * time.Hour)
	check(t, os.Chtimes(r.path(logdir.TilesDir, "checkpoint"), future, future))
	r.start()
	r.audit()
}
