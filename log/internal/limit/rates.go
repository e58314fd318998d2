// Package limit bounds what clients can ask of a log.
//
// [Rates] limits how often each install may write, and how many installs each
// [Sender] may bring. A [Gate] limits the requests that are under way at once.
package limit

import (
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/log/internal/reply"
)

// minSweep is the least number of keys at which a limiter looks for some to forget.
const minSweep = 1024

// Rates are the allowances of installs and of those who enrol them. The caller does the locking.
type Rates struct {
	installs limiter[anchor.ID]
	senders  limiter[string]
}

// NewRates returns full allowances. Zero is no limit.
func NewRates(statementsPerMinute, installsPerHour int) *Rates {
	return &Rates{
		installs: limiter[anchor.ID]{allowance: statementsPerMinute, period: time.Minute},
		senders:  limiter[string]{allowance: installsPerHour, period: time.Hour},
	}
}

// Charge counts a statement against its install, and a first statement against its
// sender too. If either has no allowance left, it returns the problem to answer with.
func (r *Rates) Charge(s *anchor.Statement, from Sender) error {
	isFirst := s.Log != ""
	if isFirst {
		wait := r.senders.take(from.key, time.Now())
		if wait > 0 {
			return reply.RateLimited(wait, "too many new installs from this address or token")
		}
	}
	wait := r.installs.take(s.ID, time.Now())
	if wait > 0 {
		return reply.RateLimited(wait, "too many statements from this install; the next one can cover all new records")
	}
	return nil
}

// A limiter is a token bucket per key, kept as the time at which it is full again.
// A full bucket is forgotten, so memory follows the recent rate and not the number of keys.
type limiter[K comparable] struct {
	allowance int           // how many tokens a bucket holds
	period    time.Duration // how long an empty bucket takes to fill
	full      map[K]time.Time
	sweepAt   int // the number of keys at which the full buckets are next forgotten
}

// take uses one of key's allowance, or returns how long until there is one.
func (l *limiter[K]) take(key K, now time.Time) time.Duration {
	if l.allowance <= 0 {
		return 0
	}
	full := l.full[key]
	if full.Before(now) {
		full = now
	}
	full = full.Add(l.period / time.Duration(l.allowance))
	wait := full.Sub(now) - l.period
	if wait > 0 {
		return wait
	}
	if len(l.full) >= l.sweepAt {
		l.forgetFull(now)
	}
	l.full[key] = full
	return 0
}

// forgetFull copies the rest to a new map, because a map never gives its memory back.
func (l *limiter[K]) forgetFull(now time.Time) {
	kept := map[K]time.Time{}
	for key, full := range l.full {
		if full.After(now) {
			kept[key] = full
		}
	}
	l.full = kept
	l.sweepAt = max(minSweep, 2*len(kept))
}
