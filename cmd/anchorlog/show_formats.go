package main

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/listing"
	"github.com/anchorlog/anchorlog/internal/recordset"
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
	Session string `json:"session,omitempty"`
	What    string `json:"what"`
	// Text is the whole record, with --full.
	Text *string `json:"text,omitempty"`

	when time.Time // Time, for the table to write in its own way
}

func newListedRecord(r listing.Record, full bool) listedRecord {
	row := listedRecord{Number: r.Number, Anchored: r.Anchored, Type: r.Type, Event: r.Event, Verdict: r.Verdict, What: r.What}
	row.Session = r.Session
	if r.HasTime {
		row.Time = r.Time.UTC().Format(time.RFC3339Nano)
		row.when = r.Time
	}
	if full {
		row.Text = new(string(r.Line))
	}
	return row
}

// listTotals are what is known once the chain has been read.
type listTotals struct {
	Shown    uint64 `json:"shown"`
	Total    uint64 `json:"total"`
	Anchored uint64 `json:"anchored"`
	// Omitted is the number of records in Gaps. Total and Anchored count them too.
	Omitted uint64      `json:"omitted,omitempty"`
	Gaps    []listedGap `json:"gaps,omitempty"`

	// whole is false if reading stopped before the chain's end.
	whole bool
}

// A listedGap is a run of records that the chain no longer holds.
type listedGap struct {
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
}

func (t *listTotals) setMissing(missing recordset.Set) {
	t.Omitted = missing.Count()
	for _, span := range missing {
		t.Gaps = append(t.Gaps, listedGap(span))
	}
}

// A listFormat prints records as they are read, so that a chain of any length takes the same memory.
type listFormat interface {
	record(listedRecord) error
	// end follows the last record. The failure is nil if show is to exit with 0.
	end(totals listTotals, failure error) error
}

// newFormat prints what comes before the first record. If that fails, out's Flush says so.
func (f *showFlags) newFormat(out *bufio.Writer, missing recordset.Set) listFormat {
	switch {
	case f.asJSON:
		fmt.Fprint(out, `{"records":[`)
		return &jsonList{out: out}
	case f.asCSV:
		header := []string{"number", "anchored", "time", "type", "event", "verdict", "what"}
		if f.full {
			header = append(header, "text")
		}
		list := &csvList{out: csv.NewWriter(out), hasMissingColumn: len(missing) > 0, missing: "records " + missing.String()}
		if missing.Count() == 1 {
			list.missing = missing.Describe()
		}
		if list.hasMissingColumn {
			header = append(header, "missing")
		}
		_ = list.out.Write(header)
		return list
	}
	fmt.Fprintf(out, tableLayout, "RECORD", "ANCHORED", "TIME", "TYPE", "VERDICT", "WHAT")
	return &tableList{out: out, missing: missing}
}

// The table cuts a record's type, verdict and summary to these numbers of characters.
const (
	typeWidth    = 15
	verdictWidth = 16
	summaryWidth = 100
)

const tableLayout = "%7v  %-8s  %-20s  %-15s  %-16s  %s\n"

// A tableList is for people: columns, and a line of totals.
type tableList struct {
	out *bufio.Writer
	// missing has the gaps that are still to be printed.
	missing recordset.Set
}

// gapsBefore gives each gap before a record a line at its place. If that fails, out's Flush says so.
func (t *tableList) gapsBefore(number uint64) {
	for len(t.missing) > 0 && t.missing[0].First < number {
		fmt.Fprintf(t.out, "%7s  missing: %s\n", "-", t.missing[:1].Describe())
		t.missing = t.missing[1:]
	}
}

func (t *tableList) record(r listedRecord) error {
	t.gapsBefore(r.Number)
	when := "-"
	if r.Time != "" {
		when = display.Time(r.when)
	}
	kind := cmp.Or(cutToWidth(r.Type, typeWidth), "-")
	decision := cmp.Or(cutToWidth(r.Verdict, verdictWidth), "-")
	what := cutToWidth(r.What, summaryWidth)
	if r.Text != nil {
		what = display.Text(*r.Text)
	}
	_, err := fmt.Fprintf(t.out, tableLayout, r.Number, display.YesOrNo(r.Anchored), when, kind, decision, what)
	return err
}

// cutToWidth makes a stranger's text safe, and marks where it was cut.
func cutToWidth(text string, width int) string {
	characters := 0
	for offset := range text {
		if characters == width {
			return display.Text(text[:offset]) + "…"
		}
		characters++
	}
	return display.Text(text)
}

func (t *tableList) end(totals listTotals, _ error) error {
	t.gapsBefore(math.MaxUint64)
	if !totals.whole {
		return nil
	}
	line := fmt.Sprintf("%d of %s shown; %d anchored", totals.Shown, display.Count(totals.Total, "record"), totals.Anchored)
	if totals.Omitted > 0 {
		line += fmt.Sprintf("; %d missing", totals.Omitted)
	}
	_, err := fmt.Fprintln(t.out, line+".")
	return err
}

// A csvList has a row for each record, and no totals. Programs count its rows, so a gap gets
// none. A chain with gaps has one more column instead, whose first cell names the missing records.
type csvList struct {
	out              *csv.Writer
	hasMissingColumn bool
	missing          string // the next cell of that column
}

func (c *csvList) record(r listedRecord) error {
	cells := []string{strconv.FormatUint(r.Number, 10), display.YesOrNo(r.Anchored), r.Time}
	for _, text := range []string{r.Type, r.Event, r.Verdict, r.What} {
		cells = append(cells, display.Cell(text))
	}
	if r.Text != nil {
		cells = append(cells, display.Cell(*r.Text))
	}
	if c.hasMissingColumn {
		cells = append(cells, c.missing)
		c.missing = ""
	}
	return c.out.Write(cells)
}

func (c *csvList) end(listTotals, error) error {
	c.out.Flush()
	return c.out.Error()
}

// A jsonList is one object, with a record on each line. Its envelope comes last, when the outcome is known.
type jsonList struct {
	out       *bufio.Writer
	separator string // what goes before the next record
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
	// These members continue the object that newFormat opened.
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
	return &oatr.Fault{Reason: verdict.Error, Detail: cli.Explain(err)}
}
