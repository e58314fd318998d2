package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
)

// This file has what a party's fleet changes in an import.

// isApartFrom reports whether a pack that is the chain of another enrolled key need not be this key's chain too.
// A machine's earlier chain excuses nothing, or a later one could be cut back to it unseen.
func (e enrolment) isApartFrom(other enrolment) bool {
	sameMachine := e.Party == other.Party && e.Machine == other.Machine
	return other.Party != "" && (!sameMachine || other.Chain > e.Chain)
}

// excuse deals with a pack that is not the chain of the install, if the party's fleet explains that: the
// records are declared lost, or the pack is another chain's. It reports whether it has. Nothing is taken either way.
func (imp *importer) excuse(ctx context.Context, pack *stagedPack, evidence *audited, inPack []anchor.ID) (bool, error) {
	chain := imp.result.Chain
	faults := evidence.faults()
	isUnexplained := func(f audit.Finding) bool {
		return !slices.Contains([]audit.Reason{audit.Rewritten, audit.Truncated, audit.Erased}, f.Reason)
	}
	if len(faults) == 0 || slices.ContainsFunc(faults, isUnexplained) || evidence.AsOf.IsZero() {
		return false, nil
	}
	enrolled, err := readEnrolment(ctx, imp.db, chain.Install)
	if err != nil || enrolled.Party == "" {
		return false, err
	}
	isLost := enrolled.Loss != nil && enrolled.Loss.excuses(latestBeyond(evidence.Report, enrolled.Loss.After))
	if !isLost {
		isAnother, err := imp.servesAnotherChain(ctx, pack, enrolled, inPack)
		if err != nil || !isAnother {
			return false, err
		}
	}
	imp.result.Refused = true
	imp.result.SetAside = true
	switch {
	case chain.Records >= evidence.Anchored:
		imp.result.notef("The store already has all that this id had anchored.")
	case isLost:
		imp.result.add(enrolled.Loss.finding(chain), DefaultLimit)
	default:
		imp.result.add(a2a.Finding{
			Reason: a2a.Unverified, Party: chain.Party, Install: chain.Install,
			Detail: fmt.Sprintf("install %s anchored %s in a chain that the roster keeps apart from this one, and the store has %d of them",
				chain.Install, display.Count(evidence.Anchored, "record"), chain.Records),
			Cause: "A home keeps the ids of its earlier keys, even if it was cloned or has started a new chain. Import that id's own chain.",
		}, DefaultLimit)
	}
	return true, nil
}

// latestBeyond returns the logs' latest statements that cover more than so many records.
func latestBeyond(report *audit.Report, records uint64) []*audit.Statement {
	var latest []*audit.Statement
	for _, answer := range report.Anchors {
		if recordsIn(answer) > records {
			latest = append(latest, answer.Latest)
		}
	}
	return latest
}

// servesAnotherChain reports whether the pack passes as the chain of one of its ids that the rosters keep apart.
func (imp *importer) servesAnotherChain(ctx context.Context, pack *stagedPack, enrolled enrolment, inPack []anchor.ID) (bool, error) {
	for _, id := range inPack {
		other, err := readEnrolment(ctx, imp.db, id)
		if err != nil {
			return false, err
		}
		if !enrolled.isApartFrom(other) || imp.hides(other.Party) {
			continue
		}
		opts := audit.Options{Policy: imp.policy, Offline: true, AsOf: anyAge, Fleet: pack.newTerms()}
		report, err := audit.Audit(ctx, pack.path, []anchor.ID{id}, opts)
		if err != nil {
			return false, pack.unusable(err)
		}
		asOther := audited{Report: report}
		if report.Matched > 0 && len(asOther.faults()) == 0 {
			return true, nil
		}
	}
	return false, nil
}

// confirmRoster follows an import, so that the party's roster is known to be as recent as its chain.
func (imp *importer) confirmRoster(ctx context.Context) error {
	var kept keptFleet
	hasFleet, err := readSetting(ctx, imp.db, fleetSetting+imp.result.Chain.Party, &kept)
	if err != nil || !hasFleet || imp.opts.Offline || !kept.AsOf.Before(imp.result.Chain.AsOf) {
		return err
	}
	doubts, err := imp.confirmFleet(ctx, kept, imp.opts.Client)
	for _, f := range doubts {
		imp.result.notef("No record will count as missing from this chain yet, since %s.", f.Detail)
	}
	return err
}
