// Package stamp has a notary's time: RFC 3161 tokens over a log's checkpoints (section 12 of the specification).
//
// A stamp is a leaf of the log. The token is over exactly its last three lines:
//
//	anchorlog/timestamp/v1
//	token <base64>
//
//	<origin>
//	<size>
//	<base64 root>
//
// A stamp proof shows that a leaf is in the stamped tree:
//
//	anchorlog/stamped/v1
//	leaf <base64>
//	index <index>
//	proof <base64>       one line for each hash of the inclusion proof
//	<the stamp>
//	extends <base64>     only in a disclosure: the consistency proof from the statement to its tree
//
// This file has those formats. token.go tells a false token from a sound one, roots.go says
// whether the auditor's roots vouch for it, and request.go asks an authority for one.
package stamp

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/sigmemo"
)

const (
	// MaxProofSize is the size of the largest stamp proof, in bytes.
	MaxProofSize = 192 << 10
	// MaxProofs is the most stamp proofs in one file or block.
	MaxProofs = 1000
	// MaxListSize is the size of the largest such file or block, in bytes.
	MaxListSize = 32 << 20

	// NotePrefix starts the notes that tell a maker of evidence about the stamps that it lacks.
	NotePrefix = "time stamps: "

	leafHeader  = "anchorlog/timestamp/v1\n"
	proofHeader = "anchorlog/stamped/v1\n"
	maxHashes   = 64
)

var errEncoding = errors.New("it is malformed, or not in the one allowed encoding")

// A Stamp claims that an authority saw Head at the time in Token.
type Stamp struct {
	Token []byte
	Head  policy.Head
}

// Bytes returns the stamp's leaf.
func (s *Stamp) Bytes() []byte {
	return fmt.Appendf(nil, "%stoken %s\n\n%s", leafHeader, base64.StdEncoding.EncodeToString(s.Token), s.Head.Text())
}

// Parse reads a leaf, and reports whether it is a stamp. It does not look inside the token.
func Parse(leaf []byte) (*Stamp, bool) {
	if !bytes.HasPrefix(leaf, []byte(leafHeader)) {
		return nil, false
	}
	r := reader{string(leaf)}
	s := r.stamp()
	if !bytes.Equal(s.Bytes(), leaf) || !s.isWellFormed() {
		return nil, false
	}
	return &s, true
}

func (s *Stamp) isWellFormed() bool {
	return len(s.Token) > 0 && len(s.Token) <= maxTokenSize && s.Head.Origin != "" && !strings.Contains(s.Head.Origin, "\r")
}

// A Proof claims that Leaf is at Index in the tree that was stamped.
type Proof struct {
	Leaf      []byte
	Index     uint64
	Inclusion []anchor.Hash
	Stamp
	// Extends ties the statement in Leaf to a disclosure's tree.
	Extends []anchor.Hash
}

// Bytes returns the proof's encoding. A list of proofs is one after the other.
func (p *Proof) Bytes() []byte {
	b := fmt.Appendf(nil, "%sleaf %s\nindex %d\n", proofHeader, base64.StdEncoding.EncodeToString(p.Leaf), p.Index)
	for _, hash := range p.Inclusion {
		b = fmt.Appendf(b, "proof %s\n", hash)
	}
	b = append(b, p.Stamp.Bytes()...)
	for _, hash := range p.Extends {
		b = fmt.Appendf(b, "extends %s\n", hash)
	}
	return b
}

// ParseProofs reads a list of stamp proofs, and verifies none of them.
func ParseProofs(list []byte) ([]*Proof, error) {
	var proofs []*Proof
	r := reader{string(list)}
	for r.rest != "" {
		if len(proofs) == MaxProofs {
			return nil, fmt.Errorf("there are more than %d stamps", MaxProofs)
		}
		before := r.rest
		p := r.proof()
		taken := before[:len(before)-len(r.rest)]
		if string(p.Bytes()) != taken || len(taken) > MaxProofSize || !p.isWellFormed() {
			return nil, fmt.Errorf("stamp %d: %w", len(proofs)+1, errEncoding)
		}
		proofs = append(proofs, p)
	}
	return proofs, nil
}

// Open checks all that does not depend on whom one trusts: that the leaf is a signed statement in the stamped
// tree, and that the token is sound and about that tree. Any error but [ErrNotVouched] means that the proof is false.
// memo may be nil.
func (p *Proof) Open(memo *sigmemo.Memo) (*anchor.Statement, *Token, error) {
	statement, err := anchor.OpenStatementOnce(p.Leaf, memo)
	if err != nil {
		return nil, nil, err
	}
	if anchor.VerifyInclusion(p.Index, p.Head.Size, anchor.LeafHash(p.Leaf), p.Inclusion, p.Head.Root) != nil {
		return nil, nil, errors.New("the statement is not in the checkpoint that was stamped")
	}
	token, err := p.openTokenOnce(memo)
	return statement, token, err
}

// A reader takes lines from a text. It reports no error: what it read is written out
// again and compared, which fails for any line that was missing or could not be decoded.
type reader struct{ rest string }

// line takes the next line, and returns it without prefix.
func (r *reader) line(prefix string) string {
	line, rest, _ := strings.Cut(r.rest, "\n")
	r.rest = rest
	return strings.TrimPrefix(line, prefix)
}

func (r *reader) base64(prefix string) []byte {
	value, _ := base64.StdEncoding.DecodeString(r.line(prefix))
	return value
}

func (r *reader) number(prefix string) uint64 {
	n, _ := strconv.ParseUint(r.line(prefix), 10, 63)
	return n
}

func (r *reader) hash(prefix string) anchor.Hash {
	hash, _ := tlog.ParseHash(r.line(prefix))
	return hash
}

func (r *reader) hashes(prefix string) (hashes []anchor.Hash) {
	for strings.HasPrefix(r.rest, prefix) && len(hashes) < maxHashes {
		hashes = append(hashes, r.hash(prefix))
	}
	return hashes
}

func (r *reader) stamp() Stamp {
	r.line(leafHeader)
	token := r.base64("token ")
	r.line("")
	return Stamp{Token: token, Head: policy.Head{Origin: r.line(""), Size: r.number(""), Root: r.hash("")}}
}

func (r *reader) proof() *Proof {
	r.line(proofHeader)
	return &Proof{
		Leaf: r.base64("leaf "), Index: r.number("index "), Inclusion: r.hashes("proof "),
		Stamp: r.stamp(), Extends: r.hashes("extends "),
	}
}
