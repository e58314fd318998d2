package pages

import (
	"fmt"
	"slices"
	"time"
)

// maxChartPoints bounds the reads that a chart costs.
const maxChartPoints = 32

// sample picks evenly from n positions. Its stride is a power of two, so the
// same ones are picked as n grows, and their times stay cached.
func sample(n uint64) []uint64 {
	stride := uint64(1)
	for n > stride*maxChartPoints {
		stride *= 2
	}
	var positions []uint64
	for i := uint64(0); i < n; i += stride {
		positions = append(positions, i)
	}
	return positions
}

// A point is a count at one time.
type point struct {
	time  time.Time
	value uint64
}

// A chart is a count over time, as SVG paths in a box of 100 by 100.
type chart struct {
	Unit       string
	Line, Dots string
	From, To   time.Time
	// First and Last are counts, and Top and Half label the grid.
	First, Last, Top, Half uint64
}

// newChart returns nil unless the points span some time and count something.
func newChart(unit string, points []point) *chart {
	points = slices.DeleteFunc(points, func(p point) bool { return p.time.IsZero() })
	if len(points) == 0 {
		return nil
	}
	// Witnesses' clocks differ, and what was there by one time was there by any later one.
	for i := len(points) - 2; i >= 0; i-- {
		if points[i].time.After(points[i+1].time) {
			points[i].time = points[i+1].time
		}
	}
	first, last := points[0], points[len(points)-1]
	span := last.time.Sub(first.time)
	if span <= 0 || last.value == 0 {
		return nil
	}
	c := &chart{Unit: unit, From: first.time, To: last.time, First: first.value, Last: last.value}
	c.Half = roundUp((last.value + 1) / 2)
	c.Top = 2 * c.Half
	// The line goes in steps, since a slope would claim growth during a silence.
	// It starts at the first count, since what came before is not known.
	height := func(p point) float64 { return 100 - 100*float64(p.value)/float64(c.Top) }
	c.Line = fmt.Sprintf("M0 %.4g", height(first))
	for _, p := range points {
		x := 100 * p.time.Sub(first.time).Seconds() / span.Seconds()
		y := height(p)
		c.Line += fmt.Sprintf("H%.2fV%.2f", x, y)
		c.Dots += fmt.Sprintf("M%.2f %.2fh0", x, y)
	}
	return c
}

// roundUp returns the next number that suits an axis.
func roundUp(n uint64) uint64 {
	for unit := uint64(1); ; unit *= 10 {
		for _, tenths := range []uint64{10, 15, 20, 25, 30, 40, 50, 60, 80} {
			round := tenths * unit / 10
			if round >= n {
				return round
			}
		}
	}
}
