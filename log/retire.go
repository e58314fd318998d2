package log

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/transparency-dev/tessera"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/retry"
	"github.com/anchorlog/anchorlog/log/internal/logdir"
)

// Retiring a log is one mark in its storage. Front ends look for that before each batch, and from then on add
// only a last epoch (last_epoch.go). Whether that is still due can be read from the leaves, so a crash loses nothing.

const (
	// retirementPoll is how often an idle front end looks for the mark.
	retirementPoll = 500 * time.Millisecond
	// endPoll is how often Retire looks at storage.
	endPoll = 100 * time.Millisecond
	// peerPatience lets a batch arrive that another front end began just before the mark was made.
	peerPatience = 2 * time.Second
	// retirePatience is how long Retire waits for the last epoch.
	retirePatience = 30 * time.Second
)

// ErrNoLastEpoch means that a log is retired, but has yet to publish its last epoch. It does that when it next runs with a quorum.
var ErrNoLastEpoch = errors.New("the log is retired and takes no more statements, but has not logged its last epoch")

// An Ending says where a retired log ends.
type Ending struct {
	Origin string `json:"origin"`
	Leaves uint64 `json:"leaves"`
	// LastEpoch is the index of the epoch that reflects every accepted statement.
	LastEpoch uint64 `json:"lastEpoch"`
}

// Retire makes the log in dir refuse statements for good, whether it is running or stopped. It waits
// for the last epoch, after which the log adds no leaf, and is safe to run again. It needs no key.
func Retire(ctx context.Context, dir string) (*Ending, error) {
	stored, err := logdir.ReadSettings(dir)
	if err != nil {
		return nil, err
	}
	var ending *Ending
	err = driverFor(dir, stored).Retire(ctx, func(tiles tessera.LogReader) (err error) {
		ending, err = awaitEnding(ctx, dir, stored.S3 != "", tiles)
		return err
	})
	return ending, err
}

// awaitEnding waits for as long as some front end may be running. shared says that there may be others than that of dir.
func awaitEnding(ctx context.Context, dir string, shared bool, tiles tessera.LogReader) (*Ending, error) {
	running := isServed(dir)
	start := time.Now()
	for {
		// A release that knows no retirement carries on, and may only be idle.
		_, err := os.Stat(filepath.Join(dir, logdir.EndedFile))
		acknowledged := err == nil || !running
		peersKnow := !shared || time.Since(start) > peerPatience

		ending, err := readEnding(ctx, tiles)
		if ending != nil && acknowledged && peersKnow {
			return ending, nil
		}
		canChange := (running || shared) && time.Since(start) < retirePatience
		switch {
		case canChange && retry.Sleep(ctx, endPoll):
		case err != nil:
			return nil, fmt.Errorf("the log is retired, but its end cannot be read: %w", err)
		case running:
			return nil, fmt.Errorf("%w; see that it has its quorum, or restart it if it runs an earlier release, "+
				"which goes on taking statements", ErrNoLastEpoch)
		default:
			return nil, fmt.Errorf("%w; serve it once more, with its witnesses", ErrNoLastEpoch)
		}
	}
}

// isServed reports whether a process holds the lock on a log's folder.
func isServed(dir string) bool {
	unlock, err := logdir.Lock(dir)
	if err == nil {
		unlock()
	}
	return errors.Is(err, durable.ErrLocked)
}

// readEnding returns nil unless every leaf is published, and the last epoch among them reflects every statement.
func readEnding(ctx context.Context, tiles tessera.LogReader) (*Ending, error) {
	signed, err := tiles.ReadCheckpoint(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	head, err := policy.ParseHead(signed)
	if err != nil {
		return nil, err
	}
	next, err := tiles.NextIndex(ctx)
	if err != nil || next != head.Size {
		return nil, err
	}
	last, err := findLastEpoch(ctx, registry.NewTiles(tiles), head)
	if err != nil || last == nil {
		return nil, err
	}
	return &Ending{Origin: head.Origin, Leaves: head.Size, LastEpoch: last.Index}, nil
}

// Retired reports whether the log has stopped taking statements for good. See [Retire].
func (l *Log) Retired() bool { return l.state.status().retired }

// askRetired is Retired by the word of storage.
func (l *Log) askRetired(ctx context.Context) (bool, error) {
	if l.Retired() {
		return true, nil
	}
	retired, err := l.driver.Retired(ctx)
	if retired {
		l.state.retire()
	}
	return retired, err
}

func (s *state) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.retired {
		s.logger.Info("the log is retired, and takes no more statements")
	}
	s.retired = true
}

// watchRetirement lets a front end that has nothing to write hear of the mark. Others report a storage that fails.
func (l *Log) watchRetirement(ctx context.Context) {
	for !l.Retired() && retry.Sleep(ctx, retirementPoll) {
		_, _ = l.askRetired(ctx)
	}
}

// fence returns the writes of a batch that may go to storage, and settles the others.
func (l *Log) fence(ctx context.Context, batch []*write) []*write {
	if len(batch) == 0 {
		return nil
	}
	retired, err := l.askRetired(ctx)
	if err == nil && !retired {
		return batch
	}
	return l.state.turnAway(batch, err)
}

// turnAway leaves a batch only its last epoch. err is why storage could not say whether the log is retired, if it could not.
func (s *state) turnAway(batch []*write, err error) []*write {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.storageErr = err
	}
	return slices.DeleteFunc(batch, func(w *write) bool {
		if !w.isLast && !isClosed(w.done) {
			w.turnedAway = s.retired
			s.settleLocked(w)
		}
		return !w.isLast
	})
}
