package main

import (
	"archive/zip"
	"encoding/binary"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
)

// A zipEntry's edit, if any, changes its header after sizes and checksum are set.
type zipEntry struct {
	name, content string
	deflate       bool
	edit          func(*zip.FileHeader)
}

func (f files) entries() (all []zipEntry) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		all = append(all, zipEntry{name: name, content: f[name]})
	}
	return all
}

func zipOf(entries []zipEntry) string {
	var file strings.Builder
	z := zip.NewWriter(&file)
	for _, e := range entries {
		const firstDayOf1980 = 1<<5 | 1
		h := &zip.FileHeader{Name: e.name, ReaderVersion: 20, CRC32: crc32.ChecksumIEEE([]byte(e.content)), UncompressedSize64: uint64(len(e.content))}
		h.ModifiedDate = firstDayOf1980 //nolint:staticcheck // CreateRaw ignores Modified
		if e.deflate {
			// One stored block, since a compressor's output may change with Go's version.
			size := uint16(len(e.content))
			e.content = string(binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16([]byte{1}, size), ^size)) + e.content
			h.Method, h.Flags = zip.Deflate, 1<<3 // with a data descriptor
		}
		if h.CompressedSize64 = uint64(len(e.content)); e.edit != nil {
			e.edit(h)
		}
		must(io.WriteString(must(z.CreateRaw(h)), e.content))
	}
	must(0, z.Close())
	return file.String()
}

// alsoNamed gives an entry a Unicode Path field.
func alsoNamed(name string) func(*zip.FileHeader) {
	return func(h *zip.FileHeader) {
		h.Extra = []byte("up" + le16(5+len(name)) + "\x01" + le32(int(crc32.ChecksumIEEE([]byte(h.Name)))) + name)
	}
}

