// Package recordtime reads the time that a record claims, from its ts or from another member that an auditor names.
// Sections 2.2 and 7.7 of the specification have the rules. Such a time is the recorder's word, and proves nothing.
package recordtime

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// A Member is the name of a top-level member that holds a time in any of the forms that loggers write.
// The zero Member stands for OATR's ts, which has only the one form.
type Member string

var (
	// Outside ASCII, readers disagree about which names differ only in case.
	validName = regexp.MustCompile(`^[!-~]{1,64}$`)
	// From 2001 to 2286, a Unix time has ten digits of seconds. So the number of digits tells the unit.
	unixTime = regexp.MustCompile(`^([1-9]\d{9})((?:\d{3}){0,3})(?:\.(\d+))?$`)
)

// Check refuses a name that cannot be used.
func (m Member) Check() error {
	if m != "" && !validName.MatchString(string(m)) {
		return fmt.Errorf("the time member %.80q must be 1 to 64 ASCII characters with no space, such as time or @timestamp", string(m))
	}
	return nil
}

// Name returns the member's name.
func (m Member) Name() string { return cmp.Or(string(m), "ts") }

// Of returns the time in a line's first member of that name.
func (m Member) Of(line []byte) (time.Time, bool) {
	if m == "" {
		return oatr.Time(line)
	}
	value := jsonskim.Field(line, string(m))
	text := jsonskim.Text(value)
	if text != nil {
		return parseText(text)
	}
	return parseNumber(value)
}

// LacksZone reports whether a line's member would hold a time if only that had a zone.
func (m Member) LacksZone(line []byte) bool {
	text := jsonskim.Text(jsonskim.Field(line, m.Name()))
	_, ok := parseText(slices.Concat(text, []byte("Z")))
	return ok
}

// StandsOnce reports whether exactly one top-level member of a JSON object has a name that a reader
// could take for this one. Some readers ignore case.
func (m Member) StandsOnce(object []byte) bool {
	want := []byte(m.Name())
	count := 0
	for name := range jsonskim.Members(object) {
		if bytes.EqualFold(jsonskim.Text(name), want) {
			count++
		}
	}
	return count == 1
}

// parseText parses a timestamp, which may have a space for its T.
func parseText(text []byte) (time.Time, bool) {
	const dateSize = len(time.DateOnly)
	if len(text) <= dateSize || text[dateSize] != 'T' && text[dateSize] != ' ' || bytes.ContainsAny(text, `"\`) {
		return time.Time{}, false
	}
	return oatr.Time(slices.Concat([]byte(`{"ts":"`), text[:dateSize], []byte("T"), text[dateSize+1:], []byte(`"}`)))
}

// parseNumber parses Unix seconds, milliseconds, microseconds or nanoseconds.
func parseNumber(value []byte) (time.Time, bool) {
	parts := unixTime.FindSubmatch(value)
	if parts == nil {
		return time.Time{}, false
	}
	const zeros = "000000000"
	fraction := slices.Concat(parts[2], parts[3], []byte(zeros))[:len(zeros)]
	// Both are digits, and few enough.
	seconds, _ := strconv.ParseInt(string(parts[1]), 10, 64)
	nanoseconds, _ := strconv.ParseInt(string(fraction), 10, 64)
	return time.Unix(seconds, nanoseconds).UTC(), true
}
