package main

import (
	"context"
	"io"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/tokens"
)

// addToken is what the token commands do: it prints a new token to out, and adds it to a tokens file.
func addToken(ctx context.Context, out io.Writer, path string, words ...string) error {
	// If out is a closed pipe, the command has to live to say that no token was added.
	cli.SurviveClosedPipes()
	return tokens.Add(ctx, out, path, words...)
}
