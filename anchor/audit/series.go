package audit

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/sigmemo"
)

// With a lookup and a first page, these keep an audit under 50 requests for each series.
const (
	maxSamples = 16
	maxProbes  = 30
)

// A loggedStatement is a statement with its place in the log, and its time.
type loggedStatement struct {
	*anchor.Statement
	index uint64
	// checkpoint holds the statement. It is nil if the policy does not know its key.
	checkpoint *policy.Checkpoint
	// time is the checkpoint's, or zero if that lacks the policy's quorum.
	time time.Time
	// statedTime is time or, without that, what the receipt's cosignatures say, unverified. It may be zero too.
	statedTime time.Time
	// fromLookup says that this is the lookup's statement. Its time is then the
	// epoch's, which may be long after the statement was made.
	fromLookup bool
	// afterHole says that the walk did not get the statement before it, and should have.
	afterHole bool
}

func newLoggedStatement(s *anchor.Statement, index uint64, checkpoint *policy.Checkpoint) *loggedStatement {
	logged := &loggedStatement{Statement: s, index: index, checkpoint: checkpoint}
	if checkpoint != nil {
		logged.time, _ = checkpoint.Time()
	}
	logged.statedTime = logged.time
	return logged
}

// provedIndex returns the statement's index, or 0 if the policy does not vouch for its receipt, whose maker then chose it.
func (s *loggedStatement) provedIndex() uint64 {
	if s.time.IsZero() {
		return 0
	}
	return s.index
}

func statementOf(receipt *client.Logged) *loggedStatement {
	logged := newLoggedStatement(receipt.Statement, receipt.Receipt.Index, receipt.Checkpoint)
	if logged.time.IsZero() {
		logged.statedTime = statedTimeOf(receipt.Receipt.Checkpoint)
	}
	return logged
}

// A series is one install's statements in one log. The scan walks them in step with the
// chain: it compares the head of the queue once it has read that many records, and advances.
type series struct {
	*lookupResult
	// latest is the statement in the lookup, and reported is its entry in the report.
	latest   *loggedStatement
	reported *Statement
	// memo has the signatures that the audit has checked.
	memo *sigmemo.Memo

	// history gives the statements that are walked.
	history history
	// packed has a pack's receipts, which are verified even if the history comes from the log. It is nil without a pack.
	packed *packHistory
	// online asks the log, wherever the lookup came from. It is nil offline.
	online *client.Client
	// sampled says that only some of a long history is walked, since no verdict needs every time.
	sampled bool
	samples int // how many have been taken

	// queue has the statements to compare next. It ends with latest once the
	// history has no more to give, and is empty after the walk.
	queue []*loggedStatement
	// lastFetched is the last statement that the history gave, and lastLeaf its leaf hash.
	lastFetched *loggedStatement
	lastLeaf    anchor.Hash
	// firstWithRecords is the first statement that covers a record, if the history linked up to it.
	firstWithRecords *loggedStatement
	// unlinked says that the statements so far do not link up from the series' first.
	unlinked bool
	// prefix is how many records are missing at the chain's start. The walk may begin at any
	// statement that covers no more than those, and startsLate says that it did not begin at the first.
	prefix     uint64
	startsLate bool
	// startIndex is where in the log the walk begins, if the history is the log's.
	startIndex uint64
	// historyErr is why the history ended early.
	historyErr error

	// lastMatch is the last statement that matched the chain, and firstMismatch
	// the first after it that did not. Either may be nil.
	lastMatch, firstMismatch *loggedStatement
	// latestInGap says that the latest statement ends inside a gap, where its root cannot be worked out.
	latestInGap bool
	holes       holeCheck
	// signsOfLife has the statements that were walked, if silence is to be judged offline.
	signsOfLife []signOfLife
}

// newSeries takes a lookup that has a statement, and chooses where the earlier ones come from.
func (a *audit) newSeries(l *lookupResult, reported *Statement) *series {
	latest := newLoggedStatement(l.answer.Statement, l.answer.Index, l.answer.Checkpoint)
	latest.fromLookup = true
	s := &series{lookupResult: l, latest: latest, reported: reported, memo: a.Policy.Memo()}

	// Without evidence there is nothing to walk with, and no pack to walk.
	nothingToWalk := l.isShortened() && l.shortening.noneLeft || a.evidence == nil && l.fromEvidence()
	if nothingToWalk || l.archiveErr != nil {
		s.history = noHistory{}
		return s
	}
	needsEveryTime := a.MaxLag > 0 || a.Range != nil
	if !l.fromEvidence() {
		s.online = l.client
		s.sampled = !needsEveryTime
		s.history = &logHistory{of: l, client: s.online, timeLimited: s.sampled}
		return s
	}
	// A disclosure has no pack, but it has no chain either, so its series are never walked.
	s.packed = &packHistory{of: l, pack: a.evidence.Pack(), open: a.openReceipt}
	s.history = s.packed
	if !a.Offline {
		s.online, _ = client.New(a.Policy, l.log, a.Client) // asking the log for its lookup reports the error
	}
	// Whoever carried the pack could have swapped its receipts for later ones.
	if s.online != nil && needsEveryTime {
		s.history = &logHistory{of: l, client: s.online}
	}
	return s
}

func (s *series) close() {
	if s.packed != nil {
		s.packed.close()
	}
}

// walksPack reports whether the statements that are walked are a pack's, and not the log's.
func (s *series) walksPack() bool { return s.history == history(s.packed) }

// holds reports whether the chain starts with the records of the latest statement.
func (s *series) holds() bool { return s.lastMatch == s.latest }

// matchedRecords returns how many records the last statement that matched the chain covers.
func (s *series) matchedRecords() uint64 {
	if s.lastMatch == nil {
		return 0
	}
	return s.lastMatch.Seq
}

