package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// anyAge makes an audit accept old evidence: a chain's AsOf says how old it is.
var anyAge = time.Unix(1, 0)

// audited is what an audit of a pack found.
type audited struct {
	*audit.Report
	// ranges has the pack's times, and then any that the logs gave. One is Exact if no earlier receipt exists.
	ranges []audit.Range
	// digest is the running hash of as many records as the store already has.
	digest []byte
	// confirmed says that the logs gave their own times for all the anchored records.
	confirmed bool
	// hidden holds what a hiddenSearch found.
	hidden []hiddenRecord
	// notes has the records that may be notes of open calls or DID documents, and that the store may lack.
	notes recordset.Set
	// endsWithinValue says that a hidden record may have begun, and go on in the next line.
	endsWithinValue bool
	// signers says in whose name the call records are.
	signers signerSearch
	// head is the SHA-256 of the last anchored record, and firstNewLink is the prevHash of the first that the store lacks.
	head, firstNewLink anchor.Hash
}

// root returns the root of the anchored records.
func (a *audited) root() anchor.Hash {
	for _, answer := range a.Anchors {
		if knowsInstall(answer) && answer.Latest.Records == a.Anchored {
			return answer.Latest.Root
		}
	}
	return anchor.Hash{}
}

// knowsInstall reports whether a log has any statement of the install.
func knowsInstall(answer audit.Anchor) bool { return answer.Latest != nil }

// recordsIn returns how many of the install's records a log holds an anchor for.
func recordsIn(answer audit.Anchor) uint64 {
	if !knowsInstall(answer) {
		return 0
	}
	return answer.Latest.Records
}

func (a *audited) anyLogKnowsInstall() bool { return slices.ContainsFunc(a.Anchors, knowsInstall) }

// lookedUp returns the time of the oldest lookup from a log that knows the install or, if none does, from any log.
func (a *audited) lookedUp() time.Time {
	var times []time.Time
	for _, answer := range a.Anchors {
		if knowsInstall(answer) || !a.anyLogKnowsInstall() {
			times = append(times, answer.AsOf)
		}
	}
	return slices.MinFunc(times, time.Time.Compare)
}

// improvesOn reports whether the pack should replace the one that the store has, and exports. One that
// adds no records has to be as recent, and has to have every receipt, so that the export loses none.
func (a *audited) improvesOn(held a2a.Chain) bool {
	if a.Anchored > held.Records {
		return true
	}
	losesNoReceipt := a.WholeHistory || held.AsOf.IsZero()
	return !a.AsOf.Before(held.AsOf) && losesNoReceipt
}

// needsOtherInstalls reports whether another of the party's installs could explain a finding.
// A store audits one install at a time, so it leaves those to judgeAmongInstalls.
func needsOtherInstalls(f audit.Finding) bool {
	return f.Reason == audit.NeverAnchored || f.Reason == audit.AfterClose
}

// faults returns the findings that keep a store from taking records.
// A broken link is not one: among the anchored bytes, it must not hide a party's records. Gaps are judged apart.
func (a *audited) faults() []audit.Finding {
	return slices.DeleteFunc(slices.Clone(a.Findings), func(f audit.Finding) bool {
		return f.Reason == audit.BrokenLink || needsOtherInstalls(f) || a.isAboutGap(f)
	})
}

// judge audits the pack, and puts the findings and any refusal in the result.
func (imp *importer) judge(ctx context.Context, pack *stagedPack) (*audited, error) {
	// An audit would take any other file for a bare chain.
	inPack, isPack, err := audit.PackInstalls(pack.path)
	if err != nil {
		return nil, pack.unusable(err)
	}
	if !isPack {
		return nil, pack.unusable(errors.New(`it is not a pack; hand over the output of "anchorlog pack"`))
	}
	if err := imp.prepareGaps(ctx, pack, inPack); err != nil {
		return nil, err
	}
	evidence, err := imp.auditOffline(ctx, pack)
	if err != nil {
		return nil, err
	}
	excused, err := imp.excuse(ctx, pack, evidence, inPack)
	if err != nil || excused {
		return evidence, err
	}
	if len(evidence.faults()) == 0 && !imp.opts.Offline {
		if err := imp.holdAgainstLogs(ctx, pack, evidence); err != nil {
			return nil, err
		}
	}
	for _, f := range evidence.Findings {
		if !needsOtherInstalls(f) && !evidence.isAboutGap(f) {
			imp.result.addAudit(f)
		}
	}
	allMatched := evidence.Matched >= evidence.Anchored
	hasEveryLookup := !evidence.AsOf.IsZero()
	imp.result.Refused = !allMatched || !hasEveryLookup || len(evidence.faults()) > 0
	if !imp.result.Refused {
		imp.judgeGaps(evidence)
	}
	if imp.result.Refused {
		return evidence, nil
	}
	if err := imp.checkOwner(ctx, evidence.signers); err != nil {
		return nil, err
	}
	return evidence, imp.judgeAmongInstalls(ctx, evidence)
}

