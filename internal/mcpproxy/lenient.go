package mcpproxy

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/anchorlog/anchorlog/internal/compose"
	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// This file deals with text that is not JSON in UTF-8, and that some peers read all the same.

// isWide reports whether text is UTF-16 or UTF-32, or a line cut from either. Python's JSON reader guesses those from the first bytes.
func isWide(text []byte) bool {
	hasMark := bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff"))
	firstZero := bytes.IndexByte(text, 0)
	if hasMark || firstZero == 0 || firstZero == 1 {
		return true
	}
	for i := firstZero; firstZero > 0 && i+2 < len(text); i++ {
		if text[i] == 0 && text[i+2] == 0 {
			return true
		}
	}
	return false
}

// quoteNonNumbers makes strings of the values NaN, Infinity and -Infinity, which Python writes and reads.
func quoteNonNumbers(text []byte) []byte {
	if !bytes.Contains(text, []byte("NaN")) && !bytes.Contains(text, []byte("Infinity")) {
		return text
	}
	quoted := make([]byte, 0, len(text))
	for len(text) > 0 {
		size := 1
		word := nonNumberAt(text)
		switch {
		case word != "":
			quoted = append(quoted, `"`+word+`"`...)
			text = text[len(word):]
			continue
		case text[0] == '"':
			size = jsonskim.StringSize(text)
		}
		if size == 0 { // the string never ends
			return append(quoted, text...)
		}
		quoted = append(quoted, text[:size]...)
		text = text[size:]
	}
	return quoted
}

// nonNumberAt returns the word with which text starts, or "". One that stands in the place of a member's name does not count.
func nonNumberAt(text []byte) string {
	for _, word := range [...]string{"NaN", "Infinity", "-Infinity"} {
		rest, isWord := bytes.CutPrefix(text, []byte(word))
		if isWord && !bytes.HasPrefix(jsonskim.SkipSpace(rest), []byte(":")) {
			return word
		}
	}
	return ""
}

// salvage adds the calls that can be made out in the broken value with which text starts.
func (f *frame) salvage(text []byte) {
	value := closeValue(text)
	if value[0] != '[' {
		f.salvageCall(value)
		return
	}
	for element := range jsonskim.Elements(value) {
		if len(f.messages) > maxBatch {
			return
		}
		f.isBatch = f.salvageCall(element) || f.isBatch
	}
}

// salvageCall keeps only values that are whole, since no pointer could find a secret in the others.
func (f *frame) salvageCall(object []byte) (isCall bool) {
	m := message{method: callMethodIn(object), isSalvaged: true}
	envelope := f.pick(object, "id", "params")
	params := compose.Object{}
	for name, value := range objectOf(envelope["params"]) {
		if json.Valid(value) {
			params[name] = value
		}
	}
	m.params = encode(params)
	if json.Valid(envelope["id"]) {
		m.id = envelope["id"]
	}
	if m.method == "" || (m.id == nil && len(params) == 0) {
		return false
	}
	f.messages = append(f.messages, m)
	return true
}

// closeValue ends a value that was cut off, so that its members can be found. A zero byte keeps the parts that were cut from being valid.
func closeValue(text []byte) []byte {
	if jsonskim.ValueSize(text) > 0 {
		return text
	}
	depth := 0
	for _, bracket := range jsonskim.Brackets(text) {
		depth += depthChange(bracket)
	}
	brackets := bytes.Repeat([]byte("}"), max(0, depth))
	closed := slices.Concat(text, []byte("\x00"), brackets)
	if jsonskim.ValueSize(closed) > 0 {
		return closed
	}
	return slices.Concat(text, []byte("\x00\""), brackets)
}

func depthChange(bracket byte) int {
	if bracket == '{' || bracket == '[' {
		return 1
	}
	return -1
}
