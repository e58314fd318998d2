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
	// ended says that a close is the last word: a series is closed, and has left behind every open one.
	// A lost key's series stays open for good, so a chain can end with such series.
	ended bool
	// couldGoOn has the ids that may still anchor more: those with an open series, and those with none.
	couldGoOn []anchor.ID
}

// endingOf takes lookups that have all verified.
func endingOf(lookups []*question) ending {
	var e ending
	var closed, open []*question
	used := map[anchor.ID]bool{}
	for _, q := range lookups {
		latest := q.answer.Statement
		if latest == nil {
			continue
		}
		used[q.id] = true
		e.anchored = max(e.anchored, latest.Seq)
		if latest.Close {
			closed = append(closed, q)
		} else {
			open = append(open, q)
		}
	}
	e.ended = len(closed) > 0
	for _, q := range open {
		isLeftBehind := slices.ContainsFunc(closed, func(closing *question) bool { return comesAfter(closing, q) })
		e.ended = e.ended && isLeftBehind
		e.couldGoOn = append(e.couldGoOn, q.id)
	}
	for _, q := range lookups {
		if !used[q.id] {
			e.couldGoOn = append(e.couldGoOn, q.id)
		}
	}
	return e
}

// comesAfter reports whether a's latest statement is shown to be further on than b's. Only one log's indexes can be compared.
func comesAfter(a, b *question) bool {
	if a.answer.Statement.Seq != b.answer.Statement.Seq {
		return a.answer.Statement.Seq > b.answer.Statement.Seq
	}
	return a.log == b.log && a.answer.Index > b.answer.Index
}

// judgeTail needs fresh lookups from every log, or a replayed answer could accuse.
// today has the logs' answers if a pack is audited online.
func (c *scan) judgeTail(today []*question) {
	r := c.report
	proved := r.Anchored + r.MatchedSince
	if r.Records <= proved || !c.current || len(c.series) == 0 {
		return
	}
	end := endingOf(c.asked)
	if c.supersedes(today) {
		end = endingOf(today)
	}
	anchored := max(proved, end.anchored)
	advice := `Have the install run "anchorlog submit", and audit again.`
	if c.evidence.travels() {
		advice = `Have the install run "anchorlog submit", and ask for a new pack.`
	}
	if anchored > proved && (c.Strict || proved == 0) {
		last := min(anchored, r.Records)
		r.add(Finding{
			Reason: Untrusted, First: proved + 1, Last: last, Advice: "Ask for a new pack.",
			Detail: fmt.Sprintf("the logs have since anchored %s, and nothing in them can be compared with the pack's", span(proved+1, last)),
		})
	}
	if r.Records <= anchored {
		return
	}
	tail := Finding{First: anchored + 1, Last: r.Records, Advice: advice}
	switch {
	case anchored == 0:
		tail.Reason, tail.Detail = NeverAnchored, "the install is known, but none of its records is anchored"
		r.add(tail)
	case c.Strict:
		tail.Reason, tail.Detail = Unanchored, "no anchor covers "+span(tail.First, tail.Last)
		r.add(tail)
	}
	if end.ended {
		c.judgeAfterClose(tail, end)
	}
}

// supersedes reports whether every log has answered today, and with nothing older than the pack has.
func (a *audit) supersedes(today []*question) bool {
	for i, live := range today {
		if live.err != nil || live.answer.Checkpoint.Size < a.asked[i].answer.Checkpoint.Size {
			return false
		}
	}
	return len(today) > 0
}

// judgeAfterClose takes the records that follow a close as a finding without a reason.
func (c *scan) judgeAfterClose(f Finding, end ending) {
	tail := span(f.First, f.Last)
	// A close leaves out a plain log's last line if its writer has not finished it.
	onlyUnfinished := c.endsUnfinished && f.First == f.Last
	switch {
	case onlyUnfinished && c.endsTorn:
		return
	case len(end.couldGoOn) > 0:
		f.Reason = Untrusted
		f.Detail = fmt.Sprintf("a series is closed before %s, and the key %.8s…, which could go on from there, has not anchored that", tail, end.couldGoOn[0])
		f.Advice += " If that key is lost, ask the owner who wrote those records."
	case onlyUnfinished:
		f.Reason = Untrusted
		f.Detail = fmt.Sprintf("the series is closed before %s, which has no line end: it may have been there, unfinished, at the close", tail)
		f.Advice = "No anchor covers that line, so do not rely on it. Ask the owner where it comes from."
	default:
		f.Reason = AfterClose
		f.Detail = fmt.Sprintf("the install closed its series after record %d, yet the chain goes on with %s", end.anchored, tail)
		f.Advice = "No anchor of these ids can ever cover those records. If the chain went on under a new key, audit it with that id too. " +
			"Otherwise ask its owner who wrote them."
	}
	c.report.add(f)
}
