package callproxy

import (
	"bytes"
	"encoding/json"
	"strings"
)

// editJSON returns a JSON value in which edit has replaced what is at a path, such as "result.configs.*.url". A * stands for each
// element of an array. If edit returns nil, the member or element goes. A value in which nothing changes keeps its very bytes.
func editJSON(value []byte, path string, edit func([]byte) []byte) []byte {
	if path == "" {
		return edit(value)
	}
	step, rest, _ := strings.Cut(path, ".")
	if step == "*" {
		return editElements(value, rest, edit)
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(value, &members) != nil || members[step] == nil {
		return value
	}
	edited := editJSON(members[step], rest, edit)
	if bytes.Equal(edited, members[step]) {
		return value
	}
	members[step] = edited
	if edited == nil {
		delete(members, step)
	}
	return mustEncode(members)
}

func editElements(array []byte, path string, edit func([]byte) []byte) []byte {
	var elements []json.RawMessage
	if json.Unmarshal(array, &elements) != nil {
		return array
	}
	kept := []json.RawMessage{}
	hasChanged := false
	for _, element := range elements {
		edited := editJSON(element, path, edit)
		hasChanged = hasChanged || !bytes.Equal(edited, element)
		if edited != nil {
			kept = append(kept, edited)
		}
	}
	if !hasChanged {
		return array
	}
	return mustEncode(kept)
}

// editText makes an edit of strings, which leaves other values alone.
func editText(edit func(string) string) func([]byte) []byte {
	return func(value []byte) []byte {
		var text string
		if json.Unmarshal(value, &text) != nil {
			return value
		}
		if edited := edit(text); edited != text {
			return mustEncode(edited)
		}
		return value
	}
}

// mustEncode is for strings, and for JSON that has just been parsed.
func mustEncode(value any) []byte {
	encoded, _ := json.Marshal(value)
	return encoded
}
