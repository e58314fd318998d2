package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/internal/display"
)

// This file has the printing that several a2a commands share.

// maxTreeIndent is the depth beyond which a call in a tree is indented no further.
const maxTreeIndent = 40

// printCallFindings gives each finding a line, and each reason's causes once, after its findings.
// withCallID is for findings that may be about different calls.
func printCallFindings(w io.Writer, v store.Verdict, withCallID bool) {
	rest := v.Findings
	for len(rest) > 0 {
		reason := rest[0].Reason
		end := slices.IndexFunc(rest, func(f a2a.Finding) bool { return f.Reason != reason })
		if end < 0 {
			end = len(rest)
		}
		printFindingsOfReason(w, rest[:end], v.Counts[reason], withCallID)
		rest = rest[end:]
	}
}

// printFindingsOfReason prints findings that have one reason. total includes those that a limit left out.
func printFindingsOfReason(w io.Writer, findings []a2a.Finding, total uint64, withCallID bool) {
	reason := findings[0].Reason
	var causes []string
	for _, f := range findings {
		subject := ""
		if withCallID && f.CallID != "" {
			subject = "call " + f.CallID + ": "
		}
		fmt.Fprintf(w, "%s: %s\n", display.Text(string(reason)), display.Text(subject+f.Detail))
		if f.Cause != "" && reason != a2a.Matched && !slices.Contains(causes, f.Cause) {
			causes = append(causes, f.Cause)
		}
	}
	listed := uint64(len(findings))
	if total > listed {
		fmt.Fprintf(w, "  … and %s.\n", display.Count(total-listed, "more such finding"))
	}
	label := "Usual cause: "
	if reason.Cause() == "" {
		// The reason is not one of pairing, and its text may be advice instead of a cause.
		label = ""
	}
	for _, cause := range causes {
		fmt.Fprintf(w, "  %s%s\n", label, display.Text(cause))
	}
}

// printCalls prints a table with a line for each call. Those of a tree are indented under their parents.
func printCalls(out io.Writer, calls []store.Summary) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CALL\tTIME\tCALLER\tCALLEE\tCAPABILITY\tSTATUS\tRESULT")
	for _, call := range calls {
		branch := ""
		if call.Depth > 0 {
			branch = strings.Repeat("  ", min(call.Depth, maxTreeIndent)-1) + "└ "
		}
		when := "-"
		if !call.Time.IsZero() {
			when = display.Time(call.Time)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n",
			branch+display.Text(call.CallID), when, abbreviateDID(call.Caller), abbreviateDID(call.Callee),
			abbreviate(call.Capability, 40), abbreviate(string(call.Status), 12), display.Text(resultOf(call)))
	}
	return table.Flush()
}

// butForGaps says how many of a chain's records the store lacks. It is empty if there are none.
func butForGaps(chain a2a.Chain) string {
	var lacking uint64
	for _, g := range chain.Gaps.All() {
		lacking += g.Last - g.First + 1
	}
	if lacking == 0 {
		return ""
	}
	return " but for " + display.Number(lacking) + " in gaps"
}

// resultOf returns the reasons of a call's findings, and says if it is only one party's word.
func resultOf(call store.Summary) string {
	if call.OneSided {
		return joinReasons(append(slices.Clone(call.Reasons), a2a.OneSided))
	}
	return joinReasons(call.Reasons)
}

// joinReasons separates reasons with spaces.
func joinReasons(reasons []a2a.Reason) string { return strings.Trim(fmt.Sprint(reasons), "[]") }

// anchorTime writes the time by which a record was anchored, which is zero if no receipt gives one.
func anchorTime(t time.Time) string {
	if t.IsZero() {
		return "unknown"
	}
	return display.Time(t)
}

// abbreviate fits a stranger's text into a cell of a table. It keeps both ends
// of a long value, such as a hash or a did:key, and writes "-" for an empty one.
func abbreviate(s string, width int) string {
	const keptAtEnd = 8
	runes := []rune(s)
	if len(runes) > width {
		s = string(runes[:width-keptAtEnd-1]) + "…" + string(runes[len(runes)-keptAtEnd:])
	}
	return cmp.Or(display.Text(s), "-")
}

// abbreviateDID leaves a did:web whole, as a look-alike could hide in its middle.
func abbreviateDID(did string) string {
	if strings.HasPrefix(did, "did:key:") {
		return abbreviate(did, 21)
	}
	return cmp.Or(display.Text(did), "-")
}
