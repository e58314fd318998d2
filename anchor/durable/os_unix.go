//go:build !windows

package durable

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func rename(from, to string) error { return os.Rename(from, to) }

func syncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

// markInUse tells removeIfAbandoned that the file has a writer, until release or the end of the process.
func markInUse(temp string) (release func()) {
	f, err := os.Open(temp)
	if err != nil {
		return func() {}
	}
	// Where there are no locks, removeIfAbandoned gets none either, and leaves the file alone.
	_ = unix.Flock(int(f.Fd()), unix.LOCK_SH)
	return func() { _ = f.Close() }
}

// removeIfAbandoned removes a temporary file unless a writer has marked it as in use.
func removeIfAbandoned(temp string) {
	f, err := os.OpenFile(temp, os.O_RDWR|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer f.Close()
	if unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return
	}
	// An empty file holds no piece of anything, and its writer may be about to mark it.
	info, err := f.Stat()
	if err == nil && info.Size() > 0 {
		_ = os.Remove(temp)
	}
}
