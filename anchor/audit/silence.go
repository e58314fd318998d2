package audit

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// An owner can stop anchoring, act, and delete the records that no anchor covers.
// Nothing is then wrong with the chain, and the only trace is a time without statements.
// This file applies Options.MaxSilence.

// A signOfLife is a statement, seen as proof that the install was running at some moment.
type signOfLife struct {
	series *series
	index  uint64
	// checkpointSize and receiptTime are those of its receipt. Either is zero if the policy does not vouch for it.
	checkpointSize uint64
	receiptTime    time.Time
	// lastRecordTime is the ts of the last record that it covers, if that has one. It is set only offline.
	lastRecordTime time.Time
	// The statement was made between notBefore, which may be zero, and notAfter.
	notBefore, notAfter time.Time
}

func newSignOfLife(s *series, statement *loggedStatement) signOfLife {
	sign := signOfLife{series: s, index: statement.index, receiptTime: statement.time}
	if statement.checkpoint != nil {
		sign.checkpointSize = statement.checkpoint.Size
	}
	return sign
}

// raiseNotBefore takes another time after which the statement was made. The bounds never cross.
func (sign *signOfLife) raiseNotBefore(t time.Time) {
	if t.After(sign.notAfter) {
		t = sign.notAfter
	}
	if t.After(sign.notBefore) {
		sign.notBefore = t
	}
}

// trustRecorder bounds a statement by its last record's ts. That is the owner's word, and so serves only
// for the very first statement: to postdate that one gains no more than to have started anchoring later.
func (sign *signOfLife) trustRecorder() {
	if sign.lastRecordTime.Sub(sign.notAfter) <= clockSkew {
		sign.raiseNotBefore(sign.lastRecordTime)
	}
}

// A silentPeriod is a time in which the installs are not shown to have made a statement.
type silentPeriod struct {
	start, end time.Time
	// endedBy is the next statement, or nil if the silence lasts until the lookups.
	endedBy *signOfLife
}

func (p silentPeriod) length() time.Duration { return p.end.Sub(p.start) }

// dateLastStatements finds out when each series' latest statement was made, as far as a receipt shows.
func (a *audit) dateLastStatements(ctx context.Context) {
	allDated := !a.report.AsOf.IsZero()
	var last time.Time
	for _, s := range a.unshortenedSeries() {
		made := s.latestTime(ctx)
		s.reported.Time = made
		if made.IsZero() {
			allDated = false
		}
		if made.After(last) {
			last = made
		}
	}
	if allDated {
		a.report.LastStatement = last
	}
}

// judgeSilence needs every lookup, since a log that did not answer may have heard from the install.
// dateLastStatements must have run.
func (a *audit) judgeSilence(ctx context.Context) {
	r := a.report
	judged := a.unshortenedSeries()
	if a.MaxSilence <= 0 || r.AsOf.IsZero() || len(judged) == 0 {
		return
	}
	// After a close, or once the fleet has put the chain to rest, no statement is expected.
	atRest := a.Fleet != nil && a.Fleet.AtRest
	stillOpen := !endingOf(a.lookups).closed && !atRest
	silentSince := later(r.LastStatement, a.horizon)
	if stillOpen && !r.LastStatement.IsZero() && r.AsOf.Sub(silentSince) > a.MaxSilence {
		r.add(Finding{
			Reason: Silent, Advice: adviceSilent,
			Detail: fmt.Sprintf("no statement was made from %s to the as-of time %s, which is %v; the limit is %v",
				formatTime(silentSince), formatTime(r.AsOf), r.AsOf.Sub(silentSince), a.MaxSilence),
		})
		return
	}

	var signs []signOfLife
	for _, s := range judged {
		own, err := s.readSignsOfLife(ctx, a.horizon)
		if err != nil {
			r.add(s.failure(fmt.Errorf("the silence cannot be checked: %w", err)))
			return
		}
		signs = append(signs, own...)
	}
	slices.SortStableFunc(signs, func(a, b signOfLife) int { return a.notAfter.Compare(b.notAfter) })
	if a.Offline {
		signs[0].trustRecorder()
	}
	longest := longestSilence(signs, stillOpen, a.horizon, r.AsOf)
	start := a.expectedFrom()
	beforeFirst := silentPeriod{start: later(start, a.horizon), end: signs[0].notAfter, endedBy: &signs[0]}
	if !start.IsZero() && beforeFirst.length() > longest.length() {
		longest = beforeFirst
	}
	if longest.length() > a.MaxSilence {
		allDated := !slices.ContainsFunc(signs, func(sign signOfLife) bool { return sign.receiptTime.IsZero() })
		a.reportSilence(ctx, longest, allDated)
	}
}

