package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/policyfile"
)

// A policyOutput is the file to which a command writes a policy or a history.
type policyOutput struct {
	path  string
	force bool
}

func (o *policyOutput) addFlags(cmd *cobra.Command, usage string) {
	cmd.Flags().StringVarP(&o.path, "output", "o", "", usage)
	cmd.Flags().BoolVar(&o.force, "force", false, "replace that file if it exists")
}

// check fails early where write would fail after long work.
func (o *policyOutput) check() error {
	_, err := os.Lstat(o.path)
	if err == nil && !o.force {
		return fmt.Errorf("%s exists; name another file, or replace it with --force", o.path)
	}
	if _, err := os.Stat(filepath.Dir(o.path)); err != nil {
		return fmt.Errorf("cannot write %s: %w", o.path, err)
	}
	return nil
}

func (o *policyOutput) write(p *policy.Policy) error {
	if err := o.check(); err != nil {
		return err
	}
	if o.force {
		return durable.WriteFile(o.path, p.Source, 0o644)
	}
	return durable.Create(o.path, p.Source, 0o644)
}

func newPolicyNewCommand() *cobra.Command {
	var draft policyfile.Draft
	var output policyOutput
	cmd := &cobra.Command{
		Use:   "new [FILE | LINE]... [-o FILE]",
		Short: "Write a policy from the lines that log init and witness init print",
		Long: `Write a policy from the lines that "log init" and "witness init" print. Give files
that hold them, or the lines themselves in quotes; with neither, or with -, they
are read from stdin. Other text around them is ignored. A FILE may also be a
policy, or a history, which gives today's logs and witnesses but not its quorum.

The quorum is more than two thirds of the witnesses, or two of three. Any two
quorums then share a witness, and from three witnesses on, one can be down.`,
		Example: `  anchorlog policy new log.line w1.line w2.line w3.line w4.line -o policy
  anchorlog policy new policy w5.line --without w1.example -o policy.next`,
	}
	output.addFlags(cmd, "write the policy to this `FILE`, and not to stdout")
	cmd.Flags().IntVar(&draft.Quorum, "quorum", 0, "demand `N` of the witnesses")
	cmd.Flags().BoolVar(&draft.Unsafe, "unsafe", false, "allow a quorum of half the witnesses or fewer, or no witness at all")
	cmd.Flags().StringArrayVar(&draft.Without, "without", nil,
		"leave out the witness or log with this `NAME`, or the key NAME+ID (repeatable)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("quorum") && draft.Quorum < 1 {
			return cli.Usagef(cmd, "--quorum must be at least 1")
		}
		if len(args) == 0 {
			args = []string{"-"}
		}
		for i, arg := range args {
			lines, err := readPolicyLines(cmd, arg, i+1)
			if err != nil {
				return err
			}
			draft.Lines = append(draft.Lines, lines...)
		}
		return writeNewPolicy(cmd, draft, output)
	}
	return cmd
}

// readPolicyLines takes the argument at a position, which is a file, a pasted line, or - for stdin.
func readPolicyLines(cmd *cobra.Command, arg string, position int) ([]policyfile.Line, error) {
	name, text := arg, arg
	var err error
	switch {
	case arg == "-":
		name = "stdin"
		text, err = readPastedText(cmd)
	case policyfile.HasKey(arg):
		name = fmt.Sprintf("argument %d", position) // it may be a private key
	default:
		text, err = cli.ReadText(arg, policy.MaxHistorySize)
	}
	if errors.Is(err, fs.ErrNotExist) && (arg == "log" || arg == "witness") {
		return nil, cli.Usagef(cmd, "put each line in quotes, as one argument")
	}
	if err != nil {
		return nil, err
	}
	lines, err := policyfile.FindLines(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return lines, nil
}

func readPastedText(cmd *cobra.Command) (string, error) {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		fmt.Fprintln(cmd.ErrOrStderr(), "Paste the lines of the log and the witnesses, then press Ctrl-D (on Windows, Ctrl-Z and Enter).")
	}
	text, err := io.ReadAll(io.LimitReader(stdinText(cmd), policy.MaxHistorySize+1))
	if len(text) > policy.MaxHistorySize {
		return "", fmt.Errorf("stdin has more than %d bytes", policy.MaxHistorySize)
	}
	return string(text), err
}

func writeNewPolicy(cmd *cobra.Command, draft policyfile.Draft, output policyOutput) error {
	composed, err := policyfile.Compose(draft)
	if err != nil {
		return err
	}
	if output.path == "" {
		_, err = cmd.OutOrStdout().Write(composed.Policy.Source)
	} else {
		err = output.write(composed.Policy)
	}
	if err != nil {
		return err
	}
	// No checksum covers a URL, so only the user can see that one was cut short.
	described := policyfile.Describe(composed.Policy)
	for _, log := range described.Logs {
		fmt.Fprintf(cmd.ErrOrStderr(), "log      %s\n", display.Text(log.Origin+" "+describeURL(log.URL)))
	}
	for _, w := range described.Witnesses {
		fmt.Fprintf(cmd.ErrOrStderr(), "witness  %s\n", display.Text(w.Name+" "+describeURL(w.URL)))
	}
	fmt.Fprintln(cmd.ErrOrStderr(), composed.Quorum)
	for _, warning := range composed.Warnings {
		cli.Warnf(cmd, "%s", warning)
	}
	return nil
}
