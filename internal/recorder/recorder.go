// Package recorder appends records to a home that other processes may be recording in too.
//
// An [oatr.Writer] holds the home's lock for as long as it is open, and whoever else has a
// record waits meanwhile, often with an agent waiting behind them. A [Recorder] takes turns:
// it keeps a writer open across a burst of records, and lets go whenever it could hold others up.
//
// recorder.go has the turn-taking, and depth.go keeps deeply nested input recordable.
// reseal.go finds the anchor against which a home that has lost its key is checked.
package recorder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

const (
	// LockWait bounds how long a record waits for another recorder.
	LockWait = 30 * time.Second
	// After holding the lock for turnLength, a recorder lets go of it for turnPause.
	// The pause is longer than durable.Lock waits between its tries, so a waiter gets its chance.
	turnLength = 500 * time.Millisecond
	turnPause  = 15 * time.Millisecond
	// A record of more than longRecord bytes is redacted without the lock, since that can take longer than others wait.
	longRecord = 256 << 10
)

// CheckHome keeps a chain from starting in a folder whose install anchors another
// file. Nothing would anchor the chain, and an audit would take it for that file.
func CheckHome(home string) error {
	chain := filepath.Join(home, oatr.ChainFile)
	if _, err := os.Stat(chain); err == nil {
		return nil
	}
	in, err := install.Open(home, "")
	if err == nil && in.ChainPath() != chain {
		return fmt.Errorf("%s anchors the plain log %s, so records here would never be anchored; "+
			"append to that file, or record in another folder", home, in.ChainPath())
	}
	return nil
}

// A Recorder holds a home's lock only while it has something to write. It is not safe for concurrent use.
type Recorder struct {
	home     string
	writer   *oatr.Writer // nil unless the recorder holds the lock
	lockedAt time.Time    // when it last took the lock
}

// New returns a recorder for a home, and touches nothing yet. The caller must end with Release.
func New(home string) *Recorder { return &Recorder{home: home} }

// Acquire takes the home's lock unless the recorder has it, which also makes a new home or
// repairs one. If the recorder's turn is over, it first gives others theirs.
func (r *Recorder) Acquire(ctx context.Context) error {
	if r.writer != nil && time.Since(r.lockedAt) > turnLength {
		r.Release()
		time.Sleep(turnPause)
	}
	if r.writer != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, LockWait)
	defer cancel()
	writer, err := oatr.OpenWriter(ctx, r.home)
	if err != nil {
		return err
	}
	r.writer = writer
	r.lockedAt = time.Now()
	return nil
}

// Release lets go of the lock, if the recorder has it. The next Append takes it again.
func (r *Recorder) Release() {
	if r.writer != nil {
		_ = r.writer.Close() // every record is on disk already, so a failure here must not invite a retry
		r.writer = nil
	}
}

// A Result is what the sender should know about a record.
type Result struct {
	// Err, if not nil, is why the record is not in the chain.
	Err error
	// Refused says that the fault behind Err is the record's own, so that sending it again cannot help.
	// Any other is the home's, such as a full disk.
	Refused bool
	// Unsealed, if not nil, is why the record could not be sealed. It must not be sent again: the next writer seals it.
	Unsealed error
	// Shortened says that the record's longest values were cut to make it fit.
	Shortened bool
	// Unmatched lists the pointers into the payload that named nothing.
	Unmatched []string
}

// AppendAll redacts records and adds them to the chain, in order. It skips one that it refuses.
// After a fault of the home it writes no more, and the remaining results have that error too.
func (r *Recorder) AppendAll(ctx context.Context, entries []Entry) []Result {
	results := make([]Result, len(entries))
	for i, entry := range entries {
		result, err := r.Append(ctx, entry.Record, entry.Marks)
		result.Err = err
		results[i] = result
	}
	return results
}

// Append redacts a record and adds it to the chain. It returns an error only if the record is not in the chain.
func (r *Recorder) Append(ctx context.Context, record []byte, marks oatr.Marks) (Result, error) {
	// Redaction needs the home's key, which only a writer has, though it may be a closed one.
	if err := r.Acquire(ctx); err != nil {
		return Result{}, err
	}
	writer := r.writer
	if len(record) > longRecord {
		r.Release()
	}
	draft, err := writer.Prepare(record, marks)
	if err != nil {
		return Result{}, err
	}

	if err := r.Acquire(ctx); err != nil {
		return Result{}, err
	}
	result := Result{Shortened: draft.Shortened, Unmatched: draft.Unmatched}
	err = r.writer.AppendDraft(draft)
	if errors.Is(err, oatr.ErrUnsealed) {
		r.Release() // so that the next record opens a new writer, which tries to seal this one
		result.Unsealed = err
	} else if err != nil {
		return Result{}, err
	}
	return result, nil
}

// ReleaseOnRead wraps the source of the records, so that the recorder lets go
// of the lock before each read. More input may be long in coming.
func (r *Recorder) ReleaseOnRead(source io.Reader) io.Reader {
	return releasingReader{recorder: r, source: source}
}

type releasingReader struct {
	recorder *Recorder
	source   io.Reader
}

func (r releasingReader) Read(p []byte) (int, error) {
	r.recorder.Release()
	return r.source.Read(p)
}
