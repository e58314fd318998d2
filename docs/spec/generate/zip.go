package main

import (
	"archive/zip"
	"encoding/binary"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strings"
)

const (
	endRecordSize   = 22
	localHeaderSize = 30
	// flagDescriptor says that a data descriptor follows an entry's data.
	flagDescriptor = 1 << 3
)

// A zipEntry is a file to be zipped.
type zipEntry struct {
	name, content string
	deflate       bool
	// edit, if set, changes the header after its sizes and checksum are filled in.
	edit func(*zip.FileHeader)
}

// entries lists the files in the order of their names.
func (f files) entries() (all []zipEntry) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		all = append(all, zipEntry{name: name, content: f[name]})
	}
	return all
}

// zipOf writes a zip that has the same bytes on every run, and checks nothing.
func zipOf(entries []zipEntry) string {
	var file strings.Builder
	writer := zip.NewWriter(&file)
	for _, entry := range entries {
		header := &zip.FileHeader{
			Name:               entry.name,
			ReaderVersion:      20,
			CRC32:              crc32.ChecksumIEEE([]byte(entry.content)),
			UncompressedSize64: uint64(len(entry.content)),
		}
		const firstDayOf1980 = 1<<5 | 1
		header.ModifiedDate = firstDayOf1980 //nolint:staticcheck // CreateRaw ignores Modified
		data := entry.content
		if entry.deflate {
			data = storedBlock(data)
			header.Method = zip.Deflate
			header.Flags = flagDescriptor
		}
		header.CompressedSize64 = uint64(len(data))
		if entry.edit != nil {
			entry.edit(header)
		}
		must(io.WriteString(must(writer.CreateRaw(header)), data))
	}
	must(0, writer.Close())
	return file.String()
}

// storedBlock returns a deflate stream that compresses nothing, since a compressor's output may change with Go's version.
func storedBlock(content string) string {
	const lastBlock = "\x01"
	return lastBlock + le16(len(content)) + le16(^len(content)) + content
}

// alsoNamed gives an entry a Unicode Path field.
func alsoNamed(name string) func(*zip.FileHeader) {
	return func(h *zip.FileHeader) {
		const fieldID, version = "up", "\x01"
		checksum := le32(int(crc32.ChecksumIEEE([]byte(h.Name))))
		h.Extra = []byte(fieldID + le16(5+len(name)) + version + checksum + name)
	}
}

// le16, le32 and le64 write a zip's little-endian numbers.
func le16(n int) string { return string(binary.LittleEndian.AppendUint16(nil, uint16(n))) }
func le32(n int) string { return string(binary.LittleEndian.AppendUint32(nil, uint32(n))) }
func le64(n int) string { return string(binary.LittleEndian.AppendUint64(nil, uint64(n))) }

// overwrite puts text into file at an offset.
func overwrite(file string, at int, text string) string {
	return file[:at] + text + file[at+len(text):]
}

// directoryOffset returns where the central directory starts, in a zip that has no comment.
func directoryOffset(file string) int {
	return int(binary.LittleEndian.Uint32([]byte(file[len(file)-6:])))
}

// beforeDirectory adds bytes after the last entry, and tells the end record.
func beforeDirectory(file, more string) string {
	at := directoryOffset(file)
	file = file[:at] + more + file[at:]
	return overwrite(file, len(file)-6, le32(at+len(more)))
}

// asZip64 adds a zip64 end record that claims so many entries, and its locator.
func asZip64(file string, entries int) string {
	end := len(file) - endRecordSize
	directory := directoryOffset(file)
	record := "PK\x06\x06" + le64(44) + // the size of the rest of the record
		le16(45) + le16(45) + // the versions that made it, and that it needs
		le64(0) + // two disk numbers
		le64(entries) + le64(entries) + // on this disk, and in all
		le64(end-directory) + le64(directory)
	locator := "PK\x06\x07" + le32(0) + le64(end) + le32(1)
	return file[:end] + record + locator + overwrite(file[end:], 16, "\xff\xff\xff\xff")
}
