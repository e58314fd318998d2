package audit

import (
	"context"
	"iter"
	"time"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/logsearch"
)

// This file chooses the receipts of a thinned pack (section 6.4 of the specification). resolution.go has the audit's side.

// A thinner leaves statements out of one series.
type thinner struct {
	series     *series
	resolution time.Duration
	// gaps are the pack's, and prefix is the last record of those at its start.
	gaps   gap.List
	prefix uint64
}

// maySkip reports whether all statements between two may be left out. They may if that makes no record's time later by more than
// the resolution, and takes nothing from a gap. A gap's excuse rests on the first statement that covers it.
func (t *thinner) maySkip(from, to *client.Logged) bool {
	start, end := logsearch.TimeOf(from), logsearch.TimeOf(to)
	if start.IsZero() || end.IsZero() {
		return false
	}
	later := t.gaps.After(from.Statement.Seq)
	if len(later) > 0 {
		// A statement that ends inside a gap dates nothing. After the prefix, shown records would then wait for the gap's end.
		edge := later[0].First
		if later[0].Last <= t.prefix {
			edge = later[0].Last
		}
		if to.Statement.Seq >= edge {
			return false
		}
	}
	onlyHeartbeats := from.Statement.Seq == to.Statement.Seq
	return onlyHeartbeats || end.Sub(start) <= t.resolution
}

// statementsFrom is [series.statementsFrom] without the statements that may be left out. It keeps the first and the latest.
func (t *thinner) statementsFrom(ctx context.Context, start *client.Logged) iter.Seq2[*client.Logged, error] {
	return func(yield func(*client.Logged, error) bool) {
		// undecided is the last statement so far. The next one shows whether it is needed.
		var kept, undecided *client.Logged
		for next, err := range t.candidates(ctx, start) {
			if err != nil {
				yield(nil, err)
				return
			}
			if undecided != nil && (kept == nil || !t.maySkip(kept, next)) {
				kept = undecided
				if !yield(kept, nil) {
					return
				}
			}
			undecided = next
		}
		yield(undecided, nil)
	}
}

// candidates yields statements of which any two neighbours are linked, or pass maySkip. It reads the series
// page by page, and leaps wherever a whole page could be left out, so that most of a dense history is never fetched.
func (t *thinner) candidates(ctx context.Context, start *client.Logged) iter.Seq2[*client.Logged, error] {
	return func(yield func(*client.Logged, error) bool) {
		var last *client.Logged
		for {
			// The last runLength statements could be left out, if runStart is kept.
			var runStart *client.Logged
			runLength := 0
			for logged, err := range t.series.statementsFrom(ctx, start) {
				isNew := err != nil || last == nil || logged.Receipt.Index > last.Receipt.Index
				if isNew && !yield(logged, err) || err != nil {
					return
				}
				last = logged
				if runStart == nil || !t.maySkip(runStart, last) {
					runStart, runLength = last, 0
				}
				runLength++
				if runLength == client.MaxPage {
					break
				}
			}
			if last.Receipt.Index == t.series.latest.index {
				return
			}
			for logged, err := range t.leaps(ctx, last, last.Receipt.Index-runStart.Receipt.Index) {
				if !yield(logged, err) || err != nil {
					return
				}
				last = logged
			}
			start = last
		}
	}
}

// leaps yields a statement for about each resolution, until a pause, a gap or the series' end is near.
// stride is a guess at how many of the log's leaves lie in that time.
func (t *thinner) leaps(ctx context.Context, from *client.Logged, stride uint64) iter.Seq2[*client.Logged, error] {
	return func(yield func(*client.Logged, error) bool) {
		for {
			to, err := t.leap(ctx, from, stride)
			if to == from || !yield(to, err) || err != nil || !t.isFarEnough(from, to) {
				return
			}
			stride = to.Receipt.Index - from.Receipt.Index
			from = to
		}
	}
}

// isFarEnough ends a search early. Finding the very last statement within the resolution would take many more requests.
func (t *thinner) isFarEnough(from, to *client.Logged) bool {
	return logsearch.TimeOf(to).Sub(logsearch.TimeOf(from)) >= t.resolution-t.resolution/8
}

// leap searches for a late statement that passes maySkip. It returns from if there is none, and never the latest.
func (t *thinner) leap(ctx context.Context, from *client.Logged, stride uint64) (*client.Logged, error) {
	s := t.series
	history := &logHistory{of: s.lookupResult, client: s.online}
	best := from
	// The statements that are left to try lie from index low up to, but not including, high.
	low, high := from.Receipt.Index+1, s.latest.index
	for low < high && !t.isFarEnough(from, best) {
		probe := min(best.Receipt.Index+stride, low+(high-low)/2)
		page, _, err := history.statements(ctx, client.Query{MinIndex: probe, From: best.Statement.Seq, Limit: 1})
		if err != nil {
			return nil, err
		}
		inRange := len(page) > 0 && page[0].Receipt.Index < high && page[0].Statement.Seq <= s.latest.Seq
		if inRange && t.maySkip(from, page[0]) {
			best = page[0]
			low = best.Receipt.Index + 1
			stride = best.Receipt.Index - from.Receipt.Index
		} else {
			high = probe
		}
	}
	return best, nil
}
