package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet/keeper"
)

func newFleetCommand() *cobra.Command {
	cmd := cli.Parent("fleet", "Keep the roster of an organisation's machines, anchored")
	cmd.Long = `Keep the roster of an organisation's machines, anchored.

A fleet is a chain of entries that say which ids are which machine's. It is anchored
under a key of its own, so nothing can be taken out of it. An auditor who has the
policy and the fleet's id learns that no machine, key or record was left out.

DIR is the fleet's folder. Keep it away from the machines, and back it up.`
	return cmd
}

// keeperFlags belong to the commands that add an entry.
type keeperFlags struct {
	cli.ClientFlags
	retryFor time.Duration
}

func (f *keeperFlags) add(cmd *cobra.Command) {
	f.Add(cmd)
	cli.AddDurationFlag(cmd, &f.retryFor, "retry-for", 10*time.Second, "keep trying a log that is away or busy for this `DURATION`")
}

func (f *keeperFlags) keeperOptions() (keeper.Options, error) {
	clientOptions, err := f.Options()
	return keeper.Options{Client: clientOptions, RetryFor: f.retryFor}, err
}

func (f *keeperFlags) open(dir string) (*keeper.Folder, error) {
	opts, err := f.keeperOptions()
	if err != nil {
		return nil, err
	}
	return keeper.Open(dir, opts)
}

// keeperError gives an error of a fleet's folder its exit code.
func keeperError(err error) error {
	switch {
	case errors.Is(err, keeper.ErrOtherEntries):
		return cli.Fail(cli.ExitWrong, err)
	case errors.Is(err, keeper.ErrNotAnchored), errors.Is(err, client.ErrUnreachable), errors.Is(err, client.ErrUntrusted):
		return cli.Fail(cli.ExitUnknown, err)
	}
	return err
}

// printOutcome says what was done, and where the roster is anchored now.
func printOutcome(cmd *cobra.Command, done string, outcome *keeper.Outcome) {
	for _, warning := range outcome.Warnings {
		cli.Warnf(cmd, "%s", warning)
	}
	fmt.Fprintf(cmd.OutOrStdout(), "%s\nThe roster is anchored up to entry %d, at %s.\n",
		display.Text(done), outcome.Status.Anchored, witnessedAt(outcome.Status))
}

func newFleetInitCommand() *cobra.Command {
	var flags keeperFlags
	cmd := &cobra.Command{
		Use:   "init DIR --policy FILE [--succeeds ID --last ENTRY]",
		Short: "Make a fleet's key, anchor its first entry, and print its id",
		Long: `Make a fleet's key, anchor its first entry, and print its id.

Run it again to take a new policy. If a fleet's key is lost or stolen, make a new fleet
that succeeds it. Auditors then give both ids, and both packs.`,
		Example: `  FLEET=$(anchorlog fleet init ~/fleet --policy policy)`,
		Args:    cli.Positional(cobra.ExactArgs(1)),
	}
	flags.add(cmd)
	policyPath := cli.AddPolicyFlag(cmd)
	succeeds := cmd.Flags().String("succeeds", "", "take over from the fleet with this `ID`")
	last := cmd.Flags().Uint64("last", 0, "the number of that fleet's last good `ENTRY`, as \"fleet show\" gives it")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		succession, err := parseSuccession(cmd, *succeeds, *last)
		if err != nil {
			return err
		}
		p, err := cli.ReadPolicy(cmd, *policyPath)
		if err != nil {
			return err
		}
		opts, err := flags.keeperOptions()
		if err != nil {
			return err
		}
		folder, outcome, err := keeper.Init(cmd.Context(), args[0], p, succession, opts)
		if err != nil {
			return keeperError(err)
		}
		fmt.Fprintln(cmd.OutOrStdout(), folder.ID())
		if len(outcome.Added) > 0 {
			// Advice goes to stderr, so that a script gets only the id.
			fmt.Fprintf(cmd.ErrOrStderr(), "Give this id to whoever will audit the fleet. Back up %s after each change.\n"+
				"To add a machine: anchorlog fleet enrol %s ID MACHINE\n", display.Text(args[0]), display.ShellWord(args[0]))
		}
		return nil
	}
	return cmd
}

func parseSuccession(cmd *cobra.Command, id string, last uint64) (keeper.Succession, error) {
	if !cmd.Flags().Changed("succeeds") && !cmd.Flags().Changed("last") {
		return keeper.Succession{}, nil
	}
	if id == "" || last == 0 {
		return keeper.Succession{}, cli.Usagef(cmd, "--succeeds ID and --last ENTRY go together, and entries are numbered from 1")
	}
	older, err := parseInstallID(cmd, id)
	return keeper.Succession{Of: older, Last: last}, err
}

func parseInstallID(cmd *cobra.Command, text string) (anchor.ID, error) {
	id, err := anchor.ParseID(text)
	if err != nil {
		return anchor.ID{}, cli.UsageError(cmd, err)
	}
	return id, nil
}

// declarationFlags belong to the commands that say something about one id, with a reason.
type declarationFlags struct {
	keeperFlags
	reason string
}

func (f *declarationFlags) add(cmd *cobra.Command) {
	f.keeperFlags.add(cmd)
	cmd.Flags().StringVar(&f.reason, "reason", "", "say why, in a `TEXT` that every auditor will read")
}

// open takes the arguments DIR and ID.
func (f *declarationFlags) open(cmd *cobra.Command, args []string) (*keeper.Folder, anchor.ID, error) {
	if f.reason == "" {
		return nil, anchor.ID{}, cli.Usagef(cmd, "--reason TEXT is required")
	}
	id, err := parseInstallID(cmd, args[1])
	if err != nil {
		return nil, anchor.ID{}, err
	}
	folder, err := f.keeperFlags.open(args[0])
	return folder, id, err
}

func newFleetRetireCommand() *cobra.Command {
	var flags declarationFlags
	cmd := &cobra.Command{
		Use:   "retire DIR ID --reason TEXT",
		Short: "Say that an id is no longer in use",
		Long: `Say that an id is no longer in use.

Nobody then expects statements from it. Its records are still demanded in every audit, so keep its pack.`,
		Args: cli.Positional(cobra.ExactArgs(2)),
	}
	flags.add(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		folder, id, err := flags.open(cmd, args)
		if err != nil {
			return err
		}
		outcome, err := folder.Retire(cmd.Context(), id, flags.reason)
		if err != nil {
			return keeperError(err)
		}
		done := fmt.Sprintf("Retired %.8s…. Audits still demand its records, so keep its home or its pack.", id)
		if len(outcome.Added) == 0 {
			done = fmt.Sprintf("Nothing new: %.8s… is retired already.", id)
		}
		printOutcome(cmd, done, outcome)
		return nil
	}
	return cmd
}
