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

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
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

func newStoryCommand(use, short string, tell func(*demo) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cli.Positional(cobra.NoArgs)}
	keep := cmd.Flags().String("keep", "", "work in this new `DIR`, and leave it there to explore")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		d := &demo{ctx: cmd.Context(), out: cmd.OutOrStdout(), dir: *keep, kept: *keep}
		if *keep != "" {
			err = os.Mkdir(*keep, 0o700)
		} else if d.dir, err = os.MkdirTemp("", "anchorlog-demo-"); err == nil {
			defer func() { _ = os.RemoveAll(d.dir) }()
		}
		if err != nil {
			return fmt.Errorf("the demo needs a new folder: %w", err)
		}
		if d.dir, err = filepath.Abs(d.dir); err != nil {
			return err
		}
		if d.log, err = devlog.Start(d.path("log")); err != nil {
			return err
		}
		return errors.Join(tell(d), d.log.Close())
	}
	return cmd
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
	if got := cli.Finish(root.ExecuteContextC(d.ctx)); got != code || !strings.Contains(out.String(), words) {
		return "", cmp.Or(d.ctx.Err(), fmt.Errorf("the demo expected exit code %d and %q from \"anchorlog %s\", and got %d; please report this:\n%s",
			code, words, strings.Join(args, " "), got, &out))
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

// A coverUp is the story of an owner who holds every key. After an error its steps do nothing.
type coverUp struct {
	*demo
	home, id string
	err      error
}

func (c *coverUp) say(text string) {
	if c.err == nil {
		c.demo.say("%s", text)
	}
}

// run shows the first lines of a command's output.
func (c *coverUp) run(lines, code int, words string, args ...string) {
	if c.err != nil {
		return
	}
	var output string
	if output, c.err = c.try("", code, words, args...); c.err == nil {
		all := strings.SplitAfter(output, "\n")
		c.show("$ anchorlog " + strings.ReplaceAll(strings.Join(args, " "), c.id, "$ID") + "\n" + strings.Join(all[:min(lines, len(all))], ""))
	}
}

func (c *coverUp) audit(lines, code int, words string, args ...string) {
	c.run(lines, code, words, append(append([]string{"audit"}, args...), "--policy", c.log.PolicyPath, "--install", c.id)...)
}

func (c *coverUp) record(commands ...string) {
	var lines string
	for _, command := range commands {
		lines += fmt.Sprintf(`{"event":"shell","detail":{"command":%q}}`+"\n", command)
	}
	if c.err == nil {
		_, c.err = c.try(lines, cli.ExitOK, "", "record", c.home)
	}
}

// cut keeps the chain's first records, and seals them with the home's own key.
func (c *coverUp) cut(records uint64) error {
	key, keyErr := oatr.ReadKey(c.home)
	chain, err := os.ReadFile(filepath.Join(c.home, oatr.ChainFile))
	if err := cmp.Or(c.err, keyErr, err); err != nil {
		return err
	}
	end, err := oatr.Read(bytes.NewReader(chain), oatr.ReadOptions{}, func(r *oatr.Record) error {
		if r.Records > records {
			return oatr.SkipRest
		}
		return nil
	})
	return errors.Join(err, os.Truncate(filepath.Join(c.home, oatr.ChainFile), end.Offset+1),
		os.WriteFile(filepath.Join(c.home, oatr.SealFile), oatr.NewSeal(key, end.Records, end.Head).Bytes(), 0o644))
}

func (d *demo) tellCoverUp() error {
	const all, damning = 100, "psql prod -c 'DROP TABLE orders'"
	fmt.Fprintln(d.out, `An agent does damage, and the owner of its machine, who holds every key, tries to hide it.
(The log and its four witnesses run in this process, so they are not independent.)`)
	c := &coverUp{demo: d, home: d.path("agent")}
	output, err := d.try("", cli.ExitOK, "", "init", c.home, "--policy", d.log.PolicyPath)
	if err != nil {
		return err
	}
	for line := range strings.Lines(output) {
		if line = strings.TrimSpace(line); len(line) == 64 && !strings.Contains(line, " ") {
			c.id = line
		}
	}
	c.say("1. The machine gets an id. An auditor keeps that and the policy, and needs nothing else.")
	d.show("$ ID=$(anchorlog init agent --policy " + d.log.PolicyPath + ")\n$ echo $ID\n" + c.id)

	c.say("2. The agent works, and each record is anchored. The log sees only hashes.")
	c.record("git pull", "make test")
	d.show("record 1  git pull\nrecord 2  make test")
	c.run(1, cli.ExitOK, "", "submit", c.home)
	c.record(damning)
	d.show("record 3  " + damning)
	c.run(1, cli.ExitOK, "", "submit", c.home)

	c.say("3. The auditor holds the chain against its anchors, and takes a pack to keep.")
	c.audit(all, cli.ExitOK, "OK: complete as of", c.home)
	if c.err == nil {
		c.err = d.run(cli.ExitOK, "Wrote", "pack", c.home, "-o", d.path("evidence.zip"))
	}

	c.say("4. The owner cuts record 3 off and seals the chain again. That fools the local check, but not the audit.")
	c.err = c.cut(2)
	c.run(1, cli.ExitOK, "OK", "verify", c.home)
	c.audit(1, cli.ExitWrong, "FAILED truncated", c.home)

	c.say("5. The owner writes harmless records in its place. They cannot be anchored, and the audit finds the spot.")
	c.record("psql prod -c 'SELECT 1'", "git push")
	c.run(1, cli.ExitWrong, "rewritten", "submit", c.home)
	c.audit(1, cli.ExitWrong, "FAILED rewritten: the first change is in record 3,", c.home)

	c.say("6. The owner deletes the chain, the seal and the seal's key, as if the agent had never run.")
	for _, name := range []string{oatr.ChainFile, oatr.SealFile, oatr.KeyFile} {
		c.err = cmp.Or(c.err, os.Remove(filepath.Join(c.home, name)))
	}
	c.audit(1, cli.ExitWrong, "FAILED erased", c.home)

	c.say("7. The log is switched off. The pack still proves all three records.")
	c.err = cmp.Or(c.err, d.log.Close())
	c.audit(1, cli.ExitOK, "3 records as anchored", d.path("evidence.zip"), "--offline")

	c.say(`Cut, rewritten, erased: each was caught. To run a log of your own, try "anchorlog dev DIR".`)
	if d.kept != "" {
		c.say(fmt.Sprintf("The files are in %s. Try:\n    anchorlog audit %s --offline --as-of 24h --policy %s --install %s",
			display.ShellWord(d.kept), display.ShellWord(filepath.Join(d.kept, "evidence.zip")), display.ShellWord(filepath.Join(d.kept, "log", "policy")), c.id))
	}
	return c.err
}
