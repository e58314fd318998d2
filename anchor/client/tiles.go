package client

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

const (
	maxTileSize = layout.TileWidth * sha256.Size
	// In a bundle, each leaf comes after two bytes that give its length.
	maxBundleSize = layout.EntryBundleWidth * (2 + anchor.MaxLeafSize)
)

// Checkpoint returns the log's latest checkpoint. The log signed it; whether it
// has a quorum is left to the caller, since even one without can prove a fork.
func (c *Client) Checkpoint(ctx context.Context) (*policy.Checkpoint, error) {
	return c.checkpointAt(ctx, c.log.URL+"/checkpoint")
}

// WitnessCheckpoint is Checkpoint for the one that a witness holds of this log.
// A witness that has none, or lacks the route, gives a [Problem] with status 404.
func (c *Client) WitnessCheckpoint(ctx context.Context, w *policy.Witness) (*policy.Checkpoint, error) {
	if w.URL == "" {
		return nil, fmt.Errorf("%w: the policy gives no URL for the witness %s", ErrUnreachable, w.Name)
	}
	return c.checkpointAt(ctx, fmt.Sprintf("%s/%x/checkpoint", w.URL, sha256.Sum256([]byte(c.log.Origin))))
}

func (c *Client) checkpointAt(ctx context.Context, url string) (*policy.Checkpoint, error) {
	body, err := c.get(ctx, url, policy.MaxCheckpointSize)
	if err != nil {
		return nil, err
	}
	checkpoint, err := c.policy.Open(body)
	if err != nil {
		return nil, c.untrusted(err)
	}
	if err := c.fromThisLog(checkpoint); err != nil {
		return nil, c.untrusted(err)
	}
	return checkpoint, nil
}

// ReadTile returns a tile of the given width, 0 for full, or a wider one that
// replaced it. It is not authenticated: package registry does that.
func (c *Client) ReadTile(ctx context.Context, level, index uint64, width uint8) ([]byte, error) {
	return c.partialOrFull(ctx, layout.TilePath(level, index, width), layout.TilePath(level, index, 0), maxTileSize)
}

// ReadEntryBundle is ReadTile for leaves.
func (c *Client) ReadEntryBundle(ctx context.Context, index uint64, width uint8) ([]byte, error) {
	return c.partialOrFull(ctx, layout.EntriesPath(index, width), layout.EntriesPath(index, 0), maxBundleSize)
}

// partialOrFull falls back to the full tile, since a log may remove a partial one once it is full.
func (c *Client) partialOrFull(ctx context.Context, path, fullPath string, limit int64) ([]byte, error) {
	body, err := c.get(ctx, c.log.URL+"/"+path, limit)
	if path != fullPath && isMissing(err) {
		return c.get(ctx, c.log.URL+"/"+fullPath, limit)
	}
	return body, err
}

// isMissing also takes 403 for a missing file, since a bucket that may not be listed answers so.
func isMissing(err error) bool {
	problem, ok := errors.AsType[*Problem](err)
	return ok && (problem.Status == http.StatusNotFound || problem.Status == http.StatusForbidden)
}
