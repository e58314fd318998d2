package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/listing"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// filterFlags choose records, for show and disclose.
type filterFlags struct {
	listing.Filter
	// typedRecords has each value of --record, which parse turns into Records.
	typedRecords []string
}

func (f *filterFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.typedRecords, "record", nil, "only these `RECORDS`, numbered from 1, such as 7,12-40; may be repeated")
	flags.Var(cli.OptionalTimeValue(&f.Since), "since", "only records from this `TIME` on, or from this long before now")
	flags.Var(cli.OptionalTimeValue(&f.Until), "until", "only records before this `TIME`")
	flags.StringVar((*string)(&f.TimeMember), "time-member", "", "take each record's time from the top-level member with this `NAME`")
	flags.StringSliceVar(&f.Types, "type", nil, "only these `TYPES`: action types, event names, or \"event\" for all events")
	flags.StringSliceVar(&f.Verdicts, "verdict", nil, "only these `VERDICTS`: "+strings.Join(oatr.Decisions(), ", "))
	flags.StringArrayVar(&f.Sessions, "session", nil, "only records of the session with this `ID`; may be repeated")
}

// parse checks the flags, and completes the filter.
func (f *filterFlags) parse(cmd *cobra.Command) error {
	if err := f.TimeMember.Check(); err != nil {
		return err
	}
	for _, given := range f.Verdicts {
		if !slices.Contains(oatr.Decisions(), given) {
			return cli.Usagef(cmd, "--verdict is one of %s, not %q", strings.Join(oatr.Decisions(), ", "), given)
		}
	}
	// An unset variable in a script would otherwise choose every record that has no session.
	if slices.Contains(f.Sessions, "") {
		return cli.Usagef(cmd, "--session is empty; give a session's id")
	}
	var spans []recordset.Span
	for _, typed := range f.typedRecords {
		set, err := recordset.Parse(typed)
		if err != nil {
			return cli.Usagef(cmd, "--record: %v", err)
		}
		spans = append(spans, set...)
	}
	f.Records = recordset.New(spans...)
	return nil
}

// warnOfMistakes names the parts of the filter that nothing in a whole chain could have passed.
func (f *filterFlags) warnOfMistakes(cmd *cobra.Command, read listing.Totals) {
	for _, name := range read.UnknownTypes {
		cli.Warnf(cmd, "no event in that time is called %q, and it is not one of the action types: %s",
			name, strings.Join(oatr.ActionTypes(), ", "))
	}
	if f.Records.Last() > read.Records {
		cli.Warnf(cmd, "there is no record %d: the chain ends at record %d", f.Records.Last(), read.Records)
	}
}