// auditOffline audits a pack by itself. On the way it hashes the records
// that the store should already have, and looks for hidden ones.
func (imp *importer) auditOffline(ctx context.Context, pack *stagedPack) (*audited, error) {
	evidence := &audited{signers: signerSearch{party: imp.result.Chain.Party}}
	var last []byte
	var search hiddenSearch
	if imp.byFirstRelease {
		search.unsearched = imp.lines
	}
	opts := imp.auditOptions()
	opts.Offline = true
	opts.Fleet = pack.newTerms()
	opts.AsOf = anyAge
	opts.Record = func(n uint64, line []byte) error {
		// The search of the records that the store has ended outside any value, or it would take no tail.
		if !pack.isTail || n > imp.lines {
			search.take(n, line)
		}
		evidence.signers.take(line)
		last = append(last[:0], line...)
		if n == imp.lines+1 {
			evidence.firstNewLink, _ = oatr.PrevHash(line)
		}
		// Evidence that fills a gap has new records among those that were noted.
		if (n > imp.noted || imp.gaps != nil) && mayBeNote(line) {
			evidence.notes = evidence.notes.Append(recordset.Span{First: n, Last: n})
		}
		if n <= imp.lines {
			evidence.digest = extendDigest(evidence.digest, line)
		}
		return nil
	}
	opts.Range = func(r audit.Range) error {
		r.Exact = false // the pack's courier could have swapped a receipt for a later one
		evidence.ranges = append(evidence.ranges, r)
		return nil
	}
	report, err := audit.Audit(ctx, pack.path, []anchor.ID{imp.result.Chain.Install}, opts)
	if err != nil {
		return nil, pack.unusable(err)
	}
	evidence.Report = report
	evidence.hidden = search.found
	evidence.endsWithinValue = search.stream.IsWithinValue()
	evidence.head = sha256.Sum256(last)
	return evidence, nil
}

// auditOnline audits a pack against the logs. Its result has only a report and ranges.
func (imp *importer) auditOnline(ctx context.Context, pack *stagedPack) (*audited, error) {
	online := &audited{}
	opts := imp.auditOptions()
	opts.AsOf = anyAge
	opts.Fleet = pack.newTerms()
	opts.Range = func(r audit.Range) error {
		// The statements about a gap at the start may not have been read, so its records may have earlier receipts.
		r.First = max(r.First, pack.gaps.Prefix()+1)
		r.Exact = r.Exact && r.First <= r.Last
		online.ranges = append(online.ranges, r)
		return nil
	}
	report, err := audit.Audit(ctx, pack.path, []anchor.ID{imp.result.Chain.Install}, opts)
	if err != nil {
		return nil, pack.unusable(err)
	}
	online.Report = report
	return online, nil
}

func (imp *importer) auditOptions() audit.Options {
	return audit.Options{Policy: imp.policy, Client: imp.opts.Client, Since: imp.opts.Since}
}

// holdAgainstLogs adds what the logs say to the audit of a pack that holds by itself. They may show that it is wrong
// after all, and only they can show that a receipt is the earliest. A pack needs no log, so one that is away is only a note.
func (imp *importer) holdAgainstLogs(ctx context.Context, pack *stagedPack, evidence *audited) error {
	online, err := imp.auditOnline(ctx, pack)
	if err != nil {
		return err
	}
	faults := online.faults()
	for _, f := range faults {
		switch {
		case f.Reason.Wrong():
			// As one of the evidence's own findings, it refuses the import.
			evidence.Findings = append(evidence.Findings, f)
		case f.Reason == audit.Unreachable:
			imp.result.notef("A log could not be asked, so the times rest on the pack until a check confirms them, "+
				"and make no record late: %s.", f.Detail)
		default:
			imp.result.addAudit(f)
		}
	}
	if len(faults) > 0 {
		return nil
	}
	evidence.confirmed = online.WholeHistory
	outdated, err := imp.oldestOutdatedLookup(ctx, evidence)
	if err != nil {
		return err
	}
	for _, r := range online.ranges {
		// The log of the outdated lookup may have anchored the records since, and still sooner than this range's log.
		mayBeElsewhere := !outdated.IsZero() && r.By.After(outdated.Add(time.Second))
		r.Exact = r.Exact && online.WholeHistory && !mayBeElsewhere
		evidence.ranges = append(evidence.ranges, r)
	}
	return nil
}