// longestSilence takes all statements, in the order of their notAfter. While a series is
// still open, the time from the last of them to asOf counts too. No time before the horizon does.
func longestSilence(signs []signOfLife, stillOpen bool, horizon, asOf time.Time) silentPeriod {
	var longest silentPeriod
	lastAlive := horizon
	for i, sign := range signs {
		before := silentPeriod{start: lastAlive, end: sign.notAfter, endedBy: &signs[i]}
		if i > 0 && before.length() > longest.length() {
			longest = before
		}
		if sign.notBefore.After(lastAlive) {
			lastAlive = sign.notBefore
		}
	}
	sinceLast := silentPeriod{start: lastAlive, end: asOf}
	if stillOpen && sinceLast.length() > longest.length() {
		return sinceLast
	}
	return longest
}

// reportSilence takes a silence that may be too long, and accuses only if it surely is.
// That needs the log's earliest receipts, with a time for all of them.
func (a *audit) reportSilence(ctx context.Context, period silentPeriod, allDated bool) {
	r := a.report
	next := period.endedBy
	if a.Offline || !allDated || next == nil {
		r.add(Finding{
			Reason: Untrusted, Advice: adviceEarliestReceipts,
			Detail: fmt.Sprintf("the receipts do not rule out a silence of more than %v before %s, and do not prove one",
				a.MaxSilence, formatTime(period.end)),
		})
		return
	}
	deadline := period.start.Add(a.MaxSilence)
	if err := a.confirmAfter(ctx, next.series, next.index, next.checkpointSize, deadline); err != nil {
		r.add(next.series.failure(fmt.Errorf("a silence of more than %v before %s is neither ruled out nor proved: %w",
			a.MaxSilence, formatTime(period.end), err)))
		return
	}
	r.add(Finding{
		Reason: Silent, Install: next.series.id, Log: next.series.log.Origin, Advice: adviceSilent,
		Detail: fmt.Sprintf("no statement was made between %s and %s, which is %v; the limit is %v",
			formatTime(period.start), formatTime(period.end), period.length(), a.MaxSilence),
	})
}

// readSignsOfLife returns the series' statements with their bounds: online from the
// log, and offline from the pack. It may leave out any from before the horizon.
func (s *series) readSignsOfLife(ctx context.Context, horizon time.Time) ([]signOfLife, error) {
	signs, startsLate := s.signsOfLife, s.startsLate
	if s.online == nil && !s.complete() {
		return nil, errIncompleteReceipts
	}
	if s.online != nil {
		start, err := s.lastBefore(ctx, horizon)
		if err != nil {
			return nil, err
		}
		startsLate = start != nil
		for receipt, err := range s.statementsFrom(ctx, start) {
			if err != nil {
				return nil, err
			}
			signs = append(signs, newSignOfLife(s, statementOf(receipt)))
		}
	}
	s.setBounds(signs)
	// A silence could lie among the statements that were left out.
	if startsLate && signs[0].notAfter.After(horizon) {
		return nil, errIncompleteReceipts
	}
	return signs, nil
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// setBounds sets notBefore and notAfter in all of a series' statements.
func (s *series) setBounds(signs []signOfLife) {
	// A receipt dates the statements before its own too.
	notAfter := s.latest.time
	for i, sign := range slices.Backward(signs) {
		if !sign.receiptTime.IsZero() && sign.receiptTime.Before(notAfter) {
			notAfter = sign.receiptTime
		}
		signs[i].notAfter = notAfter
	}
	for i := range signs {
		sign := &signs[i]
		// The log gives the earliest receipt. One from a pack may have been swapped
		// for a later one, unless its checkpoint ends with the statement.
		isEarliestReceipt := s.online != nil || sign.checkpointSize == sign.index+1
		if isEarliestReceipt {
			sign.raiseNotBefore(sign.receiptTime)
		}
		// A statement came after any checkpoint that does not hold it.
		if i > 0 && signs[i-1].checkpointSize <= sign.index {
			sign.raiseNotBefore(signs[i-1].receiptTime)
		}
	}
}
