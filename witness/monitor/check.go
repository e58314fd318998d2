package monitor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/retry"
)

const (
	// minReads is how often in a row the log must give a bad answer before that is a finding.
	minReads = 3
	// These keep a monitor from looking healthy at its start, and are not announced.
	rosterNotYetChecked = "the roster has not been checked since the monitor started"
	notYetChecked       = "the log has not been checked since the monitor started"
)

// A logStatus is the outcome of checking one log.
type logStatus struct {
	LogReport
	findings []Finding
	// current says that every leaf is checked up to a fresh checkpoint with its quorum.
	current bool
	// survey says how the roster's installs stand in the log. A round sets it only if the log is current.
	survey *survey

	// The rest tells check whether another round could give a better answer.

	// catchingUp says that the replay stopped only to commit, and has more leaves to check.
	catchingUp bool
	// mayClearSoon says that an honest log can have these findings for a few seconds.
	mayClearSoon bool
	// rolledBack says that the log has served a smaller checkpoint for too long to blame a cache.
	rolledBack bool
}

// add appends a finding about the log.
func (s *logStatus) add(reason, format string, args ...any) {
	s.findings = append(s.findings, Finding{Reason: reason, Log: s.Origin, Detail: fmt.Sprintf(format, args...)})
}

func (f *follower) newStatus() *logStatus {
	return &logStatus{LogReport: LogReport{Origin: f.origin, Mirror: f.mirrorDir(), Ended: f.end() != nil}}
}

// statusAtStart is what the stored state says of the log, before the first check.
func (f *follower) statusAtStart() *logStatus {
	s := f.newStatus()
	s.Checked = f.checkedHead().Size
	s.findings = f.lastingFindings()
	s.add(reasonBehind, notYetChecked)
	return s
}

// check runs rounds until the log is current, or until what is wrong with it has
// lasted long enough to be reported. During a long replay, it calls interim now
// and then with a status that lacks the lasting findings.
func (f *follower) check(ctx context.Context, interim func(*logStatus)) *logStatus {
	// The witnesses come first. They cosign before the log publishes, so the log
	// may be behind them for a moment, but must then reach what they held.
	sightings, notCompared := f.askWitnesses(ctx)
	waits := retry.Doubling(f.cfg.gracePeriod/200, f.cfg.gracePeriod/10)
	start := time.Now()
	reads := 0
	for {
		s := f.round(ctx, sightings, interim)
		s.NotCompared = notCompared
		if s.catchingUp && ctx.Err() == nil {
			// The monitor's own work does not count against the log.
			interim(s)
			start = time.Now()
			reads = 0
			continue
		}
		reads++
		s.findings = append(f.lastingFindings(), s.findings...)
		if s.current || ctx.Err() != nil || f.isSettled(s, reads, time.Since(start)) {
			return s
		}
		retry.Sleep(ctx, waits.NextBackOff()) // if ctx ends, the next round says so
	}
}

// isSettled reports whether the findings of s have lasted long enough to be reported.
func (f *follower) isSettled(s *logStatus, reads int, waited time.Duration) bool {
	// A smaller checkpoint may have appeared late in the wait, and gets the time to become a rollback.
	mayBeRollback := f.smallerReads > 0 && !s.rolledBack
	if mayBeRollback && waited < 2*f.cfg.gracePeriod {
		return false
	}
	if waited >= f.cfg.gracePeriod {
		return true
	}
	return reads >= minReads && !s.mayClearSoon
}

// round reads the log's checkpoint once, and checks and commits what it adds.
func (f *follower) round(ctx context.Context, sightings []sighting, interim func(*logStatus)) *logStatus {
	s := f.newStatus()
	err := f.followAndCommit(ctx, s, sightings, interim)
	s.Checked = f.checkedHead().Size
	if err != nil {
		f.discard()
		s.add(reasonStorage, "the monitor cannot use its folder: %v", err)
		s.catchingUp = false
	}
	s.current = len(s.findings) == 0
	if s.current {
		s.survey = f.survey(*s.AsOf)
	}
	return s
}

// followAndCommit puts what is wrong with the log in s, and returns what is wrong with the monitor's folder.
func (f *follower) followAndCommit(
	ctx context.Context, s *logStatus, sightings []sighting, interim func(*logStatus),
) error {
	if f.replayer == nil {
		if err := f.load(ctx); err != nil {
			return err
		}
	}
	if err := f.follow(ctx, s, sightings, interim); err != nil {
		return err
	}
	if len(s.findings) == 0 {
		f.prepareSurvey(ctx, s)
	}
	return f.commit()
}

