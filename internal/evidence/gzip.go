package evidence

import (
	"encoding/hex"
	"fmt"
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

// GzipSHA256 returns the hash of a compressed chain's file, in hex. The chain must have been read to its end.
func (e *Evidence) GzipSHA256() string { return hex.EncodeToString(e.gzipHash.Sum(nil)) }
