package anchor

import (
	"encoding/base64"
	"errors"

	"github.com/anchorlog/anchorlog/anchor/policy"
)

const (
	// MaxReceiptSize is the size of the largest receipt, in bytes.
	MaxReceiptSize = 384 << 10

	receiptHeader = "c2sp.org/tlog-proof@v1"
	maxProofSize  = 63
)

// A Receipt shows that a leaf is in a log. It is a C2SP tlog-proof whose extra
// line holds the leaf:
//
//	c2sp.org/tlog-proof@v1
//	extra <base64 leaf>
//	index <index>
//	<base64 hash>      one line per hash of the inclusion proof
//
//	<cosigned checkpoint>
//
// It never shows that a statement was accepted, or is the latest: a [Lookup] does.
type Receipt struct {
	// Leaf is nil for a tlog-proof with no extra line. Set it before verifying one.
	Leaf       []byte
	Index      uint64
	Proof      []Hash
	Checkpoint []byte
}

// ParseReceipt parses a receipt. The result refers to data.
func ParseReceipt(data []byte) (*Receipt, error) {
	l := readLines("receipt", data, MaxReceiptSize)
	r := &Receipt{}
	l.exactly(receiptHeader, `"`+receiptHeader+`"`)
	if v, ok := l.optional("extra "); ok {
		r.Leaf = l.base64(v)
		if r.Leaf == nil {
			r.Leaf = []byte{} // the leaf is empty, whereas nil would mean that the line is missing
		}
	}
	r.Index = l.number(l.required("index ", `"index" and a number`))
	proof := make([]Hash, 0, maxProofSize+1) // on the stack, so that r.Proof is allocated once
	for !l.atEmptyLine() {
		proof = append(proof, l.hash(l.required("", "a hash")))
		if len(proof) > maxProofSize {
			l.fail("more than %d hashes", maxProofSize)
		}
	}
	r.Proof = append(r.Proof, proof...)
	l.exactly("", "an empty line before the checkpoint")
	r.Checkpoint = l.rest
	var scratch [4096]byte
	if err := l.equals(r.AppendTo(scratch[:0])); err != nil {
		return nil, err
	}
	if _, err := policy.ParseHead(r.Checkpoint); err != nil {
		return nil, err
	}
	return r, nil
}

// Bytes returns the receipt's encoding.
func (r *Receipt) Bytes() []byte {
	return r.AppendTo(make([]byte, 0, 64+base64.StdEncoding.EncodedLen(len(r.Leaf))+45*len(r.Proof)+len(r.Checkpoint)))
}

// AppendTo appends the receipt's encoding to b.
func (r *Receipt) AppendTo(b []byte) []byte {
	b = append(b, receiptHeader+"\n"...)
	if r.Leaf != nil {
		b = appendBase64Line(b, "extra ", r.Leaf)
	}
	b = appendNumberLine(b, "index ", r.Index)
	for _, h := range r.Proof {
		b = appendBase64Line(b, "", h[:])
	}
	b = append(b, '\n')
	return append(b, r.Checkpoint...)
}

// Verify checks that the leaf is in a checkpoint that a log of the policy
// signed and a quorum cosigned. The checkpoint's Time is the receipt's time.
// An error that does not wrap [policy.ErrUntrusted] means a false receipt.
func (r *Receipt) Verify(p *policy.Policy) (*policy.Checkpoint, error) {
	c, err := r.VerifyWithoutQuorum(p)
	if err != nil {
		return nil, err
	}
	if err := c.CheckQuorum(); err != nil {
		return nil, err
	}
	return c, nil
}

// VerifyWithoutQuorum is Verify for an older receipt, which may predate the
// policy's witnesses. If it misses the quorum, its checkpoint has no Time.
func (r *Receipt) VerifyWithoutQuorum(p *policy.Policy) (*policy.Checkpoint, error) {
	if r.Leaf == nil {
		return nil, errors.New("the proof has no extra line, so it does not say which leaf it is about")
	}
	c, err := p.Open(r.Checkpoint)
	if err != nil {
		return nil, err
	}
	if err := VerifyInclusion(r.Index, c.Size, LeafHash(r.Leaf), r.Proof, c.Root); err != nil {
		return nil, err
	}
	return c, nil
}
