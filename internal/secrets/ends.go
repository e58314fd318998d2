package secrets

import (
	"sort"
	"strings"
)

// A mask that took in a command would hide from an auditor what an agent did. So a value ends
// before anything that a shell could run, even if that leaves the rest of a password in view.

// mayHoldCommand reports whether it takes the text's quotes to tell where a value must end.
func (s *search) mayHoldCommand(value Span) bool {
	return strings.ContainsAny(s.text[value.Start:value.End], " \t;&|\\`(")
}

// withoutCommands cuts a value short before a substitution, a line end, or a space or a separator that no quotes protect.
func (s *search) withoutCommands(value Span) Span {
	q, isQuoted := s.quotesAround(value)
	isElement := byteAt(s.text, value.Start-1) == '>' || strings.HasSuffix(s.text[:value.Start], "CDATA[")
	if !isQuoted && (q.Start == 0 || q.Start > value.Start) && s.isInEscapedQuotes(value) {
		q, isQuoted = quoted{Span: value}, true
	}
	allowsSpace := isQuoted || isElement && !s.isCommand
	isWhole := isQuoted && value == q.Span
	if isWhole && q.isLiteral {
		return value
	}
	// A value that is only a part of several quoted words may stand in a script, wherever that is going.
	allowsSeparator := isWhole || isQuoted && !q.hasSpace
	for at := value.Start; at < value.End; {
		c, size := firstUnescaped(s.text[at:value.End])
		switch {
		case c == '`' || s.text[at] == '\n':
			return Span{value.Start, at}
		case byteAt(s.text, at+size) == '(' && (c == '$' || isIn(c, "<>") && !isWhole):
			return Span{value.Start, at}
		case isIn(c, " \t") && !allowsSpace:
			return Span{value.Start, at}
		case isIn(c, ";&|\n") && !allowsSeparator:
			if s.runsOn(Span{at + size, value.End}) {
				return value
			}
			return Span{value.Start, at}
		}
		at += size
	}
	return value
}

// isInEscapedQuotes reports whether a value is a whole string of escaped JSON, in a text that is not known to be run.
func (s *search) isInEscapedQuotes(value Span) bool {
	return !s.isCommand && strings.HasSuffix(s.text[:value.Start], `\"`) && strings.HasPrefix(s.text[value.End:], `\"`)
}

// runsOn reports whether the end of a value is only the start of a word that goes on in view, as "ss" is
// in //ann:pa&ss@host. That cannot be a hidden command.
func (s *search) runsOn(tail Span) bool {
	text := strings.TrimPrefix(s.text[tail.Start:tail.End], "amp;")
	next := byteAt(s.text, tail.End)
	goesOn := next == '@' || !s.isCommand && (next == '<' || next == ']')
	return goesOn && !strings.ContainsAny(text, " \t\n;&|<>(){}$`\\")
}

// quotesAround returns the quotes that protect a value from the shell, if any do.
func (s *search) quotesAround(value Span) (quoted, bool) {
	i := s.quoteEndingAfter(value)
	if i == len(s.quotes) {
		return quoted{}, false
	}
	q := s.quotes[i]
	// What lies in quotes within these is judged when their content is searched.
	isDirectlyInside := q.Start <= value.Start && value.Start <= q.firstQuote
	isTrusted := !q.isScript && (!q.isDoubtful || !s.isCommand)
	return q, isDirectlyInside && isTrusted
}

// quoteEndingAfter returns the number of the first pair of quotes that does not close before a value ends.
func (s *search) quoteEndingAfter(value Span) int {
	return sort.Search(len(s.quotes), func(i int) bool { return s.quotes[i].End >= value.End })
}
