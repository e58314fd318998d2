package audit

import (
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
	"compress/flate"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"math"
	"slices"
)

// Package zip finds entries through the directory at the end of a file, and is
// tolerant of the rest. Other tools start from the front, or guess differently at
// stray bytes, and would show a person other records than were audited. This file
// checks that every byte of a zip has only one meaning.

const (
	endSignature        = "PK\x05\x06"
	end64Signature      = "PK\x06\x06"
	locatorSignature    = "PK\x06\x07"
	directorySignature  = "PK\x01\x02"
	localSignature      = "PK\x03\x04"
	descriptorSignature = "PK\x07\x08"

	endSize, end64Size, locatorSize = 22, 56, 20
	directoryHeaderSize             = 46
	localHeaderSize                 = 30

	flagEncrypted  = 1 << 0
	flagDescriptor = 1 << 3
	zip64Field     = 1
)

// Numbers in a zip are little-endian.
func u16(b []byte, at int) uint64 { return uint64(binary.LittleEndian.Uint16(b[at:])) }
func u32(b []byte, at int) uint64 { return uint64(binary.LittleEndian.Uint32(b[at:])) }
func u64(b []byte, at int) uint64 { return binary.LittleEndian.Uint64(b[at:]) }

// A zipFile reads parts of a zip by offsets that a stranger chose.
type zipFile struct {
	io.ReaderAt
	size uint64
}

func (z zipFile) bytesAt(offset, n uint64) ([]byte, error) {
	if offset > z.size || n > z.size-offset {
		return nil, errors.New("a header points past its end")
	}
	b := make([]byte, n)
	_, err := z.ReadAt(b, int64(offset))
	return b, err
}

// A zipDirectory is where the end records say that the central directory lies.
type zipDirectory struct{ entries, size, offset uint64 }

// A placedEntry is an entry with the offset of its local header.
type placedEntry struct {
	*zip.File
	offset uint64
}

// checkLayout returns the extra fields of each entry's local header.
func (z zipFile) checkLayout(entries []*zip.File) (map[*zip.File][]byte, error) {
	directory, err := z.findDirectory()
	if err != nil {
		return nil, err
	}
	placed, err := z.place(entries, directory)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(placed, func(a, b placedEntry) int { return cmp.Compare(a.offset, b.offset) })
	placed = append(placed, placedEntry{offset: directory.offset})
	if placed[0].offset != 0 {
		return nil, errors.New("it starts with bytes that belong to no entry")
	}
	extras := map[*zip.File][]byte{}
	for i, entry := range placed[:len(entries)] {
		extras[entry.File], err = z.checkLocal(entry, placed[i+1].offset)
		if err != nil {
			return nil, fmt.Errorf("the entry %.200q: %w", entry.Name, err)
		}
	}
	return extras, nil
}

func (z zipFile) findDirectory() (zipDirectory, error) {
	searched := min(z.size, endSize+math.MaxUint16)
	tail, err := z.bytesAt(z.size-searched, searched)
	if err != nil {
		return zipDirectory{}, err
	}
	end := tail[max(0, bytes.LastIndex(tail, []byte(endSignature))):]
	if len(end) < endSize || !bytes.HasPrefix(end, []byte(endSignature)) || uint64(len(end)) != endSize+u16(end, 20) {
		return zipDirectory{}, errors.New("other bytes follow its end")
	}
	endsAt := z.size - uint64(len(end))
	d := zipDirectory{entries: u16(end, 10), size: u32(end, 12), offset: u32(end, 16)}
	consistent := u32(end, 4) == 0 && u16(end, 8) == d.entries

	// In a zip too short for a locator, the read fails and leaves none.
	locator, _ := z.bytesAt(endsAt-locatorSize, locatorSize)
	if bytes.HasPrefix(locator, []byte(locatorSignature)) {
		endsAt -= locatorSize + end64Size
		end64, err := z.bytesAt(endsAt, end64Size)
		if err != nil {
			return zipDirectory{}, err
		}
		wide := zipDirectory{entries: u64(end64, 32), size: u64(end64, 40), offset: u64(end64, 48)}
		consistent = consistent && bytes.HasPrefix(end64, []byte(end64Signature)) && u64(end64, 4) == end64Size-12 &&
			u32(locator, 4) == 0 && u64(locator, 8) == endsAt && u64(end64, 16) == 0 && u64(end64, 24) == wide.entries &&
			(d.entries == wide.entries || d.entries == math.MaxUint16) &&
			(d.size == wide.size || d.size == math.MaxUint32) &&
			(d.offset == wide.offset || d.offset == math.MaxUint32)
		d = wide
	}
	if !consistent || d.offset > endsAt || d.size != endsAt-d.offset {
		return zipDirectory{}, errors.New("its directory is not where its end record says, as when two zips are joined")
	}
	return d, nil
}

// place reads the directory for the offsets, which package zip keeps to itself.
func (z zipFile) place(entries []*zip.File, directory zipDirectory) (placed []placedEntry, err error) {
	errOther := errors.New("its directory does not hold what its end record says")
	at := directory.offset
	for _, entry := range entries {
		header, err := z.bytesAt(at, directoryHeaderSize)
		if err != nil || !bytes.HasPrefix(header, []byte(directorySignature)) || u16(header, 34) != 0 {
			return nil, errOther
		}
		numbers, err := widen(entry.Extra, u32(header, 24), u32(header, 20), u32(header, 42))
		if err != nil {
			return nil, err
		}
		placed = append(placed, placedEntry{entry, numbers[2]})
		at += directoryHeaderSize + u16(header, 28) + u16(header, 30) + u16(header, 32)
	}
	if uint64(len(entries)) != directory.entries || at != directory.offset+directory.size {
		return nil, errOther
	}
	return placed, nil
}

