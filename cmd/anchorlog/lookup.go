package main

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/report"
	"github.com/anchorlog/anchorlog/internal/display"
)

// A lookupCall is what the flags of "lookup" ask for.
type lookupCall struct {
	auditFlags
	record      uint64
	receiptPath string
}

func newLookupCommand() *cobra.Command {
	var c lookupCall
	cmd := &cobra.Command{
		Use:   "lookup ID --policy FILE",
		Short: "Show an install's latest statement, verified",
		Example: `  anchorlog lookup $ID --policy policy
  anchorlog lookup $ID --policy policy --record 42 -o 42.tlog-proof`,
		Args: cli.Positional(cobra.ExactArgs(1)),
		RunE: c.run,
	}
	c.add(cmd)
	cmd.Flags().Uint64Var(&c.record, "record", 0, "show the first statement that covers record `N`")
	cmd.Flags().StringVarP(&c.receiptPath, "output", "o", "", "save the statement's receipt to `FILE`")
	return cmd
}

func (c *lookupCall) run(cmd *cobra.Command, args []string) error {
	saved := false
	defer func() {
		if !saved {
			warnOfOldReceipt(cmd, c.receiptPath)
		}
	}()
	ids, err := parseInstallIDs(cmd, args)
	if err != nil {
		return err
	}
	if cmd.Flags().Changed("record") && c.record == 0 {
		return cli.Usagef(cmd, "records are numbered from 1")
	}
	var options audit.Options
	if err := c.fill(cmd, &options); err != nil {
		return err
	}
	if err := checkReplaceable(c.receiptPath, isStatementReceipt); err != nil {
		return err
	}
	r, found, err := audit.Lookup(cmd.Context(), ids[0], c.record, options)
	if err != nil {
		return err
	}
	if r.OK {
		if err := saveReceipt(c.receiptPath, found.Receipt); err != nil {
			return err
		}
		saved = true
	}
	if *c.json {
		return cmp.Or(printLookupJSON(cmd, r, found), cli.ExitFor(r.Reason))
	}
	c.printText(cmd.OutOrStdout(), r, found)
	return cli.ExitFor(r.Reason)
}

func printLookupJSON(cmd *cobra.Command, r *audit.Report, found *audit.Found) error {
	return cli.PrintJSON(cmd, struct {
		cli.Envelope[audit.Finding]
		Anchored  uint64         `json:"anchored"`
		Anchors   []audit.Anchor `json:"anchors"`
		Statement *audit.Found   `json:"statement"`
		AsOf      time.Time      `json:"asOf,omitzero"`
	}{cli.NewEnvelope(r.Reason, r.Findings), r.Anchored, r.Anchors, found, r.AsOf})
}

func (c *lookupCall) printText(w io.Writer, r *audit.Report, found *audit.Found) {
	if !r.OK {
		report.PrintFindings(w, r)
		report.PrintAdvice(w, r)
		return
	}
	fmt.Fprintf(w, "%s anchored, as of %s\n", display.Count(r.Anchored, "record"), display.Time(r.AsOf))
	fmt.Fprintf(w, "The statement at index %d of %s covers %s, with the root %s, and existed by %s%s.\n",
		found.Index, display.Text(found.Log), display.Count(found.Records, "record"), found.Root, display.Time(found.Time),
		report.UnderPolicy(found.Policy))
	if found.Closed {
		fmt.Fprintln(w, "It closes the series.")
	}
	if c.record > 0 {
		fmt.Fprintf(w, "That it is the first to cover record %d, and was accepted, is the log's word.\n", c.record)
	}
	report.PrintEndedLogs(w, r)
}
