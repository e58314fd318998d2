package monitor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
)

const (
	witnessTimeout = 5 * time.Second
	// minReads is how often in a row the log must give a bad answer before that is a finding.
	minReads = 3
	// pendingLog is the key in state.Pending for the log itself.
	pendingLog = "the log"
)

// A status is the outcome of checking one log.
type status struct {
	LogReport
	findings []Finding
	// current says that every leaf is checked up to a fresh checkpoint with its quorum.
	current  bool
	installs map[anchor.ID]activity
	// catchingUp asks for another round at once, and unsettled for another soon.
	catchingUp, unsettled bool
	rolledBack            bool
}

func (s *status) add(reason, format string, args ...any) {
	s.findings = append(s.findings, Finding{Reason: reason, Log: s.Origin, Detail: fmt.Sprintf(format, args...)})
}

// A sighting is a checkpoint that the log signed, and who showed it.
type sighting struct {
	by         string
	checkpoint *policy.Checkpoint
}

// check runs rounds until the log's status is settled. interim gets the status while it catches up.
func (f *follower) check(ctx context.Context, interim func(*status)) *status {
	// The witnesses come first. They cosign before the log publishes, so the log
	// may be behind them for a moment, but must then reach what they held.
	sightings, notCompared := f.askWitnesses(ctx)
	start, wait := time.Now(), f.cfg.patience/200
	for reads := 1; ; reads++ {
		s := f.round(ctx, sightings, interim)
		s.NotCompared = notCompared
		if s.catchingUp && ctx.Err() == nil {
			interim(s)
			start, reads = time.Now(), 0
			continue
		}
		s.findings = append(f.proved(), s.findings...)
		waited := time.Since(start)
		confirming := f.lowReads > 0 && !s.rolledBack && waited < 2*f.cfg.patience
		settled := waited >= f.cfg.patience || reads >= minReads && !s.unsettled
		if s.current || ctx.Err() != nil || settled && !confirming {
			return s
		}
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		}
		wait = min(2*wait, f.cfg.patience/10)
	}
}

// proved returns the lasting alarms.
func (f *follower) proved() (findings []Finding) {
	for _, p := range f.state.Proved {
		p.Evidence = f.evidencePath(p.Reason)
		findings = append(findings, p)
	}
	for _, p := range f.unsaved {
		if !f.hasProved(p.Reason) {
			findings = append(findings, p)
		}
	}
	return findings
}

func (f *follower) askWitnesses(ctx context.Context) (sightings []sighting, notCompared []NotCompared) {
	ctx, cancel := context.WithTimeout(ctx, witnessTimeout)
	defer cancel()
	witnesses := f.cfg.Policy.Witnesses
	checkpoints, errs := make([]*policy.Checkpoint, len(witnesses)), make([]error, len(witnesses))
	var wg sync.WaitGroup
	for i, w := range witnesses {
		wg.Go(func() { checkpoints[i], errs[i] = f.log.WitnessCheckpoint(ctx, w) })
	}
	wg.Wait()
	for i, w := range witnesses {
		if errs[i] != nil {
			notCompared = append(notCompared, NotCompared{w.Name, errs[i].Error()})
		} else {
			sightings = append(sightings, sighting{"the witness " + w.Name, checkpoints[i]})
		}
	}
	return sightings, notCompared
}

// round reads the log's checkpoint once, and checks and commits what it adds.
func (f *follower) round(ctx context.Context, sightings []sighting, interim func(*status)) *status {
	s := &status{LogReport: LogReport{Origin: f.origin, Mirror: f.path("mirror")}}
	var err error
	if f.replayer == nil {
		err = f.load(ctx)
	}
	if err == nil {
		err = f.follow(ctx, s, sightings, interim)
	}
	if err == nil && len(s.findings) == 0 {
		// A failure here must not keep the checked leaves from being committed.
		cause := f.findGrowths(ctx)
		if cause != nil && ctx.Err() != nil {
			s.add(reasonBehind, "it is not known yet when each install last anchored a record")
		} else if cause != nil {
			s.add(reasonStorage, "the monitor cannot tell when each install last anchored a record: %v", cause)
		}
	}
	if err == nil {
		err = f.commit()
	}
	s.Checked = f.held().Size
	if err != nil {
		f.drop()
		s.add(reasonStorage, "the monitor cannot use its folder: %v", err)
		s.catchingUp = false
	}
	if s.current = len(s.findings) == 0; s.current {
		s.installs = f.activity(*s.AsOf)
	}
	return s
}

