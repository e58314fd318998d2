// Package store gathers parties' chains of call records, holds them against their
// anchors, and answers investigators. A store is a folder:
//
//	store.db          SQLite: the roster, the policy, records, their anchor times, DID documents
//	chains/<id>.zip   each install's latest pack, from which its records can be built again
//	payloads/         payloads, pacts and attestations, by hash
//
// A [Store] is open to whoever can read the folder. [Store.Handler] serves it to
// parties and auditors, and a [Client] is the other end.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	_ "modernc.org/sqlite" // the driver

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/roster"
)

const (
	databaseFile  = "store.db"
	applicationID = 0x61326173 // "a2as"
)

// migrations[n] takes the schema from version n to the next. Times are Unix microseconds.
var migrations = []string{`
CREATE TABLE settings (name TEXT PRIMARY KEY, value BLOB NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE parties (id INTEGER PRIMARY KEY, did TEXT NOT NULL UNIQUE) STRICT;

-- lines counts the chain's records that were taken, and digest is a running hash of them.
-- The first 'covered' were all that the install had anchored as of as_of.
CREATE TABLE installs (
	id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, party INTEGER NOT NULL,
	lines INTEGER NOT NULL DEFAULT 0, digest BLOB NOT NULL DEFAULT x'',
	covered INTEGER NOT NULL DEFAULT 0, as_of INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX installs_party ON installs (party);

-- The records up to 'last' existed by 'time'. Both rise together.
CREATE TABLE anchors (
	install INTEGER NOT NULL, last INTEGER NOT NULL, time INTEGER NOT NULL, earliest INTEGER NOT NULL,
	PRIMARY KEY (install, last)
) STRICT, WITHOUT ROWID;

CREATE TABLE documents (
	id INTEGER PRIMARY KEY, party INTEGER NOT NULL, sha256 TEXT NOT NULL, source BLOB NOT NULL,
	first_seen INTEGER NOT NULL, last_fetched INTEGER NOT NULL, supplied INTEGER NOT NULL,
	UNIQUE (party, sha256)
) STRICT;

-- One row for each a2a.call line. body is the record in RFC 8785 form, or NULL if it is malformed.
-- The columns from caller to parent are set only if the record is in a chain of its signer.
CREATE TABLE records (
	id INTEGER PRIMARY KEY, install INTEGER NOT NULL, line INTEGER NOT NULL, call_id TEXT NOT NULL,
	caller INTEGER, callee INTEGER, is_callee INTEGER, number INTEGER, time INTEGER, capability TEXT, session TEXT, parent TEXT,
	fault TEXT, fault_detail TEXT, document INTEGER, body TEXT
) STRICT;
CREATE INDEX records_call ON records (call_id);
CREATE INDEX records_number ON records (install, is_callee, number);
CREATE INDEX records_pair ON records (caller, callee, time);
CREATE INDEX records_caller ON records (caller, time);
CREATE INDEX records_callee ON records (callee, time);
CREATE INDEX records_capability ON records (capability, time);
CREATE INDEX records_time ON records (time);
CREATE INDEX records_session ON records (session, time) WHERE session IS NOT NULL;
CREATE INDEX records_parent ON records (parent, time) WHERE parent IS NOT NULL;
CREATE INDEX records_fault ON records (install) WHERE fault IS NOT NULL;

CREATE TABLE extensions (
	value TEXT NOT NULL COLLATE NOCASE, time INTEGER NOT NULL, record INTEGER NOT NULL,
	PRIMARY KEY (value, time, record)
) STRICT, WITHOUT ROWID;

-- Who has handed over which payload; party 0 is the operator. A row outlives its file.
CREATE TABLE payloads (
	hash TEXT NOT NULL, party INTEGER NOT NULL, used INTEGER NOT NULL, removed INTEGER,
	PRIMARY KEY (hash, party)
) STRICT, WITHOUT ROWID;
CREATE INDEX payloads_used ON payloads (used) WHERE removed IS NULL;
`, `
-- Version 1 took a pack's word that a receipt was the earliest.
ALTER TABLE anchors ADD COLUMN unconfirmed INTEGER NOT NULL DEFAULT 0;
UPDATE anchors SET unconfirmed = earliest;

-- root is that of the first 'covered' records. first_leaf is the leaf hash of the first
-- record, which the installs of one chain share. Both are empty if they are not known.
ALTER TABLE installs ADD COLUMN root BLOB NOT NULL DEFAULT x'';
ALTER TABLE installs ADD COLUMN first_leaf BLOB NOT NULL DEFAULT x'';
-- looked_up is the time of the lookups in the logs that know the install.
-- waiting says that the evidence had further records, which no anchor covered.
ALTER TABLE installs ADD COLUMN looked_up INTEGER NOT NULL DEFAULT 0;
ALTER TABLE installs ADD COLUMN waiting INTEGER NOT NULL DEFAULT 0;
`, `
-- timed counts the records for whose times the logs were asked.
ALTER TABLE installs ADD COLUMN timed INTEGER NOT NULL DEFAULT 0;
-- fork says how the install was proved to have anchored two chains, if it was.
ALTER TABLE installs ADD COLUMN fork TEXT NOT NULL DEFAULT '';
`}

