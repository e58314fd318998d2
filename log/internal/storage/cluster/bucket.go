package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	"github.com/transparency-dev/tessera/api/layout"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/tile"
)

const (
	// bucketTimeout ends a request that Tessera would wait on for ever, holding a lock that every front end needs.
	bucketTimeout = 10 * time.Second
	// bucketRequests is how many requests a front end has under way at the store.
	bucketRequests = 64
)

// A bucket holds a shared log's tiles and checkpoint. Tessera writes them, but
// its reader is unbounded, and knows neither not-found nor the fall back to a full tile.
type bucket struct {
	url    string // as in the settings, for messages
	name   string
	config aws.Config
	// options is how both our client and Tessera's are set up.
	options func(*s3.Options)
	client  *s3.Client
	// wroteTile is when this process last finished writing a tile.
	wroteTile atomic.Pointer[time.Time]
	// deleteFailed is when the store last failed to delete partial tiles.
	deleteFailed atomic.Pointer[time.Time]
}

var bucketName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)

// parseBucketURL returns no endpoint for AWS's own. Its errors never quote the URL, which may hold a secret.
func parseBucketURL(text string) (endpoint, name string, err error) {
	errForm := errors.New("the bucket's URL must be s3://BUCKET, or http(s)://HOST/BUCKET for a compatible store, " +
		"with no path below the bucket")
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Host == "" || strings.ContainsAny(text, "?#"):
		return "", "", errForm
	case u.User != nil:
		return "", "", errors.New("the bucket's URL must hold no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	case u.Scheme == "s3":
		name = u.Host + u.Path
	case u.Scheme == "http" || u.Scheme == "https":
		endpoint = u.Scheme + "://" + u.Host
		name = strings.TrimPrefix(u.Path, "/")
	}
	name = strings.TrimRight(name, "/")
	if !bucketName.MatchString(name) {
		return "", "", errForm
	}
	return endpoint, name, nil
}

// openBucket sets up a client from the usual AWS environment, and makes sure that it has credentials.
func openBucket(ctx context.Context, location string) (*bucket, error) {
	endpoint, name, err := parseBucketURL(location)
	if err != nil {
		return nil, err
	}
	b := &bucket{url: location, name: name}
	transport := awshttp.NewBuildableClient().WithTimeout(bucketTimeout).WithTransportOptions(func(t *http.Transport) {
		t.MaxConnsPerHost = bucketRequests
		t.MaxIdleConnsPerHost = bucketRequests
	})
	b.config, err = config.LoadDefaultConfig(ctx, config.WithHTTPClient(transport), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("reading the AWS configuration: %w", err)
	}
	if b.config.Region == "" {
		if endpoint == "" {
			return nil, fmt.Errorf("the region of %s is unknown; set AWS_REGION", location)
		}
		b.config.Region = "us-east-1"
	}
	if _, err := b.config.Credentials.Retrieve(ctx); err != nil {
		return nil, fmt.Errorf("no credentials for %s; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE: %w",
			location, err)
	}
	b.options = func(o *s3.Options) {
		if endpoint != "" {
			o.BaseEndpoint = &endpoint
			o.UsePathStyle = true
		}
		// Amazon S3 answers so when two conditional writes meet. The next try has the same condition, so it is as safe.
		o.Retryer = awsretry.AddWithErrorCodes(o.Retryer, "ConditionalRequestConflict")
		o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
			return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("anchorlog", b.intercept), middleware.Before)
		})
	}
	b.client = s3.NewFromConfig(b.config, b.options)
	return b, nil
}

// intercept sees each request on its way to the store. It mends some of Tessera's, and notes when a tile is written.
func (b *bucket) intercept(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (
	middleware.InitializeOutput, middleware.Metadata, error,
) {
	switch request := in.Parameters.(type) {
	case *s3.DeleteObjectsInput:
		// A store refuses to delete nothing, and garbage collection would never get past that.
		if len(request.Delete.Objects) == 0 {
			return middleware.InitializeOutput{Result: &s3.DeleteObjectsOutput{}}, middleware.Metadata{}, nil
		}
		return b.deleteObjects(ctx, in, next)
	case *s3.ListObjectsV2Input:
		if b.isPausedCollection(request) {
			return middleware.InitializeOutput{}, middleware.Metadata{}, errCollectPaused
		}
	case *s3.PutObjectInput:
		if *request.Key == layout.CheckpointPath {
			if err := b.forwardOnly(ctx, request); err != nil {
				return middleware.InitializeOutput{}, middleware.Metadata{}, err
			}
		} else {
			defer func() { b.wroteTile.Store(new(time.Now())) }()
		}
	}
	return next.HandleInitialize(ctx, in)
}

// forwardOnly makes a write of the checkpoint fail unless it replaces one that is
// no larger. Tessera relies on a database lock, but a write can outlive its lock,
// and an older checkpoint would hide from lookups statements that have receipts.
func (b *bucket) forwardOnly(ctx context.Context, put *s3.PutObjectInput) error {
	signed, err := io.ReadAll(put.Body)
	if err != nil {
		return err
	}
	put.Body = bytes.NewReader(signed)
	head, err := policy.ParseHead(signed)
	if err != nil {
		return err
	}
	current, tag, err := b.getTagged(ctx, layout.CheckpointPath)
	if errors.Is(err, fs.ErrNotExist) {
		put.IfNoneMatch = aws.String("*")
		return nil
	}
	if err != nil {
		return err
	}
	published, err := policy.ParseHead(current)
	if err == nil && published.Size > head.Size {
		return fmt.Errorf("a checkpoint of %d leaves does not replace one of %d", head.Size, published.Size)
	}
	put.IfMatch = tag
	return nil
}

// getTagged returns an object with its ETag, on which a later write can be made to depend.
func (b *bucket) getTagged(ctx context.Context, key string) (data []byte, tag *string, err error) {
	out, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: &key})
	if err != nil {
		return nil, nil, b.explain(err)
	}
	defer out.Body.Close()
	data, err = io.ReadAll(io.LimitReader(out.Body, tile.MaxSize+1))
	if err != nil {
		return nil, nil, b.explain(err)
	}
	if len(data) > tile.MaxSize {
		return nil, nil, fmt.Errorf("%s/%s is larger than any tile", b.url, key)
	}
	return data, out.ETag, nil
}

