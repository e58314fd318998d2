package monitor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/witness/internal/testlog"
)

const origin = "log.example/test"

// A rig is a monitor's folder and the log that it watches.
type rig struct {
	*testing.T
	log *testlog.Log
	a   *testlog.Install
	dir string
	cfg Config
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, log: testlog.New(t, origin), dir: t.TempDir()}
	r.a = r.log.Honest()
	r.cfg = Config{Policy: testlog.Policy(r.log), gracePeriod: 50 * time.Millisecond, Interval: time.Millisecond}
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) open() *Monitor {
	r.Helper()
	m, err := Open(r.dir, r.cfg)
	r.check(err)
	return m
}

// expect runs a new monitor once, so every test also crosses restarts.
func (r *rig) expect(reasons ...string) *Report {
	r.Helper()
	m := r.open()
	report := m.Once(r.Context())
	r.check(m.Close())
	var got []string
	for _, f := range report.Findings {
		got = append(got, f.Reason)
	}
	if !slices.Equal(got, reasons) || report.OK != (len(reasons) == 0) {
		r.Fatalf("got %+v, want %q", report, reasons)
	}
	return report
}

func (r *rig) path(kind string, name ...string) string {
	return filepath.Join(append([]string{r.dir, kind, originHash(origin)}, name...)...)
}

func (r *rig) mirror(*policy.Log) (registry.Source, error) {
	return registry.Folder(r.path("mirror")), nil
}

func (r *rig) evidence(f Finding) *Evidence {
	r.Helper()
	file, err := os.ReadFile(f.Evidence)
	r.check(err)
	e, err := ParseEvidence(file)
	r.check(err)
	return e
}

func (r *rig) expectProof(report *Report) {
	r.Helper()
	f := report.Findings[0]
	proved, err := r.evidence(f).Verify(r.Context(), r.cfg.Policy, r.mirror)
	if err != nil || proved.Reason != f.Reason || proved.Log != origin || !f.Wrong() {
		r.Fatalf("the evidence of %+v gives %+v, %v", f, proved, err)
	}
}

// expectMirror demands the log's own bytes, and no file more or less than its checkpoint needs.
func (r *rig) expectMirror() {
	r.Helper()
	want := 1
	for level, n := 0, r.log.Size(); n > 0; level, n = level+1, n/256 {
		want += int((n + 255) / 256)
		if level == 0 {
			want += int((n + 255) / 256)
		}
	}
	root := os.DirFS(r.path("mirror"))
	r.check(fs.WalkDir(root, ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			want--
			if data, _ := fs.ReadFile(root, name); len(data) == 0 || !bytes.Equal(data, r.log.Get("/"+name)) {
				r.Errorf("%s differs from the log's", name)
			}
		}
		return err
	}))
	if want != 0 {
		r.Fatalf("at size %d, the mirror has %d files too few", r.log.Size(), want)
	}
}

func (r *rig) grow(n int) {
	r.log.Pad(n)
	r.log.Publish()
}

func TestHonestLogIsMirrored(t *testing.T) {
	r := newRig(t)
	for _, size := range []uint64{20, 21, 255, 256, 257, 512, 1500, 65536, 65537, 66000} {
		if size > 1500 && testing.Short() {
			break
		}
		if size > r.log.Size()+1 {
			r.log.Accept(r.a.Next(2))
		}
		r.grow(int(size - r.log.Size() - 1))
		r.log.ServeAsWitness(r.log.Checkpoint())
		if log := r.expect().Logs[0]; log.Checked != size || log.Size != size || len(log.NotCompared) != 0 {
			t.Fatalf("at size %d: %+v", size, log)
		}
		r.expectMirror()
	}
}

func TestLiesAreProved(t *testing.T) {
	for _, lie := range testlog.Lies {
		t.Run(lie.Name, func(t *testing.T) {
			r := newRig(t)
			r.expect()
			lie.Tell(r.log, r.a)
			r.log.Serve(r.log.Checkpoint())
			r.expectProof(r.expect(lie.Reason))

			r.log.Pad(600)
			r.log.Serve(r.log.Checkpoint())
			r.expectProof(r.expect(lie.Reason))
			r.expectMirror()

			r.log.Filter(func(string, []byte) []byte { return nil })
			r.expect(lie.Reason, "unreachable")
		})
	}
}

