package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// Configure keeps the policy, unless that is nil, and adds the roster's installs to those
// that the store knows. Lines whose label is not a DID are about something else, and are
// skipped. An install stays with its party for good once it has records here in that party's name.
func (s *Store) Configure(ctx context.Context, lines []audit.RosterLine, p *policy.Policy) error {
	_, err := s.ConfigureFleets(ctx, lines, p, nil)
	return err
}

// ConfigureFleets is [Store.Configure] with the proved rosters of parties' fleets too, and is for anchorlog's own
// commands. It takes all or nothing. A fleet is one party's word, so it never overrides what the store has from
// another source, while the operator's word overrides a fleet's. The result lists the installs that were dropped for that.
func (s *Store) ConfigureFleets(
	ctx context.Context, lines []audit.RosterLine, p *policy.Policy, parties []*roster.Party,
) (dropped []anchor.ID, err error) {
	c := &configurer{Store: s}
	defer c.unlockAll()
	err = s.write(ctx, func(tx *sql.Tx) error {
		c.tx = tx
		return c.configure(ctx, lines, p, parties)
	})
	if err != nil {
		return nil, err
	}
	for _, id := range c.dropped {
		_ = os.Remove(s.packPath(id)) // nothing refers to it any more
		_ = s.removeTails(id)
		for number := 1; os.Remove(s.earlierPackPath(id, number)) == nil; {
			number++
		}
	}
	return c.dropped, nil
}

// A configurer changes whose installs are whose, in one transaction.
type configurer struct {
	*Store
	tx *sql.Tx
	// dropped are the installs that were taken from a party. Their locks are held until the transaction has ended.
	dropped []anchor.ID
	unlocks []func()
}

func (c *configurer) unlockAll() {
	for _, unlock := range c.unlocks {
		unlock()
	}
}