func (b *bucket) get(ctx context.Context, key string) ([]byte, error) {
	data, _, err := b.getTagged(ctx, key)
	return data, err
}

// put writes an object. If a condition fails, the error wraps [fs.ErrExist].
func (b *bucket) put(ctx context.Context, key string, data []byte, adjust func(*s3.PutObjectInput)) error {
	put := &s3.PutObjectInput{Bucket: &b.name, Key: &key, Body: bytes.NewReader(data)}
	adjust(put)
	_, err := b.client.PutObject(ctx, put)
	return b.explain(err)
}

func ifAbsent(put *s3.PutObjectInput) { put.IfNoneMatch = aws.String("*") }

// asTile and asCheckpoint give an object the headers that Tessera does, for those who read the bucket directly.
func asTile(put *s3.PutObjectInput) {
	put.ContentType = aws.String(tile.ContentType)
	put.CacheControl = aws.String(tile.CacheForever)
}

func asCheckpoint(put *s3.PutObjectInput) {
	put.ContentType = aws.String("text/plain; charset=utf-8")
	put.CacheControl = aws.String("no-cache")
}

func (b *bucket) delete(ctx context.Context, key string) error {
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: &key})
	return b.explain(err)
}

// list calls visit with each key that has the prefix, until it returns false.
func (b *bucket) list(ctx context.Context, prefix string, visit func(key string) bool) error {
	pages := s3.NewListObjectsV2Paginator(b.client, &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: &prefix})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return b.explain(err)
		}
		for _, object := range page.Contents {
			if !visit(aws.ToString(object.Key)) {
				return nil
			}
		}
	}
	return nil
}

// listTiles is list for the keys that name a tile or an entry bundle.
func (b *bucket) listTiles(ctx context.Context, prefix string, visit func(tile.Path)) error {
	return b.list(ctx, prefix, func(key string) bool {
		level, number, _ := strings.Cut(strings.TrimPrefix(key, "tile/"), "/")
		if t, ok := tile.Parse(level, number); ok {
			visit(t)
		}
		return true
	})
}

// explain names the bucket, and what to do about the store's commonest refusals.
func (b *bucket) explain(err error) error {
	if err == nil {
		return nil
	}
	refusal, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		// The cause is not wrapped, or a missing credentials file would pass for a missing object.
		return fmt.Errorf("no answer from the bucket %s: %v", b.url, err) //nolint:errorlint
	}
	advice := refusal.ErrorMessage()
	switch refusal.ErrorCode() {
	case "NoSuchKey":
		return fmt.Errorf("in the bucket %s: %w", b.url, fs.ErrNotExist)
	case "PreconditionFailed":
		return fmt.Errorf("in the bucket %s: %w", b.url, fs.ErrExist)
	case "NoSuchBucket":
		advice = "check its name, or create it"
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken":
		advice = "check the AWS credentials"
	case "AccessDenied":
		advice = "the AWS credentials must be allowed to list it, and to get, put and delete its objects"
	case "PermanentRedirect", "AuthorizationHeaderMalformed":
		advice = "set AWS_REGION to the bucket's region"
	}
	return fmt.Errorf("the bucket %s: %s: %s", b.url, refusal.ErrorCode(), advice)
}

// ReadCheckpoint implements tessera.LogReader.
func (b *bucket) ReadCheckpoint(ctx context.Context) ([]byte, error) {
	return b.get(ctx, layout.CheckpointPath)
}

// ReadTile implements tessera.LogReader.
func (b *bucket) ReadTile(ctx context.Context, level, number uint64, width uint8) ([]byte, error) {
	return b.getOrFull(ctx, layout.TilePath(level, number, width), layout.TilePath(level, number, 0))
}

// ReadEntryBundle implements tessera.LogReader.
func (b *bucket) ReadEntryBundle(ctx context.Context, number uint64, width uint8) ([]byte, error) {
	return b.getOrFull(ctx, layout.EntriesPath(number, width), layout.EntriesPath(number, 0))
}

// getOrFull allows for garbage collection, which deletes a partial tile once the full one is published.
func (b *bucket) getOrFull(ctx context.Context, key, full string) ([]byte, error) {
	data, err := b.get(ctx, key)
	if errors.Is(err, fs.ErrNotExist) && key != full {
		return b.get(ctx, full)
	}
	return data, err
}
