package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/serve"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/log"
)

func newLogRetireCommand() *cobra.Command {
	var confirmed string
	cmd := &cobra.Command{
		Use:   "retire DIR --confirm ORIGIN",
		Short: "Make a log refuse statements for good",
		Long: `Make the log in DIR refuse statements for good, at every front end. This cannot
be undone. The log adds a last epoch if its statements call for one, and no leaf
after that. It goes on answering lookups.

The log may be running or stopped. If the last epoch is still to come, the exit
code is 3: serve the log once more, and run this again to see where it ended.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	cmd.Flags().StringVar(&confirmed, "confirm", "", "the log's `ORIGIN`, to show that you mean this log")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings, err := log.ReadSettings(args[0])
		if err != nil {
			return err
		}
		if confirmed != settings.Origin {
			return cli.Usagef(cmd, "%s holds the log %s, and retiring it cannot be undone; to go ahead, give that name to --confirm",
				args[0], settings.Origin)
		}
		ending, err := log.Retire(cmd.Context(), args[0])
		if errors.Is(err, log.ErrNoLastEpoch) {
			return cli.Fail(cli.ExitUnknown, err)
		}
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "retired %s: it ends at size %d, and its last epoch is at index %d\n",
			display.Text(ending.Origin), ending.Leaves, ending.LastEpoch)
		fmt.Fprintln(cmd.OutOrStdout(), `Next, make the history that ends it with "policy succeed", and give that to its installs and auditors.`)
		return nil
	}
	return cmd
}

// retirement returns a log's remark for /readyz. A retired log stays ready, or a load balancer would cut off its lookups.
func retirement(l *log.Log) func() string {
	return func() string {
		if l.Retired() {
			return "the log is retired: it answers lookups, and takes no statements\n"
		}
		return ""
	}
}

func newLogArchiveCommand() *cobra.Command {
	var server serve.ServerFlags
	var cfg log.ArchiveConfig
	cmd := &cobra.Command{
		Use:   "archive MIRROR --policy FILE",
		Short: "Serve a log that has ended, from a mirror",
		Long: `Serve the lookups, receipts, tiles and pages of a log that has ended, with no key
and no witness. FILE is the history that ends it. MIRROR is the folder of a
monitor, a keeping witness or the log itself, or any tlog-tiles folder.

The mirror is replayed against the history first, and is never written to. If it
is short or damaged, the exit code is 1. Leaves after the log's end are ignored.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	policyPath := cli.AddPolicyFlag(cmd)
	server.Add(cmd, defaultLogAddr)
	cmd.Flags().StringVar(&cfg.Origin, "origin", "", "the log's `NAME`, if MIRROR holds several that have ended")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		cfg.Logger, err = server.Logger(cmd)
		if err != nil {
			return err
		}
		cfg.History, err = cli.ReadPolicy(cmd, *policyPath)
		if err != nil {
			return err
		}
		update, finish := cli.NewProgress("replaying the mirror")
		cfg.Progress = update
		cfg.Metrics = server.Metrics
		archive, err := log.OpenArchive(cmd.Context(), args[0], cfg)
		finish()
		if errors.Is(err, log.ErrDamaged) {
			return cli.Fail(cli.ExitWrong, fmt.Errorf("%w; use a mirror that is whole", err))
		}
		if err != nil {
			return err
		}
		defer archive.Close()
		listener, err := server.Listen()
		if err != nil {
			return err
		}
		cfg.Logger.Info("the archive is open", "origin", archive.Origin())
		remark := func() string {
			return "this is an archive of a log that has ended: it answers lookups, and takes no statements\n"
		}
		return server.Serve(cmd, listener, serve.Service{Handler: archive, Remark: remark})
	}
	return cmd
}
