package oatr

import (
	"bytes"
	"strings"

	"github.com/anchorlog/anchorlog/internal/jsonskim"
	"github.com/anchorlog/anchorlog/internal/secrets"
)

// This file finds the values of a record that are secret because of the values beside them.

// maxLookAheads bounds how many objects inside each other are read twice, which keeps the time linear.
const maxLookAheads = 8

// maxProgramSize is more than the path of any program takes.
const maxProgramSize = 256

// isPairName and isPairValue know the members of {"key":"db.password","value":…} and its like.
func isPairName(member string) bool {
	return strings.EqualFold(member, "key") || strings.EqualFold(member, "name") || strings.EqualFold(member, "ParameterKey")
}

func isPairValue(member string) bool {
	return strings.EqualFold(member, "value") || strings.EqualFold(member, "ParameterValue")
}

// wrapsValue reports whether a member only gives a value's type, as in OpenTelemetry. The value keeps its name.
func wrapsValue(member string) bool {
	switch member {
	case "stringValue", "bytesValue", "intValue", "arrayValue", "values", "string_value", "bytes_value", "int_value", "array_value":
		return true
	}
	return false
}

// siblings holds what some members of an object say of the others.
type siblings struct {
	object      []byte // the record from the object's start on
	lookedAhead bool
	pairName    string
	program     string // the member "command", whose arguments may be in "args"
	// isPasswordField says that the object tells a browser what to type into a field for a password.
	isPasswordField bool
}

// note learns from a member, given the record from its value on.
func (s *siblings) note(member string, value []byte) {
	if (member == "element" || member == "selector") && value[0] == '"' {
		s.isPasswordField = bytes.Contains(bytes.ToLower(value[:jsonskim.StringSize(value)]), []byte("password"))
	}
	isProgram := member == "command"
	if value[0] != '"' || !isProgram && !isPairName(member) {
		return
	}
	text := string(jsonskim.Text(value[:jsonskim.StringSize(value)]))
	if isProgram {
		s.program = text[:min(len(text), maxProgramSize)]
	} else if !secrets.IsName(s.pairName) {
		s.pairName = nameEnd(text)
	}
}

// lookAhead learns from the members that are yet to be copied.
func (r *redactor) lookAhead(s *siblings) {
	if s.lookedAhead || r.lookAheads == maxLookAheads {
		return
	}
	s.lookedAhead = true
	r.lookAheads++
	for member, value := range jsonskim.Members(s.object) {
		s.note(string(jsonskim.Text(member)), value)
	}
}

// nameOfMember returns the name by which the next value is judged, given that of its member and that of its object.
func (r *redactor) nameOfMember(s *siblings, member, outer string) string {
	s.note(member, r.in)
	switch {
	case wrapsValue(member):
		return outer
	case s.isPasswordField && (member == "text" || member == "value"):
		return "password"
	case isPairValue(member):
		if s.pairName == "" {
			r.lookAhead(s)
		}
		return s.pairName
	case member == "args" && r.in[0] == '[':
		if s.program == "" {
			r.lookAhead(s)
		}
		r.program = s.program
	}
	return nameEnd(member)
}

func nameEnd(name string) string {
	name = secrets.WithoutColours(name)
	return name[max(0, len(name)-nameEndSize):]
}

// nameOfPair returns the name in an array such as ["API_KEY","…"], if that is a secret's name and a value.
func nameOfPair(array []byte) string {
	if array[1] != '"' {
		return ""
	}
	name := array[1:][:jsonskim.StringSize(array[1:])]
	rest := array[1+len(name):]
	if !bytes.HasPrefix(rest, []byte(`,"`)) {
		return ""
	}
	value := rest[1:][:jsonskim.StringSize(rest[1:])]
	if rest[1+len(value)] != ']' {
		return ""
	}
	text := nameEnd(textOf(name))
	if !secrets.IsPair(text, textOf(value)) {
		return ""
	}
	return text
}

// secretsInWords takes an array for the words of a command, and returns the secrets in each element, by its number.
// It reads only as far as the elements are words. program, if not empty, stands before them.
func secretsInWords(program string, array []byte) map[int][]secrets.Span {
	if !startsWithWord(array[1:]) {
		return nil
	}
	return secrets.InWords(program, func(yield func(string) bool) {
		for rest := array[1:]; startsWithWord(rest); rest = rest[1:] {
			size, word := firstWord(rest)
			rest = rest[size:]
			if !yield(word) || rest[0] != ',' {
				return
			}
		}
	})
}

// startsWithWord reports whether JSON starts with a string, a number, or OpenTelemetry's form of a string.
func startsWithWord(json []byte) bool {
	return json[0] == '"' || '0' <= json[0] && json[0] <= '9' || isWrappedString(json)
}

const stringWrapper = `{"stringValue":`

func isWrappedString(json []byte) bool {
	if len(json) <= len(stringWrapper) || string(json[:len(stringWrapper)]) != stringWrapper {
		return false
	}
	rest := json[len(stringWrapper):]
	size := jsonskim.StringSize(rest)
	return size > 0 && rest[size] == '}'
}

// firstWord returns the size of the element that JSON starts with, and its text. A number's is empty.
func firstWord(json []byte) (size int, text string) {
	raw := json[:jsonskim.ValueSize(json)]
	size = len(raw)
	if raw[0] == '{' {
		raw = raw[len(stringWrapper) : size-1]
	}
	return size, string(jsonskim.Text(raw))
}
