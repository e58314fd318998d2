package policyfile

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

const historyHeader = "anchorlog/history/v1"

// plainText returns a policy's file as UTF-8, with an LF at the end of each line.
func plainText(p *policy.Policy) []byte {
	decoded, _ := textfile.Decode(p.Source) // Parse has decoded it once
	var text []byte
	for line := range bytes.Lines(decoded) {
		text = append(append(text, bytes.TrimRight(line, "\r\n")...), '\n')
	}
	return text
}

// fieldsOf cuts a line as the reader of policies does.
func fieldsOf(line string) []string {
	return strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' || r == '\n' })
}

func startsWith(keyword string) func(line string) bool {
	return func(line string) bool {
		fields := fieldsOf(line)
		return len(fields) > 0 && fields[0] == keyword
	}
}

// historyText puts the new policy first, then the old one with its pins, and then what came before. Comments stay with their parts.
func historyText(old, next *policy.Policy, replaced time.Time, pins []pinned, archives map[string]string) []byte {
	lines := slices.Collect(strings.Lines(string(plainText(old))))
	var b bytes.Buffer
	header := slices.IndexFunc(lines, startsWith(historyHeader))
	if header >= 0 {
		b.WriteString(strings.Join(lines[:header], ""))
		lines = lines[header+1:]
	}
	before := slices.IndexFunc(lines, startsWith("earlier"))
	if before < 0 {
		before = len(lines)
	}
	fmt.Fprintf(&b, "%s\n\n%s\n\nearlier %s\n", historyHeader, bytes.Trim(plainText(next), "\n"), display.Time(replaced))
	fmt.Fprintln(&b, strings.Trim(withArchives(lines[:before], archives), "\n"))
	for _, pin := range pins {
		pin.write(&b)
	}
	if before < len(lines) {
		b.WriteString("\n" + strings.Join(lines[before:], ""))
	}
	return b.Bytes()
}

// withArchives joins a policy's lines, and gives each log that has an archive the URL of that.
func withArchives(lines []string, archives map[string]string) string {
	var b strings.Builder
	for _, line := range lines {
		if startsWith("log")(line) {
			key := fieldsOf(line)[1]
			origin, _, _ := strings.Cut(key, "+")
			if archives[origin] != "" {
				line = "log " + key + " " + archives[origin] + "\n"
			}
		}
		b.WriteString(line)
	}
	return b.String()
}

func (p pinned) write(b *bytes.Buffer) {
	head := p.checkpoint.Head
	fmt.Fprintf(b, "pin %s %d %s\n", head.Origin, head.Size, head.Root)
	if p.end == nil {
		return
	}
	encode := base64.StdEncoding.EncodeToString
	fmt.Fprintf(b, "end %s %d %s %s", head.Origin, p.end.EpochIndex, p.end.EpochHash, encode(p.checkpoint.Note))
	if p.end.Unconfirmed {
		b.WriteString(" unconfirmed")
	}
	b.WriteString("\n")
	for _, id := range slices.SortedFunc(maps.Keys(p.end.Late), func(a, b [32]byte) int { return bytes.Compare(a[:], b[:]) }) {
		late := p.end.Late[id]
		fmt.Fprintf(b, "late %s %x %d %s\n", head.Origin, id, late.Index, encode(late.Leaf))
	}
}

// Earlier returns the file of one of a history's earlier policies, as a policy by itself.
func Earlier(history *policy.Policy, number int) ([]byte, error) {
	for _, earlier := range history.Earlier {
		if earlier.Number == number {
			return append(bytes.Trim(plainText(earlier.Policy), "\n"), '\n'), nil
		}
	}
	if len(history.Earlier) == 0 {
		return nil, errors.New("it has no earlier policies")
	}
	return nil, fmt.Errorf("its earlier policies have the numbers 1 to %d", len(history.Earlier))
}
