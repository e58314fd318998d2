package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/listing"
	"github.com/anchorlog/anchorlog/internal/source"
)

// showFlags are the flags of the show command.
type showFlags struct {
	state         string
	filter        filterFlags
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
records' own, and prove nothing. Records that were pruned, erased or rotated away
are listed as missing, whatever the filter, and the others keep their numbers.`,
		Example: `  anchorlog show ~/agent --since 2h --type shell,git --verdict deny
  anchorlog show ~/agent --since 30d --csv > records.csv`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	cmd.Flags().StringVar(&flags.state, "state", "", "the `DIR` that init was given as --state")
	flags.filter.add(cmd)
	cmd.Flags().BoolVar(&flags.full, "full", false, "give each record whole, in place of a summary")
	cmd.Flags().BoolVar(&flags.asJSON, "json", false, "print one JSON object")
	cmd.Flags().BoolVar(&flags.asCSV, "csv", false, "print CSV")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flags.asJSON && flags.asCSV {
			return cli.Usagef(cmd, "choose one of --csv and --json")
		}
		if err := flags.filter.parse(cmd); err != nil {
			return err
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

	content, err := chain.Open()
	switch {
	case err == nil:
		defer content.Close()
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case f.asJSON || f.asCSV:
		// A program still gets its list, though an empty one.
		cli.Warnf(cmd, "no records: there is no %s", chain.Path)
		content = source.NoContent()
	default:
		fmt.Fprintf(cmd.OutOrStdout(), "No records: there is no %s.\n", display.Text(chain.Path))
		return cli.FaultError(alarm)
	}
	// Lines that are anchored are records, whatever they look like.
	if chain.Anchored == 0 {
		if err := refuseOtherKinds(chain.Path, peekAt(content)); err != nil {
			return err
		}
	}
	return f.list(cmd, chain, content, alarm)
}

// list prints the records that pass the filter. It ends with the alarm, if there
// is one, unless the chain cannot be read to its end, which then counts for more.
func (f *showFlags) list(cmd *cobra.Command, chain *listing.Chain, content *source.Content, alarm error) error {
	out := bufio.NewWriter(cmd.OutOrStdout())
	missing := content.Gaps.Records()
	format := f.newFormat(out, missing)
	read, readErr := chain.Read(cmd.Context(), content, f.filter.Filter, func(record listing.Record) error {
		return format.record(newListedRecord(record, f.full))
	})
	totals := listTotals{Shown: read.Selected, Total: read.Records, Anchored: chain.Anchored, whole: readErr == nil}
	totals.setMissing(missing)
	failure := cli.FaultError(cmp.Or(readErr, alarm))
	endErr := format.end(totals, failure)
	if err := cmp.Or(endErr, out.Flush()); err != nil {
		return err
	}
	if readErr == nil {
		f.filter.warnOfMistakes(cmd, read)
	}
	if f.asCSV && len(missing) > 0 {
		cli.Warnf(cmd, "missing from the chain, and so from this list: %s", missing.Describe())
	}
	if f.asJSON && failure != nil {
		// The object that was printed holds the failure, and a second one would break its readers.
		cli.PrintError(cmd, failure)
		return cli.ExitFor(faultOf(failure).Reason)
	}
	return failure
}
