package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
)

const (
	// probeKey lies among the partial tiles, so the same permissions cover it. No tile has this name, as none is empty.
	probeKey = "tile/entries/000.p/0"
	// collectPause follows a failed delete, because each try at collecting can make 400 paid requests.
	collectPause = time.Minute
)

var errCollectPaused = errors.New("a delete failed less than a minute ago; check that the credentials are allowed s3:DeleteObject")

// warnIfCannotDelete tries the request with which Tessera deletes partial tiles.
// A log that may not delete is as safe as any other, so this does not stop it.
func (b *bucket) warnIfCannotDelete(ctx context.Context) {
	probe := &types.Delete{Objects: []types.ObjectIdentifier{{Key: aws.String(probeKey)}}}
	_, err := b.client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &b.name, Delete: probe})
	if err != nil {
		slog.Warn("cannot delete from the bucket, so partial tiles will pile up there; allow s3:DeleteObject on tile/*",
			"cause", b.explain(err))
	}
}

// deleteObjects passes a request on, and fails unless all of its objects are gone. A store refuses
// each object by itself, in an answer that says 200. Tessera takes that for done, and never comes back.
func (b *bucket) deleteObjects(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (
	middleware.InitializeOutput, middleware.Metadata, error,
) {
	out, metadata, err := next.HandleInitialize(ctx, in)
	if err == nil {
		err = firstRefusal(out.Result.(*s3.DeleteObjectsOutput))
	}
	if err != nil {
		b.deleteFailed.Store(new(time.Now()))
	}
	return out, metadata, err
}

func firstRefusal(answer *s3.DeleteObjectsOutput) error {
	for _, refusal := range answer.Errors {
		code := aws.ToString(refusal.Code)
		if code != "NoSuchKey" {
			cause := &smithy.GenericAPIError{Code: code, Message: aws.ToString(refusal.Message)}
			return fmt.Errorf("deleting %s: %w", aws.ToString(refusal.Key), cause)
		}
	}
	return nil
}

// isPausedCollection reports whether a listing is Tessera's search for partial tiles to delete, and has to wait.
func (b *bucket) isPausedCollection(list *s3.ListObjectsV2Input) bool {
	failed := b.deleteFailed.Load()
	return failed != nil && time.Since(*failed) < collectPause && strings.HasSuffix(aws.ToString(list.Prefix), ".p/")
}
