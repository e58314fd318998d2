// Package jsonskim finds its way through JSON without decoding or validating it.
//
// That is what makes reading a chain about as cheap as hashing it, and it lets a
// caller copy values byte for byte. The functions take any bytes, never panic,
// and return parts of their input. What they say about bytes that are not valid
// JSON is a best effort, so a caller that needs validity checks it with json.Valid.
//
// A "raw" name or value is one as it stands in the input, with its quotes and
// escapes. In {"a": "x\n"} the raw name is `"a"` and the raw value is `"x\n"`.
// [Text] gives the content of either.
package jsonskim

import (
	"bytes"
	"encoding/json"
	"iter"
)

// Space holds the characters that JSON allows between its tokens.
const Space = " \t\r\n"

// SkipSpace returns b without the white space at its start.
func SkipSpace(b []byte) []byte {
	for len(b) > 0 && (b[0] == ' ' || b[0] == '\t' || b[0] == '\r' || b[0] == '\n') {
		b = b[1:]
	}
	return b
}

// StringSize returns the size, with both quotes, of the string that b starts with.
// It returns 0 if b does not start with a string, or if that never ends.
func StringSize(b []byte) int {
	if !startsWith(b, '"') {
		return 0
	}
	for i := 1; ; i++ {
		toQuote := bytes.IndexByte(b[i:], '"')
		if toQuote < 0 {
			return 0
		}
		i += toQuote
		// Backslashes escape each other in pairs, so only an odd number of them escapes the quote.
		backslashes := 0
		for b[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i + 1
		}
	}
}

// ValueSize returns the size of the value that b starts with, or 0 if it never ends.
// A number or a word such as true ends only where something follows it.
func ValueSize(b []byte) int {
	depth := 0
	for i := 0; i < len(b); i++ {
		switch b[i] {
		case '"':
			size := StringSize(b[i:])
			if size == 0 || depth == 0 {
				return size
			}
			i += size - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth == 0 {
				return i // the bracket closes the container around a number or a word
			}
			depth--
			if depth == 0 {
				return i + 1
			}
		case ',', ' ', '\t', '\r', '\n':
			if depth == 0 {
				return i
			}
		}
	}
	return 0
}

// Members yields an object's raw names and values in order, as far as it is well formed.
// No value is empty.
func Members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		rest := SkipSpace(object)
		// A brace stands before the first member, and a comma before each of the others.
		for before := byte('{'); startsWith(rest, before); before = ',' {
			rest = SkipSpace(rest[1:])
			name := rest[:StringSize(rest)]
			rest = SkipSpace(rest[len(name):])
			if len(name) == 0 || !startsWith(rest, ':') {
				return
			}
			rest = SkipSpace(rest[1:])
			value := rest[:ValueSize(rest)]
			if len(value) == 0 || !yield(name, value) {
				return
			}
			rest = SkipSpace(rest[len(value):])
		}
	}
}

// Elements yields an array's raw values in order, as far as it is well formed.
// No value is empty.
func Elements(array []byte) iter.Seq[[]byte] {
	return func(yield func(value []byte) bool) {
		rest := SkipSpace(array)
		for before := byte('['); startsWith(rest, before); before = ',' {
			rest = SkipSpace(rest[1:])
			value := rest[:ValueSize(rest)]
			if len(value) == 0 || !yield(value) {
				return
			}
			rest = SkipSpace(rest[len(value):])
		}
	}
}

// Field returns the raw value of an object's first member with that name, or nil.
// Beware that most other readers, encoding/json among them, take the last.
func Field(object []byte, name string) []byte {
	for rawName, value := range Members(object) {
		if string(Text(rawName)) == name {
			return value
		}
	}
	return nil
}

// Text returns the content of a raw string, or nil for any other value.
// It copies the content only if that has escapes.
func Text(value []byte) []byte {
	if len(value) < 2 || value[0] != '"' {
		return nil
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1]
	}
	var s string
	if json.Unmarshal(value, &s) != nil {
		return nil
	}
	return []byte(s)
}

// Brackets yields each of { } [ ] that stands outside a string, with its offset in b.
// They need not match. A string that never ends takes up the rest of b.
func Brackets(b []byte) iter.Seq2[int, byte] {
	return func(yield func(offset int, bracket byte) bool) {
		for i := 0; i < len(b); i++ {
			switch b[i] {
			case '"':
				size := StringSize(b[i:])
				if size == 0 {
					return
				}
				i += size - 1
			case '{', '}', '[', ']':
				if !yield(i, b[i]) {
					return
				}
			}
		}
	}
}

func startsWith(b []byte, c byte) bool { return len(b) > 0 && b[0] == c }
