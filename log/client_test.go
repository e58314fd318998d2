package log

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/log/internal/cosign"
)

// The client is tested here because it needs a real log, which anchor/ may not import.
func TestClientBelievesNoFalseAnswer(t *testing.T) {
	r := startRig(t)
	in, other := r.newInstall(), r.newInstall()
	for range 3 {
		in.anchor(1)
	}
	othersReceipt := other.anchor(1).Receipt
	r.settled()
	ctx := t.Context()
	page := "/v1/installs/" + in.id().String() + "/statements"
	get := func(path string) []byte { return r.request("GET", path, nil).body }
	editPage := func(edit func(*statementsPage)) []byte {
		var p statementsPage
		check(t, json.Unmarshal(get(page), &p))
		edit(&p)
		return must(json.Marshal(p))
	}
	own := r.receipts[2]
	unwitnessed, moved := *own, *own
	unwitnessed.Checkpoint = must(cosign.WithoutCosignatures(own.Checkpoint, r.policy.Logs[0]))
	moved.Index--

	submit := func() error { _, err := r.client.Submit(ctx, in.prev); return err }
	lookup := func() error { _, _, err := r.client.Lookup(ctx, in.id()); return err }
	receipt := func() error { _, err := r.client.Receipt(ctx, own.Index, 0); return err }
	statements := func() error { _, _, err := r.client.Statements(ctx, in.id(), client.Query{Limit: 3}); return err }
	checkpoint := func() error { _, err := r.client.Checkpoint(ctx); return err }
	cases := map[string]struct {
		call   func() error
		answer []byte
	}{
		"another's receipt":         {submit, othersReceipt.Bytes()},
		"a receipt with no quorum":  {submit, unwitnessed.Bytes()},
		"a false inclusion proof":   {submit, moved.Bytes()},
		"an answer past the limit":  {submit, make([]byte, 1<<20)},
		"a captive portal":          {submit, []byte("<html>\n")},
		"another install's lookup":  {lookup, get("/v1/installs/" + other.id().String())},
		"another index":             {receipt, othersReceipt.Bytes()},
		"another install's page":    {statements, get("/v1/installs/" + other.id().String() + "/statements")},
		"a page with a gap":         {statements, editPage(func(p *statementsPage) { p.Statements = slices.Delete(p.Statements, 1, 2) })},
		"a page out of order":       {statements, editPage(func(p *statementsPage) { slices.Reverse(p.Statements) })},
		"pages without end":         {statements, editPage(func(p *statementsPage) { p.Statements, p.More = nil, true })},
		"a checkpoint with changes": {checkpoint, bytes.Replace(get("/checkpoint"), []byte("test\n"), []byte("test\n1"), 1)},
	}
	for name, c := range cases {
		r.front.set(r.log)
		check(t, c.call())
		r.front.set(answering(200, string(c.answer)))
		if err := c.call(); !errors.Is(err, client.ErrUntrusted) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestClientReadsRefusals(t *testing.T) {
	r := newRig(t)
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it followed a redirect") }))
	defer elsewhere.Close()
	for _, c := range []struct {
		status           int
		body, retryAfter string
		want             client.Problem
	}{
		{429, `{"reason":"rate-limited","status":200}`, "7", client.Problem{Status: 429, Reason: "rate-limited", RetryAfter: 7 * time.Second}},
		{503, "<html>", "4000000000", client.Problem{Status: 503, RetryAfter: time.Hour}},
		{503, "", "Fri, 31 Dec 2999 23:59:59 GMT", client.Problem{Status: 503, RetryAfter: time.Hour}},
		{307, "", "-1", client.Problem{Status: 307}},
	} {
		r.front.set(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", c.retryAfter)
			w.Header().Set("Location", elsewhere.URL)
			w.WriteHeader(c.status)
			io.WriteString(w, c.body)
		}))
		_, err := r.client.Checkpoint(t.Context())
		if got, ok := errors.AsType[*client.Problem](err); !ok || *got != c.want || !errors.Is(err, client.ErrUnreachable) {
			t.Errorf("got %v, want %+v", err, c.want)
		}
	}
}
