package main

import "encoding/json"

// maxDepth is a little under the 10,000 levels that encoding/json reads, since a record puts a few more around a tool's input.
const maxDepth = 9990

// quoteDeepValues turns each array or object that lies deeper than maxDepth into
// a string of its text. Otherwise nesting would keep an action off the record.
func quoteDeepValues(input []byte) []byte {
	var out []byte
	copied, start, depth, inString := 0, 0, 0, false
	for i := 0; i < len(input); i++ {
		c := input[i]
		switch {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '[' || c == '{':
			if depth == maxDepth {
				start = i
			}
			depth++
		case c == ']' || c == '}':
			depth--
			if depth == maxDepth {
				quoted, _ := json.Marshal(string(input[start : i+1])) // a string always encodes
				out = append(append(out, input[copied:start]...), quoted...)
				copied = i + 1
			}
		}
	}
	if out == nil {
		return input
	}
	return append(out, input[copied:]...)
}
