package cosign

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/httpclient"
	"github.com/anchorlog/anchorlog/internal/keeping"
	"github.com/anchorlog/anchorlog/log/internal/wake"
)

// A panel is the witnesses that are asked under one policy. A new policy gets a new panel.
type panel struct {
	policy   *policy.Policy
	remotes  []*remote // in the policy's order
	interval time.Duration
	surveyed atomic.Bool   // a quorum has agreed with storage
	replaced chan struct{} // closed once another panel has taken over

	// The lock of the [Witnesses] guards these.
	cancel  context.CancelFunc // nil before start
	running sync.WaitGroup
}

func newPanel(cfg Config) (*panel, error) {
	cfg.HTTP = httpclient.WithoutRedirects(keeping.First(cfg.Policy, cfg.HTTP))
	logClient, err := client.New(cfg.Policy, cfg.Policy.Logs[0], client.Options{HTTP: cfg.HTTP})
	if err != nil {
		return nil, err
	}
	p := &panel{policy: cfg.Policy, interval: cfg.Pace.Interval, replaced: make(chan struct{})}
	if cfg.Policy.IsQuorum(nil) {
		return p, nil
	}
	for _, w := range cfg.Policy.Witnesses {
		if w.URL != "" {
			p.remotes = append(p.remotes, &remote{
				Witness: w, cfg: cfg, client: logClient, budget: newBudget(cfg.Pace.budgetOf(w)), pauses: newPauses(), work: wake.NewSignal(),
			})
		}
	}
	if !cfg.Policy.IsQuorum(p.asked()) {
		return nil, errors.New("the policy's witnesses with a URL are not a quorum; add each witness's URL to its line, after the key")
	}
	least, err := cfg.Pace.leastInterval(cfg.Policy, p.asked())
	if err != nil {
		return nil, err
	}
	if 0 < p.interval && p.interval < least {
		cfg.Logger.Warn("the quorum's budgets do not allow so short a checkpoint interval; using the shortest that they do",
			"given", p.interval, "interval", least)
	}
	p.interval = max(p.interval, least)
	return p, nil
}

// start gives each witness its goroutine.
func (p *panel) start(ctx context.Context) {
	ctx, p.cancel = context.WithCancel(ctx)
	for _, w := range p.remotes {
		p.running.Go(func() { w.run(ctx) })
	}
}

// stop returns once those goroutines have ended.
func (p *panel) stop() {
	if p.cancel != nil {
		p.cancel()
	}
	p.running.Wait()
}

// inherit takes over what a stopped panel knows of the witnesses that stay. It comes before start.
func (p *panel) inherit(before *panel) {
	for _, w := range p.remotes {
		old := before.remoteOf(w.Witness)
		if old == nil {
			continue
		}
		w.budget.paidUntil = old.budget.paidUntil
		w.size = old.size
		w.cosigned.Store(old.cosigned.Load())
		w.lastSeen.Store(old.lastSeen.Load())
		w.answered.Store(old.answered.Load())
		// A new URL may be the remedy for a failure, so it is tried at once.
		if w.URL != old.URL {
			continue
		}
		w.failing.Store(old.failing.Load())
		w.missed.Store(old.missed.Load())
		w.pausedBy.Store(old.pausedBy.Load())
		w.pausedUntil = old.pausedUntil
		w.pauses = old.pauses
	}
}

// beginSurvey begins a round for a checkpoint that was published before.
func (p *panel) beginSurvey(checkpoint []byte) (*round, error) {
	checkpoint, err := WithoutCosignatures(checkpoint, p.policy.Logs[0])
	if err != nil {
		return nil, err
	}
	head, err := policy.ParseHead(checkpoint)
	if err != nil {
		return nil, err
	}
	return p.beginRound(head, checkpoint), nil
}

func (p *panel) asked() []*policy.Witness {
	var asked []*policy.Witness
	for _, w := range p.remotes {
		asked = append(asked, w.Witness)
	}
	return asked
}

// remoteOf goes by the key, since another policy may give the witness another name.
func (p *panel) remoteOf(witness *policy.Witness) *remote {
	for _, w := range p.remotes {
		if w.Key.Name() == witness.Key.Name() && w.Key.KeyHash() == witness.Key.KeyHash() {
			return w
		}
	}
	return nil
}
