// Package statedir reads and writes an install's state folder.
//
// The folder, HOME/anchor unless another is named, holds:
//
//	key                   the only file that cannot be rebuilt (key.go)
//	install.json          the id, the log, and what is anchored how (config.go)
//	policy                the policy, as it was given (config.go)
//	receipt.tlog-proof    the latest statement with its receipt (receipt.go)
//	frontier.json         where the anchored records end (frontier.go)
//	rotation.json         the files of a log that rotates, and their hashes (ledger.go)
//	retired/              the keys and last receipts of earlier series (retired.go)
//	lookups/              lookups from earlier days, at which a period can end (lookups.go),
//	                      and the last word of each log that has ended (ended.go)
//	watch.lock            held by a running watch, in a home that package setup has set up
//	lock                  held by whoever changes the others
//
// This package knows the files' formats. Package install decides what to write
// and in which order. An auditor reads only the settings and the ledger, to find a plain log.
package statedir

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

// The names of the files in a state folder.
const (
	KeyFile      = "key"
	ConfigFile   = "install.json"
	PolicyFile   = "policy"
	ReceiptFile  = "receipt.tlog-proof"
	FrontierFile = "frontier.json"

	lockFile   = "lock"
	retiredDir = "retired"
	lookupsDir = "lookups"
)

const (
	// version is that of the settings and of the frontier.
	version = 1
	// maxTextSize bounds the key, the settings and the frontier.
	maxTextSize = 64 << 10
	// lockWait outlasts another process's slowest exchange with the log.
	lockWait = 3 * time.Minute
)

// A Dir is a state folder, which need not exist.
type Dir struct {
	Path string
	// Around wraps every change to the folder, so that tests can fail each.
	Around func(change func() error) error
}

// Of returns a home's state folder: the one named by state or, if that is empty, HOME/anchor.
func Of(home, state string) Dir {
	if state == "" {
		state = filepath.Join(home, "anchor")
	}
	return Dir{Path: state, Around: func(change func() error) error { return change() }}
}

// File returns the path of a file in the folder.
func (d Dir) File(name string) string { return filepath.Join(d.Path, name) }

// Lock waits until no other process uses the folder.
func (d Dir) Lock(ctx context.Context) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	return durable.Lock(ctx, d.File(lockFile))
}

// LockIsMissing reports whether the lock's file does not exist, in which case nobody holds the lock.
func (d Dir) LockIsMissing() bool {
	_, err := os.Stat(d.File(lockFile))
	return errors.Is(err, fs.ErrNotExist)
}

// write replaces a file atomically.
func (d Dir) write(name string, data []byte) error {
	return d.Around(func() error { return durable.WriteFile(d.File(name), data, 0o600) })
}

// create is write for a file that must not exist yet.
func (d Dir) create(name string, data []byte) error {
	return d.Around(func() error { return durable.Create(d.File(name), data, 0o600) })
}

// readText reads a file that a person may have saved with an editor.
func (d Dir) readText(name string) ([]byte, error) {
	file, err := durable.ReadFile(d.File(name), maxTextSize)
	if err != nil {
		return nil, err
	}
	return textfile.Decode(file)
}
