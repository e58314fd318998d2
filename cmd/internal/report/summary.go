package report

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/evidence"
)

// summaryOf says what a report that is OK proves. It may hold a stranger's text.
func summaryOf(r *audit.Report) string {
	text := fmt.Sprintf("as of %s%s: %s as anchored, %s unanchored",
		display.Time(r.AsOf), forPeriod(r.Since), display.Count(r.Anchored, "record"), display.Number(r.Unanchored))
	switch {
	case r.Selection != nil:
		text = fmt.Sprintf("these are %s of the %s records anchored as of %s, a selection that is not proved complete",
			display.Number(r.Records), display.Number(r.Anchored), display.Time(r.AsOf))
	case r.Disclosed != nil:
		text = fmt.Sprintf("this is record %d of the %s anchored as of %s",
			r.Disclosed.Number, display.Number(r.Anchored), display.Time(r.AsOf))
	case r.Omitted > 0:
		text = fmt.Sprintf("as of %s%s: %s shown as anchored, %s not shown, %s unanchored", display.Time(r.AsOf), forPeriod(r.Since),
			display.Count(r.Anchored-r.Omitted, "record"), display.Number(r.Omitted), display.Number(r.Unanchored))
	case r.Unanchored == 0:
		text = "complete " + text
	}
	text += "; " + Activity(r) + notaryInSummary(r)
	if r.AnchoredSince != nil && *r.AnchoredSince > 0 {
		text += fmt.Sprintf("; %s more anchored since", display.Number(*r.AnchoredSince))
		// Otherwise a reader would take the unanchored records for those.
		if r.Unanchored > 0 {
			text += fmt.Sprintf(", of which the pack is shown to hold %s", display.Number(r.MatchedSince))
		}
	}
	if r.Evidence != nil && r.Evidence.NamedBy != "" {
		text += fmt.Sprintf("; the file is %s, as its owner chose", r.Evidence.File)
	}
	return text
}

// Activity says when the install was last heard from. Records made after that could be deleted unseen.
func Activity(r *audit.Report) string {
	when := "at an unknown time"
	if !r.LastStatement.IsZero() {
		when = "by " + display.Time(r.LastStatement)
	}
	switch {
	case r.AsOf.IsZero():
		return "the last statement is unknown"
	case r.Closed:
		return "closed " + when
	case r.Anchored > 0:
		return "last statement " + when
	case hasStatement(r):
		return "the install has anchored nothing, and made its last statement " + when
	}
	return "the install has anchored nothing"
}

func anchorHolds(a audit.Anchor) string {
	switch {
	case a.Latest == nil:
		return "no statement"
	case a.Latest.Closed:
		return "a closed series of " + display.Count(a.Latest.Records, "record")
	}
	return display.Count(a.Latest.Records, "record")
}

// joinRanges joins neighbouring ranges until there are at most so many. A joined range takes
// the time of its last part, which stays true since a later statement covers all earlier records.
func joinRanges(ranges []audit.Range, most int) (joined []audit.Range) {
	partsEach := max(1, (len(ranges)+most-1)/most)
	for run := range slices.Chunk(ranges, partsEach) {
		last := run[len(run)-1]
		last.First = run[0].First
		joined = append(joined, last)
	}
	return joined
}

func recordSpan(first, last uint64) string {
	if first == last {
		return fmt.Sprintf("Record %d", first)
	}
	return fmt.Sprintf("Records %d to %d", first, last)
}

func describeLag(lag *audit.Lag) string {
	text := fmt.Sprintf("%s, for record %d", formatSeconds(math.Ceil(lag.Seconds)), lag.Record)
	if !lag.Exact {
		return "at most " + text
	}
	return text
}

func formatSeconds(seconds float64) string {
	const day = 24 * 60 * 60
	if seconds >= 3*day {
		return fmt.Sprintf("%.1f days", seconds/day)
	}
	return (time.Duration(seconds) * time.Second).String()
}

// unknownValue stands where an audit could not find something out. A 0 there would be a claim.
const unknownValue = "unknown"

// recordCounts are a report's numbers, each written out or unknown.
type recordCounts struct{ Records, Anchored, Matched, Unanchored string }

func countsOf(r *audit.Report, format func(uint64) string) recordCounts {
	counts := recordCounts{unknownValue, unknownValue, unknownValue, unknownValue}
	// Without an as-of time a lookup is missing, and that log may hold more than the others.
	lookedUp := !r.AsOf.IsZero()
	read := r.Evidence != nil
	if read {
		counts.Records = format(r.Records)
	}
	if lookedUp {
		counts.Anchored = format(r.Anchored)
	}
	if read && lookedUp {
		counts.Matched = format(r.Matched)
		counts.Unanchored = format(r.Unanchored)
	}
	return counts
}

// describeCounts takes care that no record in a gap counts as in the evidence, or as proved.
func describeCounts(r *audit.Report) string {
	c := countsOf(r, display.Number)
	if r.Omitted == 0 {
		return c.String()
	}
	if c.Matched != unknownValue {
		c.Matched = display.Number(r.Matched - omittedUpTo(r, r.Matched))
	}
	text := fmt.Sprintf("In the evidence: %s. Not shown: %s. Anchored: %s. Proved unchanged: %s.",
		display.Number(shownRecords(r)), display.Number(r.Omitted), c.Anchored, c.Matched)
	if r.Matched != r.Anchored {
		return text
	}
	return fmt.Sprintf("%s Unanchored: %s.", text, c.Unanchored)
}

func (c recordCounts) String() string {
	text := fmt.Sprintf("In the evidence: %s. Anchored: %s. Proved unchanged: %s.", c.Records, c.Anchored, c.Matched)
	// In a chain that is not as anchored, any record that is not proved may be unanchored, so there is no count of those.
	if c.Matched != c.Anchored {
		return text
	}
	return fmt.Sprintf("%s Unanchored: %s.", text, c.Unanchored)
}

func hasStatement(r *audit.Report) bool {
	return slices.ContainsFunc(r.Anchors, func(a audit.Anchor) bool { return a.Latest != nil })
}

func isDisclosure(e *audit.Evidence) bool { return !evidence.Kind(e.Kind).HasChain() }

// isZipped reports whether the records were read from inside another file.
func isZipped(e *audit.Evidence) bool {
	return evidence.Kind(e.Kind) == evidence.KindPack && e.SHA256 != "" && e.SHA256 != e.FileSHA256
}

// fileRead names the file that held the records.
func fileRead(e *audit.Evidence) string {
	if isZipped(e) {
		return e.File + " in " + e.Path
	}
	return e.File
}
