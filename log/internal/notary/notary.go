// Package notary has a log's checkpoints stamped by an RFC 3161 authority, and finds the stamps again.
// It works beside the write path, so nothing ever waits for the authority.
package notary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/retry"
	"github.com/anchorlog/anchorlog/internal/stamp"
	"github.com/anchorlog/anchorlog/log/internal/derived"
)

const (
	// DefaultInterval is the least time between two stamps, unless the operator names another.
	DefaultInterval = 5 * time.Minute
	// maxInterval keeps a slip of the unit from leaving records without a notary's time for days.
	maxInterval = time.Hour
	// maxRetryDelay is the longest wait after a failure.
	maxRetryDelay = time.Minute
)

// Config is what a Stamper needs. Interval, HTTP and Metrics may be zero.
type Config struct {
	URL      string
	Interval time.Duration
	HTTP     *http.Client
	Logger   *slog.Logger
	Metrics  prometheus.Registerer

	Derived *derived.Files
	// Folded returns the tree of the leaves that Derived knows.
	Folded func() policy.Head
	// Retired says that the log takes no more stamps.
	Retired func() bool
	// Read returns the stamp at an index.
	Read func(ctx context.Context, index uint64) (*stamp.Stamp, error)
	// Append returns once the leaf has been folded.
	Append func(ctx context.Context, leaf []byte) error
}

// A Stamper is one front end's client of the authority.
type Stamper struct {
	cfg      Config
	host     string // names the authority in the log's output, since its URL may hold a password
	failures prometheus.Counter
	// waitingSince is when a statement without a stamp was first seen, or nil if there is none.
	waitingSince atomic.Pointer[time.Time]

	// Only Run uses these.
	last    derived.Stamp // the log's latest, whichever front end asked for it
	next    time.Time     // no request is sent before then
	failing bool
}

// New checks the settings, and registers the metrics.
func New(cfg Config) (*Stamper, error) {
	address, err := url.Parse(cfg.URL)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("the time-stamping authority needs an http or https URL")
	}
	cfg.Interval = cmp.Or(cfg.Interval, DefaultInterval)
	if cfg.Interval < 0 || cfg.Interval > maxInterval {
		return nil, fmt.Errorf("the interval between time stamps is %v, and must be above zero and at most %v", cfg.Interval, maxInterval)
	}
	s := &Stamper{cfg: cfg, host: address.Host, failures: prometheus.NewCounter(prometheus.CounterOpts{
		Name: "anchorlog_log_stamp_failures_total",
		Help: "Attempts to log a time stamp that failed.",
	})}
	if cfg.Metrics == nil {
		return s, nil
	}
	wait := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "anchorlog_log_stamp_wait_seconds",
		Help: "How long statements have been waiting for a time stamp; 0 if none is.",
	}, s.waitSeconds)
	return s, errors.Join(cfg.Metrics.Register(s.failures), cfg.Metrics.Register(wait))
}

func (s *Stamper) waitSeconds() float64 {
	since := s.waitingSince.Load()
	if since == nil {
		return 0
	}
	return time.Since(*since).Seconds()
}

// Run stamps until ctx ends, or the log is retired.
func (s *Stamper) Run(ctx context.Context) {
	defer s.waitingSince.Store(nil)
	for retry.Sleep(ctx, min(s.cfg.Interval/4, time.Second)) && !s.cfg.Retired() {
		err := s.stampIfDue(ctx)
		if err == nil || ctx.Err() != nil || s.cfg.Retired() {
			continue
		}
		s.failures.Inc()
		s.failing = true
		s.cfg.Logger.Warn("no time stamp; statements are still taken, and the next stamp covers them", "authority", s.host, "cause", err)
		delay := min(s.cfg.Interval, maxRetryDelay)
		s.next = time.Now().Add(delay)
		retry.Sleep(ctx, delay)
	}
}

func (s *Stamper) stampIfDue(ctx context.Context) error {
	if err := s.noteLastStamp(ctx); err != nil {
		return err
	}
	// Only statements call for a stamp. Otherwise an idle log would stamp its own stamps and epochs for ever.
	head := s.cfg.Folded()
	all, err := s.cfg.Derived.Statements(head.Size)
	if err != nil {
		return err
	}
	stamped, err := s.cfg.Derived.Statements(s.last.Reach)
	if err != nil || all <= stamped {
		return err
	}
	s.waitingSince.CompareAndSwap(nil, new(time.Now()))
	if time.Now().Before(s.next) {
		return nil
	}

	fresh, err := stamp.Request(ctx, s.cfg.HTTP, s.cfg.URL, head)
	if err != nil {
		return err
	}
	if err := s.cfg.Append(ctx, fresh.Bytes()); err != nil {
		return fmt.Errorf("the log did not take the stamp: %w", err)
	}
	s.next = time.Now().Add(s.cfg.Interval)
	if s.failing {
		s.failing = false
		s.cfg.Logger.Info("time stamps are being logged again", "authority", s.host)
	}
	return nil
}

// noteLastStamp counts the interval from the log's latest stamp, so that it holds across restarts and front ends.
func (s *Stamper) noteLastStamp(ctx context.Context) error {
	last, err := s.cfg.Derived.LastStamp()
	if err != nil || last == s.last {
		return err
	}
	s.last = last
	s.waitingSince.Store(nil)
	logged, err := s.cfg.Read(ctx, last.Index)
	if err != nil {
		return err
	}
	token, err := logged.OpenToken()
	if err != nil {
		return fmt.Errorf("the stamp at index %d: %w", last.Index, err)
	}
	// The jitter lets one front end go first, so that the others see its stamp and need none.
	age := max(0, time.Since(token.Issued))
	next := time.Now().Add(s.cfg.Interval - age + rand.N(s.cfg.Interval/8+1))
	if next.After(s.next) {
		s.next = next
	}
	return nil
}
