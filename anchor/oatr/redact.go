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
	// redacted stands in a record where a secret was.
	redacted = "***REDACTED***"

	// A secret that was found in one place is also looked for in the rest of its record, where nothing
	// may give it away. That is done for secrets of minEchoSize bytes or more, and for at most maxEchoes
	// values that the caller pointed to, and as many that were recognised.
	minEchoSize = 6
	maxEchoes   = 256
	// Each line of a secret that has several is looked for too, if it has minEchoLineSize bytes or more.
	minEchoLineSize = 20

	// Each reference repeats its path, so without these limits a small record could grow a thousandfold.
	maxRefPath = 1024
	// The references may take minRefsRoom bytes, and refsPerByte more for each byte of the record.
	minRefsRoom = 1 << 20
	refsPerByte = 8

	// Only the end of a member's name can say that its value is secret. nameEndSize covers the longest such ending.
	nameEndSize = 32
)

// framePaths lead to the words that say what a record is. Secrets from elsewhere in the record
// are not looked for there, or a weak password such as "network" would take them with it.
var framePaths = []string{"/ts", "/event", "/action/ts", "/action/type", "/decision/action"}

// A redactor copies one record of compact, valid JSON, leaving out its secrets. For each
// it writes a reference, an element of redactionRefs: where the secret stood, and its digest.
type redactor struct {
	key         *Key
	payloadPath string // the pointer to the payload
	targets     targetSet
	refsRoom    int // once the references are longer than this, further ones are only counted

	// The secrets found so far. Those that the caller pointed to are kept apart, so that others cannot crowd them out.
	pointedTo  echoes
	recognised echoes
	// known is what the second pass looks for in every string. It is empty during the first.
	known []string

	// The state of a pass.
	in          []byte // what remains of the record
	out         []byte // the redacted record so far
	path        []byte // the pointer to the value at hand, less any secrets in its names
	refs        []byte // the references, each after a comma
	refsOmitted int    // the number of references for which there was no room
}

// redact leaves its results in out, refs and refsOmitted. It makes a
// second pass if the first found secrets that could stand elsewhere too.
func (r *redactor) redact(record []byte) {
	r.refsRoom = min(minRefsRoom+refsPerByte*len(record), MaxRecordSize)
	r.out = make([]byte, 0, len(record))
	r.pass(record)
	r.known = slices.Concat(r.pointedTo, r.recognised)
	if len(r.known) > 0 {
		r.pass(record)
	}
}

// pass copies the whole record, and discards the results of any earlier pass.
func (r *redactor) pass(record []byte) {
	r.in = record
	r.out = r.out[:0]
	r.refs = r.refs[:0]
	r.refsOmitted = 0
	r.copyValue("", r.targets.root())
}

// take consumes n bytes of the input.
func (r *redactor) take(n int) []byte {
	taken := r.in[:n]
	r.in = r.in[n:]
	return taken
}

// copyBytes copies n bytes of the input as they are.
func (r *redactor) copyBytes(n int) {
	r.out = append(r.out, r.take(n)...)
}

// copyValue copies the next value, which is that of the member called name, or an element of it.
func (r *redactor) copyValue(name string, targets targetsAt) {
	switch {
	case targets.here != nil:
		targets.noteRedacted()
		r.replaceValue()
	case r.in[0] == '"':
		r.copyString(name)
	case r.in[0] == '{' || r.in[0] == '[':
		r.copyContainer(name, targets)
	default:
		r.copyBytes(jsonskim.ValueSize(r.in))
	}
}

// replaceValue redacts the whole of the next value, whatever its type.
func (r *redactor) replaceValue() {
	raw := r.take(jsonskim.ValueSize(r.in))
	secret := string(raw)
	if raw[0] == '"' {
		secret = string(jsonskim.Text(raw))
	}
	r.out = append(r.out, `"`+redacted+`"`...)
	r.pointedTo.add(secret)
	r.noteSecret(secret)
}

