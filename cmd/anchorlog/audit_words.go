package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
)

// This file puts a report into words for a reader who is no engineer. A page's first
// sentence uses none of our terms, and so says "registered" for "anchored".

// unknownValue stands where an audit could not find something out. A 0 there would be a claim.
const unknownValue = "unknown"

const (
	stepAskOwner  = "Keep the evidence exactly as it is, and ask its owner for the original records and an explanation."
	stepFile      = "File this report with the evidence and the policy."
	adviceAddPath = `Ask the owner for the output of "anchorlog pack", add its path to this line of the roster, and audit again.`
)

// A plainReason says what a reason means, and what the reader does next. It claims no more than every finding with that reason shows.
type plainReason struct{ meaning, step string }

var plainReasons = map[audit.Reason]plainReason{
	audit.Erased:    {"Records were registered, but none of them is in what was handed over.", stepAskOwner},
	audit.Truncated: {"Some of the records that were registered are missing from what was handed over.", stepAskOwner},
	audit.Rewritten: {"What was handed over differs from the records that were registered.", stepAskOwner},
	audit.NeverAnchored: {
		"No record is registered under the name that was given, so nothing shows whether any was changed.",
		"Confirm the id and the policy with whoever gave them to you. If both are right, ask the owner why nothing was anchored.",
	},
	audit.BadProof: {
		"A proof in the file that was handed over is false.",
		"Keep this file exactly as it is, and ask its owner for a new one and an explanation.",
	},
	audit.BrokenLink: {
		"At least one record does not follow from the one before it.",
		"Ask the owner what happened at the broken link.",
	},
	audit.AfterClose: {
		"More records were added after the machine had declared its records finished.",
		"Do not rely on the added records. Ask the owner who wrote them, and whether the machine has a newer id.",
	},
	audit.Late: {
		"At least one record was not registered within the time that this audit allows.",
		"Ask the owner what caused the delay, and look for other support for the records concerned.",
	},
	audit.Unanchored: {
		"The last records are not registered, and this audit requires that all are.",
		"Do not rely on the last records yet. Ask the owner to anchor them, and have the audit repeated.",
	},
	audit.Silent: {
		"The machine gave no sign of life for longer than this audit allows.",
		"Ask the owner what the machine did in that time, and look for other evidence of it.",
	},
	audit.Stale: {
		"The information at hand is too old to show that no records are missing.",
		"Have the audit repeated with newer evidence, or later. Until then, treat the question as open.",
	},
	audit.Untrusted: {
		"The check could not be finished, because something that it needs is missing or could not be confirmed.",
		"Pass this report to whoever ran the audit, and have it repeated. Until then, treat the question as open.",
	},
	audit.Unreachable: {
		"The check could not be finished, because the service that registers the records did not answer.",
		"Have the audit repeated later. Until then, treat the question as open.",
	},
	notAudited: {
		"No records were supplied, so none was checked.",
		"Get this machine's records from its owner, and have the audit repeated with them.",
	},
	auditError: {
		"The records could not be read, so none was checked.",
		"Get a readable copy of this machine's records, and have the audit repeated.",
	},
}

func plainly(reason audit.Reason) plainReason {
	plain, known := plainReasons[reason]
	switch {
	case known:
		return plain
	case reason.Wrong():
		return plainReason{"The check found something wrong with the records.", stepAskOwner}
	}
	return plainReasons[audit.Untrusted]
}

// A wrong id and a wrong policy share the reason "untrusted", and only the finding's advice tells them apart.
var plainMixUps = []struct {
	advicePrefix string
	plainReason
}{
	{"Check the id", plainReason{
		"The file that was handed over is about another id than the one that was asked for, so the check could not be finished.",
		"Compare the id below with your own note of it. If it is right, ask the owner for that machine's records.",
	}},
	{"The id fits", plainReason{
		"The file is about the right id, but lacks signatures that this audit was told to require, so the check could not be finished.",
		"Confirm the policy with whoever gave it to you, and have the audit repeated. Never take a policy from the owner of the records.",
	}},
	{"Check that the policy", plainReason{
		"The service that registers the records gave an answer that this audit could not confirm, so the check could not be finished.",
		"Confirm the policy with whoever gave it to you, and have the audit repeated. If the policy is right, tell whoever runs the log.",
	}},
}

// explain is plainly for one finding, which may say more than its reason.
func explain(f audit.Finding) plainReason {
	for _, mixUp := range plainMixUps {
		if f.Reason == audit.Untrusted && strings.HasPrefix(f.Advice, mixUp.advicePrefix) {
			return mixUp.plainReason
		}
	}
	return plainly(f.Reason)
}

