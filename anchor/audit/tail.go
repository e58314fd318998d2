package audit

import (
	"fmt"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
)

// A chain's tail is the records after its last anchor. This file says when a tail is a finding.

// An ending is what the lookups of one moment say about the end of a chain.
type ending struct {
	// anchored is the most records that a latest statement covers.
	anchored uint64
	// closed says that a close is the last word: a series is closed, and has left behind every open one.
	// A lost key's series stays open for good, so a chain can end with such series.
	closed bool
	// couldGoOn has the ids that may still anchor more: those with an open series, and those with none.
	couldGoOn []anchor.ID
}

// endingOf takes lookups that have all verified.
func endingOf(lookups []*lookupResult) ending {
	var end ending
	var closed, open []*lookupResult
	hasSeries := map[anchor.ID]bool{}
	for _, l := range lookups {
		latest := l.answer.Statement
		if latest == nil {
			continue
		}
		hasSeries[l.id] = true
		end.anchored = max(end.anchored, latest.Seq)
		if latest.Close {
			closed = append(closed, l)
		} else if !l.hasMoved(lookups) {
			open = append(open, l)
		}
	}
	end.closed = len(closed) > 0
	for _, l := range open {
		isLeftBehind := slices.ContainsFunc(closed, func(closing *lookupResult) bool { return comesAfter(closing, l) })
		end.closed = end.closed && isLeftBehind
		end.couldGoOn = append(end.couldGoOn, l.id)
	}
	for _, l := range lookups {
		if !hasSeries[l.id] {
			end.couldGoOn = append(end.couldGoOn, l.id)
		}
	}
	return end
}

// comesAfter reports whether a's latest statement is shown to be further on than b's.
func comesAfter(a, b *lookupResult) bool {
	if a.answer.Statement.Seq != b.answer.Statement.Seq {
		return a.answer.Statement.Seq > b.answer.Statement.Seq
	}
	// Only one log's indexes can be compared.
	return a.log == b.log && a.answer.Index > b.answer.Index
}

// judgeTail needs fresh lookups from every log, or a replayed answer could accuse.
// today has the logs' answers if a pack is audited online.
func (c *chainScan) judgeTail(today []*lookupResult) {
	r := c.report
	proved := r.Anchored + r.MatchedSince
	if r.Records <= proved || !c.lookupsFresh || len(c.series) == 0 {
		return
	}
	end := endingOf(c.lookups)
	if c.lookupsSupersededBy(today) {
		end = endingOf(today)
	}
	anchored := max(proved, end.anchored)
	if anchored > proved && (c.Strict || proved == 0) {
		last := min(anchored, r.Records)
		r.add(Finding{
			Reason: Untrusted, First: proved + 1, Last: last, Advice: adviceNewPack,
			Detail: fmt.Sprintf("the logs have since anchored %s, and nothing in them can be compared with the pack's",
				describeRecords(proved+1, last)),
		})
	}
	if r.Records <= anchored {
		return
	}

	first, last := anchored+1, r.Records
	switch {
	case anchored == 0:
		r.add(Finding{
			Reason: NeverAnchored, First: first, Last: last, Advice: c.adviceToSubmit(),
			Detail: "the install is known, but none of its records is anchored",
		})
	case c.Strict:
		r.add(Finding{
			Reason: Unanchored, First: first, Last: last, Advice: c.adviceToSubmit(),
			Detail: "no anchor covers " + describeRecords(first, last),
		})
	}
	if end.closed {
		c.judgeAfterClose(first, last, end)
	}
}

// adviceToSubmit says how to get a tail anchored. Evidence with lookups of its own has to be made again.
func (a *audit) adviceToSubmit() string {
	if a.evidence.CarriesLookups() {
		return adviceSubmitAndPack
	}
	return adviceSubmitAndAudit
}

// lookupsSupersededBy reports whether every log has answered today, and with nothing older than the pack's lookups.
func (a *audit) lookupsSupersededBy(today []*lookupResult) bool {
	for i, now := range today {
		if now.err != nil || now.answer.Checkpoint.Size < a.lookups[i].answer.Checkpoint.Size {
			return false
		}
	}
	return len(today) > 0
}

// judgeAfterClose judges records first to last, which follow a close.
func (c *chainScan) judgeAfterClose(first, last uint64, end ending) {
	// A close leaves out a plain log's last line if its writer has not finished it.
	onlyUnterminated := c.unterminated != nil && first == last
	if onlyUnterminated && c.unterminated.torn {
		return
	}
	tail := describeRecords(first, last)
	f := Finding{First: first, Last: last}
	switch {
	case len(end.couldGoOn) > 0:
		f.Reason = Untrusted
		f.Detail = fmt.Sprintf("a series is closed before %s, and the key %.8s…, which could go on from there, has not anchored that",
			tail, end.couldGoOn[0])
		f.Advice = c.adviceToSubmit() + " " + adviceLostKey
	case onlyUnterminated:
		f.Reason = Untrusted
		f.Detail = fmt.Sprintf("the series is closed before %s, which has no line end: "+
			"it may have been there, unfinished, at the close", tail)
		f.Advice = adviceUnfinishedLine
	default:
		f.Reason = AfterClose
		f.Detail = fmt.Sprintf("the install closed its series after record %d, yet the chain goes on with %s", end.anchored, tail)
		f.Advice = adviceAfterClose
	}
	c.report.add(f)
}
