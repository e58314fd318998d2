package monitor

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/roster"
	"github.com/anchorlog/anchorlog/witness/internal/testlog"
)

// A fleetRig is a rig whose monitor follows a fleet. It stands in for the audit
// of the fleet's copy, which the tests of the command run against a real log.
type fleetRig struct {
	*rig
	key *testlog.Install // the fleet's own

	mu      sync.Mutex
	entries []roster.Entry
	times   []time.Time
	copied  int    // how many of the entries the monitor's copy has
	fault   string // the reason of a fault in the copy, if any
	reads   int
}

func newFleetRig(t *testing.T) *fleetRig {
	r := &fleetRig{rig: newRig(t)}
	r.log.Become(testlog.New(t, origin))
	r.key = r.log.Install("the fleet")
	r.cfg.Fleet = &roster.Feed{IDs: []anchor.ID{r.key.ID}, Stamp: r.stamp, Read: r.read}
	r.add(10*time.Hour, roster.Entry{Kind: roster.KindFleet})
	return r
}

func (r *fleetRig) locked(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *fleetRig) stamp() (stamp string) {
	r.locked(func() { stamp = fmt.Sprint(r.copied, r.fault) })
	return stamp
}

func (r *fleetRig) read(context.Context, *policy.Policy) roster.Reading {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reads++
	if r.fault != "" {
		return roster.Reading{Faults: []roster.FeedFault{{Fleet: r.key.ID, Reason: r.fault}}}
	}
	reading := roster.Reading{Fleet: &roster.Fleet{}, Entries: map[anchor.ID]uint64{r.key.ID: uint64(r.copied)}}
	for i, e := range r.entries[:r.copied] {
		reading.Fleet.Apply(e, roster.Place{Time: r.times[i]})
	}
	if r.copied < len(r.entries) {
		reading.Faults = []roster.FeedFault{{Fleet: r.key.ID, Reason: reasonBehind}}
	}
	return reading
}

// add anchors entries as if that were the given time ago, and gives the copy all entries.
func (r *fleetRig) add(age time.Duration, entries ...roster.Entry) {
	r.locked(func() {
		r.write(age, entries)
		r.copied = len(r.entries)
	})
	r.after(age, r.key.Next(len(entries)))
}

// addElsewhere anchors entries that the copy does not get.
func (r *fleetRig) addElsewhere(age time.Duration, entries ...roster.Entry) {
	r.locked(func() { r.write(age, entries) })
	r.after(age, r.key.Next(len(entries)))
}

func (r *fleetRig) write(age time.Duration, entries []roster.Entry) {
	r.entries = append(r.entries, entries...)
	r.times = append(r.times, slices.Repeat([]time.Time{time.Now().Add(-age)}, len(entries))...)
}

func enrol(in *testlog.Install, machine string) roster.Entry {
	return roster.Entry{Kind: roster.KindEnrol, ID: in.ID, Machine: machine}
}

// findingsOf lists a report's findings as "reason label".
func findingsOf(report *Report) string {
	var findings []string
	for _, f := range report.Findings {
		findings = append(findings, strings.TrimSpace(f.Reason+" "+f.Label))
	}
	slices.Sort(findings)
	return strings.Join(findings, ", ")
}

func (r *fleetRig) once(want string) {
	r.Helper()
	m := r.open()
	report := m.Once(r.Context())
	r.check(m.Close())
	if got := findingsOf(report); got != want || report.OK != (want == "") {
		r.Fatalf("got %q, want %q\n%+v", got, want, report)
	}
}

// run starts a monitor that stops with the test.
func (r *fleetRig) run() *Monitor {
	m := r.open()
	var running sync.WaitGroup
	running.Go(func() { _ = m.Run(r.Context()) })
	r.Cleanup(func() {
		running.Wait()
		r.check(m.Close())
	})
	return m
}

