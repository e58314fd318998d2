package store

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/verdict"
)

// maxPerInstall bounds the records of one call that are read from one install, of those that
// count and again of those that do not. Two are a finding already, and so is leaving any out.
const maxPerInstall = 16

// A Verdict is what a check found.
type Verdict struct {
	OK bool `json:"ok"`
	// Reason is that of the gravest finding, unless the verdict is OK.
	Reason a2a.Reason `json:"reason,omitempty"`
	// Findings are gravest first. Counts has their number by reason, with those that a limit left out.
	Findings []a2a.Finding         `json:"findings"`
	Counts   map[a2a.Reason]uint64 `json:"counts"`
}

func newVerdict() Verdict {
	return Verdict{OK: true, Findings: []a2a.Finding{}, Counts: map[a2a.Reason]uint64{}}
}

// add lists a finding if it is among the first limit of its reason.
func (v *Verdict) add(f a2a.Finding, limit int) {
	v.Reason = verdict.Merge(v.Reason, f.Reason)
	v.OK = v.Reason == ""
	if v.Counts[f.Reason]++; v.Counts[f.Reason] <= uint64(limit) {
		i, _ := slices.BinarySearchFunc(v.Findings, f, func(listed, f a2a.Finding) int { return 2*listed.Reason.Compare(f.Reason) - 1 })
		v.Findings = slices.Insert(v.Findings, i, f)
	}
}

// Merge adds another verdict's findings.
func (v *Verdict) Merge(other Verdict) {
	v.Reason = verdict.Merge(v.Reason, other.Reason)
	v.OK = v.Reason == ""
	for reason, n := range other.Counts {
		v.Counts[reason] += n
	}
	v.Findings = append(v.Findings, other.Findings...)
	slices.SortStableFunc(v.Findings, func(a, b a2a.Finding) int { return a.Reason.Compare(b.Reason) })
}

// A snapshot is one consistent reading. Without it, an import could finish between
// the search for a record and the question of how far the search went.
type snapshot struct {
	ctx context.Context
	tx  *sql.Tx
	// viewer is the id of the only party whose calls are seen: 0 for all, and -1 for a party that has none.
	viewer   int64
	prepared map[string]*sql.Stmt
}

func (s *Store) read(ctx context.Context, do func(*snapshot) error) error {
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	v := &snapshot{ctx: ctx, tx: tx, prepared: map[string]*sql.Stmt{}}
	if s.party != "" {
		if v.viewer, err = v.partyID(s.party); err != nil {
			return err
		}
	}
	return do(v)
}

// QueryContext compiles each query once. None may run inside another of the same text.
func (v *snapshot) QueryContext(ctx context.Context, query string, args ...any) (rows *sql.Rows, err error) {
	stmt := v.prepared[query]
	if stmt == nil {
		if stmt, err = v.tx.PrepareContext(ctx, query); err != nil {
			return nil, err
		}
		v.prepared[query] = stmt
	}
	return stmt.QueryContext(ctx, args...)
}

func (v *snapshot) partyID(did string) (int64, error) {
	id := int64(-1)
	_, err := one(v.ctx, v, `SELECT id FROM parties WHERE did = ?`, []any{did}, &id)
	return id, err
}

