package main

import (
	"context"
	"io"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/textfile"
	"github.com/anchorlog/anchorlog/internal/tokens"
)

// watchTokens reads the file of a --tokens flag, and follows edits to it.
func watchTokens(path string) (tokens.Finder, error) { return tokens.Watch(path) }

// addToken is what the token commands do: it prints a new token to out, and adds it to a tokens file.
func addToken(ctx context.Context, out io.Writer, path string, words ...string) error {
	// If out is a closed pipe, the command has to live to say that no token was added.
	cli.SurviveClosedPipes()
	return tokens.Add(ctx, out, path, words...)
}

// readText reads a file that a person may have saved with a byte-order mark.
func readText(path string, limit int64) (string, error) {
	file, err := durable.ReadFile(path, limit)
	if err != nil {
		return "", err
	}
	text, err := textfile.Decode(file)
	return string(text), err
}
