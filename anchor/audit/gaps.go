package audit

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
)

// A gap is a run of anchored records for which the evidence has only hashes. This file has the
// scan's part in that (section 10.4 of the specification), and excuses.go draws the conclusions.

// A gapCheck is what the scan finds out about a chain's gaps.
type gapCheck struct {
	// expected says that the evidence is of a form that has gaps.
	expected bool
	// all has the evidence's gaps, of which the first len(taken) have been taken.
	all   gap.List
	taken []takenGap
	// prefix is how many records are missing at the start, and omitted how many so far.
	prefix, omitted uint64
	// unread says why files that may have the gaps' records were not used.
	unread []string
	// fileMissing says that there are no gaps, though a record tells of a prune or an erasure.
	fileMissing bool
	// justTaken says that the last record so far is in a gap, so its hash is not known.
	justTaken bool
	// namedRoots has an entry for each number of records that an erasure's statement has. It is nil until that root is known.
	namedRoots map[uint64]*anchor.Hash
}

// A takenGap is a gap with what the matching statements that cover it show.
type takenGap struct {
	gap.Gap
	// by is their earliest time, and undated says that one of them has none.
	by      time.Time
	undated bool
	// firstIndexes has their lowest index in each log, by origin. It is kept only if there are erasures.
	firstIndexes map[string]uint64
	// behindHole says that a pack may lack the first receipt that covers it. holeStart is the time before that hole, or zero.
	behindHole bool
	holeStart  time.Time
}

func (g *takenGap) putBehindHole(start time.Time) {
	if !g.behindHole || start.Before(g.holeStart) {
		g.holeStart = start
	}
	g.behindHole = true
}

// expectGaps takes the evidence's gaps before the chain is read. It refuses those over unanchored records.
func (c *chainScan) expectGaps(gaps gap.List) error {
	p := c.evidence.Pack()
	c.gaps = gapCheck{expected: len(gaps) > 0 || p != nil && p.MayHaveGaps, all: gaps, prefix: gaps.Prefix()}
	if len(gaps) == 0 {
		return nil
	}
	if c.Fleet != nil && len(c.Fleet.Erasures) > 0 {
		c.gaps.namedRoots = map[uint64]*anchor.Hash{}
		for _, erasure := range c.Fleet.Erasures {
			c.gaps.namedRoots[erasure.Statement.Records] = nil
		}
	}
	anchored := c.report.Anchored
	if c.excerpt != nil && c.excerpt.hasEnd {
		return c.excerpt.checkEnd(gaps)
	}
	beyond := gaps.After(anchored)
	if len(beyond) > 0 && c.lookupsFresh && len(c.series) > 0 && c.tailIsOwn() {
		return fmt.Errorf("%s has a gap for %s, but these ids have anchored only %d records, and only anchored records can be left out; "+
			"if the chain has had other keys, give all its ids", c.evidence.Path, describeRecords(beyond[0].First, beyond[0].Last), anchored)
	}
	return nil
}

// takeGaps takes the gaps that start at the next record.
func (c *chainScan) takeGaps(ctx context.Context) error {
	gaps := &c.gaps
	for len(gaps.taken) < len(gaps.all) && gaps.all[len(gaps.taken)].First == c.tree.Size()+1 {
		if err := c.takeGap(ctx, gaps.all[len(gaps.taken)]); err != nil {
			return err
		}
	}
	return nil
}

func (c *chainScan) takeGap(ctx context.Context, g gap.Gap) error {
	if c.excerpt != nil && !c.excerpt.addGap(g) {
		c.gaps.all = c.gaps.all[:len(c.gaps.taken)]
		return nil
	}
	c.lastRecordTime = time.Time{}
	for _, s := range c.series {
		for len(s.queue) > 0 && s.queue[0].Seq < g.Last {
			statement := s.queue[0]
			s.latestInGap = statement.fromLookup
			c.timeline.passOver()
			c.noteHole(s, statement, false)
			c.noteSignOfLife(s, statement)
			s.advance(ctx)
		}
	}
	g.AppendTo(&c.tree)
	c.gaps.taken = append(c.gaps.taken, takenGap{Gap: g})
	c.gaps.omitted += g.Count()
	c.gaps.justTaken = true
	c.noteNamedRoot()
	c.stamps.compare(&c.tree)
	if g.First <= c.report.Anchored {
		c.timeline.pending.addGap(g.First, min(g.Last, c.report.Anchored))
	}
	if c.onGap != nil {
		c.onGap(g)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return c.compareStatements(ctx)
}

// noteNamedRoot keeps the tree's root if an erasure names a statement of its size.
func (c *chainScan) noteNamedRoot() {
	if _, ok := c.gaps.namedRoots[c.tree.Size()]; ok {
		c.gaps.namedRoots[c.tree.Size()] = new(c.tree.Root())
	}
}

// cover takes a statement that matches the records so far. It is noted only for the
// last gap, and passBack hands it on to the earlier ones, which it covers too.
func (g *gapCheck) cover(s *series, statement *loggedStatement) {
	if len(g.taken) == 0 {
		return
	}
	last := &g.taken[len(g.taken)-1]
	last.undated = last.undated || statement.time.IsZero()
	last.lowerTime(statement.time)
	// Anybody can make a receipt that the policy does not vouch for, and choose its index.
	if g.namedRoots != nil && !statement.time.IsZero() {
		last.lowerIndex(s.log.Origin, statement.index)
	}
}

func (g *gapCheck) passBack() {
	for i := len(g.taken) - 1; i > 0; i-- {
		earlier, next := &g.taken[i-1], &g.taken[i]
		earlier.undated = earlier.undated || next.undated
		earlier.lowerTime(next.by)
		for origin, index := range next.firstIndexes {
			earlier.lowerIndex(origin, index)
		}
	}
}

func (g *takenGap) lowerTime(t time.Time) {
	if g.by.IsZero() || !t.IsZero() && t.Before(g.by) {
		g.by = t
	}
}

func (g *takenGap) lowerIndex(origin string, index uint64) {
	if g.firstIndexes == nil {
		g.firstIndexes = map[string]uint64{}
	}
	lowest, ok := g.firstIndexes[origin]
	if !ok || index < lowest {
		g.firstIndexes[origin] = index
	}
}

// takeEmptyLines takes the empty lines at the end of a pack with gaps, as far as they are claimed. A reader
// drops those, but here the text that made them records may have been left out. size is that of the chain's file.
func (c *chainScan) takeEmptyLines(ctx context.Context, end oatr.End, size int64) error {
	if !c.gaps.expected || c.evidence.Pack() == nil {
		return nil
	}
	emptyLines := size - end.Offset
	if end.Records > 0 {
		emptyLines-- // the last record's own newline
	}
	hash := sha256.Sum256(nil)
	for ; emptyLines > 0 && c.tree.Size() < c.report.Anchored; emptyLines-- {
		record := oatr.Record{Position: oatr.Position{Head: hash}, Line: []byte{}, Leaf: anchor.RecordLeafHash(hash)}
		if err := c.take(ctx, &record); err != nil {
			return err
		}
	}
	return nil
}

// A countingReader counts the bytes that are read through it.
type countingReader struct {
	io.Reader
	bytes int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.bytes += int64(n)
	return n, err
}
