package fleet

import (
	"fmt"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// A pack can hold the keys of several chains. This file works out which of them it speaks for (section 9.6, steps 1 to 3).

// mismatches are the reasons that say that a pack does not have a chain's records. Others, such as a demand
// that is not met, say nothing about whose pack it is.
var mismatches = []audit.Reason{audit.Erased, audit.Truncated, audit.Rewritten, audit.NeverAnchored, audit.BadProof}

// differs reports whether the pack has turned out not to hold the trial's chain.
func (t *trial) differs() bool {
	return slices.ContainsFunc(t.report.Findings, func(f audit.Finding) bool { return slices.Contains(mismatches, f.Reason) })
}

// serves reports whether the pack has turned out to hold records of the trial's chain.
func (t *trial) serves() bool { return !t.differs() && t.report.Matched > 0 }

// belongsElsewhere reports whether the trial failed only because its pack is another chain's. A home keeps
// the ids of its earlier keys, so the pack of a clone, or of a chain that was started again, holds those too.
func (t *trial) belongsElsewhere() bool {
	if !t.differs() {
		return t.isHiddenByLaterChain()
	}
	hasSecondTrial := len(t.chain.trials) > 1
	return slices.ContainsFunc(t.siblings, func(other *trial) bool {
		isLater := other.chain.Compare(t.chain.Chain) > 0
		// A clone that has not anchored yet serves no chain. That is its own finding, and not the original's.
		if hasSecondTrial && isLater && slices.ContainsFunc(other.report.Findings, hasReason(audit.NeverAnchored)) {
			return true
		}
		// A restored home starts like its old chain whatever has been done to its new one, so that shows nothing.
		isOwnOldChain := other.chain.Machine == t.chain.Machine && !isLater
		return other.serves() && (!isOwnOldChain || hasSecondTrial || t.report.Anchored == 0)
	})
}

// isHiddenByLaterChain reports whether the trial's pack is that of a clone, whose gap lies over the original's
// latest statement. That says nothing of the original, as long as another pack answers for it.
func (t *trial) isHiddenByLaterChain() bool {
	servesLater := func(other *trial) bool { return other.serves() && other.chain.Compare(t.chain.Chain) > 0 }
	isChecked := func(other *trial) bool { return other.serves() && !other.hasLatestInGap() }
	return t.hasLatestInGap() && slices.ContainsFunc(t.siblings, servesLater) && slices.ContainsFunc(t.chain.trials, isChecked)
}

func (t *trial) hasLatestInGap() bool {
	return slices.ContainsFunc(t.series, func(s roster.SeriesFacts) bool { return s.LatestInGap })
}

// allowForInheritance keeps a clone or a restored machine from being called late
// for records that it took over, and that an earlier key may have anchored in time.
func (t *trial) allowForInheritance() {
	var inherited uint64
	for _, other := range t.siblings {
		if other.chain.Compare(t.chain.Chain) >= 0 {
			continue
		}
		inherited = max(inherited, other.report.Matched)
		for _, s := range other.series {
			if s.Shortened {
				inherited = max(inherited, other.lossOf(s.ID).After)
			}
		}
	}
	r := t.report
	for i, f := range r.Findings {
		if f.Reason == audit.Late && f.Last <= inherited {
			f.Reason = audit.Untrusted
			f.Detail = fmt.Sprintf("the lag cannot be checked: the chain took over its first %s from an earlier one", countRecords(inherited))
			f.Advice = adviceInherited
			r.Findings[i] = f
		}
	}
	r.Reason = conclude(r.Findings)
}

func (t *trial) lossOf(id anchor.ID) *roster.Loss {
	i := slices.IndexFunc(t.chain.Keys, func(key *roster.Key) bool { return key.ID == id })
	return t.chain.Keys[i].Lost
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
		Detail: fmt.Sprintf("%s names this chain and differs from it (%s), and is not shown to be a later chain's",
			t.handed.path, t.report.Reason),
	})
}

// answersFor reports whether the trial has judged the records that another trial of its pack left to it.
func (t *trial) answersFor(other *trial) bool {
	judgedTail := t.counts() && !t.skippedTail()
	if !t.report.OK {
		// Its findings speak for those records, unless they are about a machine that the auditor did not ask about.
		return judgedTail && t.chain.isJudged
	}
	return judgedTail && t.report.Matched >= other.report.Anchored
}

// counts reports whether the trial was not set aside.
func (t *trial) counts() bool { return slices.Contains(t.chain.trials, t) }

// skippedTail reports whether the trial left the records after its last anchor to another.
func (t *trial) skippedTail() bool { return t.sharedTail || t.allShortened() }

func (t *trial) allShortened() bool {
	return len(t.series) > 0 && !slices.ContainsFunc(t.series, func(s roster.SeriesFacts) bool { return !s.Shortened })
}

// checkTailWasJudged keeps a pack from hiding records behind a declared loss, or behind the name of a later chain.
func (t *trial) checkTailWasJudged(demands audit.Options) {
	r := t.report
	answers := func(sibling *trial) bool { return sibling.answersFor(t) }
	if !t.counts() || !t.skippedTail() || r.Unanchored == 0 || slices.ContainsFunc(t.siblings, answers) {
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
