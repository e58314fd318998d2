package lines

import (
	"slices"
	"strings"
)

const (
	base64Alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="
	// Every line of a key's body but the last has at least this many characters.
	bodyLineSize = 64
)

// A keyTracker follows a PEM private key over its lines. Redaction sees one record at a time, and in a key's body it
// sees nothing to go by. The tracker is strict, so that a line which only mentions a key hides nothing after it.
type keyTracker struct {
	begun  bool // the lines so far have begun a key, and not ended it
	inBody bool // the last of them was a full line of its body
}

// isBody takes the next line, trimmed and without colours, and reports whether it is of a key's body.
func (k *keyTracker) isBody(line string) bool {
	isBase64 := k.begun && strings.Trim(line, base64Alphabet) == ""
	if isBase64 && len(line) >= bodyLineSize {
		k.inBody = true
		return true
	}
	isLast := isBase64 && k.inBody
	name, _, _ := strings.Cut(line, ": ")
	isHeader := k.begun && slices.Contains([]string{"Proc-Type", "DEK-Info", "Version", "Comment"}, name)
	begins := strings.Contains(line, "-----BEGIN ") && strings.Contains(line, "PRIVATE KEY")
	*k = keyTracker{begun: begins || isHeader}
	return isLast
}
