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

// serveIdentity tells the callee's DID, in either role. The question is no call, so it is neither recorded nor passed on.
func (p *Proxy) serveIdentity(w http.ResponseWriter, req *http.Request) {
	did := p.DID()
	var err error
	if p.opts.Role == a2a.Caller {
		did, err = p.calleeDID(req.Context())
	}
	switch {
	case err != nil:
		refuse(http.StatusBadGateway, "the callee's DID is not known: %v", err).send(w)
	case did == callwire.Anonymous:
		refuse(http.StatusNotFound, "the callee tells no DID").send(w)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(identity{did})
	}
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
	if c.did != "" && c.did != callwire.Anonymous {
		return // an answer that was on its way must not undo what a call has shown since
	}
	if did != c.did && did == callwire.Anonymous {
		slog.Warn("the callee has no known DID, so calls to it are recorded as one-sided")
	}
	c.did, c.askedAt = did, time.Now()
}

// calleeDID returns the DID that the operator named, or else the one that the callee tells, or else callwire.Anonymous.
func (p *Proxy) calleeDID(ctx context.Context) (string, error) {
	did, err, _ := p.callee.asking.Do("", func() (any, error) {
		if did := p.callee.known(); did != "" {
			return did, nil
		}
		// Others share the answer, so one client that leaves must not spoil it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), identityTimeout)
		defer cancel()
		err := p.findCallee(ctx)
		return p.callee.known(), err
	})
	return did.(string), err
}

func (p *Proxy) findCallee(ctx context.Context) error {
	if len(p.opts.Peers) > 0 {
		return p.takeCallee(p.opts.Peers[0])
	}
	did, err := p.askIdentity(ctx)
	if err != nil {
		return fmt.Errorf("%w; try again, or name the callee as the proxy's peer: by its DID, or as %s if it has none", err, callwire.Anonymous)
	}
	return p.believeCallee(did)
}

// believeCallee takes the callee's word for who it is, unless that cannot be, or the home remembers another.
func (p *Proxy) believeCallee(did string) error {
	remembered, err := readCallee(p.opts.Home, p.opts.To)
	switch {
	case err != nil:
		return err
	case did == p.DID():
		return errors.New("it tells this party's own DID; check the URL, or name that DID as the proxy's peer if the party calls itself")
	case remembered != "" && did == callwire.Anonymous:
		return fmt.Errorf("%s was %s, and now tells no DID; name that as the proxy's peer, or delete %s if the callee no longer takes part",
			p.opts.To, remembered, calleeFile(p.opts.Home, p.opts.To))
	case remembered != "" && did != remembered:
		return fmt.Errorf("%s was %s, and now says that it is %.200q; ask the other party which is right, and name that as the proxy's peer",
			p.opts.To, remembered, did)
	case did == callwire.Anonymous && p.opts.RequireProof:
		return errors.New("it tells none, and a proof is required; name its DID as the proxy's peer")
	case did != callwire.Anonymous:
		if err := a2a.CheckDID(did); err != nil {
			return err
		}
		slog.Info("the callee told its DID", "did", did)
	}
	return p.takeCallee(did)
}

// takeCallee makes out all further calls to a DID, which the home then remembers.
func (p *Proxy) takeCallee(did string) error {
	if did != callwire.Anonymous {
		if err := writeCallee(p.opts.Home, p.opts.To, did); err != nil {
			return err
		}
	}
	p.callee.learn(did)
	return nil
}

// noticeCallee looks in the response to an anonymous call for a sign that the callee takes part after all.
func (p *Proxy) noticeCallee(header http.Header, callID string) {
	did := header.Get(callwire.CalleeHeader)
	if did == "" {
		return
	}
	slog.Error("the callee takes part, but this call is recorded as anonymous, and no bundle will have it; name its DID as the proxy's peer",
		"callId", callID, "did", fmt.Sprintf("%.200s", did))
	if len(p.opts.Peers) > 0 {
		return
	}
	if err := p.believeCallee(did); err != nil {
		slog.Error("the DID that the callee tells is not taken", "cause", err)
	}
}

// askIdentity returns callwire.Anonymous only if the callee says that it has no such route. An error, a login or
// a page that stands in for every other may come from a gateway, and says nothing of whether the callee takes part.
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
	if did := resp.Header.Get(callwire.CalleeHeader); did != "" {
		return did, nil // a callee that records from Go has taken the question for a call
	}
	switch resp.StatusCode {
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusGone:
		return callwire.Anonymous, nil
	}
	var told identity
	if resp.StatusCode == http.StatusOK && isJSON(resp.Header) {
		_ = json.NewDecoder(io.LimitReader(resp.Body, maxIdentitySize)).Decode(&told) // what cannot be read tells no DID
	}
	if told.DID == "" {
		return "", fmt.Errorf("%s answers HTTP %d without a DID", req.URL, resp.StatusCode)
	}
	return told.DID, a2a.CheckDID(told.DID)
}
