// Package monitor keeps logs honest. For every log of a policy it replays all
// leaves, compares what the witnesses hold, keeps a mirror, and raises alarms.
// It reads only checkpoints and tiles.
//
// Its folder has, for each log, under the hex SHA-256 of the origin:
//
//	mirror/…/     a C2SP tlog-tiles copy of the log
//	evidence/…/   one file per kind of misconduct, for [ParseEvidence]
//	state/…/      progress and lasting alarms
package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// Defaults of a [Config].
const (
	DefaultInterval   = 10 * time.Second
	DefaultMaxAge     = 15 * time.Minute
	DefaultMaxSilence = 3 * time.Hour
)

// notYetChecked keeps a monitor from looking healthy at its start, and is not announced.
const notYetChecked = "the log has not been checked since the monitor started"

// Config is what a monitor needs beside its folder. Only Policy is required.
type Config struct {
	Policy *policy.Policy
	// Roster names installs that must keep anchoring, at least every MaxSilence.
	Roster     []Install
	MaxSilence time.Duration
	// MaxIdle, if set, is how long one of them may send only heartbeats, and anchor no new record.
	MaxIdle time.Duration
	// MaxAge is how old a log's checkpoint and latest epoch may be.
	MaxAge time.Duration
	// Interval is Run's pause between two checks of a log.
	Interval time.Duration
	// Webhook is a URL to which Run posts the [Report] whenever the alarms change.
	Webhook string
	// Progress is called during a long replay, from one goroutine per log.
	Progress func(origin string, checked, size uint64)
	HTTP     *http.Client
	Logger   *slog.Logger
	Metrics  prometheus.Registerer

	// patience outlasts a cache's copy of a checkpoint, and a log's delay in publishing.
	patience time.Duration
	// slice is how long a replay runs between two commits.
	slice time.Duration
}

// A Monitor watches the logs of a policy. Once, Run and Close must not overlap.
type Monitor struct {
	cfg       Config
	followers []*follower
	unlock    func()
	// queue holds reports for the webhook. Only announce adds to it, under mu.
	queue       chan *Report
	undelivered atomic.Bool

	mu       sync.Mutex
	statuses []*status // one per follower
	report   *Report
	raised   map[alarm]bool // those that have been logged
	wasOK    bool
}

// Open creates or reopens a monitor's folder, and locks it.
func Open(dir string, cfg Config) (*Monitor, error) {
	if cfg.Policy == nil || len(cfg.Policy.Logs) == 0 {
		return nil, errors.New("a monitor needs a policy with at least one log line")
	}
	cfg.Interval, cfg.MaxAge = cmp.Or(cfg.Interval, DefaultInterval), cmp.Or(cfg.MaxAge, DefaultMaxAge)
	cfg.MaxSilence = cmp.Or(cfg.MaxSilence, DefaultMaxSilence)
	cfg.patience, cfg.slice = cmp.Or(cfg.patience, 10*time.Second), cmp.Or(cfg.slice, time.Minute)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	if err := checkWebhook(cfg.Webhook); err != nil {
		return nil, err
	}
	m := &Monitor{cfg: cfg, queue: make(chan *Report, maxQueued)}
	for _, log := range cfg.Policy.Logs {
		c, err := client.New(cfg.Policy, log, client.Options{HTTP: cfg.HTTP})
		if err != nil {
			return nil, err
		}
		m.followers = append(m.followers, &follower{cfg: &m.cfg, log: c, origin: log.Origin, dir: dir, logger: cfg.Logger.With("origin", log.Origin)})
	}
	if err := durable.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	var err error
	if m.unlock, err = durable.TryLock(filepath.Join(dir, "lock")); errors.Is(err, durable.ErrLocked) {
		return nil, fmt.Errorf("%w; stop the monitor that runs on this folder, or use another folder", err)
	} else if err != nil {
		return nil, err
	}
	for _, f := range m.followers {
		if err := f.readState(); err != nil {
			m.unlock()
			return nil, err
		}
		s := &status{LogReport: LogReport{Origin: f.origin, Checked: f.held().Size, Mirror: f.path("mirror")}, findings: f.proved()}
		s.add(reasonBehind, notYetChecked)
		m.statuses = append(m.statuses, s)
	}
	m.report = newReport(cfg.Roster, m.statuses)
	if cfg.Metrics != nil {
		cfg.Metrics.MustRegister(collector{m})
	}
	return m, nil
}

// Once checks every log up to its present checkpoint. If ctx ends first, the report says so.
func (m *Monitor) Once(ctx context.Context) *Report {
	var wg sync.WaitGroup
	for i, f := range m.followers {
		wg.Go(func() { m.update(i, f.check(ctx, func(*status) {})) })
	}
	wg.Wait()
	return m.latest()
}

// Run checks each log again and again, sends alarms to the logger and the
// webhook, and returns nil once ctx ends. A slow log delays no other.
func (m *Monitor) Run(ctx context.Context) error {
	var wg sync.WaitGroup
	if m.cfg.Webhook != "" {
		wg.Go(func() { m.notify(ctx) })
	}
	for i, f := range m.followers {
		wg.Go(func() {
			for ctx.Err() == nil {
				s := f.check(ctx, func(s *status) {
					s.findings = append(f.proved(), s.findings...)
					m.update(i, s)
					m.announce()
				})
				if ctx.Err() != nil {
					return
				}
				m.update(i, s)
				m.announce()
				select {
				case <-ctx.Done():
				case <-time.After(m.cfg.Interval):
				}
			}
		})
	}
	wg.Wait()
	return nil
}

func (m *Monitor) update(i int, s *status) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.installs == nil {
		s.installs = m.statuses[i].installs // an outage of the log clears no install's alarm
	}
	m.statuses[i] = s
	m.report = newReport(m.cfg.Roster, m.statuses)
}

func (m *Monitor) latest() *Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.report
}

// Ready returns an error unless every log is checked up to a fresh checkpoint,
// and none has cheated. Alarms about installs do not count.
func (m *Monitor) Ready() error {
	for _, finding := range m.latest().Findings {
		if finding.Install == "" {
			return fmt.Errorf("%s: %s", finding.Log, finding.Reason)
		}
	}
	return nil
}

// Close saves the replay's progress and releases the folder.
func (m *Monitor) Close() error {
	defer m.unlock()
	var errs []error
	for _, f := range m.followers {
		errs = append(errs, f.close())
	}
	return errors.Join(errs...)
}
