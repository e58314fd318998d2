package callproxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/internal/callwire"
)

// IdentityPath is where a callee's proxy tells its DID.
const IdentityPath = "/.well-known/anchorlog-party"

const (
	maxIdentitySize = 4 << 10
	identityTimeout = 10 * time.Second
	// askAgainAfter is how long a callee that told no DID is taken to have none.
	askAgainAfter = time.Minute
)

// An identity is the answer at IdentityPath.
type identity struct {
	DID string `json:"did"`
}

func (p *Proxy) serveIdentity(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(identity{p.DID()})
}

// calleeIdentity is what a caller's proxy has learnt of its callee. A DID is kept until the proxy stops,
// so that a callee cannot become somebody else, or nobody, between two calls.
type calleeIdentity struct {
	asking singleflight.Group
	// mu guards the fields below.
	mu      sync.Mutex
	did     string
	askedAt time.Time
}

// known returns "" if the callee has to be asked.
func (c *calleeIdentity) known() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.did == callwire.Anonymous && time.Since(c.askedAt) > askAgainAfter {
		return ""
	}
	return c.did
}

func (c *calleeIdentity) learn(did string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if did != c.did && did == callwire.Anonymous {
		slog.Warn("the callee tells no DID, so calls to it are recorded as one-sided")
	} else if did != c.did {
		slog.Info("the callee told its DID", "did", did)
	}
	c.did, c.askedAt = did, time.Now()
}

// calleeDID returns the DID that the operator named, or else the one that the callee tells, or else callwire.Anonymous.
func (p *Proxy) calleeDID(ctx context.Context) (string, error) {
	if len(p.opts.Peers) > 0 {
		return p.opts.Peers[0], nil
	}
	did, err, _ := p.callee.asking.Do("", func() (any, error) {
		if did := p.callee.known(); did != "" {
			return did, nil
		}
		// Others share the answer, so one client that leaves must not spoil it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), identityTimeout)
		defer cancel()
		did, err := p.askIdentity(ctx)
		if err == nil && did == callwire.Anonymous && p.opts.RequireProof {
			err = errors.New("it tells none, and a proof is required")
		}
		if err == nil {
			p.callee.learn(did)
		}
		return did, err
	})
	return did.(string), err
}

// askIdentity fails if the callee is away or busy, since that says nothing of whether it takes part.
func (p *Proxy) askIdentity(ctx context.Context) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, p.opts.To.JoinPath(IdentityPath).String(), nil)
	if err != nil {
		return "", err
	}
	resp, err := p.opts.Transport.RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return "", fmt.Errorf("%s: HTTP %d", req.URL, resp.StatusCode)
	}
	if resp.StatusCode != http.StatusOK || !isJSON(resp.Header) {
		return callwire.Anonymous, nil
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxIdentitySize))
	if err != nil {
		return "", fmt.Errorf("%s: %w", req.URL, err)
	}
	var told identity
	_ = json.Unmarshal(body, &told) // some servers give one answer at every path
	if told.DID == "" {
		return callwire.Anonymous, nil
	}
	return told.DID, a2a.CheckDID(told.DID)
}
