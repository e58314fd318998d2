package a2a

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/anchor/durable"
)

// MaxPayloadSize is the size of the largest payload that is kept, in bytes.
const MaxPayloadSize = 16 << 20

// HashPayload returns a payload's hash and the bytes that it is the SHA-256 of:
// the RFC 8785 form of JSON, or else the payload itself. JSON is taken as bytes if
// that form would lose something (a duplicate key, a number's digits) or if it is
// larger than MaxPayloadSize.
func HashPayload(payload []byte) (hash string, hashed []byte) {
	if len(payload) <= MaxPayloadSize && utf8.Valid(payload) {
		canonical, err := canonicalize(payload)
		if err == nil {
			payload = canonical
		}
	}
	return hashBytes(payload), payload
}

func hashBytes(b []byte) string {
	sum := sha256.Sum256(b)
	return hex.EncodeToString(sum[:])
}

// ErrWrongPayload means that bytes do not have the hash under which they were kept or sent.
var ErrWrongPayload = errors.New("the content does not have that hash")

// Payloads is a folder of payloads, pacts and attestations. The one with the hash
// 9f2c… is in 9f/9f2c…, and its modification time is that of its latest use.
type Payloads string

// HomePayloads returns the folder in which a [Recorder] keeps payloads.
func HomePayloads(home string) Payloads { return Payloads(filepath.Join(home, "payloads")) }

func (p Payloads) path(hash string) (string, error) {
	if err := checkHash(hash); err != nil {
		return "", err
	}
	return filepath.Join(string(p), hash[:2], hash), nil
}

// formWithHash returns the bytes whose SHA-256 is hash: the payload itself, or else its
// RFC 8785 form, since another recorder may have kept JSON as it came.
func formWithHash(hash string, payload []byte) ([]byte, error) {
	if hashBytes(payload) == hash {
		return payload, nil
	}
	canonicalHash, canonical := HashPayload(payload)
	if canonicalHash == hash {
		return canonical, nil
	}
	return nil, fmt.Errorf("payload %s: %w", hash, ErrWrongPayload)
}

// Put keeps a payload, if it has that hash.
func (p Payloads) Put(hash string, payload []byte) error {
	path, err := p.path(hash)
	if err != nil {
		return err
	}
	payload, err = formWithHash(hash, payload)
	if err != nil {
		return err
	}
	if len(payload) > MaxPayloadSize {
		return fmt.Errorf("payload %s is larger than %d MiB, the limit", hash, MaxPayloadSize>>20)
	}
	_, err = p.Get(hash)
	if err == nil {
		// A good copy is there already, so only its use is noted.
		return os.Chtimes(path, time.Time{}, time.Now())
	}
	if err := durable.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return durable.WriteFile(path, payload, 0o600)
}

// Get returns the bytes whose SHA-256 is hash. An error may wrap fs.ErrNotExist or ErrWrongPayload.
func (p Payloads) Get(hash string) ([]byte, error) {
	path, err := p.path(hash)
	if err != nil {
		return nil, err
	}
	payload, err := durable.ReadFile(path, MaxPayloadSize)
	if err != nil {
		return nil, err
	}
	return formWithHash(hash, payload)
}

// Remove removes a payload, if it is there.
func (p Payloads) Remove(hash string) error {
	path, err := p.path(hash)
	if err != nil {
		return err
	}
	return unlessMissing(os.Remove(path))
}

// Walk visits each payload with the time of its latest use. A missing folder is an empty one.
func (p Payloads) Walk(visit func(hash string, used time.Time) error) error {
	// The separator at the end makes WalkDir follow the folder if it is a symbolic link.
	root := string(p) + string(filepath.Separator)
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return unlessMissing(err)
		}
		hash := entry.Name()
		pathOfHash, _ := p.path(hash)
		isPayload := path == pathOfHash && entry.Type().IsRegular()
		if !isPayload {
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return unlessMissing(err)
		}
		return visit(hash, info.ModTime())
	})
}

// unlessMissing returns err, or nil if that only says that a file is not there.
func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
