package store

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/httpclient"
)

// maxDocuments bounds what a party can make each of its records cost, by publishing a new document for each fetch.
const maxDocuments = 1000

// A keptDocument is a DID document with the id of its row.
type keptDocument struct {
	*a2a.Document
	id int64
}

// readDocuments returns a party's documents, the most recently fetched first.
func readDocuments(ctx context.Context, q querier, partyRow int64) ([]keptDocument, error) {
	const query = `SELECT id, source FROM documents WHERE party = ? ORDER BY last_fetched DESC, id DESC`
	var all []keptDocument
	var id int64
	var source []byte
	err := eachRow(ctx, q, query, []any{partyRow}, []any{&id, &source}, func() error {
		doc, err := a2a.ParseDocument(source)
		all = append(all, keptDocument{doc, id})
		return err
	})
	return all, err
}

// fetchDocument keeps what a did:web party publishes now. Its older documents serve for keys that it has rotated out.
func (imp *importer) fetchDocument(ctx context.Context) error {
	party := imp.result.Chain.Party
	if !strings.HasPrefix(party, "did:web:") {
		return nil
	}
	if !imp.opts.Offline {
		resolver := a2a.NewResolver([]string{party}, trustedRoots(imp.opts.Client))
		doc, err := resolver.Resolve(ctx, party)
		if err != nil {
			imp.result.notef("The DID document could not be fetched, so only those from before were used: %v.", err)
		} else if err := imp.keepDocument(ctx, doc, false); err != nil {
			return err
		}
	}
	var err error
	imp.documents, err = readDocuments(ctx, imp.db, imp.partyRow)
	if err != nil {
		return err
	}
	return imp.verifyAgain(ctx)
}

// trustedRoots returns TLS settings with nothing but the CAs that the logs' client trusts, or nil for the system's.
func trustedRoots(opts client.Options) *tls.Config {
	config := httpclient.TLSConfig(opts.HTTP)
	if config == nil {
		return nil
	}
	return &tls.Config{RootCAs: config.RootCAs}
}

// AddDocument keeps a DID document of a party on the roster, on the operator's word: one that the party
// published before the store could fetch it, or where it cannot. The party's next import uses it.
func (s *Store) AddDocument(ctx context.Context, doc *a2a.Document) error {
	return s.keepDocument(ctx, doc, true)
}

// keepDocument keeps a document that was just fetched or, if supplied is set, one that the operator gave.
func (s *Store) keepDocument(ctx context.Context, doc *a2a.Document, supplied bool) error {
	const partyOnRoster = `
		SELECT p.id, (SELECT count(*) FROM documents WHERE party = p.id AND sha256 <> ?2)
		FROM parties p
		WHERE did = ?1 AND EXISTS (SELECT 1 FROM installs WHERE party = p.id)`
	// Supplying a document is not fetching it, so that never makes it the party's current one.
	const upsert = `
		INSERT INTO documents (party, sha256, source, first_seen, last_fetched, supplied)
		VALUES (?1, ?2, ?3, ?4, iif(?5, 0, ?4), ?5)
		ON CONFLICT DO UPDATE SET last_fetched = iif(?5, last_fetched, ?4), supplied = supplied OR (?5 AND last_fetched = 0)`
	return s.write(ctx, func(tx *sql.Tx) error {
		var partyRow, otherDocuments int64
		sum := fmt.Sprintf("%x", sha256.Sum256(doc.Source))
		found, err := firstRow(ctx, tx, partyOnRoster, []any{doc.DID, sum}, &partyRow, &otherDocuments)
		switch {
		case err != nil:
			return err
		case !found:
			return fmt.Errorf("the DID document is that of %s, which is not on the roster", doc.DID)
		case otherDocuments >= maxDocuments && !supplied:
			return nil
		}
		_, err = tx.ExecContext(ctx, upsert, partyRow, sum, doc.Source, time.Now().UnixMicro(), supplied)
		return err
	})
}

// verifyAgain gives the records that failed before the benefit of any new document.
func (imp *importer) verifyAgain(ctx context.Context) error {
	var after int64
	for {
		var last int64
		err := imp.write(ctx, func(tx *sql.Tx) error {
			var err error
			last, err = imp.verifyBatchAgain(ctx, tx, after)
			return err
		})
		if err != nil || last == after {
			return err
		}
		after = last
	}
}

// verifyBatchAgain is verifyAgain for the first batchSize of those records whose ids
// are above after. It returns the id of the last one, or after if there are none.
func (imp *importer) verifyBatchAgain(ctx context.Context, tx *sql.Tx, after int64) (int64, error) {
	// A record without a number is malformed or in a stranger's chain, which no document can mend.
	const query = `
		SELECT id, line, fault, body FROM records INDEXED BY records_fault
		WHERE install = ? AND fault IS NOT NULL AND id > ? AND number IS NOT NULL
		ORDER BY id
		LIMIT ?`
	changed := map[int64]checkedRecord{}
	id := after
	var line uint64
	var oldFault a2a.Reason
	var body []byte
	columns := []any{&id, &line, &oldFault, &body}
	err := eachRow(ctx, tx, query, []any{imp.installRow, after, batchSize}, columns, func() error {
		r, err := a2a.Parse(body)
		if err != nil {
			return err
		}
		record := checkedRecord{Entry: imp.entryAt(line)}
		record.Record = r
		record.verify(imp.documents)
		if record.Fault != oldFault {
			changed[id] = record
		}
		// A key that is unknown is reported by every import, and a bad signature only by the one that finds it.
		hasNewFault := record.Fault != "" && record.Fault != oldFault
		if record.Fault == a2a.Unverified || hasNewFault {
			imp.result.addFault(record.Entry)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	const update = `UPDATE records SET fault = ?, fault_detail = ?, document = ? WHERE id = ?`
	for changedID, record := range changed {
		_, err := tx.ExecContext(ctx, update,
			orNull(string(record.Fault)), orNull(record.FaultDetail), record.document, changedID)
		if err != nil {
			return 0, err
		}
	}
	return id, nil
}
