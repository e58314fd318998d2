package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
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

If the home's redaction.key is lost or was replaced, run it once with
--new-seal-key. That reads no input. It checks the chain against its seal and its
saved anchor, appends an event that says what happened, and seals with a new key.`,
		Example: `  echo '{"event":"deploy","detail":{"version":"1.4"}}' | anchorlog record ~/agent
  anchorlog record ~/agent --from claude-code --print-settings`,
		Args: func(cmd *cobra.Command, args []string) error {
			return neverBlockAgent(cli.Positional(cobra.ExactArgs(1))(cmd, args))
		},
	}
	cmd.Flags().StringVar(&flags.from, "from", "", "read the hook input of this `AGENT`, which is "+agentNames())
	cmd.Flags().BoolVar(&flags.printSettings, "print-settings", false,
		"print the settings that make that agent record here, and record nothing")
	cmd.Flags().StringArrayVar(&flags.redact, "redact", nil,
		"also redact the value at this RFC 6901 `POINTER` into the payload; may be repeated")
	cmd.Flags().BoolVar(&flags.salt, "salt", false,
		"add a random member \"salt\" to each record, so that an erased one cannot be guessed; a hook's always have one")
	cmd.Flags().BoolVar(&flags.newSealKey, "new-seal-key", false,
		"go on with a new redaction.key after the old one was lost or replaced, and say so in the chain")
	cmd.Flags().StringVar(&flags.state, "state", "", "with --new-seal-key, the `DIR` that init was given as --state")
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return neverBlockAgent(cli.UsageError(cmd, err))
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return runRecord(cmd, args[0], flags) }
	return cmd
}

func agentNames() string { return strings.Join(hook.Names(), " or ") }

func runRecord(cmd *cobra.Command, home string, flags recordFlags) error {
	agent := hook.Find(flags.from)
	isNoPointer := func(pointer string) bool { return pointer != "" && pointer[0] != '/' }
	switch {
	// In a hook's settings, it would seal over every later change without anybody deciding to.
	case flags.newSealKey && (flags.from != "" || flags.printSettings || flags.salt || len(flags.redact) > 0):
		return neverBlockAgent(cli.Usagef(cmd, "--new-seal-key is run once, by hand, and goes with no other flag but --state"))
	case flags.newSealKey:
		return newSealKey(cmd, home, flags.state)
	case flags.state != "":
		return neverBlockAgent(cli.Usagef(cmd, "--state goes with --new-seal-key; recording does not need the install's state"))
	case flags.from != "" && agent == nil:
		return neverBlockAgent(cli.Usagef(cmd, "--from knows only %s", agentNames()))
	case flags.printSettings && agent == nil:
		return cli.Usagef(cmd, "--print-settings needs --from %s", agentNames())
	case slices.ContainsFunc(flags.redact, isNoPointer):
		return neverBlockAgent(cli.Usagef(cmd, "--redact takes an RFC 6901 pointer into the payload, such as /env/PIN"))
	case flags.printSettings:
		return printHookSettings(cmd, agent, home, flags.redact)
	}
	if err := recorder.CheckHome(home); err != nil {
		return neverBlockAgent(err)
	}

	cli.SurviveClosedPipes()
	r := &recording{cmd: cmd, home: home, pointers: flags.redact, salt: flags.salt, recorder: recorder.New(home)}
	defer r.recorder.Release()
	var err error
	if agent != nil {
		err = r.fromHook(agent, stdinText(cmd))
	} else {
		err = r.fromLines(stdinText(cmd))
	}
	return neverBlockAgent(cli.FaultError(err))
}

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

// printHookSettings prints the settings that make an agent run this very program as its hook.
func printHookSettings(cmd *cobra.Command, agent *hook.Agent, home string, pointers []string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	home, err = filepath.Abs(home)
	if err != nil {
		return err
	}
	command := fmt.Sprintf("%s record %s --from %s",
		display.ShellWord(filepath.ToSlash(program)), display.ShellWord(filepath.ToSlash(home)), agent.Name)
	for _, pointer := range pointers {
		command += " --redact " + display.ShellWord(pointer)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Merge this into %s:\n", agent.SettingsFiles)
	return cli.PrintJSON(cmd, agent.Settings(command))
}

// neverBlockAgent changes the exit code of a hook's failure. Claude Code takes 2 as
// "block this action", and shows any other failure to the user and goes on. The
// arguments are searched because a failure may come before the flags are parsed.
func neverBlockAgent(err error) error {
	isHook := slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(arg, "--from") })
	if err == nil || !isHook {
		return err
	}
	return cli.Fail(cli.ExitWrong, fmt.Errorf("NOT RECORDED: %w", err))
}

// A recording is one run of the record command. It feeds stdin to a recorder, and prints the warnings.
type recording struct {
	cmd      *cobra.Command
	home     string
	pointers []string // the values of --redact
	salt     bool
	recorder *recorder.Recorder
}

// fromHook records what an agent has given its hook.
func (r *recording) fromHook(agent *hook.Agent, stdin io.Reader) error {
	const source = "the hook's input"
	return agent.Read(stdin, r.pointers, func(record *hook.Record) error {
		unmatched, err := r.append(source, record.Line, record.Marks)
		if err != nil {
			return err
		}
		for _, pointer := range unmatched {
			if !record.MayMiss(pointer) {
				r.warnUnmatched(source, pointer, agent.PointerHint)
			}
		}
		return nil
	})
}

// fromLines records each line of stdin that is not blank, and stops at the first that cannot be recorded.
func (r *recording) fromLines(stdin io.Reader) error {
	lines := scanLines(r.recorder.ReleaseOnRead(stdin), oatr.MaxRecordSize+len("\r\n"))
	number := 1 // of the line at hand
	recorded := 0
	stop := func(err error) error {
		if errors.Is(err, bufio.ErrTooLong) {
			err = fmt.Errorf("longer than %d MiB, the limit for a record", oatr.MaxRecordSize>>20)
		}
		return fmt.Errorf("stdin line %d: %w; %s before it recorded, and none from there on",
			number, err, display.Count(recorded, "record"))
	}
	marks := oatr.Marks{Payload: slices.Compact(slices.Sorted(slices.Values(r.pointers))), Salt: r.salt}
	// A pointer is reported at its first miss, since the input may never end, and with its total at the end.
	misses := map[string]int{}
	defer func() { r.warnRepeatedMisses(misses, recorded) }()

	for ; lines.Scan(); number++ {
		line := lines.Bytes()
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		if len(line) > oatr.MaxRecordSize {
			return stop(bufio.ErrTooLong)
		}
		source := fmt.Sprint("stdin line ", number)
		unmatched, err := r.append(source, recorder.QuoteDeepValues(line), marks)
		if err != nil {
			// A read that fails leaves half a line, and is then the real cause.
			return stop(cmp.Or(lines.Err(), err))
		}
		recorded++
		for _, pointer := range unmatched {
			misses[pointer]++
			if misses[pointer] == 1 {
				r.warnUnmatched(source, pointer, `A pointer starts inside "action.payload", or inside an event's "detail"`)
			}
		}
	}
	if err := lines.Err(); err != nil {
		return stop(err)
	}
	if recorded == 0 {
		// Even with nothing to record, the command makes a new home or repairs one.
		return r.recorder.Acquire(r.cmd.Context())
	}
	return nil
}

