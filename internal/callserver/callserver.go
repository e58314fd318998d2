// Package callserver runs a store of call records as a service.
//
// Package store has the routes. This one adds what an operator runs around them:
// callserver.go follows the roster, removes old payloads and pairs all calls at
// intervals, fleets.go follows the parties' fleets, and rights.go says
// what the words in a tokens file allow.
package callserver

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/callimport"
	"github.com/anchorlog/anchorlog/internal/reload"
	"github.com/anchorlog/anchorlog/internal/retry"
	"github.com/anchorlog/anchorlog/internal/roster"
	"github.com/anchorlog/anchorlog/internal/tokens"
)

// loggedPerReason is how many findings of each reason a pairing pass logs. The metrics count them all.
const loggedPerReason = 3

// Config is what a server needs.
type Config struct {
	// Store has to have a policy. The caller closes it once the server has stopped.
	Store *store.Store
	// Logs reaches the logs of the store's policy.
	Logs client.Options
	// Tokens looks up the token of each request.
	Tokens tokens.Finder
	// RosterPath, unless empty, is a roster whose installs the store is given, at the start and after each edit.
	RosterPath string
	// Fleets are followed in the same way. Explain gives the words for an error about one, and must be set if there are any.
	Fleets  []*callimport.PartyFleet
	Explain func(error) string
	// MaxPack is the size of the largest pack that a party may push, in bytes.
	MaxPack int64
	// Quota, unless zero, is how many bytes of the disk each party may fill.
	Quota int64

	// CheckEvery is the time between two pairing passes.
	CheckEvery time.Duration
	// Grace is the time that a party has to hand over what it has anchored.
	Grace time.Duration
	// Skew is how far two sides' clocks may differ.
	Skew time.Duration
	// Retain is how long a payload is kept after its last anchor. Zero keeps it for ever.
	Retain time.Duration

	// Metrics is where the results of the latest pass are registered.
	Metrics prometheus.Registerer
}

// A Server answers a store's requests, and does its periodic work.
type Server struct {
	cfg Config
	// followRoster gives the store the roster's installs, if that file has changed. It returns the last good lines.
	followRoster func() []roster.Line
	followers    []*follower
	// lifetime ends when the server does. It bounds the work that a request sets off.
	lifetime context.Context

	findings      *prometheus.GaugeVec
	finished      prometheus.Gauge
	rosterCurrent *prometheus.GaugeVec
}

// New returns a server, once the store has the roster. ctx has to last as long as the server does.
func New(ctx context.Context, cfg Config) (*Server, error) {
	if _, err := cfg.Store.Policy(ctx); err != nil {
		return nil, err
	}
	followRoster, err := watchRoster(ctx, cfg.Store, cfg.RosterPath)
	if err != nil {
		return nil, err
	}
	s := &Server{
		cfg:          cfg,
		followRoster: followRoster,
		lifetime:     ctx,
		findings: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "anchorlog_a2a_findings",
			Help: "Findings of the latest pairing pass.",
		}, []string{"reason"}),
		finished: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "anchorlog_a2a_check_timestamp_seconds",
			Help: "When the latest pairing pass finished.",
		}),
		rosterCurrent: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "anchorlog_a2a_roster_current",
			Help: "1 if the party's fleet was proved whole and current at the last attempt, and otherwise 0.",
		}, []string{"party"}),
	}
	if err := s.startFleets(ctx); err != nil {
		return nil, err
	}
	cfg.Metrics.MustRegister(s.findings, s.finished, s.rosterCurrent)
	return s, nil
}

// watchRoster gives the store a roster now, and returns a function that does so again after an edit.
func watchRoster(ctx context.Context, to *store.Store, path string) (func() []roster.Line, error) {
	if path == "" {
		return func() []roster.Line { return nil }, nil
	}
	warnf := func(format string, args ...any) {
		slog.Warn("about the roster", "detail", fmt.Sprintf(format, args...))
	}
	return reload.OnChange(path, func() ([]roster.Line, error) {
		lines, err := roster.Read(path)
		if err != nil {
			return nil, err
		}
		return lines, callimport.Configure(ctx, to, lines, nil, nil, warnf)
	})
}

// Handler serves the store to the holders of tokens.
func (s *Server) Handler() http.Handler {
	return s.cfg.Store.Handler(store.ServerOptions{Client: s.cfg.Logs, MaxPack: s.cfg.MaxPack, Quota: s.cfg.Quota, Rights: s.admit})
}

// admit returns a token's rights. A request with a known token also
// brings the roster up to date, so that a party can push as soon as it is listed.
func (s *Server) admit(token string) store.Rights {
	words, known := s.cfg.Tokens(token)
	if !known {
		return store.Rights{}
	}
	s.followRoster()
	rights := rightsOf(words)
	s.followFor(rights.Party)
	return rights
}

// Run removes old payloads and pairs all calls, at once and then at intervals, until ctx ends.
// A failure is logged, and the next round tries again.
func (s *Server) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		s.followRoster()
		for _, f := range s.followers {
			s.follow(ctx, f, always)
		}
		s.prune(ctx)
		s.check(ctx)
		retry.Sleep(ctx, s.cfg.CheckEvery)
	}
	return nil
}

func (s *Server) prune(ctx context.Context) {
	if s.cfg.Retain <= 0 {
		return
	}
	pruned, err := s.cfg.Store.PruneWith(ctx, store.PruneOptions{Before: time.Now().Add(-s.cfg.Retain), Skew: s.cfg.Skew})
	if err != nil && ctx.Err() == nil {
		slog.Error("cannot remove old payloads", "cause", err)
	} else if pruned.Removed > 0 {
		slog.Info("removed old payloads", "count", pruned.Removed, "held", pruned.Held, "disputed", pruned.Disputed)
	}
}

// check runs a pairing pass, and puts its result in the metrics and the running commentary.
func (s *Server) check(ctx context.Context) {
	rules := a2a.Rules{Skew: s.cfg.Skew, Due: time.Now().Add(-s.cfg.Grace), Grace: &s.cfg.Grace}
	checked, err := s.cfg.Store.Check(ctx, store.CheckOptions{Rules: rules, Limit: loggedPerReason, Client: s.cfg.Logs})
	if err != nil {
		if ctx.Err() == nil {
			slog.Error("the pairing pass failed", "cause", err)
		}
		return
	}
	s.findings.Reset()
	for reason, count := range checked.Counts {
		s.findings.WithLabelValues(string(reason)).Set(float64(count))
	}
	s.finished.SetToCurrentTime()
	slog.Info("paired", "calls", checked.Calls, "matched", checked.Counts[a2a.Matched], "oneSided", checked.OneSided)
	for _, f := range checked.Findings {
		slog.Warn("finding", "reason", f.Reason, "of", checked.Counts[f.Reason], "callId", f.CallID, "detail", f.Detail)
	}
}
