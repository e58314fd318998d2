package witness

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/pins"
)

// A checker does the work of a [replay]. It is a [replayer] or a [keeper].
type checker interface {
	// advance checks the leaves under head that have not been checked yet.
	// published says that the log serves this head as its checkpoint.
	advance(ctx context.Context, head policy.Head, published bool) error
	// checkPins is [pins.Check], for a size that advance has just passed.
	checkPins(ctx context.Context, pinned []policy.Head, size uint64) error
	// size returns the number of leaves checked.
	size() uint64
	// generation changes before any leaf that has passed is given up. Any goroutine may call it.
	generation() uint64
	// save makes the progress durable, or reports that this is no time for it.
	save() (saved bool, err error)
	close() error
}

// A replayer checks a log's leaves, and keeps none.
type replayer struct {
	*registry.Replayer
	origin    string
	dir       string
	source    registry.Source
	logger    *slog.Logger
	savedSize uint64 // the size at the last save
}

// open loads the last save. If that fails, the replayer stays as it was.
func (r *replayer) open() error {
	fresh, err := registry.OpenReplayer(r.dir, r.origin, r.logger)
	if err != nil {
		return err
	}
	if r.Replayer != nil {
		_ = r.Close()
	}
	r.Replayer = fresh
	r.savedSize = fresh.Size()
	return nil
}

func (r *replayer) advance(ctx context.Context, head policy.Head, _ bool) error {
	err := r.Advance(ctx, r.source, head, nil)
	if isFileFailure(err) {
		_ = r.open() // if this fails too, the next failure leads here again
	}
	return err
}

func (r *replayer) checkPins(ctx context.Context, pinned []policy.Head, size uint64) error {
	return pins.Check(ctx, pinned, r.Replayer, size)
}

// isFileFailure reports whether a replayer's own files failed, after which it must be opened again.
func isFileFailure(err error) bool {
	_, ok := errors.AsType[*fs.PathError](err)
	return ok
}

func (r *replayer) size() uint64 { return r.Size() }

func (*replayer) generation() uint64 { return 0 }

func (r *replayer) save() (saved bool, err error) {
	if r.Size() == r.savedSize {
		return true, nil
	}
	if err := r.Save(); err != nil {
		return false, err
	}
	r.savedSize = r.Size()
	return true, nil
}

func (r *replayer) close() error {
	_, err := r.save()
	return errors.Join(err, r.Close())
}
