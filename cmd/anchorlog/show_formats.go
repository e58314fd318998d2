package main

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
)

// A listedRecord is one row of show. Its texts are a stranger's.
type listedRecord struct {
	Number   uint64 `json:"number"`
	Anchored bool   `json:"anchored"`
	// Time is the record's own ts, in UTC. It is empty if the record has none.
	Time    string `json:"time,omitempty"`
	Type    string `json:"type,omitempty"`
	Event   string `json:"event,omitempty"`
	Verdict string `json:"verdict,omitempty"`
	What    string `json:"what"`
	// Text is the whole record, with --full.
	Text *string `json:"text,omitempty"`

	when time.Time
}

// listTotals are what is known once the chain has been read.
type listTotals struct {
	Shown    uint64 `json:"shown"`
	Total    uint64 `json:"total"`
	Anchored uint64 `json:"anchored"`

	// whole is false if reading stopped before the chain's end.
	whole bool
	// unmetTypes are the values of --type that are no action type and named no event.
	unmetTypes []string
}

// A listFormat prints records as they are read, so that a chain of any length takes the same memory.
type listFormat interface {
	record(listedRecord) error
	// end follows the last record. The failure is nil if show is to exit with 0.
	end(totals listTotals, failure error) error
}

// newFormat prints what comes before the first record. If that fails, out's Flush says so.
func (l *lister) newFormat(out *bufio.Writer) listFormat {
	switch {
	case l.asJSON:
		fmt.Fprint(out, `{"records":[`)
		return &jsonList{out: out}
	case l.asCSV:
		header := []string{"number", "anchored", "time", "type", "event", "verdict", "what"}
		if l.full {
			header = append(header, "text")
		}
		list := csvList{csv.NewWriter(out)}
		_ = list.out.Write(header)
		return list
	}
	fmt.Fprintf(out, tableLayout, "RECORD", "ANCHORED", "TIME", "TYPE", "VERDICT", "WHAT")
	return tableList{out}
}

const tableLayout = "%7v  %-8s  %-20s  %-15s  %-16s  %s\n"

type tableList struct{ out *bufio.Writer }

func (t tableList) record(r listedRecord) error {
	when, what := "-", shorten(r.What, showWidth)
	if r.Time != "" {
		when = display.Time(r.when)
	}
	if r.Text != nil {
		what = display.Text(*r.Text)
	}
	kind, decision := cmp.Or(shorten(r.Type, 15), "-"), cmp.Or(shorten(r.Verdict, 16), "-")
	_, err := fmt.Fprintf(t.out, tableLayout, r.Number, display.YesOrNo(r.Anchored), when, kind, decision, what)
	return err
}

func (t tableList) end(totals listTotals, _ error) error {
	if !totals.whole {
		return nil
	}
	_, err := fmt.Fprintf(t.out, "%d of %s shown; %d anchored.\n", totals.Shown, display.Count(totals.Total, "record"), totals.Anchored)
	return err
}

type csvList struct{ out *csv.Writer }

func (c csvList) record(r listedRecord) error {
	cells := []string{strconv.FormatUint(r.Number, 10), display.YesOrNo(r.Anchored), r.Time}
	for _, text := range []string{r.Type, r.Event, r.Verdict, r.What} {
		cells = append(cells, display.Cell(text))
	}
	if r.Text != nil {
		cells = append(cells, display.Cell(*r.Text))
	}
	return c.out.Write(cells)
}

func (c csvList) end(listTotals, error) error {
	c.out.Flush()
	return c.out.Error()
}

// A jsonList is one object, with a record on each line. Its envelope comes last, when the outcome is known.
type jsonList struct {
	out       *bufio.Writer
	separator string
}

func (j *jsonList) record(r listedRecord) error {
	doc, err := json.Marshal(r)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(j.out, "%s\n%s", j.separator, display.JSON(doc))
	j.separator = ","
	return err
}

func (j *jsonList) end(totals listTotals, failure error) error {
	doc, err := json.Marshal(struct {
		listTotals
		cli.Envelope[*oatr.Fault]
	}{totals, cli.EnvelopeOf(faultOf(failure))})
	if err != nil {
		return err
	}
	members := doc[len("{"):]
	_, err = fmt.Fprintf(j.out, "\n],%s\n", display.JSON(members))
	return err
}

// faultOf gives any error the form of a finding. It returns nil for nil.
func faultOf(err error) *oatr.Fault {
	if err == nil {
		return nil
	}
	fault, found := errors.AsType[*oatr.Fault](err)
	if found {
		return fault
	}
	return &oatr.Fault{Reason: verdict.Error, Detail: err.Error()}
}
