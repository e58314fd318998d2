package audit

import (
	"context"
	"fmt"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/evidence"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/pins"
)

// The auditor's policy can be a history, with earlier policies and logs that have ended (section 11 of
// the specification). Packages policy and anchor do most of what that takes, and this file has the rest.

// newPinProver returns a function that adds a pin line to a receipt that needs one. Offline it does nothing.
func newPinProver(ctx context.Context, opts Options) func(*anchor.Receipt) {
	provers := map[string]*pins.Prover{}
	for _, log := range opts.Policy.Logs {
		if opts.Offline || len(opts.Policy.Earlier) == 0 {
			break
		}
		// Asking the log for its lookup reports the error.
		c, err := client.New(opts.Policy, log, opts.Client)
		if err == nil {
			provers[log.Origin] = pins.NewProver(opts.Policy, c)
		}
	}
	return func(receipt *anchor.Receipt) {
		head, _ := policy.ParseHead(receipt.Checkpoint) // a bad head has the origin of no log
		provers[head.Origin].Prove(ctx, receipt)
	}
}

// hasMoved reports whether a series lies in a log that has ended, and its install has gone on in a newer one.
// Such a series can never be closed. all has the lookups in the order of the policy's logs, where the newer come first.
func (l *lookupResult) hasMoved(all []*lookupResult) bool {
	newer := all[:slices.Index(all, l)]
	return l.log.End != nil && slices.ContainsFunc(newer, func(other *lookupResult) bool {
		return other.id == l.id && other.hasStatement() && other.answer.Statement.Seq >= l.answer.Statement.Seq
	})
}

// useKeptFinalLookups lets the owner make evidence while an archive is away, with the final lookups that the install kept.
func (a *audit) useKeptFinalLookups(results []*lookupResult) {
	for _, l := range results {
		if !a.exports || l.err == nil || l.log.End == nil {
			continue
		}
		lookup, answer, err := a.state.FinalLookup(l.id, a.Policy, l.log)
		if err != nil {
			continue
		}
		l.archiveErr = l.err
		l.lookup = lookup
		l.answer = answer
		l.asOf, l.err = answer.AsOf(a.now)
		if answer.Statement != nil && !slices.Contains(a.report.Notes, evidence.NoteArchiveAway) {
			a.report.notef("%s", evidence.NoteArchiveAway)
		}
	}
}

// checkPrefixIsDated abandons a pack whose first records are gone, if the receipt that dates them is in an archive
// that is away. An audit would call them withheld.
func (c *chainScan) checkPrefixIsDated(gaps gap.List) error {
	prefix := gaps.Prefix()
	datedByPeriod := c.excerpt != nil && c.excerpt.skipped >= prefix
	if prefix == 0 || datedByPeriod {
		return nil
	}
	for _, s := range c.series {
		if s.archiveErr != nil && gaps[0].Last <= s.latest.Seq {
			c.report.Findings = []Finding{s.failure(fmt.Errorf("only the archive can date the records that are gone: %w", s.archiveErr))}
			return errNotWritten
		}
	}
	return nil
}

// isLaterThan reports whether a lookup that has verified was made after the leaf at index.
// No epoch follows a late statement, so a final lookup shows that by its receipt's checkpoint.
func (l *lookupResult) isLaterThan(index uint64) bool {
	if !l.answer.Final {
		return l.lookup.Epoch.Index > index
	}
	head, _ := policy.ParseHead(l.lookup.Epoch.Checkpoint) // ParseLookup has checked it
	return head.Size > index
}

func (a *audit) noteUnconfirmedEnds() {
	for _, log := range a.Policy.Logs {
		if log.End != nil && log.End.Unconfirmed {
			a.report.notef("No quorum of witnesses confirmed where the log %s ended. "+
				"If the history was made from a mirror that stopped early, whatever was anchored after that goes unchecked.", log.Origin)
		}
	}
}
