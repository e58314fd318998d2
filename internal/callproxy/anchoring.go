package callproxy

import (
	"context"
	"log/slog"

	"github.com/anchorlog/anchorlog/anchor/install"
)

// anchoring keeps one watch running over a list of installs that only grows. A watch for
// each would soon use up the system's inotify instances, of which a user often has 128.
type anchoring struct {
	// watch is nil if nothing is to be anchored.
	watch   func(context.Context, []*install.Install) error
	covered int
	cancel  func()
	// done is closed when the watch has ended. It is nil before the first.
	done chan struct{}
}

// cover starts a watch of these installs, unless one is running.
func (a *anchoring) cover(installs []*install.Install) {
	if a.watch == nil || (len(installs) == a.covered && a.isRunning()) {
		return
	}
	a.stop()
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	a.covered, a.cancel, a.done = len(installs), cancel, done
	go func() {
		defer close(done)
		if err := a.watch(ctx, installs); err != nil {
			slog.Error("nothing is being anchored; will try again", "cause", err)
		}
	}()
}

func (a *anchoring) isRunning() bool {
	select {
	case <-a.done:
		return false
	default:
		return a.done != nil
	}
}

// stop returns when the watch has anchored what is left.
func (a *anchoring) stop() {
	if a.done != nil {
		a.cancel()
		<-a.done
	}
}
