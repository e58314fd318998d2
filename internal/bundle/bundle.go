// Package bundle reads and writes the entry bundles of C2SP tlog-tiles. A bundle
// is up to 256 leaves in a row, each after its length in two big-endian bytes.
//
// Tessera has a parser too, but it insists on reading to the end. A bundle on disk
// can go on past the tree, with the leaves of a batch that failed, and those must
// be left unread.
package bundle

import "encoding/binary"

const lengthSize = 2

// Append adds a leaf to a bundle. The leaf must be shorter than 64 KiB.
func Append(bundle, leaf []byte) []byte {
	bundle = binary.BigEndian.AppendUint16(bundle, uint16(len(leaf)))
	return append(bundle, leaf...)
}

// First returns a bundle's first n leaves, which share its memory, and the number
// of bytes that they take up in it. If the bundle has fewer, ok is false.
func First(bundle []byte, n int) (leaves [][]byte, size int, ok bool) {
	leaves = make([][]byte, n)
	for i := range leaves {
		start := size + lengthSize
		if start > len(bundle) {
			return nil, 0, false
		}
		end := start + int(binary.BigEndian.Uint16(bundle[size:]))
		if end > len(bundle) {
			return nil, 0, false
		}
		leaves[i] = bundle[start:end:end]
		size = end
	}
	return leaves, size, true
}
