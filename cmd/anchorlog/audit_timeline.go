package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
)

// The plot's edges, within the template's viewBox of 740 by 270.
const plotLeft, plotRight, plotTop, plotBottom = 76.0, 700.0, 22.0, 232.0

// A timelinePicture plots records against time: when they say they were made, and by when they were anchored.
type timelinePicture struct {
	// Anchors, Stamps and Waits are SVG paths.
	Anchors, Stamps, Waits string
	Dots                   []plotMark
	Bands                  []plotBand
	Times, Counts          []plotMark
	AsOf                   *plotMark
}

type plotMark struct {
	X, Y  float64
	Label string
}

// A plotBand marks records First to Last, which are not proved or are those of a finding.
type plotBand struct {
	First, Last  uint64
	Class, Label string
	Y, Height    float64
}

// markedRecords covers every record after the matched ones, since a finding may name only
// where a change begins. Findings about matched records, such as a late one, are marked too.
func markedRecords(r *audit.Report) []plotBand {
	var bands []plotBand
	for _, f := range r.Findings {
		if f.Reason.Wrong() && f.First > 0 && f.First <= r.Matched {
			bands = append(bands, plotBand{First: f.First, Last: min(max(f.First, f.Last), r.Matched), Class: "finding", Label: string(f.Reason)})
		}
	}
	marked := r.Matched
	markUpTo := func(last uint64, class, label string) {
		if last > marked {
			bands = append(bands, plotBand{First: marked + 1, Last: last, Class: class, Label: label})
			marked = last
		}
	}
	if r.Reason.Wrong() {
		markUpTo(r.Anchored, "wrong", "not proved")
	} else {
		markUpTo(r.Anchored, "open", "not proved")
	}
	markUpTo(r.Anchored+r.MatchedSince, "since", "anchored as they stand after the pack was made; the pack alone does not prove them")
	if r.AsOf.IsZero() || r.Matched < r.Anchored {
		markUpTo(r.Records, "open", "not proved")
	} else {
		markUpTo(r.Records, "open", "unanchored, and so not proved")
	}
	return bands
}

// drawTimeline returns nil if there is nothing to draw.
func drawTimeline(r *audit.Report) *timelinePicture {
	records := max(r.Records, r.Anchored)
	if records == 0 || len(r.Anchors) == 0 || r.Evidence.Kind == "disclosure" {
		return nil
	}
	start, end := timeRange(r)
	x := func(t time.Time) float64 {
		share := (seconds(t) - seconds(start)) / (seconds(end) - seconds(start))
		return plotLeft + (plotRight-plotLeft)*min(1, max(0, share))
	}
	y := func(n uint64) float64 { return plotBottom - (plotBottom-plotTop)*float64(n)/float64(records) }

	p := &timelinePicture{}
	for i, g := range r.Ranges {
		by, low, high := x(g.By), y(g.First-1), y(g.Last)
		if i == 0 {
			p.Anchors = fmt.Sprintf("M%.1f %.1f", by, low)
		}
		p.Anchors += fmt.Sprintf("H%.1fV%.1f", by, high)
		if len(r.Ranges) <= 60 {
			p.Dots = append(p.Dots, plotMark{by, high, recordSpan(g.First, g.Last) + " existed by " + display.Time(g.By)})
		}
		if !g.Oldest.IsZero() {
			from, to := x(g.Oldest), x(g.Newest)
			p.Stamps += fmt.Sprintf("M%.1f %.1fL%.1f %.1f", from, low, to, high)
			p.Waits += fmt.Sprintf("M%.1f %.1fL%.1f %.1fH%.1fV%.1fZ", min(from, by), low, min(to, by), high, by, low)
		}
	}
	if !r.AsOf.IsZero() {
		p.AsOf = &plotMark{X: x(r.AsOf), Label: "as of " + display.Time(r.AsOf)}
		if p.Anchors != "" && r.Matched == r.Anchored {
			p.Anchors += fmt.Sprintf("H%.1f", p.AsOf.X)
		}
	}
	for _, b := range markedRecords(r) {
		b.Y, b.Height = y(b.Last), max(2, y(b.First-1)-y(b.Last))
		p.Bands = append(p.Bands, b)
	}
	for i := range uint64(5) {
		if n := records * i / 4; i == 0 || n > records*(i-1)/4 {
			p.Counts = append(p.Counts, plotMark{Y: y(n), Label: display.Number(n)})
		}
	}
	p.Times = timeTicks(start, end, x)
	return p
}

// seconds serves for spans too long for a Duration, as a record's ts can make them.
func seconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

// timeRange ends with the last witnessed time, whatever the records claim, and is at least four seconds long.
func timeRange(r *audit.Report) (start, end time.Time) {
	var witnessed, claimed []time.Time
	for _, a := range r.Anchors {
		witnessed = append(witnessed, a.AsOf)
	}
	for _, g := range r.Ranges {
		witnessed = append(witnessed, g.By)
		if !g.Oldest.IsZero() {
			claimed = append(claimed, g.Oldest)
		}
	}
	// A witness's time is rounded down to a second.
	end = slices.MaxFunc(witnessed, time.Time.Compare).Add(time.Second)
	return slices.MinFunc(slices.Concat(witnessed, claimed, []time.Time{end.Add(-4 * time.Second)}), time.Time.Compare), end
}

// timeTicks puts a few marks at round times.
func timeTicks(start, end time.Time, x func(time.Time) float64) (ticks []plotMark) {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	span := end.Unix() - start.Unix()
	step := (span/(6*day) + 1) * day
	for _, round := range []int64{1, 2, 5, 15, 30, minute, 2 * minute, 5 * minute, 15 * minute, 30 * minute, hour, 3 * hour, 6 * hour, 12 * hour} {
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
		if t := time.Unix(at, 0).UTC(); !t.Before(start) {
			ticks = append(ticks, plotMark{X: x(t), Label: t.Format(layout)})
		}
	}
	return ticks
}
