package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
)

// audited is what one pass over a staged pack found.
type audited struct {
	*audit.Report
	// ranges has the pack's times, and then any that the logs gave. One is Exact if no earlier receipt exists.
	ranges []audit.Range
	// digest is the running hash of as many records as the store already has.
	digest []byte
	// confirmed says that the logs gave their own times for all the anchored records.
	confirmed bool
	hidden    []hiddenRecord
}

// root returns that of the anchored records.
func (a *audited) root() anchor.Hash {
	for _, found := range a.Anchors {
		if found.Latest != nil && found.Latest.Records == a.Anchored {
			return found.Latest.Root
		}
	}
	return anchor.Hash{}
}

func knows(a audit.Anchor) bool { return a.Latest != nil }

// lookedUp returns the time of the oldest lookup from a log that knows the install.
func (a *audited) lookedUp() time.Time {
	var times []time.Time
	for _, found := range a.Anchors {
		if knows(found) || !slices.ContainsFunc(a.Anchors, knows) {
			times = append(times, found.AsOf)
		}
	}
	return slices.MinFunc(times, time.Time.Compare)
}

// faults returns the findings that keep a store from taking records. A broken link among the anchored bytes must
// not hide a party's records. The other two are about a whole chain, of which the store audits one install at a time.
func (a *audited) faults() []audit.Finding {
	return slices.DeleteFunc(slices.Clone(a.Findings), func(f audit.Finding) bool {
		return f.Reason == audit.BrokenLink || f.Reason == audit.NeverAnchored || f.Reason == audit.AfterClose
	})
}

func (m *importer) auditPack(ctx context.Context, pack *stagedPack, offline bool) (*audited, error) {
	found := &audited{}
	opts := audit.Options{Policy: m.policy, Client: m.Client, Offline: offline, AsOf: anyAge}
	var search hiddenSearch
	if m.byFirstRelease {
		search.unsearched = m.lines
	}
	opts.Record = func(n uint64, line []byte) error {
		// Every pack is audited offline first, and one search is enough.
		if offline {
			search.take(n, line)
		}
		if n <= m.lines {
			found.digest = extend(found.digest, line)
		}
		return nil
	}
	opts.Range = func(r audit.Range) error {
		r.Exact = r.Exact && !offline
		found.ranges = append(found.ranges, r)
		return nil
	}
	var err error
	found.Report, err = audit.Audit(ctx, pack.path, []anchor.ID{m.result.Chain.Install}, opts)
	if err != nil {
		return nil, pack.unusable(err)
	}
	found.hidden = search.found
	return found, nil
}

// judge audits the pack, and puts the findings and any refusal in the result.
func (m *importer) judge(ctx context.Context, pack *stagedPack) (*audited, error) {
	// An audit would take any other file for a bare chain.
	_, isPack, err := audit.PackInstalls(pack.path)
	if err == nil && !isPack {
		err = errors.New(`it is not a pack; hand over the output of "anchorlog pack"`)
	}
	if err != nil {
		return nil, pack.unusable(err)
	}
	found, err := m.auditPack(ctx, pack, true)
	if err != nil {
		return nil, err
	}
	if len(found.faults()) == 0 {
		if err := m.holdAgainstLogs(ctx, pack, found); err != nil {
			return nil, err
		}
	}
	r := m.result
	r.Refused = found.Matched < found.Anchored || found.AsOf.IsZero() || len(found.faults()) > 0
	for _, f := range found.Findings {
		if f.Reason != audit.NeverAnchored && f.Reason != audit.AfterClose {
			r.addAudit([]audit.Finding{f})
		}
	}
	if r.Refused {
		return found, nil
	}
	return found, m.judgeAmongInstalls(ctx, found)
}

