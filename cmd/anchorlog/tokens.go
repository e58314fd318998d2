package main

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/reload"
)

const maxTokensFileSize = 16 << 20

// A tokens file has one line per bearer token: the hex SHA-256 of the token,
// then words that say whose it is. Tokens are random, so a plain hash is enough.
type tokens map[[sha256.Size]byte][]string

// watchTokens returns a function that gives the words of a token's line, and follows edits to the file.
func watchTokens(path string) (func(token string) (words []string, ok bool), error) {
	current, err := reload.OnChange(path, func() (tokens, error) {
		text, err := readText(path, maxTokensFileSize)
		if err != nil {
			return nil, err
		}
		return parseTokens(text)
	})
	if err != nil {
		return nil, fmt.Errorf("tokens %s: %w", path, err)
	}
	return func(token string) ([]string, bool) {
		words, ok := current()[sha256.Sum256([]byte(token))]
		return words, ok && token != ""
	}, nil
}

// readText reads a file that a person may have saved with a byte-order mark.
func readText(path string, limit int64) (string, error) {
	file, err := durable.ReadFile(path, limit)
	if err != nil {
		return "", err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	return string(text), err
}

func parseTokens(text string) (tokens, error) {
	set, n := tokens{}, 0
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)) {
		n++
		words := strings.Fields(line)
		if len(words) == 0 || words[0][0] == '#' {
			continue
		}
		hash, err := hex.DecodeString(words[0])
		if err != nil || len(hash) != sha256.Size {
			return nil, fmt.Errorf("line %d: expected a token's SHA-256 in hex, never the token itself; the token command writes such lines", n)
		}
		set[[sha256.Size]byte(hash)] = words[1:]
	}
	return set, nil
}

// addToken makes a token, prints it to out, and adds its hash and words to a tokens file.
// A token that could not be printed is not added, since nobody would know who holds it.
func addToken(ctx context.Context, out io.Writer, path string, words ...string) error {
	// Replacing a link would leave the file that the log reads as it was.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	unlock, err := durable.Lock(ctx, path+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	text, err := readText(path, maxTokensFileSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := parseTokens(text); err != nil {
		return fmt.Errorf("tokens %s: %w", path, err)
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	token := "alt_" + rand.Text()
	text += fmt.Sprintf("%x %s\n", sha256.Sum256([]byte(token)), display.Text(strings.Join(words, " ")))
	cli.SurviveClosedPipes()
	// The new file is written before the token is printed, and takes its place after.
	err = durable.Write(path, 0o644, func(file io.Writer) error {
		if _, err := io.WriteString(file, text); err != nil {
			return err
		}
		_, err := fmt.Fprintln(out, token)
		return err
	})
	if err != nil {
		return fmt.Errorf("no token was added to %s: %w; run the command again once that is put right", path, err)
	}
	return nil
}
