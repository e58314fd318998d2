package install

import (
	"context"
	"time"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/policychange"
	"github.com/anchorlog/anchorlog/internal/reload"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// followingPolicy returns a copy of the install that takes up each new policy in its state folder,
// and goes on with the last good one while the file is bad.
func (in *Install) followingPolicy(shared *commons) *Install {
	path := in.state.File(statedir.PolicyFile)
	inForce := in.policy
	following := *in
	// If the file is bad already, each attempt reads it and says so.
	following.lastGoodPolicy, _ = reload.OnChange(path, func() (*policy.Policy, error) {
		next, err := in.state.ReadPolicy()
		if err != nil {
			return nil, err
		}
		if err := checkLogs(next); err != nil {
			return nil, err
		}
		policychange.WarnOfLosses(path, inForce, next)
		inForce = next
		return shared.share(next), nil
	})
	return &following
}

// load reads the settings and the policy.
func (in *Install) load() (statedir.Config, *policy.Policy, error) {
	if in.lastGoodPolicy == nil {
		return in.state.Load()
	}
	config, err := in.state.ReadConfig()
	return config, in.lastGoodPolicy(), err
}

// hasNewPolicy reports whether the last good policy is another than the one that the install was read with.
func (in *Install) hasNewPolicy() bool {
	return in.lastGoodPolicy != nil && in.lastGoodPolicy() != in.policy
}

// notePolicy cuts the pause after a failure short if there is a new policy, which may be the remedy.
func (h *watchedHome) notePolicy() {
	if !h.install().hasNewPolicy() {
		return
	}
	select {
	case h.newPolicy <- struct{}{}:
	default:
	}
	h.wakeUp()
}

// pause waits for that long, or for a new policy. It reports false if ctx ends first.
func (h *watchedHome) pause(ctx context.Context, wait time.Duration) bool {
	select {
	case <-time.After(wait):
	case <-h.newPolicy:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
