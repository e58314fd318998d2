package audit

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

const maxBreaks = 20

// A scan is the one pass over a chain.
type scan struct {
	*audit
	// copyTo gets the chain's bytes, and onRecord each record, if they are set.
	copyTo   io.Writer
	onRecord func(*oatr.Record)

	tree  anchor.Tree
	head  anchor.Hash
	due   uint64 // the next number of records that a statement is about
	times timeline
	// unanchored holds the records after the last anchor, if there is a MaxLag.
	unanchored stretch
	// hidden counts the further records that other programs could find inside those lines.
	hidden uint64
	// recorded is the ts of the last claimed record, or zero.
	recorded time.Time
	// endsUnfinished says that the last record is a plain log's line without its newline. Then mayGrow says
	// that it is no whole JSON object, and endsTorn that it is what a crash leaves.
	endsUnfinished, mayGrow, endsTorn bool
	// fault is why reading stopped early, and torn says that the last line was not taken.
	fault *oatr.Fault
	torn  bool

	linked   bool     // some record has a prevHash
	breaks   []uint64 // the first that were not accepted
	broken   uint64
	accepted []uint64

	seal        *oatr.Seal
	sealFile    []byte
	sealErr     error
	sealMatches bool
}

func (c *scan) run(ctx context.Context) error {
	c.times = timeline{series: c.series, maxLag: c.MaxLag, tolerance: c.tolerance(), onRange: c.Range, stride: 1}
	c.readSeal() // first, since a recorder appends and then seals
	for _, s := range c.series {
		s.advance(ctx)
	}
	if err := c.reach(ctx); err != nil {
		return err
	}
	return c.evidence.readChain(func(r io.Reader, size int64) error {
		hasher, sum := hashAside()
		defer hasher.Close()
		r = io.TeeReader(r, hasher)
		if c.copyTo != nil {
			r = io.TeeReader(r, c.copyTo)
		}
		// Every chain is read as plain lines, so that no file can choose how it is judged.
		_, err := oatr.Read(r, oatr.ReadOptions{Plain: true}, func(record *oatr.Record) error {
			if record.Records%1024 == 0 {
				if c.Progress != nil {
					c.Progress(record.Offset, size)
				}
				if err := ctx.Err(); err != nil {
					return err
				}
			}
			return c.take(ctx, record)
		})
		if c.fault, _ = errors.AsType[*oatr.Fault](err); err == nil || c.fault != nil {
			_, err = io.Copy(io.Discard, r)
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", c.evidence.path, err)
		}
		c.report.Evidence.name(c.evidence.chainFile, sum())
		return nil
	})
}

// hashAside hashes what is written to w on another goroutine, since a whole file's hash cannot be
// split over cores and would hold up the reading. sum closes w, and returns the hash in hex.
func hashAside() (w io.WriteCloser, sum func() string) {
	written, w := io.Pipe()
	result := make(chan string, 1)
	go func() {
		hash := sha256.New()
		// A write returns once it is copied, so the buffer is larger than any.
		_, _ = io.CopyBuffer(hash, written, make([]byte, 256<<10)) // neither end can fail
		result <- hex.EncodeToString(hash.Sum(nil))
	}()
	return w, func() string {
		_ = w.Close()
		return <-result
	}
}

func (c *scan) take(ctx context.Context, r *oatr.Record) error {
	n, claimed := c.tree.Size()+1, c.tree.Size() < c.report.Anchored
	if !claimed && c.linked && len(bytes.TrimSpace(r.Line)) == 0 {
		return nil
	}
	if r.Unterminated && !c.isWhole(r, claimed) {
		c.torn = true
		return nil
	}
	if !c.Plain {
		c.checkLink(n, r.Line)
	}
	c.tree.Append(r.Leaf)
	c.head = r.Head
	if c.seal != nil && c.seal.Seq == n {
		c.sealMatches = c.seal.Head == r.Head
	}
	if !claimed {
		c.takeUnanchored(n, r)
		return nil
	}
	ts, dated := c.timeOf(r.Line)
	c.times.add(n, ts, dated)
	c.recorded = time.Time{}
	if dated {
		c.recorded = ts
	}
	if c.onRecord != nil {
		c.onRecord(r)
	}
	if c.Record != nil {
		if err := c.Record(n, r.Line); err != nil {
			return err
		}
	}
	if n == c.due {
		return c.reach(ctx)
	}
	return nil
}

func (c *scan) takeUnanchored(n uint64, r *oatr.Record) {
	c.hidden += max(1, countObjects(r.Line)) - 1
	if r.Unterminated && !c.linked {
		c.endsUnfinished = true
		c.mayGrow = r.Line[0] != '{' || !json.Valid(r.Line)
		c.endsTorn = isTorn(r.Line)
	}
	if c.MaxLag > 0 {
		ts, dated := c.timeOf(r.Line)
		c.unanchored.add(n, ts, dated)
	}
}

// isWhole tells a last record that only lacks its newline from one that is still being written.
func (c *scan) isWhole(r *oatr.Record, claimed bool) bool {
	if !isTorn(r.Line) {
		return true
	}
	if !claimed {
		return !c.linked && c.evidence.kind != kindHome
	}
	with := c.tree
	with.Append(r.Leaf)
	return slices.ContainsFunc(c.series, func(s *series) bool { return len(s.queue) > 0 && s.queue[0].Root == with.Root() })
}

func (c *scan) checkLink(n uint64, line []byte) {
	prev, ok := oatr.PrevHash(line)
	switch c.linked = c.linked || ok; {
	case ok && prev == c.head:
	case slices.Contains(c.AcceptBreaks, n):
		c.accepted = append(c.accepted, n)
	default:
		if c.broken++; c.broken <= maxBreaks {
			c.breaks = append(c.breaks, n)
		}
	}
}

// reach compares every statement that is about exactly the records read so far.
func (c *scan) reach(ctx context.Context) error {
	root := c.tree.Root()
	c.due = math.MaxUint64
	for _, s := range c.series {
		for ; len(s.queue) > 0 && s.queue[0].Seq == c.tree.Size(); s.advance(ctx) {
			m := s.queue[0]
			if err := c.times.reach(s, m, s.compare(m, root, c.head)); err != nil {
				return err
			}
			if c.MaxSilence > 0 && s.live == nil && !m.latest {
				p := pulseOf(s, m)
				p.recorded = c.recorded
				s.pulses = append(s.pulses, p)
			}
		}
		if len(s.queue) > 0 {
			c.due = min(c.due, s.queue[0].Seq)
		}
	}
	return nil
}

func (c *scan) readSeal() {
	if c.evidence.chainName != oatr.ChainFile {
		return
	}
	file, err := c.evidence.read(oatr.SealFile, oatr.MaxSealSize)
	if c.sealErr = err; err != nil {
		return
	}
	seal, err := oatr.ParseSeal(file)
	if c.sealErr = err; err == nil {
		c.seal, c.sealFile, c.sealMatches = &seal, file, seal.Seq == 0
	}
}
