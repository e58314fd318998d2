package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

// Page returns the report as a page.
func (f FleetAudit) Page() *Page {
	sentences := f.opening()
	findings, moreFindings := firstFew(f.otherFindings(), "finding")
	advice := adviceOf(&audit.Report{Findings: findings})
	p := startPage(f.subject(), pageVerdict{
		Verdict:  f.verdict(),
		Reason:   f.Reason,
		Opening:  sentences[0],
		Further:  strings.Join(sentences[1:], " "),
		Summary:  f.headline(),
		Findings: findings,
		Steps:    f.steps(),
		Advice:   advice,
	})
	p.OfAnchoredFleet = true
	p.glossary = fleetGlossary()
	p.explainOwn = f.explainOther
	p.Heading += f.limitsInHeading()
	if f.OK && (f.isPartial() || f.Exceptions > 0) {
		p.Tone = "open"
	}
	p.Warnings = moreFindings
	p.addMachines(f)

	p.Facts = slices.Concat(f.rosterFacts(), f.choiceFacts())
	for _, note := range f.Notes {
		p.Facts = append(p.Facts, pageFact{Name: "Note", Text: note})
	}
	p.Facts = append(p.Facts, liveLogFacts(f.Options.Policy)...)
	p.Facts = append(p.Facts, witnessFacts(f.reports())...)
	p.addTimeline(f)
	f.addDemandsTo(p)
	p.NotProved = f.notProved()
	return p
}

// limitsInHeading keeps the largest words on the page from claiming too much.
func (f FleetAudit) limitsInHeading() string {
	var limits []string
	if f.isPartial() && len(f.Machines) > 0 {
		limits = append(limits, fmt.Sprintf("only 1 of %s", display.Count(f.Enrolled, "machine")))
	}
	if f.Exceptions > 0 {
		limits = append(limits, display.Count(f.Exceptions, "exception"))
	}
	return inBrackets(append(limits, gapLimits(f.Omitted, f.Since)...))
}

func (f FleetAudit) subject() string {
	newest := f.Request.Fleets.IDs[0]
	if len(f.Fleets) > 0 {
		newest = f.Fleets[len(f.Fleets)-1].ID
	}
	if f.Only != "" {
		return fmt.Sprintf("%s, in the fleet %.8s…", f.Only, newest)
	}
	return fmt.Sprintf("the fleet %.8s…", newest)
}

// reports returns those of the fleets' own chains, and of every machine's.
func (f FleetAudit) reports() (reports []*audit.Report) {
	for _, own := range f.Fleets {
		reports = append(reports, own.Report)
	}
	for _, m := range f.Machines {
		for _, chain := range m.Chains {
			reports = append(reports, chain.Reports...)
		}
	}
	return reports
}

func (p *Page) addMachines(f FleetAudit) {
	if len(f.Machines) == 0 {
		return
	}
	p.Groups = []pageGroup{{Title: "Failed"}, {Title: "Not established"}, {Title: "Passed"}}
	for _, m := range f.inOrder() {
		group := &p.Groups[slices.Index([]bool{m.Reason.Wrong(), !m.OK, m.OK}, true)]
		group.Rows = append(group.Rows, newMachineRow(m))
	}
	p.Exceptions, p.Caution = f.listExceptions()
}

func newMachineRow(m *fleet.Machine) pageRow {
	findings, moreFindings := firstFew(m.Findings, "finding")
	notes, moreNotes := firstFew(m.Notes, "note")
	keys, facts := listedKeys(m)
	files, moreFiles := firstFew(filesOf(m, keys), "file")
	row := pageRow{
		Label:    m.Name,
		Installs: m.Chains[0].Installs,
		Facts:    append(listedGaps(m), facts...),
		Notes:    slices.Concat(moreFindings, notes, moreNotes, moreFiles),
		Counts:   recordCounts{Matched: machineCount(m, m.Proved, display.Number)},
		Activity: lastAnchorOf(m),
	}
	row.pageVerdict = pageVerdict{
		Verdict:  Verdict(m.Reason),
		Reason:   m.Reason,
		Tone:     toneOf(Verdict(m.Reason)),
		Opening:  machineOpening(m),
		Summary:  machineSummary(m),
		Findings: findings,
		Steps:    machineSteps(m),
		Advice:   adviceOf(&audit.Report{Findings: findings}),
	}
	if m.OK && (len(m.Exceptions) > 0 || isIdle(m)) {
		row.Tone = "open"
	}
	r := onlyReport(m)
	if r != nil {
		row.Further = provedRecords(r)
	}
	for _, file := range files {
		row.Facts = append(row.Facts, fileFacts(file)...)
		if file.NamedBy != "" {
			row.Facts = append(row.Facts, pageFact{Name: "Chosen by", Text: "The owner, not the auditor, in", Code: file.NamedBy})
		}
	}
	row.Facts = slices.Concat(row.Facts, rotatedFilesOf(m), notaryFactsOf(m))
	return row
}

// onlyReport returns nil unless the machine has one chain, for which one file was read.
func onlyReport(m *fleet.Machine) *audit.Report {
	if len(m.Chains) != 1 || len(m.Chains[0].Reports) != 1 || m.Chains[0].Reports[0].Evidence == nil {
		return nil
	}
	return m.Chains[0].Reports[0]
}

// addTimeline gives the audit of one machine with one chain the chart that a single audit has.
func (p *Page) addTimeline(f FleetAudit) {
	if f.Only == "" || len(f.Machines) != 1 {
		return
	}
	r := onlyReport(f.Machines[0])
	if r == nil {
		return
	}
	p.Timeline = drawTimeline(r)
	p.Ranges = joinRanges(r.Ranges, maxRangesOnPage)
	if r.LongestLag != nil {
		p.Facts = append(p.Facts, pageFact{Name: "Longest lag", Text: describeLag(r.LongestLag)})
	}
	if p.Timeline == nil || !slices.ContainsFunc(f.Machines[0].Exceptions, isLoss) {
		return
	}
	// The survivors of a loss follow the last anchor that could be checked, but they are not unanchored.
	for i, band := range p.Timeline.Bands {
		if band.Class == "open" {
			p.Timeline.Bands[i].Label = "not proved"
		}
	}
}
