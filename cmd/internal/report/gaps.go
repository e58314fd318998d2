package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
)

// This file describes the records that evidence does not show (section 10.6 of the specification), once for all forms of report.

// These are the most gaps that are listed one by one in a chain's text, and on its page. The others are summed up.
const maxGapsInText, maxGapsOnPage = 20, 100

// A listedGap is a gap in words, or several gaps with one ruling.
type listedGap struct {
	Records, Anchored string
	// Ruling says in a word or two whether the gap is excused, and Why gives the ground.
	Ruling, Why string
	// Quote is the start of the reason that the gap's exception gives, which is a stranger's text.
	Quote string
	Tone  string
}

func (g listedGap) fact() pageFact {
	text := g.Records
	if g.Anchored != unknownValue {
		text += ", anchored by " + g.Anchored
	}
	return pageFact{Name: "Gap", Text: fmt.Sprintf("%s. %s: %s", text, g.Ruling, g.Why), Quote: g.Quote}
}

func gapFacts(gaps []audit.Gap, most int) (facts []pageFact) {
	for _, g := range listGaps(gaps, most) {
		facts = append(facts, g.fact())
	}
	return facts
}

// gapLines is gapFacts for a place that has a title of its own.
func gapLines(gaps []audit.Gap, most int) (lines []string) {
	for _, fact := range gapFacts(gaps, most) {
		lines = append(lines, fact.value())
	}
	return lines
}

// listGaps describes gaps in order. Of too many it takes the gravest, and sums up the others by their ruling.
func listGaps(gaps []audit.Gap, most int) (listed []listedGap) {
	byGravity := slices.SortedStableFunc(slices.Values(gaps), compareRulings)
	chosen := byGravity[:min(len(gaps), most)]
	rest := byGravity[len(chosen):]
	slices.SortStableFunc(chosen, func(a, b audit.Gap) int { return cmp.Compare(a.First, b.First) })
	for _, g := range chosen {
		listed = append(listed, describeGap(g))
	}
	for len(rest) > 0 {
		alike := slices.IndexFunc(rest, func(g audit.Gap) bool { return compareRulings(g, rest[0]) != 0 })
		if alike < 0 {
			alike = len(rest)
		}
		listed = append(listed, sumUpGaps(rest[:alike]))
		rest = rest[alike:]
	}
	return listed
}

// compareRulings puts the gaps with a finding first, and erasures last, since only those can be excused in great numbers.
func compareRulings(a, b audit.Gap) int {
	switch {
	case a.Reason == b.Reason:
		return cmp.Compare(b.Excuse, a.Excuse)
	case a.Reason == "":
		return 1
	case b.Reason == "":
		return -1
	}
	return a.Reason.Compare(b.Reason)
}

func describeGap(g audit.Gap) listedGap {
	listed := ruleOn(g)
	listed.Records = recordSpan(g.First, g.Last)
	listed.Anchored = timeOrUnknown(g.By)
	if g.Exception != nil {
		listed.Why += fmt.Sprintf(". That was declared by %s, for the reason", timeOrUnknown(g.Exception.Declared))
		listed.Quote = startOf(g.Exception.Reason)
	} else {
		listed.Why += "."
	}
	return listed
}

// startOf shortens a reason, which many gaps may repeat. The list of exceptions has all of it.
func startOf(reason string) string {
	const width = 80
	letters := []rune(reason)
	if len(letters) <= width {
		return reason
	}
	return string(letters[:width]) + "…"
}

// sumUpGaps describes gaps that have the same ruling, and are in order.
func sumUpGaps(gaps []audit.Gap) listedGap {
	first, last := gaps[0], gaps[len(gaps)-1]
	if len(gaps) == 1 {
		return describeGap(first)
	}
	listed := ruleOn(first)
	listed.Records = fmt.Sprintf("%s with %s in all, among records %d to %d",
		display.Count(len(gaps), "more gap"), display.Count(recordsIn(gaps), "record"), first.First, last.Last)
	listed.Anchored = timeOrUnknown(last.By)
	listed.Why += ". The JSON report lists each."
	return listed
}

// isExcused is false for a gap that was not judged.
func isExcused(g audit.Gap) bool { return g.Excuse != "" && g.Reason == "" }

// ruleOn fills in whether a gap is excused, and why.
func ruleOn(g audit.Gap) listedGap {
	ruling := listedGap{Ruling: "Excused", Tone: "ok"}
	if !isExcused(g) {
		ruling = listedGap{Ruling: fmt.Sprintf("Not excused (%s)", g.Reason), Tone: "open"}
	}
	gone := "erased"
	if g.Excuse == audit.ExcuseRetention {
		gone = "expired"
	}
	switch {
	case g.Excuse == audit.ExcusePeriod:
		ruling.Why = "from before the period"
	case isExcused(g):
		ruling.Why = gone + " under an exception from before the audit was announced"
	case g.Reason == audit.Declared:
		ruling.Why = gone + " under an exception that is not shown to be from before the audit was announced"
	case g.Reason == audit.Partial:
		ruling.Why = "the pack was made for a shorter period than this audit asks about"
	case g.Reason == audit.Withheld:
		ruling.Why = "neither a period nor an exception accounts for it"
		ruling.Tone = "failed"
	case g.Reason != "":
		ruling.Why = "there may be an excuse, but it could not be checked"
	default:
		ruling.Ruling = "Not judged"
		ruling.Why = "the audit's other findings have to be settled first"
	}
	return ruling
}

