package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/hook"
	"github.com/anchorlog/anchorlog/internal/setup"
)

// setupFlags are the flags of the setup command.
type setupFlags struct {
	setup.Options
	client            cli.ClientFlags
	policyPath        *string
	agents            []string
	yes, dryRun, undo bool
}

func newSetupCommand() *cobra.Command {
	var flags setupFlags
	cmd := &cobra.Command{
		Use:   "setup [HOME] --policy FILE",
		Short: "Record and anchor this machine's coding agents",
		Long: `Record and anchor this machine's coding agents.

It finds the agents, makes the home, adds hooks to the agents' settings, installs
watch as a service, and prints the line that enrols the install. It shows the
changes and asks first, keeps a backup of each file, and is safe to run again.

Without HOME, it takes the home that is set up already, or the one in which the
agents record, or else ~/.anchorlog. An install that exists needs no --policy.`,
		Example: `  anchorlog setup --policy policy
  anchorlog setup ~/agent --policy policy --agent claude-code --yes
  anchorlog setup --undo`,
		Args: cli.Positional(cobra.MaximumNArgs(1)),
	}
	flags.policyPath = cli.AddPolicyFlag(cmd)
	flags.client.Add(cmd)
	cmd.Flags().StringSliceVar(&flags.agents, "agent", nil,
		"set up only this `AGENT`, found or not: "+strings.Join(hook.Names(), ", ")+" or none; may be repeated")
	cmd.Flags().StringVar(&flags.State, "state", "", "keep the install's key and state in `DIR`, not in HOME/anchor")
	cmd.Flags().BoolVar(&flags.NoService, "no-service", false, "install no service, and say what to run instead")
	cmd.Flags().BoolVarP(&flags.yes, "yes", "y", false, "make the changes without asking")
	cmd.Flags().BoolVar(&flags.dryRun, "dry-run", false, "show the changes, and make none")
	cmd.Flags().BoolVar(&flags.undo, "undo", false, "remove the hooks and the service that setup added; records and keys stay")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// An unset variable in a script must not pass for the usual home.
		if slices.Contains(args, "") {
			return cli.Usagef(cmd, "HOME is empty; name a folder, or leave it out")
		}
		flags.Home = cmp.Or(args...)
		machine, err := setup.ThisMachine()
		if err != nil {
			return err
		}
		if flags.undo {
			return flags.runUndo(cmd, machine)
		}
		return flags.runSetup(cmd, machine)
	}
	return cmd
}

func (f *setupFlags) runSetup(cmd *cobra.Command, machine *setup.Machine) error {
	if err := f.fillOptions(cmd); err != nil {
		return err
	}
	plan, err := setup.Prepare(cmd.Context(), machine, f.Options)
	if err != nil {
		return err
	}
	done, err := f.showAndApply(cmd, plan)
	if !done {
		return err
	}
	in, err := install.Open(plan.Home, plan.State)
	if err != nil {
		return err
	}

	out := cmd.OutOrStdout()
	home := homeArgs(plan.Home, plan.State)
	fmt.Fprintf(out, "\nThe install's id is %s.\n", in.ID())
	fmt.Fprintf(out, "Give it to your auditor, or enrol it where FLEET is your fleet's folder:\n")
	fmt.Fprintf(out, "  anchorlog fleet enrol FLEET %s %s\n", in.ID(), display.ShellWord(suggestedMachine(plan.Home)))
	printSentences(out, plan.NextSteps)
	if os.Getenv("ANCHORLOG_TOKEN") != "" {
		fmt.Fprintf(out, "A service does not get your ANCHORLOG_TOKEN, so send the first statement yourself: anchorlog submit %s\n", home)
	}
	fmt.Fprintf(out, "Restart any agent that is running. To see that records come: anchorlog status %s\n", home)
	return nil
}

