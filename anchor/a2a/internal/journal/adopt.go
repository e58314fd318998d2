package journal

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/durable"
)

// adoptLock lets one process adopt at a time. So whoever returns from Adopt knows that each orphan has been claimed.
const adoptLock = "adopt" + lockSuffix

// An Orphan is a note that a crash left.
type Orphan struct {
	*Note
	ID string
	// Content is the latest that was written.
	Content json.RawMessage
	// Blobs are those of the whole segment.
	Blobs Blobs
}

// Adopt offers take the notes of each segment that a crash left, oldest first. If take reports true, they
// are now this process's to finish. Otherwise the segment stays as it is, for another.
func (j *Journal) Adopt(ctx context.Context, take func([]Orphan) bool) error {
	stems, err := j.otherSegments()
	if err != nil || len(stems) == 0 {
		return err
	}
	unlock, err := durable.Lock(ctx, filepath.Join(j.dir, adoptLock))
	if err != nil {
		return err
	}
	defer unlock()
	for _, stem := range stems {
		err = errors.Join(err, adoptSegment(stem, take))
	}
	return err
}

// otherSegments lists the stems of all but the current segment.
func (j *Journal) otherSegments() ([]string, error) {
	files, err := os.ReadDir(j.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	var stems []string
	for _, file := range files {
		stem, isSegment := strings.CutSuffix(filepath.Join(j.dir, file.Name()), notesSuffix)
		isCurrent := j.current != nil && j.current.stem == stem
		if isSegment && !isCurrent {
			stems = append(stems, stem)
		}
	}
	return stems, err
}

func adoptSegment(stem string, take func([]Orphan) bool) error {
	unlock, err := durable.TryLock(stem + lockSuffix)
	if errors.Is(err, durable.ErrLocked) {
		return nil // its process lives
	}
	if err != nil {
		return err
	}
	s := &segment{stem: stem, unlock: unlock}
	var orphans []Orphan
	s.file, err = os.OpenFile(stem+notesSuffix, os.O_RDWR, 0)
	if err == nil {
		orphans, err = s.readOrphans()
	}
	s.open = len(orphans)
	s.hasBlob = map[string]bool{}
	isGone := errors.Is(err, fs.ErrNotExist)
	if isGone || (err == nil && len(orphans) == 0) {
		s.remove()
		return nil
	}
	if err != nil || !take(orphans) {
		_ = s.file.Close()
		unlock()
	}
	return err
}

// readOrphans reads a segment to its end.
func (s *segment) readOrphans() ([]Orphan, error) {
	var ids []string
	contents := map[string]json.RawMessage{}
	blobs := Blobs{}
	lines := bufio.NewReader(s.file)
	for atEnd := false; !atEnd; {
		line, err := lines.ReadBytes('\n')
		atEnd = errors.Is(err, io.EOF)
		if err != nil && !atEnd {
			return nil, err
		}
		s.size += int64(len(line))
		var e entry
		if json.Unmarshal(line, &e) != nil {
			continue
		}
		maps.Copy(blobs, e.Blobs)
		if _, isKnown := contents[e.ID]; !isKnown {
			ids = append(ids, e.ID)
		}
		contents[e.ID] = e.Content // nil if it is done
	}
	var orphans []Orphan
	for _, id := range slices.DeleteFunc(ids, func(id string) bool { return contents[id] == nil }) {
		orphans = append(orphans, Orphan{Note: &Note{id: id, segment: s}, ID: id, Content: contents[id], Blobs: blobs})
	}
	return orphans, nil
}
