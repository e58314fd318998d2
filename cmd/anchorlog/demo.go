package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/log/devlog"
)

func newDemoCommand() *cobra.Command {
	const short = "See the whole story in a few seconds: record, anchor, audit, cheat, get caught"
	return newStoryCommand("demo", short, (*demo).tellCoverUp)
}

// A demo tells a story with the real commands, against a real log in this process.
type demo struct {
	ctx context.Context
	out io.Writer
	dir string
	log *devlog.Server
	// kept is dir as the user named it, or empty if dir is temporary.
	kept string
}

// newStoryCommand returns a command that starts a log in a new folder, and tells one story with it.
func newStoryCommand(use, short string, tell func(*demo) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cli.Positional(cobra.NoArgs)}
	keep := cmd.Flags().String("keep", "", "work in this new `DIR`, and leave it there to explore")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := makeDemoFolder(*keep)
		if err != nil {
			return fmt.Errorf("the demo needs a new folder: %w", err)
		}
		if *keep == "" {
			defer func() { _ = os.RemoveAll(dir) }()
		}
		d := &demo{ctx: cmd.Context(), out: cmd.OutOrStdout(), kept: *keep}
		d.dir, err = filepath.Abs(dir)
		if err != nil {
			return err
		}
		d.log, err = devlog.Start(d.path("log"))
		if err != nil {
			return err
		}
		return errors.Join(tell(d), d.log.Close())
	}
	return cmd
}

// makeDemoFolder makes the folder that the user named, or else a temporary one.
func makeDemoFolder(named string) (string, error) {
	if named == "" {
		return os.MkdirTemp("", "anchorlog-demo-")
	}
	return named, os.Mkdir(named, 0o700)
}

func (d *demo) path(names ...string) string {
	return filepath.Join(d.dir, filepath.Join(names...))
}

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.out, "\n"+format+"\n", args...) }

// show prints an indented block, with paths relative to the demo's folder.
func (d *demo) show(text string) {
	fmt.Fprintln(d.out)
	for line := range strings.Lines(strings.ReplaceAll(text, d.dir+string(filepath.Separator), "")) {
		fmt.Fprintln(d.out, strings.TrimRight("    "+line, " \n"))
	}
}

// try runs a command, and demands an exit code and some words in its output.
func (d *demo) try(stdin string, code int, words string, args ...string) (output string, err error) {
	var out bytes.Buffer
	root := newRoot()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&out)
	got := cli.Finish(root.ExecuteContextC(d.ctx))
	if got != code || !strings.Contains(out.String(), words) {
		const format = "the demo expected exit code %d and %q from \"anchorlog %s\", and got %d; please report this:\n%s"
		return "", cmp.Or(d.ctx.Err(), fmt.Errorf(format, code, words, strings.Join(args, " "), got, &out))
	}
	return out.String(), nil
}

// run is try that shows the command and its output.
func (d *demo) run(code int, words string, args ...string) error {
	output, err := d.try("", code, words, args...)
	if err == nil {
		d.show("$ anchorlog " + strings.Join(args, " ") + "\n" + output)
	}
	return err
}
