package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
)

// judge reads the chain, and puts all that there is to say about it in the report.
func (c *chainScan) judge(ctx context.Context) error {
	if err := c.run(ctx); err != nil {
		return err
	}
	for _, s := range c.series {
		if err := s.finishPack(ctx, c.tree.Size()); err != nil {
			return err
		}
	}
	c.reportCounts()
	allHold := c.judgeContent(ctx)

	var today []*lookupResult
	if c.evidence.CarriesLookups() && !c.Offline {
		today = c.askLogsAgain(ctx)
		if allHold {
			if err := c.holdAgainstLaterAnchors(ctx, today); err != nil {
				return err
			}
		}
	}
	if c.tailIsOwn() {
		c.judgeTail(today)
	}
	c.judgeGaps(allHold)
	c.judgeTimes(ctx)
	if c.tailIsOwn() {
		c.judgeOverdue()
	}
	c.dateLastStatements(ctx)
	if allHold {
		c.judgeSilence(ctx)
	}
	c.judgeStamps()

	c.noteSeal()
	c.noteOtherInstalls()
	if c.skippedTornLine {
		c.report.notef("The last line is half-written, as a write under way or a crash leaves it. It is not counted as a record.")
	}
	return nil
}

// reportCounts sets the report's numbers. Matched starts as all that is anchored, and each mismatch lowers it.
func (c *chainScan) reportCounts() {
	r := c.report
	r.Records = c.tree.Size() + c.hiddenRecords
	r.Unanchored = r.Records - min(r.Records, r.Anchored)
	r.Matched = r.Anchored
	r.Evidence.Root = c.tree.Root()
	r.Evidence.LinksChecked = c.links.present
	if c.hiddenRecords > 0 {
		r.notef("Some lines after the last anchor hold several records, as other programs read them. Each is counted.")
	}
}

// judgeContent judges the records by the latest statements and by their links. It reports whether every series holds.
func (c *chainScan) judgeContent(ctx context.Context) bool {
	failed := slices.DeleteFunc(slices.Clone(c.series), (*series).holds)
	allHold := len(failed) == 0

	// A file that was saved in another form differs everywhere. Its cause says more than that.
	var damage *oatr.Fault
	if !allHold || c.links.present && c.links.broken > 0 {
		damage = c.findDamage(ctx)
	}
	if c.fault != nil && allHold {
		c.countUnread()
	} else if c.fault != nil {
		damage = c.fault
	}

	explainedByDamage := false
	for _, s := range failed {
		if c.judgeFailedSeries(ctx, s, damage) {
			explainedByDamage = true
		}
	}
	if !explainedByDamage && c.links.present {
		c.judgeLinks(damage, allHold)
	}
	return allHold
}

// countUnread counts all that follows a line too long to read as one unanchored record, whose time nobody knows.
func (c *chainScan) countUnread() {
	r := c.report
	r.Unanchored++
	r.Records++
	r.notef("Reading stopped after the anchored records, so there may be more unanchored ones: %v.", c.fault)
	if c.MaxLag > 0 {
		c.unanchored.add(c.tree.Size()+1, time.Time{}, false)
	}
}

// mayBePlainLog reports whether nothing shows that the chain comes from a recorder that links and seals.
func (c *chainScan) mayBePlainLog() bool {
	return !c.links.present && c.seal.parsed == nil && !c.evidence.Sealed()
}

// findDamage reads the chain as OATR, to name what an editor or a transfer did to it. It returns nil if it cannot.
func (c *chainScan) findDamage(ctx context.Context) *oatr.Fault {
	err := c.evidence.ReadRecords(oatr.ReadOptions{}, nil, func(*oatr.Record) error { return ctx.Err() })
	fault, _ := errors.AsType[*oatr.Fault](err)
	if fault == nil || !c.mayBePlainLog() {
		return fault
	}
	// A plain log may have had any form from the start. A statement that matches beyond the fault shows that it had.
	if c.anySeries(func(s *series) bool { return s.lastMatch != nil && s.lastMatch.Seq >= fault.Line }) {
		return nil
	}
	// But a file with a recorder's name for it is no plain log, and one without a whole line has lost its line feeds.
	lostLineFeeds := c.tree.Size() == 0
	if c.evidence.IsLoneFile() && (c.evidence.NamedLikeHomeChain() || lostLineFeeds) {
		return fault
	}
	c.report.notef("Unless the file was already like this when it was anchored, the cause may be: %v.", fault)
	return nil
}

