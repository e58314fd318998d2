package main

import (
	"archive/zip"
	"io/fs"
	"strings"
)

// zipCases are about a pack's manifest (6.1), and the names and types of its zip's entries (6.2).
func (s suite) zipCases() {
	s.zipsThatHold()
	s.zipsWithWrongManifests()
	s.zipsWithUnsafeEntries()
	s.zipsWithASecondChain()
	s.zipsWithWrongSizes()
}

var (
	// smallLog has one statement, of two records. Every zip case starts from smallPack, which is its honest pack.
	smallLog  = newLog(origin).anchor(agent, chain(2), 150).epoch(epochTime)
	smallPack = pack(chain(2), smallLog)
	bothMatch = counts(2, 2, 0, 2)
)

// editEach returns the small pack's entries, with a change to each.
func editEach(change func(*zipEntry)) []zipEntry {
	entries := smallPack.entries()
	for i := range entries {
		change(&entries[i])
	}
	return entries
}

// editChain returns the small pack's entries, with a change to the chain's header.
func editChain(edit func(*zip.FileHeader)) []zipEntry {
	return editEach(func(e *zipEntry) {
		if e.name == chainFile {
			e.edit = edit
		}
	})
}

// inFolder returns the small pack's entries, inside a folder.
func inFolder(folder string) []zipEntry {
	return editEach(func(e *zipEntry) { e.name = folder + e.name })
}

// plusFile returns the small pack's entries and one more, whose header is changed by edit if that is not nil.
func plusFile(name string, edit func(*zip.FileHeader)) []zipEntry {
	return append(smallPack.entries(), zipEntry{name: name, content: "other\n", edit: edit})
}

