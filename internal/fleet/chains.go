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

// This file judges each chain by the packs that hold its keys (sections 9.5 and 9.6 of the specification).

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

	// erasures count for it, and otherCovers are what its siblings show of the gaps' age.
	erasures    []*roster.Erasure
	otherCovers []map[uint64]roster.Cover

	report *audit.Report
	series []roster.SeriesFacts
	covers map[uint64]roster.Cover
	// exceptions are the erasures and retentions that account for some of the gaps.
	exceptions []*Exception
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
	// gaps and exceptions are for the keys of such a chain whose records are all old.
	gaps       []audit.Gap
	exceptions []*Exception
	// findings are those that belong to no trial.
	findings []audit.Finding
}

// try gives a trial its report. An error that keeps it from having a verdict becomes a finding.
func (a *fleetAudit) try(ctx context.Context, t *trial) {
	terms := &roster.Terms{
		SpareLookup: a.spares.lookup,
		Losses:      map[anchor.ID]*roster.Loss{},
		AtRest:      t.chain.AtRest(),
		SharedTail:  t.sharedTail,
		EnrolledBy:  t.chain.Keys[0].Enrolled.Time,

		Erasures:       t.erasures,
		Retentions:     a.roster.Retentions,
		DeclaredBefore: a.DeclaredBefore,
		OtherCovers:    t.otherCovers,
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
		t.exceptions = nil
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
	if a.Machine == "" {
		r.Ranges = joinByPolicy(r.Ranges)
	}
	t.report = r
	t.series = terms.Series
	t.exceptions = a.exceptionsIn(terms)
	if len(t.siblings) > 1 {
		t.covers = terms.Covers
	}
}

// addStampFindings comes once it is settled whose each pack is. Otherwise a false stamp could get a pack set aside, with its findings.
func (t *trial) addStampFindings() {
	r := t.report
	if r.Notary != nil {
		r.Findings = append(r.Findings, r.Notary.Findings...)
		r.Reason = conclude(r.Findings)
		r.OK = r.Reason == ""
	}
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
		for _, spare := range a.lookUp(ctx, own.Install, true, &roster.Terms{}).Anchors {
			if spare.Log == own.Log && spare.Latest != nil && spare.Latest.Records > max(packed, r.Anchored) {
				r.AnchoredSince = new(spare.Latest.Records - r.Anchored)
				r.Notes = append(r.Notes, fmt.Sprintf("The fleet's pack shows that by %s, %s more had been anchored than this pack proves.",
					display.Time(spare.AsOf), display.Number(*r.AnchoredSince)))
			}
		}
	}
}

func hasReason(reason audit.Reason) func(audit.Finding) bool {
	return func(f audit.Finding) bool { return f.Reason == reason }
}

// joinByPolicy joins neighbouring ranges that have their times under the same policy, since thousands of
// timelines would fill the memory. The last statement covers all earlier records, so its time stays true.
func joinByPolicy(ranges []audit.Range) []audit.Range {
	joined := []audit.Range{}
	for _, span := range ranges {
		last := len(joined) - 1
		if last >= 0 && joined[last].Policy == span.Policy {
			span.First = joined[last].First
			joined = joined[:last]
		}
		joined = append(joined, span)
	}
	return joined
}
