// Package textfile turns a file that a person saved or typed into UTF-8 text.
//
// Editors and shells on Windows start a file with a byte-order mark, and some
// write UTF-16. Policies, rosters, tokens and keys mean the same either way, so
// they are read through this package. Chains and signed bytes never are: their
// hashes cover every byte.
package textfile

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Mark is the byte-order mark in UTF-8. A reader of signed bytes looks for it
// to tell the user that an editor has changed the file.
const Mark = "\ufeff"

// Decode returns a file's text without its byte-order mark. If the mark says
// UTF-16, the text is converted. A file without a mark is returned as it is.
func Decode(file []byte) ([]byte, error) {
	text, _, err := transform.Bytes(decoder(), file)
	return text, err
}

// NewReader is [Decode] for a stream.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, decoder())
}

func decoder() transform.Transformer {
	return unicode.BOMOverride(transform.Nop)
}
