package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// This file judges a chain of which nothing was handed over (sections 9.6, step 4, and 10.7 of the specification).

// A claim is what the logs hold of one key of such a chain.
type claim struct {
	key     *roster.Key
	lookups *audit.Report
	// owed has the series whose records are neither declared lost nor old, and old those whose records are all old.
	owed []roster.SeriesFacts
	old  []oldSeries
}

// An oldSeries has only records from before the period or, if retention is set, that have expired.
type oldSeries struct {
	roster.SeriesFacts
	retention *roster.Retention
}

// demand judges the chain by what the logs hold of its keys.
func (a *fleetAudit) demand(ctx context.Context, c *chainAudit) {
	var missing []audit.Finding
	for _, claim := range a.claimsOn(ctx, c, a.opts.Audit.Offline) {
		c.lookups = append(c.lookups, claim.lookups)
		for _, f := range claim.lookups.Findings {
			isRepeat := f.Reason == audit.Stale && slices.ContainsFunc(c.findings, hasReason(audit.Stale))
			if !isRepeat {
				c.findings = append(c.findings, f)
			}
		}
		for _, s := range claim.old {
			if s.retention != nil {
				c.exceptions = append(c.exceptions, a.retentionInForce(s.retention, s.Records))
			}
		}
		if len(claim.owed) > 0 {
			missing = append(missing, c.withheld(claim))
		} else if len(claim.old) > 0 {
			missing = append(missing, a.takeOld(c, claim)...)
		}
	}
	first := slices.IndexFunc(missing, hasReason(audit.Withheld))
	if first >= 0 && !a.opts.Audit.Offline && a.owedNothingWhenPacked(ctx, c) {
		missing[first] = audit.Finding{
			Reason: audit.Stale, Install: missing[first].Install, Advice: adviceNewMachine,
			Detail: "it had no records to hand over when the fleet's pack was made, and has anchored some since",
		}
		missing = slices.DeleteFunc(missing, hasReason(audit.Withheld))
	}
	c.findings = append(c.findings, missing...)
}

// claimsOn asks the logs about each of the chain's keys, or else the fleet's pack.
func (a *fleetAudit) claimsOn(ctx context.Context, c *chainAudit, inFleetPack bool) []*claim {
	claims := make([]*claim, len(c.Keys))
	var asOfTimes []time.Time
	for i, key := range c.Keys {
		terms := &roster.Terms{}
		if !a.opts.Audit.Since.IsZero() || len(a.roster.Retentions) > 0 {
			terms.SpareReceipt = a.spares.receipt
		}
		r := a.lookUp(ctx, key.ID, inFleetPack, terms)
		claims[i] = &claim{key: key, lookups: r, owed: demanded(key, r, terms.Series)}
		for _, answer := range r.Anchors {
			asOfTimes = append(asOfTimes, answer.AsOf)
		}
	}
	for _, claim := range claims {
		for i, s := range claim.owed {
			if a.mayHaveExpired(s.RecordsBy, asOfTimes) {
				claim.owed[i].Unread = errMayHaveExpired
			}
		}
		claim.owed = slices.DeleteFunc(claim.owed, func(s roster.SeriesFacts) bool {
			retention, isOld := a.excuseByAge(s.RecordsBy, oldest(asOfTimes))
			if isOld {
				claim.old = append(claim.old, oldSeries{s, retention})
			}
			return isOld
		})
	}
	return claims
}

// lookUp asks the logs about an id, or else the fleet's pack. An id that they do not know is no finding.
func (a *fleetAudit) lookUp(ctx context.Context, id anchor.ID, inFleetPack bool, terms *roster.Terms) *audit.Report {
	terms.SpareLookup = a.spares.lookup
	o := audit.Options{Policy: a.opts.Audit.Policy, Client: a.opts.Audit.Client, AsOf: a.opts.Audit.AsOf, Offline: inFleetPack, Fleet: terms}
	r, _, err := audit.Lookup(ctx, id, 0, o)
	if err != nil {
		return &audit.Report{Findings: []audit.Finding{{Reason: NoVerdict, Install: id, Detail: a.opts.Explain(err)}}}
	}
	r.Findings = slices.DeleteFunc(r.Findings, hasReason(audit.NeverAnchored))
	return r
}

// demanded returns the key's series that have records, unless the fleet has declared them all lost. Some may be among dated.
func demanded(key *roster.Key, lookups *audit.Report, dated []roster.SeriesFacts) []roster.SeriesFacts {
	var all []roster.SeriesFacts
	for _, a := range lookups.Anchors {
		if a.Latest == nil || a.Latest.Records == 0 || allLost(key, a.Latest) {
			continue
		}
		i := slices.IndexFunc(dated, func(s roster.SeriesFacts) bool { return s.Log == a.Log })
		if i >= 0 {
			all = append(all, dated[i])
		} else {
			all = append(all, roster.SeriesFacts{ID: key.ID, Log: a.Log, Records: a.Latest.Records})
		}
	}
	return all
}

func allLost(key *roster.Key, latest *audit.Statement) bool {
	return key.Lost.AppliesTo(latest.Records, latest.Root) && key.Lost.After == 0
}

