package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

// This file puts the audit of an anchored fleet into words for a reader who is no engineer.
// As in words.go, the opening sentences use none of our terms: the roster is "the list of machines".

const (
	accusesNobody       = "This accuses nobody."
	stepAskForRoster    = "Keep the roster's file exactly as it is, and ask the organisation for the whole roster and an explanation."
	stepAskAboutLoss    = "Read each exception, and ask for other evidence that its reason is true."
	stepLeaveUnanchored = "Do not rely on the unanchored records yet. If they matter, have them anchored, and have the audit repeated."
)

// rosterExplanations are for the findings about a fleet's own chain, which must not be put as if they were about a machine.
var rosterExplanations = map[audit.Reason]explanation{
	audit.Erased:    {"The organisation registered a list of its machines, but the list that was handed over is empty.", stepAskForRoster},
	audit.Truncated: {"Part of the list of machines that the organisation registered is missing from what was handed over.", stepAskForRoster},
	audit.Rewritten: {"The list of machines that was handed over differs from the one that the organisation registered.", stepAskForRoster},
	audit.BadProof:  {"A proof that came with the list of machines is false.", stepAskForRoster},
	audit.NeverAnchored: {
		"No list of machines is registered under the name that was given.",
		"Confirm the fleet's id and the policy with whoever gave them to you. If both are right, ask why the roster was never anchored.",
	},
	audit.Stale: {
		"The list of machines that was handed over is too old to show that no machine is missing from it.",
		"Ask the organisation for a new pack of its roster, and have the audit repeated. Until then, treat the question as open.",
	},
	audit.Untrusted: {
		"The list of machines could not be confirmed, because something that it needs is missing, or does not fit what the auditor gave.",
		"Confirm the fleet's id and the policy with whoever gave them to you, and have the audit repeated.",
	},
	audit.Unreachable: {
		"The list of machines could not be confirmed, because the service that registers it did not answer.",
		explanations[audit.Unreachable].step,
	},
	audit.Declared: {
		"The organisation disowns some additions to its earlier list of machines, and has not shown them. They could name other machines.",
		"Ask the organisation for those entries, and for other evidence that its earlier key was stolen.",
	},
}

// explainOther explains a finding that is about no machine.
func (f FleetAudit) explainOther(finding audit.Finding) explanation {
	switch {
	case !f.RosterProved || finding.Reason == audit.Declared:
		plain, known := rosterExplanations[finding.Reason]
		if !known && finding.Reason.Wrong() {
			return explanation{"The check found something wrong with the list of machines.", stepAskForRoster}
		}
		if !known {
			return rosterExplanations[audit.Untrusted]
		}
		return plain
	case finding.Reason == fleet.NoVerdict:
		return explanation{"A file that was handed over could not be read.", "Ask for that file again, and have the audit repeated."}
	case len(f.Machines) == 0 && f.Only != "":
		return explanation{
			"What was handed over does not come from the machine that was asked for.",
			"Check the machine's name. If it is right, ask for that machine's records.",
		}
	}
	return explanation{
		"A file that was handed over comes from no machine on the organisation's list, so it was not checked.",
		"Ask whose file that is. If it is from one of the organisation's machines, ask why that was never enrolled.",
	}
}

// explainOfMachine has words of their own for what a machine's "declared" can be about. Only a gap and a loss name records.
func explainOfMachine(m *fleet.Machine, finding audit.Finding) explanation {
	plain, isAboutGap := explainAmongGaps(finding, gapsOf(m))
	switch {
	case isAboutGap:
		return plain
	case finding.Reason == audit.Declared && finding.Last > 0:
		return explanation{
			"The organisation says that some of this machine's records were lost. Nothing shows that it said so before it knew of the audit.",
			"Compare the time of the exception with when the audit or the dispute was announced, and ask for other evidence of the loss.",
		}
	case fleet.IsLateEnrolment(finding):
		return explanation{
			"Nothing shows that this machine was on the organisation's list before the audit was announced, and its records may be older. " +
				"It could have kept two sets of records, and have listed the one that suits it.",
			"Ask why the machine was enrolled so late, and whether it has had another id.",
		}
	}
	return explainFinding(finding)
}

// opening returns the sentences that say what the report comes to. There is at least one.
func (f FleetAudit) opening() []string {
	var others []string
	for _, finding := range f.otherFindings() {
		others = appendOnce(others, f.explainOther(finding).meaning)
	}
	switch {
	case len(f.Machines) > 0 && f.Only != "":
		return f.openingOfOne(others)
	case len(f.Machines) > 0:
		return f.openingOfMachines(others)
	case f.OK:
		return []string{"Nothing was audited: the organisation's list has no machine on it."}
	case f.Reason.Wrong():
		return slices.Insert(others, 1, "No machine was checked.")
	}
	return slices.Insert(others, 1, "No machine was checked.", accusesNobody)
}

// openingOfOne is for the audit of a single machine. The sentences about other findings come before good news.
func (f FleetAudit) openingOfOne(others []string) []string {
	m := f.Machines[0]
	sentences := append([]string{machineOpening(m)}, others...)
	if m.OK {
		sentences = append(others, machineOpening(m))
	}
	if f.isPartial() {
		sentences = append(sentences, fmt.Sprintf("This is the only one of %s that was checked.", display.Count(f.Enrolled, "machine")))
	}
	return sentences
}

