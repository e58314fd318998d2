package oatr

import (
	"cmp"
	"slices"
	"strings"
)

// A span is where a secret lies in a string.
type span struct{ start, end int }

// findSecrets returns the secrets in text, in order and not overlapping. known are
// secrets from elsewhere in the record.
func findSecrets(text string, known []string) []span {
	var spans []span
	lower := lowerASCII(text)
	for i := range detectors {
		for _, trigger := range detectors[i].triggers {
			spans = detectors[i].appendMatches(spans, text, lower, trigger)
		}
	}
	for _, secret := range known {
		spans = appendOccurrences(spans, text, secret)
	}
	return mergeSpans(spans)
}

// appendOccurrences adds each place where secret stands in text.
func appendOccurrences(spans []span, text, secret string) []span {
	at := 0
	for {
		skipped := strings.Index(text[at:], secret)
		if skipped < 0 {
			return spans
		}
		at += skipped
		spans = append(spans, span{at, at + len(secret)})
		at += len(secret)
	}
}

// mergeSpans sorts spans, and joins those that overlap.
func mergeSpans(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var merged []span
	for _, next := range spans {
		last := len(merged) - 1
		if last >= 0 && next.start < merged[last].end {
			merged[last].end = max(merged[last].end, next.end)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

// appendMatches adds the secrets that the detector finds in text at one of its triggers. lower is text in lower case.
func (d *detector) appendMatches(spans []span, text, lower, trigger string) []span {
	at := 0
	for {
		skipped := strings.Index(lower[at:], trigger)
		if skipped < 0 {
			return spans
		}
		at += skipped
		var match []int
		if !d.wordStart || !followsWord(text, at) {
			match = d.pattern().FindStringSubmatchIndex(text[at:])
		}
		if match == nil {
			at += len(trigger)
			continue
		}
		start, end := firstGroup(match)
		secret := span{at + start, at + end}
		if text[secret.start:secret.end] != redacted {
			spans = append(spans, secret)
		}
		at += match[1]
	}
}

// firstGroup returns the bounds of the first group that took part in a match, or else those of the whole match.
func firstGroup(match []int) (start, end int) {
	for i := 2; i < len(match); i += 2 {
		if match[i] >= 0 {
			return match[i], match[i+1]
		}
	}
	return match[0], match[1]
}

// followsWord reports whether the byte before text[at] is part of a word.
func followsWord(text string, at int) bool {
	// Where JSON is itself in a string, the n of a \n is no part of a word.
	isEscape := at >= 2 && text[at-2] == '\\'
	return at > 0 && isWordByte(text[at-1]) && !isEscape
}

func isWordByte(c byte) bool {
	isLetter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
	isDigit := '0' <= c && c <= '9'
	return isLetter || isDigit || c == '_' || c == '-'
}

// lowerASCII keeps every byte in its place, which strings.ToLower does not.
func lowerASCII(s string) string {
	b := []byte(s)
	for i, c := range b {
		if 'A' <= c && c <= 'Z' {
			b[i] = c + ('a' - 'A')
		}
	}
	return string(b)
}

// secretByName returns the part of a string that is secret because of its member's name, if any is.
func secretByName(name, value string) (span, bool) {
	if value == "" || value == redacted {
		return span{}, false
	}
	name = lowerASCII(name)
	whole := span{0, len(value)}
	if strings.HasSuffix(name, "authorization") {
		// A well-known scheme stays, as in "Bearer ***REDACTED***".
		scheme, credentials, _ := strings.Cut(value, " ")
		if credentials != "" && slices.Contains([]string{"basic", "bearer", "token"}, lowerASCII(scheme)) {
			return span{len(scheme) + len(" "), len(value)}, credentials != redacted
		}
		return whole, true
	}
	for suffix := range strings.SplitSeq(secretNames+",cookie", ",") {
		if strings.HasSuffix(name, suffix) {
			return whole, true
		}
	}
	return span{}, false
}
