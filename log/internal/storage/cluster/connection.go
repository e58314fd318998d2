package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"

	"github.com/transparency-dev/tessera/api/layout"
	awsdriver "github.com/transparency-dev/tessera/storage/aws"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/tile"
	"github.com/anchorlog/anchorlog/log/internal/logdir"
	"github.com/anchorlog/anchorlog/log/internal/storage"
)

// A connection reaches a bucket and a database. Between them, they make it a tessera.LogReader.
type connection struct {
	*bucket
	*database
	claim claim // what both should hold
}

// connect reaches a bucket and a database, without looking at what they hold.
func connect(ctx context.Context, s logdir.Settings, dsn string) (*connection, error) {
	b, err := openBucket(ctx, s.S3)
	if err != nil {
		return nil, err
	}
	d, err := openDatabase(ctx, dsn)
	if err != nil {
		return nil, err
	}
	return &connection{bucket: b, database: d, claim: claim{Version: claimVersion, Origin: s.Origin, ID: s.Claim}}, nil
}

// awsDriver sets everything that Tessera would otherwise default to something harmful.
// It sets no BucketPrefix, with which Tessera cannot retry a write.
func (c *connection) awsDriver(ctx context.Context, witnesses *http.Client, idleConnections int) (*awsdriver.Storage, error) {
	storage.RouteKlog()
	driver, err := awsdriver.New(ctx, awsdriver.Config{
		SDKConfig:    &c.config,
		S3Options:    c.options,
		Bucket:       c.bucket.name,
		HTTPClient:   witnesses,
		DSN:          c.dsn,
		MaxOpenConns: databaseConnections,
		MaxIdleConns: idleConnections,
	})
	if err != nil {
		return nil, err
	}
	return driver.(*awsdriver.Storage), nil
}

// errLostRows marks the one kind of lost history that the bucket can make good.
var errLostRows = remedy.Errorf(remedy.LostRows, "stop every front end, and rebuild the database from the bucket")

func (c *connection) lostRows(format string, args ...any) error {
	return fmt.Errorf("%w: the database %s %s, as if restored from a backup. "+
		"Nothing new was signed, because that would fork the log; %w",
		storage.ErrLostHistory, c.database.name, fmt.Sprintf(format, args...), errLostRows)
}

// checkInStep returns the database's tree if neither it nor the bucket has lost what the other
// remembers. Other front ends may be at work, so what must be the smaller is always read first.
func (c *connection) checkInStep(ctx context.Context) (policy.Head, error) {
	signed, err := c.ReadCheckpoint(ctx)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return policy.Head{}, err
	}
	published, _ := policy.ParseHead(signed) // the caller verifies it; here it can only cause a refusal
	stored, err := c.tree(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return policy.Head{}, c.lostRows("lacks Tessera's tables")
	}
	if err != nil {
		return policy.Head{}, err
	}
	if stored.Size < published.Size {
		return policy.Head{}, c.lostRows("has %d leaves where the bucket's checkpoint has %d", stored.Size, published.Size)
	}
	if err := c.checkLastBundle(ctx, stored.Size); err != nil {
		return policy.Head{}, err
	}
	holds, err := c.bucketHolds(ctx, stored)
	if err != nil {
		return policy.Head{}, err
	}
	if !holds {
		return policy.Head{}, storage.LostHistory("the bucket %s does not hold the database's tree of %d leaves", c.url, stored.Size)
	}
	return stored, nil
}

// checkLastBundle looks for leaves beyond the database's tree of the given size. A leaf reaches the bucket
// only after the database has given it an index, and it may have been signed for without being published.
func (c *connection) checkLastBundle(ctx context.Context, size uint64) error {
	written := size
	err := c.listTiles(ctx, layout.EntriesPath(size/layout.EntryBundleWidth, 0), func(t tile.Path) {
		written = max(written, t.Number*layout.EntryBundleWidth+uint64(t.Width))
	})
	if err != nil {
		return err
	}
	next, err := c.NextIndex(ctx)
	if err != nil {
		return err
	}
	if next < written {
		return c.lostRows("has %d leaves where the bucket has at least %d", next, written)
	}
	return nil
}

// bucketHolds reports whether the bucket's tiles give head's root. An error means that the bucket did not answer.
func (c *connection) bucketHolds(ctx context.Context, head policy.Head) (bool, error) {
	tree, err := registry.NewTiles(c).Tree(ctx, head.Size, head.Size)
	if tile.IsDamage(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return tree.Root() == head.Root, nil
}

// replay checks the whole log.
func (c *connection) replay(ctx context.Context, p *policy.Policy, progress storage.Progress) (*storage.Summary, error) {
	// The checkpoint comes first, because the tree may be growing.
	published, err := c.publishedHead(ctx, p)
	if err != nil {
		return nil, err
	}
	stored, err := c.checkInStep(ctx)
	if errors.Is(err, storage.ErrLostHistory) {
		return nil, storage.Damaged(err)
	}
	if err != nil {
		return nil, err
	}
	return storage.Replay(ctx, c, stored, published, progress)
}

// publishedHead verifies the bucket's checkpoint. Without one, it returns the empty head.
func (c *connection) publishedHead(ctx context.Context, p *policy.Policy) (policy.Head, error) {
	signed, err := c.ReadCheckpoint(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return policy.Head{Origin: c.claim.Origin, Root: new(anchor.Tree).Root()}, nil
	}
	if err != nil {
		return policy.Head{}, err
	}
	published, err := storage.VerifyCheckpoint(signed, c.url+"/"+layout.CheckpointPath, c.claim.Origin, p)
	if err != nil {
		return policy.Head{}, storage.DamagedUnlessUntrusted(err)
	}
	return published.Head, nil
}
