package main

import (
	"encoding/csv"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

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
		{&q.Task, "task", "the calls that send, poll or cancel the task with this `ID`"},
		{&q.Context, "context", "calls about the tasks and messages with this context `ID`"},
		{&q.Extension, "extension", "calls with this `VALUE` anywhere in their extensions, such as a transaction hash"},
		{&q.Tree, "tree", "the whole tree of parents and children that this `CALLID` is in"},
	}
	for _, c := range conditions {
		cmd.Flags().StringVar(c.to, c.name, "", c.usage)
	}
	cmd.Flags().Var(cli.TimeValue(&q.Since), "since",
		"calls from this `TIME` on: ISO 8601 with a zone, a date in UTC, or a duration before now")
	cmd.Flags().Var(cli.TimeValue(&q.Until), "until", "calls before this `TIME`")
	cmd.Flags().IntVar(&q.Limit, "limit", store.DefaultLimit,
		fmt.Sprintf("list at most `N` calls, up to %d", store.MaxLimit))
	asCSV := cmd.Flags().Bool("csv", false, "print CSV")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, c := range conditions {
			// An unset shell variable must not turn into "all calls".
			if *c.to == "" && cmd.Flags().Changed(c.name) {
				return cli.Usagef(cmd, "--%s is empty", c.name)
			}
		}
		q.Rules = flags.rules
		switch {
		case *asCSV && *flags.asJSON:
			return cli.Usagef(cmd, "choose one of --csv and --json")
		case !q.Until.IsZero() && !q.Since.Before(q.Until):
			return cli.Usagef(cmd, "--since must be earlier than --until")
		}
		return withStore(args[0], &flags.ClientFlags, store.Open, func(s callStore, _ client.Options) error {
			found, err := s.Find(cmd.Context(), q)
			if err != nil {
				return err
			}
			if *flags.asJSON {
				return cli.PrintJSON(cmd, found)
			}
			return printFoundCalls(cmd, found, *asCSV)
		})
	}
	return cmd
}

// printFoundCalls prints the calls, and says how to get any that the limit left out.
func printFoundCalls(cmd *cobra.Command, found *store.Found, asCSV bool) error {
	var err error
	switch {
	case asCSV:
		err = printCallsCSV(cmd.OutOrStdout(), found.Calls)
	case len(found.Calls) == 0:
		fmt.Fprintln(cmd.OutOrStdout(), "No such call is among the anchored records that have been imported.")
	default:
		err = printCalls(cmd.OutOrStdout(), found.Calls)
	}
	if found.More && found.Next.IsZero() {
		cli.Warnf(cmd, "there are more calls; raise --limit")
	} else if found.More {
		cli.Warnf(cmd, "there are more calls; raise --limit, or continue with --since %s",
			found.Next.Format(time.RFC3339Nano))
	}
	return err
}

func printCallsCSV(out io.Writer, calls []store.Summary) error {
	rows := [][]string{{
		"callId", "parentCallId", "sessionId", "time",
		"callerDid", "calleeDid", "capability", "status", "reasons",
	}}
	for _, call := range calls {
		when := ""
		if !call.Time.IsZero() {
			when = call.Time.UTC().Format(time.RFC3339Nano)
		}
		row := []string{
			call.CallID, call.ParentCallID, call.SessionID, when,
			call.Caller, call.Callee, call.Capability, string(call.Status), resultOf(call),
		}
		for i := range row {
			row[i] = display.Cell(row[i])
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(out).WriteAll(rows)
}
