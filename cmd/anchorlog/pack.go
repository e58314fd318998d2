package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/report"
	"github.com/anchorlog/anchorlog/internal/display"
)

func newPackCommand() *cobra.Command {
	return newExportCommand("pack HOME -o FILE", "Write a zip of the chain with all that an offline audit needs", nil)
}

func newDiscloseCommand() *cobra.Command {
	var record uint64
	cmd := newExportCommand("disclose HOME --record N -o FILE", "Write the proof of one record, revealing no other", &record)
	cmd.Flags().Uint64Var(&record, "record", 0, "the record's number `N`, from 1")
	return cmd
}

// newExportCommand makes disclose if record is set, and otherwise pack.
func newExportCommand(use, short string, record *uint64) *cobra.Command {
	var (
		out, state string
		installs   []string
		clients    cli.ClientFlags
	)
	cmd := &cobra.Command{Use: use, Short: short, Args: cli.Positional(cobra.ExactArgs(1))}
	policyPath := cli.AddPolicyFlag(cmd)
	clients.Add(cmd)
	cmd.Flags().StringVarP(&out, "output", "o", "", "the `FILE` to write, which must be new")
	cmd.Flags().StringVar(&state, "state", "", "the install's state `DIR`, if not HOME/anchor")
	cmd.Flags().StringSliceVar(&installs, "install", nil, "use this `ID` in place of the home's present and retired ones")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if out == "" {
			return cli.Usagef(cmd, "-o FILE is required")
		}
		if record != nil && *record == 0 {
			return cli.Usagef(cmd, "--record N is required, and records are numbered from 1")
		}
		// The mistyped name could be that of the chain or a key.
		if _, err := os.Lstat(out); err == nil {
			return fmt.Errorf("%s exists; remove it or choose another name", filepath.Clean(out))
		}
		ids, err := parseInstallIDs(cmd, installs)
		if err != nil {
			return err
		}
		o, path := audit.Options{}, args[0]
		o.Client, err = clients.Options()
		if err != nil {
			return err
		}
		if in, err := install.Open(path, state); err == nil {
			if o.Policy = in.Policy(); in.Plain() {
				path = in.ChainPath()
			}
			if len(ids) == 0 {
				ids, err = chainIDs(cmd, in, o.Client)
				if err != nil {
					return err
				}
			}
		} else if len(ids) == 0 || *policyPath == "" {
			return fmt.Errorf("%w\nWithout an install's state, give --policy and --install", err)
		}
		if *policyPath != "" {
			if o.Policy, err = cli.ReadPolicy(cmd, *policyPath); err != nil {
				return err
			}
		}
		update, finish := cli.NewProgress("reading")
		o.Progress = update
		var r *audit.Report
		var written bool
		if record != nil {
			r, written, err = audit.Disclose(cmd.Context(), out, path, *record, ids, o)
		} else {
			r, written, err = audit.Pack(cmd.Context(), out, path, ids, o)
		}
		if finish(); err != nil {
			return err
		}
		if !written {
			report.PrintFindings(cmd.ErrOrStderr(), r)
			report.PrintAdvice(cmd.ErrOrStderr(), r)
			return cli.Fail(int(verdict.ClassOf(r.Reason)), fmt.Errorf("%s was not written", out))
		}
		for _, f := range r.Findings {
			cli.Warnf(cmd, "the chain does not pass an audit: %s: %s", f.Reason, f.Detail)
		}
		if record == nil && r.OK && r.Unanchored > 0 {
			cli.Warnf(cmd, `no anchor covers %s at the chain's end; to prove all, run "anchorlog submit" and pack again`, display.Count(r.Unanchored, "record"))
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s, as of %s. An auditor checks it with:\n  anchorlog audit %s --policy FILE%s\n",
			display.Text(out), display.Time(r.AsOf), display.ShellWord(out), installArguments(r, ids))
		// Suggesting this evidence's own time would let its maker choose what it has to cover.
		fmt.Fprintln(cmd.OutOrStdout(), "After 15 minutes, the auditor adds --as-of with the time that it has to cover. With --offline, no log is asked.")
		return nil
	}
	return cmd
}

// chainIDs returns the install's present id, and the retired ones that anchored the same chain.
func chainIDs(cmd *cobra.Command, in *install.Install, opts client.Options) ([]anchor.ID, error) {
	ids, others, err := in.ChainIDs(cmd.Context(), opts)
	if len(others) > 0 {
		cli.Warnf(cmd, "left out: %s that did not anchor today's %s, such as %s; for a rotated file, give its path, --policy and --install",
			display.Count(len(others), "retired id"), in.ChainPath(), others[0])
	}
	return ids, err
}

// installArguments names the ids for an audit, without retired keys that never made a statement.
func installArguments(r *audit.Report, ids []anchor.ID) (arguments string) {
	for i, id := range ids {
		used := slices.ContainsFunc(r.Anchors, func(a audit.Anchor) bool { return a.Install == id && a.Latest != nil })
		if used || i == len(ids)-1 {
			arguments += " --install " + id.String()
		}
	}
	return arguments
}
