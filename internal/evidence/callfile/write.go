package callfile

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"os"
)

// A Writer makes a bundle. It takes each entry once, however often that is added.
type Writer struct {
	archive *zip.Writer
	added   map[string]bool
	counts  map[Kind]int
}

// NewWriter starts a bundle with its manifest.
func NewWriter(out io.Writer, manifest Manifest) (*Writer, error) {
	manifest.Format = Format
	text, err := json.MarshalIndent(manifest, "", "  ")
	if err != nil {
		return nil, err
	}
	w := &Writer{archive: zip.NewWriter(out), added: map[string]bool{}, counts: map[Kind]int{}}
	return w, w.add(Kind{most: 1}, manifestName, bytes.NewReader(append(text, '\n')))
}

// Add adds content under its hash.
func (w *Writer) Add(kind Kind, content []byte) error {
	return w.add(kind, "", bytes.NewReader(content))
}

// AddFile adds the file at path under a key or, if that is empty, under its hash.
func (w *Writer) AddFile(kind Kind, key, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return w.add(kind, key, file)
}

// add reads the content twice, so that its header has its size. Otherwise a tool
// that reads from the front could take a part of a pack for the end of the entry.
func (w *Writer) add(kind Kind, key string, content io.ReadSeeker) error {
	sum, checksum := sha256.New(), crc32.NewIEEE()
	size, err := io.Copy(io.MultiWriter(sum, checksum), content)
	if err != nil {
		return err
	}
	if key == "" {
		key = fmt.Sprintf("%x", sum.Sum(nil))
	}
	name := kind.name(key)
	if w.added[name] {
		return nil
	}
	if w.counts[kind] == kind.most {
		return fmt.Errorf("a bundle can have at most %d entries under %s; make one for a shorter period", kind.most, kind.folder)
	}
	w.added[name] = true
	w.counts[kind]++
	const zipVersion, firstOfJanuary1980 = 20, 0x21
	entry, err := w.archive.CreateRaw(&zip.FileHeader{
		Name: name, Method: zip.Store, CRC32: checksum.Sum32(), CompressedSize64: uint64(size), UncompressedSize64: uint64(size),
		CreatorVersion: zipVersion, ReaderVersion: zipVersion,
		ModifiedDate: firstOfJanuary1980, //nolint:staticcheck // CreateRaw does not read Modified
	})
	if err != nil {
		return err
	}
	if _, err := content.Seek(0, io.SeekStart); err != nil {
		return err
	}
	_, err = io.CopyN(entry, content, size)
	return err
}

// Finish ends the zip.
func (w *Writer) Finish() error { return w.archive.Close() }
