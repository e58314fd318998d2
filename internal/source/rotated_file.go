package source

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gzfile"
)

// A logFile is the live file or a rotated one, as a survey found it.
type logFile struct {
	path  string
	stamp Stamp
	live  bool
	// file is nil until it is needed.
	file *os.File
	// copied, unless nil, is read in the file's place.
	copied io.ReaderAt

	dated   bool
	sortKey string
	// place is its index among the files, oldest first.
	place int

	// sameStamp is the known file that had this very stamp, and ignored says that a file with it is no part of the chain.
	sameStamp *knownFile
	ignored   bool

	// end is after its last line, and startsWith has the digests of the known files with whose lines it starts.
	end        mark
	startsWith map[anchor.Hash]bool
	// unreadable says that a line after end is no record, and bad that the whole file is broken gzip.
	unreadable bool
	bad        error

	// known is the file of the ledger that it has turned out to be.
	known *knownFile
}

func (f *logFile) open() error {
	if f.file != nil {
		return nil
	}
	file, err := oatr.Open(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return ErrRotating
	}
	if err != nil {
		return err
	}
	if newStamp(file.Stat()).ID != f.stamp.ID {
		_ = file.Close()
		return ErrRotating
	}
	f.file = file
	return nil
}

func (f *logFile) close() {
	if f.file != nil {
		_ = f.file.Close()
		f.file = nil
	}
}

func (f *logFile) isYoungerThan(age time.Duration) bool {
	return time.Since(time.Unix(0, f.stamp.Modified)).Abs() < age
}

// isCompressed needs the file to be open.
func (f *logFile) isCompressed() bool {
	start := make([]byte, gzfile.MagicSize)
	n, _ := f.file.ReadAt(start, 0) // a failure shows when the text is read
	return !f.live && gzfile.HasMagic(start[:n])
}

// text returns the file's text from an offset on.
func (f *logFile) text(offset int64) (io.Reader, error) {
	if err := f.open(); err != nil {
		return nil, err
	}
	if f.copied != nil {
		return io.NewSectionReader(f.copied, offset, max(f.stamp.Size-offset, 0)), nil
	}
	if !f.isCompressed() {
		return io.NewSectionReader(f.file, offset, max(f.stamp.Size-offset, 0)), nil
	}
	text := gzfile.NewReader(io.NewSectionReader(f.file, 0, f.stamp.Size), f.path)
	_, err := io.CopyN(io.Discard, text, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return text, err
}

// readLines calls visit with each record after a mark, and with the mark after it. It reads the file as a plain log by itself.
func (f *logFile) readLines(ctx context.Context, from mark, visit func(*oatr.Record, mark) error) error {
	return f.readLinesUpTo(ctx, from, toTheEnd, visit)
}

// readLinesUpTo is readLines for the file as it was when its text had the given size.
func (f *logFile) readLinesUpTo(ctx context.Context, from mark, size int64, visit func(*oatr.Record, mark) error) error {
	at := from.lastNewline()
	text, err := f.text(at.Offset)
	if err != nil {
		return err
	}
	opts := oatr.ReadOptions{Plain: true, From: oatr.Position{Records: at.Lines, Head: at.Head, Offset: at.Offset}}
	_, err = oatr.Read(io.LimitReader(text, size-at.Offset), opts, func(record *oatr.Record) error {
		if record.Records%1024 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		at.moveTo(record)
		if at.Lines == from.Lines {
			// The line's start is a record already.
			if int64(len(record.Line)) <= from.Open.Size {
				return nil
			}
			dropStart(record, from.Open.Size)
			at.Start = from.Offset
			at.Head = record.Head
		}
		return visit(record, at)
	})
	if fault, ok := errors.AsType[*oatr.Fault](err); ok {
		fault.Detail = f.path + ": " + fault.Detail
	}
	return err
}

// examine reads the whole file, to find its end and which of the known ones it has on the way.
func (f *logFile) examine(ctx context.Context, ends knownEnds) error {
	f.startsWith = map[anchor.Hash]bool{}
	f.end = mark{}
	err := f.readLines(ctx, mark{}, func(record *oatr.Record, at mark) error {
		ends.noteIn(f.startsWith, record.Line, f.end, at)
		f.end = at
		return nil
	})
	if gzfile.IsBad(err) {
		f.bad = err
		f.startsWith = nil
		return nil
	}
	_, f.unreadable = errors.AsType[*oatr.Fault](err)
	if f.unreadable {
		return nil
	}
	return err
}

// isStartOf reports whether another file starts with all of this one's text, as far as that has been written.
func (f *logFile) isStartOf(other *logFile) (bool, error) {
	text, err := f.text(0)
	if err != nil {
		return false, err
	}
	otherText, err := other.text(0)
	if err != nil {
		return false, err
	}
	ours, theirs := make([]byte, 32<<10), make([]byte, 32<<10)
	for {
		n, err := io.ReadFull(text, ours)
		m, _ := io.ReadFull(otherText, theirs[:n])
		if !bytes.Equal(ours[:n], theirs[:m]) {
			return false, nil
		}
		if err != nil {
			return true, nil
		}
	}
}
