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
	"github.com/anchorlog/anchorlog/internal/httpclient"
)

// maxAnswerSize is the size of the largest answer in JSON that a client reads, in bytes.
const maxAnswerSize = 256 << 20

// A Client talks to a store's server, and has the methods of a [Store] that a token can
// allow. Its answers are the server's word, but for payloads, which [Replay] checks.
// An error wraps client.ErrUnreachable if there was no answer.
type Client struct {
	// base is the store's URL, without a slash at its end.
	base  string
	token string
	http  http.Client
}

// NewClient returns a client for the store at a URL. It follows no
// redirect, and sends its token without TLS only to this machine.
func NewClient(storeURL string, opts client.Options) (*Client, error) {
	u, err := url.Parse(storeURL)
	if err != nil || !isHTTPWithoutUser(u) || strings.ContainsAny(storeURL, "?#") {
		return nil, errors.New("a store's URL is http(s)://HOST[/PATH]; its token goes in ANCHORLOG_TOKEN")
	}
	if u.Scheme == "http" && !isThisMachine(u.Hostname()) {
		return nil, fmt.Errorf("the token and the payloads would travel to %s unencrypted; use https://", u.Host)
	}
	return &Client{
		base:  strings.TrimRight(storeURL, "/"),
		token: opts.Token,
		http:  *httpclient.WithoutRedirects(opts.HTTP),
	}, nil
}

