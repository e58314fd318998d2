package main

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/serve"
	"github.com/anchorlog/anchorlog/internal/display"
)

func newWatchCommand() *cobra.Command {
	var (
		daemon serve.DaemonFlags
		net    cli.ClientFlags
		states []string
		opts   install.WatchOptions
	)
	cmd := &cobra.Command{
		Use:   "watch HOME...",
		Short: "Anchor homes as their records come, with a heartbeat",
		Long: `Anchor homes as their records come, with a heartbeat.

An alarm about one home, or a log that is away, is reported on stderr and stops
nothing. On SIGINT or SIGTERM it anchors what is left, for up to ten seconds.`,
		Args: cli.Positional(cobra.MinimumNArgs(1)),
	}
	daemon.Add(cmd)
	net.Add(cmd)
	cmd.Flags().StringArrayVar(&states, "state", nil, "the `DIR` that init was given as --state; give one for each HOME, in order")
	cli.AddDurationFlag(cmd, &opts.Heartbeat, "heartbeat", install.DefaultHeartbeat, "the longest `DURATION` without a statement")
	cli.AddDurationFlag(cmd, &opts.Poll, "poll", 10*time.Second, "look for changes that the file system did not announce every `DURATION`")
	cmd.RunE = func(cmd *cobra.Command, homes []string) error {
		logger, err := daemon.Logger(cmd)
		if err != nil {
			return err
		}
		if opts.Heartbeat <= 0 || opts.Poll <= 0 {
			return cli.Usagef(cmd, "--heartbeat and --poll must be more than zero")
		}
		if len(states) == 0 {
			states = make([]string, len(homes))
		} else if len(states) != len(homes) {
			return cli.Usagef(cmd, "each home has its own state, so give --state once for each HOME, in order")
		}
		if opts.Client, err = net.Options(); err != nil {
			return err
		}
		installs, err := openInstalls(homes, states)
		if err != nil {
			return err
		}
		board := newWatchBoard(logger, daemon.Metrics, len(installs))
		opts.Report = board.report
		return daemon.Serve(cmd, nil, serve.Service{Ready: board.ready, Run: func(ctx context.Context) error {
			fmt.Fprintf(cmd.OutOrStdout(), "watching %s\n", display.Count(len(installs), "home"))
			return install.Watch(ctx, installs, opts)
		}})
	}
	return cmd
}

// openInstalls opens each install once, however often it is named.
func openInstalls(homes, states []string) (installs []*install.Install, err error) {
	seen := map[string]bool{}
	for i, home := range homes {
		in, err := install.Open(home, states[i])
		if err != nil {
			return nil, err
		}
		if key := filepath.Clean(home) + "\x00" + in.ID().String(); !seen[key] {
			seen[key], installs = true, append(installs, in)
		}
	}
	return installs, nil
}

// A watchBoard turns what happens to the homes into log lines, metrics and readiness.
type watchBoard struct {
	log        *slog.Logger
	total      int
	statements prometheus.Counter
	records    prometheus.Counter
	failures   *prometheus.CounterVec
	latency    prometheus.Histogram

	mu    sync.Mutex
	homes map[*install.Install]homeState
}

type homeState struct {
	state    string // ok, closed, retrying or alarm
	reason   string
	anchored time.Time
	warned   time.Time
}

func newWatchBoard(log *slog.Logger, registry *prometheus.Registry, total int) *watchBoard {
	m := promauto.With(prometheus.WrapRegistererWithPrefix("anchorlog_watch_", registry))
	b := &watchBoard{
		log: log, total: total, homes: map[*install.Install]homeState{},
		statements: m.NewCounter(prometheus.CounterOpts{Name: "statements_total", Help: "Statements logged, heartbeats included."}),
		records:    m.NewCounter(prometheus.CounterOpts{Name: "records_total", Help: "Records anchored."}),
		failures:   m.NewCounterVec(prometheus.CounterOpts{Name: "failures_total", Help: "Attempts that failed, by reason."}, []string{"reason"}),
		latency:    m.NewHistogram(prometheus.HistogramOpts{Name: "anchor_seconds", Help: "Time from reading a seal to its saved receipt."}),
	}
	for _, state := range []string{"ok", "closed", "retrying", "alarm"} {
		m.NewGaugeFunc(prometheus.GaugeOpts{Name: "homes", Help: "Homes, by how their last attempt ended.", ConstLabels: prometheus.Labels{"state": state}},
			func() float64 { return float64(b.count(state)) })
	}
	m.NewGaugeFunc(prometheus.GaugeOpts{Name: "oldest_anchor_age_seconds", Help: "Age of the latest statement of the open home that has been silent longest."}, b.oldest)
	return b
}

func (b *watchBoard) count(state string) (n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, h := range b.homes {
		if h.state == state {
			n++
		}
	}
	return n
}

func (b *watchBoard) oldest() (seconds float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, h := range b.homes {
		if h.state != "closed" && !h.anchored.IsZero() {
			seconds = max(seconds, time.Since(h.anchored).Seconds())
		}
	}
	return seconds
}

func (b *watchBoard) ready() error {
	if n := b.total - b.count("ok") - b.count("closed"); n > 0 {
		return fmt.Errorf("%d of %s not anchored, %d of them in alarm", n, display.Count(b.total, "home"), b.count("alarm"))
	}
	return nil
}

func (b *watchBoard) report(e install.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	was := b.homes[e.Install]
	now := homeState{state: "ok", anchored: was.anchored, warned: was.warned}
	log, s := b.log.With("home", e.Install.Home()), e.Status
	if s != nil {
		if s.Logged {
			b.statements.Inc()
			b.records.Add(float64(s.Added))
			b.latency.Observe(e.Took.Seconds())
		}
		now.anchored = s.Time
		for _, w := range s.Warnings {
			log.Warn(w.Reason, "detail", w.Error())
		}
	}
	switch f := installFinding(e.Err); {
	case f != nil:
		b.failures.WithLabelValues(f.Reason).Inc()
		// The same trouble is repeated now and then, not at every record.
		level := slog.LevelDebug
		if now.reason = f.Reason; now.reason != was.reason || time.Since(was.warned) > 15*time.Minute {
			level, now.warned = slog.LevelError, time.Now()
		}
		if now.state = "alarm"; verdict.ClassOf(f.Reason) == verdict.Wrong {
			log.Log(context.Background(), level, "alarm", "reason", f.Reason, "detail", f.Error())
		} else {
			now.state = "retrying"
			log.Log(context.Background(), min(level, slog.LevelWarn), "not anchored yet", "reason", f.Reason, "detail", e.Err.Error(), "retryIn", e.RetryIn.Round(time.Millisecond))
		}
	case s.Closed:
		if now.state = "closed"; was.state != "closed" {
			log.Info("closed", "records", s.Anchored)
		}
	case s.Added > 0:
		log.Info("anchored", "records", s.Anchored, "added", s.Added, "index", *s.Index)
	case s.Logged:
		log.Info("heartbeat", "records", s.Anchored, "index", *s.Index)
	case was.state != "ok":
		log.Info("up to date", "records", s.Anchored)
	}
	b.homes[e.Install] = now
}