// extraFields returns the content of each of a header's extra fields that has the id.
func extraFields(extra []byte, id uint64) (fields [][]byte) {
	for len(extra) >= 4 {
		field := extra[4:min(len(extra), 4+int(u16(extra, 2)))]
		if u16(extra, 0) == id {
			fields = append(fields, field)
		}
		extra = extra[4+len(field):]
	}
	return fields
}

// widen replaces each number that is all ones with the next one from the zip64 extra field.
func widen(extra []byte, numbers ...uint64) ([]uint64, error) {
	fields := extraFields(extra, zip64Field)
	if len(fields) > 1 {
		return nil, errors.New("a header has two zip64 fields")
	}
	wide := bytes.Join(fields, nil)
	for i, n := range numbers {
		if n == math.MaxUint32 && len(wide) >= 8 {
			numbers[i], wide = u64(wide, 0), wide[8:]
		}
	}
	return numbers, nil
}

// checkLocal holds an entry's local header and descriptor against the directory.
// They have to end where the next thing in the file starts.
func (z zipFile) checkLocal(entry placedEntry, next uint64) (extra []byte, err error) {
	errOther := errors.New("its local header contradicts the directory")
	header, err := z.bytesAt(entry.offset, localHeaderSize)
	if err != nil || !bytes.HasPrefix(header, []byte(localSignature)) {
		return nil, errOther
	}
	rest, err := z.bytesAt(entry.offset+localHeaderSize, u16(header, 26)+u16(header, 28))
	if err != nil {
		return nil, err
	}
	name, extra := rest[:u16(header, 26)], rest[u16(header, 26):]
	flagsDiffer := (u16(header, 6)^uint64(entry.Flags))&(flagEncrypted|flagDescriptor) != 0
	if string(name) != entry.Name || flagsDiffer || u16(header, 8) != uint64(entry.Method) {
		return nil, errOther
	}
	sizes, err := widen(extra, u32(header, 22), u32(header, 18))
	if err != nil {
		return nil, err
	}
	described := entry.Flags&flagDescriptor != 0
	want := []uint64{entry.UncompressedSize64, entry.CompressedSize64, uint64(entry.CRC32)}
	for i, n := range append(sizes, u32(header, 14)) {
		if n != want[i] && (n != 0 || !described) {
			return nil, errOther
		}
	}

	const maxDescriptorSize = 24
	errGap := errors.New("it overlaps the next, or is followed by bytes that belong to no entry")
	start := entry.offset + localHeaderSize + uint64(len(rest))
	if start > next || entry.CompressedSize64 > next-start {
		return nil, errGap
	}
	end := start + entry.CompressedSize64
	if next-end > maxDescriptorSize || !described && end != next {
		return nil, errGap
	}
	descriptor, err := z.bytesAt(end, next-end)
	if err == nil && described && !describes(descriptor, entry.File) {
		return nil, errors.New("its data descriptor contradicts the directory")
	}
	return extra, err
}

func describes(descriptor []byte, entry *zip.File) bool {
	const narrow, wide = 12, 20
	if len(descriptor) == narrow+4 || len(descriptor) == wide+4 {
		descriptor = bytes.TrimPrefix(descriptor, []byte(descriptorSignature))
	}
	var compressed, uncompressed uint64
	switch len(descriptor) {
	case narrow:
		compressed, uncompressed = u32(descriptor, 4), u32(descriptor, 8)
	case wide:
		compressed, uncompressed = u64(descriptor, 4), u64(descriptor, 12)
	default:
		return false
	}
	return u32(descriptor, 0) == uint64(entry.CRC32) && compressed == entry.CompressedSize64 && uncompressed == entry.UncompressedSize64
}

// An entryReader gives an entry's content. Unlike package zip's, it fails if a tool
// that reads from the front would find the entry's end elsewhere, and perhaps a hidden entry after it.
type entryReader struct {
	entry   *zip.File
	raw     *bufio.Reader
	content io.Reader
	crc     hash.Hash32
	size    uint64
	// recent holds the last bytes of a stored entry, in which a signature may have begun.
	recent []byte
}

func openEntry(entry *zip.File) (*entryReader, error) {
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

func (r *entryReader) Read(p []byte) (int, error) {
	n, err := r.content.Read(p)
	_, _ = r.crc.Write(p[:n])
	r.size += uint64(n)
	if r.size > r.entry.UncompressedSize64 {
		return 0, zip.ErrFormat
	}
	if r.entry.Method == zip.Store && r.entry.Flags&flagDescriptor != 0 {
		kept := min(len(r.recent), len(descriptorSignature)-1)
		r.recent = append(append(r.recent[:0], r.recent[len(r.recent)-kept:]...), p[:n]...)
		if bytes.Contains(r.recent, []byte(descriptorSignature)) {
			return 0, errors.New("some unzip tools would end this entry early")
		}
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

// checkEntry reads an entry to its end.
func checkEntry(entry *zip.File) error {
	r, err := openEntry(entry)
	if err == nil {
		_, err = io.Copy(io.Discard, r)
	}
	return err
}
