package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	_ "modernc.org/sqlite" // the driver
)

// openDatabase opens the SQLite file at an absolute path.
func openDatabase(path string) (*sql.DB, error) {
	settings := url.Values{
		// A writer takes the lock at its start. One that asked for it half way could be refused without a wait.
		"_txlock": {"immediate"},
		"_pragma": {
			"busy_timeout(60000)",       // milliseconds to wait for another process
			"journal_mode(WAL)",         // readers and the writer do not wait for each other
			"synchronous(FULL)",         // a commit is on disk when it returns
			"cache_size(-32768)",        // 32 MiB
			"wal_autocheckpoint(16384)", // pages
			"trusted_schema(OFF)",       // the file may come from a stranger
		},
	}
	// As a URL, the path may hold any character. One on Windows needs a slash before its drive.
	name := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: settings.Encode(),
	}
	return sql.Open("sqlite", name.String())
}

// write runs do in a transaction, which it commits unless do fails or the party has no room for what it wrote.
func (s *Store) write(ctx context.Context, do func(*sql.Tx) error) error {
	do = s.charged(ctx, do)
	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := do(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// exec runs one statement in a transaction of its own.
func (s *Store) exec(ctx context.Context, statement string, args ...any) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, statement, args...)
		return err
	})
}

// These stand where the id of a row in parties would, and no row has them. The SQL spells operatorID as 0.
const (
	// operatorID is for the store's operator or an auditor, who see everything.
	operatorID = 0
	// unknownPartyID is for a DID that the store has never met, and so matches nothing.
	unknownPartyID = -1
)

// A snapshot is one consistent reading. Without it, an import could finish between
// the search for a record and the question of how far the search went.
type snapshot struct {
	ctx context.Context
	tx  *sql.Tx
	// viewer is the id of the only party whose calls are seen, or operatorID.
	viewer int64
	// viewerDID is that party's, or "".
	viewerDID string
	// evidence answers pairing's questions from this snapshot.
	evidence *snapshotEvidence
	// prepared has the statements that were compiled so far, by their text. They end with tx.
	prepared map[string]*sql.Stmt
}

// read runs do on a snapshot of what this value of the store may see.
func (s *Store) read(ctx context.Context, do func(*snapshot) error) error {
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	snap := &snapshot{ctx: ctx, tx: tx, viewer: operatorID, viewerDID: s.party, prepared: map[string]*sql.Stmt{}}
	snap.evidence = &snapshotEvidence{snap: snap, payloads: s.payloads, learned: map[prefix]bool{}}
	if s.party != "" {
		snap.viewer, err = snap.partyID(s.party)
		if err != nil {
			return err
		}
	}
	if err := cmp.Or(do(snap), snap.evidence.err); err != nil {
		return err
	}
	s.keepPrefixes(ctx, snap.evidence.learned)
	return nil
}

// QueryContext compiles each query once. So none may run inside another of the same text.
func (snap *snapshot) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	statement := snap.prepared[query]
	if statement == nil {
		var err error
		statement, err = snap.tx.PrepareContext(ctx, query)
		if err != nil {
			return nil, err
		}
		snap.prepared[query] = statement
	}
	return statement.QueryContext(ctx, args...)
}

// partyID returns the id of a party's row, or unknownPartyID.
func (snap *snapshot) partyID(did string) (int64, error) {
	id := int64(unknownPartyID)
	_, err := firstRow(snap.ctx, snap, `SELECT id FROM parties WHERE did = ?`, []any{did}, &id)
	return id, err
}

// A querier is the database, a transaction or a snapshot.
type querier interface {
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
}

// errEnough lets a visitor end eachRow early, without an error.
var errEnough = errors.New("enough rows")

// observe lets a test see every query.
var observe = func(string, []any) {}

// eachRow runs a query. It scans each row into the pointers in columns, and then calls visit.
func eachRow(ctx context.Context, q querier, query string, args, columns []any, visit func() error) error {
	observe(query, args)
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(columns...); err != nil {
			return err
		}
		err := visit()
		if errors.Is(err, errEnough) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return rows.Err()
}

// firstRow scans a query's first row, and reports whether there is one. If not, the columns keep their values.
func firstRow(ctx context.Context, q querier, query string, args []any, columns ...any) (bool, error) {
	found := false
	err := eachRow(ctx, q, query, args, columns, func() error {
		found = true
		return errEnough
	})
	return found, err
}

// anyRow reports whether a query of the form "SELECT 1 …" has a row.
func anyRow(ctx context.Context, q querier, query string, args ...any) (bool, error) {
	return firstRow(ctx, q, query, args, new(int))
}

// fromMicros reads a time column.
func fromMicros(n int64) time.Time {
	if n == 0 {
		return time.Time{}
	}
	return time.UnixMicro(n).UTC()
}

// orNull stores an empty string as NULL.
func orNull(s string) any {
	if s == "" {
		return nil
	}
	return s
}
