// Package folder stores a log in its own folder, with Tessera's POSIX driver. It has one writer.
//
// This file creates and runs such a log, check.go checks a stopped one,
// restore.go brings one back from a mirror, and retire.go retires one.
package folder

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/api/layout"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log/internal/logdir"
	"github.com/anchorlog/anchorlog/log/internal/storage"
)

const (
	// checkpointInterval is the least time between checkpoints that the POSIX driver allows.
	checkpointInterval = 100 * time.Millisecond
	// batchGap has a batch integrated just as the next checkpoint may be signed.
	batchGap = checkpointInterval - storage.BatchAge

	maxTreeStateSize = 4096
)

// A Driver is the [storage.Driver] of a log in a folder.
type Driver struct {
	storage.NoPeers
	dir      string // the log's folder
	tiles    string // Tessera's folder within it
	settings logdir.Settings
}

// New returns the driver for the log in dir.
func New(dir string, settings logdir.Settings) *Driver {
	return &Driver{dir: dir, tiles: filepath.Join(dir, logdir.TilesDir), settings: settings}
}

// Create implements [storage.Driver].
func (d *Driver) Create(ctx context.Context) error {
	if err := createTree(ctx, d.tiles); err != nil {
		return err
	}
	// This is the commit point. A crash before it leaves an empty tree, which the next try takes over.
	return d.writeSettings(d.settings)
}

func (d *Driver) writeSettings(s logdir.Settings) error {
	s.Version = logdir.FolderVersion
	if d.settings.Version == logdir.RetiredVersion {
		s.Version = logdir.RetiredVersion // a restore does not bring a retired log back to life
	}
	return logdir.WriteSettings(d.dir, s)
}

// createTree begins a migration, which is the one way to make Tessera create a tree without signing it.
func createTree(ctx context.Context, tiles string) error {
	storage.RouteKlog()
	driver, err := posixDriver(ctx, tiles, nil)
	if err != nil {
		return err
	}
	_, err = tessera.NewMigrationTarget(ctx, driver, tessera.NewMigrationOptions())
	return err
}

// Open implements [storage.Driver].
func (d *Driver) Open(ctx context.Context, witnesses *http.Client) (tessera.Driver, *tessera.AppendOptions, error) {
	storage.RouteKlog()
	// Tessera would take a missing state for a new log, and write over the old one.
	if _, err := ReadTreeState(d.tiles); err != nil {
		return nil, nil, err
	}
	driver, err := posixDriver(ctx, d.tiles, witnesses)
	if err != nil {
		return nil, nil, err
	}
	// One batch has room for every statement under way, and for an epoch.
	options := tessera.NewAppendOptions().
		WithCheckpointInterval(checkpointInterval).
		WithBatching(storage.MaxWrites+1, storage.BatchAge)
	return driver, options, nil
}

// CheckAppendable keeps Tessera from appending to a damaged file, which would spoil new leaves too.
func (d *Driver) CheckAppendable() error {
	stored, err := ReadTreeState(d.tiles)
	if err != nil {
		return err
	}
	err = checkPartialTiles(d.tiles, stored.Size)
	if errors.Is(err, storage.ErrDamaged) {
		return storage.LostHistory("%v", err)
	}
	return err
}

// BatchDelay allows one batch to a checkpoint, since each costs six or more syncs.
func (*Driver) BatchDelay(lastBatch, lastCheckpoint time.Time) time.Duration {
	return max(batchGap-time.Since(lastBatch), batchGap-time.Since(lastCheckpoint))
}

// IntegratesAtOnce implements [storage.Driver].
func (*Driver) IntegratesAtOnce() bool { return true }

// Tend undoes a clock that stepped back: Tessera publishes nothing until the checkpoint file's time has passed.
func (d *Driver) Tend(logger *slog.Logger) {
	path := filepath.Join(d.tiles, layout.CheckpointPath)
	info, err := os.Stat(path)
	if err != nil {
		return
	}
	now := time.Now()
	ahead := info.ModTime().Sub(now)
	if ahead <= checkpointInterval {
		return
	}
	err = os.Chtimes(path, now, now)
	logger.Warn("the checkpoint file is from the future, so the clock stepped back; resetting the file's time",
		"ahead", ahead.Round(time.Millisecond), "error", err)
}

// treeState is the POSIX driver's record of its integrated tree.
type treeState struct {
	Size uint64      `json:"size"`
	Root anchor.Hash `json:"root"`
}

// TreeStatePath returns where Tessera keeps the size and root of the tree in a folder of tiles.
func TreeStatePath(tiles string) string { return filepath.Join(tiles, ".state", "treeState") }

// ReadTreeState returns the head of the integrated tree. Any failure is a [storage.ErrLostHistory].
func ReadTreeState(tiles string) (policy.Head, error) {
	path := TreeStatePath(tiles)
	var state treeState
	doc, err := durable.ReadFile(path, maxTreeStateSize)
	if err == nil {
		err = json.Unmarshal(doc, &state)
	}
	if err != nil {
		return policy.Head{}, storage.LostHistory("Tessera's state in %s is unreadable (%v)", path, err)
	}
	return policy.Head{Size: state.Size, Root: state.Root}, nil
}

func writeTreeState(tiles string, head policy.Head) error {
	doc, err := json.Marshal(treeState{Size: head.Size, Root: head.Root})
	if err != nil {
		return err
	}
	return durable.WriteFile(TreeStatePath(tiles), doc, 0o644)
}
