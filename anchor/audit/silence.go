package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
)

// An owner can stop anchoring, act, and delete the records that no anchor covers.
// Nothing is then wrong with the chain, and the only trace is a time without statements.

const adviceSilent = "Whatever was recorded in that time could be changed or deleted unseen. " +
	"Ask why the install made no statement then: it may have been switched off, or the log out of reach."

// A pulse is a statement as a sign of life. It was made between from and by.
type pulse struct {
	series *series
	index  uint64
	// size is that of its receipt's checkpoint, and time that checkpoint's, if it has one.
	size uint64
	time time.Time
	// recorded is the ts of the last record that it covers, if that has one.
	recorded time.Time
	from, by time.Time
}

func pulseOf(s *series, m *mark) pulse {
	p := pulse{series: s, index: m.index, time: m.time}
	if m.checkpoint != nil {
		p.size = m.checkpoint.Size
	}
	return p
}

// trustRecorder bounds a statement by its last record's ts. That is the owner's word, and so serves only
// for the very first statement: to postdate that one gains no more than to have started anchoring later.
func (p *pulse) trustRecorder() {
	if p.recorded.After(p.from) && p.recorded.Sub(p.by) <= clockSkew {
		p.from = slices.MinFunc([]time.Time{p.recorded, p.by}, time.Time.Compare)
	}
}

// dateLastStatements finds out when each series' latest statement was made, as far as a receipt shows.
func (a *audit) dateLastStatements(ctx context.Context) {
	r, dated := a.report, !a.report.AsOf.IsZero()
	var last time.Time
	for _, s := range a.series {
		s.dateLatest(ctx)
		s.shown.Time = s.lastTime
		dated = dated && !s.lastTime.IsZero()
		if s.lastTime.After(last) {
			last = s.lastTime
		}
	}
	if dated {
		r.LastStatement = last
	}
}

// judgeSilence needs every lookup, since a log that did not answer may have heard from the install.
func (a *audit) judgeSilence(ctx context.Context) {
	r := a.report
	if a.MaxSilence <= 0 || r.AsOf.IsZero() || len(a.series) == 0 {
		return
	}
	ended := endingOf(a.asked).ended
	if !ended && !r.LastStatement.IsZero() && r.AsOf.Sub(r.LastStatement) > a.MaxSilence {
		r.add(Finding{
			Reason: Silent, Advice: adviceSilent,
			Detail: fmt.Sprintf("no statement was made from %s to the as-of time %s, which is %v; the limit is %v",
				stamp(r.LastStatement), stamp(r.AsOf), r.AsOf.Sub(r.LastStatement), a.MaxSilence),
		})
		return
	}
	var pulses []pulse
	for _, s := range a.series {
		own, err := s.readPulses(ctx)
		if err != nil {
			r.add(s.failure(fmt.Errorf("the silence cannot be checked: %w", err)))
			return
		}
		pulses = append(pulses, own...)
	}
	slices.SortStableFunc(pulses, func(a, b pulse) int { return a.by.Compare(b.by) })
	if a.Offline {
		pulses[0].trustRecorder()
	}
	a.judgePulses(ctx, pulses, ended)
}

// judgePulses takes all statements, in the order of their by.
func (a *audit) judgePulses(ctx context.Context, pulses []pulse, ended bool) {
	r := a.report
	// The longest time in which the install is not shown to be alive runs from start to end, when next was made.
	var start, end, alive time.Time
	var next *pulse
	for i, p := range pulses {
		if i > 0 && p.by.Sub(alive) > end.Sub(start) {
			start, end, next = alive, p.by, &pulses[i]
		}
		if p.from.After(alive) {
			alive = p.from
		}
	}
	if !ended && r.AsOf.Sub(alive) > end.Sub(start) {
		start, end, next = alive, r.AsOf, nil
	}
	if end.Sub(start) <= a.MaxSilence {
		return
	}
	undated := slices.ContainsFunc(pulses, func(p pulse) bool { return p.time.IsZero() })
	if a.Offline || undated || next == nil {
		r.add(Finding{
			Reason: Untrusted,
			Detail: fmt.Sprintf("the receipts do not rule out a silence of more than %v before %s, and do not prove one", a.MaxSilence, stamp(end)),
			Advice: "Audit online, where the log gives each statement's earliest receipt. If witnesses have been replaced, use the policy of that time.",
		})
		return
	}
	if err := a.confirmAfter(ctx, next.series, next.index, next.size, start.Add(a.MaxSilence)); err != nil {
		r.add(next.series.failure(fmt.Errorf("a silence of more than %v before %s is neither ruled out nor proved: %w", a.MaxSilence, stamp(end), err)))
		return
	}
	r.add(Finding{
		Reason: Silent, Install: next.series.id, Log: next.series.log.Origin, Advice: adviceSilent,
		Detail: fmt.Sprintf("no statement was made between %s and %s, which is %v; the limit is %v", stamp(start), stamp(end), end.Sub(start), a.MaxSilence),
	})
}

// readPulses returns every statement of the series: online from the log, and offline from the pack.
func (s *series) readPulses(ctx context.Context) ([]pulse, error) {
	if s.live == nil {
		if !s.complete() {
			return nil, errors.New("the pack does not have the receipt of every statement")
		}
		s.bound(s.pulses)
		return s.pulses, nil
	}
	var pulses []pulse
	for l, err := range s.accepted(ctx, s.live, 0, anchor.Hash{}) {
		if err != nil {
			return nil, err
		}
		pulses = append(pulses, pulseOf(s, markOf(l.Statement, l.Receipt.Index, l.Checkpoint)))
	}
	s.bound(pulses)
	return pulses, nil
}

// bound sets from and by in a series' pulses.
func (s *series) bound(pulses []pulse) {
	// A receipt dates the statements before its own too.
	by := s.latest.time
	for i, p := range slices.Backward(pulses) {
		if !p.time.IsZero() && p.time.Before(by) {
			by = p.time
		}
		pulses[i].by = by
	}
	for i := range pulses {
		p := &pulses[i]
		after := func(t time.Time) {
			if t.After(p.from) {
				p.from = t
			}
		}
		// The log gives the earliest receipt. One from a pack may have been swapped for a
		// later one, unless its checkpoint ends with the statement, so other signs are needed.
		if s.live != nil || p.size == p.index+1 {
			after(p.time)
		}
		if i > 0 && pulses[i-1].size <= p.index {
			after(pulses[i-1].time)
		}
		if p.from.After(p.by) {
			p.from = p.by
		}
	}
}
