package oatr

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/jsonskim"
	"github.com/anchorlog/anchorlog/internal/patterns"
)

var errTooLarge = fmt.Errorf("the record is longer than %d MiB, the limit", MaxRecordSize>>20)

// A Draft is a record that is redacted and ready to be written. Its fields say
// where it will not be stored as its sender may expect.
type Draft struct {
	// Unmatched lists the pointers into the payload that named nothing.
	Unmatched []string
	// Shortened says that the longest values were cut, to keep the line within MaxRecordSize.
	Shortened bool

	ts   []byte // the raw value of the record's ts, or nil if it has none
	rest []byte // the members that follow ts, each after a comma

	// finish adds these to rest, once it is known how much room there is.
	refs        []byte // the elements of redactionRefs, each after a comma
	refsOmitted int    // the number of references that were left out
	salt        []byte // the member "salt" after a comma, or nil
}

// prepare redacts a record and makes it fit a line. Order, numbers and escapes
// stay as given. No error quotes the record.
func prepare(key *Key, own patterns.Set, record []byte, marks Marks) (*Draft, error) {
	record, err := compact(record)
	if err != nil {
		return nil, err
	}
	redactPaths, err := readRedactPaths(record)
	if err != nil {
		return nil, err
	}
	payloadPath := "/action/payload"
	if jsonskim.Field(record, "action") == nil {
		payloadPath = "/detail"
	}
	targets, err := newTargetSet(payloadPath, slices.Concat(marks.Payload, redactPaths), marks.Record)
	if err != nil {
		return nil, err
	}
	r := redactor{key: key, payloadPath: payloadPath, targets: targets, patterns: own}
	r.redact(record)

	// The record's own pointers were written for it, so one that misses is a mistake.
	// The caller's may be meant for other records, so it is only told of those.
	for i, pointer := range redactPaths {
		if !targets.wasRedacted(payloadPath + pointer) {
			return nil, fmt.Errorf(`pointer %d of "redactPaths" names nothing in the payload, `+
				`so the record could leak what it was meant to hide`, i+1)
		}
	}
	d := &Draft{refsOmitted: r.refsOmitted}
	if marks.Salt {
		d.salt = newSaltMember()
	}
	for _, pointer := range marks.Payload {
		if !targets.wasRedacted(payloadPath + pointer) {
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

// compact returns a record without white space, or says why it is not one JSON object.
func compact(record []byte) ([]byte, error) {
	if !utf8.Valid(record) {
		return nil, errors.New("the record is not UTF-8; save or send it in that encoding")
	}
	b := bytes.NewBuffer(make([]byte, 0, len(record)))
	err := json.Compact(b, record)
	if err == nil && bytes.HasPrefix(b.Bytes(), []byte("{")) {
		return b.Bytes(), nil
	}
	return nil, fmt.Errorf(`not one whole JSON object: %s; a record is one line, such as {"event":"note","detail":{}}`,
		whyNoObject(record, err == nil))
}

// whyNoObject says what a record is instead of one JSON object.
// The parser's own message would quote the input, which could be a secret.
func whyNoObject(record []byte, isJSON bool) string {
	trimmed := jsonskim.SkipSpace(record)
	if isJSON || bytes.HasPrefix(trimmed, []byte("[")) {
		return "it is another kind of value; for an array, send each element as a line"
	}
	// A decoder stops after the first value, and does not count an early end as an error of syntax.
	err := json.NewDecoder(bytes.NewReader(record)).Decode(new(json.RawMessage))
	if syntaxErr, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Sprintf("it is not JSON at byte %d", syntaxErr.Offset)
	}
	if jsonskim.ValueSize(trimmed) > 0 {
		return "more follows it on the line"
	}
	return "it ends too soon, as a cut or pretty-printed record does"
}

// readRedactPaths returns the pointers in the record's member "redactPaths", or in all of them if it is repeated.
func readRedactPaths(record []byte) ([]string, error) {
	// The name may be spelt with escapes, but most records need not be walked.
	if !bytes.Contains(record, []byte("redactPaths")) && !bytes.Contains(record, []byte(`\u00`)) {
		return nil, nil
	}
	var all []string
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
	ownSalt := sync.OnceValue(func() []byte { return nameForOwnSalt(record) })
	for name, value := range jsonskim.Members(record) {
		if d.salt != nil && string(jsonskim.Text(name)) == saltName {
			name = ownSalt()
		}
		switch string(jsonskim.Text(name)) {
		case "v":
			if string(value) != "1" {
				return errors.New(`"v" must be 1, or left out`)
			}
		case "prevHash", "redactPaths":
			// The writer sets the first itself, and the second has served its purpose.
		case "ts":
			_, isTime := parseTime(value)
			if !isTime {
				return errors.New(`"ts" must be an ISO 8601 time with its T and a zone, ` +
					`such as "2026-08-02T09:14:07Z", or left out`)
			}
			d.ts = value
		case "redactionRefs":
			if value[0] != '[' {
				return errors.New(`"redactionRefs" must be an array, or left out`)
			}
			if len(value) > len("[]") {
				d.refs = append(d.refs, ',')
				d.refs = append(d.refs, value[1:len(value)-1]...)
			}
		default:
			d.rest = append(d.rest, ',')
			d.rest = append(d.rest, name...)
			d.rest = append(d.rest, ':')
			d.rest = append(d.rest, value...)
		}
	}
	return nil
}

// finish adds the references and the salt to rest, and keeps the line within limit bytes. The
// references give way first, since the content is what the record is for.
func (d *Draft) finish(limit int) {
	room := limit - len(lineStart(anchor.Hash{}, d.ts)) - len(d.salt) - len("}")
	last := d.lastMembers()
	if len(d.rest)+len(last) > room {
		const framing = 100 // more than the names and the count that lastMembers adds
		// However long the content is, the references keep a small share of the line.
		d.keepRefs(max(room-len(d.rest)-framing, limit/1024))
		last = d.lastMembers()
	}
	room -= len(last)
	if len(d.rest) > room && room >= minShare {
		d.rest = shortenMembers(d.rest, room)
		d.Shortened = true
	}
	d.rest = append(d.rest, last...)
	// The salt comes after redaction and shortening, so neither can touch it.
	d.rest = append(d.rest, d.salt...)
}

// lastMembers returns redactionRefs and redactionRefsOmitted, each after a comma, if there is anything to say in it.
func (d *Draft) lastMembers() []byte {
	var members []byte
	if len(d.refs) > 0 {
		members = fmt.Appendf(members, `,"redactionRefs":[%s]`, d.refs[1:])
	}
	if d.refsOmitted > 0 {
		members = fmt.Appendf(members, `,"redactionRefsOmitted":%d`, d.refsOmitted)
	}
	return members
}

// keepRefs keeps as many of the first references as fit in size bytes, and counts the others.
func (d *Draft) keepRefs(size int) {
	if len(d.refs) <= size {
		return
	}
	array := slices.Concat([]byte("["), d.refs[1:], []byte("]"))
	keptSize, sizeSoFar := 0, 0
	for ref := range jsonskim.Elements(array) {
		sizeSoFar += len(",") + len(ref)
		if sizeSoFar <= size {
			keptSize = sizeSoFar
		} else {
			d.refsOmitted++
		}
	}
	d.refs = d.refs[:keptSize]
}
