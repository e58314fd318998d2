package drop

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/owner"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// lockFile, in the state folder, is held for the whole of a prune or an erasure. Recorders and the watcher never wait for it.
const lockFile = "drop.lock"

func (j *job) path(name string) string { return filepath.Join(j.home, name) }

// checkHome refuses a home that is not ours to change.
func (j *job) checkHome() error {
	if j.install.Plain() {
		return remedy.Errorf(remedy.PlainLogNotDropped, "%s anchors the plain log %s, which another program writes, so it is not changed",
			j.home, j.install.ChainPath())
	}
	chain, err := os.Lstat(j.path(oatr.ChainFile))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s has no %s, so there is nothing to drop; check the path", j.home, oatr.ChainFile)
	}
	if err != nil {
		return err
	}
	if !chain.Mode().IsRegular() {
		return fmt.Errorf("%s is a link or a special file, so replacing it would leave the records where they are; "+
			"move the chain itself into the home", j.path(oatr.ChainFile))
	}
	if owner.Names(chain) > 1 {
		j.warn("other-copy", "%s has another hard link, as some backups make, and the file under that name keeps every record",
			j.path(oatr.ChainFile))
	}
	if err := j.checkRecorder(); err != nil {
		return err
	}
	return j.checkUser(chain)
}

// checkRecorder tells a home that our recorder writes. Another recorder would count the lines for its seal, and would go on
// appending to the old file. Ours leaves its lock's file in the home, and the last seal is byte for byte what it writes.
func (j *job) checkRecorder() error {
	sealFile, err := durable.ReadFile(j.path(oatr.SealFile), oatr.MaxSealSize)
	if err != nil {
		return err
	}
	seal, err := oatr.ParseSeal(sealFile)
	if err != nil {
		return err
	}
	_, err = os.Stat(j.path(oatr.LockFile))
	if errors.Is(err, fs.ErrNotExist) || !bytes.Equal(sealFile, seal.Bytes()) {
		return remedy.Errorf(remedy.OtherRecorder, "%s seems to be written by another recorder than anchorlog's, "+
			"which would not go on from a chain with gaps, so it is not changed", j.home)
	}
	key, err := oatr.ReadKey(j.home)
	if err != nil {
		return fmt.Errorf("%w; dropping records takes the recorder's key, to seal the event that says so", err)
	}
	return seal.Verify(key)
}

// checkUser refuses a user whose files the recorder or the watcher could not use afterwards.
func (j *job) checkUser(chain fs.FileInfo) error {
	config, err := os.Stat(j.state.File(statedir.ConfigFile))
	if err != nil {
		return err
	}
	const root = 0
	me := os.Geteuid()
	recordsAs, _, known := owner.Of(chain)
	anchorsAs, _, _ := owner.Of(config)
	switch {
	case !known:
	case me != recordsAs && me != root:
		return fmt.Errorf("%s belongs to user %d, and its replacement has to as well; run this as that user",
			j.path(oatr.ChainFile), recordsAs)
	case me == root && anchorsAs != root:
		return fmt.Errorf("%s belongs to user %d, who could not read the receipt that root would save there; run this as that user",
			j.state.Path, anchorsAs)
	}
	return nil
}

// checkOpen refuses a series that can anchor no event.
func (j *job) checkOpen() error {
	if !j.status.Closed {
		return nil
	}
	return remedy.Errorf(remedy.ClosedNotDropped,
		"the series of %s is closed, so it cannot anchor the event that says which records go", j.home)
}

func (j *job) lock() (unlock func(), err error) {
	unlock, err = durable.TryLock(j.state.File(lockFile))
	if errors.Is(err, durable.ErrLocked) {
		return nil, fmt.Errorf("another prune or erasure is at work on %s; try again when it has ended", j.home)
	}
	return unlock, err
}

func (j *job) warn(reason, format string, args ...any) {
	j.result.Warnings = append(j.result.Warnings, &oatr.Fault{Reason: reason, Detail: fmt.Sprintf(format, args...)})
}
