package setup

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// watchLockPath is an empty file that setup makes, and that a running watch keeps locked. The lock ends
// with the process, however that ends. Other homes have no such file, so a watch of thousands opens none.
func watchLockPath(home, state string) string { return statedir.Of(home, state).File("watch.lock") }

func makeWatchLock(home, state string) error {
	err := durable.Create(watchLockPath(home, state), nil, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// MarkWatched lets [Inspect] see that this process watches the homes, until unmark is called. states has a folder, or "", for each home.
func MarkWatched(homes, states []string) (unmark func()) {
	ctx, unmark := context.WithCancel(context.Background())
	for i, home := range homes {
		path := watchLockPath(home, states[i])
		if _, err := os.Stat(path); err != nil {
			continue
		}
		// If another watch has the lock, this one takes it over when that ends. A failure must not stop anchoring.
		go func() {
			lock := flock.New(path)
			defer lock.Close()
			if locked, _ := lock.TryLockContext(ctx, time.Second); locked {
				<-ctx.Done()
			}
		}()
	}
	return unmark
}

// isWatched returns nil if it cannot tell. Its lock is a shared one, so that two who ask do not take each other for a watch.
func isWatched(home, state string) *bool {
	lock := flock.New(watchLockPath(home, state), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	isFree, err := lock.TryRLock()
	if err != nil {
		return nil
	}
	return new(!isFree)
}