func isHTTPWithoutUser(u *url.URL) bool {
	return (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil
}

func isThisMachine(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || host == "localhost"
}

// Close releases the client's connections.
func (c *Client) Close() error {
	c.http.CloseIdleConnections()
	return nil
}

// A rewordedError is one of this package's errors in other words, such as a server's.
type rewordedError struct {
	kind error
	text string
}

func (e *rewordedError) Error() string { return e.text }
func (e *rewordedError) Unwrap() error { return e.kind }

// An endpoint is where a request goes, with the time that the server allows it.
type endpoint struct {
	method string
	// path includes any query.
	path    string
	timeout time.Duration
}

// send makes a request, and returns the body of a successful answer.
func (c *Client) send(ctx context.Context, to endpoint, body io.Reader) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, to.method, c.base+to.path, body)
	if err != nil {
		return nil, err
	}
	pack, isPack := body.(*io.SectionReader)
	if isPack {
		// With these two, a server that will not take the pack says so before it is uploaded.
		req.ContentLength = pack.Size()
		req.Header.Set("Expect", "100-continue")
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	withTimeout := c.http
	withTimeout.Timeout = to.timeout + 10*time.Second
	resp, err := withTimeout.Do(req)
	if err != nil {
		return nil, noAnswer(err)
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	return nil, errorFor(client.ReadProblem(resp))
}

func noAnswer(err error) error {
	return fmt.Errorf("%w from the store: %w", client.ErrUnreachable, err)
}

// errorFor is the client's end of problemFor. It wraps the problem only if a later attempt might succeed.
func errorFor(problem *client.Problem) error {
	for _, refusal := range refusals {
		if problem.Status == refusal.status && problem.Reason == refusal.reason {
			return &rewordedError{refusal.err, fmt.Sprintf("%.1000s", problem.Detail)}
		}
	}
	if problem.Status < 500 && problem.Status != http.StatusTooManyRequests {
		return fmt.Errorf("the store refused: %s", problem.Error())
	}
	return fmt.Errorf("the store refused: %w", problem)
}

// fetch is send, and reads an answer of up to limit bytes.
func (c *Client) fetch(ctx context.Context, to endpoint, body io.Reader, limit int64) ([]byte, error) {
	answer, err := c.send(ctx, to, body)
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	data, err := io.ReadAll(io.LimitReader(answer, limit+1))
	if err != nil {
		return nil, noAnswer(err)
	}
	if int64(len(data)) > limit {
		return nil, noAnswer(fmt.Errorf("it sent more than %d bytes", limit))
	}
	return data, nil
}

// fetchJSON is fetch for an answer in JSON.
func fetchJSON[Answer any](ctx context.Context, c *Client, to endpoint, body io.Reader) (*Answer, error) {
	data, err := c.fetch(ctx, to, body, maxAnswerSize)
	if err != nil {
		return nil, err
	}
	answer := new(Answer)
	if err := decodeAnswer(data, answer); err != nil {
		return nil, fmt.Errorf("%w that makes sense from %s; is it a store? %w", client.ErrUnreachable, c.base, err)
	}
	return answer, nil
}

// postJSON is fetchJSON for a request that is in JSON too.
func postJSON[Answer any](ctx context.Context, c *Client, path string, timeout time.Duration, request any) (*Answer, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	return fetchJSON[Answer](ctx, c, endpoint{http.MethodPost, path, timeout}, bytes.NewReader(body))
}

// postWithRules is postJSON for a request that holds rules. A released server refuses
// a grace period among them. It finds nothing that turns on one, so it is asked again without.
func postWithRules[Answer any](
	ctx context.Context, c *Client, path string, timeout time.Duration, request any, rules *a2a.Rules,
) (*Answer, error) {
	answer, err := postJSON[Answer](ctx, c, path, timeout, request)
	if !errors.Is(err, errBadQuery) || !strings.Contains(err.Error(), `unknown field "grace"`) {
		return answer, err
	}
	rules.Grace = nil
	return postJSON[Answer](ctx, c, path, timeout, request)
}

// decodeAnswer decodes JSON, and lets an answer that has a check method refuse it.
func decodeAnswer(data []byte, answer any) error {
	if err := json.Unmarshal(data, answer); err != nil {
		return err
	}
	checker, ok := answer.(interface{ check() error })
	if !ok {
		return nil
	}
	return checker.check()
}

// check keeps an empty object from some other server from passing as a verdict.
func (v *Verdict) check() error {
	if v.OK != (v.Reason == "") || v.Counts == nil {
		return errors.New("it holds no verdict")
	}
	return nil
}

// check makes sure that callers can rely on a side having a record, as they can with a Store.
func (c *Call) check() error {
	for _, side := range []*a2a.Entry{c.Caller, c.Callee} {
		if side != nil && side.Record == nil {
			return errors.New("a side has no record")
		}
	}
	return c.Verdict.check()
}

// Find is [Store.Find].
func (c *Client) Find(ctx context.Context, q Query) (*Found, error) {
	return postWithRules[Found](ctx, c, "/v1/find", queryTimeout, &q, &q.Rules)
}

// Show is [Store.Show].
func (c *Client) Show(ctx context.Context, callID string, rules a2a.Rules) (*Call, error) {
	request := callRequest{callID, rules}
	return postWithRules[Call](ctx, c, "/v1/show", queryTimeout, &request, &request.Rules)
}

// CheckCall is [Store.CheckCall]. The server reaches the logs in its own way.
func (c *Client) CheckCall(ctx context.Context, callID string, opts CheckOptions) (*Call, error) {
	return c.Show(ctx, callID, opts.Rules)
}

// Check is [Store.Check].
func (c *Client) Check(ctx context.Context, opts CheckOptions) (*Checked, error) {
	return postWithRules[Checked](ctx, c, "/v1/check", slowTimeout, &opts, &opts.Rules)
}

// Payload is [Store.Payload].
func (c *Client) Payload(ctx context.Context, callID, hash string) ([]byte, error) {
	path := "/v1/payloads/" + url.PathEscape(hash) + "?call=" + url.QueryEscape(callID)
	return c.fetch(ctx, endpoint{http.MethodGet, path, payloadTimeout}, nil, a2a.MaxPayloadSize)
}

// Remainder is [Store.Remainder].
func (c *Client) Remainder(ctx context.Context, callID, hash string) ([]byte, error) {
	path := "/v1/payloads/" + url.PathEscape(hash) + "/remainder?call=" + url.QueryEscape(callID)
	return c.fetch(ctx, endpoint{http.MethodGet, path, payloadTimeout}, nil, maxRemainderSize)
}

// Import is [Store.Import]. Of a home it sends only what is new, if the server takes that.
func (c *Client) Import(ctx context.Context, path string, id anchor.ID, opts ImportOptions) (*Imported, error) {
	if !opts.Since.IsZero() {
		return nil, errors.New("only the store's operator can accept a period, in its folder")
	}
	result, err := importTail(ctx, c, path, id, opts.Policy, opts)
	if !errors.Is(err, errNeedsWhole) {
		return result, err
	}
	dir, err := os.MkdirTemp("", "anchorlog-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	out := filepath.Join(dir, "pack.zip")
	findings, err := writePack(ctx, out, path, id, opts.Policy, opts.Client)
	if err != nil {
		return nil, err
	}
	if len(findings) > 0 {
		result := newImported()
		result.Chain.Install = id
		result.Refused = true
		result.addAudit(findings...)
		return result, nil
	}
	return c.upload(ctx, "/v1/chains/"+id.String(), out)
}

// endOf takes any refusal for a call for the whole chain. A released server has no such route.
func (c *Client) endOf(ctx context.Context, id anchor.ID) (*chainEnd, error) {
	end, err := fetchJSON[chainEnd](ctx, c, endpoint{http.MethodGet, "/v1/chains/" + id.String() + "/end", queryTimeout}, nil)
	if err != nil {
		return nil, errNeedsWhole
	}
	return end, nil
}

func (c *Client) putTail(ctx context.Context, id anchor.ID, tail string, _ ImportOptions) (*Imported, error) {
	return c.upload(ctx, "/v1/chains/"+id.String()+"/tail", tail)
}

// upload sends a pack that is alone in a temporary folder.
func (c *Client) upload(ctx context.Context, path, file string) (*Imported, error) {
	pack, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer pack.Close()
	// The open file is all that is needed, and a killed push must not leave it behind. Windows refuses this.
	discard(file)
	info, err := pack.Stat()
	if err != nil {
		return nil, err
	}
	to := endpoint{http.MethodPut, path, slowTimeout}
	return fetchJSON[Imported](ctx, c, to, io.NewSectionReader(pack, 0, info.Size()))
}

// PushPayloads is [Store.PushPayloads]. The party is the token's, whatever is named here.
func (c *Client) PushPayloads(ctx context.Context, _ string, from a2a.Payloads) (*Pushed, error) {
	return pushFolder(ctx, c, from, false)
}

// PutFolder is [Store.PutFolder]. The party is the token's, whatever is named here.
func (c *Client) PutFolder(ctx context.Context, _ string, from a2a.Payloads) (*Pushed, error) {
	return pushFolder(ctx, c, from, true)
}

// PutPayload is [Store.PutPayload]. The party is the token's, whatever is named here.
func (c *Client) PutPayload(ctx context.Context, _ string, payload []byte) (string, error) {
	return putOne(ctx, c, payload)
}

// Export is [Store.Export].
func (c *Client) Export(ctx context.Context, party, dir string) ([]string, error) {
	return export(ctx, c, party, dir)
}

func (c *Client) wanted(ctx context.Context, offered offer, putBack bool) ([]string, error) {
	path := "/v1/payloads"
	if putBack {
		path += "?pruned=1"
	}
	hashes, err := postJSON[[]string](ctx, c, path, queryTimeout, offered)
	if err != nil {
		return nil, err
	}
	return *hashes, nil
}

func (c *Client) put(ctx context.Context, files ...payloadFile) error {
	return putEach(ctx, files, func(ctx context.Context, file payloadFile) error {
		path := "/v1/payloads/" + file.hash + "?used=" + file.used.UTC().Format(time.RFC3339Nano)
		_, err := fetchJSON[struct{}](ctx, c, endpoint{http.MethodPut, path, payloadTimeout}, bytes.NewReader(file.content))
		return err
	})
}

func (c *Client) holdings(ctx context.Context, party string) (*holdings, error) {
	path := "/v1/chains?party=" + url.QueryEscape(party)
	return fetchJSON[holdings](ctx, c, endpoint{http.MethodGet, path, queryTimeout}, nil)
}

func (c *Client) openPack(ctx context.Context, id anchor.ID, earlier int) (io.ReadCloser, error) {
	path := "/v1/chains/" + id.String()
	if earlier > 0 {
		path += fmt.Sprint("?earlier=", earlier)
	}
	return c.send(ctx, endpoint{http.MethodGet, path, slowTimeout}, nil)
}
