package monitor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
)

// A snapshot costs time in proportion to the installs. What it lacks after a
// crash is replayed from the mirror.
const snapshotInterval = 10 * time.Minute

// A follower replays and mirrors one log. It is for one goroutine.
type follower struct {
	cfg    *Config
	log    *client.Client
	origin string
	dir    string // the monitor's
	logger *slog.Logger

	state *state
	// replayer and mirror stand at state.Held. Both are nil before load and after a failed write.
	replayer *registry.Replayer
	mirror   *mirror
	savedAt  time.Time
	saved    uint64
	// faults are leaves whose evidence waits for the mirror's next flush.
	faults []registry.Leaf
	// unsaved are proved findings that could not be written.
	unsaved []Finding

	// lowReads counts the latest reads in a row, from lowSince on, that were below state.Held.
	lowReads int
	lowSince time.Time
}

func (f *follower) path(kind string, name ...string) string {
	return filepath.Join(append([]string{f.dir, kind, originHash(f.origin)}, name...)...)
}

// held returns the head of the leaves checked so far.
func (f *follower) held() policy.Head {
	if f.state.Held.Checkpoint == "" {
		return policy.Head{Origin: f.origin, Root: new(anchor.Tree).Root()}
	}
	head, _ := f.state.Held.head() // checked when it was read or made
	return head
}

// readState refuses a held checkpoint that the log did not sign, so that a damaged disk accuses nobody.
func (f *follower) readState() error {
	path := f.path("state", "state.json")
	s, err := readState(path)
	if err != nil {
		return err
	}
	if s.Held.Checkpoint != "" {
		if _, err := f.open(s.Held.Checkpoint); err != nil {
			return fmt.Errorf("%s: %w; put the log's earlier key back in the policy, or restore the file", path, err)
		}
	}
	f.state = s
	return nil
}

// open checks only the log's signature on a stored checkpoint.
func (f *follower) open(checkpoint string) (*policy.Checkpoint, error) {
	return (&policy.Policy{Logs: []*policy.Log{f.log.Log()}}).Open([]byte(checkpoint))
}

// load brings the replayer and the mirror to the stored state.
func (f *follower) load(ctx context.Context) error {
	if err := f.readState(); err != nil {
		return err
	}
	durable.Sweep(f.path("state", "state.json"))
	if f.state.Held.Checkpoint == "" {
		// A mirror that outlived its state still binds the log.
		checkpoint, _ := durable.ReadFile(f.path("mirror", "checkpoint"), policy.MaxCheckpointSize)
		f.remember(pendingLog, string(checkpoint))
	}
	err := f.resume(ctx)
	if err != nil && ctx.Err() == nil {
		// The snapshot may be the part that is wrong.
		if err = f.dropSnapshot(); err == nil {
			err = f.resume(ctx)
		}
	}
	if errors.Is(err, registry.ErrBadTiles) || errors.Is(err, fs.ErrNotExist) {
		f.logger.Warn("the mirror is damaged, so the log is fetched again from its start", "cause", err)
		f.remember(pendingLog, f.state.Held.Checkpoint)
		f.state.Held = view{}
		err = f.resume(ctx)
	}
	return err
}

func (f *follower) dropSnapshot() error { return os.RemoveAll(f.path("state", "replay")) }

func (f *follower) resume(ctx context.Context) (err error) {
	defer func() {
		if err != nil {
			f.drop()
		}
	}()
	if f.replayer, err = registry.OpenReplayer(f.path("state", "replay"), f.origin, f.logger); err != nil {
		return err
	}
	f.saved, f.savedAt = f.replayer.Size(), time.Now()
	if f.saved > f.held().Size {
		return errors.New("the snapshot is ahead of the state")
	}
	folder := f.path("mirror")
	if err := f.replayer.Advance(ctx, registry.Folder(folder), f.held(), func(*registry.Leaf) error { return nil }); err != nil {
		return err
	}
	f.mirror, err = openMirror(ctx, folder, f.replayer.Tree())
	return err
}

// drop gives up whatever is not committed. The next check loads the state again.
func (f *follower) drop() {
	if f.mirror != nil {
		_ = f.mirror.wait()
	}
	if f.replayer != nil {
		_ = f.replayer.Close()
	}
	f.replayer, f.mirror, f.faults = nil, nil, nil
}

func (f *follower) close() error {
	defer f.drop()
	if f.replayer == nil || f.replayer.Size() == f.saved {
		return nil
	}
	return f.replayer.Save()
}

// advance checks and mirrors the leaves up to checkpoint, or for one slice of time.
func (f *follower) advance(ctx context.Context, checkpoint *policy.Checkpoint, progress func(done uint64)) error {
	slice, stop := context.WithCancel(ctx)
	defer stop()
	before, deadline := f.replayer.Size(), time.Now().Add(f.cfg.slice)
	err := f.replayer.Advance(slice, f.log, checkpoint.Head, func(leaf *registry.Leaf) error {
		f.visit(leaf)
		if leaf.Index%1024 == 1023 {
			if progress(leaf.Index + 1); time.Now().After(deadline) {
				stop()
			}
		}
		return nil
	})
	if _, own := errors.AsType[*fs.PathError](err); own {
		return err
	}
	held, _ := policy.ParseHead([]byte(f.state.Held.Checkpoint))
	if tree := f.replayer.Tree(); tree.Size() > before {
		if held.Size > before {
			f.remember(pendingLog, f.state.Held.Checkpoint)
		}
		f.state.Held = view{Checkpoint: string(checkpoint.Note)}.narrow(step{tree.Size(), tree.Root(), f.replayer.Proof()})
	} else if err == nil && checkpoint.Size >= held.Size && !f.isOlder(checkpoint) {
		f.state.Held = view{Checkpoint: string(checkpoint.Note)}
	}
	if slice.Err() != nil && ctx.Err() == nil {
		return nil
	}
	return err
}

