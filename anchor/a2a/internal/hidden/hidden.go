// Package hidden finds the call records that other programs see in a chain, and that are not a line of their own.
//
// A store takes a line that is one JSON value. But jq reads one value after another, whatever the lines,
// Python also ends a line at a CR, and many readers forgive a byte-order mark or a NaN.
package hidden

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// ErrRecord is what is wrong with such a record.
var ErrRecord = errors.New("other programs can read a call record here, but it is not one JSON value that has a line to itself")

const event = "a2a.call"

// MayName reports whether text could hold the event of call records, however it is escaped.
func MayName(text []byte) bool {
	return bytes.Contains(text, []byte(event)) || bytes.Contains(text, []byte(`\u00`))
}

// InLine returns the callIds of the records that are hidden within one line. A record that has none gives "".
func InLine(line []byte) (callIDs []string) {
	if !MayName(line) {
		return nil
	}
	line = bytes.Trim(line, " \t\r\n")
	// In valid JSON every other line end is within a string, which may quote a stranger and cannot hold a record.
	lineEnds := []string{"\r"}
	if !json.Valid(line) {
		lineEnds = append(lineEnds, "", "\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029")
	} else if !bytes.Contains(line, []byte("\r")) {
		return nil
	}
	for _, ends := range lineEnds {
		for piece := range bytes.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(ends, r) }) {
			whole, _ := new(Stream).read(piece)
			callIDs = append(callIDs, whole...)
		}
	}
	slices.Sort(callIDs)
	return slices.Compact(callIDs)
}

// A Stream reads a chain as one JSON value after another. It follows only strings and brackets, and so forgives all that any parser does.
type Stream struct {
	depth int
	// text is the last string, in its quotes. It becomes name if a colon follows.
	text []byte
	// name is that of the member whose value comes next, and member that of the outermost one.
	name, member string

	isCall, hasDetail bool
	callID            string
}

// Spanning takes the next line, and returns the callId of a record that ends in it and began in an earlier one.
// A record that a crash tore never ends.
func (s *Stream) Spanning(line []byte) (callIDs []string) {
	_, callIDs = s.read(line)
	s.text = bytes.Clone(s.text)
	return callIDs
}

// read returns the callIds of the records that end in line: those that also began in it, and any that did not.
func (s *Stream) read(line []byte) (whole, spanning []string) {
	continued := s.depth > 0
	for i := 0; i < len(line); i++ {
		switch line[i] {
		case '"':
			length := stringLength(line[i:])
			if length == 0 {
				// No parser lets a string go on in the next line.
				*s = Stream{}
				return whole, spanning
			}
			s.takeString(line[i : i+length])
			i += length - 1
		case ':':
			s.takeName()
		case ',':
			s.name = ""
		case '{', '[':
			s.name = ""
			s.depth++
		case '}', ']':
			s.depth--
			if s.depth > 0 {
				continue
			}
			if s.isCall && s.hasDetail && continued {
				spanning = append(spanning, s.callID)
			} else if s.isCall && s.hasDetail {
				whole = append(whole, s.callID)
			}
			*s = Stream{}
			continued = false
		}
	}
	return whole, spanning
}

func (s *Stream) takeString(quoted []byte) {
	switch {
	case s.depth == 1 && s.name == "event":
		s.isCall = s.isCall || unquote(quoted) == event
	case s.depth == 2 && s.name == "callId" && s.member == "detail":
		s.callID = unquote(quoted)
	}
	s.text, s.name = quoted, ""
}

func (s *Stream) takeName() {
	switch {
	case s.depth == 1:
		// Go matches names whatever their case.
		s.name = strings.ToLower(unquote(s.text))
		s.member = s.name
		s.hasDetail = s.hasDetail || s.name == "detail"
	case s.depth == 2 && s.member == "detail":
		s.name = unquote(s.text)
	}
	s.text = nil
}

// stringLength returns that of the string which text starts with, in its quotes, or 0 if it does not end.
func stringLength(text []byte) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return 0
}

func unquote(quoted []byte) (text string) {
	if len(quoted) > 0 && bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1])
	}
	_ = json.Unmarshal(quoted, &text) // what is no string names nothing
	return text
}