func recordsIn(gaps []audit.Gap) (records uint64) {
	for _, g := range gaps {
		records += g.Last - g.First + 1
	}
	return records
}

// omittedUpTo returns how many of the records from 1 to last are in gaps.
func omittedUpTo(r *audit.Report, last uint64) (omitted uint64) {
	for _, g := range r.Gaps {
		if g.First <= last {
			omitted += min(g.Last, last) - g.First + 1
		}
	}
	return omitted
}

// shownRecords is how many records the evidence really has. Report.Records counts those in gaps too.
func shownRecords(r *audit.Report) uint64 { return r.Records - r.Omitted }

// forPeriod follows a time in a first line. It is empty if the auditor named no period.
func forPeriod(since time.Time) string {
	if since.IsZero() {
		return ""
	}
	return ", for the period from " + display.Time(since)
}

// scopeAndActivity follows the finding of a report that is not OK, which has no summary to name its gaps and its period.
func scopeAndActivity(r *audit.Report) string {
	if r.Omitted == 0 && r.Since.IsZero() || r.Evidence == nil {
		return Activity(r)
	}
	return fmt.Sprintf("%s shown, %s not shown%s; %s",
		display.Count(shownRecords(r), "record"), display.Number(r.Omitted), forPeriod(r.Since), Activity(r))
}

// gapLimits are for a page's heading.
func gapLimits(omitted uint64, since time.Time) (limits []string) {
	if !since.IsZero() {
		limits = append(limits, "period from "+display.Time(since))
	}
	if omitted > 0 {
		limits = append(limits, display.Count(omitted, "record")+" not shown")
	}
	return limits
}

func inBrackets(limits []string) string {
	if len(limits) == 0 {
		return ""
	}
	return " (" + strings.Join(limits, "; ") + ")"
}

// notProvedOfGaps lists what gaps and a period take out of a verdict.
func notProvedOfGaps(omitted uint64, since time.Time) (lines []string) {
	if omitted > 0 {
		lines = append(lines, fmt.Sprintf("What is in the %s not shown, or whether a copy still exists.", display.Count(omitted, "record")))
	}
	if !since.IsZero() {
		lines = append(lines, fmt.Sprintf("Lag and silence before the period, which starts at %s.", display.Time(since)))
	}
	return lines
}

// openingOfPeriod is for records that pass, and of which some from before the period are not shown.
func openingOfPeriod(shown, omitted uint64) string {
	older := fmt.Sprintf("Not shown, and so not checked: %s from before the period.", display.Count(omitted, "record"))
	if shown == 0 {
		return "This machine had registered no records in the period that was asked about. " + older
	}
	return fmt.Sprintf("Whatever this machine had registered in the period that was asked about is here, and has not been changed since. "+
		"Shown: %s. %s", display.Count(shown, "record"), older)
}

// explainAmongGaps has words of their own for a finding that is about one of these gaps.
func explainAmongGaps(f audit.Finding, gaps []audit.Gap) (plain explanation, isAboutGap bool) {
	i := slices.IndexFunc(gaps, func(g audit.Gap) bool { return g.Reason == f.Reason && g.First == f.First })
	switch {
	case i < 0:
		return explanation{}, false
	case f.Reason == audit.Withheld:
		return explanation{
			"Some of the records that were registered have been left out of what was handed over, and nothing excuses that.",
			"Keep the evidence exactly as it is, and ask its owner for the records that were left out. If they are gone, ask when and why.",
		}, true
	case f.Reason == audit.Declared:
		said := map[string]string{audit.ExcuseErasure: "were erased", audit.ExcuseRetention: "have expired"}[gaps[i].Excuse]
		return explanation{
			fmt.Sprintf("The organisation says that some of this machine's records %s. "+
				"Nothing shows that it said so before it knew of the audit.", said),
			"Compare the time of the exception with when the audit or the dispute was announced, and ask for other evidence of its reason.",
		}, true
	case f.Reason == audit.Partial:
		return explainReason(f.Reason), true
	}
	return explanation{
		"Some of the records that were registered have been left out, and the check could not tell whether that is excused.",
		explanations[audit.Untrusted].step,
	}, true
}

// explainIn explains one of a report's findings.
func explainIn(r *audit.Report, f audit.Finding) explanation {
	plain, isAboutGap := explainAmongGaps(f, r.Gaps)
	if isAboutGap {
		return plain
	}
	return explainFinding(f)
}
