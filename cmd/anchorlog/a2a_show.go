package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/report"
	"github.com/anchorlog/anchorlog/internal/callbundle"
	"github.com/anchorlog/anchorlog/internal/display"
)

// callColumnWidth is that of each side's column, unless --full is given.
const callColumnWidth = 36

func columnWidth(full bool) int {
	if full {
		return a2a.MaxRecordSize
	}
	return callColumnWidth
}

// a2aShowFlags are those of "a2a show".
type a2aShowFlags struct {
	arbiterFlags
	full, offline bool
	pagePath      string
}

func newA2AShowCommand() *cobra.Command {
	var flags a2aShowFlags
	cmd := &cobra.Command{
		Use:   "show STORE [CALLID]",
		Short: "Put a call's two records side by side, with when each was anchored",
		Long: `Put a call's two records side by side, with when each was anchored.
Without CALLID, check a whole bundle and list its calls.`,
		Example: "  anchorlog a2a show store CALLID --before 2026-03-23T09:00:00+01:00",
		Args:    cli.Positional(cobra.RangeArgs(1, 2)),
		RunE:    flags.run,
	}
	flags.Add(cmd)
	cmd.Flags().BoolVar(&flags.full, "full", false, "do not shorten long values")
	cmd.Flags().BoolVar(&flags.offline, "offline", false,
		"do not ask the logs whether an enrolled install that was never imported is withheld")
	cmd.Flags().StringVar(&flags.pagePath, "html", "", "also write one page for a reader who is no engineer to this `FILE`")
	cmd.SetFlagErrorFunc(withdrawAfterFlagError)
	return cmd
}

func (f *a2aShowFlags) run(cmd *cobra.Command, args []string) error {
	if err := withdrawReport(f.pagePath); err != nil {
		return err
	}
	if !f.offline {
		f.askLogs()
	}
	name := args[0]
	if len(args) == 1 {
		return f.with(cmd, name,
			func(c *callbundle.Case) error { return f.showBundle(cmd, c) },
			func(callStore, client.Options) error {
				return cli.Usagef(cmd, `a store needs a CALLID, which "anchorlog a2a find" lists`)
			})
	}
	onBundle := func(c *callbundle.Case) error { return f.showInBundle(cmd, c, args[1]) }
	return f.with(cmd, name, onBundle, func(s callStore, logs client.Options) error {
		call, err := s.CheckCall(cmd.Context(), args[1], store.CheckOptions{Rules: f.rules, Client: logs})
		if err != nil {
			return err
		}
		if err := f.writeCallPage(cmd.Context(), report.Calls{Name: name, Rules: f.rules}, s, call); err != nil {
			return err
		}
		return f.print(cmd, call)
	})
}

func (f *a2aShowFlags) print(cmd *cobra.Command, call *store.Call) error {
	if *f.asJSON {
		return cmp.Or(cli.PrintJSON(cmd, call), cli.ExitFor(call.Reason))
	}
	return cmp.Or(printCall(cmd.OutOrStdout(), call, f.full), cli.ExitFor(call.Reason))
}

// printCall prints a call's findings, its records, and the calls around it.
func printCall(out io.Writer, call *store.Call, full bool) error {
	fmt.Fprintf(out, "Call %s\n", display.Text(call.CallID))
	printCallFindings(out, call.Verdict, false)
	if call.OneSided > 0 {
		fmt.Fprintln(out, "one-sided: this is only one party's word: "+whyOneSided)
	}
	for _, note := range call.Notes {
		fmt.Fprintln(out, display.Text(note))
	}
	for _, redaction := range call.Redactions {
		fmt.Fprintf(out, "Payload %.12s…: %s\n", display.Text(redaction.Hash), describeRedaction(redaction))
	}
	if err := printSides(out, call, full); err != nil {
		return err
	}
	for _, side := range []*a2a.Entry{call.Caller, call.Callee} {
		if side != nil && side.Document != nil {
			fmt.Fprintf(out, "The %s's signature was checked against %s.\n", side.Record.Role(), describeDocument(side.Document))
		}
	}
	printHeldProof(out, call.Callee, full)
	printHeldProof(out, call.Caller, full)
	printOtherRecords(out, call.Others)
	if err := printTaskCalls(out, call); err != nil {
		return err
	}
	if err := printRelatedCalls(out, "Calls that led to it, root first", call.Ancestors); err != nil {
		return err
	}
	if err := printRelatedCalls(out, "Calls that it made", call.Children); err != nil {
		return err
	}
	if call.MoreChildren {
		fmt.Fprintln(out, "… and more, which \"anchorlog a2a find --tree\" lists.")
	}
	return nil
}

// A fieldRow is one field of a call, as each side has it. A value is empty if that side lacks it.
type fieldRow struct{ name, caller, callee string }

