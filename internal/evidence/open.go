package evidence

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/evidence/disclosure"
	"github.com/anchorlog/anchorlog/internal/evidence/pack"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/source"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// sampleSize is how much of a file's start Open looks at.
const sampleSize = 64

// Open recognises the evidence at path. It does not open a chain on disk yet,
// so the caller can make its lookups first. An error accuses nobody.
func Open(path string) (*Evidence, error) { return checkedNow(OpenForOnePass(path)) }

// checkedNow leaves no check of newly opened evidence for later.
func checkedNow(e *Evidence, err error) (*Evidence, error) {
	if err != nil {
		return nil, err
	}
	if err := e.CheckUnread(); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

// OpenForOnePass is [Open] for a caller that is going to read a pack's receipts, which are then inflated only once.
// Nothing in the evidence counts until [Evidence.CheckUnread] has passed.
func OpenForOnePass(path string) (*Evidence, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		// A mistyped path must not pass for a chain that was erased.
		return nil, fmt.Errorf("%s: %w; check the path. If the evidence is really gone, audit an empty folder to put that on record; "+
			"if a log file was rotated away, audit the rotated file", path, fs.ErrNotExist)
	}
	if err != nil {
		return nil, err
	}
	// To the system, "link/.." is the parent of the link's target. Package filepath drops both
	// parts instead, and would lead us to other evidence than the auditor's own tools show.
	cleaned, err := os.Stat(filepath.Clean(path))
	if err != nil || !os.SameFile(info, cleaned) {
		path, err = filepath.EvalSymlinks(path)
		if err != nil {
			return nil, err
		}
	}
	if info.IsDir() {
		return openFolder(path)
	}
	return openFile(path)
}

// openFile takes a file for a chain unless it is plainly something else.
func openFile(path string) (*Evidence, error) {
	file, size, err := source.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	sample := sampleOf(path, file)

	// Whoever asks for a chain is not to be satisfied with older or smaller evidence in its place.
	extension := strings.ToLower(filepath.Ext(path))
	askedForChain := extension == ".jsonl" || extension == ".log"
	if !askedForChain && (sample.IsZip() || extension == ".zip") {
		return openZip(path, file, size)
	}
	defer file.Close()
	switch {
	case askedForChain:
	case sample.IsDisclosure():
		return readDisclosure(path, file)
	case sample.IsIntactReceipt():
		return nil, remedy.Errorf(remedy.ReceiptForEvidence, "%s is a receipt, which holds no records", path)
	case sample.IsSeal():
		return nil, fmt.Errorf("%s is a seal, which holds no records; audit its folder", path)
	case sample.IsGzip():
		return openGzip(path, file)
	case extension == ".gz":
		return nil, fmt.Errorf("%s does not start as gzip data does, so it is damaged or cut off. "+
			"Get a whole copy or, if it was unpacked on the way, take .gz off its name", path)
	}
	return fromSource(KindChain, path, source.PlainFile(path)), nil
}

// openZip takes over the file. Its result still needs [Evidence.CheckUnread].
func openZip(path string, file *os.File, size int64) (*Evidence, error) {
	p, err := pack.OpenZipForOnePass(path, file, size)
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return &Evidence{Kind: KindPack, Path: path, SHA256: p.ZipSHA256, ChainFile: p.ChainEntry, pack: p}, nil
}

func readDisclosure(path string, file *os.File) (*Evidence, error) {
	data, err := source.ReadAll(file, path, disclosure.MaxSize)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(data)
	return &Evidence{Kind: KindDisclosure, Path: path, SHA256: hex.EncodeToString(sum[:]), disclosure: data}, nil
}

func fromSource(kind Kind, path string, src source.Source) *Evidence {
	return &Evidence{Kind: kind, Path: path, ChainFile: resolve(src.Path()), source: src}
}

// openFolder takes a folder for a home, even an empty one, unless it is a pack or anchors a plain log.
func openFolder(dir string) (*Evidence, error) {
	root := findUnzippedPack(dir)
	if root != "" {
		return openUnzippedPack(root)
	}
	state := statedir.Of(dir, "")
	settings, err := state.ReadConfig()
	if err == nil && settings.Rotated != "" && settings.File != "" && !hasOtherChain(dir, settings) {
		return openRotating(dir, state, settings)
	}
	home := fromSource(KindHome, dir, source.Home(dir))
	if exists(home.source.Path()) {
		return home, nil
	}
	config, _, err := state.Load()
	if err != nil {
		return home, nil
	}
	anchored := config.Source(dir)
	if anchored.Sealed() {
		return home, nil
	}
	// The folder may be a copy that came without the file, so this accuses nobody.
	if !exists(anchored.Path()) {
		return nil, fmt.Errorf("%s anchors the file %s, which is not there. If it was rotated away or moved, audit it where it is now; "+
			"if it is really gone, audit an empty folder to put that on record", dir, anchored.Path())
	}
	// The owner chose this path, so what it holds is never taken for a pack or a disclosure.
	chain := fromSource(KindChain, anchored.Path(), anchored)
	chain.NamedBy = state.File(statedir.ConfigFile)
	return chain, nil
}

