package otlp

import (
	"context"
	"fmt"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/compose"
	"github.com/anchorlog/anchorlog/internal/recorder"
)

// batchSize is how many bytes of records are made before they are written. It bounds what a request holds after its turn.
const batchSize = 512 << 10

// entryOverhead is about what a record takes in memory beside its own bytes, until it is written.
const entryOverhead = 300

// A record is an event or a decision. It has no ts, so the home's writer gives it the time of recording: audits
// judge lag and periods by that, and spans come late and out of order. Event is never a sender's choice,
// so no sender can pass for one of anchorlog's own events.
type record struct {
	Event    string            `json:"event,omitempty"`
	Detail   any               `json:"detail,omitempty"`
	Action   *action           `json:"action,omitempty"`
	Decision *compose.Decision `json:"decision,omitempty"`
}

// A writer puts one request's records on disk, in order.
type writer struct {
	stopping    context.Context
	queue       *recorder.Queue
	pointers    []string
	warnings    *warnings
	misses      *misses
	maxRepeated int64

	batch      []recorder.Entry
	batchBytes int
	written    int
	partial    partial
}

// add takes a record, and writes the batch if that is full.
func (w *writer) add(r record) error {
	line, err := compose.Encode(r)
	if err != nil {
		w.reject(1, "a record could not be made: "+err.Error())
		return nil
	}
	w.batch = append(w.batch, recorder.Entry{Record: line, Marks: r.marks(w.pointers)})
	w.batchBytes += len(line) + entryOverhead
	if w.batchBytes < batchSize {
		return nil
	}
	return w.flush()
}

// reject notes what will never be recorded. The sender is told the first reason.
func (w *writer) reject(count int, reason string) {
	if count > 0 && w.partial.rejected == 0 {
		w.partial.message = reason
	}
	w.partial.rejected += count
}

// hasNothing reports whether the request has given neither a record nor a rejection so far.
func (w *writer) hasNothing() bool {
	return w.written == 0 && len(w.batch) == 0 && w.partial.rejected == 0
}

// flush returns once the batch is on disk.
func (w *writer) flush() error {
	if len(w.batch) == 0 {
		return nil
	}
	if w.stopping.Err() != nil {
		return tryLater("the receiver is stopping%s", w.progress())
	}
	entries := w.batch
	w.batch, w.batchBytes = nil, 0
	var homeFault error
	for i, result := range w.queue.Add(entries...).Wait() {
		switch {
		case result.Err == nil:
			w.noteWritten(result)
			w.misses.note(entries[i], result)
		case result.Refused:
			w.reject(1, result.Err.Error())
		default:
			homeFault = result.Err
		}
	}
	if homeFault != nil {
		return tryLater("cannot record: %v%s", homeFault, w.progress())
	}
	return nil
}

func (w *writer) noteWritten(result recorder.Result) {
	w.written++
	if result.Unsealed != nil {
		w.warnings.warn("unsealed", "a record is in the chain, but not sealed; once the cause is gone, the next record seals it",
			"error", result.Unsealed)
	}
	if result.Shortened && w.partial.message == "" {
		w.partial.message = fmt.Sprintf("a record's longest values were cut, to keep it within %d MiB", oatr.MaxRecordSize>>20)
	}
}

// progress is the end of an error's text.
func (w *writer) progress() string {
	if w.written == 0 {
		return ""
	}
	return fmt.Sprintf("; %d of the request's records are in the chain, and will be there twice if it is sent again", w.written)
}
