package log

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/log/internal/logdir"
	"github.com/anchorlog/anchorlog/log/internal/receipts"
)

// A retired log answers lookups under the last epoch in its storage, whichever front end wrote that, and whenever.
// It adds one only if a statement came after that epoch's checkpoint.

// tendEpoch is the follower's step after each read.
func (l *Log) tendEpoch(ctx context.Context) {
	if !l.Retired() {
		l.state.commitEpoch(l.tree.Tiles, l.cfg.Signer)
		return
	}
	if err := l.settleLastEpoch(ctx); err != nil && ctx.Err() == nil && l.complaints.Due() {
		l.cfg.Logger.Error("cannot find the last epoch of the retired log", "cause", err)
	}
}

// settleLastEpoch takes up the last epoch or queues one, once nothing else is under way at any front end.
func (l *Log) settleLastEpoch(ctx context.Context) error {
	checkpoint := l.state.awaitsLastEpoch()
	if checkpoint == nil {
		return nil
	}
	next, err := l.tree.NextIndex(ctx)
	if err != nil || next != checkpoint.Size {
		return err
	}
	last, err := findLastEpoch(ctx, l.tree.Tiles, checkpoint.Head)
	if err != nil {
		return err
	}
	if last == nil {
		l.state.queueLastEpoch(l.tree.Tiles)
		return nil
	}
	l.state.takeUpLastEpoch(last, l.tree.Tiles)

	acknowledgement := filepath.Join(l.dir, logdir.EndedFile)
	if _, err := os.Stat(acknowledgement); err == nil {
		return nil
	}
	l.cfg.Logger.Info("the log has its last epoch, and adds no more leaves", "size", checkpoint.Size, "epoch", last.Index)
	return os.WriteFile(acknowledgement, nil, 0o644)
}

// findLastEpoch returns a tree's last epoch, or nil if it has none or a statement came after that epoch's checkpoint.
func findLastEpoch(ctx context.Context, tiles *registry.Tiles, head policy.Head) (*receipts.Leaf, error) {
	leaves := receipts.NewReader(ctx, tiles, nil, &policy.Checkpoint{Head: head})
	var last *receipts.Leaf
	var reflected uint64 // the number of leaves that the last epoch's map reflects
	for size := head.Size; size > reflected; size-- {
		data, err := leaves.Leaf(size - 1)
		if err != nil || anchor.IsStatement(data) {
			return nil, err
		}
		_, about, err := anchor.ParseEpoch(data)
		if last == nil && err == nil {
			last = &receipts.Leaf{Index: size - 1, Data: data}
			reflected = about.Size
		}
	}
	return last, nil
}

// awaitsLastEpoch returns the latest checkpoint, if this front end has nothing under way and answers no lookups under that.
func (s *state) awaitsLastEpoch() *policy.Checkpoint {
	s.mu.Lock()
	defer s.mu.Unlock()
	fullyFolded := s.checkpoint != nil && s.checkpoint.Size == s.registry.Size()
	if s.phase != phaseOpen || !fullyFolded || s.derived.Saving() || len(s.writes) > 0 {
		return nil
	}
	e := s.epoch
	if e == nil {
		return s.checkpoint
	}
	justFailed := e.checkpoint == nil && time.Since(e.created) < busyEpochInterval
	// Only an epoch that was taken up is under the checkpoint that it is about.
	isSettled := e.usable && e.about == s.checkpoint && e.checkpoint == s.checkpoint
	if !isClosed(e.done) || justFailed || isSettled {
		return nil
	}
	return s.checkpoint
}

// queueLastEpoch waits for a checkpoint that has today's quorum, since no later epoch will make up for this one.
func (s *state) queueLastEpoch(tiles *registry.Tiles) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.checkpoint.CheckQuorum() != nil {
		return
	}
	leaf := (&anchor.Epoch{Map: s.registry.Commit(), Checkpoint: s.checkpoint.Note}).Bytes()
	e := &epoch{write: newWrite(anchor.ID{}, leaf), about: s.checkpoint, created: time.Now(), usable: true}
	e.isLast = true
	s.replaceEpochLocked(e, tiles)
	s.enqueueLocked(e.write)
}

// takeUpLastEpoch answers lookups under an epoch that reflects every folded statement.
func (s *state) takeUpLastEpoch(last *receipts.Leaf, tiles *registry.Tiles) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.registry.Commit()
	s.answerUnderLocked(last, tiles)
	s.storageErr = s.staleErr // no write will come to show that storage works again
}

// answerUnderLocked answers every lookup under an epoch from storage, which commits to the map as it now stands.
func (s *state) answerUnderLocked(last *receipts.Leaf, tiles *registry.Tiles) {
	e := &epoch{write: newWrite(anchor.ID{}, last.Data), about: s.checkpoint, usable: true}
	e.checkpoint = s.checkpoint
	e.index = last.Index
	close(e.done)
	s.replaceEpochLocked(e, tiles)
	s.servedAt = time.Now()
}
