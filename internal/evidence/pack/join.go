package pack

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// OpenFile opens a zipped pack.
func OpenFile(zipPath string) (*Pack, error) {
	file, err := os.Open(zipPath)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	var p *Pack
	if err == nil {
		p, err = OpenZip(zipPath, file, info.Size())
	}
	if err != nil {
		_ = file.Close()
	}
	return p, err
}

// Join writes one whole pack of an install from zipped packs that have been audited. The first has no gaps. Each later one has
// gaps only at its start, for records that those before it show. The lookups and the seal are the last one's.
// It verifies nothing. Its error may be [ErrTooDense].
func Join(ctx context.Context, out io.Writer, method uint16, id anchor.ID, paths []string) error {
	var parts []*Pack
	for _, zipPath := range paths {
		p, err := OpenFile(zipPath)
		if err != nil {
			return err
		}
		defer p.Close()
		parts = append(parts, p)
	}
	w := NewWriter(out, method, time.Now())
	if err := w.joinChains(ctx, parts); err != nil {
		return err
	}
	last := parts[len(parts)-1]
	seal, err := last.ReadSeal()
	if err == nil {
		err = w.add(oatr.SealFile, seal)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, name := range last.zipNames {
		if path.Dir(name) != path.Join(AnchorsFolder, id.String()) || !strings.HasSuffix(name, LookupSuffix) {
			continue
		}
		if err := w.copyFrom(last, name); err != nil {
			return err
		}
		if err := w.joinReceipts(parts, strings.TrimSuffix(name, LookupSuffix)+ReceiptsSuffix); err != nil {
			return err
		}
	}
	return w.finishAs(last)
}

// joinChains takes from each part the records up to where the next part starts, and from the last all the rest.
func (w *Writer) joinChains(ctx context.Context, parts []*Pack) error {
	chain, err := w.StartChain()
	if err != nil {
		return err
	}
	skipped := make([]uint64, len(parts), len(parts)+1)
	for i, part := range parts {
		gaps, err := part.ReadGaps()
		if err != nil {
			return err
		}
		skipped[i] = gaps.Prefix()
	}
	skipped = append(skipped, math.MaxUint64)
	buffered := bufio.NewWriterSize(chain, 64<<10)
	var written uint64
	for i, part := range parts {
		if skipped[i] > written {
			return fmt.Errorf("%s starts after record %d, and the packs before it end at %d", part.path, skipped[i], written)
		}
		written, err = copyLines(ctx, buffered, part, skipped[i], written, skipped[i+1])
		if err != nil {
			return err
		}
	}
	return buffered.Flush()
}

// copyLines copies the lines after number written, up to number last, from a part that leaves out the first skipped.
// It returns the number of the last that has now been written. Only the very last line of all may lack its newline.
func copyLines(ctx context.Context, out *bufio.Writer, part *Pack, skipped, written, last uint64) (uint64, error) {
	content, err := part.Stream()
	if err != nil {
		return 0, err
	}
	defer content.Close()
	lines := bufio.NewReaderSize(content, 64<<10)
	for number := skipped + 1; number <= last && ctx.Err() == nil; number++ {
		line, err := lines.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		if len(line) == 0 {
			break
		}
		if err != nil && last != math.MaxUint64 {
			line = append(line, '\n')
		}
		if number > written {
			_, _ = out.Write(line) // Flush reports any error
			written = number
		}
	}
	return written, ctx.Err()
}

func (w *Writer) copyFrom(p *Pack, name string) error {
	from, _, err := p.open(name)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := w.start(name)
	if err == nil {
		_, err = io.Copy(to, from)
	}
	return err
}

// joinReceipts writes each statement's receipt once, from the first part that has it. Without any, it writes no file.
func (w *Writer) joinReceipts(parts []*Pack, name string) error {
	var receipts ReceiptWriter
	var next uint64
	for _, part := range parts {
		var writeErr error
		err := part.eachReceipt(name, func(receipt *anchor.Receipt) bool {
			if receipts.lines == nil {
				var file io.Writer
				file, writeErr = w.start(name)
				receipts = ReceiptWriter{json.NewEncoder(file)}
			}
			if writeErr == nil && receipt.Index >= next {
				next = receipt.Index + 1
				writeErr = receipts.Add(receipt)
			}
			return writeErr == nil
		})
		if err := errors.Join(err, writeErr); err != nil {
			return err
		}
	}
	return nil
}

// EachReceipt visits the receipts of one install in one log, unverified, until visit returns false.
func (p *Pack) EachReceipt(id anchor.ID, origin string, visit func(*anchor.Receipt) bool) error {
	return p.eachReceipt(anchorsFile(id, origin, ReceiptsSuffix), visit)
}

func (p *Pack) eachReceipt(name string, visit func(*anchor.Receipt) bool) error {
	reader, err := p.openReceipts(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer reader.Close()
	for line, more := reader.Next(); more; line, more = reader.Next() {
		data, err := line.Decode()
		if err != nil {
			return reader.describe(err)
		}
		receipt, err := anchor.ParseReceipt(data)
		if err != nil || !visit(receipt) {
			return reader.describe(err)
		}
	}
	return reader.Err()
}

// finishAs ends the zip with another pack's manifest, changed to say that this one has no gaps.
func (w *Writer) finishAs(other *Pack) error {
	file, err := other.readFile(ManifestFile, maxManifestSize)
	if err != nil {
		return err
	}
	var members map[string]any
	if err := json.Unmarshal(file, &members); err != nil {
		return err
	}
	members["format"] = format
	delete(members, "since")
	return w.finish(func(manifest io.Writer) error {
		doc := json.NewEncoder(manifest)
		doc.SetIndent("", "  ")
		return doc.Encode(members)
	})
}
