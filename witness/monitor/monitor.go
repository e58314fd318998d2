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
	// Policy may be a history. [Monitor.SetPolicy] replaces it.
	Policy *policy.Policy
	// Roster names installs that must keep anchoring, at least every MaxSilence.
	Roster     []Install
	MaxSilence time.Duration
	// MaxIdle, if set, is how long one of them may send only heartbeats, and anchor no new record.
	MaxIdle time.Duration
	// Fleet takes the place of Roster, and is followed as it grows. Only the anchorlog command can make one.
	Fleet *roster.Feed
	// OnlyEnrolled is for logs that serve one organisation. It raises an alarm for any other id that anchors in them.
	OnlyEnrolled bool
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

// rosterGrace is how long an enrolment may take to reach the monitor's copy of the roster.
func (cfg *Config) rosterGrace() time.Duration { return 3 * cfg.gracePeriod }

// A Monitor watches the logs of a policy. Once, Run and Close must not overlap, and SetPolicy may overlap only with Run.
type Monitor struct {
	// These are fixed after Open, but for cfg.Policy.
	dir     string
	cfg     Config
	keeper  *keeper
	webhook *webhook.Sender
	unlock  func() // releases the folder

	// changing guards these, and cfg.Policy. The followers and the policy change only while no worker runs.
	changing    sync.Mutex
	followers   []*follower     // one per log, in the policy's order
	life        context.Context // that of Run, while that runs
	stopWorkers func()          // returns once they have ended

	// mu guards the rest, which the goroutines of the followers and the keeper share.
	mu       sync.Mutex
	statuses []*logStatus   // the latest of each follower
	review   review         // the latest of the keeper
	report   *Report        // made from those; it is replaced, and never changed
	raised   map[alarm]bool // the alarms of the last report that was announced
	wasOK    bool           // whether that report was OK
}

var errNoLog = errors.New("a monitor needs a policy with at least one log line")

// Open creates or reopens a monitor's folder, and locks it.
func Open(dir string, cfg Config) (*Monitor, error) {
	if cfg.Policy == nil || len(cfg.Policy.Logs) == 0 {
		return nil, errNoLog
	}
	if cfg.Fleet != nil && len(cfg.Roster) > 0 {
		return nil, errors.New("a monitor follows a fleet or a text roster, and not both")
	}
	cfg.setDefaults()
	sender, err := webhook.New(webhook.Options{URL: cfg.Webhook, HTTP: cfg.HTTP, Logger: cfg.Logger, FirstWait: cfg.gracePeriod / 10})
	if err != nil {
		return nil, err
	}
	m := &Monitor{dir: dir, cfg: cfg, webhook: sender}
	m.keeper = newKeeper(&m.cfg)
	m.review = m.keeper.last
	for _, log := range cfg.Policy.Logs {
		f, err := newFollower(dir, &m.cfg, m.keeper.list.Load, cfg.Policy, log)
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
	m.report = m.newReport()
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
// It judges the roster as it stands, with no grace for an enrolment that is under way.
func (m *Monitor) Once(ctx context.Context) *Report {
	checked := make([]*logStatus, len(m.followers))
	var wg sync.WaitGroup
	for i, f := range m.followers {
		wg.Go(func() {
			ignoreInterim := func(*logStatus) {}
			checked[i] = f.check(ctx, ignoreInterim)
			m.update(i, checked[i])
		})
	}
	wg.Wait()
	// The roster is read after the logs, so that it has every enrolment that they hold.
	m.keeper.refresh(ctx, m.latestSurveys())
	for i, f := range m.followers {
		if checked[i].current && f.list != f.currentList() {
			m.update(i, f.surveyAgain(ctx, checked[i]))
		}
	}
	const withGrace = false
	m.setReview(m.keeper.review(m.latestSurveys(), withGrace))
	return m.latestReport()
}

// Run checks each log again and again, sends alarms to the logger and the
// webhook, and returns nil once ctx ends. A slow log delays no other.
func (m *Monitor) Run(ctx context.Context) error {
	stopSender := m.webhook.Start()
	defer stopSender()
	m.changing.Lock()
	m.life = ctx
	m.startWorkers()
	m.changing.Unlock()

	<-ctx.Done()
	m.changing.Lock()
	defer m.changing.Unlock()
	m.life = nil
	m.stopWorkers()
	return nil
}

// startWorkers starts a goroutine for each log, and one for the roster.
func (m *Monitor) startWorkers() {
	ctx, cancel := context.WithCancel(m.life)
	var wg sync.WaitGroup
	checked := make(chan struct{}, 1)
	for i := range m.followers {
		wg.Go(func() { m.watch(ctx, i, checked) })
	}
	wg.Go(func() { m.keepRoster(ctx, checked) })
	m.stopWorkers = func() {
		cancel()
		wg.Wait()
	}
}

// watch checks the i-th log and announces the outcome, until ctx ends. After each check it signals checked.
func (m *Monitor) watch(ctx context.Context, i int, checked chan<- struct{}) {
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
		select {
		case checked <- struct{}{}:
		default: // the keeper has a signal waiting
		}
		// A fleet's first roster cuts the pause short, since there is no verdict before the log is surveyed for it.
		var firstRoster <-chan struct{}
		if s.current && s.survey.list.known == nil {
			firstRoster = m.keeper.hasRoster
		}
		select {
		case <-ctx.Done():
		case <-firstRoster:
		case <-time.After(m.cfg.Interval):
		}
	}
}

// keepRoster reviews the roster after each check of a log, until ctx ends. It has a
// goroutine of its own because proving a roster asks every log, and one may be slow.
func (m *Monitor) keepRoster(ctx context.Context, checked <-chan struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-checked:
		}
		surveys := m.latestSurveys()
		m.keeper.refresh(ctx, surveys)
		if ctx.Err() != nil {
			return // a reading that was cut short must not raise an alarm
		}
		const withGrace = true
		m.setReview(m.keeper.review(surveys, withGrace))
		m.announce()
	}
}

func (m *Monitor) latestSurveys() []*survey {
	m.mu.Lock()
	defer m.mu.Unlock()
	return surveysOf(m.statuses)
}

// setReview replaces the keeper's findings, and makes the report anew.
func (m *Monitor) setReview(r review) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.review = r
	m.report = m.newReport()
}

// update replaces the status of the i-th log, and makes the report anew.
func (m *Monitor) update(i int, s *logStatus) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.survey == nil {
		s.survey = m.statuses[i].survey // an outage of the log clears no install's alarm
	}
	m.statuses[i] = s
	m.report = m.newReport()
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
			return fmt.Errorf("%s: %s", cmp.Or(finding.Log, "the roster"), finding.Reason)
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