// holdAgainstLogs audits a pack that holds by itself again, online. The logs may show that it is wrong after
// all, and only they can show that a receipt is the earliest. A pack needs no log, so one that is away is only a note.
func (m *importer) holdAgainstLogs(ctx context.Context, pack *stagedPack, found *audited) error {
	online, err := m.auditPack(ctx, pack, false)
	if err != nil {
		return err
	}
	for _, f := range online.faults() {
		switch {
		case f.Reason.Wrong():
			found.Findings = append(found.Findings, f)
		case f.Reason == audit.Unreachable:
			m.result.notef("A log could not be asked, so the times rest on the pack until a check confirms them, and make no record late: %s.", f.Detail)
		default:
			m.result.addAudit([]audit.Finding{f})
		}
	}
	if len(online.faults()) > 0 {
		return nil
	}
	found.confirmed = online.WholeHistory
	outdated, err := m.oldestOutdatedLookup(ctx, found)
	for _, r := range online.ranges {
		// That lookup's log may have anchored the records since, and still sooner than this one.
		mayBeElsewhere := !outdated.IsZero() && r.By.After(outdated.Add(time.Second))
		r.Exact = r.Exact && online.WholeHistory && !mayBeElsewhere
		found.ranges = append(found.ranges, r)
	}
	return err
}

// oldestOutdatedLookup returns the time of the pack's oldest lookup after which its log has anchored more,
// or zero. With several logs, a courier could put an old lookup from one beside a new one from another.
func (m *importer) oldestOutdatedLookup(ctx context.Context, found *audited) (oldest time.Time, err error) {
	if len(m.policy.Logs) == 1 {
		return time.Time{}, nil
	}
	today, _, err := audit.Lookup(ctx, m.result.Chain.Install, 0, audit.Options{Policy: m.policy, Client: m.Client})
	if err != nil {
		return time.Time{}, err
	}
	for _, own := range found.Anchors {
		current := slices.ContainsFunc(today.Anchors, func(live audit.Anchor) bool { return live.Log == own.Log && recordsIn(live) == recordsIn(own) })
		if !current && (oldest.IsZero() || own.AsOf.Before(oldest)) {
			oldest = own.AsOf
		}
	}
	return oldest, nil
}

func recordsIn(a audit.Anchor) uint64 {
	if a.Latest == nil {
		return 0
	}
	return a.Latest.Records
}

// judgeAmongInstalls deals with what is ordinary for a party that has changed its key: an install
// that was replaced before it anchored anything, and a closed one whose chain goes on.
func (m *importer) judgeAmongInstalls(ctx context.Context, found *audited) error {
	r := m.result
	unknown := !slices.ContainsFunc(found.Anchors, knows)
	goesOn := slices.ContainsFunc(found.Findings, func(f audit.Finding) bool { return f.Reason == audit.AfterClose })
	if !unknown && !goesOn {
		return nil
	}
	others, anyHeld, err := m.otherInstalls(ctx)
	if err != nil {
		return err
	}
	switch {
	case unknown && m.lines == 0 && (anyHeld || m.logsKnowAny(ctx, others)):
		r.notef("Install %.8s… has anchored nothing, but another of the party's has.", r.Chain.Install)
	case unknown:
		r.Refused = true
		r.addAudit([]audit.Finding{{
			Reason: audit.Untrusted,
			Detail: fmt.Sprintf("as of %s, no log of the policy knew the install %s", found.AsOf.UTC().Format(time.RFC3339), r.Chain.Install),
			Advice: `Check the id and the policy. If they are right, have the party run "anchorlog submit", and import its home or a new pack.`,
		}})
	case len(others) == 0:
		r.addAudit([]audit.Finding{{
			Reason: audit.Untrusted,
			Detail: fmt.Sprintf("install %s was closed at record %d, and no other of the party is on the roster to anchor those after it",
				r.Chain.Install, found.Anchored),
			Advice: "Ask the party for the id of its new key, add that to the roster, and import again.",
		}})
	}
	return nil
}

// otherInstalls returns the rest of the party's installs, and whether the store holds records of any.
func (m *importer) otherInstalls(ctx context.Context) (ids []anchor.ID, anyHeld bool, err error) {
	var key string
	var lines uint64
	err = each(ctx, m.db, `SELECT key, lines FROM installs WHERE party = ? AND id <> ?`, []any{m.partyID, m.install}, []any{&key, &lines}, func() error {
		id, err := anchor.ParseID(key)
		ids = append(ids, id)
		anyHeld = anyHeld || lines > 0
		return err
	})
	return ids, anyHeld, err
}

func (m *importer) logsKnowAny(ctx context.Context, ids []anchor.ID) bool {
	return slices.ContainsFunc(ids, func(id anchor.ID) bool {
		_, latest, err := audit.Lookup(ctx, id, 0, audit.Options{Policy: m.policy, Client: m.Client})
		return err == nil && latest != nil
	})
}
