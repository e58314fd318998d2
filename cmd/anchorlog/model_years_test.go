package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/internal/display"
)

// This file has the honest steps of a life that lasts for years, in which a second or two stand for a day.

// A day starts at a whole second. Exactly the records that had been anchored before it are dated before it.
type day struct {
	start    time.Time
	anchored int
}

// A period is what evidence is made for, or what an auditor asks about. Either end may be zero.
type period struct{ since, until time.Time }

func (p period) packFlags() (flags []string) {
	if !p.since.IsZero() {
		flags = append(flags, "--since", display.Time(p.since))
	}
	if !p.until.IsZero() {
		flags = append(flags, "--until", display.Time(p.until))
	}
	return flags
}

// A rotatedFile is one that is still on the disk.
type rotatedFile struct {
	lines      []string
	compressed bool
}

// gone holds the lines that were taken out of a chain, by their position from 0.
type gone map[int]string

// putBack returns all the lines of a chain, given those that are left.
func (g gone) putBack(left []string) (all []string) {
	for len(left) > 0 || g[len(all)] != "" {
		line, isGone := g[len(all)]
		if !isGone {
			line, left = left[0], left[1:]
		}
		all = append(all, line)
	}
	return all
}

// prefix is how many lines are gone from the start.
func (g gone) prefix() (count int) {
	for g[count] != "" {
		count++
	}
	return count
}

// between looks at evidence for the lines from position first up to end. It returns the number
// of the last line before end that is gone, and whether some line that is shown comes before that.
func (g gone) between(first, end int) (last int, hasHole bool) {
	for i := range g {
		if i < end {
			last = max(last, i+1)
		}
	}
	for i := first; i < last; i++ {
		hasHole = hasHole || g[i] == ""
	}
	return last, hasHole
}

// onDisk returns the lines that the machine still has, in all its files.
func (l *life) onDisk() (lines []string) {
	for _, file := range l.rotated {
		lines = append(lines, file.lines...)
	}
	return slices.AppendSeq(lines, strings.Lines(l.read(l.chain)))
}

func (l *life) allLines() []string { return l.gone.putBack(l.onDisk()) }

// playYears takes random honest steps over three days. At its end the last day has anchored records, and there is a pack.
func (l *life) playYears() {
	steps := []func(){l.work, l.work, l.changeKey, l.crashAndGoOn, l.packAnyPeriod, l.prune, l.prune, l.erase}
	if l.plain {
		steps = append(steps[:5], l.rotate, l.rotate, l.deleteOldestFile, l.deleteOldestFile)
	}
	l.work()
	for range 2 {
		if l.plain && !l.oneIn(4) {
			l.rotate()
		}
		l.newDay()
		for range l.dice.IntN(4) {
			pick(l, steps...)()
		}
	}
	l.work()
	l.packAnyPeriod()
}

// work records, and anchors in every log that the auditor asks.
func (l *life) work() {
	l.record()
	l.anchorEverywhere()
}

func (l *life) anchorEverywhere() {
	if l.auditorPolicy == l.bothLogs {
		l.joinSecondLog()
	}
	for _, state := range l.states {
		l.mustAnchor("submit", state)
	}
}

func (l *life) changeKey() {
	l.newKey()
	l.work()
}

func (l *life) crashAndGoOn() {
	l.crash()
	l.work()
}

// newDay starts with some records, and keeps a lookup as watch would at midnight.
func (l *life) newDay() {
	l.awaitEpochs()
	l.days = append(l.days, day{nextSecond(), len(longestOf(l.promises))})
	l.Logf("a new day: %+v", l.today())
	l.work()
	for _, state := range l.states {
		l.must("", "submit", l.home, "--state", state, "--lookup-interval", "1s")
	}
}

// awaitEpochs is needed because a log dates a statement by the next epoch, for which a lookup waits.
func (l *life) awaitEpochs() {
	for i := range l.states {
		l.must("", "lookup", l.ids[len(l.ids)-1], "--policy", l.policies[i])
	}
	l.promises[len(l.promises)-1].to = time.Now()
}

func (l *life) today() day { return l.days[len(l.days)-1] }

func (l *life) prune() { l.pruneBefore(pick(l, l.days...)) }

func (l *life) pruneBefore(d day) {
	l.remove(0, d.anchored, "prune", "--before", display.Time(d.start))
}

// erase takes any record that is not the event of a removal.
func (l *life) erase() {
	l.work()
	var erasable []int
	for i, line := range l.allLines() {
		if l.gone[i] == "" && strings.Contains(line, `"step"`) {
			erasable = append(erasable, i)
		}
	}
	l.eraseAt(pick(l, erasable...))
}

func (l *life) eraseAt(i int) { l.remove(i, i+1, "erase", "--record", fmt.Sprint(i+1)) }

// remove runs a command that should drop just the lines from position first up to end, and anchor an event that says so.
func (l *life) remove(first, end int, command string, flags ...string) {
	from := time.Now()
	lines := l.dropFrom(l.home, l.gone, first, end, command, flags...)
	if len(lines) > len(longestOf(l.promises)) {
		l.promises = append(l.promises, promise{l.ids[len(l.ids)-1], l.states[0], lines, false, from, time.Now()})
	}
	l.anchorEverywhere()
}

