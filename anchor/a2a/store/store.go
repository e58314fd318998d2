package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/remedy"
)

const (
	databaseFile   = "store.db"
	chainsFolder   = "chains"
	payloadsFolder = "payloads"
)

// ErrNotFound means that there is no such call, payload or install, or none that the asker may see.
var ErrNotFound = errors.New("not found")

// A Store is an open folder. It is safe for concurrent use, by several processes too.
type Store struct {
	dir      string
	db       *sql.DB
	payloads a2a.Payloads
	// writing holds a token while a transaction writes, so that this process's writers queue.
	// SQLite's own polling would let a long import starve the rest.
	writing chan struct{}
	// party, unless empty, is the only one whose calls this value sees. See forParty.
	party string
	// quota, unless 0, is how many bytes that party may use. See withQuota.
	quota int64
}

// Create opens the store in dir, which it makes if dir is missing or empty.
func Create(dir string) (*Store, error) {
	database := filepath.Join(dir, databaseFile)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		// A new volume is not quite empty.
		if strings.HasPrefix(entry.Name(), ".") || entry.Name() == "lost+found" {
			continue
		}
		if _, err := os.Stat(database); err != nil {
			return nil, fmt.Errorf("%s is not a store, and holds %s; name a store or a new folder first", dir, entry.Name())
		}
	}
	if err := durable.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// Left to SQLite, the file would be readable by everybody, and a folder that existed may not hide it.
	err := durable.Create(database, nil, 0o600)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return open(dir)
}

// Open opens a store that exists.
func Open(dir string) (*Store, error) {
	_, err := os.Stat(filepath.Join(dir, databaseFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, remedy.Errorf(remedy.NotAStore, "%s is not a store, as it has no %s", dir, databaseFile)
	}
	return open(dir)
}

func open(dir string) (*Store, error) {
	path, err := filepath.Abs(filepath.Join(dir, databaseFile))
	if err != nil {
		return nil, err
	}
	db, err := openDatabase(path)
	if err != nil {
		return nil, err
	}
	s := &Store{
		dir:      dir,
		db:       db,
		payloads: a2a.Payloads(filepath.Join(dir, payloadsFolder)),
		writing:  make(chan struct{}, 1),
	}
	if err := s.migrate(); err != nil {
		_ = db.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	s.sweep()
	return s, nil
}

// Close closes the store.
func (s *Store) Close() error { return s.db.Close() }

// forParty returns the store as one party sees and uses it. For "" it is the whole store, as its operator has it.
func (s *Store) forParty(party string) *Store {
	view := *s
	view.party = party
	return &view
}

// hides reports whether a party's chains are out of this value's view.
func (s *Store) hides(party string) bool { return s.party != "" && s.party != party }

// packPath returns where an install's latest pack is kept.
func (s *Store) packPath(id anchor.ID) string {
	return filepath.Join(s.dir, chainsFolder, id.String()+".zip")
}

// lockPath returns the file whose lock an import of the install holds.
func (s *Store) lockPath(id anchor.ID) string { return s.packPath(id) + ".lock" }

// addInstall binds an install to a party. It can go to another party only while the store has none of its records.
func addInstall(ctx context.Context, tx *sql.Tx, id anchor.ID, did string) error {
	if err := a2a.CheckDID(did); err != nil {
		return fmt.Errorf("the roster's label of install %s: %w", id, err)
	}
	party, err := ensureParty(ctx, tx, did)
	if err != nil {
		return err
	}
	const upsert = `
		INSERT INTO installs (key, party) VALUES (?1, ?2)
		ON CONFLICT DO UPDATE SET party = iif(lines = 0, ?2, party)
		RETURNING (SELECT did FROM parties WHERE id = party)`
	var owner string
	if err := tx.QueryRowContext(ctx, upsert, id.String(), party).Scan(&owner); err != nil {
		return err
	}
	if owner != did {
		return fmt.Errorf("the roster gives install %s to %s, but the store has its records as those of %s; "+
			"correct the roster, or import into a new store", id, did, owner)
	}
	return nil
}

// ensureParty returns the id of a party's row, which it adds if need be.
func ensureParty(ctx context.Context, tx *sql.Tx, did string) (int64, error) {
	var id int64
	err := tx.QueryRowContext(ctx, `SELECT id FROM parties WHERE did = ?`, did).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		err = tx.QueryRowContext(ctx, `INSERT INTO parties (did) VALUES (?) RETURNING id`, did).Scan(&id)
	}
	return id, err
}

// Policy returns the policy that Configure kept.
func (s *Store) Policy(ctx context.Context) (*policy.Policy, error) {
	var source []byte
	err := s.db.QueryRowContext(ctx, `SELECT value FROM settings WHERE name = 'policy'`).Scan(&source)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, remedy.Errorf(remedy.NoSavedPolicy, "the store has no policy yet")
	}
	if err != nil {
		return nil, err
	}
	return policy.Parse(source)
}
