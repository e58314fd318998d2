package main

import (
	"archive/zip"
	"encoding/binary"
	"hash/crc32"
	"strings"
)

const endRecordSize = 22

func le16(n int) string { return string(binary.LittleEndian.AppendUint16(nil, uint16(n))) }
func le32(n int) string { return string(binary.LittleEndian.AppendUint32(nil, uint32(n))) }
func le64(n int) string { return string(binary.LittleEndian.AppendUint64(nil, uint64(n))) }

// overwrite puts text into file at an offset.
func overwrite(file string, at int, text string) string {
	return file[:at] + text + file[at+len(text):]
}

// directoryOffset takes a zip that has no comment.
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
	end, at := len(file)-endRecordSize, directoryOffset(file)
	record := "PK\x06\x06" + le64(44) + le16(45) + le16(45) + le64(0) + le64(entries) + le64(entries) + le64(end-at) + le64(at)
	locator := "PK\x06\x07" + le32(0) + le64(end) + le32(1)
	return file[:end] + record + locator + overwrite(file[end:], 16, "\xff\xff\xff\xff")
}

// zipLayouts are zips in which different tools would find different things.
func (s suite) zipLayouts() {
	two := chain(2)
	l := newLog(origin).anchor(agent, two, 150).epoch(epochTime)
	entries := pack(two, l).entries()
	good, forged := zipOf(entries), zipOf(pack(chain(2, "step", "stop"), l).entries())
	add := func(name, source, about, file string, verdict ...object) {
		s.add("pack/"+name, source, about, files{"policy": twoOfThree, "pack.zip": file}, append(verdict, given(nil))...)
	}
	plus := func(e zipEntry) string { return zipOf(append(entries[:len(entries):len(entries)], e)) }
	end := len(good) - endRecordSize
	chainHeader := strings.Index(good, chainFile) - 30
	// hidden is a forged chain with its local header, which a tool that reads from the front extracts.
	hidden := zipOf([]zipEntry{{name: chainFile, content: "forged\n"}})
	hidden = hidden[:directoryOffset(hidden)]

	add("zip-comment", "6.2", "The zip has a comment.", overwrite(good, len(good)-2, le16(5))+"hello", holds)
	add("zip-64", "6.2", "The zip has a zip64 end record.", asZip64(good, len(entries)), holds)
	add("zip-64-other-count", "6.2 zip-end", "The two end records give different counts.", asZip64(good, len(entries)-1), refused)
	add("zip-bytes-after-end", "6.2 zip-end", "Bytes follow the end record.", good+"more", refused)
	add("zip-joined", "6.2 zip-directory", "A forged zip follows a true one without its end record. Go reads the first, and Info-ZIP the second.",
		good[:end]+forged, refused)
	add("zip-after-other", "6.2 zip-directory", "A true zip follows a whole forged one.", forged+good, refused)
	add("zip-count-too-low", "6.2 zip-directory", "The end record counts one entry less than there are.",
		overwrite(good, end+8, le16(len(entries)-1)+le16(len(entries)-1)), refused)
	add("zip-entry-not-listed", "6.2 zip-gapless", "A forged chain lies after the last entry, and is not in the directory.", beforeDirectory(good, hidden), refused)
	add("zip-local-name", "6.2 zip-local", "A local header has the chain's name, and the directory another.",
		swap(plus(zipEntry{name: "other.jsonl", content: "forged\n"}), "other.jsonl", chainFile), refused)
	add("zip-local-method", "6.2 zip-local", "The chain's local header has another method.", overwrite(good, chainHeader+8, le16(8)), refused)
	add("zip-local-size", "6.2 zip-local", "The chain's local header has the size of its first record.",
		overwrite(good, chainHeader+18, le32(len(two[0])+1)+le32(len(two[0])+1)), refused)
	named := plus(zipEntry{name: "notes.txt", content: "forged\n", edit: func(h *zip.FileHeader) {
		h.Extra = []byte("up" + le16(5+len(chainFile)) + "\x01" + le32(int(crc32.ChecksumIEEE([]byte(h.Name)))) + "other.jsonl")
	}})
	add("zip-local-second-name", "6.2 zip-second-name", "Only a local header's Unicode Path field has the chain's name.", swap(named, "other.jsonl", chainFile), refused)

	described := plus(zipEntry{name: "notes.txt", content: "other\n", deflate: true})
	add("zip-descriptor-size", "6.2 zip-local", "A data descriptor has another size.", overwrite(described, directoryOffset(described)-4, le32(1)), refused)
	emptyDescriptor := "PK\x07\x08" + le32(0) + le32(0) + le32(0)
	add("zip-entry-in-stored", "6.2 zip-hidden", "A stored entry holds a descriptor, and then a forged chain.",
		plus(zipEntry{name: "notes.txt", content: emptyDescriptor + hidden, edit: func(h *zip.FileHeader) { h.Flags = 1 << 3 }}), refused)
	const emptyDeflate = "\x03\x00"
	add("zip-entry-after-deflate", "6.2 zip-hidden", "A forged chain follows the end of an entry's deflate stream.",
		plus(zipEntry{name: "notes.txt", content: emptyDeflate + emptyDescriptor + hidden, edit: func(h *zip.FileHeader) {
			h.Method, h.Flags, h.CRC32, h.UncompressedSize64 = zip.Deflate, 1<<3, 0, 0
		}}), refused)
}
