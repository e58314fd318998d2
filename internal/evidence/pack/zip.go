package pack

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/evidence/strictzip"
)

// MaxEntries is the most files and folders that a zip may hold.
const MaxEntries = 20_000

// maxInflated is the most that a zip may hold. Chains shrink to between a fifth
// and a twentieth, and a [Writer] refuses to finish what would shrink past this.
func maxInflated(zipSize int64) uint64 { return 16<<20 + 100*uint64(zipSize) }

// OpenZip opens the pack in a zip file, which has that path and size. Nothing is ever extracted.
// If it succeeds, closing the pack closes the file.
func OpenZip(zipPath string, file *os.File, size int64) (*Pack, error) {
	p, err := OpenZipForOnePass(zipPath, file, size)
	if err != nil {
		return nil, err
	}
	if err := p.CheckUnread(); err != nil {
		return nil, err
	}
	return p, nil
}

// OpenZipForOnePass is [OpenZip] for a caller that is going to read the receipts. It spares inflating them twice,
// by checking where they end as they are read. Nothing in the pack counts until [Pack.CheckUnread] has passed.
func OpenZipForOnePass(zipPath string, file *os.File, size int64) (*Pack, error) {
	// Each of these reads the whole file, so they go side by side.
	sum := sha256.New()
	hashed := make(chan error, 1)
	go func() {
		const maxBuffer = 64 << 10
		_, err := io.CopyBuffer(sum, io.NewSectionReader(file, 0, size), make([]byte, min(size+1, maxBuffer)))
		hashed <- err
	}()
	entries, postponed, err := packEntries(file, size)
	hashErr := <-hashed
	if err != nil {
		return nil, unusable(zipPath, err)
	}
	if hashErr != nil {
		return nil, hashErr
	}
	p := &Pack{Installs: map[string]bool{}, ZipSHA256: hex.EncodeToString(sum.Sum(nil)), path: zipPath, zip: file}
	p.postponed = postponed
	if chain, ok := entries[oatr.ChainFile]; ok {
		p.ChainEntry = cleanName(chain)
	}
	p.zipNames = slices.Sorted(maps.Keys(entries))
	for name := range entries {
		inAnchors, isAnchor := strings.CutPrefix(name, AnchorsFolder+"/")
		if isAnchor {
			p.Installs[path.Dir(inAnchors)] = true
		} else {
			p.noteIfExtra(name)
		}
	}
	p.open = func(name string) (io.ReadCloser, int64, error) {
		entry := entries[name]
		if entry == nil {
			return nil, 0, fs.ErrNotExist
		}
		content, err := strictzip.OpenEntry(entry)
		if err != nil {
			return nil, 0, fmt.Errorf("%s: %s: %w; zip it again with Deflate and no password", zipPath, name, err)
		}
		return io.NopCloser(p.watchForEnd(entry, content)), int64(entry.UncompressedSize64), nil
	}
	if err := p.checkManifest(); err != nil {
		return nil, err
	}
	return p, nil
}

func unusable(zipPath string, err error) error {
	return fmt.Errorf("%s is not a usable pack: %w", zipPath, err)
}

func ambiguous(err error) error {
	return fmt.Errorf("%w. Unzip tools may not all show the same records for it, "+
		"so ask for the pack again, or unzip it and audit the folder", err)
}

// packEntries returns a zip's files by their names within the pack. It refuses whatever would let an
// unzip tool show a person other bytes than were audited, apart from the ends of the postponed entries.
func packEntries(file io.ReaderAt, size int64) (map[string]*zip.File, []*postponedEntry, error) {
	archive, err := zip.NewReader(file, size)
	// filesByName has its own check of paths, which allows backslashes.
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, nil, fmt.Errorf("%w; it may have been cut short, so get it again", err)
	}
	if len(archive.File) > MaxEntries {
		return nil, nil, fmt.Errorf("it has more than %d entries", MaxEntries)
	}
	inZip, err := filesByName(archive.File, maxInflated(size))
	if err != nil {
		return nil, nil, err
	}
	inPack, err := withinPack(inZip)
	if err != nil {
		return nil, nil, err
	}
	postponed, err := checkOneMeaning(file, size, archive.File, inPack[oatr.ChainFile])
	if err != nil {
		return nil, nil, ambiguous(err)
	}
	return inPack, postponed, nil
}

