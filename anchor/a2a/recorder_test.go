package a2a

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

func newRecorder(t *testing.T, home string, p testParty) *Recorder {
	return must(NewRecorder(home, p.key, RecorderOptions{OnError: func(_ *Record, err error) { t.Errorf("not recorded: %v", err) }}))
}

func recorded(t *testing.T, rec *Recorder) (entries []Entry) {
	t.Helper()
	chain, _ := os.ReadFile(filepath.Join(rec.home, oatr.ChainFile))
	for line := range bytes.Lines(chain) {
		if r := must(ParseLine(line)); r != nil {
			entries = append(entries, Entry{Record: must(r, r.Verify(nil)), Party: rec.DID(), Line: uint64(len(entries) + 1)})
		}
	}
	return entries
}

func TestNumbersRiseByOnePerRole(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	add := func(rec *Recorder, role Role) uint64 {
		r := draft(role)
		r.CallerDID, r.CalleeDID = alice.did, alice.did
		return must(r, rec.Append(t.Context(), role, r)).Sequence()
	}
	var wg sync.WaitGroup
	for range 2 {
		rec := newRecorder(t, home, alice)
		for _, role := range []Role{Caller, Callee} {
			wg.Go(func() {
				for range saveEvery/4 + 1 {
					add(rec, role)
				}
			})
		}
	}
	wg.Wait()
	rec := newRecorder(t, home, alice)
	last := map[Role]uint64{}
	for _, e := range recorded(t, rec) {
		if last[e.Record.Role()]++; e.Record.Sequence() != last[e.Record.Role()] {
			t.Fatalf("record %d has the number %d", e.Line, e.Record.Sequence())
		}
	}
	if rec.numbers.At.Records == 0 {
		t.Error("a restart has to read the whole chain")
	}
	if err := rec.Append(t.Context(), Caller, &Record{}); err == nil {
		t.Error("an empty record was taken")
	}
	if got := add(rec, Caller); got != last[Caller]+1 {
		t.Errorf("after a restart and a refusal: %d, want %d", got, last[Caller]+1)
	}
	// The saved numbers are those of a chain that is gone.
	for _, name := range []string{oatr.ChainFile, oatr.SealFile, oatr.KeyFile} {
		must(0, os.Remove(filepath.Join(home, name)))
	}
	if got := add(newRecorder(t, home, alice), Callee); got != 1 {
		t.Errorf("in a new chain: %d", got)
	}
}

var testTerms = Terms{Capability: "pay", CapabilityVersion: "1", Pact: []byte("the pact"), PactVersion: "1"}

func TestHTTPCalls(t *testing.T) {
	reply := func(code int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code); fmt.Fprint(w, body) }
	}
	waitForHangUp := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	for name, c := range map[string]struct {
		serve   http.HandlerFunc
		method  string
		hangUp  bool
		want    string // the caller's status and code, the callee's, and the findings
		payload string
	}{
		"success":  {serve: reply(200, `{"ok": true}`), want: "success/ success/ matched", payload: `{"ok":true}`},
		"empty":    {serve: reply(204, "dropped"), want: "success/ success/ matched"},
		"head":     {serve: reply(200, "dropped"), method: "HEAD", want: "success/ success/ matched"},
		"huge":     {serve: reply(200, strings.Repeat("x", MaxPayloadSize+2)), want: "success/ success/ matched"},
		"rejected": {serve: reply(403, "no"), want: "rejected/forbidden rejected/forbidden matched", payload: "no"},
		"error":    {serve: reply(500, "oops"), want: "error/internal error/internal matched", payload: "oops"},
		"json-rpc": {serve: reply(200, `{"jsonrpc":"2.0","error":{"code":-1}}`), want: "error/other error/other matched"},
		"panic":    {serve: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, want: "error/unreachable error/internal matched"},
		"timeout":  {serve: waitForHangUp, hangUp: true, want: "timeout/canceled timeout/canceled matched"},
		"done after the caller left": {
			serve: func(w http.ResponseWriter, r *http.Request) { waitForHangUp(w, r); fmt.Fprint(w, "paid") }, hangUp: true,
			want: "timeout/canceled success/ unverified",
		},
		"stream": {serve: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, "data: 1\n\n")
			w.(http.Flusher).Flush()
			fmt.Fprint(w, "data: 2\n\n")
		}, want: "success/ success/ matched", payload: "data: 1\n\ndata: 2\n\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			caller, callee := newRecorder(t, t.TempDir(), alice), newRecorder(t, t.TempDir(), bob)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			server := httptest.NewServer(callee.Handler(testTerms, nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if body := must(io.ReadAll(r.Body)); string(body) != `{"b": 2, "a": 1}` {
					t.Errorf("the handler got %s", body)
				}
				if c.hangUp {
					cancel()
				}
				c.serve(w, r)
			})))
			client := &http.Client{Transport: caller.Transport(Party{DID: bob.did}, testTerms, nil)}
			if resp, err := client.Do(must(http.NewRequestWithContext(ctx, c.method, server.URL, strings.NewReader(`{"b": 2, "a": 1}`)))); err == nil {
				must(io.Copy(io.Discard, resp.Body))
				must(0, resp.Body.Close())
			}
			server.Close()
			entries := append(recorded(t, caller), recorded(t, callee)...)
			var got []string
			for _, e := range entries {
				got = append(got, fmt.Sprint(e.Record.Status, "/", e.Record.ErrorCode))
			}
			for f := range Pair(slices.Values([][]Entry{entries}), nil, Rules{Skew: time.Minute}) {
				got = append(got, string(f.Reason))
			}
			if strings.Join(got, " ") != c.want {
				t.Fatalf("got %v, want %s", got, c.want)
			}
			for i, rec := range []*Recorder{caller, callee} {
				kept := HomePayloads(rec.home)
				if got := must(kept.Get(entries[i].Record.InputHash)); string(got) != `{"a":1,"b":2}` {
					t.Errorf("input: %s", got)
				}
				if got, _ := kept.Get(entries[i].Record.OutputHash); c.payload != "" && string(got) != c.payload {
					t.Errorf("output: %s", got)
				}
			}
		})
	}
}

