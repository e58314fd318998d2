package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/evidence/pack"
)

const (
	// maxPageBytes ends a page of a pack's receipts early.
	maxPageBytes = 4 << 20
	// pagesAhead is enough for the cores to have one page to verify while another is inflated and the chain catches up with a third.
	pagesAhead = 3
)

// A packHistory gives all of a pack's receipts for one lookup, verified and in order, whatever the query.
// A receipt that is false or out of order ends it with an error that wraps errFalseProof.
type packHistory struct {
	of   *lookupResult
	pack *pack.Pack
	open func(receipt []byte) (*client.Logged, error)

	reader *pack.ReceiptReader // nil until the first page
	last   *client.Logged      // the last receipt that was given
	done   bool                // there is no further page
	// ahead has the pages after the last that was given, in order. They keep the cores busy while the chain is read.
	ahead []*receiptPage
}

// A receiptPage is some lines of a pack's receipts.
type receiptPage struct {
	// read is closed once the fields below are set, and the reader is free. opened is closed once the lines have their results.
	read, opened chan struct{}

	lines   []openedLine
	isLast  bool
	readErr error
}

// An openedLine is one line of a pack's receipts, with what it holds or why that is no good.
type openedLine struct {
	pack.ReceiptLine
	logged *client.Logged
	err    error
}

func (h *packHistory) close() {
	for _, page := range h.ahead {
		<-page.opened
	}
	if h.reader != nil {
		h.reader.Close()
	}
}

func (h *packHistory) statements(ctx context.Context, _ client.Query) ([]*client.Logged, bool, error) {
	if h.done {
		return nil, false, nil
	}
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
		h.startPage()
	}
	current := h.ahead[0]
	<-current.read
	h.done = current.isLast
	for !h.done && len(h.ahead) <= pagesAhead {
		h.startPage()
	}
	h.ahead = slices.Delete(h.ahead, 0, 1)
	<-current.opened
	page, falseProof := h.takeInOrder(current.lines)
	readErr := current.readErr
	// A zip that was damaged on the way accuses nobody, and its checksum comes last.
	if falseProof != nil && readErr == nil {
		readErr = h.drain()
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

// startPage adds a page to those ahead. It is read in the background once the one before has been, and then verified.
func (h *packHistory) startPage() {
	page := &receiptPage{read: make(chan struct{}), opened: make(chan struct{})}
	var before *receiptPage
	if len(h.ahead) > 0 {
		before = h.ahead[len(h.ahead)-1]
	}
	h.ahead = append(h.ahead, page)
	go func() {
		if before != nil {
			<-before.read
		}
		h.readPage(page)
		close(page.read)
		h.openPage(page)
		close(page.opened)
	}()
}

func (h *packHistory) readPage(page *receiptPage) {
	size := 0
	for len(page.lines) < client.MaxPage && size < maxPageBytes {
		line, ok := h.reader.Next()
		if !ok {
			page.isLast = true
			break
		}
		page.lines = append(page.lines, openedLine{ReceiptLine: line})
		size += line.Size()
	}
	page.readErr = h.reader.Err()
}

// openPage verifies a page's lines on all cores.
func (h *packHistory) openPage(page *receiptPage) {
	var workers sync.WaitGroup
	var taken atomic.Int64
	for range min(runtime.GOMAXPROCS(0), len(page.lines)) {
		workers.Go(func() {
			for i := int(taken.Add(1)) - 1; i < len(page.lines); i = int(taken.Add(1)) - 1 {
				line := &page.lines[i]
				line.logged, line.err = h.openLine(line.ReceiptLine)
			}
		})
	}
	workers.Wait()
}

// drain reads the rest of the file, and returns why it cannot.
func (h *packHistory) drain() error {
	for _, page := range h.ahead {
		<-page.read
		if page.readErr != nil {
			return page.readErr
		}
	}
	return h.reader.Drain()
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
func (h *packHistory) takeInOrder(lines []openedLine) ([]*client.Logged, error) {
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
			return page, fmt.Errorf("%w: %s line %d: %w", errFalseProof, h.reader.Name, line.Number, err)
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
	checkpoint, err := a.verifyReceipt(receipt)
	if err != nil && !errors.Is(err, policy.ErrUntrusted) {
		return nil, err
	}
	statement, err := anchor.OpenStatementOnce(receipt.Leaf, a.Policy.Memo())
	if err != nil {
		return nil, err
	}
	return &client.Logged{Receipt: receipt, Checkpoint: checkpoint, Statement: statement}, nil
}

// verifyReceipt is [anchor.Receipt.VerifyWithoutQuorum]. Neighbours often share a checkpoint, which is then not parsed again.
func (a *audit) verifyReceipt(receipt *anchor.Receipt) (*policy.Checkpoint, error) {
	last := a.lastOpened.Load()
	if last != nil && receipt.Leaf != nil && bytes.Equal(last.Note, receipt.Checkpoint) {
		err := anchor.VerifyInclusion(receipt.Index, last.Size, anchor.LeafHash(receipt.Leaf), receipt.Proof, last.Root)
		if err != nil {
			return nil, err
		}
		return last, nil
	}
	checkpoint, err := receipt.VerifyWithoutQuorum(a.Policy)
	if err == nil {
		a.lastOpened.Store(checkpoint)
	}
	return checkpoint, err
}
