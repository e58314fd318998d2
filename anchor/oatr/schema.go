package oatr

import (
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
	return []string{"shell", "file_write", "file_read", "package_install", "mcp_tool_list", "mcp_tool_call", "mcp_tool_result", "network", "git"}
}

// Decisions returns the four values of decision.action.
func Decisions() []string { return []string{"allow", "deny", "require_approval", "redact"} }

// A rule is what one field must be. Fields that no rule names are allowed.
type rule struct {
	name     string
	want     string
	ok       func(value []byte) bool
	optional bool
	fields   []rule // of the object, or of each object in the array
}

func kind(name, want string, first byte, fields ...rule) rule {
	return rule{name: name, want: want, ok: func(v []byte) bool { return v[0] == first }, fields: fields}
}

func aString(name string) rule                  { return kind(name, "a string", '"') }
func anObject(name string, fields ...rule) rule { return kind(name, "an object", '{', fields...) }
func anArray(name string, fields ...rule) rule  { return kind(name, "an array", '[', fields...) }

func optional(r rule) rule {
	r.optional = true
	return r
}

func aTime(name string) rule {
	return rule{name: name, want: "an ISO 8601 time with a zone", ok: func(v []byte) bool { _, ok := parseTime(v); return ok }}
}

func oneOf(name string, words []string) rule {
	return rule{name: name, want: "one of " + strings.Join(words, ", "), ok: func(v []byte) bool { return slices.Contains(words, string(jsonskim.Text(v))) }}
}

func hexDigits(name string, n int) rule {
	return rule{name: name, want: fmt.Sprintf("%d hex digits", n), ok: func(v []byte) bool {
		b, err := hex.AppendDecode(nil, jsonskim.Text(v))
		return err == nil && 2*len(b) == n
	}}
}

var (
	commonRules = []rule{
		{name: "v", want: "1", ok: func(v []byte) bool { return string(v) == "1" }},
		hexDigits("prevHash", 64),
		aTime("ts"),
	}
	eventRules = slices.Concat(commonRules, []rule{
		aString("event"),
		{name: "detail", want: "any value", ok: func([]byte) bool { return true }},
	})
	decisionRules = slices.Concat(commonRules, []rule{
		anObject("action", aString("id"), aTime("ts"), aString("source"), aString("sessionId"),
			oneOf("type", ActionTypes()), anObject("payload"), anObject("context")),
		anObject("decision", oneOf("action", Decisions()), aString("reason"), anArray("findings"), optional(anArray("redactions"))),
		optional(anArray("redactionRefs",
			rule{name: "path", want: "an RFC 6901 pointer", ok: func(v []byte) bool { return string(v) == `""` || strings.HasPrefix(string(jsonskim.Text(v)), "/") }},
			hexDigits("hmac", 16))),
	})
)

// checkSchema returns what is wrong with a record. It quotes no value, which could be a secret.
func checkSchema(line []byte) []*Fault {
	var s schemaCheck
	isEvent := jsonskim.Field(line, "event") != nil
	switch isDecision := jsonskim.Field(line, "action") != nil || jsonskim.Field(line, "decision") != nil; {
	case !utf8.Valid(line):
		s.fail("", "the record is not UTF-8")
	case !json.Valid(line) || jsonskim.SkipSpace(line)[0] != '{':
		s.fail("", "the record is not one JSON object")
	case isEvent == isDecision:
		s.object("", line, commonRules)
		s.fail("", `a record has either "action" and "decision", or "event" and "detail"`)
	case isEvent:
		s.object("", line, eventRules)
	default:
		s.object("", line, decisionRules)
	}
	return s
}

type schemaCheck []*Fault

func (s *schemaCheck) fail(path, problem string) {
	if len(*s) < maxFindings {
		*s = append(*s, &Fault{Reason: "schema", Field: path, Detail: strings.TrimSpace(path + " " + problem)})
	}
}

func (s *schemaCheck) object(prefix string, object []byte, rules []rule) {
	seen := make([]bool, len(rules))
	for raw, value := range jsonskim.Members(object) {
		name := jsonskim.Text(raw)
		i := slices.IndexFunc(rules, func(r rule) bool { return r.name == string(name) })
		if i < 0 {
			continue
		}
		switch r := &rules[i]; {
		case seen[i]:
			s.fail(prefix+r.name, "appears twice, so readers may disagree on it")
		case !r.ok(value):
			s.fail(prefix+r.name, "must be "+r.want)
		case r.fields != nil && value[0] == '{':
			s.object(prefix+r.name+".", value, r.fields)
		case r.fields != nil:
			var items []json.RawMessage
			_ = json.Unmarshal(value, &items) // the whole line is valid
			for n, item := range items {
				s.object(fmt.Sprintf("%s%s[%d].", prefix, r.name, n), item, r.fields)
			}
		}
		seen[i] = true
	}
	for i, r := range rules {
		if !seen[i] && !r.optional {
			s.fail(prefix+r.name, "is missing")
		}
	}
}
