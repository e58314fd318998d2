package otlp

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/anchorlog/anchorlog/internal/textfile"
)

// A jsonDecoder reads OTLP's JSON. Package protojson does not serve: it takes the hex of an id for base64, has no limit on what it
// builds, quotes values in its errors, and refuses a batch for half a surrogate pair or a huge integer, both of which JavaScript sends.
type jsonDecoder struct {
	tokens *json.Decoder
	meter  meter
}

// decodeJSON fills in a message. It may change text.
func decodeJSON(text []byte, message proto.Message) error {
	text, err := plainJSON(text)
	if err != nil {
		return err
	}
	d := &jsonDecoder{tokens: json.NewDecoder(bytes.NewReader(text))}
	d.tokens.UseNumber()
	first, err := d.tokens.Token()
	if err != nil || first != json.Delim('{') {
		return d.notJSON()
	}
	if err := d.readMembers(message.ProtoReflect(), 1); err != nil {
		return err
	}
	_, err = d.tokens.Token()
	if !errors.Is(err, io.EOF) {
		return d.notJSON()
	}
	return nil
}

// plainJSON returns text as valid UTF-8 without a byte order mark, since a body may be a file that somebody saved.
func plainJSON(text []byte) ([]byte, error) {
	text, err := textfile.Decode(text)
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "the request is not JSON: %v", err)
	}
	mendText(text)
	return text, nil
}

func (d *jsonDecoder) notJSON() error {
	return refuse(http.StatusBadRequest, "the request is not one whole JSON object; the fault is near byte %d", d.tokens.InputOffset())
}

func (d *jsonDecoder) wrongValue(field protoreflect.FieldDescriptor) error {
	return refuse(http.StatusBadRequest, "the request is JSON, but not OTLP: the value of %q near byte %d has the wrong form",
		field.JSONName(), d.tokens.InputOffset())
}

// readMembers reads the rest of an object, after its opening brace.
func (d *jsonDecoder) readMembers(message protoreflect.Message, depth int) error {
	fields := message.Descriptor().Fields()
	for d.tokens.More() {
		token, err := d.tokens.Token()
		name, isName := token.(string)
		if err != nil || !isName {
			return d.notJSON()
		}
		field := fields.ByJSONName(name)
		if field == nil {
			// OTLP does not allow names such as resource_spans. But to ignore them would be to answer 200, and record nothing.
			field = fields.ByTextName(name)
		}
		if err := d.readField(message, field, depth); err != nil {
			return err
		}
	}
	return d.readEnd()
}

// readEnd reads a closing brace or bracket.
func (d *jsonDecoder) readEnd() error {
	if _, err := d.tokens.Token(); err != nil {
		return d.notJSON()
	}
	return nil
}

// readField reads a member's value. It skips the value if field is nil, as OTLP demands for an unknown name.
func (d *jsonDecoder) readField(message protoreflect.Message, field protoreflect.FieldDescriptor, depth int) error {
	if field == nil {
		if d.tokens.Decode(new(json.RawMessage)) != nil {
			return d.notJSON()
		}
		return nil
	}
	first, err := d.tokens.Token()
	switch {
	case err != nil:
		return d.notJSON()
	case first == nil:
		return nil
	case field.IsList() && first != json.Delim('['):
		return d.wrongValue(field)
	case field.IsList():
		return d.readElements(message.Mutable(field).List(), field, depth)
	case field.Name() == "int_value" && !isInt64(first):
		field = message.Descriptor().Fields().ByName("double_value")
	}
	value, err := d.readValue(first, message.NewField(field), field, depth)
	if err != nil {
		return err
	}
	message.Set(field, value)
	return nil
}

// readElements reads the rest of an array, after its opening bracket.
func (d *jsonDecoder) readElements(list protoreflect.List, field protoreflect.FieldDescriptor, depth int) error {
	for d.tokens.More() {
		first, err := d.tokens.Token()
		if err != nil {
			return d.notJSON()
		}
		value, err := d.readValue(first, list.NewElement(), field, depth)
		if err != nil {
			return err
		}
		list.Append(value)
	}
	return d.readEnd()
}

