package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// cheatsOverYears go on from a life that has days. Each hands over evidence whose period is the one that the auditor asks about.
var cheatsOverYears = []cheat{
	{name: "owner removes a day", do: removeDay, years: true, doomed: true},
	{name: "owner hides the period's records in the prefix", do: hideInPrefix, years: true, doomed: true},
	{name: "owner packs a shorter period", do: packShorterPeriod, years: true, doomed: true},
	{name: "owner backdates a ts", do: backdateOutOfPeriod, years: true, doomed: true, onPlain: true},
	{name: "owner removes the period's records from the disk", do: removeFromDisk, years: true, doomed: true},
	{name: "owner rewrites behind a rotation", do: rewriteBehindRotation, years: true, doomed: true, onPlain: true},
	{name: "owner ends the pack early", do: endPackEarly, years: true},
	{name: "courier changes a record after a gap", do: changeAfterGap, years: true, doomed: true},
}

// forgeGaps leaves the lines for which hide is true out of an unzipped pack, with true hashes in their place.
// The gaps are cut after each number in cuts, as is best for whoever wants them dated early.
func (l *life) forgeGaps(e exhibit, lines []string, cuts []int, hide func(i int) bool) {
	var spans []recordset.Span
	for i := range lines {
		number := uint64(i + 1)
		switch {
		case !hide(i):
		case i > 0 && hide(i-1) && !slices.Contains(cuts, i):
			spans[len(spans)-1].Last = number
		default:
			spans = append(spans, recordset.Span{First: number, Last: number})
		}
	}
	l.Logf("forge the gaps %v", spans)
	l.check(leaveOut(strings.Join(lines, ""), e.path, spans))

	path := filepath.Join(e.path, "manifest.json")
	var manifest map[string]any
	l.check(json.Unmarshal([]byte(l.read(path)), &manifest))
	manifest["format"] = "anchorlog/pack/v2"
	if l.oneIn(2) {
		manifest["since"] = display.Time(time.Now().Add(time.Hour))
	}
	changed, err := json.Marshal(manifest)
	l.check(err)
	l.write(path, string(changed))
}

// packWithout hands over a pack for the time from since on, which lacks the lines from position first up to end too.
func (l *life) packWithout(since time.Time, first, end int) exhibit {
	e := l.unzipped(l.packPeriod(period{}))
	e.since = since
	var cuts []int
	for _, p := range l.promises {
		cuts = append(cuts, len(p.lines))
	}
	l.forgeGaps(e, l.allLines(), cuts, func(i int) bool { return l.gone[i] != "" || first <= i && i < end })
	return l.deliver(e)
}

func removeDay(l *life) exhibit {
	return l.packWithout(l.days[0].start, l.days[0].anchored, l.days[1].anchored)
}

func hideInPrefix(l *life) exhibit {
	d := pick(l, l.days...)
	return l.packWithout(d.start, 0, d.anchored+1+l.dice.IntN(len(l.allLines())-d.anchored))
}

func packShorterPeriod(l *life) exhibit {
	e := l.packPeriod(period{since: l.today().start})
	e.since = pick(l, time.Time{}, l.days[0].start)
	return e
}

func backdateOutOfPeriod(l *life) exhibit {
	l.awaitEpochs()
	since := nextSecond()
	l.appendToChain(fmt.Sprintf(`{"ts":%q,"event":"step"}`+"\n", display.Time(since.Add(-48*time.Hour))))
	l.anchorEverywhere()
	backdated := len(l.allLines())
	l.work()
	l.packPeriod(period{since: since}) // which has to show the record
	return l.packWithout(since, 0, backdated)
}

func removeFromDisk(l *life) exhibit {
	switch {
	case l.plain:
		l.rotate()
		for len(l.rotated) > 0 {
			l.deleteOldestFile()
		}
	case l.oneIn(2):
		l.eraseAt(len(l.allLines()) - 1)
	default:
		l.pruneBefore(l.today())
	}
	p := period{since: l.days[0].start}
	e := pick(l, l.live(), l.packPeriod(p))
	e.period = p
	return e
}

// rewriteBehindRotation changes the last record as it moves to a rotated file.
func rewriteBehindRotation(l *life) exhibit {
	lines := slices.Collect(strings.Lines(l.read(l.chain)))
	changeRecord(l, lines[len(lines)-1:])
	l.rotateAs(strings.Join(lines, ""))
	l.record()
	if !l.oneIn(3) {
		l.try("", "submit", l.home)
	}
	e := l.handOver()
	e.since = l.today().start
	return e
}

// endPackEarly is no cheat if no lookup was kept in time, since the pack then goes further.
func endPackEarly(l *life) exhibit {
	e := l.packPeriod(period{since: l.days[0].start, until: l.days[0].start})
	e.until = l.today().start
	return e
}

func changeAfterGap(l *life) exhibit {
	e := l.unzipped(l.packPeriod(period{since: l.today().start}))
	text := l.read(e.chain)
	l.write(e.chain, strings.Replace(text, "step", "stop", 1))
	return l.deliver(e)
}
