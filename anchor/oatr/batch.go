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
	data []byte
	ends []Position // after each record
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
	var b batch
	lacksNewline := w.size > 0 && w.size <= w.end.Offset
	if lacksNewline {
		b.data = []byte("\n")
	}
	end := w.end
	for _, d := range drafts {
		start := lineStart(end.Head, d.ts)
		size := len(start) + len(d.rest) + len("}")
		overflows := len(b.ends) > 0 && len(b.data)+size >= maxBatchSize
		if size > MaxRecordSize || overflows {
			break
		}
		b.data = append(b.data, start...)
		b.data = append(b.data, d.rest...)
		b.data = append(b.data, '}')
		line := b.data[len(b.data)-size:]
		end = Position{Records: end.Records + 1, Head: sha256.Sum256(line), Offset: w.size + int64(len(b.data))}
		b.ends = append(b.ends, end)
		b.data = append(b.data, '\n')
	}
	return b
}

// appendBatch writes one batch of the first drafts, and returns how many are in the chain.
func (w *Writer) appendBatch(drafts []*Draft) (inChain int, err error) {
	if w.failed != nil {
		return 0, w.failed
	}
	b := w.newBatch(drafts)
	if len(b.ends) == 0 {
		return 0, errTooLarge
	}
	// A crash from here on leaves some of the lines unsealed, and perhaps half of one. findEnd repairs
	// both, but seals more than one record only if the batch was announced.
	if len(b.ends) > 1 {
		if err := w.writePending(b); err != nil {
			return 0, err
		}
		defer w.removePending()
	}
	// The new seal is written before the lines and takes its place after them, so a full
	// disk or a read-only folder shows while the chain is still untouched.
	last := b.ends[len(b.ends)-1]
	err = durable.Write(w.path(SealFile), w.perm, func(seal io.Writer) error {
		err := w.fill(seal, NewSeal(w.key, last.Records, last.Head).Bytes())
		if err != nil {
			return err
		}
		inChain, err = w.writeLines(b)
		return err
	})
	if inChain == 0 {
		return 0, err
	}
	w.end = b.ends[inChain-1]
	w.size = w.end.Offset + 1
	if err != nil {
		// Further unsealed records would be more than a crash can explain.
		w.failed = err
		return inChain, fmt.Errorf("%w: %w", ErrUnsealed, err)
	}
	return inChain, nil
}

// writeLines appends a batch, or takes back what it wrote of it.
// If that fails too, some records may be in the chain in spite of the error.
func (w *Writer) writeLines(b batch) (inChain int, err error) {
	written, err := w.chain.Write(b.data)
	if err == nil {
		err = w.chain.Sync()
	}
	if err == nil {
		return len(b.ends), nil
	}
	if written == 0 {
		return 0, err
	}
	if os.Truncate(w.path(ChainFile), w.size) == nil {
		// Without this sync, a power cut could bring back a record that was reported as not written.
		_ = w.chain.Sync()
		return 0, err
	}
	w.failed = err
	for _, end := range b.ends {
		// A line that lacks only its newline is a record.
		if end.Offset <= w.size+int64(written) {
			inChain++
		}
	}
	return inChain, err
}
