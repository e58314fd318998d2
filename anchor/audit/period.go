package audit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/transparency-dev/merkle/compact"
	"github.com/transparency-dev/merkle/proof"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/logsearch"
	"github.com/anchorlog/anchorlog/internal/source"
)

// A period goes by anchors. It starts after the last statement that a receipt dates before it, and ends
// at a lookup that the install kept. This file finds both, at a cost that hardly grows with the chain's age.

// shortPrefix is the number of records up to which a gap at the chain's start is not worth skipping statements for.
const shortPrefix = 1000

// A period says which part of a chain goes into a pack.
type period struct {
	// skipped is how many records were anchored before it, and skippedBy is when.
	// Their gap has to be cut after each number in cuts.
	skipped   uint64
	skippedBy time.Time
	cuts      []uint64
	// starts has each series' last statement before the period, if it has one.
	starts map[*series]*client.Logged
	// keepsCuts says that the chain's own gaps stay cut where they are, as one of those cuts may be for a lost tail.
	keepsCuts bool
	// hasEnd says that the lookups are the period's end, and no later record is to be revealed.
	hasEnd bool
}

// A seriesName tells a series from the others, from one attempt at a pack to the next.
type seriesName struct {
	id     anchor.ID
	origin string
}

func (s *series) name() seriesName { return seriesName{s.id, s.log.Origin} }

// findPeriod works out the edges from the options. If a log fails, the report says why, and the result is nil.
func (a *audit) findPeriod(ctx context.Context, lastMatches map[seriesName]uint64) *period {
	p := &period{starts: map[*series]*client.Logged{}, keepsCuts: lastMatches != nil, hasEnd: !a.Until.IsZero()}
	for _, s := range a.series {
		start, err := s.lastBefore(ctx, a.Since)
		if matched, ok := lastMatches[s.name()]; ok {
			p.cuts = append(p.cuts, matched)
			// Its later statements are about lost records, or another machine's, and say nothing of this chain's age.
			if start != nil && start.Statement.Seq > matched {
				start, err = s.lastWhere(ctx, func(statement *loggedStatement) bool { return statement.Seq <= matched })
			}
		}
		if err != nil {
			a.report.Findings = []Finding{s.failure(fmt.Errorf("the start of the period cannot be found: %w", err))}
			return nil
		}
		p.cuts = append(p.cuts, s.latest.Seq)
		if start == nil {
			continue
		}
		p.starts[s] = start
		if start.Statement.Seq > p.skipped {
			p.skipped = start.Statement.Seq
			p.skippedBy = statementOf(start).time
		}
	}
	return p
}

// lastBefore returns the series' last statement whose receipt has a time before t, or nil if it has none. It needs the log.
func (s *series) lastBefore(ctx context.Context, t time.Time) (*client.Logged, error) {
	if s.archiveErr != nil {
		return nil, nil
	}
	return s.search().LastBefore(ctx, t)
}

// lastWhere returns the series' last statement that passes a test, or nil. The test has to hold for the statements
// up to some point, and for none after it.
func (s *series) lastWhere(ctx context.Context, passes func(*loggedStatement) bool) (*client.Logged, error) {
	if s.archiveErr != nil {
		return nil, nil
	}
	return s.search().LastWhere(ctx, func(logged *client.Logged) bool { return passes(statementOf(logged)) })
}

func (s *series) search() logsearch.Series {
	history := &logHistory{of: s.lookupResult, client: s.online}
	return logsearch.Series{Statements: history.statements, LatestIndex: s.latest.index}
}

// firstNeeded returns the statement from which on a series has to be read, given the chain's gaps.
// It is nil if that is the series' first. It needs the log.
//
// Each gap at the start gets its time from the first statement that covers it. If a later
// gap is from before the period, so are the earlier ones, and they need no time of their own.
func (a *audit) firstNeeded(ctx context.Context, s *series, gaps gap.List) (*client.Logged, error) {
	prefix := gaps.Prefix()
	if prefix == 0 || a.Since.IsZero() && prefix <= shortPrefix {
		return nil, nil
	}
	lastUpTo := func(firstEnd, lastEnd uint64) (*client.Logged, error) {
		return s.lastWhere(ctx, func(statement *loggedStatement) bool {
			beforePeriod := !statement.time.IsZero() && statement.time.Before(a.Since)
			return statement.Seq < firstEnd || beforePeriod && statement.Seq <= lastEnd
		})
	}
	firstEnd := a.firstGapToDate(s, gaps).Last
	start, err := lastUpTo(firstEnd, prefix)
	if err != nil || start == nil || start.Statement.Seq < firstEnd || !gaps.Hides(start.Statement.Seq) {
		return start, err
	}
	// A statement that ends inside a gap dates nothing, so the gap before that one needs another.
	endBefore := gaps.After(start.Statement.Seq)[0].First - 1
	return lastUpTo(endBefore, endBefore)
}

