package oatr

import (
	"bytes"
	"encoding/hex"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// PrevHash returns a record's top-level prevHash, if it has one of 64 hex digits.
func PrevHash(line []byte) (anchor.Hash, bool) {
	digits, _, isUsual := cutUsualStart(line)
	if isUsual {
		return parseHash(digits)
	}
	return parseHash(jsonskim.Text(jsonskim.Field(line, "prevHash")))
}

// Time returns a record's top-level ts, if it has one in ISO 8601 with a zone.
// It is the recorder's claim, and proves nothing.
func Time(line []byte) (time.Time, bool) {
	_, rest, isUsual := cutUsualStart(line)
	if isUsual {
		return parseTime(rest[:jsonskim.StringSize(rest)])
	}
	return parseTime(jsonskim.Field(line, "ts"))
}

// cutUsualStart is a short cut for a line that starts as recorders write it, with v, prevHash
// and ts in that order. It spares an audit a walk through the members of every record.
// rest starts with the raw value of ts.
func cutUsualStart(line []byte) (prevHash, rest []byte, ok bool) {
	const (
		before    = `{"v":1,"prevHash":"`
		after     = `","ts":"`
		hashStart = len(before)
		hashEnd   = hashStart + 64
		afterEnd  = hashEnd + len(after)
	)
	if len(line) < afterEnd || string(line[:hashStart]) != before || string(line[hashEnd:afterEnd]) != after {
		return nil, nil, false
	}
	prevHash = line[hashStart:hashEnd]
	// With a quote or a backslash among those bytes, the string may not end where it seems to.
	if bytes.IndexByte(prevHash, '"') >= 0 || bytes.IndexByte(prevHash, '\\') >= 0 {
		return nil, nil, false
	}
	return prevHash, line[afterEnd-len(`"`):], true
}

// parseHash parses exactly 64 hex digits, of either case.
func parseHash(digits []byte) (anchor.Hash, bool) {
	var hash anchor.Hash
	if len(digits) != hex.EncodedLen(len(hash)) {
		return hash, false
	}
	_, err := hex.Decode(hash[:], digits)
	return hash, err == nil
}

// parseTime parses a raw JSON string that holds an ISO 8601 time with a zone.
func parseTime(value []byte) (time.Time, bool) {
	ts := jsonskim.Text(value)
	var t time.Time
	if t.UnmarshalText(ts) == nil {
		return t, true
	}
	// RFC 3339 demands a colon in the zone, which strftime's %z does not write.
	t, err := time.Parse("2006-01-02T15:04:05Z0700", string(ts))
	return t, err == nil
}
