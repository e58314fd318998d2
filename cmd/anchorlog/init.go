package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet/keeper"
)

func newInitCommand() *cobra.Command {
	var opts install.InitOptions
	cmd := &cobra.Command{
		Use:   "init HOME --policy FILE",
		Short: "Make an install's key, keep its policy, and print its id",
		Long: `Make an install's key, keep its policy, and print its id.

It uses no network and leaves the recorder's files alone. Run it again to take a
new policy or a history, or to rebuild the state around a key: the key and the
settings stay.`,
		Example: `  anchorlog init ~/agent --policy policy
  anchorlog init ~/app-anchor --policy policy --file /var/log/app/audit.log
  anchorlog init ~/app-anchor --policy policy --file /var/log/app/audit.log --rotated 'audit.log?*'`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	policyPath := cli.AddPolicyFlag(cmd)
	cmd.Flags().StringVar(&opts.State, "state", "", "keep the install's key and state in `DIR`, not in HOME/anchor")
	cmd.Flags().StringVar(&opts.File, "file", "",
		"anchor the complete lines of the append-only log at `PATH`, with no seal and no links")
	cmd.Flags().StringVar(&opts.Rotated, "rotated", "",
		"follow the log through its rotated files, which match `PATTERN` in its folder, and keep one id for them all")
	cmd.Flags().BoolVar(&opts.Private, "private", false, "never publish the last record's hash")
	cmd.Flags().BoolVar(&opts.NewKey, "new-key", false, "retire the key and start a new series under a new id")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// An unset variable in a script must not pass for a log that never rotates.
		if cmd.Flags().Changed("rotated") && opts.Rotated == "" {
			return errors.New("--rotated is empty; give a pattern for the rotated files, such as 'app.log?*', or leave it out")
		}
		p, err := cli.ReadPolicy(cmd, *policyPath)
		if err != nil {
			return err
		}
		return runInit(cmd, args[0], p, opts)
	}
	return cmd
}

func runInit(cmd *cobra.Command, home string, p *policy.Policy, opts install.InitOptions) error {
	previous, _ := install.Open(home, opts.State) // nil if there is none yet
	if opts.NewKey && previous != nil && keeper.IsFolderOf(home, previous.ID()) {
		return fmt.Errorf(`%s is a fleet's folder, whose key cannot change; go on in a new one with "anchorlog fleet init --succeeds"`, home)
	}
	in, err := install.Init(cmd.Context(), home, p, opts)
	if err != nil {
		return err
	}
	cli.SurviveClosedPipes()
	if _, err := fmt.Fprintln(cmd.OutOrStdout(), in.ID()); err != nil {
		return fmt.Errorf("the install is ready, but its id %s could not be printed: %w; "+
			"init without --new-key prints it again", in.ID(), err)
	}
	if previous != nil && previous.ID() == in.ID() {
		return nil
	}
	// Advice goes to stderr, so that a script gets only the id.
	advice := cmd.ErrOrStderr()
	machine := display.ShellWord(suggestedMachine(home))
	if previous != nil {
		fmt.Fprintf(advice, "This replaces the id %s. Keep both in the roster.\n", previous.ID())
		// The host's name may not be the one in the fleet, and would then enrol a second machine for good.
		machine = "MACHINE\n  MACHINE is the name that the old id has there. Add --new-chain if this chain does not continue the old id's."
	}
	fmt.Fprintf(advice, "Give this id to whoever will audit %s, or enrol it in your fleet.\n", display.Text(in.ChainPath()))
	fmt.Fprintf(advice, "To enrol it, where FLEET is the fleet's folder: anchorlog fleet enrol FLEET %s %s\n", in.ID(), machine)
	fmt.Fprintf(advice, "To anchor it: anchorlog submit %s\n", homeArgs(home, opts.State))
	return nil
}

// suggestedMachine names a home for a fleet. The host's name alone would make two homes on it one chain, for good.
func suggestedMachine(home string) string {
	host, _ := os.Hostname()
	absolute, err := filepath.Abs(home)
	if err != nil {
		return "MACHINE"
	}
	return host + ":" + absolute
}

// homeArgs names an install in a command to paste.
func homeArgs(home, state string) string {
	if state == "" {
		return display.ShellWord(home)
	}
	return display.ShellWord(home) + " --state " + display.ShellWord(state)
}
