package report

import (
	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
)

// maxRangesOnPage is the most rows that the table of when records existed may have.
const maxRangesOnPage = 12

// NewPage returns the page of one audit, of the given installs with the given options.
func NewPage(r *audit.Report, ids []anchor.ID, o audit.Options) *Page {
	v := pageVerdict{
		Verdict:  Verdict(r.Reason),
		Reason:   r.Reason,
		Opening:  openingSentences(r),
		Further:  provedRecords(r),
		Summary:  Activity(r),
		Findings: r.Findings,
		Steps:    nextSteps(r),
		Advice:   adviceOf(r),
	}
	if r.OK {
		v.Summary = summaryOf(r)
	}
	p := startPage(r.Evidence.Path, v)
	p.Report = r
	p.NotProved = notChecked(r)
	p.Timeline = drawTimeline(r)
	p.Ranges = joinRanges(r.Ranges, maxRangesOnPage)

	p.Facts = append(p.Facts, pageFact{Name: "Evidence", Text: "The " + r.Evidence.Kind, Code: r.Evidence.Path})
	p.Facts = append(p.Facts, fileFacts(r.Evidence)...)
	for _, id := range ids {
		p.Facts = append(p.Facts, pageFact{Name: "Install id", Code: id.String()})
	}
	if !isDisclosure(r.Evidence) {
		p.Facts = append(p.Facts, pageFact{Name: "Records", Text: countsOf(r, display.Number).String()})
	}
	if !isDisclosure(r.Evidence) && r.Records > 0 {
		p.Facts = append(p.Facts, pageFact{Name: "Records' root", Code: r.Evidence.Root.String()})
	}
	if r.LongestLag != nil {
		p.Facts = append(p.Facts, pageFact{Name: "Longest lag", Text: describeLag(r.LongestLag)})
	}
	p.addDemands(o)
	return p
}
