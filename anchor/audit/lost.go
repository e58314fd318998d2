package audit

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
)

// A fleet can declare that a key's records after some number are lost. Their owner then has neither
// them nor their hashes, so the latest statement cannot be checked. The series is shortened instead:
// its last statement about surviving records takes the latest one's place for the whole audit.

// A shortening keeps what a lookup said before its series was shortened.
type shortening struct {
	latest *loggedStatement
	// noneLeft says that no statement is about surviving records only. One of no records stands in.
	noneLeft bool
}

func (l *lookupResult) isShortened() bool { return l.shortening != nil }

func (a *audit) unshortenedSeries() []*series {
	return slices.DeleteFunc(slices.Clone(a.series), func(s *series) bool { return s.isShortened() })
}

// lossApplies reports whether the fleet has declared the loss of records that this very answer covers.
func (a *audit) lossApplies(l *lookupResult) bool {
	if a.Fleet == nil || !l.hasStatement() {
		return false
	}
	return a.Fleet.Losses[l.id].AppliesTo(l.answer.Statement.Seq, l.answer.Statement.Root)
}

// shortenLostSeries changes the results to which a loss applies. It fails only if the pack cannot be read.
func (a *audit) shortenLostSeries(ctx context.Context, results []*lookupResult) error {
	for _, l := range results {
		if !a.lossApplies(l) {
			continue
		}
		latest := newLoggedStatement(l.answer.Statement, l.answer.Index, nil)
		kept, err := a.lastSurviving(ctx, l, latest)
		isUnreadable := err != nil && a.Offline && !errors.Is(err, errFalseProof) && !errors.Is(err, errIncompleteReceipts)
		if isUnreadable {
			return err
		}
		if err != nil {
			a.report.add(l.failure(fmt.Errorf("the records that survive a declared loss cannot be checked: %w", err)))
		}
		l.shortening = &shortening{latest: latest, noneLeft: kept == nil}
		if kept == nil {
			var noRecords anchor.Tree
			l.replaceLatest(&anchor.Statement{ID: l.id, Root: noRecords.Root()}, l.answer.Index)
		} else {
			l.replaceLatest(kept.Statement, kept.Receipt.Index)
		}
	}
	return nil
}

// lastSurviving returns the last accepted statement about no more records than survive, or nil if there is none.
// Only the unbroken line up to the lookup shows that it is the last. On the way, it gives latest its time.
func (a *audit) lastSurviving(ctx context.Context, l *lookupResult, latest *loggedStatement) (*client.Logged, error) {
	surviving := a.Fleet.Losses[l.id].After
	if surviving == 0 {
		return nil, nil
	}
	statements := a.packedStatements(ctx, l)
	if !a.Offline {
		log, err := client.New(a.Policy, l.log, a.Client)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", client.ErrUnreachable, err)
		}
		statements = l.acceptedStatements(ctx, log, 0, anchor.Hash{})
	}
	var kept *client.Logged
	for logged, err := range statements {
		if err != nil {
			return nil, err
		}
		if logged.Statement.Seq <= surviving {
			kept = logged
		}
		latest.time = statementOf(logged).time
	}
	return kept, nil
}

// packedStatements is acceptedStatements for the receipts in the pack. Its last error may come after all of them.
func (a *audit) packedStatements(ctx context.Context, l *lookupResult) iter.Seq2[*client.Logged, error] {
	return func(yield func(*client.Logged, error) bool) {
		gaps, err := a.evidence.Pack().ReadGaps()
		if err != nil {
			yield(nil, err)
			return
		}
		prefix := gaps.Prefix()
		receipts := &packHistory{of: l, pack: a.evidence.Pack(), open: a.openReceipt}
		defer receipts.close()
		var previous anchor.Hash
		linked := true
		for !receipts.done {
			page, _, err := receipts.statements(ctx, client.Query{})
			if err != nil {
				yield(nil, err)
				return
			}
			for _, logged := range page {
				// The statements about a gap at the chain's start may be left out.
				isFirst := previous == anchor.Hash{}
				mayStartHere := isFirst && prefix > 0 && logged.Statement.Seq <= min(prefix, a.Fleet.Losses[l.id].After)
				linked = linked && (logged.Statement.Prev == previous || mayStartHere)
				previous = anchor.LeafHash(logged.Receipt.Leaf)
				if !yield(logged, nil) {
					return
				}
			}
		}
		if !linked || previous != anchor.LeafHash(l.latestLeaf()) {
			yield(nil, errIncompleteReceipts)
		}
	}
}

// replaceLatest makes the result speak of another statement.
func (l *lookupResult) replaceLatest(statement *anchor.Statement, index uint64) {
	answer := *l.answer
	answer.Statement = statement
	answer.Index = index
	l.answer = &answer
}

// shortenLikeOwn shortens today's answer as the pack's own lookup was, so that the lost records are not taken for new ones.
func (a *audit) shortenLikeOwn(today, own *lookupResult) {
	if !own.answer.Final && !a.lossApplies(today) {
		f := today.failure(fmt.Errorf("install %.8s… has anchored more in %s than its declared loss covers", today.id, today.log.Origin))
		f.Advice = adviceLossOvertaken
		a.report.add(f)
	}
	today.replaceLatest(own.answer.Statement, own.answer.Index)
}

// noHistory is that of a shortened series of which no statement is left.
type noHistory struct{}

func (noHistory) statements(context.Context, client.Query) ([]*client.Logged, bool, error) {
	return nil, false, nil
}
