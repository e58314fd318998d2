package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

const (
	kindHome       = "home"
	kindChain      = "chain"
	kindPack       = "pack"
	kindDisclosure = "disclosure"

	// stateFile marks an install's state folder.
	stateFile = "install.json"
)

// evidence is what an auditor was handed. Nothing in it is trusted.
type evidence struct {
	path   string
	kind   string
	sha256 string
	// open opens a file of a home or a pack, and gives its size.
	open      func(name string) (io.ReadCloser, int64, error)
	chainName string
	chainPath string // of a home or a chain
	// chainFile tells a person where the records are, and is empty if there is no such file.
	chainFile string
	// namedBy is the owner's file that chose the chain, if the auditor did not.
	namedBy string
	// installs has the ids, in hex, of which a pack or a disclosure holds anything.
	installs   map[string]bool
	others     []string // what a pack holds that is no part of the format
	disclosure []byte
	file       *os.File // a zip
}

// travels reports whether the evidence carries its own lookups.
func (e *evidence) travels() bool { return e.kind == kindPack || e.kind == kindDisclosure }

func (e *evidence) close() {
	if e.file != nil {
		_ = e.file.Close()
	}
}

func openEvidence(path string) (*evidence, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		// A mistyped path must not accuse anybody.
		return nil, fmt.Errorf("%s: %w; check the path. If the evidence is really gone, audit an empty folder to put that on record; if a log file was rotated away, audit the rotated file", path, fs.ErrNotExist)
	} else if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return openFolder(path)
	}
	e := chainAt(path)
	f, size, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	start := make([]byte, 64)
	n, _ := f.ReadAt(start, 0) // a failure shows when the chain is read
	start = start[:n]
	switch ext := strings.ToLower(filepath.Ext(path)); {
	case ext == ".jsonl" || ext == ".log":
		// Whoever asks for a chain is not to be satisfied with older or smaller evidence in its place.
	case bytes.HasPrefix(start, []byte("PK\x03\x04")), bytes.HasPrefix(start, []byte("PK\x05\x06")), ext == ".zip":
		if err := e.openZip(f, size); err != nil {
			_ = f.Close()
			return nil, err
		}
		return e, nil
	case looksLikeDisclosure(start):
		e.kind, e.installs = kindDisclosure, map[string]bool{}
		e.disclosure, err = readAll(f, path, maxDisclosureSize)
		sum := sha256.Sum256(e.disclosure)
		e.sha256 = hex.EncodeToString(sum[:])
	case bytes.HasPrefix(start, []byte("c2sp.org/tlog-proof@")):
		err = fmt.Errorf(`%s is a receipt, which holds no records; check it with "anchorlog verify --policy FILE"`, path)
	case e.chainName == oatr.SealFile:
		err = fmt.Errorf("%s is a seal, which holds no records; audit its folder", path)
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		err = fmt.Errorf("%s is compressed with gzip; unpack it and audit what is inside", path)
	}
	_ = f.Close()
	return e, err
}

func chainAt(path string) *evidence {
	return &evidence{path: path, kind: kindChain, open: folder(filepath.Dir(path)), chainName: filepath.Base(path), chainPath: path, chainFile: resolve(path)}
}

// resolve returns the file that a path leads to, or "" if there is none.
func resolve(path string) string {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return ""
	}
	return target
}

func openFolder(dir string) (*evidence, error) {
	if root := findUnzipped(dir); root != "" {
		e := &evidence{path: root, kind: kindPack, open: folder(root), chainName: oatr.ChainFile}
		e.chainFile, e.installs = resolve(filepath.Join(root, oatr.ChainFile)), map[string]bool{}
		ids, _ := os.ReadDir(filepath.Join(root, anchorsFolder))
		for _, id := range ids {
			e.installs[id.Name()] = true
		}
		entries, _ := os.ReadDir(root)
		for _, entry := range entries {
			e.noteEntry(entry.Name())
		}
		return e, e.checkManifest()
	}
	home := &evidence{path: dir, kind: kindHome, open: folder(dir), chainName: oatr.ChainFile, chainPath: filepath.Join(dir, oatr.ChainFile)}
	home.chainFile = resolve(home.chainPath)
	if exists(home.chainPath) {
		return home, nil
	}
	in, err := install.Open(dir, "")
	if err != nil || !in.Plain() {
		return home, nil
	}
	// The folder may be a copy that came without the file, so this accuses nobody.
	if !exists(in.ChainPath()) {
		return nil, fmt.Errorf("%s anchors the file %s, which is not there. If it was rotated away or moved, audit it where it is now; if it is really gone, audit an empty folder to put that on record", dir, in.ChainPath())
	}
	// The owner chose this path, so what it holds is never taken for a pack or a disclosure.
	e := chainAt(in.ChainPath())
	e.namedBy = filepath.Join(dir, "anchor", stateFile)
	return e, nil
}

