package oatr

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// MaxSealSize is the size of the largest seal, in bytes.
const MaxSealSize = 64 << 10

// A Key is a home's redaction key, from which its seals' key is derived.
type Key [32]byte

// A Seal is a home's word on how long its chain is and how it ends.
// That of an empty chain has a Head of zeros.
type Seal struct {
	Seq  uint64
	Head anchor.Hash

	mac anchor.Hash
}

// NewSeal seals a chain of seq records whose last has the hash head.
func NewSeal(key *Key, seq uint64, head anchor.Hash) Seal {
	chainKey := mac(key[:], []byte("signat-chain-head-v1"))
	return Seal{seq, head, anchor.Hash(mac(chainKey, fmt.Appendf(nil, "%d:%x", seq, head[:])))}
}

func mac(key, message []byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write(message)
	return h.Sum(nil)
}

// Verify checks that key made the seal, or returns the Fault chain-head-forged.
func (s Seal) Verify(key *Key) error {
	if want := NewSeal(key, s.Seq, s.Head); !hmac.Equal(s.mac[:], want.mac[:]) {
		return fault("chain-head-forged", 0, "the HMAC in %s was not made with this %s: the seal was edited, or the key replaced; restore both from a backup", SealFile, KeyFile)
	}
	return nil
}

// Bytes returns the content of the seal's file.
func (s Seal) Bytes() []byte {
	return fmt.Appendf(nil, `{"seq":%d,"headHash":"%x","hmac":"%x"}`+"\n", s.Seq, s.Head[:], s.mac[:])
}

// ParseSeal parses a seal. Its error is the Fault chain-head-unparseable.
func ParseSeal(file []byte) (Seal, error) {
	bad := func(why string) (Seal, error) {
		return Seal{}, fault("chain-head-unparseable", 0, "%s is not a seal: %s; restore it from a backup", SealFile, why)
	}
	if len(file) > MaxSealSize {
		return bad("it is larger than 64 KiB")
	}
	doc, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if err == nil {
		err = json.Unmarshal(doc, new(struct{}))
	}
	if err != nil {
		return bad("it is not one whole JSON object")
	}
	var s Seal
	var seq *uint64
	if json.Unmarshal(jsonskim.Field(doc, "seq"), &seq) != nil || seq == nil || *seq >= 1<<53 {
		return bad(`"seq" is not a number of records`)
	}
	s.Seq = *seq
	var ok bool
	if s.Head, ok = parseHash(jsonskim.Text(jsonskim.Field(doc, "headHash"))); !ok {
		return bad(`"headHash" is not 64 hex digits`)
	}
	if s.mac, ok = parseHash(jsonskim.Text(jsonskim.Field(doc, "hmac"))); !ok {
		return bad(`"hmac" is not 64 hex digits`)
	}
	return s, nil
}

// ReadSeal reads a home's seal. If there is none, the error wraps fs.ErrNotExist.
func ReadSeal(home string) (Seal, error) {
	file, err := readStart(filepath.Join(home, SealFile), MaxSealSize+1)
	if err != nil {
		return Seal{}, err
	}
	return ParseSeal(file)
}

// ReadKey reads a home's key: 32 bytes, or 64 hex digits. If there is none, the error wraps fs.ErrNotExist.
func ReadKey(home string) (*Key, error) {
	file, err := readStart(filepath.Join(home, KeyFile), 1024)
	if err != nil {
		return nil, err
	}
	if len(file) == len(Key{}) {
		return (*Key)(file), nil
	}
	digits, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if key, ok := parseHash(bytes.TrimSpace(digits)); ok && err == nil {
		return new(Key(key)), nil
	}
	return nil, fault("key-unparseable", 0, "%s is neither 32 bytes nor 64 hex digits; restore it from a backup", KeyFile)
}

// readStart reads at most the first limit bytes of a file.
func readStart(path string, limit int64) ([]byte, error) {
	f, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, limit))
}