// oldestOutdatedLookup returns the time of the pack's oldest lookup after which its log has anchored more,
// or zero. With several logs, a courier could put an old lookup from one beside a new one from another.
func (imp *importer) oldestOutdatedLookup(ctx context.Context, evidence *audited) (time.Time, error) {
	if len(imp.policy.Logs) == 1 {
		return time.Time{}, nil
	}
	today, _, err := audit.Lookup(ctx, imp.result.Chain.Install, 0, imp.auditOptions())
	if err != nil {
		return time.Time{}, err
	}
	var oldest time.Time
	for _, inPack := range evidence.Anchors {
		isCurrent := slices.ContainsFunc(today.Anchors, func(live audit.Anchor) bool {
			return live.Log == inPack.Log && recordsIn(live) == recordsIn(inPack)
		})
		if !isCurrent && (oldest.IsZero() || inPack.AsOf.Before(oldest)) {
			oldest = inPack.AsOf
		}
	}
	return oldest, nil
}

// judgeAmongInstalls deals with what is ordinary for a party that has changed its key: an install
// that was replaced before it anchored anything, and a closed one whose chain goes on.
func (imp *importer) judgeAmongInstalls(ctx context.Context, evidence *audited) error {
	neverAnchored := !evidence.anyLogKnowsInstall()
	goesOnAfterClose := slices.ContainsFunc(evidence.Findings, func(f audit.Finding) bool {
		return f.Reason == audit.AfterClose
	})
	if !neverAnchored && !goesOnAfterClose {
		return nil
	}
	others, anyHeld, err := imp.otherInstalls(ctx)
	if err != nil {
		return err
	}
	id := imp.result.Chain.Install
	switch {
	case neverAnchored && imp.lines == 0 && (anyHeld || imp.logsKnowAny(ctx, others)):
		imp.result.notef("Install %.8s… has anchored nothing, but another of the party's has.", id)
	case neverAnchored:
		imp.result.Refused = true
		imp.result.addAudit(audit.Finding{
			Reason: audit.Untrusted,
			Detail: fmt.Sprintf("as of %s, no log of the policy knew the install %s",
				evidence.AsOf.UTC().Format(time.RFC3339), id),
			Advice: `Check the id and the policy. If they are right, have the party run "anchorlog submit", ` +
				`and import its home or a new pack.`,
		})
	case len(others) == 0:
		imp.result.addAudit(audit.Finding{
			Reason: audit.Untrusted,
			Detail: fmt.Sprintf("install %s was closed at record %d, "+
				"and no other of the party is on the roster to anchor those after it", id, evidence.Anchored),
			Advice: "Ask the party for the id of its new key, add that to the roster, and import again.",
		})
	}
	return nil
}

// otherInstalls returns the rest of the party's installs, and whether the store holds records of any.
func (imp *importer) otherInstalls(ctx context.Context) (ids []anchor.ID, anyHeld bool, err error) {
	const query = `SELECT key, lines FROM installs WHERE party = ? AND id <> ?`
	var key string
	var lines uint64
	err = eachRow(ctx, imp.db, query, []any{imp.partyRow, imp.installRow}, []any{&key, &lines}, func() error {
		id, err := anchor.ParseID(key)
		ids = append(ids, id)
		anyHeld = anyHeld || lines > 0
		return err
	})
	return ids, anyHeld, err
}

// logsKnowAny reports whether a log has a statement of any of the installs.
func (imp *importer) logsKnowAny(ctx context.Context, ids []anchor.ID) bool {
	return !imp.opts.Offline && slices.ContainsFunc(ids, func(id anchor.ID) bool {
		_, latest, err := audit.Lookup(ctx, id, 0, imp.auditOptions())
		return err == nil && latest != nil
	})
}
