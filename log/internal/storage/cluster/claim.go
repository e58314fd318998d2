package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/transparency-dev/tessera"

	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/log/internal/logdir"
)

const (
	claimKey     = "anchorlog.json"
	claimVersion = 1
	// retiredVersion is that of a retired log's claim. A release that would take statements for it refuses to open it.
	retiredVersion = 2
)

// A claim ties a bucket, a database and the front ends' folders to each other.
// Tessera would take an empty pair for a new log, and would write the leaves
// of one log's database into another's bucket.
type claim struct {
	Version int    `json:"version"`
	Origin  string `json:"origin"`
	// ID is random, and no secret.
	ID string `json:"id"`
}

// check returns nil if found, in the place called where, is this claim.
func (c claim) check(found claim, where string) error {
	if found.Version == retiredVersion {
		found.Version = c.Version
	}
	switch {
	case found.Version != c.Version:
		return fmt.Errorf("%s has version %d, and this release reads up to version %d; use the release that wrote it, or a later one",
			where, found.Version, retiredVersion)
	case found != c:
		return fmt.Errorf("%s belongs to another log, named %q; each log needs a bucket and a database of its own, "+
			"and a further front end is a copy of the log's folder", where, found.Origin)
	}
	return nil
}

// checkClaim wraps [fs.ErrNotExist] if the bucket has no claim.
func (b *bucket) checkClaim(ctx context.Context, c claim) error {
	found, err := b.readClaim(ctx)
	if err != nil {
		return err
	}
	return c.check(found, "the bucket "+b.url)
}

func (b *bucket) readClaim(ctx context.Context) (claim, error) {
	doc, err := b.get(ctx, claimKey)
	if err != nil {
		return claim{}, err
	}
	var found claim
	if err := json.Unmarshal(doc, &found); err != nil {
		return claim{}, fmt.Errorf("%s/%s is damaged: %w", b.url, claimKey, err)
	}
	return found, nil
}

// checkClaim wraps [fs.ErrNotExist] if the database has no claim. It also reports whether a front end has ever opened it.
func (d *database) checkClaim(ctx context.Context, c claim) (served bool, err error) {
	var found claim
	err = d.scan(ctx, "SELECT version, origin, claim, served FROM Anchorlog WHERE id = 0",
		&found.Version, &found.Origin, &found.ID, &served)
	if err != nil {
		return false, err
	}
	return served, c.check(found, "the database "+d.name)
}

// checkClaims refuses storage that is not this log's, and creates nothing.
func (c *connection) checkClaims(ctx context.Context) error {
	err := c.bucket.checkClaim(ctx, c.claim)
	if errors.Is(err, fs.ErrNotExist) {
		return remedy.Errorf(remedy.LostBucket, "the bucket %s holds no log; check the URL in %s", c.url, logdir.SettingsFile)
	}
	if err != nil {
		return err
	}
	_, err = c.database.checkClaim(ctx, c.claim)
	if errors.Is(err, fs.ErrNotExist) {
		return remedy.Errorf(remedy.LostDatabase, "the database %s holds no log; check the DSN", c.database.name)
	}
	return err
}

// claimBoth claims an empty bucket and database, or carries on where it was cut short.
// It looks at both before it changes either.
func (c *connection) claimBoth(ctx context.Context) error {
	if err := c.checkBucketFree(ctx); err != nil {
		return err
	}
	served, err := c.checkDatabaseFree(ctx)
	if err != nil {
		return err
	}
	if served {
		return fmt.Errorf("the log in the database %s has already been served; use the folder of one of its front ends",
			c.database.name)
	}
	if err := c.claimBucket(ctx); err != nil {
		return err
	}
	c.warnIfCannotDelete(ctx)
	return c.claimDatabase(ctx)
}

// checkBucketFree passes a bucket that is this log's, or empty.
func (c *connection) checkBucketFree(ctx context.Context) error {
	err := c.bucket.checkClaim(ctx, c.claim)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var firstKey string
	err = c.list(ctx, "", func(key string) bool {
		firstKey = key
		return false
	})
	if err != nil || firstKey == "" {
		return err
	}
	return fmt.Errorf("the bucket %s is not empty, as it holds %q; a log needs a bucket of its own", c.url, firstKey)
}

// checkDatabaseFree passes a database that is this log's, or no log's. It also reports whether it was ever served.
func (c *connection) checkDatabaseFree(ctx context.Context) (served bool, err error) {
	served, err = c.database.checkClaim(ctx, c.claim)
	if !errors.Is(err, fs.ErrNotExist) {
		return served, err
	}
	_, err = c.NextIndex(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return false, fmt.Errorf("the database %s holds the tables of another Tessera log; a log needs a database of its own",
		c.database.name)
}

// claimBucket writes the claim. On a bucket that has it, it shows that the credentials can write.
func (c *connection) claimBucket(ctx context.Context) error {
	doc, err := json.Marshal(c.claim)
	if err != nil {
		return err
	}
	if err := c.put(ctx, claimKey, doc, ifAbsent); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := c.bucket.checkClaim(ctx, c.claim); err != nil {
		return err
	}
	// Some stores ignore conditions, and on those a tile or a checkpoint could be overwritten.
	ifUnchanged := func(put *s3.PutObjectInput) { put.IfMatch = aws.String(`"00000000000000000000000000000000"`) }
	for _, condition := range []func(*s3.PutObjectInput){ifAbsent, ifUnchanged} {
		err := c.put(ctx, claimKey, doc, condition)
		if err == nil {
			return fmt.Errorf("the store of %s ignores If-None-Match or If-Match on a write; use one that has conditional writes", c.url)
		}
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// claimDatabase writes the claim, and then has Tessera create its tables without signing anything.
func (c *connection) claimDatabase(ctx context.Context) error {
	err := c.exec(ctx, `CREATE TABLE IF NOT EXISTS Anchorlog (
		id INT UNSIGNED NOT NULL PRIMARY KEY, version INT NOT NULL,
		origin VARBINARY(255) NOT NULL, claim VARBINARY(64) NOT NULL, served BOOLEAN NOT NULL)`)
	if err != nil {
		return err
	}
	err = c.exec(ctx, "INSERT IGNORE INTO Anchorlog VALUES (0, ?, ?, ?, FALSE)",
		c.claim.Version, []byte(c.claim.Origin), c.claim.ID)
	if err != nil {
		return err
	}
	if _, err := c.database.checkClaim(ctx, c.claim); err != nil {
		return err
	}
	driver, err := c.awsDriver(ctx, nil, 0)
	if err != nil {
		return err
	}
	_, err = tessera.NewMigrationTarget(ctx, driver, tessera.NewMigrationOptions())
	return c.database.explain(err)
}
