package journal

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/anchor/durable"
)

// Memory is how long an id is remembered at least. It is forgotten within twice that time.
const Memory = 10 * time.Minute

const (
	seenPrefix = "seen-"
	seenLock   = "seen" + lockSuffix
)

// A digest stands for an id. The file seen-N holds, end to end, those that were claimed in the Nth period of Memory.
type digest [16]byte

// seenIDs follows those files, to which every process appends.
type seenIDs struct {
	dir string

	// mu guards periods and unsynced. Other processes are kept out by seenLock.
	mu      sync.Mutex
	periods map[int64]*period
	// unsynced holds the paths that were appended to since the last sync began.
	unsynced map[string]bool
	// syncing makes a sync wait for an earlier one, which may cover its ids.
	syncing sync.Mutex
}

// A period is as much of one file as has been read.
type period struct {
	size    int64
	digests map[digest]struct{}
}

// Seen reports whether any process has claimed an id lately.
func (j *Journal) Seen(id string, now time.Time) (bool, error) {
	j.seen.mu.Lock()
	defer j.seen.mu.Unlock()
	return j.seen.has(digestOf(id), periodOf(now))
}

// Claim remembers an id, and reports whether it is the first to. It does not wait for the disk: the caller
// adds a note next, and claims the ids of the notes that it adopts.
func (j *Journal) Claim(ctx context.Context, id string, now time.Time) (first bool, err error) {
	if err := durable.MkdirAll(j.dir, 0o700); err != nil {
		return false, err
	}
	j.seen.mu.Lock()
	defer j.seen.mu.Unlock()
	unlock, err := durable.Lock(ctx, filepath.Join(j.dir, seenLock))
	if err != nil {
		return false, err
	}
	defer unlock()
	d := digestOf(id)
	seen, err := j.seen.has(d, periodOf(now))
	if seen || err != nil {
		return false, err
	}
	return true, j.seen.add(d, periodOf(now))
}

func digestOf(id string) digest {
	sum := sha256.Sum256([]byte(id))
	return digest(sum[:])
}

func periodOf(t time.Time) int64 { return t.Unix() / int64(Memory/time.Second) }

func (s *seenIDs) path(number int64) string {
	return filepath.Join(s.dir, fmt.Sprint(seenPrefix, number))
}

// has looks in the next period too, which a process that read the clock a moment later may have begun.
func (s *seenIDs) has(d digest, now int64) (bool, error) {
	kept := map[int64]*period{}
	found := false
	for number := now - 1; number <= now+1; number++ {
		p := s.periods[number]
		if p == nil {
			p = &period{digests: map[digest]struct{}{}}
		}
		if err := p.catchUp(s.path(number)); err != nil {
			return false, err
		}
		_, isThere := p.digests[d]
		found = found || isThere
		kept[number] = p
	}
	s.periods = kept
	return found, nil
}

// catchUp reads the whole digests that the file has gained.
func (p *period) catchUp(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && info.Size() <= p.size) {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	gained, err := io.ReadAll(io.NewSectionReader(file, p.size, math.MaxInt64-p.size))
	for ; len(gained) >= len(digest{}); gained = gained[len(digest{}):] {
		p.digests[digest(gained)] = struct{}{}
		p.size += int64(len(digest{}))
	}
	return err
}

// add writes a digest after the last whole one, and so over one that a crash tore. It follows has, under the lock.
func (s *seenIDs) add(d digest, now int64) error {
	p := s.periods[now]
	if p.size == 0 {
		s.removeBefore(now - 2)
	}
	file, err := os.OpenFile(s.path(now), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(d[:], p.size)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	p.digests[d] = struct{}{}
	p.size += int64(len(d))
	if s.unsynced == nil {
		s.unsynced = map[string]bool{}
	}
	s.unsynced[s.path(now)] = true
	return nil
}

func (s *seenIDs) removeBefore(oldest int64) {
	files, _ := os.ReadDir(s.dir)
	for _, file := range files {
		digits, isSeen := strings.CutPrefix(file.Name(), seenPrefix)
		number, err := strconv.ParseInt(digits, 10, 64)
		if isSeen && err == nil && number < oldest {
			_ = os.Remove(s.path(number))
		}
	}
}

// sync puts every id that this process has claimed on disk.
func (s *seenIDs) sync() (err error) {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	s.mu.Lock()
	paths := s.unsynced
	s.unsynced = nil
	s.mu.Unlock()
	for path := range paths {
		err = errors.Join(err, syncPath(path))
	}
	return err
}

// syncPath syncs a file, and its name as far as the system can. A file that has gone was too old to matter.
func syncPath(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	err = errors.Join(file.Sync(), file.Close())
	dir, dirErr := os.Open(filepath.Dir(path))
	if dirErr == nil {
		_ = dir.Sync() // Windows cannot
		_ = dir.Close()
	}
	return err
}
