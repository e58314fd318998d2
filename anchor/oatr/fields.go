package oatr

import (
	"bytes"
	"encoding/hex"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

func parseHash(digits []byte) (h anchor.Hash, ok bool) {
	if len(digits) != hex.EncodedLen(len(h)) {
		return h, false
	}
	_, err := hex.Decode(h[:], digits)
	return h, err == nil
}

// PrevHash returns a record's top-level prevHash, if it has one of 64 hex digits.
func PrevHash(line []byte) (anchor.Hash, bool) {
	if digits, _, ok := cutUsualStart(line); ok {
		return parseHash(digits)
	}
	return parseHash(jsonskim.Text(jsonskim.Field(line, "prevHash")))
}

// cutUsualStart spares an audit the walk through the members that recorders write first. rest starts with the value of ts.
func cutUsualStart(line []byte) (prevHash, rest []byte, ok bool) {
	const before, digits, after = `{"v":1,"prevHash":"`, 64, `","ts":"`
	const end = len(before) + digits
	if len(line) < end+len(after) || string(line[:len(before)]) != before || string(line[end:end+len(after)]) != after {
		return nil, nil, false
	}
	prevHash = line[len(before):end]
	return prevHash, line[end+len(after)-1:], bytes.IndexByte(prevHash, '"') < 0 && bytes.IndexByte(prevHash, '\\') < 0
}

// Time returns a record's top-level ts, if it has one in ISO 8601 with a zone.
// It is the recorder's claim, and proves nothing.
func Time(line []byte) (time.Time, bool) {
	if _, rest, ok := cutUsualStart(line); ok {
		return parseTime(rest[:jsonskim.StringSize(rest)])
	}
	return parseTime(jsonskim.Field(line, "ts"))
}

func parseTime(value []byte) (time.Time, bool) {
	ts := jsonskim.Text(value)
	var t time.Time
	if t.UnmarshalText(ts) == nil {
		return t, true
	}
	// The zone as strftime's %z writes it.
	t, err := time.Parse("2006-01-02T15:04:05Z0700", string(ts))
	return t, err == nil
}
