// Package client talks to an anchorlog log. It verifies what it returns against
// a policy, bounds every answer in size and time, and follows no redirect.
// It sends each request once: retrying is the caller's decision.
//
// statements.go has the requests of installs and auditors, and tiles.go those of
// monitors and witnesses. Both send them through client.go. errors.go says how a
// request can fail. batcher.go gathers many installs' statements, and batch.go sends them in one request.
package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/httpclient"
	"github.com/anchorlog/anchorlog/internal/pins"
)

const (
	requestTimeout = 30 * time.Second
	maxProblemSize = 16 << 10
)

// Options are a client's optional settings.
type Options struct {
	// HTTP sends the requests. The default is http.DefaultClient.
	HTTP *http.Client
	// Token is the bearer token that goes with an install's first statement.
	Token string
}

// A Client talks to one log of a policy. It is safe for concurrent use.
type Client struct {
	policy *policy.Policy
	log    *policy.Log
	http   *http.Client
	opts   Options
	pins   *pins.Prover
}

// New returns a client for log, which is one of p.Logs. If p is a history, the
// receipts that it returns carry the proofs under which earlier policies count for them.
func New(p *policy.Policy, log *policy.Log, opts Options) (*Client, error) {
	if !isHTTPURL(log.URL) {
		return nil, fmt.Errorf("the policy gives no http(s) URL for the log %s; add it to that log line, after the key",
			log.Origin)
	}
	c := &Client{policy: p, log: log, http: httpclient.WithoutRedirects(opts.HTTP), opts: opts}
	c.pins = pins.NewProver(p, c)
	return c, nil
}

func isHTTPURL(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}

// Log returns the log that c talks to.
func (c *Client) Log() *policy.Log { return c.log }

func (c *Client) get(ctx context.Context, url string, limit int64) ([]byte, error) {
	return c.do(ctx, http.MethodGet, url, payload{}, "", limit)
}

// A payload is the body of a request. The zero value is none.
type payload struct {
	contentType string
	data        []byte
}

// do sends one request, and returns the body of a 200 answer of at most limit bytes.
func (c *Client) do(ctx context.Context, method, url string, body payload, token string, limit int64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body.data))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	if body.data != nil {
		req.Header.Set("Content-Type", body.contentType)
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, unreachable(req.URL, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s refused: %w", req.URL.Host, ReadProblem(resp))
	}
	var answer bytes.Buffer
	expectedSize := min(max(resp.ContentLength, 0), limit) // the length is -1 if it is unknown
	answer.Grow(int(expectedSize) + bytes.MinRead)
	if _, err := answer.ReadFrom(io.LimitReader(resp.Body, limit+1)); err != nil {
		return nil, unreachable(req.URL, err)
	}
	if int64(answer.Len()) > limit {
		return nil, fmt.Errorf("%w: %s sent more than %d bytes", ErrUntrusted, req.URL.Redacted(), limit)
	}
	return answer.Bytes(), nil
}

// refused is the error for a statement that the log refused within a batch. It reads like that of a refused request.
func (c *Client) refused(problem *Problem) error {
	address, _ := url.Parse(c.log.URL) // New has checked it
	return fmt.Errorf("%s refused: %w", address.Host, problem)
}

// unreachable describes a request that got no answer. It names the host in place of the whole URL.
func unreachable(u *url.URL, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w from %s in time: %w", ErrUnreachable, u.Host, err)
	}
	return fmt.Errorf("%w from %s: %w", ErrUnreachable, u.Host, err)
}

func (c *Client) untrusted(err error) error {
	return fmt.Errorf("%s: %w: %w", c.log.Origin, ErrUntrusted, err)
}

// fromThisLog keeps one log of a policy from answering for another.
func (c *Client) fromThisLog(checkpoint *policy.Checkpoint) error {
	if checkpoint.Log != c.log {
		return fmt.Errorf("it is signed by another log, %s", checkpoint.Origin)
	}
	return nil
}
