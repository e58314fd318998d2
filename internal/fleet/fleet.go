// Package fleet audits many installs at once, and joins their verdicts into one. It has a way for each form of roster.
//
// # An anchored roster
//
// [Prove] audits a fleet's own chain, and reads the roster from it (prove.go, with offered.go
// and succession.go). [AuditMachines] goes on from there, in machines.go:
//
//   - handed.go finds the packs, and spares.go the lookups and receipts in the fleet's pack.
//   - chains.go has package audit hold each pack against each chain whose keys it holds.
//     aside.go says whose a pack is, and gaps.go which entries may excuse its gaps.
//   - demand.go demands the records of the chains that no pack shows, unless they are all old.
//   - declared.go judges exceptions and enrolments by their times.
//   - describe.go puts all that into the [Result] (result.go), and advice.go says what to do about it.
//
// The package keeper, below this one, is the other side: it writes a fleet's entries.
//
// # A text roster
//
// [New] groups the roster's lines into rows, one for each chain (group.go). [Fleet.Audit] gives
// each row the report of package audit (row.go), and the fleet the gravest of their reasons (fleet.go).
package fleet

import (
	"cmp"
	"context"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// parallelRows is how many rows are audited at once.
const parallelRows = 8

// A Fleet is the rows of a roster and, once they are audited, their verdict.
type Fleet struct {
	OK bool `json:"ok"`
	// Reason is the gravest of any row. It is empty if the fleet is OK.
	Reason audit.Reason `json:"reason,omitempty"`
	// Findings are those of all rows, each with the id of an install.
	Findings []audit.Finding `json:"findings"`
	// Audited is the number of rows whose records were read.
	Audited int `json:"audited"`
	// Warnings are about the roster, and change no verdict.
	Warnings []string `json:"warnings"`
	Rows     []*Row   `json:"installs"`
}

// New returns a fleet with its rows and its warnings, but no verdict yet.
func New(lines []roster.Line) *Fleet {
	rows := groupRows(lines)
	return &Fleet{Rows: rows, Warnings: warningsAbout(rows), Findings: []audit.Finding{}}
}

// Options are those of a fleet's audit. All must be set.
type Options struct {
	// Audit applies to every row.
	Audit audit.Options
	// Progress is called after each row.
	Progress func(done, total int64)
	// Explain gives the words for an error that leaves a row without a verdict.
	Explain func(error) string
}

// Audit gives every row its report, and the fleet its verdict.
// Trouble with one row becomes that row's finding, so it fails only if ctx ends.
func (f *Fleet) Audit(ctx context.Context, opts Options) error {
	o := opts.Audit
	o.Policy = o.Policy.Remembering()
	o.Client.HTTP = givingUpOnHungLogs(o.Client.HTTP)
	err := inParallel(ctx, f.Rows, opts.Progress, func(row *Row) { row.audit(ctx, o, opts.Explain) })
	if err != nil {
		return err
	}
	f.conclude()
	return nil
}

func (f *Fleet) conclude() {
	for _, row := range f.Rows {
		for _, finding := range row.Findings {
			finding.Install = cmp.Or(finding.Install, row.Installs[0])
			f.Findings = append(f.Findings, finding)
		}
		f.Reason = verdict.Merge(f.Reason, row.Reason)
		if row.Audited {
			f.Audited++
		}
	}
	f.OK = f.Reason == ""
}

// GravestFirst returns the rows in the order in which a person should read them, which ends with those that pass.
func (f *Fleet) GravestFirst() []*Row {
	return slices.SortedStableFunc(slices.Values(f.Rows), func(a, b *Row) int {
		return cmp.Or(cmp.Compare(a.Outcome(), b.Outcome()), a.Reason.Compare(b.Reason))
	})
}

// Tally returns the number of rows with each outcome.
func (f *Fleet) Tally() map[Outcome]int {
	rows := map[Outcome]int{}
	for _, row := range f.Rows {
		rows[row.Outcome()]++
	}
	return rows
}
