package cluster

import (
	"context"
	"encoding/json"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/transparency-dev/tessera"
)

// The mark of a retired log is its claim's version. The bucket's is the one that lasts, since a database
// can be rebuilt. Running front ends go by the database's, which costs little to ask before each batch.

// Retire implements [storage.Driver]. If it is cut short between the two marks, a front end that starts makes the second.
func (d *Driver) Retire(ctx context.Context, watch func(tessera.LogReader) error) error {
	c, err := d.connect(ctx)
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.checkClaims(ctx); err != nil {
		return err
	}
	retired := c.claim
	retired.Version = retiredVersion
	doc, err := json.Marshal(retired)
	if err != nil {
		return err
	}
	unconditionally := func(*s3.PutObjectInput) {}
	if err := c.put(ctx, claimKey, doc, unconditionally); err != nil {
		return err
	}
	if err := c.copyRetirement(ctx); err != nil {
		return err
	}
	return watch(c)
}

// copyRetirement marks the database, if the bucket is marked.
func (c *connection) copyRetirement(ctx context.Context) error {
	found, err := c.readClaim(ctx)
	if err != nil || found.Version != retiredVersion {
		return err
	}
	return c.exec(ctx, "UPDATE Anchorlog SET version = ?", retiredVersion)
}

// Retired implements [storage.Driver].
func (d *Driver) Retired(ctx context.Context) (bool, error) {
	var version int
	err := d.running.scan(ctx, "SELECT version FROM Anchorlog WHERE id = 0", &version)
	return version == retiredVersion, err
}