// excuseByAge reports whether records that were anchored by some time lie before the period, or have expired under a retention.
func (a *fleetAudit) excuseByAge(anchoredBy, asOf time.Time) (*roster.Retention, bool) {
	since := a.opts.Audit.Since
	if anchoredBy.IsZero() {
		return nil, false
	}
	if !since.IsZero() {
		return nil, anchoredBy.Before(since)
	}
	var notEarly *roster.Retention
	for _, retention := range a.roster.Retentions {
		switch {
		case retention.MaybeReplacedSooner || !anchoredBy.Before(retention.Moment(asOf, a.DeclaredBefore)):
		case retention.IsEarly(a.DeclaredBefore):
			return retention, true
		case notEarly == nil:
			notEarly = retention
		}
	}
	return notEarly, notEarly != nil
}

var errMayHaveExpired = errors.New("they have expired only by the newest lookup, or if a retention ended as late as its receipt says")

// mayHaveExpired reports whether such records have expired under some retention, if every doubt is settled in their favour.
func (a *fleetAudit) mayHaveExpired(anchoredBy time.Time, asOfTimes []time.Time) bool {
	if anchoredBy.IsZero() || !a.opts.Audit.Since.IsZero() {
		return false
	}
	newest := slices.MaxFunc(asOfTimes, time.Time.Compare)
	return slices.ContainsFunc(a.roster.Retentions, func(r *roster.Retention) bool {
		return anchoredBy.Before(r.Moment(newest, a.DeclaredBefore))
	})
}

// takeOld gives the chain a gap for a key whose records are all old. It returns a finding if that rests on a retention that is not early.
func (a *fleetAudit) takeOld(c *chainAudit, claim *claim) []audit.Finding {
	var longest, longestNotEarly oldSeries
	for _, s := range claim.old {
		if s.Records > longest.Records {
			longest = s
		}
		if s.retention != nil && !s.retention.IsEarly(a.DeclaredBefore) && s.Records > longestNotEarly.Records {
			longestNotEarly = s
		}
	}
	g := audit.Gap{First: 1, Last: longest.Records, By: longest.RecordsBy, Excuse: audit.ExcusePeriod}
	if longest.retention != nil {
		e := a.retentionInForce(longest.retention, longest.Records)
		g.Excuse = audit.ExcuseRetention
		g.Exception = &audit.Exception{Reason: e.Reason, Declared: e.Declared, Seconds: e.Seconds}
	}
	var findings []audit.Finding
	if longestNotEarly.retention != nil {
		g.Reason = audit.Declared
		what := fmt.Sprintf("the %s of install %.8s… expired under a retention that was declared",
			countRecords(longestNotEarly.Records), claim.key.ID)
		f := a.notEarly(what, longestNotEarly.retention.Time)
		f.Install, f.First, f.Last = claim.key.ID, 1, longestNotEarly.Records
		findings = append(findings, f)
	}
	c.gaps = append(c.gaps, g)
	return findings
}

// owedNothingWhenPacked reports whether the fleet's pack shows, late enough for the auditor, that there was nothing to hand over.
func (a *fleetAudit) owedNothingWhenPacked(ctx context.Context, c *chainAudit) bool {
	return !slices.ContainsFunc(a.claimsOn(ctx, c, true), func(claim *claim) bool {
		return len(claim.lookups.Findings) > 0 || len(claim.owed) > 0
	})
}

// withheld returns the finding for a key that owes records.
func (c *chainAudit) withheld(claim *claim) audit.Finding {
	f := audit.Finding{Reason: audit.Withheld, Install: claim.key.ID, First: 1, Advice: adviceWithheld}
	for _, s := range claim.owed {
		f.Last = max(f.Last, s.Records)
	}
	anchored := fmt.Sprintf("install %.8s… has anchored %s", f.Install, countRecords(f.Last))
	f.Detail = anchored + ", and no pack of it was handed over"
	if len(c.setAside) > 0 {
		other := c.setAside[0]
		f.Detail = fmt.Sprintf("%s, and %s holds another chain in their place (%s)", anchored, other.handed.path, other.report.Reason)
	}
	surelyOwed := slices.IndexFunc(claim.owed, func(s roster.SeriesFacts) bool { return s.Unread == nil })
	if surelyOwed >= 0 {
		by := claim.owed[surelyOwed].RecordsBy
		if !by.IsZero() {
			f.Detail += fmt.Sprintf("; the last is dated %s, which is too recent to be left out", display.Time(by))
		}
		return f
	}
	// A log that is away must not turn old records into an accusation.
	unread := claim.owed[0].Unread
	f.Reason = audit.Untrusted
	if errors.Is(unread, client.ErrUnreachable) {
		f.Reason = audit.Unreachable
	}
	f.Detail += fmt.Sprintf(", and nothing shows whether they are old enough to be left out: %v", unread)
	f.Advice = adviceUndatedRecords
	return f
}

// allowForDamage keeps packs that were damaged on the way from accusing, as long as they could be all the missing ones.
// A gap in a pack that could be read is another matter, and stays withheld.
func (a *fleetAudit) allowForDamage(unshown []*chainAudit) {
	missing := map[*roster.Machine]bool{}
	for _, c := range unshown {
		if slices.ContainsFunc(c.findings, hasReason(audit.Withheld)) {
			missing[c.Machine] = true
		}
	}
	if len(missing) > a.unreadable {
		return
	}
	for _, c := range unshown {
		for i, f := range c.findings {
			if f.Reason == audit.Withheld {
				f.Reason = audit.Untrusted
				f.Detail += ", unless it is a file that could not be read"
				f.Advice = adviceUnreadable
				c.findings[i] = f
			}
		}
	}
}
