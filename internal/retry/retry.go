// Package retry repeats work that may succeed later.
//
// [Do] is the loop. Its caller decides which errors deserve another attempt,
// and usually takes the length of each wait from [Doubling] or [Jittered].
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Waits is a series of waits that grow. NextBackOff returns the next one, and
// Reset goes back to the first, as after a success.
type Waits = backoff.BackOff

// Doubling returns waits that start at first and double up to longest.
func Doubling(first, longest time.Duration) Waits {
	return &backoff.ExponentialBackOff{InitialInterval: first, Multiplier: 2, MaxInterval: longest}
}

// Jittered is [Doubling] with each wait drawn at random between half its length
// and its whole length, so that clients that failed together do not return together.
func Jittered(first, longest time.Duration) Waits {
	// The library spreads a wait to both sides: three quarters, give or take a third of that.
	return &backoff.ExponentialBackOff{
		InitialInterval:     first / 4 * 3,
		Multiplier:          2,
		MaxInterval:         longest / 4 * 3,
		RandomizationFactor: 1.0 / 3,
	}
}

// Do calls attempt until it succeeds. After each failure it asks again whether to
// go on, and how long to wait first. If the answer is no, or if ctx ends during a
// wait, it returns the last attempt's error, which says more than that of ctx.
func Do(ctx context.Context, attempt func() error, again func(error) (wait time.Duration, ok bool)) error {
	for {
		err := attempt()
		if err == nil {
			return nil
		}
		wait, ok := again(err)
		if !ok || !Sleep(ctx, wait) {
			return err
		}
	}
}

// Sleep waits for d and reports true, or reports false as soon as ctx ends.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
