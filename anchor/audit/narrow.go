package audit

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// narrow moves s.good and s.bad together until no statement lies between them.
// Without a bad one, it moves s.good as near to the end of a cut chain as it goes.
// It is a binary search with one request a step. The leaf hashes in question go
// to a temporary file, since memory must not grow with the chain.
func (c *scan) narrow(ctx context.Context, s *series) error {
	var low uint64
	if s.good != nil {
		low = s.good.Seq
	}
	top := c.tree.Size()
	if s.bad != nil {
		top = s.bad.Seq - 1 // no statement lies between top and s.bad
	}
	if top <= low || s.client == nil || !s.sampled || s.complete() || s.historyErr != nil {
		return nil
	}
	spool, err := os.CreateTemp("", "anchorlog-audit-")
	if err != nil {
		return err
	}
	// Without a name it is gone even if the process is killed. Windows removes no open file, so that comes again at the end.
	_ = os.Remove(spool.Name())
	defer func() { _, _ = spool.Close(), os.Remove(spool.Name()) }()
	base := low
	tree, err := c.spoolLeaves(ctx, spool, base, top)
	if err != nil {
		return err
	}
	for probes := 0; low < top; probes++ {
		if probes == maxProbes {
			return errors.New("it would take more than 50 requests")
		}
		middle := low + (top-low+1)/2
		page, _, err := s.history.statements(ctx, client.Query{From: middle, Limit: 1})
		if err != nil {
			return err
		}
		if len(page) == 0 || page[0].Statement.Seq > top {
			top = middle - 1
			continue
		}
		m, grown := markOf(page[0].Statement, page[0].Receipt.Index, page[0].Checkpoint), tree
		leaves := bufio.NewReader(io.NewSectionReader(spool, int64(low-base)*hashSize, int64(m.Seq-low)*hashSize))
		for leaf := new(anchor.Hash); grown.Size() < m.Seq; grown.Append(*leaf) {
			if _, err := io.ReadFull(leaves, leaf[:]); err != nil {
				return err
			}
		}
		if grown.Root() == m.Root {
			s.good, low, tree = m, m.Seq, grown
		} else {
			s.bad, top = m, middle-1
		}
	}
	return nil
}

const hashSize = int64(len(anchor.Hash{}))

// spoolLeaves returns the tree of the first base records, and writes the leaf hashes from there to top.
func (c *scan) spoolLeaves(ctx context.Context, spool io.Writer, base, top uint64) (tree anchor.Tree, err error) {
	w := bufio.NewWriter(spool)
	err = c.evidence.readChain(func(r io.Reader, _ int64) error {
		_, err := oatr.Read(r, oatr.ReadOptions{Plain: true}, func(record *oatr.Record) error {
			switch {
			case record.Records > top:
				return oatr.SkipRest
			case record.Records > base:
				_, _ = w.Write(record.Leaf[:]) // Flush reports it
			default:
				tree.Append(record.Leaf)
			}
			return ctx.Err()
		})
		return err
	})
	return tree, errors.Join(err, w.Flush())
}