// fetchedLatest reports whether the last statement that the history gave is the one in the lookup.
func (s *series) fetchedLatest() bool { return s.lastLeaf == anchor.LeafHash(s.latestLeaf()) }

// complete reports whether the history gave every accepted statement that covers a record after
// the prefix: they link up to the one in the lookup, so none can have been left out.
func (s *series) complete() bool { return !s.unlinked && s.fetchedLatest() }

// compare judges a statement by the root over as many records of the chain, and by the last one's hash if that is known.
func (s *series) compare(statement *loggedStatement, root anchor.Hash, head *anchor.Hash) bool {
	wrongHead := statement.fromLookup && statement.Head != nil && head != nil && *statement.Head != *head
	if statement.Root == root && !wrongHead {
		s.lastMatch = statement
		s.firstMismatch = nil
		return true
	}
	if s.firstMismatch == nil {
		s.firstMismatch = statement
	}
	return false
}

// advance drops the head of the queue, and fetches more when it runs dry. Its first call starts the walk.
func (s *series) advance(ctx context.Context) {
	if len(s.queue) > 0 {
		walkEnded := s.queue[0].fromLookup
		s.queue = s.queue[1:]
		if walkEnded || len(s.queue) > 0 {
			return
		}
	}
	if !s.fetch(ctx) {
		// The receipts after a false one are not read, which does not show that they are missing.
		s.latest.afterHole = !s.fetchedLatest() && s.historyErr == nil
		s.queue = append(s.queue, s.latest)
	}
}

// fetch adds to the queue, and reports whether to call it again.
func (s *series) fetch(ctx context.Context) bool {
	query, ok := s.nextQuery()
	if !ok {
		return false
	}
	page, more, err := s.history.statements(ctx, query)
	s.historyErr = err
	for _, receipt := range page {
		statement := statementOf(receipt)
		if !s.comesNext(statement) {
			return false
		}
		if statement.Prev != s.lastLeaf {
			startsInPrefix := s.lastFetched == nil && s.prefix > 0 && statement.Seq <= s.prefix
			s.startsLate = s.startsLate || startsInPrefix
			s.unlinked = s.unlinked || !startsInPrefix
			statement.afterHole = !startsInPrefix
		}
		if s.firstWithRecords == nil && statement.Seq > 0 && !s.unlinked && !s.startsLate {
			s.firstWithRecords = statement
		}
		s.queue = append(s.queue, statement)
		s.lastFetched = statement
		s.lastLeaf = anchor.LeafHash(receipt.Receipt.Leaf)
	}
	return more && len(page) > 0 && s.lastFetched.index < s.latest.index
}

// nextQuery returns what to ask the history, or false if the samples are used up. A sampled
// walk takes one page, and then the statements that cover evenly spaced records.
func (s *series) nextQuery() (client.Query, bool) {
	if s.lastFetched == nil {
		return client.Query{MinIndex: s.startIndex}, true
	}
	query := client.Query{MinIndex: s.lastFetched.index + 1}
	if !s.sampled {
		return query, true
	}
	query.Limit = 1
	for query.From <= s.lastFetched.Seq {
		s.samples++
		if s.samples > maxSamples {
			return client.Query{}, false
		}
		skipped := min(s.prefix, s.latest.Seq)
		query.From = skipped + (s.latest.Seq-skipped)*uint64(s.samples)/maxSamples
	}
	return query, true
}

// comesNext reports whether a statement lies between the last one that was fetched and the lookup's.
func (s *series) comesNext(statement *loggedStatement) bool {
	withinLookup := statement.index <= s.latest.index && statement.Seq <= s.latest.Seq
	last := s.lastFetched
	afterLast := last == nil || statement.index > last.index && statement.Seq >= last.Seq
	return withinLookup && afterLast
}

// finishPack verifies those of a pack's receipts that the walk over a chain of that many
// records did not reach. A false one is left in historyErr. It fails if they cannot be read.
func (s *series) finishPack(ctx context.Context, records uint64) error {
	if s.packed == nil {
		return nil
	}
	var err error
	if s.walksPack() {
		for s.historyErr == nil && !s.packed.done {
			s.queue = nil
			s.fetch(ctx)
		}
		err = s.historyErr
	} else {
		err = s.packed.verifyRest(ctx)
	}
	if errors.Is(err, errFalseProof) {
		s.historyErr = err
	} else if err != nil {
		return err
	}
	// The pack's maker chose these statements, and an inert one would point away from the change.
	// So unless they are all there, only the lookup's counts.
	if !s.holds() && !s.complete() {
		s.lastMatch = nil
		s.firstMismatch = nil
		if records >= s.latest.Seq && !s.latestInGap {
			s.firstMismatch = s.latest
		}
	}
	return nil
}

// latestTime returns when the latest statement was made, or zero if no receipt shows it.
// Online it takes only the log's word, which is the earliest receipt.
func (s *series) latestTime(ctx context.Context) time.Time {
	var logged time.Time
	logKnowsBetter := s.online != nil && s.walksPack()
	// A log that gave no answer about the history is not waited for again.
	canAsk := s.online != nil && !errors.Is(s.historyErr, client.ErrUnreachable)
	switch {
	case s.fetchedLatest() && !logKnowsBetter:
		logged = s.lastFetched.time
	case canAsk:
		receipt, err := fetchReceipt(ctx, s.online, s.latest.index, 0)
		if err == nil && bytes.Equal(receipt.Receipt.Leaf, s.latestLeaf()) {
			logged, _ = receipt.Checkpoint.Time()
		}
	}
	// The statement was there by the lookup's time, whatever a receipt says.
	if logged.After(s.latest.time) {
		return s.latest.time
	}
	return logged
}
