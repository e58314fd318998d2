package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/client"
)

const maxAnswerSize = 256 << 20

// A Client talks to a store's server, and has the methods of a [Store] that a token can
// allow. Its answers are the server's word, but for payloads, which [Replay] checks.
// An error wraps client.ErrUnreachable if there was no answer.
type Client struct {
	base  string
	token string
	http  http.Client
}

// NewClient returns a client for the store at a URL. It follows no redirect, and sends its token without TLS only to this machine.
func NewClient(storeURL string, opts client.Options) (*Client, error) {
	u, err := url.Parse(storeURL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || strings.ContainsAny(storeURL, "?#") {
		return nil, errors.New("a store's URL is http(s)://HOST[/PATH]; its token goes in ANCHORLOG_TOKEN")
	}
	if ip, _ := netip.ParseAddr(u.Hostname()); u.Scheme == "http" && !ip.IsLoopback() && u.Hostname() != "localhost" {
		return nil, fmt.Errorf("the token and the payloads would travel to %s unencrypted; use https://", u.Host)
	}
	c := &Client{base: strings.TrimRight(storeURL, "/"), token: opts.Token}
	if opts.HTTP != nil {
		c.http = *opts.HTTP
	}
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c, nil
}

// Close releases the client's connections.
func (c *Client) Close() error { c.http.CloseIdleConnections(); return nil }

// A remoteError is one of this package's errors in other words.
type remoteError struct {
	kind error
	text string
}

func (e *remoteError) Error() string { return e.text }
func (e *remoteError) Unwrap() error { return e.kind }

func (c *Client) send(ctx context.Context, timeout time.Duration, method, path string, body io.Reader) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, body)
	if err != nil {
		return nil, err
	}
	if pack, ok := body.(*io.SectionReader); ok {
		// A refusal then comes before the upload.
		req.ContentLength = pack.Size()
		req.Header.Set("Expect", "100-continue")
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	timed := c.http
	timed.Timeout = timeout + 10*time.Second
	resp, err := timed.Do(req)
	if err != nil {
		return nil, fmt.Errorf("%w from the store: %w", client.ErrUnreachable, err)
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	p := client.ReadProblem(resp)
	for _, r := range refusals {
		if p.Status == r.status && p.Reason == r.reason {
			return nil, &remoteError{r.err, fmt.Sprintf("%.1000s", p.Detail)}
		}
	}
	if p.Status < 500 && p.Status != http.StatusTooManyRequests {
		return nil, fmt.Errorf("the store refused: %s", p.Error())
	}
	return nil, fmt.Errorf("the store refused: %w", p)
}

func (c *Client) fetch(ctx context.Context, timeout time.Duration, method, path string, body io.Reader, limit int64) ([]byte, error) {
	answer, err := c.send(ctx, timeout, method, path, body)
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	data, err := io.ReadAll(io.LimitReader(answer, limit+1))
	if err == nil && int64(len(data)) > limit {
		err = fmt.Errorf("it sent more than %d bytes", limit)
	}
	if err != nil {
		return nil, fmt.Errorf("%w from the store: %w", client.ErrUnreachable, err)
	}
	return data, nil
}

func ask[A any](ctx context.Context, c *Client, timeout time.Duration, method, path string, question any) (*A, error) {
	body, isStream := question.(io.Reader)
	if !isStream && question != nil {
		data, err := json.Marshal(question)
		if err != nil {
			return nil, err
		}
		body = bytes.NewReader(data)
	}
	data, err := c.fetch(ctx, timeout, method, path, body, maxAnswerSize)
	if err != nil {
		return nil, err
	}
	answer := new(A)
	err = json.Unmarshal(data, answer)
	if v, ok := any(answer).(interface{ check() error }); ok && err == nil {
		err = v.check()
	}
	if err != nil {
		return nil, fmt.Errorf("%w that makes sense from %s; is it a store? %w", client.ErrUnreachable, c.base, err)
	}
	return answer, nil
}

// check keeps an empty object from some other server from passing as a verdict.
func (v *Verdict) check() error {
	if v.OK != (v.Reason == "") || v.Counts == nil {
		return errors.New("it holds no verdict")
	}
	return nil
}

func (c *Call) check() error {
	if c.Caller != nil && c.Caller.Record == nil || c.Callee != nil && c.Callee.Record == nil {
		return errors.New("a side has no record")
	}
	return c.Verdict.check()
}

// Find is [Store.Find].
func (c *Client) Find(ctx context.Context, q Query) (*Found, error) {
	return ask[Found](ctx, c, queryTimeout, http.MethodPost, "/v1/find", q)
}

// Show is [Store.Show].
func (c *Client) Show(ctx context.Context, callID string, rules a2a.Rules) (*Call, error) {
	return ask[Call](ctx, c, queryTimeout, http.MethodPost, "/v1/show", callRequest{callID, rules})
}

// Check is [Store.Check].
func (c *Client) Check(ctx context.Context, opts CheckOptions) (*Checked, error) {
	return ask[Checked](ctx, c, slowTimeout, http.MethodPost, "/v1/check", opts)
}

// Payload is [Store.Payload].
func (c *Client) Payload(ctx context.Context, callID, hash string) ([]byte, error) {
	return c.fetch(ctx, payloadTimeout, http.MethodGet, "/v1/payloads/"+url.PathEscape(hash)+"?call="+url.QueryEscape(callID), nil, a2a.MaxPayloadSize)
}

// Import is [Store.Import]. It sends the whole chain, as a pack.
func (c *Client) Import(ctx context.Context, path string, id anchor.ID, opts ImportOptions) (*Imported, error) {
	dir, err := os.MkdirTemp("", "anchorlog-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	out := filepath.Join(dir, "pack.zip")
	findings, err := writePack(ctx, out, path, id, opts.Policy, opts.Client)
	if err != nil {
		return nil, err
	} else if len(findings) > 0 {
		r := &Imported{Verdict: newVerdict(), Chain: a2a.Chain{Install: id}, Refused: true, Notes: []string{}}
		r.addAudit(findings)
		return r, nil
	}
	pack, err := os.Open(out)
	if err != nil {
		return nil, err
	}
	defer pack.Close()
	// The open file is all that is needed, and a killed push must not leave it behind. Windows refuses this.
	_ = os.RemoveAll(dir)
	info, err := pack.Stat()
	if err != nil {
		return nil, err
	}
	return ask[Imported](ctx, c, slowTimeout, http.MethodPut, "/v1/chains/"+id.String(), io.NewSectionReader(pack, 0, info.Size()))
}

// PushPayloads is [Store.PushPayloads]. The party is the token's, whatever is named here.
func (c *Client) PushPayloads(ctx context.Context, _ string, from a2a.Payloads) (*Pushed, error) {
	return push(ctx, c, from)
}

// PutPayload is [Store.PutPayload]. The party is the token's, whatever is named here.
func (c *Client) PutPayload(ctx context.Context, _ string, payload []byte) (string, error) {
	hash, hashed := a2a.HashPayload(payload)
	return hash, c.put(ctx, parcel{hash, time.Now(), hashed})
}

// Export is [Store.Export].
func (c *Client) Export(ctx context.Context, party, dir string) ([]string, error) {
	return export(ctx, c, party, dir)
}

func (c *Client) wanted(ctx context.Context, o offer) ([]string, error) {
	hashes, err := ask[[]string](ctx, c, queryTimeout, http.MethodPost, "/v1/payloads", o)
	if err != nil {
		return nil, err
	}
	return *hashes, nil
}

func (c *Client) put(ctx context.Context, parcels ...parcel) error {
	return putEach(ctx, parcels, func(ctx context.Context, p parcel) error {
		_, err := ask[struct{}](ctx, c, payloadTimeout, http.MethodPut, "/v1/payloads/"+p.hash+"?used="+p.used.UTC().Format(time.RFC3339Nano), bytes.NewReader(p.content))
		return err
	})
}

func (c *Client) holdings(ctx context.Context, party string) (*holdings, error) {
	return ask[holdings](ctx, c, queryTimeout, http.MethodGet, "/v1/chains?party="+url.QueryEscape(party), nil)
}

func (c *Client) openPack(ctx context.Context, id anchor.ID) (io.ReadCloser, error) {
	return c.send(ctx, slowTimeout, http.MethodGet, "/v1/chains/"+id.String(), nil)
}
