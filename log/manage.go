package log

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/log/internal/logdir"
	"github.com/anchorlog/anchorlog/log/internal/storage"
	"github.com/anchorlog/anchorlog/log/internal/storage/cluster"
	"github.com/anchorlog/anchorlog/log/internal/storage/folder"
)

var (
	// ErrLostHistory means that the log's storage lacks leaves that the log has
	// signed for, or holds others in their place.
	ErrLostHistory = storage.ErrLostHistory
	// ErrDamaged means that a log's files are not those of an honest, whole log.
	ErrDamaged = storage.ErrDamaged
)

// Settings are what a log is given once, at its creation.
type Settings struct {
	// Origin is the first line of the log's checkpoints, and the name of its key.
	Origin string `json:"origin"`
	// URL is where others reach the log.
	URL string `json:"url"`

	// S3, if set, is the bucket of a log that several front ends can share:
	// s3://BUCKET, or http(s)://HOST/BUCKET for a compatible store. Its
	// credentials come from the usual AWS environment.
	S3 string `json:"s3,omitempty"`
	// MySQL is the DSN of that log's database. It is kept in a file of its own
	// that only the owner can read, and ReadSettings leaves it out. If it is
	// empty, the DSN comes from the variable ANCHORLOG_MYSQL and is not kept.
	// In later calls, that variable overrides the file.
	MySQL string `json:"-"`
}

func (s Settings) forStorage() logdir.Settings {
	return logdir.Settings{Origin: s.Origin, URL: s.URL, S3: s.S3, MySQL: s.MySQL}
}

// driverFor is the one place that chooses a log's kind of storage.
func driverFor(dir string, s logdir.Settings) storage.Driver {
	switch {
	case s.S3 != "":
		return cluster.New(dir, s)
	default:
		return folder.New(dir, s)
	}
}

// ReadSettings returns the settings of the log in dir. If there is no log, the
// error wraps [fs.ErrNotExist].
func ReadSettings(dir string) (Settings, error) {
	s, err := logdir.ReadSettings(dir)
	return Settings{Origin: s.Origin, URL: s.URL, S3: s.S3}, err
}

// Init creates an empty log in dir. It signs nothing, and refuses a folder, a
// bucket or a database that already holds a log.
func Init(ctx context.Context, dir string, s Settings) error {
	if err := durable.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	unlock, err := logdir.Lock(dir)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := logdir.ReadSettings(dir); !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s already holds a log: %w", dir, fs.ErrExist)
	}
	if _, err := os.Stat(filepath.Join(dir, logdir.TilesDir, "tile")); !errors.Is(err, fs.ErrNotExist) {
		return remedy.Errorf(remedy.LogExists, "%s already holds a log's tiles", dir)
	}
	return driverFor(dir, s.forStorage()).Create(ctx)
}

// A Summary counts what a checked log holds.
type Summary struct {
	Origin string `json:"origin"`
	// Leaves counts all in storage, and Published those under the checkpoint.
	Leaves    uint64 `json:"leaves"`
	Published uint64 `json:"published"`
	Installs  uint64 `json:"installs"`
	// Accepted counts the statements that the rules took, and Inert the leaves that are neither those nor epochs.
	Accepted uint64 `json:"accepted"`
	Epochs   uint64 `json:"epochs"`
	Inert    uint64 `json:"inert"`
	// Stamps counts those of the inert leaves that are time stamps.
	Stamps uint64 `json:"stamps,omitempty"`
}

// Check verifies the stopped log in dir: its checkpoint under p, every tile,
// every signature and every epoch. Tessera's fsck can hang on a damaged log, so
// this replays it as a monitor does. A finding wraps [ErrDamaged]. If progress is
// not nil, it is told how many leaves are done. A log in a bucket may be running.
func Check(ctx context.Context, dir string, p *policy.Policy, progress func(done, total int64)) (*Summary, error) {
	stored, err := logdir.ReadSettings(dir)
	if err != nil {
		return nil, err
	}
	summary, err := driverFor(dir, stored).Check(ctx, p, progress)
	return (*Summary)(summary), err
}

// Restore replaces the tiles of the log in dir, which may be outdated, damaged
// or gone, with those of a mirror: any tlog-tiles folder with a checkpoint that
// p trusts. Leaves that dir has beyond the mirror's are kept. The copy is checked
// as by [Check] before it is put in place, and the old tiles are kept beside it.
// Whether it is recent enough is for the witnesses to say, when the log next starts.
//
// A log in a bucket takes no mirror. Its database, which may be outdated or
// empty, is rebuilt from the bucket; every front end must be stopped.
func Restore(ctx context.Context, dir, mirror string, s Settings, p *policy.Policy, progress func(done, total int64)) (*Summary, error) {
	unlock, err := logdir.Lock(dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	// A log that has lost its settings too is restored into its folder.
	stored, err := logdir.ReadSettings(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	summary, err := driverFor(dir, stored).Restore(ctx, mirror, s.forStorage(), p, progress)
	return (*Summary)(summary), err
}

// Move copies the stopped log in dir to an empty bucket and database, named as
// in [Settings], checks the copy as [Check] does, and makes dir a front end of it.
//
// One write of the folder's settings commits the move. Before it, the folder is
// still the log and nothing can serve the copy; after it, nothing can serve the
// old tiles. A move that was cut short carries on when it is run again.
func Move(ctx context.Context, dir, s3, mysql string, p *policy.Policy, progress func(done, total int64)) (*Summary, error) {
	// Taking the lock makes a file, which must not be left in a folder that has no log.
	if _, err := logdir.ReadSettings(dir); err != nil {
		return nil, err
	}
	unlock, err := logdir.Lock(dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	stored, err := logdir.ReadSettings(dir)
	if err != nil {
		return nil, err
	}
	if stored.Version == logdir.RetiredVersion {
		return nil, fmt.Errorf("the log in %s is retired, and a move would bring it back to life; serve it as an archive instead", dir)
	}
	moved := stored
	moved.S3 = s3
	moved.MySQL = mysql
	from := folder.New(dir, stored)
	to := cluster.New(dir, moved)

	var summary *storage.Summary
	switch stored.S3 {
	case "":
		summary, err = to.CreateFrom(ctx, from, p, progress)
	case s3: // an earlier run got as far as committing the move
		summary, err = to.Check(ctx, p, progress)
	default:
		err = fmt.Errorf("the log in %s is already in the bucket %s, and only a log in a folder can be moved", dir, stored.S3)
	}
	if err != nil {
		return nil, err
	}
	if err := from.SetAside(); err != nil {
		return nil, err
	}
	return (*Summary)(summary), nil
}
