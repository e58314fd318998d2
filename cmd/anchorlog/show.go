package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
)

// showWidth is how many characters of a record a row gives.
const showWidth = 100

// A lister prints the records that pass its filters.
type lister struct {
	since, until    time.Time
	types, verdicts []string
	full            bool
	asJSON, asCSV   bool

	path     string
	plain    bool
	anchored uint64
}

func newShowCommand() *cobra.Command {
	var l lister
	cmd := &cobra.Command{
		Use:   "show HOME",
		Short: "List a home's records, marking those that are anchored",
		Long: `List a home's records, marking those that are anchored. It uses no network.

A record is marked only if the chain matches the saved receipt. Times are the
records' own, and prove nothing.`,
		Example: "  anchorlog show ~/agent --since 2h --type shell,git --verdict deny\n  anchorlog show ~/agent --since 30d --csv > records.csv",
		Args:    cli.Positional(cobra.ExactArgs(1)),
	}
	state := cmd.Flags().String("state", "", "the `DIR` that init was given as --state")
	cmd.Flags().Var(cli.OptionalTimeValue(&l.since), "since", "only records from this `TIME` on, or from this long before now")
	cmd.Flags().Var(cli.OptionalTimeValue(&l.until), "until", "only records before this `TIME`")
	cmd.Flags().StringSliceVar(&l.types, "type", nil, "only these `TYPES`: action types, event names, or \"event\" for all events")
	cmd.Flags().StringSliceVar(&l.verdicts, "verdict", nil, "only these `VERDICTS`: "+strings.Join(oatr.Decisions(), ", "))
	cmd.Flags().BoolVar(&l.full, "full", false, "give each record whole, in place of a summary")
	cmd.Flags().BoolVar(&l.asJSON, "json", false, "print one JSON object")
	cmd.Flags().BoolVar(&l.asCSV, "csv", false, "print CSV")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if l.asJSON && l.asCSV {
			return cli.Usagef(cmd, "choose one of --csv and --json")
		}
		for _, v := range l.verdicts {
			if !slices.Contains(oatr.Decisions(), v) {
				return cli.Usagef(cmd, "--verdict is one of %s, not %q", strings.Join(oatr.Decisions(), ", "), v)
			}
		}
		alarm, err := l.locate(cmd, args[0], *state)
		if err != nil {
			return err
		}
		return l.list(cmd, alarm)
	}
	return cmd
}

