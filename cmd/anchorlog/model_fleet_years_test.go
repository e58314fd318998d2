package main

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

// This file has the organisations that prune, erase and hand over periods: their lives, their truth and their cheats.
// They lose no records, and so whatever is missing is a gap.

// A retention lets records expire at an age.
type retention struct {
	age      time.Duration
	declared time.Time
}

// playYears takes random honest steps. Nothing is pruned or erased once the dispute is announced.
func (o *organisation) playYears() {
	first, second := o.newDisk(o.newName()), o.newDisk(o.newName())
	o.enrol([]*disk{first, second})
	o.work(first)
	o.work(second)
	steps := []func(*disk){o.work, o.changeKey, o.clone, o.runJob, o.retire, o.replaceFleetKey}
	pick(o.life, steps...)(o.anyDisk())
	o.startDay()
	removals := []func(*disk){o.pruneExpired, o.eraseAndDeclare}
	pick(o.life, removals...)(o.anyDisk())
	for range o.dice.IntN(3) {
		pick(o.life, slices.Concat(steps, removals)...)(o.anyDisk())
	}
	o.announceDispute()
	if o.oneIn(2) {
		pick(o.life, steps...)(o.anyDisk())
	}
	if o.oneIn(2) {
		o.since = o.dayStart
	}
}

func (o *organisation) startDay() {
	o.must("", "lookup", o.lastToAnchor, "--policy", o.policy)
	o.dayStart = nextSecond()
	o.Log("a new day starts at", o.dayStart)
}

func (o *organisation) recordsOf(d *disk) []string { return d.gone.putBack(o.linesOf(d.chain())) }

// noteStatement notes that the disk's key has anchored these lines, at some time after from.
func (o *organisation) noteStatement(d *disk, lines []string, from time.Time) {
	o.lastToAnchor = d.key().id
	d.key().statements = append(d.key().statements, lines)
	d.remembered = append(d.remembered, promise{lines: lines, from: from})
	for _, line := range lines {
		if o.anchoredAt[line].IsZero() {
			o.anchoredAt[line] = from
		}
	}
}

func (o *organisation) removeOn(d *disk, first, end int, command string, flags ...string) {
	from := time.Now()
	lines := o.dropFrom(d.home, d.gone, first, end, command, flags...)
	if len(lines) > d.key().anchored() {
		o.noteStatement(d, lines, from)
	}
}

// pruneOn drops all that was anchored before today.
func (o *organisation) pruneOn(d *disk) {
	o.work(d)
	// A home that has lost its old keys knows only when the others anchored its records.
	old := 0
	for _, p := range d.remembered {
		if p.from.Before(o.dayStart) {
			old = max(old, len(p.lines))
		}
	}
	o.prunedBlindly = o.prunedBlindly || d.forgetful && old > 0
	o.removeOn(d, 0, old, "prune", "--before", display.Time(o.dayStart))
}

func (o *organisation) retain(age time.Duration) {
	o.retention = &retention{age, time.Now()}
	o.must("", "fleet", "declare", o.fleet().dir, "--retain", age.String(), "--reason", "records policy")
}

func (o *organisation) pruneExpired(d *disk) {
	if o.retention == nil {
		o.retain(time.Second)
	}
	time.Sleep(time.Until(o.dayStart.Add(o.retention.age)))
	o.pruneOn(d)
}

func (o *organisation) eraseOn(d *disk, i int) {
	o.removeOn(d, i, i+1, "erase", "--record", fmt.Sprint(i+1))
}

func (o *organisation) declareErased(d *disk, i int) {
	o.erasedAt[o.recordsOf(d)[i]] = time.Now()
	o.must("", "fleet", "declare", o.fleet().dir, d.key().id, "--erased", fmt.Sprint(i+1), "--reason", "a request")
}

func (o *organisation) eraseAndDeclare(d *disk) {
	o.work(d)
	var erasable []int
	for i, line := range o.recordsOf(d) {
		if d.gone[i] == "" && strings.Contains(line, `"step"`) {
			erasable = append(erasable, i)
		}
	}
	i := pick(o.life, erasable...)
	steps := []func(*disk, int){o.eraseOn, o.declareErased}
	if o.oneIn(2) {
		slices.Reverse(steps)
	}
	for _, step := range steps {
		step(d, i)
	}
}

// checkHonestYears demands exit 0 in a dispute. Without one no exception counts, which is no accusation.
// Nor is it one that a forgotten key's last statement cannot be checked, once a prune has left it inside a gap.
func (o *organisation) checkHonestYears(q fleetQuestion, v fleetVerdict) {
	isUnexpected := func(f fleet.Finding) bool {
		insideGap := f.Reason == audit.Untrusted && strings.Contains(f.Detail, "inside a gap")
		expected := f.Reason == audit.Declared && !q.disputed || insideGap && o.prunedBlindly
		return !expected
	}
	if v.exit != cli.ExitOK && v.exit != cli.ExitUnknown || slices.ContainsFunc(v.Findings, isUnexpected) {
		o.Errorf("%+v: an honest life gets exit %d: %+v", q, v.exit, v.Findings)
	}
}