// zipsThatHold were zipped again by another tool, or have a harmless file more.
func (s suite) zipsThatHold() {
	clutter := files{"trail/": "", "trail/.DS_Store": "x", "__MACOSX/trail/._manifest.json": "x"}

	s.addZip("zip-deflated", "6.2", textCase{
		about:  "The entries are deflated, with data descriptors.",
		input:  zipOf(editEach(func(e *zipEntry) { e.deflate = true })),
		expect: verdict{holds, bothMatch},
	})
	s.addZip("zip-from-macos", "6.2", textCase{
		about:  "The pack was zipped again inside a folder, with clutter.",
		input:  zipOf(append(inFolder("trail/"), clutter.entries()...)),
		expect: verdict{holds, bothMatch},
	})
	s.addZip("zip-from-windows", "6.2", textCase{
		about:  "The names have backslashes, under three folders.",
		input:  zipOf(editEach(func(e *zipEntry) { e.name = `.\a\b\c\` + strings.ReplaceAll(e.name, "/", `\`) })),
		expect: verdict{holds, bothMatch},
	})
	s.addZip("zip-other-file", "6.1", textCase{
		about:  "A file that the format does not name is ignored.",
		input:  zipOf(plusFile("notes.txt", nil)),
		expect: verdict{holds, bothMatch},
	})
	s.addZip("zip-second-name-in-utf-8", "6.2", textCase{
		about:  "A file's name is in a code page, and its second name in UTF-8.",
		input:  zipOf(plusFile("pr\x81fung.txt", alsoNamed("prüfung.txt"))),
		expect: verdict{holds, bothMatch},
	})
	s.addZip("zip-backup-of-chain", "6.2", textCase{
		about:  "A longer name does not look like the chain's.",
		input:  zipOf(plusFile(chainFile+".bak", nil)),
		expect: verdict{holds, bothMatch},
	})
}

// zipsWithWrongManifests do not say that they are one pack of this format.
func (s suite) zipsWithWrongManifests() {
	s.addZip("manifest-missing", "6.1 pack-manifest", textCase{
		about:  "There is no manifest.",
		input:  zipOf(smallPack.with(manifestFile, "").entries()),
		expect: verdict{refused},
	})
	s.addZip("manifest-later-format", "6.1 pack-manifest", textCase{
		about:  "The format is another.",
		input:  zipOf(smallPack.with(manifestFile, replaceFirst(smallPack[manifestFile], "v1", "v9")).entries()),
		expect: verdict{refused},
	})
	s.addZip("manifest-name-in-capitals", "6.1 pack-manifest", textCase{
		about:  "It has Format, and no format.",
		input:  zipOf(smallPack.with(manifestFile, replaceFirst(smallPack[manifestFile], `"format"`, `"Format"`)).entries()),
		expect: verdict{refused},
	})
	s.addZip("zip-two-manifests", "6.2 zip-root", textCase{
		about:  "A folder in the pack has a manifest too.",
		input:  zipOf(plusFile("old/"+manifestFile, nil)),
		expect: verdict{refused},
	})
	s.addZip("zip-too-deep", "6.2 zip-root", textCase{
		about:  "The pack lies under four folders.",
		input:  zipOf(inFolder("a/b/c/d/")),
		expect: verdict{refused},
	})
}

// zipsWithUnsafeEntries have one that is not an ordinary file inside the pack's folder.
func (s suite) zipsWithUnsafeEntries() {
	asLink := func(h *zip.FileHeader) { h.SetMode(fs.ModeSymlink | 0o777) }

	s.addZip("zip-parent-folder", "6.2 zip-path", textCase{
		about:  "A name leads out of its folder.",
		input:  zipOf(plusFile("../notes.txt", nil)),
		expect: verdict{refused},
	})
	s.addZip("zip-drive-letter", "6.2 zip-path", textCase{
		about:  "A name has a drive.",
		input:  zipOf(plusFile(`C:\notes.txt`, nil)),
		expect: verdict{refused},
	})
	s.addZip("zip-zero-in-name", "6.2 zip-path", textCase{
		about:  "Unzip tools cut a name at its zero byte, which leaves the chain's.",
		input:  zipOf(plusFile(chainFile+"\x00.txt", nil)),
		expect: verdict{refused},
	})
	s.addZip("zip-link", "6.2 zip-regular", textCase{
		about:  "An entry is a symbolic link.",
		input:  zipOf(plusFile("notes.txt", asLink)),
		expect: verdict{refused},
	})
	s.addZip("zip-link-from-beos", "6.2 zip-regular", textCase{
		about: "The chain has a link's mode, from a system other than Unix.",
		input: zipOf(editChain(func(h *zip.FileHeader) {
			const beOS = 16
			h.CreatorVersion = beOS << 8
			h.ExternalAttrs = 0o120777 << 16
		})),
		expect: verdict{refused},
	})
	s.addZip("zip-clutter-link", "6.2 zip-regular", textCase{
		about:  "Clutter is a symbolic link.",
		input:  zipOf(plusFile("__MACOSX", asLink)),
		expect: verdict{refused},
	})
	s.addZip("zip-folder-with-content", "6.2 zip-folder", textCase{
		about:  "A folder has content.",
		input:  zipOf(plusFile(`notes\`, nil)),
		expect: verdict{refused},
	})
	s.addZip("zip-encrypted", "6.2 zip-encrypted", textCase{
		about:  "An entry is marked as encrypted.",
		input:  zipOf(plusFile("notes.txt", func(h *zip.FileHeader) { h.Flags = 1 })),
		expect: verdict{refused},
	})
}

// zipsWithASecondChain have an entry that some tool or file system would take for the chain.
func (s suite) zipsWithASecondChain() {
	s.addZip("zip-chain-as-folder", "6.2 zip-regular", textCase{
		about:  "A second chain has a folder's attributes, which unzip tools go past.",
		input:  zipOf(plusFile(chainFile, func(h *zip.FileHeader) { h.ExternalAttrs = 0x10 })),
		expect: verdict{refused},
	})
	s.addZip("zip-chain-by-second-name", "6.2 zip-second-name", textCase{
		about:  "Another file's Unicode Path field gives it the chain's name.",
		input:  zipOf(plusFile("notes.txt", alsoNamed(chainFile))),
		expect: verdict{refused},
	})
	s.addZip("zip-second-name-with-control", "6.2 zip-same-name", textCase{
		about:  "A second name is the chain's once Info-ZIP has dropped a control character.",
		input:  zipOf(plusFile("notes.txt", alsoNamed("audit\x01.jsonl"))),
		expect: verdict{refused},
	})
	s.addZip("zip-chain-renamed", "6.2 zip-same-name", textCase{
		about:  "The chain has another second name.",
		input:  zipOf(editChain(alsoNamed("notes.txt"))),
		expect: verdict{refused},
	})
	s.addZip("zip-chain-by-code-page", "6.2 zip-lookalike", textCase{
		about:  "Info-ZIP turns code page 850's dotless i into an i.",
		input:  zipOf(plusFile("aud\xd5t.jsonl", nil)),
		expect: verdict{refused},
	})
	s.addZip("zip-chain-with-control", "6.2 zip-lookalike", textCase{
		about:  "Info-ZIP drops a control character from a name, which leaves the chain's.",
		input:  zipOf(plusFile("audit\x01.jsonl", nil)),
		expect: verdict{refused},
	})
	s.addZip("zip-chain-with-version", "6.2 zip-lookalike", textCase{
		about:  "Info-ZIP drops a version from a name, which leaves the chain's.",
		input:  zipOf(plusFile(chainFile+";1", nil)),
		expect: verdict{refused},
	})
	s.addZip("zip-chain-by-short-name", "6.2 zip-lookalike", textCase{
		about:  "A file has the chain's short name on Windows.",
		input:  zipOf(plusFile("AUDIT~1.JSO", nil)),
		expect: verdict{refused},
	})
	s.addZip("zip-chain-in-clutter", "6.2 zip-lookalike", textCase{
		about:  "A tool that drops folders would save this file over the chain.",
		input:  zipOf(plusFile("__MACOSX/"+chainFile, nil)),
		expect: verdict{refused},
	})
	s.addZip("zip-chain-twice", "6.2 zip-twice", textCase{
		about:  "There are two chains.",
		input:  zipOf(plusFile(chainFile, nil)),
		expect: verdict{refused},
	})
	s.addZip("zip-chain-twice-on-windows", "6.2 zip-twice", textCase{
		about:  "A second name differs from the chain's by case and a final dot.",
		input:  zipOf(plusFile("Audit.jsonl.", nil)),
		expect: verdict{refused},
	})
	s.addZip("zip-chain-outside", "6.2 zip-outside", textCase{
		about:  "Another chain lies beside the pack's folder.",
		input:  zipOf(append(inFolder("trail/"), zipEntry{name: chainFile, content: "other\n"})),
		expect: verdict{refused},
	})
}

// zipsWithWrongSizes do not hold the bytes that they promise.
func (s suite) zipsWithWrongSizes() {
	s.addZip("zip-claims-a-gigabyte", "6.2 zip-inflated", textCase{
		about: "An entry says that it inflates to 1 GiB.",
		input: zipOf(plusFile("notes.txt", func(h *zip.FileHeader) {
			h.Method = zip.Deflate
			h.UncompressedSize64 = 1 << 30
		})),
		expect: verdict{refused},
	})
	s.addZip("zip-checksum", "6.2 zip-entry", textCase{
		about:  "The chain's CRC-32 is wrong.",
		input:  zipOf(editChain(func(h *zip.FileHeader) { h.CRC32++ })),
		expect: verdict{refused},
	})
	s.addZip("zip-longer-than-said", "6.2 zip-entry", textCase{
		about:  "The chain has a byte more than the directory says.",
		input:  zipOf(editChain(func(h *zip.FileHeader) { h.UncompressedSize64-- })),
		expect: verdict{refused},
	})
	s.addZip("zip-cut", "6.2", textCase{
		about:  "The file ends before its central directory.",
		input:  zipOf(smallPack.entries())[:1000],
		expect: verdict{refused},
	})
}
