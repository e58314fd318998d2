package report

import (
	"fmt"
	"io"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/evidence"
)

// Verdict returns the word that opens a report with this reason: OK, FAILED or NOT ESTABLISHED.
func Verdict(reason audit.Reason) string { return verdict.ClassOf(reason).String() }

// PrintFindings gives each of a report's findings a line.
func PrintFindings(w io.Writer, r *audit.Report) {
	for _, f := range r.Findings {
		printFinding(w, f)
	}
}

func printFinding(w io.Writer, f audit.Finding) {
	fmt.Fprintf(w, "%s %s: %s\n", Verdict(f.Reason), f.Reason, display.Text(f.Detail))
}

// PrintSection prints a title and indented lines, or nothing if there are no lines.
func PrintSection(w io.Writer, title string, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintf(w, "\n%s:\n", title)
	}
	for _, line := range lines {
		fmt.Fprintf(w, "  %s\n", display.Text(line))
	}
}

// adviceOf returns the advice of a report's findings, without repeats.
func adviceOf(r *audit.Report) (advice []string) {
	for _, f := range r.Findings {
		if f.Advice != "" && !slices.Contains(advice, f.Advice) {
			advice = append(advice, f.Advice)
		}
	}
	return advice
}

// PrintAdvice prints the section that says what to do about a report's findings.
func PrintAdvice(w io.Writer, r *audit.Report) {
	PrintSection(w, "What to do", adviceOf(r))
}

// Print writes a whole report: its verdict, what was and was not checked, and what to do.
func Print(w io.Writer, r *audit.Report) {
	if r.OK {
		fmt.Fprintf(w, "OK: %s\n", display.Text(summaryOf(r)))
	}
	for i, f := range r.Findings {
		if i == 0 {
			f.Detail += "; " + scopeAndActivity(r)
		}
		printFinding(w, f)
	}
	if r.OK && r.Disclosed != nil {
		fmt.Fprintf(w, "  %s\n", display.Text(r.Disclosed.Text))
	}
	if r.OK {
		for _, record := range r.Selection {
			fmt.Fprintf(w, "  %d: %s\n", record.Number, display.Text(record.Text))
		}
	}
	PrintSection(w, "Records not shown", gapLines(r.Gaps, maxGapsInText))
	PrintSection(w, "Checked", checked(r))
	PrintSection(w, "Not checked", notChecked(r))
	PrintSection(w, "Notes", r.Notes)
	PrintAdvice(w, r)
}

// maxRangesInText is the most lines that say by when records existed.
const maxRangesInText = 8

// checked lists what a verdict rests on.
func checked(r *audit.Report) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	add("The %s %s, with %s.", r.Evidence.Kind, r.Evidence.Path, display.Count(shownRecords(r), "record"))
	if r.Evidence.Gzip {
		add("The records were read from %s, which is compressed. Unpacked, its SHA-256 is %s.", r.Evidence.File, r.Evidence.FileSHA256)
	} else if r.Evidence.File != "" {
		add("The records were read from %s, whose SHA-256 is %s.", r.Evidence.File, r.Evidence.FileSHA256)
	}
	lines = append(lines, linesOf(rotatedFileFacts(r))...)
	if r.Evidence.NamedBy != "" {
		add("That file is the one that the owner's %s names. Make sure that it is the one that you mean.", r.Evidence.NamedBy)
	}
	if !r.Since.IsZero() {
		add("The period starts at %s, as the auditor chose (--since). It goes by when records were anchored.", display.Time(r.Since))
	}
	for _, a := range r.Anchors {
		lines = append(lines, anchorInOneLine(a))
	}
	for _, span := range joinRanges(r.Ranges, maxRangesInText) {
		add("%s existed by %s (index %d)%s.", recordSpan(span.First, span.Last), display.Time(span.By), span.Index, UnderPolicy(span.Policy))
	}
	lines = append(lines, linesOf(earlierPolicyFacts(r))...)
	lines = append(lines, linesOf(notaryFacts(r, maxRangesInText))...)
	if r.MatchedSince > 0 {
		add("%s: as anchored since the pack was made.", recordSpan(r.Anchored+1, r.Anchored+r.MatchedSince))
	}
	if r.TimeMember != "" {
		add("Each record's own time was taken from its member %q.", r.TimeMember)
	}
	if r.LongestLag != nil {
		add("The longest lag is %s.", describeLag(r.LongestLag))
	}
	if r.Evidence.Gzip {
		add("SHA-256 of the compressed file %s", r.Evidence.SHA256)
	} else if r.Evidence.SHA256 != r.Evidence.FileSHA256 {
		add("Evidence SHA-256 %s", r.Evidence.SHA256)
	}
	add("Policy SHA-256 %s", r.PolicySHA256)
	return lines
}

// notChecked lists what a reader might wrongly take the verdict to cover.
func notChecked(r *audit.Report) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	lines = notProvedOfGaps(r.Omitted, r.Since)
	disclosure := isDisclosure(r.Evidence)
	lastAnchored := min(r.Records, r.Anchored)
	if !disclosure && r.Matched < lastAnchored {
		add("%s: no anchor that matches shows them unchanged.", recordSpan(r.Matched+1, lastAnchored))
	}
	if r.Unanchored > r.MatchedSince {
		add("%s: no anchor was there to compare with.", recordSpan(r.Records-r.Unanchored+r.MatchedSince+1, r.Records))
	}
	if !r.Closed && len(r.Anchors) > 0 {
		add("Whether records were made after the last statement, and deleted.")
	}
	if r.Offline && !r.LastStatement.IsZero() {
		add("That the last statement is not older than its receipt in the pack: only the log gives the earliest.")
	}
	if r.Offline && r.LongestLag != nil {
		lines = append(lines, postdatingCanBeHidden)
	}
	switch {
	case r.Offline:
		add("What has been anchored since: the log was not asked.")
	case r.AnchoredSince == nil && evidence.Kind(r.Evidence.Kind).CarriesLookups():
		add("What has been anchored since: the log did not say.")
	case r.AnchoredSince != nil && *r.AnchoredSince > r.MatchedSince:
		add("%s anchored since the %s was made.", display.Count(*r.AnchoredSince-r.MatchedSince, "record"), r.Evidence.Kind)
	}
	if disclosure {
		add("Any other record.")
	} else if !r.Evidence.LinksChecked && r.Records > 0 {
		add("Links between records: this was read as a plain log.")
	}
	if r.Notary != nil {
		lines = append(lines, stampProvesNoMore)
	}
	return append(lines, neverChecked)
}

const postdatingCanBeHidden = "That no ts is postdated: offline, whoever makes or carries a pack can hide that with later receipts."

const neverChecked = "That records are true, that the recorder saw everything, or changes made before anchoring."
