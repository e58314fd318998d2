package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

const (
	adviceRestore = "Check that this is the right evidence for the id. If so, keep it as it is and ask its owner for the anchored records: a true copy will pass."
	adviceCopy    = `A copy that was taken while the install went on anchoring looks like this too; "anchorlog pack" makes one that does not.`
	adviceRotated = "If the file was rotated away, audit the rotated file. If its lines are spread over several files, join them, oldest first, and audit that."
)

func (a *audit) judgeChain(ctx context.Context) error {
	return (&scan{audit: a}).judge(ctx)
}

func (c *scan) judge(ctx context.Context) error {
	if err := c.run(ctx); err != nil {
		return err
	}
	r, records := c.report, c.tree.Size()
	for _, s := range c.series {
		if err := s.settle(ctx, records); err != nil {
			return err
		}
	}
	r.Records = records + c.hidden
	r.Unanchored, r.Matched = r.Records-min(r.Records, r.Anchored), r.Anchored
	if c.hidden > 0 {
		r.notef("Some lines after the last anchor hold several records, as other programs read them. Each is counted.")
	}
	r.Evidence.Root, r.Evidence.LinksChecked = c.tree.Root(), c.linked
	failed := slices.DeleteFunc(slices.Clone(c.series), (*series).holds)

	// A file that was saved in another form differs everywhere. Its cause says more than that.
	var damage *oatr.Fault
	if len(failed) > 0 || c.linked && c.broken > 0 {
		damage = c.findDamage(ctx)
	}
	if c.fault != nil && len(failed) == 0 {
		c.countUnread()
	} else if c.fault != nil {
		damage = c.fault
	}
	explained := false
	for _, s := range failed {
		explained = c.judgeSeries(ctx, s, damage) || explained
	}
	if !explained {
		c.judgeLinks(damage, len(failed) > 0)
	}
	var today []*question
	if c.evidence.travels() && !c.Offline {
		today = c.compareWithLogs(ctx)
		if len(failed) == 0 {
			if err := c.holdAgainstSequels(ctx, today); err != nil {
				return err
			}
		}
	}
	c.judgeTail(today)
	c.judgeTimes(ctx)
	c.judgeOverdue()
	c.dateLastStatements(ctx)
	if len(failed) == 0 {
		c.judgeSilence(ctx)
	}
	c.noteSeal()
	c.noteOtherInstalls()
	if c.torn {
		r.notef("The last line is half-written, as a write under way or a crash leaves it. It is not counted as a record.")
	}
	return nil
}

// countUnread counts all that follows a line too long to read as one unanchored record, whose time nobody knows.
func (c *scan) countUnread() {
	r := c.report
	r.Unanchored++
	r.Records++
	r.notef("Reading stopped after the anchored records, so there may be more unanchored ones: %v.", c.fault)
	if c.MaxLag > 0 {
		c.unanchored.add(c.tree.Size()+1, time.Time{}, false)
	}
}

// judgeSeries says how the chain fails a series, and reports whether the damage explains that.
func (c *scan) judgeSeries(ctx context.Context, s *series, damage *oatr.Fault) (explained bool) {
	r, records, anchored := c.report, c.tree.Size(), s.latest.Seq
	f := Finding{Install: s.id, Log: s.log.Origin, Advice: adviceRestore}
	if !c.linked && c.evidence.kind != kindHome && c.seal == nil {
		f.Advice = adviceRotated + " Otherwise keep it as it is, and ask its owner for the anchored lines."
	}
	var where string
	if len(c.asked) > 1 {
		where = fmt.Sprintf(" (install %.8s… in %s)", s.id, s.log.Origin)
	}
	if err := c.narrow(ctx, s); err != nil {
		r.notef("The change may lie in a narrower range, but the search for it failed: %v.", err)
	}
	var matched uint64
	if s.good != nil {
		matched = min(s.good.Seq, anchored-1)
	}
	r.Matched = min(r.Matched, matched)

	// Damage elsewhere, which is easy to add, must not make a change look harmless.
	if damage != nil && damage.Line > matched && damage.Line <= cmp.Or(s.bad, s.latest).Seq {
		explained = s.bad != nil || c.fault != nil || matched == 0
	}
	switch {
	case explained:
		f.Reason, f.First, f.Last = Rewritten, matched+1, anchored
		f.Detail = fmt.Sprintf("the file is not as it was anchored%s: %v", where, damage)
		f.Advice = "Tools damage files in this way, so it need not be tampering, but it may hide some. Get the original, best as a pack, and audit again."
		r.add(f)
		return true
	case records == 0:
		f.Reason, f.First, f.Last = Erased, 1, anchored
		f.Detail = fmt.Sprintf("there are no records, but the log holds an anchor for %s%s", span(1, anchored), where)
		if other := c.evidence.nearMiss(); other != "" {
			f.Advice = fmt.Sprintf("The folder has no %s. If you meant %s, audit that. %s", oatr.ChainFile, other, f.Advice)
		}
		r.add(f)
	case records < anchored:
		f.Reason, f.First, f.Last = Truncated, matched+1, anchored
		f.Detail = describeLoss(records, matched, anchored) + where
		cut := f
		if s.bad == nil && !c.evidence.travels() {
			cut.Advice += " " + adviceCopy
		}
		r.add(cut)
	}
	if s.bad != nil {
		f.Reason, f.First, f.Last = Rewritten, min(matched+1, s.bad.Seq), s.bad.Seq
		since := "the start"
		if s.good != nil && s.good.Seq > 0 {
			since = fmt.Sprintf("the statement at index %d, which still matches,", s.good.index)
		}
		f.Detail = fmt.Sprintf("the first change is in %s, between %s and the statement at index %d%s", span(f.First, f.Last), since, s.bad.index, where)
		r.add(f)
	}
	return false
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
		known = fmt.Sprintf("the proof reaches only %s, and nothing shows which of the later ones are missing", span(1, proved))
	}
	return fmt.Sprintf("%d records were anchored, and the chain has only %d; %s", anchored, records, known)
}

