package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// This file imports evidence that has gaps, and all later evidence of that install. The store
// only ever adds records: it keeps those that a party has since dropped, and takes any that it lacked.

// runWithGaps is the rest of run for such evidence, which has passed its audit.
func (imp *importer) runWithGaps(ctx context.Context, staged *stagedPack, evidence *audited) error {
	held, err := imp.heldRoot(ctx)
	if err != nil {
		imp.result.Refused = true
		imp.result.add(unreadableCopy(imp.result.Chain, err), DefaultLimit)
		return ctx.Err()
	}
	offered := anchoredRoot{records: evidence.Anchored, root: evidence.root()}
	if err := imp.tie(ctx, staged, held, offered); err != nil || imp.result.Refused {
		return err
	}
	imp.result.Unanchored = evidence.Unanchored
	imp.gaps = cmp.Or(imp.gaps, &keptGaps{})
	shown := shownBy(staged.gaps, evidence.Anchored)

	// As in run, each step leaves a store that is true, and that the next import completes.
	replacesKept := evidence.Anchored >= imp.lines && evidence.improvesOn(imp.result.Chain)
	if err := imp.keepPacks(ctx, staged, shown, held, replacesKept); err != nil {
		return err
	}
	if replacesKept {
		held = offered
	}
	if err := imp.keepLacking(ctx, evidence, held); err != nil {
		return err
	}
	if err := imp.keepProofs(ctx, staged, evidence); err != nil {
		return err
	}
	imp.filling = without(shown, without(shown, imp.gaps.lacking()))
	if len(imp.filling) > 0 {
		if err := imp.takeRecords(ctx, staged, imp.filling); err != nil {
			return err
		}
	}
	imp.result.Chain.Gaps = imp.gaps.forPairing()
	stillHeld := without(without(shownBy(nil, evidence.Anchored), shown), imp.gaps.lacking())
	if len(stillHeld) > 0 {
		imp.result.notef("The store keeps %d of the records that this evidence leaves out, as it took them earlier.", stillHeld.Count())
	}
	if !replacesKept {
		return nil
	}
	if err := imp.keepExtent(ctx, evidence); err != nil {
		return err
	}
	return imp.confirmRoster(ctx)
}

// shownBy returns those of a chain's first records that are in none of its gaps.
func shownBy(gaps gap.List, records uint64) recordset.Set {
	if records == 0 {
		return nil
	}
	return without(recordset.Set{{First: 1, Last: records}}, gaps.Records())
}

// heldRoot returns the root over the records that the store accounts for.
func (imp *importer) heldRoot(ctx context.Context) (anchoredRoot, error) {
	held := anchoredRoot{records: imp.lines}
	switch {
	case imp.lines == 0:
	case imp.gaps != nil:
		copy(held.root[:], imp.digest)
	case imp.lines == imp.result.Chain.Records && len(imp.root) > 0:
		copy(held.root[:], imp.root)
	default:
		roots, err := readRoots(ctx, imp.keptPack(), imp.lines, imp.digest, []uint64{imp.lines})
		held.root = roots[imp.lines]
		return held, err
	}
	return held, nil
}

// tie refuses the evidence unless it and the store are shown to have one chain, of which either may have more.
func (imp *importer) tie(ctx context.Context, staged *stagedPack, held, offered anchoredRoot) error {
	shorter, longer, longerPack := held, offered, staged.path
	if offered.records < held.records {
		shorter, longer, longerPack = offered, held, imp.keptPack()
	}
	if shorter.records == 0 {
		return nil
	}
	// A pack that cannot be read gives no root, and then the logs are asked.
	roots, err := readRoots(ctx, longerPack, longer.records, longer.root[:], []uint64{shorter.records})
	root, isKnown := roots[shorter.records]
	isKnown = isKnown && err == nil
	switch {
	case isKnown && root != shorter.root:
		return imp.refuseFork(ctx, shorter.records)
	case isKnown || slices.ContainsFunc(imp.policy.Logs, func(log *policy.Log) bool { return imp.logHolds(ctx, log, shorter, longer) }):
		return nil
	}
	chain := imp.result.Chain
	imp.result.Refused = true
	imp.result.add(a2a.Finding{
		Reason: a2a.Unverified, Party: chain.Party, Install: chain.Install,
		Detail: fmt.Sprintf("record %d is inside a gap, and no log says that this evidence and the store have one chain", shorter.records),
		Cause:  "The log is away, or the install has anchored in several. Import again, or import evidence without that gap.",
	}, DefaultLimit)
	return ctx.Err()
}

