package main

import (
	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
)

func newDiscloseCommand() *cobra.Command {
	var flags exportFlags
	cmd := &cobra.Command{
		Use:   "disclose HOME --record N -o FILE",
		Short: "Write the proof of one record, revealing no other",
		Args:  cli.Positional(cobra.ExactArgs(1)),
	}
	flags.add(cmd)
	record := cmd.Flags().Uint64("record", 0, "the record's number `N`, from 1")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := flags.requireOutput(cmd); err != nil {
			return err
		}
		if *record == 0 {
			return cli.Usagef(cmd, "--record N is required, and records are numbered from 1")
		}
		job, err := flags.newExport(cmd, args[0])
		if err != nil {
			return err
		}
		r, err := job.run(cmd, func(opts audit.Options) (*audit.Report, bool, error) {
			return audit.Disclose(cmd.Context(), job.out, job.chain, *record, job.ids, opts)
		})
		if err != nil {
			return err
		}
		job.printHowToAudit(cmd, r)
		return nil
	}
	return cmd
}
