package callbundle

import (
	"context"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// This file finds out whether a call between the two parties could be missing.

const (
	causeLacking = "Ask that party for its own pack of the chain, and for a new pack of its fleet. " +
		"This is not held against the party, since whoever made the file could have caused it."
	causeGeneral = "The file can be complete only with that chain, which would reveal the party's calls with others. " +
		"Ask for it in confidence, or decide knowing that calls may be missing."
	causeTooSoon = "Ask for a bundle whose packs were made later. " +
		"This is not held against the party, since whoever made the file could have caused it."
	causeMisfiled = "A bundle has no place for that chain. Ask the party for its pack in confidence, and judge the calls in a store."
	causeErased   = "The party declared that before the dispute began. Ask whether anybody kept an older pack."
)

// noteIdleKeys lets a fleet's pack stand in for the chains that have nothing from the period.
func (c *Case) noteIdleKeys(ctx context.Context) error {
	checked, err := c.store.CheckPicked(ctx, store.CheckOptions{}, func([]a2a.Entry) bool { return false })
	if err != nil {
		return err
	}
	owed := owedKeys(c.sides)
	for _, s := range c.sides {
		var lacking []anchor.ID
		for _, chain := range checked.Chains {
			if chain.Party == s.DID && owed[chain.Install] != nil && chain.AsOf.IsZero() {
				lacking = append(lacking, chain.Install)
			}
		}
		idle, err := s.proved.IdleKeys(ctx, lacking, audit.Options{Policy: c.Policy, Since: c.Since, AsOf: c.due()})
		if err != nil {
			return err
		}
		for _, key := range idle {
			if err := c.store.NoteIdle(ctx, key.ID, key.Records, key.AnchoredBy, key.AsOf); err != nil {
				return err
			}
		}
	}
	return nil
}

// survey lists the calls, and makes the findings that apply to all of them.
func (c *Case) survey(ctx context.Context) error {
	checked, err := c.store.CheckPicked(ctx, store.CheckOptions{Rules: c.Rules, Limit: store.MaxLimit}, func(entries []a2a.Entry) bool {
		if c.isAbout(entries) {
			c.calls = append(c.calls, c.indexCall(entries))
		} else {
			c.others++
		}
		return false
	})
	if err != nil {
		return err
	}
	slices.SortStableFunc(c.calls, func(a, b indexedCall) int { return a.time.Compare(b.time) })
	c.aboutChains = checked.Verdict
	owed := owedKeys(c.sides)
	for _, chain := range checked.Chains {
		if owed[chain.Install] != nil {
			c.chains = append(c.chains, chain)
			c.judgeChain(chain)
		}
	}
	for _, f := range checked.Findings {
		isAboutOthersChain := f.Install != (anchor.ID{}) && owed[f.Install] == nil
		if !isAboutOthersChain {
			c.standing = append(c.standing, f)
		}
	}
	if err := c.handOverCutOutputs(ctx); err != nil {
		return err
	}
	return c.doubtMisfiled(ctx, slices.DeleteFunc(checked.Chains, func(chain a2a.Chain) bool { return owed[chain.Install] != nil }))
}

// doubtMisfiled adds a doubt for each chain that is kept for somebody else, if its party signed that a call between the two is there.
func (c *Case) doubtMisfiled(ctx context.Context, forOthers []a2a.Chain) error {
	unnamed := map[anchor.ID]string{}
	for _, chain := range forOthers {
		unnamed[chain.Install] = chain.Party
	}
	for _, indexed := range c.calls {
		if !slices.ContainsFunc(indexed.provedIn, func(id anchor.ID) bool { return unnamed[id] != "" }) {
			continue
		}
		call, err := c.store.Show(ctx, indexed.id, c.Rules)
		if err != nil {
			return err
		}
		for _, holder := range []*a2a.Entry{call.Caller, call.Callee} {
			if call.OK || holder == nil || holder.Proof != a2a.ProofVerified {
				continue
			}
			install := installInProof(holder.Record)
			if party := unnamed[install]; party != "" && party != holder.Party {
				c.doubt(audit.Partial, causeMisfiled,
					"%s signed that a call between the two is in the chain of install %s, which it keeps for somebody else", party, install)
				delete(unnamed, install)
			}
		}
	}
	return nil
}

// judgeChain adds a doubt unless the store has all that a chain anchored from the period's start until its records were due.
func (c *Case) judgeChain(chain a2a.Chain) {
	refusal := c.refusals[chain.Install]
	isComplete := !chain.AsOf.Before(c.due())
	switch {
	case isComplete:
	case refusal != "":
		c.doubt(audit.Untrusted, causeLacking, "the file's copy of the chain of install %s, of %s, cannot be used: %s",
			chain.Install, chain.Party, refusal)
	case !chain.AsOf.IsZero():
		c.doubt(audit.Stale, causeTooSoon, "the file has the chain of install %s, of %s, only as of %s; the period needs it as of %s",
			chain.Install, chain.Party, display.Time(chain.AsOf), display.Time(c.due()))
	case chain.With == "":
		c.doubt(audit.Partial, causeGeneral,
			"%s also has a general chain, that of install %s, which could hold calls between the two and is not in the file",
			chain.Party, chain.Install)
	default:
		c.doubt(audit.Partial, causeLacking, "the file lacks the chain of install %s, which %s keeps for its calls with %s",
			chain.Install, chain.Party, chain.With)
	}
	// A store lets a gap pass that was excused before the dispute, and has its own finding for any other.
	for _, g := range chain.Gaps.All() {
		if !g.By.Before(c.Since) && g.ExcusedBefore(c.Rules.Before) {
			c.doubt(audit.Declared, causeErased, "calls may be missing, as the file lacks records of install %s (%s) that %s",
				chain.Install, recordset.Span{First: g.First, Last: g.Last}, g.Why(c.Rules.Before))
		}
	}
}
