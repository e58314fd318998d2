package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/setup"
)

func newStatusCommand() *cobra.Command {
	var flags installFlags
	cmd := &cobra.Command{
		Use:   "status HOME",
		Short: "Say how far behind the anchor is",
		Long: `Say how far behind the anchor is.

It checks the whole chain against the latest statement, and sends none. Being
behind is not a failure; a chain that cannot be anchored is.

It also says when the last record came, whether the home can take more, and
whether the agents' hooks and the service are in place. None of that changes the
exit code.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	flags.Add(cmd)
	offline := cmd.Flags().Bool("offline", false, "go by the saved receipt, and do not ask the log")
	inspect := func(in *install.Install) *setup.Report {
		machine, _ := setup.ThisMachine() // nil for a user without a home folder
		return setup.Inspect(machine, in, flags.state)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return flags.run(cmd, args[0], installAction{
			do: func(in *install.Install, opts client.Options) (*install.Status, error) {
				if *offline {
					return in.Status(cmd.Context(), nil)
				}
				return in.Status(cmd.Context(), &opts)
			},
			printSuccess: func(w io.Writer, in *install.Install, s *install.Status) {
				printStatusHeadline(w, s)
				printStatusDetails(w, in, s)
				printSetupDetails(w, in, inspect(in))
				if s.LogEnded && !s.Closed {
					fmt.Fprintf(w, "To move to a live log: anchorlog submit %s\n", homeArgs(args[0], flags.state))
				} else if s.Records > s.Anchored || s.Index == nil {
					fmt.Fprintf(w, "To anchor now: anchorlog submit %s\n", homeArgs(args[0], flags.state))
				}
			},
			failureLabel: "NOT OK",
			failureOut:   cmd.OutOrStdout(),
			inspect:      inspect,
		})
	}
	return cmd
}

// printStatusHeadline says in one line how the anchor stands.
func printStatusHeadline(w io.Writer, s *install.Status) {
	records := display.Count(s.Records, "record")
	switch {
	case s.Unsealed > 0 && s.Closed:
		fmt.Fprintf(w, "Closed: %s anchored, and %s after them not sealed.\n", records, display.Count(s.Unsealed, "record"))
	case s.Unsealed > 0:
		total := s.Records + s.Unsealed
		fmt.Fprintf(w, "Behind by %s: %d of %d anchored, and %d not sealed.\n",
			display.Count(total-s.Anchored, "record"), s.Anchored, total, s.Unsealed)
	case s.Index == nil:
		fmt.Fprintf(w, "Never anchored: %s waiting.\n", records)
	case s.Closed:
		fmt.Fprintf(w, "Closed: %s, all anchored.\n", records)
	case s.Records > s.Anchored:
		fmt.Fprintf(w, "Behind by %s: %d of %d anchored.\n",
			display.Count(s.Records-s.Anchored, "record"), s.Anchored, s.Records)
	case s.LogEnded:
		fmt.Fprintf(w, "Not moved yet: %s, all anchored in a log that has ended.\n", records)
	case slices.ContainsFunc(s.Warnings, func(f *oatr.Fault) bool { return f.Reason == "file-ignored" || f.Reason == "lines-vanished" }):
		fmt.Fprintf(w, "A file is left out: %s anchored, but see the warning.\n", records)
	default:
		fmt.Fprintf(w, "Up to date: %s, all anchored.\n", records)
	}
}

// printStatusDetails prints the rows under the headline.
func printStatusDetails(w io.Writer, in *install.Install, s *install.Status) {
	row := func(name, value string) { printStatusRow(w, name, value) }
	row("install", s.ID.String())
	row("chain", display.Text(in.ChainPath()))
	switch {
	case in.Plain():
		row("seal", "none: a plain log")
	case s.Unsealed > 0:
		row("seal", "covers "+display.Count(s.Records, "record")+" of "+display.Number(s.Records+s.Unsealed))
	case s.Checked.HMAC:
		row("seal", "matches, HMAC included")
	case s.Records > 0:
		row("seal", "matches; its HMAC was not checked, as "+oatr.KeyFile+" cannot be read")
	}
	if s.Dropped > 0 {
		row("gaps", "only hashes are left of "+display.Count(s.Dropped, "record"))
	}
	if s.Private {
		row("private", "the last record's hash is not published")
	}
	switch {
	case s.Index == nil:
		row("log", display.Text(s.Log))
	case s.Checked.Log:
		row("latest", witnessedAt(s))
	default:
		row("latest", witnessedAt(s)+" (not confirmed with the log)")
	}
	if s.LogEnded {
		row("ended", display.Text(s.Log)+" takes no more statements")
	}
}

func printStatusRow(w io.Writer, name, value string) { fmt.Fprintf(w, "  %-8s %s\n", name, value) }

// printSetupDetails prints the rows that say whether records come, and whether they will be anchored.
func printSetupDetails(w io.Writer, in *install.Install, report *setup.Report) {
	if !report.LastRecordAt.IsZero() {
		printStatusRow(w, "recorded", "last at "+display.Time(report.LastRecordAt)+", "+humanize.Time(report.LastRecordAt))
	}
	if in.Plain() {
		return
	}
	if report.CannotRecord != "" {
		printStatusRow(w, "records", "CANNOT be added: "+display.Text(report.CannotRecord))
	}
	if len(report.Hooks) == 0 {
		printStatusRow(w, "hooks", "no coding agent found")
	}
	for _, hooks := range report.Hooks {
		state := hooks.Title + ": " + strings.ReplaceAll(hooks.State, "-", " ")
		if hooks.Detail != "" {
			state += " (" + display.Text(hooks.Detail) + ")"
		}
		printStatusRow(w, "hooks", state)
	}
	service := "none from setup"
	if report.Service.Installed {
		service = "installed"
	}
	running := report.Service.Running
	switch {
	case running == nil:
	case *running:
		service += "; a watch is running"
	default:
		service += "; NO watch is running"
	}
	printStatusRow(w, "service", service)
}
