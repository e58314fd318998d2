package store

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
)

// A payload's age is that of the latest anchor of a record that names it. No party chooses that, as it does
// a file's time. One that no record names is as old as its arrival, by the store's own clock.

const (
	// prunedPerCommit bounds the time for which a prune holds up other writers.
	prunedPerCommit = 1000
	// pruneSkew is what Prune allows for the parties' clocks when it looks for disputes.
	pruneSkew = 30 * time.Second
)

// PruneOptions say which payloads go.
type PruneOptions struct {
	// Before is the time before which they were last anchored.
	Before time.Time
	// Skew is how far two sides' clocks may differ before their call is disputed.
	Skew time.Duration
	// Disputed removes those of disputed calls too. A hold still applies.
	Disputed bool
	// DryRun only counts.
	DryRun bool
}

// Pruned counts the payloads that were old enough to go. One that is spared for several reasons counts under the first.
type Pruned struct {
	Removed  uint64 `json:"removed"`
	Held     uint64 `json:"held"`
	Disputed uint64 `json:"disputed"`
	Pacts    uint64 `json:"pacts"`
}

// Prune is [Store.PruneWith] for a time, and returns how many payloads it removed.
func (s *Store) Prune(ctx context.Context, before time.Time) (removed uint64, err error) {
	pruned, err := s.PruneWith(ctx, PruneOptions{Before: before, Skew: pruneSkew})
	return pruned.Removed, err
}

// PruneWith removes old payloads, but for those under a hold, those of disputed calls,
// and the pacts in use. Records and their times stay. The counts hold even with an error.
func (s *Store) PruneWith(ctx context.Context, opts PruneOptions) (Pruned, error) {
	plan := &prunePlan{PruneOptions: opts, due: map[string]bool{}}
	if err := s.read(ctx, plan.make); err != nil {
		return Pruned{}, err
	}
	if opts.DryRun {
		plan.counts.Removed = uint64(len(plan.due))
		return plan.counts, nil
	}
	err := s.carryOut(ctx, plan)
	return plan.counts, err
}

// A prunePlan is what one reading of the store says can go.
type prunePlan struct {
	PruneOptions
	// due has the hashes of the payloads that go.
	due    map[string]bool
	counts Pruned
	// lastRecord and lastHold are the highest ids that the plan allows for.
	lastRecord, lastHold int64
}

// keptPayloadsQuery lists each handover that has not been pruned.
const keptPayloadsQuery = `SELECT hash, used FROM payloads WHERE removed IS NULL`

func (plan *prunePlan) make(snap *snapshot) error {
	const lastIDs = `SELECT coalesce((SELECT max(id) FROM records), 0), coalesce((SELECT max(id) FROM holds), 0)`
	if err := snap.tx.QueryRowContext(snap.ctx, lastIDs).Scan(&plan.lastRecord, &plan.lastHold); err != nil {
		return err
	}
	ages := map[string]payloadAge{}
	var hash string
	var arrived int64
	err := eachRow(snap.ctx, snap, keptPayloadsQuery, nil, []any{&hash, &arrived}, func() error {
		ages[hash] = payloadAge{arrived: max(arrived, ages[hash].arrived)}
		return nil
	})
	if err != nil || len(ages) == 0 {
		return err
	}
	survey, err := snap.surveyCalls(ages, plan.Skew)
	if err != nil {
		return err
	}
	for hash, age := range ages {
		if age.isBefore(plan.Before) {
			plan.due[hash] = true
		}
	}

	if err := snap.eachHeldPayload(plan.spareInto(&plan.counts.Held)); err != nil {
		return err
	}
	if !plan.Disputed {
		if err := snap.eachPayloadOfTrees(survey.disputed, plan.spareInto(&plan.counts.Disputed)); err != nil {
			return err
		}
	}
	for _, pact := range survey.latestPacts {
		plan.spareInto(&plan.counts.Pacts)(pact.hash)
	}
	return nil
}

// spareInto returns a function that takes a payload off the plan, and counts it if it was on it.
func (plan *prunePlan) spareInto(count *uint64) func(hash string) {
	return func(hash string) {
		if plan.due[hash] {
			delete(plan.due, hash)
			*count++
		}
	}
}

// A payloadAge has its times in Unix microseconds.
type payloadAge struct {
	arrived, anchored int64
	// undated says that some record that names it has no time yet.
	undated bool
}

func (age payloadAge) isBefore(t time.Time) bool {
	if age.anchored == 0 {
		return !age.undated && age.arrived < t.UnixMicro()
	}
	return !age.undated && age.anchored < t.UnixMicro()
}

// A callSurvey is what a pass over all calls shows to be worth keeping.
type callSurvey struct {
	disputed    []string
	latestPacts map[dealing]latestPact
}

// A dealing is one party's use of a capability of another. The pact of its latest call is in use, however old that is.
type dealing struct {
	caller, callee, capability string
	// role keeps the two sides apart, so that neither can retire the other's pact.
	role a2a.Role
}

type latestPact struct {
	hash       string
	anchoredBy time.Time
	line       uint64
}

