package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet/keeper"
	"github.com/anchorlog/anchorlog/internal/roster"
	"github.com/anchorlog/anchorlog/internal/source"
)

func newFleetEnrolCommand() *cobra.Command {
	var flags keeperFlags
	var typed keeper.Enrolment
	cmd := &cobra.Command{
		Use:     "enrol DIR [ID MACHINE]",
		Aliases: []string{"enroll"},
		Short:   "Say that an id is a machine's, from now on",
		Long: `Say that an id is a machine's, from now on. That cannot be taken back.

Enrol an id before it anchors its first record. A second id for the same MACHINE is a new key
for the same chain, unless --new-chain or --job says otherwise.

Without ID and MACHINE, it reads lines "ID MACHINE [FLAGS]" from stdin, and enrols all of them
with one statement, or none. A name with spaces needs double quotes there.`,
		Example: `  anchorlog fleet enrol ~/fleet $ID "Ana's laptop"
  anchorlog fleet enrol ~/fleet < machines.txt`,
		Args: cli.Positional(cobra.RangeArgs(1, 3)),
	}
	flags.add(cmd)
	addEnrolmentFlags(cmd.Flags(), &typed)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		folder, err := flags.open(args[0])
		if err != nil {
			return err
		}
		enrolments, err := readEnrolments(cmd, args[1:], typed)
		if err != nil {
			return err
		}
		outcome, err := folder.Enrol(cmd.Context(), enrolments)
		if err != nil {
			return keeperError(err)
		}
		printOutcome(cmd, describeEnrolments(enrolments, outcome), outcome)
		return nil
	}
	return cmd
}

// addEnrolmentFlags takes what e has already as the defaults.
func addEnrolmentFlags(flags *pflag.FlagSet, e *keeper.Enrolment) {
	flags.BoolVar(&e.Job, "job", e.Job, "the id has a chain of its own, and is expected to close it")
	flags.BoolVar(&e.NewChain, "new-chain", e.NewChain, "the id starts another chain; the machine's old one is still demanded")
	flags.StringVar(&e.DID, "did", e.DID, "the chain holds the calls of the party with this `DID`")
	flags.StringVar(&e.With, "with", e.With, "and only its calls with this `DID`")
}

// readEnrolments takes the arguments ID and MACHINE or, if there are none, the lines of stdin. Each starts from the command's flags.
func readEnrolments(cmd *cobra.Command, args []string, typed keeper.Enrolment) ([]keeper.Enrolment, error) {
	stdin, isFile := cmd.InOrStdin().(*os.File)
	atTerminal := isFile && term.IsTerminal(int(stdin.Fd()))
	if len(args) == 1 || len(args) == 0 && atTerminal {
		return nil, cli.Usagef(cmd, `give both ID and MACHINE, or lines "ID MACHINE" on stdin`)
	}
	if len(args) == 2 {
		var err error
		typed.ID, err = parseInstallID(cmd, args[0])
		typed.Machine = args[1]
		return []keeper.Enrolment{typed}, err
	}

	text, err := source.ReadAll(cmd.InOrStdin(), "stdin", roster.MaxFileSize)
	if err != nil {
		return nil, err
	}
	var enrolments []keeper.Enrolment
	err = roster.EachLine(text, func(number int, line roster.Line) error {
		e := typed
		e.ID, e.Machine, e.Line = line.ID, line.Label, number
		enrolments = append(enrolments, e)
		return parseLineFlags(line.Path, &enrolments[len(enrolments)-1])
	})
	if err != nil {
		return nil, fmt.Errorf("stdin: %w; nothing was added", err)
	}
	if len(enrolments) == 0 {
		return nil, cli.Usagef(cmd, `stdin has no line "ID MACHINE", so nothing was added`)
	}
	return enrolments, nil
}

// parseLineFlags reads what follows the machine's name on a line.
func parseLineFlags(rest string, e *keeper.Enrolment) error {
	if strings.HasPrefix(e.Machine, "--") {
		return errors.New("expected the machine's name before any flag")
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	addEnrolmentFlags(flags, e)
	if err := flags.Parse(strings.Fields(rest)); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("%.80q follows the name %.80q; put a name with spaces in double quotes, and leave out any path",
			flags.Arg(0), e.Machine)
	}
	return nil
}

func describeEnrolments(asked []keeper.Enrolment, outcome *keeper.Outcome) string {
	added := len(outcome.Added)
	if len(asked) > 1 {
		return fmt.Sprintf("Enrolled %s. Already in the roster: %s.", display.Count(added, "id"), display.Number(len(asked)-added))
	}
	key := outcome.Roster.Key(asked[0].ID)
	chain := key.Chain
	switch {
	case added == 0:
		return fmt.Sprintf("Nothing new: %.8s… is enrolled already, for %s.", key.ID, chain.Machine.Name)
	case chain.Job:
		return fmt.Sprintf("Enrolled %.8s… as a job of %s.", key.ID, chain.Machine.Name)
	case len(chain.Keys) > 1:
		return fmt.Sprintf("Enrolled %.8s… as a new key for the chain of %s, which has to go on from its earlier keys' records.",
			key.ID, chain.Machine.Name)
	case chain.Number > 1:
		return fmt.Sprintf("Enrolled %.8s… for a new chain of %s. Audits still demand its earlier records.", key.ID, chain.Machine.Name)
	}
	return fmt.Sprintf("Enrolled %.8s… for %s.", key.ID, chain.Machine.Name)
}
