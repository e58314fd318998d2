// Package gzfile reads gzip from people who may be careless or hostile. It bounds how far the data may inflate, and its errors
// say whether the data is damaged, truncated or endless.
package gzfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
)

// Every error that is the data's fault wraps one of these. An error of the underlying reader is passed on as it is.
var (
	ErrDamaged   = errors.New("the gzip data is damaged")
	ErrTruncated = errors.New("the gzip data is truncated")
	ErrEndless   = errors.New("the gzip data inflates endlessly")
)

const (
	// Logs shrink to about a twentieth, and one that repeats a single line to about a 350th. A run of one byte shrinks to
	// a thousandth, which is the most that gzip can do.
	maxRatio = 500
	// allowance is how much may come out whatever the ratio.
	allowance = 64 << 20
)

// MagicSize is the number of bytes that [HasMagic] looks at.
const MagicSize = 2

// HasMagic reports whether data that starts with these bytes is gzip. No text in UTF-8 starts that way.
func HasMagic(start []byte) bool { return bytes.HasPrefix(start, []byte{0x1f, 0x8b}) }

// NewReader returns what r holds: inflated if it is gzip, and otherwise as it is. Errors start with name.
// The checksum comes last, so what was read counts only once Read has returned [io.EOF].
func NewReader(r io.Reader, name string) io.Reader {
	input := &countingReader{r: r}
	return &reader{name: name, input: input, buffered: bufio.NewReaderSize(input, 32<<10)}
}

type reader struct {
	name     string
	input    *countingReader
	buffered *bufio.Reader
	text     io.Reader // nil until the first Read
	inflated int64
	err      error
}

func (r *reader) Read(p []byte) (int, error) {
	if r.err == nil && r.text == nil {
		r.err = r.explain(r.start())
	}
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.text.Read(p)
	r.inflated += int64(n)
	r.err = r.explain(err)
	if r.err == nil && r.inflated > allowance+maxRatio*r.input.count {
		r.err = fmt.Errorf("%s: %w: %d bytes have become %d, far more than any log. If you trust it, unpack it with gunzip first",
			r.name, ErrEndless, r.input.count, r.inflated)
	}
	return n, r.err
}

func (r *reader) start() error {
	start, err := r.buffered.Peek(MagicSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if !HasMagic(start) {
		r.text = r.buffered
		return nil
	}
	r.text, err = gzip.NewReader(r.buffered)
	return err
}

func (r *reader) explain(err error) error {
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return err
	case r.input.err != nil:
		return r.input.err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s: %w: it ends early, after %d bytes. Get a whole copy", r.name, ErrTruncated, r.input.count)
	}
	return fmt.Errorf("%s: %w (%w). Get an undamaged copy", r.name, ErrDamaged, err)
}

// IsBad reports whether an error is the fault of the gzip data, and not of the disk or the network.
func IsBad(err error) bool {
	return errors.Is(err, ErrDamaged) || errors.Is(err, ErrTruncated) || errors.Is(err, ErrEndless)
}

type countingReader struct {
	r     io.Reader
	count int64
	err   error // the first that was not io.EOF
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.count += int64(n)
	if err != nil && !errors.Is(err, io.EOF) && c.err == nil {
		c.err = err
	}
	return n, err
}
