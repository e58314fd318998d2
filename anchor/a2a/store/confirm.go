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
func (s *Store) unconfirmedInstalls(ctx context.Context) ([]anchor.ID, error) {
	query := unconfirmedQuery
	var args []any
	if s.party != "" {
		query += ` AND party = (SELECT id FROM parties WHERE did = ?)`
		args = append(args, s.party)
	}
	var ids []anchor.ID
	var key string
	err := eachRow(ctx, s.db, query, args, []any{&key}, func() error {
		id, err := anchor.ParseID(key)
		ids = append(ids, id)
		return err
	})
	return ids, err
}

// confirmTimes asks the logs for the times that no import got from them, and keeps those.
// It returns a finding for each install whose times still rest on a pack.
func (s *Store) confirmTimes(ctx context.Context, logs client.Options) ([]a2a.Finding, error) {
	ids, err := s.unconfirmedInstalls(ctx)
	if err != nil {
		return nil, err
	}
	var findings []a2a.Finding
	for _, id := range ids {
		imp := &importer{Store: s, opts: ImportOptions{Client: logs}, result: newImported()}
		if err := imp.confirm(ctx, id); err != nil {
			return nil, err
		}
		if imp.timed >= imp.lines {
			continue
		}
		findings = append(findings, a2a.Finding{
			Reason:  a2a.Untimed,
			Party:   imp.result.Chain.Party,
			Install: id,
			Detail: fmt.Sprintf("no log has confirmed when install %s anchored record %d and those after it, "+
				"so one that is dated after its anchor may not show", id, imp.timed+1),
			Cause: "The times came from a pack, and the log is away or the store's pack does not pass today's policy. " +
				"Import the party's home, or a new pack.",
		})
	}
	return findings, nil
}

// confirm holds the store's own pack against the logs, as an import would have. If that pack is of no
// use or the logs are away, it changes nothing. That is no error, unless the end of ctx was the cause.
func (imp *importer) confirm(ctx context.Context, id anchor.ID) error {
	unlock, err := imp.lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	// While the lock is held the kept pack cannot change, so it needs no copy.
	path, err := imp.wholePack(ctx, id)
	if err != nil {
		return ctx.Err()
	}
	pack := &stagedPack{path: path}
	if err := imp.prepareGaps(ctx, pack, nil); err != nil {
		return err
	}
	evidence, err := imp.auditOffline(ctx, pack)
	if err != nil || len(evidence.faults()) > 0 {
		return ctx.Err()
	}
	if imp.gaps != nil {
		root := evidence.root()
		evidence.digest = root[:]
	}
	if !bytes.Equal(evidence.digest, imp.digest) {
		return ctx.Err()
	}
	err = imp.holdAgainstLogs(ctx, pack, evidence)
	if err != nil || !evidence.confirmed {
		return ctx.Err()
	}
	if err := imp.keepHidden(ctx, evidence.hidden); err != nil {
		return err
	}
	return imp.keepTimes(ctx, evidence)
}
