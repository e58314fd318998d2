package audit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/internal/recordset"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// This file says why each gap is or is not excused (section 10.5 of the specification).

// maxGapFindings is how many runs get a finding each, for one reason.
const maxGapFindings = 20

// A ruling is what is said of some records in a gap. Equal rulings on neighbours make one run.
type ruling struct {
	excuse string
	reason Reason
	// One of these is the entry behind the excuse, if it has one.
	erasure   *roster.Erasure
	retention *roster.Retention
	// doubt says what the evidence does not show, if the reason is Untrusted and that is not the gap's age.
	doubt, advice string
}

// A gapRun is consecutive records with the same ruling.
type gapRun struct {
	recordset.Span
	ruling
	by time.Time
}

// A gapJudge rules on the gaps of one scan.
type gapJudge struct {
	*chainScan
	terms *roster.Terms
	// packStart is the start of the period for which the pack says that it was made, or zero.
	packStart time.Time
	runs      []gapRun
}

// judgeGaps puts the gaps in the report. It judges them only if nothing else is missing that could have held an excuse.
func (c *chainScan) judgeGaps(allHold bool) {
	j := &gapJudge{chainScan: c, terms: c.Fleet}
	if j.terms == nil {
		j.terms = &roster.Terms{}
	}
	if c.evidence.Pack() != nil {
		j.packStart = c.evidence.Pack().Since
	}
	judged := allHold && !c.report.AsOf.IsZero()
	c.gaps.passBack()
	c.shareCovers()
	for i := range c.gaps.taken {
		g := &c.gaps.taken[i]
		switch {
		case g.Last > c.report.Anchored:
		case judged:
			j.rule(g)
		default:
			j.addRun(gapRun{Span: g.Span})
		}
	}
	j.reportRuns()
}

// rule gives each record of a gap the first ruling that applies to it.
func (j *gapJudge) rule(g *takenGap) {
	open := recordset.Set{g.Span}
	var runs []gapRun
	// take gives a ruling to those of the open records that are in a set.
	take := func(records recordset.Set, r ruling) {
		var left recordset.Set
		for _, span := range open {
			inside, outside := records.Split(span)
			for _, taken := range inside {
				runs = append(runs, gapRun{Span: taken, ruling: r, by: g.by})
			}
			left = append(left, outside...)
		}
		open = left
	}
	whole := recordset.Set{g.Span}
	isBefore := func(t time.Time) bool { return g.Last <= j.gaps.prefix && g.by.Before(t) }
	expiredAsOf := func(asOf time.Time) func(*roster.Retention) bool {
		return func(retention *roster.Retention) bool {
			return j.Since.IsZero() && isBefore(retention.Moment(asOf, j.terms.DeclaredBefore))
		}
	}
	hasExpired := expiredAsOf(j.report.AsOf)
	takeExceptions := func(early bool, reason Reason) {
		for _, retention := range j.terms.Retentions {
			if hasExpired(retention) && !retention.MaybeReplacedSooner && retention.IsEarly(j.terms.DeclaredBefore) == early {
				take(whole, ruling{excuse: ExcuseRetention, reason: reason, retention: retention})
			}
		}
		for _, erasure := range j.terms.Erasures {
			if len(open) > 0 && erasure.IsEarly(j.terms.DeclaredBefore) == early && j.existedBefore(g, erasure) {
				take(erasure.Records, ruling{excuse: ExcuseErasure, reason: reason, erasure: erasure})
			}
		}
	}

	if isBefore(j.Since) {
		take(whole, ruling{excuse: ExcusePeriod})
	}
	takeExceptions(true, "")
	if isBefore(j.packStart) {
		take(whole, ruling{reason: Partial})
	}
	takeExceptions(false, Declared)
	if j.mayBeOlder(g) {
		take(whole, ruling{reason: Untrusted})
	}
	if slices.ContainsFunc(j.terms.Retentions, hasExpired) {
		take(whole, ruling{reason: Untrusted, doubt: "whether they expired before their retention was replaced", advice: adviceExceptionUnproved})
	}
	// An idle log's lookup can be minutes older than an honest prune.
	if slices.ContainsFunc(j.terms.Retentions, expiredAsOf(j.newestAsOf())) {
		const doubt = "that they have expired, since one of the lookups is from before they would have"
		take(whole, ruling{reason: Untrusted, doubt: doubt, advice: adviceExpiredSince})
	}
	for _, erasure := range j.terms.Erasures {
		if len(open) > 0 && j.cannotTell(g, erasure) {
			const doubt = "whether their erasure was declared in advance"
			take(erasure.Records, ruling{reason: Untrusted, doubt: doubt, advice: adviceExceptionUnproved})
		}
	}
	if g.behindHole {
		j.doubtBehindHole(g, take)
	}
	take(whole, ruling{reason: Withheld})

	slices.SortFunc(runs, func(a, b gapRun) int { return cmp.Compare(a.First, b.First) })
	for _, run := range runs {
		j.addRun(run)
	}
}