// fillOptions reads the files and the names that the flags give.
func (f *setupFlags) fillOptions(cmd *cobra.Command) (err error) {
	if cmd.Flags().Changed("policy") {
		f.Policy, err = cli.ReadPolicy(cmd, *f.policyPath)
		if err != nil {
			return err
		}
	}
	if cmd.Flags().Changed("agent") && len(f.agents) == 0 {
		return cli.Usagef(cmd, "--agent is empty; name an agent, or none")
	}
	if len(f.agents) > 0 {
		f.Agents = slices.DeleteFunc(hook.All(), func(agent *hook.Agent) bool { return !slices.Contains(f.agents, agent.Name) })
	}
	for _, name := range f.agents {
		if name != "none" && hook.Find(name) == nil {
			return cli.Usagef(cmd, "--agent knows only %s and none", strings.Join(hook.Names(), ", "))
		}
	}
	// The service gets the CA's file, so a wrong one is better found now.
	ca, _ := cmd.Flags().GetString("ca")
	f.CA = cmp.Or(ca, os.Getenv("ANCHORLOG_CA"))
	_, err = f.client.Options()
	return err
}

func (f *setupFlags) runUndo(cmd *cobra.Command, machine *setup.Machine) error {
	if slices.ContainsFunc([]string{"agent", "no-service"}, cmd.Flags().Changed) {
		return cli.Usagef(cmd, "--undo takes back all that was set up for a home, so it goes with neither --agent nor --no-service")
	}
	plan, err := setup.PrepareUndo(cmd.Context(), machine, f.Home)
	if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	if len(plan.Changes) == 0 {
		fmt.Fprintf(out, "Nothing to undo: %s is not set up.\n", display.Text(plan.Home))
		return nil
	}
	done, err := f.showAndApply(cmd, plan)
	if !done {
		return err
	}
	printSentences(out, plan.NextSteps)
	fmt.Fprintf(out, "The records and keys stay in %s. If the machine is finished, end its series: anchorlog close %s\n",
		display.Text(plan.Home), homeArgs(plan.Home, plan.State))
	return nil
}

// showAndApply prints a plan and, if the user agrees, applies it. done says that all is now as planned.
func (f *setupFlags) showAndApply(cmd *cobra.Command, plan *setup.Plan) (done bool, err error) {
	cli.SurviveClosedPipes()
	out := cmd.OutOrStdout()
	printSentences(out, plan.Kept)
	if len(plan.Changes) > 0 {
		fmt.Fprintln(out, "The changes:")
	}
	for _, change := range plan.Changes {
		fmt.Fprintf(out, "  %s\n", display.Text(change.Summary))
		for _, detail := range change.Details {
			fmt.Fprintf(out, "    - %s\n", display.Text(detail))
		}
	}
	for _, warning := range plan.Warnings {
		cli.Warnf(cmd, "%s", warning)
	}
	switch {
	case len(plan.Changes) == 0:
		fmt.Fprintln(out, "Nothing to change.")
		return true, nil
	case f.dryRun:
		printSentences(out, plan.NextSteps)
		fmt.Fprintln(out, "This was a dry run, and nothing was changed.")
		return false, nil
	case !f.yes:
		if err := askToGoOn(cmd); err != nil {
			return false, err
		}
	}
	if err := plan.Apply(cmd.Context()); err != nil {
		return false, err
	}
	fmt.Fprintln(out, "Done.")
	return true, nil
}

func askToGoOn(cmd *cobra.Command) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return errors.New("nothing was changed, as there is no terminal to ask on; to make these changes, give --yes")
	}
	fmt.Fprint(cmd.ErrOrStderr(), "Make these changes? [y/N] ")
	answer, _ := bufio.NewReader(stdinText(cmd)).ReadString('\n') // no answer is no
	if !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return errors.New("nothing was changed")
	}
	return nil
}

func printSentences(w io.Writer, sentences []string) {
	for _, sentence := range sentences {
		fmt.Fprintln(w, display.Text(sentence))
	}
}
