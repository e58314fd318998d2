package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
)

// This file has the commands with which a store's operator decides which payloads stay.

// withStoreFolder is withStore for a command that a server does not offer.
func withStoreFolder(cmd *cobra.Command, name string, do func(*store.Store) error) error {
	s, err := openStoreFolder(cmd, name, store.Open)
	if err != nil {
		return err
	}
	defer s.Close()
	return do(s)
}

func newA2APruneCommand() *cobra.Command {
	opts := store.PruneOptions{Skew: defaultSkew}
	cmd := &cobra.Command{
		Use:   "prune STORE --before TIME",
		Short: "Remove old payloads, and keep all records",
		Long: `Remove the payloads whose records were all anchored before TIME. It spares those under a
hold, those of disputed calls, and the pacts in use. Records and their times stay.`,
		Example: "  anchorlog a2a prune store --before 90d",
		Args:    cli.Positional(cobra.ExactArgs(1)),
	}
	asJSON := cli.AddJSONFlag(cmd)
	cmd.Flags().Var(cli.TimeValue(&opts.Before), "before", "remove the payloads that were last anchored before this `TIME`, or this long ago")
	cmd.Flags().Var(cli.DurationValue(&opts.Skew), "skew", "the `DURATION` by which two sides' clocks may differ without a dispute")
	cmd.Flags().BoolVar(&opts.Disputed, "disputed", false, "also remove those of disputed calls, unless a hold covers them")
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "only say what would be removed")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if opts.Before.IsZero() {
			return cli.Usagef(cmd, "--before TIME is required")
		}
		return withStoreFolder(cmd, args[0], func(s *store.Store) error {
			pruned, err := s.PruneWith(cmd.Context(), opts)
			if err != nil {
				return err
			}
			if *asJSON {
				return cli.PrintJSON(cmd, pruned)
			}
			printPrunedPayloads(cmd.OutOrStdout(), pruned, opts)
			return nil
		})
	}
	return cmd
}

func printPrunedPayloads(w io.Writer, pruned store.Pruned, opts store.PruneOptions) {
	verb := "Removed"
	if opts.DryRun {
		verb = "Would remove"
	}
	fmt.Fprintf(w, "%s %s last anchored before %s. All records and their times are kept.\n",
		verb, display.Count(pruned.Removed, "payload"), display.Time(opts.Before))
	if pruned.Held+pruned.Disputed+pruned.Pacts > 0 {
		fmt.Fprintf(w, "Spared %d under a hold, %d of disputed calls, and %s in use.\n",
			pruned.Held, pruned.Disputed, display.Count(pruned.Pacts, "pact"))
	}
}

