package serve

import (
	"context"
	"os"
	"sync"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/policychange"
)

// A PolicyFile is the file of a --policy flag, for a server that follows it.
type PolicyFile struct {
	Path string
	// InForce is what the server starts with, and Read reads the file in the same way again.
	InForce *policy.Policy
	Read    func(path string) (*policy.Policy, error)
	// Set gives the server a new policy.
	Set func(*policy.Policy) error
}

// FollowDuring returns a [Service]'s Run that also follows the file. A pipe, or no path at all, is not followed.
func (f PolicyFile) FollowDuring(run func(context.Context) error) func(context.Context) error {
	info, err := os.Stat(f.Path)
	if f.Path == "" || err == nil && !info.Mode().IsRegular() {
		return run
	}
	read := func() (*policy.Policy, error) { return f.Read(f.Path) }
	return func(ctx context.Context) error {
		followCtx, stop := context.WithCancel(ctx)
		var following sync.WaitGroup
		following.Go(func() { policychange.Follow(followCtx, f.Path, f.InForce, read, f.Set) })
		defer following.Wait()
		defer stop()
		return run(ctx)
	}
}
