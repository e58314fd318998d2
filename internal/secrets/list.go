package secrets

import (
	"iter"
	"strings"
)

// InWords takes a list for the words of a command, and returns the secrets in each word, by its number.
// program, if not empty, stands before them.
func InWords(program string, words iter.Seq[string]) map[int][]Span {
	var c command
	var s search
	var text strings.Builder
	var coloured map[int]string // the words that have colour codes
	// The words are put in quotes, so that they can be judged like those of any other command.
	add := func(element string) {
		q := quoted{Span: Span{text.Len() + 1, text.Len() + 1 + len(element)}, isScript: c.expectsScript()}
		q.firstQuote = q.End
		q.hasSpace = strings.ContainsAny(element, " \t")
		s.quotes = append(s.quotes, q)
		c.add(word{text: element, start: q.Start})
		text.WriteString(`"` + element + `" `)
	}
	add(program)
	for element := range words {
		if len(c.words) == maxWords {
			break
		}
		plain := WithoutColours(element)
		if len(plain) < len(element) {
			if coloured == nil {
				coloured = map[int]string{}
			}
			coloured[len(c.words)-1] = element
		}
		add(plain)
	}
	s.text = text.String()
	var secrets map[int][]Span
	for _, value := range findInCommand(c) {
		value = s.withoutCommands(value)
		if value.Start == value.End || s.isPlaceholder(value) {
			continue
		}
		if secrets == nil {
			secrets = map[int][]Span{}
		}
		i := s.quoteEndingAfter(value)
		start := s.quotes[i].Start
		secrets[i-1] = append(secrets[i-1], Span{value.Start - start, value.End - start})
	}
	for i, spans := range secrets {
		if element, isColoured := coloured[i]; isColoured {
			secrets[i] = placeInColoured(element, spans)
		}
	}
	return secrets
}
