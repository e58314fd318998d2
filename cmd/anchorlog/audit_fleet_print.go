package main

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
)

// verdictNotAudited takes the place of OK where no record was read.
const verdictNotAudited = "NOT AUDITED"

// fleetOutput is what the flags ask to be made of a fleet's audit.
type fleetOutput struct {
	page          string
	asJSON, asCSV bool
}

func reportFleet(cmd *cobra.Command, roster string, o audit.Options, output fleetOutput) error {
	f, err := auditFleet(cmd, roster, o)
	if err != nil {
		return err
	}
	if err := writeAuditPage(output.page, newFleetPage(f, roster, o)); err != nil {
		return err
	}
	switch {
	case output.asJSON:
		err = cli.PrintJSON(cmd, f)
	case output.asCSV:
		err = f.printCSV(cmd.OutOrStdout())
	default:
		err = f.printText(cmd.OutOrStdout())
	}
	return cmp.Or(err, cli.ExitFor(f.Reason))
}

// A rowOutcome is the heading under which a row is counted, gravest first.
type rowOutcome int

const (
	rowFailed rowOutcome = iota
	rowNotEstablished
	rowOnlyLookedUp
	rowPassed
	rowOutcomes
)

func (row *fleetRow) outcome() rowOutcome {
	switch {
	case row.Reason.Wrong():
		return rowFailed
	case row.OK && row.Audited:
		return rowPassed
	case row.OK || row.Reason == notAudited:
		return rowOnlyLookedUp
	}
	return rowNotEstablished
}

func (f *fleet) tally() (rows [rowOutcomes]int) {
	for _, row := range f.Rows {
		rows[row.outcome()]++
	}
	return rows
}

// verdict is the word that opens a fleet's report.
func (f *fleet) verdict() string {
	if f.OK && f.Audited == 0 {
		return verdictNotAudited
	}
	return auditVerdict(audit.Reason(f.Reason))
}

func (f *fleet) summary() string {
	rows := f.tally()
	text := fmt.Sprintf("%d of %d pass", rows[rowPassed], len(f.Rows))
	for kind, words := range []string{rowFailed: "failed", rowNotEstablished: "not established", rowOnlyLookedUp: "only looked up"} {
		if rows[kind] > 0 {
			text += fmt.Sprintf(", %d %s", rows[kind], words)
		}
	}
	if f.Audited == 0 {
		return text + "; nothing was audited"
	}
	if rows[rowOnlyLookedUp] > 0 {
		return text + " and not audited"
	}
	return text
}

func (row *fleetRow) verdict() string {
	if row.OK && !row.Audited {
		return verdictNotAudited
	}
	return auditVerdict(row.Reason)
}

func (row *fleetRow) label() string { return strings.Join(row.Labels, ", ") }

// result is the row's reason, or what stands for none.
func (row *fleetRow) result() string {
	return cmp.Or(string(row.Reason), strings.ToLower(row.verdict()))
}

// summary says what a row that passes proves and, of any other, when the install was last heard from.
func (row *fleetRow) summary() string {
	switch {
	case row.outcome() == rowPassed:
		return auditSummary(row.Report)
	case row.SilentSeconds != nil && !row.Closed && !row.AsOf.IsZero():
		return fmt.Sprintf("silent for at least %s as of %s; %s", formatSeconds(*row.SilentSeconds), display.Time(row.AsOf), describeActivity(row.Report))
	}
	return describeActivity(row.Report)
}

// printText gives one line to each row. What does not fit a line follows the table.
func (f *fleet) printText(w io.Writer) error {
	out, rows := bufio.NewWriter(w), f.gravestFirst()
	fmt.Fprintf(out, "%s: %s\n\n", f.verdict(), f.summary())
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "LABEL\tINSTALL\tRESULT\tANCHORED\tDETAIL")
	var files []string
	for _, row := range rows {
		anchored := countsOf(row.Report, plainNumber).Anchored
		fmt.Fprintf(table, "%.100s\t%.8s\t%s\t%s\t%s\n", display.Text(row.label()), row.Installs[0], row.result(), anchored, display.Text(row.summary()))
		if row.Audited {
			files = append(files, fmt.Sprintf("%.100s: %s", row.label(), fileInOneLine(row.Evidence)))
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, row := range rows {
		var lines []string
		for _, finding := range row.Findings {
			lines = append(lines, fmt.Sprintf("%s %s: %s", auditVerdict(finding.Reason), finding.Reason, finding.Detail))
		}
		for _, advice := range auditAdvice(row.Report) {
			lines = append(lines, "What to do: "+advice)
		}
		for _, note := range row.Notes {
			lines = append(lines, "Note: "+note)
		}
		printAuditSection(out, fmt.Sprintf("About %.100s (%.8s)", display.Text(row.label()), row.Installs[0]), lines)
	}
	printAuditSection(out, "Files read", files)
	printAuditSection(out, "What to do", f.nextSteps())
	return out.Flush()
}

// fileInOneLine names the file whose records were read, with its hash.
func fileInOneLine(e *audit.Evidence) string {
	if e.File == "" {
		return fmt.Sprintf("none, as %s holds no chain", e.Path)
	}
	text := fmt.Sprintf("%s, SHA-256 %s", fileRead(e), e.FileSHA256)
	if e.NamedBy != "" {
		text += fmt.Sprintf(" (chosen by the owner's %s)", e.NamedBy)
	}
	return text
}

func plainNumber(n uint64) string { return strconv.FormatUint(n, 10) }

// fleetColumns are those of --csv. Programs go by their names.
var fleetColumns = []string{
	"label", "installs", "verdict", "reason", "records", "anchored", "matched", "unanchored", "asOf", "lastStatement", "closed",
	"path", "file", "fileSha256", "namedBy", "findings", "notes", "nextStep",
}

func (f *fleet) printCSV(w io.Writer) error {
	lines := [][]string{fleetColumns}
	for _, row := range f.gravestFirst() {
		lines = append(lines, row.cells())
	}
	return csv.NewWriter(w).WriteAll(lines)
}

// cells follows fleetColumns. Only the counts are left for a spreadsheet to interpret.
func (row *fleetRow) cells() []string {
	var ids, findings []string
	for _, id := range row.Installs {
		ids = append(ids, id.String())
	}
	for _, finding := range row.Findings {
		findings = append(findings, fmt.Sprintf("%s: %s", finding.Reason, finding.Detail))
	}
	last, closed := timeOrUnknown(row.LastStatement), display.YesOrNo(row.Closed)
	if row.AsOf.IsZero() {
		closed = unknownValue
	} else if !hasStatement(row.Report) {
		last = "none"
	}
	counts := countsOf(row.Report, plainNumber)
	evidence := cmp.Or(row.Evidence, &audit.Evidence{})
	steps := append(row.nextSteps(), auditAdvice(row.Report)...)
	return []string{
		display.Cell(row.label()), display.Cell(strings.Join(ids, " ")), row.verdict(), string(row.Reason),
		counts.Records, counts.Anchored, counts.Matched, counts.Unanchored, timeOrUnknown(row.AsOf), last, closed,
		display.Cell(row.Path), display.Cell(evidence.File), display.Cell(evidence.FileSHA256), display.Cell(evidence.NamedBy),
		display.Cell(strings.Join(findings, " | ")), display.Cell(strings.Join(row.Notes, " | ")), display.Cell(strings.Join(steps, " ")),
	}
}

func timeOrUnknown(t time.Time) string {
	if t.IsZero() {
		return unknownValue
	}
	return display.Time(t)
}
