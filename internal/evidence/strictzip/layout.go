package strictzip

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
)

var (
	errMisplacedDirectory = errors.New("its directory is not where its end record says, as when two zips are joined")
	errOtherDirectory     = errors.New("its directory does not hold what its end record says")
	errOtherLocalHeader   = errors.New("its local header contradicts the directory")
	errOtherDescriptor    = errors.New("its data descriptor contradicts the directory")
	errNotAdjacent        = errors.New("it overlaps the next, or is followed by bytes that belong to no entry")
)

// CheckLayout makes sure that the entries that package zip found, in its order, and their directory
// fill the whole file. It returns the extra fields of each entry's local header, which that package does not read.
func CheckLayout(file io.ReaderAt, size int64, entries []*zip.File) (map[*zip.File][]byte, error) {
	z := zipFile{file, uint64(size)}
	directory, err := z.findDirectory()
	if err != nil {
		return nil, err
	}
	placed, err := z.place(entries, directory)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(placed, func(a, b placedEntry) int { return cmp.Compare(a.offset, b.offset) })
	// The directory is where the last entry has to end.
	placed = append(placed, placedEntry{offset: directory.offset})
	if placed[0].offset != 0 {
		return nil, errors.New("it starts with bytes that belong to no entry")
	}
	localExtras := map[*zip.File][]byte{}
	for i, entry := range placed[:len(entries)] {
		extra, err := z.checkEntry(entry, placed[i+1].offset)
		if err != nil {
			return nil, fmt.Errorf("the entry %.200q: %w", entry.Name, err)
		}
		localExtras[entry.File] = extra
	}
	return localExtras, nil
}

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

// findDirectory reads the end records, and makes sure that the directory lies right before them.
func (z zipFile) findDirectory() (endRecord, error) {
	const maxCommentSize = math.MaxUint16
	tailSize := min(z.size, endSize+maxCommentSize)
	tail, err := z.bytesAt(z.size-tailSize, tailSize)
	if err != nil {
		return endRecord{}, err
	}
	fromSignature := tail[max(0, bytes.LastIndex(tail, []byte(endSignature))):]
	end, ok := parseEnd(fromSignature)
	if !ok {
		return endRecord{}, errors.New("other bytes follow its end")
	}
	directoryEnd := z.size - uint64(len(fromSignature))
	consistent := end.oneDisk

	// In a zip too short for a locator, the read fails and leaves none.
	locator, _ := z.bytesAt(directoryEnd-locatorSize, locatorSize)
	if hasSignature(locator, locatorSignature) {
		directoryEnd -= locatorSize + end64Size
		record, err := z.bytesAt(directoryEnd, end64Size)
		if err != nil {
			return endRecord{}, err
		}
		wide, ok := parseEnd64(record)
		consistent = consistent && ok && wide.oneDisk && locatorPointsTo(locator, directoryEnd) && end.agreesWith(wide)
		end = wide
	}
	endsThere := end.offset <= directoryEnd && end.size == directoryEnd-end.offset
	if !consistent || !endsThere {
		return endRecord{}, errMisplacedDirectory
	}
	return end, nil
}

// A placedEntry is an entry with the offset of its local header.
type placedEntry struct {
	*zip.File
	offset uint64
}

// place reads the directory for the offsets, which package zip keeps to itself.
func (z zipFile) place(entries []*zip.File, directory endRecord) ([]placedEntry, error) {
	var placed []placedEntry
	at := directory.offset
	for _, entry := range entries {
		record, err := z.bytesAt(at, directoryHeaderSize)
		if err != nil || !hasSignature(record, directorySignature) {
			return nil, errOtherDirectory
		}
		header := parseDirectoryHeader(record)
		if header.disk != 0 {
			return nil, errOtherDirectory
		}
		if err := widen(entry.Extra, &header.uncompressedSize, &header.compressedSize, &header.offset); err != nil {
			return nil, err
		}
		placed = append(placed, placedEntry{entry, header.offset})
		at += header.size
	}
	if uint64(len(entries)) != directory.entries || at != directory.offset+directory.size {
		return nil, errOtherDirectory
	}
	return placed, nil
}

// checkEntry holds an entry's local header and descriptor against the directory, and returns the
// header's extra fields. The entry has to end at next, where the next thing in the file starts.
func (z zipFile) checkEntry(entry placedEntry, next uint64) ([]byte, error) {
	extra, contentStart, err := z.checkLocalHeader(entry)
	if err != nil {
		return nil, err
	}
	if contentStart > next || entry.CompressedSize64 > next-contentStart {
		return nil, errNotAdjacent
	}
	contentEnd := contentStart + entry.CompressedSize64
	described := hasDescriptor(entry.File)
	between := next - contentEnd
	if between > maxDescriptorSize || !described && between > 0 {
		return nil, errNotAdjacent
	}
	record, err := z.bytesAt(contentEnd, between)
	if err != nil {
		return nil, err
	}
	if described && !describes(record, entry.File) {
		return nil, errOtherDescriptor
	}
	return extra, nil
}

// checkLocalHeader returns the header's extra fields, and the offset of the content after them.
func (z zipFile) checkLocalHeader(entry placedEntry) (extra []byte, contentStart uint64, err error) {
	record, err := z.bytesAt(entry.offset, localHeaderSize)
	if err != nil || !hasSignature(record, localSignature) {
		return nil, 0, errOtherLocalHeader
	}
	header := parseLocalHeader(record)
	rest, err := z.bytesAt(entry.offset+localHeaderSize, header.nameSize+header.extraSize)
	if err != nil {
		return nil, 0, err
	}
	name, extra := rest[:header.nameSize], rest[header.nameSize:]
	flagsDiffer := (header.flags^uint64(entry.Flags))&(flagEncrypted|flagDescriptor) != 0
	if string(name) != entry.Name || flagsDiffer || header.method != uint64(entry.Method) {
		return nil, 0, errOtherLocalHeader
	}
	if err := widen(extra, &header.uncompressedSize, &header.compressedSize); err != nil {
		return nil, 0, err
	}
	// A header may leave a number at zero if a descriptor gives it.
	agrees := func(local, inDirectory uint64) bool {
		return local == inDirectory || local == 0 && hasDescriptor(entry.File)
	}
	numbersAgree := agrees(header.uncompressedSize, entry.UncompressedSize64) &&
		agrees(header.compressedSize, entry.CompressedSize64) &&
		agrees(header.crc, uint64(entry.CRC32))
	if !numbersAgree {
		return nil, 0, errOtherLocalHeader
	}
	return extra, entry.offset + localHeaderSize + uint64(len(rest)), nil
}

// describes reports whether record is a descriptor that says of the entry what the directory says.
func describes(record []byte, entry *zip.File) bool {
	got, ok := parseDescriptor(record)
	want := descriptor{crc: uint64(entry.CRC32), compressedSize: entry.CompressedSize64, uncompressedSize: entry.UncompressedSize64}
	return ok && got == want
}
