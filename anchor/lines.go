package anchor

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/anchorlog/anchorlog/internal/textfile"
)

// lines reads a line-based format from top to bottom. Once something is wrong,
// the methods take no more lines and the first error is kept, so a parser reads
// like its format and checks for an error only at the end.
type lines struct {
	format string // names the format in errors
	all    []byte // the whole input
	rest   []byte // the lines that have not been taken yet
	line   int    // the number of the last line taken
	err    error
}

// readLines starts on data, after refusing what no such format can be.
func readLines(format string, data []byte, maxSize int) *lines {
	l := &lines{format: format, all: data, rest: data}
	switch {
	case len(data) > maxSize:
		l.err = fmt.Errorf("%s: larger than %d bytes", format, maxSize)
	case len(data) == 0:
		l.err = fmt.Errorf("%s: empty", format)
	case bytes.HasPrefix(data, []byte(textfile.Mark)):
		l.altered("starts with a byte-order mark")
	case bytes.HasPrefix(data, []byte("\xff\xfe")), bytes.HasPrefix(data, []byte("\xfe\xff")):
		l.altered("is UTF-16")
	case bytes.IndexByte(data, '\r') >= 0:
		l.altered("has CR or CRLF line ends")
	case data[len(data)-1] != '\n':
		l.altered("lacks its final newline")
	case bytes.HasSuffix(data, []byte("\n\n")):
		l.altered("ends with an empty line")
	}
	return l
}

// altered refuses input that an editor or a transfer seems to have changed.
func (l *lines) altered(how string) {
	l.err = fmt.Errorf("%s: %s; signed bytes must be copied unchanged, so get the original again", l.format, how)
}

// fail records what is wrong with the last line taken, unless there is an error already.
func (l *lines) fail(format string, args ...any) {
	if l.err != nil {
		return
	}
	l.err = fmt.Errorf("%s line %d: %s", l.format, l.line, fmt.Sprintf(format, args...))
	// White space at the end of a line is no error in itself, since an origin may end in a space.
	if bytes.Contains(l.all, []byte(" \n")) || bytes.Contains(l.all, []byte("\t\n")) {
		l.err = fmt.Errorf("%w; a line ends in white space, as copying from a terminal leaves, "+
			"so get the original file", l.err)
	}
}

// optional takes the next line if it starts with prefix, and returns the remainder.
func (l *lines) optional(prefix string) ([]byte, bool) {
	line, rest, whole := bytes.Cut(l.rest, []byte("\n"))
	value, ok := bytes.CutPrefix(line, []byte(prefix))
	if l.err != nil || !whole || !ok {
		return nil, false
	}
	l.rest = rest
	l.line++
	return value, true
}

// required is like optional, but fails if the line is missing. what describes the line in that error.
func (l *lines) required(prefix, what string) []byte {
	value, ok := l.optional(prefix)
	if !ok {
		l.line++
		l.fail("expected %s", what)
	}
	return value
}

// exactly takes a line that must equal text.
func (l *lines) exactly(text, what string) {
	if len(l.required(text, what)) != 0 {
		l.fail("expected %s", what)
	}
}

// atEmptyLine also reports true at the end and after an error, so that a loop over lines stops.
func (l *lines) atEmptyLine() bool {
	return l.err != nil || len(l.rest) == 0 || l.rest[0] == '\n'
}

func (l *lines) number(value []byte) uint64 {
	n, err := strconv.ParseUint(string(value), 10, 63)
	if err != nil {
		l.fail("expected a decimal number")
	}
	return n
}

func (l *lines) base64(value []byte) []byte {
	b, err := base64.StdEncoding.AppendDecode(nil, value)
	if err != nil {
		l.fail("expected base64")
	}
	return b
}

func (l *lines) hash(value []byte) Hash {
	var buf [48]byte
	b, err := base64.StdEncoding.AppendDecode(buf[:0], value)
	if err != nil || len(b) != len(Hash{}) {
		l.fail("expected a SHA-256 hash in base64")
		return Hash{}
	}
	return Hash(b)
}

func (l *lines) hex32(value []byte) [32]byte {
	var h [32]byte
	decoded, err := hex.AppendDecode(h[:0], value)
	if err != nil || len(decoded) != len(h) {
		l.fail("expected 64 hex digits")
	}
	return h
}

// canonical ends a parse. Decoders accept several spellings of one value, so
// the value is encoded again and compared.
func (l *lines) canonical(encode func() []byte) error {
	if l.err != nil {
		return l.err
	}
	return l.equals(encode())
}

// equals is canonical for a caller that has encoded the value already. The parsers that run
// for each receipt of a pack do that in a buffer on their stack, and so leave less garbage.
func (l *lines) equals(encoded []byte) error {
	if l.err != nil {
		return l.err
	}
	if bytes.Equal(encoded, l.all) {
		return nil
	}
	same := 0
	for same < min(len(encoded), len(l.all)) && encoded[same] == l.all[same] {
		same++
	}
	l.line = 1 + bytes.Count(l.all[:same], []byte("\n"))
	l.fail("not in the one allowed encoding")
	return l.err
}

func appendBase64Line(b []byte, prefix string, value []byte) []byte {
	b = append(b, prefix...)
	b = base64.StdEncoding.AppendEncode(b, value)
	return append(b, '\n')
}

func appendNumberLine(b []byte, prefix string, n uint64) []byte {
	b = append(b, prefix...)
	b = strconv.AppendUint(b, n, 10)
	return append(b, '\n')
}

func appendHexLine(b []byte, prefix string, value []byte) []byte {
	b = append(b, prefix...)
	b = hex.AppendEncode(b, value)
	return append(b, '\n')
}
