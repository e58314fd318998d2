// Package storage is where a log's leaves are kept, and all that the log knows of that place.
//
// A [Driver] is one kind of storage. It wraps one of Tessera's drivers, with the guards
// that this one needs. The packages folder and cluster below each hold one. A further
// kind is another such package, with a case in driverFor of package log to choose it.
//
// The rest is the same for every driver. A [Tree] (tree.go) is Tessera at work on a
// driver, and notices lost history. [Replay] (replay.go) checks a stored log in full.
package storage

import (
	"context"
	"io/fs"
	"log/slog"
	"net/http"
	"time"

	"github.com/transparency-dev/tessera"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log/internal/logdir"
)

const (
	// MaxWrites bounds the statements that a front end has admitted and not yet seen
	// published. Tessera's POSIX driver has no such bound. Drivers size their batches by it.
	MaxWrites = 8192
	// BatchAge is time enough to hand Tessera a batch that the log has already gathered.
	BatchAge = 3 * time.Millisecond
)

// A Driver is the storage of one log. Making one touches nothing.
//
// Create, Check, Restore and Retire each stand alone. The other methods are for a running
// log, and come after Open. The caller holds the lock on the log's folder, except for Check.
type Driver interface {
	// Create makes an empty log without signing anything, and then writes the folder's settings.
	Create(ctx context.Context) error
	// Check replays the log. If the log must be stopped for that, Check locks the folder.
	Check(ctx context.Context, p *policy.Policy, progress Progress) (*Summary, error)
	// Restore brings back a log that has lost history. The mirror is a tlog-tiles folder, or
	// empty. The settings are the ones to write, if the driver writes them anew.
	Restore(ctx context.Context, mirror string, s logdir.Settings, p *policy.Policy, progress Progress) (*Summary, error)
	// Retire marks the log as retired for good, in a way that makes earlier releases refuse to open it.
	// Then it calls watch with a reader. The log may be running, and the folder is not locked.
	Retire(ctx context.Context, watch func(tessera.LogReader) error) error

	// Open returns Tessera's driver, which asks for cosignatures through witnesses, and the options
	// that suit it. It refuses storage that Tessera would take for a new log. Ending ctx releases all.
	Open(ctx context.Context, witnesses *http.Client) (tessera.Driver, *tessera.AppendOptions, error)
	// CheckAppendable refuses damage that Tessera would build on without noticing.
	CheckAppendable() error
	// BatchDelay returns how long the next batch must still wait, given when the last one
	// began and when the latest checkpoint was first seen. It is called under the log's lock.
	BatchDelay(lastBatch, lastCheckpoint time.Time) time.Duration
	// IntegratesAtOnce reports whether a batch has its tiles by the time that it has its indexes.
	IntegratesAtOnce() bool
	// Tend keeps Tessera out of known trouble. The follower calls it ten times a second, so it must be quick.
	Tend(logger *slog.Logger)
	// Retired asks storage whether the log has been retired. It is called before each batch.
	Retired(ctx context.Context) (bool, error)

	Peers
}

// Peers is the part of a [Driver] that answers for other front ends, which may write to
// the same storage at any time. A driver that allows no others embeds [NoPeers].
type Peers interface {
	// CatchUp calls read, which folds all that is published, if a peer may have published
	// what this front end has not seen. It reports whether it did, with read's error.
	CatchUp(ctx context.Context, read func(context.Context) error) (bool, error)
	// Stale returns readErr, a failure to read the checkpoint, if that may be hiding
	// a peer's leaves from this front end. Otherwise it returns nil.
	Stale(readErr error) error
	// PeerCheckpoint reads the latest checkpoint that a peer may have published.
	// If there is none, the error wraps [fs.ErrNotExist].
	PeerCheckpoint(ctx context.Context) ([]byte, error)
	// PeerCosignatures returns those cosignatures of a checkpoint that a peer may have gathered.
	PeerCosignatures(c *policy.Checkpoint) []policy.Cosignature
	// AboutToGrow reports whether a tree of this size is not worth the next checkpoint,
	// because a larger one will be offered for signing in a moment.
	AboutToGrow(ctx context.Context, size uint64, lastCheckpoint time.Time) bool
	// Watch calls check now and then until ctx ends, if storage can change while this front end is idle.
	Watch(ctx context.Context, check func())
}

// NoPeers is [Peers] for storage with one writer, which has seen all that there is to see.
type NoPeers struct{}

// CatchUp has nothing to read, since every receipt came from this front end's own fold.
func (NoPeers) CatchUp(context.Context, func(context.Context) error) (bool, error) { return false, nil }

// Stale implements [Peers].
func (NoPeers) Stale(error) error { return nil }

// PeerCheckpoint implements [Peers].
func (NoPeers) PeerCheckpoint(context.Context) ([]byte, error) { return nil, fs.ErrNotExist }

// PeerCosignatures implements [Peers].
func (NoPeers) PeerCosignatures(*policy.Checkpoint) []policy.Cosignature { return nil }

// AboutToGrow implements [Peers].
func (NoPeers) AboutToGrow(context.Context, uint64, time.Time) bool { return false }

// Watch returns at once.
func (NoPeers) Watch(context.Context, func()) {}