// A Store is an open folder. It is safe for concurrent use, by several processes too.
type Store struct {
	dir      string
	db       *sql.DB
	payloads a2a.Payloads
	// writing makes this process's writers queue. SQLite's own polling would let a long import starve the rest.
	writing chan struct{}
	// party, unless empty, is the only one whose calls this value sees.
	party string
}

// Create opens the store in dir, which it makes if dir is missing or empty.
func Create(dir string) (*Store, error) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if _, err := os.Stat(filepath.Join(dir, databaseFile)); err != nil && entry.Name()[0] != '.' && entry.Name() != "lost+found" {
			return nil, fmt.Errorf("%s is not a store, and holds %s; name a store or a new folder first", dir, entry.Name())
		}
	}
	if err := durable.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// SQLite would let everybody read it, in a folder that existed.
	if err := durable.Create(filepath.Join(dir, databaseFile), nil, 0o600); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return open(dir)
}

// Open opens a store that exists.
func Open(dir string) (*Store, error) {
	if _, err := os.Stat(filepath.Join(dir, databaseFile)); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf(`%s is not a store, as it has no %s; check the path, or make one with "anchorlog a2a import"`, dir, databaseFile)
	}
	return open(dir)
}

func open(dir string) (*Store, error) {
	path, err := filepath.Abs(filepath.Join(dir, databaseFile))
	if err != nil {
		return nil, err
	}
	name := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: url.Values{
		"_txlock": {"immediate"},
		"_pragma": {"busy_timeout(60000)", "journal_mode(WAL)", "synchronous(FULL)", "cache_size(-32768)", "wal_autocheckpoint(16384)", "trusted_schema(OFF)"},
	}.Encode()}
	db, err := sql.Open("sqlite", name.String())
	if err != nil {
		return nil, err
	}
	s := &Store{dir: dir, db: db, payloads: a2a.Payloads(filepath.Join(dir, "payloads")), writing: make(chan struct{}, 1)}
	if err := s.migrate(); err != nil {
		_ = db.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	s.sweep()
	return s, nil
}

func (s *Store) migrate() error {
	const query = `SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version, pragma_application_id`
	var version, id, tables int
	if err := s.db.QueryRow(query).Scan(&version, &id, &tables); err != nil || version == len(migrations) && id == applicationID {
		return err
	}
	return s.write(context.Background(), func(tx *sql.Tx) error {
		switch err := tx.QueryRow(query).Scan(&version, &id, &tables); {
		case err != nil:
			return err
		case id != applicationID && tables > 0 || version < 0:
			return errors.New("not the database of an anchorlog store")
		case version > len(migrations):
			return fmt.Errorf("its schema has version %d, and this release reads up to %d; upgrade anchorlog", version, len(migrations))
		}
		_, err := tx.Exec(strings.Join(migrations[version:], "") + fmt.Sprintf("PRAGMA user_version = %d; PRAGMA application_id = %d", len(migrations), applicationID))
		return err
	})
}

