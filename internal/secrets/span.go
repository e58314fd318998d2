package secrets

import (
	"cmp"
	"slices"
	"strings"
)

// Mask stands in a text where a secret was.
const Mask = "***REDACTED***"

// A Span is where a secret lies in a string.
type Span struct{ Start, End int }

// Merge sorts spans, and joins those that overlap.
func Merge(spans []Span) []Span {
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	var merged []Span
	for _, next := range spans {
		last := len(merged) - 1
		if last >= 0 && next.Start < merged[last].End {
			merged[last].End = max(merged[last].End, next.End)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

// Redact replaces each of the spans of text, which are in order and do not overlap. Colour codes within a span follow its mask.
func Redact(text string, spans []Span) string {
	var b strings.Builder
	copied := 0
	for _, secret := range spans {
		b.WriteString(text[copied:secret.Start])
		b.WriteString(Mask)
		for rest := text[secret.Start:secret.End]; rest != ""; {
			var code string
			_, code, rest = cutCode(rest)
			b.WriteString(code)
		}
		copied = secret.End
	}
	return b.String() + text[copied:]
}
