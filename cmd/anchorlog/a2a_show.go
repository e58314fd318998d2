package main

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
)

const (
	callColumnWidth = 36
	// replayShown is how many bytes of a payload are printed.
	replayShown = 4096
)

func newA2AShowCommand() *cobra.Command {
	var flags callFlags
	cmd := &cobra.Command{
		Use:     "show STORE CALLID",
		Short:   "Put a call's two records side by side, with when each was anchored",
		Example: "  anchorlog a2a show store CALLID --before 2026-03-23T09:00:00+01:00",
		Args:    cli.Positional(cobra.ExactArgs(2)),
	}
	flags.Add(cmd)
	full := cmd.Flags().Bool("full", false, "do not shorten long values")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return withStore(args[0], &flags.ClientFlags, store.Open, func(s callStore, _ client.Options) error {
			c, err := s.Show(cmd.Context(), args[1], flags.rules)
			if err != nil {
				return err
			}
			if *flags.asJSON {
				err = cli.PrintJSON(cmd, c)
			} else {
				err = printCall(cmd.OutOrStdout(), c, *full)
			}
			return cmp.Or(err, cli.ExitFor(c.Reason))
		})
	}
	return cmd
}

func anchoredBy(e *a2a.Entry) string {
	if e.AnchoredBy.IsZero() {
		return "unknown"
	}
	return display.Time(e.AnchoredBy)
}

func describeDocument(d *a2a.DocumentUsed) string {
	how, state := "fetched", ""
	if d.Supplied {
		how = "supplied by the store's operator"
	}
	if d.Replaced {
		state = ", and no longer the one that is published"
	}
	return fmt.Sprintf("the DID document %s, %s at %s%s", display.Text(d.SHA256), how, display.Time(d.FetchedAt), state)
}

// sideBySide returns a row for each field that either side has: its name, and the two values.
func sideBySide(c *store.Call) (rows [][3]string) {
	var extensions, rest [][3]string
	for side, e := range []*a2a.Entry{c.Caller, c.Callee} {
		if e == nil {
			continue
		}
		own := []a2a.Field{{Name: "chain", Value: fmt.Sprintf("record %d of install %.8s…", e.Line, e.Install)}, {Name: "anchored by", Value: anchoredBy(e)}}
		for _, f := range append(own, e.Record.Fields()...) {
			list := &rest
			if strings.HasPrefix(f.Name, "extensions.") {
				list = &extensions
			}
			i := slices.IndexFunc(*list, func(row [3]string) bool { return row[0] == f.Name })
			if i < 0 {
				i, *list = len(*list), append(*list, [3]string{f.Name})
			}
			(*list)[i][side+1] = f.Value
		}
	}
	return slices.DeleteFunc(append(rest, extensions...), func(row [3]string) bool { return row[1]+row[2] == "" || row[0] == "callId" })
}

// isOneSided knows the rows in which two honest records differ.
func isOneSided(name string) bool {
	return slices.Contains([]string{"chain", "anchored by", "payloadStorageRef", "signature", "signingKeyId"}, name) ||
		!strings.HasPrefix(name, "extensions.") && (strings.HasSuffix(name, "At") || strings.HasSuffix(name, "Sequence"))
}

func printCall(out io.Writer, c *store.Call, full bool) error {
	fmt.Fprintf(out, "Call %s\n", display.Text(c.CallID))
	printCallFindings(out, c.Verdict, false)
	var disputed []string
	for _, f := range c.Findings {
		if f.Reason != a2a.Equivocation {
			disputed = append(disputed, f.Fields...)
		}
	}
	w, marks := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), ""
	if rows := sideBySide(c); len(rows) > 0 {
		fmt.Fprintln(w, "\n\tCALLER'S RECORD\tCALLEE'S RECORD")
		for _, row := range rows {
			mark := " "
			if slices.Contains(disputed, row[0]) {
				mark = "!"
			} else if c.Caller != nil && c.Callee != nil && row[1] != row[2] && !isOneSided(row[0]) {
				mark = "~"
			}
			width := callColumnWidth
			if marks += mark; full {
				width = a2a.MaxRecordSize
			}
			if full || row[0] != "signature" {
				fmt.Fprintf(w, "%s %s\t%s\t%s\n", mark, display.Text(row[0]), abbreviate(row[1], width), abbreviate(row[2], width))
			}
		}
	}
	if err := w.Flush(); err != nil {
		return err
	}
	if strings.TrimSpace(marks) != "" {
		fmt.Fprintln(out, "(! the records disagree; ~ they differ, and may)")
	}
	for _, e := range []*a2a.Entry{c.Caller, c.Callee} {
		if e != nil && e.Document != nil {
			fmt.Fprintf(out, "The %s's signature was checked against %s.\n", e.Record.Role(), describeDocument(e.Document))
		}
	}
	for i, e := range c.Others {
		if i == 0 {
			fmt.Fprintln(out, "\nOther records with this callId (--json has them whole):")
		}
		what := string(e.Fault)
		if e.Counts() {
			what = fmt.Sprintf("the %s's, with input %s", e.Record.Role(), abbreviate(e.Record.InputHash, callColumnWidth))
		}
		fmt.Fprintf(out, "  record %d of install %.8s… (%s), anchored by %s: %s\n", e.Line, e.Install, abbreviateDID(e.Party), anchoredBy(&e), display.Text(what))
		if e.Document != nil {
			fmt.Fprintf(out, "    checked against %s\n", describeDocument(e.Document))
		}
	}
	for i, calls := range [][]store.Summary{c.Ancestors, c.Children} {
		if len(calls) == 0 {
			continue
		}
		fmt.Fprintf(out, "\n%s:\n", []string{"Calls that led to it, root first", "Calls that it made"}[i])
		if err := printCalls(out, calls); err != nil {
			return err
		}
	}
	if c.MoreChildren {
		fmt.Fprintln(out, "… and more, which \"anchorlog a2a find --tree\" lists.")
	}
	return nil
}

