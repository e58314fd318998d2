package source

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/windows"
)

// fileID changes when a file is replaced by another, unless Windows hands the old
// one's creation time on, which it does within 15 seconds.
func fileID(info fs.FileInfo) uint64 {
	if s, ok := info.Sys().(*syscall.Win32FileAttributeData); ok {
		return uint64(s.CreationTime.Nanoseconds())
	}
	return 0
}

// syncChain puts what the recorder wrote on disk. That takes a handle that may
// write; where Windows grants none, syncing is left to the recorder.
func syncChain(f *os.File) error {
	name, err := windows.UTF16PtrFromString(f.Name())
	if err != nil {
		return err
	}
	const share = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	const access = windows.FILE_APPEND_DATA | windows.SYNCHRONIZE
	h, err := windows.CreateFile(name, access, share, nil, windows.OPEN_EXISTING, windows.FILE_ATTRIBUTE_NORMAL, 0)
	notGranted := errors.Is(err, windows.ERROR_SHARING_VIOLATION) ||
		errors.Is(err, windows.ERROR_ACCESS_DENIED) ||
		errors.Is(err, windows.ERROR_WRITE_PROTECT)
	if notGranted {
		return nil
	}
	if err != nil {
		return &fs.PathError{Op: "sync", Path: f.Name(), Err: err}
	}
	return errors.Join(windows.FlushFileBuffers(h), windows.CloseHandle(h))
}
