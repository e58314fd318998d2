package report

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet/keeper"
	"github.com/anchorlog/anchorlog/internal/recordset"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// PrintEntries lists a fleet's entries as a table, under the verdict on them.
func PrintEntries(w io.Writer, l *keeper.Listing) error {
	out := bufio.NewWriter(w)
	for _, f := range l.Findings {
		printFinding(out, f)
	}
	fmt.Fprintf(out, "Fleet %s has enrolled %s. Entries shown to be anchored: %s of %s, as of %s.\n\n", l.Fleet,
		display.Count(l.Machines, "machine"), display.Number(l.Anchored), display.Number(len(l.Entries)), timeOrUnknown(l.AsOf))
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ENTRY\tANCHORED BY\tKIND\tID\tMACHINE\tDETAIL")
	for _, e := range l.Entries {
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\t%s\n", e.Number, timeOrUnknown(e.AnchoredBy), e.Kind, cmp.Or(idOfEntry(e), "-"),
			cmp.Or(display.Text(e.Machine), "-"), display.Text(describeEntry(e)))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	PrintSection(out, "Notes", notesOnEntries(l))
	PrintAdvice(out, &audit.Report{Findings: l.Findings})
	return out.Flush()
}

// notesOnEntries says where the list is not the roster that an auditor will see.
func notesOnEntries(l *keeper.Listing) (notes []string) {
	if l.OK && l.Anchored < uint64(len(l.Entries)) {
		const format = "Entries after number %d are not anchored, and count for nothing. Repeat the command that added them."
		notes = append(notes, fmt.Sprintf(format, l.Anchored))
	}
	if len(l.Entries) > 0 && l.Entries[0].Succeeds != (anchor.ID{}) {
		notes = append(notes, "The machines of the fleet that this one succeeds are still enrolled. Only that fleet's entries list them.")
	}
	return notes
}

// describeEntry says what an entry has besides its kind, its id and its machine.
func describeEntry(e keeper.ListedEntry) string {
	switch e.Kind {
	case roster.KindFleet:
		if e.Succeeds == (anchor.ID{}) {
			return "starts the roster"
		}
		return fmt.Sprintf("succeeds the fleet %s after its entry %d", e.Succeeds, e.Last)
	case roster.KindRetire:
		return e.Reason
	case roster.KindLost:
		return fmt.Sprintf("records after %d: %s", *e.After, e.Reason)
	case roster.KindErased:
		return fmt.Sprintf("records %s: %s", shortenRecords(e.Records), e.Reason)
	case roster.KindRetain:
		return fmt.Sprintf("records expire after %s: %s", Age(time.Duration(e.Seconds)*time.Second), e.Reason)
	}
	text := fmt.Sprintf("chain %d", e.Chain)
	if e.Job {
		text += ", a job"
	}
	if e.DID != "" {
		text += ", calls of " + e.DID
	}
	if e.With != "" {
		text += " with " + e.With
	}
	return text
}

// idOfEntry is empty for a retention, which is about every machine.
func idOfEntry(e keeper.ListedEntry) string {
	if e.Kind == roster.KindRetain {
		return ""
	}
	return e.ID.String()
}

// shortenRecords keeps a long list of records to one line. The other forms of the listing have all of it.
func shortenRecords(list string) string {
	const mostItems = 10
	records, err := recordset.Parse(list)
	if err != nil || len(records) <= mostItems {
		return list
	}
	return fmt.Sprintf("%s and %s more", records[:mostItems], display.Number(records[mostItems:].Count()))
}

// Age writes a retention in the greatest unit that fits it exactly, such as "180 days".
func Age(age time.Duration) string {
	units := []struct {
		name   string
		length time.Duration
	}{{"day", 24 * time.Hour}, {"hour", time.Hour}, {"minute", time.Minute}}
	for _, unit := range units {
		if age%unit.length == 0 {
			return display.Count(uint64(age/unit.length), unit.name)
		}
	}
	return display.Count(uint64(age/time.Second), "second")
}

// PrintEntriesCSV writes a header, and a line for each entry.
func PrintEntriesCSV(w io.Writer, l *keeper.Listing) error {
	lines := [][]string{{
		"number", "anchoredBy", "entry", "id", "machine", "chain", "job", "did", "with", "after", "reason", "detail", "records", "seconds",
	}}
	for _, e := range l.Entries {
		var chain, after, seconds string
		if e.Chain > 0 {
			chain = strconv.Itoa(e.Chain)
		}
		if e.After != nil {
			after = plainNumber(*e.After)
		}
		if e.Seconds > 0 {
			seconds = plainNumber(e.Seconds)
		}
		lines = append(lines, []string{
			plainNumber(e.Number), timeOrUnknown(e.AnchoredBy), string(e.Kind), display.Cell(idOfEntry(e)), display.Cell(e.Machine), chain,
			display.YesOrNo(e.Job), display.Cell(e.DID), display.Cell(e.With), after, display.Cell(e.Reason), display.Cell(describeEntry(e)),
			display.Cell(e.Records), seconds,
		})
	}
	return csv.NewWriter(w).WriteAll(lines)
}
