package monitor

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/witness/internal/testlog"
)

func TestPolicyChangesWhileTheMonitorRuns(t *testing.T) {
	r := newRig(t)
	m := r.open()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = m.Run(ctx) })
	defer func() {
		cancel()
		running.Wait()
		r.check(m.Close())
	}()
	await := func(reason string, logs ...*testlog.Log) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); ; <-time.After(time.Millisecond) {
			report := m.latestReport()
			reached := report.Reason == reason && len(report.Logs) == len(logs)
			for i, log := range logs {
				reached = reached && report.Logs[i].Origin == log.Origin && report.Logs[i].Checked == log.Size()
			}
			if reached {
				return
			}
			if time.Now().After(deadline) {
				t.Fatalf("got %+v, want %q", report, reason)
			}
		}
	}
	await("", r.log)

	second := testlog.New(t, "second.example")
	testlog.Lies[0].Tell(second, second.Honest())
	second.Serve(second.Checkpoint())
	r.check(m.SetPolicy(testlog.Policy(r.log, second)))
	await("wrong-epoch", r.log, second)
	r.check(m.SetPolicy(testlog.Policy(second, r.log)))
	if report := m.latestReport(); report.Reason != "wrong-epoch" {
		t.Errorf("a change of policy cleared the alarm: %+v", report)
	}
	r.check(m.SetPolicy(r.cfg.Policy))
	await("", r.log)

	pin := r.log.Pin()
	newKey := r.log.ChangeKey(r.cfg.Policy)
	r.grow(3)
	if err := m.SetPolicy(newKey); err == nil || !strings.Contains(err.Error(), "earlier key") {
		t.Errorf("a policy that the monitor could not start with gives %v", err)
	}
	r.check(m.SetPolicy(testlog.History(newKey, r.cfg.Policy, pin)))
	await("", r.log)
}

func TestLogIsHeldToItsPins(t *testing.T) {
	r := newRig(t)
	plain := r.cfg.Policy
	other := testlog.New(t, origin)
	other.Pad(3)
	r.cfg.Policy = testlog.History(plain, plain, other.Pin())
	if f := r.expect("untrusted").Findings[0]; !strings.Contains(f.Detail, "does not start with a pin") {
		t.Errorf("got %+v", f)
	}
	r.log.Pad(2)
	r.cfg.Policy = testlog.History(plain, plain, r.log.Pin())
	if f := r.expect("untrusted").Findings[0]; !strings.Contains(f.Detail, "smaller than a pin") {
		t.Errorf("got %+v", f)
	}
	r.grow(1)
	r.expect()
}

// An install that went silent under an earlier policy must not seem to have anchored when that was replaced.
func TestOldEpochsAreDatedByEarlierPolicies(t *testing.T) {
	r := newRig(t)
	r.log.Become(testlog.New(t, origin))
	quiet := r.log.Install("quiet")
	r.log.Age = 5 * time.Hour
	r.log.Accept(quiet.Next(1))
	r.log.Publish()
	pin := r.log.Pin()
	r.cfg.Policy = testlog.History(r.log.ChangeKey(r.cfg.Policy), r.cfg.Policy, pin)
	r.log.Age = 0
	r.grow(1)
	r.cfg.Roster = []Install{{quiet.ID, "q"}}
	r.expect("silent")
}

func TestEndedLogIsNeitherStaleNorAccused(t *testing.T) {
	r := newRig(t)
	r.log.Become(testlog.New(t, origin))
	r.log.Age = 1000 * time.Hour
	moves, stays := r.log.Install("moves"), r.log.Install("stays")
	r.log.Accept(moves.Next(2))
	r.log.Accept(stays.Next(2))
	r.log.Publish()
	live := testlog.New(t, "live.example")
	live.Accept(live.Install("moves").Next(2))
	live.Publish()
	r.cfg.Policy = testlog.History(testlog.Policy(live), r.cfg.Policy, r.log.End())

	// The ended log's key may leak, so nothing that it signs now counts.
	fork := testlog.New(t, origin)
	fork.Pad(2)
	r.log.Serve(fork.Checkpoint())
	r.cfg.Roster = []Install{{moves.ID, "moves"}}
	if log := r.expect().Logs[1]; !log.Ended || log.Checked != r.log.Size() {
		t.Errorf("got %+v", log)
	}
	r.log.Filter(withhold("/")) // the mirror is whole, so the archive is not needed
	r.expect()
	r.cfg.Roster = append(r.cfg.Roster, Install{stays.ID, "stays"})
	if f := r.expect("silent").Findings[0]; f.Label != "stays" {
		t.Errorf("got %+v", f)
	}
}