// dropFrom notes what goes from a home, checks that nothing else does, and returns all the chain's lines.
func (l *life) dropFrom(home string, g gone, first, end int, command string, flags ...string) []string {
	read := func() []string { return g.putBack(slices.Collect(strings.Lines(l.read(home + "/audit.jsonl")))) }
	before := read()
	l.must("", append([]string{command, home}, flags...)...)
	for i := first; i < end; i++ {
		g[i] = before[i]
	}
	after := read()
	if len(after) < len(before) || len(after) > len(before)+1 || !slices.Equal(after[:len(before)], before) {
		l.Fatalf("%s should have dropped records %d to %d of\n%q\nand with those put back, the chain is\n%q", command, first+1, end, before, after)
	}
	return after
}

// rotate may leave records that are not anchored yet, or half a line, in the old file.
func (l *life) rotate() {
	pick(l, l.record, l.work, l.crash)()
	l.rotateAs(l.read(l.chain))
	l.work()
}

// rotateAs empties the live file, and leaves text as the newest of the numbered files.
func (l *life) rotateAs(text string) {
	l.Log("rotate")
	for i := range l.rotated {
		l.check(os.Remove(l.rotatedPath(i)))
		l.rotated[i].compressed = l.rotated[i].compressed || l.oneIn(2)
	}
	l.unfinished = ""
	lines := slices.Collect(strings.Lines(strings.TrimSuffix(text, "\n") + "\n"))
	l.rotated = append(l.rotated, rotatedFile{lines: lines})
	newest := len(l.rotated) - 1
	for i, file := range l.rotated[:newest] {
		l.writeRotated(l.rotatedPath(i), file)
	}
	if l.oneIn(2) {
		l.check(os.Rename(l.chain, l.rotatedPath(newest)))
	}
	l.write(l.rotatedPath(newest), text)
	l.write(l.chain, "")
}

func (l *life) rotatedPath(i int) string {
	path := fmt.Sprint(l.chain, ".", len(l.rotated)-i)
	if l.rotated[i].compressed {
		path += ".gz"
	}
	return path
}

func (l *life) writeRotated(path string, file rotatedFile) {
	text := strings.Join(file.lines, "")
	if file.compressed {
		var compressed bytes.Buffer
		w := gzip.NewWriter(&compressed)
		_, err := w.Write([]byte(text))
		l.check(err)
		l.check(w.Close())
		text = compressed.String()
	}
	l.write(path, text)
}

func (l *life) deleteOldestFile() {
	if len(l.rotated) == 0 {
		l.rotate()
	}
	l.Log("delete", l.rotatedPath(0))
	l.check(os.Remove(l.rotatedPath(0)))
	for _, line := range l.rotated[0].lines {
		l.gone[len(l.gone)] = line
	}
	l.rotated = l.rotated[1:]
}

func (l *life) packAnyPeriod() {
	var p period
	first := l.dice.IntN(len(l.days))
	if !l.oneIn(4) {
		p.since = l.days[first].start
	}
	if l.oneIn(2) {
		p.until = pick(l, l.days[first:]...).start
	}
	l.packs = append(l.packs, l.packPeriod(p))
}

var (
	reportedRecords = regexp.MustCompile(`The pack shows .* to record (\d+)\.`)
	reportedEnd     = regexp.MustCompile(`End: .* as of (\S+),`)
)

// packPeriod makes a pack, and checks that it reveals nothing beyond the edges that the command reports.
func (l *life) packPeriod(p period) exhibit {
	l.awaitEpochs()
	e := exhibit{path: l.newPath(".zip"), ids: slices.Clone(l.ids), isPack: true, promises: len(l.promises), period: p}
	said := l.must("", append([]string{"pack", l.home, "--policy", l.auditorPolicy, "-o", e.path}, p.packFlags()...)...)
	l.Log(said)
	lines := l.allLines()
	first, end := l.anchoredBefore(p.since), len(lines)
	if !p.until.IsZero() {
		end = l.checkEnd(p, said)
		later := slices.IndexFunc(l.promises, func(made promise) bool { return len(made.lines) > end })
		if later >= 0 {
			e.promises = later
		}
	}
	var want string
	for i, line := range lines[:end] {
		if i >= first && l.gone[i] == "" {
			want += line
		}
	}
	e.lastGone, e.hasHole = l.gone.between(first, end)
	got := l.chainsIn(e)[0]
	if got != want {
		l.Errorf("the pack for %+v should show\n%s\nand shows\n%s", p, want, got)
	}
	return e
}

// checkEnd returns the number of the last record in a pack for a period that has ended.
func (l *life) checkEnd(p period, said string) int {
	edge := p.until
	if m := reportedEnd.FindStringSubmatch(said); m != nil {
		l.check(edge.UnmarshalText([]byte(m[1])))
	}
	m := reportedRecords.FindStringSubmatch(said)
	if m == nil {
		l.Fatal("the command does not say where the pack ends")
	}
	last, err := strconv.Atoi(m[1])
	l.check(err)
	// The edge is rounded down to a second.
	if last < l.anchoredBefore(p.until) || last > l.anchoredBefore(edge.Add(time.Second)) {
		l.Errorf("the pack for %+v ends at record %d, and its edge is said to be %v", p, last, edge)
	}
	return last
}

// anchoredBefore is the most records that can have been anchored before a time.
func (l *life) anchoredBefore(t time.Time) (count int) {
	for _, p := range l.promises {
		if p.from.Before(t) {
			count = max(count, len(p.lines))
		}
	}
	return count
}
