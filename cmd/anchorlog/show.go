package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

func init() {
	register(groupInstall, newShowCommand)
}

// showWidth is how many characters of a record a row gives.
const showWidth = 100

// A lister prints the records that pass its filters.
type lister struct {
	since, until    time.Time
	types, verdicts []string
	full            bool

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
		Example: "  anchorlog show ~/agent --since 2h --type shell,git --verdict deny",
		Args:    positional(cobra.ExactArgs(1)),
	}
	state := cmd.Flags().String("state", "", "the `DIR` that init was given as --state")
	cmd.Flags().Var(filterTimeFlag{timeFlag{&l.since}}, "since", "only records from this `TIME` on, or from this long before now")
	cmd.Flags().Var(filterTimeFlag{timeFlag{&l.until}}, "until", "only records before this `TIME`")
	cmd.Flags().StringSliceVar(&l.types, "type", nil, "only these `TYPES`: action types, event names, or \"event\" for all events")
	cmd.Flags().StringSliceVar(&l.verdicts, "verdict", nil, "only these `VERDICTS`: "+strings.Join(oatr.Decisions(), ", "))
	cmd.Flags().BoolVar(&l.full, "full", false, "give each record whole, in place of a summary")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, v := range l.verdicts {
			if !slices.Contains(oatr.Decisions(), v) {
				return usagef(cmd, "--verdict is one of %s, not %q", strings.Join(oatr.Decisions(), ", "), v)
			}
		}
		alarm, err := l.locate(cmd, args[0], *state)
		if err != nil {
			return err
		}
		return faultError(cmp.Or(l.list(cmd), alarm))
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
		warnf(cmd, "%s has no install's state, so no record is marked as anchored; give --state, or run \"anchorlog init\"", home)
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
		warnf(cmd, "no record is marked as anchored: %v", err)
	}
	return nil, nil
}

func (l *lister) list(cmd *cobra.Command) error {
	f, err := oatr.Open(l.path)
	if errors.Is(err, fs.ErrNotExist) {
		fmt.Fprintf(cmd.OutOrStdout(), "No records: there is no %s.\n", printable(l.path))
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	const layout = "%7v  %-8s  %-20s  %-15s  %-16s  %s\n"
	out, shown := bufio.NewWriter(cmd.OutOrStdout()), 0
	fmt.Fprintf(out, layout, "RECORD", "ANCHORED", "TIME", "TYPE", "VERDICT", "WHAT")
	// A mistyped type must not pass for proof that nothing of the kind happened.
	unmet := slices.DeleteFunc(slices.Clone(l.types), func(name string) bool { return name == "event" || slices.Contains(oatr.ActionTypes(), name) })
	end, err := oatr.Read(f, oatr.ReadOptions{Plain: l.plain}, func(r *oatr.Record) error {
		if l.plain && r.Unterminated && r.Records > l.anchored {
			return oatr.SkipRest
		}
		t, timed := oatr.Time(r.Line)
		if !l.since.IsZero() && (!timed || t.Before(l.since)) || !l.until.IsZero() && (!timed || !t.Before(l.until)) {
			return cmd.Context().Err()
		}
		s := summarise(r.Line)
		unmet = slices.DeleteFunc(unmet, func(name string) bool { return name == s.kind || name == s.event })
		if l.types != nil && !slices.Contains(l.types, s.kind) && (s.event == "" || !slices.Contains(l.types, s.event)) ||
			l.verdicts != nil && !slices.Contains(l.verdicts, s.verdict) {
			return cmd.Context().Err()
		}
		mark, when, what := "no", "-", shorten(s.what, showWidth)
		if r.Records <= l.anchored {
			mark = "yes"
		}
		if timed {
			when = formatTime(t)
		}
		if l.full {
			what = printable(string(r.Line))
		}
		shown++
		_, err := fmt.Fprintf(out, layout, r.Records, mark, when, cmp.Or(shorten(s.kind, 15), "-"), cmp.Or(shorten(s.verdict, 16), "-"), what)
		return cmp.Or(err, cmd.Context().Err())
	})
	if err != nil {
		_ = out.Flush()
		return fmt.Errorf("%s: %w", l.path, err)
	}
	fmt.Fprintf(out, "%d of %s shown; %d anchored.\n", shown, count(end.Records, "record"), l.anchored)
	err = out.Flush()
	for _, name := range unmet {
		warnf(cmd, "no event in that time is called %q, and it is not one of the action types: %s", name, strings.Join(oatr.ActionTypes(), ", "))
	}
	return err
}

// shorten makes a stranger's text safe, and marks where it was cut.
func shorten(s string, width int) string {
	n := 0
	for i := range s {
		if n++; n > width {
			return printable(s[:i]) + "…"
		}
	}
	return printable(s)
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