// append returns an error only if the record is not in the chain. Otherwise it returns
// the pointers into the payload that named nothing. source names the input in warnings.
func (r *recording) append(source string, record []byte, marks oatr.Marks) (unmatched []string, err error) {
	result, err := r.recorder.Append(r.cmd.Context(), record, marks)
	if err != nil {
		return nil, err
	}
	if result.Unsealed != nil {
		warnUnsealed(r.cmd, source, r.home, result.Unsealed)
	}
	if result.Shortened {
		cli.Warnf(r.cmd, "%s: recorded, with its longest values cut to keep the record within %d MiB",
			source, oatr.MaxRecordSize>>20)
	}
	return result.Unmatched, nil
}

func (r *recording) warnUnmatched(source, pointer, hint string) {
	cli.Warnf(r.cmd, "%s: --redact %s names nothing, so it hid nothing in this record. %s",
		source, display.ShellWord(pointer), hint)
}

// warnRepeatedMisses gives the total for each pointer that named nothing in more than one record.
func (r *recording) warnRepeatedMisses(misses map[string]int, recorded int) {
	for _, pointer := range slices.Sorted(maps.Keys(misses)) {
		if misses[pointer] > 1 {
			cli.Warnf(r.cmd, "--redact %s named nothing in %s of %s",
				display.ShellWord(pointer), display.Number(misses[pointer]), display.Count(recorded, "record"))
		}
	}
}

// warnUnsealed tells the sender of a record that it is in the chain, though it could not be sealed.
func warnUnsealed(cmd *cobra.Command, source, home string, err error) {
	cli.Warnf(cmd, "%s: %v. Do not send it again; once the cause is gone, the next record in %s seals it", source, err, home)
}
