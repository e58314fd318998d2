package store

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// This file has what a party's fleet changes in a check.

const (
	causeBehind = `Ask the party for a new pack from "anchorlog fleet pack", and give it to the import or to the server.`
	causeUnseen = "Ask the party for those entries. If a thief made them, nothing can show that its roster is complete."
	causeLost   = "A restored backup and a rewrite look alike. The store cannot take a shortened chain under its old id; " +
		`"anchorlog audit --fleet" judges the records that are left.`
	causeEnrolledLate = "The party could have run a second id, and have enrolled the one that suits it. Ask why it was enrolled so late."
)

// judgeFleets returns the findings about the rosters of the parties in view. The logs are asked unless logs is nil.
func (s *Store) judgeFleets(ctx context.Context, logs *client.Options) ([]a2a.Finding, error) {
	all, err := s.keptFleets(ctx)
	if err != nil {
		return nil, err
	}
	var findings []a2a.Finding
	for _, kept := range all {
		if kept.Unseen != "" {
			findings = append(findings, a2a.Finding{Reason: reasonDeclared, Party: kept.Party, Detail: kept.Unseen, Cause: causeUnseen})
		}
		if logs == nil {
			continue
		}
		doubts, err := s.confirmFleet(ctx, kept, *logs)
		if err != nil {
			return nil, err
		}
		findings = append(findings, doubts...)
	}
	return findings, nil
}

// confirmFleet asks the logs whether the store still has all of a party's roster.
// If so, it moves the roster's time on. If not, the findings say why.
func (s *Store) confirmFleet(ctx context.Context, kept keptFleet, logs client.Options) ([]a2a.Finding, error) {
	p, err := s.Policy(ctx)
	if err != nil {
		return nil, err
	}
	var times []time.Time
	for _, fleet := range kept.Fleets {
		today, _, err := audit.Lookup(ctx, fleet.ID, 0, audit.Options{Policy: p, Client: logs})
		if err != nil {
			return nil, err
		}
		doubt := a2a.Finding{Party: kept.Party, Install: fleet.ID}
		switch {
		case today.Anchored > fleet.Entries:
			doubt.Reason, doubt.Cause = a2a.Reason(audit.Stale), causeBehind
			doubt.Detail = fmt.Sprintf("the store's roster of %s is behind the log: it ends at entry %d of fleet %.8s…, which has anchored %d",
				kept.Party, fleet.Entries, fleet.ID, today.Anchored)
		case today.OK:
			times = append(times, today.AsOf)
			continue
		default:
			doubt.Reason, doubt.Cause = a2a.Reason(today.Reason), causeLogAway
			if doubt.Reason.Wrong() {
				// A policy that lacks the fleet's log is no fault of the party.
				doubt.Reason = a2a.Reason(audit.Untrusted)
			}
			doubt.Detail = fmt.Sprintf("whether the store has all of the roster of %s is not known: %s", kept.Party, today.Findings[0].Detail)
		}
		return []a2a.Finding{doubt}, nil
	}
	return nil, s.keepRosterTime(ctx, kept, slices.MinFunc(times, time.Time.Compare))
}

// keepRosterTime notes that a roster was still complete at a time, unless the store has been given another meanwhile.
func (s *Store) keepRosterTime(ctx context.Context, confirmed keptFleet, asOf time.Time) error {
	if !asOf.After(confirmed.AsOf) {
		return nil
	}
	return s.write(ctx, func(tx *sql.Tx) error {
		var kept keptFleet
		_, err := readSetting(ctx, tx, fleetSetting+confirmed.Party, &kept)
		if err != nil || !slices.Equal(kept.Fleets, confirmed.Fleets) || !asOf.After(kept.AsOf) {
			return err
		}
		kept.AsOf = asOf
		return writeSetting(ctx, tx, fleetSetting+kept.Party, kept)
	})
}

// judgeEnrolments returns the findings about what the fleets said of these chains. before is when the dispute began, or zero.
func (snap *snapshot) judgeEnrolments(chains []a2a.Chain, before time.Time) ([]a2a.Finding, error) {
	const anchoredBefore = `SELECT 1 FROM anchors WHERE install = (SELECT id FROM installs WHERE key = ?) AND time < ?`
	var findings []a2a.Finding
	for _, chain := range chains {
		enrolled, err := readEnrolment(snap.ctx, snap, chain.Install)
		if err != nil {
			return nil, err
		}
		if chain.Lost {
			findings = append(findings, enrolled.Loss.finding(chain))
		}
		if enrolled.Party == "" || !(roster.Place{Time: enrolled.Enrolled}).IsLate(before) {
			continue
		}
		// The time that a log keeps can be a second after that of the install's own receipt.
		wasInUse, err := anyRow(snap.ctx, snap, anchoredBefore, chain.Install.String(), before.Add(time.Second).UnixMicro())
		if err != nil {
			return nil, err
		}
		if wasInUse {
			findings = append(findings, a2a.Finding{
				Reason: reasonDeclared, Party: chain.Party, Install: chain.Install, Cause: causeEnrolledLate,
				Detail: fmt.Sprintf("install %s anchored records by the time that the dispute began, but was enrolled only at %s",
					chain.Install, display.Time(enrolled.Enrolled)),
			})
		}
	}
	return findings, nil
}

// finding is for a chain of which the store lacks lost records.
func (l *keptLoss) finding(chain a2a.Chain) a2a.Finding {
	return a2a.Finding{
		Reason: reasonDeclared, Party: chain.Party, Install: chain.Install, Cause: causeLost,
		Detail: fmt.Sprintf("at %s the party declared that install %s lost its records after number %d; of %d, the store has %d",
			display.Time(l.Declared), chain.Install, l.After, l.lastRecord(), chain.Records),
	}
}

// judgeOverdue is for a chain whose further records should have been handed over. Pairing calls those withheld, but not
// if the chain was never imported. For an enrolled install, the party's handing over another chain without it is enough.
func (held *heldChain) judgeOverdue(ctx context.Context, all []*heldChain) {
	held.excuseIfHeldUnderAnother(ctx, all)
	stillOwed := held.Logged > held.Records && !held.NextAnchoredBy.IsZero()
	if !stillOwed || held.enrolled.Party == "" || !held.AsOf.IsZero() {
		return
	}
	// A chain that was imported before this one began does not show that this one was left out.
	importedSince := func(other *heldChain) bool {
		return other.Party == held.Party && !other.AsOf.Before(held.NextAnchoredBy)
	}
	if !slices.ContainsFunc(all, importedSince) {
		return
	}
	held.add(a2a.Withheld, a2a.Withheld.Cause(), fmt.Sprintf(
		"the fleet of %s enrols install %s, which has anchored %s, and the store has only other chains of that party",
		held.Party, held.Install, display.Count(held.Logged, "record")))
	held.notWithheld() // pairing would report it again
}
