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
	"fmt"
	"io"
	"net/http"
	"net/url"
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
		keeps:   map[*policy.Witness]bool{},
		changed: make(chan struct{}),
	}
	return &client
}

type gate struct {
	next   http.RoundTripper
	policy *policy.Policy

	mu sync.Mutex
	// keeps says of each witness that has answered whether its last answer had the header.
	keeps   map[*policy.Witness]bool
	kept    uint64        // the largest size that a keeping witness has cosigned
	changed chan struct{} // closed and replaced when either of those may have changed
}

var errNotKept = errors.New("not asked, since no keeping witness has cosigned this checkpoint yet")

// RoundTrip implements [http.RoundTripper].
func (g *gate) RoundTrip(req *http.Request) (*http.Response, error) {
	w := g.witnessAsked(req)
	if w == nil {
		return g.next.RoundTrip(req)
	}
	req, err := g.admit(req, w)
	if err != nil {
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
	if !ok || req.Body == nil {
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

// admit waits until w may be asked, and returns the request to send it.
func (g *gate) admit(req *http.Request, w *policy.Witness) (*http.Request, error) {
	body, err := io.ReadAll(req.Body)
	if err := errors.Join(err, req.Body.Close()); err != nil {
		return nil, err
	}
	_, checkpoint, _ := bytes.Cut(body, []byte("\n\n"))
	head, err := policy.ParseHead(checkpoint)
	if err != nil {
		return nil, err
	}
	for {
		next, changed := g.judge(w, head.Size)
		if next == ask {
			return withBody(req, body), nil
		}
		if next == probe {
			// With the checkpoint's own size as the old one, a witness can cosign only what it holds
			// already. Otherwise it answers with its size, and the log asks again, as it always does then.
			return withBody(req, fmt.Appendf(nil, "old %d\n\n%s", head.Size, checkpoint)), nil
		}
		select {
		case <-changed:
		case <-req.Context().Done():
			return nil, errNotKept
		}
	}
}

func withBody(req *http.Request, body []byte) *http.Request {
	req = req.Clone(req.Context())
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	req.Body, _ = req.GetBody()
	req.ContentLength = int64(len(body))
	return req
}

// A step says what to do with a request to cosign.
type step int

const (
	ask   step = iota
	wait       // until a keeping witness has cosigned
	probe      // first find out whether this witness keeps
)

func (g *gate) judge(w *policy.Witness, size uint64) (_ step, changed <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	keeps, hasAnswered := g.keeps[w]
	if keeps || size <= g.kept {
		return ask, nil
	}
	var plain []*policy.Witness
	for other, keeps := range g.keeps {
		if !keeps {
			plain = append(plain, other)
		}
	}
	// A log starts by offering a checkpoint that it has published before, and signs no other
	// until a quorum has answered. If every quorum has a keeping witness, it then knows one.
	knowsKeeper := len(plain) < len(g.keeps)
	switch {
	case !knowsKeeper || g.policy.IsQuorum(plain):
		return ask, nil
	case hasAnswered:
		return wait, g.changed
	}
	return probe, nil
}

// learn notes what a witness's answer says about it.
func (g *gate) learn(w *policy.Witness, header http.Header) {
	g.mu.Lock()
	defer g.mu.Unlock()
	size, err := strconv.ParseUint(header.Get(Header), 10, 63)
	g.keeps[w] = err == nil
	if err == nil {
		g.kept = max(g.kept, size)
	}
	close(g.changed)
	g.changed = make(chan struct{})
}