// printSides prints the caller's and the callee's records side by side, with a sign before each row that differs.
func printSides(out io.Writer, call *store.Call, full bool) error {
	rows := sideBySide(call)
	if len(rows) == 0 {
		return nil
	}
	width := columnWidth(full)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\n\tCALLER'S RECORD\tCALLEE'S RECORD")
	anySign := false
	for _, row := range rows {
		sign := differenceSign(call, row)
		anySign = anySign || sign != " "
		if full || row.name != "signature" {
			fmt.Fprintf(table, "%s %s\t%s\t%s\n",
				sign, display.Text(row.name), abbreviate(row.caller, width), abbreviate(row.callee, width))
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	if anySign {
		fmt.Fprintln(out, "(! the records disagree; ~ they differ, and may)")
	}
	return nil
}

// sideBySide returns a row for each field that either side has, but for the callId. Extensions come last.
func sideBySide(call *store.Call) []fieldRow {
	var rows []fieldRow
	rowOf := func(name string) *fieldRow {
		i := slices.IndexFunc(rows, func(row fieldRow) bool { return row.name == name })
		if i < 0 {
			i = len(rows)
			rows = append(rows, fieldRow{name: name})
		}
		return &rows[i]
	}
	for _, f := range shownFields(call.Caller) {
		rowOf(f.Name).caller = f.Value
	}
	for _, f := range shownFields(call.Callee) {
		rowOf(f.Name).callee = f.Value
	}
	var ordinary, extensions []fieldRow
	for _, row := range rows {
		if row.name == "callId" || (row.caller == "" && row.callee == "") {
			continue
		}
		if isExtensionField(row.name) {
			extensions = append(extensions, row)
		} else {
			ordinary = append(ordinary, row)
		}
	}
	return append(ordinary, extensions...)
}

// shownFields returns where a side's record is and when it was anchored, and then its fields. A nil side has none.
func shownFields(side *a2a.Entry) []a2a.Field {
	if side == nil {
		return nil
	}
	place := []a2a.Field{
		{Name: "chain", Value: fmt.Sprintf("record %d of install %.8s…", side.Line, side.Install)},
		{Name: "anchored by", Value: anchorTime(side.AnchoredBy)},
	}
	return append(place, withDetailsSpelledOut(side.Record)...)
}

func isExtensionField(name string) bool { return strings.HasPrefix(name, "extensions.") }

// differenceSign returns "!" if a finding says that the sides disagree about
// a field, "~" if they differ in one where that is allowed, and otherwise " ".
func differenceSign(call *store.Call, row fieldRow) string {
	// The fields of an equivocation are those in which one party's own two records differ.
	disputed := slices.ContainsFunc(call.Findings, func(f a2a.Finding) bool {
		return f.Reason != a2a.Equivocation && slices.Contains(f.Fields, row.name)
	})
	hasBothSides := call.Caller != nil && call.Callee != nil
	switch {
	case disputed:
		return "!"
	case row.name == "servedPath":
		return "~" // a record has it only if it is not the path that the caller signed
	case hasBothSides && row.caller != row.callee && !isOneSided(row.name):
		return "~"
	}
	return " "
}

// isOneSided reports whether a row is about one side alone, so that a difference in it is not worth a sign.
func isOneSided(name string) bool {
	switch name {
	case "chain", "anchored by", "payloadStorageRef", "signature", "signingKeyId", "remark":
		return true
	}
	isTimeOrNumber := strings.HasSuffix(name, "At") || strings.HasSuffix(name, "Sequence")
	return isTimeOrNumber && !isExtensionField(name)
}

func describeDocument(doc *a2a.DocumentUsed) string {
	how := "fetched"
	if doc.Supplied {
		how = "supplied by the store's operator"
	}
	if doc.Anchored {
		how = "found only in the party's own chain, and imported"
	}
	state := ""
	if doc.Replaced {
		state = ", and no longer the one that is published"
	}
	return fmt.Sprintf("the DID document %s, %s at %s%s", display.Text(doc.SHA256), how, display.Time(doc.FetchedAt), state)
}

// printOtherRecords lists the records with the call's id that stand for neither side.
func printOtherRecords(out io.Writer, others []a2a.Entry) {
	if len(others) == 0 {
		return
	}
	fmt.Fprintln(out, "\nOther records with this callId (--json has them whole):")
	for _, e := range others {
		what := string(e.Fault)
		if e.Counts() {
			what = fmt.Sprintf("the %s's, with input %s", e.Record.Role(), abbreviate(e.Record.InputHash, callColumnWidth))
		}
		fmt.Fprintf(out, "  record %d of install %.8s… (%s), anchored by %s: %s\n",
			e.Line, e.Install, abbreviateDID(e.Party), anchorTime(e.AnchoredBy), display.Text(what))
		if e.Document != nil {
			fmt.Fprintf(out, "    checked against %s\n", describeDocument(e.Document))
		}
	}
}

// printRelatedCalls prints a table of calls under a title, or nothing if there are none.
func printRelatedCalls(out io.Writer, title string, calls []store.Summary) error {
	if len(calls) == 0 {
		return nil
	}
	fmt.Fprintf(out, "\n%s:\n", title)
	return printCalls(out, calls)
}
