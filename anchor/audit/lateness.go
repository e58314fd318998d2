package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
)

// A record's lag is the time from its own ts to its anchor. This file reports the times, and applies Options.MaxLag.

const (
	// clockSkew is how far a recorder's clock may be ahead of the witnesses' without remark.
	clockSkew = time.Minute
	// maxSearchedLeaves is many times what a log takes in between two epochs.
	maxSearchedLeaves = 1 << 16
)

// tolerance is how far a ts may lie in the future. A later one would hide any lag.
func (a *audit) tolerance() time.Duration { return max(a.MaxLag, clockSkew) }

// judgeTimes reports what the histories showed about the times of the anchored records.
func (c *chainScan) judgeTimes(ctx context.Context) {
	r := c.report
	for _, dated := range c.timeline.ranges.list {
		dated.Last = min(dated.Last, r.Matched)
		if dated.First <= dated.Last {
			r.Ranges = append(r.Ranges, dated)
		}
	}
	for _, s := range c.series {
		if errors.Is(s.historyErr, errFalseProof) {
			r.add(s.failure(s.historyErr))
		} else if s.historyErr != nil {
			r.notef("Earlier statements could not be read, so times and places may be coarser than they need be: %v.", s.historyErr)
		}
	}
	if c.anySeries(func(s *series) bool { return !s.holds() }) {
		return
	}

	complete := !c.anySeries(func(s *series) bool { return !s.complete() })
	// A log that did not answer may hold an earlier anchor.
	r.WholeHistory = complete && !r.AsOf.IsZero()
	r.Resolution = c.resolution
	if r.Resolution != nil {
		r.notef("%v", r.Resolution)
	}
	longest := &c.timeline.longest
	if longest.isDated() {
		r.LongestLag = &Lag{Record: longest.oldest.number, Seconds: longest.lag().Seconds(), Exact: complete && !longest.maybeEarlier}
	}
	if c.timeline.postdated.isDated() && c.MaxLag == 0 {
		r.notef("Some records have a ts later than their anchor, so the recorder's clock is wrong and lags mean little.")
	}
	if c.MaxLag > 0 {
		c.judgeLag(ctx)
	}
}

// judgeLag passes on any receipts that are early enough, but accuses only if no earlier one can exist.
func (c *chainScan) judgeLag(ctx context.Context) {
	t := &c.timeline
	if t.undated.undated > 0 {
		c.reportUndated(&t.undated)
	}
	if t.postdated.isDated() {
		c.reportPostdated(t.postdated.newest, t.postdated.statement.time)
	} else {
		c.judgeHiddenPostdating()
	}
	if !t.longest.isDated() || t.longest.lag() <= c.MaxLag {
		return
	}
	doubt := c.proveLate(ctx)
	if doubt != nil {
		c.reportUnprovedLag(doubt)
		return
	}
	late := &t.longestCertain
	c.report.add(Finding{
		Reason: Late, Install: late.series.id, Log: late.series.log.Origin, Advice: adviceLate,
		First: late.oldest.number, Last: late.oldest.number,
		Detail: fmt.Sprintf("record %d has the ts %s and was anchored at %s, %v later; the limit is %v",
			late.oldest.number, formatTime(late.oldest.ts), formatTime(late.statement.time), late.lag().Round(time.Millisecond), c.MaxLag),
	})
}

// proveLate returns nil if the timeline's longestCertain run was surely anchored too late, and otherwise the reason for doubt.
func (c *chainScan) proveLate(ctx context.Context) error {
	late := &c.timeline.longestCertain
	looksLate := late.isDated() && !late.maybeEarlier && late.lag() > c.MaxLag
	if c.report.WholeHistory && looksLate {
		deadline := late.oldest.ts.Add(c.MaxLag)
		return c.confirmAfter(ctx, late.series, late.statement.index, late.statement.checkpoint.Size, deadline)
	}
	if c.Offline {
		return errors.New("only the log can tell whether there is an earlier receipt than the pack's")
	}
	return errors.New("earlier receipts are missing, or lack the policy's quorum")
}

// reportUnprovedLag is for a record that is shown neither to be in time nor to be late.
func (c *chainScan) reportUnprovedLag(doubt error) {
	// A history that could not be read is the likelier cause.
	for _, s := range c.series {
		if s.historyErr != nil && !errors.Is(s.historyErr, errFalseProof) {
			doubt = s.historyErr
		}
	}
	longest := &c.timeline.longest
	record := longest.oldest.number
	f := longest.series.failure(fmt.Errorf("no receipt shows that record %d was anchored within %v, "+
		"and nothing proves that it was not: %w", record, c.MaxLag, doubt))
	f.First, f.Last = record, record
	if f.Reason == Untrusted {
		f.Advice = adviceEarliestReceipts
	}
	if f.Reason == Untrusted && c.hasHoles() {
		f.Advice = adviceFinerPack
	}
	c.report.add(f)
}

