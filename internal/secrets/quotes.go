package secrets

import "strings"

// A quoted is the content of a pair of quotes.
type quoted struct {
	Span
	firstQuote int  // where the first quote inside it stands, or else its end
	hasSpace   bool // it is more than one word
	isScript   bool // a shell will run it
	isLiteral  bool // no shell substitutes anything in it
	isDoubtful bool // an earlier quote was unclear, so a shell may not see this pair as one
}

// skipQuoted moves past a pair of quotes, and reports whether there is one here.
func (r *wordReader) skipQuoted() bool {
	mark := r.text[r.at]
	if mark == '\'' && isApostrophe(r.text, r.at) {
		return false
	}
	q := quoted{Span: Span{Start: r.at + 1}, isScript: r.current.expectsScript()}
	for q.End = q.Start; byteAt(r.text, q.End) != mark; q.End++ {
		if q.End >= len(r.text) || r.text[q.End] == '\n' {
			return false
		}
		if mark == '"' && r.text[q.End] == '\\' {
			q.End++
		}
	}
	content := r.text[q.Start:q.End]
	q.hasSpace = strings.ContainsAny(content, " \t")
	q.firstQuote = q.End
	if at := strings.IndexAny(content, `"'`); at >= 0 {
		q.firstQuote = q.Start + at
	}
	// A shell pairs quotes by other rules in $'…', and in a substitution that is itself in quotes.
	hasOwnRules := byteAt(r.text, r.at-1) == '$' || mark == '"' && hasOpenSubstitution(content)
	endsBackticks := r.inBackticks && strings.Contains(content, "`")
	r.isDoubtful = r.isDoubtful || (hasOwnRules || endsBackticks) && !r.isJSON
	q.isDoubtful = r.isDoubtful
	q.isLiteral = r.isJSON || mark == '\'' && !r.isExpanded && !r.afterHereDocument && !endsBackticks
	q.isScript = q.isScript || r.redirection == "<<<" && r.current.hasShell
	r.quotes = append(r.quotes, q)
	r.at = q.End + 1
	return true
}

// hasOpenSubstitution reports whether a substitution may go on past what seems to be the closing double quote.
func hasOpenSubstitution(content string) bool {
	if !strings.Contains(content, "$(") && !strings.Contains(content, "`") {
		return false
	}
	depth := 0
	for _, c := range []byte(content) {
		if c == '(' {
			depth++
		} else if c == ')' && depth > 0 {
			depth--
		}
	}
	// Each of these can make a parenthesis mean something else.
	isPlain := !strings.ContainsAny(content, "'\\#`{") && !strings.Contains(content, "case ")
	return depth > 0 || !isPlain
}

// isApostrophe reports whether the single quote at a place is that of a word like "don't".
func isApostrophe(text string, at int) bool {
	end := at + 1
	for end < at+4 && isLetter(byteAt(text, end)) {
		end++
	}
	isOption := byteAt(text, at-2) == '-'
	return isLetter(byteAt(text, at-1)) && !isOption && byteAt(text, end) == ' ' && isOneOf(text[at+1:end], "s t d m re ve ll")
}