// openingSentences say what a report comes to.
func openingSentences(r *audit.Report) string {
	switch {
	case r.Reason.Wrong():
		return explain(r.Findings[0]).meaning
	case !r.OK:
		return explain(r.Findings[0]).meaning + " This accuses nobody."
	case r.Disclosed != nil:
		return "The one record shown below has not been changed since it was registered. No other record was checked."
	}
	var text string
	proved := r.Anchored + r.MatchedSince
	switch proved {
	case 0:
		text = "This machine had registered no records, and none was handed over."
	case 1:
		text = "The one record that this machine had registered is here, and has not been changed since."
	default:
		text = fmt.Sprintf("The %s records that this machine had registered are all here, and have not been changed since.", display.Number(proved))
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
	if !r.Reason.Wrong() || r.Evidence == nil || r.Evidence.Kind == "disclosure" || r.AsOf.IsZero() || r.Records == 0 {
		return ""
	}
	proved := r.Matched + r.MatchedSince
	switch {
	case proved == 0:
		return "No record that was handed over is proved unchanged."
	case proved < r.Records:
		return fmt.Sprintf("%s: proved unchanged. %s: not proved.", recordSpan(1, proved), recordSpan(proved+1, r.Records))
	}
	return recordSpan(1, proved) + ": proved unchanged."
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
		step := explain(f).step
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
	case r.Disclosed != nil:
		return append(steps, "If the other records matter, ask the owner for a pack.", stepFile)
	}
	if unprovedTail(r) > 0 {
		steps = append(steps, "Do not rely on the unanchored records yet. If they matter, ask the owner to anchor them, and have the audit repeated.")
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

func (row *fleetRow) meaning() string {
	if row.outcome() == rowOnlyLookedUp {
		return plainly(notAudited).meaning
	}
	return openingSentences(row.Report)
}

func (row *fleetRow) nextSteps() []string {
	if row.OK && !row.Audited {
		return []string{plainly(notAudited).step}
	}
	// A fleet's report is filed once, and not for each row.
	return slices.DeleteFunc(nextSteps(row.Report), func(step string) bool { return step == stepFile })
}

// openingSentences say what a fleet's report comes to. A row is a "set of records", since a machine may have several.
func (f *fleet) openingSentences() []string {
	rows := f.tally()
	var sentences []string
	say := func(n int, format string) {
		if n > 0 {
			sentences = append(sentences, fmt.Sprintf(format, display.Number(n)+" of "+display.Number(len(f.Rows))))
		}
	}
	if f.Audited == 0 {
		sentences = append(sentences, "Nothing was audited: no records were read.")
	}
	say(rows[rowFailed], "The check found a problem with %s sets of records.")
	say(rows[rowNotEstablished], "For %s sets of records, the check could not be finished, which accuses nobody.")
	say(rows[rowOnlyLookedUp], "Nothing was handed over for %s sets of records, so those were not checked.")
	say(rows[rowPassed], "In %s sets of records, what had been registered is there and unchanged.")
	tails, overtaken := 0, 0
	for _, row := range f.Rows {
		if row.outcome() != rowPassed {
			continue
		}
		if unprovedTail(row.Report) > 0 {
			tails++
		}
		if missingSince(row.Report) > 0 {
			overtaken++
		}
	}
	if tails > 0 {
		sentences = append(sentences, fmt.Sprintf("In %s of those that passed, nothing vouches for the last records yet.", display.Number(tails)))
	}
	if overtaken > 0 {
		sentences = append(sentences, fmt.Sprintf("For %s of those that passed, later records exist that could not be checked.", display.Number(overtaken)))
	}
	return sentences
}

func (f *fleet) nextSteps() []string {
	rows := f.tally()
	var steps []string
	if rows[rowFailed] > 0 {
		steps = append(steps, "Start with what failed. Keep its evidence exactly as it is, and take the step given for it.")
	}
	if rows[rowNotEstablished] > 0 {
		steps = append(steps, "Treat what is not established as open, take the step given for it, and have the audit repeated.")
	}
	if rows[rowOnlyLookedUp] > 0 {
		steps = append(steps, "For what was only looked up, ask the owner for a pack, and add its path to the roster.")
	}
	if rows[rowPassed] > 0 {
		steps = append(steps, "For what passed, compare the time of its last statement with when the machine was last at work.")
	}
	return append(steps, "Check that the roster lists every machine, and file this report with it, the evidence and the policy.")
}

// recordCounts are a report's numbers, each written out or unknown.
type recordCounts struct{ Records, Anchored, Matched, Unanchored string }

func countsOf(r *audit.Report, format func(uint64) string) recordCounts {
	counts := recordCounts{unknownValue, unknownValue, unknownValue, unknownValue}
	// Without an as-of time a lookup is missing, and that log may hold more than the others.
	read, lookedUp := r.Evidence != nil, !r.AsOf.IsZero()
	if read {
		counts.Records = format(r.Records)
	}
	if lookedUp {
		counts.Anchored = format(r.Anchored)
	}
	if read && lookedUp {
		counts.Matched, counts.Unanchored = format(r.Matched), format(r.Unanchored)
	}
	return counts
}

func (c recordCounts) String() string {
	text := fmt.Sprintf("In the evidence: %s. Anchored: %s. Proved unchanged: %s.", c.Records, c.Anchored, c.Matched)
	// In a chain that is not as anchored, any record that is not proved may be unanchored, so there is no count of those.
	if c.Matched != c.Anchored {
		return text
	}
	return fmt.Sprintf("%s Unanchored: %s.", text, c.Unanchored)
}

func hasStatement(r *audit.Report) bool {
	return slices.ContainsFunc(r.Anchors, func(a audit.Anchor) bool { return a.Latest != nil })
}

// isZipped reports whether the records were read from inside another file.
func isZipped(e *audit.Evidence) bool {
	return e.Kind == "pack" && e.SHA256 != "" && e.SHA256 != e.FileSHA256
}

// fileRead names the file that held the records.
func fileRead(e *audit.Evidence) string {
	if isZipped(e) {
		return e.File + " in " + e.Path
	}
	return e.File
}
