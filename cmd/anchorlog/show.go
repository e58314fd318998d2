package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/listing"
)

// showFlags are the flags of the show command.
type showFlags struct {
	state         string
	filter        listing.Filter
	full          bool
	asJSON, asCSV bool
}

func newShowCommand() *cobra.Command {
	var flags showFlags
	cmd := &cobra.Command{
		Use:   "show HOME",
		Short: "List a home's records, marking those that are anchored",
		Long: `List a home's records, marking those that are anchored. It uses no network.

A record is marked only if the chain matches the saved receipt. Times are the
records' own, and prove nothing.`,
		Example: `  anchorlog show ~/agent --since 2h --type shell,git --verdict deny
  anchorlog show ~/agent --since 30d --csv > records.csv`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	filter := &flags.filter
	verdicts := strings.Join(oatr.Decisions(), ", ")
	cmd.Flags().StringVar(&flags.state, "state", "", "the `DIR` that init was given as --state")
	cmd.Flags().Var(cli.OptionalTimeValue(&filter.Since), "since",
		"only records from this `TIME` on, or from this long before now")
	cmd.Flags().Var(cli.OptionalTimeValue(&filter.Until), "until", "only records before this `TIME`")
	cmd.Flags().StringSliceVar(&filter.Types, "type", nil,
		"only these `TYPES`: action types, event names, or \"event\" for all events")
	cmd.Flags().StringSliceVar(&filter.Verdicts, "verdict", nil, "only these `VERDICTS`: "+verdicts)
	cmd.Flags().BoolVar(&flags.full, "full", false, "give each record whole, in place of a summary")
	cmd.Flags().BoolVar(&flags.asJSON, "json", false, "print one JSON object")
	cmd.Flags().BoolVar(&flags.asCSV, "csv", false, "print CSV")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flags.asJSON && flags.asCSV {
			return cli.Usagef(cmd, "choose one of --csv and --json")
		}
		for _, given := range filter.Verdicts {
			if !slices.Contains(oatr.Decisions(), given) {
				return cli.Usagef(cmd, "--verdict is one of %s, not %q", verdicts, given)
			}
		}
		return flags.show(cmd, args[0])
	}
	return cmd
}

// show finds and opens the chain of a home, or a chain file, and lists it.
func (f *showFlags) show(cmd *cobra.Command, home string) error {
	chain, err := listing.Locate(cmd.Context(), home, f.state)
	if err != nil {
		return err
	}
	// An alarm does not stop the listing, but the command ends with it.
	var alarm error
	switch {
	case chain.NoInstall:
		cli.Warnf(cmd,
			`%s has no install's state, so no record is marked as anchored; give --state, or run "anchorlog init"`, home)
	case chain.Unchecked != nil:
		cli.Warnf(cmd, "no record is marked as anchored: %w", chain.Unchecked)
	case chain.Alarm != nil:
		alarm = fmt.Errorf("no record is marked as anchored: %w", cli.ExplainAlarm(chain.Alarm))
	}

	content := bufio.NewReader(strings.NewReader(""))
	file, err := oatr.Open(chain.Path)
	switch {
	case err == nil:
		defer file.Close()
		content.Reset(file)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case f.asJSON || f.asCSV:
		// A program still gets its list, though an empty one.
		cli.Warnf(cmd, "no records: there is no %s", chain.Path)
	default:
		fmt.Fprintf(cmd.OutOrStdout(), "No records: there is no %s.\n", display.Text(chain.Path))
		return cli.FaultError(alarm)
	}
	// Lines that are anchored are records, whatever they look like.
	if chain.Anchored == 0 {
		start, _ := content.Peek(telltaleSize) // a failure shows when the chain is read
		if err := refuseOtherKinds(chain.Path, start); err != nil {
			return err
		}
	}
	return f.list(cmd, chain, content, alarm)
}

// list prints the records that pass the filter. It ends with the alarm, if there
// is one, unless the chain cannot be read to its end, which then counts for more.
func (f *showFlags) list(cmd *cobra.Command, chain *listing.Chain, content io.Reader, alarm error) error {
	out := bufio.NewWriter(cmd.OutOrStdout())
	format := f.newFormat(out)
	read, readErr := chain.Read(cmd.Context(), content, f.filter, func(record listing.Record) error {
		return format.record(newListedRecord(record, f.full))
	})
	totals := listTotals{Shown: read.Selected, Total: read.Records, Anchored: chain.Anchored, whole: readErr == nil}
	failure := cli.FaultError(cmp.Or(readErr, alarm))
	endErr := format.end(totals, failure)
	if err := cmp.Or(endErr, out.Flush()); err != nil {
		return err
	}
	for _, name := range read.UnknownTypes {
		cli.Warnf(cmd, "no event in that time is called %q, and it is not one of the action types: %s",
			name, strings.Join(oatr.ActionTypes(), ", "))
	}
	if f.asJSON && failure != nil {
		// The object that was printed holds the failure, and a second one would break its readers.
		cli.PrintError(cmd, failure)
		return cli.ExitFor(faultOf(failure).Reason)
	}
	return failure
}
