package audit

import (
	"fmt"
	"time"
)

// A pack may lack receipts. This file works out how much that coarsens its times, from the
// receipts that are there (section 7.6 of the specification), and what it leaves in doubt.

// A Resolution says how much later a record's time may be, because a pack lacks the receipts of some statements.
type Resolution struct {
	// Bounded is false if some of those statements have no dated one before them. Seconds is then 0.
	Bounded bool   `json:"bounded"`
	Seconds uint64 `json:"seconds"`
}

// String explains the resolution in a sentence.
func (r Resolution) String() string {
	amount := "later, by an unknown amount,"
	if r.Bounded {
		amount = fmt.Sprintf("up to %v later", r.duration())
	}
	return fmt.Sprintf("The pack leaves receipts out, so its times are coarse: a record's may be %s than its own receipt would show.", amount)
}

func (r Resolution) duration() time.Duration { return time.Duration(r.Seconds) * time.Second }

// widened returns the resolution, which may be nil, with a hole between two times. The first is zero if it is not known.
func (r *Resolution) widened(start, end time.Time) *Resolution {
	if start.IsZero() || r != nil && !r.Bounded {
		return &Resolution{}
	}
	seconds := uint64(max(0, end.Unix()-start.Unix()))
	if r != nil && r.Seconds >= seconds {
		return r
	}
	return &Resolution{Bounded: true, Seconds: seconds}
}

// A holeCheck follows the holes in one series, which are the places where a pack lacks receipts.
type holeCheck struct {
	// lastDating is the last statement that matched the chain and had a time, or nil. isOpen says that a hole has come since.
	lastDating *loggedStatement
	isOpen     bool
}

// noteHole takes each statement that the walk reaches or passes over.
func (c *chainScan) noteHole(s *series, statement *loggedStatement, matches bool) {
	if !s.walksPack() {
		return
	}
	holes := &s.holes
	holes.isOpen = holes.isOpen || statement.afterHole && statement.Seq > c.gaps.prefix
	if !matches || statement.time.IsZero() {
		return
	}
	var start time.Time
	var records uint64
	if holes.lastDating != nil {
		start, records = holes.lastDating.time, holes.lastDating.Seq
	}
	if holes.isOpen && statement.Seq > records {
		c.resolution = c.resolution.widened(start, statement.time)
	}
	*holes = holeCheck{lastDating: statement}
}

// isThinned reports whether the times come from a pack that says that it was thinned. That can only raise doubts.
func (a *audit) isThinned() bool {
	p := a.evidence.Pack()
	return p != nil && p.Thinned && (a.Offline || a.anySeries((*series).walksPack))
}

// judgeHiddenPostdating is for a chain in which no ts is too far ahead of its time. It could still be too far ahead of a receipt
// that was left out.
func (c *chainScan) judgeHiddenPostdating() {
	run := &c.timeline.furthestAhead
	if !c.isThinned() || c.resolution == nil || !run.isDated() {
		return
	}
	earliest := run.statement.time.Add(-c.resolution.duration())
	if c.resolution.Bounded && run.newest.ts.Sub(earliest) <= c.tolerance() {
		return
	}
	c.report.add(Finding{
		Reason: Untrusted, First: run.newest.number, Last: run.newest.number, Advice: adviceFinerPack,
		Detail: fmt.Sprintf("the lag cannot be checked: the pack's times are too coarse to show that the ts of record %d "+
			"is at most %v ahead of its anchor", run.newest.number, c.tolerance()),
	})
}
