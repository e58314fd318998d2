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

// addGap takes records that are not shown, and so need no ts.
func (r *recordRun) addGap(first, last uint64) {
	r.first = cmp.Or(r.first, first)
	r.last = last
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
	// earliestIndex is that of the series' first statement that covers any of the records.
	earliestIndex uint64
}

// lag returns how long the run's oldest record waited for its anchor.
func (r *anchoredRun) lag() time.Duration { return max(0, r.statement.time.Sub(r.oldest.ts)) }

// lead returns how long after its anchor the run's newest ts lies. As a rule that is negative.
func (r *anchoredRun) lead() time.Duration { return r.newest.ts.Sub(r.statement.time) }

// A timeline gives each record the earliest time that a matching statement proves, in constant memory.
// It is given records and statements in the order of the chain.
type timeline struct {
	series []*series
	maxLag time.Duration
	// tolerance is how long after its anchor a ts may lie.
	tolerance time.Duration
	// since is the start of the period. The lags of records that were anchored before it do not count.
	since   time.Time
	onRange func(Range) error

	// pending holds the records that no statement has given a time yet, and
	// firstIndexes the index of each series' first statement about any of them.
	pending      anchoredRun
	firstIndexes map[*series]uint64
	ranges       rangeList
	// undated counts the records of the period that have no ts. Its other fields are not used.
	undated recordRun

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
		since:     a.Since,
		onRange:   a.Range,

		firstIndexes: map[*series]uint64{},
		ranges:       rangeList{runsPerRange: 1},
	}
}

// add takes the next record, with its ts if it is dated.
func (t *timeline) add(number uint64, ts time.Time, dated bool) {
	t.pending.add(number, ts, dated)
}

// passOver takes a statement that ends inside a gap, and so cannot give a time to the records before that.
func (t *timeline) passOver() {
	if t.pending.isDated() {
		t.pending.maybeEarlier = true
	}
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
	if _, ok := t.firstIndexes[s]; !ok {
		t.firstIndexes[s] = statement.provedIndex()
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
	run := anchoredRun{
		recordRun: t.pending.recordRun, series: s, statement: statement,
		maybeEarlier: maybeEarlier, earliestIndex: t.firstIndexes[s],
	}
	t.pending = anchoredRun{}
	clear(t.firstIndexes)
	return t.addRun(run)
}

// addRun takes a run that has got its time.
func (t *timeline) addRun(run anchoredRun) error {
	if !run.statement.time.Before(t.since) {
		t.noteLag(run)
	}
	r := Range{
		First: run.first, Last: run.last,
		By: run.statement.time, Log: run.series.log.Origin, Index: run.statement.index, Policy: run.statement.checkpoint.EarlierPolicy(),
		Oldest: run.oldest.ts, Newest: run.newest.ts, EarliestIndex: run.earliestIndex,
	}
	t.ranges.add(r)
	if t.onRange == nil {
		return nil
	}
	r.Exact = !run.maybeEarlier
	r.EndsCheckpoint = run.statement.checkpoint.Size == run.statement.index+1
	return t.onRange(r)
}

// noteLag keeps of a run what the verdict on lateness needs.
func (t *timeline) noteLag(run anchoredRun) {
	t.undated.undated += run.undated
	t.undated.firstUndated = cmp.Or(t.undated.firstUndated, run.firstUndated)
	if !run.isDated() {
		return
	}
	if !t.longest.isDated() || run.lag() > t.longest.lag() {
		t.longest = run
	}
	if !run.maybeEarlier && (!t.longestCertain.isDated() || run.lag() > t.longestCertain.lag()) {
		t.longestCertain = run
	}
	if !t.postdated.isDated() && run.lead() > t.tolerance {
		t.postdated = run
	}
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
	joined.EarliestIndex = 0 // the two may be from different logs
	earlierIsOlder := !earlier.Oldest.IsZero() && earlier.Oldest.Before(later.Oldest)
	if later.Oldest.IsZero() || earlierIsOlder {
		joined.Oldest = earlier.Oldest
	}
	if earlier.Newest.After(later.Newest) {
		joined.Newest = earlier.Newest
	}
	return joined
}