func exists(path ...string) bool {
	_, err := os.Lstat(filepath.Join(path...))
	return err == nil
}

// noteEntry takes a name in a pack's top folder.
func (e *evidence) noteEntry(name string) {
	if !isClutter(name) && !slices.Contains([]string{manifestName, anchorsFolder, oatr.ChainFile, oatr.SealFile}, name) {
		e.others = append(e.others, name)
	}
}

// nearMiss names what may have been meant by a home that has no chain, or gives "".
func (e *evidence) nearMiss() string {
	if e.kind != kindHome || exists(e.chainPath) {
		return ""
	}
	if exists(e.path, stateFile) {
		return filepath.Join(e.path, "..")
	}
	entries, _ := os.ReadDir(e.path)
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		if !isClutter(name) && (exists(e.path, entry.Name(), oatr.ChainFile) || strings.Contains(name, ".jsonl") || filepath.Ext(name) == ".zip") {
			return filepath.Join(e.path, entry.Name())
		}
	}
	return ""
}

// findUnzipped returns the folder of the pack that dir is, or holds and nothing else.
func findUnzipped(dir string) string {
	for range maxTopFolders + 1 {
		// A home stays a home, whatever else its owner puts in it.
		if exists(dir, oatr.KeyFile) || exists(dir, "anchor", stateFile) {
			return ""
		}
		if exists(dir, manifestName) && exists(dir, anchorsFolder) {
			return dir
		}
		entries, _ := os.ReadDir(dir)
		only := ""
		for _, entry := range entries {
			if isClutter(entry.Name()) {
				continue
			}
			if only != "" || !entry.IsDir() {
				return ""
			}
			only = entry.Name()
		}
		if only == "" {
			return ""
		}
		dir = filepath.Join(dir, only)
	}
	return ""
}

func folder(dir string) func(string) (io.ReadCloser, int64, error) {
	return func(name string) (io.ReadCloser, int64, error) {
		return openRegular(filepath.Join(dir, filepath.FromSlash(name)))
	}
}

// openRegular refuses a pipe or a device, which might never end.
func openRegular(path string) (*os.File, int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s is not a regular file; save the evidence to a file first", path)
	}
	f, err := oatr.Open(path)
	if err != nil {
		return nil, 0, err
	}
	if info, err = f.Stat(); err != nil {
		_ = f.Close()
		return nil, 0, err
	}
	return f, info.Size(), nil
}

func (e *evidence) read(name string, limit int64) ([]byte, error) {
	f, _, err := e.open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return readAll(f, e.path+": "+name, limit)
}

func readAll(r io.Reader, name string, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than %d bytes, the limit for such a file", name, limit)
	}
	return data, nil
}

// readChain reads the chain as far as it went when it was opened, so that a busy
// recorder cannot keep an audit running. A missing chain is an empty one.
func (e *evidence) readChain(read func(r io.Reader, size int64) error) error {
	f, size, err := e.open(e.chainName)
	if errors.Is(err, fs.ErrNotExist) && e.kind != kindChain {
		return read(strings.NewReader(""), 0)
	} else if err != nil {
		return err
	}
	defer f.Close()
	// One more byte lets a zip entry reach its end, where its checksum is checked.
	if e.file != nil {
		return read(io.LimitReader(f, size+1), size)
	}
	return read(io.LimitReader(f, size), size)
}
