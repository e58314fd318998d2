package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// This file and lost.go have what changes when the chain is one of a fleet's (section 9.5 of the specification).

// receiptDelay is how long after a statement its earliest receipt may be from. The log keeps
// only the checkpoints that its epochs are about, and a busy log makes one epoch a second.
const receiptDelay = 2 * time.Second

// fillWithSpares gives each lookup that the pack lacks the spare one, so that a pack cannot escape an older key by leaving it out.
func (a *audit) fillWithSpares(ctx context.Context, results []*lookupResult) error {
	own := slices.Clone(results)
	for i, l := range own {
		if l.err == nil && l.asOf.Before(a.AsOf) {
			if err := a.renew(ctx, l); err != nil {
				return err
			}
		}
		if !errors.Is(l.err, errOtherInstall) && !errors.Is(l.err, errOtherLog) {
			continue
		}
		spare := &lookupResult{id: l.id, log: l.log}
		if err := a.fetchSpare(ctx, spare); err != nil {
			return err
		}
		if spare.hasStatement() && !madeAfter(own, spare) {
			spare.err = fmt.Errorf("the pack has no lookup of install %s, and %w in %s", spare.id, errPackTooOld, spare.log.Origin)
		}
		results[i] = spare
	}
	return nil
}

// renew gives an old lookup the time of the spare one, if that shows that no statement has come since.
// So the pack of a job or a machine that is long gone does not have to be made again for each audit.
func (a *audit) renew(ctx context.Context, old *lookupResult) error {
	spare := &lookupResult{id: old.id, log: old.log}
	if err := a.fetchSpare(ctx, spare); err != nil {
		return err
	}
	if spare.err == nil && spare.asOf.After(old.asOf) && bytes.Equal(spare.latestLeaf(), old.latestLeaf()) {
		old.asOf = spare.asOf
	}
	return nil
}

// madeAfter reports whether a pack's own lookups show that it was made after the spare lookup's statement.
// If not, the pack may honestly lack that statement's records.
func madeAfter(own []*lookupResult, spare *lookupResult) bool {
	return slices.ContainsFunc(own, func(l *lookupResult) bool {
		return l.err == nil && l.log == spare.log && l.isLaterThan(spare.answer.Index)
	})
}

// fetchSpare fills in a result from the log or, offline, from the fleet's pack. It fails only if that cannot be read.
func (a *audit) fetchSpare(ctx context.Context, l *lookupResult) error {
	if !a.Offline {
		l.err = a.askLog(ctx, l)
		return nil
	}
	data, err := a.Fleet.SpareLookup(l.id, l.log.Origin)
	if errors.Is(err, fs.ErrNotExist) {
		l.err = fmt.Errorf("%w of install %s from the log %s", errNoSpare, l.id, l.log.Origin)
		return nil
	}
	if err != nil {
		return err
	}
	a.openCarried(l, data, "fleet pack")
	return nil
}

// lookUpInFleetPack is [Lookup] offline. It gives only what the spare lookups say.
func (a *audit) lookUpInFleetPack(ctx context.Context) (*Report, error) {
	results := a.neededLookups()
	for _, l := range results {
		if err := a.fetchSpare(ctx, l); err != nil {
			return nil, err
		}
	}
	a.takeLookups(results)
	a.dateRecords(ctx)
	return a.finish(ctx)
}

// tailIsOwn reports whether the records after the last anchor are this chain's to answer for.
// They are not if they survive from a lost tail, or belong to a later chain in the same file.
func (a *audit) tailIsOwn() bool {
	if a.Fleet == nil {
		return true
	}
	allShortened := len(a.series) > 0 && len(a.unshortenedSeries()) == 0
	return !a.Fleet.SharedTail && !allShortened
}

// expectedFrom returns the time from which a fleet expects the chain's statements: that of its
// enrolment, or of its latest loss. It is zero outside a fleet, where nobody knows when a chain began.
func (a *audit) expectedFrom() time.Time {
	if a.Fleet == nil {
		return time.Time{}
	}
	from := a.Fleet.EnrolledBy
	for _, s := range a.series {
		if s.isShortened() && a.Fleet.Losses[s.id].Time.After(from) {
			from = a.Fleet.Losses[s.id].Time
		}
	}
	return from
}

// describeSeries tells the fleet's audit what it needs to judge exceptions and enrolments.
func (a *audit) describeSeries(ctx context.Context) {
	if a.Fleet == nil {
		return
	}
	for _, s := range a.series {
		facts := roster.SeriesFacts{ID: s.id, Log: s.log.Origin, Records: s.reported.Records, Shortened: s.isShortened()}
		facts.Matched = s.matchedRecords()
		facts.LatestInGap = s.latestInGap
		if facts.Shortened {
			facts.Proved = s.latest.Seq
		}
		if facts.Records > 0 {
			s.describeFirst(ctx, &facts)
		}
		a.Fleet.Series = append(a.Fleet.Series, facts)
	}
}

// describeFirst says where and when the series first anchored a record, as far as that is proved.
func (s *series) describeFirst(ctx context.Context, facts *roster.SeriesFacts) {
	first := s.firstWithRecords
	// A pack's maker could offer a later statement as the first, unless all are there.
	if s.walksPack() && !s.complete() {
		first = nil
	}
	fromLog := !s.walksPack()
	if s.online != nil && (first == nil || !fromLog) {
		history := &logHistory{of: s.lookupResult, client: s.online}
		page, _, err := history.statements(ctx, client.Query{From: 1, Limit: 1})
		if err == nil && len(page) > 0 {
			first = statementOf(page[0])
			fromLog = true
		}
	}
	if first == nil || first.time.IsZero() {
		return
	}
	facts.FirstKnown = true
	facts.FirstIndex = first.index
	// The log gives the earliest receipt. A pack's may have been swapped for a later one, unless its checkpoint ends with the statement.
	endsCheckpoint := first.checkpoint != nil && first.checkpoint.Size == first.index+1
	switch {
	case endsCheckpoint:
		facts.FirstNotBefore = first.time
	case fromLog && !first.time.IsZero():
		facts.FirstNotBefore = first.time.Add(-receiptDelay)
	}
}

// shareCovers tells the fleet's audit how old each gap is, and takes what the audits for other chains found. A clone or
// a restored machine has records that another chain anchored first, and any receipt shows that its records existed.
func (c *chainScan) shareCovers() {
	if c.Fleet == nil {
		return
	}
	c.Fleet.Covers = map[uint64]roster.Cover{}
	for i := range c.gaps.taken {
		g := &c.gaps.taken[i]
		for _, covers := range c.Fleet.OtherCovers {
			other := covers[g.Last]
			g.undated = g.undated || other.Undated
			g.lowerTime(other.By)
			if other.BehindHole {
				g.putBehindHole(other.HoleStart)
			}
			for origin, index := range other.FirstIndexes {
				g.lowerIndex(origin, index)
			}
		}
		c.Fleet.Covers[g.Last] = roster.Cover{
			By: g.by, Undated: g.undated, FirstIndexes: g.firstIndexes, BehindHole: g.behindHole, HoleStart: g.holeStart,
		}
	}
}
