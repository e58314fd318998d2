package store

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// This file has what the store remembers of an install whose evidence has had gaps, and what that changes in a check.

// gapsSetting, followed by an install's id, has a keptGaps. If an install has one, its column
// lines counts the records that the store lacks too, and its digest is the root over all of them.
const gapsSetting = "gaps "

const causeLateExcuse = "The party may have removed records with a motive. " +
	"If the dispute began later, give that time with --before. Otherwise ask for other evidence."

type keptGaps struct {
	// Lacking are the records that the store has not taken, in order. A run without an excuse waits for an import to resume.
	Lacking []a2a.Gap `json:"lacking"`
	// EarlierPacks counts the packs that are kept beside the latest, and InEarlierPacks has the records that those show.
	EarlierPacks   int           `json:"earlierPacks"`
	InEarlierPacks recordset.Set `json:"inEarlierPacks"`
}

// readKeptGaps returns nil if none of the install's evidence has had a gap.
func readKeptGaps(ctx context.Context, q querier, key string) (*keptGaps, error) {
	var kept *keptGaps
	_, err := readSetting(ctx, q, gapsSetting+key, &kept)
	return kept, err
}

func (k *keptGaps) save(ctx context.Context, tx *sql.Tx, id anchor.ID) error {
	return writeSetting(ctx, tx, gapsSetting+id.String(), k)
}

// lacking returns the numbers of the records that the store has not taken.
func (k *keptGaps) lacking() recordset.Set {
	var set recordset.Set
	for _, run := range k.Lacking {
		set = set.Append(recordset.Span{First: run.First, Last: run.Last})
	}
	return set
}

// markTaken takes records out of those that the store lacks.
func (k *keptGaps) markTaken(taken recordset.Set) {
	var lacking []a2a.Gap
	for _, run := range k.Lacking {
		_, left := taken.Split(recordset.Span{First: run.First, Last: run.Last})
		for _, span := range left {
			run.First, run.Last = span.First, span.Last
			lacking = append(lacking, run)
		}
	}
	k.Lacking = lacking
}

// forPairing returns the excused gaps, or nil if there are none. k may be nil.
func (k *keptGaps) forPairing() *a2a.Gaps {
	if k == nil {
		return nil
	}
	runs := slices.DeleteFunc(slices.Clone(k.Lacking), func(run a2a.Gap) bool { return run.Excuse == "" })
	if len(runs) == 0 {
		return nil
	}
	return &a2a.Gaps{Runs: runs}
}

// withoutNumbers joins the gaps of another party's chains, and leaves out what would tell their size.
func withoutNumbers(all ...*a2a.Gaps) *a2a.Gaps {
	var runs []a2a.Gap
	for _, gaps := range all {
		for _, run := range gaps.All() {
			run.First, run.Last = 0, 0
			runs = append(runs, run)
		}
	}
	if len(runs) == 0 {
		return nil
	}
	return &a2a.Gaps{Runs: runs}
}

// without returns the records of a set that are not in another.
func without(set, other recordset.Set) recordset.Set {
	var left recordset.Set
	for _, span := range set {
		_, outside := other.Split(span)
		left = append(left, outside...)
	}
	return left
}

// earlierPackPath returns where an install's earlier pack with that number is kept, counting from 1.
func (s *Store) earlierPackPath(id anchor.ID, number int) string {
	return filepath.Join(s.dir, chainsFolder, packName(id, number))
}

// packName returns that of an install's latest pack, or of its earlier one with a number from 1.
func packName(id anchor.ID, earlier int) string {
	if earlier == 0 {
		return id.String() + ".zip"
	}
	return fmt.Sprintf("%s-%d.zip", id, earlier)
}

// judgeGaps gives a finding for each gap that is not excused early, and a note for each chain that has others.
func (c *Checked) judgeGaps(dispute time.Time, limit int) {
	for _, chain := range c.Chains {
		var excused uint64
		for _, g := range chain.Gaps.All() {
			if g.ExcusedBefore(dispute) {
				excused += g.Last - g.First + 1
				continue
			}
			c.add(a2a.Finding{
				Reason: reasonDeclared, Party: chain.Party, Install: chain.Install, Line: g.First, Cause: causeLateExcuse,
				Detail: fmt.Sprintf("the store lacks records of install %s (%s) that %s",
					chain.Install, recordset.Span{First: g.First, Last: g.Last}, g.Why(dispute)),
			}, limit)
		}
		if excused > 0 {
			c.notef("Not checked: %d of the records of install %.8s…, which are in excused gaps. A call that is only there does not show.",
				excused, chain.Install)
		}
	}
}
