package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
)

const (
	// maxLearned bounds the answers that one reading holds until it ends. The next reading keeps more.
	maxLearned = 100_000
	// keepPrefixesTimeout is how long a reading waits for other writers, to keep what it has learned.
	keepPrefixesTimeout = 2 * time.Second
)

// A prefix is the question whether the first size bytes of the payload whole have the hash start.
type prefix struct {
	whole string
	size  int64
	start string
}

func (ev *snapshotEvidence) StartsWith(whole *a2a.Record, size int64, hash string) (yes, known bool) {
	// Anybody can sign a record with a stranger's hash, and could then guess that payload a byte at a time.
	// So a party gets an answer only if the record's signer has handed the payload over.
	const handedOver = `SELECT 1 FROM payloads WHERE hash = ?1 AND (?2 = 0 OR party = (SELECT id FROM parties WHERE did = ?3))`
	const remembered = `SELECT holds FROM prefixes WHERE whole = ? AND size = ? AND start = ?`
	snap := ev.snap
	mayAsk, err := anyRow(snap.ctx, snap, handedOver, whole.OutputHash, snap.viewer, whole.Signer())
	if !ev.ok(err) || !mayAsk {
		return false, false
	}
	question := prefix{whole.OutputHash, size, hash}
	yes, known = ev.learned[question]
	if known {
		return yes, true
	}
	known, err = firstRow(snap.ctx, snap, remembered, []any{question.whole, size, hash}, &yes)
	if !ev.ok(err) || known {
		return yes, known
	}
	payload, err := ev.payloads.Get(question.whole)
	if err != nil {
		return false, false
	}
	yes, known = question.answer(payload)
	if known && len(ev.learned) < maxLearned {
		ev.learned[question] = yes
	}
	return yes, known
}

func (p prefix) answer(whole []byte) (yes, known bool) {
	if p.size >= 0 && p.size <= int64(len(whole)) {
		start := whole[:p.size]
		// A start that happens to be JSON may have been hashed in its canonical form.
		canonicalHash, _ := a2a.HashPayload(start)
		if p.start == canonicalHash || p.start == fmt.Sprintf("%x", sha256.Sum256(start)) {
			return true, true
		}
	}
	// JSON is kept in its canonical form, so the bytes that were sent may have started otherwise.
	return false, !json.Valid(whole)
}

// keepPrefixes remembers answers, so that they outlast the payloads. If it cannot, a later reading works them out again.
func (s *Store) keepPrefixes(ctx context.Context, learned map[prefix]bool) {
	if len(learned) == 0 {
		return
	}
	const insert = `INSERT OR IGNORE INTO prefixes (whole, size, start, holds) VALUES (?, ?, ?, ?)`
	waiting, cancel := context.WithTimeout(ctx, keepPrefixesTimeout+time.Duration(len(learned))*time.Millisecond)
	defer cancel()
	_ = s.write(waiting, func(tx *sql.Tx) error {
		for p, holds := range learned {
			_, err := tx.Exec(insert, p.whole, p.size, p.start, holds)
			if err != nil {
				return err
			}
		}
		return nil
	})
}