// locate finds the chain and how much of it is anchored. After an alarm, none of it counts as such.
func (l *lister) locate(cmd *cobra.Command, home, state string) (alarm, err error) {
	info, err := os.Stat(home)
	if err != nil {
		return nil, err
	}
	if l.path = home; !info.IsDir() {
		return nil, nil
	}
	in, err := install.Open(home, state)
	if l.path = filepath.Join(home, oatr.ChainFile); errors.Is(err, install.ErrNotInitialised) && state == "" {
		cli.Warnf(cmd, "%s has no install's state, so no record is marked as anchored; give --state, or run \"anchorlog init\"", home)
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	l.path, l.plain = in.ChainPath(), in.Plain()
	switch s, err := in.Status(cmd.Context(), nil); {
	case err == nil:
		l.anchored = s.Anchored
	case errors.As(err, new(*oatr.Fault)):
		return fmt.Errorf("no record is marked as anchored: %w", err), nil
	default:
		cli.Warnf(cmd, "no record is marked as anchored: %v", err)
	}
	return nil, nil
}

// list prints the chain, and ends with the alarm unless the chain cannot be read to its end.
func (l *lister) list(cmd *cobra.Command, alarm error) error {
	chain := bufio.NewReader(strings.NewReader(""))
	file, err := oatr.Open(l.path)
	switch {
	case err == nil:
		defer file.Close()
		chain.Reset(file)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case l.asJSON || l.asCSV:
		cli.Warnf(cmd, "no records: there is no %s", l.path)
	default:
		fmt.Fprintf(cmd.OutOrStdout(), "No records: there is no %s.\n", display.Text(l.path))
		return cli.FaultError(alarm)
	}
	// Lines that are anchored are records, whatever they look like.
	if l.anchored == 0 {
		start, _ := chain.Peek(telltaleSize) // a failure shows when the chain is read
		if err := refuseOtherKinds(l.path, start); err != nil {
			return err
		}
	}

	out := bufio.NewWriter(cmd.OutOrStdout())
	format := l.newFormat(out)
	totals, readErr := l.read(cmd, chain, format)
	failure := cli.FaultError(cmp.Or(readErr, alarm))
	totals.whole = readErr == nil
	if err := cmp.Or(format.end(totals, failure), out.Flush()); err != nil {
		return err
	}
	for _, name := range totals.unmetTypes {
		cli.Warnf(cmd, "no event in that time is called %q, and it is not one of the action types: %s", name, strings.Join(oatr.ActionTypes(), ", "))
	}
	if l.asJSON && failure != nil {
		// The object that was printed holds the failure, and a second one would break its readers.
		cli.PrintError(cmd, failure)
		return cli.ExitFor(faultOf(failure).Reason)
	}
	return failure
}

// read gives format each record that passes the filters, and keeps none.
func (l *lister) read(cmd *cobra.Command, chain io.Reader, format listFormat) (listTotals, error) {
	totals := listTotals{Anchored: l.anchored}
	// A mistyped type must not pass for proof that nothing of the kind happened.
	unmet := slices.DeleteFunc(slices.Clone(l.types), func(name string) bool { return name == "event" || slices.Contains(oatr.ActionTypes(), name) })
	end, err := oatr.Read(chain, oatr.ReadOptions{Plain: l.plain}, func(r *oatr.Record) error {
		if err := cmd.Context().Err(); err != nil {
			return err
		}
		if l.plain && r.Unterminated && r.Records > l.anchored {
			return oatr.SkipRest
		}
		when, timed := oatr.Time(r.Line)
		if !l.inPeriod(when, timed) {
			return nil
		}
		s := summarise(r.Line)
		unmet = slices.DeleteFunc(unmet, func(name string) bool { return name == s.kind || name == s.event })
		if !l.wanted(s) {
			return nil
		}
		row := listedRecord{Number: r.Records, Anchored: r.Records <= l.anchored, Type: s.kind, Event: s.event, Verdict: s.verdict, What: s.what}
		if timed {
			row.Time, row.when = when.UTC().Format(time.RFC3339Nano), when
		}
		if l.full {
			row.Text = new(string(r.Line))
		}
		totals.Shown++
		return format.record(row)
	})
	totals.Total = end.Records
	if err != nil {
		return totals, fmt.Errorf("%s: %w", l.path, err)
	}
	totals.unmetTypes = unmet
	return totals, nil
}

// inPeriod applies --since and --until. A record without a time passes neither.
func (l *lister) inPeriod(when time.Time, timed bool) bool {
	lateEnough := l.since.IsZero() || timed && !when.Before(l.since)
	earlyEnough := l.until.IsZero() || timed && when.Before(l.until)
	return lateEnough && earlyEnough
}

// wanted applies --type and --verdict.
func (l *lister) wanted(s recordSummary) bool {
	rightType := l.types == nil || slices.Contains(l.types, s.kind) || s.event != "" && slices.Contains(l.types, s.event)
	rightVerdict := l.verdicts == nil || slices.Contains(l.verdicts, s.verdict)
	return rightType && rightVerdict
}

// shorten makes a stranger's text safe, and marks where it was cut.
func shorten(s string, width int) string {
	n := 0
	for i := range s {
		if n++; n > width {
			return display.Text(s[:i]) + "…"
		}
	}
	return display.Text(s)
}

type recordSummary struct{ kind, event, verdict, what string }

// summarise reads members by their exact names, which decoding into a struct would not.
func summarise(line []byte) recordSummary {
	object := func(raw []byte) (o jsonObject) {
		_ = json.Unmarshal(raw, &o) // anything but an object counts as an empty one
		return o
	}
	record := object(line)
	action := object(record["action"])
	if event := record.text("event"); event != "" && action == nil {
		return recordSummary{kind: "event", event: event, what: strings.TrimSpace(event + " " + string(record["detail"]))}
	}
	s := recordSummary{kind: cmp.Or(action.text("type"), record.text("type")), verdict: object(record["decision"]).text("action")}
	p := object(action["payload"])
	s.what = cmp.Or(p.text("command"), p.text("url"), p.text("query"), strings.TrimSpace(p.text("pattern")+" "+p.text("path")),
		strings.TrimSpace(p.text("server")+" "+p.text("tool")+" "+string(p["arguments"])), string(action["payload"]), string(line))
	if p["error"] != nil {
		s.what = "(failed) " + s.what
	} else if p["result"] != nil {
		s.what = "(result) " + s.what
	}
	return s
}
