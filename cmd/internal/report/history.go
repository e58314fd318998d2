package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/display"
)

// This file describes a history, and what an audit owes to its earlier policies (section 11 of the specification).

const notProvedOfHistory = "That the history of policies says rightly where each policy stops and each log ended. The auditor supplied it."

// UnderPolicy follows a time or some witnesses. It names an earlier policy by its number, and is empty for 0, which is today's.
func UnderPolicy(number int) string {
	if number == 0 {
		return ""
	}
	return fmt.Sprintf(", under earlier policy %d", number)
}

// anchorInOneLine gives no as-of time for a log that has ended, since no witness vouches for that one.
func anchorInOneLine(a audit.Anchor) string {
	var names []string
	for _, c := range a.Cosigners {
		names = append(names, c.Name)
	}
	cosigners := strings.Join(names, ", ") + UnderPolicy(a.Policy)
	if a.Ended {
		return fmt.Sprintf("%s has ended, says the history of policies, with %s of %.8s…; its last word was cosigned at %s by %s.",
			a.Log, anchorHolds(a), a.Install, display.Time(witnessedTime(a)), cosigners)
	}
	return fmt.Sprintf("%s has %s of %.8s… as of %s, cosigned by %s.", a.Log, anchorHolds(a), a.Install, display.Time(a.AsOf), cosigners)
}

// PrintEndedLogs says which of a report's lookups are the last word of a log, for which the report's as-of time is only the history's.
func PrintEndedLogs(w io.Writer, r *audit.Report) {
	for _, a := range r.Anchors {
		if a.Ended {
			fmt.Fprintln(w, display.Text(anchorInOneLine(a)))
		}
	}
}

// witnessedTime is a lookup's as-of time or, if that is only the audit's own, the time of its last cosignature.
func witnessedTime(a audit.Anchor) time.Time {
	if !a.Ended || len(a.Cosigners) == 0 {
		return a.AsOf
	}
	return slices.MaxFunc(a.Cosigners, func(a, b audit.Cosigner) int { return a.Time.Compare(b.Time) }).Time
}

// earlierPolicyFacts name the earlier policies that gave a time or a lookup, which joined ranges could hide.
func earlierPolicyFacts(reports ...*audit.Report) []pageFact {
	used := map[int]bool{}
	for _, r := range reports {
		for _, span := range r.Ranges {
			used[span.Policy] = true
		}
		for _, a := range r.Anchors {
			used[a.Policy] = true
		}
	}
	delete(used, 0)
	var numbers []string
	for _, number := range slices.Sorted(maps.Keys(used)) {
		numbers = append(numbers, strconv.Itoa(number))
	}
	if len(numbers) == 0 {
		return nil
	}
	which := "policy " + numbers[0]
	if len(numbers) > 1 {
		which = "policies " + strings.Join(numbers, ", ")
	}
	return []pageFact{{Name: "Older witnesses", Text: fmt.Sprintf("Times or lookups rest on those of earlier %s (1 is the oldest).", which)}}
}

// addHistory describes what a history has besides today's policy.
func (p *Page) addHistory(history *policy.Policy) {
	if len(history.Earlier) == 0 {
		return
	}
	p.Facts = append(p.Facts, pageFact{
		Name: "History", Text: "That file is a history of policies. An earlier policy counts only for what was logged before it was replaced",
	})
	for _, earlier := range history.Earlier {
		var names []string
		for _, witness := range earlier.Policy.Witnesses {
			names = append(names, witness.Name)
		}
		fact := pageFact{Name: fmt.Sprintf("Earlier policy %d", earlier.Number), Text: "Replaced at " + display.Time(earlier.Replaced)}
		if len(names) > 0 {
			fact.Text += "; its witnesses were"
			fact.Code = strings.Join(names, ", ")
		}
		p.Facts = append(p.Facts, fact)
		for _, warning := range earlier.Policy.Warnings() {
			p.Warnings = append(p.Warnings, fmt.Sprintf("Earlier policy %d is weak: %s.", earlier.Number, warning))
		}
	}
	for _, log := range history.Logs {
		if log.End == nil {
			continue
		}
		text := "What was anchored there is still demanded. The history vouches that it took nothing more, and no fresh lookup does:"
		p.Facts = append(p.Facts, pageFact{Name: "Ended log", Text: text, Code: log.Origin})
		if log.End.Unconfirmed {
			p.Warnings = append(p.Warnings, fmt.Sprintf("No quorum of witnesses confirmed where the log %s ended.", log.Origin))
		}
	}
	p.NotProved = append(p.NotProved, notProvedOfHistory)
}

// liveLogFacts leaves the logs that have ended to addHistory.
func liveLogFacts(p *policy.Policy) (facts []pageFact) {
	for _, log := range p.Today().Logs {
		facts = append(facts, pageFact{Name: "Log", Code: log.Origin})
	}
	return facts
}

// endedLogLines are for a report that does not list its lookups.
func endedLogLines(reports ...*audit.Report) (lines []string) {
	for _, r := range reports {
		for _, a := range r.Anchors {
			if a.Ended {
				lines = appendOnce(lines, fmt.Sprintf("The log %s has ended, and its last word was checked.", a.Log))
			}
		}
	}
	return lines
}

// historyLines say what some audits owe to a history, and are empty if that is nothing.
func historyLines(reports ...*audit.Report) []string {
	return append(linesOf(earlierPolicyFacts(reports...)), endedLogLines(reports...)...)
}
