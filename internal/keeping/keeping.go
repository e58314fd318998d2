// Package keeping has a log show each checkpoint to its keeping witnesses first.
//
// A keeping witness has a log's leaves on its own disk before it cosigns, and says so in a
// [Header]. Any other witness cosigns without them. If it did so first, and the log's disk were
// then lost, it would hold a tree whose leaves nobody has, and the log could only go on by forking.
package keeping

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/anchorlog/anchorlog/anchor/policy"
)

// Header is in a keeping witness's answers to add-checkpoint. Its value is the size that the witness has cosigned.
const Header = "Anchorlog-Kept"

// First returns a client for asking p's witnesses. It holds back a checkpoint from those that
// do not keep until one that does has cosigned it, or a later one. It does so only if they are no
// quorum by themselves, so it never waits for a witness that the log could do without.
// A nil base stands for the default client.
func First(p *policy.Policy, base *http.Client) *http.Client {
	var client http.Client
	if base != nil {
		client = *base
	}
	client.Transport = &gate{
		next:    cmp.Or(client.Transport, http.DefaultTransport),
		policy:  p,
		plain:   map[*policy.Witness]bool{},
		changed: make(chan struct{}),
	}
	return &client
}

type gate struct {
	next   http.RoundTripper
	policy *policy.Policy

	mu sync.Mutex
	// plain has the witnesses whose last answer lacked the header. One that has not answered yet
	// is not held back. Its first request names no old size, so it is refused, unless the witness is new.
	plain   map[*policy.Witness]bool
	kept    uint64        // the largest size that a keeping witness has cosigned
	changed chan struct{} // closed and replaced when either of those changes
}

var errNotKept = errors.New("not asked, since no keeping witness has cosigned this checkpoint yet")

// RoundTrip implements [http.RoundTripper].
func (g *gate) RoundTrip(req *http.Request) (*http.Response, error) {
	w := g.witnessAsked(req)
	if w == nil {
		return g.next.RoundTrip(req)
	}
	if err := g.await(req, w); err != nil {
		_ = req.Body.Close()
		return nil, err
	}
	resp, err := g.next.RoundTrip(req)
	if err == nil && (resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusConflict) {
		g.learn(w, resp.Header)
	}
	return resp, err
}

// witnessAsked returns the witness that req asks to cosign, or nil for any other request.
func (g *gate) witnessAsked(req *http.Request) *policy.Witness {
	prefix, ok := strings.CutSuffix(req.URL.String(), "/add-checkpoint")
	if !ok || req.GetBody == nil {
		return nil
	}
	for _, w := range g.policy.Witnesses {
		if sameURL(w.URL, prefix) {
			return w
		}
	}
	return nil
}

// sameURL compares a URL from a policy with one as a request spells it.
func sameURL(listed, requested string) bool {
	u, err := url.Parse(listed)
	return err == nil && u.String() == requested
}

// await returns once w may be shown the request's checkpoint.
func (g *gate) await(req *http.Request, w *policy.Witness) error {
	size, err := offeredSize(req)
	if err != nil {
		return err
	}
	for {
		wait, changed := g.mustWait(w, size)
		if !wait {
			return nil
		}
		select {
		case <-changed:
		case <-req.Context().Done():
			return errNotKept
		}
	}
}

func (g *gate) mustWait(w *policy.Witness, size uint64) (wait bool, changed <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.plain[w] || size <= g.kept {
		return false, nil
	}
	plainAreQuorum := g.policy.IsQuorum(slices.Collect(maps.Keys(g.plain)))
	return !plainAreQuorum, g.changed
}

// learn notes what a witness's answer says about it.
func (g *gate) learn(w *policy.Witness, header http.Header) {
	g.mu.Lock()
	defer g.mu.Unlock()
	size, err := strconv.ParseUint(header.Get(Header), 10, 63)
	if err == nil {
		delete(g.plain, w)
		g.kept = max(g.kept, size)
	} else {
		g.plain[w] = true
	}
	close(g.changed)
	g.changed = make(chan struct{})
}

// offeredSize returns the size of the checkpoint in an add-checkpoint request. It follows the first empty line.
func offeredSize(req *http.Request) (uint64, error) {
	body, err := req.GetBody()
	if err != nil {
		return 0, err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	if err != nil {
		return 0, err
	}
	_, checkpoint, _ := bytes.Cut(text, []byte("\n\n"))
	head, err := policy.ParseHead(checkpoint)
	return head.Size, err
}
