package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/report"
	"github.com/anchorlog/anchorlog/internal/callbundle"
)

// This file has what show does with a bundle, and how it writes a page.

// maxCallsOnPage keeps a page to what a browser and a person can take.
const maxCallsOnPage = 200

// showInBundle shows one call of a bundle.
func (f *a2aShowFlags) showInBundle(cmd *cobra.Command, c *callbundle.Case, callID string) error {
	call, err := c.CheckCall(cmd.Context(), callID)
	if err != nil {
		return err
	}
	subject := report.Calls{Name: c.Path, Rules: c.Rules, Bundle: c}
	if err := f.writeCallPage(cmd.Context(), subject, c, call); err != nil {
		return err
	}
	return f.print(cmd, call)
}

// writeCallPage writes the page of one call, if one was asked for.
func (f *a2aShowFlags) writeCallPage(ctx context.Context, subject report.Calls, from store.Source, call *store.Call) error {
	if f.pagePath == "" {
		return nil
	}
	subject.Verdict = call.Verdict
	subject.Shown = []report.ShownCall{report.ShowCall(ctx, from, call, subject.Rules)}
	return savePage(f.pagePath, report.CallsPage(subject))
}

// showBundle checks a whole bundle, and lists its calls.
func (f *a2aShowFlags) showBundle(cmd *cobra.Command, c *callbundle.Case) error {
	ctx := cmd.Context()
	checked, err := c.Check(ctx, store.DefaultLimit)
	if err != nil {
		return err
	}
	if err := f.writeBundlePage(ctx, c, checked); err != nil {
		return err
	}
	listed, err := c.List(ctx)
	if err != nil {
		return err
	}
	if *f.asJSON {
		whole := struct {
			*callbundle.Checked
			List []store.Summary `json:"list"`
		}{checked, listed}
		return cmp.Or(cli.PrintJSON(cmd, whole), cli.ExitFor(checked.Reason))
	}
	printBundleChecked(cmd.OutOrStdout(), checked)
	if len(listed) > 0 {
		fmt.Fprintln(cmd.OutOrStdout())
		err = printCalls(cmd.OutOrStdout(), listed)
	}
	if len(listed) == store.MaxLimit {
		fmt.Fprintln(cmd.OutOrStdout(), "The list ends here, and the verdict covers all. For later calls, give a later --since.")
	}
	return cmp.Or(err, cli.ExitFor(checked.Reason))
}

// writeBundlePage puts the calls with a finding first, so that a limit leaves out those that match.
func (f *a2aShowFlags) writeBundlePage(ctx context.Context, c *callbundle.Case, checked *callbundle.Checked) error {
	if f.pagePath == "" {
		return nil
	}
	var ids []string
	for _, finding := range checked.Findings {
		ids = append(ids, finding.CallID)
	}
	subject := report.Calls{Name: c.Path, Rules: c.Rules, Bundle: c, Verdict: checked.Verdict, Whole: checked}
	done := []string{""}
	for _, id := range append(ids, c.CallIDs()...) {
		if len(subject.Shown) == maxCallsOnPage {
			break
		}
		if slices.Contains(done, id) {
			continue
		}
		done = append(done, id)
		call, err := c.ShowAlone(ctx, id)
		if err != nil {
			return err
		}
		subject.Shown = append(subject.Shown, report.ShowCall(ctx, c, call, c.Rules))
	}
	return savePage(f.pagePath, report.CallsPage(subject))
}