// forkOf shares 100 leaves with the rig's log. Both then get leaves of their own.
func (r *rig) forkOf(ours, theirs int) *testlog.Log {
	other := testlog.New(r, origin)
	r.log.Become(testlog.New(r, origin))
	for _, l := range []*testlog.Log{r.log, other} {
		l.Pad(100)
	}
	r.grow(ours)
	other.Add([]byte("the other history"))
	other.Pad(theirs - 1)
	other.Publish()
	return other
}

func TestForks(t *testing.T) {
	for _, theirs := range []int{1, 155, 400, 401, 2000} {
		t.Run(fmt.Sprint("by the log at ", theirs), func(t *testing.T) {
			r := newRig(t)
			other := r.forkOf(400, theirs)
			r.expect()
			kept, _ := os.ReadFile(r.path("mirror", "checkpoint"))
			r.log.Become(other)
			r.log.Serve(other.Checkpoint())
			// Withholding the new leaves must not turn a fork into an outage.
			r.log.Filter(func(path string, body []byte) []byte {
				if strings.Contains(path, "entries") {
					return nil
				}
				return body
			})
			r.expectProof(r.expect("fork", "behind"))
			if now, _ := os.ReadFile(r.path("mirror", "checkpoint")); !bytes.Equal(now, kept) {
				t.Fatal("the mirror left its history")
			}
		})
		t.Run(fmt.Sprint("shown by a witness at ", theirs), func(t *testing.T) {
			r := newRig(t)
			other := r.forkOf(400, theirs)
			r.log.ServeAsWitness(other.Checkpoint())
			if theirs > 400 {
				// Nothing can be proved until the log is as long, by when the witness is further still.
				r.expect("behind")
				r.log.ServeAsWitness(nil)
				r.grow(theirs)
			}
			r.expectProof(r.expect("fork"))
			r.log.ServeAsWitness(nil)
			r.expect("fork")
		})
	}
	t.Run("an empty tree with a root", func(t *testing.T) {
		r := newRig(t)
		r.log.Serve(r.log.Sign(policy.Head{Origin: origin}.Text()))
		r.expectProof(r.expect("fork", "behind"))
	})
	t.Run("after the state is lost", func(t *testing.T) {
		r := newRig(t)
		other := r.forkOf(10, 20)
		r.expect()
		r.check(os.RemoveAll(r.path("state")))
		r.log.Become(other)
		r.log.Serve(other.Checkpoint())
		r.expectProof(r.expect("fork"))
	})
}

func withhold(suffix string) func(string, []byte) []byte {
	return func(path string, body []byte) []byte {
		if strings.Contains(path, suffix) {
			return nil
		}
		return body
	}
}

func TestForkAfterAnInterruptedReplay(t *testing.T) {
	for _, theirs := range []int{500, 4000} {
		t.Run(fmt.Sprint(theirs), func(t *testing.T) {
			r := newRig(t)
			other := r.forkOf(3000, theirs)
			r.log.Filter(withhold("entries/009"))
			if log := r.expect("unreachable").Logs[0]; log.Checked != 2048 {
				t.Fatalf("checked %d leaves", log.Checked)
			}
			if _, err := os.Stat(r.path("mirror", "checkpoint")); err == nil {
				t.Fatal("the mirror has a checkpoint that its tiles do not reach")
			}
			r.log.Become(other)
			r.log.Serve(other.Checkpoint())
			r.log.Filter(nil)
			r.expectProof(r.expect("fork", "behind"))
		})
	}
}

func TestLongReplayCommitsInSlices(t *testing.T) {
	r := newRig(t)
	r.cfg.commitInterval = time.Nanosecond
	r.grow(9000)
	committed := false
	r.cfg.Progress = func(string, uint64, uint64) {
		_, err := os.Stat(r.path("state", "state.json"))
		committed = committed || err == nil
	}
	r.expect()
	r.expectMirror()
	if !committed {
		t.Fatal("nothing was committed before the end")
	}
}

