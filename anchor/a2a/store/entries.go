package store

import (
	"fmt"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
)

// maxPerInstall bounds the records of one call that are read from one install, of those that
// count and again of those that do not. Two are a finding already, and so is leaving any out.
const maxPerInstall = 16

// entriesQuery is the only way to a record's content, and so where a party's view is enforced: it sees
// the records that name it and those in its own chains. ?1 is the viewer. The columns are those of an
// entryRow. Each form of the query fills in a table to come before r, and its own conditions and order.
const entriesQuery = `
	SELECT
		r.call_id, r.body, p.did, i.key, r.line,
		coalesce(r.fault, ''), coalesce(r.fault_detail, ''),
		coalesce(a.time, 0), coalesce(a.earliest, 0), coalesce(a.unconfirmed, 0),
		coalesce(d.sha256, ''), coalesce(d.first_seen, 0), coalesce(d.supplied, 0),
		coalesce(d.last_fetched = 0 AND NOT d.supplied, 0), r.line > i.noted,
		` + documentReplacedColumn + `,
		` + missingNumbersColumn + `,
		` + lineBeforeColumn + `,
		` + numberAlsoInColumn + `
	FROM %s records r INDEXED BY records_call
	CROSS JOIN installs i ON i.id = r.install
	CROSS JOIN parties p ON p.id = i.party
	LEFT JOIN anchors a ON a.install = r.install
		AND a.last = (SELECT min(last) FROM anchors WHERE install = r.install AND last >= r.line)
	LEFT JOIN documents d ON d.id = r.document
	WHERE ?1 IN (0, i.party, r.caller, r.callee) %s`

// documentReplacedColumn says whether the party has published another DID document since d.
const documentReplacedColumn = `
	d.id IS NOT NULL AND d.last_fetched < (SELECT max(last_fetched) FROM documents WHERE party = d.party)`

// missingNumbersColumn counts the sequence numbers between r's and the next lower one in its install
// and role. Numbering involves other calls, so no party but the chain's owner is told of it.
const missingNumbersColumn = `
	iif(?1 IN (0, i.party) AND r.number IS NOT NULL,
		r.number - 1 - coalesce((
			SELECT max(number) FROM records INDEXED BY records_number
			WHERE install = r.install AND is_callee = r.is_callee AND number < r.number
		), 0),
		0)`

// lineBeforeColumn gives the line of the record with that next lower number. A store without gaps is spared the search.
const lineBeforeColumn = `
	iif(EXISTS (SELECT 1 FROM settings WHERE name GLOB '` + gapsSetting + `*') AND ?1 IN (0, i.party),
		coalesce((
			SELECT line FROM records INDEXED BY records_number
			WHERE install = r.install AND is_callee = r.is_callee AND number < r.number
			ORDER BY number DESC
			LIMIT 1
		), 0),
		0)`

// numberAlsoInColumn gives another call whose record has r's sequence number, again to no party but the
// owner. The limit keeps a flood of one number, which is a finding already, from taking quadratic time.
const numberAlsoInColumn = `
	iif(?1 IN (0, i.party),
		coalesce((
			SELECT call_id FROM (
				SELECT call_id, fault FROM records INDEXED BY records_number
				WHERE install = r.install AND is_callee = r.is_callee AND number = r.number
				LIMIT 32
			)
			WHERE call_id <> r.call_id AND fault IS NULL
			LIMIT 1
		), ''),
		'')`

// The forms of entriesQuery. Each keeps a call's records together, in the order of their import.
var (
	// oneCall takes the callId as ?2.
	oneCall = fmt.Sprintf(entriesQuery, ``, `AND r.call_id = ?2 ORDER BY r.id`)

	// allCalls takes each call where its first record lies. Both sides record calls in much the same
	// order, so it reads the file nearly in sequence, where the order of callIds would jump about.
	allCalls = fmt.Sprintf(entriesQuery, `records head NOT INDEXED CROSS JOIN`, `
		AND r.call_id = head.call_id
		AND head.id = (SELECT min(id) FROM records INDEXED BY records_call WHERE call_id = head.call_id)
		ORDER BY head.id, r.id`)

	// ownCalls is allCalls for a party. It does not read the whole store, whose size the time that it took would tell.
	ownCalls = fmt.Sprintf(entriesQuery, ``, `
		AND r.call_id IN (
			SELECT call_id FROM records INDEXED BY records_caller WHERE caller = ?1
			UNION ALL
			SELECT call_id FROM records INDEXED BY records_callee WHERE callee = ?1
			UNION ALL
			SELECT call_id FROM installs CROSS JOIN records INDEXED BY records_fault ON install = installs.id
			WHERE party = ?1 AND fault IS NOT NULL
		)
		ORDER BY r.call_id, r.id`)
)

