package monitor

import (
	"sort"
	"time"
)

const (
	// maxEpochTimes is the length at which the list is thinned.
	maxEpochTimes = 2048
	// Thinning dates a leaf too late by at most its age divided by this.
	epochTimePrecision = 32
)

// An epochTime says that a quorum had cosigned the first Size leaves by Time.
// A statement has no time of its own, so it is dated by the first epoch that holds it.
type epochTime struct {
	Size uint64    `json:"size"`
	Time time.Time `json:"time"`
}

func (s *state) latestEpochTime() (epochTime, bool) {
	if len(s.EpochTimes) == 0 {
		return epochTime{}, false
	}
	return s.EpochTimes[len(s.EpochTimes)-1], true
}

// addEpochTime ignores an epoch that holds no more leaves than an earlier one.
func (s *state) addEpochTime(e epochTime) {
	latest, ok := s.latestEpochTime()
	if ok && e.Size <= latest.Size {
		return
	}
	s.EpochTimes = append(s.EpochTimes, e)
	if len(s.EpochTimes) >= maxEpochTimes {
		s.EpochTimes = thin(s.EpochTimes)
	}
}

// thin drops, in place, the times that matter least. It keeps the first and the last.
//
// The leaves of a dropped time are dated by the next one, so they seem later than they
// were, and never earlier. The older they are, the less that matters: times that are
// 32 hours old may end up an hour apart, and those that are 32 days old a day apart.
func thin(times []epochTime) []epochTime {
	newest := times[len(times)-1]
	kept := times[:1]
	for i := 1; i < len(times)-1; i++ {
		previous, next := kept[len(kept)-1], times[i+1]
		gapIfDropped := next.Time.Sub(previous.Time)
		age := newest.Time.Sub(next.Time)
		if gapIfDropped > age/epochTimePrecision {
			kept = append(kept, times[i])
		}
	}
	return append(kept, newest)
}

// loggedBy returns a time by which a leaf was in the log, if an epoch holds it.
func (s *state) loggedBy(index uint64) (time.Time, bool) {
	first := sort.Search(len(s.EpochTimes), func(i int) bool { return s.EpochTimes[i].Size > index })
	if first == len(s.EpochTimes) {
		return time.Time{}, false
	}
	return s.EpochTimes[first].Time, true
}
