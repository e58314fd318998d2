package cluster

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/tile"
	"github.com/anchorlog/anchorlog/log/internal/logdir"
	"github.com/anchorlog/anchorlog/log/internal/storage"
)

// A Source is a stopped log in other storage.
type Source interface {
	// Heads returns its integrated tree, and its checkpoint, which is nil if it was never served.
	Heads(p *policy.Policy) (stored policy.Head, published *policy.Checkpoint, err error)
	Tiles() registry.Source
}

// Create implements [storage.Driver].
func (d *Driver) Create(ctx context.Context) error {
	return d.create(ctx, func(*connection) error { return nil })
}

// CreateFrom is Create for a log that starts as a checked copy of source.
func (d *Driver) CreateFrom(ctx context.Context, source Source, p *policy.Policy, progress storage.Progress) (*storage.Summary, error) {
	var summary *storage.Summary
	err := d.create(ctx, func(c *connection) (err error) {
		summary, err = c.copyFrom(ctx, source, p, progress)
		return err
	})
	return summary, err
}

// create claims a bucket and a database, lets fill put leaves there, and only then points the folder at them.
// If it is cut short, the next call carries on.
func (d *Driver) create(ctx context.Context, fill func(*connection) error) error {
	dsn, err := findDSN(d.dir, d.settings.MySQL)
	if err != nil {
		return err
	}
	claimPath := filepath.Join(d.dir, logdir.ClaimFile)
	settings := d.settings
	settings.Version = logdir.ClusterVersion
	settings.Claim, err = pendingClaimID(claimPath)
	if err != nil {
		return err
	}
	c, err := connect(ctx, settings, dsn)
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.claimBoth(ctx); err != nil {
		return err
	}
	if err := fill(c); err != nil {
		return err
	}
	// A DSN that came from the environment is not kept.
	if settings.MySQL != "" {
		if err := durable.WriteFile(filepath.Join(d.dir, logdir.DSNFile), []byte(dsn+"\n"), 0o600); err != nil {
			return err
		}
	}
	// This is the commit point.
	if err := logdir.WriteSettings(d.dir, settings); err != nil {
		return err
	}
	return os.Remove(claimPath)
}

// pendingClaimID returns the id that an earlier try left at path, or else puts a new one there.
func pendingClaimID(path string) (string, error) {
	err := durable.Create(path, []byte(rand.Text()), 0o644)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	id, err := durable.ReadFile(path, 64)
	return string(id), err
}

// copyFrom copies every integrated leaf, since a witness may have cosigned more than was published.
func (c *connection) copyFrom(ctx context.Context, source Source, p *policy.Policy, progress storage.Progress) (*storage.Summary, error) {
	stored, published, err := source.Heads(p)
	if err != nil {
		return nil, err
	}
	if published == nil {
		return &storage.Summary{Origin: c.claim.Origin}, nil
	}
	if progress == nil {
		progress = func(int64, int64) {}
	}
	// Copying is the first half of the work, and checking the second.
	copying := func(done, total int64) { progress(done/2, total) }
	checking := func(done, total int64) { progress((total+done)/2, total) }

	err = tile.Copy(ctx, source.Tiles(), stored.Size, published.Size, copying, c.putTile)
	if tile.IsDamage(err) {
		return nil, storage.Damaged(err)
	}
	if err != nil {
		return nil, err
	}
	summary, err := storage.Replay(ctx, c, stored, published.Head, checking)
	if err != nil {
		return nil, err
	}
	if err := c.setTree(ctx, stored); err != nil {
		return nil, err
	}
	if err := c.put(ctx, layout.CheckpointPath, published.Note, asCheckpoint); err != nil {
		return nil, err
	}
	_, err = c.checkInStep(ctx)
	return summary, err
}

// putTile writes a tile, unless an earlier try has.
func (b *bucket) putTile(ctx context.Context, t tile.Path, data []byte) error {
	held, err := b.get(ctx, t.String())
	if err == nil && bytes.Equal(held, data) {
		return nil
	}
	return b.put(ctx, t.String(), data, asTile)
}
