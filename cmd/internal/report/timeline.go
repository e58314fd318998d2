package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
)

// The plot's edges, within the template's viewBox of 740 by 270.
const plotLeft, plotRight, plotTop, plotBottom = 76.0, 700.0, 22.0, 232.0

// maxDots is the most anchors that get a dot each. More would merge into a line.
const maxDots = 60

// A timelinePicture plots records against time: when they say they were made, and by when they were anchored.
type timelinePicture struct {
	// Anchors is the SVG path of the staircase that counts the anchored records. Stamps is the
	// path of the records' own timestamps, and Waits the area between the two.
	Anchors, Stamps, Waits string
	// Dots are the anchors, and Bands the records that are not proved.
	Dots  []plotPoint
	Bands []plotBand
	// Times and Counts are the ticks of the two axes.
	Times, Counts []plotPoint
	AsOf, Since   *plotPoint
	Gaps          []plotGaps
	// AxisStart is the number at the foot of the picture, unless that is 0.
	AxisStart string
}

type plotPoint struct {
	X, Y  float64
	Label string
}

// A plotBand marks records First to Last, which are not proved or are those of a finding.
type plotBand struct {
	First, Last  uint64
	Class, Label string
	Y, Height    float64
}

// bandsOf covers every record after the matched ones, since a finding may name only
// where a change begins. Findings about matched records, such as a late one, are marked too.
func bandsOf(r *audit.Report) []plotBand {
	var bands []plotBand
	for _, f := range r.Findings {
		if f.Reason.Wrong() && f.First > 0 && f.First <= r.Matched && !isGapFinding(r, f) {
			last := min(max(f.First, f.Last), r.Matched)
			bands = append(bands, plotBand{First: f.First, Last: last, Class: "finding", Label: string(f.Reason)})
		}
	}
	covered := r.Matched
	addBandUpTo := func(last uint64, class, label string) {
		if last > covered {
			bands = append(bands, plotBand{First: covered + 1, Last: last, Class: class, Label: label})
			covered = last
		}
	}
	if r.Reason.Wrong() {
		addBandUpTo(r.Anchored, "wrong", "not proved")
	} else {
		addBandUpTo(r.Anchored, "open", "not proved")
	}
	addBandUpTo(r.Anchored+r.MatchedSince, "since", "anchored as they stand after the pack was made; the pack alone does not prove them")
	if r.AsOf.IsZero() || r.Matched < r.Anchored {
		addBandUpTo(r.Records, "open", "not proved")
	} else {
		addBandUpTo(r.Records, "open", "unanchored, and so not proved")
	}
	return bands
}

// drawTimeline returns nil if there is nothing to draw.
func drawTimeline(r *audit.Report) *timelinePicture {
	records := max(r.Records, r.Anchored)
	if records == 0 || len(r.Anchors) == 0 || isDisclosure(r.Evidence) {
		return nil
	}
	start, end := timeRange(r)
	x := func(t time.Time) float64 {
		share := (unixSeconds(t) - unixSeconds(start)) / (unixSeconds(end) - unixSeconds(start))
		return plotLeft + (plotRight-plotLeft)*min(1, max(0, share))
	}
	foot := axisStart(r, records)
	y := func(n uint64) float64 {
		return plotBottom - (plotBottom-plotTop)*float64(max(n, foot)-foot)/float64(records-foot)
	}

	p := &timelinePicture{}
	if foot > 0 {
		p.AxisStart = display.Number(foot)
	}
	if r.Since.After(start) && r.Since.Before(end) {
		p.Since = &plotPoint{X: x(r.Since), Label: "the period starts"}
	}
	p.drawGaps(r.Gaps, y)
	p.drawRanges(r.Ranges, x, y)
	if !r.AsOf.IsZero() {
		p.AsOf = &plotPoint{X: x(r.AsOf), Label: "as of " + display.Time(r.AsOf)}
		if p.Anchors != "" && r.Matched == r.Anchored {
			p.Anchors += fmt.Sprintf("H%.1f", p.AsOf.X)
		}
	}
	for _, band := range bandsOf(r) {
		band.Y = y(band.Last)
		band.Height = max(minBandHeight, y(band.First-1)-band.Y)
		p.Bands = append(p.Bands, band)
	}
	for quarter := range uint64(5) {
		n := foot + (records-foot)*quarter/4
		// With few records, two quarters round to the same number.
		if quarter == 0 || n > foot+(records-foot)*(quarter-1)/4 {
			p.Counts = append(p.Counts, plotPoint{Y: y(n), Label: display.Number(n)})
		}
	}
	p.Times = timeTicks(start, end, x)
	return p
}

// drawRanges gives each range of records a step of the staircase. x places a time, and y a number of records.
func (p *timelinePicture) drawRanges(ranges []audit.Range, x func(time.Time) float64, y func(uint64) float64) {
	for i, span := range ranges {
		anchored := x(span.By)
		low, high := y(span.First-1), y(span.Last)
		if i == 0 {
			p.Anchors = fmt.Sprintf("M%.1f %.1f", anchored, low)
		}
		p.Anchors += fmt.Sprintf("H%.1fV%.1f", anchored, high)
		if len(ranges) <= maxDots {
			label := recordSpan(span.First, span.Last) + " existed by " + display.Time(span.By)
			p.Dots = append(p.Dots, plotPoint{anchored, high, label})
		}
		if !span.Oldest.IsZero() {
			oldest, newest := x(span.Oldest), x(span.Newest)
			p.Stamps += fmt.Sprintf("M%.1f %.1fL%.1f %.1f", oldest, low, newest, high)
			p.Waits += fmt.Sprintf("M%.1f %.1fL%.1f %.1fH%.1fV%.1fZ",
				min(oldest, anchored), low, min(newest, anchored), high, anchored, low)
		}
	}
}

// unixSeconds is used in place of a Duration, which a record's ts can overflow by lying centuries away.
func unixSeconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

// timeRange ends with the last witnessed time, whatever the records claim, and is at least four seconds long.
func timeRange(r *audit.Report) (start, end time.Time) {
	var witnessed, claimed []time.Time
	for _, a := range r.Anchors {
		witnessed = append(witnessed, witnessedTime(a))
	}
	for _, g := range r.Ranges {
		witnessed = append(witnessed, g.By)
		if !g.Oldest.IsZero() {
			claimed = append(claimed, g.Oldest)
		}
	}
	// A witness's time is rounded down to a second.
	end = slices.MaxFunc(witnessed, time.Time.Compare).Add(time.Second)
	candidates := slices.Concat(witnessed, claimed, []time.Time{end.Add(-4 * time.Second)})
	return slices.MinFunc(candidates, time.Time.Compare), end
}

// timeTicks puts a few marks at round times.
func timeTicks(start, end time.Time, x func(time.Time) float64) (ticks []plotPoint) {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	span := end.Unix() - start.Unix()
	step := (span/(6*day) + 1) * day
	roundSteps := []int64{
		1, 2, 5, 15, 30,
		minute, 2 * minute, 5 * minute, 15 * minute, 30 * minute,
		hour, 3 * hour, 6 * hour, 12 * hour,
	}
	for _, round := range roundSteps {
		if span <= 6*round {
			step = round
			break
		}
	}
	layout := "15:04:05"
	if step >= day {
		layout = time.DateOnly
	} else if step >= hour {
		layout = "2 Jan 15:04"
	}
	for at := start.Unix() / step * step; at <= end.Unix(); at += step {
		t := time.Unix(at, 0).UTC()
		if !t.Before(start) {
			ticks = append(ticks, plotPoint{X: x(t), Label: t.Format(layout)})
		}
	}
	return ticks
}
