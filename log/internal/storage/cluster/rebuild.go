package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/api/layout"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/tile"
	"github.com/anchorlog/anchorlog/log/internal/logdir"
	"github.com/anchorlog/anchorlog/log/internal/storage"
)

// rehashTimeout bounds Tessera's hashing of the last leaves, which it would retry for ever.
const rehashTimeout = 2 * time.Minute

// Restore makes an empty or outdated database agree with the bucket, which holds every
// leaf that was ever signed for. It changes no healthy database, and one that it leaves
// half done is still refused at start. It takes no mirror, and keeps the folder's settings.
func (d *Driver) Restore(ctx context.Context, mirror string, _ logdir.Settings, p *policy.Policy,
	progress storage.Progress,
) (*storage.Summary, error) {
	if mirror != "" {
		return nil, remedy.Errorf(remedy.SecondHistory,
			"the log in %s is in the bucket %s, and tiles in the folder would be a second history", d.dir, d.settings.S3)
	}
	c, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer c.close()
	err = c.bucket.checkClaim(ctx, c.claim)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, c.checkClaims(ctx) // which says what to do about a lost bucket
	}
	if err != nil {
		return nil, err
	}
	if _, err := c.checkDatabaseFree(ctx); err != nil {
		return nil, err
	}
	published, err := c.publishedHead(ctx, p)
	if err != nil {
		return nil, err
	}
	if err := c.claimDatabase(ctx); err != nil {
		return nil, err
	}
	// Any other fault is left for the replay to report.
	_, err = c.checkInStep(ctx)
	if errors.Is(err, errLostRows) {
		if err := c.adoptBucket(ctx, published); err != nil {
			return nil, err
		}
	}
	return c.replay(ctx, p, progress)
}

// adoptBucket gives the database the published leaves, and all that follow them without a gap.
func (c *connection) adoptBucket(ctx context.Context, published policy.Head) error {
	holds, err := c.bucketHolds(ctx, published)
	if err != nil {
		return err
	}
	if !holds {
		return fmt.Errorf("%w: the bucket %s does not hold the tree of its checkpoint", storage.ErrDamaged, c.url)
	}
	var unpublished []tile.Path
	err = c.listTiles(ctx, "tile/", func(t tile.Path) {
		if !t.Within(published.Size) {
			unpublished = append(unpublished, t)
		}
	})
	if err != nil {
		return err
	}
	size := sizeWithoutGap(published.Size, unpublished)
	// What lies beyond a gap is from an integration that never finished, so nobody signed it. It would block the next one.
	for _, t := range unpublished {
		if t.Within(size) {
			continue
		}
		if err := c.delete(ctx, t.String()); err != nil {
			return err
		}
	}
	if err := c.setTree(ctx, published); err != nil {
		return err
	}
	if size == published.Size {
		return nil
	}
	head, err := c.rehash(ctx, size)
	if err != nil {
		return err
	}
	return c.setTree(ctx, head)
}

// sizeWithoutGap returns how far the entry bundles among later carry on from a tree of size leaves.
func sizeWithoutGap(size uint64, later []tile.Path) uint64 {
	widest := map[uint64]int{} // by the bundle's number
	for _, t := range later {
		if t.Entries {
			widest[t.Number] = max(widest[t.Number], t.Width)
		}
	}
	for number := size / layout.EntryBundleWidth; widest[number] > 0; number++ {
		size = number*layout.EntryBundleWidth + uint64(widest[number])
		if widest[number] < layout.EntryBundleWidth {
			break // a partial bundle ends the tree
		}
	}
	return size
}

// rehash has Tessera write the tiles for the bucket's entry bundles, up to size.
func (c *connection) rehash(ctx context.Context, size uint64) (policy.Head, error) {
	ctx, cancel := context.WithTimeout(ctx, rehashTimeout)
	defer cancel()
	driver, err := c.awsDriver(ctx, nil, 0)
	if err != nil {
		return policy.Head{}, err
	}
	writer, _, err := driver.MigrationWriter(ctx, tessera.NewMigrationOptions())
	if err != nil {
		return policy.Head{}, err
	}
	if _, err := writer.AwaitIntegration(ctx, size); err != nil {
		return policy.Head{}, fmt.Errorf("hashing the bucket's last leaves: %w; run this again", err)
	}
	return c.tree(ctx)
}
