package lines

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/compose"
	"github.com/anchorlog/anchorlog/internal/jsonskim"
	"github.com/anchorlog/anchorlog/internal/recorder"
	"github.com/anchorlog/anchorlog/internal/secrets"
)

// MaxTextSize is the most bytes of a line that go into one record of text. Escapes can make
// them six times as many, and the record still fits a line of the chain.
const MaxTextSize = 8 << 20

const lossEvent = "text.lost"

// A Translator makes records of the lines of one input, in order.
type Translator struct {
	// Pointers name the values to redact in each line that is JSON.
	Pointers []string

	inLongLine bool // the line before was a piece that continues
	key        keyTracker
	netrc      netrcTracker
}

// Entry returns the record for a line.
func (t *Translator) Entry(line Line) recorder.Entry {
	isPiece := line.Continues || t.inLongLine
	t.inLongLine = line.Continues
	entry := recorder.Entry{Marks: oatr.Marks{Salt: true}}

	text := bytes.TrimSpace(line.Text)
	if bytes.HasPrefix(text, []byte("{")) && !isPiece {
		object := recorder.QuoteDeepValues(text)
		if utf8.Valid(object) && json.Valid(object) {
			entry.Record = recordOfObject(object)
			entry.Marks.Payload = t.Pointers
			return entry
		}
	}
	isMarked := slices.Contains(t.Pointers, "") || slices.Contains(t.Pointers, "/text")
	plain := strings.TrimSpace(secrets.WithoutColours(string(text)))
	isKey := t.key.isBody(plain)
	isPassword := t.netrc.hasPassword(plain)
	if isKey || isPassword || isMarked {
		entry.Marks.Payload = []string{"/text"}
	}
	entry.Record = recordOfText(line)
	return entry
}

// recordOfObject keeps a line that is a record already, and makes any other object the detail of an event.
func recordOfObject(object []byte) []byte {
	event := string(jsonskim.Text(jsonskim.Field(object, "event")))
	// A program's output often holds other people's text, which must not pass for our own events.
	isOurs := strings.HasPrefix(event, "anchorlog.") || event == lossEvent || strings.HasPrefix(event, "a2a.")
	if !isOurs && oatr.FitsSchema(object) {
		return object
	}
	return slices.Concat([]byte(`{"event":"text.json","detail":`), object, []byte("}"))
}

func recordOfText(line Line) []byte {
	var record struct {
		Event  string `json:"event"`
		Detail struct {
			Text      string `json:"text"`
			Escaped   bool   `json:"escaped,omitempty"`
			Continues bool   `json:"continues,omitempty"`
		} `json:"detail"`
	}
	record.Event = "text"
	record.Detail.Text = string(line.Text)
	record.Detail.Continues = line.Continues
	if !utf8.Valid(line.Text) {
		record.Detail.Text = escapeBytes(line.Text)
		record.Detail.Escaped = true
	}
	return compose.Raw(record)
}

// escapeBytes writes each byte that is not UTF-8 as \xNN, and a backslash twice, so
// that the bytes can be had back. Base64 would do that too, but hide secrets from redaction.
func escapeBytes(text []byte) string {
	var escaped strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&escaped, `\x%02x`, text[0])
		case r == '\\':
			escaped.WriteString(`\\`)
		default:
			escaped.WriteRune(r)
		}
		text = text[size:]
	}
	return escaped.String()
}

// A Loss counts lines that could not be recorded.
type Loss struct {
	Lines int
	// First and Last are the numbers of the first and the last of them.
	First, Last int
}

// Add counts one more line.
func (l *Loss) Add(line Line) {
	l.Lines++
	l.First = cmp.Or(l.First, line.Number)
	l.Last = line.Number
}

// Entry returns the event that stands for the lines in the chain.
func (l *Loss) Entry() recorder.Entry {
	record := fmt.Appendf(nil, `{"event":%q,"detail":{"lines":%d,"first":%d,"last":%d}}`, lossEvent, l.Lines, l.First, l.Last)
	return recorder.Entry{Record: record, Marks: oatr.Marks{Salt: true}}
}
