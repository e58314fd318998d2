package statedir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/pins"
)

// A Latest is an install's latest statement, as far as it knows.
type Latest struct {
	*anchor.Statement
	// Index is the statement's place in Log.
	Index uint64
	Log   *policy.Log
	// Receipt and its Checkpoint are nil if the statement is known only from the last word of a log that has ended.
	Receipt    *anchor.Receipt
	Checkpoint *policy.Checkpoint
}

// ReadReceipt returns the statement in the saved receipt, which need not have today's quorum.
// If there is no receipt, or it is that of another key than id, the error wraps fs.ErrNotExist.
func (d Dir) ReadReceipt(id anchor.ID, p *policy.Policy) (*Latest, error) {
	return readReceipt(d.File(ReceiptFile), id, p)
}

func readReceipt(path string, id anchor.ID, p *policy.Policy) (*Latest, error) {
	file, err := durable.ReadFile(path, anchor.MaxReceiptSize)
	if err != nil {
		return nil, err
	}
	latest, err := openReceipt(file, id, p)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return latest, nil
}

func openReceipt(file []byte, id anchor.ID, p *policy.Policy) (*Latest, error) {
	receipt, err := anchor.ParseReceipt(file)
	if err != nil {
		return nil, err
	}
	statement, err := anchor.OpenStatement(receipt.Leaf)
	if err != nil {
		return nil, err
	}
	if statement.ID != id {
		return nil, fs.ErrNotExist // an earlier key left it
	}
	checkpoint, err := pins.OpenUndated(p, receipt)
	if err != nil {
		return nil, err
	}
	return &Latest{Statement: statement, Index: receipt.Index, Log: checkpoint.Log, Receipt: receipt, Checkpoint: checkpoint}, nil
}

// HasReceipt reports whether a receipt is saved, whatever it holds.
func (d Dir) HasReceipt() bool {
	_, err := os.Stat(d.File(ReceiptFile))
	return err == nil
}

// WriteReceipt saves the latest statement's receipt.
func (d Dir) WriteReceipt(receipt *anchor.Receipt) error {
	return d.write(ReceiptFile, receipt.Bytes())
}

// RemoveReceipt removes the saved receipt, if there is one.
func (d Dir) RemoveReceipt() error {
	err := d.Around(func() error { return os.Remove(d.File(ReceiptFile)) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
