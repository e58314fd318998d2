package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/internal/mask"
	"github.com/anchorlog/anchorlog/anchor/durable"
)

// A redaction removes a payload's file, and leaves a row that says so and keeps the payload out. If only some
// values go, the remainder is a file in a folder of its own, where nothing takes it for what was signed.
// It is not in the database, whose free pages would keep what a later redaction removes.

const remaindersFolder = "redacted"

// errRedacted is also errAgedOut, which is the nearest that a released client knows.
var errRedacted error = &rewordedError{errAgedOut, "redacted"}

// A Redaction is the operator's note that a payload, or some of it, was removed on purpose.
type Redaction struct {
	Hash   string    `json:"hash"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
	// Pointers are the RFC 6901 pointers to the values that went. Without any, all of it went.
	Pointers []string `json:"pointers,omitempty"`
}

// RedactOptions say what to take out of a call.
type RedactOptions struct {
	// Part is input, output, pact or attestation. If the call's records differ in it, each version is redacted.
	Part string
	// Pointers choose values in JSON. Each has to find one. Without any, the whole payload goes.
	Pointers []string
	Reason   string
}

// A Redacted is a redaction that was just made.
type Redacted struct {
	Redaction
	// OtherCalls counts those that have the same payload, and so lose it too.
	OtherCalls uint64 `json:"otherCalls"`
}

// Redact removes a payload or some values in it, whoever handed it over. The records and their hashes stay.
// It changes nothing if a hold covers the payload.
func (s *Store) Redact(ctx context.Context, callID string, opts RedactOptions) ([]Redacted, error) {
	if err := checkReason(opts.Reason); err != nil {
		return nil, err
	}
	hashes, err := s.hashesOfPart(ctx, callID, opts.Part)
	if err != nil {
		return nil, err
	}
	var done []Redacted
	for _, hash := range hashes {
		others, err := s.pairSharers(ctx, callID, hash)
		if err != nil {
			return nil, err
		}
		done = append(done, Redacted{Redaction{Hash: hash, Time: fromMicros(time.Now().UnixMicro()), Reason: opts.Reason}, others})
	}
	err = s.write(ctx, func(tx *sql.Tx) error {
		snap := &snapshot{ctx: ctx, tx: tx, prepared: map[string]*sql.Stmt{}}
		if err := snap.refuseHeld(hashes); err != nil {
			return err
		}
		remainders, err := s.remaindersOf(snap, done, opts.Pointers)
		if err != nil {
			return err
		}
		for i := range done {
			if err := s.keepRedaction(tx, done[i].Redaction, remainders[i]); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	// The originals go last, so that a crash never leaves one gone without a word. The same command then completes it.
	for _, hash := range hashes {
		if err := s.payloads.Remove(hash); err != nil {
			return nil, err
		}
	}
	return done, nil
}

// hashesOfPart returns those that any record of a call has for a part.
func (s *Store) hashesOfPart(ctx context.Context, callID, part string) ([]string, error) {
	kind := slices.IndexFunc(partKinds, func(kind partKind) bool { return kind.name == part })
	if kind < 0 {
		return nil, fmt.Errorf("%.80q is not a payload of a call: those are input, output, pact and attestation", part)
	}
	var hashes []string
	err := s.read(ctx, func(snap *snapshot) error {
		return snap.eachRecord(`SELECT body FROM records WHERE call_id = ? AND body IS NOT NULL`, callID, func(r *a2a.Record) {
			hash := partKinds[kind].hashIn(r)
			if hash != "" && hash != emptyHash && !slices.Contains(hashes, hash) {
				hashes = append(hashes, hash)
			}
		})
	})
	if err == nil && len(hashes) == 0 {
		return nil, fmt.Errorf("the %s of call %.256q: %w among the records that have been imported, or it is empty", part, callID, ErrNotFound)
	}
	return hashes, err
}

// pairSharers counts the other calls that have a payload. It pairs each call whose output
// that is, so that the store remembers what the payload shows about a response that was cut.
func (s *Store) pairSharers(ctx context.Context, callID, hash string) (others uint64, err error) {
	err = s.read(ctx, func(snap *snapshot) error {
		isOutputOf := map[string]bool{}
		err := snap.eachRecord(`SELECT body FROM records WHERE instr(body, ?)`, hash, func(r *a2a.Record) {
			if namesPayload(r, hash) {
				isOutputOf[r.CallID] = isOutputOf[r.CallID] || r.OutputHash == hash
			}
		})
		if err != nil {
			return err
		}
		for sharer, isOutput := range isOutputOf {
			if sharer != callID {
				others++
			}
			if !isOutput {
				continue
			}
			entries, err := snap.entries(sharer)
			if err != nil {
				return err
			}
			snap.pairOne(entries, nil, a2a.Rules{})
		}
		return nil
	})
	return others, err
}

func (snap *snapshot) refuseHeld(hashes []string) error {
	isHeld := false
	err := snap.eachHeldPayload(func(hash string) { isHeld = isHeld || slices.Contains(hashes, hash) })
	if err == nil && isHeld {
		return errors.New("a hold covers that payload, so nothing was redacted; lift the hold first")
	}
	return err
}

// remaindersOf returns what the pointers leave of each payload, and adds those that find a value to its redaction.
// A payload that was redacted before loses more. One that the store lacks has no remainder, and is kept out whole.
func (s *Store) remaindersOf(snap *snapshot, redactions []Redacted, pointers []string) ([][]byte, error) {
	remainders := make([][]byte, len(redactions))
	if len(pointers) == 0 {
		return remainders, nil
	}
	var found []string
	for i := range redactions {
		redaction := &redactions[i].Redaction
		earlier, err := snap.redactionOf(redaction.Hash)
		if err != nil {
			return nil, err
		}
		content, err := s.payloads.Get(redaction.Hash)
		if earlier != nil {
			content, err = s.readRemainder(redaction.Hash)
		}
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		remainders[i], redaction.Pointers, err = mask.Values(content, pointers)
		if err != nil {
			return nil, fmt.Errorf("payload %s: %w; nothing was redacted", redaction.Hash, err)
		}
		found = append(found, redaction.Pointers...)
		if earlier != nil {
			redaction.Pointers = slices.Concat(earlier.Pointers, redaction.Pointers)
			slices.Sort(redaction.Pointers)
			redaction.Pointers = slices.Compact(redaction.Pointers)
		}
		// In this version the secret may be anywhere, so none of it is kept.
		if len(redaction.Pointers) == 0 {
			remainders[i] = nil
		}
	}
	for _, pointer := range pointers {
		if !slices.Contains(found, pointer) {
			return nil, fmt.Errorf("the store has no value at %.200q in that payload, so nothing was redacted", pointer)
		}
	}
	return remainders, nil
}

func (s *Store) keepRedaction(tx *sql.Tx, r Redaction, remainder []byte) error {
	pointers, _ := json.Marshal(r.Pointers)
	const upsert = `REPLACE INTO redactions (hash, time, reason, pointers) VALUES (?, ?, ?, ?)`
	if _, err := tx.Exec(upsert, r.Hash, r.Time.UnixMicro(), r.Reason, string(pointers)); err != nil {
		return err
	}
	if _, err := tx.Exec(`UPDATE payloads SET size = 0 WHERE hash = ?`, r.Hash); err != nil {
		return err
	}
	if remainder == nil {
		return s.removeRemainder(r.Hash)
	}
	if err := durable.MkdirAll(filepath.Dir(s.remainderPath(r.Hash)), 0o700); err != nil {
		return err
	}
	return durable.WriteFile(s.remainderPath(r.Hash), remainder, 0o600)
}

// Unredact lets the payloads of a call's part in again, with the next import of a home that has them. It returns their hashes.
func (s *Store) Unredact(ctx context.Context, callID, part string) ([]string, error) {
	hashes, err := s.hashesOfPart(ctx, callID, part)
	if err != nil {
		return nil, err
	}
	var undone []string
	err = s.write(ctx, func(tx *sql.Tx) error {
		for _, hash := range hashes {
			wasRedacted, err := anyRow(ctx, tx, `DELETE FROM redactions WHERE hash = ? RETURNING 1`, hash)
			if err != nil {
				return err
			}
			if !wasRedacted {
				continue
			}
			undone = append(undone, hash)
			_, err = tx.Exec(`DELETE FROM payloads WHERE hash = ?`, hash)
			if err := errors.Join(err, s.removeRemainder(hash)); err != nil {
				return err
			}
		}
		if len(undone) == 0 {
			return fmt.Errorf("a redaction of the %s of call %.256q: %w", part, callID, ErrNotFound)
		}
		return nil
	})
	return undone, err
}

// redactionOf returns nil if the payload is not redacted.
func (snap *snapshot) redactionOf(hash string) (*Redaction, error) {
	r := &Redaction{Hash: hash}
	var micros int64
	var pointers []byte
	const query = `SELECT time, reason, pointers FROM redactions WHERE hash = ?`
	found, err := firstRow(snap.ctx, snap, query, []any{hash}, &micros, &r.Reason, &pointers)
	if err != nil || !found {
		return nil, err
	}
	r.Time = fromMicros(micros)
	return r, json.Unmarshal(pointers, &r.Pointers)
}

// redactionsOf returns those of a call's payloads. As with a payload itself, a
// party is told only if the signer of a record that names it has handed it over.
func (snap *snapshot) redactionsOf(callID string, entries []a2a.Entry) ([]Redaction, error) {
	var hashes []string
	for _, e := range entries {
		if e.Record != nil {
			eachPayloadOf(e.Record, func(hash string) { hashes = append(hashes, hash) })
		}
	}
	slices.Sort(hashes)
	var redactions []Redaction
	for _, hash := range slices.Compact(hashes) {
		redaction, err := snap.redactionOf(hash)
		if err != nil {
			return nil, err
		}
		if redaction == nil {
			continue
		}
		handovers, err := snap.handovers(callID, hash)
		if err != nil {
			return nil, err
		}
		if snap.viewer == operatorID || len(handovers) > 0 {
			redactions = append(redactions, *redaction)
		}
	}
	return redactions, nil
}

// Remainder returns what a redaction left of a call's payload, to whoever may read that. Nothing vouches for it.
func (s *Store) Remainder(ctx context.Context, callID, hash string) ([]byte, error) {
	notFound := fmt.Errorf("a remainder of payload %.64s: %w", hash, ErrNotFound)
	// Only the hash of a redaction passes this, so no other text becomes a path.
	_, err := s.Payload(ctx, callID, hash)
	if err == nil {
		return nil, notFound
	}
	if !errors.Is(err, errRedacted) {
		return nil, err
	}
	remainder, err := s.readRemainder(hash)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, notFound
	}
	return remainder, err
}

func (s *Store) remainderPath(hash string) string {
	return filepath.Join(s.dir, remaindersFolder, hash)
}

func (s *Store) readRemainder(hash string) ([]byte, error) {
	return durable.ReadFile(s.remainderPath(hash), maxRemainderSize)
}

// maxRemainderSize allows for marks that are longer than the values that they replace.
const maxRemainderSize = 2 * a2a.MaxPayloadSize

func (s *Store) removeRemainder(hash string) error {
	err := os.Remove(s.remainderPath(hash))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
