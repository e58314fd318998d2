package gap

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

// PendingFile holds a home's gaps while its chain is being replaced by a shorter one.
//
// Two files have to change, and only one can change at a time. So the new gaps are written here first, after a line
// that says which chain they are for. Replacing the chain is then the one step that brings both into force.
//
//	anchorlog/pending-gaps/v1 <offset> <size> <hex SHA-256 of the chain's bytes there>
//	<the new content of File>
const PendingFile = "chain-gaps.pending"

const pendingHeader = "anchorlog/pending-gaps/v1 %d %d %x\n"

// A Landmark is a line that one chain file has at some offset, and that no other has there.
type Landmark struct {
	Offset, Size int64
	Hash         anchor.Hash
}

// Pending returns the content of a [PendingFile], given that of the new [File].
func (l Landmark) Pending(gaps []byte) []byte {
	return append(fmt.Appendf(nil, pendingHeader, l.Offset, l.Size, l.Hash[:]), gaps...)
}

// IsIn reports whether a chain has the line.
func (l Landmark) IsIn(chain io.ReaderAt) (bool, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, io.NewSectionReader(chain, l.Offset, l.Size))
	return anchor.Hash(sum.Sum(nil)) == l.Hash, err
}

// A FormatError says that a file of gaps could be read, but not understood.
type FormatError struct {
	Path string
	Err  error
}

func (e *FormatError) Error() string {
	return fmt.Sprintf("%s: %v; get the file again, unchanged", e.Path, e.Err)
}

// An Opener opens a file for reading.
type Opener func(path string) (*os.File, error)

// OpenChain opens a home's chain file together with its own gaps, even while
// both are being replaced, or after a crash in the middle of that. It writes nothing.
func (open Opener) OpenChain(path string) (*os.File, List, error) {
	const maxTries = 10
	for range maxTries {
		chain, err := open(path)
		if err != nil {
			return nil, nil, err
		}
		gaps, err := open.Beside(chain, filepath.Dir(path))
		// The gaps change only after the chain has. So they are this chain's if it is still in its place.
		replaced := WasReplaced(chain, path)
		if err == nil && !replaced {
			return chain, gaps, nil
		}
		_ = chain.Close()
		if !replaced {
			return nil, nil, err
		}
	}
	return nil, nil, fmt.Errorf("%s was replaced each time that it was opened; try again", path)
}

// WasReplaced reports whether path now leads to another file than the open one.
func WasReplaced(file *os.File, path string) bool {
	opened, openedErr := file.Stat()
	now, nowErr := os.Stat(path)
	return openedErr == nil && nowErr == nil && !os.SameFile(opened, now)
}

// Beside returns the gaps of a chain in the folder dir. It is for a caller who knows that the chain stays in its place.
func (open Opener) Beside(chain io.ReaderAt, dir string) (List, error) {
	path := filepath.Join(dir, PendingFile)
	file, inForce, err := open.PendingFor(chain, dir)
	if err == nil && !inForce {
		path = filepath.Join(dir, File)
		file, err = open.read(path, MaxFileSize)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	gaps, err := Parse(file)
	if err != nil {
		return nil, &FormatError{path, err}
	}
	return gaps, nil
}

// PendingFor returns the new content of [File], if dir has pending gaps and they are for this chain.
func (open Opener) PendingFor(chain io.ReaderAt, dir string) (gaps []byte, inForce bool, err error) {
	const roomForHeader = 200
	path := filepath.Join(dir, PendingFile)
	file, err := open.read(path, MaxFileSize+roomForHeader)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	text, _ := textfile.Decode(file) // what cannot be decoded has no header
	first, gaps, _ := bytes.Cut(text, []byte("\n"))
	var landmark Landmark
	var hash []byte
	_, err = fmt.Sscanf(string(first)+"\n", pendingHeader, &landmark.Offset, &landmark.Size, &hash)
	if err != nil || len(hash) != len(landmark.Hash) || landmark.Offset < 0 || landmark.Size <= 0 {
		return nil, false, &FormatError{path, errors.New("its first line does not say which chain it is for, in a form that this release reads")}
	}
	landmark.Hash = anchor.Hash(hash)
	inForce, err = landmark.IsIn(chain)
	return gaps, inForce, err
}

// read refuses a pipe or a device, which might never end.
func (open Opener) read(path string, limit int64) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file; save the evidence to a file first", path)
	}
	file, err := open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return nil, &FormatError{path, fmt.Errorf("it is larger than %d bytes, the limit for such a file", limit)}
	}
	return data, err
}
