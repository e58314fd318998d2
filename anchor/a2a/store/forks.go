package store

import (
	"context"
	"database/sql"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
)

const causeFork = "The install has anchored two chains. Export the store's, and ask the party for the other."

func isFork(f a2a.Finding) bool { return f.Reason == a2a.Reason(audit.Rewritten) }

// keepFork remembers that an install anchored two chains. It signed for both, so that stays true under a policy that lacks one of the logs.
func (s *Store) keepFork(ctx context.Context, f a2a.Finding) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `UPDATE installs SET fork = ? WHERE key = ? AND fork = ''`, f.Detail, f.Install.String())
		return err
	})
}

// keptFork returns the fork that was once proved of a chain, unless it has just been found again.
func (v *snapshot) keptFork(c a2a.Chain, found []a2a.Finding) ([]a2a.Finding, error) {
	if slices.ContainsFunc(found, func(f a2a.Finding) bool { return isFork(f) && f.Install == c.Install }) {
		return nil, nil
	}
	var detail string
	_, err := one(v.ctx, v, `SELECT fork FROM installs WHERE key = ?`, []any{c.Install.String()}, &detail)
	if err != nil || detail == "" {
		return nil, err
	}
	detail = "as was proved earlier, " + detail
	return []a2a.Finding{{Reason: a2a.Reason(audit.Rewritten), Detail: detail, Cause: causeFork, Party: c.Party, Install: c.Install}}, nil
}
