package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/report"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

// auditMachines is "audit --fleet".
func (c *auditCall) auditMachines(cmd *cobra.Command, evidence string) error {
	fleets, err := c.fleet.source(cmd)
	if err != nil {
		return err
	}
	request := fleet.Request{Fleets: fleets, Evidence: evidence, Machine: c.machine, DeclaredBefore: c.declaredBefore}
	showProgress, clearProgress := cli.NewProgress("auditing the fleet")
	result, err := fleet.AuditMachines(cmd.Context(), request, fleet.Options{Audit: c.options, Progress: showProgress, Explain: cli.Explain})
	clearProgress()
	if err != nil {
		return err
	}
	if *c.json {
		return cmp.Or(cli.PrintJSON(cmd, result), cli.ExitFor(result.Reason))
	}
	for _, f := range result.Findings {
		report.PrintSection(cmd.OutOrStdout(), string(f.Reason), []string{f.Detail})
	}
	return cli.ExitFor(result.Reason)
}
