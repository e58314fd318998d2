// Package policychange judges a policy that is to replace another in a running process.
//
// A policy has no last line that marks its end, so the start of a file can be a policy too: "quorum w1"
// is the start of "quorum w1-to-w4". Nothing that a process gives up in a change may therefore go unsaid.
package policychange

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/reload"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

// Follow gives set each new policy in the file at path, until ctx ends. inForce is the one that read returned at the start.
// A file that read or set refuses is reported, and so is one that looks cut short or makes the quorum unsafe.
func Follow(ctx context.Context, path string, inForce *policy.Policy, read func() (*policy.Policy, error), set func(*policy.Policy) error) {
	// If set fails half-way, it must get the next file even if that is the one in force.
	failed := false
	reload.Follow(ctx, path, read, func(next *policy.Policy) error {
		if bytes.Equal(next.Source, inForce.Source) && !failed {
			return nil
		}
		if err := check(inForce, next); err != nil {
			return err
		}
		err := set(next)
		failed = err != nil
		if failed {
			return err
		}
		WarnOfLosses(path, inForce, next)
		slog.Info("a new policy is in force", "file", path)
		inForce = next
		return nil
	})
}

// check refuses what a slip of the hand or of the disk explains better than a decision.
func check(inForce, next *policy.Policy) error {
	text, _ := textfile.Decode(next.Source) // as policy.Parse did, without error
	if !bytes.HasSuffix(text, []byte("\n")) && !bytes.Equal(next.Source, inForce.Source) {
		return errors.New("its last line does not end with a line break, so the file may be half-written; if it is whole, add one")
	}
	warnings := next.Warnings()
	if len(warnings) > 0 && !slices.Equal(warnings, inForce.Warnings()) && !inForce.IsQuorum(nil) {
		return fmt.Errorf("%s; if that is meant, it takes a restart", warnings[0])
	}
	return nil
}

// WarnOfLosses logs each way in which next, from the file at path, checks less than the policy before it.
func WarnOfLosses(path string, before, next *policy.Policy) {
	warn := func(format string, args ...any) {
		slog.Warn("the new policy checks less than the one before", "file", path, "change", fmt.Sprintf(format, args...))
	}
	needed, neededBefore := -next.Margin(nil), -before.Margin(nil)
	if needed < neededBefore {
		warn("the fewest witnesses that make a quorum went from %d to %d", neededBefore, needed)
	}
	for _, warning := range next.Warnings() {
		if !slices.Contains(before.Warnings(), warning) {
			warn("%s", warning)
		}
	}
	for _, log := range before.Logs {
		if next.Log(log.Origin) == nil {
			warn("it lacks the log %s", log.Origin)
		}
	}
	if len(next.Earlier) < len(before.Earlier) {
		warn("the number of earlier policies went from %d to %d", len(before.Earlier), len(next.Earlier))
	}
}