// follow replays the log up to its present checkpoint, and judges it. Like
// followAndCommit, it returns only errors of the monitor's folder.
func (f *follower) follow(ctx context.Context, s *logStatus, sightings []sighting, interim func(*logStatus)) error {
	checkpoint, logErr := f.latestCheckpoint(ctx)
	if logErr == nil {
		s.Size = checkpoint.Size
		logErr = f.advance(ctx, checkpoint, f.progressReporter(s, interim))
		if isStorageError(logErr) {
			return logErr
		}
	}
	if err := f.flush(ctx); err != nil {
		return err
	}
	if logErr == nil && checkpoint.Size < f.heldSize() && f.end() == nil {
		if err := f.noteSmallerRead(s, checkpoint); err != nil {
			return err
		}
	} else {
		f.smallerReads = 0
	}
	if err := f.judgeReplay(ctx, s, checkpoint, logErr); err != nil {
		return err
	}
	if err := f.compare(ctx, s, sightings); err != nil {
		return err
	}
	if len(s.findings) > 0 {
		return nil
	}
	if err := f.checkPins(ctx, s); err != nil || len(s.findings) > 0 {
		return err
	}
	if f.end() != nil {
		f.noteEnd(s)
	} else {
		f.checkTimes(s, checkpoint)
	}
	return nil
}

// progressReporter returns the function that a replay towards s.Size calls as it goes.
// It tells Config.Progress every time, and interim once in a grace period.
func (f *follower) progressReporter(s *logStatus, interim func(*logStatus)) func(checked uint64) {
	lastInterim := time.Now()
	return func(checked uint64) {
		if f.cfg.Progress != nil {
			f.cfg.Progress(f.origin, checked, s.Size)
		}
		if time.Since(lastInterim) <= f.cfg.gracePeriod {
			return
		}
		lastInterim = time.Now()
		behind := &logStatus{LogReport: s.LogReport}
		behind.Checked = checked
		behind.add(reasonBehind, "%d of %d leaves are checked", checked, s.Size)
		interim(behind)
	}
}

// judgeReplay adds the finding that says why the replay did not reach the log's checkpoint,
// if it did not. logErr is from reading the checkpoint or the leaves.
func (f *follower) judgeReplay(ctx context.Context, s *logStatus, checkpoint *policy.Checkpoint, logErr error) error {
	fork, forked := errors.AsType[*registry.Fork](logErr)
	switch {
	case forked:
		s.add(reasonBehind, "the log serves another history, so the mirror stays at %d leaves", f.replayer.Size())
		return f.proveFork(ctx, sighting{shownByLog, checkpoint}, fork)
	case errors.Is(logErr, client.ErrUntrusted), errors.Is(logErr, registry.ErrBadTiles):
		s.add(reasonUntrusted, "%v", logErr)
	case logErr != nil:
		s.add(reasonUnreachable, "%v", logErr)
	case f.replayer.Size() < checkpoint.Size:
		s.add(reasonBehind, "%d of %d leaves are checked", f.replayer.Size(), checkpoint.Size)
		s.catchingUp = true
	}
	return nil
}

// checkTimes asks for a quorum on what the log serves, and for a fresh checkpoint and epoch.
func (f *follower) checkTimes(s *logStatus, checkpoint *policy.Checkpoint) {
	now := time.Now()
	asOf, err := checkpoint.AsOf(now)
	if err != nil {
		s.add(reasonUntrusted, "the log's checkpoint is %v", err)
		return
	}
	s.AsOf = &asOf
	latest, hasEpoch := f.state.latestEpochTime()
	if hasEpoch {
		s.Epoch = &latest.Time
	}
	switch {
	case now.Sub(asOf) > f.cfg.MaxAge:
		s.add(reasonStalled, "the latest checkpoint was cosigned at %s, more than %s ago",
			asOf.Format(time.RFC3339), f.cfg.MaxAge)
	case s.Epoch == nil:
		s.add(reasonStalled, "the log has no epoch with a quorum, so it can answer no lookup")
		s.mayClearSoon = true // a new log writes its first epoch just after its first checkpoint
	case now.Sub(*s.Epoch) > f.cfg.MaxAge:
		s.add(reasonStalled, "the latest epoch with a quorum is from %s, more than %s ago, so every lookup is stale",
			s.Epoch.Format(time.RFC3339), f.cfg.MaxAge)
	}
}
