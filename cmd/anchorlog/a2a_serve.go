package main

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/serve"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/reload"
)

func newA2ATokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token FILE (--party DID | --auditor NAME) [--payloads]",
		Short: "Make a token for a store's server",
		Long: `Make a token, add its SHA-256 and its role to FILE, and print the token once.
Its holder puts it in ANCHORLOG_TOKEN. To revoke it, delete its line.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	party := cmd.Flags().String("party", "", "push the chains and payloads of this `DID`, and see the calls that it took part in")
	auditor := cmd.Flags().String("auditor", "", "see all records; `NAME` is one word that says whose token it is")
	payloads := cmd.Flags().Bool("payloads", false, "also read the payloads of those calls")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		words := []string{"auditor", *auditor}
		if (*party == "") == (*auditor == "") || *auditor != "" && display.ShellWord(*auditor) != *auditor {
			return cli.Usagef(cmd, "give either --party DID, or --auditor with a one-word name")
		} else if *party != "" {
			if err := a2a.CheckDID(*party); err != nil {
				return cli.Usagef(cmd, "--party: %v", err)
			}
			words = []string{"party", *party}
		}
		if *payloads {
			words = append(words, "payloads")
		}
		return addToken(cmd.Context(), cmd.OutOrStdout(), args[0], words...)
	}
	return cmd
}

// rightsOf reads "party DID" or "auditor NAME", and then optionally "payloads". Any other line allows nothing.
func rightsOf(words []string) store.Rights {
	if len(words) < 2 || len(words) > 2 && !slices.Equal(words[2:], []string{"payloads"}) {
		return store.Rights{}
	}
	switch payloads := len(words) > 2; words[0] {
	case "party":
		return store.Rights{Party: words[1], Payloads: payloads}
	case "auditor":
		return store.Rights{Auditor: true, Payloads: payloads}
	}
	return store.Rights{}
}

// A storeKeeper does a server's periodic work.
type storeKeeper struct {
	store                      *store.Store
	client                     client.Options
	every, grace, skew, retain time.Duration
	findings                   *prometheus.GaugeVec
	finished                   prometheus.Gauge
}

func newA2AServeCommand() *cobra.Command {
	var flags serve.ServerFlags
	var clients cli.ClientFlags
	k := storeKeeper{every: time.Hour, grace: defaultGrace, skew: defaultSkew}
	cmd := &cobra.Command{
		Use:   "serve STORE --tokens FILE [--roster FILE --policy FILE]",
		Short: "Serve a store to parties and auditors",
		Long: `Serve a store. Parties push to it with "a2a import", and the other commands take its URL.
