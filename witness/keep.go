package witness

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/pins"
	"github.com/anchorlog/anchorlog/internal/tile"
	"github.com/anchorlog/anchorlog/witness/internal/mirror"
)

// A keeper replays a log as a plain [replayer] does, and also has the leaves on disk when advance returns.
//
// Leaves are settled once the witness has cosigned them, or has seen them published. Others were
// fetched for a request that never got its cosignature. No receipt can rest on this witness's word
// for those, and a log that has lost its disk is restored without them. So a keeper gives them
// up when the log offers other leaves in their place. It never gives up a settled leaf.
type keeper struct {
	// These never change.
	origin    string
	tilesDir  string
	replayDir string
	source    registry.Source
	cosigned  func() policy.Head // the head that the witness holds
	logger    *slog.Logger

	// rewinds counts the times that unsettled leaves may have been given up. A handler
	// cosigns only if it has not changed since the leaves were checked.
	rewinds atomic.Uint64

	// replayer and mirror are of one size. Both are nil until resume, and again after a failure.
	replayer *registry.Replayer
	mirror   *mirror.Mirror
	partials []string // the mirror's folders of partial tiles
	// followed is the largest tree that is on disk, and is known to have been published or cosigned.
	followed  policy.Head
	savedSize uint64 // the replayer's size at its last save
}

func (k *keeper) size() uint64 {
	if k.replayer == nil {
		return 0
	}
	return k.replayer.Size()
}

func (k *keeper) generation() uint64 { return k.rewinds.Load() }

// head returns the tree of the leaves that have been checked.
func (k *keeper) head() policy.Head {
	tree := k.replayer.Tree()
	return policy.Head{Origin: k.origin, Size: tree.Size(), Root: tree.Root()}
}

func (k *keeper) settled() policy.Head {
	cosigned := k.cosigned()
	if k.followed.Size > cosigned.Size {
		return k.followed
	}
	return cosigned
}

func (k *keeper) hasUnsettled() bool { return k.size() > k.settled().Size }

func (k *keeper) advance(ctx context.Context, head policy.Head, published bool) error {
	err := k.extend(ctx, head, published)
	_, forked := errors.AsType[*registry.Fork](err)
	if !forked || !k.hasUnsettled() {
		return err
	}
	k.logger.Warn("giving up leaves that were neither cosigned nor published, since the log now has others; a restore explains that",
		"origin", k.origin, "from", k.settled().Size, "to", k.size())
	k.discard()
	return k.extend(ctx, head, published)
}

func (k *keeper) checkPins(ctx context.Context, pinned []policy.Head, size uint64) error {
	return pins.Check(ctx, pinned, k.replayer, size)
}

// extend checks and stores the leaves that head adds.
func (k *keeper) extend(ctx context.Context, head policy.Head, published bool) error {
	if k.replayer == nil {
		if err := k.resume(ctx); err != nil {
			k.discard()
			return err
		}
	}
	before := k.size()
	err := k.replayer.Advance(ctx, k.source, head, func(leaf *registry.Leaf) error {
		if leaf.Fault != nil {
			return leaf.Fault
		}
		k.mirror.Append(leaf)
		return nil
	})
	// After a fault the replayer is past the faulty leaf, and must never be saved so.
	if _, faulty := errors.AsType[*registry.Fault](err); faulty || isFileFailure(err) {
		k.discard()
		return err
	}
	grew := k.size() > before
	if grew {
		if err := k.flush(); err != nil {
			k.discard()
			return err
		}
	}
	switch {
	case published && grew: // even if the log stopped answering half-way
		k.followed = k.head()
	case published && err == nil && head.Size > k.followed.Size:
		k.followed = head
	}
	return err
}

// flush puts every tile of the current size on disk, and removes the partial tiles that those replace.
func (k *keeper) flush() (err error) {
	k.partials, err = k.mirror.Flush(k.partials)
	if err != nil {
		return err
	}
	if k.size() < k.settled().Size {
		return nil // the copy is being fetched again, and wider tiles may be left of the old one
	}
	k.partials, err = k.mirror.Prune(k.partials)
	return err
}

// resume opens the replayer and the mirror at the settled leaves, and removes any others from the disk.
func (k *keeper) resume(ctx context.Context) error {
	err := k.open(ctx)
	if tile.IsDamage(err) {
		k.logger.Warn("the copy of the log is missing or damaged, so the log is fetched from its start", "origin", k.origin, "cause", err)
		k.closeFiles()
		if err := os.RemoveAll(k.replayDir); err != nil {
			return err
		}
		err = k.open(ctx)
	}
	if err != nil {
		return err
	}
	if err := k.flush(); err != nil {
		return err
	}
	if k.size() < k.settled().Size {
		return nil
	}
	return k.mirror.Trim()
}

// open loads the replayer's last save, and replays from the disk the settled leaves that came after it.
func (k *keeper) open(ctx context.Context) (err error) {
	k.replayer, err = registry.OpenReplayer(k.replayDir, k.origin, k.logger)
	if err != nil {
		return err
	}
	k.savedSize = k.size()
	// If the disk lacks some of them, as when the witness has only now begun to keep, the log is asked for the rest.
	err = k.replayer.Advance(ctx, registry.Folder(k.tilesDir), k.settled(), nil)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		k.logger.Warn("cannot read all that was cosigned from the copy of the log", "origin", k.origin, "cause", err)
	}
	k.mirror, err = mirror.Open(ctx, k.tilesDir, k.replayer.Tree())
	if err != nil {
		return fmt.Errorf("%s: %w", k.tilesDir, err)
	}
	// Only settled leaves are ever saved.
	if k.size() > k.followed.Size {
		k.followed = k.head()
	}
	return nil
}

// discard gives up whatever is not settled. The next advance resumes from the disk.
func (k *keeper) discard() {
	k.rewinds.Add(1)
	k.closeFiles()
}

func (k *keeper) closeFiles() {
	if k.mirror != nil {
		_ = k.mirror.Wait()
	}
	if k.replayer != nil {
		_ = k.replayer.Close()
	}
	k.replayer = nil
	k.mirror = nil
}

// save does nothing while there are unsettled leaves, since a replayer cannot go back beyond a save.
func (k *keeper) save() (saved bool, err error) {
	if k.hasUnsettled() {
		return false, nil
	}
	if k.size() <= k.savedSize {
		return true, nil
	}
	if err := k.replayer.Save(); err != nil {
		return false, err
	}
	k.savedSize = k.size()
	return true, nil
}

func (k *keeper) close() error {
	defer k.closeFiles()
	_, err := k.save()
	return err
}
