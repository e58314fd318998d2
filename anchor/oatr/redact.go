package oatr

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

const (
	redacted = "***REDACTED***"

	// A secret of minEcho bytes or more is also looked for in the rest of its record. That
	// holds for maxEchoes marked values, and for as many other secrets.
	minEcho   = 6
	maxEchoes = 256

	// Each reference repeats its path, so without these limits a small record could grow a thousandfold.
	maxRefPath = 1024
	// The references may take minRefsRoom bytes, and refsPerByte more for each byte of the record.
	minRefsRoom = 1 << 20
	refsPerByte = 8
)

// A redactor copies compact, valid JSON, leaving out its secrets.
type redactor struct {
	key     *Key
	payload string // the pointer to the payload
	marked  *markSet

	foundMarked, found echoes
	known              []string // secrets that an earlier run found

	in, out     []byte
	path        []byte // the pointer to the value at hand, less any secrets in its names
	refs        []byte // each after a comma
	refsRoom    int
	refsOmitted int
}

// redact runs a second time if the first found secrets that could stand elsewhere too.
func (r *redactor) redact(record []byte) {
	r.refsRoom = min(minRefsRoom+refsPerByte*len(record), MaxRecordSize)
	r.out = make([]byte, 0, len(record))
	r.run(record)
	r.known = slices.Concat(r.foundMarked, r.found)
	if len(r.known) > 0 {
		r.run(record)
	}
}

func (r *redactor) run(record []byte) {
	r.in, r.out, r.refs, r.refsOmitted = record, r.out[:0], r.refs[:0], 0
	r.value("", r.marked.root())
}

// take consumes n bytes of the input.
func (r *redactor) take(n int) (b []byte) {
	b, r.in = r.in[:n], r.in[n:]
	return b
}

// value copies the next value, which is that of the field called name, or an element of it.
func (r *redactor) value(name string, marks marksAt) {
	switch {
	case marks.here != nil:
		marks.meet()
		r.markedValue()
	case r.in[0] == '"':
		r.string(name, r.take(jsonskim.StringSize(r.in)))
	case r.in[0] == '{' || r.in[0] == '[':
		r.container(name, marks)
	default:
		r.out = append(r.out, r.take(jsonskim.ValueSize(r.in))...)
	}
}

func (r *redactor) markedValue() {
	raw := r.take(jsonskim.ValueSize(r.in))
	secret := string(raw)
	if raw[0] == '"' {
		secret = string(jsonskim.Text(raw))
	}
	r.out = append(r.out, `"`+redacted+`"`...)
	r.foundMarked.add(secret)
	r.refer(secret)
}

func isWithin(pointer, parent string) bool {
	rest, ok := strings.CutPrefix(pointer, parent)
	return ok && (rest == "" || rest[0] == '/')
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

func (r *redactor) container(name string, marks marksAt) {
	isObject, parent := r.in[0] == '{', len(r.path)
	r.out = append(r.out, r.take(1)...)
	for i := 0; r.in[0] != '}' && r.in[0] != ']'; i++ {
		if i > 0 {
			r.out = append(r.out, r.take(1)...)
		}
		r.path = append(r.path[:parent], '/')
		var step string
		if isObject {
			step = r.name(r.take(jsonskim.StringSize(r.in)))
			name = step[max(0, len(step)-32):] // only its end matters
			r.out = append(r.out, r.take(1)...)
		} else {
			step = strconv.Itoa(i)
			r.path = append(r.path, step...)
		}
		r.value(name, marks.child(step))
	}
	r.path, r.out = r.path[:parent], append(r.out, r.take(1)...)
}

// name copies a member's name and adds it to the path, which must not spell out a secret either.
func (r *redactor) name(raw []byte) string {
	name := string(jsonskim.Text(raw))
	spans := findSecrets(name, nil)
	r.path = append(r.path, pointerEscaper.Replace(without(name, spans))...)
	r.put(raw, name, spans)
	return name
}

func (r *redactor) string(name string, raw []byte) {
	s := string(jsonskim.Text(raw))
	if whole, ok := secretIn(name, s); ok {
		r.put(raw, s, []span{whole})
		return
	}
	known := r.known
	// A weak password must not take with it the words that say what the record is.
	if len(known) > 0 && len(r.path) < 20 && slices.Contains([]string{"/ts", "/event", "/action/ts", "/action/type", "/decision/action"}, string(r.path)) {
		known = nil
	}
	r.put(raw, s, findSecrets(s, known))
}

// put writes a string, given raw and decoded, less its secrets.
func (r *redactor) put(raw []byte, s string, spans []span) {
	if len(spans) > 0 {
		raw = quote(without(s, spans))
	}
	r.out = append(r.out, raw...)
	for _, at := range spans {
		r.refer(s[at.start:at.end])
	}
}

func without(s string, spans []span) string {
	var b strings.Builder
	end := 0
	for _, at := range spans {
		b.WriteString(s[end:at.start])
		b.WriteString(redacted)
		end = at.end
	}
	return b.String() + s[end:]
}

// echoes are secrets to look for in the rest of their record.
type echoes []string

func (e *echoes) add(secret string) {
	if len(secret) >= minEcho && len(*e) < maxEchoes && secret != redacted && !slices.Contains(*e, secret) {
		*e = append(*e, secret)
	}
}

// refer notes a secret at the current path.
func (r *redactor) refer(secret string) {
	if !slices.Contains(r.foundMarked, secret) {
		r.found.add(secret)
	}
	for line := range strings.Lines(secret) {
		// A diff spreads a private key over many strings.
		line = strings.TrimSpace(line)
		if len(line) >= 20 && line != secret {
			r.found.add(line)
		}
	}
	if len(r.refs) > r.refsRoom {
		r.refsOmitted++
		return
	}
	path, base := r.refPath(), `,"in":"record"`
	if isWithin(path, r.payload) {
		path, base = path[len(r.payload):], ""
	}
	r.refs = fmt.Appendf(r.refs, `,{"path":%s,"hmac":"%x"%s}`, quote(path), mac(r.key[:], []byte(secret))[:8], base)
}

// refPath returns the current path or, if that is too long, that of the nearest value around it that is not.
func (r *redactor) refPath() string {
	if len(r.path) <= maxRefPath {
		return string(r.path)
	}
	return string(r.path[:bytes.LastIndexByte(r.path[:maxRefPath+1], '/')])
}