// filesByName leaves out folders and clutter. room is the most that all entries may inflate to.
func filesByName(entries []*zip.File, room uint64) (map[string]*zip.File, error) {
	files := map[string]*zip.File{}
	seen := map[string]bool{}
	for _, entry := range entries {
		name := strings.TrimSuffix(cleanName(entry), "/")
		if escapes(name) {
			return nil, fmt.Errorf("the entry %.200q escapes its folder", entry.Name)
		}
		if entry.UncompressedSize64 > room {
			return nil, errors.New("it inflates to more than 16 MiB plus 100 times its size; " +
				"if you trust it that far, unzip it and audit the folder")
		}
		room -= entry.UncompressedSize64

		// Windows ignores case in a name, and dots and spaces at its end.
		asSaved := strings.ToLower(strings.TrimRight(name, ". "))
		switch {
		case isFolder(entry) && entry.UncompressedSize64 > 0:
			return nil, fmt.Errorf("the entry %.200q is a folder, and has content", entry.Name)
		case isFolder(entry):
			continue
		case !isRegular(entry):
			return nil, fmt.Errorf("the entry %.200q is a link or a device, or not marked as a file", entry.Name)
		case IsClutter(name):
			continue
		case seen[asSaved]:
			return nil, fmt.Errorf("the entry %.200q appears twice", entry.Name)
		case strictzip.IsEncrypted(entry):
			return nil, errors.New("it has a password; unzip it and audit the folder")
		}
		seen[asSaved] = true
		files[name] = entry
	}
	return files, nil
}

// cleanName mends an entry's name: Windows PowerShell writes backslashes, and some tools a leading "./".
func cleanName(entry *zip.File) string {
	return strings.TrimPrefix(strings.ReplaceAll(entry.Name, `\`, "/"), "./")
}

// escapes reports whether unzipping an entry of that name could write somewhere else than the name seems to say.
func escapes(name string) bool {
	// A folder's name need not be UTF-8: Windows writes it in the local code page.
	isPath := name == "" || fs.ValidPath(strings.ToValidUTF8(name, "_"))
	hasDrive := len(name) > 1 && name[1] == ':'
	return !isPath || hasDrive || strings.Contains(name, "\x00")
}

// isFolder goes by the name, as unzip tools do: they extract a file whatever its attributes say.
func isFolder(entry *zip.File) bool {
	name := cleanName(entry)
	return name == "" || strings.HasSuffix(name, "/")
}

// isRegular reads a Unix mode whichever system the entry names, as Info-ZIP does.
func isRegular(entry *zip.File) bool {
	const noType, regularType = 0, 8
	fileType := entry.ExternalAttrs >> 28
	return entry.Mode().IsRegular() && (fileType == noType || fileType == regularType)
}

// withinPack finds the pack's folder by its manifest, and takes it off the names.
func withinPack(inZip map[string]*zip.File) (map[string]*zip.File, error) {
	var roots []string
	for name := range inZip {
		dir, base := path.Split(name)
		if base == ManifestFile && strings.Count(dir, "/") <= MaxWrappingFolders {
			roots = append(roots, dir)
		}
	}
	if len(roots) == 0 {
		return nil, fmt.Errorf("it has no %s; if it is a zipped home, unzip it and audit the folder", ManifestFile)
	}
	if len(roots) > 1 {
		return nil, errors.New("it holds several packs; unzip it and audit them one by one")
	}
	inPack := map[string]*zip.File{}
	for name, entry := range inZip {
		inside, ok := strings.CutPrefix(name, roots[0])
		if !ok {
			return nil, fmt.Errorf("the entry %.200q lies outside the pack's folder; zip that folder alone", entry.Name)
		}
		inPack[inside] = entry
	}
	return inPack, nil
}

// checkOneMeaning makes sure that no tool finds another chain in the zip. The chain itself is checked as it is read.
// It returns the entries whose ends are still to be checked.
func checkOneMeaning(file io.ReaderAt, size int64, entries []*zip.File, chain *zip.File) ([]*postponedEntry, error) {
	localExtras, err := strictzip.CheckLayout(file, size, entries)
	if err != nil {
		return nil, err
	}
	var postponed []*postponedEntry
	for _, entry := range entries {
		localExtra := localExtras[entry]
		for _, second := range slices.Concat(strictzip.SecondNames(entry.Extra), strictzip.SecondNames(localExtra)) {
			if !isSameName(entry.Name, second) {
				return nil, fmt.Errorf("the entry %.200q has another name too, %.200q", entry.Name, second)
			}
		}
		if entry == chain {
			continue
		}
		// Other extra fields can hold a name too.
		if chainsName().Match(entry.Extra) || chainsName().Match(localExtra) {
			return nil, fmt.Errorf("the entry %.200q has the chain's name as its second name", entry.Name)
		}
		if !isFolder(entry) && looksLikeChain(path.Base(cleanName(entry))) {
			return nil, fmt.Errorf("the entry %.200q is named like the chain", entry.Name)
		}
		if strings.HasSuffix(entry.Name, ReceiptsSuffix) {
			postponed = append(postponed, &postponedEntry{File: entry})
		} else if err := checkEnd(entry); err != nil {
			return nil, err
		}
	}
	return postponed, nil
}

func checkEnd(entry *zip.File) error {
	if err := strictzip.CheckEnd(entry); err != nil {
		return fmt.Errorf("the entry %.200q: %w", entry.Name, err)
	}
	return nil
}
