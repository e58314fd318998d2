package audit

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
)

// narrow locates a change that a sampled walk has only bracketed. It moves s.lastMatch and
// s.firstMismatch together until no statement lies between them. Without a mismatch, it moves
// s.lastMatch as near to the end of a cut chain as it goes. It is a binary search with one request a step.
func (c *chainScan) narrow(ctx context.Context, s *series) error {
	// The statements that are left to try are about more than low records, and at most high.
	low := s.matchedRecords()
	high := c.tree.Size()
	if s.firstMismatch != nil {
		high = s.firstMismatch.Seq - 1
	}
	logHasMore := !s.fromEvidence() && s.sampled && !s.complete() && s.historyErr == nil
	// The search needs the hash of every record in between.
	hasGap := slices.ContainsFunc(c.gaps.all.After(low), func(g gap.Gap) bool { return g.First <= high })
	if high <= low || !logHasMore || hasGap {
		return nil
	}

	spool, err := newLeafSpool(low)
	if err != nil {
		return err
	}
	defer spool.close()
	matching, err := c.fillSpool(ctx, spool, high)
	if err != nil {
		return err
	}
	for probes := 0; low < high; probes++ {
		if probes == maxProbes {
			return errors.New("it would take more than 50 requests")
		}
		middle := low + (high-low+1)/2
		page, _, err := s.history.statements(ctx, client.Query{From: middle, Limit: 1})
		if err != nil {
			return err
		}
		if len(page) == 0 || page[0].Statement.Seq > high {
			high = middle - 1
			continue
		}
		statement := statementOf(page[0])
		grown, err := spool.grow(matching, statement.Seq)
		if err != nil {
			return err
		}
		if grown.Root() == statement.Root {
			s.lastMatch = statement
			low = statement.Seq
			matching = grown
		} else {
			s.firstMismatch = statement
			high = middle - 1
		}
	}
	return nil
}

// fillSpool reads the chain again. It returns the tree over the records that the spool
// skips, and gives the spool the leaf hashes of those that follow, up to record last.
func (c *chainScan) fillSpool(ctx context.Context, spool *leafSpool, last uint64) (anchor.Tree, error) {
	var skipped anchor.Tree
	out := bufio.NewWriter(spool.file)
	onGap := func(g gap.Gap) error {
		if g.Last <= spool.skipped {
			g.AppendTo(&skipped)
		}
		return nil
	}
	err := c.evidence.ReadRecords(asPlainLines, onGap, func(record *oatr.Record) error {
		switch {
		case record.Records > last:
			return oatr.SkipRest
		case record.Records > spool.skipped:
			_, _ = out.Write(record.Leaf[:]) // Flush reports it
		default:
			skipped.Append(record.Leaf)
		}
		return ctx.Err()
	})
	return skipped, errors.Join(err, out.Flush())
}

// A leafSpool keeps leaf hashes in a temporary file, since memory must not grow with the chain.
type leafSpool struct {
	file *os.File
	// skipped is the number of records before the first one in the file.
	skipped uint64
}

func newLeafSpool(skipped uint64) (*leafSpool, error) {
	file, err := os.CreateTemp("", "anchorlog-audit-")
	if err != nil {
		return nil, err
	}
	// Without a name it is gone even if the process is killed. Windows removes no open file, so close tries again.
	_ = os.Remove(file.Name())
	return &leafSpool{file: file, skipped: skipped}, nil
}

func (s *leafSpool) close() {
	_ = s.file.Close()
	_ = os.Remove(s.file.Name())
}

// grow returns a copy of tree with the spool's further leaves added, up to that size.
func (s *leafSpool) grow(tree anchor.Tree, size uint64) (anchor.Tree, error) {
	if tree.Size() < s.skipped {
		return anchor.Tree{}, io.EOF // the chain was cut after the scan, so the spool is empty
	}
	const hashSize = int64(len(anchor.Hash{}))
	offset := int64(tree.Size()-s.skipped) * hashSize
	length := int64(size-tree.Size()) * hashSize
	leaves := bufio.NewReader(io.NewSectionReader(s.file, offset, length))
	var leaf anchor.Hash
	for tree.Size() < size {
		if _, err := io.ReadFull(leaves, leaf[:]); err != nil {
			return anchor.Tree{}, err
		}
		tree.Append(leaf)
	}
	return tree, nil
}
