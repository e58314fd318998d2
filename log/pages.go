package log

import (
	"context"
	_ "embed"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/log/internal/cosign"
	"github.com/anchorlog/anchorlog/log/internal/pages"
)

// verifierPage is embedded here because a package can embed only what is below it.
//
//go:embed verifier/verify.html
var verifierPage []byte

func (l *Log) newPages() *pages.Pages {
	p := l.policies.Load()
	return pages.New(l.life, pages.Config{
		Source:     pageSource{l},
		Policy:     p.given,
		OwnPolicy:  p.own,
		NeedsToken: l.cfg.Admit != nil,
		IsArchive:  l.guard == nil,
		Verifier:   verifierPage,
		Tiles:      l.tree.Tiles,
		Derived:    l.derived,
		Reading:    l.gates.reading,
		Logger:     l.cfg.Logger,
		Complaints: &l.complaints,
	})
}

// pageSource implements [pages.Source], whose methods are no part of a Log's own.
type pageSource struct{ log *Log }

func (p pageSource) Ready() error { return p.log.Ready() }

func (p pageSource) Totals() pages.Totals {
	now := p.log.state.status()
	return pages.Totals{Latest: now.checkpoint, Leaves: now.leaves, Installs: now.installs, HasQuorum: now.hasQuorum}
}

func (p pageSource) Retired() bool { return p.log.Retired() }

func (p pageSource) Latest(id anchor.ID) *registry.Latest {
	latest, _ := p.log.state.latestOf(id)
	return latest
}

func (p pageSource) Install(ctx context.Context, id anchor.ID) (*registry.Latest, *policy.Checkpoint, error) {
	return p.log.viewInstall(ctx, id)
}

func (p pageSource) Witness(w *policy.Witness) cosign.Status { return p.log.witnesses.Status(w) }