// Close closes the store.
func (s *Store) Close() error { return s.db.Close() }

func (s *Store) write(ctx context.Context, do func(*sql.Tx) error) error {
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

// as returns the store as one party sees it, or whole for "".
func (s *Store) as(party string) *Store {
	view := *s
	view.party = party
	return &view
}

func partyID(ctx context.Context, tx *sql.Tx, did string) (id int64, err error) {
	if err = tx.QueryRowContext(ctx, `SELECT id FROM parties WHERE did = ?`, did).Scan(&id); errors.Is(err, sql.ErrNoRows) {
		err = tx.QueryRowContext(ctx, `INSERT INTO parties (did) VALUES (?) RETURNING id`, did).Scan(&id)
	}
	return id, err
}

// Configure keeps the policy, unless that is nil, and adds the roster's installs to those
// that the store knows. Lines whose label is not a DID are about something else, and are
// skipped. An install stays for good once it has records here.
func (s *Store) Configure(ctx context.Context, lines []audit.RosterLine, p *policy.Policy) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		if p != nil {
			if _, err := tx.ExecContext(ctx, `REPLACE INTO settings VALUES ('policy', ?)`, p.Source); err != nil {
				return err
			}
		}
		parties := 0
		for _, line := range lines {
			did, isParty := roster.Line(line).Party()
			if !isParty {
				continue
			}
			if err := a2a.CheckDID(did); err != nil {
				return fmt.Errorf("the roster's label of install %s: %w", line.ID, err)
			}
			party, err := partyID(ctx, tx, did)
			if err != nil {
				return err
			}
			var owner string
			err = tx.QueryRowContext(ctx, `
				INSERT INTO installs (key, party) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET party = iif(lines = 0, ?2, party)
				RETURNING (SELECT did FROM parties WHERE id = party)`, line.ID.String(), party).Scan(&owner)
			if err != nil {
				return err
			}
			parties++
			if owner != did {
				return fmt.Errorf("the roster gives install %s to %s, but the store has its records as those of %s; correct the roster, or import into a new store", line.ID, did, owner)
			}
		}
		if len(lines) > 0 && parties == 0 {
			return errors.New(`the roster names no party; each line needs the party's DID as its label: "ID did:key:z6Mk…"`)
		}
		return nil
	})
}

// Policy returns the policy that Configure kept.
func (s *Store) Policy(ctx context.Context) (*policy.Policy, error) {
	var source []byte
	if err := s.db.QueryRowContext(ctx, `SELECT value FROM settings WHERE name = 'policy'`).Scan(&source); errors.Is(err, sql.ErrNoRows) {
		return nil, errors.New("the store has no policy yet; give it one with --policy")
	} else if err != nil {
		return nil, err
	}
	return policy.Parse(source)
}

func (s *Store) packPath(id anchor.ID) string {
	return filepath.Join(s.dir, "chains", id.String()+".zip")
}

func fromMicros(n int64) time.Time {
	if n == 0 {
		return time.Time{}
	}
	return time.UnixMicro(n).UTC()
}

type querier interface {
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
}

// errEnough ends each early, without an error.
var errEnough = errors.New("enough rows")

// observe lets a test see every query.
var observe = func(string, []any) {}

// each scans every row of a query into to, and calls visit.
func each(ctx context.Context, q querier, query string, args, to []any, visit func() error) error {
	observe(query, args)
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(to...); err != nil {
			return err
		}
		if err := visit(); errors.Is(err, errEnough) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return rows.Err()
}

// one is each for the first row, and reports whether there is one.
func one(ctx context.Context, q querier, query string, args []any, to ...any) (found bool, err error) {
	err = each(ctx, q, query, args, to, func() error { found = true; return errEnough })
	return found, err
}
