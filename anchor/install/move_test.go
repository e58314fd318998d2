package install

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/policyfile"
	"github.com/anchorlog/anchorlog/internal/source"
	"github.com/anchorlog/anchorlog/log"
	"github.com/anchorlog/anchorlog/log/devlog"
)

// A mortalLog is a log that a test will end. Once it is retired, it is its own archive.
type mortalLog struct {
	*devlog.Server
	t   *testing.T
	dir string
}

func newMortalLog(t *testing.T) *mortalLog {
	dir := t.TempDir()
	server, err := devlog.Start(dir)
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	return &mortalLog{Server: server, t: t, dir: filepath.Join(dir, "log")}
}

// newHome returns an install that has anchored each record in a statement of its own.
func (l *mortalLog) newHome(opts InitOptions, records ...string) *fixture {
	f := &fixture{t: l.t, Install: &Install{home: l.t.TempDir()}}
	f.init(l.Policy, opts)
	for i, record := range records {
		f.record(record)
		f.submit(uint64(i + 1))
	}
	return f
}

// end retires the log, and returns the history in which next follows before.
func (l *mortalLog) end(before, next *policy.Policy) *policy.Policy {
	_, err := log.Retire(l.t.Context(), l.dir)
	must(l.t, err)
	succession, err := policyfile.Succeed(l.t.Context(), policyfile.Change{Old: before, New: next, Mirrors: []string{l.dir}})
	must(l.t, err)
	return succession.History
}

func (l *mortalLog) origin() string { return l.Policy.Logs[0].Origin }

// under returns a copy of the home that has taken a policy, for one test.
func (f *fixture) under(t *testing.T, p *policy.Policy) *fixture {
	copied := (&fixture{f.Install, t}).clone()
	copied.init(p, InitOptions{})
	return copied
}

// inLiveLog returns the install's latest statement in the shared log, or nil.
func (f *fixture) inLiveLog() *anchor.Statement {
	f.t.Helper()
	answer, err := f.askLog(f.t.Context(), f.policy.Log(theLog.Policy.Logs[0].Origin), f.ID(), client.Options{})
	must(f.t, err)
	return answer.Statement
}

func (f *fixture) passesAudit() *audit.Report {
	f.t.Helper()
	r, err := audit.Audit(f.t.Context(), f.home, []anchor.ID{f.ID()}, audit.Options{Policy: f.policy})
	must(f.t, err)
	if !r.OK || r.Unanchored > 0 {
		f.t.Fatalf("%d records are not anchored, and the findings are %+v", r.Unanchored, r.Findings)
	}
	return r
}

func warnsOf(s *Status, reason string) bool {
	return slices.ContainsFunc(s.Warnings, func(f *oatr.Fault) bool { return f.Reason == reason })
}