// await waits for a report of the whole log with those findings. Any on the way may have only the findings in passing.
func (r *fleetRig) await(m *Monitor, want string, enrolled int, passing ...string) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		report := m.latestReport()
		got := findingsOf(report)
		if got == want && report.Enrolled == enrolled && report.Logs[0].Checked == r.log.Size() {
			return
		}
		// On a busy machine, the replay itself can be behind for a moment.
		isReplaying := report.Logs[0].Checked < report.Logs[0].Size
		if (got != want && !slices.Contains(passing, got) && !isReplaying) || time.Now().After(deadline) {
			r.Fatalf("got %q with %d enrolled, want %q with %d\n%+v", got, report.Enrolled, want, enrolled, report)
		}
	}
}

func TestWhichKeysOfAFleetMustAnchor(t *testing.T) {
	r := newFleetRig(t)
	in := map[string]*testlog.Install{}
	for _, name := range strings.Fields("busy quiet closed unused closed-job open-job retired lost lost-and-grown " +
		"rekeyed rekeying replaced hopping overtaken") {
		in[name] = r.log.Install(name)
		entry := enrol(in[name], name)
		entry.Job = strings.HasSuffix(name, "job")
		r.add(9*time.Hour, entry)
		if name != "unused" && name != "hopping" {
			r.after(9*time.Hour, in[name].Next(2))
		}
	}
	r.after(8*time.Hour, in["closed"].Close(), in["closed-job"].Close(), in["rekeying"].Close(), in["overtaken"].Close())
	for _, name := range []string{"lost", "lost-and-grown"} {
		heartbeat := in[name].Next(0)
		latest, err := anchor.ParseStatement(heartbeat)
		r.check(err)
		r.after(8*time.Hour, heartbeat)
		named := []roster.NamedStatement{{Records: latest.Seq, Root: latest.Root}}
		r.add(8*time.Hour, roster.Entry{Kind: roster.KindLost, ID: in[name].ID, After: new(uint64(1)), Statements: named})
	}
	secondKey, secondChain, quietKey := r.log.Install("second key"), r.log.Install("second chain"), r.log.Install("quiet key")
	newChain := enrol(secondChain, "replaced")
	newChain.NewChain = true
	r.add(7*time.Hour, enrol(secondKey, "rekeyed"), newChain, enrol(quietKey, "overtaken"),
		roster.Entry{Kind: roster.KindRetire, ID: in["retired"].ID})
	r.after(7*time.Hour, in["lost-and-grown"].Next(1), quietKey.Next(1))
	r.add(2*time.Hour, enrol(r.log.Install("new"), "new"), enrol(r.log.Install("3"), "rekeying"), enrol(r.log.Install("4"), "hopping"))
	r.after(0, in["busy"].Next(0), secondKey.Next(1), secondChain.Next(1))

	r.cfg.OnlyEnrolled = true
	r.once("closed closed, closed overtaken, never-anchored hopping, never-anchored unused, " +
		"silent lost-and-grown, silent open-job, silent overtaken, silent quiet")
	r.cfg.MaxSilence = 20 * time.Hour
	r.cfg.MaxIdle = 8*time.Hour + 30*time.Minute
	r.once("closed closed, idle busy, idle open-job, idle quiet")
}

func TestARunningMonitorFollowsTheRoster(t *testing.T) {
	r := newFleetRig(t)
	r.cfg.OnlyEnrolled = true
	first, second := r.log.Install("first"), r.log.Install("second")
	r.add(0, enrol(first, "first"))
	r.after(0, first.Next(1))
	m := r.run()
	r.await(m, "", 1, "behind")

	// Statements of machines cost no reading of the copy.
	var readsBefore, readsAfter int
	r.locked(func() { readsBefore = r.reads })
	for range 3 {
		r.after(0, first.Next(1))
		r.await(m, "", 1)
	}
	r.locked(func() { readsAfter = r.reads })
	if readsAfter != readsBefore {
		t.Errorf("the copy was read %d more times", readsAfter-readsBefore)
	}

	// A copy that is behind accuses nobody whom it lacks, and the machines that it has are still watched.
	r.addElsewhere(0, enrol(second, "second"))
	r.after(time.Minute, second.Next(1))
	r.await(m, "behind fleet", 1, "")
	r.after(0, first.Close())
	r.await(m, "behind fleet, closed first", 1, "behind fleet")
	r.locked(func() { r.copied++ })
	r.await(m, "closed first", 2, "behind fleet, closed first")

	// Neither an older copy nor a false one takes a machine off the roster.
	r.locked(func() { r.copied = 1 })
	r.await(m, "behind fleet, closed first", 2, "closed first")
	r.locked(func() { r.fault = reasonRewritten })
	r.await(m, "closed first, rewritten fleet", 2, "behind fleet, closed first")
	r.locked(func() { r.copied, r.fault = len(r.entries), "" })
	r.await(m, "closed first", 2, "closed first, rewritten fleet")

	stranger := r.log.Install("stranger")
	r.after(0, stranger.Next(1))
	r.await(m, "closed first, not-enrolled", 2, "closed first")
	r.add(0, enrol(stranger, "stranger"))
	r.await(m, "closed first", 3, "closed first, not-enrolled")
}

