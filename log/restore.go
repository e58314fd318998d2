package log

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"time"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/retry"
	"github.com/anchorlog/anchorlog/log/internal/holdings"
	"github.com/anchorlog/anchorlog/log/internal/logdir"
	"github.com/anchorlog/anchorlog/log/internal/storage"
	"github.com/anchorlog/anchorlog/log/internal/storage/folder"
)

// restoredPollInterval is how often a restored log looks for its first checkpoint.
const restoredPollInterval = 20 * time.Millisecond

// Keepers say where [RestoreFromWitnesses] finds a log's leaves.
type Keepers struct {
	// URLs are those of witnesses that keep the leaves. They are preferred, in this order, to the policy's other witnesses.
	URLs []string
	// Without names witnesses of the policy that are not asked. One that holds
	// more than the others can never cosign for the restored log.
	Without []string
	// HTTP may be nil.
	HTTP *http.Client
}

// RestoreFromWitnesses is [Restore] from witnesses that keep the log's leaves. It asks every witness
// of p what it has cosigned, and restores the largest tree. If a witness holds one whose leaves
// nobody has, the error wraps [ErrLostHistory]. Nothing is signed, and on failure nothing is changed.
//
// If no quorum holds exactly that tree, the log has no checkpoint until it is served, and Published is 0.
func RestoreFromWitnesses(ctx context.Context, dir string, from Keepers, s Settings, p *policy.Policy,
	progress func(done, total int64),
) (*Summary, error) {
	unlock, err := logdir.Lock(dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	stored, err := logdir.ReadSettings(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if stored.S3 != "" {
		return nil, remedy.Errorf(remedy.SecondHistory,
			"the log in %s is in the bucket %s, and tiles in the folder would be a second history", dir, stored.S3)
	}
	witnesses, err := holdings.New(p, s.Origin, from.URLs, from.Without, from.HTTP)
	if err != nil {
		return nil, err
	}
	driver := folder.New(dir, stored)
	held, err := witnesses.Survey(ctx)
	if err != nil {
		return nil, err
	}
	if err := held.CheckKept(driver.StoredSize()); err != nil {
		return nil, err
	}

	// The witnesses are asked again at the end, in case one was still cosigning when the log died.
	approve := func(tiles registry.Source, size uint64) error { return witnesses.CheckHeldBy(ctx, held, tiles, size) }
	var firstErr error
	for _, source := range held.Sources() {
		theirs := folder.Copy{Name: source.Name(), Tiles: source, Checkpoint: held.Kept(), Approve: approve}
		summary, err := driver.RestoreFrom(ctx, theirs, s.forStorage(), p, progress)
		if !errors.Is(err, storage.ErrDamaged) {
			return (*Summary)(summary), err
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return nil, firstErr
}

// awaitRestoredLeaves keeps a log closed that was restored without a checkpoint, until it has published
// one and read the leaves under it. Before that it would answer as if it had never seen any install.
func (l *Log) awaitRestoredLeaves(ctx context.Context) error {
	if l.state.status().checkpoint != nil {
		return nil
	}
	stored, err := l.tree.IntegratedSize(ctx)
	if err != nil {
		return err
	}
	for {
		folded, _ := l.state.Folded()
		if folded.Size >= stored {
			return nil
		}
		if !retry.Sleep(ctx, restoredPollInterval) {
			return ctx.Err()
		}
		if _, err := l.readCheckpoint(ctx); err != nil {
			return err
		}
	}
}
