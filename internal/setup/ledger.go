package setup

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
)

const ledgerVersion = 1

// A ledger is what setup has changed for one home, so that it can be undone. It is kept among the
// user's settings and not in the home, which may be deleted first, or copied to another machine.
type ledger struct {
	Version int    `json:"version"`
	Home    string `json:"home"`
	// State and CA are what watch is given, so that a later run need not name them again.
	State    string          `json:"state,omitempty"`
	CA       string          `json:"ca,omitempty"`
	Settings []*editedFile   `json:"settings,omitempty"`
	Service  *writtenService `json:"service,omitempty"`
	// Folders are those that were made for these files, the deepest first.
	Folders []string `json:"folders,omitempty"`

	// file is where the ledger is kept.
	file *file
}

// An editedFile is an agent's settings that setup has changed.
type editedFile struct {
	Agent string `json:"agent"`
	Path  string `json:"path"`
	// Events are those whose hooks were added or replaced.
	Events []string `json:"events"`
	// Backup is the copy from before the first change, and Original is its SHA-256. Both are empty if there was no file.
	Backup   string `json:"backup,omitempty"`
	Original string `json:"original,omitempty"`
	// Written is the SHA-256 of what was last written, as long as that differs from the original by setup's changes alone.
	Written string `json:"written,omitempty"`
}

// A writtenService is the file that defines the service, with the SHA-256 of what was written there.
type writtenService struct {
	Path    string `json:"path"`
	Written string `json:"written"`
}

// tagOf tells a home's ledger and service from those of other homes.
func tagOf(home string) string { return digest([]byte(resolve(home)))[:8] }

func (m *Machine) ledgerFolder() string { return filepath.Join(m.configFolder(), "anchorlog") }

// ledgerOf returns a home's ledger, which is empty if the home is not set up.
func (m *Machine) ledgerOf(home string) (*ledger, error) {
	l, err := readLedger(filepath.Join(m.ledgerFolder(), "setup-"+tagOf(home)+".json"))
	if err == nil && !l.file.exists() {
		l.Home = home
	}
	return l, err
}

func readLedger(path string) (*ledger, error) {
	f, err := readFile(path)
	if err != nil {
		return nil, err
	}
	if !f.exists() {
		return &ledger{Version: ledgerVersion, file: f}, nil
	}
	l := &ledger{file: f}
	err = json.Unmarshal(f.data, l)
	if l.Version > ledgerVersion {
		return nil, fmt.Errorf("%s has version %d, so a newer anchorlog wrote it; use that one", path, l.Version)
	}
	if err != nil || l.Version != ledgerVersion || !filepath.IsAbs(l.Home) || slices.Contains(l.Settings, nil) {
		return nil, fmt.Errorf("%s, the list of what setup has changed, is damaged; delete it, and undo those changes by hand", path)
	}
	return l, nil
}

func (l *ledger) encode() ([]byte, error) {
	data, err := json.MarshalIndent(l, "", "  ")
	return append(data, '\n'), err
}

// entryFor returns what is known of a file of settings, or nil.
func (l *ledger) entryFor(path string) *editedFile {
	for _, entry := range l.Settings {
		if entry.Path == path {
			return entry
		}
	}
	return nil
}

// noteFolders remembers the folders that writing to path will make.
func (l *ledger) noteFolders(path string) { l.addFolders(missingFolders(path)) }

func (l *ledger) addFolders(folders []string) {
	l.Folders = append(l.Folders, folders...)
	// A folder sorts before those that lie in it.
	slices.Sort(l.Folders)
	l.Folders = slices.Compact(l.Folders)
	slices.Reverse(l.Folders)
}