func TestCallsThatNeverArrive(t *testing.T) {
	rec := newRecorder(t, t.TempDir(), alice)
	silent := transportFunc(func(r *http.Request) (*http.Response, error) {
		<-r.Context().Done()
		return nil, errors.New("https://secret")
	})
	client := &http.Client{Timeout: time.Millisecond, Transport: rec.Transport(Party{DID: bob.did}, testTerms, silent)}
	if _, err := client.Get("http://bob.invalid"); err == nil { //nolint:bodyclose // there is none
		t.Fatal("no error")
	}
	client.Transport = rec.Transport(Party{DID: bob.did}, Terms{}, silent)
	if _, err := client.Get("http://bob.invalid"); err == nil || !strings.Contains(err.Error(), "Terms.Capability") { //nolint:bodyclose // there is none
		t.Errorf("a call that cannot be recorded: %v", err)
	}
	if got := recorded(t, rec); len(got) != 1 || got[0].Record.ErrorCode != "deadline-exceeded" || bytes.Contains(got[0].Record.Bytes(), []byte("secret")) {
		t.Errorf("got %s", must(json.Marshal(got)))
	}
}

func TestParentsSessionsAndStrangers(t *testing.T) {
	a, b, c := newRecorder(t, t.TempDir(), alice), newRecorder(t, t.TempDir(), bob), newRecorder(t, t.TempDir(), carol)
	post := func(ctx context.Context, transport http.RoundTripper, url string) int {
		resp, err := (&http.Client{Transport: transport}).Do(must(http.NewRequestWithContext(ctx, http.MethodPost, url, nil)))
		must(0, err)
		defer resp.Body.Close()
		return resp.StatusCode
	}
	last := httptest.NewServer(c.Handler(testTerms, nil, http.NotFoundHandler()))
	onlyAlice := func(_ *http.Request, p Party) error {
		if p.DID != alice.did {
			return errors.New("a stranger")
		}
		return nil
	}
	middle := httptest.NewServer(b.Handler(testTerms, onlyAlice, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		post(r.Context(), b.Transport(Party{DID: carol.did}, testTerms, nil), last.URL)
	})))
	stranger := newRecorder(t, t.TempDir(), carol).Transport(Party{DID: bob.did}, testTerms, nil)
	got := []int{post(t.Context(), nil, middle.URL), post(t.Context(), stranger, middle.URL), post(WithSession(t.Context(), "s"), a.Transport(Party{DID: bob.did}, testTerms, nil), middle.URL)}
	middle.Close()
	last.Close()
	if !slices.Equal(got, []int{400, 401, 200}) || len(recorded(t, b)) != 2 {
		t.Fatalf("got %v, and %d records", got, len(recorded(t, b)))
	}
	if root, leaf := recorded(t, a)[0].Record, recorded(t, c)[0].Record; leaf.ParentCallID != root.CallID || leaf.SessionID != "s" || root.ParentCallID != "" {
		t.Errorf("root %s, leaf %s", root.Bytes(), leaf.Bytes())
	}
}

func TestABadAmendmentDoesNotLoseTheCall(t *testing.T) {
	var reported error
	rec := must(NewRecorder(t.TempDir(), alice.key, RecorderOptions{OnError: func(_ *Record, err error) { reported = err }}))
	terms := testTerms
	terms.Amend = func(r *Record, _, output []byte) { r.Extensions = map[string]json.RawMessage{"s": output} }
	resp, err := rec.Transport(Party{DID: bob.did}, terms, transportFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("9007199254740993"))}, nil
	})).RoundTrip(must(http.NewRequest(http.MethodGet, "http://bob.invalid", nil)))
	must(0, err)
	defer resp.Body.Close()
	if got := recorded(t, rec); reported == nil || len(got) != 1 || got[0].Record.Extensions["s"] != nil {
		t.Errorf("%v, %v", reported, got)
	}
}
