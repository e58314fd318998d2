package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// What the store knows from fleets is JSON in the table settings, under these names.
const (
	// fleetSetting, followed by a party's DID, has a keptFleet.
	fleetSetting = "fleet "
	// enrolmentSetting, followed by an install's id, has an enrolment.
	enrolmentSetting = "enrolment "
)

// reasonDeclared says that a verdict rests on something that a party said in its fleet. An audit has the word for it.
const reasonDeclared = a2a.Reason("declared")

// A keptFleet says how much the store has of a party's roster. Its fields are those of a [roster.Party].
type keptFleet struct {
	Party  string               `json:"party"`
	Fleets []roster.FleetExtent `json:"fleets"`
	AsOf   time.Time            `json:"asOf"`
	Unseen string               `json:"unseen,omitempty"`
}

// An enrolment is what a party's fleet says of one install.
type enrolment struct {
	Party   string `json:"party"`
	Machine string `json:"machine"`
	// Chain counts the machine's chains, from 1.
	Chain    int       `json:"chain"`
	Enrolled time.Time `json:"enrolled"`
	// With is the chain's only counterparty, if it has one.
	With string    `json:"with,omitempty"`
	Loss *keptLoss `json:"loss,omitempty"`
}

// A keptLoss is a declaration that the install's records after number After are gone.
type keptLoss struct {
	After      uint64                  `json:"after"`
	Statements []roster.NamedStatement `json:"statements"`
	Declared   time.Time               `json:"declared"`
}

func enrolmentOf(party string, key *roster.Key) enrolment {
	e := enrolment{Party: party, Machine: key.Chain.Machine.Name, Chain: key.Chain.Number, Enrolled: key.Enrolled.Time, With: key.With}
	if key.Lost != nil {
		e.Loss = &keptLoss{After: key.Lost.After, Statements: key.Lost.Statements, Declared: key.Lost.Time}
	}
	return e
}

// lastRecord returns the number of the last record that is declared lost, or 0 if there is no loss.
func (l *keptLoss) lastRecord() uint64 {
	if l == nil {
		return 0
	}
	var last uint64
	for _, s := range l.Statements {
		last = max(last, s.Records)
	}
	return last
}

// excuses reports whether there are such latest statements, and the loss names each. It excuses no series that has grown since.
func (l *keptLoss) excuses(latest []*audit.Statement) bool {
	isUnnamed := func(s *audit.Statement) bool {
		return !slices.Contains(l.Statements, roster.NamedStatement{Records: s.Records, Root: s.Root})
	}
	return l != nil && len(latest) > 0 && !slices.ContainsFunc(latest, isUnnamed)
}

// readSetting decodes a setting into value, and reports whether there is one.
func readSetting(ctx context.Context, q querier, name string, value any) (bool, error) {
	var doc []byte
	found, err := firstRow(ctx, q, `SELECT value FROM settings WHERE name = ?`, []any{name}, &doc)
	if err != nil || !found {
		return false, err
	}
	if err := json.Unmarshal(doc, value); err != nil {
		return false, fmt.Errorf("the store's setting %q is damaged: %w", name, err)
	}
	return true, nil
}

func writeSetting(ctx context.Context, tx *sql.Tx, name string, value any) error {
	doc, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `REPLACE INTO settings VALUES (?, ?)`, name, doc)
	return err
}

// readEnrolment returns the zero value, whose Party is empty, for an install that no fleet has enrolled.
func readEnrolment(ctx context.Context, q querier, id anchor.ID) (enrolment, error) {
	var e enrolment
	_, err := readSetting(ctx, q, enrolmentSetting+id.String(), &e)
	return e, err
}

// keptFleets returns those of the parties in view.
func (s *Store) keptFleets(ctx context.Context) ([]keptFleet, error) {
	const query = `SELECT value FROM settings WHERE name GLOB '` + fleetSetting + `*' ORDER BY name`
	var all []keptFleet
	var doc []byte
	err := eachRow(ctx, s.db, query, nil, []any{&doc}, func() error {
		var kept keptFleet
		err := json.Unmarshal(doc, &kept)
		if !s.hides(kept.Party) {
			all = append(all, kept)
		}
		return err
	})
	return all, err
}

// FleetParties returns the DIDs of the parties whose roster the store has taken from a fleet.
func (s *Store) FleetParties(ctx context.Context, fleet anchor.ID) ([]string, error) {
	all, err := s.keptFleets(ctx)
	var dids []string
	for _, kept := range all {
		if slices.ContainsFunc(kept.Fleets, func(f roster.FleetExtent) bool { return f.ID == fleet }) {
			dids = append(dids, kept.Party)
		}
	}
	return dids, err
}

// addFleetsWord fills in what a party's fleet says of one of its chains, of which the store has so many records: the time
// until which the roster is known to be complete, whether the store lacks lost records, and whose calls the chain is for.
func (snap *snapshot) addFleetsWord(chain *a2a.Chain, key string, records uint64) error {
	var kept keptFleet
	hasFleet, err := readSetting(snap.ctx, snap, fleetSetting+chain.Party, &kept)
	if err != nil || !hasFleet {
		return err
	}
	if kept.Unseen != "" {
		kept.AsOf = anyAge
	}
	var e enrolment
	_, err = readSetting(snap.ctx, snap, enrolmentSetting+key, &e)
	chain.RosterAsOf = kept.AsOf
	chain.Lost = records < e.Loss.lastRecord()
	chain.With = e.With
	return err
}
