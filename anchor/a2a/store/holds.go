package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
)

// maxReasonSize bounds the reason for a hold or a redaction, in bytes.
const maxReasonSize = 1000

// A Hold keeps payloads from being pruned or redacted. With neither a call nor a party, it covers the whole store.
type Hold struct {
	Number int64 `json:"number"`
	// CallID covers that call and the rest of its tree. Party covers all of that party's calls, and those still to come.
	CallID string    `json:"callId,omitempty"`
	Party  string    `json:"party,omitempty"`
	Reason string    `json:"reason"`
	Placed time.Time `json:"placed"`
	Lifted time.Time `json:"lifted,omitzero"`
}

func checkReason(reason string) error {
	if strings.TrimSpace(reason) == "" || len(reason) > maxReasonSize {
		return fmt.Errorf("a reason of 1 to %d bytes is needed", maxReasonSize)
	}
	return nil
}

// PlaceHold returns the hold with its number and time. It refuses a call or a party that
// the store does not know, since a mistyped one would seem to protect what it does not.
func (s *Store) PlaceHold(ctx context.Context, hold Hold) (Hold, error) {
	if hold.CallID != "" && hold.Party != "" {
		return Hold{}, errors.New("a hold is for a call or for a party, and not for both")
	}
	if err := checkReason(hold.Reason); err != nil {
		return Hold{}, err
	}
	hold.Placed = fromMicros(time.Now().UnixMicro())
	hold.Lifted = time.Time{}
	err := s.write(ctx, func(tx *sql.Tx) error {
		const exists = `
			SELECT 1 WHERE ?1 || ?2 = '' OR EXISTS (SELECT 1 FROM parties WHERE did = ?2)
				OR (?1 <> '' AND EXISTS (SELECT 1 FROM records WHERE call_id = ?1))`
		known, err := anyRow(ctx, tx, exists, hold.CallID, hold.Party)
		if err != nil {
			return err
		}
		if !known {
			return fmt.Errorf("%.512q: %w in the store, so no hold was placed", cmp.Or(hold.CallID, hold.Party), ErrNotFound)
		}
		const insert = `INSERT INTO holds (call_id, party, reason, placed) VALUES (?, ?, ?, ?) RETURNING id`
		return tx.QueryRowContext(ctx, insert, hold.CallID, hold.Party, hold.Reason, hold.Placed.UnixMicro()).Scan(&hold.Number)
	})
	return hold, err
}

// LiftHold ends a hold, which stays on the list.
func (s *Store) LiftHold(ctx context.Context, number int64) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		const update = `UPDATE holds SET lifted = ? WHERE id = ? AND lifted = 0 RETURNING 1`
		lifted, err := anyRow(ctx, tx, update, time.Now().UnixMicro(), number)
		if err == nil && !lifted {
			return fmt.Errorf("hold %d: %w among those in force", number, ErrNotFound)
		}
		return err
	})
}

// Holds lists every hold that was ever placed, oldest first.
func (s *Store) Holds(ctx context.Context) ([]Hold, error) { return readHolds(ctx, s.db) }

const holdsQuery = `SELECT id, call_id, party, reason, placed, lifted FROM holds ORDER BY id`

func readHolds(ctx context.Context, q querier) ([]Hold, error) {
	holds := []Hold{}
	var hold Hold
	var placed, lifted int64
	err := eachRow(ctx, q, holdsQuery, nil, []any{&hold.Number, &hold.CallID, &hold.Party, &hold.Reason, &placed, &lifted}, func() error {
		hold.Placed, hold.Lifted = fromMicros(placed), fromMicros(lifted)
		holds = append(holds, hold)
		return nil
	})
	return holds, err
}

// eachHeldPayload visits the hashes that the holds in force cover, some more than once.
func (snap *snapshot) eachHeldPayload(visit func(hash string)) error {
	holds, err := readHolds(snap.ctx, snap)
	if err != nil {
		return err
	}
	for _, hold := range holds {
		switch {
		case !hold.Lifted.IsZero():
		case hold.CallID != "":
			err = snap.eachPayloadOfTrees([]string{hold.CallID}, visit)
		case hold.Party != "":
			err = snap.eachPayloadOfParty(hold.Party, visit)
		default:
			err = snap.eachHash(`SELECT hash FROM payloads`, nil, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (snap *snapshot) eachHash(query string, args []any, visit func(hash string)) error {
	var hash string
	return eachRow(snap.ctx, snap, query, args, []any{&hash}, func() error {
		visit(hash)
		return nil
	})
}

// eachPayloadOfParty visits those of a party's calls, and those that it handed over for calls that are not imported yet.
func (snap *snapshot) eachPayloadOfParty(did string, visit func(hash string)) error {
	party, err := snap.partyID(did)
	if err != nil {
		return err
	}
	if err := snap.eachHash(`SELECT hash FROM payloads WHERE party = ?`, []any{party}, visit); err != nil {
		return err
	}
	return snap.eachRecord(`SELECT body FROM records WHERE caller = ?1 OR callee = ?1`, party, func(r *a2a.Record) {
		eachPayloadOf(r, visit)
	})
}

// eachPayloadOfTrees visits the hashes in the records of some calls, and of all calls that parents link to them.
// A dispute about one call is settled by following its values up and down a delegation.
func (snap *snapshot) eachPayloadOfTrees(callIDs []string, visit func(hash string)) error {
	const callAndChildren = `
		SELECT body FROM records INDEXED BY records_call WHERE call_id = ?1 AND body IS NOT NULL
		UNION ALL
		SELECT body FROM records INDEXED BY records_parent WHERE parent = ?1`
	seen := map[string]bool{"": true}
	var waiting []string
	add := func(callID string) {
		if !seen[callID] {
			seen[callID] = true
			waiting = append(waiting, callID)
		}
	}
	for _, callID := range callIDs {
		add(callID)
	}
	for len(waiting) > 0 {
		callID := waiting[0]
		waiting = waiting[1:]
		err := snap.eachRecord(callAndChildren, callID, func(r *a2a.Record) {
			add(r.CallID)
			add(r.ParentCallID)
			eachPayloadOf(r, visit)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// eachRecord visits the records whose bodies a query selects. It is for the operator: it enforces no party's view.
func (snap *snapshot) eachRecord(query string, arg any, visit func(*a2a.Record)) error {
	var body []byte
	return eachRow(snap.ctx, snap, query, []any{arg}, []any{&body}, func() error {
		r, err := a2a.Parse(body)
		if err == nil {
			visit(r)
		}
		return err
	})
}

func eachPayloadOf(r *a2a.Record, visit func(hash string)) {
	for _, kind := range partKinds {
		hash := kind.hashIn(r)
		if hash != "" {
			visit(hash)
		}
	}
}
