package retry

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"
)

func TestWaitsDoubleUpToTheLongest(t *testing.T) {
	exact, jittered := Doubling(time.Second, 5*time.Second), Jittered(time.Second, 5*time.Second)
	for range 200 {
		for _, want := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 5 * time.Second, 5 * time.Second} {
			got := exact.NextBackOff()
			if got != want {
				t.Fatalf("waited %v, want %v", got, want)
			}
			got = jittered.NextBackOff().Round(time.Microsecond)
			if got < want/2 || got > want {
				t.Fatalf("waited %v, want between half of %v and all of it", got, want)
			}
		}
		exact.Reset()
		jittered.Reset()
	}
}

func TestDoReturnsTheLastError(t *testing.T) {
	for name, c := range map[string]struct {
		succeedsAt, givesUpAt, cancelsAt int
		want                             string
	}{
		"success":   {succeedsAt: 3, want: "<nil>"},
		"given up":  {givesUpAt: 3, want: "attempt 3"},
		"cancelled": {cancelsAt: 3, want: "attempt 3"},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		attempts := 0
		err := Do(ctx, func() error {
			attempts++
			if attempts == c.succeedsAt {
				return nil
			}
			return fmt.Errorf("attempt %d", attempts)
		}, func(error) (time.Duration, bool) {
			if attempts == c.cancelsAt {
				cancel()
				return time.Hour, true
			}
			return 0, attempts != c.givesUpAt
		})
		cancel()
		if fmt.Sprint(err) != c.want || attempts != 3 || errors.Is(err, context.Canceled) {
			t.Errorf("%s: %v after %d attempts", name, err, attempts)
		}
	}
}
