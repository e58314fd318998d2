package oatr

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"runtime"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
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
	s := scanner{plain: opts.Plain, visit: visit, end: End{Position: opts.From}, offset: opts.From.Offset, midLine: opts.From.Records > 0}
	err := s.run(&splitter{r: r})
	if errors.Is(err, SkipRest) {
		err = nil
	}
	return s.end, err
}

const (
	chunkSize = 128 << 10
	// readAhead bounds the memory of chunks that wait their turn.
	readAhead = 4 << 20
	// hashedSize is about the size of a hashed.
	hashedSize = 112
)

// A chunk is whole lines, but for the file's last.
type chunk struct {
	data  []byte
	lines []hashed
	done  chan struct{}
}

type hashed struct {
	size             int
	hash, leaf, prev anchor.Hash
	hasPrev          bool
}

func (c *chunk) weight() int { return len(c.data) + hashedSize*len(c.lines) }

func (c *chunk) hash(plain bool) {
	defer close(c.done)
	rest := c.data
	for i := range c.lines {
		var line []byte
		line, rest, _ = bytes.Cut(rest, []byte("\n"))
		h := &c.lines[i]
		h.size, h.hash = len(line), sha256.Sum256(line)
		h.leaf = anchor.RecordLeafHash(h.hash)
		if !plain {
			h.prev, h.hasPrev = PrevHash(line)
		}
	}
}

// A splitter cuts a stream into chunks.
type splitter struct {
	r     io.Reader
	carry []byte // the start of the next chunk
	err   error
}

// fill puts the next lines in c. If there are none, s.err says why.
func (s *splitter) fill(c *chunk) bool {
	data := append(slices.Grow(c.data[:0], chunkSize), s.carry...)
	cut := 0
	for cut == 0 && s.err == nil && len(data) <= MaxRecordSize {
		have := len(data)
		if cap(data)-have < chunkSize/2 {
			data = slices.Grow(data, have)
		}
		for limit := min(cap(data), have+chunkSize); len(data) < limit && s.err == nil; {
			var n int
			n, s.err = s.r.Read(data[len(data):limit])
			data = data[:len(data)+n]
		}
		if i := bytes.LastIndexByte(data[have:], '\n'); i >= 0 {
			cut = have + i + 1
		}
	}
	// A line past the limit goes out as it is, to be refused with its number.
	if s.err == io.EOF || cut == 0 && s.err == nil { //nolint:errorlint // a wrapped EOF is a failure
		cut = len(data)
	}
	c.data, s.carry = data[:cut], append(s.carry[:0], data[cut:]...)
	if cut == 0 {
		return false
	}
	n := 1 + bytes.Count(c.data[:cut-1], []byte("\n"))
	c.lines, c.done = slices.Grow(c.lines[:0], n)[:n], make(chan struct{})
	return true
}

// A scanner turns hashed lines into records.
type scanner struct {
	plain   bool
	visit   func(*Record) error
	end     End
	offset  int64 // of the next line
	midLine bool  // the next line is the remainder of the record before From
	empty   int64 // empty lines since the last record
	record  Record
}

func (s *scanner) run(in *splitter) error {
	var queue []*chunk
	spare, weight := &chunk{}, 0
	for depth := 4 * runtime.GOMAXPROCS(0); ; {
		for len(queue) < depth && weight < readAhead && in.err == nil && in.fill(spare) {
			go spare.hash(s.plain)
			queue, weight, spare = append(queue, spare), weight+spare.weight(), &chunk{}
		}
		if len(queue) == 0 {
			if in.err == io.EOF { //nolint:errorlint // as in fill
				return nil
			}
			return in.err
		}
		c := queue[0]
		<-c.done
		for i, rest := 0, c.data; i < len(c.lines); i++ {
			h := &c.lines[i]
			if err := s.take(rest[:h.size], h, h.size == len(rest)); err != nil {
				return err
			}
			s.offset += int64(h.size) + 1
			rest = rest[min(h.size+1, len(rest)):]
		}
		queue, weight, spare = queue[1:], weight-c.weight(), c
	}
}

func (s *scanner) take(line []byte, h *hashed, unterminated bool) error {
	number := s.end.Records + 1
	switch {
	case s.midLine && len(line) > 0:
		return fault("fused-records", number-1, "the record has grown since it was read: something was appended without a newline between")
	case s.midLine:
		s.midLine = false
		return nil
	case len(line) > MaxRecordSize:
		return fault("record-too-large", number, "longer than %d MiB, the limit for a record", MaxRecordSize>>20)
	case len(line) == 0 || !s.plain && len(jsonskim.SkipSpace(line)) == 0:
		s.empty++
		return nil
	case s.plain:
		for ; s.empty > 0; s.empty-- {
			hash := sha256.Sum256(nil)
			if err := s.emit(line[:0], s.offset-s.empty, &hashed{hash: hash, leaf: anchor.RecordLeafHash(hash)}, false); err != nil {
				return err
			}
		}
	case unterminated && !json.Valid(line) && checkEncoding(line, number) == nil:
		s.end.HalfWritten = len(line)
		return nil
	case s.empty > 0:
		return fault("empty-line", number, "an empty line inside the chain, as an editor leaves; remove it, or get the original file again")
	case !h.hasPrev || line[len(line)-1] != '}':
		if f := checkForm(line, number, h.hasPrev); f != nil {
			return f
		}
	}
	return s.emit(line, s.offset+int64(len(line)), h, unterminated)
}

func (s *scanner) emit(line []byte, end int64, h *hashed, unterminated bool) error {
	at := Position{Records: s.end.Records + 1, Head: h.hash, Offset: end}
	s.record = Record{
		Position: at, Line: line, Leaf: h.leaf, Unterminated: unterminated,
		Broken: !s.plain && (!h.hasPrev || h.prev != s.end.Head),
	}
	if err := s.visit(&s.record); err != nil {
		return err
	}
	s.end.Position = at
	return nil
}

const getOriginal = "a chain is hashed byte for byte, so get the original file again and copy it in binary mode"

func checkEncoding(line []byte, number uint64) *Fault {
	switch {
	case bytes.HasPrefix(line, []byte("\xef\xbb\xbf")):
		return fault("byte-order-mark", number, "starts with a byte-order mark, which an editor or PowerShell added; %s", getOriginal)
	case slices.Contains([]string{"\xff\xfe", "\xfe\xff", "{\x00", "\x00{"}, string(line[:min(2, len(line))])):
		return fault("utf-16", number, "the file was saved as UTF-16; %s", getOriginal)
	case line[len(line)-1] == '\r' || bytes.Contains(line, []byte("}\r{")):
		return fault("crlf-line-ends", number, "has CR or CRLF line ends, as Git or a text-mode transfer makes them; %s", getOriginal)
	}
	return nil
}

func checkForm(line []byte, number uint64, hasPrev bool) *Fault {
	if f := checkEncoding(line, number); f != nil {
		return f
	}
	trimmed := bytes.Trim(line, jsonskim.Space)
	last := trimmed[len(trimmed)-1]
	if !hasPrev && len(trimmed) == 1 && last == '{' || number == 1 && (last == '[' || last == '{' || last == ',') {
		return fault("pretty-printed", number, "the file was pretty-printed, so a record spans several lines; %s", getOriginal)
	}
	return nil
}