// A seriesFailure is a series whose latest statement the chain does not match.
type seriesFailure struct {
	*series
	// matched is how many of the chain's first records an earlier statement proves.
	matched uint64
	// where ends a detail. It names the series, if the audit has several lookups, and any likely cause.
	where string
}

// finding returns a finding about records first to last.
func (f seriesFailure) finding(reason Reason, first, last uint64, detail, advice string) Finding {
	return Finding{Reason: reason, Install: f.id, Log: f.log.Origin, First: first, Last: last, Detail: detail, Advice: advice}
}

// judgeFailedSeries says how the chain fails a series, and reports whether the damage, which may be nil, explains that.
func (c *chainScan) judgeFailedSeries(ctx context.Context, s *series, damage *oatr.Fault) bool {
	r := c.report
	if err := c.narrow(ctx, s); err != nil {
		r.notef("The change may lie in a narrower range, but the search for it failed: %v.", err)
	}
	failure := seriesFailure{series: s, matched: min(s.matchedRecords(), s.latest.Seq-1)}
	if len(c.lookups) > 1 {
		failure.where = fmt.Sprintf(" (install %.8s… in %s)", s.id, s.log.Origin)
	}
	r.Matched = min(r.Matched, failure.matched)

	if s.latestInGap && s.firstMismatch == nil {
		detail := fmt.Sprintf("the latest statement%s ends at record %d, inside a gap, so it cannot be checked", failure.where, s.latest.Seq)
		r.add(failure.finding(Untrusted, failure.matched+1, s.latest.Seq, detail, adviceLatestInGap))
		return false
	}
	if c.explains(damage, failure) {
		detail := fmt.Sprintf("the file is not as it was anchored%s: %v", failure.where, damage)
		r.add(failure.finding(Rewritten, failure.matched+1, s.latest.Seq, detail, adviceDamaged))
		return true
	}
	advice := adviceRestore
	if c.mayBePlainLog() {
		advice = adviceRotated
	}
	if c.gaps.fileMissing {
		failure.where += "; " + gap.MissingFile
		advice = adviceGapsFile
	}
	switch {
	case c.tree.Size() == 0:
		advice = c.withLikelyMeant(advice)
		c.reportErased(failure, advice)
	case c.tree.Size() < s.latest.Seq:
		c.reportTruncated(failure, advice)
	}
	if s.firstMismatch != nil {
		c.reportRewritten(failure, advice)
	}
	return false
}

// explains reports whether damage to the file accounts for a series' failure.
func (c *chainScan) explains(damage *oatr.Fault, f seriesFailure) bool {
	if damage == nil {
		return false
	}
	// Damage elsewhere, which is easy to add, must not make a change look harmless.
	firstUnmatched := cmp.Or(f.firstMismatch, f.latest)
	whereItDiffers := damage.Line > f.matched && damage.Line <= firstUnmatched.Seq
	// Nor does damage account for a chain that was read to its end, matches as far as it is proved, and is too short.
	merelyShort := f.firstMismatch == nil && c.fault == nil && f.matched > 0
	return whereItDiffers && !merelyShort
}

// withLikelyMeant puts a hint before advice if the auditor seems to have named the wrong folder.
func (c *chainScan) withLikelyMeant(advice string) string {
	meant := c.evidence.LikelyMeant()
	if meant == "" {
		return advice
	}
	return adviceLikelyMeant(meant) + " " + advice
}

func (c *chainScan) reportErased(f seriesFailure, advice string) {
	detail := fmt.Sprintf("there are no records, but the log holds an anchor for %s%s", describeRecords(1, f.latest.Seq), f.where)
	c.report.add(f.finding(Erased, 1, f.latest.Seq, detail, advice))
}

func (c *chainScan) reportTruncated(f seriesFailure, advice string) {
	if f.firstMismatch == nil && c.evidence.MayGrow() && !c.gaps.fileMissing {
		advice += " " + adviceEarlyCopy
	}
	detail := describeLoss(c.tree.Size(), f.matched, f.latest.Seq) + f.where
	c.report.add(f.finding(Truncated, f.matched+1, f.latest.Seq, detail, advice))
}

