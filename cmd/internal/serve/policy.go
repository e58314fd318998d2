package serve

import (
	"context"
	"os"
	"sync"

	"github.com/anchorlog/anchorlog/internal/policychange"
)

// A PolicyFile is the file of a --policy flag, for a server that follows it.
type PolicyFile policychange.File

// FollowDuring returns a [Service]'s Run that also follows the file. A pipe, or no path at all, is not followed.
func (f PolicyFile) FollowDuring(run func(context.Context) error) func(context.Context) error {
	info, err := os.Stat(f.Path)
	if f.Path == "" || err == nil && !info.Mode().IsRegular() {
		return run
	}
	return func(ctx context.Context) error {
		followCtx, stop := context.WithCancel(ctx)
		var following sync.WaitGroup
		following.Go(func() { policychange.Follow(followCtx, policychange.File(f)) })
		defer following.Wait()
		defer stop()
		return run(ctx)
	}
}
