package strictzip

import (
	"archive/zip"
	"bufio"
	"bytes"
	"compress/flate"
	"errors"
	"hash"
	"hash/crc32"
	"io"
)

// IsEncrypted reports whether an entry needs a password.
func IsEncrypted(entry *zip.File) bool { return entry.Flags&flagEncrypted != 0 }

// hasDescriptor reports whether an entry's sizes follow its content. A tool that
// reads from the front then has to find the entry's end by what the content holds.
func hasDescriptor(entry *zip.File) bool { return entry.Flags&flagDescriptor != 0 }

// OpenEntry returns an entry's content. Unlike package zip's, the reader fails if a tool that
// reads from the front would find the entry's end elsewhere, and perhaps a hidden entry after it.
// Most of that shows only at the end, so read until io.EOF.
func OpenEntry(entry *zip.File) (io.Reader, error) {
	raw, err := entry.OpenRaw()
	if err != nil {
		return nil, err
	}
	r := &entryReader{entry: entry, raw: bufio.NewReaderSize(raw, 32<<10), crc: crc32.NewIEEE()}
	switch entry.Method {
	case zip.Store:
		r.content = r.raw
	case zip.Deflate:
		// From a buffered reader, package flate takes no byte more than it needs.
		r.content = flate.NewReader(r.raw)
	default:
		return nil, zip.ErrAlgorithm
	}
	return r, nil
}

// CheckEnd makes sure that all tools find an entry's end in the same place.
// It reads the entry, unless its header gives its size.
func CheckEnd(entry *zip.File) error {
	if !hasDescriptor(entry) {
		return nil
	}
	content, err := OpenEntry(entry)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, content)
	return err
}

type entryReader struct {
	entry *zip.File
	// raw gives the entry as it lies in the zip, and content what that inflates to.
	raw     *bufio.Reader
	content io.Reader
	// crc and size are those of the content so far.
	crc  hash.Hash32
	size uint64
	// recent holds the last bytes of a stored entry, in which a signature may have begun.
	recent []byte
}

func (r *entryReader) Read(p []byte) (int, error) {
	n, err := r.content.Read(p)
	_, _ = r.crc.Write(p[:n])
	r.size += uint64(n)
	if r.size > r.entry.UncompressedSize64 {
		return 0, zip.ErrFormat
	}
	endsAtSignature := r.entry.Method == zip.Store && hasDescriptor(r.entry)
	if endsAtSignature && r.meetsSignature(p[:n]) {
		return 0, errors.New("some unzip tools would end this entry early")
	}
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	if _, err := r.raw.ReadByte(); !errors.Is(err, io.EOF) {
		return 0, errors.New("other bytes follow the entry's compressed data")
	}
	if r.size != r.entry.UncompressedSize64 || r.crc.Sum32() != r.entry.CRC32 {
		return 0, zip.ErrChecksum
	}
	return n, io.EOF
}

// meetsSignature takes the next bytes of the content, and reports whether a descriptor's signature ends in them.
func (r *entryReader) meetsSignature(next []byte) bool {
	kept := min(len(r.recent), len(descriptorSignature)-1)
	r.recent = append(r.recent[:0], r.recent[len(r.recent)-kept:]...)
	r.recent = append(r.recent, next...)
	return bytes.Contains(r.recent, []byte(descriptorSignature))
}