func (c *chainScan) reportRewritten(f seriesFailure, advice string) {
	last := f.firstMismatch.Seq
	first := min(f.matched+1, last)
	since := "the start"
	if f.lastMatch != nil && f.lastMatch.Seq > 0 {
		since = fmt.Sprintf("the statement at index %d, which still matches,", f.lastMatch.index)
	}
	detail := fmt.Sprintf("the first change is in %s, between %s and the statement at index %d%s",
		describeRecords(first, last), since, f.firstMismatch.index, f.where)
	c.report.add(f.finding(Rewritten, first, last, detail, advice))
}

// describeLoss says that the end was cut only if all that is left is proved. A chain that
// lost its start, or was restored and then grew, is just as short.
func describeLoss(records, proved, anchored uint64) string {
	lost := anchored - records
	switch {
	case proved == records && lost == 1:
		return fmt.Sprintf("1 anchored record is gone: the chain ends at record %d of %d", records, anchored)
	case proved == records:
		return fmt.Sprintf("%d of the %d anchored records are gone: the chain ends at record %d", lost, anchored, records)
	}
	known := "no record in it is proved, and nothing shows which are missing"
	if proved > 0 {
		known = fmt.Sprintf("the proof reaches only %s, and nothing shows which of the later ones are missing", describeRecords(1, proved))
	}
	return fmt.Sprintf("%d records were anchored, and the chain has only %d; %s", anchored, records, known)
}

// judgeLinks reports the broken links of a chain that has links. The first finding also names the damage, if there is any.
func (c *chainScan) judgeLinks(damage *oatr.Fault, allHold bool) {
	r := c.report
	for _, line := range c.links.accepted {
		r.notef("The link of record %d is broken, and was accepted.", line)
	}
	for i, line := range c.links.firstBroken {
		f := c.brokenLink(line)
		// Accepting a break would not mend a chain that fails a series.
		if !allHold {
			f.Advice = ""
		}
		if damage != nil && i == 0 {
			f.Detail += fmt.Sprintf(" (%v)", damage)
		}
		r.add(f)
	}
	if c.links.broken > maxBreaks {
		r.notef("%d links are broken in all. Only the first %d are listed.", c.links.broken, maxBreaks)
	}
}

func (c *chainScan) brokenLink(line uint64) Finding {
	f := Finding{Reason: BrokenLink, First: line, Last: line}
	f.Detail = fmt.Sprintf("the prevHash of line %d is not the hash of the line before; ", line)
	rewritten := c.anySeries(func(s *series) bool { return s.firstMismatch != nil })
	switch {
	case line <= c.report.Matched:
		f.Detail += "the bytes are as anchored, so the break was there by then"
		f.Advice = adviceAnchoredBreak(line)
	case line <= c.report.Anchored && rewritten:
		f.Detail += "the bytes are not as anchored"
	default:
		f.Detail += "no anchor that was checked covers that line"
		f.Advice = adviceUnanchoredBreak(line)
	}
	return f
}

// noteSeal gives no finding: whoever can change a chain can seal it again.
func (c *chainScan) noteSeal() {
	seal := c.seal
	switch {
	case c.tree.Size() == 0 && seal.parsed == nil:
		// An empty chain needs no seal.
	case errors.Is(seal.err, fs.ErrNotExist):
		if c.evidence.Sealed() {
			c.report.notef("The home has no seal, so the install cannot anchor further records.")
		}
	case seal.err != nil:
		c.report.notef("The seal is unreadable: %v.", seal.err)
	case !seal.matches:
		c.report.notef("The seal, which says seq %d, does not match the chain.", seal.parsed.Seq)
	}
}

// noteOtherInstalls points out ids that only the pack names. One may be an earlier key, whose anchors the chain fails.
func (a *audit) noteOtherInstalls() {
	p := a.evidence.Pack()
	// A fleet's audit knows which of those ids are enrolled, and speaks of the others itself.
	if p == nil || a.Fleet != nil {
		return
	}
	others := maps.Clone(p.Installs)
	for _, id := range a.ids {
		delete(others, id.String())
	}
	// If the pack has none of the auditor's ids, a finding already says that it is about another install.
	if len(others) == 0 || len(others) == len(p.Installs) {
		return
	}
	example := slices.Min(slices.Collect(maps.Keys(others)))
	a.report.notef("The pack also has lookups of other ids than you gave, such as %.8s…, and those were not checked. "+
		"If the chain has had other keys, audit it with all of them.", example)
}
