package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
)

// A payload has one file, and a row in the payloads table for each party that has handed it over.
// A prune marks all of its rows as removed, and removes the file.

// errAgedOut means that retention removed a payload.
var errAgedOut = errors.New("aged out")

// senderID returns the id under which payloads are noted that are handed to this value of the store.
func (s *Store) senderID(ctx context.Context, tx *sql.Tx) (int64, error) {
	if s.party == "" {
		return operatorID, nil
	}
	return ensureParty(ctx, tx, s.party)
}

// wanted returns the offered payloads that should be sent. It goes by what this party has handed over, so it does not tell
// who else has one. One that was pruned is wanted if it is being put back, or a new record names it. One that is redacted never is.
func (s *Store) wanted(ctx context.Context, offered offer, putBack bool) ([]string, error) {
	const unwanted = `
		SELECT 1 FROM payloads WHERE hash = ?1 AND party = ?2 AND (removed IS NULL OR NOT (wanted OR ?3))
		UNION ALL
		SELECT 1 FROM redactions WHERE hash = ?1`
	hashes := []string{}
	err := s.read(ctx, func(snap *snapshot) error {
		for hash := range offered {
			isUnwanted, err := anyRow(ctx, snap, unwanted, hash, snap.viewer, putBack)
			if err != nil {
				return err
			}
			if !isUnwanted {
				hashes = append(hashes, hash)
			}
		}
		return nil
	})
	return hashes, err
}

// put keeps payloads. It writes the files first, so that other writers do not wait for the disk. It puts
// them again within the transaction, at the cost of a read, as a prune may have removed one in between.
func (s *Store) put(ctx context.Context, files ...payloadFile) error {
	if err := s.checkRoomForPayloads(ctx, files); err != nil || len(files) == 0 {
		return err
	}
	// A sender that left between a file and its row would leave one that no quota counts, and no prune removes.
	ctx = context.WithoutCancel(ctx)
	err := putEach(ctx, files, func(ctx context.Context, file payloadFile) error {
		isRedacted, err := anyRow(ctx, s.db, isRedactedQuery, file.hash)
		if isRedacted {
			return fmt.Errorf("payload %s was %w in this store, and is not taken again", file.hash, errRedacted)
		}
		if err != nil {
			return err
		}
		return s.payloads.Put(file.hash, file.content)
	})
	if err != nil {
		return err
	}
	return s.withQuota(0).write(ctx, func(tx *sql.Tx) error { return s.insertPayloads(ctx, tx, files) })
}

const isRedactedQuery = `SELECT 1 FROM redactions WHERE hash = ?`

func (s *Store) insertPayloads(ctx context.Context, tx *sql.Tx, files []payloadFile) error {
	sender, err := s.senderID(ctx, tx)
	if err != nil {
		return err
	}
	upsert, err := tx.Prepare(`
		INSERT INTO payloads (hash, party, used, size) VALUES (?1, ?2, ?3, ?4)
		ON CONFLICT DO UPDATE SET used = iif(removed IS NULL, used, ?3), size = ?4, removed = NULL, wanted = 0`)
	if err != nil {
		return err
	}
	for _, file := range files {
		redactedMeanwhile, err := anyRow(ctx, tx, isRedactedQuery, file.hash)
		if err != nil {
			return err
		}
		if redactedMeanwhile {
			err = s.payloads.Remove(file.hash)
		} else {
			err = s.payloads.Put(file.hash, file.content)
		}
		if err != nil {
			return err
		}
		// JSON may be kept in its canonical form, which can be the longer: 1e20 becomes 21 digits.
		size := sizeOfFiles([]string{filepath.Join(string(s.payloads), file.hash[:2], file.hash)})
		if _, err := upsert.Exec(file.hash, sender, time.Now().UnixMicro(), size); err != nil {
			return err
		}
	}
	return nil
}

// Payload returns a payload that a record of the call names.
//
// Anybody can sign a record with any hash in it. So a party gets a payload only if
// the signer of such a record has handed it over, and thus had it to give.
func (s *Store) Payload(ctx context.Context, callID, hash string) ([]byte, error) {
	var removals []int64
	var redaction *Redaction
	err := s.read(ctx, func(snap *snapshot) error {
		var err error
		removals, err = snap.handovers(callID, hash)
		if err == nil && (len(removals) > 0 || snap.viewer == operatorID) {
			redaction, err = snap.redactionOf(hash)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if redaction != nil {
		return nil, fmt.Errorf("%w at %s", errRedacted, redaction.Time.Format(time.RFC3339))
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
