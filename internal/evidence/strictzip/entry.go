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
	"sync"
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
	r := &entryReader{entry: entry, buffers: idleBuffers.Get().(*buffers), crc: crc32.NewIEEE()}
	r.raw.Reset(raw)
	switch entry.Method {
	case zip.Store:
		r.content = r.raw
	case zip.Deflate:
		r.content = r.inflater
		// From a buffered reader, package flate takes no byte more than it needs.
		return r, r.inflater.(flate.Resetter).Reset(r.raw, nil)
	default:
		return nil, zip.ErrAlgorithm
	}
	return r, nil
}

// buffers are the 100 KB that it takes to read an entry, however small. A fleet's audit reads many thousands, so they are used again.
type buffers struct {
	// raw gives the entry as it lies in the zip.
	raw      *bufio.Reader
	inflater io.Reader
}

var idleBuffers = sync.Pool{New: func() any {
	raw := bufio.NewReaderSize(nil, 32<<10)
	return &buffers{raw: raw, inflater: flate.NewReader(raw)}
}}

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
	// buffers is nil once the entry has been read to its end, and has passed.
	*buffers
	// content gives what the entry inflates to.
	content io.Reader
	// crc and size are those of the content so far.
	crc  hash.Hash32
	size uint64
	// recent holds the last bytes of a stored entry, in which a signature may have begun.
	recent []byte
}

func (r *entryReader) Read(p []byte) (int, error) {
	if r.buffers == nil {
		return 0, io.EOF
	}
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
	idleBuffers.Put(r.buffers)
	r.buffers = nil
	r.content = nil
	return n, io.EOF
}

// meetsSignature takes the next bytes of the content, and reports whether a descriptor's signature ends in them.
func (r *entryReader) meetsSignature(next []byte) bool {
	kept := min(len(r.recent), len(descriptorSignature)-1)
	r.recent = append(r.recent[:0], r.recent[len(r.recent)-kept:]...)
	r.recent = append(r.recent, next...)
	return bytes.Contains(r.recent, []byte(descriptorSignature))
}
