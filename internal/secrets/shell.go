package secrets

import (
	"encoding/json"
	"strings"
)

// This file cuts a text into commands and words, much as a shell would. The text may as well be prose, source
// code or JSON, so nothing is an error, a quote must close on its line, and ["a", "b"] is a command too.
const (
	maxWords   = 1024 // a longer command is taken as several
	maxNesting = 16   // of commands in parentheses or backticks
)

// A wordReader reads the commands of a search's text, and hands each to findInCommand.
type wordReader struct {
	*search
	at      int
	current command
	outer   []command // those that wait for a parenthesis or a backtick to close

	redirection string // the < or > signs before the next word
	inBackticks bool
	inList      bool // within ["a", "b"]
	inBrackets  bool // within [a b], as Go prints a list
	isDoubtful  bool
	// inComment says that the line starts with #, and that nothing was doubtful before it. Its quotes end with it.
	inComment bool
	// afterHereDocument says that a <<EOF came before. In its lines, single quotes do not stop a substitution.
	afterHereDocument   bool
	isJSON              bool  // the whole text is JSON that no shell reads
	firstQuoteOfCommand int   // a place in quotes
	printed             []int // the places of the quotes that echo or printf has put into the pipe at hand
}

// readCommands finds the secrets on the text's command lines, and notes its quotes.
func (s *search) readCommands() {
	r := wordReader{search: s}
	r.isJSON = (!s.isCommand || s.isLiteral) && !s.isExpanded && isIn(s.text[0], "{[") && json.Valid([]byte(s.text))
	for r.at < len(r.text) {
		r.step()
	}
	r.endLine()
}

// step reads one word or sign.
func (r *wordReader) step() {
	rest := r.text[r.at:]
	switch c := rest[0]; {
	case c == ' ' || c == '\t' || c == '\r':
	case strings.HasPrefix(rest, "\\\n") || strings.HasPrefix(rest, "\\\r\n") || strings.HasPrefix(rest, "`\n") && r.followsSpace():
		r.at += strings.IndexByte(rest, '\n') // the line goes on
	case c == '\n':
		r.endLine()
	case c == '#' && !r.isDoubtful && len(r.current.words) == 0 && isIn(byteAt(r.text, r.at-1), "\x00\n \t"):
		r.inComment = true
	case c == '<' || c == '>':
		size := len(rest) - len(strings.TrimLeft(rest, "<>"))
		r.redirection = rest[:size]
		r.at += size - 1
		if byteAt(rest, size) == '&' {
			r.at++
		}
	case c == '|' && byteAt(rest, 1) != '|':
		r.startPipe()
	case c == ';' || c == '&' || c == '|':
		r.endCommand()
		if c == '|' {
			r.at++
		}
	case c == '(' || c == '`' && !r.inBackticks:
		r.inBackticks = r.inBackticks || c == '`'
		r.openInner()
	case c == ')' || c == '`':
		r.inBackticks = r.inBackticks && c != '`'
		r.closeInner()
	case c == '[' && r.quoteFollows(r.at+1, " \t\r\n"):
		r.inList = true
		r.at = r.skip(r.at+1, " \t\r\n") - 1
	case c == '{' && r.quoteFollows(r.at+1, " "):
		r.endCommand()
	default:
		r.readWord()
		return
	}
	r.at++
}

// startPipe ends a command, and hands what it prints to the next.
func (r *wordReader) startPipe() {
	output := r.current.output()
	printed := r.printed
	if hasWord(r.current.words, "echo printf") {
		for i := r.firstQuoteOfCommand; i < len(r.quotes); i++ {
			printed = append(printed, i)
		}
	}
	r.endCommand()
	r.current.input = output
	r.printed = printed
}

func (r *wordReader) followsSpace() bool { return byteAt(r.text, r.at-1) == ' ' && !r.inBackticks }

// skip returns the first place from there on whose byte is not in the set.
func (r *wordReader) skip(from int, set string) int {
	return len(r.text) - len(strings.TrimLeft(r.text[from:], set))
}

func (r *wordReader) quoteFollows(from int, space string) bool {
	return isIn(byteAt(r.text, r.skip(from, space)), `"'`)
}

func (r *wordReader) endCommand() {
	if r.hasCommand {
		r.values = append(r.values, findInCommand(r.current)...)
	}
	r.current = command{words: r.current.words[:0]}
	r.firstQuoteOfCommand = len(r.quotes)
	r.printed = nil
	r.redirection = ""
}

