package source

import (
	"io"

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
// It inflates the file twice, and stores none of it. Damage may show only in the checksum at the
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
	var raw io.Reader = io.NewSectionReader(file, 0, size)
	if rawCopy != nil {
		raw = io.TeeReader(raw, rawCopy)
	}
	text := struct {
		io.Reader
		io.Closer
	}{gzfile.NewReader(raw, path), file}
	return &Content{ReadCloser: text, Size: inflatedSize}, nil
}
