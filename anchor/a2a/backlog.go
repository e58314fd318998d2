package a2a

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/internal/callwire"
)

const (
	// New calls wait while this many calls, or bytes of their payloads, have ended and are not recorded yet.
	maxBacklog      = 256
	maxBacklogBytes = 64 << 20
	// batchSize is how many calls are recorded under one hold of the home's lock, for which anchoring waits too.
	batchSize = 32

	// tendEvery is how often a recorder with unrecorded calls looks after them.
	tendEvery = 5 * time.Second
	// A call that is not recorded yet is named in the chain after firstOpenAfter, and then once in openAgainAfter.
	firstOpenAfter = 30 * time.Second
	openAgainAfter = 15 * time.Minute
)

var errClosed = errors.New("the recorder is closed")

// A backlog holds a recorder's calls from their notes to their records.
type backlog struct {
	// mu guards all fields. It is never held while anything is written.
	mu sync.Mutex
	// unrecorded holds every noted call, under way or ended.
	unrecorded map[*notedCall]*tracked
	// queue holds the ended calls that are to be written next, and failed those that wait for another try.
	queue, failed []*notedCall
	// behind and behindBytes count the calls in those two, and in the batch that is being written.
	behind, behindBytes int
	// lastErr is why calls are in failed.
	lastErr error
	// isDraining says that a goroutine is writing the queue.
	isDraining bool
	// progress is closed, and replaced, when calls have been written or the writing stops.
	progress chan struct{}

	// timer is set while a call of tend is due or running.
	timer    *time.Timer
	isClosed bool
}

// tracked is what the backlog knows of a call. It is apart from the notedCall, which others own and change.
type tracked struct {
	open callwire.OpenCall
	// openDue is when the chain should next say that the call is open.
	openDue time.Time
	// isBehind says that the call counts in behind, and with bytes in behindBytes.
	isBehind bool
	bytes    int
}

func (b *backlog) announceProgress() {
	close(b.progress)
	b.progress = make(chan struct{})
}

