package main

import (
	"archive/zip"
	"strings"
)

// zipLayoutCases are zips in which different tools would find different things (6.2).
func (s suite) zipLayoutCases() {
	s.zipsAndTheirEndRecords()
	s.zipsWithOtherLocalHeaders()
	s.zipsWithHiddenEntries()
}

// zipPlus returns the small pack's zip, with one more entry at its end.
func zipPlus(entry zipEntry) string { return zipOf(append(smallPack.entries(), entry)) }

// hiddenChain is a forged chain with its local header, which a tool that reads from the front extracts.
func hiddenChain() string {
	file := zipOf([]zipEntry{{name: chainFile, content: "forged\n"}})
	return file[:directoryOffset(file)]
}

// zipsAndTheirEndRecords vary the records by which a tool finds the central directory.
func (s suite) zipsAndTheirEndRecords() {
	entries := smallPack.entries()
	good := zipOf(entries)
	forged := zipOf(pack(chain(2, "step", "stop"), smallLog).entries())
	// The end record has its two counts at offset 8, and ends with the length of the comment.
	end := len(good) - endRecordSize

	s.addZip("zip-comment", "6.2", textCase{
		about:  "The zip has a comment.",
		input:  overwrite(good, len(good)-2, le16(5)) + "hello",
		expect: verdict{holds},
	})
	s.addZip("zip-64", "6.2", textCase{
		about:  "The zip has a zip64 end record.",
		input:  asZip64(good, len(entries)),
		expect: verdict{holds},
	})
	s.addZip("zip-64-other-count", "6.2 zip-end", textCase{
		about:  "The two end records give different counts.",
		input:  asZip64(good, len(entries)-1),
		expect: verdict{refused},
	})
	s.addZip("zip-bytes-after-end", "6.2 zip-end", textCase{
		about:  "Bytes follow the end record.",
		input:  good + "more",
		expect: verdict{refused},
	})
	s.addZip("zip-joined", "6.2 zip-directory", textCase{
		about:  "A forged zip follows a true one without its end record. Go reads the first, and Info-ZIP the second.",
		input:  good[:end] + forged,
		expect: verdict{refused},
	})
	s.addZip("zip-after-other", "6.2 zip-directory", textCase{
		about:  "A true zip follows a whole forged one.",
		input:  forged + good,
		expect: verdict{refused},
	})
	s.addZip("zip-count-too-low", "6.2 zip-directory", textCase{
		about:  "The end record counts one entry less than there are.",
		input:  overwrite(good, end+8, le16(len(entries)-1)+le16(len(entries)-1)),
		expect: verdict{refused},
	})
}

// zipsWithOtherLocalHeaders say one thing in the directory, and another beside the entry's data.
func (s suite) zipsWithOtherLocalHeaders() {
	good := zipOf(smallPack.entries())
	// A local header has its method at offset 8, and its two sizes at 18.
	chainHeader := strings.Index(good, chainFile) - localHeaderSize
	firstRecordSize := len(chain(2)[0]) + 1

	s.addZip("zip-local-name", "6.2 zip-local", textCase{
		about:  "A local header has the chain's name, and the directory another.",
		input:  replaceFirst(zipPlus(zipEntry{name: "other.jsonl", content: "forged\n"}), "other.jsonl", chainFile),
		expect: verdict{refused},
	})
	s.addZip("zip-local-method", "6.2 zip-local", textCase{
		about:  "The chain's local header has another method.",
		input:  overwrite(good, chainHeader+8, le16(8)),
		expect: verdict{refused},
	})
	s.addZip("zip-local-size", "6.2 zip-local", textCase{
		about:  "The chain's local header has the size of its first record.",
		input:  overwrite(good, chainHeader+18, le32(firstRecordSize)+le32(firstRecordSize)),
		expect: verdict{refused},
	})

	named := zipPlus(zipEntry{name: "notes.txt", content: "forged\n", edit: alsoNamed("other.jsonl")})
	s.addZip("zip-local-second-name", "6.2 zip-second-name", textCase{
		about:  "Only a local header's Unicode Path field has the chain's name.",
		input:  replaceFirst(named, "other.jsonl", chainFile),
		expect: verdict{refused},
	})

	described := zipPlus(zipEntry{name: "notes.txt", content: "other\n", deflate: true})
	s.addZip("zip-descriptor-size", "6.2 zip-local", textCase{
		about:  "A data descriptor has another size.",
		input:  overwrite(described, directoryOffset(described)-4, le32(1)),
		expect: verdict{refused},
	})
}

// zipsWithHiddenEntries hold a forged chain that the directory does not list.
func (s suite) zipsWithHiddenEntries() {
	const emptyDeflate = "\x03\x00"
	emptyDescriptor := "PK\x07\x08" + le32(0) + le32(0) + le32(0)

	s.addZip("zip-entry-not-listed", "6.2 zip-gapless", textCase{
		about:  "A forged chain lies after the last entry, and is not in the directory.",
		input:  beforeDirectory(zipOf(smallPack.entries()), hiddenChain()),
		expect: verdict{refused},
	})
	s.addZip("zip-entry-in-stored", "6.2 zip-hidden", textCase{
		about: "A stored entry holds a descriptor, and then a forged chain.",
		input: zipPlus(zipEntry{
			name:    "notes.txt",
			content: emptyDescriptor + hiddenChain(),
			edit:    func(h *zip.FileHeader) { h.Flags = flagDescriptor },
		}),
		expect: verdict{refused},
	})
	s.addZip("zip-entry-after-deflate", "6.2 zip-hidden", textCase{
		about: "A forged chain follows the end of an entry's deflate stream.",
		input: zipPlus(zipEntry{
			name:    "notes.txt",
			content: emptyDeflate + emptyDescriptor + hiddenChain(),
			edit: func(h *zip.FileHeader) {
				h.Method = zip.Deflate
				h.Flags = flagDescriptor
				h.CRC32 = 0
				h.UncompressedSize64 = 0
			},
		}),
		expect: verdict{refused},
	})
}
