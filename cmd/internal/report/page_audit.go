package report

import (
	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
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
		Summary:  scopeAndActivity(r),
		Findings: r.Findings,
		Steps:    nextSteps(r),
		Advice:   adviceOf(r),
	}
	if r.OK {
		v.Summary = summaryOf(r)
	}
	p := startPage(r.Evidence.Path, v)
	p.Heading += inBrackets(gapLimits(r.Omitted, r.Since))
	p.Report = r
	p.Gaps = listGaps(r.Gaps, maxGapsOnPage)
	p.NotProved = notChecked(r)
	p.Timeline = drawTimeline(r)
	p.Ranges = joinRanges(r.Ranges, maxRangesOnPage)

	p.Facts = append(p.Facts, pageFact{Name: "Evidence", Text: "The " + r.Evidence.Kind, Code: r.Evidence.Path})
	p.Facts = append(p.Facts, fileFacts(r.Evidence)...)
	p.Facts = append(p.Facts, rotatedFileFacts(r)...)
	for _, id := range ids {
		p.Facts = append(p.Facts, pageFact{Name: "Install id", Code: id.String()})
	}
	if !isDisclosure(r.Evidence) {
		p.Facts = append(p.Facts, pageFact{Name: "Records", Text: describeCounts(r)})
	}
	if !isDisclosure(r.Evidence) && r.Records > 0 {
		p.Facts = append(p.Facts, pageFact{Name: "Records' root", Code: r.Evidence.Root.String()})
	}
	if r.LongestLag != nil {
		p.Facts = append(p.Facts, pageFact{Name: "Longest lag", Text: describeLag(r.LongestLag)})
	}
	p.Facts = append(p.Facts, notaryFacts(r, maxRangesOnPage)...)
	p.addDemands(o)
	p.Facts = append(p.Facts, earlierPolicyFacts(r)...)
	return p
}
