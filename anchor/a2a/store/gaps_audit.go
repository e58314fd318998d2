package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/evidence"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/recordset"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// This file has what gaps change in the audit of evidence. An import does not know when a
// dispute will begin, so it takes any declared excuse, and a check says whether that was early.

// excusesSetting, followed by a party's DID, has its keptExcuses. Each roster that the store is given replaces them.
const excusesSetting = "excuses "

// keptExcuses are the entries of a party's fleet that can excuse a gap, oldest first.
type keptExcuses struct {
	Erasures   []*roster.Erasure   `json:"erasures"`
	Retentions []*roster.Retention `json:"retentions"`
}

func keepExcuses(ctx context.Context, tx *sql.Tx, party *roster.Party) error {
	kept := keptExcuses{Retentions: party.Retentions}
	for _, key := range party.Keys {
		kept.Erasures = append(kept.Erasures, key.Erasures...)
	}
	slices.SortFunc(kept.Erasures, func(a, b *roster.Erasure) int { return a.Order - b.Order })
	return writeSetting(ctx, tx, excusesSetting+party.DID, kept)
}

// readPackGaps returns none for a file that is no readable pack. Whoever reads that next finds out.
func readPackGaps(path string) gap.List {
	e, err := evidence.Open(path)
	if err != nil {
		return nil
	}
	defer e.Close()
	if e.Pack() == nil {
		return nil
	}
	gaps, _ := e.Pack().ReadGaps()
	return gaps
}

// bareTerms excuse nothing. They let the audit of one key pass over the gaps among a later key's records.
func bareTerms() *roster.Terms {
	noSpare := func(anchor.ID, string) ([]byte, error) { return nil, fs.ErrNotExist }
	return &roster.Terms{SpareLookup: noSpare, SharedTail: true}
}

// prepareGaps gives a pack its gaps and, if it has any, the terms on which they are judged. As in the audit of
// a fleet, the party's other keys in the pack lend their receipts, and their erasures as far as they match the chain.
func (imp *importer) prepareGaps(ctx context.Context, pack *stagedPack, inPack []anchor.ID) error {
	pack.gaps = readPackGaps(pack.path)
	if len(pack.gaps) == 0 {
		return nil
	}
	var kept keptExcuses
	if _, err := readSetting(ctx, imp.db, excusesSetting+imp.result.Chain.Party, &kept); err != nil {
		return err
	}
	others, _, err := imp.otherInstalls(ctx)
	if err != nil {
		return err
	}
	pack.terms = bareTerms()
	pack.terms.SharedTail = len(others) > 0
	pack.terms.Retentions = kept.Retentions
	matched := map[anchor.ID]uint64{}
	for _, id := range others {
		if !slices.Contains(inPack, id) {
			continue
		}
		terms := bareTerms()
		terms.Erasures = kept.Erasures
		report, err := audit.Audit(ctx, pack.path, []anchor.ID{id}, audit.Options{Policy: imp.policy, Offline: true, AsOf: anyAge, Fleet: terms})
		if err != nil {
			return pack.unusable(err)
		}
		matched[id] = report.Matched
		pack.terms.OtherCovers = append(pack.terms.OtherCovers, terms.Covers)
	}
	for _, erasure := range kept.Erasures {
		if erasure.ID != imp.result.Chain.Install {
			erasure = erasure.UpTo(matched[erasure.ID])
		}
		pack.terms.Erasures = append(pack.terms.Erasures, erasure)
	}
	return nil
}

// newTerms returns those for one audit of the pack, which are nil if it has no gaps.
func (p *stagedPack) newTerms() *roster.Terms {
	if p.terms == nil {
		return nil
	}
	return new(*p.terms)
}

// isAboutGap reports whether a finding is the ruling on a gap, which judgeGaps deals with.
func (a *audited) isAboutGap(f audit.Finding) bool {
	return slices.ContainsFunc(a.Gaps, func(g audit.Gap) bool { return g.Reason == f.Reason && g.First == f.First && g.Last == f.Last })
}

// judgeGaps refuses evidence that leaves out records without an excuse, unless the store has dealt with those before.
func (imp *importer) judgeGaps(evidence *audited) {
	for _, g := range evidence.Gaps {
		if g.Excuse != "" || g.Last <= imp.lines && !imp.awaits(g) {
			continue
		}
		imp.result.Refused = true
		f := audit.Finding{Reason: cmp.Or(g.Reason, audit.Untrusted), First: g.First}
		f.Detail = fmt.Sprintf("the evidence leaves out records %d to %d, and nothing excuses that", g.First, g.Last)
		i := slices.IndexFunc(evidence.Findings, func(own audit.Finding) bool { return own.Reason == g.Reason && own.First == g.First })
		if i >= 0 {
			f = evidence.Findings[i]
		}
		f.Advice = "Ask the party for those records. If its fleet has declared them erased or expired, give the store that fleet. " +
			"If you are asking only about a later period, import with --since."
		imp.result.addAudit(f)
	}
}

// awaits reports whether an interrupted import left some of a gap's records untaken.
func (imp *importer) awaits(g audit.Gap) bool {
	return imp.gaps != nil && slices.ContainsFunc(imp.gaps.Lacking, func(run a2a.Gap) bool {
		return run.Excuse == "" && run.First <= g.Last && g.First <= run.Last
	})
}

// runsOver divides some records into the evidence's gaps, and runs without an excuse for those that it shows.
func (a *audited) runsOver(records recordset.Set) []a2a.Gap {
	var runs []a2a.Gap
	var omitted recordset.Set
	for _, g := range a.Gaps {
		run := a2a.Gap{By: g.By.UTC(), Excuse: g.Excuse}
		if g.Exception != nil {
			run.ExcusedFrom = g.Exception.Declared.UTC()
			expired := run.By.Add(time.Duration(g.Exception.Seconds) * time.Second)
			if g.Excuse == audit.ExcuseRetention && expired.After(run.ExcusedFrom) {
				run.ExcusedFrom = expired
			}
		}
		whole := recordset.Span{First: g.First, Last: g.Last}
		omitted = omitted.Append(whole)
		inside, _ := records.Split(whole)
		for _, span := range inside {
			run.First, run.Last = span.First, span.Last
			runs = append(runs, run)
		}
	}
	for _, span := range without(records, omitted) {
		runs = append(runs, a2a.Gap{First: span.First, Last: span.Last})
	}
	return runs
}
