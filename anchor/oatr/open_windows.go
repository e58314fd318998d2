package oatr

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/windows"

	"github.com/anchorlog/anchorlog/internal/retry"
)

// Open opens a file of a home for reading, without getting in the recorder's way:
// it can still append to the file, replace it or delete it, on Windows too.
func Open(path string) (*os.File, error) {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	const share = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	var handle windows.Handle
	open := func() (err error) {
		handle, err = windows.CreateFile(name, windows.GENERIC_READ, share, nil,
			windows.OPEN_EXISTING, windows.FILE_ATTRIBUTE_NORMAL, 0)
		return err
	}
	waits := retry.Doubling(time.Millisecond, time.Second)
	again := func(err error) (time.Duration, bool) {
		// A file that is being replaced gives one of these for a moment.
		busy := errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED)
		wait := waits.NextBackOff()
		return wait, busy && wait <= 100*time.Millisecond
	}
	if err := retry.Do(context.Background(), open, again); err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}
