package audit

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

const (
	maxEntries = 20_000
	// maxTopFolders is how deep in wrapping folders a pack may lie.
	maxTopFolders = 3
)

// maxInflated is the most that a zip may hold. Chains shrink to between a fifth
// and a twentieth, and Pack does not compress what would shrink past this.
func maxInflated(zipSize int64) uint64 { return 16<<20 + 100*uint64(zipSize) }

// isClutter knows what macOS and Windows add to a folder or a zip.
func isClutter(name string) bool {
	base := path.Base(name)
	return strings.Contains("/"+name+"/", "/__MACOSX/") || strings.HasPrefix(base, "._") ||
		base == ".DS_Store" || base == "Thumbs.db" || base == "desktop.ini"
}

// openZip makes e the pack in f. Nothing is ever extracted.
func (e *evidence) openZip(f *os.File, size int64) error {
	files, err := packEntries(zipFile{f, uint64(size)})
	if err != nil {
		return fmt.Errorf("%s is not a usable pack: %w", e.path, err)
	}
	sum := sha256.New()
	if _, err := io.Copy(sum, io.NewSectionReader(f, 0, size)); err != nil {
		return err
	}
	e.kind, e.chainName, e.file, e.sha256 = kindPack, oatr.ChainFile, f, hex.EncodeToString(sum.Sum(nil))
	e.chainFile, e.installs = "", map[string]bool{}
	if chain := files[oatr.ChainFile]; chain != nil {
		e.chainFile = cleanName(chain)
	}
	for name := range files {
		if inside, isAnchor := strings.CutPrefix(name, anchorsFolder+"/"); isAnchor {
			e.installs[path.Dir(inside)] = true
		} else {
			e.noteEntry(name)
		}
	}
	e.open = func(name string) (io.ReadCloser, int64, error) {
		entry := files[name]
		if entry == nil {
			return nil, 0, fs.ErrNotExist
		}
		r, err := openEntry(entry)
		if err != nil {
			return nil, 0, fmt.Errorf("%s: %s: %w; zip it again with Deflate and no password", e.path, name, err)
		}
		return io.NopCloser(r), int64(entry.UncompressedSize64), nil
	}
	return e.checkManifest()
}

// cleanName mends an entry's name: Windows PowerShell writes backslashes, and some tools a leading "./".
func cleanName(f *zip.File) string {
	return strings.TrimPrefix(strings.ReplaceAll(f.Name, `\`, "/"), "./")
}

// isFolder goes by the name, as unzip tools do: they extract a file whatever its attributes say.
func isFolder(name string) bool { return name == "" || strings.HasSuffix(name, "/") }

// isRegular reads a Unix mode whichever system the entry names, as Info-ZIP does.
func isRegular(f *zip.File) bool {
	const noType, regularType = 0, 8
	fileType := f.ExternalAttrs >> 28
	return f.Mode().IsRegular() && (fileType == noType || fileType == regularType)
}

// packEntries returns a zip's files by their names within the pack. It refuses
// whatever would let an unzip tool show a person other bytes than were audited.
func packEntries(file zipFile) (map[string]*zip.File, error) {
	z, err := zip.NewReader(file, int64(file.size))
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, fmt.Errorf("%w; it may have been cut short, so get it again", err)
	}
	if len(z.File) > maxEntries {
		return nil, fmt.Errorf("it has more than %d entries", maxEntries)
	}
	all, err := filesByName(z.File, maxInflated(int64(file.size)))
	if err != nil {
		return nil, err
	}
	files, err := withinPack(all)
	if err != nil {
		return nil, err
	}
	if err := checkOneMeaning(file, z.File, files[oatr.ChainFile]); err != nil {
		return nil, fmt.Errorf("%w. Unzip tools may not all show the same records for it, so ask for the pack again, or unzip it and audit the folder", err)
	}
	return files, nil
}

// filesByName leaves out folders and clutter. room is the most that all entries may inflate to.
func filesByName(entries []*zip.File, room uint64) (map[string]*zip.File, error) {
	all, seen := map[string]*zip.File{}, map[string]bool{}
	for _, f := range entries {
		name := strings.TrimSuffix(cleanName(f), "/")
		// A folder's name need not be UTF-8: Windows writes it in the local code page.
		isPath := name == "" || fs.ValidPath(strings.ToValidUTF8(name, "_"))
		hasDrive := len(name) > 1 && name[1] == ':'
		if !isPath || hasDrive || strings.Contains(name, "\x00") {
			return nil, fmt.Errorf("the entry %.200q escapes its folder", f.Name)
		}
		if f.UncompressedSize64 > room {
			return nil, errors.New("it inflates to more than 16 MiB plus 100 times its size; if you trust it that far, unzip it and audit the folder")
		}
		room -= f.UncompressedSize64
		folded := strings.ToLower(strings.TrimRight(name, ". "))
		switch {
		case isFolder(cleanName(f)) && f.UncompressedSize64 > 0:
			return nil, fmt.Errorf("the entry %.200q is a folder, and has content", f.Name)
		case isFolder(cleanName(f)):
		case !isRegular(f):
			return nil, fmt.Errorf("the entry %.200q is a link or a device, or not marked as a file", f.Name)
		case isClutter(name):
		case seen[folded]:
			return nil, fmt.Errorf("the entry %.200q appears twice", f.Name)
		case f.Flags&flagEncrypted != 0:
			return nil, errors.New("it has a password; unzip it and audit the folder")
		default:
			seen[folded], all[name] = true, f
		}
	}
	return all, nil
}

// withinPack finds the pack's folder by its manifest, and takes it off the names.
func withinPack(all map[string]*zip.File) (map[string]*zip.File, error) {
	var roots []string
	for name := range all {
		dir, base := path.Split(name)
		if base == manifestName && strings.Count(dir, "/") <= maxTopFolders {
			roots = append(roots, dir)
		}
	}
	if len(roots) == 0 {
		return nil, fmt.Errorf("it has no %s; if it is a zipped home, unzip it and audit the folder", manifestName)
	}
	if len(roots) > 1 {
		return nil, errors.New("it holds several packs; unzip it and audit them one by one")
	}
	files := map[string]*zip.File{}
	for name, f := range all {
		inside, ok := strings.CutPrefix(name, roots[0])
		if !ok {
			return nil, fmt.Errorf("the entry %.200q lies outside the pack's folder; zip that folder alone", f.Name)
		}
		files[inside] = f
	}
	return files, nil
}

// checkOneMeaning makes sure that no tool finds another chain in the zip. The chain itself is checked as it is read.
func checkOneMeaning(file zipFile, entries []*zip.File, chain *zip.File) error {
	localExtras, err := file.checkLayout(entries)
	if err != nil {
		return err
	}
	for _, f := range entries {
		for _, second := range slices.Concat(secondNames(f.Extra), secondNames(localExtras[f])) {
			if !isSameName(f.Name, second) {
				return fmt.Errorf("the entry %.200q has another name too, %.200q", f.Name, second)
			}
		}
		if f == chain {
			continue
		}
		// Other extra fields can hold a name too.
		if chainsName().Match(f.Extra) || chainsName().Match(localExtras[f]) {
			return fmt.Errorf("the entry %.200q has the chain's name as its second name", f.Name)
		}
		if !isFolder(cleanName(f)) && looksLikeChain(path.Base(cleanName(f))) {
			return fmt.Errorf("the entry %.200q is named like the chain", f.Name)
		}
		if f.Flags&flagDescriptor == 0 {
			continue
		}
		if err := checkEntry(f); err != nil {
			return fmt.Errorf("the entry %.200q: %w", f.Name, err)
		}
	}
	return nil
}
