package audit

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// With a lookup and a first page, these keep an audit under 50 requests for each series.
const (
	maxSamples = 16
	maxProbes  = 30
)

// A history gives an install's earlier statements, as [client.Client.Statements] does.
// Each is signed and logged. Which ones it gives is only its word.
type history interface {
	statements(ctx context.Context, q client.Query) (page []*client.Logged, more bool, err error)
}

// A mark is a statement on its way to being compared with the chain.
type mark struct {
	*anchor.Statement
	index uint64
	// checkpoint holds the statement, and gives the time, which is zero without a quorum.
	checkpoint *policy.Checkpoint
	time       time.Time
	// latest says that this is the lookup's, whose time is that of the epoch.
	latest bool
}

func markOf(s *anchor.Statement, index uint64, c *policy.Checkpoint) *mark {
	m := &mark{Statement: s, index: index, checkpoint: c}
	if c != nil {
		m.time, _ = c.Time()
	}
	return m
}

// A series is one install's statements in one log, walked in step with the chain.
type series struct {
	*question
	latest *mark
	// shown is the latest statement in the report.
	shown   *Statement
	history history
	// receipts are a pack's, which are checked even if the history comes from the log.
	receipts *packHistory
	// live asks the log, and is nil offline.
	live *client.Client

	// queue ends with latest once the history has no more to give. It is empty after the walk.
	queue    []*mark
	sampled  bool
	samples  int
	last     *mark       // the last that the history gave
	lastLeaf anchor.Hash // its leaf hash
	gap      bool        // the statements so far do not link up from the first
	// historyErr is why the history ended early.
	historyErr error

	// good is the last statement that matched the chain, and bad the first after it that did not.
	good, bad *mark

	// lastTime is when the latest statement was made, if a receipt shows it.
	lastTime time.Time
	// pulses has the statements that were reached, if silence is to be judged offline.
	pulses []pulse
}

func (a *audit) newSeries(q *question, shown *Statement) *series {
	s := &series{question: q, shown: shown, live: q.client, latest: markOf(q.answer.Statement, q.answer.Index, q.answer.Checkpoint)}
	s.latest.latest = true
	needsEveryTime := a.MaxLag > 0 || a.Range != nil
	if q.client != nil {
		s.sampled = !needsEveryTime
		s.history = &logHistory{question: q, from: s.live, hurried: s.sampled}
		return s
	}
	s.receipts = &packHistory{evidence: a.evidence, policy: a.Policy, question: q}
	s.history = s.receipts
	if !a.Offline {
		s.live, _ = client.New(a.Policy, q.log, a.Client) // asking the log for its lookup reports the error
	}
	// Whoever carried the pack could have swapped its receipts for later ones.
	if s.live != nil && needsEveryTime {
		s.history = &logHistory{question: q, from: s.live}
	}
	return s
}

func (s *series) close() {
	if s.receipts != nil {
		s.receipts.close()
	}
}

// fromPack reports whether the statements that were walked are a pack's, and not the log's.
func (s *series) fromPack() bool { return s.history == history(s.receipts) }

// dateLatest sets lastTime. Online it takes only the log's word, which is the earliest receipt.
func (s *series) dateLatest(ctx context.Context) {
	var logged time.Time
	walkedToIt := s.lastLeaf == anchor.LeafHash(s.lookup.Statement)
	switch {
	case walkedToIt && (s.live == nil || !s.fromPack()):
		logged = s.last.time
	// A log that gave no answer about the history is not waited for again.
	case s.live != nil && !errors.Is(s.historyErr, client.ErrUnreachable):
		var l *client.Logged
		err := retry(ctx, func() (err error) { l, err = s.live.Receipt(ctx, s.latest.index, 0); return err })
		if err == nil && bytes.Equal(l.Receipt.Leaf, s.lookup.Statement) {
			logged, _ = l.Checkpoint.Time()
		}
	}
	s.lastTime = logged
	if logged.After(s.latest.time) {
		s.lastTime = s.latest.time
	}
}

// holds reports whether the chain starts with the records of the latest statement.
func (s *series) holds() bool { return s.good == s.latest }

// complete reports whether the history gave every accepted statement: they link
// from the first to the one in the lookup, so none can have been left out.
func (s *series) complete() bool {
	return !s.gap && s.lastLeaf == anchor.LeafHash(s.lookup.Statement)
}

// advance drops the head of the queue, and fetches more when it runs dry.
func (s *series) advance(ctx context.Context) {
	if len(s.queue) > 0 {
		done := s.queue[0].latest
		if s.queue = s.queue[1:]; done || len(s.queue) > 0 {
			return
		}
	}
	if !s.fetch(ctx) {
		s.queue = append(s.queue, s.latest)
	}
}

// fetch adds to the queue, and reports whether to call it again. A sampled walk
// takes one page, and then the statements that cover evenly spaced records.
func (s *series) fetch(ctx context.Context) bool {
	var q client.Query
	if s.last != nil {
		q.MinIndex = s.last.index + 1
	}
	if s.last != nil && s.sampled {
		for q.Limit = 1; q.From <= s.last.Seq; q.From = s.latest.Seq * uint64(s.samples) / maxSamples {
			if s.samples++; s.samples > maxSamples {
				return false
			}
		}
	}
	page, more, err := s.history.statements(ctx, q)
	s.historyErr = err
	for _, l := range page {
		m := markOf(l.Statement, l.Receipt.Index, l.Checkpoint)
		if m.index > s.latest.index || m.Seq > s.latest.Seq || s.last != nil && (m.Seq < s.last.Seq || m.index <= s.last.index) {
			return false
		}
		s.gap = s.gap || m.Prev != s.lastLeaf
		s.queue, s.last, s.lastLeaf = append(s.queue, m), m, anchor.LeafHash(l.Receipt.Leaf)
	}
	return more && len(page) > 0 && s.last.index < s.latest.index
}

// settle ends the walk of a pack's receipts, over a chain of the given length.
func (s *series) settle(ctx context.Context, records uint64) error {
	if s.receipts == nil {
		return nil
	}
	for s.fromPack() && s.historyErr == nil && !s.receipts.done {
		s.queue = nil
		s.fetch(ctx)
	}
	err := s.historyErr
	if !s.fromPack() {
		err = s.receipts.check(ctx)
	}
	if errors.Is(err, errFalse) {
		s.historyErr = err
	} else if err != nil {
		return err
	}
	// The pack's maker chose these statements, and an inert one would point away from the change.
	if !s.holds() && !s.complete() {
		if s.good, s.bad = nil, nil; records >= s.latest.Seq {
			s.bad = s.latest
		}
	}
	return nil
}

// compare judges the head of the queue against the chain's first m.Seq records.
func (s *series) compare(m *mark, root, head anchor.Hash) bool {
	if m.Root == root && (!m.latest || m.Head == nil || *m.Head == head) {
		s.good, s.bad = m, nil
		return true
	}
	if s.bad == nil {
		s.bad = m
	}
	return false
}
