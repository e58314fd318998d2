package statedir

import (
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/remedy"
)

const keyHeader = "anchorlog/install-key/v1"

// ErrDamagedKey means that the key's file is there, and holds no key.
var ErrDamagedKey = errors.New("line 1: not an install's key, or a damaged one")

// A Key is an install's signing key. Its file is one line:
//
//	anchorlog/install-key/v1 <id> <seed in hex> [private]
//
// The id stands beside the seed to show any damage to either.
type Key struct {
	ed25519.PrivateKey
	// Private says that statements leave out the last record's hash. The choice
	// is kept with the key so that it survives the loss of every other file.
	Private bool
}

// ID returns the id of the install that has this key.
func (k Key) ID() anchor.ID { return anchor.IDOf(k.PrivateKey) }

func (k Key) bytes() []byte {
	line := fmt.Appendf(nil, "%s %s %x", keyHeader, k.ID(), k.Seed())
	if k.Private {
		line = append(line, " private"...)
	}
	return append(line, '\n')
}

// parseKey allows any white space and either case, and otherwise only what bytes writes.
func parseKey(text []byte) (Key, bool) {
	words := strings.Fields(string(text))
	if len(words) < 3 {
		return Key{}, false
	}
	seed, err := hex.DecodeString(words[2])
	if err != nil || len(seed) != ed25519.SeedSize {
		return Key{}, false
	}
	key := Key{PrivateKey: ed25519.NewKeyFromSeed(seed), Private: len(words) > 3}
	return key, strings.EqualFold(strings.Join(words, " ")+"\n", string(key.bytes()))
}

// ReadKey reads the key. Its errors never show the file's content.
func (d Dir) ReadKey() (Key, error) {
	text, err := d.readText(KeyFile)
	if err != nil {
		return Key{}, remedy.Errorf(remedy.LostKey, "reading the install's key: %w", err)
	}
	key, ok := parseKey(text)
	if !ok {
		return Key{}, remedy.Errorf(remedy.LostKey, "%s: %w", d.File(KeyFile), ErrDamagedKey)
	}
	return key, nil
}

// CreateKey saves a key, and fails if the folder has one.
func (d Dir) CreateKey(key Key) error { return d.create(KeyFile, key.bytes()) }

// ReplaceKey saves a key over the present one. Call [Dir.Retire] first, or that one is lost.
func (d Dir) ReplaceKey(key Key) error { return d.write(KeyFile, key.bytes()) }
