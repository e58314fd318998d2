package store

import (
	"bytes"
	"context"
	"fmt"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/client"
)

const unconfirmedQuery = `SELECT key FROM installs WHERE timed < lines`

// unconfirmedInstalls returns those in view with records whose times rest on a pack alone. Its courier
// could have swapped the receipts for later ones, which would clear a record that is dated after its anchor.
func (s *Store) unconfirmedInstalls(ctx context.Context) (ids []anchor.ID, err error) {
	var key string
	query, args := unconfirmedQuery, []any{}
	if s.party != "" {
		query, args = query+` AND party = (SELECT id FROM parties WHERE did = ?)`, []any{s.party}
	}
	err = each(ctx, s.db, query, args, []any{&key}, func() error {
		id, err := anchor.ParseID(key)
		ids = append(ids, id)
		return err
	})
	return ids, err
}

// confirmTimes asks the logs for the times that no import got from them, and keeps those.
// It returns a finding for each install whose times still rest on a pack.
func (s *Store) confirmTimes(ctx context.Context, opts client.Options) (findings []a2a.Finding, err error) {
	ids, err := s.unconfirmedInstalls(ctx)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		m := &importer{Store: s, ImportOptions: ImportOptions{Client: opts}, result: &Imported{Verdict: newVerdict()}}
		if err := m.confirm(ctx, id); err != nil {
			return nil, err
		}
		if m.timed >= m.lines {
			continue
		}
		findings = append(findings, a2a.Finding{
			Reason: a2a.Untimed, Party: m.result.Chain.Party, Install: id,
			Detail: fmt.Sprintf("no log has confirmed when install %s anchored record %d and those after it, "+
				"so one that is dated after its anchor may not show", id, m.timed+1),
			Cause: "The times came from a pack, and the log is away or the store's pack does not pass today's policy. Import the party's home, or a new pack.",
		})
	}
	return findings, nil
}

// confirm holds the store's own pack against the logs, as an import would have. If that pack is of no use, it changes nothing.
func (m *importer) confirm(ctx context.Context, id anchor.ID) error {
	pack := &stagedPack{path: m.packPath(id)}
	unlock, err := m.lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	found, err := m.auditPack(ctx, pack, true)
	if err != nil || len(found.faults()) > 0 || !bytes.Equal(found.digest, m.digest) {
		return ctx.Err()
	}
	err = m.holdAgainstLogs(ctx, pack, found)
	if err != nil || !found.confirmed {
		return ctx.Err()
	}
	if err := m.keepHidden(ctx, found.hidden); err != nil {
		return err
	}
	return m.keepTimes(ctx, found)
}
