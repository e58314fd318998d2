package log

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/tile"
	"github.com/anchorlog/anchorlog/log/internal/complaint"
	"github.com/anchorlog/anchorlog/log/internal/reply"
	"github.com/anchorlog/anchorlog/log/internal/storage"
)

const (
	pollInterval = 100 * time.Millisecond
	// Once the cosignatures are handed over, Tessera needs only one synced write to publish.
	// So the follower then looks every eagerInterval, up to eagerPolls times.
	eagerInterval = 500 * time.Microsecond
	eagerPolls    = 200
	// catchUpCommit bounds the changes held outside the map while a long history is read.
	catchUpCommit = 1 << 16
)

// A read is one look at the published checkpoint, with the fold that follows.
type read struct {
	done chan struct{} // closed once err is final
	err  error
}

func newRead() *read { return &read{done: make(chan struct{})} }

// follow is the follower: the one goroutine that changes the registry. It polls
// the published checkpoint, folds the leaves under it, and queues epochs.
func (l *Log) follow(ctx context.Context) {
	var complaints complaint.Throttle
	timer := time.NewTimer(0)
	eagerPollsLeft := 0
	var judgedBy *policies // the policy may have changed while the log was starting
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.publishing:
			eagerPollsLeft = eagerPolls
		case <-l.readWanted:
		case <-timer.C:
		}
		inForce := l.policies.Load()
		if inForce != judgedBy {
			l.state.rejudge(inForce.own)
			judgedBy = inForce
		}
		changed, err := l.readCheckpoint(ctx)
		l.stopIfLost(err)
		l.state.setStale(l.driver.Stale(err))
		if err == nil {
			l.tendEpoch(ctx)
		} else if ctx.Err() == nil && complaints.Due() {
			l.cfg.Logger.Error("cannot read the log back from storage", "cause", err)
		}
		if changed {
			l.state.SetOutage(nil) // whoever published it had a quorum
			eagerPollsLeft = 0
		}
		if eagerPollsLeft > 0 {
			eagerPollsLeft--
			timer.Reset(eagerInterval)
		} else {
			l.driver.Tend(l.cfg.Logger)
			timer.Reset(pollInterval)
		}
	}
}

// readCheckpoint makes one read, and reports whether it found a new checkpoint.
func (l *Log) readCheckpoint(ctx context.Context) (bool, error) {
	this, previous, folded := l.state.beginRead()
	changed, err := l.foldPublished(ctx, previous, folded)
	this.err = err
	close(this.done)
	return changed, err
}

// beginRead returns the read that now begins, with the checkpoint and the tree that it starts from.
func (s *state) beginRead() (*read, *policy.Checkpoint, anchor.Tree) {
	s.mu.Lock()
	defer s.mu.Unlock()
	this := s.nextRead
	s.nextRead = newRead()
	return this, s.checkpoint, s.registry.Tree()
}

// foldPublished folds the leaves that the published checkpoint adds to the folded tree.
func (l *Log) foldPublished(ctx context.Context, previous *policy.Checkpoint, folded anchor.Tree) (changed bool, err error) {
	signed, err := l.tree.ReadCheckpoint(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		if previous == nil {
			return false, nil // the log has yet to publish its first
		}
		// The checkpoint has gone, which matters only if that hides what other front ends have published.
		return false, l.driver.Stale(err)
	}
	if err != nil {
		return false, err
	}
	seenAt := time.Now()
	alreadyFolded := previous != nil && bytes.Equal(signed, previous.Note) && previous.Size == folded.Size()
	if alreadyFolded {
		return false, nil
	}
	// The quorum is not demanded here: the policy may have changed since this was published.
	checkpoint, _, err := l.openStored(signed)
	if err != nil {
		return false, err
	}
	if checkpoint.Size < folded.Size() {
		// An older checkpoint does no harm, as long as storage still has all that was folded.
		return false, l.tree.CheckHolds(ctx, "an earlier checkpoint", policy.Head{Size: folded.Size(), Root: folded.Root()})
	}

	// The handlers checked each statement's signature before it was written.
	const checkSignatures = false
	err = registry.Read(ctx, l.tree.LogReader, folded, checkpoint.Head, checkSignatures, func(leaves []registry.Leaf) error {
		l.state.fold(checkpoint, seenAt, leaves)
		return ctx.Err()
	})
	_, forked := errors.AsType[*registry.Fork](err)
	if forked || tile.IsDamage(err) {
		return false, storage.LostHistory("storage does not hold the leaves of its checkpoint (%v)", err)
	}
	if err != nil {
		return false, err
	}
	l.state.fold(checkpoint, seenAt, nil) // a checkpoint that adds no leaves becomes the latest too
	l.tree.NoteSize(checkpoint.Size)
	l.witnesses.Observe(checkpoint.Size, l.driver.PeerCosignatures(checkpoint))
	return true, nil
}

