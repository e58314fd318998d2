package log

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/batch"
	"github.com/anchorlog/anchorlog/log/internal/limit"
	"github.com/anchorlog/anchorlog/log/internal/reply"
)

const (
	// stragglerWait is how long, beyond the checkpoint interval, a batch's answer waits
	// for the statements that could not be queued at once, after the others have their outcomes.
	stragglerWait = 3 * time.Second
	// provingTimeout bounds the reading of tiles for an answer.
	provingTimeout = 5 * time.Second
)

// A member is one statement of a batch.
type member struct {
	submission
	// queued is its write, if that joined the queue at the first try.
	queued *write

	// It ends with one of these.
	logged *inclusion
	err    error
}

// serveBatch gives each statement of a request the outcome that it would have had alone.
func (l *Log) serveBatch(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
	leaves, err := l.readBatch(w, r)
	if err != nil {
		return err
	}
	l.metrics.batched.Add(float64(len(leaves)))
	places := l.gates.statements.TakeSome(len(leaves))
	defer l.gates.statements.Release(places)

	members := make([]member, len(leaves))
	for i, leaf := range leaves {
		members[i].leaf = leaf
		switch {
		case len(leaf) > anchor.MaxStatementSize:
			members[i].err = reply.ErrTooLarge
		case i >= places:
			members[i].err = reply.ErrOverloaded
		}
	}
	l.openMembers(members, sync.OnceValue(func() limit.Sender { return l.identify(r) }))
	l.placeMembers(ctx, members)

	// The time for waiting may be over, which must not cost the others their proofs.
	proving, cancel := context.WithTimeout(r.Context(), provingTimeout)
	defer cancel()
	body, err := json.Marshal(l.answerFor(proving, r, members))
	if err != nil {
		return err
	}
	return reply.Send(l.gates.statements.Yielding(w), "application/json", reply.NoStore, append(body, '\n'))
}

// readBatch returns a request's statements. Slow senders fill a gate of their own, and hold no statement's place.
func (l *Log) readBatch(w http.ResponseWriter, r *http.Request) ([][]byte, error) {
	var body []byte
	err := l.gates.uploads.Try(func() (err error) {
		body, err = readBody(w, r, batch.MaxRequestSize, reply.ErrBatchTooLarge)
		return err
	})
	if err != nil {
		return nil, err
	}
	leaves, err := batch.Split(body)
	if errors.Is(err, batch.ErrTooMany) {
		return nil, reply.ErrBatchTooLarge
	}
	if err != nil {
		return nil, reply.Malformed("%v", err)
	}
	// Without the copies, one statement under way would keep the whole body in memory.
	for i, leaf := range leaves {
		leaves[i] = bytes.Clone(leaf[:min(len(leaf), anchor.MaxStatementSize+1)])
	}
	return leaves, nil
}

// openMembers checks each statement's form and signature, on all cores.
func (l *Log) openMembers(members []member, identify func() limit.Sender) {
	checks := make([]*verification, len(members))
	for i := range members {
		if members[i].err == nil {
			checks[i] = l.verifiers.begin(members[i].leaf)
		}
	}
	// Waiting for the last one first spares this goroutine from being woken for each.
	for i, check := range slices.Backward(checks) {
		if check != nil {
			members[i].submission, members[i].err = check.await(l.life, identify)
		}
	}
}

// placeMembers takes the statements through the rules and the limits, and waits for their outcomes.
//
// Most join the queue at once, in the request's order, and need no goroutine. The others are stragglers: one that was sent
// before, that may conflict, or whose install has another under way. Each install's stragglers take their turns in a goroutine.
func (l *Log) placeMembers(ctx context.Context, members []member) {
	byInstall := make(map[anchor.ID][]*member, len(members))
	for i := range members {
		m := &members[i]
		if m.err != nil {
			continue
		}
		id := m.statement.ID
		if byInstall[id] == nil {
			l.tryToQueue(m)
		}
		byInstall[id] = append(byInstall[id], m)
	}

	patience, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var stragglers sync.WaitGroup
	var queued []*member
	for _, own := range byInstall {
		switch {
		case len(own) > 1 || own[0].queued == nil && own[0].err == nil:
			stragglers.Go(func() { l.placeInTurn(patience, own) })
		case own[0].queued != nil:
			queued = append(queued, own[0])
		}
	}
	for _, m := range queued {
		l.awaitQueued(ctx, m)
		lostARace := m.logged == nil && m.err == nil
		if lostARace {
			stragglers.Go(func() { l.placeInTurn(patience, []*member{m}) })
		}
	}
	timer := time.AfterFunc(stragglerWait+l.witnesses.Interval(), giveUp)
	defer timer.Stop()
	stragglers.Wait()
}

// tryToQueue queues a statement, or refuses it, if that needs no wait. Otherwise it changes nothing.
func (l *Log) tryToQueue(m *member) {
	own := newWrite(m.statement.ID, m.leaf)
	w, _, err := l.admit(m.submission, own)
	switch {
	case w == own:
		m.queued = own
	case !dependsOnFold(err):
		m.err = err
	}
}

// awaitQueued waits for a queued statement's outcome. One that lost a race is left without any.
func (l *Log) awaitQueued(ctx context.Context, m *member) {
	w := m.queued
	m.queued = nil
	m.err = l.state.await(ctx, w.done)
	if m.err == nil {
		m.logged, m.err = w.outcome()
	}
}

// placeInTurn gives one install's statements their outcomes, as if each were sent once the one before had its answer.
func (l *Log) placeInTurn(ctx context.Context, own []*member) {
	for _, m := range own {
		if m.queued != nil {
			l.awaitQueued(ctx, m)
		}
		switch {
		case m.logged != nil || m.err != nil:
		case ctx.Err() != nil:
			m.err = reply.ErrSlow
		default:
			m.logged, m.err = l.place(ctx, m.submission)
		}
	}
}
