// Package display writes values for people to read.
//
// Labels, paths and records come from strangers. [Text], [Lines], [JSON], [Cell] and
// [ShellWord] keep them from acting on the terminal, spreadsheet or shell in which they
// end up. The other functions give numbers and times one form in all output.
package display

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/dustin/go-humanize"
)

// Text makes a stranger's text safe for one line of a terminal: control
// characters, escape sequences and direction overrides are spelled out.
func Text(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// Lines is [Text] for a message of several lines. Later lines are
// indented, so that text inside the message cannot pose as a verdict.
func Lines(s string) string {
	s = strings.ReplaceAll(s, "\t", "  ")
	lines := strings.Split(strings.TrimRight(s, "\n"), "\n")
	for i, line := range lines {
		lines[i] = Text(line)
	}
	return strings.Join(lines, "\n  ")
}

// JSON escapes the C1 controls and direction overrides that JSON allows in a string, and a terminal obeys.
func JSON(doc []byte) string {
	var b strings.Builder
	for _, r := range string(doc) {
		if r == '\n' || unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// The parts of reinterpreted.
const (
	formulaStart  = `[=+\-@＝＋－＠'"#]`
	numberOrDate  = `[$€£(]?[\d.,:/%) -]+(?:e[+-]?\d+|[ap]m)?`
	dateWithMonth = `[\d -]*(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\d, -]+`
	wholeValue    = `(?:` + numberOrDate + `|true|false|` + dateWithMonth + `)\s*$`
	formulaInside = `;[\s"]*[=+\-@]`
)

// reinterpreted matches what a spreadsheet would take for a formula, a number, a date or a truth value.
var reinterpreted = regexp.MustCompile(`(?i)^[\s\p{Z}]*(?:` + formulaStart + `|` + wholeValue + `)|` + formulaInside)

// Cell is [Text] for a cell of a CSV file. It puts an apostrophe before a value that a spreadsheet would
// not leave as text. It puts one after each ";" too, since a new cell starts there in many locales.
func Cell(s string) string {
	s = Text(s)
	if !reinterpreted.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, ";", ";'")
}

// ShellWord quotes a path, if need be, so that a printed command can be pasted.
func ShellWord(s string) string {
	needsQuotes := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._-:@+=,", r)
	}
	if s != "" && !strings.ContainsFunc(s, needsQuotes) {
		return s
	}
	return "'" + strings.ReplaceAll(Text(s), "'", `'\''`) + "'"
}

// Number writes "1,200".
func Number[N int | int64 | uint64](n N) string {
	if n < 0 {
		return humanize.Comma(int64(n))
	}
	// A statement can claim more records than an int64 holds.
	return humanize.BigComma(new(big.Int).SetUint64(uint64(n)))
}

// Count writes "1 record" or "1,200 records".
func Count[N int | int64 | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

// Time writes "2026-03-02T14:05:00Z".
func Time(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// YesOrNo writes "yes" or "no".
func YesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}
