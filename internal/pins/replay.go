package pins

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
)

// A pin is not signed, so neither of these proves anything against the log.
var (
	ErrShort     = errors.New("the log's tree is smaller than a pin of the history")
	ErrOtherTree = errors.New("the log's tree does not start with a pin of the history")
)

// Of returns the pins that a history has for a log.
func Of(history *policy.Policy, origin string) []policy.Head {
	var pins []policy.Head
	for _, earlier := range history.Earlier {
		if pin, ok := earlier.Pins[origin]; ok {
			pins = append(pins, pin)
		}
	}
	return pins
}

// Check makes sure that the first size leaves of a replayer, which has checked them, start with every pin.
// An error that wraps neither [ErrShort] nor [ErrOtherTree] is a failure of the replayer's files.
func Check(ctx context.Context, pins []policy.Head, replayer *registry.Replayer, size uint64) error {
	for _, pin := range pins {
		if size < pin.Size {
			return fmt.Errorf("%w: it has %d leaves, and the pin has %d", ErrShort, size, pin.Size)
		}
		// The replayer has the root of every size up to its own, so it needs no source of leaves.
		err := replayer.Advance(ctx, nil, pin, nil)
		if fork, ok := errors.AsType[*registry.Fork](err); ok {
			return fmt.Errorf("%w: its first %d leaves have the root %s, and the pin has %s; "+
				"either the log now shows another tree, or the history is wrong", ErrOtherTree, pin.Size, fork.Ours, pin.Root)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// WithEarlierKeys returns a log of a history with every key that it has had. Those are for
// checkpoints from one's own disk: a stranger's checkpoint may be signed with an old key that has leaked.
func WithEarlierKeys(history *policy.Policy, log *policy.Log) *policy.Log {
	all := *log
	all.Keys = slices.Clone(log.Keys)
	for _, earlier := range history.Earlier {
		then := earlier.Policy.Log(log.Origin)
		if then == nil {
			continue
		}
		for _, key := range then.Keys {
			if !slices.ContainsFunc(all.Keys, func(known note.Verifier) bool { return known.KeyHash() == key.KeyHash() }) {
				all.Keys = append(all.Keys, key)
			}
		}
	}
	return &all
}
