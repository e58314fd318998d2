package report

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

// fleetColumns are those of --csv. Programs go by their names.
var fleetColumns = []string{
	"label", "installs", "verdict", "reason", "records", "anchored", "matched", "unanchored", "asOf", "lastStatement", "closed",
	"path", "file", "fileSha256", "namedBy", "findings", "notes", "nextStep", "omitted", "since", "gaps", "rotatedFiles",
	"notary",
}

// PrintFleetCSV writes a header, and a line for each row.
func PrintFleetCSV(w io.Writer, f *fleet.Fleet) error {
	lines := [][]string{fleetColumns}
	for _, row := range f.GravestFirst() {
		lines = append(lines, rowCells(row))
	}
	return csv.NewWriter(w).WriteAll(lines)
}

// rowCells follows fleetColumns. Only the counts are left for a spreadsheet to interpret.
func rowCells(row *fleet.Row) []string {
	var ids, findings []string
	for _, id := range row.Installs {
		ids = append(ids, id.String())
	}
	for _, finding := range row.Findings {
		findings = append(findings, fmt.Sprintf("%s: %s", finding.Reason, finding.Detail))
	}
	lastStatement := timeOrUnknown(row.LastStatement)
	closed := display.YesOrNo(row.Closed)
	if row.AsOf.IsZero() {
		closed = unknownValue
	} else if !hasStatement(row.Report) {
		lastStatement = "none"
	}
	counts := countsOf(row.Report, plainNumber)
	omitted := plainNumber(row.Omitted)
	if counts.Matched == unknownValue {
		omitted = unknownValue
	}
	evidence := cmp.Or(row.Evidence, &audit.Evidence{})
	steps := append(rowSteps(row), adviceOf(row.Report)...)
	return []string{
		display.Cell(rowLabel(row)),
		display.Cell(strings.Join(ids, " ")),
		rowVerdict(row),
		string(row.Reason),
		counts.Records,
		counts.Anchored,
		counts.Matched,
		counts.Unanchored,
		timeOrUnknown(row.AsOf),
		lastStatement,
		closed,
		display.Cell(row.Path),
		display.Cell(evidence.File),
		display.Cell(evidence.FileSHA256),
		display.Cell(evidence.NamedBy),
		display.Cell(strings.Join(findings, " | ")),
		display.Cell(strings.Join(slices.Concat(row.Notes, historyLines(row.Report)), " | ")),
		display.Cell(strings.Join(steps, " ")),
		omitted,
		timeOrEmpty(row.Since),
		display.Cell(strings.Join(gapLines(row.Gaps, maxGapsOnPage), " | ")),
		display.Cell(strings.Join(linesOf(rotatedFileFacts(row.Report)), " | ")),
		notaryCell(notaryFacts(row.Report, maxNotaryRangesInFleet)),
	}
}

func timeOrEmpty(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return display.Time(t)
}

func timeOrUnknown(t time.Time) string {
	if t.IsZero() {
		return unknownValue
	}
	return display.Time(t)
}
