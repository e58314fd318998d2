package main

import (
	"crypto/sha512"
	"math/big"
	"slices"
	"strings"
)

// signatureCases are statements on which Ed25519 libraries disagree (4.2). Each passes some library's check.
func (s suite) signatureCases() {
	const nonce key = "nonce"
	zero := new(big.Int)
	one := big.NewInt(1)
	neutralPoint := toLittle(one)
	neutralNotCanonical := toLittle(new(big.Int).Add(fieldPrime, one))

	s.addLeaf("signature-key-not-canonical", "4.2 ed25519-canonical", textCase{
		about:  "The id is the neutral point with y = p + 1, and the equation holds.",
		input:  signing{pointA: neutralNotCanonical, a: zero, pointR: nonce.public(), r: nonce.scalar()}.statement(),
		expect: verdict{fails("bad-proof")},
	})
	s.addLeaf("signature-key-of-small-order", "4.2 ed25519-small-order", textCase{
		about:  "The id is the neutral point, for which anybody can sign.",
		input:  signing{pointA: neutralPoint, a: zero, pointR: nonce.public(), r: nonce.scalar()}.statement(),
		expect: verdict{fails("bad-proof")},
	})
	s.addLeaf("signature-r-of-small-order", "4.2 ed25519-small-order", textCase{
		about:  "R is the neutral point, and the equation holds.",
		input:  signing{pointA: agent.public(), a: agent.scalar(), pointR: neutralPoint, r: zero}.statement(),
		expect: verdict{fails("bad-proof")},
	})

	notReduced := honestSigning(nonce)
	notReduced.addToS = groupOrder
	s.addLeaf("signature-s-not-reduced", "4.2 ed25519-reduced", textCase{
		about:  "The group's order was added to S.",
		input:  notReduced.statement(),
		expect: verdict{fails("bad-proof")},
	})

	needsCofactor := honestSigning(nonce)
	needsCofactor.pointR = plusOrder2(needsCofactor.pointR)
	s.addLeaf("signature-needs-cofactor", "4.2 ed25519-equation", textCase{
		about:  "R has a part of order 2, so the equation holds only with the cofactor.",
		input:  needsCofactor.statement(),
		expect: verdict{fails("bad-proof")},
	})
	s.addLeaf("signature-key-of-mixed-order", "4.2", textCase{
		about:  "The id is outside the prime-order group but not of small order, and the equation holds.",
		input:  mixedOrderSigning().statement(),
		expect: verdict{holds},
	})
}

// A signing is an Ed25519 signature made by hand. In an honest one, the public key pointA is a·B,
// the signature's first half pointR is r·B, and its second half is S = r + k·a for the challenge k.
type signing struct {
	pointA, pointR string
	a, r           *big.Int
	addToS         *big.Int // if set, it is added after S is reduced
}

// honestSigning is the agent's, with r taken from another key.
func honestSigning(nonce key) signing {
	return signing{pointA: agent.public(), a: agent.scalar(), pointR: nonce.public(), r: nonce.scalar()}
}

// mixedOrderSigning gives the agent's key a part of order 2. It tries nonces until the challenge is even,
// which cancels that part.
func mixedOrderSigning() signing {
	for n := 1; ; n++ {
		mixed := honestSigning(key(strings.Repeat("r", n)))
		mixed.pointA = plusOrder2(mixed.pointA)
		if mixed.challenge().Bit(0) == 0 {
			return mixed
		}
	}
}

// text is a first statement whose id is pointA.
func (s signing) text() string {
	return replaceFirst(statementText(agent, chain(2), "log "+origin+"\n"), agent.id(), hexOf(s.pointA))
}

func (s signing) challenge() *big.Int {
	digest := sha512.Sum512([]byte(s.pointR + s.pointA + s.text()))
	k := fromLittle(digest[:])
	return k.Mod(k, groupOrder)
}

// statement returns the text with its signature.
func (s signing) statement() string {
	response := new(big.Int).Mul(s.challenge(), s.a)
	response.Add(response, s.r)
	response.Mod(response, groupOrder)
	if s.addToS != nil {
		response.Add(response, s.addToS)
	}
	return withSignature(s.text(), s.pointA, s.pointR+toLittle(response))
}

var (
	fieldPrime, _ = new(big.Int).SetString("7fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffed", 16)
	groupOrder, _ = new(big.Int).SetString("1000000000000000000000000000000014def9dea2f79cd65812631a5cf5d3ed", 16)
)

// fromLittle and toLittle convert the little-endian numbers of Ed25519.
func fromLittle(b []byte) *big.Int {
	b = slices.Clone(b)
	slices.Reverse(b)
	return new(big.Int).SetBytes(b)
}

func toLittle(n *big.Int) string {
	b := n.FillBytes(make([]byte, 32))
	slices.Reverse(b)
	return string(b)
}

// scalar returns the a for which k's public key is a·B.
func (k key) scalar() *big.Int {
	digest := sha512.Sum512([]byte(k.seed()))
	// RFC 8032 clears the three lowest bits and the highest, and sets the one below that.
	digest[0] &= 248
	digest[31] = digest[31]&127 | 64
	return fromLittle(digest[:32])
}

// plusOrder2 adds the point of order 2, which turns (x, y) into (-x, -y).
func plusOrder2(point string) string {
	// A point is written as its y, with the sign of x in the top bit.
	y := fromLittle([]byte(point))
	sign := y.Bit(255)
	y.SetBit(y, 255, 0)
	y.Sub(fieldPrime, y)
	y.SetBit(y, 255, 1-sign)
	return toLittle(y)
}
