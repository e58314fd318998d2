package anchor

import (
	"bytes"
	"crypto/ed25519"
	"encoding/hex"
	"slices"

	"github.com/anchorlog/anchorlog/internal/sigmemo"
)

// Verify reports whether id's key signed message, by the strict rules that
// statements follow: no key or R of small order, and one encoding only.
func (id ID) Verify(message, signature []byte) bool {
	return len(signature) == ed25519.SignatureSize && verifyStrict(id, message, signature)
}

// verifyStrict is the one Ed25519 check on which every replayer must agree.
// The standard library's is cofactorless and wants S reduced, but it takes
// keys that are not canonical, and keys and R of small order.
func verifyStrict(key ID, message, signature []byte) bool {
	sigmemo.Checks.Add(1)
	pointR := [32]byte(signature) // a signature is R followed by S
	return isStrongPoint(key) && isStrongPoint(pointR) && ed25519.Verify(key[:], message, signature)
}

var (
	fieldPrime = mustHex("7fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffed")

	// smallOrderY holds, big-endian, the y of the eight points of small order.
	smallOrderY = [][32]byte{
		mustHex("0000000000000000000000000000000000000000000000000000000000000001"), // order 1
		mustHex("7fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffec"), // order 2
		mustHex("0000000000000000000000000000000000000000000000000000000000000000"), // order 4
		mustHex("05fc536d880238b13933c6d305acdfd5f098eff289f4c345b027b2c28f95e826"), // order 8
		mustHex("7a03ac9277fdc74ec6cc392cfa53202a0f67100d760b3cba4fd84d3d706a17c7"), // order 8
	}
)

// isStrongPoint reports whether an encoding is canonical and not of small
// order. Looking at y is enough: x = 0 with its sign bit set, the other way
// not to be canonical, occurs only at orders 1 and 2.
func isStrongPoint(y [32]byte) bool {
	slices.Reverse(y[:]) // to big-endian, so that bytes compare as numbers do
	y[0] &= 0x7f         // the top bit is the sign of x
	return bytes.Compare(y[:], fieldPrime[:]) < 0 && !slices.Contains(smallOrderY, y)
}

func mustHex(s string) [32]byte {
	b, err := hex.DecodeString(s)
	if err != nil {
		panic(err)
	}
	return [32]byte(b)
}