func (s suite) zips() {
	two := chain(2)
	good := pack(two, newLog(origin).anchor(agent, two, 150).epoch(epochTime))
	addFile := func(name, source, about, file string, verdict ...object) {
		s.add("pack/"+name, source, about, files{"policy": twoOfThree, "pack.zip": file}, append(verdict, given(nil))...)
	}
	add := func(name, source, about string, entries []zipEntry, verdict ...object) {
		addFile(name, source, about, zipOf(entries), verdict...)
	}
	each := func(change func(*zipEntry)) []zipEntry {
		all := good.entries()
		for i := range all {
			change(&all[i])
		}
		return all
	}
	within := func(folder string) []zipEntry { return each(func(e *zipEntry) { e.name = folder + e.name }) }
	plus := func(name string, edit func(*zip.FileHeader)) []zipEntry {
		return append(good.entries(), zipEntry{name: name, content: "other\n", edit: edit})
	}
	chainWith := func(edit func(*zip.FileHeader)) []zipEntry {
		return each(func(e *zipEntry) {
			if e.name == chainFile {
				e.edit = edit
			}
		})
	}
	whole := counts(2, 2, 0, 2)

	add("zip-deflated", "6.2", "The entries are deflated, with data descriptors.", each(func(e *zipEntry) { e.deflate = true }), holds, whole)
	add("zip-from-macos", "6.2", "The pack was zipped again inside a folder, with clutter.",
		append(within("trail/"), files{"trail/": "", "trail/.DS_Store": "x", "__MACOSX/trail/._manifest.json": "x"}.entries()...), holds, whole)
	add("zip-from-windows", "6.2", "The names have backslashes, under three folders.", each(func(e *zipEntry) { e.name = `.\a\b\c\` + strings.ReplaceAll(e.name, "/", `\`) }), holds, whole)
	add("zip-other-file", "6.1", "A file that the format does not name is ignored.", plus("notes.txt", nil), holds, whole)

	add("manifest-missing", "6.1 pack-manifest", "There is no manifest.", good.with(manifestFile, "").entries(), refused)
	add("manifest-later-format", "6.1 pack-manifest", "The format is another.", good.with(manifestFile, swap(good[manifestFile], "v1", "v2")).entries(), refused)
	add("manifest-name-in-capitals", "6.1 pack-manifest", "It has Format, and no format.", good.with(manifestFile, swap(good[manifestFile], `"format"`, `"Format"`)).entries(), refused)
	add("zip-parent-folder", "6.2 zip-path", "A name leads out of its folder.", plus("../notes.txt", nil), refused)
	add("zip-drive-letter", "6.2 zip-path", "A name has a drive.", plus(`C:\notes.txt`, nil), refused)
	add("zip-zero-in-name", "6.2 zip-path", "Unzip tools cut a name at its zero byte, which leaves the chain's.", plus(chainFile+"\x00.txt", nil), refused)
	add("zip-link", "6.2 zip-regular", "An entry is a symbolic link.", plus("notes.txt", func(h *zip.FileHeader) { h.SetMode(fs.ModeSymlink | 0o777) }), refused)
	add("zip-chain-as-folder", "6.2 zip-regular", "A second chain has a folder's attributes, which unzip tools go past.", plus(chainFile, func(h *zip.FileHeader) { h.ExternalAttrs = 0x10 }), refused)
	add("zip-chain-by-second-name", "6.2 zip-second-name", "Another file's Unicode Path field gives it the chain's name.",
		plus("notes.txt", alsoNamed(chainFile)), refused)
	add("zip-second-name-with-control", "6.2 zip-same-name", "A second name is the chain's once Info-ZIP has dropped a control character.",
		plus("notes.txt", alsoNamed("audit\x01.jsonl")), refused)
	add("zip-chain-renamed", "6.2 zip-same-name", "The chain has another second name.", chainWith(alsoNamed("notes.txt")), refused)
	add("zip-second-name-in-utf-8", "6.2", "A file's name is in a code page, and its second name in UTF-8.",
		plus("pr\x81fung.txt", alsoNamed("prüfung.txt")), holds, whole)
	add("zip-chain-by-code-page", "6.2 zip-lookalike", "Info-ZIP turns code page 850's dotless i into an i.", plus("aud\xd5t.jsonl", nil), refused)
	add("zip-folder-with-content", "6.2 zip-folder", "A folder has content.", plus(`notes\`, nil), refused)
	add("zip-link-from-beos", "6.2 zip-regular", "The chain has a link's mode, from a system other than Unix.", chainWith(func(h *zip.FileHeader) {
		h.CreatorVersion, h.ExternalAttrs = 16<<8, 0o120777<<16
	}), refused)
	add("zip-chain-with-control", "6.2 zip-lookalike", "Info-ZIP drops a control character from a name, which leaves the chain's.",
		plus("audit\x01.jsonl", nil), refused)
	add("zip-chain-with-version", "6.2 zip-lookalike", "Info-ZIP drops a version from a name, which leaves the chain's.", plus(chainFile+";1", nil), refused)
	add("zip-chain-by-short-name", "6.2 zip-lookalike", "A file has the chain's short name on Windows.", plus("AUDIT~1.JSO", nil), refused)
	add("zip-chain-in-clutter", "6.2 zip-lookalike", "A tool that drops folders would save this file over the chain.", plus("__MACOSX/"+chainFile, nil), refused)
	add("zip-backup-of-chain", "6.2", "A longer name does not look like the chain's.", plus(chainFile+".bak", nil), holds, whole)
	add("zip-clutter-link", "6.2 zip-regular", "Clutter is a symbolic link.", plus("__MACOSX", func(h *zip.FileHeader) { h.SetMode(fs.ModeSymlink | 0o777) }), refused)
	add("zip-chain-twice", "6.2 zip-twice", "There are two chains.", plus(chainFile, nil), refused)
	add("zip-chain-twice-on-windows", "6.2 zip-twice", "A second name differs from the chain's by case and a final dot.", plus("Audit.jsonl.", nil), refused)
	add("zip-encrypted", "6.2 zip-encrypted", "An entry is marked as encrypted.", plus("notes.txt", func(h *zip.FileHeader) { h.Flags = 1 }), refused)
	add("zip-claims-a-gigabyte", "6.2 zip-inflated", "An entry says that it inflates to 1 GiB.", plus("notes.txt", func(h *zip.FileHeader) { h.Method, h.UncompressedSize64 = zip.Deflate, 1<<30 }), refused)
	add("zip-two-manifests", "6.2 zip-root", "A folder in the pack has a manifest too.", plus("old/"+manifestFile, nil), refused)
	add("zip-too-deep", "6.2 zip-root", "The pack lies under four folders.", within("a/b/c/d/"), refused)
	add("zip-chain-outside", "6.2 zip-outside", "Another chain lies beside the pack's folder.", append(within("trail/"), zipEntry{name: chainFile, content: "other\n"}), refused)
	add("zip-checksum", "6.2 zip-entry", "The chain's CRC-32 is wrong.", chainWith(func(h *zip.FileHeader) { h.CRC32++ }), refused)
	add("zip-longer-than-said", "6.2 zip-entry", "The chain has a byte more than the directory says.", chainWith(func(h *zip.FileHeader) { h.UncompressedSize64-- }), refused)
	addFile("zip-cut", "6.2", "The file ends before its central directory.", zipOf(good.entries())[:1000], refused)
}
