package client

import (
	"context"
	"fmt"

	"github.com/anchorlog/anchorlog/internal/stamp"
)

// ReadStampProof returns the proof of a statement under the earliest time stamp that covers the leaf at index (section 12.3
// of the specification). The statement is the last that this stamp covers in the series of the one at upTo, up to that one.
// It returns nil if no stamp covers the leaf, or the log knows of no stamps. The proof is not authenticated: package audit does that.
func (c *Client) ReadStampProof(ctx context.Context, index, upTo uint64) ([]byte, error) {
	proof, err := c.get(ctx, fmt.Sprintf("%s/v1/stamps/%d?upto=%d", c.log.URL, index, upTo), stamp.MaxProofSize)
	if isMissing(err) {
		return nil, nil
	}
	return proof, err
}
