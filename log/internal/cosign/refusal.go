package cosign

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/anchorlog/anchorlog/internal/retry"
)

const (
	minWitnessRetry = 25 * time.Millisecond
	maxWitnessRetry = time.Second
	// These are for a witness that answers 429, which need not say how long to stay away.
	minRateLimitedRetry = time.Second
	maxRateLimitedRetry = time.Minute
)

// A response is what a witness sent back for one request.
type response struct {
	status     int
	body       []byte
	retryAfter time.Duration // from the header of that name, and at most an hour
}

// A refusal is a response whose status has no meaning of its own in the protocol, such as 429 or 503.
type refusal struct{ response }

func (r *refusal) Error() string {
	if r.retryAfter > 0 {
		return fmt.Sprintf("HTTP %d, and it asks to be left alone for %v: %.100q", r.status, r.retryAfter.Round(time.Second), r.body)
	}
	return fmt.Sprintf("HTTP %d: %.100q", r.status, r.body)
}

// pauses are the waits between one witness's failures.
type pauses struct {
	failed, rateLimited retry.Waits
}

func newPauses() pauses {
	return pauses{
		failed:      retry.Doubling(minWitnessRetry, maxWitnessRetry),
		rateLimited: retry.Doubling(minRateLimitedRetry, maxRateLimitedRetry),
	}
}

// after returns how long to leave the witness alone after a failure.
func (p pauses) after(err error) time.Duration {
	pause := p.failed.NextBackOff()
	refused, ok := errors.AsType[*refusal](err)
	switch {
	case ok && refused.retryAfter > 0:
		return max(pause, refused.retryAfter)
	case ok && refused.status == http.StatusTooManyRequests:
		return p.rateLimited.NextBackOff()
	}
	return pause
}

// reset goes back to the shortest waits, as after a success.
func (p pauses) reset() {
	p.failed.Reset()
	p.rateLimited.Reset()
}
