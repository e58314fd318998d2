// Package logdir knows a log's folder: the names in it, its settings and its lock.
// Every log has such a folder, wherever its leaves are stored.
package logdir

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

// A log's folder holds these, beside the key that the command keeps there.
const (
	SettingsFile = "log.json"
	lockFile     = "lock"
	// TilesDir is Tessera's. It is the only source of truth, unless a bucket is.
	TilesDir = "tiles"
	// DerivedDir holds only what can be rebuilt from the tiles.
	DerivedDir = "derived"
	// DSNFile holds the address and password of a cluster's database.
	DSNFile = "dsn"
	// ClaimFile lets the creation of a cluster that was cut short know its own bucket again.
	ClaimFile = "claim"
	// EndedFile is empty. A front end makes it once it has seen that the log is retired, and has its last epoch.
	EndedFile = "ended"
)

// The settings' version says where the tiles are, so a release that knows only folders refuses the other kind.
const (
	FolderVersion  = 1
	ClusterVersion = 2
	// RetiredVersion is that of a retired log in a folder. A release that would take statements for it refuses to open it.
	RetiredVersion = 3
)

const maxSettingsSize = 64 << 10

// Settings are the content of [SettingsFile]. Package log describes the fields that a user gives.
type Settings struct {
	Version int    `json:"version"`
	Origin  string `json:"origin"`
	URL     string `json:"url"`
	S3      string `json:"s3,omitempty"`
	MySQL   string `json:"-"`
	// Claim is the random id by which a cluster's bucket and database are known to be this log's.
	Claim string `json:"claim,omitempty"`
}

// WriteSettings replaces the settings atomically, and syncs the folder.
func WriteSettings(dir string, s Settings) error {
	doc, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(dir, SettingsFile), append(doc, '\n'), 0o644)
}

// ReadSettings returns the settings of the log in dir. If there is no log, the error wraps [io/fs.ErrNotExist].
func ReadSettings(dir string) (Settings, error) {
	path := filepath.Join(dir, SettingsFile)
	file, err := durable.ReadFile(path, maxSettingsSize)
	if err != nil {
		return Settings{}, remedy.Errorf(remedy.NoLog, "%w", err)
	}
	s, err := parseSettings(file)
	if err != nil {
		return Settings{}, fmt.Errorf("%s is damaged: %w; restore it from a backup", path, err)
	}

	var consistent bool
	switch s.Version {
	case FolderVersion, RetiredVersion:
		consistent = s.S3 == "" && s.Claim == ""
	case ClusterVersion:
		consistent = s.S3 != "" && s.Claim != ""
	default:
		return Settings{}, fmt.Errorf("%s has version %d, and this release reads versions %d to %d; "+
			"use the release that wrote it, or a later one", path, s.Version, FolderVersion, RetiredVersion)
	}
	if !consistent {
		return Settings{}, remedy.Errorf(remedy.DamagedSettings, "%s is damaged: its version, s3 and claim do not go together", path)
	}
	return s, nil
}

func parseSettings(file []byte) (Settings, error) {
	doc, err := textfile.Decode(file)
	if err != nil {
		return Settings{}, err
	}
	var s Settings
	err = json.Unmarshal(doc, &s)
	return s, err
}

// Lock keeps a second writer out of the folder. Tessera's own locks let two in, and two can panic it.
func Lock(dir string) (unlock func(), err error) {
	unlock, err = durable.TryLock(filepath.Join(dir, lockFile))
	if errors.Is(err, durable.ErrLocked) {
		return nil, fmt.Errorf("the log in %s is in use: %w; stop that process first", dir, err)
	}
	return unlock, err
}
