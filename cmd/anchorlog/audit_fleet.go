package main

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/report"
	"github.com/anchorlog/anchorlog/cmd/internal/serve"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

// auditMachines is "audit --fleet".
func (c *auditCall) auditMachines(cmd *cobra.Command, evidence string) error {
	fleets, err := c.fleet.source(cmd)
	if err != nil {
		return err
	}
	if time.Until(c.declaredBefore) > time.Minute {
		cli.Warnf(cmd, "--declared-before is in the future, so all that the fleet has declared counts, however late")
	}
	request := fleet.Request{Fleets: fleets, Evidence: evidence, Machine: c.machine, DeclaredBefore: c.declaredBefore}
	serve.SpareMemory()
	showProgress, clearProgress := cli.NewProgress("auditing the fleet")
	result, err := fleet.AuditMachines(cmd.Context(), request, fleet.Options{Audit: c.options, Progress: showProgress, Explain: cli.Explain})
	clearProgress()
	if err != nil {
		return err
	}
	audited := report.FleetAudit{Result: result, Request: request, Options: c.options}
	// The page of a large fleet takes memory, so it is made only on demand.
	if c.pagePath != "" {
		if err := savePage(c.pagePath, audited.Page()); err != nil {
			return err
		}
	}
	switch {
	case *c.json:
		err = printFleetJSON(cmd, *result)
	case c.asCSV:
		err = audited.PrintCSV(cmd.OutOrStdout())
	default:
		err = audited.Print(cmd.OutOrStdout())
	}
	return cmp.Or(err, cli.ExitFor(result.Reason))
}

// printFleetJSON prints a machine at a time, since the text of thousands would take more memory than their audit.
func printFleetJSON(cmd *cobra.Command, result fleet.Result) error {
	machines := result.Machines
	result.Machines = []*fleet.Machine{}
	return cli.PrintLongJSON(cmd, result, machines)
}
