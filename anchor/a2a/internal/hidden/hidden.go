// Package hidden finds the call records that other programs see in a chain, and that are not a line of their own.
//
// A store takes a line that is one JSON value. But jq reads one value after another, whatever the lines,
// Python also ends a line at a CR, and many readers forgive a byte-order mark or a NaN. So a party could
// anchor a second account of a call, which the store overlooks and which a court's tools later show:
//
//	{"event":"note","detail":{}} {"event":"a2a.call","detail":{"callId":"c",…}}
//
// [InLine] finds such a record within a line, and a [Stream] finds one that is spread over several.
package hidden

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// ErrRecord is what is wrong with such a record.
var ErrRecord = errors.New("other programs can read a call record here, but it is not one JSON value that has a line to itself")

// event is a2a.Event. That package imports this one.
const event = "a2a.call"

// otherLineEnds holds every character but LF at which some program ends a line, as Python's splitlines does.
const otherLineEnds = "\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029"

// MayName reports whether text could hold the event of call records, however it is escaped.
func MayName(text []byte) bool {
	return bytes.Contains(text, []byte(event)) || bytes.Contains(text, []byte(`\u00`))
}

// InLine returns the callIds of the records that are hidden within one line. A record that has none gives "".
func InLine(line []byte) []string {
	if !MayName(line) {
		return nil
	}
	line = bytes.Trim(line, jsonskim.Space)
	var callIDs []string
	switch {
	case !json.Valid(line):
		callIDs = slices.Concat(inPieces(line, "\r"), inPieces(line, ""), inPieces(line, otherLineEnds))
	case bytes.Contains(line, []byte("\r")):
		// In valid JSON every other line end is within a string, which may quote a stranger and cannot hold a record.
		callIDs = inPieces(line, "\r")
	}
	slices.Sort(callIDs)
	return slices.Compact(callIDs)
}

// inPieces returns the callIds that a program sees which ends a line at each of lineEnds.
func inPieces(line []byte, lineEnds string) []string {
	var callIDs []string
	isLineEnd := func(r rune) bool { return strings.ContainsRune(lineEnds, r) }
	for piece := range bytes.FieldsFuncSeq(line, isLineEnd) {
		whole, _ := new(Stream).read(piece)
		callIDs = append(callIDs, whole...)
	}
	return callIDs
}

// A Stream reads a chain as one JSON value after another. It follows only strings
// and brackets, and so forgives all that any parser does. The zero value is ready to use.
type Stream struct {
	// depth counts the open brackets: 1 within a chain's record, and 2 within its detail.
	depth int
	// lastString is the string just read, in its quotes. It is a member's name if a colon follows.
	lastString []byte
	// name is that of the member whose value comes next, or "".
	name string
	// outerName is that of the member at depth 1 which is being read.
	outerName string

	// These say what the outermost value has shown so far.
	isCall    bool
	hasDetail bool
	callID    string
}

// Spanning takes the next line, and returns the callId of a record that ends in it and began in an earlier one.
// A record that a crash tore never ends.
func (s *Stream) Spanning(line []byte) []string {
	_, callIDs := s.read(line)
	s.lastString = bytes.Clone(s.lastString) // the caller may reuse line
	return callIDs
}

// IsWithinValue reports whether the lines so far leave a bracket open.
func (s *Stream) IsWithinValue() bool { return s.depth > 0 }

// read returns the callIds of the records that end in line: those that also began in it, and any that did not.
func (s *Stream) read(line []byte) (whole, spanning []string) {
	beganEarlier := s.depth > 0
	for i := 0; i < len(line); i++ {
		switch line[i] {
		case '"':
			size := jsonskim.StringSize(line[i:])
			if size == 0 {
				// No parser lets a string go on in the next line.
				*s = Stream{}
				return whole, spanning
			}
			s.takeString(line[i : i+size])
			i += size - 1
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
			isRecord := s.isCall && s.hasDetail
			if isRecord && beganEarlier {
				spanning = append(spanning, s.callID)
			} else if isRecord {
				whole = append(whole, s.callID)
			}
			*s = Stream{}
			beganEarlier = false
		}
	}
	return whole, spanning
}

// takeString notes a string, which may be the event, the callId or the next member's name.
func (s *Stream) takeString(quoted []byte) {
	switch {
	case s.depth == 1 && s.name == "event":
		s.isCall = s.isCall || unquote(quoted) == event
	case s.depth == 2 && s.name == "callId" && s.outerName == "detail":
		s.callID = unquote(quoted)
	}
	s.lastString = quoted
	s.name = ""
}

// takeName is for a colon, which makes the string before it a name.
func (s *Stream) takeName() {
	switch {
	case s.depth == 1:
		// Go matches names whatever their case.
		s.name = strings.ToLower(unquote(s.lastString))
		s.outerName = s.name
		s.hasDetail = s.hasDetail || s.name == "detail"
	case s.depth == 2 && s.outerName == "detail":
		s.name = unquote(s.lastString)
	}
	s.lastString = nil
}

// unquote returns the content of a string, or "" if it is not a valid one.
func unquote(quoted []byte) string { return string(jsonskim.Text(quoted)) }
