package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/serve"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/setup"
	"github.com/anchorlog/anchorlog/internal/watchboard"
	"github.com/anchorlog/anchorlog/internal/webhook"
)

// webhookVariable stands in for --webhook, and keeps a secret URL out of the process list.
const webhookVariable = "ANCHORLOG_WEBHOOK"

func webhookFrom(flag string) string { return cmp.Or(flag, os.Getenv(webhookVariable)) }

func newWatchCommand() *cobra.Command {
	var (
		daemon     serve.DaemonFlags
		client     cli.ClientFlags
		states     []string
		webhookURL string
		opts       install.WatchOptions
	)
	cmd := &cobra.Command{
		Use:   "watch HOME...",
		Short: "Anchor homes as their records come, with a heartbeat",
		Long: `Anchor homes as their records come, with a heartbeat.

The first record after a quiet spell is anchored at once. Those that follow
within --min-interval share the next statement.

An alarm about one home, or a log that is away, is reported on stderr and stops
nothing. Alarms also go to --webhook, which may be Slack's. On SIGINT or SIGTERM
it anchors what is left, for up to ten seconds.`,
		Args: cli.Positional(cobra.MinimumNArgs(1)),
	}
	daemon.Add(cmd)
	client.Add(cmd)
	cmd.Flags().StringArrayVar(&states, "state", nil,
		"the `DIR` that init was given as --state; give one for each HOME, in order")
	cli.AddDurationFlag(cmd, &opts.Heartbeat, "heartbeat", install.DefaultHeartbeat,
		"the longest `DURATION` without a statement")
	cli.AddDurationFlag(cmd, &opts.MinInterval, "min-interval", install.DefaultMinInterval,
		"anchor a busy home at most once in this `DURATION`; 0 is as often as the log answers")
	cli.AddDurationFlag(cmd, &opts.Poll, "poll", 10*time.Second,
		"look for changes that the file system did not announce every `DURATION`")
	addLookupIntervalFlag(cmd, &opts.LookupInterval)
	cmd.Flags().StringVar(&webhookURL, "webhook", "",
		"post to this `URL` when a home enters or leaves alarm (or set "+webhookVariable+")")
	cmd.RunE = func(cmd *cobra.Command, homes []string) error {
		logger, err := daemon.Logger(cmd)
		if err != nil {
			return err
		}
		if opts.Heartbeat <= 0 || opts.Poll <= 0 {
			return cli.Usagef(cmd, "--heartbeat and --poll must be more than zero")
		}
		// A short heartbeat alone is no mistake, and then takes the default's place.
		if cmd.Flags().Changed("min-interval") && opts.MinInterval > opts.Heartbeat {
			return cli.Usagef(cmd, "--min-interval is longer than --heartbeat, the longest time without a statement; raise that too")
		}
		if err := checkLookupInterval(cmd, opts.LookupInterval); err != nil {
			return err
		}
		if len(states) == 0 {
			states = make([]string, len(homes))
		} else if len(states) != len(homes) {
			return cli.Usagef(cmd, "each home has its own state, so give --state once for each HOME, in order")
		}
		opts.Client, err = client.Options()
		if err != nil {
			return err
		}
		installs, err := openInstalls(homes, states)
		if err != nil {
			return err
		}
		sender, err := webhook.New(webhook.Options{URL: webhookFrom(webhookURL), HTTP: opts.Client.HTTP, Logger: logger})
		if err != nil {
			return err
		}
		board := newBoard(len(installs), logger, daemon.Metrics, sender)
		opts.Report = board.Report
		opts.LookupFailed = logLookupFailure(logger)
		watch := func(ctx context.Context) error {
			fmt.Fprintf(cmd.OutOrStdout(), "watching %s\n", display.Count(len(installs), "home"))
			stopSender := sender.Start()
			defer stopSender()
			unmark := setup.MarkWatched(homes, states)
			defer unmark()
			return install.Watch(ctx, installs, opts)
		}
		return daemon.Serve(cmd, nil, serve.Service{Ready: board.Ready, Run: watch})
	}
	return cmd
}

func logLookupFailure(logger *slog.Logger) func(*install.Install, error) {
	return func(in *install.Install, err error) {
		logger.Info("will try again to keep a lookup", "home", in.Home(), "cause", cli.Explain(err))
	}
}

func newBoard(homes int, logger *slog.Logger, metrics prometheus.Registerer, sender *webhook.Sender) *watchboard.Board {
	host, _ := os.Hostname() // an alarm without it is better than none
	return watchboard.New(watchboard.Options{
		Homes:          homes,
		Log:            logger,
		Metrics:        metrics,
		Webhook:        sender,
		Host:           cmp.Or(host, "an unnamed host"),
		Explain:        installFinding,
		ExplainWarning: cli.ExplainWarning,
	})
}

// openInstalls opens each install once, however often it is named. states has a folder, or "", for each home.
func openInstalls(homes, states []string) ([]*install.Install, error) {
	type identity struct {
		home string
		id   anchor.ID
	}
	seen := map[identity]bool{}
	var installs []*install.Install
	for i, home := range homes {
		in, err := install.Open(home, states[i])
		if err != nil {
			return nil, err
		}
		this := identity{filepath.Clean(home), in.ID()}
		if !seen[this] {
			seen[this] = true
			installs = append(installs, in)
		}
	}
	return installs, nil
}