// An entryRow receives a row of entriesQuery. Most columns go straight into the Entry, and the rest need converting.
type entryRow struct {
	a2a.Entry
	// body is nil for a malformed record.
	body       []byte
	installKey string
	anchoredBy int64
	// document has no SHA256 if the record was checked against none.
	document  a2a.DocumentUsed
	fetchedAt int64
	// beyondNoted says that an earlier release took the record, and skipped the DID documents in its chain.
	beyondNoted bool
}

func (row *entryRow) columns() []any {
	return []any{
		&row.CallID, &row.body, &row.Party, &row.installKey, &row.Line,
		&row.Fault, &row.FaultDetail,
		&row.anchoredBy, &row.Earliest, &row.Unconfirmed,
		&row.document.SHA256, &row.fetchedAt, &row.document.Supplied,
		&row.document.Anchored, &row.beyondNoted,
		&row.document.Replaced,
		&row.Missing,
		&row.LineBefore,
		&row.NumberAlsoIn,
	}
}

// entry returns the row that was scanned last, as a value that the next scan leaves alone.
func (row *entryRow) entry() (a2a.Entry, error) {
	e := row.Entry
	e.AnchoredBy = fromMicros(row.anchoredBy)
	if row.document.SHA256 != "" {
		document := row.document
		document.FetchedAt = fromMicros(row.fetchedAt)
		e.Document = &document
	}
	var err error
	e.Install, err = anchor.ParseID(row.installKey)
	if err != nil || row.body == nil {
		return e, err
	}
	e.Record, err = a2a.Parse(row.body)
	failedWithDocument := err == nil && e.Fault == a2a.BadSignature && e.Document != nil
	if failedWithDocument && row.beyondNoted && detailsOf(e.Record) != nil {
		e.Fault = a2a.Unverified
		e.FaultDetail = "its key may be in a DID document in its own chain, which an earlier release skipped; import the chain again"
	}
	return e, err
}

// eachCall visits the entries of each call that a form of entriesQuery picks. args are those after the viewer.
func (snap *snapshot) eachCall(query string, args []any, visit func([]a2a.Entry) error) error {
	// A quota is a group of a call's records, of which maxPerInstall are read.
	type quota struct {
		installKey string
		counts     bool
	}
	var row entryRow
	var call []a2a.Entry
	seen := map[quota]int{}
	args = append([]any{snap.viewer}, args...)
	err := eachRow(snap.ctx, snap, query, args, row.columns(), func() error {
		// Malformed records without a callId have nothing to do with each other.
		startsNextCall := len(call) > 0 && (row.CallID != call[0].CallID || row.CallID == "")
		if startsNextCall {
			if err := visit(call); err != nil {
				return err
			}
			call = nil
			clear(seen)
		}
		group := quota{row.installKey, row.Fault == ""}
		seen[group]++
		if seen[group] == maxPerInstall+1 {
			ofParty := slices.IndexFunc(call, func(kept a2a.Entry) bool { return kept.Party == row.Party })
			call[ofParty].MoreUnread = true
		}
		if seen[group] > maxPerInstall {
			return nil
		}
		e, err := row.entry()
		call = append(call, e)
		return err
	})
	if err != nil || len(call) == 0 {
		return err
	}
	return visit(call)
}

// entries returns those of one call that the viewer may see.
func (snap *snapshot) entries(callID string) ([]a2a.Entry, error) {
	if callID == "" {
		return nil, nil
	}
	var found []a2a.Entry
	err := snap.eachCall(oneCall, []any{callID}, func(entries []a2a.Entry) error {
		found = entries
		return nil
	})
	return found, err
}

// judge pairs one call. Most calls match, which no chain could change, so the chains are read only for the rest.
func (snap *snapshot) judge(entries []a2a.Entry, rules a2a.Rules) (Verdict, error) {
	withoutChains := snap.pairOne(entries, nil, rules)
	if withoutChains.OK && withoutChains.OneSided == 0 {
		return withoutChains, nil
	}
	chains, err := snap.chainsOfParties(entries)
	if err != nil {
		return withoutChains, err
	}
	return snap.pairOne(entries, chains, rules), nil
}

// chainsOfParties returns those of the parties that a call's records name.
func (snap *snapshot) chainsOfParties(entries []a2a.Entry) ([]a2a.Chain, error) {
	var chains []a2a.Chain
	for _, party := range namedParties(entries) {
		ofParty, err := snap.chains(party)
		if err != nil {
			return nil, err
		}
		chains = append(chains, ofParty...)
	}
	return chains, nil
}

// namedParties returns the callers and callees of the records that count, each once.
func namedParties(entries []a2a.Entry) []string {
	var parties []string
	for _, e := range entries {
		if e.Counts() {
			parties = append(parties, e.Record.CallerDID, e.Record.CalleeDID)
		}
	}
	slices.Sort(parties)
	return slices.Compact(parties)
}
