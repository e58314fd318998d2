package log

import (
	"cmp"
	"context"
	"time"

	"github.com/transparency-dev/tessera"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/retry"
	"github.com/anchorlog/anchorlog/log/internal/complaint"
	"github.com/anchorlog/anchorlog/log/internal/receipts"
	"github.com/anchorlog/anchorlog/log/internal/storage"
)

// writeTimeout gives up on a leaf that storage took and never delivered, as a database's
// failover can. Otherwise its install, or every lookup, would wait for ever.
const writeTimeout = 2 * waitTimeout

// A write is a leaf on its way into the log. It is settled once the follower has folded it, or storage has failed it.
type write struct {
	id    anchor.ID // the install's, or zero for an epoch
	leaf  []byte
	hash  anchor.Hash
	entry *tessera.Entry
	// isLast marks a last epoch, the only leaf that a retired log adds.
	isLast bool
	// handedAt is when Tessera was given it. The state's lock guards it.
	handedAt time.Time

	// done is closed, under the state's lock, once the fields below are final.
	done chan struct{}
	// checkpoint holds the leaf. It is nil if storage failed, in which case the leaf may still turn up.
	checkpoint *policy.Checkpoint
	index      uint64
	accepted   bool // by the rules, when it was folded
	turnedAway bool // because the log was retired while it waited
}

func newWrite(id anchor.ID, leaf []byte) *write {
	entry := tessera.NewEntry(leaf)
	return &write{id: id, leaf: leaf, hash: anchor.Hash(entry.LeafHash()), entry: entry, done: make(chan struct{})}
}

// prove returns the receipt of a write that has its checkpoint.
func (w *write) prove(ctx context.Context, tiles *registry.Tiles) (*anchor.Receipt, error) {
	return receipts.Prove(ctx, tiles, receipts.Leaf{Index: w.index, Data: w.leaf, Hash: w.hash}, w.checkpoint)
}

func (s *state) enqueueLocked(w *write) {
	s.queue = append(s.queue, w)
	s.queued.Raise()
}

// settleLocked wakes whoever waits for a write, and lets its install start another.
func (s *state) settleLocked(w *write) {
	if isClosed(w.done) {
		return
	}
	if s.writes[w.id] == w {
		delete(s.writes, w.id)
	}
	close(w.done)
}

// sequence is the sequencer. It hands Tessera the queue, timed so that a batch is integrated just
// as the next checkpoint may be signed. An idle log thus answers at once, and a busy one pays
// for one batch's syncs with each checkpoint.
func (l *Log) sequence(ctx context.Context) {
	var lastBatch time.Time
	var complaints complaint.Throttle
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.state.queued:
		}
		// A checkpoint may appear during a wait, and put the batch off further.
		batch, wait := l.state.takeBatch(l.driver, lastBatch)
		for wait > 0 && retry.Sleep(ctx, wait) {
			batch, wait = l.state.takeBatch(l.driver, lastBatch)
		}
		batch = l.fence(ctx, batch)
		if len(batch) == 0 {
			continue
		}

		lastBatch = time.Now()
		entries := make([]*tessera.Entry, len(batch))
		for i, w := range batch {
			entries[i] = w.entry
		}
		failed, err := l.tree.Append(ctx, entries)
		l.stopIfLost(err)
		if err != nil && ctx.Err() == nil && complaints.Due() {
			l.cfg.Logger.Error("storage failed a batch; its senders will try again", "leaves", len(failed), "cause", err)
		}
		l.state.endBatch(batch, lastBatch, failed, err)
	}
}

// takeBatch empties the queue and returns it, or returns how long the driver wants it to wait.
func (s *state) takeBatch(driver storage.Driver, lastBatch time.Time) ([]*write, time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	wait := driver.BatchDelay(lastBatch, s.seenAt)
	if wait > 0 {
		return nil, wait
	}
	batch := s.queue
	s.queue = nil
	return batch, 0
}

// endBatch settles the writes at the failed positions of a batch. The others are left for the follower.
func (s *state) endBatch(batch []*write, handedAt time.Time, failed []int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.storageErr = cmp.Or(err, s.staleErr)
	for _, w := range batch {
		w.handedAt = handedAt
	}
	for _, i := range failed {
		s.settleLocked(batch[i])
	}
}

// watchStorage notices a database that is away or was wound back, even if nobody writes to this
// front end. It is apart from the follower, which can carry on without the database.
func (l *Log) watchStorage(ctx context.Context) {
	var complaints complaint.Throttle
	l.driver.Watch(ctx, func() {
		_, err := l.tree.CheckSize(ctx)
		l.stopIfLost(err)
		if err != nil && ctx.Err() == nil && complaints.Due() {
			l.cfg.Logger.Error("cannot read the database", "cause", err)
		}
		l.state.endStorageCheck(err)
	})
}

// endStorageCheck records a check's failure, if any, and gives up on the writes that are overdue.
func (s *state) endStorageCheck(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.storageErr = err
	}
	for _, w := range s.writes {
		s.expireLocked(w)
	}
	if s.epoch != nil {
		s.expireLocked(s.epoch.write)
	}
}

// expireLocked settles a write that is overdue. If its leaf turns up after all, it is folded like another front end's.
func (s *state) expireLocked(w *write) {
	if !w.handedAt.IsZero() && time.Since(w.handedAt) > writeTimeout {
		s.settleLocked(w)
	}
}
