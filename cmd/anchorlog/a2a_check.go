package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/callbundle"
	"github.com/anchorlog/anchorlog/internal/display"
)

func newA2ACheckCommand() *cobra.Command {
	var flags arbiterFlags
	cmd := &cobra.Command{
		Use:   "check STORE",
		Short: "Pair every call's records, and report what does not match",
		Long: `Pair every call's records, and report what does not match. It also holds every chain
in the store against every log of the store's policy: a party may have anchored
records that the store lacks, or another chain.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	flags.Add(cmd)
	offline := cmd.Flags().Bool("offline", false,
		"do not ask the logs, and so look neither for withheld records nor for a second chain")
	limit := cmd.Flags().Int("limit", store.DefaultLimit,
		fmt.Sprintf("list at most `N` findings of each reason, up to %d; all are counted", store.MaxLimit))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*offline {
			flags.askLogs()
		}
		onBundle := func(c *callbundle.Case) error {
			checked, err := c.Check(cmd.Context(), *limit)
			if err != nil {
				return err
			}
			if *flags.asJSON {
				return cmp.Or(cli.PrintJSON(cmd, checked), cli.ExitFor(checked.Reason))
			}
			printBundleChecked(cmd.OutOrStdout(), checked)
			return cli.ExitFor(checked.Reason)
		}
		return flags.with(cmd, args[0], onBundle, func(s callStore, logs client.Options) error {
			checked, err := s.Check(cmd.Context(), store.CheckOptions{Rules: flags.rules, Limit: *limit, Client: logs})
			if err != nil {
				return err
			}
			if *flags.asJSON {
				return cmp.Or(cli.PrintJSON(cmd, checked), cli.ExitFor(checked.Reason))
			}
			printChecked(cmd.OutOrStdout(), checked)
			return cli.ExitFor(checked.Reason)
		})
	}
	return cmd
}

const whyOneSided = "the other side does not record calls, or has no record of a request that got no response"

// printChecked prints the counts, how much of each chain was covered, and then the findings.
func printChecked(w io.Writer, checked *store.Checked) {
	fmt.Fprintln(w, display.Text(summarizeChecked(checked)))
	if checked.OneSided > 0 {
		fmt.Fprintln(w, "  A one-sided call is only one party's word: "+whyOneSided+".")
	}
	if checked.MatchedInPart > 0 {
		fmt.Fprintf(w, "  Of the matched calls, %d matched only in part: \"anchorlog a2a show\" says what is only one side's word.\n",
			checked.MatchedInPart)
	}
	for _, note := range checked.Notes {
		fmt.Fprintf(w, "  %s\n", display.Text(note))
	}
	printChains(w, checked.Chains, "nothing imported")
	if !checked.LogsAsked {
		fmt.Fprintln(w, "  The logs were not asked, so withheld records would not show, and nor would a second chain.")
	}
	printCallFindings(w, checked.Verdict, true)
}

// summarizeChecked counts the calls, and the findings of each reason.
func summarizeChecked(checked *store.Checked) string {
	summary := fmt.Sprintf("%s: %d matched", display.Count(checked.Calls, "call"), checked.Counts[a2a.Matched])
	if checked.OneSided > 0 {
		summary += fmt.Sprintf(", %d one-sided", checked.OneSided)
	}
	for _, reason := range slices.SortedFunc(maps.Keys(checked.Counts), a2a.Reason.Compare) {
		if reason != a2a.Matched {
			summary += fmt.Sprintf(", %d %s", checked.Counts[reason], reason)
		}
	}
	return summary
}

// printChains says how much of each chain was covered.
func printChains(w io.Writer, chains []a2a.Chain, ifAbsent string) {
	for _, chain := range chains {
		held := ifAbsent
		if !chain.AsOf.IsZero() {
			held = fmt.Sprintf("the first %s%s, complete as of %s",
				display.Count(chain.Records, "record"), butForGaps(chain), display.Time(chain.AsOf))
		}
		if chain.Logged > chain.Records {
			held += fmt.Sprintf("; %d more anchored since", chain.Logged-chain.Records)
		}
		if chain.With != "" {
			held += "; only for calls with " + abbreviateDID(chain.With)
		}
		if chain.Lost {
			held += "; more are declared lost"
		}
		fmt.Fprintf(w, "  %s, install %.8s…: %s\n", abbreviateDID(chain.Party), chain.Install, held)
	}
}
