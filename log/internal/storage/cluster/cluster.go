// Package cluster stores a log in an S3 bucket and a MySQL database, with Tessera's
// AWS driver. Any number of front ends can share the two.
//
// The database gives each leaf its index, and the bucket holds the tiles and the checkpoint.
// bucket.go and database.go reach them, and connection.go checks one against the other.
// primary.go follows the database through a failover, and tls.go trusts its private CA.
// collect.go watches over the deleting of partial tiles from the bucket.
// retire.go marks a log as retired in both.
// claim.go ties bucket and database to one log. This file runs the log, create.go creates one or
// fills it from other storage, and rebuild.go mends a database from its bucket.
//
// The tests against MariaDB and MinIO kill real front ends, so they are in cmd/anchorlog.
package cluster

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/transparency-dev/tessera"
	awsdriver "github.com/transparency-dev/tessera/storage/aws"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/retry"
	"github.com/anchorlog/anchorlog/log/internal/logdir"
	"github.com/anchorlog/anchorlog/log/internal/storage"
)

const (
	// checkpointInterval is the least time between checkpoints that the AWS driver allows.
	checkpointInterval = time.Second
	// batchGap costs little latency, since the driver integrates only once a second.
	batchGap = 50 * time.Millisecond
	// batchSize keeps a batch, which is one row, well within a default max_allowed_packet.
	batchSize = 1024
	// maxBacklog bounds the leaves that await integration. They are integrated all
	// at once, within ten seconds or never. The default would cap the log near 4,100 a second.
	maxBacklog = 4 * storage.MaxWrites
	// collectInterval clears up to 12,800 leaves' partial tiles a second. Each look is a paid request.
	collectInterval = 2 * time.Second
	// justIntegrated is time enough for the driver to get from its last tile to asking for a signature.
	justIntegrated = 300 * time.Millisecond
)

// A Driver is the [storage.Driver] of a log in a bucket and a database.
type Driver struct {
	dir      string // this front end's folder
	settings logdir.Settings
	running  *connection // set by Open
}

// New returns the driver for the log of which dir is a front end.
func New(dir string, settings logdir.Settings) *Driver {
	return &Driver{dir: dir, settings: settings}
}

// connect uses the DSN that the settings, the environment or the folder gives.
func (d *Driver) connect(ctx context.Context) (*connection, error) {
	dsn, err := findDSN(d.dir, d.settings.MySQL)
	if err != nil {
		return nil, err
	}
	return connect(ctx, d.settings, dsn)
}

// Check implements [storage.Driver]. The log may be running.
func (d *Driver) Check(ctx context.Context, p *policy.Policy, progress storage.Progress) (*storage.Summary, error) {
	c, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer c.close()
	c.allowsReplica = true
	if err := c.checkClaims(ctx); err != nil {
		return nil, err
	}
	summary, err := c.replay(ctx, p, progress)
	if errors.Is(err, errLostRows) {
		// A replica may only be late, so this finding needs the primary's word.
		c.allowsReplica = false
		return c.replay(ctx, p, progress)
	}
	return summary, err
}

// Open checks the storage before Tessera sees it, since Tessera starts to write at once.
func (d *Driver) Open(ctx context.Context, witnesses *http.Client) (tessera.Driver, *tessera.AppendOptions, error) {
	c, err := d.connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	context.AfterFunc(ctx, c.close)
	if err := c.checkClaims(ctx); err != nil {
		return nil, nil, err
	}
	if _, err := c.checkInStep(ctx); err != nil {
		return nil, nil, err
	}
	if err := c.claimBucket(ctx); err != nil {
		return nil, nil, err
	}
	if err := c.copyRetirement(ctx); err != nil {
		return nil, nil, err
	}
	c.warnIfCannotDelete(ctx)
	if err := c.exec(ctx, "UPDATE Anchorlog SET served = TRUE"); err != nil {
		return nil, nil, err
	}
	driver, err := c.awsDriver(ctx, witnesses, databaseConnections)
	if err != nil {
		return nil, nil, err
	}
	go c.tendClock(ctx)
	d.running = c
	options := tessera.NewAppendOptions().
		WithCheckpointInterval(checkpointInterval).
		WithBatching(batchSize, storage.BatchAge).
		WithPushback(maxBacklog)
	return withOwnReader{aws: driver, reader: c}, options, nil
}

// withOwnReader is Tessera's driver with our reader in place of its own.
type withOwnReader struct {
	aws    *awsdriver.Storage
	reader tessera.LogReader
}

// Appender is what tessera.NewAppender asks of a driver.
func (d withOwnReader) Appender(ctx context.Context, options *tessera.AppendOptions) (*tessera.Appender, tessera.LogReader, error) {
	appender, _, err := d.aws.Appender(ctx, options.WithGarbageCollectionInterval(collectInterval))
	return appender, d.reader, err
}

// CheckAppendable adds nothing to the checks that Open has made.
func (*Driver) CheckAppendable() error { return nil }

// BatchDelay ignores the checkpoint, since another front end's says nothing of when ours may come.
func (*Driver) BatchDelay(lastBatch, _ time.Time) time.Duration {
	return batchGap - time.Since(lastBatch)
}

// IntegratesAtOnce is false: a batch waits in the database until some front end integrates it.
func (*Driver) IntegratesAtOnce() bool { return false }

// Tend does nothing. A wait for the database would hold up the caller, so Open starts a goroutine for that work.
func (*Driver) Tend(*slog.Logger) {}

// CatchUp implements [storage.Peers].
func (*Driver) CatchUp(ctx context.Context, read func(context.Context) error) (bool, error) {
	return true, read(ctx)
}

// Stale implements [storage.Peers].
func (*Driver) Stale(readErr error) error { return readErr }

// PeerCheckpoint implements [storage.Peers].
func (d *Driver) PeerCheckpoint(ctx context.Context) ([]byte, error) {
	return d.running.ReadCheckpoint(ctx)
}

// PeerCosignatures implements [storage.Peers].
func (*Driver) PeerCosignatures(c *policy.Checkpoint) []policy.Cosignature { return c.Cosignatures }

// AboutToGrow implements [storage.Peers]. Tessera offers its tree as each integration begins
// and again as it ends, but publishes once a second. Taking the first offer would leave a
// busy log a second behind for good.
func (d *Driver) AboutToGrow(ctx context.Context, size uint64, lastCheckpoint time.Time) bool {
	overdue := time.Since(lastCheckpoint) >= checkpointInterval+justIntegrated
	if overdue {
		return false
	}
	wroteTile := d.running.wroteTile.Load()
	isSecondOffer := wroteTile != nil && time.Since(*wroteTile) < justIntegrated
	if isSecondOffer {
		return false
	}
	next, err := d.running.NextIndex(ctx)
	return err == nil && next > size
}

// Watch implements [storage.Peers].
func (*Driver) Watch(ctx context.Context, check func()) {
	for retry.Sleep(ctx, checkpointInterval) {
		check()
	}
}