// isOlder reports whether a checkpoint of the held size is a cache's older copy.
func (f *follower) isOlder(checkpoint *policy.Checkpoint) bool {
	held, err := f.cfg.Policy.Open([]byte(f.state.Held.Checkpoint))
	if err != nil {
		return false
	}
	now := time.Now()
	ours, _ := held.AsOf(now) // the zero time without a quorum
	theirs, _ := checkpoint.AsOf(now)
	return theirs.Before(ours)
}

func (f *follower) visit(leaf *registry.Leaf) {
	f.mirror.append(leaf)
	f.state.noteGrowth(leaf)
	if fault := leaf.Fault; fault != nil {
		if !f.hasProved(fault.Reason) && !slices.ContainsFunc(f.faults, func(l registry.Leaf) bool { return l.Fault.Reason == fault.Reason }) {
			f.faults = append(f.faults, *leaf)
		}
	} else if leaf.Epoch != nil {
		if c, err := f.cfg.Policy.Open(leaf.Epoch.Checkpoint); err == nil {
			if t, ok := c.Time(); ok && t.Before(time.Now().Add(time.Minute)) {
				f.state.addMark(mark{c.Size, t})
			}
		}
	}
}

// flush makes the mirror's tiles durable, and then saves the evidence that needs them.
func (f *follower) flush(ctx context.Context) (err error) {
	f.state.Partials, err = f.mirror.flush(f.state.Partials)
	size := f.replayer.Size()
	for _, leaf := range f.faults {
		proof, proofErr := anchor.ProveInclusion(leaf.Index, size, f.nodes(ctx))
		e := &evidence{Reason: leaf.Fault.Reason, Views: []view{f.state.Held}, Leaf: leaf.Data, Index: leaf.Index, Proof: proof}
		err = errors.Join(err, f.prove(e, describeFault(leaf.Index, leaf.Fault.Cause), proofErr))
	}
	f.faults = nil
	return err
}

func (f *follower) nodes(ctx context.Context) func(uint, uint64) (anchor.Hash, error) {
	return registry.NewTiles(registry.Folder(f.path("mirror"))).Nodes(ctx, f.replayer.Size())
}

// commit follows flush. A crash before its first write loses only work.
func (f *follower) commit() (err error) {
	if err := writeJSON(f.path("state", "state.json"), f.state); err != nil {
		return err
	}
	if f.state.Held.Checkpoint != "" && len(f.state.Held.Steps) == 0 {
		if f.state.Partials, err = f.mirror.publish([]byte(f.state.Held.Checkpoint), f.state.Partials); err != nil {
			return err
		}
	}
	if time.Since(f.savedAt) < snapshotInterval || f.replayer.Size() == f.saved {
		return nil
	}
	f.saved, f.savedAt = f.replayer.Size(), time.Now()
	return f.replayer.Save()
}

func (f *follower) hasProved(reason string) bool {
	return slices.ContainsFunc(f.state.Proved, func(p Finding) bool { return p.Reason == reason })
}

// prove raises a lasting alarm. It is reported even if its evidence could not be made or saved.
func (f *follower) prove(e *evidence, detail string, err error) error {
	finding := Finding{Reason: e.Reason, Log: f.origin, Detail: detail}
	if !slices.ContainsFunc(f.unsaved, func(u Finding) bool { return u.Reason == e.Reason }) {
		f.unsaved = append(f.unsaved, finding)
	}
	if err == nil {
		err = f.saveEvidence(e)
	}
	if err == nil {
		f.state.Proved = append(f.state.Proved, finding)
	}
	return err
}

func (f *follower) evidencePath(reason string) string { return f.path("evidence", reason+".json") }

func (f *follower) saveEvidence(e *evidence) error {
	e.Format = evidenceFormat
	return writeJSON(f.evidencePath(e.Reason), e)
}

// proveFork records that theirs is not of the history that the mirror holds.
func (f *follower) proveFork(ctx context.Context, theirs *policy.Checkpoint, fork *registry.Fork, shownBy string) error {
	if f.hasProved(reasonFork) {
		return nil
	}
	proof, err := anchor.ProveConsistency(fork.Size, f.replayer.Size(), f.nodes(ctx))
	e := &evidence{Reason: reasonFork, Views: []view{
		f.state.Held.narrow(step{fork.Size, fork.Ours, proof}),
		view{Checkpoint: string(theirs.Note)}.narrow(step{fork.Size, fork.Theirs, fork.Proof}),
	}}
	if f.state.Held.Checkpoint == "" {
		e.Views[0] = e.Views[1] // an empty tree with a false root convicts by itself
	}
	if err == nil {
		if _, err = e.verify(ctx, f.cfg.Policy, nil); err != nil {
			err = fmt.Errorf("the mirror %s is damaged, so it gives no proof of the fork: %w", f.path("mirror"), err)
		}
	}
	return f.prove(e, fmt.Sprintf("the log signed two histories: its first %d leaves had the root %s, and have %s in the checkpoint from %s", fork.Size, fork.Ours, fork.Theirs, shownBy), err)
}
