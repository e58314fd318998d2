package setup

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/owner"
)

// maxFileSize bounds every file that setup reads.
const maxFileSize = 4 << 20

// A file is what was at a path when the plan was made.
type file struct {
	path string
	// target is the path without links. Writing goes there, so that a link into a folder of dotfiles stays one.
	target string
	// info is nil if there was no file.
	info fs.FileInfo
	data []byte
}

func readFile(path string) (*file, error) {
	f := &file{path: path, target: resolve(path)}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Lstat(path); err == nil {
			return nil, fmt.Errorf("%s is a link to a file that does not exist; mend or remove the link", path)
		}
		return f, nil
	}
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	f.info = info
	f.data, err = durable.ReadFile(path, maxFileSize)
	return f, err
}

func (f *file) exists() bool { return f.info != nil }

// checkWritable refuses a file that its owner has protected, or that replacing would part from its other names.
func (f *file) checkWritable() error {
	switch {
	case !f.exists():
		return nil
	case f.info.Mode().Perm()&0o200 == 0:
		return fmt.Errorf("%s is read-only", f.path)
	case owner.Names(f.info) > 1:
		return fmt.Errorf("%s has another name (a hard link), which would not get the change", f.path)
	}
	return nil
}

// checkUnchanged fails if the file is no longer as it was read.
func (f *file) checkUnchanged() error {
	now, err := readFile(f.path)
	if err != nil {
		return err
	}
	same := now.target == f.target && now.exists() == f.exists() && bytes.Equal(now.data, f.data)
	if !same || f.exists() && now.info.Mode() != f.info.Mode() {
		return fmt.Errorf("%s has changed since the changes were planned, and is left as it is; run the command again", f.path)
	}
	return nil
}

// write replaces the file atomically, and keeps its permissions and its owner. A new file is for the user alone.
func (f *file) write(data []byte) error {
	if err := f.checkUnchanged(); err != nil {
		return err
	}
	if !f.exists() {
		if err := durable.MkdirAll(filepath.Dir(f.target), 0o700); err != nil {
			return err
		}
		return durable.Create(f.target, data, 0o600)
	}
	return f.writeLike(f.target, data)
}

// writeLike writes to any path with this file's permissions, owner and group.
func (f *file) writeLike(path string, data []byte) error {
	return durable.Write(path, f.info.Mode().Perm(), func(w io.Writer) error {
		if err := owner.Give(w, f.info); err != nil {
			return err
		}
		_, err := w.Write(data)
		return err
	})
}

func (f *file) remove() error {
	if err := f.checkUnchanged(); err != nil {
		return err
	}
	return os.Remove(f.target)
}

// unusedName returns the first of the paths name, name.2, name.3 and so on at which there is nothing.
func unusedName(name string) string {
	path := name
	for n := 2; ; n++ {
		if _, err := os.Lstat(path); err != nil {
			return path
		}
		path = fmt.Sprint(name, ".", n)
	}
}

// copyTo saves the file as it was read, at a path that must be unused.
func (f *file) copyTo(path string) error {
	// Creating it first makes sure that nothing is overwritten.
	if err := durable.Create(path, f.data, 0o600); err != nil {
		return err
	}
	return f.writeLike(path, f.data)
}

// missingFolders returns the folders that writing to path would make, the deepest first.
func missingFolders(path string) []string {
	var missing []string
	for folder := filepath.Dir(path); folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Lstat(folder); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, folder)
	}
	return missing
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