func TestMove(t *testing.T) {
	t.Parallel()
	old := newMortalLog(t)
	homes := map[string]*fixture{}
	for _, name := range []string{"honest", "tampered", "key only", "closing", "at anchor", "closed", "away", "watched"} {
		homes[name] = old.newHome(InitOptions{}, "a", "b")
	}
	private := old.newHome(InitOptions{Private: true}, "a")
	unsent := old.newHome(InitOptions{})
	backupOfClosed := homes["closed"].clone()
	_, err := homes["closed"].Close(t.Context(), client.Options{})
	must(t, err)
	restored := old.newHome(InitOptions{}, "a")
	backup := restored.clone()
	restored.record("b")
	restored.submit(2)
	history := old.end(old.Policy, theLog.Policy)
	archiveAway := awayFrom(old.URL).options()

	run := func(name string, test func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
	run("with nothing new", func(t *testing.T) {
		f := homes["honest"].under(t, history)
		last, err := f.state.ReadReceipt(f.ID(), history)
		must(t, err)
		for _, opts := range []*client.Options{nil, {}} {
			s, err := f.Status(t.Context(), opts)
			must(t, err)
			if !s.LogEnded || s.Log != old.origin() || s.Anchored != 2 || len(s.Warnings) > 0 || opts != nil && s.Time.IsZero() {
				t.Fatalf("%+v", s)
			}
		}
		if s := f.submit(2); s.MovedFrom != old.origin() || s.LogEnded || s.Added != 0 || len(s.Warnings) > 0 {
			t.Fatalf("%+v", s)
		}
		kept, err := f.state.LastReceipt(f.ID(), history, history.Log(old.origin()))
		must(t, err)
		if kept.Index != last.Index {
			t.Error("the last receipt from the ended log is lost")
		}
		f.record("c")
		if s := f.submit(3); s.MovedFrom != "" {
			t.Fatalf("%+v", s)
		}
		f.passesAudit()

		// A backup from before the move finds the new series, and is held against that.
		late := homes["honest"].under(t, history)
		late.submitFails("truncated")
	})
	run("never of a chain that was changed", func(t *testing.T) {
		for _, forgets := range []bool{false, true} {
			f := homes["tampered"].under(t, history)
			lines := strings.SplitAfter(f.read(oatr.ChainFile), "\n")
			if forgets {
				f.loseAllButTheKey()
				f.init(history, InitOptions{})
			}
			for reason, chain := range map[string]string{"truncated": lines[0], "rewritten": lines[1] + lines[0] + lines[1]} {
				f.setChain(chain)
				f.submitFails(reason)
				_, closeErr := f.Close(t.Context(), archiveAway)
				_, statusErr := f.Status(t.Context(), &client.Options{})
				if reasonOf(closeErr) != reason || reasonOf(statusErr) != reason || f.inLiveLog() != nil {
					t.Fatalf("want %s: %v, %v", reason, closeErr, statusErr)
				}
			}
		}
	})
	run("with only the key, once the archive answers", func(t *testing.T) {
		f := homes["key only"].under(t, history)
		f.loseAllButTheKey()
		f.init(history, InitOptions{})
		if _, err := f.Submit(t.Context(), archiveAway); !errors.Is(err, client.ErrUnreachable) || f.inLiveLog() != nil {
			t.Fatal(err)
		}
		if s := f.submit(2); s.MovedFrom != old.origin() {
			t.Fatalf("%+v", s)
		}
	})
	run("while the archive is away", func(t *testing.T) {
		f := homes["away"].under(t, history)
		s, err := f.Submit(t.Context(), archiveAway)
		must(t, err)
		if s.MovedFrom != old.origin() || !warnsOf(s, "archive-away") {
			t.Fatalf("%+v", s)
		}
		f.passesAudit()
	})
	run("of a backup, which the final lookup finds out", func(t *testing.T) {
		backup.under(t, history).submitFails("truncated")
		f := backup.under(t, history)
		_, err := f.Submit(t.Context(), archiveAway)
		must(t, err)
		must(t, f.keepFinalLookups(t.Context(), client.Options{}, history.Log(old.origin())))
		f.submitFails("truncated")
		f.record("other")
		f.submitFails("rewritten")
	})
	run("by a close", func(t *testing.T) {
		f := homes["closing"].under(t, history)
		f.record("c")
		s, err := f.Close(t.Context(), client.Options{})
		must(t, err)
		if !s.Closed || s.Added != 1 || s.MovedFrom == "" || !f.passesAudit().Closed {
			t.Fatalf("%+v", s)
		}
	})
	run("by a close at the anchor", func(t *testing.T) {
		f := homes["at anchor"].under(t, history)
		root := f.root(2)
		f.remove(oatr.ChainFile)
		_, err := f.CloseAtAnchor(t.Context(), client.Options{})
		must(t, err)
		if last := f.inLiveLog(); !last.Close || last.Seq != 2 || last.Root != root {
			t.Fatalf("%+v", last)
		}
	})
	run("never of a closed series", func(t *testing.T) {
		for _, f := range []*fixture{homes["closed"].under(t, history), backupOfClosed.under(t, history)} {
			if s := f.submit(2); !s.Closed || s.Logged || !s.LogEnded || s.Time.IsZero() {
				t.Fatalf("%+v", s)
			}
			_, err := f.Close(t.Context(), (&network{hook: offline}).options())
			must(t, err)
			f.record("c")
			f.submitFails("closed")
			if f.inLiveLog() != nil {
				t.Fatal("it moved")
			}
		}
	})
	run("of a private install", func(t *testing.T) {
		f := private.under(t, history)
		f.record("b")
		f.submit(2)
		if f.saved().Head != nil {
			t.Fatal("a head was published")
		}
	})
	run("of an install that never anchored", func(t *testing.T) {
		f := unsent.under(t, history)
		f.record("a")
		if s := f.submit(1); s.MovedFrom != "" || s.LogEnded {
			t.Fatalf("%+v", s)
		}
	})
	run("under watch", func(t *testing.T) {
		f := homes["watched"].under(t, old.Policy)
		f.record("c")
		watched := f.Install
		w := watch(t, WatchOptions{}, f)
		w.await(watched, func(e Event) bool {
			problem, refused := errors.AsType[*client.Problem](e.Err)
			return refused && problem.Reason == "retired"
		})
		f.init(history, InitOptions{})
		w.await(watched, func(e Event) bool { return e.Err == nil && e.Status.MovedFrom != "" })
		f.record("d")
		w.await(watched, anchored(4))
		f.passesAudit()
	})
}

func TestMoveSurvivesEveryCrash(t *testing.T) {
	t.Parallel()
	const writes = 10
	old := newMortalLog(t)
	homes := make([]*fixture, 2*(writes+1)+1)
	t.Run("before", func(t *testing.T) {
		for i := range homes {
			homes[i] = old.newHome(InitOptions{})
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				t.Parallel()
				f := &fixture{homes[i].Install, t}
				f.record("a")
				f.submit(1)
				f.record("b")
			})
		}
	})
	history := old.end(old.Policy, theLog.Policy)
	for n, home := range homes {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			t.Parallel()
			f := home.under(t, history)
			if n == len(homes)-1 {
				losesReceipt := &network{hook: func(r *http.Request) (*http.Response, error) {
					if r.Method == http.MethodPost {
						return loseAnswer(r)
					}
					return http.DefaultTransport.RoundTrip(r)
				}}
				if _, err := f.Submit(t.Context(), losesReceipt.options()); err == nil {
					t.Fatal("the answer was not lost")
				}
			} else {
				var happened *bool
				f.state.Around, happened = failing(1+n/2, n%2 == 1)
				_, err := f.Submit(t.Context(), client.Options{})
				must(t, err)
				if *happened != (n/2 < writes) {
					t.Fatalf("there are not %d writes", writes)
				}
			}
			f.init(history, InitOptions{})
			f.record("c")
			f.submit(3)
			_, err := f.state.LastReceipt(f.ID(), history, history.Log(old.origin()))
			must(t, err)
			f.passesAudit()
		})
	}
}