// readValue reads the value that starts with the token first. empty is a new value of the field's type.
func (d *jsonDecoder) readValue(first json.Token, empty protoreflect.Value, field protoreflect.FieldDescriptor, depth int,
) (protoreflect.Value, error) {
	if err := d.meter.count(field, depth); err != nil {
		return empty, err
	}
	if first == nil {
		return empty, nil
	}
	if field.Kind() == protoreflect.MessageKind && first == json.Delim('{') {
		return empty, d.readMembers(empty.Message(), depth+1)
	}
	value, ok := parseScalar(first, field)
	if !ok {
		return empty, d.wrongValue(field)
	}
	return value, nil
}

// parseScalar converts a token to a field's type. It knows the types that traces and logs use.
func parseScalar(token json.Token, field protoreflect.FieldDescriptor) (value protoreflect.Value, ok bool) {
	text, isString := token.(string)
	number := numberText(token)
	switch field.Kind() {
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(text), isString
	case protoreflect.BytesKind:
		content, err := parseBytes(text, field)
		return protoreflect.ValueOfBytes(content), isString && err == nil
	case protoreflect.BoolKind:
		truth, isBool := token.(bool)
		return protoreflect.ValueOfBool(truth), isBool
	case protoreflect.DoubleKind:
		n, err := strconv.ParseFloat(number, 64)
		return protoreflect.ValueOfFloat64(n), err == nil
	case protoreflect.Int64Kind:
		n, err := strconv.ParseInt(number, 10, 64)
		return protoreflect.ValueOfInt64(n), err == nil
	case protoreflect.Int32Kind:
		n, ok := parseWhole(number, math.MinInt32, math.MaxInt32)
		return protoreflect.ValueOfInt32(int32(n)), ok
	case protoreflect.Fixed64Kind:
		n, ok := parseTime(number)
		return protoreflect.ValueOfUint64(n), ok
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		n, ok := parseWhole(number, 0, math.MaxUint32)
		return protoreflect.ValueOfUint32(uint32(n)), ok
	case protoreflect.EnumKind:
		named := field.Enum().Values().ByName(protoreflect.Name(text))
		if named != nil {
			return protoreflect.ValueOfEnum(named.Number()), true
		}
		n, ok := parseWhole(number, math.MinInt32, math.MaxInt32)
		return protoreflect.ValueOfEnum(protoreflect.EnumNumber(n)), ok
	}
	return protoreflect.Value{}, false
}

// numberText returns the text of a number, which may be given as a string. Any other token counts as "".
func numberText(token json.Token) string {
	if number, isNumber := token.(json.Number); isNumber {
		return number.String()
	}
	text, _ := token.(string)
	return text
}

// isInt64 is false of a number such as 1e21, which JavaScript counts as an integer.
func isInt64(token json.Token) bool {
	_, err := strconv.ParseInt(numberText(token), 10, 64)
	return err == nil
}

// parseWhole reads a small whole number, which protobuf's JSON also allows as 2.0 or 2e0.
func parseWhole(number string, lowest, highest float64) (n int64, ok bool) {
	value, err := strconv.ParseFloat(number, 64)
	return int64(value), err == nil && value == math.Trunc(value) && lowest <= value && value <= highest
}

// parseTime reads nanoseconds, which a sender without 64-bit integers may write as 1.7e18.
func parseTime(number string) (nanoseconds uint64, ok bool) {
	n, err := strconv.ParseUint(number, 10, 64)
	if err == nil {
		return n, true
	}
	rounded, err := strconv.ParseFloat(number, 64)
	return uint64(rounded), err == nil && rounded >= 0 && rounded < 1<<64
}

// parseBytes reads an id as hex, and other bytes as base64 in either alphabet.
func parseBytes(text string, field protoreflect.FieldDescriptor) ([]byte, error) {
	// A sender that uses protobuf's ordinary JSON writes ids in base64 too. Those of 8 and 16 bytes end in padding.
	isID := strings.HasSuffix(string(field.Name()), "_id")
	if isID && !strings.HasSuffix(text, "=") {
		return hex.DecodeString(text)
	}
	text = strings.TrimRight(text, "=")
	if strings.ContainsAny(text, "-_") {
		return base64.RawURLEncoding.DecodeString(text)
	}
	return base64.RawStdEncoding.DecodeString(text)
}
