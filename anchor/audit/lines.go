package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/internal/jsonskim"
	"github.com/anchorlog/anchorlog/internal/recordtime"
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
	// What is left has to be the start of one object, and no more.
	err := json.NewDecoder(bytes.NewReader(line)).Decode(new(json.RawMessage))
	return errors.Is(err, io.ErrUnexpectedEOF)
}

// countObjects returns how many records a reader could take a line for. It errs on the high side.
func countObjects(line []byte) uint64 {
	if len(line) == 0 {
		return 0
	}
	var objects uint64
	for piece := range bytes.SplitSeq(line, []byte("\r")) {
		depth := 0
		for offset, bracket := range jsonskim.Brackets(piece) {
			switch bracket {
			case '{':
				if depth == 0 && startsWithName(piece[offset+1:]) {
					objects++
				}
				depth++
			case '}':
				depth = max(0, depth-1)
			}
		}
	}
	return objects
}

// startsWithName reports whether what follows an opening brace could be an object's first member.
func startsWithName(rest []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(rest, " \t"), []byte(`"`))
}

func (a *audit) timeMember() recordtime.Member { return recordtime.Member(a.TimeMember) }

// timeOf returns a record's ts. If a verdict rests on it, all readers have to agree on it.
func (a *audit) timeOf(line []byte) (time.Time, bool) {
	member := a.timeMember()
	if a.MaxLag <= 0 {
		return member.Of(line)
	}
	if !hasOneTime(line, member) {
		return time.Time{}, false
	}
	ts, ok := member.Of(line)
	if !ok && !a.sawNoZone {
		a.sawNoZone = member.LacksZone(line)
	}
	return ts, ok
}

// hasOneTime reports whether every reader finds one record in a line, with one such member.
func hasOneTime(line []byte, member recordtime.Member) bool {
	if !json.Valid(line) || !member.StandsOnce(line) {
		return false
	}
	// JSON without a CR is one value to everybody.
	return bytes.IndexByte(line, '\r') < 0 || countObjects(line) <= 1
}

// explainNoZone returns what to add to a finding about undated records, if a missing zone is a cause.
func (a *audit) explainNoZone() string {
	if !a.sawNoZone {
		return ""
	}
	return "; a time with no zone, as found here, could mean any hour of a day, so the logger has to write Z or an offset"
}