It answers only to the tokens that "a2a token" makes. A new store needs --roster and
--policy. Edits to the tokens and the roster apply at once.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	flags.Add(cmd, "127.0.0.1:7480")
	clients.Add(cmd)
	policyPath := cli.AddPolicyFlag(cmd)
	rosterPath := cmd.Flags().String("roster", "", "the `FILE` that says which installs are whose")
	tokensPath := cmd.Flags().String("tokens", "", "the `FILE` that \"a2a token\" writes")
	maxPack := cmd.Flags().Int64("max-pack", store.DefaultMaxPack>>20, "refuse a pushed chain whose pack is larger than `N` MiB")
	cmd.Flags().Var(cli.DurationValue(&k.every), "check-every", "the `DURATION` between two pairing passes")
	cmd.Flags().Var(cli.DurationValue(&k.grace), "grace", "the `DURATION` that a party has to hand over what it has anchored")
	cmd.Flags().Var(cli.DurationValue(&k.skew), "skew", "the `DURATION` by which two sides' clocks may differ")
	cmd.Flags().Var(cli.DurationValue(&k.retain), "retain", "remove payloads this `DURATION` after their last use; the default keeps them")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *tokensPath == "" {
			return cli.Usagef(cmd, "--tokens FILE is required; \"anchorlog a2a token\" writes it")
		} else if k.every <= 0 || *maxPack < 1 || *maxPack > 1<<30 {
			return cli.Usagef(cmd, "--check-every and --max-pack must be above zero")
		}
		if _, err := flags.Logger(cmd); err != nil {
			return err
		}
		find, err := watchTokens(*tokensPath)
		if err != nil {
			return err
		}
		if k.client, err = clients.Options(); err != nil {
			return err
		}
		open := store.Open
		if k.client.Token = ""; *rosterPath != "" && *policyPath != "" {
			open = store.Create
		}
		if k.store, err = openStoreFolder(cmd, args[0], open); err != nil {
			return err
		}
		defer k.store.Close()
		followRoster, err := k.configure(cmd, *rosterPath, *policyPath)
		if err != nil {
			return err
		}
		l, err := flags.Listen()
		if err != nil {
			return err
		}
		k.findings = prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "anchorlog_a2a_findings", Help: "Findings of the latest pairing pass."}, []string{"reason"})
		k.finished = prometheus.NewGauge(prometheus.GaugeOpts{Name: "anchorlog_a2a_check_timestamp_seconds", Help: "When the latest pairing pass finished."})
		flags.Metrics.MustRegister(k.findings, k.finished)
		handler := k.store.Handler(store.ServerOptions{Client: k.client, MaxPack: *maxPack << 20, Rights: func(token string) store.Rights {
			words, known := find(token)
			if !known {
				return store.Rights{}
			}
			followRoster()
			return rightsOf(words)
		}})
		return flags.Serve(cmd, l, serve.Service{Handler: handler, Run: func(ctx context.Context) error {
			for ctx.Err() == nil {
				followRoster()
				k.pass(ctx)
				select {
				case <-ctx.Done():
				case <-time.After(k.every):
				}
			}
			return nil
		}})
	}
	return cmd
}

// configure returns a function that gives the store any edits to the roster.
func (k *storeKeeper) configure(cmd *cobra.Command, rosterPath, policyPath string) (func() bool, error) {
	ctx := cmd.Context()
	if policyPath != "" {
		p, err := cli.ReadPolicy(cmd, policyPath)
		if err == nil {
			warnOfDroppedLogs(cmd, k.store, p)
			err = k.store.Configure(ctx, nil, p)
		}
		if err != nil {
			return nil, err
		}
	}
	if _, err := k.store.Policy(ctx); err != nil || rosterPath == "" {
		return func() bool { return true }, err
	}
	return reload.OnChange(rosterPath, func() (bool, error) {
		roster, err := audit.ReadRoster(rosterPath)
		if err == nil {
			err = k.store.Configure(ctx, roster, nil)
		}
		return true, err
	})
}

func (k *storeKeeper) pass(ctx context.Context) {
	if k.retain > 0 {
		if n, err := k.store.Prune(ctx, time.Now().Add(-k.retain)); err != nil && ctx.Err() == nil {
			slog.Error("cannot remove old payloads", "cause", err)
		} else if n > 0 {
			slog.Info("removed old payloads", "count", n)
		}
	}
	c, err := k.store.Check(ctx, store.CheckOptions{Rules: a2a.Rules{Skew: k.skew, Due: time.Now().Add(-k.grace)}, Limit: 3, Client: k.client})
	if err != nil {
		if ctx.Err() == nil {
			slog.Error("the pairing pass failed", "cause", err)
		}
		return
	}
	k.findings.Reset()
	for reason, n := range c.Counts {
		k.findings.WithLabelValues(string(reason)).Set(float64(n))
	}
	k.finished.SetToCurrentTime()
	slog.Info("paired", "calls", c.Calls, "matched", c.Counts[a2a.Matched])
	for _, f := range c.Findings {
		slog.Warn("finding", "reason", f.Reason, "of", c.Counts[f.Reason], "callId", f.CallID, "detail", f.Detail)
	}
}
