package source

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
)

// SmallChain is the size in bytes up to which a chain is always read from its start, as that costs next to nothing.
const SmallChain = 1 << 20

// A Stamp shows cheaply that a file has changed. That of a missing file is zero.
type Stamp struct {
	// ID changes when the file is replaced by another.
	ID   uint64 `json:"id"`
	Size int64  `json:"size"`
	// Modified is in nanoseconds since 1970.
	Modified int64 `json:"modified"`
}

// Stamps are those of a source's files. Seal is zero if the source has none.
type Stamps struct {
	Chain, Seal Stamp
	// Rotated changes with any of a log's rotated files.
	Rotated uint64
}

// StampOf returns the stamp that the file at path has now.
func StampOf(path string) Stamp {
	return newStamp(os.Stat(path))
}

func newStamp(info fs.FileInfo, err error) Stamp {
	if err != nil {
		return Stamp{}
	}
	return Stamp{ID: fileID(info), Size: info.Size(), Modified: info.ModTime().UnixNano()}
}

// OpenRegular opens a file and gives its size. It refuses a pipe or a device, which might never end.
func OpenRegular(path string) (*os.File, int64, error) {
	if err := checkRegular(path); err != nil {
		return nil, 0, err
	}
	file, err := oatr.Open(path)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		_ = file.Close()
		return nil, 0, err
	}
	return file, info.Size(), nil
}

func checkRegular(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; save the evidence to a file first", path)
	}
	return err
}

// ReadAll reads one of the small files that go with a chain, and refuses one of more than limit bytes.
// Its errors call the file by name.
func ReadAll(file io.Reader, name string, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than %d bytes, the limit for such a file", name, limit)
	}
	return data, nil
}

// streamFile is [Source.Stream] for a chain that is one file.
func streamFile(path string) (*Content, error) {
	if err := checkRegular(path); err != nil {
		return nil, err
	}
	file, gaps, err := openChain(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	size := info.Size()
	return &Content{ReadCloser: fileSection{io.NewSectionReader(file, 0, size), file}, Size: size, Gaps: gaps}, nil
}

// A fileSection is some of a file's bytes. Closing it closes the file.
type fileSection struct {
	*io.SectionReader
	io.Closer
}

// A fileSnapshot is the part of a [Snapshot] that is the same for every chain that is one file.
type fileSnapshot struct {
	path string
	// file is nil if there is no such file. The chain then has no records.
	file  *os.File
	stamp Stamp
	gaps  gap.List
}

func snapshotFile(path string, mayBeMissing bool) (fileSnapshot, error) {
	file, gaps, err := openChain(path)
	if mayBeMissing && errors.Is(err, fs.ErrNotExist) {
		return fileSnapshot{path: path}, nil
	}
	if err != nil {
		return fileSnapshot{}, err
	}
	return fileSnapshot{path: path, file: file, stamp: newStamp(file.Stat()), gaps: gaps}, nil
}

func (s fileSnapshot) Stamp() Stamp { return s.stamp }

func (s fileSnapshot) Sync() error { return syncChain(s.file) }

func (s fileSnapshot) Close() error {
	if s.file == nil {
		return nil
	}
	return s.file.Close()
}

// canResume reports whether the file seems only to have grown since the bookmark was made.
func (s fileSnapshot) canResume(end Bookmark) bool {
	if end.Offset <= SmallChain {
		return false
	}
	now, then := s.stamp, end.File
	replaced := now.ID != then.ID
	cut := now.Size < end.Offset
	editedInPlace := now.Size == then.Size && now.Modified != then.Modified
	damagedBookmark := end.Start < 0 || end.Start > end.Offset
	if replaced || cut || editedInPlace || damagedBookmark {
		return false
	}
	lastRecord := sha256.New()
	_, err := io.Copy(lastRecord, io.NewSectionReader(s.file, end.Start, end.Offset-end.Start))
	return err == nil && anchor.Hash(lastRecord.Sum(nil)) == end.Head
}

// read is [oatr.Read] from opts.From to the snapshot's end. A fault names the file.
func (s fileSnapshot) read(opts oatr.ReadOptions, onGap func(gap.Gap) error, visit func(*oatr.Record) error) (oatr.End, error) {
	opts.Gaps = &gap.Reading{List: s.gaps, Visit: onGap}
	var rest io.Reader = strings.NewReader("")
	if s.file != nil {
		rest = io.NewSectionReader(s.file, opts.From.Offset, s.stamp.Size-opts.From.Offset)
	}
	end, err := oatr.Read(rest, opts, visit)
	if fault, ok := errors.AsType[*oatr.Fault](err); ok {
		fault.Detail = s.path + ": " + fault.Detail
	}
	return end, err
}
