package fleet

import (
	"context"
	"fmt"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// This file judges each chain by the packs that hold its keys, or by their absence (sections 9.5 and 9.6 of the specification).

// A trial is the audit of one pack or home for one chain.
type trial struct {
	handed *handed
	chain  *chainAudit
	// siblings are all trials of the same pack, this one too.
	siblings []*trial
	// sharedTail says that the pack also holds a key of a chain that was enrolled later.
	sharedTail bool
	// strangers are the ids in the pack that are not enrolled.
	strangers []anchor.ID

	report *audit.Report
	series []roster.SeriesFacts
}

// A chainAudit is the work on one chain of the roster.
type chainAudit struct {
	*roster.Chain
	// isJudged is false for a chain of another machine than the one that the auditor chose.
	isJudged bool
	// trials count for the chain. setAside are those of packs that turned out to be another chain's.
	trials, setAside []*trial

	// lookups say, for a chain without trials, what the logs hold of each key.
	lookups []*audit.Report
	// findings are those that belong to no trial.
	findings []audit.Finding
}

// try gives a trial its report. An error that keeps it from having a verdict becomes a finding.
func (a *fleetAudit) try(ctx context.Context, t *trial) {
	terms := &roster.Terms{
		SpareLookup: a.spares.read,
		Losses:      map[anchor.ID]*roster.Loss{},
		AtRest:      t.chain.AtRest(),
		SharedTail:  t.sharedTail,
		EnrolledBy:  t.chain.Keys[0].Enrolled.Time,
	}
	for _, key := range t.chain.Keys {
		terms.Losses[key.ID] = key.Lost
	}
	o := a.opts.Audit
	o.Fleet = terms
	if t.chain.Job {
		o.MaxSilence = 0
	}
	r, err := audit.Audit(ctx, t.handed.path, t.chain.IDs(), o)
	if err != nil {
		finding := audit.Finding{Reason: NoVerdict, Detail: a.opts.Explain(err), Advice: adviceUnreadable}
		t.report = &audit.Report{Reason: NoVerdict, Findings: []audit.Finding{finding}}
		return
	}
	// The roster vouches for the ids, so a machine that has neither records nor statements is no mistake.
	if r.Records == 0 {
		r.Findings = slices.DeleteFunc(r.Findings, hasReason(audit.NeverAnchored))
		r.Reason = conclude(r.Findings)
		r.OK = r.Reason == ""
	}
	if o.Offline {
		a.noteGrowth(ctx, r)
	}
	// Thousands of timelines would fill the memory. The last statement covers all earlier records, so its time stays true.
	if a.Machine == "" && len(r.Ranges) > 1 {
		whole := r.Ranges[len(r.Ranges)-1]
		whole.First = r.Ranges[0].First
		r.Ranges = []audit.Range{whole}
	}
	t.report = r
	t.series = terms.Series
}

// noteGrowth says, as an audit online does, if the fleet's pack knows of later records than a machine's pack.
func (a *fleetAudit) noteGrowth(ctx context.Context, r *audit.Report) {
	for _, own := range r.Anchors {
		// Most packs are current, and a lookup is verified only if it says otherwise.
		var packed uint64
		if own.Latest != nil {
			packed = own.Latest.Records
		}
		if a.spares.claimedRecords(own.Install, own.Log) <= packed {
			continue
		}
		for _, spare := range a.lookUp(ctx, own.Install, true).Anchors {
			if spare.Log == own.Log && spare.Latest != nil && spare.Latest.Records > max(packed, r.Anchored) {
				r.AnchoredSince = new(spare.Latest.Records - r.Anchored)
				r.Notes = append(r.Notes, fmt.Sprintf("The fleet's pack shows that by %s, %s more had been anchored than this pack proves.",
					display.Time(spare.AsOf), display.Number(*r.AnchoredSince)))
			}
		}
	}
}

// demand judges a chain of which nothing was handed over, by what the logs hold of its keys.
func (a *fleetAudit) demand(ctx context.Context, c *chainAudit) {
	var withheld []audit.Finding
	for _, key := range c.Keys {
		r := a.lookUp(ctx, key.ID, a.opts.Audit.Offline)
		c.lookups = append(c.lookups, r)
		for _, f := range r.Findings {
			isRepeat := f.Reason == audit.Stale && slices.ContainsFunc(c.findings, hasReason(audit.Stale))
			if !isRepeat {
				c.findings = append(c.findings, f)
			}
		}
		records := demanded(key, r)
		if records > 0 {
			withheld = append(withheld, c.withheld(key, records))
		}
	}
	if len(withheld) > 0 && !a.opts.Audit.Offline && a.hadNothingWhenPacked(ctx, c) {
		withheld = []audit.Finding{{
			Reason: audit.Stale, Install: withheld[0].Install, Advice: adviceNewMachine,
			Detail: "it had anchored no records when the fleet's pack was made, and has done so since",
		}}
	}
	c.findings = append(c.findings, withheld...)
}

func hasReason(reason audit.Reason) func(audit.Finding) bool {
	return func(f audit.Finding) bool { return f.Reason == reason }
}

// lookUp asks the logs about an id, or else the fleet's pack. An id that they do not know is no finding.
func (a *fleetAudit) lookUp(ctx context.Context, id anchor.ID, inFleetPack bool) *audit.Report {
	o := audit.Options{Policy: a.opts.Audit.Policy, Client: a.opts.Audit.Client, AsOf: a.opts.Audit.AsOf}
	if inFleetPack {
		o.Offline = true
		o.Fleet = &roster.Terms{SpareLookup: a.spares.read}
	}
	r, _, err := audit.Lookup(ctx, id, 0, o)
	if err != nil {
		return &audit.Report{Findings: []audit.Finding{{Reason: NoVerdict, Install: id, Detail: a.opts.Explain(err)}}}
	}
	r.Findings = slices.DeleteFunc(r.Findings, hasReason(audit.NeverAnchored))
	return r
}

// demanded returns how many records a key's lookups prove, unless the fleet has declared them all lost.
func demanded(key *roster.Key, lookups *audit.Report) uint64 {
	var records uint64
	for _, a := range lookups.Anchors {
		if a.Latest != nil && !allLost(key, a.Latest) {
			records = max(records, a.Latest.Records)
		}
	}
	return records
}

func allLost(key *roster.Key, latest *audit.Statement) bool {
	return key.Lost.AppliesTo(latest.Records, latest.Root) && key.Lost.After == 0
}

// hadNothingWhenPacked reports whether the fleet's pack shows, late enough for the auditor, that there was nothing to hand over.
func (a *fleetAudit) hadNothingWhenPacked(ctx context.Context, c *chainAudit) bool {
	return !slices.ContainsFunc(c.Keys, func(key *roster.Key) bool {
		r := a.lookUp(ctx, key.ID, true)
		return len(r.Findings) > 0 || demanded(key, r) > 0
	})
}

func (c *chainAudit) withheld(key *roster.Key, records uint64) audit.Finding {
	f := audit.Finding{Reason: audit.Withheld, Install: key.ID, First: 1, Last: records, Advice: adviceWithheld}
	f.Detail = fmt.Sprintf("install %.8s… has anchored %s, and no pack of it was handed over", key.ID, countRecords(records))
	if len(c.setAside) > 0 {
		other := c.setAside[0]
		f.Detail = fmt.Sprintf("install %.8s… has anchored %s, and %s holds another chain in their place (%s)",
			key.ID, countRecords(records), other.handed.path, other.report.Reason)
	}
	return f
}

// allowForDamage keeps packs that were damaged on the way from accusing, as long as they could be all the missing ones.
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
