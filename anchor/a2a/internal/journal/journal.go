// Package journal keeps a note of each call from before it has any effect until it is in the chain.
//
// A journal is a folder that several processes may share. Each writes to segments of its own, NAME.notes, and
// holds NAME.lock while it lives. A segment whose lock is free was left by a crash. Each line of one is an entry:
//
//	{"id":"…","content":{…},"blobs":{"9f2c…":"base64"}}   a note, or what replaces its content
//	{"id":"…","done":true}                                the note is no longer needed
//
// All entries of a note are in one segment, and so are its blobs, which are written once however many
// notes use them. Only a note's first entry is synced. A line that is not JSON was torn, and is skipped.
//
// journal.go has the life of a note, segment.go that of a file, and adopt.go takes over what a crash
// left. seen.go remembers the ids of recent calls, so that none is taken twice.
package journal

import (
	"encoding/json"
	"sync"
)

// segmentSize is the size from which a new segment is begun. It is small, since one long call keeps its whole segment.
const segmentSize = 1 << 20

// A Journal is one process's use of the folder. It is safe for concurrent use.
type Journal struct {
	dir  string
	seen seenIDs

	// mu guards current, and each segment's fields unless they say otherwise. It is not held while a note is synced.
	mu sync.Mutex
	// current takes new notes. It is nil until one is needed.
	current *segment
}

// A Note is an entry that is not done yet.
type Note struct {
	id      string
	segment *segment
}

// Blobs are byte strings by their hashes.
type Blobs map[string][]byte

// New returns the journal in a folder, which its first note creates.
func New(dir string) *Journal { return &Journal{dir: dir, seen: seenIDs{dir: dir}} }

// Prepare makes the segment for the next note, which then needs no sync but its own.
func (j *Journal) Prepare() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.needCurrent()
}

func (j *Journal) needCurrent() (err error) {
	if j.current == nil {
		j.current, err = createSegment(j.dir)
	}
	return err
}

// Add writes a note, and returns when it is on disk. Notes that are added at the same time share a sync.
func (j *Journal) Add(id string, content json.RawMessage, blobs Blobs) (*Note, error) {
	j.mu.Lock()
	if err := j.needCurrent(); err != nil {
		j.mu.Unlock()
		return nil, err
	}
	s := j.current
	s.open++
	err := s.write(entry{ID: id, Content: content, Blobs: blobs})
	written := s.written.Load()
	j.mu.Unlock()

	if err == nil {
		err = s.sync(written)
	}
	note := &Note{id: id, segment: s}
	if err == nil {
		return note, nil
	}
	// After a failed sync, a later one that succeeds says nothing about the file. So the next note gets a new one.
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.current == s {
		j.current = nil
	}
	j.finish(note)
	return nil, err
}

// Update replaces a note's content, and does not wait for the disk. It outlives the process, but maybe not a power cut.
func (j *Journal) Update(note *Note, content json.RawMessage, blobs Blobs) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return note.segment.write(entry{ID: note.id, Content: content, Blobs: blobs})
}

// Done ends notes. After a crash they may turn up again all the same.
func (j *Journal) Done(notes []*Note) error {
	// Until now it was the notes that would have brought their calls' ids back after a power cut.
	err := j.seen.sync()
	j.mu.Lock()
	for _, note := range notes {
		j.finish(note)
	}
	full := j.current
	isFull := full != nil && full.size >= segmentSize
	j.mu.Unlock()
	if isFull {
		j.replace(full)
	}
	return err
}

// finish ends one note. The caller holds j.mu.
func (j *Journal) finish(note *Note) {
	s := note.segment
	s.open--
	switch {
	case s.open > 0:
		_ = s.write(entry{ID: note.id, Done: true}) // without it, the note turns up again
	case s == j.current:
		s.empty()
	default:
		s.remove()
	}
}

// replace begins the segment that follows a full one. No call waits for that.
func (j *Journal) replace(full *segment) {
	next, err := createSegment(j.dir)
	if err != nil {
		return // the full one goes on, and the next Done tries again
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.current != full {
		next.remove()
		return
	}
	j.retireCurrent()
	j.current = next
}

// Release gives up the journal's files, each as soon as its notes are done. A later note opens new ones.
func (j *Journal) Release() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.retireCurrent()
}

func (j *Journal) retireCurrent() {
	if j.current != nil && j.current.open == 0 {
		j.current.remove()
	}
	j.current = nil
}
