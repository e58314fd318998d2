package monitor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
)

const (
	witnessTimeout = 5 * time.Second
	// shownByLog names the log itself as the source of a sighting. It is stored as a key of state.Pending.
	shownByLog = "the log"
)

// A sighting is a checkpoint that the log signed, and who showed it.
type sighting struct {
	shownBy    string // "the log" or "the witness NAME", as findings print it
	checkpoint *policy.Checkpoint
}

// askWitnesses asks all of the policy's witnesses at once for their checkpoint of this log.
func (f *follower) askWitnesses(ctx context.Context) (sightings []sighting, notCompared []NotCompared) {
	if f.end() != nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, witnessTimeout)
	defer cancel()
	witnesses := f.cfg.Policy.Witnesses
	checkpoints := make([]*policy.Checkpoint, len(witnesses))
	errs := make([]error, len(witnesses))
	var wg sync.WaitGroup
	for i, w := range witnesses {
		wg.Go(func() { checkpoints[i], errs[i] = f.log.WitnessCheckpoint(ctx, w) })
	}
	wg.Wait()
	for i, w := range witnesses {
		if errs[i] != nil {
			notCompared = append(notCompared, NotCompared{Witness: w.Name, Cause: errs[i].Error()})
		} else {
			sightings = append(sightings, sighting{"the witness " + w.Name, checkpoints[i]})
		}
	}
	return sightings, notCompared
}

// compare holds every other checkpoint that the log signed against the checked
// leaves. It returns what is wrong with the monitor's folder.
func (f *follower) compare(ctx context.Context, s *logStatus, sightings []sighting) error {
	for _, seen := range append(f.takePending(), sightings...) {
		var err error
		if seen.checkpoint.Size <= f.replayer.Size() {
			// The replayer has the root of every size up to its own, so it needs no source of leaves.
			err = f.replayer.Advance(ctx, nil, seen.checkpoint.Head, nil)
		} else {
			err = f.compareAhead(ctx, s, seen)
		}
		if fork, ok := errors.AsType[*registry.Fork](err); ok {
			err = f.proveFork(ctx, seen, fork)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// compareAhead takes a checkpoint with more leaves than have been checked, and keeps
// it for later. Its only error is a [*registry.Fork], if one can be shown already.
func (f *follower) compareAhead(ctx context.Context, s *logStatus, seen sighting) error {
	if f.end() != nil {
		return nil // the log will never reach it
	}
	f.compareLater(seen.shownBy, string(seen.checkpoint.Note))
	if len(s.findings) > 0 {
		return nil // the status says already that the log is not current
	}
	s.add(reasonBehind, "%s showed a checkpoint of %d leaves, and the log publishes only %d",
		seen.shownBy, seen.checkpoint.Size, f.replayer.Size())
	s.mayClearSoon = true
	// The log may serve tiles for it. If it does not, there is nothing to learn yet.
	err := registry.NewTiles(f.log).CheckExtends(ctx, f.replayer.Tree(), seen.checkpoint.Head)
	if fork, ok := errors.AsType[*registry.Fork](err); ok {
		return fork
	}
	return nil
}

// compareLater keeps, from each source, the oldest checkpoint that could not be compared yet.
// Keeping the newest would let a fork that stays ahead of the log go unchecked for ever.
func (f *follower) compareLater(shownBy, checkpoint string) {
	if f.state.Pending[shownBy] == "" && checkpoint != "" {
		f.state.Pending[shownBy] = checkpoint
	}
}

// takePending removes the checkpoints that compareLater kept, and returns those that the log signed.
func (f *follower) takePending() []sighting {
	var pending []sighting
	for _, shownBy := range slices.Sorted(maps.Keys(f.state.Pending)) {
		checkpoint, err := f.openStored(f.state.Pending[shownBy])
		if err == nil {
			pending = append(pending, sighting{shownBy, checkpoint})
		}
	}
	clear(f.state.Pending)
	return pending
}

// noteSmallerRead handles a checkpoint below one that the log served earlier.
// A cache can do that for a while. If it lasts, the log has been rolled back.
func (f *follower) noteSmallerRead(s *logStatus, checkpoint *policy.Checkpoint) error {
	f.smallerReads++
	if f.smallerReads == 1 {
		f.smallerSince = time.Now()
	}
	s.rolledBack = f.smallerReads >= minReads && time.Since(f.smallerSince) >= f.cfg.gracePeriod
	if !s.rolledBack {
		s.add(reasonBehind, "the log serves a checkpoint of %d leaves after one of %d, perhaps from a cache",
			checkpoint.Size, f.heldSize())
		return nil
	}
	s.add(reasonRollback, "the log published %d leaves, and now keeps serving a checkpoint of %d",
		f.heldSize(), checkpoint.Size)
	views := []view{{Checkpoint: f.state.Held.Checkpoint}, {Checkpoint: string(checkpoint.Note)}}
	if err := f.saveEvidence(&evidence{Reason: reasonRollback, Views: views}); err != nil {
		return err
	}
	s.findings[len(s.findings)-1].Evidence = f.evidencePath(reasonRollback)
	return nil
}
