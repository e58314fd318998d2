package main

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
)

func newA2AFindCommand() *cobra.Command {
	var flags callFlags
	var q store.Query
	cmd := &cobra.Command{
		Use:   "find STORE",
		Short: "List the calls that meet all the given conditions",
		Example: `  anchorlog a2a find store --extension 0x8f3c…
  anchorlog a2a find store --caller DID --callee DID --since 2026-03-02 --until 2026-03-03 --csv
  anchorlog a2a find store --tree CALLID`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	flags.Add(cmd)
	conditions := []struct {
		to          *string
		name, usage string
	}{
		{&q.CallID, "call", "the call with this `CALLID`"},
		{&q.Caller, "caller", "calls from this `DID`"},
		{&q.Callee, "callee", "calls to this `DID`"},
		{&q.Party, "party", "calls from or to this `DID`"},
		{&q.Capability, "capability", "calls of the capability with this `NAME`"},
		{&q.Session, "session", "calls in the session with this `ID`"},
		{&q.Extension, "extension", "calls with this `VALUE` anywhere in their extensions, such as a transaction hash"},
		{&q.Tree, "tree", "the whole tree of parents and children that this `CALLID` is in"},
	}
	for _, c := range conditions {
		cmd.Flags().StringVar(c.to, c.name, "", c.usage)
	}
	cmd.Flags().Var(cli.TimeValue(&q.Since), "since", "calls from this `TIME` on: ISO 8601 with a zone, a date in UTC, or a duration before now")
	cmd.Flags().Var(cli.TimeValue(&q.Until), "until", "calls before this `TIME`")
	cmd.Flags().IntVar(&q.Limit, "limit", store.DefaultLimit, fmt.Sprintf("list at most `N` calls, up to %d", store.MaxLimit))
	asCSV := cmd.Flags().Bool("csv", false, "print CSV")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, c := range conditions {
			// An unset shell variable must not turn into "all calls".
			if *c.to == "" && cmd.Flags().Changed(c.name) {
				return cli.Usagef(cmd, "--%s is empty", c.name)
			}
		}
		switch q.Rules = flags.rules; {
		case *asCSV && *flags.asJSON:
			return cli.Usagef(cmd, "choose one of --csv and --json")
		case !q.Until.IsZero() && !q.Since.Before(q.Until):
			return cli.Usagef(cmd, "--since must be earlier than --until")
		}
		return withStore(args[0], &flags.ClientFlags, store.Open, func(s callStore, _ client.Options) error {
			found, err := s.Find(cmd.Context(), q)
			switch {
			case err != nil:
				return err
			case *flags.asJSON:
				return cli.PrintJSON(cmd, found)
			case *asCSV:
				err = printCallsCSV(cmd.OutOrStdout(), found.Calls)
			case len(found.Calls) == 0:
				fmt.Fprintln(cmd.OutOrStdout(), "No such call is among the anchored records that have been imported.")
			default:
				err = printCalls(cmd.OutOrStdout(), found.Calls)
			}
			if found.More && found.Next.IsZero() {
				cli.Warnf(cmd, "there are more calls; raise --limit")
			} else if found.More {
				cli.Warnf(cmd, "there are more calls; raise --limit, or continue with --since %s", found.Next.Format(time.RFC3339Nano))
			}
			return err
		})
	}
	return cmd
}

func joinReasons(reasons []a2a.Reason) string { return strings.Trim(fmt.Sprint(reasons), "[]") }

func printCalls(out io.Writer, calls []store.Summary) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "CALL\tTIME\tCALLER\tCALLEE\tCAPABILITY\tSTATUS\tRESULT")
	for _, c := range calls {
		branch, when := "", "-"
		if c.Depth > 0 {
			branch = strings.Repeat("  ", min(c.Depth, 40)-1) + "└ "
		}
		if !c.Time.IsZero() {
			when = display.Time(c.Time)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", branch+display.Text(c.CallID), when, abbreviateDID(c.Caller), abbreviateDID(c.Callee),
			abbreviate(c.Capability, 40), abbreviate(string(c.Status), 12), display.Text(joinReasons(c.Reasons)))
	}
	return w.Flush()
}