// entriesQuery is the only way to a record's content, and so where a party's view is
// enforced: it sees the records that name it and those in its own chains. Numbering
// involves other calls, so it is judged only for the chain's owner. The limit keeps a flood of
// one number, which is a finding already, from taking quadratic time.
const entriesQuery = `
	SELECT r.call_id, r.body, p.did, i.key, r.line, coalesce(r.fault, ''), coalesce(r.fault_detail, ''),
		coalesce(a.time, 0), coalesce(a.earliest, 0), coalesce(a.unconfirmed, 0),
		coalesce(d.sha256, ''), coalesce(d.first_seen, 0), coalesce(d.supplied, 0),
		d.id IS NOT NULL AND d.last_fetched < (SELECT max(last_fetched) FROM documents WHERE party = d.party),
		iif(?1 IN (0, i.party) AND r.number IS NOT NULL, r.number - 1 - coalesce((SELECT max(number) FROM records INDEXED BY records_number
			WHERE install = r.install AND is_callee = r.is_callee AND number < r.number), 0), 0),
		iif(?1 IN (0, i.party), coalesce((SELECT call_id FROM (SELECT call_id, fault FROM records INDEXED BY records_number
			WHERE install = r.install AND is_callee = r.is_callee AND number = r.number LIMIT 32) WHERE call_id <> r.call_id AND fault IS NULL LIMIT 1), ''), '')
	FROM %s records r INDEXED BY records_call
	CROSS JOIN installs i ON i.id = r.install
	CROSS JOIN parties p ON p.id = i.party
	LEFT JOIN anchors a ON a.install = r.install AND a.last = (SELECT min(last) FROM anchors WHERE install = r.install AND last >= r.line)
	LEFT JOIN documents d ON d.id = r.document
	WHERE ?1 IN (0, i.party, r.caller, r.callee) %s`

// The forms of entriesQuery. Each keeps a call's records together, in the order of their import.
var (
	oneCall = fmt.Sprintf(entriesQuery, ``, `AND r.call_id = ?2 ORDER BY r.id`)

	// allCalls takes each call where its first record lies. Both sides record calls in much the same
	// order, so it reads the file nearly in sequence, where the order of callIds would jump about.
	allCalls = fmt.Sprintf(entriesQuery, `records head NOT INDEXED CROSS JOIN`, `AND r.call_id = head.call_id
		AND head.id = (SELECT min(id) FROM records INDEXED BY records_call WHERE call_id = head.call_id) ORDER BY head.id, r.id`)

	// ownCalls keeps a party's pass from reading the whole store, whose size its time would tell.
	ownCalls = fmt.Sprintf(entriesQuery, ``, `AND r.call_id IN (
		SELECT call_id FROM records INDEXED BY records_caller WHERE caller = ?1 UNION ALL
		SELECT call_id FROM records INDEXED BY records_callee WHERE callee = ?1 UNION ALL
		SELECT call_id FROM installs CROSS JOIN records INDEXED BY records_fault ON install = installs.id WHERE party = ?1 AND fault IS NOT NULL)
		ORDER BY r.call_id, r.id`)
)

// calls visits the entries of each call that a form of entriesQuery picks.
func (v *snapshot) calls(query string, args []any, visit func([]a2a.Entry) error) error {
	var (
		call          []a2a.Entry
		e             a2a.Entry
		doc           a2a.DocumentUsed
		body          []byte
		key           string
		by, fetchedAt int64
	)
	type source struct {
		install string
		counts  bool
	}
	taken := map[source]int{}
	to := []any{
		&e.CallID, &body, &e.Party, &key, &e.Line, &e.Fault, &e.FaultDetail, &by, &e.Earliest, &e.Unconfirmed,
		&doc.SHA256, &fetchedAt, &doc.Supplied, &doc.Replaced, &e.Missing, &e.NumberAlsoIn,
	}
	err := each(v.ctx, v, query, append([]any{v.viewer}, args...), to, func() (err error) {
		if len(call) > 0 && (e.CallID != call[0].CallID || e.CallID == "") {
			err, call = visit(call), nil
			if clear(taken); err != nil {
				return err
			}
		}
		from := source{key, e.Fault == ""}
		taken[from]++
		if taken[from] == maxPerInstall+1 {
			own := slices.IndexFunc(call, func(kept a2a.Entry) bool { return kept.Party == e.Party })
			call[own].MoreUnread = true
		}
		if taken[from] > maxPerInstall {
			return nil
		}
		e := e
		if e.AnchoredBy, doc.FetchedAt = fromMicros(by), fromMicros(fetchedAt); doc.SHA256 != "" {
			e.Document = new(doc)
		}
		if e.Install, err = anchor.ParseID(key); err == nil && body != nil {
			e.Record, err = a2a.Parse(body)
		}
		call = append(call, e)
		return err
	})
	if err == nil && len(call) > 0 {
		err = visit(call)
	}
	return err
}

