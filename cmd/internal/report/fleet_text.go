package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

// verdictNotAudited takes the place of OK where no record was read.
const verdictNotAudited = "NOT AUDITED"

// fleetVerdict is the word that opens a fleet's report.
func fleetVerdict(f *fleet.Fleet) string {
	if f.OK && f.Audited == 0 {
		return verdictNotAudited
	}
	return Verdict(f.Reason)
}

func fleetSummary(f *fleet.Fleet) string {
	shown, omitted, since := fleetScope(f)
	text := describeOutcomes(f) + forPeriod(since)
	if omitted > 0 {
		text += fmt.Sprintf("; %s shown, %s not shown", display.Count(shown, "record"), display.Number(omitted))
	}
	return text
}

// fleetScope adds up the rows' records, and gives the start of the period, which is the same for all.
func fleetScope(f *fleet.Fleet) (shown, omitted uint64, since time.Time) {
	for _, row := range f.Rows {
		shown += shownRecords(row.Report)
		omitted += row.Omitted
		if !row.Since.IsZero() {
			since = row.Since
		}
	}
	return shown, omitted, since
}

func describeOutcomes(f *fleet.Fleet) string {
	rows := f.Tally()
	text := fmt.Sprintf("%d of %d pass", rows[fleet.Passed], len(f.Rows))
	otherOutcomes := []string{fleet.Failed: "failed", fleet.NotEstablished: "not established", fleet.OnlyLookedUp: "only looked up"}
	for outcome, words := range otherOutcomes {
		n := rows[fleet.Outcome(outcome)]
		if n > 0 {
			text += fmt.Sprintf(", %d %s", n, words)
		}
	}
	if f.Audited == 0 {
		return text + "; nothing was audited"
	}
	if rows[fleet.OnlyLookedUp] > 0 {
		return text + " and not audited"
	}
	return text
}

func rowVerdict(row *fleet.Row) string {
	if row.OK && !row.Audited {
		return verdictNotAudited
	}
	return Verdict(row.Reason)
}

func rowLabel(row *fleet.Row) string { return strings.Join(row.Labels, ", ") }

// rowResult is the row's reason, or what stands for none.
func rowResult(row *fleet.Row) string {
	return cmp.Or(string(row.Reason), strings.ToLower(rowVerdict(row)))
}

// rowSummary says what a row that passes proves and, of any other, when the install was last heard from.
func rowSummary(row *fleet.Row) string {
	switch {
	case row.Outcome() == fleet.Passed:
		return summaryOf(row.Report)
	case row.SilentSeconds != nil && !row.Closed && !row.AsOf.IsZero():
		silence := formatSeconds(*row.SilentSeconds)
		return fmt.Sprintf("silent for at least %s as of %s; %s", silence, display.Time(row.AsOf), scopeAndActivity(row.Report))
	}
	return scopeAndActivity(row.Report)
}

// PrintFleet gives one line to each row. What does not fit a line follows the table.
func PrintFleet(w io.Writer, f *fleet.Fleet) error {
	out := bufio.NewWriter(w)
	rows := f.GravestFirst()
	fmt.Fprintf(out, "%s: %s\n\n", fleetVerdict(f), fleetSummary(f))
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "LABEL\tINSTALL\tRESULT\tANCHORED\tDETAIL")
	var files []string
	var reports []*audit.Report
	for _, row := range rows {
		reports = append(reports, row.Report)
		anchored := countsOf(row.Report, plainNumber).Anchored
		fmt.Fprintf(table, "%.100s\t%.8s\t%s\t%s\t%s\n",
			display.Text(rowLabel(row)), row.Installs[0], rowResult(row), anchored, display.Text(rowSummary(row)))
		if row.Audited {
			files = append(files, fmt.Sprintf("%.100s: %s", rowLabel(row), fileInOneLine(row.Evidence)))
		}
		for _, fact := range rotatedFileFacts(row.Report) {
			files = append(files, fmt.Sprintf("%.100s: %s", rowLabel(row), fact))
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, row := range rows {
		PrintSection(out, fmt.Sprintf("About %.100s (%.8s)", display.Text(rowLabel(row)), row.Installs[0]), rowDetails(row))
	}
	PrintSection(out, "Files read", files)
	PrintSection(out, "From the history of policies", historyLines(reports...))
	PrintSection(out, "What to do", fleetSteps(f))
	return out.Flush()
}

// rowDetails are the lines about a row that do not fit in the table.
func rowDetails(row *fleet.Row) []string {
	var lines []string
	for _, finding := range row.Findings {
		lines = append(lines, fmt.Sprintf("%s %s: %s", Verdict(finding.Reason), finding.Reason, finding.Detail))
	}
	lines = append(lines, linesOf(gapFacts(row.Gaps, maxGapsInText))...)
	lines = append(lines, linesOf(notaryFacts(row.Report, maxNotaryRangesInFleet))...)
	for _, advice := range adviceOf(row.Report) {
		lines = append(lines, "What to do: "+advice)
	}
	for _, note := range row.Notes {
		lines = append(lines, "Note: "+note)
	}
	return lines
}

// fileInOneLine names the file whose records were read, with its hash.
func fileInOneLine(e *audit.Evidence) string {
	if e.File == "" {
		return fmt.Sprintf("none, as %s holds no chain", e.Path)
	}
	text := fmt.Sprintf("%s, SHA-256 %s", fileRead(e), e.FileSHA256)
	if e.Gzip {
		text += " when unpacked"
	}
	if e.NamedBy != "" {
		text += fmt.Sprintf(" (chosen by the owner's %s)", e.NamedBy)
	}
	return text
}

func plainNumber(n uint64) string { return strconv.FormatUint(n, 10) }
