package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/internal/callwire"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// This file takes the records that go with call records: notes of open calls, and DID documents.
// Either can only help the party whose chain it is in, or bind it, so one that cannot be read is skipped.

func detailsOf(r *a2a.Record) *callwire.Details {
	return callwire.ReadDetails(r.Extensions, string(r.Role()))
}

// mayBeNote reports whether a line is worth parsing as one of those records.
func mayBeNote(line []byte) bool {
	return bytes.Contains(line, []byte(`"`+callwire.OpenEvent+`"`)) || bytes.Contains(line, []byte(`"`+callwire.DocumentEvent+`"`))
}

// keepNotes takes the anchored ones in a pass of their own, as the documents are needed to verify the call records.
func (imp *importer) keepNotes(ctx context.Context, staged *stagedPack, evidence *audited) error {
	var anchored recordset.Set
	if evidence.Anchored > 0 {
		anchored, _ = evidence.notes.Split(recordset.Span{First: 1, Last: evidence.Anchored})
	}
	if len(anchored) > 0 {
		var reached uint64
		err := imp.readBatches(ctx, staged, anchored, func(b *batch) error {
			reached = b.last
			return imp.write(ctx, func(tx *sql.Tx) error { return imp.insertNotes(ctx, tx, b) })
		})
		if err != nil {
			return err
		}
		if reached != anchored.Last() {
			return errCopyChanged
		}
	}
	if evidence.Anchored <= imp.noted {
		return nil
	}
	imp.noted = evidence.Anchored
	return imp.exec(ctx, `UPDATE installs SET noted = ? WHERE id = ?`, imp.noted, imp.installRow)
}

func (imp *importer) insertNotes(ctx context.Context, tx *sql.Tx, b *batch) error {
	for i, line := range b.lines {
		var record struct {
			Event  string
			Detail struct {
				callwire.Open
				callwire.Document
			}
		}
		if json.Unmarshal(line, &record) != nil {
			continue
		}
		var err error
		switch record.Event {
		case callwire.OpenEvent:
			err = imp.insertOpenCalls(ctx, tx, record.Detail.Calls, b.numbers[i])
		case callwire.DocumentEvent:
			err = imp.insertDocument(ctx, tx, record.Detail.Source)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (imp *importer) insertOpenCalls(ctx context.Context, tx *sql.Tx, calls []callwire.OpenCall, line uint64) error {
	const upsert = `
		INSERT INTO open_notes (call_id, is_callee, caller, callee, install, line) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
		ON CONFLICT DO UPDATE SET line = max(line, ?6)`
	party := imp.result.Chain.Party
	for _, call := range calls {
		isCaller := call.Role == string(a2a.Caller) && call.CallerDID == party
		isCallee := call.Role == string(a2a.Callee) && call.CalleeDID == party
		fitsARecord := max(len(call.CallID), len(call.CallerDID), len(call.CalleeDID)) <= maxValueSize
		// A party can speak only for its own side.
		if (!isCaller && !isCallee) || !fitsARecord {
			continue
		}
		_, err := tx.ExecContext(ctx, upsert, call.CallID, isCallee, call.CallerDID, call.CalleeDID, imp.installRow, int64(line))
		if err != nil {
			return err
		}
	}
	return nil
}

// insertDocument keeps a document from the chain. Only one of the chain's own party joins those that verify records.
func (imp *importer) insertDocument(ctx context.Context, tx *sql.Tx, source []byte) error {
	doc, err := a2a.ParseDocument(source)
	if err != nil {
		return nil //nolint:nilerr // it lists no key that could be used
	}
	sum := fmt.Sprintf("%x", sha256.Sum256(source))
	const insertSeen = `INSERT OR IGNORE INTO chain_documents (sha256, install, source) VALUES (?, ?, ?)`
	_, err = tx.ExecContext(ctx, insertSeen, sum, imp.installRow, source)
	if err != nil || doc.DID != imp.result.Chain.Party {
		return err
	}
	const insertOwn = `
		INSERT OR IGNORE INTO documents (party, sha256, source, first_seen, last_fetched, supplied, anchored_in)
		SELECT ?1, ?2, ?3, ?4, 0, 0, ?5
		WHERE (SELECT count(*) FROM documents WHERE party = ?1) < ?6`
	_, err = tx.ExecContext(ctx, insertOwn, imp.partyRow, sum, source, time.Now().UnixMicro(), imp.installRow, maxDocuments)
	return err
}
