package otlp

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"

	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// maxParsedDepth limits the JSON in a string that is recorded as JSON. Anything deeper stays a string.
const maxParsedDepth = 500

// maxNameSize limits a name or an id that a record has twice, such as its session. A longer one only stays where it was sent.
const maxNameSize = 4 << 10

// contentWords end the names of attributes in which frameworks put JSON, such as gen_ai.tool.call.arguments and input.value.
// Strings of other names are not parsed: a client_secret that happens to be JSON has to stay a string, to be redacted by its name.
var contentWords = []string{
	"args", "arguments", "body", "definitions", "input", "instructions", "messages",
	"output", "parameters", "request", "response", "result", "value",
}

// attributes are OTLP's keys and values as a plain JSON object, so that redaction sees each value under its name.
type attributes map[string]any

// repeats are the values of a key that was given more than once. They are recorded as an array.
type repeats []any

func newAttributes(pairs []*commonpb.KeyValue) attributes {
	if len(pairs) == 0 {
		return nil
	}
	a := attributes{}
	for _, pair := range pairs {
		key := pair.GetKey()
		value := plainValue(key, pair.GetValue())
		earlier, isRepeated := a[key]
		if list, isList := earlier.(repeats); isList {
			a[key] = append(list, value)
		} else if isRepeated {
			a[key] = repeats{earlier, value}
		} else {
			a[key] = value
		}
	}
	return a
}

// text returns the first of the named attributes that can serve as a name: an integer, or a short string. Of repeats, the first counts.
func (a attributes) text(names ...string) string {
	for _, name := range names {
		value := a[name]
		if list, isList := value.(repeats); isList {
			value = list[0]
		}
		if n, isInt := value.(int64); isInt {
			return strconv.FormatInt(n, 10)
		}
		text, _ := value.(string)
		if text != "" && len(text) <= maxNameSize {
			return text
		}
	}
	return ""
}

// take removes and returns an attribute. It leaves one that is null.
func (a attributes) take(name string) any {
	value := a[name]
	if value != nil {
		delete(a, name)
	}
	return value
}

// plainValue returns what encoding/json should write for the value of the attribute called name.
func plainValue(name string, value *commonpb.AnyValue) any {
	switch v := value.GetValue().(type) {
	case *commonpb.AnyValue_StringValue:
		return textOrJSON(name, v.StringValue)
	case *commonpb.AnyValue_BoolValue:
		return v.BoolValue
	case *commonpb.AnyValue_IntValue:
		return v.IntValue
	case *commonpb.AnyValue_DoubleValue:
		if math.IsNaN(v.DoubleValue) || math.IsInf(v.DoubleValue, 0) {
			return strconv.FormatFloat(v.DoubleValue, 'g', -1, 64)
		}
		return v.DoubleValue
	case *commonpb.AnyValue_BytesValue:
		return base64.StdEncoding.EncodeToString(v.BytesValue)
	case *commonpb.AnyValue_KvlistValue:
		if len(v.KvlistValue.GetValues()) == 0 {
			return struct{}{}
		}
		return newAttributes(v.KvlistValue.GetValues())
	case *commonpb.AnyValue_ArrayValue:
		elements := make([]any, len(v.ArrayValue.GetValues()))
		for i, element := range v.ArrayValue.GetValues() {
			elements[i] = plainValue("", element)
		}
		return elements
	}
	return nil
}

// textOrJSON returns a string as it is, unless it is content in the form of a JSON object or array.
func textOrJSON(name, text string) any {
	start := strings.TrimLeft(text, jsonskim.Space)
	if !strings.HasPrefix(start, "{") && !strings.HasPrefix(start, "[") {
		return text
	}
	lastWord := name[strings.LastIndexAny(name, "._")+1:]
	if !slices.Contains(contentWords, lastWord) {
		return text
	}
	raw := json.RawMessage(start)
	if isTooDeep(raw) || !json.Valid(raw) {
		return text
	}
	return raw
}

func isTooDeep(text []byte) bool {
	depth := 0
	for _, bracket := range jsonskim.Brackets(text) {
		if bracket == '}' || bracket == ']' {
			depth--
			continue
		}
		depth++
		if depth > maxParsedDepth {
			return true
		}
	}
	return false
}

func timeOf(nanoseconds uint64) time.Time {
	return time.Unix(int64(nanoseconds/1e9), int64(nanoseconds%1e9)).UTC()
}

// timeText writes a time in full. It returns "" for 0, which in OTLP means that the time is not known.
func timeText(nanoseconds uint64) string {
	if nanoseconds == 0 {
		return ""
	}
	return timeOf(nanoseconds).Format(time.RFC3339Nano)
}

// enumText turns a name such as SPAN_KIND_CLIENT into "client". It returns "" for 0, and the digits of a number that has no name.
func enumText[E interface {
	~int32
	String() string
}](value E, prefix string) string {
	if value == 0 {
		return ""
	}
	return strings.ToLower(strings.TrimPrefix(value.String(), prefix))
}
