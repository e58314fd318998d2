package audit

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math/rand/v2"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

const (
	// maxRetrying is how long a request is repeated to a log that says it is busy.
	maxRetrying = 10 * time.Second
	// maxSampling is how long a slow log may hold up an audit whose verdict is already decided by its lookup.
	maxSampling = time.Minute
	// maxPageBytes ends a page of a pack's receipts early.
	maxPageBytes = 4 << 20
)

// retry repeats a request that was refused with a short Retry-After.
func retry(ctx context.Context, request func() error) error {
	for deadline := time.Now().Add(maxRetrying); ; {
		err := request()
		problem, ok := errors.AsType[*client.Problem](err)
		if !ok || problem.RetryAfter <= 0 || problem.RetryAfter > time.Until(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(problem.RetryAfter + rand.N(problem.RetryAfter/2+1)):
		}
	}
}

// A logHistory asks the log.
type logHistory struct {
	*question
	from    *client.Client
	hurried bool
	spent   time.Duration
}

func (h *logHistory) statements(ctx context.Context, q client.Query) (page []*client.Logged, more bool, err error) {
	if h.hurried && h.spent > maxSampling {
		return nil, false, fmt.Errorf("%w from %s in time: its history took more than %v", client.ErrUnreachable, h.log.Origin, maxSampling)
	}
	start := time.Now()
	err = retry(ctx, func() (err error) { page, more, err = h.from.Statements(ctx, h.id, q); return err })
	h.spent += time.Since(start)
	return page, more, err
}

// accepted yields the statements from an index on, up to the one in q's lookup, or ends
// with an error. The first follows the leaf with the hash previous, and each other the one
// before it. Only such an unbroken line proves that none is left out, and none is inert.
func (q *question) accepted(ctx context.Context, log *client.Client, from uint64, previous anchor.Hash) iter.Seq2[*client.Logged, error] {
	return func(yield func(*client.Logged, error) bool) {
		history, latest := &logHistory{question: q, from: log}, anchor.LeafHash(q.lookup.Statement)
		for {
			page, more, err := history.statements(ctx, client.Query{MinIndex: from})
			for _, l := range page {
				if l.Statement.Prev != previous || l.Receipt.Index > q.answer.Index {
					more = false
					break
				}
				previous, from = anchor.LeafHash(l.Receipt.Leaf), l.Receipt.Index+1
				if !yield(l, nil) || previous == latest {
					return
				}
			}
			if err == nil && !more {
				err = fmt.Errorf("the statements that the log %s gives do not lead to the one in its lookup", q.log.Origin)
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

// writeReceipts includes heartbeats, and demands an unbroken series of the log,
// whose fault would otherwise look like the maker's.
func (a *audit) writeReceipts(ctx context.Context, w io.Writer, s *series) error {
	lines := json.NewEncoder(w)
	for l, err := range s.accepted(ctx, s.live, 0, anchor.Hash{}) {
		if err != nil {
			a.report.Findings = []Finding{s.failure(err)}
			return errNotWritten
		}
		if err := lines.Encode(string(l.Receipt.Bytes())); err != nil {
			return err
		}
		if a.Progress != nil {
			a.Progress(int64(l.Receipt.Index), int64(s.latest.index)+1)
		}
	}
	return nil
}

// A packHistory gives all of a pack's receipts, in order, whatever the query.
type packHistory struct {
	*question
	evidence *evidence
	policy   *policy.Policy

	file  io.ReadCloser
	lines *bufio.Scanner
	line  int
	last  *client.Logged
	done  bool
}

func (h *packHistory) close() {
	if h.file != nil {
		_ = h.file.Close()
	}
}

func (h *packHistory) statements(ctx context.Context, _ client.Query) (page []*client.Logged, more bool, err error) {
	name := anchorName(h.question, receiptsSuffix)
	if h.lines == nil {
		f, _, err := h.evidence.open(name)
		if h.done = err != nil; errors.Is(err, fs.ErrNotExist) {
			return nil, false, nil
		} else if err != nil {
			return nil, false, err
		}
		h.file, h.lines = f, bufio.NewScanner(f)
		h.lines.Buffer(nil, 2*anchor.MaxReceiptSize)
	}
	items := h.openPage()
	readErr := h.lines.Err()
	if errors.Is(readErr, bufio.ErrTooLong) {
		items, readErr = append(items, &opened{line: h.line + 1, err: readErr}), nil
	}
	for _, item := range items {
		if item.err == nil && !h.inOrder(item.Logged) {
			item.err = errors.New("the receipt is out of order, or later than the lookup")
		}
		if item.err != nil {
			err, h.done = fmt.Errorf("%w: %s line %d: %w", errFalse, name, item.line, item.err), true
			break
		}
		page, h.last = append(page, item.Logged), item.Logged
	}
	// A zip that was damaged on the way accuses nobody, and its checksum comes last.
	if err != nil && readErr == nil {
		_, readErr = io.Copy(io.Discard, h.file)
	}
	if readErr != nil {
		return nil, false, fmt.Errorf("reading %s: %s: %w; get the pack again", h.evidence.path, name, readErr)
	}
	if ctx.Err() != nil {
		return nil, false, ctx.Err()
	}
	return page, !h.done, err
}

// check verifies the receipts that are left.
func (h *packHistory) check(ctx context.Context) error {
	for !h.done {
		if _, _, err := h.statements(ctx, client.Query{}); err != nil {
			return err
		}
	}
	return nil
}

func (h *packHistory) inOrder(l *client.Logged) bool {
	index, seq := l.Receipt.Index, l.Statement.Seq
	return index <= h.answer.Index && seq <= h.answer.Statement.Seq && (h.last == nil || index > h.last.Receipt.Index && seq >= h.last.Statement.Seq)
}

type opened struct {
	*client.Logged
	line int
	err  error
}

// openPage verifies the next lines, on all cores.
func (h *packHistory) openPage() (items []*opened) {
	var g errgroup.Group
	g.SetLimit(runtime.GOMAXPROCS(0))
	for size := 0; len(items) < client.MaxPage && size < maxPageBytes; {
		if h.done = h.done || !h.lines.Scan(); h.done {
			break
		}
		h.line++
		line := bytes.Clone(bytes.TrimSpace(h.lines.Bytes()))
		if len(line) == 0 {
			continue
		}
		item := &opened{line: h.line}
		items, size = append(items, item), size+len(line)
		g.Go(func() error {
			item.Logged, item.err = h.open(line)
			return nil
		})
	}
	_ = g.Wait()
	return items
}

func (h *packHistory) open(line []byte) (*client.Logged, error) {
	var text string
	if err := json.Unmarshal(line, &text); err != nil {
		return nil, err
	}
	l, err := openReceipt(h.policy, []byte(text))
	if err == nil && (l.Statement.ID != h.id || l.Checkpoint != nil && l.Checkpoint.Log != h.log) {
		return nil, errors.New("the receipt is of another install or from another log")
	}
	return l, err
}

// openReceipt verifies a statement's receipt, which may miss today's quorum.
// If the policy does not even know its log's key, the result has no Checkpoint.
func openReceipt(p *policy.Policy, file []byte) (*client.Logged, error) {
	r, err := anchor.ParseReceipt(file)
	if err != nil {
		return nil, err
	}
	checkpoint, err := r.VerifyWithoutQuorum(p)
	if err != nil && !errors.Is(err, policy.ErrUntrusted) {
		return nil, err
	}
	s, err := anchor.OpenStatement(r.Leaf)
	if err != nil {
		return nil, err
	}
	return &client.Logged{Receipt: r, Checkpoint: checkpoint, Statement: s}, nil
}
