package oatr

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

var errTooLarge = fmt.Errorf("the record is longer than %d MiB, the limit", MaxRecordSize>>20)

// A Draft is a record that is redacted and ready to be written. Its fields say
// where it will not be stored as its sender may expect.
type Draft struct {
	// Unmatched lists the pointers into the payload that named nothing.
	Unmatched []string
	// Shortened says that the longest values were cut, to keep the line within MaxRecordSize.
	Shortened bool

	ts   []byte // nil if it has none
	rest []byte // its other members, each after a comma

	// These join rest last, once it is known how much room there is.
	refs        []byte // the elements of redactionRefs, each after a comma
	refsOmitted int
}

// prepare redacts a record and makes it fit a line. Order, numbers and escapes
// stay as given. No error quotes the record.
func prepare(key *Key, record []byte, marks Marks) (*Draft, error) {
	record, err := compact(record)
	if err != nil {
		return nil, err
	}
	own, err := ownPointers(record)
	if err != nil {
		return nil, err
	}
	payload := "/action/payload"
	if jsonskim.Field(record, "action") == nil {
		payload = "/detail"
	}
	marked, err := newMarkSet(payload, slices.Concat(marks.Payload, own), marks.Record)
	if err != nil {
		return nil, err
	}
	r := redactor{key: key, payload: payload, marked: marked}
	r.redact(record)
	for i, pointer := range own {
		if !marked.wasMet(payload + pointer) {
			return nil, fmt.Errorf(`pointer %d of "redactPaths" names nothing in the payload, so the record could leak what it was meant to hide`, i+1)
		}
	}
	d := &Draft{refsOmitted: r.refsOmitted}
	for _, pointer := range marks.Payload {
		if !marked.wasMet(payload + pointer) {
			d.Unmatched = append(d.Unmatched, pointer)
		}
	}
	if err := d.arrange(r.out); err != nil {
		return nil, err
	}
	d.refs = append(d.refs, r.refs...)
	d.finish(MaxRecordSize)
	return d, nil
}

func compact(record []byte) ([]byte, error) {
	if !utf8.Valid(record) {
		return nil, errors.New("the record is not UTF-8; save or send it in that encoding")
	}
	var b bytes.Buffer
	why := "it is another kind of value; for an array, send each element as a line"
	if json.Compact(&b, record) != nil && !bytes.HasPrefix(jsonskim.SkipSpace(record), []byte("[")) {
		// The parser's own message quotes the input, which could be a secret.
		why = "it ends too soon, as a cut or pretty-printed record does"
		if e, ok := errors.AsType[*json.SyntaxError](json.NewDecoder(bytes.NewReader(record)).Decode(new(json.RawMessage))); ok {
			why = fmt.Sprintf("it is not JSON at byte %d", e.Offset)
		} else if jsonskim.ValueSize(jsonskim.SkipSpace(record)) > 0 {
			why = "more follows it on the line"
		}
	} else if bytes.HasPrefix(b.Bytes(), []byte("{")) {
		return b.Bytes(), nil
	}
	return nil, fmt.Errorf(`not one whole JSON object: %s; a record is one line, such as {"event":"note","detail":{}}`, why)
}

// ownPointers returns those of every member "redactPaths".
func ownPointers(record []byte) (all []string, err error) {
	for name, value := range jsonskim.Members(record) {
		if string(jsonskim.Text(name)) != "redactPaths" {
			continue
		}
		var list []string
		if json.Unmarshal(value, &list) != nil {
			return nil, errors.New(`"redactPaths" must be an array of RFC 6901 pointers, such as ["/env/PIN"]`)
		}
		all = append(all, list...)
	}
	return all, nil
}

// arrange sorts a record's members into what the writer puts first, what it puts last, and the rest.
func (d *Draft) arrange(record []byte) error {
	d.rest = make([]byte, 0, len(record))
	for name, value := range jsonskim.Members(record) {
		switch string(jsonskim.Text(name)) {
		case "v":
			if string(value) != "1" {
				return errors.New(`"v" must be 1, or left out`)
			}
		case "prevHash", "redactPaths":
		case "ts":
			if _, ok := parseTime(value); !ok {
				return errors.New(`"ts" must be an ISO 8601 time with its T and a zone, such as "2026-08-02T09:14:07Z", or left out`)
			}
			d.ts = value
		case "redactionRefs":
			if value[0] != '[' {
				return errors.New(`"redactionRefs" must be an array, or left out`)
			}
			if len(value) > len("[]") {
				d.refs = append(append(d.refs, ','), value[1:len(value)-1]...)
			}
		default:
			d.rest = append(append(d.rest, ','), name...)
			d.rest = append(append(d.rest, ':'), value...)
		}
	}
	return nil
}

// finish adds the references to rest, and keeps the line within limit bytes. The
// references give way first, since the content is what the record is for.
func (d *Draft) finish(limit int) {
	room := limit - len(lineStart(anchor.Hash{}, d.ts)) - len("}")
	end := d.lastMembers()
	if len(d.rest)+len(end) > room {
		const framing = 100 // more than the names and the count that lastMembers adds
		d.keepRefs(max(room-len(d.rest)-framing, limit/1024))
		end = d.lastMembers()
	}
	room -= len(end)
	if len(d.rest) > room && room >= minShare {
		object := slices.Concat([]byte("{"), d.rest[1:], []byte("}"))
		object = shorten(nil, object, room, 0)
		object[0] = ','
		d.rest, d.Shortened = object[:len(object)-1], true
	}
	d.rest = append(d.rest, end...)
}

func (d *Draft) lastMembers() (end []byte) {
	if len(d.refs) > 0 {
		end = fmt.Appendf(end, `,"redactionRefs":[%s]`, d.refs[1:])
	}
	if d.refsOmitted > 0 {
		end = fmt.Appendf(end, `,"redactionRefsOmitted":%d`, d.refsOmitted)
	}
	return end
}

// keepRefs keeps as many of the first references as fit in size bytes, and counts the others.
func (d *Draft) keepRefs(size int) {
	if len(d.refs) <= size {
		return
	}
	kept, seen := 0, 0
	for ref := range jsonskim.Elements(slices.Concat([]byte("["), d.refs[1:], []byte("]"))) {
		seen += len(",") + len(ref)
		if seen <= size {
			kept = seen
		} else {
			d.refsOmitted++
		}
	}
	d.refs = d.refs[:kept]
}