// copyContainer copies an object or an array. An array's elements go by the array's own name.
func (r *redactor) copyContainer(name string, targets targetsAt) {
	isObject := r.in[0] == '{'
	pathSize := len(r.path)
	r.copyBytes(len("{"))
	for i := 0; r.in[0] != '}' && r.in[0] != ']'; i++ {
		if i > 0 {
			r.copyBytes(len(","))
		}
		r.path = append(r.path[:pathSize], '/')
		var step string
		if isObject {
			step = r.copyName()
			name = step[max(0, len(step)-nameEndSize):]
			r.copyBytes(len(":"))
		} else {
			step = strconv.Itoa(i)
			r.path = append(r.path, step...)
		}
		r.copyValue(name, targets.child(step))
	}
	r.path = r.path[:pathSize]
	r.copyBytes(len("}"))
}

// copyName copies a member's name and adds it to the path, which must not spell
// out a secret either. It returns the name as it was given, without its escapes.
func (r *redactor) copyName() string {
	raw := r.take(jsonskim.StringSize(r.in))
	name := string(jsonskim.Text(raw))
	secrets := findSecrets(name, nil)
	r.path = append(r.path, pointerEscaper.Replace(redactSpans(name, secrets))...)
	r.writeString(raw, name, secrets)
	return name
}

// copyString copies a string that is the value of the member called name, or an element of it.
func (r *redactor) copyString(name string) {
	raw := r.take(jsonskim.StringSize(r.in))
	text := string(jsonskim.Text(raw))
	secret, isSecret := secretByName(name, text)
	if isSecret {
		r.writeString(raw, text, []span{secret})
		return
	}
	known := r.known
	if len(known) > 0 && r.atFramePath() {
		known = nil
	}
	r.writeString(raw, text, findSecrets(text, known))
}

func (r *redactor) atFramePath() bool {
	return slices.ContainsFunc(framePaths, func(path string) bool { return path == string(r.path) })
}

// writeString writes a string, given both raw and as text, less the secrets in its text.
// A string without secrets keeps its escapes as they were.
func (r *redactor) writeString(raw []byte, text string, secrets []span) {
	if len(secrets) > 0 {
		raw = quote(redactSpans(text, secrets))
	}
	r.out = append(r.out, raw...)
	for _, secret := range secrets {
		r.noteSecret(text[secret.start:secret.end])
	}
}

// redactSpans replaces each of the spans of text, which are in order and do not overlap.
func redactSpans(text string, spans []span) string {
	var b strings.Builder
	copied := 0
	for _, secret := range spans {
		b.WriteString(text[copied:secret.start])
		b.WriteString(redacted)
		copied = secret.end
	}
	return b.String() + text[copied:]
}

// noteSecret keeps a secret for the second pass, and adds its reference at the present path.
func (r *redactor) noteSecret(secret string) {
	if !slices.Contains(r.pointedTo, secret) {
		r.recognised.add(secret)
	}
	// A diff spreads a private key over many strings, a line in each.
	for line := range strings.Lines(secret) {
		line = strings.TrimSpace(line)
		if len(line) >= minEchoLineSize && line != secret {
			r.recognised.add(line)
		}
	}
	r.addRef(secret)
}

// addRef adds a secret's reference, as in section 2.7 of the specification.
func (r *redactor) addRef(secret string) {
	if len(r.refs) > r.refsRoom {
		r.refsOmitted++
		return
	}
	// A path starts at the payload, unless the reference says otherwise.
	path := r.refPath()
	var inRecord string
	if isWithin(path, r.payloadPath) {
		path = path[len(r.payloadPath):]
	} else {
		inRecord = `,"in":"record"`
	}
	digest := mac(r.key[:], []byte(secret))[:8]
	r.refs = fmt.Appendf(r.refs, `,{"path":%s,"hmac":"%x"%s}`, quote(path), digest, inRecord)
}

// refPath returns the present path or, if that is too long, that of the nearest value around it that is not.
func (r *redactor) refPath() string {
	if len(r.path) <= maxRefPath {
		return string(r.path)
	}
	return string(r.path[:bytes.LastIndexByte(r.path[:maxRefPath+1], '/')])
}

// echoes are secrets to look for in the rest of their record.
type echoes []string

// add keeps a secret, unless it is too short, is there already, or there are too many.
func (e *echoes) add(secret string) {
	if len(secret) < minEchoSize || secret == redacted || len(*e) >= maxEchoes {
		return
	}
	if !slices.Contains(*e, secret) {
		*e = append(*e, secret)
	}
}
