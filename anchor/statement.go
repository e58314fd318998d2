package anchor

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/internal/sigmemo"
)

const (
	// MaxStatementSize is the size of the largest statement, in bytes.
	MaxStatementSize = 4096

	statementPrefix = "anchorlog/install/v1/"
	maxSeq          = 1<<53 - 1
	keyIDSize       = 4
	keyTypeEd25519  = 0x01
)

// ErrBadSignature means that a well-formed statement was not signed by its install.
var ErrBadSignature = errors.New("the statement's signature is not the install's")

// A Statement is an install's signed word on its chain, and a leaf of the log.
// It is a signed note shaped like a checkpoint:
//
//	anchorlog/install/v1/<id>
//	<seq>
//	<root>
//	head <hex>        unless private, or at seq 0
//	log <origin>      in the first statement
//	prev <base64>     in every later one
//	proof <base64>    one line per hash
//	close             optional
//
//	— anchorlog/install/v1/<id> <signature>
type Statement struct {
	ID ID
	// Seq is the number of records, and Root is the root of their [Tree].
	Seq  uint64
	Root Hash
	// Head is the SHA-256 of the last record. It is nil at seq 0 and for a private install.
	Head *Hash
	// Log is the log's origin in an install's first statement, and empty in all others.
	Log string
	// Prev is the [LeafHash] of the statement before, and Proof shows that Root extends its root.
	Prev  Hash
	Proof []Hash
	// Close ends the series.
	Close bool

	signature [ed25519.SignatureSize]byte
}

// IsStatement reports whether leaf claims to be a statement.
func IsStatement(leaf []byte) bool { return bytes.HasPrefix(leaf, []byte(statementPrefix)) }

// Sign sets s.ID from key, signs s and returns the leaf.
func (s *Statement) Sign(key ed25519.PrivateKey) ([]byte, error) {
	s.ID = IDOf(key)
	if err := s.validate(); err != nil {
		return nil, err
	}
	copy(s.signature[:], ed25519.Sign(key, s.appendText(nil)))
	leaf := s.Bytes()
	if len(leaf) > MaxStatementSize {
		return nil, errors.New("statement: larger than 4096 bytes")
	}
	return leaf, nil
}

// OpenStatement parses a statement and checks that its install signed it.
func OpenStatement(leaf []byte) (*Statement, error) { return OpenStatementOnce(leaf, nil) }

// OpenStatementOnce is OpenStatement for anchorlog's own packages. It does not check a signature again that memo, unless nil, has seen.
func OpenStatementOnce(leaf []byte, memo *sigmemo.Memo) (*Statement, error) {
	s, err := ParseStatement(leaf)
	if err != nil {
		return nil, err
	}
	text := leaf[:bytes.Index(leaf, []byte("\n\n"))+1]
	check := func() bool { return verifyStrict(s.ID, text, s.signature[:]) }
	// The install's key is on the text's first line. No vkey is spelled like the prefix.
	if !memo.Verify(statementPrefix, text, s.signature[:], check) {
		return nil, ErrBadSignature
	}
	return s, nil
}

// ParseStatement parses a statement without checking its signature.
func ParseStatement(leaf []byte) (*Statement, error) {
	l := readLines("statement", leaf, MaxStatementSize)
	s := &Statement{}
	s.ID = l.hex32(l.required(statementPrefix, `"`+statementPrefix+`" and the install's id`))
	s.Seq = l.number(l.required("", "the number of records"))
	s.Root = l.hash(l.required("", "the root"))
	if v, ok := l.optional("head "); ok {
		s.Head = new(Hash(l.hex32(v)))
	}
	if v, ok := l.optional("log "); ok {
		s.Log = string(v)
	} else {
		s.Prev = l.hash(l.required("prev ", `a "log" or a "prev" line`))
	}
	proof := make([]Hash, 0, 32) // on the stack, so that s.Proof is allocated once
	for {
		hash, ok := l.optional("proof ")
		if !ok {
			break
		}
		proof = append(proof, l.hash(hash))
	}
	s.Proof = append(s.Proof, proof...)
	_, s.Close = l.optional("close")
	l.exactly("", "an empty line before the signature")
	_, encoded, _ := bytes.Cut(l.required("— ", "the signature"), []byte(" "))
	sig := l.base64(encoded)
	if len(sig) == keyIDSize+ed25519.SignatureSize {
		copy(s.signature[:], sig[keyIDSize:])
	} else {
		l.fail("expected a key id and an Ed25519 signature")
	}
	var scratch [2048]byte
	if err := l.equals(s.appendTo(scratch[:0])); err != nil {
		return nil, err
	}
	if err := s.validate(); err != nil {
		return nil, err
	}
	return s, nil
}

// validate holds the parts of the format that need no earlier statement.
func (s *Statement) validate() error {
	switch {
	case s.Seq > maxSeq:
		return errors.New("statement: seq is not below 2^53")
	case s.Seq == 0 && s.Root != emptyRoot:
		return errors.New("statement: at seq 0 the root is the SHA-256 of nothing")
	case s.Seq == 0 && s.Head != nil:
		return errors.New("statement: at seq 0 there is no head line")
	case s.Log != "" && (len(s.Proof) > 0 || s.Prev != Hash{}):
		return errors.New("statement: a first statement has no prev or proof lines")
	case !utf8.ValidString(s.Log) || strings.ContainsFunc(s.Log, func(r rune) bool { return r < ' ' }):
		return errors.New("statement: the log's origin is not UTF-8 text")
	}
	return nil
}

// Bytes returns the leaf of a statement that was signed or parsed.
func (s *Statement) Bytes() []byte {
	return s.appendTo(make([]byte, 0, 480+len(s.Log)+51*len(s.Proof)))
}

func (s *Statement) appendTo(b []byte) []byte {
	b = s.appendText(b)
	b = append(b, "\n— "...)
	nameStart := len(b)
	b = append(b, statementPrefix...)
	b = hex.AppendEncode(b, s.ID[:])

	// In a signed note, a key's id is the start of SHA-256(name, newline, key type, public key).
	var scratch [128]byte
	key := append(scratch[:0], b[nameStart:]...)
	key = append(key, '\n', keyTypeEd25519)
	key = append(key, s.ID[:]...)
	keyHash := sha256.Sum256(key)

	signature := append(scratch[:0], keyHash[:keyIDSize]...)
	signature = append(signature, s.signature[:]...)
	return appendBase64Line(b, " ", signature)
}

// appendText appends the lines that the install signs.
func (s *Statement) appendText(b []byte) []byte {
	b = appendHexLine(b, statementPrefix, s.ID[:])
	b = appendNumberLine(b, "", s.Seq)
	b = appendBase64Line(b, "", s.Root[:])
	if s.Head != nil {
		b = appendHexLine(b, "head ", s.Head[:])
	}
	if s.Log != "" {
		b = append(b, "log "...)
		b = append(b, s.Log...)
		b = append(b, '\n')
	} else {
		b = appendBase64Line(b, "prev ", s.Prev[:])
	}
	for _, h := range s.Proof {
		b = appendBase64Line(b, "proof ", h[:])
	}
	if s.Close {
		b = append(b, "close\n"...)
	}
	return b
}