func TestRollback(t *testing.T) {
	r := newRig(t)
	old := r.log.Checkpoint()
	r.grow(5)
	r.expect()

	stale := 2
	r.log.Filter(func(path string, body []byte) []byte {
		if path == "/checkpoint" && stale > 0 {
			stale--
			return old
		}
		return body
	})
	r.cfg.gracePeriod = 10 * time.Second
	r.expect()

	r.cfg.gracePeriod = time.Second
	r.log.Serve(old)
	f := r.expect("rollback").Findings[0]
	if _, err := r.evidence(f).Verify(t.Context(), r.cfg.Policy, nil); !errors.Is(err, ErrUnproved) || !f.Wrong() {
		t.Fatalf("an order of serving is no proof, but got %v", err)
	}
	r.log.Serve(r.log.Checkpoint())
	r.expect()
}

func TestWitnessAheadOfTheLog(t *testing.T) {
	r := newRig(t)
	r.log.Pad(3)
	ahead := r.log.Checkpoint()
	r.log.ServeAsWitness(ahead)
	r.expect("behind")

	reads := 0
	r.log.Filter(func(path string, body []byte) []byte {
		if path == "/checkpoint" {
			if reads++; reads > minReads {
				return ahead
			}
		}
		return body
	})
	r.cfg.gracePeriod = 10 * time.Second
	r.expect()
}

func TestUnsignedBytesAccuseNobody(t *testing.T) {
	flip := func(body []byte) []byte { body[len(body)-9] ^= 1; return body }
	for name, c := range map[string]struct {
		path, reason string
		damage       func([]byte) []byte
	}{
		"wrong bundle":     {"/tile/entries/001", "untrusted", flip},
		"short bundle":     {"/tile/entries/001", "untrusted", func(b []byte) []byte { return b[:len(b)-1] }},
		"missing bundle":   {"/tile/entries/001", "unreachable", func([]byte) []byte { return nil }},
		"wrong tiles":      {"/tile/1/", "untrusted", func(b []byte) []byte { return make([]byte, len(b)) }},
		"short tile":       {"/tile/1/", "untrusted", func(b []byte) []byte { return b[:40] }},
		"oversized tile":   {"/tile/1/", "untrusted", func([]byte) []byte { return make([]byte, 1<<20) }},
		"wrong checkpoint": {"/checkpoint", "untrusted", func(b []byte) []byte { return bytes.Replace(b, []byte("\n2"), []byte("\n1"), 1) }},
		"a web page":       {"/checkpoint", "untrusted", func([]byte) []byte { return []byte("<html>") }},
		"no quorum":        {"/checkpoint", "untrusted", func(b []byte) []byte { return b[:bytes.LastIndex(b, []byte("— w"))] }},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.grow(256 - int(r.log.Size()) - 1)
			r.expect()
			r.grow(2000)
			r.log.ServeAsWitness([]byte("garbage"))
			r.log.Filter(func(path string, body []byte) []byte {
				if strings.HasPrefix(path, c.path) && body != nil {
					return c.damage(body)
				}
				return body
			})
			if r.expect(c.reason).Findings[0].Wrong() {
				t.Fatal("that is an accusation")
			}
			r.log.Filter(nil)
			if len(r.expect().Logs[0].NotCompared) != 1 {
				t.Fatal("the witness counts as compared")
			}
			r.expectMirror()
		})
	}
}

func TestStalled(t *testing.T) {
	r := newRig(t)
	r.log.Become(testlog.New(t, origin))
	r.log.Serve(r.log.Checkpoint())
	r.expect("stalled") // no epoch
	r.log.Age = time.Hour
	r.grow(1)
	r.expect("stalled")
	r.log.Age = 0
	r.log.Serve(r.log.Checkpoint())
	r.expect("stalled") // a fresh checkpoint over an old epoch
	r.log.Age = 6 * time.Minute
	r.log.Add(r.log.Epoch())
	r.log.Age = time.Minute
	r.log.Serve(r.log.Checkpoint())
	r.expect() // as idle as an honest log gets
	r.log.Age = -time.Hour
	r.log.Serve(r.log.Checkpoint())
	r.expect("untrusted")
}

