// Package anchor defines anchorlog's formats and verifies them. Bytes and a
// policy go in and a result comes out: there is no disk and no network here.
//
// An install signs a [Statement] about its chain and sends it to a log. The
// [Receipt] shows that the records existed by a witnessed time. A [Lookup]
// shows which statement is the install's latest, by a [MapProof] under an
// [Epoch]. Each format has one encoding: whatever parses encodes to the same
// bytes.
//
// Parsing authenticates nothing. Trust only what an Open or Verify returned.
//
// Each format has a file that opens with a sample of it: statement.go,
// receipt.go, epoch.go and lookup.go. All four are read and written with the
// helpers in lines.go. The cryptography beneath them is in tree.go (Merkle trees
// and their proofs), map.go (the map of installs) and ed25519.go (signatures).
package anchor

import (
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"strings"

	"golang.org/x/mod/sumdb/tlog"
)

// A Hash is a SHA-256 digest. It prints as base64.
type Hash = tlog.Hash

// An ID names an install. It is the install's Ed25519 public key.
type ID [ed25519.PublicKeySize]byte

// IDOf returns the id of the install that holds key.
func IDOf(key ed25519.PrivateKey) ID {
	return ID(key[ed25519.SeedSize:])
}

// ParseID reads an id as a person types it: 64 hex digits in either case.
func ParseID(s string) (ID, error) {
	b, err := hex.DecodeString(strings.TrimSpace(s))
	if err != nil || len(b) != len(ID{}) {
		return ID{}, errors.New("an install's id is 64 hex digits, as anchorlog init printed it")
	}
	return ID(b), nil
}

// String returns the id in lower-case hex.
func (id ID) String() string { return hex.EncodeToString(id[:]) }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseID(string(text))
	return err
}