// follow puts what is wrong with the log in s, and returns what is wrong with the monitor's folder.
func (f *follower) follow(ctx context.Context, s *status, sightings []sighting, interim func(*status)) error {
	checkpoint, err := f.log.Checkpoint(ctx)
	if err == nil {
		s.Size = checkpoint.Size
		began := time.Now()
		err = f.advance(ctx, checkpoint, func(done uint64) {
			if f.cfg.Progress != nil {
				f.cfg.Progress(f.origin, done, checkpoint.Size)
			}
			if time.Since(began) > f.cfg.patience {
				began = time.Now()
				behind := &status{LogReport: s.LogReport}
				behind.Checked = done
				behind.add(reasonBehind, "%d of %d leaves are checked", done, checkpoint.Size)
				interim(behind)
			}
		})
		if _, own := errors.AsType[*fs.PathError](err); own {
			return err
		}
	}
	if err := f.flush(ctx); err != nil {
		return err
	}
	fork, forked := errors.AsType[*registry.Fork](err)
	if held, _ := policy.ParseHead([]byte(f.state.Held.Checkpoint)); err != nil || checkpoint.Size >= held.Size {
		f.lowReads = 0
	} else if err := f.noteLowRead(s, checkpoint, held.Size); err != nil {
		return err
	}
	switch {
	case forked:
		s.add(reasonBehind, "the log serves another history, so the mirror stays at %d leaves", f.replayer.Size())
		if err := f.proveFork(ctx, checkpoint, fork, pendingLog); err != nil {
			return err
		}
	case errors.Is(err, client.ErrUntrusted), errors.Is(err, registry.ErrBadTiles):
		s.add(reasonUntrusted, "%v", err)
	case err != nil:
		s.add(reasonUnreachable, "%v", err)
	case f.replayer.Size() < checkpoint.Size:
		s.add(reasonBehind, "%d of %d leaves are checked", f.replayer.Size(), checkpoint.Size)
		s.catchingUp = true
	}
	if err := f.compare(ctx, s, sightings); err != nil {
		return err
	}
	if len(s.findings) == 0 {
		f.checkTimes(s, checkpoint)
	}
	return nil
}

// noteLowRead handles a checkpoint below one that the log served earlier. A cache can do that, but not for long.
func (f *follower) noteLowRead(s *status, checkpoint *policy.Checkpoint, held uint64) error {
	if f.lowReads++; f.lowReads == 1 {
		f.lowSince = time.Now()
	}
	if s.rolledBack = f.lowReads >= minReads && time.Since(f.lowSince) >= f.cfg.patience; !s.rolledBack {
		s.add(reasonBehind, "the log serves a checkpoint of %d leaves after one of %d, perhaps from a cache", checkpoint.Size, held)
		return nil
	}
	s.add(reasonRollback, "the log published %d leaves, and now keeps serving a checkpoint of %d", held, checkpoint.Size)
	err := f.saveEvidence(&evidence{Reason: reasonRollback, Views: []view{{Checkpoint: f.state.Held.Checkpoint}, {Checkpoint: string(checkpoint.Note)}}})
	if err == nil {
		s.findings[len(s.findings)-1].Evidence = f.evidencePath(reasonRollback)
	}
	return err
}

// remember keeps the oldest checkpoint that could not be compared yet. Keeping
// the newest would let a fork that stays ahead of the log go unchecked for ever.
func (f *follower) remember(by, checkpoint string) {
	if f.state.Pending[by] == "" && checkpoint != "" {
		f.state.Pending[by] = checkpoint
	}
}

// compare holds every other checkpoint that the log signed against the checked leaves.
func (f *follower) compare(ctx context.Context, s *status, sightings []sighting) error {
	var earlier []sighting
	for _, by := range slices.Sorted(maps.Keys(f.state.Pending)) {
		if checkpoint, err := f.open(f.state.Pending[by]); err == nil {
			earlier = append(earlier, sighting{by, checkpoint})
		}
	}
	clear(f.state.Pending)
	for _, seen := range append(earlier, sightings...) {
		var err error
		if seen.checkpoint.Size <= f.replayer.Size() {
			err = f.replayer.Advance(ctx, nil, seen.checkpoint.Head, nil)
		} else {
			f.remember(seen.by, string(seen.checkpoint.Note))
			if len(s.findings) > 0 {
				continue
			}
			s.add(reasonBehind, "%s showed a checkpoint of %d leaves, and the log publishes only %d", seen.by, seen.checkpoint.Size, f.replayer.Size())
			s.unsettled = true
			// The log may serve tiles for it. If it does not, there is nothing to learn yet.
			if fork, ok := errors.AsType[*registry.Fork](registry.NewTiles(f.log).CheckExtends(ctx, f.replayer.Tree(), seen.checkpoint.Head)); ok {
				err = fork
			}
		}
		if fork, ok := errors.AsType[*registry.Fork](err); ok {
			err = f.proveFork(ctx, seen.checkpoint, fork, seen.by)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkTimes asks for a quorum on what the log serves, and for a fresh checkpoint and epoch.
func (f *follower) checkTimes(s *status, checkpoint *policy.Checkpoint) {
	now := time.Now()
	asOf, err := checkpoint.AsOf(now)
	if err != nil {
		s.add(reasonUntrusted, "the log's checkpoint is %v", err)
		return
	}
	s.AsOf = &asOf
	if n := len(f.state.Marks); n > 0 {
		s.Epoch = new(f.state.Marks[n-1].Time)
	}
	switch {
	case now.Sub(asOf) > f.cfg.MaxAge:
		s.add(reasonStalled, "the latest checkpoint was cosigned at %s, more than %s ago", asOf.Format(time.RFC3339), f.cfg.MaxAge)
	case s.Epoch == nil:
		s.add(reasonStalled, "the log has no epoch with a quorum, so it can answer no lookup")
		s.unsettled = true // it writes its first just after its first checkpoint
	case now.Sub(*s.Epoch) > f.cfg.MaxAge:
		s.add(reasonStalled, "the latest epoch with a quorum is from %s, more than %s ago, so every lookup is stale", s.Epoch.Format(time.RFC3339), f.cfg.MaxAge)
	}
}
