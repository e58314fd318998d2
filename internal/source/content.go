package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
)

// Content is a chain as an auditor reads it: the lines that are there, and gaps for those that are not.
// It ends where the chain ended when it was opened. Its caller must close it.
type Content struct {
	io.ReadCloser
	// Size is the number of bytes, or an estimate if they have to be decompressed.
	Size int64
	Gaps gap.List
	// Files has the paths that are read, in order, if the chain is several files.
	Files []string
	// Notes are sentences for a report, about files that were not read.
	Notes []string
	// Unread says, for each file that may have the records of a gap, why it was not used. The likeliest is first.
	Unread []string
}

// NoContent returns that of a chain whose file is missing.
func NoContent() *Content { return &Content{ReadCloser: io.NopCloser(strings.NewReader(""))} }

// ReadRecords is [oatr.Read] with the records' true numbers. onGap may be nil.
func (c *Content) ReadRecords(opts oatr.ReadOptions, onGap func(gap.Gap) error, visit func(*oatr.Record) error) (oatr.End, error) {
	opts.Gaps = &gap.Reading{List: c.Gaps, Visit: onGap}
	return oatr.Read(c, opts, visit)
}

// ReadGaps parses a file of gaps. Its errors call the file by name.
func ReadGaps(file io.Reader, name string) (gap.List, error) {
	data, err := ReadAll(file, name, gap.MaxFileSize)
	if err != nil {
		return nil, err
	}
	gaps, err := gap.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; get the file again, unchanged", name, err)
	}
	return gaps, nil
}

// openChain opens a chain's file with its gaps. Gaps beside a file of another name than a home's are some other chain's.
func openChain(path string) (*os.File, gap.List, error) {
	if filepath.Base(path) == oatr.ChainFile {
		return gap.Opener(oatr.Open).OpenChain(path)
	}
	file, err := oatr.Open(path)
	return file, nil, err
}

// Roots returns the root over a source's first n lines, for each n in counts at which it is known.
// The counts are those of earlier keys' last statements.
func Roots(ctx context.Context, s Source, counts map[uint64]bool) (map[uint64]anchor.Hash, error) {
	roots := map[uint64]anchor.Hash{}
	stream := s.Stream
	if log, ok := s.(Rotating); ok {
		// Its ledger has a cut wherever a key's last statement ended, so old files need not be read.
		stream = func() (*Content, error) { return log.StreamAfter(Shortcut{Records: everyRecord}) }
	}
	content, err := stream()
	if errors.Is(err, fs.ErrNotExist) {
		return roots, nil
	}
	if err != nil {
		return nil, err
	}
	defer content.Close()
	var tree anchor.Tree
	noteRoot := func() error {
		if counts[tree.Size()] {
			roots[tree.Size()] = tree.Root()
		}
		return ctx.Err()
	}
	onGap := func(g gap.Gap) error {
		g.AppendTo(&tree)
		return noteRoot()
	}
	_, err = content.ReadRecords(oatr.ReadOptions{Plain: true}, onGap, func(record *oatr.Record) error {
		tree.Append(record.Leaf)
		return noteRoot()
	})
	return roots, err
}