// doubtBehindHole rules on those of a gap's records that a receipt which was left out could have excused.
func (j *gapJudge) doubtBehindHole(g *takenGap, take func(recordset.Set, ruling)) {
	const doubt = "an excuse, which one of the receipts that it leaves out could hold"
	inDoubt := ruling{reason: Untrusted, doubt: doubt, advice: adviceGapThinned}
	if j.ageMatters(g) && j.isOldEnough(g.holeStart) {
		take(recordset.Set{g.Span}, inDoubt)
	}
	for _, erasure := range j.terms.Erasures {
		if j.gaps.namedRoots[erasure.Statement.Records] == nil {
			take(erasure.Records, inDoubt)
		}
	}
}

// isOldEnough reports whether a gap of the prefix would escape being withheld if it had that time.
func (j *gapJudge) isOldEnough(by time.Time) bool {
	hasExpired := func(retention *roster.Retention) bool {
		return j.Since.IsZero() && by.Before(retention.Moment(j.newestAsOf(), j.terms.DeclaredBefore))
	}
	return by.Before(j.Since) || by.Before(j.packStart) || slices.ContainsFunc(j.terms.Retentions, hasExpired)
}

func (j *gapJudge) newestAsOf() time.Time {
	return slices.MaxFunc(j.report.Anchors, func(a, b Anchor) int { return a.AsOf.Compare(b.AsOf) }).AsOf
}

// existedBefore reports whether a gap's records are shown to be older than an erasure, which was then not declared in advance.
func (j *gapJudge) existedBefore(g *takenGap, erasure *roster.Erasure) bool {
	root := j.gaps.namedRoots[erasure.Statement.Records]
	if root != nil && *root == erasure.Statement.Root {
		return true
	}
	index, inSameLog := g.firstIndexes[erasure.Log]
	return inSameLog && index < erasure.EarliestIndex
}

// cannotTell reports whether the evidence offers neither of the proofs that existedBefore looks for.
func (j *gapJudge) cannotTell(g *takenGap, erasure *roster.Erasure) bool {
	inSameLog := j.anySeries(func(s *series) bool { return s.log.Origin == erasure.Log })
	orderIsKnown := inSameLog && !g.undated && erasure.EarliestIndex > 0 && j.unreadHistory() == nil
	return j.gaps.namedRoots[erasure.Statement.Records] == nil && !orderIsKnown
}

// mayBeOlder reports whether a gap's age could excuse it, and a receipt that cannot be used could show that age.
func (j *gapJudge) mayBeOlder(g *takenGap) bool {
	return j.ageMatters(g) && (g.undated || j.unreadHistory() != nil)
}

func (j *gapJudge) ageMatters(g *takenGap) bool {
	return g.Last <= j.gaps.prefix && j.ageCanExcuse()
}

// ageCanExcuse reports whether there is a period or a retention, by which the prefix is judged.
func (a *audit) ageCanExcuse() bool {
	p := a.evidence.Pack()
	return !a.Since.IsZero() || p != nil && !p.Since.IsZero() || a.Fleet != nil && len(a.Fleet.Retentions) > 0
}

// unreadHistory returns a series whose statements the log did not give, or nil.
func (j *gapJudge) unreadHistory() *series {
	for _, s := range j.series {
		if s.historyErr != nil && !s.walksPack() && !errors.Is(s.historyErr, errFalseProof) {
			return s
		}
	}
	return nil
}

func (j *gapJudge) addRun(run gapRun) {
	if len(j.runs) > 0 {
		last := &j.runs[len(j.runs)-1]
		// A run in doubt is one run, whichever the doubt.
		sameRow := last.ruling == run.ruling || last.reason == Untrusted && run.reason == Untrusted
		if last.Last+1 == run.First && sameRow {
			last.Last = run.Last
			last.by = run.by
			return
		}
	}
	j.runs = append(j.runs, run)
}

