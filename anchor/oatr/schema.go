package oatr

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// ActionTypes returns the nine values of action.type.
func ActionTypes() []string {
	return []string{
		"shell", "file_write", "file_read", "package_install",
		"mcp_tool_list", "mcp_tool_call", "mcp_tool_result", "network", "git",
	}
}

// Decisions returns the four values of decision.action.
func Decisions() []string { return []string{"allow", "deny", "require_approval", "redact"} }

// The schema of section 2.6 of the specification. Members that no rule names are allowed.
var (
	commonRules = []rule{
		exactly("v", "1"),
		hexDigits("prevHash", 64),
		aTime("ts"),
	}
	eventRules = slices.Concat(commonRules, []rule{
		aString("event"),
		anyValue("detail"),
	})
	decisionRules = slices.Concat(commonRules, []rule{
		anObject("action",
			aString("id"),
			aTime("ts"),
			aString("source"),
			aString("sessionId"),
			oneOf("type", ActionTypes()),
			anObject("payload"),
			anObject("context"),
		),
		anObject("decision",
			oneOf("action", Decisions()),
			aString("reason"),
			anArray("findings"),
			optional(anArray("redactions")),
		),
		optional(anArray("redactionRefs",
			aPointer("path"),
			hexDigits("hmac", 16),
		)),
	})
)

// A rule is what one member of an object must be.
type rule struct {
	name     string
	want     string                  // completes the sentence "NAME must be"
	accepts  func(value []byte) bool // is given the raw value, which is valid JSON
	optional bool
	inner    []rule // for the members of the object, or of each object in the array
}

func aString(name string) rule                 { return startingWith(name, "a string", '"', nil) }
func anObject(name string, inner ...rule) rule { return startingWith(name, "an object", '{', inner) }
func anArray(name string, inner ...rule) rule  { return startingWith(name, "an array", '[', inner) }

// startingWith asks for a type of value, which in valid JSON the first byte tells.
func startingWith(name, want string, first byte, inner []rule) rule {
	return rule{name: name, want: want, inner: inner, accepts: func(value []byte) bool {
		return value[0] == first
	}}
}

func anyValue(name string) rule {
	return rule{name: name, want: "any value", accepts: func([]byte) bool { return true }}
}

func exactly(name, raw string) rule {
	return rule{name: name, want: raw, accepts: func(value []byte) bool {
		return string(value) == raw
	}}
}

func aTime(name string) rule {
	return rule{name: name, want: "an ISO 8601 time with a zone", accepts: func(value []byte) bool {
		_, ok := parseTime(value)
		return ok
	}}
}

func aPointer(name string) rule {
	return rule{name: name, want: "an RFC 6901 pointer", accepts: func(value []byte) bool {
		return string(value) == `""` || bytes.HasPrefix(jsonskim.Text(value), []byte("/"))
	}}
}

func oneOf(name string, words []string) rule {
	return rule{name: name, want: "one of " + strings.Join(words, ", "), accepts: func(value []byte) bool {
		return slices.Contains(words, string(jsonskim.Text(value)))
	}}
}

func hexDigits(name string, digits int) rule {
	return rule{name: name, want: fmt.Sprintf("%d hex digits", digits), accepts: func(value []byte) bool {
		decoded, err := hex.AppendDecode(nil, jsonskim.Text(value))
		return err == nil && 2*len(decoded) == digits
	}}
}

func optional(r rule) rule {
	r.optional = true
	return r
}

// FitsSchema reports whether a line would meet the schema once a [Writer] has added v, prevHash and ts.
func FitsSchema(line []byte) bool {
	isEvent := jsonskim.Field(line, "event") != nil
	isDecision := jsonskim.Field(line, "action") != nil || jsonskim.Field(line, "decision") != nil
	if isEvent == isDecision || !utf8.Valid(line) || !json.Valid(line) {
		return false
	}
	rules := slices.Clone(decisionRules)
	if isEvent {
		rules = slices.Clone(eventRules)
	}
	for i := range commonRules {
		rules[i].optional = true
	}
	var faults schemaFaults
	faults.checkObject("", line, rules)
	return len(faults) == 0
}

// checkSchema returns what is wrong with a record. It quotes no value, which could be a secret.
func checkSchema(line []byte) []*Fault {
	var faults schemaFaults
	isEvent := jsonskim.Field(line, "event") != nil
	isDecision := jsonskim.Field(line, "action") != nil || jsonskim.Field(line, "decision") != nil
	switch {
	case !utf8.Valid(line):
		faults.add("", "the record is not UTF-8")
	case !json.Valid(line) || jsonskim.SkipSpace(line)[0] != '{':
		faults.add("", "the record is not one JSON object")
	case isEvent == isDecision: // both, or neither
		faults.checkObject("", line, commonRules)
		faults.add("", `a record has either "action" and "decision", or "event" and "detail"`)
	case isEvent:
		faults.checkObject("", line, eventRules)
	default:
		faults.checkObject("", line, decisionRules)
	}
	return faults
}

// schemaFaults collects the faults of one record.
type schemaFaults []*Fault

// add notes a problem with the field at path, or with the whole record if path is empty.
func (s *schemaFaults) add(path, problem string) {
	if len(*s) < maxFindings {
		*s = append(*s, &Fault{Reason: "schema", Field: path, Detail: strings.TrimSpace(path + " " + problem)})
	}
}

// checkObject holds an object's members against rules. prefix leads to the object, as in "action.".
func (s *schemaFaults) checkObject(prefix string, object []byte, rules []rule) {
	seen := make([]bool, len(rules))
	for rawName, value := range jsonskim.Members(object) {
		name := jsonskim.Text(rawName)
		i := slices.IndexFunc(rules, func(r rule) bool { return r.name == string(name) })
		if i < 0 {
			continue
		}
		r := &rules[i]
		switch {
		case seen[i]:
			s.add(prefix+r.name, "appears twice, so readers may disagree on it")
		case !r.accepts(value):
			s.add(prefix+r.name, "must be "+r.want)
		case r.inner != nil && value[0] == '{':
			s.checkObject(prefix+r.name+".", value, r.inner)
		case r.inner != nil:
			for n, element := range slices.Collect(jsonskim.Elements(value)) {
				s.checkObject(fmt.Sprintf("%s%s[%d].", prefix, r.name, n), element, r.inner)
			}
		}
		seen[i] = true
	}
	for i, r := range rules {
		if !seen[i] && !r.optional {
			s.add(prefix+r.name, "is missing")
		}
	}
}
