package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/policyfile"
	"github.com/anchorlog/anchorlog/witness"
)

func newPolicySucceedCommand() *cobra.Command {
	change := policyfile.Change{LastCosigned: witness.LastCosigned}
	var output policyOutput
	var requests cli.ClientFlags
	cmd := &cobra.Command{
		Use:   "succeed OLD NEW -o FILE [--mirror DIR]...",
		Short: "Replace a policy, and keep the times of what was anchored under it",
		Long: `Write a history: the policy NEW, followed by OLD, which is a policy or a history.
Every --policy takes one. OLD goes on counting for what each log holds now, which
is pinned in the file, and for nothing later.

A log that stays is asked for its latest checkpoint. Give it its new witnesses or
key FIRST, and run this afterwards: what it takes in between is then within the
pin, and no record loses its time.

A log that NEW lacks is ended. Retire it first, and name a mirror of it: the
folder of a monitor, of a keeping witness or of the log, or the URL of either of
the last two. The mirror is replayed in full, and held against OLD's witnesses.
If no quorum of them answers, the end is written as "unconfirmed".

Exit codes: 1 a log has shown two histories; 3 a log cannot be pinned as it is.`,
		Example: `  anchorlog policy succeed policy policy.next -o history
  anchorlog policy succeed history policy.next -o history.next --mirror /var/lib/anchorlog-monitor`,
		Args: cli.Positional(cobra.ExactArgs(2)),
	}
	output.addFlags(cmd, "write the history to this `FILE`")
	cmd.Flags().StringArrayVar(&change.Mirrors, "mirror", nil, "a copy of a log that leaves, as a `DIR` or a URL (repeatable)")
	cmd.Flags().StringArrayVar(&change.Archives, "archive", nil,
		"the `URL` at which a log that leaves will be served, if not its own; ORIGIN=URL if several leave (repeatable)")
	cmd.Flags().BoolVar(&change.Unconfirmed, "unconfirmed", false,
		"end a log although it still takes statements, or some witnesses hold more than its mirror")
	requests.Add(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if output.path == "" {
			return cli.Usagef(cmd, "-o FILE is required")
		}
		if err := output.check(); err != nil {
			return err
		}
		options, err := requests.Options()
		if err != nil {
			return err
		}
		change.HTTP = options.HTTP
		change.Old, err = cli.ReadPolicy(cmd, args[0])
		if err != nil {
			return err
		}
		change.New, err = cli.ReadPolicy(cmd, args[1])
		if err != nil {
			return err
		}
		return succeedPolicy(cmd, change, output)
	}
	return cmd
}

func succeedPolicy(cmd *cobra.Command, change policyfile.Change, output policyOutput) error {
	update, finish := cli.NewProgress("replaying the mirror")
	change.Progress = update
	succession, err := policyfile.Succeed(cmd.Context(), change)
	finish()
	switch {
	case cmd.Context().Err() != nil:
		// Witnesses that were never heard out must not pass for ones that are gone.
		return errors.New("interrupted; nothing was written")
	case errors.Is(err, policyfile.ErrTwoHistories):
		return cli.Fail(cli.ExitWrong, err)
	case errors.Is(err, policyfile.ErrUnsettled):
		return cli.Fail(cli.ExitUnknown, err)
	case err != nil:
		return err
	}
	if err := output.write(succession.History); err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	replaced := policyfile.Describe(succession.History).Earlier[0]
	fmt.Fprintf(out, "wrote %s: the old policy is now number %d, replaced at %s\n",
		display.Text(output.path), replaced.Number, display.Time(replaced.Replaced))
	for _, log := range replaced.Logs {
		fmt.Fprintf(out, "%s: %s\n", display.Text(log.Origin), describePin(log))
		if log.End != nil {
			fmt.Fprintf(out, "  Audits still ask it, so keep it served at %s:\n  anchorlog log archive MIRROR --policy %s\n",
				display.Text(cmp.Or(log.URL, "a URL that you add to its line")), display.Text(display.ShellWord(output.path)))
		}
	}
	fmt.Fprintln(out, "Publish it in place of the old policy, and give it to installs, monitors and auditors.")
	for _, warning := range succession.Warnings {
		cli.Warnf(cmd, "%s", warning)
	}
	return nil
}
