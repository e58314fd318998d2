// Package evidence recognises and opens what an auditor is handed. It judges
// nothing, and nothing that it returns is to be trusted.
//
// [Open] takes a path to any of these:
//
//	a home                                      [KindHome]
//	a chain file or a plain log, perhaps gzip   [KindChain]
//	the folder of an install of a plain log     [KindChain], for that log
//	a pack, zipped or unzipped                  [KindPack]
//	a disclosure                                [KindDisclosure]
//
// Callers ask what the evidence can do, such as [Kind.CarriesLookups], and use
// its kind only to name it to a person. So a new form of evidence belongs here.
//
// open.go tells the forms apart, with the help of sample.go for single files.
// gzip.go reads a compressed chain, and stream.go what comes through a pipe.
// The formats themselves are in the packages pack and disclosure, and how a home
// or a plain log lies on disk is in package source.
package evidence

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"hash"
	"io/fs"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/evidence/disclosure"
	"github.com/anchorlog/anchorlog/internal/evidence/pack"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/source"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// NoteArchiveAway is for the maker of a pack or a disclosure in which a kept final lookup stands in for an archive.
const NoteArchiveAway = "The archive of a log that has ended is away, so the install's copy of its final lookup serves. " +
	"The records that were anchored there lack their own times and stamps; for those, make this file again when the archive is back."

// A Kind is the word by which reports call a form of evidence.
type Kind string

// The kinds of evidence.
const (
	KindHome       Kind = "home"
	KindChain      Kind = "chain"
	KindPack       Kind = "pack"
	KindDisclosure Kind = "disclosure"
)

// HasChain reports whether the evidence has all of a chain's records, and not the proof of only one.
func (k Kind) HasChain() bool { return k != KindDisclosure }

// CarriesLookups reports whether the evidence has lookups of its own, and so can be judged with the logs gone.
func (k Kind) CarriesLookups() bool { return k == KindPack || k == KindDisclosure }

// MayGrow reports whether the evidence may be, or be a copy of, files that a recorder still appends to.
func (k Kind) MayGrow() bool { return k == KindHome || k == KindChain }

// Sealed reports whether the evidence is known to come from a recorder that links and seals
// its records. Other evidence may have links and a seal too, or may be a plain log.
func (k Kind) Sealed() bool { return k == KindHome }

// IsLoneFile reports whether the records came as a file by itself, with whatever name and form its owner gave it.
func (k Kind) IsLoneFile() bool { return k == KindChain }

// Evidence is something that was opened for an audit. Its caller must close it.
type Evidence struct {
	Kind
	// Path is the file or the folder that was opened. It may be one that the given folder led to.
	Path string
	// SHA256 is that of a zip or a disclosure, in hex. It is empty for other evidence.
	SHA256 string
	// Gzip says that the chain is compressed.
	Gzip bool
	// ChainFile tells a person where the records are: a path with its links resolved,
	// or a name in a zip. It is empty if there is no such file.
	ChainFile string
	// NamedBy is the owner's file that chose the chain, if the auditor did not.
	NamedBy string
	// Shortcut, unless nil, lets a chain on disk give its first records as a gap, without reading them.
	Shortcut *source.Shortcut
	// Anchored is how many records the reader knows to be anchored. Only for those is a rotated file that is gone a gap.
	Anchored uint64

	// One of these holds the content.
	source     source.Source
	pack       *pack.Pack
	disclosure []byte
	stream     *bufio.Reader

	streamTaken bool
	// gzipHash takes in the compressed bytes as the chain is read.
	gzipHash hash.Hash
	// discard, unless nil, removes a temporary file.
	discard func()
}

// Close releases a zip, and any temporary file.
func (e *Evidence) Close() {
	if e.pack != nil {
		e.pack.Close()
	}
	if e.discard != nil {
		e.discard()
	}
}

// CheckUnread completes [OpenForOnePass]. Its error is the one that [Open] gives.
func (e *Evidence) CheckUnread() error {
	if e.pack == nil {
		return nil
	}
	return e.pack.CheckUnread()
}

// Pack returns the pack that the evidence is, or nil if it is none.
func (e *Evidence) Pack() *pack.Pack { return e.pack }

// Disclosure parses evidence that has no chain.
func (e *Evidence) Disclosure() (*disclosure.Disclosure, error) {
	d, err := disclosure.Parse(e.disclosure)
	if err != nil {
		return nil, fmt.Errorf("the disclosure %s: %w", e.Path, err)
	}
	return d, nil
}

// ReadChain calls read with the content of evidence that has a chain. It ends where
// the chain ends at this call. A home or a pack that lacks its chain has an empty one.
func (e *Evidence) ReadChain(read func(*source.Content) error) error {
	content, err := e.streamChain()
	if err != nil {
		return err
	}
	defer content.Close()
	return read(content)
}

func (e *Evidence) streamChain() (*source.Content, error) {
	if e.pack != nil {
		return e.pack.Stream()
	}
	e.gzipHash = sha256.New()
	if e.stream != nil {
		return e.takeStream()
	}
	if e.Gzip {
		return source.StreamGzip(e.Path, e.gzipHash)
	}
	if log, ok := e.source.(source.Rotating); ok {
		e.source = log.AnchoredUpTo(e.Anchored)
	}
	skipper, canSkip := e.source.(source.Skipper)
	if canSkip && e.Shortcut != nil {
		return skipper.StreamAfter(*e.Shortcut)
	}
	return e.source.Stream()
}

// ReadRecords calls visit with each record of evidence that has a chain, and onGap, unless that is nil, with each gap.
func (e *Evidence) ReadRecords(opts oatr.ReadOptions, onGap func(gap.Gap) error, visit func(*oatr.Record) error) error {
	return e.ReadChain(func(content *source.Content) error {
		_, err := content.ReadRecords(opts, onGap, visit)
		return err
	})
}

// NamedLikeHomeChain reports whether the records are in a file on disk with the name that a recorder gives it.
func (e *Evidence) NamedLikeHomeChain() bool {
	return e.source != nil && filepath.Base(e.source.Path()) == oatr.ChainFile
}

// ReadSeal returns the bytes of the seal that lies beside the chain, unparsed.
// If there is none, the error wraps fs.ErrNotExist.
func (e *Evidence) ReadSeal() ([]byte, error) {
	if e.pack != nil {
		return e.pack.ReadSeal()
	}
	// A seal beside a file of another name is some other chain's.
	if !e.NamedLikeHomeChain() {
		return nil, fs.ErrNotExist
	}
	file, _, err := source.OpenRegular(filepath.Join(filepath.Dir(e.source.Path()), oatr.SealFile))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return source.ReadAll(file, e.Path+": "+oatr.SealFile, oatr.MaxSealSize)
}

// LeadsToKey returns the file that the chain on disk is now, if that is named like a secret key, and otherwise "".
// An agent that cannot read a key could still put a link to it in the chain's place.
func (e *Evidence) LeadsToKey() string {
	if e.source == nil {
		return ""
	}
	target := resolve(e.source.Path())
	if filepath.Base(target) == statedir.KeyFile || filepath.Ext(target) == ".key" {
		return target
	}
	return ""
}
