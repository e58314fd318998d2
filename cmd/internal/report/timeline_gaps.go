package report

import (
	"fmt"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
)

// minBandHeight keeps one record among a million visible.
const minBandHeight = 2

// A plotGaps is the gaps that have one colour in the picture, and one line in its legend.
type plotGaps struct {
	Tone, Which, Label string
	Strips             []plotBand
}

// drawGaps draws the gravest gaps last, so that no other hides them. Gaps that would overlap become one strip.
func (p *timelinePicture) drawGaps(gaps []audit.Gap, y func(uint64) float64) {
	byTone := map[string][]audit.Gap{}
	for _, g := range gaps {
		tone := ruleOn(g).Tone
		byTone[tone] = append(byTone[tone], g)
	}
	rulings := map[string]string{"ok": "excused", "open": "not shown to be excused", "failed": "withheld"}
	for _, tone := range []string{"ok", "open", "failed"} {
		alike := byTone[tone]
		if len(alike) == 0 {
			continue
		}
		which := recordSpan(alike[0].First, alike[0].Last)
		if len(alike) > 1 {
			which = fmt.Sprintf("%s in %s", display.Count(recordsIn(alike), "record"), display.Count(len(alike), "gap"))
		}
		drawn := plotGaps{Tone: tone, Which: which, Label: "left out, and " + rulings[tone], Strips: stripsOf(alike, y)}
		if len(drawn.Strips) < len(alike) {
			drawn.Label += ". Gaps that lie close together are drawn as one, with the shown records between them"
		}
		p.Gaps = append(p.Gaps, drawn)
	}
}

func stripsOf(gaps []audit.Gap, y func(uint64) float64) (strips []plotBand) {
	for _, g := range gaps {
		last := len(strips) - 1
		if last >= 0 && strips[last].Y-y(g.First-1) < minBandHeight {
			g.First = strips[last].First
			strips = strips[:last]
		}
		top := y(g.Last)
		strips = append(strips, plotBand{First: g.First, Last: g.Last, Y: top, Height: max(minBandHeight, y(g.First-1)-top)})
	}
	return strips
}

// axisStart is the number at the foot of the picture. It is 0, unless a long excused
// gap at the chain's start would leave no room for the records that are shown.
func axisStart(r *audit.Report, records uint64) uint64 {
	if len(r.Gaps) == 0 || r.Gaps[0].First > 1 || !isExcused(r.Gaps[0]) {
		return 0
	}
	prefix := r.Gaps[0].Last
	later := records - prefix
	if later == 0 || prefix < 4*later {
		return 0
	}
	return prefix - (later+3)/4
}

// isGapFinding reports whether the picture shows a finding's records as a gap already.
func isGapFinding(r *audit.Report, f audit.Finding) bool {
	return slices.ContainsFunc(r.Gaps, func(g audit.Gap) bool { return g.Reason == f.Reason && g.First == f.First })
}