// abbreviateDID leaves a did:web whole, as a look-alike could hide in its middle.
func abbreviateDID(did string) string {
	if strings.HasPrefix(did, "did:key:") {
		return abbreviate(did, 21)
	}
	return cmp.Or(display.Text(did), "-")
}

func printCallsCSV(out io.Writer, calls []store.Summary) error {
	rows := [][]string{{"callId", "parentCallId", "sessionId", "time", "callerDid", "calleeDid", "capability", "status", "reasons"}}
	for _, c := range calls {
		row := []string{c.CallID, c.ParentCallID, c.SessionID, "", c.Caller, c.Callee, c.Capability, string(c.Status), joinReasons(c.Reasons)}
		if !c.Time.IsZero() {
			row[3] = c.Time.UTC().Format(time.RFC3339Nano)
		}
		for i := range row {
			row[i] = display.Cell(row[i])
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(out).WriteAll(rows)
}

func newA2ACheckCommand() *cobra.Command {
	var flags callFlags
	grace := defaultGrace
	cmd := &cobra.Command{
		Use:   "check STORE",
		Short: "Pair every call's records, and report what does not match",
		Long: `Pair every call's records, and report what does not match. It also holds every chain
in the store against every log of the store's policy: a party may have anchored
records that the store lacks, or another chain.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	flags.Add(cmd)
	cmd.Flags().Var(cli.DurationValue(&grace), "grace", "the `DURATION` that a party has to hand over what it has anchored")
	offline := cmd.Flags().Bool("offline", false, "do not ask the logs, and so look neither for withheld records nor for a second chain")
	limit := cmd.Flags().Int("limit", store.DefaultLimit, fmt.Sprintf("list at most `N` findings of each reason, up to %d; all are counted", store.MaxLimit))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*offline {
			flags.rules.Due = time.Now().Add(-grace)
		}
		return withStore(args[0], &flags.ClientFlags, store.Open, func(s callStore, opts client.Options) error {
			c, err := s.Check(cmd.Context(), store.CheckOptions{Rules: flags.rules, Limit: *limit, Client: opts})
			if err != nil {
				return err
			}
			if *flags.asJSON {
				return cmp.Or(cli.PrintJSON(cmd, c), cli.ExitFor(c.Reason))
			}
			printChecked(cmd.OutOrStdout(), c)
			return cli.ExitFor(c.Reason)
		})
	}
	return cmd
}

func printChecked(w io.Writer, c *store.Checked) {
	summary := fmt.Sprintf("%s: %d matched", display.Count(c.Calls, "call"), c.Counts[a2a.Matched])
	for _, reason := range slices.SortedFunc(maps.Keys(c.Counts), a2a.Reason.Compare) {
		if reason != a2a.Matched {
			summary += fmt.Sprintf(", %d %s", c.Counts[reason], reason)
		}
	}
	fmt.Fprintln(w, display.Text(summary))
	for _, note := range c.Notes {
		fmt.Fprintf(w, "  %s\n", display.Text(note))
	}
	for _, chain := range c.Chains {
		held := "nothing imported"
		if !chain.AsOf.IsZero() {
			held = fmt.Sprintf("the first %s, complete as of %s", display.Count(chain.Records, "record"), display.Time(chain.AsOf))
		}
		if chain.Logged > chain.Records {
			held += fmt.Sprintf("; %d more anchored since", chain.Logged-chain.Records)
		}
		fmt.Fprintf(w, "  %s, install %.8s…: %s\n", abbreviateDID(chain.Party), chain.Install, held)
	}
	if !c.LogsAsked {
		fmt.Fprintln(w, "  The logs were not asked, so withheld records would not show, and nor would a second chain.")
	}
	printCallFindings(w, c.Verdict, true)
}