// judgeOverdue keeps an install from escaping MaxLag by never anchoring at all, or by how it dates what it does not anchor.
func (c *chainScan) judgeOverdue() {
	r := c.report
	waiting := &c.unanchored
	// The chain is read soon after its lookups are made, or they would be stale.
	readBy := c.now
	if !r.AsOf.IsZero() && r.AsOf.Add(DefaultMaxAge).Before(readBy) {
		readBy = r.AsOf.Add(DefaultMaxAge)
	}
	if waiting.undated > 0 {
		c.reportUndated(waiting)
	} else if waiting.isDated() && waiting.newest.ts.Sub(readBy) > c.tolerance() {
		c.reportPostdated(waiting.newest, readBy)
	}

	provedUnanchored := c.lookupsFresh && len(c.series) > 0
	overdue := waiting.isDated() && r.AsOf.Sub(waiting.oldest.ts) > c.MaxLag
	if !provedUnanchored || !overdue {
		return
	}
	record := waiting.oldest
	r.add(Finding{
		Reason: Late, First: record.number, Last: record.number, Advice: adviceLate,
		Detail: fmt.Sprintf("record %d has the ts %s and was still not anchored at %s; the limit is %v",
			record.number, formatTime(record.ts), formatTime(r.AsOf), c.MaxLag),
	})
}

func (a *audit) reportUndated(run *recordRun) {
	a.report.add(Finding{
		Reason: Untrusted, First: run.firstUndated, Last: run.firstUndated, Advice: adviceUndated,
		Detail: fmt.Sprintf("the lag cannot be checked: record %d has no readable %s, or more than one (%d in all are like that)%s",
			run.firstUndated, a.timeMember().Name(), run.undated, a.explainNoZone()),
	})
}

func (a *audit) reportPostdated(record datedRecord, existedBy time.Time) {
	a.report.add(Finding{
		Reason: Untrusted, First: record.number, Last: record.number, Advice: advicePostdated,
		Detail: fmt.Sprintf("the lag cannot be checked: record %d has the ts %s, but existed by %s",
			record.number, formatTime(record.ts), formatTime(existedBy)),
	})
}

// confirmAfter returns nil if the statement at index was not in the log by the deadline, for all that the
// epochs show. A log could frame an install by giving a later receipt than it has, and an epoch between
// the statement and that receipt's checkpoint, which has checkpointSize leaves, would give it away.
func (a *audit) confirmAfter(ctx context.Context, s *series, index, checkpointSize uint64, deadline time.Time) error {
	// No smaller checkpoint holds the statement.
	if checkpointSize == index+1 {
		return nil
	}
	head := s.answer.Checkpoint.Head
	before, err := registry.NewTiles(s.online).Tree(ctx, index, head.Size)
	if err != nil {
		return err
	}
	end := min(checkpointSize, index+maxSearchedLeaves)
	errSearchEnded := errors.New("searched")
	err = registry.Read(ctx, s.online, before, head, false, func(leaves []registry.Leaf) error {
		for _, leaf := range leaves {
			if leaf.Index >= end {
				return errSearchEnded
			}
			if a.datesBy(leaf.Data, head.Origin, index, deadline) {
				return fmt.Errorf("the receipt that was given is not the earliest, as the epoch at index %d shows", leaf.Index)
			}
		}
		return nil
	})
	if errors.Is(err, errSearchEnded) {
		return nil
	}
	return err
}

// datesBy reports whether a leaf is an epoch whose checkpoint holds index, and was witnessed by the deadline.
func (a *audit) datesBy(leaf []byte, origin string, index uint64, deadline time.Time) bool {
	if !anchor.IsEpoch(leaf) {
		return false
	}
	epoch, head, err := anchor.ParseEpoch(leaf)
	if err != nil || head.Size <= index || head.Origin != origin {
		return false
	}
	// This can only raise a doubt, so an earlier policy needs no pin for it.
	policies := []*policy.Policy{a.Policy.Today()}
	for _, earlier := range a.Policy.Earlier {
		policies = append(policies, earlier.Policy)
	}
	return slices.ContainsFunc(policies, func(p *policy.Policy) bool {
		checkpoint, err := p.Verify(epoch.Checkpoint)
		if err != nil {
			return false
		}
		witnessed, _ := checkpoint.Time()
		return !witnessed.After(deadline)
	})
}
