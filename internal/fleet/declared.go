package fleet

import (
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// This file judges what the organisation said, by when it said it (section 9.7 of the specification).

// exceptionOf returns the key's declared loss if it applied to some series, and otherwise nil.
func (a *fleetAudit) exceptionOf(c *chainAudit, key *roster.Key) *Exception {
	applied := false
	var proved uint64
	for _, s := range c.seriesOf(key) {
		if s.Shortened {
			applied = true
			proved = max(proved, s.Proved)
		}
	}
	if len(c.trials) == 0 {
		applied = slices.ContainsFunc(c.anchorsOf(key), func(a audit.Anchor) bool { return a.Latest != nil && allLost(key, a.Latest) })
	}
	if !applied {
		return nil
	}
	loss := key.Lost
	e := &Exception{
		Kind: roster.KindLost, Install: key.ID, Reason: loss.Reason, Declared: loss.Time, Early: loss.IsEarly(a.DeclaredBefore),
		After: loss.After, Proved: proved,
	}
	for _, named := range loss.Statements {
		e.Records = max(e.Records, named.Records)
	}
	return e
}

// judgeException returns the finding for an exception that is not early.
func (a *fleetAudit) judgeException(e *Exception) audit.Finding {
	what := fmt.Sprintf("install %.8s… was declared to have lost its records after %d of %d", e.Install, e.After, e.Records)
	f := a.notEarly(what, e.Declared)
	f.Install, f.First, f.Last = e.Install, e.Proved+1, e.Records
	return f
}

// notEarly returns a finding about something that was declared by some time.
func (a *fleetAudit) notEarly(what string, declared time.Time) audit.Finding {
	f := audit.Finding{Reason: audit.Declared, Advice: adviceDeclared}
	if a.DeclaredBefore.IsZero() {
		f.Detail = fmt.Sprintf("%s, by %s, and nothing says whether there was a motive by then", what, display.Time(declared))
		f.Advice = adviceNoTimeGiven
		return f
	}
	f.Detail = fmt.Sprintf("%s, at a time not shown to be before %s: it is witnessed at %s",
		what, display.Time(a.DeclaredBefore), display.Time(declared))
	return f
}

// enrolledFirst reports whether the key's enrolment is shown to be older than a series' first record.
func enrolledFirst(key *roster.Key, s roster.SeriesFacts) bool {
	return s.FirstKnown && s.Log == key.Enrolled.Log && key.Enrolled.Index < s.FirstIndex
}

// clears reports whether every series of the key that has records passes a test, in some trial.
func (c *chainAudit) clears(key *roster.Key, passes func(roster.SeriesFacts) bool) bool {
	fails := func(s roster.SeriesFacts) bool { return s.ID == key.ID && s.Records > 0 && !passes(s) }
	return slices.ContainsFunc(c.trials, func(t *trial) bool { return !slices.ContainsFunc(t.series, fails) })
}

// anchoredFirst is the mark on a key whose records may be older than its enrolment.
func (c *chainAudit) anchoredFirst(key *roster.Key) bool {
	return len(c.trials) > 0 && !c.clears(key, func(s roster.SeriesFacts) bool {
		return enrolledFirst(key, s) || s.FirstNotBefore.After(key.Enrolled.Time)
	})
}

// judgeEnrolment returns a finding if the key may have been chosen, with a motive, from among several.
func (a *fleetAudit) judgeEnrolment(c *chainAudit, key *roster.Key) (f audit.Finding, found bool) {
	if len(c.trials) == 0 || !key.Enrolled.IsLate(a.DeclaredBefore) {
		return audit.Finding{}, false
	}
	isNew := func(s roster.SeriesFacts) bool {
		return enrolledFirst(key, s) || !s.FirstNotBefore.Before(a.DeclaredBefore)
	}
	if c.clears(key, isNew) {
		return audit.Finding{}, false
	}
	advice := adviceLateEnrol
	lacksReceipts := func(t *trial) bool { return t.report.OK && !t.report.WholeHistory }
	if a.opts.Audit.Offline && slices.ContainsFunc(c.trials, lacksReceipts) {
		advice = adviceThinnedEnrol + " " + advice
	}
	return audit.Finding{
		Reason: audit.Declared, Install: key.ID, Advice: advice,
		Detail: fmt.Sprintf("install %.8s… is only shown to be enrolled by %s, and its records are not shown to be from %s or later",
			key.ID, display.Time(key.Enrolled.Time), display.Time(a.DeclaredBefore)),
	}, true
}

// judgeUnheard applies MaxSilence where no audit did: to a chain without a series that counts, or without a pack.
// excepted has the keys with an exception in force.
func (a *fleetAudit) judgeUnheard(c *chainAudit, asOf time.Time, excepted map[*roster.Key]bool) (f audit.Finding, found bool) {
	limit := a.opts.Audit.MaxSilence
	if limit == 0 || c.Job || c.AtRest() {
		return audit.Finding{}, false
	}
	f = audit.Finding{Reason: audit.Untrusted, Install: c.Keys[0].ID}
	if c.isHeard(excepted) {
		f.Detail = "the silence cannot be checked without the chain's pack"
		f.Advice = adviceSilencePack
		return f, len(c.trials) == 0
	}

	since, when := c.lastSpokenOf(excepted), "the roster last spoke of the chain"
	if a.opts.Audit.Since.After(since) {
		since, when = a.opts.Audit.Since, "the period starts"
	}
	if !asOf.IsZero() && asOf.Sub(since) > limit {
		f.Reason = audit.Silent
		f.Detail = fmt.Sprintf("no statement was made from %s, when %s, to %s; the limit is %v",
			display.Time(since), when, display.Time(asOf), limit)
		f.Advice = adviceNeverHeard
		return f, true
	}
	// Whoever carried the fleet's pack could have swapped that entry's receipt for a later one.
	f.Detail = "it has made no statement since the roster last spoke of it, and no receipt in a pack can show that this was recently"
	f.Advice = adviceSilenceOnline
	return f, a.opts.Audit.Offline
}

// isHeard reports whether some key has statements that no exception has taken out of account.
func (c *chainAudit) isHeard(excepted map[*roster.Key]bool) bool {
	return slices.ContainsFunc(c.Keys, func(key *roster.Key) bool { return c.hasStatement(key) && !excepted[key] })
}

// lastSpokenOf returns the time of the chain's first enrolment, or of its latest exception.
func (c *chainAudit) lastSpokenOf(excepted map[*roster.Key]bool) time.Time {
	last := c.Keys[0].Enrolled.Time
	for key := range excepted {
		last = latest(last, key.Lost.Time)
	}
	return last
}

// judgeRest keeps an organisation from retiring a silent machine once it is asked about it. If the
// auditor has not said when that was, a silence before the retirement gets only a note.
func (a *fleetAudit) judgeRest(m *Machine, c *chainAudit, excepted map[*roster.Key]bool) {
	limit := a.opts.Audit.MaxSilence
	rest := c.RestingEntry()
	if limit == 0 || c.Job || rest == nil || rest.IsEarly(a.DeclaredBefore) {
		return
	}
	var lastSign time.Time
	closed := len(c.trials) > 0
	for _, t := range c.trials {
		lastSign = latest(lastSign, t.report.LastStatement)
		closed = closed && t.report.Closed
	}
	if closed {
		return
	}
	if !c.isHeard(excepted) {
		lastSign = latest(c.lastSpokenOf(excepted), a.opts.Audit.Since)
	}
	wasSilent := rest.Time.Sub(lastSign) > limit
	detail := fmt.Sprintf("chain %d was retired or replaced only by %s, and is not shown to have made a statement in the %v before that",
		c.Number, display.Time(rest.Time), limit)
	switch {
	// A receipt in a pack could have been swapped for a later one, so offline no sign of life is recent enough.
	case rest.IsLate(a.DeclaredBefore) && (wasSilent || a.opts.Audit.Offline):
		m.Findings = append(m.Findings, audit.Finding{Reason: audit.Declared, Install: c.Keys[0].ID, Detail: detail, Advice: adviceDeclared})
	case wasSilent:
		m.notef("The limit on silence was not applied to the end: %s.", detail)
	}
}

// reports returns those that the chain's verdict rests on: of its trials, or else of its keys' lookups.
func (c *chainAudit) reports() []*audit.Report {
	if len(c.trials) == 0 {
		return c.lookups
	}
	reports := make([]*audit.Report, len(c.trials))
	for i, t := range c.trials {
		reports[i] = t.report
	}
	return reports
}

// anchorsOf returns what those reports say of one key.
func (c *chainAudit) anchorsOf(key *roster.Key) []audit.Anchor {
	var anchors []audit.Anchor
	for _, r := range c.reports() {
		for _, a := range r.Anchors {
			if a.Install == key.ID {
				anchors = append(anchors, a)
			}
		}
	}
	return anchors
}

func (c *chainAudit) seriesOf(key *roster.Key) []roster.SeriesFacts {
	var all []roster.SeriesFacts
	for _, t := range c.trials {
		for _, s := range t.series {
			if s.ID == key.ID {
				all = append(all, s)
			}
		}
	}
	return all
}

// oldest returns the earliest of some as-of times, or zero if any of them is zero.
func oldest(times []time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
