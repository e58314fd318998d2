package report

import (
	"fmt"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
)

// This file puts a report into words for a reader who is no engineer. A page's first
// sentence uses none of our terms, and so says "registered" for "anchored".

const (
	stepFile        = "File this report with the evidence and the policy."
	stepAskForOlder = "If the records from before the period matter, ask for those too, and have the audit repeated with an earlier start."
)

// openingSentences say what a report comes to.
func openingSentences(r *audit.Report) string {
	switch {
	case r.Reason.Wrong():
		return explainIn(r, r.Findings[0]).meaning
	case !r.OK:
		return explainIn(r, r.Findings[0]).meaning + " This accuses nobody."
	case r.Selection != nil:
		return "The " + display.Count(r.Records, "record") + " shown below have not been changed since they were registered. " +
			"Their owner chose them, and the selection is not proved complete. No other record was checked."
	case r.Disclosed != nil:
		return "The one record shown below has not been changed since it was registered. No other record was checked."
	}
	var text string
	proved := r.Anchored + r.MatchedSince
	switch {
	case r.Omitted > 0:
		text = openingOfPeriod(proved-r.Omitted, r.Omitted)
	case proved == 0:
		text = "This machine had registered no records, and none was handed over."
	case proved == 1:
		text = "The one record that this machine had registered is here, and has not been changed since."
	default:
		text = fmt.Sprintf("The %s records that this machine had registered are all here, and have not been changed since.",
			display.Number(proved))
	}
	if unprovedTail(r) > 0 {
		text += fmt.Sprintf(" Nothing vouches for the %s after that.", display.Count(unprovedTail(r), "record"))
	}
	if missingSince(r) > 0 {
		text += fmt.Sprintf(" It has since registered %s that could not be checked in this copy.", display.Count(missingSince(r), "more record"))
	}
	return text
}

// provedRecords says which records of a chain that failed can still be relied on. It is empty if that is not known.
func provedRecords(r *audit.Report) string {
	if !r.Reason.Wrong() || r.Evidence == nil || isDisclosure(r.Evidence) || r.AsOf.IsZero() || r.Records == 0 {
		return ""
	}
	proved := r.Matched + r.MatchedSince
	omitted := omittedUpTo(r, proved)
	if proved == omitted {
		return "No record that was handed over is proved unchanged."
	}
	text := recordSpan(1, proved) + ": proved unchanged"
	if omitted > 0 {
		text += fmt.Sprintf(", apart from %s not shown", display.Count(omitted, "record"))
	}
	if proved < r.Records {
		return fmt.Sprintf("%s. %s: not proved.", text, recordSpan(proved+1, r.Records))
	}
	return text + "."
}

// unprovedTail is how many records at the end of the evidence no anchor is known to cover.
func unprovedTail(r *audit.Report) uint64 { return r.Unanchored - min(r.Unanchored, r.MatchedSince) }

// missingSince is how many records were anchored after a pack was made, and are not shown to be in it.
func missingSince(r *audit.Report) uint64 {
	if r.AnchoredSince == nil {
		return 0
	}
	return *r.AnchoredSince - min(*r.AnchoredSince, r.MatchedSince)
}

// nextSteps is never empty. The findings' own advice, which names flags and commands, comes on top.
func nextSteps(r *audit.Report) []string {
	var steps []string
	for _, f := range r.Findings {
		step := explainIn(r, f).step
		if !slices.Contains(steps, step) {
			steps = append(steps, step)
		}
	}
	if r.Evidence != nil && r.Evidence.NamedBy != "" {
		steps = append(steps, "Confirm that the file that was read is the one that you meant to audit, since its owner chose it.")
	}
	switch {
	case !r.OK:
		return steps
	case r.Disclosed != nil || r.Selection != nil:
		return append(steps, "If the other records matter, ask the owner for a pack.", stepFile)
	}
	if r.Omitted > 0 {
		steps = append(steps, stepAskForOlder)
	}
	if unprovedTail(r) > 0 {
		steps = append(steps, "Do not rely on the unanchored records yet. "+
			"If they matter, ask the owner to anchor them, and have the audit repeated.")
	}
	if missingSince(r) > 0 {
		steps = append(steps, "If the records that were anchored since matter, ask the owner for a new pack.")
	}
	if r.Closed {
		steps = append(steps, "If the machine was still at work after it closed its series, ask the owner for its newer id and records.")
	} else {
		steps = append(steps, "If the machine was at work after its last statement, ask the owner for the records of that time.")
	}
	return append(steps, stepFile)
}