func TestEveryLogIsCovered(t *testing.T) {
	r := newRig(t)
	second := testlog.New(t, "second.example")
	a := second.Honest()
	r.cfg.Policy = testlog.Policy(r.log, second)
	r.expect()
	testlog.Lies[0].Tell(second, a)
	second.Serve(second.Checkpoint())
	if f := r.expect("wrong-epoch").Findings[0]; f.Log != second.Origin {
		t.Fatalf("accused %s", f.Log)
	}
}

func TestDamagedFolder(t *testing.T) {
	cut := func(path string) error { return os.Truncate(path, 50) }
	for name, c := range map[string]struct {
		path    []string
		damage  func(string) error
		refetch bool
	}{
		"no snapshot":  {[]string{"state", "replay"}, os.RemoveAll, false},
		"cut snapshot": {[]string{"state", "replay", "snapshot"}, cut, false},
		"cut roots":    {[]string{"state", "replay", "roots"}, cut, false},
		"no state":     {[]string{"state", "state.json"}, os.Remove, true},
		"no mirror":    {[]string{"mirror"}, os.RemoveAll, true},
		"cut bundle":   {[]string{"mirror", "tile", "entries", "002.p", "88"}, cut, true},
		"cut tile":     {[]string{"mirror", "tile", "1", "000.p", "2"}, cut, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.grow(599 - int(r.log.Size()))
			r.expect()
			r.check(c.damage(r.path(c.path[0], c.path[1:]...)))
			if !c.refetch {
				r.log.Filter(withhold("entries/000"))
			}
			r.grow(10)
			r.expect()
			r.expectMirror()
		})
	}
}

func TestDamagedStateIsRefused(t *testing.T) {
	r := newRig(t)
	r.expect()
	path := r.path("state", "state.json")
	good, _ := os.ReadFile(path)
	for _, bad := range [][]byte{
		good[:100],
		bytes.Replace(good, []byte("monitor/v1"), []byte("monitor/v2"), 1),
		bytes.Replace(good, fmt.Appendf(nil, `\n%d\n`, r.log.Size()), []byte(`\n9\n`), 1),
		bytes.Replace(good, []byte(`"tile/`), []byte(`"../`), 1),
	} {
		r.check(os.WriteFile(path, bad, 0o600))
		if _, err := Open(r.dir, r.cfg); err == nil || !strings.Contains(err.Error(), path) {
			t.Fatalf("got %v for\n%s", err, bad)
		}
	}
}

// Each write is made to fail by a folder in the file's place.
func TestFailedWritesLoseNothing(t *testing.T) {
	for _, name := range [][]string{
		{"mirror", "tile", "entries", "001"}, {"mirror", "tile", "1", "000.p", "2"}, {"evidence", "wrong-epoch.json"}, {"mirror", "checkpoint"},
	} {
		t.Run(filepath.Join(name...), func(t *testing.T) {
			r := newRig(t)
			testlog.Lies[0].Tell(r.log, r.a)
			r.grow(600)
			obstacle := r.path(name[0], name[1:]...)
			r.check(os.MkdirAll(filepath.Join(obstacle, "x"), 0o700))
			r.expect("wrong-epoch", "storage")
			r.check(os.RemoveAll(obstacle))
			r.check(os.WriteFile(r.path("mirror", ".checkpoint.tmp1"), nil, 0o600)) // as a crash leaves
			r.expectProof(r.expect("wrong-epoch"))
			r.expectMirror()
		})
	}
}

func TestOneMonitorPerFolder(t *testing.T) {
	r := newRig(t)
	m := r.open()
	defer m.Close()
	if _, err := Open(r.dir, r.cfg); !errors.Is(err, durable.ErrLocked) {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if m.Ready() == nil || m.Once(ctx).OK {
		t.Fatal("healthy without having read the log")
	}
}
