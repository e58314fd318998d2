// Package pack reads and writes packs. A pack is a chain with all that an offline
// audit needs. It is a zip, or the folder that the zip unzips to:
//
//	manifest.json
//	audit.jsonl                      the chain or plain log, byte for byte
//	chain-gaps.txt                   from the second version on: the records that are left out
//	chain-head.json                  the seal, if there is one
//	anchors/<id>/<log>.lookup        for every install and log
//	anchors/<id>/<log>.receipts      one JSON string a line, oldest first
//	anchors/<id>/<log>.stamps        the time stamps, if there are any
//	fleet.lookups                    only in a fleet's own pack
//
// <log> is the first 16 hex digits of the SHA-256 of the log's origin.
//
// A [Pack] gives these files, unverified, whichever form they came in. zip.go and
// names.go refuse a zip that could show a person other records than were audited.
// unread.go lets an audit make part of that check as it reads.
// A [Writer] makes a zip. manifest.go and receipts.go hold those two files' formats.
package pack

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/source"
)

// The names in a pack, besides those of a home's chain and seal.
const (
	ManifestFile   = "manifest.json"
	AnchorsFolder  = "anchors"
	LookupSuffix   = ".lookup"
	ReceiptsSuffix = ".receipts"
)

// MaxWrappingFolders is how deep a pack may lie in the folders that zip tools and people put around it.
const MaxWrappingFolders = 3

// LookupFile returns the name in a pack of one install's lookup from one log.
func LookupFile(id anchor.ID, origin string) string { return anchorsFile(id, origin, LookupSuffix) }

func anchorsFile(id anchor.ID, origin, suffix string) string {
	sum := sha256.Sum256([]byte(origin))
	return path.Join(AnchorsFolder, id.String(), fmt.Sprintf("%x%s", sum[:8], suffix))
}

// IsClutter reports whether a name is one of those that macOS and Windows add to a folder or a zip.
func IsClutter(name string) bool {
	base := path.Base(name)
	inMacFolder := strings.Contains("/"+name+"/", "/__MACOSX/")
	return inMacFolder || strings.HasPrefix(base, "._") || base == ".DS_Store" || base == "Thumbs.db" || base == "desktop.ini"
}

// A Pack is an open pack whose manifest names the format that this package knows.
type Pack struct {
	// Installs has the names of the folders under anchors/, which should be ids in hex.
	Installs map[string]bool
	// Extras has the names of what the pack holds that is no part of the format.
	Extras []string
	// ZipSHA256 is the hash of a zip, in hex, and ChainEntry the chain's full name in it, if it has one.
	// Both are empty for a folder.
	ZipSHA256  string
	ChainEntry string
	// MayHaveGaps says that the pack is of the second version or the third.
	MayHaveGaps bool
	// Since is the start of the period for which its maker says that it was made, or zero.
	Since time.Time

	path string
	// open opens a file by its name in the pack, and gives its size.
	open func(name string) (io.ReadCloser, int64, error)
	// zip is nil for a folder.
	zip *os.File
	// zipNames has those of a zip's files, in order.
	zipNames []string
	// postponed are the entries of a zip for [Pack.CheckUnread].
	postponed []*postponedEntry
}

// OpenFolder opens a pack that was unzipped to root.
func OpenFolder(root string) (*Pack, error) {
	p := &Pack{Installs: map[string]bool{}, path: root}
	p.open = func(name string) (io.ReadCloser, int64, error) {
		return source.OpenRegular(filepath.Join(root, filepath.FromSlash(name)))
	}
	// The listings serve only for notes and advice, so a failure to make them is passed over.
	installs, _ := os.ReadDir(filepath.Join(root, AnchorsFolder))
	for _, install := range installs {
		p.Installs[install.Name()] = true
	}
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		p.noteIfExtra(entry.Name())
	}
	if err := p.checkManifest(); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Pack) noteIfExtra(name string) {
	formatNames := []string{ManifestFile, AnchorsFolder, oatr.ChainFile, oatr.SealFile, FleetLookupsFile, FleetReceiptsFile}
	ofFormat := slices.Contains(formatNames, name)
	if !ofFormat && !IsClutter(name) {
		p.Extras = append(p.Extras, name)
	}
}

// Close releases a zip.
func (p *Pack) Close() {
	if p.zip != nil {
		_ = p.zip.Close()
	}
}

// Stream opens the chain. A missing one is empty.
func (p *Pack) Stream() (*source.Content, error) {
	gaps, err := p.ReadGaps()
	if err != nil {
		return nil, err
	}
	content := source.NoContent()
	content.Gaps = gaps
	chain, size, err := p.open(oatr.ChainFile)
	if errors.Is(err, fs.ErrNotExist) {
		return content, nil
	}
	if err != nil {
		return nil, err
	}
	limit := size
	if p.zip != nil {
		// One more byte lets an entry reach its end, where its checksum is checked.
		limit++
	}
	content.Size = size
	content.ReadCloser = struct {
		io.Reader
		io.Closer
	}{io.LimitReader(chain, limit), chain}
	return content, nil
}

// ReadGaps returns the chain's gaps.
func (p *Pack) ReadGaps() (gap.List, error) {
	if !p.MayHaveGaps {
		return nil, nil
	}
	file, _, err := p.open(gap.File)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: its format allows gaps, and it has no %s; get the pack again, whole", p.path, gap.File)
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return source.ReadGaps(file, p.path+": "+gap.File)
}

// ReadSeal returns the seal's file. If there is none, the error wraps fs.ErrNotExist.
func (p *Pack) ReadSeal() ([]byte, error) { return p.readFile(oatr.SealFile, oatr.MaxSealSize) }

// ReadLookup returns what the pack offers as one install's lookup from one log.
// If there is none, the error wraps fs.ErrNotExist.
func (p *Pack) ReadLookup(id anchor.ID, origin string) ([]byte, error) {
	return p.readFile(LookupFile(id, origin), anchor.MaxLookupSize)
}

// HasInstall reports whether the pack holds anything of an install, from any log.
func (p *Pack) HasInstall(id anchor.ID) bool { return p.Installs[id.String()] }

// HeldIDs returns the ids for which [Pack.HasInstall] is true.
func (p *Pack) HeldIDs() map[anchor.ID]bool {
	ids := map[anchor.ID]bool{}
	for name := range p.Installs {
		id, err := anchor.ParseID(name)
		if err == nil && id.String() == name {
			ids[id] = true
		}
	}
	return ids
}

func (p *Pack) readFile(name string, limit int64) ([]byte, error) {
	file, _, err := p.open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return source.ReadAll(file, p.path+": "+name, limit)
}