func newA2AReplayCommand() *cobra.Command {
	var flags callFlags
	cmd := &cobra.Command{
		Use:   "replay STORE CALLID",
		Short: "Fetch a call's payloads, and check them against the signed hashes",
		Long: `Fetch the payloads that a call's records name, and check them against the signed hashes.
Nothing is sent to any agent. The exit code is about the payloads; "show" judges the call.`,
		Args: cli.Positional(cobra.ExactArgs(2)),
	}
	flags.Add(cmd)
	dir := cmd.Flags().StringP("output", "o", "", "also save each payload as `DIR`/NAME-HASH")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return withStore(args[0], &flags.ClientFlags, store.Open, func(s callStore, _ client.Options) error {
			r, err := store.Replay(cmd.Context(), s, args[1], flags.rules)
			if err != nil {
				return err
			}
			for _, p := range r.Parts {
				if *dir != "" && p.Content != nil {
					if err := cmp.Or(durable.MkdirAll(*dir, 0o700), durable.WriteFile(filepath.Join(*dir, p.Name+"-"+p.Hash), p.Content, 0o600)); err != nil {
						return err
					}
				}
			}
			if *flags.asJSON {
				err = cli.PrintJSON(cmd, r)
			} else {
				printReplay(cmd.OutOrStdout(), r)
			}
			return cmp.Or(err, cli.ExitFor(r.Reason))
		})
	}
	return cmd
}

func printReplay(w io.Writer, r *store.Replayed) {
	var reasons []a2a.Reason
	for _, f := range r.Pairing {
		reasons = append(reasons, f.Reason)
	}
	fmt.Fprintf(w, "Call %s: %s\n", display.Text(r.CallID), display.Text(joinReasons(slices.Compact(reasons))))
	for _, p := range r.Parts {
		if p.Content != nil && len(p.Content) == 0 && p.Name != "input" && p.Name != "output" {
			continue
		}
		fmt.Fprintf(w, "\n%s %s: %s\n", p.Name, p.Hash, p.State)
		for _, n := range p.NamedBy {
			note := ""
			for _, f := range r.Pairing {
				if f.Install == n.Install && f.Line == n.Line && (f.Reason == a2a.Late || f.Reason == a2a.Untimed) {
					note = ": " + string(f.Reason)
				}
			}
			fmt.Fprintf(w, "  signed by the %s, %s, in record %d, anchored by %s%s\n", n.Role, abbreviateDID(n.Party), n.Line, anchoredBy(&a2a.Entry{AnchoredBy: n.AnchoredBy}), note)
		}
		shown := p.Content[:min(len(p.Content), replayShown)]
		if !utf8.Valid(p.Content) {
			shown = nil
		}
		for line := range strings.Lines(strings.ToValidUTF8(string(shown), "")) {
			fmt.Fprintf(w, "  | %s\n", display.Text(strings.TrimSuffix(line, "\n")))
		}
		if len(shown) < len(p.Content) {
			fmt.Fprintf(w, "  (%s in all; -o DIR saves them)\n", display.Count(len(p.Content), "byte"))
		}
	}
	if len(r.Findings) > 0 {
		fmt.Fprintln(w)
	}
	printCallFindings(w, r.Verdict, false)
}
