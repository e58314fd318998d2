package roster

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

// MaxFileSize is that of the largest text roster, in bytes.
const MaxFileSize = 64 << 20

// Read reads the roster in a file.
func Read(path string) ([]Line, error) {
	file, err := durable.ReadFile(path, MaxFileSize)
	if err != nil {
		return nil, fmt.Errorf("reading the roster: %w", err)
	}
	lines, err := parse(file, filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("roster %s: %w", path, err)
	}
	return lines, nil
}

// parse takes relative paths to start in dir.
func parse(file []byte, dir string) ([]Line, error) {
	var lines []Line
	err := EachLine(file, func(_ int, line Line) error {
		if filepath.IsAbs(line.Path) {
			line.Path = filepath.Clean(line.Path)
		} else if line.Path != "" {
			line.Path = filepath.Join(dir, line.Path)
		}
		lines = append(lines, line)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(lines) == 0 {
		return nil, errors.New(`no installs; each needs a line "ID LABEL [PATH]"`)
	}
	return lines, nil
}

// EachLine calls visit with each install in the text of a roster, and the number of its line.
// A line's Path is whatever follows its label, as it was typed. Every error names the line.
func EachLine(file []byte, visit func(number int, line Line) error) error {
	text, err := textfile.Decode(file)
	if err != nil {
		return err
	}
	numberOf := map[anchor.ID]int{}
	number := 0
	for typed := range strings.Lines(string(text)) {
		number++
		typed = strings.TrimSpace(typed)
		if strings.ContainsAny(typed, "\r\x00") {
			return fmt.Errorf("line %d: a stray CR or NUL; save the roster as UTF-8 with LF or CRLF line ends", number)
		}
		if typed == "" || typed[0] == '#' {
			continue
		}
		line, err := parseLine(typed)
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		if numberOf[line.ID] != 0 {
			return fmt.Errorf("line %d: the same id is on line %d; keep one", number, numberOf[line.ID])
		}
		numberOf[line.ID] = number
		if err := visit(number, line); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	return nil
}

func parseLine(typed string) (Line, error) {
	if !utf8.ValidString(typed) {
		return Line{}, errors.New("not UTF-8; save the roster as UTF-8")
	}
	firstWord, rest := cutWord(typed)
	id, err := anchor.ParseID(firstWord)
	if err != nil {
		return Line{}, fmt.Errorf(`expected "ID LABEL [PATH]", separated by spaces or tabs: %w`, err)
	}
	label, rest, err := cutLabel(rest)
	if err != nil {
		return Line{}, err
	}
	if label == "" {
		return Line{}, errors.New("expected a label after the id")
	}
	rest = strings.TrimSpace(rest)
	if strings.HasPrefix(rest, "#") {
		return Line{}, errors.New("a comment needs a line of its own, and a path that starts with # needs double quotes")
	}
	return Line{ID: id, Label: label, Path: unquote(rest)}, nil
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
	end := strings.IndexFunc(s, unicode.IsSpace)
	if end < 0 {
		return s, ""
	}
	return s[:end], strings.TrimSpace(s[end:])
}
