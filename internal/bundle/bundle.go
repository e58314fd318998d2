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

// Size returns the number of bytes that a bundle's first n leaves take up. If it has fewer, ok is false.
func Size(bundle []byte, n int) (size int, ok bool) {
	for range n {
		if size+lengthSize > len(bundle) {
			return 0, false
		}
		size = leafEnd(bundle, size)
	}
	if size > len(bundle) {
		return 0, false
	}
	return size, true
}

// leafEnd returns where the leaf ends whose length stands at offset.
func leafEnd(bundle []byte, offset int) int {
	return offset + lengthSize + int(binary.BigEndian.Uint16(bundle[offset:]))
}

// First returns a bundle's first n leaves, which share its memory, and their [Size].
func First(bundle []byte, n int) (leaves [][]byte, size int, ok bool) {
	size, ok = Size(bundle, n)
	if !ok {
		return nil, 0, false
	}
	leaves = make([][]byte, n)
	offset := 0
	for i := range leaves {
		end := leafEnd(bundle, offset)
		leaves[i] = bundle[offset+lengthSize : end : end]
		offset = end
	}
	return leaves, size, true
}
