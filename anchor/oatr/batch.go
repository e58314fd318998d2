package oatr

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
)

// maxBatchSize is the most bytes in a batch of more than one record.
const maxBatchSize = 16 << 20

// A batch is lines that go into the chain in one write, under one seal.
type batch struct {
	data    []byte
	records int
	end     Position // after the last record
}

// lineStart returns the members that the writer puts first. A nil ts is the present time.
func lineStart(prev anchor.Hash, ts []byte) []byte {
	if ts == nil {
		ts = time.Now().UTC().AppendFormat(nil, `"`+timeLayout+`"`)
	}
	return fmt.Appendf(nil, `{"v":1,"prevHash":"%x","ts":%s`, prev[:], ts)
}

// newBatch links as many of the first drafts as fit in a batch. It is empty if the first is too long for a line.
func (w *Writer) newBatch(drafts []*Draft) batch {
	b := batch{end: w.end}
	lacksNewline := w.size > 0 && w.size <= w.end.Offset
	if lacksNewline {
		b.data = []byte("\n")
	}
	for _, d := range drafts {
		start := lineStart(b.end.Head, d.ts)
		size := len(start) + len(d.rest) + len("}")
		overflows := b.records > 0 && len(b.data)+size >= maxBatchSize
		if size > MaxRecordSize || overflows {
			break
		}
		b.data = append(b.data, start...)
		b.data = append(b.data, d.rest...)
		b.data = append(b.data, '}')
		line := b.data[len(b.data)-size:]
		b.end = Position{Records: b.end.Records + 1, Head: sha256.Sum256(line), Offset: w.size + int64(len(b.data))}
		b.records++
		b.data = append(b.data, '\n')
	}
	return b
}

// appendBatch writes one batch of the first drafts, and returns how many are in the chain.
func (w *Writer) appendBatch(drafts []*Draft) (int, error) {
	if w.failed != nil {
		return 0, w.failed
	}
	b := w.newBatch(drafts)
	if b.records == 0 {
		return 0, errTooLarge
	}
	// A crash from here on leaves the lines unsealed, or only a part of them. findEnd repairs
	// both, but takes more than one line only if the batch was announced.
	if b.records > 1 {
		if err := w.writePending(b); err != nil {
			return 0, err
		}
		defer w.removePending()
	}
	// The new seal is written before the lines and takes its place after them, so a full
	// disk or a read-only folder shows while the chain is still untouched.
	inChain := false
	err := durable.Write(w.path(SealFile), w.perm, func(seal io.Writer) error {
		err := w.fill(seal, NewSeal(w.key, b.end.Records, b.end.Head).Bytes())
		if err != nil {
			return err
		}
		inChain, err = w.writeLines(b.data)
		return err
	})
	if !inChain {
		return 0, err
	}
	w.end = b.end
	w.size = w.end.Offset + 1
	if err != nil {
		// Further unsealed records would be more than a crash can explain.
		w.failed = err
		return b.records, fmt.Errorf("%w: %w", ErrUnsealed, err)
	}
	return b.records, nil
}

// writeLines appends a batch's data, or takes back what it wrote of it.
// If that fails too, the batch may be in the chain in spite of the error.
func (w *Writer) writeLines(data []byte) (inChain bool, err error) {
	written, err := w.chain.Write(data)
	if err == nil {
		err = w.chain.Sync()
	}
	if err == nil {
		return true, nil
	}
	if written == 0 {
		return false, err
	}
	if os.Truncate(w.path(ChainFile), w.size) == nil {
		// Without this sync, a power cut could bring back a record that was reported as not written.
		_ = w.chain.Sync()
		return false, err
	}
	w.failed = err
	// The next writer keeps a batch that lacks only its last newline, and removes any less.
	return written >= len(data)-1, err
}
