package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
)

// A payload has one file, and a row in the payloads table for each party that has handed it over.
// Pruning marks a row as removed, and removes the file once every row is marked.

// prunedPerCommit bounds the time for which Prune holds up other writers.
const prunedPerCommit = 1000

// errAgedOut means that retention removed a payload.
var errAgedOut = errors.New("aged out")

// senderID returns the id under which payloads are noted that are handed to this value of the store.
func (s *Store) senderID(ctx context.Context, tx *sql.Tx) (int64, error) {
	if s.party == "" {
		return operatorID, nil
	}
	return ensureParty(ctx, tx, s.party)
}

// usedAt returns the column for a time of use. That is never in the
// future, or a sender's wrong clock would keep the payload from being pruned.
func usedAt(t time.Time) int64 { return min(t.UnixMicro(), time.Now().UnixMicro()) }

// wanted returns the offered payloads that should be sent, and notes the use of the rest. It looks only at
// what this party has handed over, so it tells nothing of anybody else's payloads. One that was aged out
// is wanted again only if it has been used since.
func (s *Store) wanted(ctx context.Context, offered offer) ([]string, error) {
	const query = `SELECT used, removed IS NOT NULL FROM payloads WHERE hash = ? AND party = ?`
	const noteUse = `UPDATE payloads SET used = ? WHERE hash = ? AND party = ?`
	hashes := []string{}
	err := s.write(ctx, func(tx *sql.Tx) error {
		sender, err := s.senderID(ctx, tx)
		if err != nil {
			return err
		}
		for hash, used := range offered {
			var knownUse int64
			var agedOut bool
			known, err := firstRow(ctx, tx, query, []any{hash, sender}, &knownUse, &agedOut)
			if err != nil {
				return err
			}
			usedSince := usedAt(used) > knownUse
			switch {
			case !known || (agedOut && usedSince):
				hashes = append(hashes, hash)
			case usedSince:
				if _, err := tx.ExecContext(ctx, noteUse, usedAt(used), hash, sender); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return hashes, err
}

// put keeps payloads. It writes the files first, so that other writers do not wait for the disk. It puts
// them again within the transaction, at the cost of a read, as Prune may have removed one in between.
func (s *Store) put(ctx context.Context, files ...payloadFile) error {
	err := putEach(ctx, files, func(_ context.Context, file payloadFile) error {
		return s.payloads.Put(file.hash, file.content)
	})
	if err != nil || len(files) == 0 {
		return err
	}
	return s.write(ctx, func(tx *sql.Tx) error {
		sender, err := s.senderID(ctx, tx)
		if err != nil {
			return err
		}
		upsert, err := tx.Prepare(`
			INSERT INTO payloads (hash, party, used, removed) VALUES (?1, ?2, ?3, NULL)
			ON CONFLICT DO UPDATE SET used = max(used, ?3), removed = NULL`)
		if err != nil {
			return err
		}
		for _, file := range files {
			if err := s.payloads.Put(file.hash, file.content); err != nil {
				return err
			}
			if _, err := upsert.Exec(file.hash, sender, usedAt(file.used)); err != nil {
				return err
			}
		}
		return nil
	})
}

// Prune removes the payloads that were last used before a time, and returns how many. Records and their times stay.
func (s *Store) Prune(ctx context.Context, before time.Time) (removed uint64, err error) {
	for more := true; more && err == nil; {
		err = s.write(ctx, func(tx *sql.Tx) error {
			hashes, err := unusedPayloads(ctx, tx, before)
			if err != nil {
				return err
			}
			more = len(hashes) == prunedPerCommit
			slices.Sort(hashes)
			for _, hash := range slices.Compact(hashes) {
				fileRemoved, err := s.ageOut(ctx, tx, hash, before)
				if err != nil {
					return err
				}
				if fileRemoved {
					removed++
				}
			}
			return nil
		})
	}
	return removed, err
}

// unusedPayloads returns the hashes in up to prunedPerCommit rows that are due to be marked. A hash may repeat.
func unusedPayloads(ctx context.Context, tx *sql.Tx, before time.Time) ([]string, error) {
	const query = `SELECT hash FROM payloads INDEXED BY payloads_used WHERE removed IS NULL AND used < ? LIMIT ?`
	var hashes []string
	var hash string
	err := eachRow(ctx, tx, query, []any{before.UnixMicro(), prunedPerCommit}, []any{&hash}, func() error {
		hashes = append(hashes, hash)
		return nil
	})
	return hashes, err
}

// ageOut marks a payload's rows that were last used before a time. It removes the file unless a party has used it since.
func (s *Store) ageOut(ctx context.Context, tx *sql.Tx, hash string, before time.Time) (fileRemoved bool, err error) {
	const update = `UPDATE payloads SET removed = ? WHERE hash = ? AND removed IS NULL AND used < ?`
	if _, err := tx.ExecContext(ctx, update, time.Now().UnixMicro(), hash, before.UnixMicro()); err != nil {
		return false, err
	}
	needed, err := anyRow(ctx, tx, `SELECT 1 FROM payloads WHERE hash = ? AND removed IS NULL`, hash)
	if err != nil || needed {
		return false, err
	}
	// A crash after this leaves a row without its file, which the next Prune completes.
	if err := s.payloads.Remove(hash); err != nil {
		return false, err
	}
	return true, nil
}

// Payload returns a payload that a record of the call names.
//
// Anybody can sign a record with any hash in it. So a party gets a payload only if
// the signer of such a record has handed it over, and thus had it to give.
func (s *Store) Payload(ctx context.Context, callID, hash string) ([]byte, error) {
	var removals []int64
	err := s.read(ctx, func(snap *snapshot) error {
		var err error
		removals, err = snap.handovers(callID, hash)
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(removals) == 0 {
		return nil, fmt.Errorf("payload %.64s of call %.256q: %w", hash, callID, ErrNotFound)
	}
	stillKept := slices.Contains(removals, 0)
	if !stillKept {
		removedAt := fromMicros(removals[len(removals)-1])
		return nil, fmt.Errorf("%w at %s", errAgedOut, removedAt.Format(time.RFC3339))
	}
	payload, err := s.payloads.Get(hash)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("payload %s: %w, though it was handed over", hash, ErrNotFound)
	}
	return payload, err
}

// handovers finds the rows that entitle the viewer to a call's payload. For each it
// returns the time at which it was aged out, or 0 if it has not been.
func (snap *snapshot) handovers(callID, hash string) ([]int64, error) {
	// The operator may use anybody's row, and a party only that of the record's signer.
	const query = `
		SELECT coalesce(removed, 0) FROM payloads
		WHERE hash = ?1 AND (?2 = 0 OR party = (SELECT id FROM parties WHERE did = ?3))`
	entries, err := snap.entries(callID)
	if err != nil {
		return nil, err
	}
	var removals []int64
	for _, e := range entries {
		if !e.Counts() || !namesPayload(e.Record, hash) {
			continue
		}
		var removedAt int64
		err := eachRow(snap.ctx, snap, query, []any{hash, snap.viewer, e.Party}, []any{&removedAt}, func() error {
			removals = append(removals, removedAt)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return removals, nil
}

// namesPayload reports whether a record has the hash as that of its input, output, pact or attestation.
func namesPayload(r *a2a.Record, hash string) bool {
	return hash != "" && slices.ContainsFunc(partKinds, func(kind partKind) bool { return kind.hashIn(r) == hash })
}
