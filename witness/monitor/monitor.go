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
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/retry"
	"github.com/anchorlog/anchorlog/internal/roster"
	"github.com/anchorlog/anchorlog/internal/webhook"
)

// Defaults of a [Config].
const (
	DefaultInterval   = 10 * time.Second
	DefaultMaxAge     = 15 * time.Minute
	DefaultMaxSilence = 3 * time.Hour
)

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
	// It adds the member "text", a summary that Slack shows.
	Webhook string
	// Progress is called during a long replay, from one goroutine per log.
	Progress func(origin string, checked, size uint64)

	HTTP    *http.Client
	Logger  *slog.Logger
	Metrics prometheus.Registerer

	// Only tests set the rest.

	// gracePeriod is how long a log may look behind before that is reported. It outlasts
	// a cache's copy of a checkpoint, and a log's delay in publishing. The pauses between
	// attempts are fractions of it.
	gracePeriod time.Duration
	// commitInterval is how long a replay runs between two commits.
	commitInterval time.Duration
}

func (cfg *Config) setDefaults() {
	cfg.Interval = cmp.Or(cfg.Interval, DefaultInterval)
	cfg.MaxAge = cmp.Or(cfg.MaxAge, DefaultMaxAge)
	cfg.MaxSilence = cmp.Or(cfg.MaxSilence, DefaultMaxSilence)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	cfg.gracePeriod = cmp.Or(cfg.gracePeriod, 10*time.Second)
	cfg.commitInterval = cmp.Or(cfg.commitInterval, time.Minute)
}

// A Monitor watches the logs of a policy. Once, Run and Close must not overlap.
type Monitor struct {
	// These are fixed after Open.
	cfg       Config
	roster    []roster.Line
	followers []*follower // one per log, in the policy's order
	webhook   *webhook.Sender
	unlock    func() // releases the folder

	// mu guards the rest, which the followers' goroutines share.
	mu       sync.Mutex
	statuses []*logStatus   // the latest of each follower
	report   *Report        // made from statuses; it is replaced, and never changed
	raised   map[alarm]bool // the alarms of the last report that was announced
	wasOK    bool           // whether that report was OK
}

// Open creates or reopens a monitor's folder, and locks it.
func Open(dir string, cfg Config) (*Monitor, error) {
	if cfg.Policy == nil || len(cfg.Policy.Logs) == 0 {
		return nil, errors.New("a monitor needs a policy with at least one log line")
	}
	cfg.setDefaults()
	sender, err := webhook.New(webhook.Options{URL: cfg.Webhook, HTTP: cfg.HTTP, Logger: cfg.Logger, FirstWait: cfg.gracePeriod / 10})
	if err != nil {
		return nil, err
	}
	m := &Monitor{cfg: cfg, roster: rosterLines(cfg.Roster), webhook: sender}
	for _, log := range cfg.Policy.Logs {
		f, err := newFollower(dir, &m.cfg, m.roster, log)
		if err != nil {
			return nil, err
		}
		m.followers = append(m.followers, f)
	}
	unlock, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	m.unlock = unlock
	for _, f := range m.followers {
		if err := f.readState(); err != nil {
			m.unlock()
			return nil, err
		}
		m.statuses = append(m.statuses, f.statusAtStart())
	}
	m.report = newReport(m.roster, m.statuses)
	if cfg.Metrics != nil {
		cfg.Metrics.MustRegister(collector{m})
	}
	return m, nil
}

func lockFolder(dir string) (unlock func(), err error) {
	if err := durable.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	unlock, err = durable.TryLock(filepath.Join(dir, "lock"))
	if errors.Is(err, durable.ErrLocked) {
		return nil, fmt.Errorf("%w; stop the monitor that runs on this folder, or use another folder", err)
	}
	return unlock, err
}

// Once checks every log up to its present checkpoint. If ctx ends first, the report says so.
func (m *Monitor) Once(ctx context.Context) *Report {
	var wg sync.WaitGroup
	for i, f := range m.followers {
		wg.Go(func() {
			ignoreInterim := func(*logStatus) {}
			m.update(i, f.check(ctx, ignoreInterim))
		})
	}
	wg.Wait()
	return m.latestReport()
}

// Run checks each log again and again, sends alarms to the logger and the
// webhook, and returns nil once ctx ends. A slow log delays no other.
func (m *Monitor) Run(ctx context.Context) error {
	stopSender := m.webhook.Start()
	defer stopSender()
	var wg sync.WaitGroup
	for i := range m.followers {
		wg.Go(func() { m.watch(ctx, i) })
	}
	wg.Wait()
	return nil
}

// watch checks the i-th log and announces the outcome, until ctx ends.
func (m *Monitor) watch(ctx context.Context, i int) {
	f := m.followers[i]
	announceInterim := func(s *logStatus) {
		s.findings = append(f.lastingFindings(), s.findings...)
		m.update(i, s)
		m.announce()
	}
	for ctx.Err() == nil {
		s := f.check(ctx, announceInterim)
		if ctx.Err() != nil {
			return // a check that was cut short must not raise an alarm
		}
		m.update(i, s)
		m.announce()
		retry.Sleep(ctx, m.cfg.Interval)
	}
}

// update replaces the status of the i-th log, and makes the report anew.
func (m *Monitor) update(i int, s *logStatus) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.installs == nil {
		s.installs = m.statuses[i].installs // an outage of the log clears no install's alarm
	}
	m.statuses[i] = s
	m.report = newReport(m.roster, m.statuses)
}

func (m *Monitor) latestReport() *Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.report
}

// Ready returns an error unless every log is checked up to a fresh checkpoint,
// and none has cheated. Alarms about installs do not count.
func (m *Monitor) Ready() error {
	for _, finding := range m.latestReport().Findings {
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
