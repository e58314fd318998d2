package report

import (
	"fmt"
	"strings"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

// A pageGroup is the rows of a fleet that have one outcome.
type pageGroup struct {
	Title string
	Rows  []pageRow
}

type pageRow struct {
	pageVerdict
	Label    string
	Installs []anchor.ID
	Facts    []pageFact
	Notes    []string
	// These are the row's cells in the overview.
	Counts   recordCounts
	Activity string
}

// NewFleetPage returns the page of a fleet that was audited with the given options.
func NewFleetPage(f *fleet.Fleet, rosterPath string, o audit.Options) *Page {
	sentences := fleetOpening(f)
	p := startPage(rosterPath, pageVerdict{
		Verdict: fleetVerdict(f),
		Reason:  f.Reason,
		Opening: sentences[0],
		Further: strings.Join(sentences[1:], " "),
		Summary: fleetSummary(f),
		Steps:   fleetSteps(f),
	})
	partlyAudited := f.Audited > 0 && f.Audited < len(f.Rows)
	if f.OK && partlyAudited {
		p.Heading = fmt.Sprintf("OK for %s of %s only", display.Number(f.Audited), display.Number(len(f.Rows)))
		p.Tone = "open"
	}
	_, omitted, since := fleetScope(f)
	p.Heading += inBrackets(gapLimits(omitted, since))
	for _, warning := range f.Warnings {
		p.Warnings = append(p.Warnings, "In the roster, "+warning+".")
	}

	p.Groups = []pageGroup{
		fleet.Failed:         {Title: "Failed"},
		fleet.NotEstablished: {Title: "Not established"},
		fleet.OnlyLookedUp:   {Title: "Not audited"},
		fleet.Passed:         {Title: "Passed"},
	}
	rows := f.GravestFirst()
	var reports []*audit.Report
	for _, row := range rows {
		reports = append(reports, row.Report)
		group := &p.Groups[row.Outcome()]
		group.Rows = append(group.Rows, newPageRow(row))
	}

	p.Facts = append(p.Facts, pageFact{Name: "Roster", Code: rosterPath})
	p.Facts = append(p.Facts, liveLogFacts(o.Policy)...)
	p.Facts = append(p.Facts, witnessFacts(reports)...)
	p.NotProved = []string{"The records of an install that was only looked up, and any records after a last anchor.", neverChecked}
	p.NotProved = append(notProvedOfGaps(omitted, since), p.NotProved...)
	if len(o.TSARoots) > 0 {
		p.NotProved = append(p.NotProved, stampProvesNoMore)
	}
	if o.Offline {
		p.NotProved = append(p.NotProved, "What has been anchored since each pack was made: the log was not asked.", postdatingCanBeHidden)
	}
	p.addDemands(o)
	p.Facts = append(p.Facts, earlierPolicyFacts(reports...)...)
	return p
}

// witnessFacts name, once each, the witnesses that cosigned a lookup in some report.
func witnessFacts(reports []*audit.Report) []pageFact {
	var facts []pageFact
	seen := map[string]bool{}
	for _, r := range reports {
		for _, a := range r.Anchors {
			for _, cosigner := range a.Cosigners {
				// An earlier policy may have used the same name for another witness.
				witness := fmt.Sprintf("%s (%s)%s", cosigner.Name, cosigner.Key, UnderPolicy(a.Policy))
				if !seen[witness] {
					seen[witness] = true
					facts = append(facts, pageFact{Name: "Witness", Code: witness})
				}
			}
		}
	}
	return facts
}

func newPageRow(row *fleet.Row) pageRow {
	shown := pageRow{
		Label:    rowLabel(row),
		Installs: row.Installs,
		Notes:    row.Notes,
		Counts:   countsOf(row.Report, display.Number),
		Activity: Activity(row.Report),
	}
	if row.Omitted > 0 {
		shown.Counts.Records = fmt.Sprintf("%s (%s not shown)", display.Number(shownRecords(row.Report)), display.Number(row.Omitted))
	}
	shown.pageVerdict = pageVerdict{
		Verdict:  rowVerdict(row),
		Reason:   row.Reason,
		Tone:     toneOf(rowVerdict(row)),
		Opening:  rowOpening(row),
		Further:  provedRecords(row.Report),
		Summary:  rowSummary(row),
		Findings: row.Findings,
		Steps:    rowSteps(row),
		Advice:   adviceOf(row.Report),
	}
	// The summary of a row that passes has its counts.
	if row.Outcome() != fleet.Passed {
		shown.Facts = append(shown.Facts, pageFact{Name: "Records", Text: describeCounts(row.Report)})
	}
	shown.Facts = append(shown.Facts, gapFacts(row.Gaps, maxGapsInText)...)
	for _, id := range row.Installs {
		shown.Facts = append(shown.Facts, pageFact{Name: idFactName(row.Report, id), Code: id.String()})
	}
	if !row.Audited {
		return shown
	}
	shown.Facts = append(shown.Facts, fileFacts(row.Evidence)...)
	shown.Facts = append(shown.Facts, rotatedFileFacts(row.Report)...)
	shown.Facts = append(shown.Facts, notaryFacts(row.Report, maxNotaryRangesInFleet)...)
	if row.Evidence.NamedBy != "" {
		shown.Facts = append(shown.Facts, pageFact{Name: "Chosen by", Text: "The owner, not the auditor, in", Code: row.Evidence.NamedBy})
	}
	return shown
}

// idFactName marks an id whose series is closed, which a row with a later key would not show otherwise.
func idFactName(r *audit.Report, id anchor.ID) string {
	name := "Install id"
	for _, a := range r.Anchors {
		if a.Install != id || a.Latest == nil {
			continue
		}
		if !a.Latest.Closed {
			return "Install id"
		}
		name = "Closed id"
	}
	return name
}
