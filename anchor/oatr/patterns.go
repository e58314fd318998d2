package oatr

import (
	"bytes"

	"github.com/anchorlog/anchorlog/internal/patterns"
	"github.com/anchorlog/anchorlog/internal/secrets"
)

// ErrPatterns means that a home's file of redaction patterns cannot be used. No record
// is at fault, and none can be written until the file is mended.
var ErrPatterns = patterns.ErrUnusable

// schemaPaths lead to the values that say what a record is. However wide a home's patterns are, they do not apply there.
var schemaPaths = []string{
	"/v", "/prevHash", "/ts", "/salt", "/event", "/redactionRefsOmitted",
	"/action/id", "/action/ts", "/action/source", "/action/sessionId", "/action/type", "/decision/action",
}

// atSchemaValue reports whether the value at hand is out of reach of the home's patterns.
func (r *redactor) atSchemaValue() bool { return r.atOneOf(schemaPaths) || r.inReferences() }

// inContent reports whether the home's patterns apply to the names of the members of the object at hand.
func (r *redactor) inContent() bool {
	switch string(r.path) {
	case "", "/action", "/decision":
		return false
	}
	return !r.inReferences()
}

func (r *redactor) inReferences() bool {
	return bytes.HasPrefix(r.path, []byte("/redactionRefs/")) || bytes.HasPrefix(r.path, []byte("/redactPaths/"))
}

// findMatches returns what the home's patterns mask in text.
func (r *redactor) findMatches(text string) []secrets.Span {
	if text == redacted {
		return nil
	}
	var spans []secrets.Span
	for start, end := range r.patterns.Matches(text) {
		spans = append(spans, secrets.Span{Start: start, End: end})
	}
	return spans
}