// surveyCalls pairs every call, and notes in ages when each of those payloads was anchored.
func (snap *snapshot) surveyCalls(ages map[string]payloadAge, skew time.Duration) (*callSurvey, error) {
	chains, err := snap.chains("")
	if err != nil {
		return nil, err
	}
	chainsOf := map[string][]a2a.Chain{}
	for _, chain := range chains {
		chainsOf[chain.Party] = append(chainsOf[chain.Party], chain)
	}
	survey := &callSurvey{latestPacts: map[dealing]latestPact{}}
	return survey, snap.eachCall(allCalls, nil, func(entries []a2a.Entry) error {
		for _, e := range entries {
			if e.Record != nil {
				noteAnchor(ages, e)
			}
			if e.Counts() {
				survey.notePact(e)
			}
		}
		if entries[0].CallID != "" && snap.isDisputed(entries, chainsOf, skew) {
			survey.disputed = append(survey.disputed, entries[0].CallID)
		}
		return nil
	})
}

func noteAnchor(ages map[string]payloadAge, e a2a.Entry) {
	for _, kind := range partKinds {
		hash := kind.hashIn(e.Record)
		age, isKept := ages[hash]
		if !isKept {
			continue
		}
		age.undated = age.undated || e.AnchoredBy.IsZero()
		age.anchored = max(age.anchored, e.AnchoredBy.UnixMicro())
		ages[hash] = age
	}
}

func (survey *callSurvey) notePact(e a2a.Entry) {
	r := e.Record
	key := dealing{r.CallerDID, r.CalleeDID, r.Capability, r.Role()}
	known, isKnown := survey.latestPacts[key]
	isLater := e.AnchoredBy.After(known.anchoredBy) || e.AnchoredBy.Equal(known.anchoredBy) && e.Line > known.line
	if !isKnown || isLater {
		survey.latestPacts[key] = latestPact{r.PactReference, e.AnchoredBy, e.Line}
	}
}

// isDisputed reports whether a party has flagged a call, or it has a finding. A mere doubt counts too, or a party
// could outwait retention by keeping its chain back. It does not if a side is not on the roster, since that doubt never ends.
func (snap *snapshot) isDisputed(entries []a2a.Entry, chainsOf map[string][]a2a.Chain, skew time.Duration) bool {
	if slices.ContainsFunc(entries, func(e a2a.Entry) bool { return e.Record != nil && e.Record.DisputeFlag != nil }) {
		return true
	}
	var chains []a2a.Chain
	allOnRoster := true
	for _, party := range namedParties(entries) {
		chains = append(chains, chainsOf[party]...)
		allOnRoster = allOnRoster && len(chainsOf[party]) > 0
	}
	for reason := range snap.pairOne(entries, chains, a2a.Rules{Skew: skew}).Counts {
		if reason != a2a.Matched && (reason.Wrong() || allOnRoster) {
			return true
		}
	}
	return false
}

// carryOut removes the plan's payloads, in short transactions.
func (s *Store) carryOut(ctx context.Context, plan *prunePlan) error {
	const mark = `UPDATE payloads SET removed = ?, wanted = 0 WHERE hash = ? AND removed IS NULL`
	for hashes := range slices.Chunk(slices.Sorted(maps.Keys(plan.due)), prunedPerCommit) {
		err := s.write(ctx, func(tx *sql.Tx) error {
			snap := &snapshot{ctx: ctx, tx: tx, prepared: map[string]*sql.Stmt{}}
			if err := plan.catchUp(snap); err != nil {
				return err
			}
			for _, hash := range hashes {
				if !plan.due[hash] {
					continue
				}
				if _, err := tx.ExecContext(ctx, mark, time.Now().UnixMicro(), hash); err != nil {
					return err
				}
				// A crash after this leaves a row without its file, which the next prune completes.
				if err := errors.Join(s.payloads.Remove(hash), s.removeRemainder(hash)); err != nil {
					return err
				}
				plan.counts.Removed++
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// catchUp allows for the holds and the records that have come since the plan was made. Any
// such record may start a dispute, so all that it touches is left for the next prune to judge.
func (plan *prunePlan) catchUp(snap *snapshot) error {
	knownHold := plan.lastHold
	if err := snap.tx.QueryRowContext(snap.ctx, `SELECT coalesce(max(id), 0) FROM holds`).Scan(&plan.lastHold); err != nil {
		return err
	}
	if plan.lastHold > knownHold {
		if err := snap.eachHeldPayload(plan.spareInto(&plan.counts.Held)); err != nil {
			return err
		}
	}
	var callIDs []string
	var callID string
	const query = `SELECT id, call_id FROM records WHERE id > ? ORDER BY id`
	err := eachRow(snap.ctx, snap, query, []any{plan.lastRecord}, []any{&plan.lastRecord, &callID}, func() error {
		callIDs = append(callIDs, callID)
		return nil
	})
	if err != nil {
		return err
	}
	return snap.eachPayloadOfTrees(callIDs, func(hash string) { delete(plan.due, hash) })
}
