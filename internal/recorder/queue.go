package recorder

import (
	"context"
	"sync"
)

// A Queue is a recorder for many goroutines. Entries reach the chain in the order in which they
// were added, and those that wait together share their syncs. It holds the home's lock only while
// it has something to write. It takes whatever it is given, so its callers must bound that.
type Queue struct {
	ctx      context.Context
	recorder *Recorder // belongs to the goroutine that is writing

	mu      sync.Mutex
	waiting []*Ticket
	writing bool // whether that goroutine runs
}

// A Ticket stands for the entries of one call of [Queue.Add].
type Ticket struct {
	entries []Entry
	results []Result
	done    chan struct{}
}

// NewQueue returns a queue for a home, and touches nothing yet. Once ctx has ended, entries fail rather than wait for the lock.
// A queue needs no closing: wait for the last ticket.
func NewQueue(ctx context.Context, home string) *Queue {
	return &Queue{ctx: ctx, recorder: New(home)}
}

// Add queues entries, and returns at once. They must not change until the ticket is done.
func (q *Queue) Add(entries ...Entry) *Ticket {
	ticket := &Ticket{entries: entries, done: make(chan struct{})}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, ticket)
	if !q.writing {
		q.writing = true
		go q.writeUntilEmpty()
	}
	return ticket
}

// Wait returns each entry's result, once all are on disk or have failed.
func (t *Ticket) Wait() []Result {
	<-t.done
	return t.results
}

func (q *Queue) writeUntilEmpty() {
	for tickets := q.take(); tickets != nil; tickets = q.take() {
		var entries []Entry
		for _, ticket := range tickets {
			entries = append(entries, ticket.entries...)
		}
		results := q.recorder.AppendAll(q.ctx, entries)
		// The lock goes first, so that whoever has waited for the last ticket finds the home free.
		q.releaseIfIdle()
		for _, ticket := range tickets {
			count := len(ticket.entries)
			ticket.results = results[:count:count]
			results = results[count:]
			ticket.entries = nil
			close(ticket.done)
		}
	}
}

// take returns the tickets that wait. If there are none, the caller must stop writing.
func (q *Queue) take() []*Ticket {
	q.mu.Lock()
	defer q.mu.Unlock()
	tickets := q.waiting
	q.waiting = nil
	q.writing = tickets != nil
	return tickets
}

func (q *Queue) releaseIfIdle() {
	q.mu.Lock()
	isIdle := q.waiting == nil
	q.mu.Unlock()
	if isIdle {
		q.recorder.Release()
	}
}
