package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
)

// This file is for a temporary store, which anchorlog's own commands build from one file that an arbiter is handed.

// NoteIdle notes that an install which was never imported had anchored only so many records as of a time, all of them
// by an earlier time that is before the period. The caller has verified that. The store can then import nothing of the install.
func (s *Store) NoteIdle(ctx context.Context, id anchor.ID, records uint64, anchoredBy, asOf time.Time) error {
	const update = `UPDATE installs SET lines = ?1, covered = ?1, noted = ?1, timed = ?1, as_of = ?2, looked_up = ?2 WHERE key = ?3`
	return s.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, update, records, asOf.UnixMicro(), id.String())
		if err != nil || records == 0 {
			return err
		}
		all := a2a.Gap{First: 1, Last: records, By: anchoredBy.UTC(), Excuse: audit.ExcusePeriod}
		gaps := keptGaps{Lacking: []a2a.Gap{all}}
		return gaps.save(ctx, tx, id)
	})
}

// TryDocuments follows the last import. It gives the records that did not verify the benefit of DID documents for which
// nobody vouches. That is safe, as each record is in its signer's own anchored chain. The documents are not kept, so no proof
// verifies with them. A record that still fails is only unverified, since the document that it needs may have been left out.
func (s *Store) TryDocuments(ctx context.Context, documents []*a2a.Document) error {
	const query = `
		SELECT id, body FROM records INDEXED BY records_fault
		WHERE fault IS NOT NULL AND number IS NOT NULL AND (fault = ? OR document IS NOT NULL)`
	const update = `UPDATE records SET fault = ?, fault_detail = ?, document = NULL WHERE id = ?`
	return s.write(ctx, func(tx *sql.Tx) error {
		verifies := map[int64]bool{}
		var id int64
		var body []byte
		err := eachRow(ctx, tx, query, []any{string(a2a.Unverified)}, []any{&id, &body}, func() error {
			r, err := a2a.Parse(body)
			verifies[id] = err == nil && verifiesWithAny(r, documents)
			return err
		})
		if err != nil {
			return err
		}
		for id, holds := range verifies {
			var fault, detail any
			if !holds {
				fault, detail = string(a2a.Unverified), "no DID document at hand has the key that signed it"
			}
			if _, err := tx.ExecContext(ctx, update, fault, detail, id); err != nil {
				return err
			}
		}
		return nil
	})
}

func verifiesWithAny(r *a2a.Record, documents []*a2a.Document) bool {
	for _, doc := range documents {
		if doc.DID == r.Signer() && r.Verify(doc) == nil {
			return true
		}
	}
	return false
}