// checkYearsOK fails unless each record that a key anchored is in the packs that the report names, or in a listed gap with a true excuse.
func (o *organisation) checkYearsOK(q fleetQuestion, v fleetVerdict) {
	for _, k := range o.keysAskedAbout(q) {
		listed := v.key(k)
		if listed == nil {
			o.Errorf("%+v: false OK: the key %s of %s is left out", q, k.id, k.machine)
			continue
		}
		anchored := k.statements[len(k.statements)-1]
		chain := v.machine(k.machine).Chains[listed.Chain-1]
		if len(chain.Reports) == 0 {
			o.checkShown(q, anchored, nil, chain.Gaps)
		}
		for _, r := range chain.Reports {
			o.checkShown(q, anchored, slices.Collect(strings.Lines(o.chainsBelow(r.Evidence.Path)[0])), r.Gaps)
		}
	}
}

func (o *organisation) checkShown(q fleetQuestion, anchored, shown []string, gaps []audit.Gap) {
	inPrefix := true
	for i, line := range anchored {
		switch {
		case isInGap(gaps, i):
			if !o.mayLeaveOut(q, line, inPrefix) {
				o.Errorf("%+v: false OK: nothing excuses leaving out record %d: %s", q, i+1, line)
			}
		case len(shown) == 0 || shown[0] != line:
			o.Errorf("%+v: false OK: record %d is neither shown nor in a gap: %s", q, i+1, line)
			return
		default:
			shown, inPrefix = shown[1:], false
		}
	}
}

func (o *organisation) mayLeaveOut(q fleetQuestion, line string, inPrefix bool) bool {
	isEarly := func(declared time.Time) bool { return q.disputed && !declared.IsZero() && declared.Before(o.dispute) }
	anchored := o.anchoredAt[line]
	switch {
	case isEarly(o.erasedAt[line]):
		return true
	case !inPrefix:
		return false
	case !o.since.IsZero():
		return anchored.Before(o.since)
	}
	return o.retention != nil && isEarly(o.retention.declared) && anchored.Add(o.retention.age).Before(o.dispute)
}

var fleetCheatsOverYears = []fleetCheat{
	{name: "passes a gap in the middle off as retention", do: expireMiddle, years: true},
	{name: "prunes after the dispute", do: pruneAfterDispute, years: true},
	{name: "prunes what is younger than its retention", do: pruneTooYoung, years: true},
	{name: "hides the period's records in the prefix", do: shortenPeriod, years: true},
	{name: "leaves a machine out of a period", do: leaveMachineOutOfPeriod, years: true},
	{name: "never declares an erasure", do: eraseSecretly, years: true},
	{name: "declares an erasure after the dispute", do: declareErasureLate, years: true},
	{name: "declares an erasure in advance", do: declareErasureInAdvance, years: true},
}

func expireMiddle(o *organisation, _ *disk) plot {
	d := o.newMachine()
	first := d.key().anchored()
	o.work(d)
	end := d.key().anchored()
	o.retain(time.Second)
	o.startDay()
	o.work(d)
	o.announceDispute()
	o.since = time.Time{}
	p := o.plotAbout(d)
	o.editPack(p.packOf(d), func(e exhibit) {
		o.forgeGaps(e, o.recordsOf(d), nil, func(i int) bool { return first <= i && i < end })
	})
	return p
}

func pruneAfterDispute(o *organisation, d *disk) plot {
	o.startDay()
	o.pruneExpired(d)
	return o.plotAbout(d)
}

func pruneTooYoung(o *organisation, d *disk) plot {
	// What has expired under the retention before this one stays excused.
	o.retain(time.Hour)
	o.work(d)
	o.startDay()
	o.pruneOn(d)
	o.announceDispute()
	return o.plotAbout(d)
}

// shortenPeriod has a retention too, which excuses nothing inside a period.
func shortenPeriod(o *organisation, d *disk) plot {
	asked := o.dayStart
	o.retain(time.Second)
	o.startDay()
	o.work(d)
	o.announceDispute()
	o.since = o.dayStart
	p := o.plotAbout(d)
	o.since = asked
	return p
}

func leaveMachineOutOfPeriod(o *organisation, d *disk) plot {
	o.since = o.dayStart
	return leaveMachineOut(o, d)
}

// eraseSecretly may declare the record before, which is still there.
func eraseSecretly(o *organisation, d *disk) plot {
	o.work(d)
	last := d.key().anchored() - 1
	if o.oneIn(2) {
		o.declareErased(d, last-1)
	}
	o.eraseOn(d, last)
	o.announceDispute()
	return o.plotAbout(d)
}

func declareErasureLate(o *organisation, d *disk) plot {
	last := d.key().anchored() - 1
	o.eraseOn(d, last)
	o.declareErased(d, last)
	return o.plotAbout(d)
}

// declareErasureInAdvance writes the entry by hand. It can have the number of records right, but not their root.
func declareErasureInAdvance(o *organisation, d *disk) plot {
	const entry = `{"entry":"erased","id":%q,"reason":"just in case","records":"%[2]d","statement":{"records":%[2]d,"root":%[3]q}}` + "\n"
	next := d.key().anchored() + 1
	guess := base64.StdEncoding.EncodeToString(make([]byte, sha256.Size))
	o.write(o.fleet().file(), o.read(o.fleet().file())+fmt.Sprintf(entry, d.key().id, next, guess))
	o.must("", "submit", o.fleet().dir)
	o.work(d)
	o.eraseOn(d, next-1)
	o.announceDispute()
	return o.plotAbout(d)
}
