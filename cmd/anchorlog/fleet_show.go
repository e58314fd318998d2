package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/report"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet/keeper"
)

func newFleetShowCommand() *cobra.Command {
	var flags readerFlags
	cmd := &cobra.Command{
		Use:   "show DIR",
		Short: "List a fleet's entries, with when each was anchored",
		Long: `List a fleet's entries, with when each was anchored.

It checks the entries against the log. If the log is away they are still listed, without times.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	flags.add(cmd)
	asJSON := cli.AddJSONFlag(cmd)
	asCSV := cmd.Flags().Bool("csv", false, "print CSV")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *asJSON && *asCSV {
			return cli.Usagef(cmd, "choose one of --csv and --json")
		}
		folder, err := flags.open(cmd, args[0])
		if err != nil {
			return err
		}
		listing, err := folder.List(cmd.Context())
		if err != nil {
			return err
		}
		switch {
		case *asJSON:
			err = cli.PrintJSON(cmd, listing)
		case *asCSV:
			for _, f := range listing.Findings {
				cli.Warnf(cmd, "%s: %s", f.Reason, f.Detail)
			}
			err = report.PrintEntriesCSV(cmd.OutOrStdout(), listing)
		default:
			err = report.PrintEntries(cmd.OutOrStdout(), listing)
		}
		return cmp.Or(err, cli.ExitFor(listing.Reason))
	}
	return cmd
}

// readerFlags belong to the commands that only read a fleet's folder.
type readerFlags struct {
	cli.ClientFlags
	policyPath string
}

func (f *readerFlags) add(cmd *cobra.Command) {
	f.Add(cmd)
	cmd.Flags().StringVar(&f.policyPath, "policy", "", "use this policy or history `FILE` in place of the folder's")
}

func (f *readerFlags) open(cmd *cobra.Command, dir string) (*keeper.Reader, error) {
	clientOptions, err := f.Options()
	if err != nil {
		return nil, err
	}
	if f.policyPath == "" {
		return keeper.OpenReader(dir, nil, clientOptions)
	}
	p, err := cli.ReadPolicy(cmd, f.policyPath)
	if err != nil {
		return nil, err
	}
	return keeper.OpenReader(dir, p, clientOptions)
}

func newFleetPackCommand() *cobra.Command {
	var flags readerFlags
	cmd := &cobra.Command{
		Use:   "pack DIR -o FILE",
		Short: "Write the roster as a zip, with a lookup of every enrolled id",
		Long: `Write the roster as a zip, with a lookup of every id that was ever enrolled.

It goes to the auditor together with the pack of each machine. It holds no key.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	flags.add(cmd)
	out := cmd.Flags().StringP("output", "o", "", "the `FILE` to write, which must be new")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *out == "" {
			return cli.Usagef(cmd, "-o FILE is required")
		}
		if err := checkNew(*out); err != nil {
			return err
		}
		folder, err := flags.open(cmd, args[0])
		if err != nil {
			return err
		}
		job := &export{out: *out}
		r, err := job.run(cmd, func(opts audit.Options) (*audit.Report, bool, error) {
			return folder.Pack(cmd.Context(), *out, opts.Progress)
		})
		if err != nil {
			return err
		}
		if r.OK && r.Unanchored > 0 {
			cli.Warnf(cmd, "entries after number %d are not anchored, and count for nothing; repeat the command that added them", r.Anchored)
		}
		printHowToAuditFleet(cmd, *out, folder.ID(), r)
		return nil
	}
	return cmd
}

func printHowToAuditFleet(cmd *cobra.Command, path string, id anchor.ID, r *audit.Report) {
	out := cmd.OutOrStdout()
	fmt.Fprintf(out, "Wrote %s, as of %s. With the machines' packs in a folder, an auditor checks them all with:\n"+
		"  anchorlog audit FOLDER --fleet %s --fleet-pack %s --policy FILE\n",
		display.Text(path), display.Time(r.AsOf), id, display.ShellWord(path))
	fmt.Fprintln(out, "If this fleet succeeds another, the auditor gives that one's id and pack too.")
	fmt.Fprintln(out, "With --offline, no log is asked. After 15 minutes, that also takes --as-of and --fleet-as-of.")
}
