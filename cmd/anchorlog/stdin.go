package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/internal/textfile"
)

// stdinText returns stdin, decoded by its byte-order mark if it has one. A
// signal ends a read that is waiting for input.
func stdinText(cmd *cobra.Command) io.Reader {
	return interruptible(cmd, textfile.NewReader(cmd.InOrStdin()))
}

// interruptible starts to read stdin, and keeps no more than one buffer ahead of its own reader.
func interruptible(cmd *cobra.Command, stdin io.Reader) io.Reader {
	// A read of stdin cannot be interrupted, but a read of a pipe can.
	pr, pw := io.Pipe()
	context.AfterFunc(cmd.Context(), func() { pw.CloseWithError(errors.New("interrupted")) })
	go func() {
		_, err := io.Copy(pw, stdin)
		pw.CloseWithError(err)
	}()
	return pr
}

// scanLines reads lines of up to limit bytes, their ends included.
func scanLines(in io.Reader, limit int) *bufio.Scanner {
	s := bufio.NewScanner(in)
	s.Buffer(nil, limit)
	// bufio.ScanLines alone would search a long line from its start again after every read.
	searched := 0 // how much of the present line is known to hold no newline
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