func TestAnEnrolmentUnderWayRaisesNothing(t *testing.T) {
	r := newFleetRig(t)
	r.cfg.OnlyEnrolled = true
	r.cfg.gracePeriod = time.Minute
	r.after(0)
	m := r.open()
	defer m.Close()
	// step does what Run does after each check.
	step := func(want string) {
		t.Helper()
		m.update(0, m.followers[0].check(t.Context(), nil))
		m.keeper.refresh(t.Context(), m.latestSurveys())
		m.setReview(m.keeper.review(m.latestSurveys(), true))
		if got := findingsOf(m.latestReport()); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	step("behind") // there is no all-clear before the log is surveyed for the roster
	step("")
	r.after(0, r.log.Install("early").Next(1))
	step("")

	// A busy fleet's copy lags for longer than the grace, but never by much.
	for i := range 3 {
		r.addElsewhere(0, enrol(r.log.Install(fmt.Sprint(i)), "pool"))
		r.copied = len(r.entries) - 1
		step("")
		m.keeper.troubleSince = m.keeper.troubleSince.Add(-2 * time.Minute)
	}
	m.keeper.troubleSince = m.keeper.troubleSince.Add(-2 * time.Minute)
	step("behind fleet")
}

func TestAReadingIsHeldAgainstTheReplay(t *testing.T) {
	r := newFleetRig(t)
	r.after(0, r.key.Next(1)) // an entry that the reading does not hear of
	r.once("untrusted fleet")
}

func TestAReadingThatFailedIsTriedAgain(t *testing.T) {
	r := newFleetRig(t)
	r.after(0)
	r.cfg.Fleet.Stamp = func() string { return "" }
	r.fault = reasonUnreachable
	m := r.run()
	r.await(m, "unreachable fleet", 0, "behind")
	r.locked(func() { r.fault = "" })
	r.await(m, "", 0, "unreachable fleet", "behind")
}

func TestOnlyEnrolled(t *testing.T) {
	r := newRig(t)
	r.cfg.OnlyEnrolled = true
	b, c := r.log.Install("b"), r.log.Install("c")
	r.cfg.Roster = []Install{{b.ID, "m"}, {r.a.ID, "m"}}
	r.grow(1000)
	// The log's inert leaves, one of them from an id that has no other, accuse nobody.
	for range 2 {
		if f := r.expect("not-enrolled").Findings[0]; f.Install != c.ID.String() || !f.Wrong() {
			t.Fatalf("%+v", f)
		}
		// Once an id is named, its leaf is not read again.
		r.check(os.Truncate(r.path("mirror", "tile", "entries", "000"), 0))
	}
	r.cfg.Roster = append(r.cfg.Roster, Install{c.ID, "c"})
	r.expect()

	for i := range 1000 {
		r.log.Accept(r.log.Install(fmt.Sprint(i)).Next(1))
	}
	r.log.Publish()
	report := r.expect(slices.Repeat([]string{"not-enrolled"}, maxStrangers)...)
	if detail := report.Findings[0].Detail; !strings.Contains(detail, "1,000 such ids") {
		t.Fatal(detail)
	}
	r.cfg.OnlyEnrolled = false
	r.expect()
}
