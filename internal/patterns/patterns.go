// Package patterns reads the redaction patterns that an organisation puts in a home.
//
// The file has a name, an equals sign and an RE2 pattern on each line:
//
//	# Personal data
//	email    = [\w.+-]+@[\w-]+(?:\.[\w-]+)+
//	customer = customer_id=(\d+)
//
// patterns.go parses and applies them, and load.go follows the file. No error quotes a pattern, which may spell out what it hides.
package patterns

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxPatterns = 100
	maxNameSize = 64
	// maxSteps bounds the size of all the compiled patterns together, and so the work for each byte of a record.
	maxSteps = 20_000
)

// A Set holds the patterns of one file. It is nil if there are none, and safe for concurrent use.
type Set []pattern

type pattern struct {
	name    string
	regexp  *regexp.Regexp
	steps   int
	minSize int    // of a match
	literal string // something that each match contains, or ""
}

// Matches yields the start and the end of each part of text that is to be masked: a match's
// groups, or the whole match if no group took part. The parts may overlap, and none is empty.
func (s Set) Matches(text string) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		for i := range s {
			p := &s[i]
			if len(text) < p.minSize || !strings.Contains(text, p.literal) {
				continue
			}
			for _, match := range p.regexp.FindAllStringSubmatchIndex(text, -1) {
				if groups := match[2:]; len(groups) > 0 && slices.Max(groups) >= 0 {
					match = groups
				}
				for bounds := range slices.Chunk(match, 2) {
					if bounds[0] < bounds[1] && !yield(bounds[0], bounds[1]) {
						return
					}
				}
			}
		}
	}
}

// parse reads a file's text. Its errors start with the line.
func parse(text string) (Set, error) {
	var set Set
	steps := 0
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' && !strings.Contains(line, "\x00") {
			continue
		}
		p, err := parseLine(line)
		steps += p.steps
		switch {
		case err != nil:
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		case slices.ContainsFunc(set, func(other pattern) bool { return other.name == p.name }):
			return nil, fmt.Errorf("line %d: an earlier pattern has the same name; give each its own", i+1)
		case len(set) == maxPatterns:
			return nil, fmt.Errorf("line %d: there are more than %d patterns; join some with |", i+1, maxPatterns)
		case steps > maxSteps:
			return nil, fmt.Errorf("line %d: the patterns up to here are too large together; use fewer words or smaller {counts}", i+1)
		}
		set = append(set, p)
	}
	return set, nil
}

// parseLine reads a line that is neither empty nor a comment.
func parseLine(line string) (pattern, error) {
	if !utf8.ValidString(line) || strings.ContainsAny(line, "\x00\ufffd") {
		return pattern{}, errors.New("it is not UTF-8; save the file in that encoding")
	}
	name, source, found := strings.Cut(line, "=")
	name = strings.TrimSpace(name)
	source = strings.TrimSpace(source)
	if !found || !isName(name) {
		return pattern{}, errors.New(`it must be a name of letters, digits, - and _, then =, then a pattern, such as: badge = EMP-\d{6}`)
	}
	if err := checkSpelling(source); err != nil {
		return pattern{}, err
	}
	p, err := compile(source)
	p.name = name
	return p, err
}

func isName(name string) bool {
	isOther := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_' }
	return name != "" && len(name) <= maxNameSize && !strings.ContainsFunc(name, isOther)
}

// checkSpelling refuses what is valid RE2, but would quietly fail to match what its writer meant.
func checkSpelling(source string) error {
	for _, r := range source {
		if !unicode.IsPrint(r) {
			return fmt.Errorf(`the pattern holds the invisible character %U; remove it, or write \x{%X}`, r, r)
		}
	}
	if strings.Contains(source, " #") {
		return errors.New(`a comment needs a line of its own; if the # is part of the pattern, write \#`)
	}
	for _, marks := range [][2]string{{`"`, `"`}, {"'", "'"}, {"`", "`"}, {"/", "/"}, {"/", "/i"}, {"/", "/g"}, {"“", "”"}, {"‘", "’"}} {
		if strings.HasPrefix(source, marks[0]) && strings.HasSuffix(source, marks[1]) {
			return fmt.Errorf("write the pattern without quotes or slashes around it; if they are part of it, start it with [%s]", marks[0])
		}
	}
	return nil
}

// compile checks a pattern, in which ^ and $ are to match at each line.
func compile(source string) (pattern, error) {
	source = "(?m)" + source
	tree, err := syntax.Parse(source, syntax.Perl)
	if syntaxErr, ok := errors.AsType[*syntax.Error](err); ok {
		return pattern{}, fmt.Errorf("the pattern is not RE2, which has no lookaround or backreferences: %s", syntaxErr.Code)
	}
	if err != nil {
		return pattern{}, err
	}
	p := pattern{steps: steps(tree), minSize: minSize(tree), literal: requiredLiteral(tree)}
	if p.minSize == 0 {
		return pattern{}, errors.New("the pattern can match the empty string; make it need a character, as with + in place of *")
	}
	if p.steps <= maxSteps { // the caller refuses a larger one
		p.regexp, err = regexp.Compile(source)
	}
	return p, err
}

// steps estimates the size of a pattern once it is compiled.
func steps(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, sub := range tree.Sub {
		size += steps(sub)
	}
	if tree.Op == syntax.OpRepeat {
		size *= max(tree.Min, tree.Max, 1)
	}
	return size
}

// minSize returns the number of characters in the shortest match.
func minSize(tree *syntax.Regexp) int {
	switch tree.Op {
	case syntax.OpLiteral:
		return len(tree.Rune)
	case syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL, syntax.OpNoMatch:
		return 1
	case syntax.OpCapture, syntax.OpPlus:
		return minSize(tree.Sub[0])
	case syntax.OpRepeat:
		return tree.Min * minSize(tree.Sub[0])
	case syntax.OpConcat:
		sum := 0
		for _, sub := range tree.Sub {
			sum += minSize(sub)
		}
		return sum
	case syntax.OpAlternate:
		least := minSize(tree.Sub[0])
		for _, sub := range tree.Sub[1:] {
			least = min(least, minSize(sub))
		}
		return least
	}
	return 0
}

// requiredLiteral returns a text that each match contains, so that most strings need not be matched at all.
func requiredLiteral(tree *syntax.Regexp) string {
	longest := ""
	switch tree.Op {
	case syntax.OpLiteral:
		if tree.Flags&syntax.FoldCase == 0 {
			longest = string(tree.Rune)
		}
	case syntax.OpCapture, syntax.OpPlus, syntax.OpConcat:
		for _, sub := range tree.Sub {
			if literal := requiredLiteral(sub); len(literal) > len(longest) {
				longest = literal
			}
		}
	}
	return longest
}
