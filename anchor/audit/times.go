package audit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"
)

const (
	maxRanges = 512
	// clockSkew is how far a recorder's clock may be ahead of the witnesses' without remark.
	clockSkew = time.Minute
)

// A stretch is a run of records that one receipt gives a time to.
type stretch struct {
	first, last uint64
	// oldest is the record with the earliest ts and youngest the one with the latest, or 0 if none has one.
	oldest, youngest uint64
	earliest, newest time.Time
	// undated counts the records without a ts.
	undated, firstUndated uint64
	// loose says that they may have been anchored sooner: by a statement without a usable
	// time, or under an earlier receipt than a pack's.
	loose  bool
	series *series
	mark   *mark
}

// add takes record n, with its ts if it is dated.
func (s *stretch) add(n uint64, ts time.Time, dated bool) {
	s.first, s.last = cmp.Or(s.first, n), n
	if !dated {
		s.undated++
		s.firstUndated = cmp.Or(s.firstUndated, n)
		return
	}
	if s.oldest == 0 || ts.Before(s.earliest) {
		s.oldest, s.earliest = n, ts
	}
	if s.youngest == 0 || ts.After(s.newest) {
		s.youngest, s.newest = n, ts
	}
}

func (s *stretch) lag() time.Duration { return max(0, s.mark.time.Sub(s.earliest)) }

// A timeline gives each record the earliest time that a matching statement proves, in constant memory.
type timeline struct {
	series []*series
	// tolerance is how long after its anchor a ts may lie.
	maxLag, tolerance time.Duration
	onRange           func(Range) error

	open   stretch
	ranges []Range
	// Each range joins stride stretches. The last has joined so far.
	stride, joined int
	// longest has the longest lag, and late the longest of those that are not loose.
	longest, late stretch
	// all holds every record, and postdated is the first stretch with a ts too long after its anchor.
	all, postdated stretch
}

func (t *timeline) add(n uint64, ts time.Time, dated bool) {
	t.open.add(n, ts, dated)
	t.all.add(n, ts, dated)
}

// reach takes a statement about the records added so far.
func (t *timeline) reach(s *series, m *mark, matches bool) error {
	// A later statement covers earlier records too, and its receipt may be the older one.
	if matches && !m.time.IsZero() && t.late.oldest != 0 && m.time.Sub(t.late.earliest) <= t.maxLag {
		t.late.loose = true
	}
	if t.open.first == 0 {
		return nil
	}
	if !matches || m.time.IsZero() {
		t.open.loose = true
		return nil
	}
	loose := m.latest || s.fromPack()
	for _, other := range t.series {
		if other == s || len(other.queue) == 0 {
			continue
		}
		// Another key's or log's next statement covers these records too, perhaps sooner.
		if next := other.queue[0]; next.time.IsZero() {
			loose = true
		} else if next.time.Before(m.time) {
			return nil
		}
	}
	done := t.open
	done.series, done.mark, done.loose, t.open = s, m, done.loose || loose, stretch{}
	if done.oldest != 0 {
		if t.longest.oldest == 0 || done.lag() > t.longest.lag() {
			t.longest = done
		}
		if !done.loose && (t.late.oldest == 0 || done.lag() > t.late.lag()) {
			t.late = done
		}
		if t.postdated.youngest == 0 && done.newest.Sub(m.time) > t.tolerance {
			t.postdated = done
		}
	}
	r := Range{First: done.first, Last: done.last, By: m.time, Log: s.log.Origin, Index: m.index, Oldest: done.earliest, Newest: done.newest}
	t.keep(r)
	r.Exact = !done.loose
	if t.onRange != nil {
		return t.onRange(r)
	}
	return nil
}

// join is sound, as the later statement covers the records of both ranges.
func join(earlier, r Range) Range {
	if r.First = earlier.First; r.Oldest.IsZero() || !earlier.Oldest.IsZero() && earlier.Oldest.Before(r.Oldest) {
		r.Oldest = earlier.Oldest
	}
	if earlier.Newest.After(r.Newest) {
		r.Newest = earlier.Newest
	}
	return r
}

func (t *timeline) keep(r Range) {
	if t.joined > 0 && t.joined < t.stride {
		last := &t.ranges[len(t.ranges)-1]
		*last = join(*last, r)
		t.joined++
		return
	}
	if len(t.ranges) == maxRanges {
		for i := range maxRanges / 2 {
			t.ranges[i] = join(t.ranges[2*i], t.ranges[2*i+1])
		}
		t.ranges, t.stride = t.ranges[:maxRanges/2], 2*t.stride
	}
	t.ranges, t.joined = append(t.ranges, r), 1
}

func (c *scan) judgeTimes(ctx context.Context) {
	t, r := &c.times, c.report
	for _, found := range t.ranges {
		if found.Last = min(found.Last, r.Matched); found.First <= found.Last {
			r.Ranges = append(r.Ranges, found)
		}
	}
	for _, s := range c.series {
		if errors.Is(s.historyErr, errFalse) {
			r.add(s.failure(s.historyErr))
		} else if s.historyErr != nil {
			r.notef("Earlier statements could not be read, so times and places may be coarser than they need be: %v.", s.historyErr)
		}
	}
	if slices.ContainsFunc(c.series, func(s *series) bool { return !s.holds() }) {
		return
	}
	complete := !slices.ContainsFunc(c.series, func(s *series) bool { return !s.complete() })
	r.WholeHistory = complete && !r.AsOf.IsZero()
	if t.longest.oldest != 0 {
		r.LongestLag = &Lag{Record: t.longest.oldest, Seconds: t.longest.lag().Seconds(), Exact: complete && !t.longest.loose}
	}
	if t.postdated.youngest != 0 && c.MaxLag == 0 {
		r.notef("Some records have a ts later than their anchor, so the recorder's clock is wrong and lags mean little.")
	}
	if c.MaxLag > 0 {
		// A log that did not answer may hold an earlier anchor.
		c.judgeLag(ctx, r.WholeHistory)
	}
}
