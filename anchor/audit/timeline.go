package audit

import (
	"cmp"
	"time"
)

// maxRanges bounds the ranges in a report. It is even, so that they can be joined in pairs.
const maxRanges = 512

// A recordRun sums up the ts members of consecutive records.
type recordRun struct {
	// first and last are the records' numbers. They are 0 while the run is empty.
	first, last uint64
	// oldest is the record with the earliest ts, and newest the one with the latest.
	oldest, newest datedRecord
	// undated counts the records without a ts, and firstUndated is the first one's number.
	undated, firstUndated uint64
}

// A datedRecord is a record's number with its own ts. The number is 0 if there is no such record.
type datedRecord struct {
	number uint64
	ts     time.Time
}

// add takes the next record, with its ts if it is dated.
func (r *recordRun) add(number uint64, ts time.Time, dated bool) {
	r.first = cmp.Or(r.first, number)
	r.last = number
	if !dated {
		r.undated++
		r.firstUndated = cmp.Or(r.firstUndated, number)
		return
	}
	if r.oldest.number == 0 || ts.Before(r.oldest.ts) {
		r.oldest = datedRecord{number, ts}
	}
	if r.newest.number == 0 || ts.After(r.newest.ts) {
		r.newest = datedRecord{number, ts}
	}
}

// isDated reports whether some record of the run has a ts.
func (r *recordRun) isDated() bool { return r.oldest.number != 0 }

// An anchoredRun is a run of records, with the statement whose receipt gives them their time.
type anchoredRun struct {
	recordRun
	series    *series
	statement *loggedStatement
	// maybeEarlier says that the records may have been anchored sooner: by a statement
	// without a usable time, or under an earlier receipt than a pack's. Such a run accuses nobody.
	maybeEarlier bool
}

// lag returns how long the run's oldest record waited for its anchor.
func (r *anchoredRun) lag() time.Duration { return max(0, r.statement.time.Sub(r.oldest.ts)) }

// A timeline gives each record the earliest time that a matching statement proves, in constant memory.
// It is given records and statements in the order of the chain.
type timeline struct {
	series []*series
	maxLag time.Duration
	// tolerance is how long after its anchor a ts may lie.
	tolerance time.Duration
	onRange   func(Range) error

	// all holds every record so far, and pending those that no statement has given a time yet.
	all     recordRun
	pending anchoredRun
	ranges  rangeList

	// longest is the run with the longest lag. longestCertain had the longest of those whose time was
	// certain when they ended. postdated is the first with a ts too long after its anchor.
	// Each is the zero run, which is not dated, until there is one.
	longest, longestCertain, postdated anchoredRun
}

func newTimeline(a *audit) timeline {
	return timeline{
		series:    a.series,
		maxLag:    a.MaxLag,
		tolerance: a.tolerance(),
		onRange:   a.Range,
		ranges:    rangeList{runsPerRange: 1},
	}
}

// add takes the next record, with its ts if it is dated.
func (t *timeline) add(number uint64, ts time.Time, dated bool) {
	t.pending.add(number, ts, dated)
	t.all.add(number, ts, dated)
}

// addStatement takes a statement about the records added so far, and whether it matches them.
func (t *timeline) addStatement(s *series, statement *loggedStatement, matches bool) error {
	givesTime := matches && !statement.time.IsZero()
	// A later statement covers earlier records too, and its receipt may be the older one.
	if givesTime && t.longestCertain.isDated() && statement.time.Sub(t.longestCertain.oldest.ts) <= t.maxLag {
		t.longestCertain.maybeEarlier = true
	}
	if t.pending.first == 0 {
		return nil
	}
	if !givesTime {
		t.pending.maybeEarlier = true
		return nil
	}
	maybeEarlier := t.pending.maybeEarlier || statement.fromLookup || s.walksPack()
	for _, other := range t.series {
		if other == s || len(other.queue) == 0 {
			continue
		}
		// Another key's or log's next statement covers these records too. If it is the sooner one, they wait for it.
		next := other.queue[0]
		if next.time.IsZero() {
			maybeEarlier = true
		} else if next.time.Before(statement.time) {
			return nil
		}
	}
	run := anchoredRun{recordRun: t.pending.recordRun, series: s, statement: statement, maybeEarlier: maybeEarlier}
	t.pending = anchoredRun{}
	return t.addRun(run)
}

// addRun takes a run that has got its time.
func (t *timeline) addRun(run anchoredRun) error {
	if run.isDated() {
		if !t.longest.isDated() || run.lag() > t.longest.lag() {
			t.longest = run
		}
		if !run.maybeEarlier && (!t.longestCertain.isDated() || run.lag() > t.longestCertain.lag()) {
			t.longestCertain = run
		}
		if !t.postdated.isDated() && run.newest.ts.Sub(run.statement.time) > t.tolerance {
			t.postdated = run
		}
	}
	r := Range{
		First: run.first, Last: run.last,
		By: run.statement.time, Log: run.series.log.Origin, Index: run.statement.index,
		Oldest: run.oldest.ts, Newest: run.newest.ts,
	}
	t.ranges.add(r)
	if t.onRange == nil {
		return nil
	}
	r.Exact = !run.maybeEarlier
	return t.onRange(r)
}

// A rangeList keeps at most maxRanges ranges, however many runs it is given.
// Whenever it is full it joins its ranges in pairs, and from then on puts twice as many runs in each.
type rangeList struct {
	list         []Range
	runsPerRange int
	// runsInLast is how many runs the list's last range holds so far.
	runsInLast int
}

func (l *rangeList) add(run Range) {
	lastHasRoom := len(l.list) > 0 && l.runsInLast < l.runsPerRange
	if lastHasRoom {
		last := &l.list[len(l.list)-1]
		*last = joinRanges(*last, run)
		l.runsInLast++
		return
	}
	if len(l.list) == maxRanges {
		for i := range maxRanges / 2 {
			l.list[i] = joinRanges(l.list[2*i], l.list[2*i+1])
		}
		l.list = l.list[:maxRanges/2]
		l.runsPerRange *= 2
	}
	l.list = append(l.list, run)
	l.runsInLast = 1
}

// joinRanges gives two adjacent ranges the later one's time. That is sound, as its statement covers the records of both.
func joinRanges(earlier, later Range) Range {
	joined := later
	joined.First = earlier.First
	earlierIsOlder := !earlier.Oldest.IsZero() && earlier.Oldest.Before(later.Oldest)
	if later.Oldest.IsZero() || earlierIsOlder {
		joined.Oldest = earlier.Oldest
	}
	if earlier.Newest.After(later.Newest) {
		joined.Newest = earlier.Newest
	}
	return joined
}
