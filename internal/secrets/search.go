package secrets

import (
	"slices"
	"strings"
)

// maxQuoteDepth is how far the search goes into quotes within quotes. Each level reads a text at most once more.
const maxQuoteDepth = 4

// A search looks for the secrets in one text.
type search struct {
	text string
	// isCommand says that the text is known to be run, so that a doubt is settled in favour of showing it.
	isCommand bool
	depth     int // the number of quotes around the text
	// isExpanded says that a shell may substitute in the text whatever quotes it holds, as when it stands in double quotes.
	isExpanded bool
	// isLiteral says that the text stands in quotes that keep it as it is, and is no script.
	isLiteral bool

	found  []Span // secrets whose ends are certain
	values []Span // secrets that may yet be cut short, so as to hide no command (see ends.go)

	hasCommand bool     // the text names a tool or a flag that takes a secret, so its words have to be read
	quotes     []quoted // the quoted parts of the text in order, once its words have been read
}

// Find returns the secrets that can be recognised in text, in order and not overlapping.
func Find(text string, isCommand bool) []Span {
	return search{text: text, isCommand: isCommand}.run()
}

// run searches the text as if it had no colour codes.
func (s search) run() []Span {
	return ThroughColours(s.text, func(plain string) []Span {
		s.text = plain
		return s.runPlain()
	})
}

// runPlain returns at once for a text without a trigger, as nearly all are.
func (s search) runPlain() []Span {
	index := triggerIndex()
	at, _ := index.next(s.text, 0)
	if at < 0 {
		return nil
	}
	started := s // a copy, so that only a text with a trigger costs an allocation
	return started.runFrom(index, at)
}

// runFrom searches a text whose first trigger is at the given place.
func (s *search) runFrom(index *triggers, first int) []Span {
	s.tryDetectors(index, first)
	// Escapes can hide a secret from a detector, as in JSON that is itself in a string.
	hasEscapes := strings.Contains(s.text, `\"`) || strings.Contains(s.text, `\n`) || strings.Contains(s.text, `\u00`)
	if s.hasCommand || hasEscapes || slices.ContainsFunc(s.values, s.mayHoldCommand) {
		s.readCommands()
		s.searchQuotes()
	}
	for _, value := range s.values {
		value = s.withoutCommands(value)
		if value.Start < value.End && !s.isPlaceholder(value) {
			s.found = append(s.found, value)
		}
	}
	return Merge(s.found)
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
			readTo[t.detector] = d.find(s, Span{at, at + len(t.text)})
		}
	}
}

// searchQuotes searches what stands between quotes as a text of its own, such as the script of bash -c.
func (s *search) searchQuotes() {
	if s.depth == maxQuoteDepth {
		return
	}
	for _, q := range s.quotes {
		raw := s.text[q.Start:q.End]
		if !strings.ContainsAny(raw, " \t\\\"'") {
			continue
		}
		inner := search{text: raw, isCommand: s.isCommand || q.isScript, depth: s.depth + 1}
		inner.isExpanded = !q.isLiteral || q.isDoubtful && s.isCommand
		inner.isLiteral = !inner.isExpanded && !q.isScript
		hasEscapes := s.text[q.End] == '"' && strings.Contains(raw, `\`)
		if hasEscapes {
			inner.text = unescape(raw)
		}
		secrets := inner.run()
		if hasEscapes {
			placeInEscaped(raw, secrets)
		}
		for _, secret := range secrets {
			s.found = append(s.found, Span{q.Start + secret.Start, q.Start + secret.End})
		}
	}
}
