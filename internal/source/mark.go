package source

import (
	"crypto/sha256"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// A mark is the place after one of a file's records. Its offsets are in the text, after any decompression.
//
// A record is a line, with one exception. If a line without a newline became a record and has grown since, what
// was added is another record. So "ha" and later "lf\n" are two records, and both their marks count one line.
type mark struct {
	Lines uint64 `json:"lines"`
	// Start and Offset bound the record without its newline, and Head is its hash.
	Start  int64       `json:"start"`
	Offset int64       `json:"offset"`
	Head   anchor.Hash `json:"head"`
	// Digest is a hash of the digest before the line and of the line's own hash. So it
	// stands for all the text up to here, however that was cut into records.
	Digest anchor.Hash `json:"digest"`
	// Open is set if no newline followed when the record was read.
	Open openLine `json:"open,omitzero"`
}

// An openLine is what it takes to find a line again after it has grown.
type openLine struct {
	// Size is how many bytes it had, and Before is the digest of the lines before it.
	Size   int64       `json:"size"`
	Before anchor.Hash `json:"before"`
}

func nextDigest(before, line anchor.Hash) anchor.Hash {
	var both [2 * sha256.Size]byte
	copy(both[:], before[:])
	copy(both[sha256.Size:], line[:])
	return sha256.Sum256(both[:])
}

// moveTo takes the next line, from its start.
func (m *mark) moveTo(line *oatr.Record) {
	before := m.Digest
	size := int64(len(line.Line))
	*m = mark{Lines: m.Lines + 1, Start: line.Offset - size, Offset: line.Offset, Head: line.Head, Digest: nextDigest(before, line.Head)}
	if line.Unterminated {
		m.Open = openLine{Size: size, Before: before}
	}
}

func (m mark) isOpen() bool { return m.Open.Size > 0 }

// isAt reports whether two marks come after the same text.
func (m mark) isAt(other mark) bool { return m.Digest == other.Digest }

// next returns the offset of the line after the mark's, unless that has grown.
func (m mark) next() int64 {
	if m.Lines == 0 {
		return 0
	}
	return m.Offset + 1
}

// lastNewline returns a mark from which to read on: this one or, if its line may have grown, the one before that line.
func (m mark) lastNewline() mark {
	if !m.isOpen() {
		return m
	}
	return mark{Lines: m.Lines - 1, Offset: max(m.Offset-m.Open.Size-1, 0), Digest: m.Open.Before}
}

// isSound reports whether the offsets could be those of a record.
func (m mark) isSound() bool {
	return m.Start >= 0 && m.Start <= m.Offset && m.Open.Size >= 0 && m.Open.Size <= m.Offset
}

// dropStart makes a record of what follows the first bytes of a line.
func dropStart(record *oatr.Record, size int64) {
	record.Line = record.Line[size:]
	record.Head = sha256.Sum256(record.Line)
	record.Leaf = anchor.RecordLeafHash(record.Head)
}

// knownEnds is what to look for in a file, to find out with which of a ledger's files it starts.
type knownEnds struct {
	digests map[anchor.Hash]bool
	// openSizes has the sizes of their last lines that had no newline, by the digest before the line.
	openSizes map[anchor.Hash]map[int64]bool
}

func endsOf(files []knownFile) knownEnds {
	ends := knownEnds{digests: map[anchor.Hash]bool{}, openSizes: map[anchor.Hash]map[int64]bool{}}
	for _, f := range files {
		ends.digests[f.End.Digest] = true
		if !f.End.isOpen() {
			continue
		}
		open := f.End.Open
		if ends.openSizes[open.Before] == nil {
			ends.openSizes[open.Before] = map[int64]bool{}
		}
		ends.openSizes[open.Before][open.Size] = true
	}
	return ends
}

// noteIn adds to found the ends that lie in a line or at its end, given the marks before and after it.
func (e knownEnds) noteIn(found map[anchor.Hash]bool, line []byte, before, after mark) {
	if e.digests[after.Digest] {
		found[after.Digest] = true
	}
	for size := range e.openSizes[before.Digest] {
		if size <= 0 || size >= int64(len(line)) {
			continue
		}
		digest := nextDigest(before.Digest, sha256.Sum256(line[:size]))
		if e.digests[digest] {
			found[digest] = true
		}
	}
}
