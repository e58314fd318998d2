package callserver

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/callimport"
	"github.com/anchorlog/anchorlog/internal/roster"
)

const (
	// proveTimeout is how long a request waits for the logs to prove a roster.
	proveTimeout = 20 * time.Second
	// retryAfter is how soon a party's request has an unsettled fleet proved again, though its files have not changed.
	retryAfter = 5 * time.Second
)

// A follower keeps the store's copy of one party's roster up to date. Each
// party has its own, so that trouble with one fleet does not hold up the others.
type follower struct {
	source *callimport.PartyFleet
	// party is its DID, which is known once the server has started.
	party string

	mu sync.Mutex
	// stamp describes the files at the last attempt, which was made at tried.
	stamp string
	tried time.Time
	// taken is the roster that the store was last given, and warned has the warnings that were logged.
	taken  []roster.FleetExtent
	warned map[string]bool
	// unsettled says that the last attempt failed, or saw entries that were not anchored yet.
	unsettled bool
	// complaint is the error of the last attempt, or empty.
	complaint string
}

// startFleets gives the store each party's roster. A fleet that is new to the store has to be proved. For the
// others the store has a last good roster, so that one party's bad pack cannot keep the server from starting again.
func (s *Server) startFleets(ctx context.Context) error {
	var fresh []*follower
	for _, source := range s.cfg.Fleets {
		f := &follower{source: source, party: source.DID, warned: map[string]bool{}}
		s.followers = append(s.followers, f)
		isKnown, err := s.recognise(ctx, f)
		if err != nil {
			return err
		}
		if isKnown {
			s.follow(ctx, f, always)
		} else {
			fresh = append(fresh, f)
		}
	}
	parties, err := s.take(ctx, fresh...)
	for i, party := range parties {
		fresh[i].party = party.DID
	}
	return err
}

// recognise reports whether the store has the follower's roster from an earlier run. If so, the follower knows its party.
func (s *Server) recognise(ctx context.Context, f *follower) (bool, error) {
	for _, id := range f.source.IDs {
		dids, err := s.cfg.Store.FleetParties(ctx, id)
		if err != nil {
			return false, err
		}
		if f.party == "" && len(dids) == 1 {
			f.party = dids[0]
		}
		if !slices.Contains(dids, f.party) {
			return false, nil
		}
	}
	return true, nil
}

// take proves some followers' fleets, and gives the store all of their rosters or none.
func (s *Server) take(ctx context.Context, followers ...*follower) ([]*roster.Party, error) {
	if len(followers) == 0 {
		return nil, nil
	}
	p, err := s.cfg.Store.Policy(ctx)
	if err != nil {
		return nil, err
	}
	var parties []*roster.Party
	for _, f := range followers {
		f.stamp = stampOf(f.source.Paths)
		party, err := f.source.Prove(ctx, audit.Options{Policy: p, Client: s.cfg.Logs}, f.warnf)
		if err != nil {
			return nil, err
		}
		parties = append(parties, party)
	}
	warnf := followers[0].warnf
	lines := s.followRoster()
	if err := callimport.Reconcile(lines, parties, warnf); err != nil {
		return nil, err
	}
	if err := callimport.Configure(ctx, s.cfg.Store, lines, nil, parties, warnf); err != nil {
		return nil, err
	}
	for i, party := range parties {
		s.rosterCurrent.WithLabelValues(party.DID).Set(1)
		if !slices.Equal(followers[i].taken, party.Fleets) {
			slog.Info("took a fleet's roster", "party", party.DID, "fleet", party.NewestFleet(), "installs", len(party.Keys))
		}
		followers[i].taken = party.Fleets
		followers[i].unsettled = party.Growing
	}
	return parties, nil
}

// follow proves a party's fleet again, unless isDue says otherwise. That is called with the follower's lock held.
func (s *Server) follow(ctx context.Context, f *follower, isDue func(*follower) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !isDue(f) {
		return
	}
	_, err := s.take(ctx, f)
	f.tried = time.Now()
	if err == nil {
		f.complaint = ""
		return
	}
	f.unsettled = true
	s.rosterCurrent.WithLabelValues(f.party).Set(0)
	complaint := s.cfg.Explain(err)
	if complaint != f.complaint && s.lifetime.Err() == nil {
		slog.Error("cannot follow a fleet, so its last good roster stays in force", "party", f.party, "cause", complaint)
	}
	f.complaint = complaint
}

// followFor brings up to date the rosters that a request could depend on: a party's own, or all for an auditor.
func (s *Server) followFor(party string) {
	ctx, cancel := context.WithTimeout(s.lifetime, proveTimeout)
	defer cancel()
	for _, f := range s.followers {
		switch party {
		case f.party:
			s.follow(ctx, f, (*follower).mayHaveChanged)
		case "":
			s.follow(ctx, f, (*follower).hasNewFiles)
		}
	}
}

func always(*follower) bool { return true }

func (f *follower) hasNewFiles() bool { return f.stamp != stampOf(f.source.Paths) }

func (f *follower) mayHaveChanged() bool {
	return f.hasNewFiles() || f.unsettled && time.Since(f.tried) > retryAfter
}

// warnf logs each warning once, however often the fleet is proved.
func (f *follower) warnf(format string, args ...any) {
	warning := fmt.Sprintf(format, args...)
	if !f.warned[warning] {
		f.warned[warning] = true
		slog.Warn("about a fleet", "detail", warning)
	}
}

// stampOf returns text that changes when a fleet's pack or the entries in its folder do.
func stampOf(paths []string) string {
	var stamp strings.Builder
	for _, path := range paths {
		for _, name := range []string{path, filepath.Join(path, roster.EntriesFile)} {
			info, err := os.Stat(name)
			if err == nil {
				fmt.Fprintln(&stamp, name, info.Size(), info.ModTime().UnixNano())
			}
		}
	}
	return stamp.String()
}