// hasOtherChain reports whether a folder has a home's chain that is not the plain log of its settings. That chain comes first.
func hasOtherChain(dir string, config statedir.Config) bool {
	return exists(dir, oatr.ChainFile) && filepath.Base(config.File) != oatr.ChainFile
}

// openRotating opens a log whose files rotate. If the folder holds any of them, it is taken for a copy with them all,
// since on another machine the settings' path leads nowhere, or to that machine's own log.
func openRotating(dir string, state statedir.Dir, config statedir.Config) (*Evidence, error) {
	log, _ := config.Source(dir).(source.Rotating)
	copied := log.CopiedTo(dir)
	isElsewhere := filepath.IsAbs(config.File) || !log.HasFiles()
	if isElsewhere && copied.HasFiles() {
		log = copied
	}
	if !log.HasFiles() {
		return nil, fmt.Errorf("%s anchors the file %s, but neither that nor a rotated file is there. If this is a copy, put the files in it; "+
			"if they are really gone, audit an empty folder to put that on record", dir, log.Path())
	}
	chain := fromSource(KindChain, log.Path(), log)
	chain.NamedBy = state.File(statedir.ConfigFile)
	return chain, nil
}

// OpenInstall opens the chain that an install anchors, given its home and its state folder.
func OpenInstall(home string, state statedir.Dir) (*Evidence, error) {
	config, err := state.ReadConfig()
	if err != nil {
		return nil, err
	}
	anchored := config.Source(home)
	if anchored.Sealed() {
		return Open(home)
	}
	if config.Rotated != "" {
		return openRotating(home, state, config)
	}
	return fromSource(KindChain, anchored.Path(), anchored), nil
}

func openUnzippedPack(root string) (*Evidence, error) {
	p, err := pack.OpenFolder(root)
	if err != nil {
		return nil, err
	}
	return &Evidence{Kind: KindPack, Path: root, ChainFile: resolve(filepath.Join(root, oatr.ChainFile)), pack: p}, nil
}

// findUnzippedPack returns dir if it is a pack, or the pack that it holds with nothing else, or "".
func findUnzippedPack(dir string) string {
	for range pack.MaxWrappingFolders + 1 {
		// A home stays a home, whatever else its owner puts in it.
		if hasHomeFiles(dir) {
			return ""
		}
		if hasPackFiles(dir) {
			return dir
		}
		entries := listWithoutClutter(dir)
		if len(entries) != 1 || !entries[0].IsDir() {
			return ""
		}
		dir = filepath.Join(dir, entries[0].Name())
	}
	return ""
}

func hasHomeFiles(dir string) bool {
	return exists(dir, oatr.KeyFile) || exists(statedir.Of(dir, "").File(statedir.ConfigFile))
}

func hasPackFiles(dir string) bool {
	return exists(dir, pack.ManifestFile) && exists(dir, pack.AnchorsFolder)
}

// IsUnzippedPack reports whether path is the very folder that a pack unzips to.
func IsUnzippedPack(path string) bool { return hasPackFiles(path) && !hasHomeFiles(path) }

// IsHome reports whether path is a folder with something of a recorder or an install in it.
// [Open] takes an empty folder for a home too, but a search among many folders cannot.
func IsHome(path string) bool {
	hasChainFiles := exists(path, oatr.ChainFile) || exists(path, oatr.SealFile)
	return hasHomeFiles(path) || hasChainFiles && !hasPackFiles(path)
}

// SeemsZip reports whether path is a file that starts as a zip does, however it goes on.
func SeemsZip(path string) bool {
	file, _, err := source.OpenRegular(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return sampleOf(path, file).IsZip()
}

func sampleOf(path string, file *os.File) Sample {
	start := make([]byte, sampleSize)
	n, _ := file.ReadAt(start, 0) // a failure shows when the content is read
	return Sample{Path: path, Start: start[:n]}
}

// LikelyMeant names what the auditor may have meant by a home that has no chain, or returns "".
func (e *Evidence) LikelyMeant() string {
	if e.Kind != KindHome || exists(e.source.Path()) {
		return ""
	}
	isStateFolder := exists(e.Path, statedir.ConfigFile)
	if isStateFolder {
		return filepath.Join(e.Path, "..")
	}
	for _, entry := range listWithoutClutter(e.Path) {
		path := filepath.Join(e.Path, entry.Name())
		name := strings.ToLower(entry.Name())
		if exists(path, oatr.ChainFile) || strings.Contains(name, ".jsonl") || filepath.Ext(name) == ".zip" {
			return path
		}
	}
	return ""
}

// listWithoutClutter returns as many of a folder's entries as can be read.
func listWithoutClutter(dir string) []os.DirEntry {
	entries, _ := os.ReadDir(dir)
	return slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return pack.IsClutter(entry.Name()) })
}

// exists joins its arguments to a path. A link exists even if it leads nowhere.
func exists(path ...string) bool {
	_, err := os.Lstat(filepath.Join(path...))
	return err == nil
}

// resolve returns the file that a path leads to, or "" if there is none.
func resolve(path string) string {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return ""
	}
	return target
}
