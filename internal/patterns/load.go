package patterns

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/anchorlog/anchorlog/internal/textfile"
)

const (
	// File is the name of the file in a home.
	File = "redaction-patterns.txt"

	maxFileSize = 64 << 10
	// A file system may give two changes the same time if they are less than clockStep apart.
	clockStep = 2 * time.Second
)

// ErrUnusable is part of every error of [Load].
var ErrUnusable = errors.New("nothing is recorded until the redaction patterns are mended")

// A version is what a file held when it was last read.
type version struct {
	info    fs.FileInfo
	settled bool // any later change will show in info
	content []byte
	set     Set
	err     error
}

// versions has a *version for the path of each file that this process has read.
var versions sync.Map

// Load returns the patterns that a home has now, or none if it has no such file. It costs one
// system call unless the file has changed, so it is meant to be called for each record.
func Load(home string) (Set, error) {
	path := filepath.Join(home, File)
	set, err := load(path)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrUnusable, path, err)
	}
	return set, nil
}

func load(path string) (Set, error) {
	info, err := os.Lstat(path)
	// A home that is no folder has no patterns, and is reported by whoever opens it.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	// A link that leads nowhere is an error, since somebody meant there to be patterns.
	if err == nil && info.Mode()&fs.ModeSymlink != 0 {
		info, err = os.Stat(path)
	}
	if err != nil {
		return nil, unreadable(err)
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a plain file")
	}
	stored, _ := versions.Load(path)
	last, _ := stored.(*version)
	if last != nil && last.settled && isSame(last.info, info) {
		return last.set, last.err
	}

	next := &version{info: info, settled: time.Since(info.ModTime()).Abs() > clockStep}
	next.content, err = read(path)
	if err != nil {
		return nil, unreadable(err)
	}
	if last != nil && bytes.Equal(last.content, next.content) {
		next.set, next.err = last.set, last.err
	} else {
		next.set, next.err = decode(next.content)
	}
	versions.Store(path, next)
	return next.set, next.err
}

func isSame(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// unreadable leaves out the path, which Load adds to every error.
func unreadable(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("it cannot be read, or what it links to cannot: %v", err) //nolint:errorlint // it must not pass for a missing home
}

// read returns a file's content, or one byte more of it than is allowed.
func read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileSize+1))
}

func decode(content []byte) (Set, error) {
	if len(content) > maxFileSize {
		return nil, fmt.Errorf("it is larger than %d KiB, the limit", maxFileSize>>10)
	}
	// A copy that failed, or has only begun, leaves an empty file. That must not turn the patterns off.
	if len(content) == 0 {
		return nil, errors.New("it is empty; to have no patterns, delete it or leave a # comment in it")
	}
	text, err := textfile.Decode(content)
	if err != nil {
		return nil, err
	}
	return parse(string(text))
}
