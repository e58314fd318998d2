// Package watchboard follows the events of [install.Watch], and turns them into
// what an operator sees of it: log lines, metrics and readiness (watchboard.go),
// and messages to a webhook (alarms.go).
package watchboard

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/webhook"
)

// repeatAfter is how long the same trouble with a home goes unmentioned. Else it would be logged at every record.
const repeatAfter = 15 * time.Minute

// A state is how the last attempt to anchor a home ended. It is also a metric's label.
type state string

const (
	stateOK       state = "ok"
	stateClosed   state = "closed"
	stateRetrying state = "retrying" // the trouble may pass unaided
	stateAlarm    state = "alarm"    // somebody has to act
)

// Options are what a Board needs. All must be set.
type Options struct {
	// Homes is the number of homes that are watched.
	Homes   int
	Log     *slog.Logger
	Metrics prometheus.Registerer
	// Webhook is told when a home enters or leaves alarm, and Host names this machine there.
	Webhook *webhook.Sender
	Host    string
	// Explain gives a failed attempt's error its reason, and a detail for the operator.
	Explain func(error) *oatr.Fault
	// ExplainWarning adds to a warning what the operator can do about it.
	ExplainWarning func(*oatr.Fault) *oatr.Fault
}

// A Board knows how each home stands. It is safe for concurrent use.
type Board struct {
	opts Options

	statements prometheus.Counter
	records    prometheus.Counter
	failures   *prometheus.CounterVec
	latency    prometheus.Histogram

	mu    sync.Mutex
	homes map[*install.Install]home // guarded by mu; a home is missing until its first attempt has ended
	// alarms are guarded by mu, and the oldest is first. One stands until an attempt
	// succeeds: a log that is away in the meantime does not put a home right.
	alarms []finding
}

// home is how one home stands.
type home struct {
	state      state
	reason     string    // why the last attempt failed, if it did
	anchoredAt time.Time // the time of the latest statement's receipt, if known
	warnedAt   time.Time // when trouble was last logged above the debug level
}

// New returns a board, and registers its metrics.
func New(opts Options) *Board {
	b := &Board{opts: opts, homes: map[*install.Install]home{}}
	metrics := promauto.With(prometheus.WrapRegistererWithPrefix("anchorlog_watch_", opts.Metrics))
	b.statements = metrics.NewCounter(prometheus.CounterOpts{
		Name: "statements_total",
		Help: "Statements logged, heartbeats included.",
	})
	b.records = metrics.NewCounter(prometheus.CounterOpts{
		Name: "records_total",
		Help: "Records anchored.",
	})
	b.failures = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "failures_total",
		Help: "Attempts that failed, by reason.",
	}, []string{"reason"})
	b.latency = metrics.NewHistogram(prometheus.HistogramOpts{
		Name: "anchor_seconds",
		Help: "Time from reading a seal to its saved receipt.",
	})
	for _, s := range []state{stateOK, stateClosed, stateRetrying, stateAlarm} {
		metrics.NewGaugeFunc(prometheus.GaugeOpts{
			Name:        "homes",
			Help:        "Homes, by how their last attempt ended.",
			ConstLabels: prometheus.Labels{"state": string(s)},
		}, func() float64 { return float64(b.count(s)) })
	}
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "oldest_anchor_age_seconds",
		Help: "Age of the latest statement of the open home that has been silent longest.",
	}, b.oldestAnchorAge)
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "webhook_failing",
		Help: "1 if the last delivery to the webhook failed.",
	}, func() float64 {
		if opts.Webhook.Failing() {
			return 1
		}
		return 0
	})
	metrics.NewCounterFunc(prometheus.CounterOpts{
		Name: "webhook_dropped_total",
		Help: "Messages that the webhook never got.",
	}, func() float64 { return float64(opts.Webhook.Dropped()) })
	return b
}

// count returns the number of homes in a state.
func (b *Board) count(s state) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := 0
	for _, h := range b.homes {
		if h.state == s {
			n++
		}
	}
	return n
}

// oldestAnchorAge returns, in seconds, the longest that any home that is not closed has gone without a statement.
func (b *Board) oldestAnchorAge() float64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	var oldest time.Duration
	for _, h := range b.homes {
		if h.state != stateClosed && !h.anchoredAt.IsZero() {
			oldest = max(oldest, time.Since(h.anchoredAt))
		}
	}
	return oldest.Seconds()
}

// Expect changes the number of homes that are watched. It must not be called at the same time as Ready.
func (b *Board) Expect(homes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.opts.Homes = homes
}

// Ready returns nil if every home is anchored or closed, and otherwise says how many are not.
func (b *Board) Ready() error {
	notAnchored := b.opts.Homes - b.count(stateOK) - b.count(stateClosed)
	if notAnchored > 0 {
		return fmt.Errorf("%d of %s not anchored, %d of them in alarm",
			notAnchored, display.Count(b.opts.Homes, "home"), b.count(stateAlarm))
	}
	return nil
}

// Report takes the outcome of one attempt. It is meant for [install.WatchOptions].
func (b *Board) Report(e install.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	log := b.opts.Log.With("home", e.Install.Home())
	h := b.homes[e.Install]
	// An attempt that failed may have a status too.
	if e.Status != nil {
		if e.Status.Logged {
			b.statements.Inc()
			b.records.Add(float64(e.Status.Added))
			b.latency.Observe(e.Took.Seconds())
		}
		h.anchoredAt = e.Status.Time
		for _, warning := range e.Status.Warnings {
			log.Warn(warning.Reason, "detail", b.opts.ExplainWarning(warning).Error())
		}
	}
	if e.Err != nil {
		fault := b.opts.Explain(e.Err)
		b.failures.WithLabelValues(fault.Reason).Inc()
		h.noteFailure(log, e, fault)
		if h.state == stateAlarm {
			b.raise(e, fault)
		}
	} else {
		h.noteSuccess(log, e.Status)
		b.clear(e.Install)
	}
	b.homes[e.Install] = h
}

// noteFailure updates the home after an attempt that failed, and logs it: loudly if it is news.
func (h *home) noteFailure(log *slog.Logger, e install.Event, fault *oatr.Fault) {
	level := slog.LevelDebug
	isNews := fault.Reason != h.reason || time.Since(h.warnedAt) > repeatAfter
	if isNews {
		level = slog.LevelError
		h.warnedAt = time.Now()
	}
	h.reason = fault.Reason
	if verdict.ClassOf(fault.Reason) == verdict.Wrong {
		h.state = stateAlarm
		log.Log(context.Background(), level, "alarm", "reason", fault.Reason, "detail", fault.Error())
		return
	}
	h.state = stateRetrying
	log.Log(context.Background(), min(level, slog.LevelWarn), "not anchored yet",
		"reason", fault.Reason, "detail", e.Err, "retryIn", e.RetryIn.Round(time.Millisecond))
}

// noteSuccess updates the home after an attempt that succeeded, and logs it if anything has changed.
func (h *home) noteSuccess(log *slog.Logger, status *install.Status) {
	before := h.state
	h.state = stateOK
	h.reason = ""
	switch {
	case status.Closed:
		h.state = stateClosed
		if before != stateClosed {
			log.Info("closed", "records", status.Anchored)
		}
	case status.Added > 0:
		log.Info("anchored", "records", status.Anchored, "added", status.Added, "index", *status.Index)
	case status.Logged:
		log.Info("heartbeat", "records", status.Anchored, "index", *status.Index)
	case before != stateOK:
		log.Info("up to date", "records", status.Anchored)
	}
}
