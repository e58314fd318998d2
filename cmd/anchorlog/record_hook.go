package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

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
		command = append(command, "--redact", pointer)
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

// fromHook records what an agent has given its hook.
func (r *recording) fromHook(agent *hook.Agent, stdin io.Reader) error {
	const source = "the hook's input"
	text, err := hook.ReadInput(stdin)
	if err != nil {
		return err
	}
	return agent.Records(text, r.pointers, func(record *hook.Record) error {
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
	})
}
