package pack

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/anchor"
)

// maxReceiptLine leaves room for the escapes of JSON.
const maxReceiptLine = 2 * anchor.MaxReceiptSize

// A ReceiptReader reads the receipts of one install in one log, without holding them all.
//
// It keeps two kinds of failure apart. A line that is no receipt is what the pack's maker wrote,
// and shows in [ReceiptLine.Decode]. A file that cannot be read accuses nobody, and shows in Err or Drain.
type ReceiptReader struct {
	// Name is that of the file in the pack.
	Name string

	packPath string
	file     io.ReadCloser
	lines    *bufio.Scanner
	number   int  // of the last line that was read
	ended    bool // the scanner has stopped
}

// A ReceiptLine is a line that should hold a receipt.
type ReceiptLine struct {
	// Number counts from 1.
	Number int

	text []byte
	// decoded says that text is the receipt already, and not the line.
	decoded bool
	tooLong bool
}

// OpenReceipts opens the receipts of one install in one log. If there are none, the error wraps fs.ErrNotExist.
func (p *Pack) OpenReceipts(id anchor.ID, origin string) (*ReceiptReader, error) {
	return p.openReceipts(anchorsFile(id, origin, ReceiptsSuffix))
}

func (p *Pack) openReceipts(name string) (*ReceiptReader, error) {
	file, _, err := p.open(name)
	if err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, maxReceiptLine)
	return &ReceiptReader{Name: name, packPath: p.path, file: file, lines: lines}, nil
}

// Next returns the next line that is not blank, or false if there is none. A line that is too long is the last.
func (r *ReceiptReader) Next() (ReceiptLine, bool) {
	if r.ended {
		return ReceiptLine{}, false
	}
	for r.lines.Scan() {
		r.number++
		text := bytes.TrimSpace(r.lines.Bytes())
		if len(text) == 0 {
			continue
		}
		// The line has to be copied out of the scanner, and decoding it does that too.
		receipt, isPlain := decodePlain(text)
		if isPlain {
			return ReceiptLine{Number: r.number, text: receipt, decoded: true}, true
		}
		return ReceiptLine{Number: r.number, text: bytes.Clone(text)}, true
	}
	r.ended = true
	if errors.Is(r.lines.Err(), bufio.ErrTooLong) {
		return ReceiptLine{Number: r.number + 1, tooLong: true}, true
	}
	return ReceiptLine{}, false
}

// Err returns why the file could not be read as far as Next went, or nil.
func (r *ReceiptReader) Err() error {
	err := r.lines.Err()
	if errors.Is(err, bufio.ErrTooLong) {
		return nil
	}
	return r.describe(err)
}

// Drain reads the file to its end, where a zip's checksum shows whether it was damaged on the way.
func (r *ReceiptReader) Drain() error {
	_, err := io.Copy(io.Discard, r.file)
	return r.describe(err)
}

func (r *ReceiptReader) describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("reading %s: %s: %w; get the pack again", r.packPath, r.Name, err)
}

// Close releases the file.
func (r *ReceiptReader) Close() { _ = r.file.Close() }

// Size returns the number of bytes that the line takes in memory.
func (l ReceiptLine) Size() int { return len(l.text) }

// Decode returns the receipt's bytes, unparsed. It may be called on any goroutine.
func (l ReceiptLine) Decode() ([]byte, error) {
	if l.tooLong {
		return nil, bufio.ErrTooLong
	}
	if l.decoded {
		return l.text, nil
	}
	return decodeString(l.text)
}

// decodeString returns what a JSON string holds.
func decodeString(text []byte) ([]byte, error) {
	plain, isPlain := decodePlain(text)
	if isPlain {
		return plain, nil
	}
	var decoded string
	if err := json.Unmarshal(text, &decoded); err != nil {
		return nil, err
	}
	return []byte(decoded), nil
}

// decodePlain decodes a JSON string whose only escapes are \n, as a receipt's are. It reports false for any other text.
// Package json would take a quarter of the time that the receipt's signature does.
func decodePlain(text []byte) ([]byte, bool) {
	inner, opens := bytes.CutPrefix(text, []byte(`"`))
	inner, closes := bytes.CutSuffix(inner, []byte(`"`))
	if !opens || !closes || bytes.IndexByte(inner, '"') >= 0 || !utf8.Valid(inner) {
		return nil, false
	}
	for _, b := range inner {
		if b < ' ' {
			return nil, false
		}
	}
	decoded := make([]byte, 0, len(inner))
	for {
		before, after, isEscape := bytes.Cut(inner, []byte(`\`))
		decoded = append(decoded, before...)
		if !isEscape {
			return decoded, true
		}
		if len(after) == 0 || after[0] != 'n' {
			return nil, false
		}
		decoded = append(decoded, '\n')
		inner = after[1:]
	}
}

// A ReceiptWriter adds receipts to a pack, oldest first.
type ReceiptWriter struct{ lines *json.Encoder }

// Add writes the next receipt.
func (w ReceiptWriter) Add(receipt *anchor.Receipt) error {
	return w.lines.Encode(string(receipt.Bytes()))
}
