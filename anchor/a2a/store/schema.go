package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
)

// applicationID marks a SQLite file as a store's. It is "a2as" in ASCII.
const applicationID = 0x61326173

// migrations[n] takes the schema from version n to the next. A change to the schema is a new
// element, with a sample under testdata/. Those that have been released are never edited.
//
// The table settings has the policy, and what fleets.go, gaps.go, gaps_audit.go and tails.go keep.
//
// Times are Unix microseconds, and 0 stands for none. The columns party, caller and callee hold
// an id in parties, and install holds one in installs, whose key is the install's id in hex.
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
`, `
-- Version 4 has the tables of version 3. It kept the releases that know no gaps from opening a store with one.
`, `
-- noted counts the chain's records that have been searched for notes of open calls, and for DID documents.
ALTER TABLE installs ADD COLUMN noted INTEGER NOT NULL DEFAULT 0;

-- line is that of the install's last note that the call was under way. caller and callee are DIDs here.
CREATE TABLE open_notes (
	call_id TEXT NOT NULL, is_callee INTEGER NOT NULL, caller TEXT NOT NULL, callee TEXT NOT NULL,
	install INTEGER NOT NULL, line INTEGER NOT NULL,
	PRIMARY KEY (call_id, is_callee, caller, callee, install)
) STRICT, WITHOUT ROWID;

-- The DID documents in an install's chain: its party's own, and those of others as it saw them.
CREATE TABLE chain_documents (
	sha256 TEXT NOT NULL, install INTEGER NOT NULL, source BLOB NOT NULL,
	UNIQUE (sha256, install)
) STRICT;
-- anchored_in is the first install in whose chain the party put the document, if the store met it there first.
ALTER TABLE documents ADD COLUMN anchored_in INTEGER;

-- Whether the first 'size' bytes of the payload 'whole' have the hash 'start'. A row outlives the payload.
CREATE TABLE prefixes (
	whole TEXT NOT NULL, size INTEGER NOT NULL, start TEXT NOT NULL, holds INTEGER NOT NULL,
	PRIMARY KEY (whole, size, start)
) STRICT, WITHOUT ROWID;

ALTER TABLE records ADD COLUMN task TEXT;
ALTER TABLE records ADD COLUMN context TEXT;
UPDATE records SET
	task = nullif(body ->> iif(is_callee, '$.extensions."anchorlog.callee".taskId', '$.extensions."anchorlog.caller".taskId'), ''),
	context = nullif(body ->> iif(is_callee, '$.extensions."anchorlog.callee".contextId', '$.extensions."anchorlog.caller".contextId'), '')
WHERE number IS NOT NULL AND instr(body, '"anchorlog.calle');
CREATE INDEX records_task ON records (task, time) WHERE task IS NOT NULL;
CREATE INDEX records_context ON records (context, time) WHERE context IS NOT NULL;
`, `
-- From here on, a payload's 'used' is when it arrived by the store's clock. It had been its sender's word.
-- wanted says that a record has come that names it since it was pruned. size is what its file takes, or 0 if that is not known.
UPDATE payloads SET used = unixepoch() * 1000000 WHERE removed IS NULL;
ALTER TABLE payloads ADD COLUMN wanted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE payloads ADD COLUMN size INTEGER NOT NULL DEFAULT 0;
DROP INDEX payloads_used;
CREATE INDEX payloads_removed ON payloads (removed) WHERE removed IS NOT NULL;

-- call_id and party, a DID, may be empty.
CREATE TABLE holds (
	id INTEGER PRIMARY KEY, call_id TEXT NOT NULL, party TEXT NOT NULL, reason TEXT NOT NULL,
	placed INTEGER NOT NULL, lifted INTEGER NOT NULL DEFAULT 0
) STRICT;
-- pointers is a list in JSON, or null.
CREATE TABLE redactions (
	hash TEXT PRIMARY KEY, time INTEGER NOT NULL, reason TEXT NOT NULL, pointers TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- What counts against a party's quota: its payloads and its share of this database, and beside those its packs.
CREATE TABLE usage (party INTEGER PRIMARY KEY, bytes INTEGER NOT NULL) STRICT;
ALTER TABLE installs ADD COLUMN pack_size INTEGER NOT NULL DEFAULT 0;
CREATE TRIGGER payload_added AFTER INSERT ON payloads BEGIN
	INSERT INTO usage VALUES (new.party, new.size) ON CONFLICT DO UPDATE SET bytes = bytes + new.size;
END;
CREATE TRIGGER payload_changed AFTER UPDATE OF size, removed ON payloads BEGIN
	INSERT INTO usage VALUES (new.party, new.size * (new.removed IS NULL) - old.size * (old.removed IS NULL))
	ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes;
END;
CREATE TRIGGER payload_forgotten AFTER DELETE ON payloads WHEN old.removed IS NULL BEGIN
	UPDATE usage SET bytes = bytes - old.size WHERE party = old.party;
END;

-- Earlier releases took a chain that a text roster gave to the wrong party. It counts as not imported, and accuses nobody.
UPDATE installs SET as_of = 0, covered = 0
WHERE NOT EXISTS (SELECT 1 FROM records WHERE install = installs.id AND is_callee IS NOT NULL)
	AND EXISTS (SELECT 1 FROM records WHERE install = installs.id AND fault = 'bad-signature')
	AND NOT EXISTS (SELECT 1 FROM settings WHERE name = '` + enrolmentSetting + `' || installs.key);
UPDATE records SET fault = 'unverified',
	fault_detail = fault_detail || ', which has signed no record in it; if the roster''s DIDs are swapped, correct it and import again'
WHERE install IN (SELECT id FROM installs WHERE as_of = 0) AND fault = 'bad-signature' AND is_callee IS NULL
	AND NOT EXISTS (SELECT 1 FROM records own WHERE own.install = records.install AND own.is_callee IS NOT NULL);
`}

// A schemaState is what a database says about itself.
type schemaState struct {
	version       int
	applicationID int
	// objects counts its tables and indexes. A new file has none.
	objects int
}

const schemaStateQuery = `
	SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema)
	FROM pragma_user_version, pragma_application_id`

func scanSchemaState(row *sql.Row) (schemaState, error) {
	var state schemaState
	err := row.Scan(&state.version, &state.applicationID, &state.objects)
	return state, err
}

// migrate brings the schema up to date. If it already is, no write lock is taken.
func (s *Store) migrate() error {
	state, err := scanSchemaState(s.db.QueryRow(schemaStateQuery))
	if err != nil {
		return err
	}
	if state.version == len(migrations) && state.applicationID == applicationID {
		return nil
	}
	return s.write(context.Background(), func(tx *sql.Tx) error {
		// Another process may have migrated while this one waited for the lock.
		state, err := scanSchemaState(tx.QueryRow(schemaStateQuery))
		if err != nil {
			return err
		}
		foreign := state.applicationID != applicationID && state.objects > 0
		if foreign || state.version < 0 {
			return errors.New("not the database of an anchorlog store")
		}
		if state.version > len(migrations) {
			return fmt.Errorf("its schema has version %d, and this release reads up to %d; upgrade anchorlog",
				state.version, len(migrations))
		}
		steps := strings.Join(migrations[state.version:], "")
		label := fmt.Sprintf("PRAGMA user_version = %d; PRAGMA application_id = %d", len(migrations), applicationID)
		_, err = tx.Exec(steps + label)
		return err
	})
}
