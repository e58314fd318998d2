// Package recorder appends records to a home that other processes may be recording in too.
//
// An [oatr.Writer] holds the home's lock for as long as it is open, and whoever else has a
// record waits meanwhile, often with an agent waiting behind them. A [Recorder] takes turns:
// it keeps a writer open across a burst of records, and lets go whenever it could hold others up.
//
// recorder.go has the turn-taking, and append.go writes records together. queue.go lets many goroutines
// share a recorder. depth.go keeps deeply nested input recordable. reseal.go finds
// the anchor against which a home that has lost its key is checked.
package recorder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/patterns"
)

const (
	// LockWait bounds how long a record waits for another recorder that writes nothing.
	LockWait = 30 * time.Second
	// After holding the lock for turnLength, a recorder lets go of it for turnPause.
	// The pause is longer than a recorder of the first release waits between its tries, so every waiter gets its chance.
	turnLength = 500 * time.Millisecond
	turnPause  = 15 * time.Millisecond
)

// CheckHome keeps a chain from starting in a folder whose install anchors another
// file. Nothing would anchor the chain, and an audit would take it for that file.
// It also refuses a home whose redaction patterns cannot be used.
func CheckHome(home string) error {
	if _, err := patterns.Load(home); err != nil {
		return err
	}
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

// Ready makes a new home or repairs one, and lets go of it again. So it finds, before any record comes, a home that cannot take one.
func Ready(ctx context.Context, home string) error {
	trial := New(home)
	defer trial.Release()
	return trial.Acquire(ctx)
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
	writer, err := openInTurn(ctx, r.home, LockWait)
	if err != nil {
		return err
	}
	r.writer = writer
	r.lockedAt = time.Now()
	return nil
}

// openInTurn waits for the home's lock for as long as others get their records sealed, however many are
// ahead. It gives up on a home in which nothing has been sealed for the length of its patience.
func openInTurn(ctx context.Context, home string, patience time.Duration) (*oatr.Writer, error) {
	for {
		before, _ := oatr.ReadSeal(home) // one that cannot be read counts no records
		waitCtx, cancel := context.WithTimeout(ctx, patience)
		writer, err := oatr.OpenWriter(waitCtx, home)
		cancel()
		if !errors.Is(err, durable.ErrLocked) || ctx.Err() != nil {
			return writer, err
		}
		after, _ := oatr.ReadSeal(home)
		if after.Seq == before.Seq {
			return nil, err
		}
	}
}

// Release lets go of the lock, if the recorder has it. The next Append takes it again.
func (r *Recorder) Release() {
	if r.writer != nil {
		_ = r.writer.Close() // every record is on disk already, so a failure here must not invite a retry
		r.writer = nil
	}
}
