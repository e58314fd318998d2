package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// An anchor is about lines that end in LF, but people read a chain with other
// programs: Python also cuts at CR, jq reads one value after another, and most take
// the last of two members with one name. The functions here say what those could see.

// isTorn reports whether no reader could get a record out of an unterminated line,
// as is so for what a crash or a write under way leaves.
func isTorn(line []byte) bool {
	if json.Valid(line) {
		return false
	}
	// Nothing ends in it: no object, no array, and no line as Python cuts them.
	if !bytes.ContainsAny(line, "}]\r") {
		return true
	}
	// After a power cut, a file can end in zeros where its last block should be.
	line = bytes.TrimRight(line, "\x00")
	hasControl := slices.ContainsFunc(line, func(b byte) bool { return b < ' ' })
	if line[0] != '{' || hasControl {
		return false
	}
	err := json.NewDecoder(bytes.NewReader(line)).Decode(new(json.RawMessage))
	return errors.Is(err, io.ErrUnexpectedEOF)
}

// countObjects returns how many records a reader could take a line for. It errs on the high side.
func countObjects(line []byte) (objects uint64) {
	for piece := range bytes.SplitSeq(line, []byte("\r")) {
		depth, inString := 0, false
		for i := 0; i < len(piece); i++ {
			switch b := piece[i]; {
			case inString && b == '\\':
				i++
			case b == '"':
				inString = !inString
			case inString:
			case b == '}':
				depth = max(0, depth-1)
			case b == '{':
				if depth == 0 && bytes.HasPrefix(bytes.TrimLeft(piece[i+1:], " \t"), []byte(`"`)) {
					objects++
				}
				depth++
			}
		}
	}
	return objects
}

// A memberCount counts how often a JSON decoder meets its field.
type memberCount int

func (n *memberCount) UnmarshalJSON([]byte) error {
	*n++
	return nil
}

// timeOf returns a record's ts. If a verdict rests on it, all readers have to agree on it.
func (a *audit) timeOf(line []byte) (time.Time, bool) {
	if a.MaxLag > 0 {
		var members struct {
			TS memberCount `json:"ts"`
		}
		if json.Unmarshal(line, &members) != nil || members.TS != 1 {
			return time.Time{}, false
		}
		// JSON without a CR is one value to everybody.
		if bytes.IndexByte(line, '\r') >= 0 && countObjects(line) > 1 {
			return time.Time{}, false
		}
	}
	return oatr.Time(line)
}
