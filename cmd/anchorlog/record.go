package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/hook"
	"github.com/anchorlog/anchorlog/internal/recorder"
)

// recordFlags are the flags of the record command.
type recordFlags struct {
	from          string
	printSettings bool
	redact        []string
	salt          bool
	tee           bool
	newSealKey    bool
	state         string
}

func newRecordCommand() *cobra.Command {
	var flags recordFlags
	cmd := &cobra.Command{
		Use:   "record HOME",
		Short: "Append records from stdin to a home's chain",
		Long: `Append one record per JSON line of stdin to a home's chain, and seal it.

It adds v and prevHash, and ts if that is missing, and redacts the secrets that it
recognises. It makes the home if need be. Many may record in one home at once.

With --from text it takes any lines, JSON or not, and no line stops it.

If the home's redaction.key is lost or was replaced, run it once with
--new-seal-key. That reads no input. It checks the chain against its seal and its
saved anchor, appends an event that says what happened, and seals with a new key.`,
		Example: `  echo '{"event":"deploy","detail":{"version":"1.4"}}' | anchorlog record ~/agent
  ./app 2>&1 | anchorlog record ~/agent --from text --tee
  anchorlog record ~/agent --from claude-code --print-settings`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	cmd.Flags().StringVar(&flags.from, "from", "", "read this `SOURCE`: text, or the hook input of "+agentNames())
	cmd.Flags().BoolVar(&flags.tee, "tee", false, "with --from text, also pass the input on to stdout, unchanged")
	cmd.Flags().BoolVar(&flags.printSettings, "print-settings", false,
		"print the settings that make that agent record here, and record nothing")
	cmd.Flags().StringArrayVar(&flags.redact, "redact", nil,
		"also redact the value at this RFC 6901 `POINTER` into the payload; may be repeated")
	cmd.Flags().BoolVar(&flags.salt, "salt", false,
		"add a random member \"salt\" to each record, so that an erased one cannot be guessed; a hook's always have one")
	cmd.Flags().BoolVar(&flags.newSealKey, "new-seal-key", false,
		"go on with a new redaction.key after the old one was lost or replaced, and say so in the chain")
	cmd.Flags().StringVar(&flags.state, "state", "", "with --new-seal-key, the `DIR` that init was given as --state")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return runRecord(cmd, args[0], flags) }
	neverBlockAgent(cmd)
	return cmd
}

func agentNames() string {
	names := hook.Names()
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " or " + names[last]
}

func runRecord(cmd *cobra.Command, home string, flags recordFlags) error {
	agent := hook.Find(flags.from)
	switch {
	// In a hook's settings, it would seal over every later change without anybody deciding to.
	case flags.newSealKey && (flags.from != "" || flags.printSettings || flags.salt || flags.tee || len(flags.redact) > 0):
		return cli.Usagef(cmd, "--new-seal-key is run once, by hand, and goes with no other flag but --state")
	case flags.newSealKey:
		return newSealKey(cmd, home, flags.state)
	case flags.state != "":
		return cli.Usagef(cmd, "--state goes with --new-seal-key; recording does not need the install's state")
	case flags.from != "" && flags.from != textSource && agent == nil:
		return cli.Usagef(cmd, "--from knows only %s, %s", textSource, agentNames())
	case flags.tee && flags.from != textSource:
		return cli.Usagef(cmd, "--tee goes with --from %s, which takes JSON lines too", textSource)
	case flags.printSettings && agent == nil:
		return cli.Usagef(cmd, "--print-settings needs --from %s", agentNames())
	case slices.ContainsFunc(flags.redact, isNoPointer):
		return cli.Usagef(cmd, "--redact takes an RFC 6901 pointer into the payload, such as /env/PIN")
	case flags.printSettings:
		return printHookSettings(cmd, agent, home, flags.redact)
	}
	if err := recorder.CheckHome(home); err != nil {
		return err
	}

	cli.SurviveClosedPipes()
	r := &recording{cmd: cmd, home: home, pointers: flags.redact, salt: flags.salt, recorder: recorder.New(home)}
	defer r.recorder.Release()
	var err error
	switch {
	case agent != nil:
		err = r.fromHook(agent, stdinText(cmd))
	case flags.from == textSource:
		err = r.fromText(flags.tee)
	default:
		err = r.fromLines(stdinText(cmd))
	}
	return cli.FaultError(err)
}

// isNoPointer reports whether a value of --redact cannot be an RFC 6901 pointer.
func isNoPointer(value string) bool { return value != "" && value[0] != '/' }

// newSealKey seals a home with a new key, and says what was checked first.
func newSealKey(cmd *cobra.Command, home, state string) error {
	done, err := recorder.Reseal(cmd.Context(), home, state)
	if fault, ok := errors.AsType[*oatr.Fault](err); ok {
		return cli.FaultError(fmt.Errorf("%s: %w", home, cli.ExplainAlarm(fault)))
	}
	if err != nil {
		return err
	}
	checked := "its links and its seal's count and head"
	if done.Anchored > 0 {
		checked += ", and the anchor of " + display.Count(done.Anchored, "record")
	} else {
		cli.Warnf(cmd, "there is no saved anchor to hold the chain against, so only an audit can show that it is unchanged; "+
			"if its install keeps its state elsewhere, run \"anchorlog status\" with that --state")
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Sealed with a new key; record %d says so. The chain matched %s.\n", done.Record, checked)
	return nil
}

// A recording is one run of the record command. It feeds stdin to a recorder, and prints the warnings.
type recording struct {
	cmd      *cobra.Command
	home     string
	pointers []string // the values of --redact
	salt     bool
	recorder *recorder.Recorder
}

// append returns an error only if the record is not in the chain. Otherwise it returns
// the pointers into the payload that named nothing. source names the input in warnings.
func (r *recording) append(source string, record []byte, marks oatr.Marks) (unmatched []string, err error) {
	result, err := r.recorder.Append(r.cmd.Context(), record, marks)
	if err != nil {
		return nil, err
	}
	r.warnOf(source, result)
	return result.Unmatched, nil
}

// warnOf says where a record that is in the chain is not as its sender may expect.
func (r *recording) warnOf(source string, result recorder.Result) {
	if result.Unsealed != nil {
		warnUnsealed(r.cmd, source, r.home, result.Unsealed)
	}
	if result.Shortened {
		cli.Warnf(r.cmd, "%s: recorded, with its longest values cut to keep the record within %d MiB",
			source, oatr.MaxRecordSize>>20)
	}
}

func (r *recording) warnUnmatched(source, pointer, hint string) {
	cli.Warnf(r.cmd, "%s: --redact %s names nothing, so it hid nothing in this record. %s",
		source, display.ShellWord(pointer), hint)
}

// warnUnsealed tells the sender of a record that it is in the chain, though it could not be sealed.
func warnUnsealed(cmd *cobra.Command, source, home string, err error) {
	cli.Warnf(cmd, "%s: %v. Do not send it again; once the cause is gone, the next record in %s seals it", source, err, home)
}