// logHolds reports whether one log has a statement of the install with each root. A log takes only those that extend the last.
func (imp *importer) logHolds(ctx context.Context, log *policy.Log, roots ...anchoredRoot) bool {
	onlyThisLog := *imp.policy
	onlyThisLog.Logs = []*policy.Log{log}
	opts := audit.Options{Policy: &onlyThisLog, Client: imp.opts.Client}
	return !imp.opts.Offline && !slices.ContainsFunc(roots, func(r anchoredRoot) bool {
		_, found, err := audit.Lookup(ctx, imp.result.Chain.Install, r.records, opts)
		return err != nil || found == nil || found.Records != r.records || found.Root != r.root
	})
}

// keepPacks keeps the latest pack, and the other one too if no pack that is kept would otherwise prove some of its records.
// A party that prunes and pushes every day so leaves one earlier pack for each span of its retention.
func (imp *importer) keepPacks(ctx context.Context, staged *stagedPack, shown recordset.Set, held anchoredRoot, replacesKept bool) error {
	inKept := shownBy(readPackGaps(imp.keptPack()), imp.lines)
	if _, err := os.Stat(imp.keptPack()); err != nil {
		inKept = nil
	}
	other, inOther, inLatest := staged.path, shown, inKept
	if replacesKept {
		other, inOther, inLatest = imp.keptPack(), inKept, shown
	}
	if len(without(without(inOther, inLatest), imp.gaps.InEarlierPacks)) > 0 {
		if err := copyFile(imp.earlierPackPath(imp.result.Chain.Install, imp.gaps.EarlierPacks+1), other); err != nil {
			return err
		}
		imp.gaps.EarlierPacks++
		imp.gaps.InEarlierPacks = recordset.New(slices.Concat(imp.gaps.InEarlierPacks, inOther)...)
	}
	// The earlier pack is on record before the kept one is replaced, so that a crash cannot lose it.
	if err := imp.saveGaps(ctx, held); err != nil || !replacesKept {
		return err
	}
	return imp.replacePack(ctx, imp.result.Chain.Install, staged.path)
}

// keepLacking notes that the store accounts for all of the evidence, and which of those records it has yet to take.
func (imp *importer) keepLacking(ctx context.Context, evidence *audited, held anchoredRoot) error {
	// What an interrupted import left is dealt with like new records.
	var open recordset.Set
	for _, run := range imp.gaps.Lacking {
		if run.Excuse == "" {
			open = open.Append(recordset.Span{First: run.First, Last: run.Last})
		}
	}
	imp.gaps.markTaken(open)
	if held.records > imp.lines {
		open = open.Append(recordset.Span{First: imp.lines + 1, Last: held.records})
	}
	imp.gaps.Lacking = append(imp.gaps.Lacking, evidence.runsOver(open)...)
	slices.SortFunc(imp.gaps.Lacking, func(a, b a2a.Gap) int { return cmp.Compare(a.First, b.First) })
	return imp.saveGaps(ctx, held)
}

func (imp *importer) saveGaps(ctx context.Context, held anchoredRoot) error {
	imp.lines = held.records
	imp.digest = held.root[:]
	return imp.write(ctx, func(tx *sql.Tx) error {
		if err := imp.gaps.save(ctx, tx, imp.result.Chain.Install); err != nil {
			return err
		}
		_, err := tx.Exec(`UPDATE installs SET lines = ?, digest = ? WHERE id = ?`, imp.lines, imp.digest, imp.installRow)
		return err
	})
}

// idsToPack returns the ids as whose chain a home is packed. One with gaps needs all its
// keys, since those may have anchored the records that are left out, or declared them erased.
func idsToPack(path string, id anchor.ID) []anchor.ID {
	ids := []anchor.ID{id}
	if _, err := os.Stat(filepath.Join(path, gap.File)); err != nil {
		return ids
	}
	in, err := install.Open(path, "")
	if err != nil {
		return ids
	}
	retired, _ := in.RetiredIDs() // without them, the audit says what is not excused
	return append(append(ids, in.ID()), retired...)
}
