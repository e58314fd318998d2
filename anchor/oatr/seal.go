package oatr

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/jsonskim"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

// MaxSealSize is the size of the largest seal, in bytes.
const MaxSealSize = 64 << 10

const (
	// A seal's seq is below seqLimit, so that JavaScript's numbers hold it exactly.
	seqLimit = 1 << 53
	// Only the first maxKeyFileSize bytes of a key's file are read.
	maxKeyFileSize = 1024
)

// A Key is a home's redaction key, from which its seals' key is derived.
type Key [32]byte

// A Seal is a home's word on how long its chain is and how it ends.
// That of an empty chain has a Head of zeros.
type Seal struct {
	// Seq is the number of records, and Head is the SHA-256 of the last.
	Seq  uint64
	Head anchor.Hash

	mac anchor.Hash // covers Seq and Head, so that only the key's holder can change them
}

// NewSeal seals a chain of seq records whose last has the hash head.
func NewSeal(key *Key, seq uint64, head anchor.Hash) Seal {
	message := fmt.Appendf(nil, "%d:%x", seq, head[:])
	return Seal{Seq: seq, Head: head, mac: anchor.Hash(mac(chainKey(key), message))}
}

// chainKey derives the key of a home's seals.
func chainKey(key *Key) []byte { return mac(key[:], []byte("signat-chain-head-v1")) }

// mac returns the HMAC-SHA256 of a message.
func mac(key, message []byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write(message)
	return h.Sum(nil)
}

// Verify checks that key made the seal, or returns the Fault chain-head-forged.
func (s Seal) Verify(key *Key) error {
	want := NewSeal(key, s.Seq, s.Head)
	if !hmac.Equal(s.mac[:], want.mac[:]) {
		return fault("chain-head-forged", 0,
			"the HMAC in %s was not made with this %s: the seal was edited, or the key replaced; restore both from a backup",
			SealFile, KeyFile)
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
	doc, err := textfile.Decode(file)
	if err == nil {
		err = json.Unmarshal(doc, new(struct{}))
	}
	if err != nil {
		return bad("it is not one whole JSON object")
	}
	var seq *uint64 // stays nil for a null
	err = json.Unmarshal(jsonskim.Field(doc, "seq"), &seq)
	if err != nil || seq == nil || *seq >= seqLimit {
		return bad(`"seq" is not a number of records`)
	}
	head, ok := parseHash(jsonskim.Text(jsonskim.Field(doc, "headHash")))
	if !ok {
		return bad(`"headHash" is not 64 hex digits`)
	}
	sum, ok := parseHash(jsonskim.Text(jsonskim.Field(doc, "hmac")))
	if !ok {
		return bad(`"hmac" is not 64 hex digits`)
	}
	return Seal{Seq: *seq, Head: head, mac: sum}, nil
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
	file, err := readStart(filepath.Join(home, KeyFile), maxKeyFileSize)
	if err != nil {
		return nil, err
	}
	if len(file) == len(Key{}) {
		return (*Key)(file), nil
	}
	digits, err := textfile.Decode(file)
	key, ok := parseHash(bytes.TrimSpace(digits))
	if err != nil || !ok {
		return nil, fault("key-unparseable", 0, "%s is neither 32 bytes nor 64 hex digits; restore it from a backup", KeyFile)
	}
	return new(Key(key)), nil
}

// MissingSeal is the fault of an initialised home without a seal, with or without lines in its chain.
func MissingSeal(hasLines bool) *Fault {
	if hasLines {
		return fault("chain-head-missing", 0, "there are records but no %s; restore it from a backup", SealFile)
	}
	return fault("chain-head-missing-on-initialized-home", 0,
		"the chain and its seal are gone from a home that was in use; "+
			"restore them from a backup, or start again in a new folder")
}

// Mismatch is the fault of a chain with that many records that does not end as the seal says.
func (s Seal) Mismatch(records uint64) *Fault {
	why := fmt.Sprintf("record %d is not the one that was sealed", s.Seq)
	if records != s.Seq {
		why = fmt.Sprintf("the seal counts %d records and the chain has %d", s.Seq, records)
	}
	return fault("chain-head-mismatch", 0, "%s; restore %s and %s from one backup", why, ChainFile, SealFile)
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
