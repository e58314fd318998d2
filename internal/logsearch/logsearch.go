// Package logsearch finds one of an install's statements in a log, without reading them all.
//
// An audit finds the start of its period here, and a prune the last record that it may drop, so the two agree.
package logsearch

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/retry"
)

// maxRetrying is how long a request is repeated to a log that says it is busy.
const maxRetrying = 10 * time.Second

// A Series is one install's statements in one log.
type Series struct {
	// Statements gives a page of them, as [client.Client.Statements] does.
	Statements func(context.Context, client.Query) (page []*client.Logged, more bool, err error)
	// LatestIndex is the index of the statement in the install's lookup.
	LatestIndex uint64
}

// LastBefore returns the last statement whose earliest receipt has a time before t, or nil if there is none.
func (s Series) LastBefore(ctx context.Context, t time.Time) (*client.Logged, error) {
	if t.IsZero() {
		return nil, nil
	}
	// A receipt without today's quorum is from before the witnesses were replaced, so the search goes on after it.
	last, err := s.LastWhere(ctx, func(logged *client.Logged) bool { return TimeOf(logged).Before(t) })
	if err != nil || last == nil || TimeOf(last).IsZero() {
		return nil, err
	}
	return last, nil
}

// LastWhere returns the last statement that passes a test, or nil. The test has to hold for the statements
// up to some point, and for none after it. It is a binary search over the log's indexes, with one request a step.
func (s Series) LastWhere(ctx context.Context, passes func(*client.Logged) bool) (*client.Logged, error) {
	var last *client.Logged
	// The statements that are left to try lie from index low up to, but not including, high.
	low, high := uint64(0), s.LatestIndex+1
	for low < high {
		middle := low + (high-low)/2
		page, _, err := s.Statements(ctx, client.Query{MinIndex: middle, Limit: 1})
		if err != nil {
			return nil, err
		}
		if len(page) > 0 && page[0].Receipt.Index < high && passes(page[0]) {
			last = page[0]
			low = last.Receipt.Index + 1
		} else {
			high = middle
		}
	}
	return last, nil
}

// TimeOf returns the time of a receipt, which is zero if it misses the policy's quorum.
func TimeOf(logged *client.Logged) time.Time {
	witnessed, _ := logged.Checkpoint.Time()
	return witnessed
}

// RetryWhileBusy repeats a request that was refused with a short Retry-After.
func RetryWhileBusy(ctx context.Context, request func() error) error {
	deadline := time.Now().Add(maxRetrying)
	return retry.Do(ctx, request, func(err error) (time.Duration, bool) {
		problem, ok := errors.AsType[*client.Problem](err)
		if !ok || problem.RetryAfter <= 0 || problem.RetryAfter > time.Until(deadline) {
			return 0, false
		}
		jitter := rand.N(problem.RetryAfter/2 + 1)
		return problem.RetryAfter + jitter, true
	})
}
