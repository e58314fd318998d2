package main

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
)

func newSubmitCommand() *cobra.Command {
	var flags installFlags
	cmd := &cobra.Command{
		Use:   "submit HOME",
		Short: "Anchor the sealed records, once",
		Long: `Anchor the sealed records, once, and save the receipt.

With nothing new, it confirms the latest statement with the log, or sends a
heartbeat if that is nearly an hour old. A log that admits installs by token
needs ANCHORLOG_TOKEN for the first statement.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	flags.Add(cmd)
	flags.addRetry(cmd)
	addLookupIntervalFlag(cmd, &flags.lookupInterval)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkLookupInterval(cmd, flags.lookupInterval); err != nil {
			return err
		}
		return flags.run(cmd, args[0], installAction{
			do: func(in *install.Install, opts client.Options) (*install.Status, error) {
				return in.Submit(cmd.Context(), opts)
			},
			printSuccess: printSubmitted,
			failureLabel: "NOT ANCHORED",
			failureOut:   cmd.ErrOrStderr(),
		})
	}
	return cmd
}

func addLookupIntervalFlag(cmd *cobra.Command, interval *time.Duration) {
	cli.AddDurationFlag(cmd, interval, "lookup-interval", install.DefaultLookupInterval,
		"keep a lookup, at which \"pack --until\" can end, every `DURATION`")
}

func checkLookupInterval(cmd *cobra.Command, interval time.Duration) error {
	if interval < time.Second {
		return cli.Usagef(cmd, "--lookup-interval must be at least a second")
	}
	return nil
}

func printSubmitted(w io.Writer, in *install.Install, s *install.Status) {
	total := display.Count(s.Anchored, "record")
	printMoved(w, s)
	switch {
	case s.MovedFrom != "" && s.Added == 0:
		fmt.Fprintf(w, "Anchored %s again at %s.\n", total, witnessedAt(s))
	case s.Added > 0:
		fmt.Fprintf(w, "Anchored %s (%d new) at %s.\n", total, s.Added, witnessedAt(s))
	case s.Closed:
		fmt.Fprintf(w, "Nothing new: the series is closed, with %s anchored at %s.\n", total, witnessedAt(s))
	case s.Anchored == 0:
		fmt.Fprintf(w, "Nothing new: there are no records yet. The log knows the install from %s.\n", witnessedAt(s))
	case s.Logged:
		fmt.Fprintf(w, "Nothing new: sent a heartbeat for %s, at %s.\n", total, witnessedAt(s))
	default:
		fmt.Fprintf(w, "Nothing new: %s anchored at %s.\n", total, witnessedAt(s))
	}
	printReceiptPath(w, in, s)
}

func newCloseCommand() *cobra.Command {
	flags := installFlags{lookupInterval: install.DefaultLookupInterval}
	cmd := &cobra.Command{
		Use:   "close HOME",
		Short: "Anchor the last records and end the series",
		Long: `Anchor the last records and end the series.

Nothing more can ever be anchored under this id. To go on afterwards, start a
new series with "anchorlog init --new-key".`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	flags.Add(cmd)
	flags.addRetry(cmd)
	atAnchor := cmd.Flags().Bool("at-anchor", false,
		"close at the latest statement without reading the chain, which may be lost or changed")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return flags.run(cmd, args[0], installAction{
			do: func(in *install.Install, opts client.Options) (*install.Status, error) {
				if *atAnchor {
					return in.CloseAtAnchor(cmd.Context(), opts)
				}
				return in.Close(cmd.Context(), opts)
			},
			printSuccess: printClosed,
			failureLabel: "FAILED",
			failureOut:   cmd.ErrOrStderr(),
		})
	}
	return cmd
}

func printClosed(w io.Writer, in *install.Install, s *install.Status) {
	printMoved(w, s)
	verb := "Already closed"
	if s.Logged {
		verb = "Closed"
	}
	fmt.Fprintf(w, "%s with %s, at %s.\n", verb, display.Count(s.Anchored, "record"), witnessedAt(s))
	printReceiptPath(w, in, s)
}

func printMoved(w io.Writer, s *install.Status) {
	if s.MovedFrom != "" {
		fmt.Fprintf(w, "Moved from %s, which has ended, to %s. The id stays.\n", display.Text(s.MovedFrom), display.Text(s.Log))
	}
}

// printReceiptPath says where the receipt is. It says nothing if the receipt
// could not be saved, since that file then holds an older one, or none.
func printReceiptPath(w io.Writer, in *install.Install, s *install.Status) {
	notSaved := slices.ContainsFunc(s.Warnings, func(f *oatr.Fault) bool { return f.Reason == "receipt-not-saved" })
	if !notSaved {
		fmt.Fprintf(w, "Receipt: %s\n", display.Text(in.ReceiptPath()))
	}
}
