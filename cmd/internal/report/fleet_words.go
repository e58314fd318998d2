package report

import (
	"fmt"
	"slices"

	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

func rowOpening(row *fleet.Row) string {
	if row.Outcome() == fleet.OnlyLookedUp {
		return explainReason(fleet.NotAudited).meaning
	}
	return openingSentences(row.Report)
}

func rowSteps(row *fleet.Row) []string {
	if row.OK && !row.Audited {
		return []string{explainReason(fleet.NotAudited).step}
	}
	// A fleet's report is filed once, and not for each row.
	return slices.DeleteFunc(nextSteps(row.Report), func(step string) bool { return step == stepFile })
}

// fleetOpening say what a fleet's report comes to. A row is a "set of records", since a machine may have several.
func fleetOpening(f *fleet.Fleet) []string {
	rows := f.Tally()
	var sentences []string
	say := func(n int, format string) {
		if n > 0 {
			sentences = append(sentences, fmt.Sprintf(format, display.Number(n)+" of "+display.Number(len(f.Rows))))
		}
	}
	if f.Audited == 0 {
		sentences = append(sentences, "Nothing was audited: no records were read.")
	}
	say(rows[fleet.Failed], "The check found a problem with %s sets of records.")
	say(rows[fleet.NotEstablished], "For %s sets of records, the check could not be finished, which accuses nobody.")
	say(rows[fleet.OnlyLookedUp], "Nothing was handed over for %s sets of records, so those were not checked.")
	var withGaps, withTail, withLaterRecords int
	for _, row := range f.Rows {
		if row.Outcome() != fleet.Passed {
			continue
		}
		if row.Omitted > 0 {
			withGaps++
		}
		if unprovedTail(row.Report) > 0 {
			withTail++
		}
		if missingSince(row.Report) > 0 {
			withLaterRecords++
		}
	}
	say(withGaps, "In %s sets of records, what had been registered in the period is there and unchanged; older records are not shown.")
	say(rows[fleet.Passed]-withGaps, "In %s sets of records, what had been registered is there and unchanged.")
	if withTail > 0 {
		const format = "In %s of those that passed, nothing vouches for the last records yet."
		sentences = append(sentences, fmt.Sprintf(format, display.Number(withTail)))
	}
	if withLaterRecords > 0 {
		const format = "For %s of those that passed, later records exist that could not be checked."
		sentences = append(sentences, fmt.Sprintf(format, display.Number(withLaterRecords)))
	}
	return sentences
}

func fleetSteps(f *fleet.Fleet) []string {
	rows := f.Tally()
	var steps []string
	if rows[fleet.Failed] > 0 {
		steps = append(steps, "Start with what failed. Keep its evidence exactly as it is, and take the step given for it.")
	}
	if rows[fleet.NotEstablished] > 0 {
		steps = append(steps, "Treat what is not established as open, take the step given for it, and have the audit repeated.")
	}
	if rows[fleet.OnlyLookedUp] > 0 {
		steps = append(steps, "For what was only looked up, ask the owner for a pack, and add its path to the roster.")
	}
	if rows[fleet.Passed] > 0 {
		steps = append(steps, "For what passed, compare the time of its last statement with when the machine was last at work.")
	}
	return append(steps, "Check that the roster lists every machine, and file this report with it, the evidence and the policy.")
}
