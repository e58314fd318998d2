// Package durable writes files so that a crash or a power cut leaves either
// the old content or the new, and locks folders against a second process.
//
// On Linux a file has no name until it is whole, so a killed process leaves no
// piece of it. Where the system or the file system cannot do that, it is written
// as .NAME.tmp123, which the next [Write] or [Sweep] of the same path removes.
//
// durable.go and lock.go have the API. publish.go has the steps of a write, and
// the other files have what differs between operating systems.
package durable

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// WriteFile replaces path atomically. When it returns nil, the data is on disk.
func WriteFile(path string, data []byte, perm fs.FileMode) error {
	return publication{path: path, perm: perm, replace: true}.publish(writeAll(data))
}

// Write is WriteFile for content that is streamed. If write fails, path stays as it was.
func Write(path string, perm fs.FileMode, write func(io.Writer) error) error {
	return publication{path: path, perm: perm, replace: true, streamed: true}.publish(write)
}

// Create is WriteFile for a file that must never be overwritten, such as a key.
// If path exists, the error wraps [fs.ErrExist].
func Create(path string, data []byte, perm fs.FileMode) error {
	return publication{path: path, perm: perm}.publish(writeAll(data))
}

// Rename puts a file that is on disk in the place of another in the same folder, atomically.
func Rename(from, to string) error {
	if err := rename(from, to); err != nil {
		return err
	}
	return syncDir(filepath.Dir(to))
}

func writeAll(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

// writeError names the file that the caller knows, not the temporary one.
func writeError(path string, err error) error {
	cause := errors.Unwrap(err)
	if cause != nil {
		err = cause
	}
	return &fs.PathError{Op: "write", Path: path, Err: err}
}

func tempPrefix(path string) string { return "." + filepath.Base(path) + ".tmp" }

// Sweep removes the temporary files that crashes left while writing path.
// Call it only while holding the lock that covers path.
func Sweep(path string) {
	for _, temp := range tempFiles(path) {
		_ = os.Remove(temp)
	}
}

// tempFiles lists the temporary files of path, whether or not somebody still writes them.
func tempFiles(path string) []string {
	var temps []string
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, e := range entries {
		number, ok := strings.CutPrefix(e.Name(), tempPrefix(path))
		isNumber := number != "" && strings.Trim(number, "0123456789") == ""
		if ok && isNumber {
			temps = append(temps, filepath.Join(filepath.Dir(path), e.Name()))
		}
	}
	return temps
}

// MkdirAll is [os.MkdirAll] whose new folders survive a power cut.
func MkdirAll(dir string, perm fs.FileMode) error {
	dir = filepath.Clean(dir)
	info, err := os.Stat(dir)
	if err == nil && info.IsDir() {
		return nil
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := MkdirAll(parent, perm|0o755); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, perm); err != nil {
		return err
	}
	return syncDir(parent)
}

// ReadFile is [os.ReadFile] that refuses a file of more than limit bytes.
func ReadFile(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than %d bytes, the limit for such a file; "+
			"check that it is the right one", path, limit)
	}
	return data, nil
}
