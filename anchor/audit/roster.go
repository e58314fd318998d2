package audit

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
)

const maxRosterSize = 64 << 20

// A RosterLine binds an install to a name and, optionally, to its evidence.
type RosterLine struct {
	ID anchor.ID
	// Label is a stranger's text. Several lines may share one.
	Label string
	// Path is empty if the line has none. A relative one has been joined to the roster's folder.
	Path string
}

// ReadRoster reads a roster, which has one line per install:
//
//	# id       label              path, optional
//	9f2c…41d7  build-7            evidence/build 7.zip
//	03be…c2a0  "Ana's laptop"
//	77d1…0b9e  did:web:a.example  /srv/agent
//
// A label with spaces needs double quotes, straight or curly. The path is the rest
// of the line, with or without them. An id may appear only once.
func ReadRoster(path string) ([]RosterLine, error) {
	file, err := durable.ReadFile(path, maxRosterSize)
	if err != nil {
		return nil, fmt.Errorf("reading the roster: %w", err)
	}
	roster, err := parseRoster(file, filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("roster %s: %w", path, err)
	}
	return roster, nil
}

func parseRoster(file []byte, dir string) ([]RosterLine, error) {
	text, _, err := transform.Bytes(encoding.BOMOverride(transform.Nop), file)
	if err != nil {
		return nil, err
	}
	var roster []RosterLine
	seen, n := map[anchor.ID]int{}, 0
	for line := range strings.Lines(string(text)) {
		n++
		line = strings.TrimSpace(line)
		if strings.ContainsAny(line, "\r\x00") {
			return nil, fmt.Errorf("line %d: a stray CR or NUL; save the roster as UTF-8 with LF or CRLF line ends", n)
		}
		if line == "" || line[0] == '#' {
			continue
		}
		l, err := parseRosterLine(line)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", n, err)
		}
		if seen[l.ID] != 0 {
			return nil, fmt.Errorf("line %d: the same id is on line %d; keep one", n, seen[l.ID])
		}
		seen[l.ID] = n
		if filepath.IsAbs(l.Path) {
			l.Path = filepath.Clean(l.Path)
		} else if l.Path != "" {
			l.Path = filepath.Join(dir, l.Path)
		}
		roster = append(roster, l)
	}
	if len(roster) == 0 {
		return nil, errors.New(`no installs; each needs a line "ID LABEL [PATH]"`)
	}
	return roster, nil
}

func parseRosterLine(line string) (l RosterLine, err error) {
	if !utf8.ValidString(line) {
		return l, errors.New("not UTF-8; save the roster as UTF-8")
	}
	id, rest := cutWord(line)
	if l.ID, err = anchor.ParseID(id); err != nil {
		return l, fmt.Errorf(`expected "ID LABEL [PATH]", separated by spaces or tabs: %w`, err)
	}
	l.Label, rest, err = cutLabel(rest)
	if err != nil {
		return l, err
	}
	if l.Label == "" {
		return l, errors.New("expected a label after the id")
	}
	rest = strings.TrimSpace(rest)
	if strings.HasPrefix(rest, "#") {
		return l, errors.New("a comment needs a line of its own, and a path that starts with # needs double quotes")
	}
	l.Path = unquote(rest)
	return l, nil
}

// Word processors and mail programs replace straight quotes with those of the writer's
// language, sometimes only one of a pair. So any mark of a kind opens, and any closes.
const (
	doubleQuotes = `"“”„‟«»＂`
	singleQuotes = "‘’‚"
)

// cutOpeningQuote returns what follows the quote that s starts with, and the marks that
// can close it. There are none if s starts with no quote.
func cutOpeningQuote(s string) (inside, closers string) {
	first, size := utf8.DecodeRuneInString(s)
	for _, marks := range []string{doubleQuotes, singleQuotes} {
		if strings.ContainsRune(marks, first) {
			return s[size:], marks
		}
	}
	return s, ""
}

// cutLabel splits s after its first word, or after the quoted text that it starts with.
func cutLabel(s string) (label, rest string, err error) {
	inside, closers := cutOpeningQuote(s)
	if closers == "" {
		label, rest = cutWord(s)
		return label, rest, nil
	}
	// A pair of straight quotes may hold curly ones, as in "the “blue” team".
	label, rest, closed := strings.Cut(inside, `"`)
	straightPair := closed && s[0] == '"'
	if straightPair && atWordEnd(rest) {
		return label, rest, nil
	}
	for i, r := range inside {
		if !strings.ContainsRune(closers, r) {
			continue
		}
		after := inside[i+utf8.RuneLen(r):]
		// French sets a space inside its quotes. An apostrophe within a word closes nothing.
		if atWordEnd(after) && (r != '"' || !straightPair) {
			return strings.TrimSpace(inside[:i]), after, nil
		}
	}
	if straightPair {
		return label, rest, nil
	}
	return "", "", errors.New("the label's closing quote is missing")
}

func atWordEnd(rest string) bool {
	next, _ := utf8.DecodeRuneInString(rest)
	return rest == "" || unicode.IsSpace(next)
}

// unquote removes the quotes around a path, if it has one at both ends.
func unquote(path string) string {
	inside, closers := cutOpeningQuote(path)
	last, size := utf8.DecodeLastRuneInString(inside)
	if !strings.ContainsRune(closers, last) {
		return path
	}
	return strings.Trim(inside[:len(inside)-size], "\u00a0\u202f")
}

func cutWord(s string) (word, rest string) {
	if i := strings.IndexFunc(s, unicode.IsSpace); i >= 0 {
		return s[:i], strings.TrimSpace(s[i:])
	}
	return s, ""
}
