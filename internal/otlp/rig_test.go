package otlp

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// A rig is a receiver on loopback, with a new home.
type rig struct {
	*testing.T
	receiver *Receiver
	url      string
	stop     func() // returns once Run has
}

func newRig(t *testing.T, opts Options) *rig {
	t.Parallel()
	opts.Home, opts.Logger = t.TempDir(), slog.New(slog.DiscardHandler)
	receiver, err := New(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := receiver.Run(ctx); err != nil {
			t.Error(err)
		}
	}()
	server := httptest.NewServer(receiver)
	r := &rig{T: t, receiver: receiver, url: server.URL, stop: func() { cancel(); <-stopped }}
	t.Cleanup(server.Close)
	t.Cleanup(r.stop)
	return r
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) await(what string, condition func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting until %s", what)
		}
	}
}

type answer struct {
	status int
	header http.Header
	body   string
}

// post sends a request. headers are names and values in turn.
func (r *rig) post(path string, e encoding, body string, headers ...string) answer {
	req, _ := http.NewRequestWithContext(r.Context(), http.MethodPost, r.url+path, strings.NewReader(body))
	req.Header.Set("Content-Type", string(e))
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	if req.Header.Get("Transfer-Encoding") != "" {
		req.ContentLength = -1
	}
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(text)}
}

func (r *rig) want(got answer, status int, text string) {
	r.Helper()
	if got.status != status || !strings.Contains(got.body, text) {
		r.Errorf("the answer is %d %q, want %d with %q", got.status, got.body, status, text)
	}
	if (status == http.StatusServiceUnavailable) != (got.header.Get("Retry-After") != "") {
		r.Errorf("the answer %d has the Retry-After %q", got.status, got.header.Get("Retry-After"))
	}
}

func (r *rig) chainPath() string { return filepath.Join(r.receiver.opts.Home, oatr.ChainFile) }

// records returns the chain's lines. Tests use "hunter2" in their secrets, so none may have that.
func (r *rig) records() []string {
	r.Helper()
	chain, err := os.ReadFile(r.chainPath())
	if !os.IsNotExist(err) {
		r.ok(err)
	}
	var lines []string
	for line := range strings.Lines(string(chain)) {
		if !json.Valid([]byte(line)) || strings.Contains(line, "hunter2") || !strings.Contains(line, `"salt":`) {
			r.Errorf("a record is not JSON, has a secret, or has no salt: %.2000s", line)
		}
		lines = append(lines, line)
	}
	return lines
}

// wantLast demands some texts of the last record.
func (r *rig) wantLast(texts ...string) {
	r.Helper()
	records := r.records()
	if len(records) == 0 {
		r.Fatal("there is no record")
	}
	r.wantIn(records[len(records)-1], texts...)
}

func (r *rig) wantIn(record string, texts ...string) {
	r.Helper()
	for _, text := range texts {
		if !strings.Contains(record, text) {
			r.Errorf("want %.2000s\nin %.3000s", text, record)
		}
	}
}

// spans returns a request in JSON.
func spans(each ...string) string {
	return `{"resourceSpans":[{"scopeSpans":[{"spans":[` + strings.Join(each, ",") + `]}]}]}`
}

// span returns a span in JSON. attributes are keys and strings in turn.
func span(name string, attributes ...string) string {
	var pairs []any
	for i := 0; i < len(attributes); i += 2 {
		pairs = append(pairs, map[string]any{"key": attributes[i], "value": map[string]string{"stringValue": attributes[i+1]}})
	}
	text, _ := json.Marshal(map[string]any{"name": name, "attributes": pairs})
	return string(text)
}

// nest puts protobuf into fields within each other. The first number is the outermost.
func nest(content string, numbers ...int32) string {
	for i := len(numbers) - 1; i >= 0; i-- {
		content = string(appendField(nil, protowire.Number(numbers[i]), content))
	}
	return content
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.String()
}
