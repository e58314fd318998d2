package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/hook"
)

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
	command := []string{filepath.ToSlash(program), "record", filepath.ToSlash(home), "--from", agent.Name}
	for _, pointer := range pointers {
		if pointer == "" {
			// Windows PowerShell drops an empty argument.
			command = append(command, "--redact=")
		} else {
			command = append(command, "--redact", pointer)
		}
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Merge this into %s:\n", agent.SettingsFiles)
	if err := cli.PrintJSON(cmd, agent.Settings(command)); err != nil {
		return err
	}
	if agent.NextStep != "" {
		fmt.Fprintln(cmd.ErrOrStderr(), agent.NextStep)
	}
	return nil
}

// fromHook records what an agent has given its hook, and answers the agent. It leaves a failure to [neverBlockAgent].
func (r *recording) fromHook(agent *hook.Agent, stdin io.Reader) (err error) {
	// Go exits with 2 after a panic or a fatal error, which blocks the action.
	// With this, one that is not recovered below ends the process with a signal.
	debug.SetTraceback("crash")
	input, err := hook.ReadInput(stdin)
	sender := agent.Sender(input)
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a bug in anchorlog: %v\n%s", cause, debug.Stack())
		}
		if err != nil {
			err = &hookError{sender: sender, err: err}
		}
	}()
	if err != nil {
		return err
	}
	if err := agent.Records(input, r.pointers, r.appendFromHook); err != nil {
		return err
	}
	fmt.Fprint(r.cmd.OutOrStdout(), sender.SuccessAnswer())
	return nil
}

func (r *recording) appendFromHook(record *hook.Record) error {
	const source = "the hook's input"
	unmatched, err := r.append(source, record.Line, record.Marks)
	if err != nil {
		return err
	}
	for _, pointer := range unmatched {
		if !record.MayMiss(pointer) {
			r.warnUnmatched(source, pointer, hook.PointerHint)
		}
	}
	return nil
}

// A hookError is a failure that came after the hook's input was read, which showed who sent it.
type hookError struct {
	sender *hook.Agent
	err    error
}

func (e *hookError) Error() string { return e.err.Error() }
func (e *hookError) Unwrap() error { return e.err }

// neverBlockAgent makes every failure of the record command, if it runs
// as a hook, end in the way that lets the agent go on. Call it once the command is complete.
func neverBlockAgent(cmd *cobra.Command) {
	answer := func(err error) error {
		agent := hookedAgent(cmd, os.Args[1:])
		if err == nil || agent == nil {
			return err
		}
		return failHook(cmd, agent, err)
	}
	checkArgs, run := cmd.Args, cmd.RunE
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return answer(cli.UsageError(cmd, err)) })
	cmd.Args = func(_ *cobra.Command, args []string) error { return answer(checkArgs(cmd, args)) }
	cmd.RunE = func(_ *cobra.Command, args []string) error { return answer(run(cmd, args)) }
}

// hookedAgent returns the agent as whose hook the record command runs, or nil.
// The arguments are searched because a failure may come before the flags are parsed.
func hookedAgent(cmd *cobra.Command, args []string) *hook.Agent {
	name, _ := cmd.Flags().GetString("from")
	hasFrom := name != ""
	for i, arg := range args {
		if !strings.HasPrefix(arg, "--from") {
			continue
		}
		hasFrom = true
		_, name, _ = strings.Cut(arg, "=")
		if name == "" && i+1 < len(args) {
			name = args[i+1]
		}
	}
	if !hasFrom || name == textSource || slices.Contains(args, "--print-settings") {
		return nil
	}
	return cmp.Or(hook.Find(name), hook.Unknown())
}

// catchBareHook lets the program fail as a hook if an agent has run it without its arguments, as one does that loads Claude
// Code's settings and does not know their member args. Printing help instead would be a broken answer, on which Cursor blocks.
func catchBareHook(root *cobra.Command) {
	// Agents set this variable for their hooks.
	if len(os.Args) > 1 || os.Getenv("CLAUDE_PROJECT_DIR") == "" || stdinIsDevice() {
		return
	}
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		return failHook(cmd, hook.Unknown(), errors.New(`the agent ran this hook without its "args"; `+
			`update the agent, or give it the settings from "anchorlog record HOME --from AGENT --print-settings"`))
	}
}

// failHook says that nothing was recorded, and returns what ends the command with the exit code that the agent needs.
func failHook(cmd *cobra.Command, agent *hook.Agent, err error) error {
	cli.SurviveClosedPipes()
	var sender *hook.Agent
	if failure, wasRead := errors.AsType[*hookError](err); wasRead {
		sender = failure.sender
	} else {
		sender = agent.Sender(unreadInput(cmd))
	}
	err = fmt.Errorf("NOT RECORDED: %w", err)
	stdout, exitCode := sender.FailureAnswer("anchorlog: " + cli.Explain(err))
	fmt.Fprint(cmd.OutOrStdout(), stdout)
	if exitCode != cli.ExitOK {
		return cli.Fail(exitCode, err)
	}
	cli.PrintError(cmd, err)
	// A nil error would let the command go on after a wrong call.
	return cli.Fail(cli.ExitOK, nil)
}

// unreadInputWait bounds how long a hook that has already failed waits for the end of its input.
const unreadInputWait = 3 * time.Second

// unreadInput reads the input of a hook that failed before it got that far. That shows
// which agent is waiting, and spares the agent a broken pipe, which would hide the cause.
func unreadInput(cmd *cobra.Command) hook.Input {
	if stdinIsDevice() {
		return hook.Input{}
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), unreadInputWait)
	defer cancel()
	cmd.SetContext(ctx)
	input, _ := hook.ReadInput(stdinText(cmd))
	return input
}

// stdinIsDevice reports whether stdin is a terminal or the null device, and so no agent's input.
func stdinIsDevice() bool {
	info, err := os.Stdin.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
