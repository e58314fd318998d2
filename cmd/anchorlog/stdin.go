package main

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/internal/textfile"
)

// stdinText returns stdin, decoded by its byte-order mark if it has one. A
// signal ends a read that is waiting for input.
func stdinText(cmd *cobra.Command) io.Reader {
	return interruptible(cmd.Context(), textfile.NewReader(cmd.InOrStdin()))
}

// interruptible starts to read stdin, and keeps no more than one buffer ahead of its own reader. It fails once ctx ends.
func interruptible(ctx context.Context, stdin io.Reader) io.Reader {
	// A read of stdin cannot be interrupted, but a read of a pipe can.
	pr, pw := io.Pipe()
	context.AfterFunc(ctx, func() { pw.CloseWithError(errors.New("interrupted")) })
	go func() {
		_, err := io.Copy(pw, stdin)
		pw.CloseWithError(err)
	}()
	return pr
}
