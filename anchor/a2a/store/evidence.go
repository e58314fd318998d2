package store

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
)

// A snapshotEvidence is the [a2a.Evidence] of one snapshot. Pairing asks only about calls
// that the viewer sees, and about the two parties of each, so the answers are within its view.
type snapshotEvidence struct {
	snap     *snapshot
	payloads a2a.Payloads
	// err is the first error of any method. It fails the reading.
	err error
	// documents has those of the party documentsOf, which was asked about last.
	documentsOf string
	documents   []keptDocument
	// learned has what the payloads have shown, until the store keeps it.
	learned map[prefix]bool
}

// ok keeps an error, and reports whether there is none.
func (ev *snapshotEvidence) ok(err error) bool {
	ev.err = cmp.Or(ev.err, err)
	return err == nil
}

func (ev *snapshotEvidence) Documents(party, sha256 string) iter.Seq[*a2a.Document] {
	return func(yield func(*a2a.Document) bool) {
		if !strings.HasPrefix(party, "did:web:") {
			return
		}
		// A party cannot push this one out by anchoring more documents than the store keeps for its records.
		named := ev.DocumentSeenBy(party, sha256)
		if named != nil && named.DID == party && !yield(named) {
			return
		}
		if ev.documentsOf != party {
			partyRow, err := ev.snap.partyID(party)
			if !ev.ok(err) {
				return
			}
			ev.documents, err = readDocuments(ev.snap.ctx, ev.snap, partyRow)
			if !ev.ok(err) {
				return
			}
			ev.documentsOf = party
		}
		for _, doc := range slices.Clone(ev.documents) {
			if !yield(doc.Document) {
				return
			}
		}
	}
}

func (ev *snapshotEvidence) DocumentSeenBy(party, sha256 string) *a2a.Document {
	const query = `
		SELECT source FROM chain_documents d CROSS JOIN installs i ON i.id = d.install
		WHERE sha256 = ? AND i.party = (SELECT id FROM parties WHERE did = ?)`
	var source []byte
	found, err := firstRow(ev.snap.ctx, ev.snap, query, []any{sha256, party}, &source)
	if !ev.ok(err) || !found {
		return nil
	}
	doc, err := a2a.ParseDocument(source)
	ev.ok(err)
	return doc
}

func (ev *snapshotEvidence) OnRoster(party string, install anchor.ID) bool {
	const query = `SELECT 1 FROM installs WHERE key = ? AND party = (SELECT id FROM parties WHERE did = ?)`
	found, err := anyRow(ev.snap.ctx, ev.snap, query, install.String(), party)
	return ev.ok(err) && found
}

func (ev *snapshotEvidence) EnrolledWith(party string, install anchor.ID) string {
	if !ev.OnRoster(party, install) {
		return ""
	}
	chain := a2a.Chain{Party: party}
	ev.ok(ev.snap.addFleetsWord(&chain, install.String(), 0))
	return chain.With
}

func (ev *snapshotEvidence) LastOpenNote(r *a2a.Record, role a2a.Role) (anchoredBy time.Time, noted bool) {
	const query = `
		SELECT coalesce((SELECT time FROM anchors WHERE install = n.install AND last >= n.line ORDER BY last LIMIT 1), 0)
		FROM open_notes n
		WHERE call_id = ? AND is_callee = ? AND caller = ? AND callee = ?`
	var times []int64
	var micros int64
	args := []any{r.CallID, role == a2a.Callee, r.CallerDID, r.CalleeDID}
	ev.ok(eachRow(ev.snap.ctx, ev.snap, query, args, []any{&micros}, func() error {
		times = append(times, micros)
		return nil
	}))
	if len(times) == 0 || slices.Contains(times, 0) {
		return time.Time{}, len(times) > 0
	}
	return fromMicros(slices.Max(times)), true
}

func (ev *snapshotEvidence) Records(r *a2a.Record, role a2a.Role) iter.Seq[*a2a.Record] {
	// These columns are set only for a record in a chain of its signer.
	const query = `
		SELECT body FROM records INDEXED BY records_call
		WHERE call_id = ? AND is_callee = ? AND coalesce(fault, ?3) = ?3
			AND caller = (SELECT id FROM parties WHERE did = ?4) AND callee = (SELECT id FROM parties WHERE did = ?5)`
	return func(yield func(*a2a.Record) bool) {
		var body []byte
		args := []any{r.CallID, role == a2a.Callee, string(a2a.Unverified), r.CallerDID, r.CalleeDID}
		ev.ok(eachRow(ev.snap.ctx, ev.snap, query, args, []any{&body}, func() error {
			found, err := a2a.Parse(body)
			if err == nil && !yield(found) {
				return errEnough
			}
			return err
		}))
	}
}
