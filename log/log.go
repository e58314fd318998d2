package log

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log/internal/complaint"
	"github.com/anchorlog/anchorlog/log/internal/cosign"
	"github.com/anchorlog/anchorlog/log/internal/derived"
	"github.com/anchorlog/anchorlog/log/internal/guard"
	"github.com/anchorlog/anchorlog/log/internal/limit"
	"github.com/anchorlog/anchorlog/log/internal/logdir"
	"github.com/anchorlog/anchorlog/log/internal/notary"
	"github.com/anchorlog/anchorlog/log/internal/pages"
	"github.com/anchorlog/anchorlog/log/internal/storage"
	"github.com/anchorlog/anchorlog/log/internal/wake"
)

// Config is what a log needs to run. Only Signer and Policy are required.
type Config struct {
	// Signer holds the log's Ed25519 key, which Policy must list.
	Signer note.Signer
	// Policy names the witnesses, with their URLs, and the quorum. Of a history, today's do. [Log.SetPolicy] replaces it.
	Policy *policy.Policy

	// Admit, if set, judges the bearer token that comes with a first statement.
	Admit func(token string) bool
	// TokenLabel, if set, says whose an admitted token is. Logger gets that label with the id of each new install.
	TokenLabel func(token string) string
	// StatementsPerMinute limits each install, and InstallsPerHour limits the
	// first statements of each token or, without Admit, each source address.
	// A whole period's allowance may be used at once. Zero is no limit.
	StatementsPerMinute int
	InstallsPerHour     int
	// TrustedProxies are the peers whose X-Forwarded-For header is believed.
	TrustedProxies []netip.Prefix

	// CheckpointInterval is the least time between two checkpoints, and at most five seconds.
	// With zero, the log publishes as often as its storage and a quorum's budgets allow.
	CheckpointInterval time.Duration
	// WitnessBudget is how many requests to cosign, retries included, this front end may send
	// each witness in a day. WitnessBudgets has exceptions, by the names in Policy. Zero is no limit.
	WitnessBudget  int
	WitnessBudgets map[string]int

	// TSA, unless empty, is the URL of an RFC 3161 authority that is to stamp checkpoints.
	// TSAInterval is the least time between two stamps: at most an hour, and five minutes if it is zero.
	TSA         string
	TSAInterval time.Duration

	// HTTP reaches the witnesses and the authority.
	HTTP    *http.Client
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// A Log is one front end of a log. Serve it over HTTP, and call Run.
type Log struct {
	// Open sets every field, and only Close changes one afterwards. Whatever
	// changes as the log runs is in state, or in a part that has its own lock.
	dir      string // the log's folder
	cfg      Config // with a Logger
	settings Settings
	state    *state

	// policies takes the place of cfg.Policy. SetPolicy replaces it, and holds changingPolicy meanwhile.
	policies       atomic.Pointer[policies]
	changingPolicy sync.Mutex

	// The parts, which the handlers, the sequencer and the follower share.
	driver    storage.Driver
	tree      *storage.Tree
	guard     *guard.Guard
	witnesses *cosign.Witnesses
	derived   *derived.Files
	stamper   *notary.Stamper // nil without an authority

	// Only the follower receives from these.
	publishing wake.Signal // a checkpoint is about to appear
	readWanted wake.Signal // a handler waits for the next read

	// These belong to the handlers.
	routes     http.Handler
	pages      *pages.Pages
	gates      gates
	verifiers  verifiers
	metrics    *metrics
	complaints complaint.Throttle // of failed requests

	// life ends when the log stops, with the reason as its cause if it failed.
	life    context.Context
	stop    context.CancelCauseFunc
	cleanup []func() // for Close to run, from the last to the first
}

// Open loads the log that Init made in dir, and locks the folder. It never
// creates a log, and signs nothing.
func Open(dir string, cfg Config) (*Log, error) {
	if cfg.Logger == nil {
		cfg.Logger = slog.Default()
	}
	settings, err := ReadSettings(dir)
	if err != nil {
		return nil, err
	}
	first, err := newPolicies(cfg.Policy, cfg.Signer, settings)
	if err != nil {
		return nil, err
	}
	unlock, err := logdir.Lock(dir)
	if err != nil {
		return nil, err
	}
	life, stop := context.WithCancelCause(context.Background())
	l := &Log{
		dir:        dir,
		cfg:        cfg,
		settings:   settings,
		state:      newState(life, cfg.Logger, limit.NewRates(cfg.StatementsPerMinute, cfg.InstallsPerHour)),
		publishing: wake.NewSignal(),
		readWanted: wake.NewSignal(),
		gates:      newGates(),
		life:       life,
		stop:       stop,
		cleanup:    []func(){unlock},
	}
	l.policies.Store(first)
	if err := l.load(dir); err != nil {
		_ = l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Log) origin() string { return l.policies.Load().own.Logs[0].Origin }

// load sets up the parts of a log whose folder is locked, and checks its storage.
func (l *Log) load(dir string) error {
	if err := l.startTessera(dir); err != nil {
		return err
	}
	derivedDir := filepath.Join(dir, logdir.DerivedDir)
	files, snapshot, err := derived.Open(derivedDir, l.origin(), l.cfg.Logger)
	if err != nil {
		return err
	}
	l.cleanup = append(l.cleanup, files.Close)
	l.derived = files
	l.state.resume(snapshot, files)

	if err := l.guard.CheckStorage(l.life, derivedDir); err != nil {
		return err
	}
	if err := l.driver.CheckAppendable(); err != nil {
		return err
	}
	if _, err := l.askRetired(l.life); err != nil {
		return err
	}

	if err := l.loadStamps(); err != nil {
		return err
	}
	return l.prepareRoutes()
}

// prepareRoutes makes what answers requests, once the state is loaded.
func (l *Log) prepareRoutes() (err error) {
	l.metrics, err = newMetrics(l.cfg.Metrics, l.state, l.witnesses)
	if err != nil {
		return err
	}
	l.verifiers = startVerifiers(l.life)
	l.pages = l.newPages()
	l.routes = l.newRoutes()
	return nil
}

// startTessera joins storage, the witnesses and the guard. The guard keeps Tessera from signing until Run opens it.
func (l *Log) startTessera(dir string) error {
	// The settings are read again because the log may have been moved before the lock was taken.
	settings, err := logdir.ReadSettings(dir)
	if err != nil {
		return err
	}
	l.driver = driverFor(dir, settings)
	l.tree = storage.NewTree(l.driver)
	l.witnesses, err = cosign.New(cosign.Config{
		Policy:     l.policies.Load().own,
		Tree:       l.tree,
		HTTP:       l.cfg.HTTP,
		Logger:     l.cfg.Logger,
		Pace:       cosign.Pace{Interval: l.cfg.CheckpointInterval, Budget: l.cfg.WitnessBudget, Budgets: l.cfg.WitnessBudgets},
		StopIfLost: l.stopIfLost,
		Publishing: l.publishing,
	})
	if err != nil {
		return err
	}
	l.guard = guard.New(l.life, guard.Config{
		Signer:     l.cfg.Signer,
		OpenStored: l.openStored,
		Tree:       l.tree,
		Peers:      l.driver,
		Witnesses:  l.witnesses,
		FrontEnd:   l.state,
		StopIfLost: l.stopIfLost,
	})
	// Tessera runs until Close. If it ended with life, the sequencer could wait for ever on a batch under way.
	ctx, cancel := context.WithCancel(context.Background())
	l.cleanup = append(l.cleanup, cancel)
	return l.tree.Start(ctx, l.guard, l.witnesses.Handover())
}

// Run does the log's work until ctx ends, and then finishes the writes under way
// and saves a snapshot. It returns an error if the log must not carry on; one
// that wraps [ErrLostHistory] says that going on would sign a fork.
func (l *Log) Run(ctx context.Context) error {
	forgetCtx := context.AfterFunc(ctx, func() {
		l.drain()
		l.stop(nil)
	})
	defer forgetCtx()

	var workers sync.WaitGroup
	workers.Go(func() { l.witnesses.Run(l.life) })
	if err := l.start(l.life); err != nil {
		l.stop(err)
	} else {
		workers.Go(func() { l.sequence(l.life) })
		workers.Go(func() { l.watchStorage(l.life) })
		if l.stamper != nil {
			workers.Go(func() { l.stamper.Run(l.life) })
		}
		workers.Go(func() { l.watchRetirement(l.life) })
		l.follow(l.life)
	}
	workers.Wait()
	l.guard.Close()
	l.derived.Wait()

	if err := context.Cause(l.life); !errors.Is(err, context.Canceled) {
		return err
	}
	l.derived.Save(l.state.commitLast())
	return nil
}

// start catches up, makes sure that no witness knows of leaves that storage lacks, and opens the log.
func (l *Log) start(ctx context.Context) error {
	if _, err := l.readCheckpoint(ctx); err != nil {
		return err
	}
	if err := l.guard.Open(ctx); err != nil {
		return err
	}
	if err := l.awaitRestoredLeaves(ctx); err != nil {
		return err
	}
	l.state.open(l.origin())
	return nil
}

// drain stops intake, and gives the writes under way time to get their receipts.
func (l *Log) drain() {
	ctx, cancel := context.WithTimeout(l.life, waitTimeout)
	defer cancel()
	for _, w := range l.state.stopIntake() {
		if l.state.await(ctx, w.done) != nil {
			return
		}
	}
}

// stopIfLost stops the log if err says that it has lost history. Any other failure is worth another try.
func (l *Log) stopIfLost(err error) {
	if errors.Is(err, ErrLostHistory) {
		l.stop(err)
	}
}

// Ready returns nil if the log can answer statements and lookups now, and otherwise says why not.
// A retired log is ready if it can answer lookups.
func (l *Log) Ready() error { return l.state.ready() }

// ServeHTTP serves the log's routes.
func (l *Log) ServeHTTP(w http.ResponseWriter, r *http.Request) { l.routes.ServeHTTP(w, r) }

// Close releases the log's folder. Call it after Run has returned.
func (l *Log) Close() error {
	l.stop(nil)
	for _, release := range slices.Backward(l.cleanup) {
		release()
	}
	l.cleanup = nil
	return nil
}
