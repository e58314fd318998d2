package store

import (
	"context"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
)

// A fork is an install that has anchored two chains, in two logs. An audit has the word for it.
const (
	reasonFork = a2a.Reason(audit.Rewritten)
	causeFork  = "The install has anchored two chains. Export the store's, and ask the party for the other."
)

// keepFork remembers the first proof that an install anchored two chains.
// It signed for both, so that stays true under a policy that lacks one of the logs.
func (s *Store) keepFork(ctx context.Context, f a2a.Finding) error {
	return s.exec(ctx, `UPDATE installs SET fork = ? WHERE key = ? AND fork = ''`, f.Detail, f.Install.String())
}

// keptForks returns the forks that were once proved of the chains, but for those that have just been found again.
func (snap *snapshot) keptForks(chains []a2a.Chain, justFound []a2a.Finding) ([]a2a.Finding, error) {
	var forks []a2a.Finding
	for _, chain := range chains {
		foundAgain := slices.ContainsFunc(justFound, func(f a2a.Finding) bool {
			return f.Reason == reasonFork && f.Install == chain.Install
		})
		if foundAgain {
			continue
		}
		var detail string
		_, err := firstRow(snap.ctx, snap, `SELECT fork FROM installs WHERE key = ?`, []any{chain.Install.String()}, &detail)
		if err != nil {
			return nil, err
		}
		if detail == "" {
			continue
		}
		forks = append(forks, a2a.Finding{
			Reason:  reasonFork,
			Detail:  "as was proved earlier, " + detail,
			Cause:   causeFork,
			Party:   chain.Party,
			Install: chain.Install,
		})
	}
	return forks, nil
}
