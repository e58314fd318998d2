package journal

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/anchorlog/anchorlog/anchor/durable"
)

const (
	notesSuffix = ".notes"
	lockSuffix  = ".lock"
)

// An entry is one line of a segment.
type entry struct {
	ID      string          `json:"id"`
	Content json.RawMessage `json:"content,omitempty"`
	Blobs   Blobs           `json:"blobs,omitempty"`
	Done    bool            `json:"done,omitempty"`
}

// A segment is a file of notes whose lock this process holds.
type segment struct {
	// stem is the file's path without its suffix.
	stem   string
	file   *os.File
	unlock func()

	size int64
	// open counts the notes that are not done.
	open int
	// hasBlob holds the hashes of the blobs in the file.
	hasBlob map[string]bool
	// written counts the entries. It never goes down, and may be read without a lock.
	written atomic.Uint64

	// syncing lets one sync run at a time, and guards the fields below.
	syncing sync.Mutex
	// synced is how many entries are known to be on disk.
	synced  uint64
	syncErr error
}

// syncFile is replaced by tests.
var syncFile = (*os.File).Sync

// createSegment takes the lock before the file exists, so that nobody can take the file for one that a crash left.
func createSegment(dir string) (*segment, error) {
	if err := durable.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s := &segment{stem: filepath.Join(dir, rand.Text()), hasBlob: map[string]bool{}}
	var err error
	s.unlock, err = durable.TryLock(s.stem + lockSuffix)
	if err != nil {
		return nil, err
	}
	err = durable.Create(s.stem+notesSuffix, nil, 0o600)
	if err == nil {
		s.file, err = os.OpenFile(s.stem+notesSuffix, os.O_RDWR, 0)
	}
	if err != nil {
		s.remove()
		return nil, err
	}
	return s, nil
}

// write appends an entry, without the blobs that the file has already.
func (s *segment) write(e entry) error {
	newBlobs := Blobs{}
	for hash, blob := range e.Blobs {
		if !s.hasBlob[hash] {
			newBlobs[hash] = blob
		}
	}
	e.Blobs = newBlobs
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	// The line end comes first, so that an entry is never joined to a torn one.
	n, err := s.file.WriteAt(slices.Concat([]byte("\n"), line), s.size)
	s.size += int64(n)
	if err != nil {
		return err
	}
	for hash := range newBlobs {
		s.hasBlob[hash] = true
	}
	s.written.Add(1)
	return nil
}

// sync returns when that many entries are on disk. Of those who waited for a sync to end, the first does the next for all.
func (s *segment) sync(entries uint64) error {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	if s.synced >= entries {
		return nil
	}
	if s.syncErr != nil {
		return s.syncErr
	}
	covered := s.written.Load()
	s.syncErr = syncFile(s.file)
	if s.syncErr == nil {
		s.synced = covered
	}
	return s.syncErr
}

// empty drops the entries, which are all done, so that no copy of a payload lingers.
func (s *segment) empty() {
	if s.file.Truncate(0) == nil {
		s.size = 0
		clear(s.hasBlob)
	}
}

// remove deletes the segment. If that fails, it is adopted like one that a crash left.
func (s *segment) remove() {
	_ = s.file.Close()
	_ = os.Remove(s.stem + notesSuffix)
	s.unlock()
	_ = os.Remove(s.stem + lockSuffix)
}
