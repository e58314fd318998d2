package recorder

import (
	"encoding/json"

	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// maxDepth is a little under the 10,000 levels that encoding/json reads,
// since a record puts a few more around a tool's input.
const maxDepth = 9990

// QuoteDeepValues turns each array or object that lies too deep for encoding/json into
// a string of its text. Otherwise nesting would keep an action off the record.
// Input has to pass through it before anything parses it.
func QuoteDeepValues(input []byte) []byte {
	var out []byte
	copied := 0    // how much of the input out stands for
	deepStart := 0 // where the value that is too deep starts
	depth := 0
	for offset, bracket := range jsonskim.Brackets(input) {
		if bracket == '[' || bracket == '{' {
			if depth == maxDepth {
				deepStart = offset
			}
			depth++
			continue
		}
		depth--
		if depth == maxDepth {
			quoted, _ := json.Marshal(string(input[deepStart : offset+1])) // a string always encodes
			out = append(out, input[copied:deepStart]...)
			out = append(out, quoted...)
			copied = offset + 1
		}
	}
	if out == nil {
		return input
	}
	return append(out, input[copied:]...)
}
