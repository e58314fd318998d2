package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// A row is a line of the report. A figure without a target has no verdict either.
type row struct {
	what, measured, target, verdict string
}

func (r row) cells() []string { return []string{r.what, r.measured, r.target, r.verdict} }

// note records a figure that has no target.
func (b *bench) note(what, format string, args ...any) {
	b.add(row{what: what, measured: fmt.Sprintf(format, args...)})
}

// check records a figure, and whether it reaches its target.
func (b *bench) check(what, target string, ok bool, format string, args ...any) {
	verdict := "ok"
	if !ok {
		verdict = "MISSED"
		b.missed++
	}
	b.add(row{what: what, measured: fmt.Sprintf(format, args...), target: target, verdict: verdict})
}

// rounds is how many times a ratio is measured. One round can be lucky or unlucky on a shared machine.
const rounds = 3

// A spread holds a figure from each round.
type spread []float64

// inRounds calls measure once for each round. It should measure both sides of a ratio, one right after the other.
func inRounds(measure func() (float64, error)) (spread, error) {
	var figures spread
	for range rounds {
		figure, err := measure()
		if err != nil {
			return nil, err
		}
		figures = append(figures, figure)
	}
	return figures, nil
}

func (s spread) median() float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }

// format writes the median and the range, each with a verb such as "%.2f": "1.08 (1.02 to 1.31)".
func (s spread) format(verb string) string {
	return fmt.Sprintf(verb+" ("+verb+" to "+verb+")", s.median(), slices.Min(s), slices.Max(s))
}

// checkAtLeast records the median of a ratio with its range, and whether the median reaches the target.
func (b *bench) checkAtLeast(what string, target float64, ratios spread) {
	b.check(what, fmt.Sprintf("at least %g", target), ratios.median() >= target, "%s", ratios.format("%.3g"))
}

// checkAtMost records the median of a ratio with its range, and whether the median stays within the target.
func (b *bench) checkAtMost(what string, target float64, ratios spread) {
	b.check(what, fmt.Sprintf("at most %g", target), ratios.median() <= target, "%s", ratios.format("%.3g"))
}

// add keeps a row for the report. It also shows the row at once, since a run is long.
func (b *bench) add(r row) {
	fmt.Fprintln(os.Stderr, "  ", strings.TrimRight(strings.Join(r.cells(), " | "), " |"))
	b.rows = append(b.rows, r)
}

// print writes the report: a line about the machine, and a table of the rows.
func (b *bench) print() {
	processor := procField("/proc/cpuinfo", "model name")
	fmt.Printf("\n%s, %d cores, %s, scale %g\n\n", processor, runtime.NumCPU(), runtime.Version(), b.scale)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WHAT\tMEASURED\tTARGET\t")
	for _, r := range b.rows {
		fmt.Fprintln(table, strings.Join(r.cells(), "\t"))
	}
	_ = table.Flush()
}

// quantile sorts samples, and returns the one that a fraction q of them do not exceed.
func quantile(samples []time.Duration, q float64) time.Duration {
	if len(samples) == 0 {
		return 0
	}
	slices.Sort(samples)
	return samples[int(q*float64(len(samples)-1)+0.5)]
}

func median(samples []time.Duration) time.Duration { return quantile(samples, 0.5) }

// medianOf calls f n times, and returns the median of how long it took.
func medianOf(n int, f func() error) (time.Duration, error) {
	samples := make([]time.Duration, n)
	for i := range samples {
		start := time.Now()
		if err := f(); err != nil {
			return 0, err
		}
		samples[i] = time.Since(start)
	}
	return median(samples), nil
}

// ms writes a duration in milliseconds.
func ms(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

// mb converts bytes to megabytes.
func mb(bytes int64) float64 { return float64(bytes) / 1e6 }

// microsecondsEach divides a time among count requests.
func microsecondsEach(total time.Duration, count int) float64 {
	return total.Seconds() * 1e6 / float64(count)
}