func TestMoveTwice(t *testing.T) {
	t.Parallel()
	first, second := newMortalLog(t), newMortalLog(t)
	busy, asleep := first.newHome(InitOptions{}, "a"), first.newHome(InitOptions{}, "a")
	history := first.end(first.Policy, second.Policy)
	busy.init(history, InitOptions{})
	backup := busy.clone()
	busy.record("b")
	busy.submit(2)
	history = second.end(history, theLog.Policy)

	backup.under(t, history).submitFails("truncated")
	for f, from := range map[*fixture]*mortalLog{busy: second, asleep: first} {
		f.init(history, InitOptions{})
		s, err := f.Submit(t.Context(), client.Options{})
		must(t, err)
		if s.MovedFrom != from.origin() {
			t.Errorf("%+v", s)
		}
		f.passesAudit()
	}
}

// Every audit checks the last statement in the ended log, so its root has to outlast the files.
func TestMoveOfALogThatRotates(t *testing.T) {
	t.Parallel()
	old := newMortalLog(t)
	l := newRotatingLog(t, "app.log.*")
	l.init(old.Policy, InitOptions{})
	l.log("1", "2")
	l.anchorAll()
	l.rename("app.log", "app.log.1")
	l.log("3")
	l.anchorAll()
	history := old.end(old.Policy, theLog.Policy)
	l.init(history, InitOptions{})
	l.remove("app.log.1")
	for i := range 20 { // more statements than the ledger keeps apart by itself
		l.log(fmt.Sprint("later ", i))
		l.anchorAll()
	}
	l.rename("app.log", "app.log.1")
	l.log("last")
	l.anchorAll()
	must(t, os.Remove(l.path("app.log.1")))
	l.anchorAll()

	r, err := audit.Audit(t.Context(), l.home, l.ids(), audit.Options{Policy: history})
	must(t, err)
	roots, err := source.Roots(t.Context(), l.source(), map[uint64]bool{3: true})
	must(t, err)
	_, endsAtMove := roots[3]
	onlyWithheld := !slices.ContainsFunc(r.Findings, func(f audit.Finding) bool { return f.Reason != audit.Withheld })
	if !endsAtMove || !onlyWithheld || r.Matched != 24 {
		t.Fatalf("%+v", r)
	}
}
