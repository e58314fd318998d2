package strictzip

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
)

// The records of a zip, as PKWARE's APPNOTE.TXT defines them. Sizes are those of the fixed parts.
const (
	endSignature        = "PK\x05\x06"
	end64Signature      = "PK\x06\x06"
	locatorSignature    = "PK\x06\x07"
	directorySignature  = "PK\x01\x02"
	localSignature      = "PK\x03\x04"
	descriptorSignature = "PK\x07\x08"

	endSize             = 22
	end64Size           = 56
	locatorSize         = 20
	directoryHeaderSize = 46
	localHeaderSize     = 30
	maxDescriptorSize   = 24

	flagEncrypted  = 1 << 0
	flagDescriptor = 1 << 3

	zip64Field       = 1
	unicodePathField = 0x7075
)

// Numbers in a zip are little-endian.
func u16(b []byte, at int) uint64 { return uint64(binary.LittleEndian.Uint16(b[at:])) }
func u32(b []byte, at int) uint64 { return uint64(binary.LittleEndian.Uint32(b[at:])) }
func u64(b []byte, at int) uint64 { return binary.LittleEndian.Uint64(b[at:]) }

func hasSignature(record []byte, signature string) bool {
	return bytes.HasPrefix(record, []byte(signature))
}

// An endRecord is the last thing in a zip, or the zip64 record that widens its numbers.
type endRecord struct {
	// entries, size and offset describe the directory.
	entries, size, offset uint64
	// oneDisk says that the record does not speak of a zip that is split into several files.
	oneDisk bool
}

// parseEnd takes the bytes from the record's signature to the end of the file, and wants no others there.
func parseEnd(b []byte) (endRecord, bool) {
	if len(b) < endSize || !hasSignature(b, endSignature) {
		return endRecord{}, false
	}
	diskNumbers, entriesOnDisk, commentSize := u32(b, 4), u16(b, 8), u16(b, 20)
	end := endRecord{entries: u16(b, 10), size: u32(b, 12), offset: u32(b, 16)}
	end.oneDisk = diskNumbers == 0 && entriesOnDisk == end.entries
	return end, uint64(len(b)) == endSize+commentSize
}

// parseEnd64 takes end64Size bytes, and wants a record of exactly that size.
func parseEnd64(b []byte) (endRecord, bool) {
	// The size that the record states leaves out the signature and the size itself.
	const uncounted = 12
	statedSize, diskNumbers, entriesOnDisk := u64(b, 4), u64(b, 16), u64(b, 24)
	end := endRecord{entries: u64(b, 32), size: u64(b, 40), offset: u64(b, 48)}
	end.oneDisk = diskNumbers == 0 && entriesOnDisk == end.entries
	return end, hasSignature(b, end64Signature) && statedSize == end64Size-uncounted
}

// agreesWith reports whether each of the record's numbers is the zip64 record's, or is all ones and so defers to it.
func (end endRecord) agreesWith(wide endRecord) bool {
	return (end.entries == wide.entries || end.entries == math.MaxUint16) &&
		(end.size == wide.size || end.size == math.MaxUint32) &&
		(end.offset == wide.offset || end.offset == math.MaxUint32)
}

// locatorPointsTo reports whether a zip64 locator names that offset in this file.
func locatorPointsTo(locator []byte, offset uint64) bool {
	disk, end64Offset := u32(locator, 4), u64(locator, 8)
	return disk == 0 && end64Offset == offset
}

// A directoryHeader has what package zip does not tell of an entry's header in the directory.
type directoryHeader struct {
	uncompressedSize, compressedSize uint64
	// disk and offset say where the local header is.
	disk, offset uint64
	// size includes the name, the extra fields and the comment.
	size uint64
}

func parseDirectoryHeader(b []byte) directoryHeader {
	nameSize, extraSize, commentSize := u16(b, 28), u16(b, 30), u16(b, 32)
	return directoryHeader{
		compressedSize:   u32(b, 20),
		uncompressedSize: u32(b, 24),
		disk:             u16(b, 34),
		offset:           u32(b, 42),
		size:             directoryHeaderSize + nameSize + extraSize + commentSize,
	}
}

// A localHeader stands before an entry's content. The name and the extra fields follow it.
type localHeader struct {
	flags, method, crc               uint64
	compressedSize, uncompressedSize uint64
	nameSize, extraSize              uint64
}

func parseLocalHeader(b []byte) localHeader {
	return localHeader{
		flags:            u16(b, 6),
		method:           u16(b, 8),
		crc:              u32(b, 14),
		compressedSize:   u32(b, 18),
		uncompressedSize: u32(b, 22),
		nameSize:         u16(b, 26),
		extraSize:        u16(b, 28),
	}
}

// A descriptor stands after an entry's content, if the writer did not know these numbers before.
type descriptor struct{ crc, compressedSize, uncompressedSize uint64 }

// parseDescriptor takes all four forms: with sizes of 4 or 8 bytes, and with or without a signature.
func parseDescriptor(b []byte) (descriptor, bool) {
	const narrow, wide, signatureSize = 12, 20, 4
	if len(b) == narrow+signatureSize || len(b) == wide+signatureSize {
		b = bytes.TrimPrefix(b, []byte(descriptorSignature))
	}
	switch len(b) {
	case narrow:
		return descriptor{crc: u32(b, 0), compressedSize: u32(b, 4), uncompressedSize: u32(b, 8)}, true
	case wide:
		return descriptor{crc: u32(b, 0), compressedSize: u64(b, 4), uncompressedSize: u64(b, 12)}, true
	}
	return descriptor{}, false
}

// extraFields returns the content of each of a header's extra fields that has the id.
// A field is an id and a size, of two bytes each, and then its content.
func extraFields(extra []byte, id uint64) [][]byte {
	const prefixSize = 4
	var fields [][]byte
	for len(extra) >= prefixSize {
		end := min(len(extra), prefixSize+int(u16(extra, 2)))
		if u16(extra, 0) == id {
			fields = append(fields, extra[prefixSize:end])
		}
		extra = extra[end:]
	}
	return fields
}

// widen replaces each number that is all ones with the next one from the zip64 extra field.
// That field has them in this order: the uncompressed size, the compressed size, the offset.
func widen(extra []byte, numbers ...*uint64) error {
	fields := extraFields(extra, zip64Field)
	if len(fields) > 1 {
		return errors.New("a header has two zip64 fields")
	}
	wide := bytes.Join(fields, nil)
	for _, number := range numbers {
		if *number == math.MaxUint32 && len(wide) >= 8 {
			*number = u64(wide, 0)
			wide = wide[8:]
		}
	}
	return nil
}

// SecondNames returns the names in the Unicode Path fields among a header's extra fields.
// Most unzip tools prefer such a name to the header's own.
func SecondNames(extra []byte) []string {
	const versionAndChecksum = 5
	var names []string
	for _, field := range extraFields(extra, unicodePathField) {
		if len(field) > versionAndChecksum {
			names = append(names, string(field[versionAndChecksum:]))
		}
	}
	return names
}
