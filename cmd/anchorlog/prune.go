package main

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/drop"
)

func newPruneCommand() *cobra.Command {
	var flags dropFlags
	cmd := &cobra.Command{
		Use:   "prune HOME --before TIME",
		Short: "Drop the records that were anchored before some time",
		Long: `Drop the records that were anchored before some time. This cannot be undone.

It goes by anchors, never by the records' own times, so "anchorlog audit --since TIME" still passes.
Hashes stay in the records' place, and the other records keep their numbers. It first checks the
chain, and records and anchors an event that says what goes. Recorders and "watch" can keep running.
It needs the log, and room on the disk for a copy of the records that stay.`,
		Example: `  anchorlog prune ~/agent --before 180d --dry-run
  anchorlog prune ~/agent --before 2026-01-01`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	flags.add(cmd)
	var before time.Time
	cmd.Flags().Var(cli.TimeValue(&before), "before", "drop the records that were anchored before this `TIME`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if before.IsZero() {
			return cli.Usagef(cmd, "say which records go with --before TIME, such as 2026-01-01, or 180d for that long ago")
		}
		if before.After(time.Now()) {
			return cli.Usagef(cmd, "--before is in the future; give a time that has passed")
		}
		prune := func(opts drop.Options) (*drop.Result, error) { return drop.Prune(cmd.Context(), args[0], before, opts) }
		return flags.run(cmd, prune, func(w io.Writer, r *drop.Result) { printPruned(w, r, before) })
	}
	return cmd
}

func printPruned(w io.Writer, r *drop.Result, before time.Time) {
	if r.Count == 0 {
		fmt.Fprintf(w, "Nothing to prune: the home has no record that was anchored before %s.\n", display.Time(before))
		return
	}
	printDropped(w, r, "Pruned", "Would prune")
	fmt.Fprintf(w, "All had been anchored by %s.\n", display.Time(r.AnchoredBy))
	fmt.Fprintf(w, "Audits then need --since %s or later, or a retention that the fleet has declared with --retain.\n",
		before.UTC().Format(time.RFC3339))
}

// dropFlags belong to prune and erase.
type dropFlags struct {
	installFlags
	formerIDs []string
	dryRun    bool
}

func (f *dropFlags) add(cmd *cobra.Command) {
	f.Add(cmd)
	f.addRetry(cmd)
	cmd.Flags().StringSliceVar(&f.formerIDs, "install", nil, "the `ID` of an earlier key whose state is lost, so that it can still be audited")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "say what would go, and change nothing")
}

// run does a prune or an erasure, and reports the outcome.
func (f *dropFlags) run(cmd *cobra.Command, do func(drop.Options) (*drop.Result, error), printResult func(io.Writer, *drop.Result)) error {
	clientOptions, err := f.Options()
	if err != nil {
		return err
	}
	formerIDs, err := parseInstallIDs(cmd, f.formerIDs)
	if err != nil {
		return err
	}
	progress, finish := cli.NewProgress("reading the chain")
	result, err := do(drop.Options{
		State: f.state, Client: clientOptions, RetryFor: f.retryFor, FormerIDs: formerIDs, DryRun: f.dryRun, Progress: progress,
	})
	finish()

	finding := installFinding(err)
	envelope := cli.EnvelopeOf(finding)
	if envelope.Reason == verdict.Error {
		return err
	}
	if result != nil {
		envelope.Findings = append(envelope.Findings, result.Warnings...)
	}
	switch {
	case *f.asJSON:
		err := cli.PrintJSON(cmd, struct {
			cli.Envelope[*oatr.Fault]
			*drop.Result
		}{envelope, result})
		return cmp.Or(err, cli.ExitFor(envelope.Reason))
	case finding != nil:
		fmt.Fprintf(cmd.ErrOrStderr(), "NOTHING DROPPED (%s): %s\n", display.Text(finding.Reason), display.Text(finding.Error()))
		return cli.ExitFor(envelope.Reason)
	}
	printResult(cmd.OutOrStdout(), result)
	for _, warning := range result.Warnings {
		cli.Warnf(cmd, "%s: %v", warning.Reason, warning)
	}
	return nil
}

// printDropped says what went, with one verb for a real run and another for a dry one.
func printDropped(w io.Writer, r *drop.Result, did, would string) {
	what := fmt.Sprintf("%s (%s), %s", display.Count(r.Count, "record"), r.Dropped, display.Count(r.Bytes, "byte"))
	if r.DryRun {
		fmt.Fprintf(w, "%s %s. Nothing was changed.\n", would, what)
	} else {
		fmt.Fprintf(w, "%s %s. Record %d says so, and is anchored.\n", did, what, r.Event)
	}
}
