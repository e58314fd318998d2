package a2a

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a/internal/journal"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/callwire"
)

const (
	journalDir  = "a2a-journal"
	noteVersion = 1
)

// A notedCall is a call that is in the journal, and has yet to be in the chain.
// Its exchange owns it until the call ends, and from then on whoever writes it.
type notedCall struct {
	// id is that of its note. The record has it too, so that the chain shows whether a note was recorded.
	id   string
	note *journal.Note
	noteContent
	// blobs holds the payloads and the documents.
	blobs journal.Blobs

	// mayBeRecorded says that an earlier try, maybe by a process that crashed, may have put the call in the chain.
	mayBeRecorded bool
	// isReported says that OnError has been told of the call.
	isReported bool
}

// noteContent is all that another process needs to record a call, beside the blobs.
type noteContent struct {
	Version int  `json:"version"`
	Role    Role `json:"role"`
	// Record lacks only its number and signature. While the call is under way, it is the record for after a crash.
	Record plainRecord `json:"record"`
	// After is a position in the chain before which the record cannot be.
	After oatr.Position `json:"after"`
	// Payloads are the hashes of those to keep, and Document is that of the other side's DID document, if one was used.
	Payloads []string `json:"payloads"`
	Document string   `json:"document,omitempty"`
	// Once says that the call came with a proof, and must not be taken again.
	Once bool `json:"once,omitempty"`
}

func (c *notedCall) record() *Record { return (*Record)(&c.Record) }

// keep adds a payload to those of the call, and returns its hash. One larger than MaxPayloadSize is only hashed.
func (c *notedCall) keep(payload []byte) string {
	hash, hashed := HashPayload(payload)
	if len(hashed) <= MaxPayloadSize && !slices.Contains(c.Payloads, hash) {
		c.Payloads = append(c.Payloads, hash)
		c.blobs[hash] = hashed
	}
	return hash
}

// size is about how much memory the call holds.
func (c *notedCall) size() (total int) {
	for _, blob := range c.blobs {
		total += len(blob)
	}
	return total
}

// replayID names a call among those that a callee takes. It has the caller in it, so that nobody can use up another's id.
func replayID(r *Record) string { return r.CallerDID + " " + r.CallID }

// addNote returns when a call's note is on disk.
func (rec *Recorder) addNote(c *notedCall) error {
	c.Version = noteVersion
	c.After = *rec.chainEnd.Load()
	content, err := json.Marshal(c.noteContent)
	if err != nil {
		return err
	}
	c.note, err = rec.journal.Add(c.id, content, c.blobs)
	if err != nil {
		return fmt.Errorf("noting the call in %s: %w", rec.home, err)
	}
	rec.track(c)
	return nil
}

// updateNote puts what is now known of a call in its note. If that fails, a crash leaves the note as it was, which will do.
func (rec *Recorder) updateNote(c *notedCall) {
	content, err := json.Marshal(c.noteContent)
	if err == nil {
		_ = rec.journal.Update(c.note, content, c.blobs)
	}
}

// adoptNotes takes over the calls that crashed processes noted in the home. They go the way of any call that could not be written.
func (rec *Recorder) adoptNotes() error {
	ctx, cancel := context.WithTimeout(context.Background(), recordTimeout)
	defer cancel()
	var claimErr error
	err := rec.journal.Adopt(ctx, func(orphans []journal.Orphan) bool {
		calls, ok := rec.readOrphans(orphans)
		if !ok {
			return false
		}
		for _, c := range calls {
			if c.Once {
				_, err := rec.journal.Claim(ctx, replayID(c.record()), time.Now())
				claimErr = cmp.Or(claimErr, err)
			}
			rec.track(c)
		}
		rec.retryLater(calls, nil)
		return true
	})
	if err := errors.Join(err, claimErr); err != nil {
		return fmt.Errorf("reading the notes of calls in %s: %w", rec.home, err)
	}
	return nil
}

// readOrphans reports false for notes that this recorder cannot record: those of another DID, or of a later version.
func (rec *Recorder) readOrphans(orphans []journal.Orphan) (calls []*notedCall, ok bool) {
	for _, orphan := range orphans {
		c := &notedCall{id: orphan.ID, note: orphan.Note, blobs: journal.Blobs{}, mayBeRecorded: true}
		err := json.Unmarshal(orphan.Content, &c.noteContent)
		if err != nil || c.Version != noteVersion || c.record().Signer() != rec.DID() {
			return nil, false
		}
		// A power cut may have taken a blob that was never synced. The record is worth having without it.
		for _, hash := range append(slices.Clone(c.Payloads), c.Document) {
			if blob, isThere := orphan.Blobs[hash]; isThere {
				c.blobs[hash] = blob
			}
		}
		calls = append(calls, c)
	}
	return calls, true
}

// withDetails returns r with a side's details among its extensions.
func withDetails(r Record, role Role, details callwire.Details) Record {
	extensions := map[string]json.RawMessage{}
	maps.Copy(extensions, r.Extensions)
	extensions[callwire.Namespace(string(role))], _ = json.Marshal(details) // strings and numbers always encode
	r.Extensions = extensions
	return r
}
