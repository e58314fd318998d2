package pack

import (
	"archive/zip"
	"bufio"
	"compress/flate"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
)

// ErrTooDense means that a pack shrank so much that [OpenZip] would take it for a zip bomb.
// It has to be written again with zip.Store.
var ErrTooDense = errors.New("compresses beyond what an audit accepts")

// A Writer makes a pack as a zip. Starting or adding a file ends the one before.
type Writer struct {
	method   uint16
	created  time.Time
	buffered *bufio.Writer
	zip      *zip.Writer
	// zipped counts the bytes of the zip, and inflated those of the files in it.
	zipped, inflated int64
	hasGaps, thinned bool
}

// NewWriter starts a pack whose files are compressed by method, which is zip.Deflate or zip.Store.
func NewWriter(out io.Writer, method uint16, created time.Time) *Writer {
	w := &Writer{method: method, created: created}
	w.buffered = bufio.NewWriterSize(countingWriter{out, &w.zipped}, 256<<10)
	w.zip = zip.NewWriter(w.buffered)
	w.zip.RegisterCompressor(zip.Deflate, func(entry io.Writer) (io.WriteCloser, error) {
		return flate.NewWriter(entry, flate.BestSpeed)
	})
	return w
}

// StartChain returns the writer for the chain's bytes.
func (w *Writer) StartChain() (io.Writer, error) { return w.start(oatr.ChainFile) }

// AddGaps adds the chain's gaps, which makes the pack one of the second version.
func (w *Writer) AddGaps(gaps gap.List) error {
	file, err := gaps.Format()
	if err != nil {
		return err
	}
	w.hasGaps = true
	return w.add(gap.File, file)
}

// AddSeal adds the seal's file.
func (w *Writer) AddSeal(file []byte) error { return w.add(oatr.SealFile, file) }

// AddLookup adds one install's lookup from one log.
func (w *Writer) AddLookup(id anchor.ID, origin string, lookup *anchor.Lookup) error {
	return w.add(LookupFile(id, origin), lookup.Bytes())
}

// StartReceipts returns the writer for the receipts of one install in one log.
func (w *Writer) StartReceipts(id anchor.ID, origin string) (ReceiptWriter, error) {
	file, err := w.start(anchorsFile(id, origin, ReceiptsSuffix))
	if err != nil {
		return ReceiptWriter{}, err
	}
	return ReceiptWriter{json.NewEncoder(file)}, nil
}

// MarkThinned says that receipts were left out, which makes the pack one of the third version.
func (w *Writer) MarkThinned() { w.thinned = true }

// Finish adds the manifest and ends the zip. Its error may be [ErrTooDense].
func (w *Writer) Finish(manifest Manifest) error {
	version := format
	if w.hasGaps {
		version = formatWithGaps
	}
	if w.thinned {
		version = formatThinned
	}
	if w.thinned && !w.hasGaps {
		if err := w.AddGaps(nil); err != nil {
			return err
		}
	}
	return w.finish(func(file io.Writer) error { return manifest.write(file, w.created, version) })
}

func (w *Writer) finish(writeManifest func(io.Writer) error) error {
	file, err := w.start(ManifestFile)
	if err == nil {
		err = writeManifest(file)
	}
	err = errors.Join(err, w.zip.Close(), w.buffered.Flush())
	if err != nil {
		return err
	}
	if uint64(w.inflated) > maxInflated(w.zipped) {
		return ErrTooDense
	}
	return nil
}

func (w *Writer) start(name string) (io.Writer, error) {
	file, err := w.zip.CreateHeader(&zip.FileHeader{Name: name, Method: w.method, Modified: w.created.UTC()})
	if err != nil {
		return nil, err
	}
	return countingWriter{file, &w.inflated}, nil
}

func (w *Writer) add(name string, data []byte) error {
	file, err := w.start(name)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return err
}

// A countingWriter adds the number of bytes that pass through it to total.
type countingWriter struct {
	io.Writer
	total *int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	*w.total += int64(len(p))
	return w.Writer.Write(p)
}
