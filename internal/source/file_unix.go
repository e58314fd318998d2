//go:build !windows

package source

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// fileID changes when a file is replaced by another.
func fileID(info fs.FileInfo) uint64 {
	if s, ok := info.Sys().(*syscall.Stat_t); ok {
		return s.Ino
	}
	return 0
}

// syncChain puts what the recorder wrote on disk. A read-only file system has nothing to sync.
func syncChain(f *os.File) error {
	err := f.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