func (v *snapshot) entries(callID string) (found []a2a.Entry, err error) {
	if callID == "" {
		return nil, nil
	}
	err = v.calls(oneCall, []any{callID}, func(entries []a2a.Entry) error { found = entries; return nil })
	return found, err
}

// chainsQuery also gives the time up to which the store has all that each install had written. That is
// the time of its lookups, unless records were waiting for an anchor and no newer key has anchored them.
// The first release, which left looked_up at 0, did not note whether any were waiting.
const chainsQuery = `
	SELECT party, did, key, covered, as_of,
		iif(looked_up = 0 OR waiting AND NOT EXISTS (
				SELECT 1 FROM installs next WHERE next.party = i.party AND next.first_leaf = i.first_leaf AND next.covered > i.covered),
			coalesce((` + beforeLastStatement + `), 1), max(looked_up, as_of))
	FROM installs i JOIN parties p ON p.id = i.party `

// beforeLastStatement gives a time by which install i had not yet read its chain for the last statement that the store has.
// A statement can be long under way, so its own time is too late; but it is made only once the one before has its receipt.
// Only the log's time for that counts, less a second for rounding and one by which the log's archive may trail.
const beforeLastStatement = `
	SELECT iif(earliest AND NOT unconfirmed, time - 2000000, NULL) FROM anchors WHERE install = i.id AND last < i.covered
		AND time < (SELECT time FROM anchors WHERE install = i.id AND last >= i.covered ORDER BY last LIMIT 1)
	ORDER BY last DESC LIMIT 1`

// chains returns those of one party, or of all for "". A party learns neither the installs nor the
// sizes of another's, by which it could count that party's calls: they become one, as old as the oldest.
func (v *snapshot) chains(party string) ([]a2a.Chain, error) {
	query, args := chainsQuery, []any{}
	if party != "" {
		query, args = query+`WHERE did = ? `, []any{party}
	}
	all := []a2a.Chain{}
	var c a2a.Chain
	var key string
	var owner, asOf, searched int64
	others := map[int64]int{}
	err := each(v.ctx, v, query+`ORDER BY i.id`, args, []any{&owner, &c.Party, &key, &c.Records, &asOf, &searched}, func() (err error) {
		c.AsOf, c.SearchedUntil = fromMicros(asOf), fromMicros(searched)
		if v.viewer == 0 || v.viewer == owner {
			c.Install, err = anchor.ParseID(key)
			all = append(all, c)
			return err
		}
		i, seen := others[owner]
		if !seen {
			others[owner] = len(all)
			all = append(all, a2a.Chain{Party: c.Party, AsOf: c.AsOf, SearchedUntil: c.SearchedUntil})
			return nil
		}
		all[i].AsOf = earlier(all[i].AsOf, c.AsOf)
		all[i].SearchedUntil = earlier(all[i].SearchedUntil, c.SearchedUntil)
		return nil
	})
	return all, err
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// judge pairs one call. Most calls match, which no chain could change, so those are read only for the rest.
func (v *snapshot) judge(entries []a2a.Entry, rules a2a.Rules) (Verdict, error) {
	alone := pairOne(entries, nil, rules)
	if alone.OK {
		return alone, nil
	}
	var chains []a2a.Chain
	for _, party := range namedParties(entries) {
		own, err := v.chains(party)
		if err != nil {
			return alone, err
		}
		chains = append(chains, own...)
	}
	return pairOne(entries, chains, rules), nil
}

func pairOne(entries []a2a.Entry, chains []a2a.Chain, rules a2a.Rules) Verdict {
	verdict := newVerdict()
	for f := range a2a.Pair(slices.Values([][]a2a.Entry{entries}), chains, rules) {
		verdict.add(f, DefaultLimit)
	}
	return verdict
}

func namedParties(entries []a2a.Entry) (parties []string) {
	for _, e := range entries {
		if e.Counts() {
			parties = append(parties, e.Record.CallerDID, e.Record.CalleeDID)
		}
	}
	slices.Sort(parties)
	return slices.Compact(parties)
}