// admit waits until there is room for another call.
func (b *backlog) admit(ctx context.Context) error {
	for {
		b.mu.Lock()
		isClosed := b.isClosed
		hasRoom := b.behind < maxBacklog && b.behindBytes < maxBacklogBytes
		isStuck := !b.isDraining && b.lastErr != nil
		lastErr, progress := b.lastErr, b.progress
		b.mu.Unlock()
		switch {
		case isClosed:
			return errClosed
		case hasRoom:
			return nil
		case isStuck:
			return fmt.Errorf("too many earlier calls are not recorded yet: %w", lastErr)
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// countBehind counts a call that has ended, once. The caller holds b.mu.
func (b *backlog) countBehind(c *notedCall) {
	t := b.unrecorded[c]
	if t.isBehind {
		return
	}
	t.isBehind, t.bytes = true, c.size()
	b.behind++
	b.behindBytes += t.bytes
}

// forget drops calls that are recorded.
func (b *backlog) forget(calls []*notedCall) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range calls {
		t := b.unrecorded[c]
		if t.isBehind {
			b.behind--
			b.behindBytes -= t.bytes
		}
		delete(b.unrecorded, c)
	}
	b.announceProgress()
}

// track takes on a call that has a note.
func (rec *Recorder) track(c *notedCall) {
	r := c.record()
	open := callwire.OpenCall{CallID: r.CallID, CallerDID: r.CallerDID, CalleeDID: r.CalleeDID, Role: string(c.Role)}
	b := &rec.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	b.unrecorded[c] = &tracked{open: open, openDue: time.Now().Add(firstOpenAfter)}
	rec.tendLater()
}

// file records a call that has ended: now, or soon if the recorder writes behind.
func (rec *Recorder) file(c *notedCall) {
	b := &rec.backlog
	b.mu.Lock()
	later := rec.opts.WriteBehind && !b.isClosed
	if later {
		b.countBehind(c)
		b.queue = append(b.queue, c)
		rec.startDraining()
	}
	b.mu.Unlock()
	if !later {
		rec.write([]*notedCall{c})
	}
}

// retryLater leaves calls to the next tending. cause is nil if they have not been tried yet.
func (rec *Recorder) retryLater(calls []*notedCall, cause error) {
	b := &rec.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range calls {
		b.countBehind(c)
	}
	b.failed = append(b.failed, calls...)
	b.lastErr = cmp.Or(cause, b.lastErr)
}

// retry queues the calls that wait for another try.
func (rec *Recorder) retry() {
	b := &rec.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue = slices.Concat(b.failed, b.queue)
	b.failed, b.lastErr = nil, nil
	rec.startDraining()
}

// startDraining has the queue written. The caller holds the backlog's lock.
func (rec *Recorder) startDraining() {
	b := &rec.backlog
	if b.isDraining || len(b.queue) == 0 {
		return
	}
	b.isDraining = true
	go func() {
		for batch := b.nextBatch(); len(batch) > 0; batch = b.nextBatch() {
			rec.write(batch)
		}
	}()
}

// nextBatch takes calls off the queue. If there are none, the draining has ended.
func (b *backlog) nextBatch() []*notedCall {
	b.mu.Lock()
	defer b.mu.Unlock()
	size := min(len(b.queue), batchSize)
	batch := slices.Clone(b.queue[:size])
	b.queue = slices.Delete(b.queue, 0, size)
	if size == 0 {
		b.isDraining = false
		b.announceProgress()
	}
	return batch
}

// drain tries every call that has ended, and returns why some are still not recorded.
func (rec *Recorder) drain() error {
	rec.retry()
	b := &rec.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.isDraining {
		progress := b.progress
		b.mu.Unlock()
		<-progress
		b.mu.Lock()
	}
	if len(b.failed) > 0 && b.lastErr != nil {
		return fmt.Errorf("%d calls are noted in %s, and its next recorder will record them: %w", len(b.failed), rec.home, b.lastErr)
	}
	return nil
}

// Close refuses further HTTP calls, and waits until those that have ended are recorded.
// A call that is still under way is recorded when it ends, or else by the home's next recorder.
func (rec *Recorder) Close() error {
	b := &rec.backlog
	b.mu.Lock()
	b.isClosed = true
	b.announceProgress()
	b.mu.Unlock()
	defer rec.journal.Release()
	return rec.drain()
}

// tendLater sets the timer, unless it is set. The caller holds the backlog's lock.
func (rec *Recorder) tendLater() {
	b := &rec.backlog
	if b.timer != nil {
		return
	}
	b.timer = time.AfterFunc(tendEvery, func() {
		rec.tend(time.Now())
		b.mu.Lock()
		b.timer = nil
		isNeeded := len(b.unrecorded) > 0 || (rec.opts.WriteBehind && !b.isClosed)
		if isNeeded {
			rec.tendLater()
		}
		b.mu.Unlock()
		if !isNeeded {
			// Programs need not call Close, so a recorder that is idle holds no file.
			rec.journal.Release()
		}
	})
}

// tend takes over from processes that have crashed, tries again what failed, and says which calls are open.
// What fails here is tried again next time, and shows when a call is recorded.
func (rec *Recorder) tend(now time.Time) {
	b := &rec.backlog
	b.mu.Lock()
	isClosed := b.isClosed
	var due []*tracked
	var open []callwire.OpenCall
	for _, t := range b.unrecorded {
		if !now.Before(t.openDue) {
			due = append(due, t)
			open = append(open, t.open)
		}
	}
	b.mu.Unlock()

	if !isClosed {
		_ = rec.adoptNotes()
	}
	rec.retry()
	if len(due) == 0 || rec.appendOpen(open) != nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range due {
		t.openDue = now.Add(openAgainAfter)
	}
}