func newA2AHoldCommand() *cobra.Command {
	var hold store.Hold
	cmd := &cobra.Command{
		Use:   "hold STORE [(--call ID | --party DID | --all) --reason TEXT | --lift N]",
		Short: "Place, lift or list legal holds on payloads",
		Long: `Keep payloads from being pruned or redacted, until the hold is lifted. It lists all holds,
after any change.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	asJSON := cli.AddJSONFlag(cmd)
	cmd.Flags().StringVar(&hold.CallID, "call", "", "hold the call with this `ID`, and the rest of its tree")
	cmd.Flags().StringVar(&hold.Party, "party", "", "hold all calls of this `DID`, and those still to come")
	all := cmd.Flags().Bool("all", false, "hold everything")
	cmd.Flags().StringVar(&hold.Reason, "reason", "", "the `TEXT` that says why, such as a case's number")
	lift := cmd.Flags().Int64("lift", 0, "lift the hold with the number `N`")
	cmd.MarkFlagsMutuallyExclusive("call", "party", "all", "lift")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		places := hold.CallID != "" || hold.Party != "" || *all
		meansToPlace := cmd.Flags().Changed("call") || cmd.Flags().Changed("party") || hold.Reason != ""
		if (places || meansToPlace) && (!places || hold.Reason == "") {
			return cli.Usagef(cmd, "a hold needs --reason TEXT, and one of --call ID, --party DID and --all")
		}
		return withStoreFolder(cmd, args[0], func(s *store.Store) error {
			var err error
			if places {
				_, err = s.PlaceHold(cmd.Context(), hold)
			} else if cmd.Flags().Changed("lift") {
				err = s.LiftHold(cmd.Context(), *lift)
			}
			if err != nil {
				return err
			}
			holds, err := s.Holds(cmd.Context())
			if err != nil {
				return err
			}
			if *asJSON {
				return cli.PrintJSON(cmd, map[string]any{"holds": holds})
			}
			printHolds(cmd.OutOrStdout(), holds)
			return nil
		})
	}
	return cmd
}

func printHolds(w io.Writer, holds []store.Hold) {
	if len(holds) == 0 {
		fmt.Fprintln(w, "No hold has been placed.")
	}
	for _, hold := range holds {
		covers := "everything"
		if hold.CallID != "" {
			covers = "the tree of call " + hold.CallID
		} else if hold.Party != "" {
			covers = "the calls of " + hold.Party
		}
		state := "in force"
		if !hold.Lifted.IsZero() {
			state = "lifted at " + display.Time(hold.Lifted)
		}
		fmt.Fprintf(w, "Hold %d on %s, placed at %s, %s: %s\n",
			hold.Number, display.Text(covers), display.Time(hold.Placed), state, display.Text(hold.Reason))
	}
}

func newA2ARedactCommand() *cobra.Command {
	var opts store.RedactOptions
	cmd := &cobra.Command{
		Use:   "redact STORE CALLID --part NAME [--pointer POINTER…] --reason TEXT",
		Short: "Take a payload, or values in it, out of a store",
		Long: `Take a call's payload out of a store, or with --pointer only some values in its JSON. The
signed hash stays, "show" and "replay" say what was done, and no import brings it back.
The parties' homes keep their copies.`,
		Example: `  anchorlog a2a redact store 5f0c… --part input --pointer /card/number --reason "card data"`,
		Args:    cli.Positional(cobra.ExactArgs(2)),
	}
	cmd.Flags().StringVar(&opts.Part, "part", "", "the payload's `NAME`: input, output, pact or attestation")
	cmd.Flags().StringArrayVar(&opts.Pointers, "pointer", nil, "redact only the value at this RFC 6901 `POINTER`; may be repeated")
	cmd.Flags().StringVar(&opts.Reason, "reason", "", "the `TEXT` that is shown in its place, to the parties too")
	undo := cmd.Flags().Bool("undo", false, "end the redaction, so that the payload can be imported or put again")
	cmd.MarkFlagsMutuallyExclusive("undo", "pointer")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if opts.Part == "" || opts.Reason == "" && !*undo {
			return cli.Usagef(cmd, "--part NAME is required, and so is --reason TEXT")
		}
		out := cmd.OutOrStdout()
		return withStoreFolder(cmd, args[0], func(s *store.Store) error {
			if *undo {
				hashes, err := s.Unredact(cmd.Context(), args[1], opts.Part)
				for _, hash := range hashes {
					fmt.Fprintf(out, "Payload %s is no longer redacted. It is missing until it is imported or put again.\n", hash)
				}
				return err
			}
			done, err := s.Redact(cmd.Context(), args[1], opts)
			for _, r := range done {
				fmt.Fprintf(out, "Payload %s: %s\n", r.Hash, describeRedaction(r.Redaction))
				if r.OtherCalls > 0 {
					fmt.Fprintf(out, "  It is also a payload of %s, and is redacted there too.\n", display.Count(r.OtherCalls, "other call"))
				}
			}
			return err
		})
	}
	return cmd
}

// describeRedaction says what was taken out of a payload, when and why.
func describeRedaction(r store.Redaction) string {
	what := "all of it"
	if len(r.Pointers) > 0 {
		what = strings.Join(r.Pointers, ", ")
	}
	return display.Text(fmt.Sprintf("the store's operator redacted %s at %s: %s", what, display.Time(r.Time.Truncate(time.Second)), r.Reason))
}
