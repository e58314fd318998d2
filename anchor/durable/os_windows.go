package durable

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/windows"

	"github.com/anchorlog/anchorlog/internal/retry"
)

// rename writes through, since Windows cannot sync a folder. It waits out a
// reader or a virus scanner that holds the target open.
func rename(from, to string) error {
	source, err := windows.UTF16PtrFromString(from)
	if err != nil {
		return err
	}
	target, err := windows.UTF16PtrFromString(to)
	if err != nil {
		return err
	}
	move := func() error {
		return windows.MoveFileEx(source, target, windows.MOVEFILE_REPLACE_EXISTING|windows.MOVEFILE_WRITE_THROUGH)
	}
	// It gives up when the next wait would be a whole second, having waited about that long in all.
	waits := retry.Doubling(time.Millisecond, time.Second)
	whileBusy := func(err error) (time.Duration, bool) {
		busy := errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED)
		wait := waits.NextBackOff()
		return wait, busy && wait < time.Second
	}
	if err := retry.Do(context.Background(), move, whileBusy); err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}

func syncDir(string) error { return nil }

// markInUse has nothing to do: Windows refuses to remove a file that its writer has open.
func markInUse(string) (release func()) { return func() {} }

// removeIfAbandoned spares a fresh file, whose writer may have closed it in order to rename it.
func removeIfAbandoned(temp string) {
	info, err := os.Lstat(temp)
	if err == nil && time.Since(info.ModTime()) > time.Minute {
		_ = os.Remove(temp)
	}
}
