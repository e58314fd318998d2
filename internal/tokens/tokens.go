// Package tokens keeps the file of bearer tokens that a log or a call store accepts.
//
// The file has one line for each token: its SHA-256 in hex, and then words that say whose it is.
//
//	# Delete a line to revoke its token.
//	9f2c…41d7 build farm
//	03be…c2a0 party did:web:seller.example payloads
//
// Tokens are random, so a plain hash is enough to keep them secret. What the words mean is up to the server.
package tokens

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
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/reload"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

const maxFileSize = 16 << 20

// A table has the words of each line of a tokens file, by the hash on that line.
type table map[[sha256.Size]byte][]string

// A Finder returns the words on a token's line, or reports false if the token has none.
type Finder func(token string) (words []string, ok bool)

// Label returns the words on a token's line as one text that is safe to print.
// It leaves out the token itself, which somebody may have noted beside its hash.
func (find Finder) Label(token string) string {
	words, _ := find(token)
	holdsToken := func(word string) bool { return strings.Contains(word, token) }
	return display.Text(strings.Join(slices.DeleteFunc(slices.Clone(words), holdsToken), " "))
}

// Watch reads a tokens file. The Finder that it returns follows edits to the file.
func Watch(path string) (Finder, error) {
	current, err := reload.OnChange(path, func() (table, error) {
		text, err := read(path)
		if err != nil {
			return nil, err
		}
		return parse(text)
	})
	if err != nil {
		return nil, fmt.Errorf("tokens %s: %w", path, err)
	}
	return func(token string) ([]string, bool) {
		words, ok := current()[sha256.Sum256([]byte(token))]
		// The hash of no bytes, which an unset shell variable gives, must not let in requests without a token.
		return words, ok && token != ""
	}, nil
}

func read(path string) (string, error) {
	file, err := durable.ReadFile(path, maxFileSize)
	if err != nil {
		return "", err
	}
	text, err := textfile.Decode(file)
	return string(text), err
}

// parse never quotes a line in an error, as it may hold a token by mistake.
func parse(text string) (table, error) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	parsed := table{}
	number := 0
	for line := range strings.Lines(text) {
		number++
		words := strings.Fields(line)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		hash, err := hex.DecodeString(words[0])
		if err != nil || len(hash) != sha256.Size {
			return nil, fmt.Errorf("line %d: expected a token's SHA-256 in hex, never the token itself; "+
				"the token command writes such lines", number)
		}
		parsed[[sha256.Size]byte(hash)] = words[1:]
	}
	return parsed, nil
}

// Add makes a token, prints it to out, and adds its hash and words to a tokens file, which it creates if need be.
// A token that could not be printed is not added, since nobody would know who holds it.
func Add(ctx context.Context, out io.Writer, path string, words ...string) error {
	// Replacing a link would leave the file that the server reads as it was.
	target, err := filepath.EvalSymlinks(path)
	if err == nil {
		path = target
	}
	unlock, err := durable.Lock(ctx, path+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	text, err := read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := parse(text); err != nil {
		return fmt.Errorf("tokens %s: %w", path, err)
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	token := "alt_" + rand.Text()
	text += fmt.Sprintf("%x %s\n", sha256.Sum256([]byte(token)), display.Text(strings.Join(words, " ")))

	// The new file is written before the token is printed, and takes the old one's place after.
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