func (c *configurer) configure(ctx context.Context, lines []audit.RosterLine, p *policy.Policy, parties []*roster.Party) error {
	if p != nil {
		if _, err := c.tx.ExecContext(ctx, `REPLACE INTO settings VALUES ('policy', ?)`, p.Source); err != nil {
			return err
		}
	}
	// What a replaced fleet had enrolled goes first, as the lines and the other fleets may name the same installs.
	for _, party := range parties {
		if err := c.keepFleet(ctx, party, lines); err != nil {
			return err
		}
	}
	if err := c.addLines(ctx, lines); err != nil {
		return err
	}
	for _, party := range parties {
		for _, key := range party.Keys {
			if err := c.enrol(ctx, party, key); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *configurer) addLines(ctx context.Context, lines []audit.RosterLine) error {
	anyParty := false
	for _, line := range lines {
		did, isParty := roster.Line(line).Party()
		if !isParty {
			continue
		}
		anyParty = true
		enrolled, err := readEnrolment(ctx, c.tx, line.ID)
		if err != nil {
			return err
		}
		if enrolled.Party != "" && enrolled.Party != did {
			if err := c.drop(ctx, line.ID, enrolled.Party); err != nil {
				return err
			}
		}
		if err := c.correctOwner(ctx, line.ID, did); err != nil {
			return err
		}
		if err := addInstall(ctx, c.tx, line.ID, did); err != nil {
			return err
		}
	}
	if len(lines) > 0 && !anyParty {
		return errors.New(`the roster names no party; each line needs the party's DID as its label: "ID did:key:z6Mk…"`)
	}
	return nil
}

// keepFleet notes how much the store has of a party's roster, if that fleet may speak for the party.
func (c *configurer) keepFleet(ctx context.Context, party *roster.Party, lines []audit.RosterLine) error {
	var kept keptFleet
	hasFleet, err := readSetting(ctx, c.tx, fleetSetting+party.DID, &kept)
	if err != nil {
		return err
	}
	installs, err := c.installsOf(ctx, party.DID)
	if err != nil {
		return err
	}
	sameLine := hasFleet && agree(kept.Fleets, party.Fleets)
	switch {
	case sameLine && isAhead(kept.Fleets, party.Fleets):
		return fmt.Errorf("the store has a later roster of %s than this one; give the newest pack of each of its fleets, up to %s",
			party.DID, kept.Fleets[len(kept.Fleets)-1].ID)
	case !sameLine && !party.Vouched && (hasFleet || len(installs) > 0):
		return remedy.Errorf(remedy.WhoseFleet, "fleet %s claims to be that of %s, whose installs the store has from another source",
			party.NewestFleet(), party.DID)
	case !sameLine && hasFleet:
		if err := c.dropFormer(ctx, party, lines, installs); err != nil {
			return err
		}
	}
	if err := keepExcuses(ctx, c.tx, party); err != nil {
		return err
	}
	return writeSetting(ctx, c.tx, fleetSetting+party.DID, keptFleet{party.DID, party.Fleets, party.AsOf, party.Unseen})
}

// agree reports whether one line of fleets is the other, or the start of it.
func agree(a, b []roster.FleetExtent) bool {
	for i := range min(len(a), len(b)) {
		if a[i].ID != b[i].ID {
			return false
		}
	}
	return true
}

// isAhead reports whether a has a fleet or an entry that b lacks. The two lines agree.
func isAhead(a, b []roster.FleetExtent) bool {
	for i := range a {
		if i == len(b) || a[i].Entries > b[i].Entries {
			return true
		}
	}
	return false
}

func (c *configurer) installsOf(ctx context.Context, did string) ([]anchor.ID, error) {
	const query = `SELECT key FROM installs WHERE party = (SELECT id FROM parties WHERE did = ?)`
	var ids []anchor.ID
	var key string
	err := eachRow(ctx, c.tx, query, []any{did}, []any{&key}, func() error {
		id, err := anchor.ParseID(key)
		ids = append(ids, id)
		return err
	})
	return ids, err
}

// dropFormer drops those of a party's installs that its former fleet enrolled, unless its new one or the lines give them to it too.
func (c *configurer) dropFormer(ctx context.Context, party *roster.Party, lines []audit.RosterLine, installs []anchor.ID) error {
	stays := map[anchor.ID]bool{}
	for _, line := range lines {
		stays[line.ID] = line.Label == party.DID
	}
	for _, key := range party.Keys {
		stays[key.ID] = true
	}
	for _, id := range installs {
		enrolled, err := readEnrolment(ctx, c.tx, id)
		if err != nil {
			return err
		}
		if enrolled.Party == "" || stays[id] {
			continue
		}
		if err := c.drop(ctx, id, party.DID); err != nil {
			return err
		}
	}
	return nil
}

// dropInstall removes all that the store has of the install whose id is ?1.
const dropInstall = `
	DELETE FROM extensions WHERE EXISTS (SELECT 1 FROM installs WHERE key = ?1 AND lines > 0)
		AND record IN (SELECT r.id FROM installs i JOIN records r ON r.install = i.id WHERE key = ?1);
	DELETE FROM records WHERE install = (SELECT id FROM installs WHERE key = ?1);
	DELETE FROM open_notes WHERE install = (SELECT id FROM installs WHERE key = ?1);
	DELETE FROM chain_documents WHERE install = (SELECT id FROM installs WHERE key = ?1);
	DELETE FROM documents WHERE anchored_in = (SELECT id FROM installs WHERE key = ?1) AND last_fetched = 0 AND NOT supplied;
	DELETE FROM anchors WHERE install = (SELECT id FROM installs WHERE key = ?1);
	DELETE FROM settings WHERE name IN ('` + enrolmentSetting + `' || ?1, '` + gapsSetting + `' || ?1, '` + endSetting + `' || ?1);
	DELETE FROM installs WHERE key = ?1`

// drop forgets an install that was wrongly given to a party. What the party has signed is evidence, and is never dropped.
func (c *configurer) drop(ctx context.Context, id anchor.ID, party string) error {
	const query = `
		SELECT 1 FROM installs i JOIN records r ON r.install = i.id
		WHERE key = ? AND number IS NOT NULL AND (fault IS NULL OR fault = ?)`
	hasEvidence, err := anyRow(ctx, c.tx, query, id.String(), string(a2a.Unverified))
	if err != nil {
		return err
	}
	if hasEvidence {
		return fmt.Errorf("a fleet gave install %s to %s, and the store has that party's records from it; "+
			"if the fleet was wrong, import into a new store", id, party)
	}
	if err := durable.MkdirAll(filepath.Dir(c.lockPath(id)), 0o700); err != nil {
		return err
	}
	unlock, err := durable.TryLock(c.lockPath(id))
	if err != nil {
		return fmt.Errorf("install %s may be being imported; try again: %w", id, err)
	}
	c.unlocks = append(c.unlocks, unlock)
	c.dropped = append(c.dropped, id)
	_, err = c.tx.ExecContext(ctx, dropInstall, id.String())
	return err
}

// enrol binds an install to the party whose fleet enrols it, unless it is another's.
func (c *configurer) enrol(ctx context.Context, party *roster.Party, key *roster.Key) error {
	const query = `SELECT did FROM installs i JOIN parties p ON p.id = i.party WHERE key = ?`
	var owner string
	known, err := firstRow(ctx, c.tx, query, []any{key.ID.String()}, &owner)
	if err != nil {
		return err
	}
	if known && owner != party.DID {
		return remedy.Errorf(remedy.WhoseInstall, "fleet %s enrols install %s for %s, but the store has it as an install of %s",
			party.NewestFleet(), key.ID, party.DID, owner)
	}
	if !known {
		if err := addInstall(ctx, c.tx, key.ID, party.DID); err != nil {
			return err
		}
	}
	return writeSetting(ctx, c.tx, enrolmentSetting+key.ID.String(), enrolmentOf(party.DID, key))
}
