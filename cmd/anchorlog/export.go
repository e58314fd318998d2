package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/report"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/evidence"
	"github.com/anchorlog/anchorlog/internal/stamp"
)

// exportFlags are those that pack and disclose share.
type exportFlags struct {
	out, state string
	installs   []string
	policyPath *string
	clients    cli.ClientFlags
}

func (f *exportFlags) add(cmd *cobra.Command) {
	f.policyPath = cli.AddPolicyFlag(cmd)
	f.clients.Add(cmd)
	cmd.Flags().StringVarP(&f.out, "output", "o", "", "the `FILE` to write, which must be new")
	cmd.Flags().StringVar(&f.state, "state", "", "the install's state `DIR`, if not HOME/anchor")
	cmd.Flags().StringSliceVar(&f.installs, "install", nil, "use this `ID` in place of the home's present and retired ones")
}

func (f *exportFlags) requireOutput(cmd *cobra.Command) error {
	if f.out == "" {
		return cli.Usagef(cmd, "-o FILE is required")
	}
	return nil
}

// An export is a pack or a disclosure that is about to be made.
type export struct {
	// out is the file to write, and chain the home or the chain file to read.
	out, chain string
	ids        []anchor.ID
	opts       audit.Options
}

// checkNew refuses to write over a file. A mistyped name could be that of the chain or a key.
func checkNew(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists; remove it or choose another name", filepath.Clean(path))
	}
	return nil
}

// newExport takes the ids and the policy from the flags, and otherwise from the home's install.
func (f *exportFlags) newExport(cmd *cobra.Command, home string) (*export, error) {
	if err := checkNew(f.out); err != nil {
		return nil, err
	}
	ids, err := parseInstallIDs(cmd, f.installs)
	if err != nil {
		return nil, err
	}
	clientOptions, err := f.clients.Options()
	if err != nil {
		return nil, err
	}
	job := &export{out: f.out, chain: home, ids: ids, opts: audit.Options{Client: clientOptions}}

	in, err := install.Open(home, f.state)
	flagsSuffice := len(ids) > 0 && *f.policyPath != ""
	if err != nil && !flagsSuffice {
		return nil, fmt.Errorf("%w\nWithout an install's state, give --policy and --install", err)
	}
	if err == nil {
		if err := job.takeDefaults(cmd, in); err != nil {
			return nil, err
		}
	}
	if *f.policyPath != "" {
		job.opts.Policy, err = cli.ReadPolicy(cmd, *f.policyPath)
		if err != nil {
			return nil, err
		}
	}
	return job, nil
}

// takeDefaults takes an install's policy and file. Unless there are ids
// already, it also takes its present id and the retired ones that anchored the same chain.
func (e *export) takeDefaults(cmd *cobra.Command, in *install.Install) error {
	e.opts.Policy = in.Policy()
	e.opts.State = filepath.Dir(in.ReceiptPath())
	if len(e.ids) > 0 {
		return nil
	}
	ids, others, err := in.ChainIDs(cmd.Context(), e.opts.Client)
	if err != nil {
		return err
	}
	if len(others) > 0 {
		cli.Warnf(cmd, "left out: %s that did not anchor today's %s, such as %s; "+
			"for a rotated file, give its path, --policy and --install",
			display.Count(len(others), "retired id"), in.ChainPath(), others[0])
	}
	e.ids = ids
	return nil
}

// run calls write while it shows the progress, and prints the chain's findings. It fails if nothing was written.
func (e *export) run(cmd *cobra.Command, write func(audit.Options) (*audit.Report, bool, error)) (*audit.Report, error) {
	update, finish := cli.NewProgress("reading")
	opts := e.opts
	opts.Progress = update
	r, written, err := write(opts)
	finish()
	if err != nil {
		return nil, err
	}
	if !written {
		report.PrintFindings(cmd.ErrOrStderr(), r)
		report.PrintAdvice(cmd.ErrOrStderr(), r)
		return nil, cli.Fail(int(verdict.ClassOf(r.Reason)), fmt.Errorf("%s was not written", e.out))
	}
	if slices.Contains(r.Notes, evidence.NoteArchiveAway) {
		cli.Warnf(cmd, "%s", evidence.NoteArchiveAway)
	}
	for _, f := range r.Findings {
		if f.Reason == audit.Withheld {
			cli.Warnf(cmd, "%s; an audit passes only if the fleet has declared that, or if it asks about a later period", f.Detail)
			continue
		}
		cli.Warnf(cmd, "the chain does not pass an audit: %s: %s", f.Reason, f.Detail)
	}
	for _, note := range r.Notes {
		if strings.HasPrefix(note, stamp.NotePrefix) {
			cli.Warnf(cmd, "%s", note)
		}
	}
	isOfEarlierKey := func(f audit.Finding) bool {
		return len(e.ids) > 1 && slices.Contains(e.ids[:len(e.ids)-1], f.Install)
	}
	if slices.ContainsFunc(r.Findings, isOfEarlierKey) {
		cli.Warnf(cmd, "those records were anchored under an earlier key. In a fleet that is expected after a declared loss, and on a clone")
	}
	return r, nil
}

func (e *export) printHowToAudit(cmd *cobra.Command, r *audit.Report) {
	out := cmd.OutOrStdout()
	arguments := installArguments(r, e.ids)
	if !e.opts.Since.IsZero() {
		arguments += " --since " + e.opts.Since.UTC().Format(time.RFC3339)
	}
	if !e.opts.Until.IsZero() {
		arguments += " --as-of " + e.opts.Until.UTC().Format(time.RFC3339)
	}
	fmt.Fprintf(out, "Wrote %s, as of %s. An auditor checks it with:\n  anchorlog audit %s --policy FILE%s\n",
		display.Text(e.out), display.Time(r.AsOf), display.ShellWord(e.out), arguments)
	if len(e.opts.Policy.Earlier) > 0 {
		fmt.Fprintln(out, "FILE is the history that this was made with.")
	}
	// Suggesting this evidence's own time would let its maker choose what it has to cover.
	if e.opts.Until.IsZero() {
		fmt.Fprint(out, "After 15 minutes, the auditor adds --as-of with the time that it has to cover. ")
	}
	fmt.Fprintln(out, "With --offline, no log is asked.")
}

// installArguments names the ids for an audit, without retired keys that never made a statement.
func installArguments(r *audit.Report, ids []anchor.ID) string {
	var arguments string
	for i, id := range ids {
		isPresentKey := i == len(ids)-1
		madeStatement := slices.ContainsFunc(r.Anchors, func(a audit.Anchor) bool { return a.Install == id && a.Latest != nil })
		if isPresentKey || madeStatement {
			arguments += " --install " + id.String()
		}
	}
	return arguments
}
