package oatr

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/anchorlog/anchorlog/internal/jsonskim"
	"github.com/anchorlog/anchorlog/internal/patterns"
	"github.com/anchorlog/anchorlog/internal/secrets"
)

const (
	// redacted stands in a record where a secret was.
	redacted = secrets.Mask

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
	patterns    patterns.Set // the home's own
	refsRoom    int          // once the references are longer than this, further ones are only counted

	// The secrets found so far. Those that the caller pointed to are kept apart, so that others cannot crowd them out.
	pointedTo  echoes
	recognised echoes
	matched    echoes // by the home's own patterns
	// known is a copy of those three, for the second pass to look for in every string. It is empty during the first.
	known struct{ pointedTo, recognised, matched []string }

	// The state of a pass.
	in          []byte         // what remains of the record
	out         []byte         // the redacted record so far
	path        []byte         // the pointer to the value at hand, less any secrets in its names
	refs        []byte         // the references, each after a comma
	refsOmitted int            // the number of references for which there was no room
	lookAheads  int            // the number of objects around the value at hand that were read twice
	program     string         // the program whose arguments the next array holds, if that is known
	inWord      []secrets.Span // the secrets in the next string, as a word of a command
}

// redact leaves its results in out, refs and refsOmitted. It makes a
// second pass if the first found secrets that could stand elsewhere too.
func (r *redactor) redact(record []byte) {
	r.refsRoom = min(minRefsRoom+refsPerByte*len(record), MaxRecordSize)
	r.out = make([]byte, 0, len(record))
	r.path = make([]byte, 0, 64)
	r.pass(record)
	r.known.pointedTo = r.pointedTo
	r.known.recognised = r.recognised
	r.known.matched = r.matched
	if len(r.pointedTo)+len(r.recognised)+len(r.matched) > 0 {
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
	case r.in[0] == '{':
		r.copyObject(name, targets)
	case r.in[0] == '[':
		r.copyArray(name, targets)
	default:
		r.copyScalar(name)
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
	r.keepEchoes(secret)
	r.addRef(secret)
}

// copyObject copies an object that is the value of the member called name, or an element of it.
func (r *redactor) copyObject(name string, targets targetsAt) {
	pathSize := len(r.path)
	others := siblings{object: r.in}
	r.copyBytes(len("{"))
	for i := 0; r.in[0] != '}'; i++ {
		if i > 0 {
			r.copyBytes(len(","))
		}
		r.path = r.path[:pathSize]
		member := r.copyName()
		r.copyBytes(len(":"))
		r.copyValue(r.nameOfMember(&others, member, name), targets.child(member))
		r.program = ""
	}
	if others.lookedAhead {
		r.lookAheads--
	}
	r.path = r.path[:pathSize]
	r.copyBytes(len("}"))
}

// copyArray copies an array. Its elements go by the array's own name, and may be the words of a command.
func (r *redactor) copyArray(name string, targets targetsAt) {
	pathSize := len(r.path)
	var inWords map[int][]secrets.Span
	if name != "enum" { // the choices in a JSON Schema are no command
		inWords = secretsInWords(r.program, r.in)
	}
	var pairName string
	if isMember := bytes.HasSuffix(r.out, []byte(":")); !isMember {
		pairName = nameOfPair(r.in)
	}
	r.program = ""
	r.copyBytes(len("["))
	for i := 0; r.in[0] != ']'; i++ {
		if i > 0 {
			r.copyBytes(len(","))
		}
		step := strconv.Itoa(i)
		r.path = append(append(r.path[:pathSize], '/'), step...)
		if i == 1 && pairName != "" {
			name = pairName
		}
		r.inWord = inWords[i]
		r.copyValue(name, targets.child(step))
		r.inWord = nil
	}
	r.path = r.path[:pathSize]
	r.copyBytes(len("]"))
}

// copyName copies a member's name and adds it to the path, which must not spell
// out a secret either. It returns the name as it was given, without its escapes.
func (r *redactor) copyName() string {
	raw := r.take(jsonskim.StringSize(r.in))
	name := textOf(raw)
	found := secrets.Find(name, false)
	var matches []secrets.Span
	if r.patterns != nil && r.inContent() {
		matches = secrets.ThroughColours(name, r.findMatches)
	}
	shown := name
	if len(found)+len(matches) > 0 {
		shown = secrets.Redact(name, secrets.Merge(slices.Concat(found, matches)))
	}
	r.path = append(append(r.path, '/'), pointerEscaper.Replace(shown)...)
	r.writeString(raw, name, found, matches)
	return name
}

// copyString copies a string that is the value of the member called name, or an element of it.
func (r *redactor) copyString(name string) {
	raw := r.take(jsonskim.StringSize(r.in))
	text := textOf(raw)
	if secret, isSecret := secrets.ByName(name, text); isSecret {
		r.writeString(raw, text, []secrets.Span{secret}, nil)
		return
	}
	isCommand := secrets.NamesCommand(name)
	found := append(secrets.Find(text, isCommand), r.inWord...)
	if len(r.known.pointedTo)+len(r.known.recognised) > 0 && !r.atOneOf(framePaths) {
		found = append(found, secrets.ThroughColours(text, func(plain string) []secrets.Span {
			places := secrets.AppendEchoes(nil, plain, isCommand, r.known.recognised)
			for _, secret := range r.known.pointedTo {
				places = secrets.AppendOccurrences(places, plain, secret)
			}
			return places
		})...)
	}
	var matches []secrets.Span
	if r.patterns != nil && !r.atSchemaValue() {
		matches = secrets.ThroughColours(text, func(plain string) []secrets.Span {
			return secrets.AppendEchoes(r.findMatches(plain), plain, isCommand, r.known.matched)
		})
	}
	r.writeString(raw, text, secrets.Merge(found), matches)
}

// copyScalar copies a number, true, false or null, which is the value of the member called name. A masked number becomes a string.
func (r *redactor) copyScalar(name string) {
	raw := r.take(jsonskim.ValueSize(r.in))
	isNumber := strings.IndexByte("tfn", raw[0]) < 0
	switch {
	case isNumber && secrets.NumberByName(name, string(raw)):
		r.writeString(raw, string(raw), []secrets.Span{{End: len(raw)}}, nil)
	case isNumber && r.patterns != nil && !r.atSchemaValue():
		text := string(raw)
		r.writeString(raw, text, nil, r.findMatches(text))
	default:
		r.out = append(r.out, raw...)
	}
}

// textOf returns the content of a raw string.
func textOf(raw []byte) string {
	content := string(raw[1 : len(raw)-1])
	if !strings.Contains(content, `\`) {
		return content
	}
	// Go's escapes mean the same as JSON's, where it has them, and reading them takes a fraction of the time.
	if text, err := strconv.Unquote(string(raw)); err == nil {
		return text
	}
	return string(jsonskim.Text(raw))
}

func (r *redactor) atOneOf(paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return path == string(r.path) })
}

// writeString writes a string, given both raw and as text, less the secrets in its text and
// the matches of the home's patterns. A string without either keeps its escapes as they were.
func (r *redactor) writeString(raw []byte, text string, found, matches []secrets.Span) {
	if len(found)+len(matches) == 0 {
		r.out = append(r.out, raw...)
		return
	}
	for _, secret := range found {
		r.keepEchoes(text[secret.Start:secret.End])
	}
	for _, match := range matches {
		r.matched.add(text[match.Start:match.End])
	}
	masks := secrets.Merge(slices.Concat(found, matches))
	r.out = append(r.out, quote(secrets.Redact(text, masks))...)
	for _, mask := range masks {
		r.addRef(secrets.WithoutColours(text[mask.Start:mask.End])) // the codes stay in the record
	}
}

// keepEchoes keeps a secret for the second pass.
func (r *redactor) keepEchoes(secret string) {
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
	secret = secrets.WithoutColours(secret)
	if len(secret) < minEchoSize || secret == redacted || len(*e) >= maxEchoes {
		return
	}
	if !slices.Contains(*e, secret) {
		*e = append(*e, secret)
	}
}
