package source

import (
	"errors"
	"io"
	"path/filepath"
	"strings"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/gzfile"
)

// IsGzip reports whether path is a regular file that starts as gzip data does.
func IsGzip(path string) bool {
	file, _, err := OpenRegular(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, gzfile.MagicSize)
	n, _ := file.ReadAt(start, 0) // a failure shows when the content is read
	return gzfile.HasMagic(start[:n])
}

// StreamGzip returns the chain in a compressed file. rawCopy, unless nil, gets the file's own bytes as they are read.
//
// It inflates the file more than once, and stores none of it. Damage may show only in the checksum at the
// end, and not every reader goes that far, so the first pass comes before any record is given out.
func StreamGzip(path string, rawCopy io.Writer) (*Content, error) {
	file, size, err := OpenRegular(path)
	if err != nil {
		return nil, err
	}
	inflatedSize, err := io.Copy(io.Discard, gzfile.NewReader(io.NewSectionReader(file, 0, size), path))
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	gaps, err := gapsOfGzip(path, gzfile.NewReader(io.NewSectionReader(file, 0, size), path))
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	var raw io.Reader = io.NewSectionReader(file, 0, size)
	if rawCopy != nil {
		raw = io.TeeReader(raw, rawCopy)
	}
	text := struct {
		io.Reader
		io.Closer
	}{gzfile.NewReader(raw, path), file}
	return &Content{ReadCloser: text, Size: inflatedSize, Gaps: gaps}, nil
}

// gapsOfGzip returns the gaps beside a home's compressed chain, if one of its events left exactly
// those. The copy may be from before a prune, and then the gaps are those of the chain as it is now.
func gapsOfGzip(path string, text io.Reader) (gap.List, error) {
	if filepath.Base(path) != oatr.ChainFile+".gz" {
		return nil, nil
	}
	noChain := strings.NewReader("") // pending gaps are never for a copy
	gaps, err := gap.Opener(oatr.Open).Beside(noChain, filepath.Dir(path))
	if err != nil || len(gaps) == 0 {
		return nil, err
	}
	binding, err := gaps.Bind(anchor.Hash{})
	if err != nil {
		return nil, err
	}
	var own gap.List
	_, err = oatr.Read(text, oatr.ReadOptions{Plain: true}, func(record *oatr.Record) error {
		event := gap.ParseEvent(record.Line)
		if event == nil || event.Gaps != binding.Gaps {
			return nil
		}
		own = gaps
		return oatr.SkipRest
	})
	if _, ok := errors.AsType[*oatr.Fault](err); ok {
		err = nil // the caller meets it too
	}
	return own, err
}
