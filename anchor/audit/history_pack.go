package audit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/evidence/pack"
)

// maxPageBytes ends a page of a pack's receipts early.
const maxPageBytes = 4 << 20

// A packHistory gives all of a pack's receipts for one lookup, verified and in order, whatever the query.
// A receipt that is false or out of order ends it with an error that wraps errFalseProof.
type packHistory struct {
	of   *lookupResult
	pack *pack.Pack
	open func(receipt []byte) (*client.Logged, error)

	reader *pack.ReceiptReader // nil until the first page
	last   *client.Logged      // the last receipt that was given
	done   bool                // there is no further page
}

// An openedLine is one line of a pack's receipts, with what it holds or why that is no good.
type openedLine struct {
	number int
	logged *client.Logged
	err    error
}

func (h *packHistory) close() {
	if h.reader != nil {
		h.reader.Close()
	}
}

func (h *packHistory) statements(ctx context.Context, _ client.Query) ([]*client.Logged, bool, error) {
	if h.reader == nil {
		reader, err := h.pack.OpenReceipts(h.of.id, h.of.log.Origin)
		h.done = err != nil
		if errors.Is(err, fs.ErrNotExist) {
			return nil, false, nil // a pack need not have receipts
		}
		if err != nil {
			return nil, false, err
		}
		h.reader = reader
	}
	page, falseProof := h.takeInOrder(h.openPage())
	readErr := h.reader.Err()
	// A zip that was damaged on the way accuses nobody, and its checksum comes last.
	if falseProof != nil && readErr == nil {
		readErr = h.reader.Drain()
	}
	if readErr != nil {
		return nil, false, readErr
	}
	if err := ctx.Err(); err != nil {
		return nil, false, err
	}
	return page, !h.done, falseProof
}

// verifyRest verifies the receipts that have not been asked for.
func (h *packHistory) verifyRest(ctx context.Context) error {
	for !h.done {
		if _, _, err := h.statements(ctx, client.Query{}); err != nil {
			return err
		}
	}
	return nil
}

// openPage verifies the next lines, on all cores.
func (h *packHistory) openPage() []*openedLine {
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	var page []*openedLine
	size := 0
	for !h.done && len(page) < client.MaxPage && size < maxPageBytes {
		line, ok := h.reader.Next()
		if !ok {
			h.done = true
			break
		}
		opened := &openedLine{number: line.Number}
		page = append(page, opened)
		size += line.Size()
		workers.Go(func() error {
			opened.logged, opened.err = h.openLine(line)
			return nil
		})
	}
	_ = workers.Wait()
	return page
}

func (h *packHistory) openLine(line pack.ReceiptLine) (*client.Logged, error) {
	file, err := line.Decode()
	if err != nil {
		return nil, err
	}
	logged, err := h.open(file)
	if err != nil {
		return nil, err
	}
	otherLog := logged.Checkpoint != nil && logged.Checkpoint.Log != h.of.log
	if logged.Statement.ID != h.of.id || otherLog {
		return nil, errors.New("the receipt is of another install or from another log")
	}
	return logged, nil
}

// takeInOrder returns the receipts up to the first line that is no good, and that line's error.
func (h *packHistory) takeInOrder(lines []*openedLine) ([]*client.Logged, error) {
	var page []*client.Logged
	for _, line := range lines {
		err := line.err
		// The receipts of lost records were verified when the series was shortened.
		if err == nil && h.of.isShortened() && line.logged.Receipt.Index > h.of.answer.Index {
			h.done = true
			break
		}
		if err == nil && !h.comesNext(line.logged) {
			err = errors.New("the receipt is out of order, or later than the lookup")
		}
		if err != nil {
			h.done = true
			return page, fmt.Errorf("%w: %s line %d: %w", errFalseProof, h.reader.Name, line.number, err)
		}
		page = append(page, line.logged)
		h.last = line.logged
	}
	return page, nil
}

// comesNext reports whether a statement lies between the last one that was given and the lookup's.
func (h *packHistory) comesNext(logged *client.Logged) bool {
	index, records := logged.Receipt.Index, logged.Statement.Seq
	withinLookup := index <= h.of.answer.Index && records <= h.of.answer.Statement.Seq
	afterLast := h.last == nil || index > h.last.Receipt.Index && records >= h.last.Statement.Seq
	return withinLookup && afterLast
}

// openReceipt verifies a statement's receipt, which may miss today's quorum.
// If the policy does not even know its log's key, the result has no Checkpoint.
func (a *audit) openReceipt(file []byte) (*client.Logged, error) {
	receipt, err := anchor.ParseReceipt(file)
	if err != nil {
		return nil, err
	}
	a.provePin(receipt)
	checkpoint, err := receipt.VerifyWithoutQuorum(a.Policy)
	if err != nil && !errors.Is(err, policy.ErrUntrusted) {
		return nil, err
	}
	statement, err := anchor.OpenStatement(receipt.Leaf)
	if err != nil {
		return nil, err
	}
	return &client.Logged{Receipt: receipt, Checkpoint: checkpoint, Statement: statement}, nil
}
