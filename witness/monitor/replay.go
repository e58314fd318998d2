package monitor

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
)

const (
	// A snapshot costs time in proportion to the installs. What it lacks after a
	// crash is replayed from the mirror.
	snapshotInterval = 10 * time.Minute
	// A replay reports its progress, and looks at the clock, once in so many leaves.
	leavesPerProgress = 1024
)

// advance checks and mirrors the leaves up to checkpoint. If that takes longer than
// the commit interval, it stops early and returns nil, so that the work so far can be committed.
func (f *follower) advance(ctx context.Context, checkpoint *policy.Checkpoint, progress func(checked uint64)) error {
	replayCtx, stopEarly := context.WithCancel(ctx)
	defer stopEarly()
	sizeBefore := f.replayer.Size()
	deadline := time.Now().Add(f.cfg.commitInterval)
	err := f.replayer.Advance(replayCtx, f.log, checkpoint.Head, func(leaf *registry.Leaf) error {
		f.visit(leaf)
		checked := leaf.Index + 1
		if checked%leavesPerProgress == 0 {
			progress(checked)
			if time.Now().After(deadline) {
				stopEarly()
			}
		}
		return nil
	})
	if isStorageError(err) {
		return err
	}
	switch {
	case f.replayer.Size() > sizeBefore:
		f.holdAfterReplay(checkpoint, sizeBefore)
	case err == nil && checkpoint.Size >= f.heldSize() && !f.isOlderThanHeld(checkpoint):
		// There are no new leaves, but the cosignatures may be newer.
		f.state.Held = view{Checkpoint: string(checkpoint.Note)}
	}
	stoppedEarly := replayCtx.Err() != nil && ctx.Err() == nil
	if stoppedEarly {
		return nil
	}
	return err
}

// isStorageError reports whether a replay failed because of the monitor's own files, and not the log.
func isStorageError(err error) bool {
	_, ok := errors.AsType[*fs.PathError](err)
	return ok
}

// holdAfterReplay makes checkpoint the held one, narrowed to as far as the replay got.
func (f *follower) holdAfterReplay(checkpoint *policy.Checkpoint, sizeBefore uint64) {
	if f.heldSize() > sizeBefore {
		// An earlier replay never reached the checkpoint that is being replaced, and the log must still match it.
		f.compareLater(shownByLog, f.state.Held.Checkpoint)
	}
	tree := f.replayer.Tree()
	checked := step{Size: tree.Size(), Root: tree.Root(), Proof: f.replayer.Proof()}
	f.state.Held = view{Checkpoint: string(checkpoint.Note)}.narrow(checked)
}

// isOlderThanHeld reports whether a checkpoint of the held size is a cache's older copy.
func (f *follower) isOlderThanHeld(checkpoint *policy.Checkpoint) bool {
	held, err := f.cfg.Policy.Open([]byte(f.state.Held.Checkpoint))
	if err != nil {
		return false
	}
	now := time.Now()
	heldAsOf, _ := held.AsOf(now) // the zero time without a quorum
	servedAsOf, _ := checkpoint.AsOf(now)
	return servedAsOf.Before(heldAsOf)
}

// visit takes each new leaf once the replayer has checked and folded it.
func (f *follower) visit(leaf *registry.Leaf) {
	f.mirror.Append(leaf)
	f.state.noteGrowth(leaf)
	switch {
	case leaf.Fault != nil:
		f.noteFault(leaf)
	case leaf.Epoch != nil:
		f.noteEpoch(leaf)
	}
}

// noteEpoch keeps the time of an epoch, if it has a quorum and is not from the future.
func (f *follower) noteEpoch(leaf *registry.Leaf) {
	cosigned, ok := f.timeOfEpoch(leaf.Epoch, leaf.EpochHead.Size)
	if ok {
		f.state.addEpochTime(epochTime{Size: leaf.EpochHead.Size, Time: cosigned})
	}
}

// flush makes the mirror's tiles durable, and then saves the evidence that needs them.
// It goes on after an error, so that every fault raises its alarm.
func (f *follower) flush(ctx context.Context) error {
	partials, err := f.mirror.Flush(f.state.Partials)
	f.state.Partials = partials
	for _, leaf := range f.faults {
		err = errors.Join(err, f.proveFault(ctx, &leaf))
	}
	f.faults = nil
	return err
}

// commit follows flush. It writes the state, the mirror's checkpoint and now and
// then the snapshot, in that order. A crash before the first of them loses only work.
func (f *follower) commit() error {
	if err := writeJSON(f.statePath(), f.state); err != nil {
		return err
	}
	held := f.state.Held
	mirrorReachesHeld := held.Checkpoint != "" && len(held.Steps) == 0
	if mirrorReachesHeld {
		partials, err := f.mirror.Publish([]byte(held.Checkpoint), f.state.Partials)
		f.state.Partials = partials
		if err != nil {
			return err
		}
	}
	if time.Since(f.savedAt) < snapshotInterval || f.replayer.Size() == f.savedSize {
		return nil
	}
	f.savedSize = f.replayer.Size()
	f.savedAt = time.Now()
	return f.replayer.Save()
}
