package fleet

import (
	"context"
	"fmt"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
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
		r.Findings = slices.DeleteFunc(r.Findings, func(f audit.Finding) bool { return f.Reason == audit.NeverAnchored })
		r.Reason = conclude(r.Findings)
		r.OK = r.Reason == ""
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

// serves reports whether the pack has turned out to hold records of the trial's chain.
func (t *trial) serves() bool { return !t.report.Reason.Wrong() && t.report.Matched > 0 }

// belongsElsewhere reports whether the trial failed only because its pack is another chain's. A home keeps
// the ids of its earlier keys, so the pack of a clone, or of a chain that was started again, holds those too.
func (t *trial) belongsElsewhere() bool {
	if !t.report.Reason.Wrong() {
		return false
	}
	// Unless it has anchored records and this is its only pack, the chain loses nothing by this trial.
	isDispensable := len(t.chain.trials) > 1 || t.report.Anchored == 0
	return slices.ContainsFunc(t.siblings, func(other *trial) bool {
		// A restored home starts like its old chain whatever has been done to its new one, so that shows nothing.
		isEarlierChain := other.chain.Machine == t.chain.Machine && other.chain.Number < t.chain.Number
		return other.serves() && (!isEarlierChain || isDispensable)
	})
}

// setAside takes such trials from their chains, and returns the chains that are left with none.
func (a *fleetAudit) setAside() (unshown []*chainAudit) {
	for _, c := range a.chains {
		var kept []*trial
		for _, t := range c.trials {
			if t.belongsElsewhere() {
				c.setAside = append(c.setAside, t)
				c.doubtIfOnlyEarlier(t)
			} else {
				kept = append(kept, t)
			}
		}
		c.trials = kept
	}
	for _, machine := range a.machines {
		for _, chain := range machine.Chains {
			if len(a.chains[chain].trials) == 0 {
				unshown = append(unshown, a.chains[chain])
			}
		}
	}
	return unshown
}

// doubtIfOnlyEarlier takes a trial that was set aside. If its pack serves only earlier chains, it may as well be this
// chain's, changed after the records that they share. It is honest only if the ids were enrolled out of their order.
func (c *chainAudit) doubtIfOnlyEarlier(t *trial) {
	servesLater := func(other *trial) bool { return other.serves() && other.chain.Compare(c.Chain) > 0 }
	if t.report.Anchored == 0 || slices.ContainsFunc(t.siblings, servesLater) {
		return
	}
	c.findings = append(c.findings, audit.Finding{
		Reason: audit.Untrusted, Install: c.Keys[0].ID, Advice: adviceChangedOrOlder,
		Detail: fmt.Sprintf("%s names this chain and differs from it (%s), though it starts like a chain that was enrolled earlier",
			t.handed.path, t.report.Reason),
	})
}

// answersFor reports whether the trial has judged the records that another trial of its pack left to it.
func (t *trial) answersFor(other *trial) bool {
	judgedTail := !t.sharedTail && !t.allShortened() && slices.Contains(t.chain.trials, t)
	if !t.report.OK {
		// Its findings speak for those records, unless they are about a machine that the auditor did not ask about.
		return judgedTail && t.chain.isJudged
	}
	return judgedTail && t.report.Matched >= other.report.Anchored
}

func (t *trial) allShortened() bool {
	return len(t.series) > 0 && !slices.ContainsFunc(t.series, func(s roster.SeriesFacts) bool { return !s.Shortened })
}

// checkTailWasJudged keeps a pack from hiding records behind a declared loss, or behind the name of a later chain.
func (t *trial) checkTailWasJudged(demands audit.Options) {
	r := t.report
	counts := slices.Contains(t.chain.trials, t)
	skippedTail := t.sharedTail || t.allShortened()
	answers := func(sibling *trial) bool { return sibling.answersFor(t) }
	if !counts || !skippedTail || r.Unanchored == 0 || slices.ContainsFunc(t.siblings, answers) {
		return
	}
	f := audit.Finding{Reason: audit.Untrusted, First: r.Anchored + 1, Last: r.Records}
	switch {
	case !t.allShortened():
		f.Detail = "the pack names a later chain, but the records after this chain's last anchor are not shown to be that chain's"
		f.Advice = adviceOwnIDsOnly
	case demands.Strict || demands.MaxLag > 0:
		f.Detail = "nothing proves the records after the last statement that survives the declared loss, so the demands on them are unchecked"
		f.Advice = adviceAnchorSurvivors
	default:
		return
	}
	r.Findings = append(r.Findings, f)
	r.Reason = conclude(r.Findings)
	r.OK = false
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
	f := audit.Finding{Reason: Withheld, Install: key.ID, First: 1, Last: records, Advice: adviceWithheld}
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
		if slices.ContainsFunc(c.findings, hasReason(Withheld)) {
			missing[c.Machine] = true
		}
	}
	if len(missing) > a.unreadable {
		return
	}
	for _, c := range unshown {
		for i, f := range c.findings {
			if f.Reason == Withheld {
				f.Reason = audit.Untrusted
				f.Detail += ", unless it is a file that could not be read"
				f.Advice = adviceUnreadable
				c.findings[i] = f
			}
		}
	}
}