// findDamage reads the chain as OATR, to name what an editor or a transfer did to it.
func (c *scan) findDamage(ctx context.Context) *oatr.Fault {
	err := c.evidence.readChain(func(r io.Reader, _ int64) error {
		_, err := oatr.Read(r, oatr.ReadOptions{}, func(*oatr.Record) error { return ctx.Err() })
		return err
	})
	fault, _ := errors.AsType[*oatr.Fault](err)
	if fault == nil || c.linked || c.seal != nil || c.evidence.kind == kindHome {
		return fault
	}
	// A plain log may have had any form from the start, so this is only a hint.
	if slices.ContainsFunc(c.series, func(s *series) bool { return s.good != nil && s.good.Seq >= fault.Line }) {
		return nil
	}
	// But it had line feeds, so a file without one whole line has lost them.
	if c.evidence.kind == kindChain && (c.evidence.chainName == oatr.ChainFile || c.tree.Size() == 0) {
		return fault
	}
	c.report.notef("Unless the file was already like this when it was anchored, the cause may be: %v.", fault)
	return nil
}

// judgeLinks is told whether the chain failed a series, which accepting a break would not mend.
func (c *scan) judgeLinks(damage *oatr.Fault, failed bool) {
	if !c.linked {
		return
	}
	for _, n := range c.accepted {
		c.report.notef("The link of record %d is broken, and was accepted.", n)
	}
	for i, n := range c.breaks {
		f := Finding{Reason: BrokenLink, First: n, Last: n, Detail: fmt.Sprintf("the prevHash of line %d is not the hash of the line before; ", n)}
		switch {
		case n <= c.report.Matched:
			f.Detail += "the bytes are as anchored, so the break was there by then"
			f.Advice = fmt.Sprintf("Two recorders writing at once leave this. If it is explained, add --accept-break %d. For a log that is not OATR, add --plain.", n)
		case n <= c.report.Anchored && slices.ContainsFunc(c.series, func(s *series) bool { return s.bad != nil }):
			f.Detail += "the bytes are not as anchored"
		default:
			f.Detail += "no anchor that was checked covers that line"
			f.Advice = fmt.Sprintf("If the break is explained, add --accept-break %d.", n)
		}
		if failed {
			f.Advice = ""
		}
		if damage != nil && i == 0 {
			f.Detail += fmt.Sprintf(" (%v)", damage)
		}
		c.report.add(f)
	}
	if c.broken > maxBreaks {
		c.report.notef("%d links are broken in all. Only the first %d are listed.", c.broken, maxBreaks)
	}
}

// noteOtherInstalls points out ids that only the pack names. One may be an earlier key, whose anchors the chain fails.
func (a *audit) noteOtherInstalls() {
	others := maps.Clone(a.evidence.installs)
	for _, id := range a.ids {
		delete(others, id.String())
	}
	if len(others) > 0 && len(others) < len(a.evidence.installs) {
		a.report.notef("The pack also has lookups of other ids than you gave, such as %.8s…, and those were not checked. "+
			"If the chain has had other keys, audit it with all of them.", slices.Min(slices.Collect(maps.Keys(others))))
	}
}

// noteSeal gives no finding: whoever can change a chain can seal it again.
func (c *scan) noteSeal() {
	switch {
	case c.tree.Size() == 0 && c.seal == nil:
	case errors.Is(c.sealErr, fs.ErrNotExist):
		if c.evidence.kind == kindHome {
			c.report.notef("The home has no seal, so the install cannot anchor further records.")
		}
	case c.sealErr != nil:
		c.report.notef("The seal is unreadable: %v.", c.sealErr)
	case c.seal != nil && !c.sealMatches:
		c.report.notef("The seal, which says seq %d, does not match the chain.", c.seal.Seq)
	}
}
