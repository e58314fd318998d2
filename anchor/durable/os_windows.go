package durable

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/windows"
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
	for wait := time.Millisecond; ; wait *= 2 {
		err = windows.MoveFileEx(source, target, windows.MOVEFILE_REPLACE_EXISTING|windows.MOVEFILE_WRITE_THROUGH)
		if err == nil {
			return nil
		}
		busy := errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED)
		if !busy || wait > time.Second {
			return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
		}
		time.Sleep(wait)
	}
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