// firstGapToDate passes over the gaps that end where another series does, as that one gives their time. There must be a prefix.
func (a *audit) firstGapToDate(s *series, gaps gap.List) gap.Gap {
	prefix := gaps.Prefix()
	first := slices.IndexFunc(gaps, func(g gap.Gap) bool {
		endsOtherSeries := a.anySeries(func(other *series) bool { return other != s && other.latest.Seq == g.Last })
		return g.Last == prefix || g.Last >= s.latest.Seq || !endsOtherSeries
	})
	return gaps[first]
}

// skipPrefix lets a walk start near the end of the gaps at the chain's start, and not at the series' first statement.
func (a *audit) skipPrefix(ctx context.Context, s *series, gaps gap.List) {
	s.prefix = gaps.Prefix()
	if _, walksLog := s.history.(*logHistory); !walksLog {
		return
	}
	// After an error the walk starts at the first statement, and fails in its own way if the log is really away.
	start, _ := a.firstNeeded(ctx, s, gaps)
	if start != nil {
		s.startIndex = start.Receipt.Index
	}
}

// shortcut returns what lets the chain's start go unread, or nil if the gap over it has to be cut.
func (a *audit) shortcut(ctx context.Context, p *period) *source.Shortcut {
	needsCut := slices.ContainsFunc(p.cuts, func(cut uint64) bool { return cut > 0 && cut < p.skipped })
	if p.skipped == 0 || needsCut {
		return nil
	}
	shortcut := &source.Shortcut{Records: p.skipped, Known: a.state.ReadFrontier().Position()}
	for s, start := range p.starts {
		if start.Statement.Seq == p.skipped {
			shortcut.Tree = s.treeUpTo(ctx, start)
		}
	}
	return shortcut
}

// treeUpTo returns the tree over a statement's records, or over fewer, as far as the log's statements reveal it.
// The consistency proof from one size to a greater one holds the subtrees that make up the first.
func (s *series) treeUpTo(ctx context.Context, start *client.Logged) anchor.Tree {
	// If nothing was anchored since, the proof that led to this size serves, and only a statement's worth is read.
	if start.Statement.Seq == s.latest.Seq {
		before, err := s.lastWhere(ctx, func(statement *loggedStatement) bool { return statement.Seq < s.latest.Seq })
		if err != nil || before == nil {
			return anchor.Tree{}
		}
		start = before
	}
	old := start.Statement
	history := &logHistory{of: s.lookupResult, client: s.online}
	page, _, err := history.statements(ctx, client.Query{From: old.Seq + 1, Limit: 1})
	if err != nil || len(page) == 0 {
		return anchor.Tree{}
	}
	return treeInProof(old, page[0].Statement)
}

// treeInProof returns the tree of a statement, given the next one that has more records. It is empty if the proof is not for that.
func treeInProof(old, next *anchor.Statement) anchor.Tree {
	nodes, err := proof.Consistency(old.Seq, next.Seq)
	if err != nil {
		return anchor.Tree{}
	}
	inProof := proofSubtrees(nodes, next.Proof)
	var frontier []anchor.Hash
	for _, id := range compact.RangeNodes(0, old.Seq, nil) {
		hash, ok := inProof[id]
		if !ok {
			hash = old.Root // a proof leaves out the root of a perfect tree
		}
		frontier = append(frontier, hash)
	}
	tree, err := anchor.NewTree(old.Seq, frontier)
	if err != nil || tree.Root() != old.Root {
		return anchor.Tree{}
	}
	return tree
}

// useKeptLookups replaces each of today's lookups with the first that the install kept from a.Until on, if there is one.
func (a *audit) useKeptLookups(results []*lookupResult) error {
	for i, today := range results {
		if a.Until.IsZero() || today.err != nil {
			continue
		}
		kept, err := a.state.KeptLookups(today.id, today.log.Origin)
		if err != nil {
			return err
		}
		for _, file := range kept {
			if file.AsOf.Before(a.Until) {
				continue
			}
			old := &lookupResult{id: today.id, log: today.log, client: today.client, archiveErr: today.archiveErr}
			data, err := file.Read()
			if err == nil {
				err = a.verifyCarried(old, data)
			}
			if err == nil && !old.asOf.Before(a.Until) {
				results[i] = old
				break
			}
		}
	}
	return nil
}