func (r *wordReader) endLine() {
	for len(r.outer) > 0 {
		r.closeInner()
	}
	r.endCommand()
	r.inBackticks = false
	r.inList = false
	r.inBrackets = false
	r.isDoubtful = r.isDoubtful && !r.inComment
	r.inComment = false
}

// openInner sets the command aside, with a word that stands for what the inner one will print.
func (r *wordReader) openInner() {
	if len(r.outer) == maxNesting {
		r.endCommand()
		return
	}
	r.add(word{text: "$", start: r.at})
	r.outer = append(r.outer, r.current)
	r.current = command{}
}

func (r *wordReader) closeInner() {
	r.endCommand()
	if last := len(r.outer) - 1; last >= 0 {
		r.current = r.outer[last]
		r.outer = r.outer[:last]
	}
}

func (r *wordReader) add(w word) {
	redirection := r.redirection
	r.redirection = ""
	if redirection == "<<" && !w.wasQuoted {
		r.afterHereDocument = true
	}
	if r.printed != nil && runsInput(programName(w.text)) {
		for _, i := range r.printed {
			r.quotes[i].isScript = true
		}
		r.printed = nil
	}
	if redirection == "<<<" {
		r.current.input = w
		return
	}
	if len(r.current.words) == maxWords {
		isRunAgain := r.current.isRunAgain
		r.endCommand()
		r.current.isRunAgain = isRunAgain
	}
	w.isFile = redirection != ""
	r.current.add(w)
}

// readWord reads a word, and the punctuation of JSON after it.
func (r *wordReader) readWord() {
	start := r.at
	end := r.skipWord()
	raw := r.text[start:end]
	isDescriptor := len(raw) == 1 && isDigit(raw[0]) && byteAt(r.text, end) == '>'
	if raw == "" || isDescriptor {
		return
	}
	w := word{text: r.withoutClosingBracket(raw), start: start}.from(0)
	w.wasQuoted = w.start > start
	switch next := byteAt(r.text, r.at); {
	case next == ':' && w.text == "args": // these go with the "command" before them
		r.at++
	case next == ':' || next == ']' || next == '}':
		r.add(w)
		r.endCommand()
		r.inList = false
		r.at++
	case next == ',':
		r.add(w)
		r.at++
		if r.inList && r.quoteFollows(r.at, " \t\r\n") || strings.HasPrefix(r.text[r.skip(r.at, " \t\r\n"):], `"args"`) {
			r.at = r.skip(r.at, " \t\r\n")
		}
	default:
		r.add(w)
	}
}

// withoutClosingBracket takes the end of a list such as [docker login -p x] off its last word.
func (r *wordReader) withoutClosingBracket(raw string) string {
	if open := strings.LastIndexByte(raw, '['); open >= 0 && !r.inBrackets {
		r.inBrackets = (open == 0 || isIn(raw[open-1], "=:[{")) && raw[0] != '-' && !strings.Contains(raw[open:], "]")
		return raw
	}
	if !r.inBrackets {
		return raw
	}
	last, closes := strings.CutSuffix(strings.TrimRight(raw, ",.:}"), "]")
	r.inBrackets = !closes
	if !closes || last == "" {
		return raw
	}
	return last
}

// skipWord moves past a word, and returns where that ends. It always moves on.
func (r *wordReader) skipWord() (end int) {
	for r.at < len(r.text) {
		switch r.text[r.at] {
		case ' ', '\t', '\r', '\n', ';', '&', '|', '<', '>', '(', ')', '`':
			return r.at
		case '\\':
			if byteAt(r.text, r.at+1) == '\n' {
				return r.at
			}
			r.at = min(r.at+2, len(r.text))
		case '"', '\'':
			if !r.skipQuoted() {
				r.isDoubtful = true
				r.at++
				return r.at - 1
			}
			if r.atPunctuation() {
				return r.at
			}
		default:
			r.at++
		}
	}
	return r.at
}

// atPunctuation reports whether what follows a closing quote is JSON's punctuation, and not more of a shell's word.
func (r *wordReader) atPunctuation() bool {
	switch byteAt(r.text, r.at) {
	case ']', '}':
		return true
	case ',':
		return isIn(byteAt(r.text, r.at+1), "\"' \r\n]")
	case ':':
		return isIn(byteAt(r.text, r.at+1), `"[{ `)
	}
	return false
}