// fold applies leaves that are under checkpoint, and wakes whoever waits for them.
func (s *state) fold(checkpoint *policy.Checkpoint, seenAt time.Time, leaves []registry.Leaf) {
	defer s.derived.Flush() // runs last, so that nobody waits on the lock for the disk
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checkpoint = checkpoint
	s.seenAt = seenAt
	for i := range leaves {
		leaf := &leaves[i]
		s.registry.Fold(leaf)
		s.derived.Append(leaf)
		if leaf.Fault != nil {
			s.logger.Error("the log holds a leaf that proves cheating; somebody else writes to its storage", "cause", leaf.Fault)
			continue
		}
		w := s.writeOfLocked(leaf)
		if w == nil {
			continue
		}
		w.checkpoint = checkpoint
		w.index = leaf.Index
		w.accepted = leaf.Accepted
		s.settleLocked(w)
		if leaf.Epoch != nil && s.epoch.usable {
			s.servedAt = seenAt
		}
	}
	// Before the first epoch nothing else commits the map, and no lookup needs it to stand still.
	if s.epoch == nil && s.registry.Uncommitted() > catchUpCommit {
		s.registry.Commit()
	}
}

// writeOfLocked returns the write that waits for a leaf. There is none for a leaf
// from another front end or from before a restart, or one that was given up on.
func (s *state) writeOfLocked(leaf *registry.Leaf) *write {
	var w *write
	switch {
	case leaf.Statement != nil:
		w = s.writes[leaf.Statement.ID]
	case s.stamp != nil && s.stamp.hash == leaf.Hash:
		w = s.stamp
	case s.epoch != nil:
		w = s.epoch.write
	}
	if w == nil || w.hash != leaf.Hash || isClosed(w.done) {
		return nil
	}
	return w
}

// setStale records why other front ends' leaves cannot be seen, or with nil that they can.
// A front end that cannot see them is not ready, and takes no statements.
func (s *state) setStale(err error) {
	// Only the follower changes staleErr, so it may look without the lock.
	if err == nil && s.staleErr == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.staleErr = err
	if err != nil {
		s.storageErr = err
	}
}

// catchUp returns once this front end has folded all that was published before
// the call. It reports whether that took a read, which it does only on shared storage.
func (l *Log) catchUp(ctx context.Context) (bool, error) {
	return l.driver.CatchUp(ctx, l.awaitRead)
}

// awaitRead has the follower begin a read, and waits for its end.
func (l *Log) awaitRead(ctx context.Context) error {
	next, err := l.state.upcomingRead()
	if err != nil {
		return err
	}
	l.readWanted.Raise()
	select {
	case <-next.done:
	case <-l.life.Done():
		return reply.ErrStopping
	case <-ctx.Done():
		return reply.ErrSlow
	}
	if next.err != nil {
		return reply.ErrStorage
	}
	return nil
}

// upcomingRead returns the read that has yet to begin, or a problem if there is no follower yet to make it.
func (s *state) upcomingRead() (*read, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.phase == phaseStarting {
		return nil, s.whyClosedLocked()
	}
	return s.nextRead, nil
}
