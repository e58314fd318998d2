package oatr

import (
	"bytes"
	"crypto/sha256"
	"hash"
	"io"
	"runtime"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
)

const (
	// chunkSize is how much is read at a time. A chunk grows beyond it only to hold a longer line.
	chunkSize = 128 << 10
	// firstChunkSize spares a short chain the memory of a whole chunk. A fleet's audit reads thousands of those.
	firstChunkSize = 16 << 10
	// readAhead bounds the memory of chunks that wait their turn.
	readAhead = 4 << 20
	// hashedLineSize is about the size of a hashedLine in memory.
	hashedLineSize = 112
)

// hashLines cuts a stream into chunks, hashes each on a goroutine of its own, and calls take
// with one after another in the stream's order. A chunk is reused once take has returned.
func hashLines(r io.Reader, opts ReadOptions, take func(*chunk) error) error {
	in := splitter{r: r}
	maxQueued := 4 * runtime.GOMAXPROCS(0)
	whole := startStreamHash(opts.Hash, maxQueued)
	defer func() { whole.finish(in.carry) }()
	var queue []*chunk
	queuedMemory := 0
	spare := new(chunk)
	for {
		for len(queue) < maxQueued && queuedMemory < readAhead && in.err == nil {
			if !in.fill(spare) {
				break
			}
			go spare.hash(opts.Plain)
			whole.add(spare.data)
			queue = append(queue, spare)
			queuedMemory += spare.memory()
			spare = new(chunk)
		}
		if len(queue) == 0 {
			if in.atEOF() {
				return nil
			}
			return in.err
		}
		oldest := queue[0]
		<-oldest.hashed
		if err := take(oldest); err != nil {
			return err
		}
		whole.awaitOldest()
		queue = queue[1:]
		queuedMemory -= oldest.memory()
		spare = oldest
	}
}

// A streamHash hashes all the chunks of a stream where they lie. That cannot be split over cores,
// so it has a goroutine of its own, which never waits for the lines. A nil streamHash does nothing.
type streamHash struct {
	chunks chan []byte
	// hashed gets a value for each chunk, and is closed after the last.
	hashed chan struct{}
}

// startStreamHash returns nil for a nil sum. At most maxQueued chunks may be added and not awaited.
func startStreamHash(sum hash.Hash, maxQueued int) *streamHash {
	if sum == nil {
		return nil
	}
	s := &streamHash{chunks: make(chan []byte, maxQueued+1), hashed: make(chan struct{}, maxQueued+1)}
	go func() {
		defer close(s.hashed)
		for data := range s.chunks {
			sum.Write(data)
			s.hashed <- struct{}{}
		}
	}()
	return s
}

func (s *streamHash) add(data []byte) {
	if s != nil {
		s.chunks <- data
	}
}

func (s *streamHash) awaitOldest() {
	if s != nil {
		<-s.hashed
	}
}

// finish adds the bytes that were read beyond the last chunk, and waits until all are hashed.
func (s *streamHash) finish(rest []byte) {
	if s == nil {
		return
	}
	s.chunks <- rest
	close(s.chunks)
	for range s.hashed { //nolint:revive // only the end matters
	}
}

// A chunk is a run of lines. Each has its newline, except perhaps the stream's last.
type chunk struct {
	data []byte
	// lines has room for an element for each line of data, or run of empty lines, and hash fills in the first used of them.
	// The goroutine that runs hash owns both until hashed is closed.
	lines  []hashedLine
	used   int
	hashed chan struct{}
}

// A hashedLine is what can be worked out about a line without knowing any other.
type hashedLine struct {
	size    int         // without the newline
	hash    anchor.Hash // the line's SHA-256
	leaf    anchor.Hash // its leaf hash in the records tree
	prev    anchor.Hash // its prevHash, if hasPrev
	hasPrev bool
	// emptyLines, unless 0, makes this stand for a run of that many. They are not hashed, as gzip packs a thousand into a byte.
	emptyLines int32
}

// memory returns about how many bytes the chunk takes up. With short lines, most of that is their hashes.
func (c *chunk) memory() int { return len(c.data) + hashedLineSize*len(c.lines) }

// hash fills in c.lines. The lines of a plain log have no prevHash to look for.
func (c *chunk) hash(plain bool) {
	defer close(c.hashed)
	rest := c.data
	for c.used = 0; len(rest) > 0; c.used++ {
		h := &c.lines[c.used]
		text := bytes.TrimLeft(rest, "\n")
		h.emptyLines = int32(len(rest) - len(text)) //nolint:gosec // a chunk is far smaller than 2 GiB
		if h.emptyLines > 0 {
			rest = text
			continue
		}
		var line []byte
		line, rest, _ = bytes.Cut(rest, []byte("\n"))
		h.size = len(line)
		h.hash = sha256.Sum256(line)
		h.leaf = anchor.RecordLeafHash(h.hash)
		if !plain {
			h.prev, h.hasPrev = PrevHash(line)
		}
	}
}

// A splitter cuts a stream into chunks.
type splitter struct {
	r     io.Reader
	carry []byte // what was read beyond the last chunk's last newline, and starts the next chunk
	err   error  // what ended the stream, or nil while there may be more

	started bool // the first chunk has been filled
}

func (s *splitter) atEOF() bool {
	return s.err == io.EOF //nolint:errorlint // a wrapped EOF is a failure
}

// fill puts the next lines in c, ready to be hashed. If there are none it returns false, and s.err says why.
func (s *splitter) fill(c *chunk) bool {
	size := chunkSize
	if !s.started {
		size = firstChunkSize
		s.started = true
	}
	data := append(slices.Grow(c.data[:0], size), s.carry...)
	cut := 0 // where the chunk ends, which is just after the last newline
	for cut == 0 && s.err == nil && len(data) <= MaxRecordSize {
		searched := len(data)
		data = s.readMore(data)
		newline := bytes.LastIndexByte(data[searched:], '\n')
		if newline >= 0 {
			cut = searched + newline + 1
		}
	}
	// A line past the limit goes out as it is, to be refused with its number.
	lineTooLong := cut == 0 && s.err == nil
	if s.atEOF() || lineTooLong {
		cut = len(data)
	}
	c.data = data[:cut]
	s.carry = append(s.carry[:0], data[cut:]...)
	if cut == 0 {
		return false
	}
	// The last byte ends a line whether or not it is a newline.
	lines := 1 + bytes.Count(c.data[:cut-1], []byte("\n"))
	// Each run of empty lines but the last is followed by a byte of text.
	lines = min(lines, 2*(cut-lines+1)+1)
	c.lines = slices.Grow(c.lines[:0], lines)[:lines]
	c.hashed = make(chan struct{})
	return true
}

// readMore appends up to chunkSize bytes of the stream to data.
func (s *splitter) readMore(data []byte) []byte {
	if cap(data)-len(data) < chunkSize/2 {
		// Doubling keeps the cost of a long line linear.
		data = slices.Grow(data, len(data))
	}
	limit := min(cap(data), len(data)+chunkSize)
	for len(data) < limit && s.err == nil {
		var n int
		n, s.err = s.r.Read(data[len(data):limit])
		data = data[:len(data)+n]
	}
	return data
}
