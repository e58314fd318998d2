package statedir

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
)

// Only a lookup proves that nothing more was anchored by some time, and a log gives only today's.
// So an install keeps some, as lookups/<id>/<log>/<as-of time>. A pack for a period ends at one of them.

// keptLookupLayout sorts by time, and is a file name on every system.
const keptLookupLayout = "20060102T150405Z"

// A KeptLookup is a file that should hold a lookup. Nothing about it has been verified.
type KeptLookup struct {
	Path string
	AsOf time.Time
}

// Read returns the lookup's bytes.
func (k KeptLookup) Read() ([]byte, error) { return durable.ReadFile(k.Path, anchor.MaxLookupSize) }

func keptLookupsOf(id anchor.ID, origin string) string {
	sum := sha256.Sum256([]byte(origin))
	return filepath.Join(lookupsDir, id.String(), hex.EncodeToString(sum[:8]))
}

// KeptLookups lists those of one install from one log, oldest first.
func (d Dir) KeptLookups(id anchor.ID, origin string) ([]KeptLookup, error) {
	folder := d.File(keptLookupsOf(id, origin))
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var kept []KeptLookup
	for _, entry := range entries {
		asOf, err := time.Parse(keptLookupLayout, entry.Name())
		if err == nil {
			kept = append(kept, KeptLookup{Path: filepath.Join(folder, entry.Name()), AsOf: asOf})
		}
	}
	return kept, nil
}

// KeepLookup saves a lookup from the log with that origin, under its as-of time.
func (d Dir) KeepLookup(lookup *anchor.Lookup, origin string, asOf time.Time) error {
	return d.writeAmongLookups(lookup.ID, origin, asOf.UTC().Format(keptLookupLayout), lookup.Bytes())
}

// writeAmongLookups saves a file in the folder of an id's lookups from one log.
func (d Dir) writeAmongLookups(id anchor.ID, origin, name string, data []byte) error {
	folder := keptLookupsOf(id, origin)
	if err := d.Around(func() error { return durable.MkdirAll(d.File(folder), 0o700) }); err != nil {
		return err
	}
	return d.write(filepath.Join(folder, name), data)
}

// triedFile lies among a log's kept lookups. It is empty, and only its time of change means anything.
const triedFile = "tried"

// NoteLookupTried records that a log is now being asked for a lookup to keep, so that other processes need not ask again at once.
func (d Dir) NoteLookupTried(id anchor.ID, origin string) error {
	return d.writeAmongLookups(id, origin, triedFile, nil)
}

// LookupTried returns the time of the last [Dir.NoteLookupTried], or zero.
func (d Dir) LookupTried(id anchor.ID, origin string) time.Time {
	info, err := os.Stat(d.File(filepath.Join(keptLookupsOf(id, origin), triedFile)))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
