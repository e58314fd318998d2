package durable

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gofrs/flock"

	"github.com/anchorlog/anchorlog/internal/retry"
)

// ErrLocked means that somebody else holds a lock.
var ErrLocked = errors.New("locked by another process")

// TryLock takes an exclusive lock on the file at path, which it creates if need
// be, or fails with [ErrLocked]. The lock ends with unlock or with the process.
func TryLock(path string) (unlock func(), err error) {
	l := flock.New(path)
	ok, err := l.TryLock()
	if err != nil {
		return nil, err
	}
	if !ok {
		return nil, fmt.Errorf("%s is %w", path, ErrLocked)
	}
	return func() { _ = l.Unlock() }, nil
}

// Lock is TryLock that waits for the lock until ctx ends.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	waits := retry.Doubling(200*time.Microsecond, 10*time.Millisecond)
	attempt := func() (err error) {
		unlock, err = TryLock(path)
		return err
	}
	whileLocked := func(err error) (time.Duration, bool) {
		return waits.NextBackOff(), errors.Is(err, ErrLocked)
	}
	if err := retry.Do(ctx, attempt, whileLocked); err != nil {
		return nil, err
	}
	return unlock, nil
}
