package oatr

import (
	"cmp"
	"slices"
	"strings"
	"sync"
)

// maxQuoteDepth is how far the search goes into quotes within quotes. Each level reads a text at most once more.
const maxQuoteDepth = 4

// A span is where a secret lies in a string.
type span struct{ start, end int }

// A search looks for the secrets in one text.
type search struct {
	text string
	// isCommand says that the text is known to be run, so that a doubt is settled in favour of showing it.
	isCommand bool
	depth     int // the number of quotes around the text

	found  []span // secrets whose ends are certain
	values []span // secrets that may yet be cut short, so as to hide no command (see unswallow.go)

	hasCommand bool     // the text names a tool or a flag that takes a secret, so its words have to be read
	quotes     []quoted // the quoted parts of the text in order, once its words have been read
}

// findSecrets returns the secrets that can be recognised in text, in order and not overlapping.
func findSecrets(text string, isCommand bool) []span {
	return search{text: text, isCommand: isCommand}.run()
}

// run returns at once for a text without a trigger, as nearly all are.
func (s search) run() []span {
	index := triggerIndex()
	at, _ := index.next(s.text, 0)
	if at < 0 {
		return nil
	}
	started := s // a copy, so that only a text with a trigger costs an allocation
	return started.runFrom(index, at)
}

// runFrom searches a text whose first trigger is at the given place.
func (s *search) runFrom(index *triggers, first int) []span {
	s.tryDetectors(index, first)
	// Escapes can hide a secret from a detector, as in JSON that is itself in a string.
	hasEscapes := strings.Contains(s.text, `\"`) || strings.Contains(s.text, `\n`) || strings.Contains(s.text, `\u00`)
	if s.hasCommand || hasEscapes || slices.ContainsFunc(s.values, s.mayHoldCommand) {
		s.readCommands()
		s.searchQuotes()
	}
	for _, value := range s.values {
		value = s.withoutCommands(value)
		if value.start < value.end && !s.isPlaceholder(value) {
			s.found = append(s.found, value)
		}
	}
	return mergeSpans(s.found)
}

// tryDetectors runs each detector at its triggers, but never within what it has read already.
func (s *search) tryDetectors(index *triggers, from int) {
	var readTo [maxDetectors]int
	for at, candidates := index.next(s.text, from); at >= 0; at, candidates = index.next(s.text, at+1) {
		for _, t := range candidates {
			d := &index.detectors[t.detector]
			if at < readTo[t.detector] || !hasPrefixFold(s.text[at:], t.text) || d.wordStart && followsWord(s.text, at) {
				continue
			}
			readTo[t.detector] = d.find(s, span{at, at + len(t.text)})
		}
	}
}

// searchQuotes searches what stands between quotes as a text of its own, such as the script of bash -c.
func (s *search) searchQuotes() {
	if s.depth == maxQuoteDepth {
		return
	}
	for _, q := range s.quotes {
		raw := s.text[q.start:q.end]
		if !strings.ContainsAny(raw, " \t\\\"'") {
			continue
		}
		inner := search{text: raw, isCommand: s.isCommand || q.isScript, depth: s.depth + 1}
		hasEscapes := s.text[q.end] == '"' && strings.Contains(raw, `\`)
		if hasEscapes {
			inner.text = unescape(raw)
		}
		secrets := inner.run()
		if hasEscapes {
			placeInEscaped(raw, secrets)
		}
		for _, secret := range secrets {
			s.found = append(s.found, span{q.start + secret.start, q.start + secret.end})
		}
	}
}

// triggers finds the triggers of all detectors in one pass, by a hash of their first three bytes.
type triggers struct {
	detectors []detector
	slots     [1 << 13]uint16 // for each hash, its place in groups, or 0
	groups    [][]trigger
}

type trigger struct {
	text     string
	detector int
}

// maxDetectors is room for all of them.
const maxDetectors = 48

// triggerIndex is built on demand, since most commands write no record.
var triggerIndex = sync.OnceValue(newTriggers)

func newTriggers() *triggers {
	index := &triggers{detectors: detectors(), groups: make([][]trigger, 1, 256)}
	for i, d := range index.detectors {
		for text := range strings.SplitSeq(d.triggers, ",") {
			slot := &index.slots[hashOfStart(text)]
			if *slot == 0 {
				*slot = uint16(len(index.groups))
				index.groups = append(index.groups, nil)
			}
			index.groups[*slot] = append(index.groups[*slot], trigger{text, i})
		}
	}
	return index
}

// hashOfStart hashes three bytes to 13 bits, whatever their case.
func hashOfStart(text string) uint32 {
	start := uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16 | 0x202020
	return start * 0x9e3779b1 >> (32 - 13)
}

// next returns the first place from there on at which a trigger stands, or -1, and the triggers that may stand there.
func (index *triggers) next(text string, from int) (int, []trigger) {
	for at := from; at+3 <= len(text); at++ {
		slot := index.slots[hashOfStart(text[at:at+3])]
		if slot == 0 {
			continue
		}
		for _, t := range index.groups[slot] {
			if hasPrefixFold(text[at:], t.text) {
				return at, index.groups[slot]
			}
		}
	}
	return -1, nil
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
	return isLetter(c) || isDigit(c) || c == '_' || c == '-'
}

func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

func hasSuffixFold(s, suffix string) bool {
	return len(s) >= len(suffix) && strings.EqualFold(s[len(s)-len(suffix):], suffix)
}

// endsInOneOf reports whether s ends, in either case, in one of the endings.
func endsInOneOf(s string, endings ...string) bool {
	if s == "" {
		return false
	}
	for _, ending := range endings {
		// Comparing one byte first makes this cheap enough for every member's name.
		if s[len(s)-1]|0x20 == ending[len(ending)-1]|0x20 && hasSuffixFold(s, ending) {
			return true
		}
	}
	return false
}

// isOneOf reports whether word is in a list that has spaces between its words.
func isOneOf(word, list string) bool {
	for candidate := range strings.SplitSeq(list, " ") {
		if candidate == word {
			return word != ""
		}
	}
	return false
}

// byteAt returns 0 outside the text.
func byteAt(text string, at int) byte {
	if at < 0 || at >= len(text) {
		return 0
	}
	return text[at]
}

// isIn reports whether c is one of the bytes of set.
func isIn(c byte, set string) bool { return strings.IndexByte(set, c) >= 0 }
