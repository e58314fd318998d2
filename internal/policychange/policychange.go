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

// A File is a policy's file, and the process that goes by it.
type File struct {
	Path string
	// InForce is what the process starts with, and Read reads the file in the same way again.
	InForce *policy.Policy
	Read    func(path string) (*policy.Policy, error)
	// LogsOnly says that the process uses no witness and no quorum of the policy.
	LogsOnly bool
	// Set gives the process a new policy.
	Set func(*policy.Policy) error
}

// Follow gives the process each new policy in the file, until ctx ends. A file that Read or
// Set refuses is reported and ignored, and so is one that looks cut short or makes the quorum unsafe.
func Follow(ctx context.Context, f File) {
	// Set may have failed half-way, so it then gets the next file even if that is the one in force.
	failed := false
	read := func() (*policy.Policy, error) { return f.Read(f.Path) }
	reload.Follow(ctx, f.Path, read, func(next *policy.Policy) error {
		isNew := !bytes.Equal(next.Source, f.InForce.Source)
		if !isNew && !failed {
			return nil
		}
		if err := f.check(next); isNew && err != nil {
			return err
		}
		err := f.Set(next)
		failed = err != nil
		if failed {
			return err
		}
		if f.LogsOnly {
			warnOfLostLogs(f.Path, f.InForce, next)
		} else {
			WarnOfLosses(f.Path, f.InForce, next)
		}
		slog.Info("a new policy is in force", "file", f.Path)
		f.InForce = next
		return nil
	})
}

// check refuses what a slip of the hand or of the disk explains better than a decision.
func (f File) check(next *policy.Policy) error {
	text, _ := textfile.Decode(next.Source) // as policy.Parse did, without error
	if !bytes.HasSuffix(text, []byte("\n")) {
		return errors.New("its last line does not end with a line break, so the file may be half-written; if it is whole, add one")
	}
	warnings := next.Warnings()
	neededNoWitness := f.InForce.IsQuorum(nil)
	if f.LogsOnly || neededNoWitness || len(warnings) == 0 || slices.Equal(warnings, f.InForce.Warnings()) {
		return nil
	}
	return fmt.Errorf("%s; if that is meant, it takes a restart", warnings[0])
}

// WarnOfLosses logs each way in which next, from the file at path, checks less than the policy before it.
func WarnOfLosses(path string, before, next *policy.Policy) {
	needed, neededBefore := -next.Margin(nil), -before.Margin(nil)
	if needed < neededBefore {
		warn(path, "the fewest witnesses that make a quorum went from %d to %d", neededBefore, needed)
	} else if next.Overlap() < before.Overlap() {
		warn(path, "the fewest witnesses that two quorums share went from %d to %d", before.Overlap(), next.Overlap())
	}
	warnOfLostLogs(path, before, next)
}

func warnOfLostLogs(path string, before, next *policy.Policy) {
	for _, log := range before.Logs {
		if next.Log(log.Origin) == nil {
			warn(path, "it lacks the log %s", log.Origin)
		}
	}
	if len(next.Earlier) < len(before.Earlier) {
		warn(path, "the number of earlier policies went from %d to %d", len(before.Earlier), len(next.Earlier))
	}
}

func warn(path, format string, args ...any) {
	slog.Warn("the new policy checks less than the one before", "file", path, "change", fmt.Sprintf(format, args...))
}
