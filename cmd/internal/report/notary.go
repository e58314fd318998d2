package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

// This file puts a notary's time beside the witnesses', for every form of report. Without --tsa-roots it says nothing.

const stampProvesNoMore = "That a time stamp's certificate was never revoked. " +
	"A stamp shows that records existed, and never that they are all."

// maxNotaryRangesInFleet is for each report, since a fleet can have thousands.
const maxNotaryRangesInFleet = 3

// notaryFacts has at most so many ranges, and then says whose stamps they are and which records have none.
func notaryFacts(r *audit.Report, most int) (facts []pageFact) {
	if r.Notary == nil {
		return nil
	}
	ranges := r.Notary.Ranges
	var authorities []pageFact
	for _, span := range ranges {
		fact := pageFact{Name: "Notary", Text: "Vouched for by the root with the SHA-256", Code: span.RootSHA256, Quote: span.Authority}
		if !slices.Contains(authorities, fact) {
			authorities = append(authorities, fact)
		}
	}
	// A group takes its last range's time, which is sound, as that stamp covers all records before.
	for group := range slices.Chunk(ranges, max(1, (len(ranges)+most-1)/most)) {
		last := group[len(group)-1]
		text := fmt.Sprintf("%s existed by %s", recordSpan(group[0].First, last.Last), display.Time(last.By))
		i := slices.IndexFunc(r.Ranges, func(witnessed audit.Range) bool { return witnessed.Last >= last.Last })
		if i >= 0 {
			text += fmt.Sprintf(" (the witnesses say by %s)", display.Time(r.Ranges[i].By))
		}
		facts = append(facts, pageFact{Name: "Notary's time", Text: text})
	}
	if r.Notary.Unstamped > 0 {
		facts = append(facts, pageFact{Name: "No notary's time", Text: describeUnstamped(r.Notary)})
	}
	return append(facts, authorities...)
}

func describeUnstamped(n *audit.Notary) string {
	if len(n.Ranges) == 0 {
		return display.Count(n.Unstamped, "record")
	}
	return "the last " + display.Count(n.Unstamped, "record")
}

// notaryInSummary keeps records without a stamp from passing in silence.
func notaryInSummary(r *audit.Report) string {
	switch {
	case r.Notary == nil:
		return ""
	case r.Notary.Unstamped > 0:
		return "; no notary's time for " + describeUnstamped(r.Notary)
	case len(r.Notary.Ranges) > 0:
		return "; stamped by " + display.Time(r.Notary.Ranges[len(r.Notary.Ranges)-1].By)
	}
	return ""
}

func notaryFactsOf(m *fleet.Machine) (facts []pageFact) {
	for _, chain := range m.Chains {
		for _, r := range chain.Reports {
			facts = append(facts, notaryFacts(r, maxNotaryRangesInFleet)...)
		}
	}
	return facts
}

// unstampedIn is for a fleet's headline, since the text of a large one leaves most machines out. A report may be nil.
func unstampedIn(reports ...*audit.Report) (unstamped uint64) {
	for _, r := range reports {
		if r != nil && r.Notary != nil {
			unstamped += r.Notary.Unstamped
		}
	}
	return unstamped
}

func notaryCell(facts []pageFact) string { return display.Cell(strings.Join(linesOf(facts), " | ")) }