func (j *gapJudge) reportRuns() {
	r := j.report
	j.terms.Erased = map[*roster.Erasure]uint64{}
	j.terms.Expired = map[*roster.Retention]uint64{}
	runsWith := map[Reason]int{}
	for _, run := range j.runs {
		reported := Gap{First: run.First, Last: run.Last, By: run.by, Excuse: run.excuse, Reason: run.reason}
		if run.erasure != nil {
			reported.Exception = &Exception{Reason: run.erasure.Reason, Declared: run.erasure.Time}
			j.terms.Erased[run.erasure] += run.Count()
		}
		if run.retention != nil {
			seconds := uint64(run.retention.Age / time.Second)
			reported.Exception = &Exception{Reason: run.retention.Reason, Declared: run.retention.Time, Seconds: seconds}
			j.terms.Expired[run.retention] += run.Count()
			j.horizon = run.by
		}
		r.Gaps = append(r.Gaps, reported)
		r.Omitted += run.Count()

		runsWith[run.reason]++
		switch {
		case run.reason == "":
		case runsWith[run.reason] <= maxGapFindings:
			r.add(j.finding(run))
		case runsWith[run.reason] == maxGapFindings+1:
			r.notef("Only the first %d gaps with the reason %s have a finding of their own.", maxGapFindings, run.reason)
		}
	}
}

// finding is for a run that has a reason.
func (j *gapJudge) finding(run gapRun) Finding {
	missing := fmt.Sprintf("the evidence leaves out %s, anchored by %s", describeRecords(run.First, run.Last), formatTime(run.by))
	f := Finding{Reason: run.reason}
	switch {
	case run.reason == Partial:
		met := run.by.Add(time.Second)
		f.Detail = fmt.Sprintf("%s: the pack was made for a shorter period, and meets --since %s", missing, formatTime(met))
		f.Advice = advicePartial(met)
	case run.reason == Declared:
		f.Detail, f.Advice = j.describeLateException(run, missing)
	case run.doubt != "":
		f.Detail = missing + ", and does not show " + run.doubt
		f.Advice = run.advice
	case run.reason == Untrusted && j.unreadHistory() != nil:
		s := j.unreadHistory()
		f = s.failure(fmt.Errorf("%s, and an earlier time cannot be looked for: %w", missing, s.historyErr))
	case run.reason == Untrusted:
		f.Detail = missing + ", and a receipt that could show an earlier time lacks the policy's quorum"
		f.Advice = adviceGapUndated
	default:
		f.Detail, f.Advice = j.describeWithheld(run, missing)
		// This softens nothing, since an owner can damage a file as easily as delete it.
		if len(j.gaps.unread) > 0 {
			f.Detail += "; a file that may have them could not be used: " + j.gaps.unread[0]
			f.Advice = adviceUnreadFile + " " + f.Advice
		}
	}
	f.First, f.Last = run.First, run.Last
	return f
}

func (j *gapJudge) describeLateException(run gapRun, missing string) (detail, advice string) {
	var declared time.Time
	if run.erasure != nil {
		declared = run.erasure.Time
	} else {
		declared = run.retention.Time
	}
	detail = fmt.Sprintf("%s; the fleet declared their %s by %s", missing, run.excuse, formatTime(declared))
	if j.terms.DeclaredBefore.IsZero() {
		return detail + ", and only the auditor can say that this came before there was a motive", adviceDeclaredBefore
	}
	return detail + ", which is not before " + formatTime(j.terms.DeclaredBefore), adviceDeclared
}

func (j *gapJudge) describeWithheld(run gapRun, missing string) (detail, advice string) {
	inPrefix := run.Last <= j.gaps.prefix
	switch {
	case inPrefix && !j.Since.IsZero():
		return missing + ", and does not show that this was before the period", adviceWithheld
	case inPrefix && len(j.terms.Retentions) > 0:
		return missing + ", and they had not expired under the fleet's retention", adviceWithheld + " " + adviceWithheldPrefix + " " + adviceClone
	case inPrefix:
		return missing + ", and nothing excuses that", adviceWithheld + " " + adviceWithheldPrefix
	case run.by.Before(j.Since):
		return missing + "; that is before the period, but older records are shown, so this is no mere start of it",
			adviceWithheld + ` "anchorlog pack --since" leaves out all that came before a period.`
	}
	return missing + ", and nothing excuses that", adviceWithheld
}
