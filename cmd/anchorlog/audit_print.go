package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/internal/display"
)

func auditVerdict(reason audit.Reason) string { return verdict.ClassOf(reason).String() }

func printAuditFindings(w io.Writer, r *audit.Report) {
	for _, f := range r.Findings {
		printAuditFinding(w, f)
	}
}

func printAuditFinding(w io.Writer, f audit.Finding) {
	fmt.Fprintf(w, "%s %s: %s\n", auditVerdict(f.Reason), f.Reason, display.Text(f.Detail))
}

func printAuditSection(w io.Writer, title string, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintf(w, "\n%s:\n", title)
	}
	for _, line := range lines {
		fmt.Fprintf(w, "  %s\n", display.Text(line))
	}
}

func auditAdvice(r *audit.Report) (advice []string) {
	for _, f := range r.Findings {
		if f.Advice != "" && !slices.Contains(advice, f.Advice) {
			advice = append(advice, f.Advice)
		}
	}
	return advice
}

func printAuditAdvice(w io.Writer, r *audit.Report) {
	printAuditSection(w, "What to do", auditAdvice(r))
}

func printAuditReport(w io.Writer, r *audit.Report) {
	if r.OK {
		fmt.Fprintf(w, "OK: %s\n", display.Text(auditSummary(r)))
	}
	for i, f := range r.Findings {
		if i == 0 {
			f.Detail += "; " + describeActivity(r)
		}
		printAuditFinding(w, f)
	}
	if r.OK && r.Disclosed != nil {
		fmt.Fprintf(w, "  %s\n", display.Text(r.Disclosed.Text))
	}
	printAuditSection(w, "Checked", auditChecked(r))
	printAuditSection(w, "Not checked", auditNotChecked(r))
	printAuditSection(w, "Notes", r.Notes)
	printAuditAdvice(w, r)
}

// auditSummary says what a report that is OK proves. It may hold a stranger's text.
func auditSummary(r *audit.Report) string {
	text := fmt.Sprintf("as of %s: %s as anchored, %s unanchored", display.Time(r.AsOf), display.Count(r.Anchored, "record"), display.Number(r.Unanchored))
	switch {
	case r.Disclosed != nil:
		text = fmt.Sprintf("this is record %d of the %s anchored as of %s", r.Disclosed.Number, display.Number(r.Anchored), display.Time(r.AsOf))
	case r.Unanchored == 0:
		text = "complete " + text
	}
	text += "; " + describeActivity(r)
	if r.AnchoredSince != nil && *r.AnchoredSince > 0 {
		text += fmt.Sprintf("; %s more anchored since", display.Number(*r.AnchoredSince))
		// Otherwise a reader would take the unanchored records for those.
		if r.Unanchored > 0 {
			text += fmt.Sprintf(", of which the pack is shown to hold %s", display.Number(r.MatchedSince))
		}
	}
	if r.Evidence != nil && r.Evidence.NamedBy != "" {
		text += fmt.Sprintf("; the file is %s, as its owner chose", r.Evidence.File)
	}
	return text
}

// describeActivity says when the install was last heard from. Records made after that could be deleted unseen.
func describeActivity(r *audit.Report) string {
	when := "at an unknown time"
	if !r.LastStatement.IsZero() {
		when = "by " + display.Time(r.LastStatement)
	}
	switch {
	case r.AsOf.IsZero():
		return "the last statement is unknown"
	case r.Closed:
		return "closed " + when
	case r.Anchored > 0:
		return "last statement " + when
	case slices.ContainsFunc(r.Anchors, func(a audit.Anchor) bool { return a.Latest != nil }):
		return "the install has anchored nothing, and made its last statement " + when
	}
	return "the install has anchored nothing"
}

func auditChecked(r *audit.Report) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	add("The %s %s, with %s.", r.Evidence.Kind, r.Evidence.Path, display.Count(r.Records, "record"))
	if r.Evidence.File != "" {
		add("The records were read from %s, whose SHA-256 is %s.", r.Evidence.File, r.Evidence.FileSHA256)
	}
	if r.Evidence.NamedBy != "" {
		add("That file is the one that the owner's %s names. Make sure that it is the one that you mean.", r.Evidence.NamedBy)
	}
	for _, a := range r.Anchors {
		var names []string
		for _, c := range a.Cosigners {
			names = append(names, c.Name)
		}
		add("%s has %s of %.8s… as of %s, cosigned by %s.", a.Log, anchorHolds(a), a.Install, display.Time(a.AsOf), strings.Join(names, ", "))
	}
	for _, g := range fewerRanges(r.Ranges, 8) {
		add("%s existed by %s (index %d).", recordSpan(g.First, g.Last), display.Time(g.By), g.Index)
	}
	if r.MatchedSince > 0 {
		add("%s: as anchored since the pack was made.", recordSpan(r.Anchored+1, r.Anchored+r.MatchedSince))
	}
	if r.LongestLag != nil {
		add("The longest lag is %s.", describeLag(r.LongestLag))
	}
	if r.Evidence.SHA256 != r.Evidence.FileSHA256 {
		add("Evidence SHA-256 %s", r.Evidence.SHA256)
	}
	add("Policy SHA-256 %s", r.PolicySHA256)
	return lines
}

func auditNotChecked(r *audit.Report) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	disclosure := r.Evidence.Kind == "disclosure"
	if last := min(r.Records, r.Anchored); !disclosure && r.Matched < last {
		add("%s: no anchor that matches shows them unchanged.", recordSpan(r.Matched+1, last))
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
	switch {
	case r.Offline:
		add("What has been anchored since: the log was not asked.")
	case r.AnchoredSince == nil && (disclosure || r.Evidence.Kind == "pack"):
		add("What has been anchored since: the log did not say.")
	case r.AnchoredSince != nil && *r.AnchoredSince > r.MatchedSince:
		add("%s anchored since the %s was made.", display.Count(*r.AnchoredSince-r.MatchedSince, "record"), r.Evidence.Kind)
	}
	if disclosure {
		add("Any other record.")
	} else if !r.Evidence.LinksChecked && r.Records > 0 {
		add("Links between records: this was read as a plain log.")
	}
	return append(lines, auditNeverChecked)
}

const auditNeverChecked = "That records are true, that the recorder saw everything, or changes made before anchoring."

func anchorHolds(a audit.Anchor) string {
	switch {
	case a.Latest == nil:
		return "no statement"
	case a.Latest.Closed:
		return "a closed series of " + display.Count(a.Latest.Records, "record")
	}
	return display.Count(a.Latest.Records, "record")
}

// fewerRanges joins neighbours, which is sound: the later one's statement covers both.
func fewerRanges(ranges []audit.Range, most int) (joined []audit.Range) {
	for run := range slices.Chunk(ranges, max(1, (len(ranges)+most-1)/most)) {
		last := run[len(run)-1]
		last.First = run[0].First
		joined = append(joined, last)
	}
	return joined
}

func recordSpan(first, last uint64) string {
	if first == last {
		return fmt.Sprintf("Record %d", first)
	}
	return fmt.Sprintf("Records %d to %d", first, last)
}

func describeLag(lag *audit.Lag) string {
	text := fmt.Sprintf("%s, for record %d", formatSeconds(math.Ceil(lag.Seconds)), lag.Record)
	if !lag.Exact {
		return "at most " + text
	}
	return text
}

func formatSeconds(seconds float64) string {
	const day = 24 * 60 * 60
	if seconds >= 3*day {
		return fmt.Sprintf("%.1f days", seconds/day)
	}
	return (time.Duration(seconds) * time.Second).String()
}
