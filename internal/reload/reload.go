// Package reload lets a server follow edits to a file, such as its tokens, its certificate or its policy.
//
// [OnChange] looks at the file whenever its content is needed. [Follow] looks at it regularly, for content that has to be put in force.
package reload

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"time"
)

// Interval is how often [Follow] looks at a file, and so how long the file must stay the same before it is read.
const Interval = time.Second

// OnChange loads a file now, and again whenever get finds that it has changed.
// While the file is unreadable, get keeps returning the last good value.
func OnChange[T any](path string, load func() (T, error)) (get func() T, err error) {
	f := &file[T]{path: path, load: load}
	_, err = f.refresh()
	if err != nil {
		return nil, err
	}
	return f.get, nil
}

// Follow hands a file's content to use until ctx ends: once soon after the start, and then after each change.
// Somebody may be writing the file in place, so it is read only after it has stayed the same for an
// [Interval], and what was read is dropped if it changed meanwhile. A failure is logged once, and tried again.
func Follow[T any](ctx context.Context, path string, load func() (T, error), use func(T) error) {
	f := &file[T]{path: path}
	var seen fs.FileInfo
	f.load = func() (T, error) {
		value, err := load()
		after, _ := os.Stat(path)
		if !unchanged(seen, after) {
			return value, errStillChanging
		}
		if err != nil {
			return value, err
		}
		return value, use(value)
	}
	ticker := time.NewTicker(Interval)
	defer ticker.Stop()
	for {
		now, _ := os.Stat(path) // refresh reports a file that stays missing
		if unchanged(seen, now) {
			_, err := f.refresh()
			f.complain(err)
		} else {
			seen = now
			f.complaint = ""
		}
		// After a slow use, the next look must still be a whole interval away.
		ticker.Reset(Interval)
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

var errStillChanging = errors.New("the file changed while it was read")

type file[T any] struct {
	path string
	load func() (T, error)

	mu sync.Mutex
	// value is what load last returned without an error, and loaded describes the file at that time.
	value  T
	loaded fs.FileInfo
	// complaint is the error that was last logged, so that it is not logged on every request.
	complaint string
}

func (f *file[T]) get() T {
	f.mu.Lock()
	defer f.mu.Unlock()
	changed, err := f.refresh()
	if changed {
		f.complaint = ""
		slog.Info("reloaded", "file", f.path)
	}
	f.complain(err)
	return f.value
}

// complain logs an error, unless it was the last one too.
func (f *file[T]) complain(err error) {
	if err == nil || errors.Is(err, errStillChanging) || err.Error() == f.complaint {
		return
	}
	f.complaint = err.Error()
	slog.Error("cannot reload, so the last good content stays in force", "file", f.path, "cause", err)
}

// refresh loads the file unless it looks as it did at the last load.
func (f *file[T]) refresh() (changed bool, err error) {
	now, err := os.Stat(f.path)
	if err != nil {
		return false, err
	}
	if unchanged(f.loaded, now) {
		return false, nil
	}
	value, err := f.load()
	if err != nil {
		return false, err
	}
	f.value = value
	f.loaded = now
	return true, nil
}

// unchanged takes nil for a file that is missing.
func unchanged(before, now fs.FileInfo) bool {
	if before == nil || now == nil {
		return before == nil && now == nil
	}
	return os.SameFile(before, now) && now.ModTime().Equal(before.ModTime()) && now.Size() == before.Size()
}
