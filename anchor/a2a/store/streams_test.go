package store

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/client"
)

// The two wrappers and the store have to read a stream alike, wherever it stops.
func TestRealStreamsMatchWhereverTheyStop(t *testing.T) {
	t.Parallel()
	const paid = `data: {"jsonrpc":"2.0","id":1,"result":{"statusUpdate":{"taskId":"t","status":{"state":"TASK_STATE_WORKING"}}}}` + "\n\n"
	const done = `data: {"jsonrpc":"2.0","id":1,"result":{"statusUpdate":{"taskId":"t","status":{"state":"TASK_STATE_COMPLETED"}}}}` + "\n\n"
	a, b := newParty(t), newParty(t)
	terms := a2a.Terms{Capability: "pay", CapabilityVersion: "1", PactVersion: "1"}
	callee := must(a2a.NewRecorder(b.home, b.key, a2a.RecorderOptions{}))
	server := httptest.NewServer(callee.Handler(terms, nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, paid)
		if r.URL.Path == "/lingers" {
			_, _ = io.WriteString(w, done)
		}
		_ = http.NewResponseController(w).Flush()
		if r.URL.Path == "/breaks" {
			panic(http.ErrAbortHandler)
		}
		<-r.Context().Done()
		_, _ = io.WriteString(w, ": nobody reads this\n\n")
	})))
	defer server.Close()
	caller := must(a2a.NewRecorder(a.home, a.key, a2a.RecorderOptions{}))
	web := &http.Client{Transport: caller.Transport(a2a.Party{DID: b.did}, terms, nil)}
	for path, read := range map[string]string{"/lingers": paid + done, "/breaks": paid, "/stalls": paid} {
		resp, err := web.Post(server.URL+path, "application/json", strings.NewReader("{}"))
		must(0, err)
		must(io.ReadFull(resp.Body, make([]byte, len(read))))
		_ = resp.Body.Close()
	}
	server.Close() // waits for the callee's records

	s := newStore(t, a, b)
	for _, p := range []*party{a, b} {
		must(p.in.Submit(ctx, client.Options{}))
		awaitEpoch(p)
		must(s.Import(ctx, p.home, p.in.ID(), ImportOptions{}))
	}
	expect(t, "without payloads", must(s.Check(ctx, CheckOptions{})).Counts[a2a.Matched], 2)
	must(s.PushPayloads(ctx, b.did, a2a.HomePayloads(b.home)))
	checked := must(s.Check(ctx, CheckOptions{}))
	expect(t, "findings", describe(checked.Verdict), "")
	expect(t, "with them", checked.Counts[a2a.Matched], 3)
}
