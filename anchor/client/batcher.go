package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/internal/batch"
)

const (
	// gatherTime is how long a statement waits for company. It is short beside the 100 ms between a log's checkpoints.
	gatherTime = 25 * time.Millisecond
	// aloneTime is how long statements go one to a request after a batch has failed as a whole.
	aloneTime = time.Minute
	// maxAlone bounds the requests of one statement that are under way to a log, and so the connections.
	maxAlone = 64
)

// A Batcher submits the statements of many installs, and puts those that come at about the same time into one request.
// They may be for different logs, and under different policies and tokens. A statement goes at once if no other is
// under way to its log. Where batches fail, as with a log of an earlier release, each is sent alone for a while.
//
// The zero value is ready, and is safe for concurrent use.
type Batcher struct {
	mu    sync.Mutex
	lanes map[destination]*lane
}

// A destination is what the statements of one request must have in common.
type destination struct {
	url  string
	opts Options
}

// A lane has the statements for one destination.
type lane struct {
	alone chan struct{} // holds a value for each request of one statement

	mu         sync.Mutex // guards the rest
	callers    int        // how many statements are under way
	gathering  *gathering // the batch that can still be joined, or nil
	aloneUntil time.Time
}

// A gathering is one batch. The lane's lock guards it until it is sent.
type gathering struct {
	members []*member
	size    int // of the statements, in bytes
	// full is closed when there is no room for more.
	full chan struct{}
	// done is closed once the members' outcomes are final.
	done chan struct{}
	// abandon ends the request. The last of the waiting callers calls it. The lane's lock always guards that count.
	abandon context.CancelFunc
	waiting int
}

// A member is one statement of a batch. If it ends with neither a receipt nor an error, it is to be sent alone.
type member struct {
	ctx    context.Context
	client *Client
	leaf   []byte
	token  string

	logged *Logged
	err    error
}

// Submit is [Client.Submit], with the same results. Clients that share a *policy.Policy also share the work of checking a checkpoint.
func (b *Batcher) Submit(ctx context.Context, c *Client, leaf []byte) (*Logged, error) {
	token, err := c.tokenFor(leaf)
	if err != nil {
		return nil, err
	}
	m := &member{ctx: ctx, client: c, leaf: leaf, token: token}
	l := b.laneFor(c)
	g := l.enter(m)
	defer l.leave(g)
	if g != nil {
		select {
		case <-g.done:
		case <-ctx.Done():
			return nil, c.gaveUp(ctx)
		}
	}
	switch {
	case m.err != nil:
		return nil, m.err
	case m.logged != nil:
		return c.withStatement(m.logged)
	}
	select {
	case l.alone <- struct{}{}:
		defer func() { <-l.alone }()
		return c.Submit(ctx, leaf)
	case <-ctx.Done():
		return nil, c.gaveUp(ctx)
	}
}

func (c *Client) gaveUp(ctx context.Context) error {
	return fmt.Errorf("%w from %s: %w", ErrUnreachable, c.log.Origin, ctx.Err())
}

func (b *Batcher) laneFor(c *Client) *lane {
	b.mu.Lock()
	defer b.mu.Unlock()
	to := destination{c.log.URL, c.opts}
	if b.lanes == nil {
		b.lanes = map[destination]*lane{}
	}
	if b.lanes[to] == nil {
		b.lanes[to] = &lane{alone: make(chan struct{}, maxAlone)}
	}
	return b.lanes[to]
}

// enter returns the batch that a statement has joined, or nil if it is to go alone.
func (l *lane) enter(m *member) *gathering {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.callers++
	if l.callers == 1 || time.Now().Before(l.aloneUntil) {
		return nil
	}
	if l.gathering == nil {
		// The request is no one caller's, so it lasts while any of them waits.
		ctx, abandon := context.WithCancel(context.WithoutCancel(m.ctx))
		l.gathering = &gathering{full: make(chan struct{}), done: make(chan struct{}), abandon: abandon}
		go l.send(ctx, l.gathering)
	}
	g := l.gathering
	g.members = append(g.members, m)
	g.size += len(m.leaf)
	g.waiting++
	if !batch.HasRoom(len(g.members), g.size) {
		l.gathering = nil
		close(g.full)
	}
	return g
}

// leave undoes enter.
func (l *lane) leave(g *gathering) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.callers--
	if g == nil {
		return
	}
	g.waiting--
	if g.waiting == 0 {
		l.stopGatheringLocked(g)
		g.abandon()
	}
}

func (l *lane) stopGatheringLocked(g *gathering) {
	if l.gathering == g {
		l.gathering = nil
	}
}

// send lets a batch fill, sends it, and wakes its callers. It never waits for an earlier request.
func (l *lane) send(ctx context.Context, g *gathering) {
	defer close(g.done)
	select {
	case <-time.After(gatherTime):
	case <-g.full:
	}
	l.mu.Lock()
	l.stopGatheringLocked(g)
	l.mu.Unlock()

	members := slices.DeleteFunc(g.members, func(m *member) bool { return m.ctx.Err() != nil })
	if len(members) < 2 {
		return
	}
	err := submitBatch(ctx, members)
	if err == nil || ctx.Err() != nil {
		return
	}
	// Whatever the cause, it may lie in the route or the size, as with a proxy that just hangs up.
	l.mu.Lock()
	l.aloneUntil = time.Now().Add(aloneTime)
	l.mu.Unlock()
	if wouldFailAlone(err) {
		for _, m := range members {
			m.err = err
		}
	}
}

// wouldFailAlone reports whether a batch's failure says that the log is away, or that a proxy wants fewer requests.
// Sending each statement at once would then only add to the trouble.
func wouldFailAlone(err error) bool {
	problem, refused := errors.AsType[*Problem](err)
	if !refused {
		return errors.Is(err, ErrUnreachable)
	}
	fromProxy := problem.Reason == ""
	return problem.Status == http.StatusTooManyRequests || fromProxy && problem.Status > http.StatusNotImplemented
}
