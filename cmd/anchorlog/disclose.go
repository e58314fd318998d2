package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/evidence/disclosure"
	"github.com/anchorlog/anchorlog/internal/listing"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

func newDiscloseCommand() *cobra.Command {
	var flags exportFlags
	var filter filterFlags
	cmd := &cobra.Command{
		Use:   "disclose HOME {--record RECORDS | FILTERS} -o FILE",
		Short: "Write the proof of some records, revealing no other",
		Long: `Write the proof of some records, revealing no other. Choose them by number, or with
the filters of "anchorlog show", which lists the same records.

A selection is not proved complete: nothing shows that you left out no record of the
same session, time or kind. To prove that, make a pack.`,
		Example: `  anchorlog disclose ~/agent --record 7,12-40 -o records.txt
  anchorlog disclose ~/agent --session 4f1c --verdict deny -o denied.txt`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	flags.add(cmd)
	filter.add(cmd)
	noStamps := cmd.Flags().Bool("no-stamps", false, "leave out the records' time stamps, for an auditor whose release knows none")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := flags.requireOutput(cmd); err != nil {
			return err
		}
		if err := filter.parse(cmd); err != nil {
			return err
		}
		if filter.Records == nil && !filter.ReadsRecords() {
			return cli.Usagef(cmd, "choose the records, with --record RECORDS or a filter such as --session")
		}
		job, err := flags.newExport(cmd, args[0])
		if err != nil {
			return err
		}
		job.opts.NoStamps = *noStamps
		records, err := job.chooseRecords(cmd, &filter)
		if err != nil {
			return err
		}
		return job.disclose(cmd, records)
	}
	return cmd
}

// chooseRecords returns the numbers of the records to disclose, of which there is at least one.
func (e *export) chooseRecords(cmd *cobra.Command, filter *filterFlags) (recordset.Set, error) {
	if !filter.ReadsRecords() {
		return filter.Records, nil
	}
	found, err := listing.Select(cmd.Context(), e.chain, e.opts.State, filter.Filter)
	if err != nil {
		return nil, err
	}
	filter.warnOfMistakes(cmd, found.Totals)
	if len(found.Missing) > 0 {
		cli.Warnf(cmd, "missing from the chain, and so left out whether they would match or not: %s", found.Missing.Describe())
	}
	if len(found.Numbers) == 0 {
		return nil, fmt.Errorf(`no record matches, so %s was not written; try the filters with "anchorlog show"`, e.out)
	}
	return found.Numbers, nil
}

func (e *export) disclose(cmd *cobra.Command, records recordset.Set) error {
	if err := disclosure.CheckCount(records.Count()); err != nil {
		return err
	}
	r, err := e.run(cmd, func(opts audit.Options) (*audit.Report, bool, error) {
		r, written, err := audit.DiscloseRecords(cmd.Context(), e.out, e.chain, records.Numbers(), e.ids, opts)
		if r != nil {
			// A disclosure shows no other records anyway, so their gaps need no excuse.
			r.Findings = slices.DeleteFunc(r.Findings, func(f audit.Finding) bool { return f.Reason == audit.Withheld })
		}
		return r, written, err
	})
	if err != nil {
		return err
	}
	if slices.Contains(r.Notes, disclosure.NoteCoarseTimes) {
		cli.Warnf(cmd, "%s", disclosure.NoteCoarseTimes)
	}
	e.printHowToAudit(cmd, r)
	if records.Count() > 1 {
		fmt.Fprintf(cmd.OutOrStdout(), "It holds %s. A selection is not proved complete: only a pack shows that nothing was left out.\n",
			records.Describe())
	}
	return nil
}
