package witness

import (
	"sync"

	"github.com/anchorlog/anchorlog/anchor/policy"
)

// A witnessedLog is one log that the witness cosigns for.
type witnessedLog struct {
	log  *policy.Log
	pins []policy.Head // that its tree must start with, if it is replayed
	path string        // of the file that stores latest
	// listed says that the log came from a list. There may be very many of those, so
	// they have no metrics of their own, and their checkpoints are not kept in memory.
	listed   bool
	replay   *replay // nil unless the witness replays this log
	tilesDir string  // empty unless it keeps the leaves

	// mu guards the rest. It makes checking the old size and storing the new one a single step.
	mu     sync.Mutex
	latest logState
	// synced says that latest is known to be on disk. A process that died before
	// its sync may have left the state in the system's cache only.
	synced   bool
	writeErr error // nil if the last write to path succeeded
	closed   bool  // the witness has given up its folder, or serves the log anew, so nothing may be written
}

// load reads the log's state, before the log is served.
func (l *witnessedLog) load() error {
	state, err := loadLogState(l.path, l.log.Origin)
	if err != nil {
		return err
	}
	l.setLatest(state)
	if l.listed {
		return nil // a sync for each would make a start slow, so it waits for the first request
	}
	return l.write(state)
}

func (l *witnessedLog) setLatest(state logState) {
	state.Origin = l.log.Origin // the same text, and not a second copy of it
	if l.listed {
		state.cosigned = nil
	}
	l.latest = state
}

// write makes next the latest state, on disk and then in memory. The caller holds l.mu.
//
// If the write fails, the disk has the old head or the new one. Either is safe:
// both extend all that was cosigned, and the next write replaces it.
func (l *witnessedLog) write(next logState) error {
	// A head that is on disk already needs no sync: a crash can then lose only a newer cosignature of it.
	needsSync := next.Head != l.latest.Head || !l.synced
	l.writeErr = writeInPlace(l.path, next.encode(), needsSync)
	l.synced = l.writeErr == nil
	if l.writeErr == nil {
		l.setLatest(next)
	}
	return l.writeErr
}

// close ends all work on the log. Requests that are under way are refused.
func (l *witnessedLog) close() error {
	l.mu.Lock()
	wasOpen := !l.closed
	l.closed = true
	l.mu.Unlock()
	if !wasOpen || l.replay == nil {
		return nil
	}
	l.replay.stop()
	close(l.replay.closed)
	return l.replay.checker.close()
}

func (l *witnessedLog) head() policy.Head {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.latest.Head
}

// cosigned returns the latest checkpoint that the witness cosigned, or nil if it has no copy. The caller holds l.mu.
func (l *witnessedLog) cosigned() []byte {
	if !l.listed {
		return l.latest.cosigned
	}
	stored, err := loadLogState(l.path, l.log.Origin)
	if err != nil || stored.Head != l.latest.Head || len(stored.cosigned) == 0 || l.closed {
		return nil
	}
	// Nobody may be shown a cosignature that a power cut could make the witness forget.
	if !l.synced {
		if err := writeInPlace(l.path, stored.encode(), true); err != nil {
			return nil
		}
		l.synced = true
	}
	return stored.cosigned
}
