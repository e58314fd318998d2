// Package loglist reads the lists of logs that the public witness network publishes:
//
//	# a comment
//	logs/v0
//
//	vkey log.example/1+5d3f21a0+AWk…
//	origin some other name          optional; the default is the key's name
//	qpd 86400                       requests a day
//	contact ops (at) log.example
//
// The four lines come in that order, once for each log.
package loglist

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/internal/textfile"
)

const (
	// MaxSize is that of the largest list, in bytes.
	MaxSize = 64 << 20
	// maxValueSize bounds an origin and a key's name, which a witness stores.
	maxValueSize = 1024
)

// A Log is one entry of a list. Its key has not been parsed: it may be of any type.
type Log struct {
	Origin string
	VKey   string
}

var isRate = regexp.MustCompile(`^[1-9][0-9]{0,9}$`).MatchString

// Parse returns a list's logs in their order. A list with a bad line, or that ends within a log, gives none.
func Parse(file []byte) ([]Log, error) {
	text, err := textfile.Decode(file)
	if err != nil {
		return nil, err
	}
	p := parser{expected: "logs/v0"}
	number := 0
	for line := range strings.Lines(string(text)) {
		number++
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if err := p.parseLine(line); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if p.expected != "vkey" {
		return nil, fmt.Errorf("it ends where %q is expected; fetch it again", p.expected)
	}
	return p.logs, nil
}

type parser struct {
	logs     []Log
	expected string // the first word of the next line
}

func (p *parser) parseLine(line string) error {
	word, value := line, ""
	end := strings.IndexAny(line, " \t")
	if end >= 0 {
		word, value = line[:end], strings.TrimSpace(line[end:])
	}
	if p.expected == "origin" && word != "origin" {
		p.expected = "qpd"
	}
	if word != p.expected {
		return fmt.Errorf("expected %q, and found %.40q", p.expected, word)
	}
	switch word {
	case "logs/v0", "contact":
		p.expected = "vkey"
	case "vkey":
		name, _, _ := strings.Cut(value, "+")
		if !isOrigin(name) || strings.ContainsFunc(value, unicode.IsSpace) {
			return errors.New("expected a key, NAME+KEYID+BASE64")
		}
		// The copies let the list's text be freed.
		p.logs = append(p.logs, Log{Origin: strings.Clone(name), VKey: strings.Clone(value)})
		p.expected = "origin"
	case "origin":
		if !isOrigin(value) {
			return fmt.Errorf("expected an origin of at most %d bytes, with no control character", maxValueSize)
		}
		p.logs[len(p.logs)-1].Origin = strings.Clone(value)
		p.expected = "qpd"
	case "qpd":
		if !isRate(value) {
			return errors.New("expected a number of requests a day, from 1 and with no leading zeros")
		}
		p.expected = "contact"
	}
	return nil
}

func isOrigin(text string) bool {
	return text != "" && len(text) <= maxValueSize && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}
