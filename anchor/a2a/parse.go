package a2a

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/anchor/a2a/internal/hidden"
	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// Parse reads a signed record and checks it against the schema. An error names
// the field. The signature is left to [Record.Verify].
func Parse(data []byte) (*Record, error) {
	r, err := decode(data, true)
	if err != nil {
		return nil, err
	}
	if err := r.validate(); err != nil {
		return nil, err
	}
	return r, nil
}

// ParseUnsigned reads a record that is yet to be numbered and signed. Its fields
// must have the right names and types; [Record.Sign] checks the rest.
func ParseUnsigned(data []byte) (*Record, error) {
	r, err := decode(data, false)
	if err != nil {
		return nil, err
	}
	r.canonical, r.signed = nil, nil
	return r, nil
}

// ParseLine is [Parse] for a line of a chain. It returns nil and no error for a line of another kind.
// It is an error if other programs could read a call record in the line that is not the whole of it.
func ParseLine(line []byte) (*Record, error) {
	if !hidden.MayName(line) {
		return nil, nil
	}
	detail, isUsual := usualDetail(line)
	if isUsual && bytes.IndexByte(line, '\r') < 0 {
		return Parse(detail)
	}
	if len(hidden.InLine(line)) > 0 {
		return nil, hidden.ErrRecord
	}
	var outer struct{ Event, Detail repeated }
	_ = json.Unmarshal(line, &outer) // a line that is not JSON has no event
	if !slices.ContainsFunc(outer.Event, isCallEvent) {
		return nil, nil
	}
	if len(outer.Event) != 1 || len(outer.Detail) != 1 {
		return nil, errors.New("the line needs exactly one event and one detail")
	}
	return Parse(outer.Detail[0])
}

func isCallEvent(raw json.RawMessage) bool {
	var event string
	return json.Unmarshal(raw, &event) == nil && event == Event
}

// usualDetail returns the detail of a line that is laid out exactly as a Recorder writes it.
// Nearly every line is, and this spares it two passes of encoding/json.
func usualDetail(line []byte) (detail []byte, ok bool) {
	rest := line
	var value []byte
	for _, before := range []string{`{"v":`, `,"prevHash":`, `,"ts":`, `,"event":"` + Event + `","detail":`} {
		fromValue, found := bytes.CutPrefix(rest, []byte(before))
		if !found {
			return nil, false
		}
		rest, ok = cutPlain(fromValue, maxNesting)
		if !ok {
			return nil, false
		}
		value = fromValue[:len(fromValue)-len(rest)]
	}
	return value, usualEnd.Match(rest)
}

// usualEnd is what follows the detail. Lines from before salts, and those of other programs, have none.
var usualEnd = regexp.MustCompile(`^(?:,"salt":"[0-9a-f]{32}")?}$`)

// repeated collects every value of a key, where encoding/json would keep the last.
type repeated []json.RawMessage

func (r *repeated) UnmarshalJSON(value []byte) error {
	*r = append(*r, bytes.Clone(value))
	return nil
}

// decode reads a record and checks each field by itself. Unless complete is set, required fields may
// be left for a recorder to fill in.
func decode(data []byte, complete bool) (*Record, error) {
	if len(data) > MaxRecordSize {
		return nil, fmt.Errorf("the record is larger than %d KiB, the limit; put large values in a payload",
			MaxRecordSize>>10)
	}
	if !utf8.Valid(data) {
		return nil, errors.New("the record is not UTF-8")
	}
	canonical, err := canonicalize(data)
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(canonical, data) {
		// The canonical form is the one that is kept, so it must pass the same checks. It can
		// fail them where data did not: 1e18, say, becomes an integer that is too large.
		return decode(canonical, complete)
	}
	if canonical[0] != '{' {
		return nil, errors.New("a record is one JSON object")
	}
	return decodeObject(canonical, complete)
}