// openingOfMachines puts the sentences about other findings before the good news.
func (f FleetAudit) openingOfMachines(others []string) (sentences []string) {
	t := tallyOf(f.Machines)
	say := func(n uint64, format string) {
		which := fmt.Sprintf("%s of %s", display.Number(n), display.Count(len(f.Machines), "machine"))
		if n > 0 {
			sentences = append(sentences, fmt.Sprintf(format, which))
		}
	}
	if f.verdict() == verdictNotAudited && f.Omitted > 0 {
		sentences = append(sentences, "Nothing was audited: none of the registered records is shown.")
	} else if f.verdict() == verdictNotAudited {
		sentences = append(sentences, "Nothing was audited: there was no registered record to check.")
	}
	say(t.failed, "The check found a problem with %s.")
	var withheld, whole, excepted, ofPeriod, idle uint64
	var exceptions []*fleet.Exception
	for _, m := range f.Machines {
		switch {
		case m.Reason == audit.Withheld:
			withheld++
		case m.OK && len(m.Exceptions) > 0:
			excepted++
			exceptions = append(exceptions, m.Exceptions...)
		case m.OK && m.Omitted > 0:
			ofPeriod++
		case m.OK && isIdle(m):
			idle++
		case m.OK:
			whole++
		}
	}
	say(withheld, "Records that were registered by %s were not handed over.")
	say(t.open, "For %s, the check could not settle the question, which accuses nobody.")
	sentences = append(sentences, others...)
	say(excepted, "For %s, the organisation had declared records "+declaredAs(exceptions)+"; what could still be checked is unchanged.")
	say(ofPeriod, "For %s, whatever had been registered in the period is there, and unchanged; older records are not shown.")
	say(whole, "For %s, the records that had been registered are all there, and unchanged.")
	say(idle, "No record had been registered by %s, so nothing is known of what was done there.")
	return append(sentences, unprovedSentences(f.Unanchored, t.later)...)
}

// unprovedSentences speak of the records that follow the last anchor, and of those that were anchored after a pack was made.
func unprovedSentences(unanchored, later uint64) (sentences []string) {
	if unanchored > 0 {
		sentences = append(sentences, fmt.Sprintf("Nothing vouches for %s not yet registered.", display.Count(unanchored, "record")))
	}
	if later > 0 {
		sentences = append(sentences, fmt.Sprintf("%s registered since could not be checked.", display.Count(later, "record")))
	}
	return sentences
}

// steps is never empty. The findings' own advice, which names flags and commands, comes on top.
func (f FleetAudit) steps() (steps []string) {
	t := tallyOf(f.Machines)
	add := func(applies bool, step string) {
		if applies {
			steps = appendOnce(steps, step)
		}
	}
	add(t.failed > 0, "Start with what failed. Keep its evidence exactly as it is, and take the step given for it.")
	for _, finding := range f.otherFindings() {
		add(true, f.explainOther(finding).step)
	}
	add(t.open > 0, "Treat what is not established as open, take the step given for it, and have the audit repeated.")
	add(f.RosterProved && f.Enrolled == 0, "Confirm the fleet's id. If it is right, ask the organisation why it has enrolled no machine.")
	add(f.Exceptions > 0, stepAskAboutLoss)
	add(f.Omitted > 0 && !f.Since.IsZero(), stepAskForOlder)
	add(f.Unanchored > 0, stepLeaveUnanchored)
	add(t.later > 0, "If the records that were anchored since matter, ask for new packs.")
	add(t.idle > 0, "If a machine that has anchored nothing was at work, ask where its records are.")
	add(t.passed > t.idle, "For what passed, compare the time of its last anchor with when the machine was last at work.")
	add(len(f.Machines) > 0 && !f.isPartial(), "Compare the roster with a list of machines from another source, such as an inventory.")
	return append(steps, stepFile)
}

func machineOpening(m *fleet.Machine) string {
	switch {
	case m.Reason.Wrong():
		return explainOfMachine(m, m.Findings[0]).meaning
	case !m.OK:
		return explainOfMachine(m, m.Findings[0]).meaning + " " + accusesNobody
	}
	var sentences []string
	switch {
	case len(m.Exceptions) > 0:
		const format = "The organisation had declared some of this machine's records %s, and those could not be checked. Proved unchanged: %s."
		sentences = append(sentences, fmt.Sprintf(format, declaredAs(m.Exceptions), display.Count(m.Proved, "record")))
		if m.Omitted > 0 {
			sentences = append(sentences, fmt.Sprintf("Not shown: %s.", display.Count(m.Omitted, "record")))
		}
	case m.Omitted > 0:
		sentences = append(sentences, openingOfPeriod(m.Proved, m.Omitted))
	case isIdle(m):
		sentences = append(sentences, "This machine had registered no records, so there was nothing to check.")
	default:
		sentences = append(sentences, fmt.Sprintf("What this machine had registered, %s, is here and has not been changed since.",
			display.Count(m.Proved, "record")))
	}
	later := tallyOf([]*fleet.Machine{m}).later
	return strings.Join(append(sentences, unprovedSentences(m.Unanchored, later)...), " ")
}

// machineSteps is never empty.
func machineSteps(m *fleet.Machine) (steps []string) {
	for _, finding := range m.Findings {
		steps = appendOnce(steps, explainOfMachine(m, finding).step)
	}
	if !m.OK {
		return steps
	}
	if len(m.Exceptions) > 0 {
		steps = append(steps, stepAskAboutLoss)
	}
	if m.Unanchored > 0 {
		steps = append(steps, stepLeaveUnanchored)
	}
	if isIdle(m) {
		return append(steps, "If the machine was at work, ask where its records are.")
	}
	return append(steps, "If the machine was at work after its last anchor, ask for the records of that time.")
}

func appendOnce(texts []string, text string) []string {
	if slices.Contains(texts, text) {
		return texts
	}
	return append(texts, text)
}
