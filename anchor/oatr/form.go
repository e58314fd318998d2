package oatr

import (
	"bytes"
	"slices"

	"github.com/anchorlog/anchorlog/internal/jsonskim"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

// Editors and transfers change a file in ways that break every hash in it. The checks
// in this file name such a change, so that nobody mistakes it for tampering.

const getOriginal = "a chain is hashed byte for byte, so get the original file again and copy it in binary mode"

// utf16Starts are the first two bytes of a chain in UTF-16: a byte-order mark or a brace, in either byte order.
var utf16Starts = []string{"\xff\xfe", "\xfe\xff", "{\x00", "\x00{"}

// checkEncoding returns the fault, if any, in the encoding or the end of a line that is not empty.
func checkEncoding(line []byte, number uint64) *Fault {
	start := string(line[:min(2, len(line))])
	switch {
	case bytes.HasPrefix(line, []byte(textfile.Mark)):
		return fault("byte-order-mark", number,
			"starts with a byte-order mark, which an editor or PowerShell added; %s", getOriginal)
	case slices.Contains(utf16Starts, start):
		return fault("utf-16", number, "the file was saved as UTF-16; %s", getOriginal)
	case line[len(line)-1] == '\r' || bytes.Contains(line, []byte("}\r{")):
		return fault("crlf-line-ends", number,
			"has CR or CRLF line ends, as Git or a text-mode transfer makes them; %s", getOriginal)
	}
	return nil
}

// checkForm is checkEncoding, and also recognises the first line of a pretty-printed record.
// The line must hold more than white space.
func checkForm(line []byte, number uint64, hasPrev bool) *Fault {
	f := checkEncoding(line, number)
	if f != nil {
		return f
	}
	trimmed := bytes.Trim(line, jsonskim.Space)
	last := trimmed[len(trimmed)-1]
	isLoneBrace := !hasPrev && string(trimmed) == "{"
	firstLineGoesOn := number == 1 && (last == '[' || last == '{' || last == ',')
	if isLoneBrace || firstLineGoesOn {
		return fault("pretty-printed", number,
			"the file was pretty-printed, so a record spans several lines; %s", getOriginal)
	}
	return nil
}
