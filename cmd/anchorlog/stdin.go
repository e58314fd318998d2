package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// stdinText returns stdin, decoded by its byte-order mark if it has one. A
// signal ends a read that is waiting for input.
func stdinText(cmd *cobra.Command) io.Reader {
	pr, pw := io.Pipe()
	context.AfterFunc(cmd.Context(), func() { pw.CloseWithError(errors.New("interrupted")) })
	go func() {
		_, err := io.Copy(pw, transform.NewReader(cmd.InOrStdin(), unicode.BOMOverride(transform.Nop)))
		pw.CloseWithError(err)
	}()
	return pr
}

// scanLines reads lines of up to limit bytes, their ends included.
func scanLines(in io.Reader, limit int) *bufio.Scanner {
	s := bufio.NewScanner(in)
	s.Buffer(nil, limit)
	searched := 0 // or a long line would be searched again after every read
	s.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	})
	return s
}
