// Package callimport imports several parties' homes and packs into a store of call records.
//
// A store imports one install's chain at a time, and has to be told which install that is.
// [Import.Plan] works that out from the paths and the roster (plan.go), and gives a [Job]
// for each path and install. [Import.Run] runs the jobs and joins their verdicts (run.go).
// A home also stands for the ids that it has retired, which retired.go allows for.
// A proxy's home stands for those of its counterparties too (peers.go).
// fleets.go reads the parties' installs from their fleets, for a store's server too.
//
// [Result] and [Job] are also the JSON of "anchorlog a2a import".
package callimport

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// An Import is what the user has said about the paths that are to be imported.
type Import struct {
	// Roster and Policy may be nil for a store's server, which has its own.
	Roster []roster.Line
	Policy *policy.Policy
	// Installs, if any, are those whose chain the path is, whatever it or the roster says.
	Installs []anchor.ID
	// Documents are DID documents that the store is to trust on the user's word.
	Documents []*a2a.Document
	// Since, unless zero, lets evidence leave out what was anchored before it.
	Since time.Time
	// NoPayloads leaves the homes' payloads where they are.
	NoPayloads bool
	// Whole audits all of each home's chain, and not only what is new.
	Whole bool
	// Warnf is told of what the user should know, and stops nothing. It must be set.
	Warnf func(format string, args ...any)
	// Explain gives the words for the error with which a job ended. It must be set.
	Explain func(error) string

	// parties are those that have a fleet, and enrolled has their installs. TakeFleets sets both.
	parties  []*roster.Party
	enrolled map[anchor.ID]*roster.Key
}

// A Job is the import of one path as the chain of one install.
type Job struct {
	Path string `json:"path"`
	// Install is zero if the path could not be matched to one.
	Install anchor.ID `json:"install,omitzero"`
	// Imported is the store's answer, or nil if there is none.
	*store.Imported
	// Payloads counts those that were new to the store.
	Payloads uint64 `json:"payloads"`

	// unusable is why the path has no install.
	unusable error
	// retired says that only the path's own list of former ids ties it to the install.
	retired bool
	// mayBeAnothers says that the path also holds a key of another of the fleets' chains.
	mayBeAnothers bool
	// policy is the one with which a home is packed for a server.
	policy *policy.Policy

	// percent is written by the job's goroutine, and read by Run.
	percent atomic.Int64
	// outcome is nil until the job starts. From then until it sends there, its goroutine owns Imported and Payloads.
	outcome chan error
}

// Configure gives a store's folder the roster, the fleets' rosters, the policy and the DID documents.
func (imp *Import) Configure(ctx context.Context, s *store.Store) error {
	if err := Configure(ctx, s, imp.Roster, imp.Policy, imp.parties, imp.Warnf); err != nil {
		return err
	}
	for _, doc := range imp.Documents {
		if err := s.AddDocument(ctx, doc); err != nil {
			return err
		}
	}
	return nil
}

// Configure calls [store.Store.ConfigureFleets], and warns of each install that the store drops.
func Configure(
	ctx context.Context, s *store.Store, lines []roster.Line, p *policy.Policy, parties []*roster.Party, warnf func(string, ...any),
) error {
	forStore := make([]audit.RosterLine, len(lines))
	for i, line := range lines {
		forStore[i] = audit.RosterLine(line)
	}
	dropped, err := s.ConfigureFleets(ctx, forStore, p, parties)
	for _, id := range dropped {
		warnf("the store no longer goes by the fleet or the line that enrolled install %s, and has dropped what it had "+
			"of that install; if it is still on the roster, import it again", id)
	}
	return err
}

// DroppedLogs returns the origins of the logs that the store's policy has and the next one lacks. A new store has none.
func DroppedLogs(ctx context.Context, s *store.Store, next *policy.Policy) []string {
	kept, err := s.Policy(ctx)
	if err != nil {
		return nil
	}
	var dropped []string
	for _, log := range kept.Logs {
		if next.Log(log.Origin) == nil {
			dropped = append(dropped, log.Origin)
		}
	}
	return dropped
}
