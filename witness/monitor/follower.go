package monitor

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/pins"
	"github.com/anchorlog/anchorlog/witness/internal/mirror"
)

// trust is what the policy in force says of one log.
type trust struct {
	log  *client.Client
	pins []policy.Head
	// everyKey has the log alone, with its keys of all times and no witness. It is for what the monitor has stored.
	everyKey *policy.Policy
}

// A follower replays and mirrors one log. It is for one goroutine.
type follower struct {
	cfg *Config
	trust
	origin string
	dir    string // the monitor's folder
	logger *slog.Logger

	// currentList returns the monitor's roster, and list is the one that this round goes by.
	currentList func() *watchlist
	list        *watchlist

	// state is state.json, with the changes that the next commit will write.
	state *state
	// replayer and mirror stand at state.Held. Both are nil before load and after discard.
	replayer *registry.Replayer
	mirror   *mirror.Mirror
	// savedSize is the size of the replayer's snapshot, and savedAt is when that was saved or loaded.
	savedSize uint64
	savedAt   time.Time

	// faults are leaves that convict the log. Their evidence waits for the mirror's next flush.
	faults []registry.Leaf
	// provedInMemory has what this process has proved, so that the alarm lasts even if it cannot be written.
	provedInMemory []Finding

	// smallerReads counts how many times in a row the log has served a smaller
	// checkpoint than that of state.Held. smallerSince is when the first was read.
	smallerReads int
	smallerSince time.Time
	// warnedOfEnd says that the operator has been told of leaves after the log's end.
	warnedOfEnd bool
}

// newFollower does not touch the folder, which may not be locked yet.
func newFollower(dir string, cfg *Config, currentList func() *watchlist, p *policy.Policy, log *policy.Log) (*follower, error) {
	c, err := client.New(p, log, client.Options{HTTP: cfg.HTTP})
	if err != nil {
		return nil, err
	}
	everyKey := &policy.Policy{Logs: []*policy.Log{pins.WithEarlierKeys(p, log)}}
	return &follower{
		cfg:         cfg,
		currentList: currentList,
		trust:       trust{log: c, pins: pins.Of(p, log.Origin), everyKey: everyKey},
		origin:      log.Origin,
		dir:         dir,
		logger:      cfg.Logger.With("origin", log.Origin),
	}, nil
}

func (f *follower) mirrorDir() string { return f.path("mirror", "") }
func (f *follower) statePath() string { return f.path("state", "state.json") }
func (f *follower) replayDir() string { return f.path("state", "replay") }

func (f *follower) evidencePath(reason string) string { return f.path("evidence", reason+".json") }

// path returns the place of a file of this log in one of the monitor's three folders.
func (f *follower) path(folder, name string) string {
	return filepath.Join(f.dir, folder, originHash(f.origin), name)
}

func originHash(origin string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(origin))) }

// checkedHead returns the head of the leaves checked so far.
func (f *follower) checkedHead() policy.Head {
	if f.state.Held.Checkpoint == "" {
		return policy.Head{Origin: f.origin, Root: new(anchor.Tree).Root()}
	}
	head, _ := f.state.Held.head() // checked when it was read or made
	return head
}

// heldSize returns the size of the held checkpoint, or 0 if there is none. It is
// above that of checkedHead while a replay is unfinished.
func (f *follower) heldSize() uint64 {
	head, _ := policy.ParseHead([]byte(f.state.Held.Checkpoint))
	return head.Size
}

// readState refuses a held checkpoint that the log did not sign, so that a damaged disk accuses nobody.
func (f *follower) readState() error {
	s, err := readState(f.statePath())
	if err != nil {
		return err
	}
	if s.Held.Checkpoint != "" {
		if _, err := f.openStored(s.Held.Checkpoint); err != nil {
			return fmt.Errorf("%s: %w; put the log's earlier key back in the policy, or restore the file", f.statePath(), err)
		}
	}
	f.state = s
	return nil
}

// openStored checks only the log's signature on a stored checkpoint.
func (f *follower) openStored(checkpoint string) (*policy.Checkpoint, error) {
	return f.everyKey.Open([]byte(checkpoint))
}

// load brings the replayer and the mirror to the stored state. It starts from the
// snapshot if it can, failing that from the mirror's first leaf, and failing that from nothing.
func (f *follower) load(ctx context.Context) error {
	if err := f.readState(); err != nil {
		return err
	}
	durable.Sweep(f.statePath())
	if f.state.Held.Checkpoint == "" {
		// If only the state was lost, the log can still be held to the mirror's checkpoint.
		checkpoint, _ := durable.ReadFile(f.path("mirror", "checkpoint"), policy.MaxCheckpointSize)
		f.compareLater(shownByLog, string(checkpoint))
	}
	err := f.resume(ctx)
	if err != nil && ctx.Err() == nil {
		// The snapshot may be the part that is wrong.
		err = f.resumeWithoutSnapshot(ctx)
	}
	if errors.Is(err, registry.ErrBadTiles) || errors.Is(err, fs.ErrNotExist) {
		f.logger.Warn("the mirror is damaged, so the log is fetched again from its start", "cause", err)
		f.compareLater(shownByLog, f.state.Held.Checkpoint)
		f.state.Held = view{}
		return f.resume(ctx)
	}
	return err
}

func (f *follower) resumeWithoutSnapshot(ctx context.Context) error {
	if err := os.RemoveAll(f.replayDir()); err != nil {
		return err
	}
	return f.resume(ctx)
}

// resume opens the replayer and the mirror at checkedHead. If it fails, it leaves neither open.
func (f *follower) resume(ctx context.Context) (err error) {
	defer func() {
		if err != nil {
			f.discard()
		}
	}()
	f.replayer, err = registry.OpenReplayer(f.replayDir(), f.origin, f.logger)
	if err != nil {
		return err
	}
	f.savedSize = f.replayer.Size()
	f.savedAt = time.Now()
	if f.savedSize > f.checkedHead().Size {
		return errors.New("the snapshot is ahead of the state")
	}
	// The leaves after the snapshot come from the mirror. The state has their faults
	// already, and without a visitor the replayer would stop at the first one.
	passFaults := func(*registry.Leaf) error { return nil }
	if err := f.replayer.Advance(ctx, registry.Folder(f.mirrorDir()), f.checkedHead(), passFaults); err != nil {
		return err
	}
	f.mirror, err = mirror.Open(ctx, f.mirrorDir(), f.replayer.Tree())
	return err
}

// discard gives up whatever is not committed. The next round loads the state again.
func (f *follower) discard() {
	if f.mirror != nil {
		_ = f.mirror.Wait()
	}
	if f.replayer != nil {
		_ = f.replayer.Close()
	}
	f.replayer = nil
	f.mirror = nil
	f.faults = nil
}

// close saves the replayer's snapshot, and releases the files.
func (f *follower) close() error {
	defer f.discard()
	if f.replayer == nil || f.replayer.Size() == f.savedSize {
		return nil
	}
	return f.replayer.Save()
}
