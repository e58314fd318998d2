package durable

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/gofrs/flock"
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
//
// It waits in the system's own queue, since hundreds of processes that polled would starve the one that holds the lock.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	unlock, err = TryLock(path)
	if !errors.Is(err, ErrLocked) {
		return unlock, err
	}
	errStillLocked := err
	stored, _ := queuePlaces.LoadOrStore(path, make(chan struct{}, 1))
	place, _ := stored.(chan struct{})
	select {
	case place <- struct{}{}:
	case <-ctx.Done():
		return nil, errStillLocked
	}

	l := flock.New(path)
	locked := make(chan error)
	go func() {
		defer func() { <-place }()
		select {
		case locked <- l.Lock():
		case <-ctx.Done():
			_ = l.Unlock()
		}
	}()
	select {
	case err = <-locked:
	case <-ctx.Done():
		err = errStillLocked
	}
	if err != nil {
		return nil, err
	}
	return func() { _ = l.Unlock() }, nil
}

// queuePlaces has a channel with room for one for each path that this process has waited for. A wait in the system's
// queue cannot be called off and takes a thread, so a lock that is stuck for days must not gather more than one.
var queuePlaces sync.Map
