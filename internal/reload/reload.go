// Package reload lets a server follow edits to a file, such as its tokens or its certificate.
package reload

import (
	"io/fs"
	"log/slog"
	"os"
	"sync"
)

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
	switch {
	case changed:
		f.complaint = ""
		slog.Info("reloaded", "file", f.path)
	case err != nil && err.Error() != f.complaint:
		f.complaint = err.Error()
		slog.Error("cannot reload, so the last good content stays in force", "file", f.path, "cause", err)
	}
	return f.value
}

// refresh loads the file unless it looks as it did at the last load.
func (f *file[T]) refresh() (changed bool, err error) {
	now, err := os.Stat(f.path)
	if err != nil {
		return false, err
	}
	if f.loaded != nil && unchanged(f.loaded, now) {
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

func unchanged(before, now fs.FileInfo) bool {
	return os.SameFile(before, now) && now.ModTime().Equal(before.ModTime()) && now.Size() == before.Size()
}
