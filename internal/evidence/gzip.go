package evidence

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/anchorlog/anchorlog/internal/gzfile"
	"github.com/anchorlog/anchorlog/internal/source"
)

// A tar file has its mark further in than other files do.
const (
	tarMarkOffset = 257
	tarMark       = "ustar"
)

// openGzip takes a file for a compressed chain, unless it plainly holds something else. It reads only the start.
func openGzip(path string, file io.Reader) (*Evidence, error) {
	start, err := io.ReadAll(io.LimitReader(gzfile.NewReader(file, path), int64(tarMarkOffset+len(tarMark))))
	if err != nil {
		return nil, err
	}
	if err := refuseWrapped(path, start); err != nil {
		return nil, err
	}
	e := fromSource(KindChain, path, source.PlainFile(path))
	e.Gzip = true
	return e, nil
}

// refuseWrapped keeps other things that were compressed from being accused as chains. start is that of what is inside.
func refuseWrapped(name string, start []byte) error {
	inside := Sample{Start: start}
	isTar := Sample{Start: start[min(len(start), tarMarkOffset):]}.startsWith(tarMark)
	if isTar || inside.IsZip() || inside.IsGzip() || inside.IsDisclosure() || inside.IsIntactReceipt() {
		return fmt.Errorf("%s is compressed with gzip, and holds something other than a chain; unpack it and audit what is inside", name)
	}
	return nil
}

// streamGzip inflates a file twice, and stores none of it. Damage may show only in the checksum
// at the end, and not every reader goes that far, so the first pass comes before any record is given out.
func (e *Evidence) streamGzip() (*source.Content, error) {
	file, size, err := source.OpenRegular(e.Path)
	if err != nil {
		return nil, err
	}
	inflatedSize, err := io.Copy(io.Discard, gzfile.NewReader(io.NewSectionReader(file, 0, size), e.Path))
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	text := e.inflate(io.NewSectionReader(file, 0, size))
	return &source.Content{ReadCloser: readCloser{text, file}, Size: inflatedSize}, nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

// inflate returns what is inside compressed. Once all of that is read, e.SHA256 is the hash of compressed.
func (e *Evidence) inflate(compressed io.Reader) io.Reader {
	sum := sha256.New()
	return &inflater{text: gzfile.NewReader(io.TeeReader(compressed, sum), e.Path), sum: sum, evidence: e}
}

type inflater struct {
	text     io.Reader
	sum      hash.Hash
	evidence *Evidence
}

func (r *inflater) Read(p []byte) (int, error) {
	n, err := r.text.Read(p)
	if errors.Is(err, io.EOF) {
		r.evidence.SHA256 = hex.EncodeToString(r.sum.Sum(nil))
	}
	return n, err
}