// decodeObject is decode for an object in RFC 8785 form. It goes by exact names, where
// encoding/json would take "callid" too. A null counts as absent.
func decodeObject(canonical []byte, complete bool) (*Record, error) {
	r := &Record{canonical: canonical}
	signedForm := append(make([]byte, 0, len(canonical)), '{')
	unread := splitObject(canonical)
	firstMissing := ""
	for _, f := range sortedFields {
		value, present := unread[f.name]
		delete(unread, f.name)
		if present && !isSignatureField(f.name) {
			signedForm = appendMember(signedForm, f.name, value)
		}
		if present && string(value) != "null" {
			if err := f.decode(r, value); err != nil {
				return nil, fmt.Errorf("%s: %w", f.name, err)
			}
			continue
		}
		// Once it is in a Record, a tier that was left out looks like tier 0. So even a draft needs one.
		needed := f.required && (complete || f.name == tierField)
		if needed && firstMissing == "" {
			firstMissing = f.name
		}
	}
	if len(unread) > 0 {
		unknown := slices.Min(slices.Collect(maps.Keys(unread)))
		return nil, fmt.Errorf("%.60q is not a field of a call record; check its spelling, or put it in extensions", unknown)
	}
	if firstMissing != "" {
		return nil, fmt.Errorf("%s: missing", firstMissing)
	}
	signedForm[len(signedForm)-1] = '}' // in place of the last comma
	r.signed = signedForm
	return r, nil
}

// appendMember appends "name":value and a comma.
func appendMember(object []byte, name string, value []byte) []byte {
	object = append(object, '"')
	object = append(object, name...)
	object = append(object, `":`...)
	object = append(object, value...)
	return append(object, ',')
}

// decode checks a field's value, which is in RFC 8785 form and not null, and puts it in r.
func (f field) decode(r *Record, value []byte) error {
	var err error
	switch to := f.in(r).(type) {
	case *string:
		*to, err = decodeString(value, f.check)
	case *time.Time:
		*to, err = decodeTime(value)
	case *uint64:
		*to, err = decodeNumber(value, f.name == tierField)
	case **Dispute:
		*to, err = decodeDispute(value)
	case *map[string]json.RawMessage:
		*to, err = decodeExtensions(value)
	}
	return err
}

func decodeString(value []byte, check func(string) error) (string, error) {
	text, err := unquote(value)
	if err != nil {
		return "", err
	}
	if text == "" {
		return "", errors.New("missing or empty")
	}
	return text, check(text)
}

func decodeTime(value []byte) (time.Time, error) {
	text, err := unquote(value)
	if err != nil {
		return time.Time{}, err
	}
	return ParseTime(text)
}

// decodeNumber takes up to 53 bits, which is what every reader of JSON holds exactly.
func decodeNumber(value []byte, mayBeZero bool) (uint64, error) {
	number, err := strconv.ParseUint(string(value), 10, 53)
	if err != nil || (number == 0 && !mayBeZero) {
		return 0, fmt.Errorf("%.40s is not a whole number in its range", value)
	}
	return number, nil
}

func decodeDispute(value []byte) (*Dispute, error) {
	var members map[string]string
	err := json.Unmarshal(value, &members)
	nothingElse := len(members) < 2 || (len(members) == 2 && members["reason"] != "")
	if err != nil || checkDIDSyntax(members["raisedBy"]) != nil || !nothingElse {
		return nil, errors.New(`expected {"raisedBy": DID} and optionally a "reason"`)
	}
	return &Dispute{RaisedBy: members["raisedBy"], Reason: members["reason"]}, nil
}

func decodeExtensions(value []byte) (map[string]json.RawMessage, error) {
	var extensions map[string]json.RawMessage
	if json.Unmarshal(value, &extensions) != nil {
		return nil, errors.New("expected an object keyed by namespace")
	}
	if nestingOf(value) > maxNesting {
		return nil, fmt.Errorf("nested more than %d deep, the limit; put such a value in a payload", maxNesting)
	}
	var err error
	for namespace := range extensions {
		err = errors.Join(err, checkName(namespace))
	}
	return extensions, err
}

// unquote returns the content of a valid JSON value that has to be a string.
func unquote(value []byte) (string, error) {
	if value[0] != '"' {
		return "", fmt.Errorf("expected a string, not %.40s", value)
	}
	return string(jsonskim.Text(value)), nil
}
