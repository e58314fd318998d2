package callfile

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/internal/evidence/strictzip"
	"github.com/anchorlog/anchorlog/internal/source"
)

// maxDirectorySize bounds the memory that a zip's list of entries takes, before they can be counted.
const maxDirectorySize = 128 << 20

// maxInflated is the most that a file may hold. It is tight because each pack in it may inflate again. A [Writer] compresses nothing.
func maxInflated(size int64) uint64 { return 16<<20 + 4*uint64(size) }

// ErrOtherFile means that a file is not meant as a bundle.
var ErrOtherFile = errors.New("it is no zip with a " + manifestName)

// A File is an open bundle. Its caller must close it.
type File struct {
	Path string
	// SHA256 is that of the whole file, in hex.
	SHA256 string

	file    *os.File
	entries map[string]*zip.File
	keys    map[Kind][]string
}

// Open opens the bundle at path.
func Open(path string) (*File, error) {
	file, size, err := source.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	f := &File{Path: path, file: file, entries: map[string]*zip.File{}, keys: map[Kind][]string{}}
	if err := f.load(size); err != nil {
		f.Close()
		return nil, fmt.Errorf("%s is not a usable bundle: %w", path, err)
	}
	return f, nil
}

// Close releases the file.
func (f *File) Close() { _ = f.file.Close() }

// A meteredFile fails once it has given more bytes than are left.
type meteredFile struct {
	io.ReaderAt
	left int64
}

func (m *meteredFile) ReadAt(p []byte, offset int64) (int, error) {
	m.left -= int64(len(p))
	if m.left < 0 {
		return 0, errors.New("its list of entries is too long")
	}
	return m.ReaderAt.ReadAt(p, offset)
}

func (f *File) load(size int64) error {
	metered := &meteredFile{f.file, maxDirectorySize}
	archive, err := zip.NewReader(metered, size)
	if errors.Is(err, zip.ErrFormat) {
		return fmt.Errorf("%w, or it was cut short", ErrOtherFile)
	}
	if err != nil {
		return err
	}
	metered.left = 1 << 62
	if err := checkManifest(archive.File); err != nil {
		return err
	}
	if err := f.takeEntries(archive.File, maxInflated(size)); err != nil {
		return fmt.Errorf("%w; ask for the file as it was written", err)
	}
	if err := checkOneMeaning(f.file, size, archive.File); err != nil {
		return fmt.Errorf("%w. Unzip tools may not all show the same for it, so ask for the file as it was written", err)
	}
	sum := sha256.New()
	_, err = io.Copy(sum, io.NewSectionReader(f.file, 0, size))
	f.SHA256 = fmt.Sprintf("%x", sum.Sum(nil))
	return err
}

// checkManifest comes first, since another version may have other entries.
func checkManifest(entries []*zip.File) error {
	i := slices.IndexFunc(entries, func(entry *zip.File) bool { return entry.Name == manifestName })
	if i < 0 {
		return ErrOtherFile
	}
	text, err := readEntry(entries[i], maxManifestSize)
	if err != nil {
		return err
	}
	var manifest struct{ Format string }
	if err := json.Unmarshal(text, &manifest); err != nil {
		return fmt.Errorf("%s: %w", manifestName, err)
	}
	if manifest.Format != Format {
		return fmt.Errorf("its format is %.80q, and this release reads %s; upgrade anchorlog", manifest.Format, Format)
	}
	return nil
}

// takeEntries allows only the format's own names, which every tool and file system takes alike.
func (f *File) takeEntries(entries []*zip.File, room uint64) error {
	for _, entry := range entries {
		if entry.UncompressedSize64 > room {
			return errors.New("it inflates to more than 16 MiB plus 4 times its size")
		}
		room -= entry.UncompressedSize64
		kind, key, isKnown := parseName(entry.Name)
		switch {
		case !isKnown && entry.Name != manifestName:
			return fmt.Errorf("the entry %.200q is no part of the format", entry.Name)
		case f.entries[entry.Name] != nil:
			return fmt.Errorf("the entry %s appears twice", entry.Name)
		case !entry.Mode().IsRegular() || strictzip.IsEncrypted(entry):
			return fmt.Errorf("the entry %s is not a plain file", entry.Name)
		case isKnown && len(f.keys[kind]) == kind.most:
			return fmt.Errorf("it has more than %d entries under %s", kind.most, kind.folder)
		case isKnown:
			f.keys[kind] = append(f.keys[kind], key)
		}
		f.entries[entry.Name] = entry
	}
	return nil
}

func parseName(name string) (kind Kind, key string, isKnown bool) {
	for _, kind := range kinds {
		key := strings.TrimSuffix(strings.TrimPrefix(name, kind.folder), kind.suffix)
		if kind.name(key) == name && keyPattern.MatchString(key) {
			return kind, key, true
		}
	}
	return Kind{}, "", false
}

func checkOneMeaning(file io.ReaderAt, size int64, entries []*zip.File) error {
	localExtras, err := strictzip.CheckLayout(file, size, entries)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if len(strictzip.SecondNames(entry.Extra))+len(strictzip.SecondNames(localExtras[entry])) > 0 {
			return fmt.Errorf("the entry %s has a second name", entry.Name)
		}
		if err := strictzip.CheckEnd(entry); err != nil {
			return fmt.Errorf("the entry %s: %w", entry.Name, err)
		}
	}
	return nil
}

// Keys returns the ids or hashes under which the file has entries of a kind.
func (f *File) Keys(kind Kind) []string { return f.keys[kind] }

// Read returns an entry of at most limit bytes. If there is none, the error is fs.ErrNotExist.
func (f *File) Read(kind Kind, key string, limit int64) ([]byte, error) {
	entry := f.entries[kind.name(key)]
	if entry == nil {
		return nil, fs.ErrNotExist
	}
	return readEntry(entry, limit)
}

func readEntry(entry *zip.File, limit int64) ([]byte, error) {
	content, err := strictzip.OpenEntry(entry)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", entry.Name, err)
	}
	return source.ReadAll(content, entry.Name, limit)
}

// Save copies an entry to a new file. If there is none, the error is fs.ErrNotExist.
func (f *File) Save(kind Kind, key, path string) error {
	entry := f.entries[kind.name(key)]
	if entry == nil {
		return fs.ErrNotExist
	}
	content, err := strictzip.OpenEntry(entry)
	if err != nil {
		return fmt.Errorf("%s: %w", entry.Name, err)
	}
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	if err = errors.Join(err, out.Close()); err != nil {
		return fmt.Errorf("%s: %w", entry.Name, err)
	}
	return nil
}
