package oatr

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"hash"
	"io"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// A Record is one line of a chain. It is valid only during the call that got it.
type Record struct {
	// Position is that just after the record: Records is its number, from 1, and Head is its SHA-256.
	Position
	// Line is the raw line without its newline.
	Line []byte
	// Leaf is the record's leaf hash in the records tree.
	Leaf anchor.Hash
	// Broken says that its prevHash is missing or is not the hash of the line before.
	Broken bool
	// Unterminated says that no newline follows. In a plain log, the line may yet grow.
	Unterminated bool
}

// ReadOptions say what Read is given.
type ReadOptions struct {
	// From is where the reader stands, if not at the start.
	From Position
	// Plain takes any lines, with no links. An empty line is a record once a line with text follows.
	Plain bool
	// Hash, unless nil, is given every byte that Read takes from the reader. That is faster than hashing them on their way in.
	Hash hash.Hash
	// Gaps is for anchorlog's own reading of a chain from which records were dropped, and is nil for any other caller.
	Gaps *gap.Reading
}

// An End is how far Read got.
type End struct {
	// Position is that after the last record that the caller took.
	Position
	// HalfWritten is the size of a last line that has no newline and is not whole
	// JSON, as a crash or a write under way leaves. That is not a record.
	HalfWritten int
}

// SkipRest is what a caller of Read returns to stop before a record, without an error.
var SkipRest = errors.New("skip the rest of the chain") //nolint:revive,staticcheck // named like fs.SkipAll

// Read calls visit with each record of a chain, in order, and hashes on all cores.
//
// A broken link does not stop it. A file that is no longer in the form of a chain
// does, with a [Fault]: byte-order-mark, utf-16, crlf-line-ends, pretty-printed,
// empty-line, record-too-large, or fused-records if the line before From has grown.
// Only the last two apply to a plain log.
func Read(r io.Reader, opts ReadOptions, visit func(*Record) error) (End, error) {
	s := scanner{
		plain:   opts.Plain,
		visit:   visit,
		end:     End{Position: opts.From},
		offset:  opts.From.Offset,
		midLine: opts.From.Records > 0,
	}
	if opts.Gaps != nil {
		s.gaps = gap.Reading{List: opts.Gaps.After(opts.From.Records), Visit: opts.Gaps.Visit}
	}
	err := s.passGaps()
	if err == nil {
		err = hashLines(r, opts, s.takeChunk)
	}
	if errors.Is(err, SkipRest) {
		err = nil
	}
	return s.end, err
}

// A scanner decides which lines are records, and hands those to Read's caller.
type scanner struct {
	plain bool
	visit func(*Record) error

	end    End   // how far the caller has taken records
	offset int64 // where the next line starts
	// midLine says that the next line is what remains of the record before From.
	// A Position lies before its record's newline, so that remainder should be empty.
	midLine    bool
	emptyLines int64  // since the last record
	record     Record // reused for each call of visit, to spare an allocation

	gaps     gap.Reading // those that are still to come
	afterGap bool        // the next record's link is to one that is not there
}

// passGaps moves over the gaps that start at the next record.
func (s *scanner) passGaps() error {
	for len(s.gaps.List) > 0 && s.gaps.List[0].First == s.end.Records+1 {
		next := s.gaps.List[0]
		if s.gaps.Visit != nil {
			if err := s.gaps.Visit(next); err != nil {
				return err
			}
		}
		s.gaps.List = s.gaps.List[1:]
		s.end.Records = next.Last
		s.afterGap = true
	}
	return nil
}

// takeChunk takes each line of a chunk in turn.
func (s *scanner) takeChunk(c *chunk) error {
	rest := c.data
	for i := range c.used {
		h := &c.lines[i]
		if h.emptyLines > 0 {
			s.takeEmptyLines(int64(h.emptyLines))
			rest = rest[h.emptyLines:]
			continue
		}
		unterminated := h.size == len(rest)
		if err := s.takeLine(rest[:h.size], h, unterminated); err != nil {
			return err
		}
		s.offset += int64(h.size) + 1
		rest = rest[min(h.size+1, len(rest)):]
	}
	return nil
}

// takeEmptyLines only counts them. What they mean depends on whether any text follows.
func (s *scanner) takeEmptyLines(count int64) {
	s.offset += count
	s.emptyLines += count
	if s.midLine {
		s.midLine = false
		s.emptyLines-- // that newline is the last record's own
	}
}

// takeLine passes a line over, makes it a record, or returns the Fault that ends the
// reading. For a chain, it follows the steps of section 2.3 of the specification.
func (s *scanner) takeLine(line []byte, h *hashedLine, unterminated bool) error {
	number := s.end.Records + 1
	isBlank := !s.plain && len(jsonskim.SkipSpace(line)) == 0
	switch {
	case s.midLine:
		return fault("fused-records", number-1,
			"the record has grown since it was read: something was appended without a newline between")
	case len(line) > MaxRecordSize:
		return fault("record-too-large", number, "longer than %d MiB, the limit for a record", MaxRecordSize>>20)
	case isBlank:
		s.emptyLines++
		return nil
	case s.plain:
		if err := s.emitEmptyLines(); err != nil {
			return err
		}
	case unterminated && !json.Valid(line) && checkEncoding(line, number) == nil:
		s.end.HalfWritten = len(line)
		return nil
	case s.emptyLines > 0:
		return fault("empty-line", number,
			"an empty line inside the chain, as an editor leaves; remove it, or get the original file again")
	case !h.hasPrev || line[len(line)-1] != '}':
		// Only a line that does not look like a record pays for these checks.
		f := checkForm(line, number, h.hasPrev)
		if f != nil {
			return f
		}
	}
	return s.emit(line, s.offset+int64(len(line)), h, unterminated)
}

var emptyLine = hashedLine{hash: sha256.Sum256(nil), leaf: anchor.RecordLeafHash(sha256.Sum256(nil))}

// emitEmptyLines makes a record of each empty line just before the present line of a plain log.
func (s *scanner) emitEmptyLines() error {
	for ; s.emptyLines > 0; s.emptyLines-- {
		// Each of them takes up one byte, its newline.
		if err := s.emit([]byte{}, s.offset-s.emptyLines, &emptyLine, false); err != nil {
			return err
		}
	}
	return nil
}

// emit hands the caller the record that ends at the offset end, and moves on if the caller takes it.
func (s *scanner) emit(line []byte, end int64, h *hashedLine, unterminated bool) error {
	at := Position{Records: s.end.Records + 1, Head: h.hash, Offset: end}
	s.record = Record{
		Position:     at,
		Line:         line,
		Leaf:         h.leaf,
		Broken:       !s.plain && !s.afterGap && (!h.hasPrev || h.prev != s.end.Head),
		Unterminated: unterminated,
	}
	if err := s.visit(&s.record); err != nil {
		return err
	}
	s.end.Position = at
	s.afterGap = false
	return s.passGaps()
}
