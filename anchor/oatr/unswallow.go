package oatr

import (
	"sort"
	"strings"
)

// A mask that took in a command would hide from an auditor what an agent did. So a value ends
// before anything that a shell could run, even if that leaves the rest of a password in view.

// mayHoldCommand reports whether it takes the text's quotes to tell where a value must end.
func (s *search) mayHoldCommand(value span) bool {
	return strings.ContainsAny(s.text[value.start:value.end], " \t;&|\\")
}

// withoutCommands cuts a value short before a substitution, a line end, or a space or a separator that no quotes protect.
func (s *search) withoutCommands(value span) span {
	q, isQuoted := s.quotesAround(value)
	isElement := byteAt(s.text, value.start-1) == '>' || strings.HasSuffix(s.text[:value.start], "CDATA[")
	allowsSpace := isQuoted || isElement && !s.isCommand
	// Quoted words with a separator among them are a script, wherever they are going.
	allowsSeparator := isQuoted && !q.hasSpace
	for at := value.start; at < value.end; {
		c, size := firstUnescaped(s.text[at:value.end])
		switch {
		case c == '`' || isIn(c, "$<>") && byteAt(s.text, at+size) == '(', s.text[at] == '\n':
			return span{value.start, at}
		case isIn(c, " \t") && !allowsSpace:
			return span{value.start, at}
		case isIn(c, ";&|\n") && !allowsSeparator:
			if s.runsOn(span{at + size, value.end}) {
				return value
			}
			return span{value.start, at}
		}
		at += size
	}
	return value
}

// runsOn reports whether the end of a value is only the start of a word that goes on in view, as "ss" is
// in //ann:pa&ss@host. That cannot be a hidden command.
func (s *search) runsOn(tail span) bool {
	text := strings.TrimPrefix(s.text[tail.start:tail.end], "amp;")
	next := byteAt(s.text, tail.end)
	goesOn := next == '@' || !s.isCommand && (next == '<' || next == ']')
	return goesOn && !strings.ContainsAny(text, " \t\n;&|<>(){}$`\\")
}

// quotesAround returns the quotes that protect a value from the shell, if any do.
func (s *search) quotesAround(value span) (quoted, bool) {
	i := s.quoteEndingAfter(value)
	if i == len(s.quotes) {
		return quoted{}, false
	}
	q := s.quotes[i]
	// What lies in quotes within these is judged when their content is searched.
	isDirectlyInside := q.start <= value.start && value.start <= q.firstQuote
	isTrusted := !q.isScript && (!q.isDoubtful || !s.isCommand)
	return q, isDirectlyInside && isTrusted
}

// quoteEndingAfter returns the number of the first pair of quotes that does not close before a value ends.
func (s *search) quoteEndingAfter(value span) int {
	return sort.Search(len(s.quotes), func(i int) bool { return s.quotes[i].end >= value.end })
}

// appendEchoes adds the places in text of secrets that were recognised elsewhere in its record. A weak
// password such as "reboot" is left where it may be a command, or naming it once would hide that.
func appendEchoes(spans []span, text string, isCommand bool, secrets []string) []span {
	for _, secret := range secrets {
		places := appendOccurrences(nil, text, secret)
		if len(places) == 0 {
			continue
		}
		mayBeCommand := looksLikeCommand(secret)
		for _, place := range places {
			before := strings.TrimRight(text[max(0, place.start-maxNameSize):place.start], " \t")
			isRun := isCommand || endsInOneOf(before, ";", "&", "|", "$(", "`", "sudo")
			if !mayBeCommand || !isRun {
				spans = append(spans, place)
			}
		}
	}
	return spans
}

// looksLikeCommand reports whether a secret is a plain word or path, several words, or holds what starts a command.
func looksLikeCommand(secret string) bool {
	if strings.HasPrefix(secret, "-----BEGIN ") {
		return false
	}
	isPlain := strings.Trim(secret, "abcdefghijklmnopqrstuvwxyz/._-") == ""
	return isPlain || strings.ContainsAny(secret, " \t\n;|`") || strings.Contains(secret, "$(") || strings.Contains(secret, "&&")
}
