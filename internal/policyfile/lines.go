package policyfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/anchorlog/anchorlog/anchor/policy"
)

// keyID is what marks a word as a public key, even if its end was cut off.
var keyID = regexp.MustCompile(`\+[0-9a-f]{8}\+`)

var lineEnd = regexp.MustCompile(`\r\n?|\n`)

// A Line is a log's or a witness's line of a policy.
type Line struct {
	IsLog bool
	// Name is a witness's name, or a log's origin.
	Name string
	Key  string
	URL  string
}

func (l Line) String() string {
	if l.IsLog {
		return strings.TrimSpace("log " + l.Key + " " + l.URL)
	}
	return strings.TrimSpace("witness " + l.Name + " " + l.Key + " " + l.URL)
}

// HasKey reports whether text holds something like a key, and so is no file's name.
func HasKey(text string) bool { return keyID.MatchString(text) }

// FindLines returns the lines of logs and witnesses in text. That may be a policy, a history, of which
// today's policy counts, or a message in which the lines are quoted, wrapped and among other words.
// A key that is damaged or lacks the rest of its line is an error, so that no witness is left out unseen.
func FindLines(text string) ([]Line, error) {
	if strings.Contains(text, "PRIVATE+KEY+") {
		return nil, errors.New("it holds a private key; give only the line that init printed")
	}
	if strings.Contains(text, historyHeader) {
		history, err := policy.Parse([]byte(text))
		if err != nil {
			return nil, err
		}
		text = string(history.Today().Source)
	}
	words := splitWords(text)
	var lines []Line
	for i, w := range words {
		line, found := lineAround(words, i)
		if !found && HasKey(w.text) {
			return nil, fmt.Errorf(`line %d: a key without "log" or "witness NAME" before it; copy the whole line again`, w.line)
		}
		if !found {
			continue
		}
		if err := line.check(); err != nil {
			return nil, fmt.Errorf("line %d: %w", w.line, err)
		}
		lines = append(lines, line)
	}
	if len(lines) == 0 {
		return nil, errors.New("it has no line of a log or a witness, as init prints them")
	}
	return lines, nil
}

const quoteMarks = "`'\"“”‘’<>(),;*"

// A word knows the number of its line.
type word struct {
	text string
	line int
}

// splitWords leaves out comments, the marks with which mail and chat programs quote text, and those that end a sentence.
func splitWords(text string) []word {
	isBreak := func(r rune) bool { return unicode.IsSpace(r) || unicode.In(r, unicode.Cc, unicode.Cf) }
	var words []word
	for i, line := range lineEnd.Split(text, -1) {
		fields := strings.FieldsFunc(line, isBreak)
		if len(fields) > 0 && fields[0][0] == '#' {
			continue
		}
		for _, field := range fields {
			bare := strings.TrimRight(strings.TrimLeft(field, quoteMarks), quoteMarks+".!?")
			if bare != "" {
				words = append(words, word{text: bare, line: i + 1})
			}
		}
	}
	return words
}

// lineAround returns the line whose key is words[i], if that word stands where a key does.
func lineAround(words []word, i int) (Line, bool) {
	at := func(i int) string {
		if i < 0 || i >= len(words) {
			return ""
		}
		return words[i].text
	}
	line := Line{Key: at(i)}
	name, _, hasPlus := strings.Cut(line.Key, "+")
	switch {
	case !hasPlus || name == "":
		return Line{}, false
	case at(i-2) == "witness" && (at(i-1) != "log" || name == "log"):
		line.Name = at(i - 1)
	case at(i-1) == "log":
		line.IsLog = true
		line.Name = name
	default:
		return Line{}, false
	}
	if strings.HasPrefix(at(i+1), "http://") || strings.HasPrefix(at(i+1), "https://") {
		line.URL = strings.TrimRight(at(i+1), "/")
	}
	return line, true
}

// check has the line judged by the reader of policies.
func (l Line) check() error {
	_, err := policy.Parse([]byte(l.String() + "\nquorum none\n"))
	if cause := errors.Unwrap(err); cause != nil {
		return cause // without the number of a line that the user never saw
	}
	return err
}

// withoutRepeats drops a line that was given twice, and refuses two that disagree.
func withoutRepeats(lines []Line) ([]Line, error) {
	var kept []Line
	for _, line := range lines {
		clashes := func(other Line) bool {
			return other.Key == line.Key || !line.IsLog && !other.IsLog && other.Name == line.Name
		}
		i := slices.IndexFunc(kept, clashes)
		switch {
		case i < 0:
			kept = append(kept, line)
		case kept[i] == line:
		case kept[i].Key == line.Key:
			return nil, fmt.Errorf("the key of %s is given twice, with different names or URLs; leave one out", line.Name)
		default:
			return nil, fmt.Errorf("two witnesses with different keys are called %s; leave one out, or change the word after \"witness\"", line.Name)
		}
	}
	return kept, nil
}
