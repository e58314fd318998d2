package callimport

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// isRetiredIn reports whether path is a home that lists id among its former
// ones, and neither the user nor a fleet has said that it is that id's chain.
func (imp *Import) isRetiredIn(path string, id anchor.ID) bool {
	// If the roster has a path for a retired id, matchRoster has paired that id with no other path.
	rosterHasPath := slices.ContainsFunc(imp.Roster, func(line roster.Line) bool {
		_, err := os.Stat(line.Path)
		return line.ID == id && err == nil
	})
	if len(imp.Installs) > 0 || rosterHasPath {
		return false
	}
	in, err := install.Open(path, "")
	if err != nil {
		return false
	}
	retired, _ := in.RetiredIDs() // readClaim has reported any error
	return id != in.ID() && slices.Contains(retired, id) && !imp.inOneChain(id, in.ID())
}

// mayNotMatch reports whether the path could honestly be another chain than the install's.
func (job *Job) mayNotMatch() bool { return job.retired || job.mayBeAnothers }

// originalsFirst puts a clone's job for a retired id after that of the home which still has
// the id, whatever the order of the paths. allowForClone then finds that id's records in the store.
func originalsFirst(jobs []*Job) []*Job {
	var first, last []*Job
	for _, job := range jobs {
		hasOriginal := slices.ContainsFunc(jobs, func(other *Job) bool {
			return other.Install == job.Install && !other.mayNotMatch()
		})
		if job.mayNotMatch() && hasOriginal {
			last = append(last, job)
		} else {
			first = append(first, job)
		}
	}
	return append(first, last...)
}

// allowForClone withdraws the accusation that a home is not the chain of an id which it has retired. A clone whose
// original went on, or a plain log that was rotated, looks just like a chain that was rewritten under a new key.
// What counts is whether the store has that id's own records, since any that differ are then findings of a check.
func (job *Job) allowForClone(ctx context.Context, logs client.Options) error {
	report, err := audit.Audit(ctx, job.Path, []anchor.ID{job.Install}, audit.Options{Policy: job.policy, Client: logs})
	if err != nil {
		return err
	}
	if report.AsOf.IsZero() {
		job.Imported = nil
		return fmt.Errorf("%w: what the retired install %s anchored is not known; import again",
			client.ErrUnreachable, job.Install)
	}
	cloneExplains := slices.Contains([]audit.Reason{audit.Rewritten, audit.Truncated, audit.Erased}, report.Reason)
	if !cloneExplains {
		return nil
	}
	job.Verdict = noFindings()
	if job.Chain.Records >= report.Anchored {
		job.Notes = append(job.Notes,
			"That id is retired here, as in a clone or a rotated log, and the store already has all that it anchored.")
		return nil
	}
	job.Merge(verdictOf(a2a.Finding{
		Reason:  a2a.Unverified,
		Party:   job.Chain.Party,
		Install: job.Install,
		Detail: fmt.Sprintf("the retired install %s anchored %s that this chain does not start with, "+
			"and the store has %d of them", job.Install, display.Count(report.Anchored, "record"), job.Chain.Records),
		Cause: "The home is a clone, its log was rotated, or its chain was rewritten under a new key. " +
			"Import that id's own chain. If there is none, this one was changed.",
	}))
	return nil
}
