package secrets

import "strings"

// This file looks through a terminal's colour codes, which may stand anywhere in a secret or in what gives it away.

const escape = '\x1b'

// codeSize returns the size of the code that a text starts with, or 0. It knows those that set a colour,
// erase, or place or hide the cursor, and the ESC ( B with which tput ends a colour.
func codeSize(text string) int {
	const (
		charsetReset = "\x1b(B"
		start        = "\x1b["
	)
	if strings.HasPrefix(text, charsetReset) {
		return len(charsetReset)
	}
	if !strings.HasPrefix(text, start) {
		return 0
	}
	at := len(start)
	// A shell ends a command at a semicolon, so one that a program's name could follow is no part of a code.
	for isIn(byteAt(text, at), "0123456789:?") || byteAt(text, at) == ';' && isDigit(byteAt(text, at+1)) {
		at++
	}
	if !isIn(byteAt(text, at), "mKJGHhl") {
		return 0
	}
	return at + 1
}

// cutCode returns what stands before a text's first code, that code, and the rest.
func cutCode(text string) (before, code, after string) {
	for at := 0; ; at++ {
		skipped := strings.IndexByte(text[at:], escape)
		if skipped < 0 {
			return text, "", ""
		}
		at += skipped
		if size := codeSize(text[at:]); size > 0 {
			return text[:at], text[at : at+size], text[at+size:]
		}
	}
}

// WithoutColours returns a text less a terminal's colour codes.
func WithoutColours(text string) string {
	if strings.IndexByte(text, escape) < 0 {
		return text
	}
	var plain strings.Builder
	plain.Grow(len(text))
	for text != "" {
		var before string
		before, _, text = cutCode(text)
		plain.WriteString(before)
	}
	return plain.String()
}

// ThroughColours has find search a text less its colour codes, and returns those places in the text itself.
func ThroughColours(text string, find func(plain string) []Span) []Span {
	plain := WithoutColours(text)
	spans := find(plain)
	if len(plain) == len(text) {
		return spans
	}
	return placeInColoured(text, spans)
}

// placeInColoured turns spans of WithoutColours(text) into spans of text, which neither start nor end with a code.
func placeInColoured(text string, spans []Span) []Span {
	inText, inPlain := 0, 0
	placeOfByte := func(at int) int {
		for {
			size := codeSize(text[inText:])
			if size == 0 && inPlain >= at {
				return inText
			}
			if size == 0 {
				size = 1
				inPlain++
			}
			inText += size
		}
	}
	var placed []Span
	for _, span := range Merge(spans) {
		if span.Start < span.End {
			start := placeOfByte(span.Start)
			placed = append(placed, Span{start, placeOfByte(span.End-1) + 1})
		}
	}
	return placed
}
