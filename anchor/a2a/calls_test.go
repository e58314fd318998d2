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
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/callwire"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// recorderWith returns a recorder that is closed with the test, which fails if it reports an error.
func recorderWith(t *testing.T, home string, p testParty, opts RecorderOptions) *Recorder {
	if opts.OnError == nil {
		opts.OnError = func(_ *Record, err error) { t.Errorf("not recorded: %v", err) }
	}
	rec := must(NewRecorder(home, p.key, opts))
	t.Cleanup(func() { _ = rec.Close() })
	return rec
}

// inChain returns a home's call records, and the details of its other records with one event.
func inChain(home, event string) (records []*Record, details []json.RawMessage) {
	chain, _ := os.ReadFile(filepath.Join(home, oatr.ChainFile))
	for line := range bytes.Lines(chain) {
		var outer struct {
			Event  string
			Detail json.RawMessage
		}
		must(0, json.Unmarshal(line, &outer))
		switch outer.Event {
		case Event:
			records = append(records, must(ParseLine(line)))
		case event:
			details = append(details, outer.Detail)
		}
	}
	return records, details
}

func recordsIn(home string) []*Record {
	records, _ := inChain(home, "")
	return records
}

func onlyRecord(t *testing.T, rec *Recorder) (*Record, *callwire.Details) {
	t.Helper()
	must(0, rec.drain())
	records := recordsIn(rec.home)
	if len(records) != 1 {
		t.Fatalf("%d records", len(records))
	}
	return records[0], seenOfCall(records[0])
}

func pairedAs(t *testing.T, recorders ...*Recorder) string {
	var entries []Entry
	for _, rec := range recorders {
		entries = append(entries, recorded(t, rec)...)
	}
	var reasons []string
	for f := range Pair(slices.Values([][]Entry{entries}), nil, Rules{Skew: time.Minute}) {
		reasons = append(reasons, string(f.Reason))
	}
	return strings.Join(reasons, " ")
}

func answering(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }
}

// directlyTo is a transport that serves each request with a handler.
func directlyTo(handler http.Handler) http.RoundTripper {
	return transportFunc(func(req *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, req)
		return w.Result(), nil
	})
}

func postTo(ctx context.Context, transport http.RoundTripper, to, body string) (int, error) {
	resp, err := transport.RoundTrip(must(http.NewRequestWithContext(ctx, http.MethodPost, to, strings.NewReader(body))))
	if err != nil {
		return 0, err
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode, errors.Join(err, resp.Body.Close())
}

const (
	bobURL     = "http://bob.invalid/agents/bob/tasks/t1:cancel?v=1"
	failedTask = `{"jsonrpc":"2.0","result":{"task":{"id":"t1","contextId":"c1","status":{"state":"TASK_STATE_FAILED"}}}}`
)

// signedHeaders returns the headers of a call from alice to bob at bobURL, with the body "pay".
func signedHeaders(t *testing.T) (header http.Header) {
	keep := http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) { header = req.Header })
	caller := recorderWith(t, t.TempDir(), alice, RecorderOptions{})
	must(postTo(t.Context(), caller.Transport(Party{DID: bob.did}, testTerms, directlyTo(keep)), bobURL, "pay"))
	return header
}

func requestWith(header http.Header) *http.Request {
	req := must(http.NewRequest(http.MethodPost, bobURL, strings.NewReader("pay")))
	req.Header = header.Clone()
	return req
}

func statusFrom(handler http.Handler, req *http.Request) int {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, req)
	return w.Code
}

func TestEachSideKeepsTheOthersProof(t *testing.T) {
	t.Parallel()
	caller, callee := recorderWith(t, t.TempDir(), alice, RecorderOptions{}), recorderWith(t, t.TempDir(), bob, RecorderOptions{})
	state := statedir.Of(callee.home, "")
	must(0, os.Mkdir(state.Path, 0o700))
	must(0, state.CreateKey(statedir.Key{PrivateKey: carol.key}))
	amending := testTerms
	amending.Amend = func(r *Record, _, _ []byte) { r.Status, r.InputHash = StatusRejected, hashOf("a decoy") }
	strict := HTTPOptions{RequireProof: true}
	handler := http.StripPrefix("/agents/bob", callee.HandlerWith(amending, strict, answering(failedTask)))
	must(postTo(t.Context(), caller.TransportWith(Party{DID: bob.did}, amending, strict, directlyTo(handler)), bobURL, "pay"))

	sent, sentDetails := onlyRecord(t, caller)
	taken, takenDetails := onlyRecord(t, callee)
	if CheckProof(sent, nil) != ProofVerified || CheckProof(taken, nil) != ProofVerified || pairedAs(t, caller, callee) != "matched" {
		t.Fatalf("%s\n%s", sent.Bytes(), taken.Bytes())
	}
	proof := must(callwire.Parse(sentDetails.Proof))
	if proof.Status != "rejected" || proof.OutputHash != taken.OutputHash || proof.Install != anchor.IDOf(carol.key) {
		t.Errorf("the callee signed %+v", proof.Claims)
	}
	want := callwire.Request{Method: "POST", Path: "/agents/bob/tasks/t1:cancel", QueryHash: hashBytes([]byte("v=1"))}
	if takenDetails.Request != want || takenDetails.ServedPath != "/tasks/t1:cancel" || takenDetails.TaskID != "t1" {
		t.Errorf("the callee saw %+v", takenDetails)
	}
}

func TestARequestThatIsNotAsSignedIsRefused(t *testing.T) {
	t.Parallel()
	header := signedHeaders(t)
	resign := func(kind callwire.Kind, signer testParty, keyID string, change func(*callwire.Claims)) func(*http.Request) {
		claims := must(callwire.Parse(header.Get(callwire.Header))).Claims
		change(&claims)
		return func(req *http.Request) {
			req.Header.Set(callwire.Header, must(callwire.Sign(kind, claims, signer.key, keyID)))
		}
	}
	same := func(*callwire.Claims) {}
	callee := recorderWith(t, t.TempDir(), bob, RecorderOptions{})
	var served atomic.Int32
	count := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served.Add(1) })
	handler := callee.Handler(testTerms, nil, count)
	for name, change := range map[string]func(*http.Request){
		"body":       func(req *http.Request) { req.Body = io.NopCloser(strings.NewReader("pay more")) },
		"method":     func(req *http.Request) { req.Method = http.MethodDelete },
		"task":       func(req *http.Request) { req.URL.Path = "/agents/bob/tasks/t2:cancel" },
		"query":      func(req *http.Request) { req.URL.RawQuery = "v=2" },
		"caller":     func(req *http.Request) { req.Header.Set(callwire.HeaderCaller, carol.did) },
		"session":    func(req *http.Request) { req.Header.Set(callwire.HeaderSession, "s") },
		"garbage":    func(req *http.Request) { req.Header.Set(callwire.Header, "a.b.c") },
		"two proofs": func(req *http.Request) { req.Header.Add(callwire.Header, header.Get(callwire.Header)) },
		"key":        resign(callwire.Sent, carol, alice.did, same),
		"kind":       resign(callwire.Taken, bob, bob.did, same),
		"callee":     resign(callwire.Sent, alice, alice.did, func(c *callwire.Claims) { c.CalleeDID = carol.did }),
		"old":        resign(callwire.Sent, alice, alice.did, func(c *callwire.Claims) { c.Time = c.Time.Add(-proofWindow) }),
		"early":      resign(callwire.Sent, alice, alice.did, func(c *callwire.Claims) { c.Time = c.Time.Add(time.Hour) }),
	} {
		req := requestWith(header)
		change(req)
		if got := statusFrom(handler, req); got != http.StatusUnauthorized && got != http.StatusBadRequest {
			t.Errorf("%s: HTTP %d", name, got)
		}
	}
	stripped := requestWith(header)
	stripped.Header.Del(callwire.Header)
	if got := statusFrom(callee.HandlerWith(testTerms, HTTPOptions{RequireProof: true, OneSided: true}, count), stripped); got != 401 {
		t.Errorf("without a proof: HTTP %d", got)
	}
	if files := must(os.ReadDir(callee.home)); served.Load() != 0 || len(files) != 0 {
		t.Fatalf("%d were served, and the home has %v", served.Load(), files)
	}

	got := []int{statusFrom(handler, requestWith(header)), statusFrom(handler, requestWith(header)), statusFrom(handler, stripped)}
	restarted := recorderWith(t, callee.home, bob, RecorderOptions{})
	got = append(got, statusFrom(restarted.Handler(testTerms, nil, count), requestWith(header)))
	if !slices.Equal(got, []int{200, 409, 409, 409}) || served.Load() != 1 || len(recordsIn(callee.home)) != 1 {
		t.Errorf("a call and its replays: %v", got)
	}
}

func TestPeersWithoutProofs(t *testing.T) {
	t.Parallel()
	newPair := func() (caller, callee *Recorder) {
		return recorderWith(t, t.TempDir(), alice, RecorderOptions{}), recorderWith(t, t.TempDir(), bob, RecorderOptions{})
	}
	oneSided := HTTPOptions{OneSided: true}

	// A caller that has only the headers, behind a gateway that passes on the proof of another call.
	caller, callee := newPair()
	handler := callee.HandlerWith(testTerms, oneSided, answering("ok"))
	plain := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		req.Header.Set(callwire.Header, signedHeaders(t).Get(callwire.Header))
		handler.ServeHTTP(w, req)
	})
	must(postTo(t.Context(), caller.Transport(Party{DID: bob.did}, testTerms, directlyTo(plain)), bobURL, "pay"))
	if _, details := onlyRecord(t, callee); details.Proof != "" || details.OneSided || pairedAs(t, caller, callee) != "matched" {
		t.Errorf("headers alone: %+v", details)
	}

	caller, callee = newPair()
	handler = callee.HandlerWith(testTerms, oneSided, answering("ok"))
	ctx := WithParent(WithSession(t.Context(), "s"), "p")
	must(postTo(ctx, caller.Transport(Party{DID: callwire.Anonymous}, testTerms, directlyTo(handler)), bobURL, "pay"))
	sent, sentDetails := onlyRecord(t, caller)
	taken, takenDetails := onlyRecord(t, callee)
	if !sentDetails.OneSided || sent.ParentCallID != "p" || sent.SessionID != "s" {
		t.Errorf("to a stranger: %s", sent.Bytes())
	}
	if !takenDetails.OneSided || taken.CallerDID != callwire.Anonymous || taken.CallID == sent.CallID || taken.SessionID != "" {
		t.Errorf("from a stranger: %s", taken.Bytes())
	}

	for _, opts := range []HTTPOptions{{}, oneSided, {RequireProof: true}} {
		caller, _ = newPair()
		_, err := postTo(t.Context(), caller.TransportWith(Party{DID: bob.did}, testTerms, opts, directlyTo(answering("ok"))), bobURL, "")
		r, details := onlyRecord(t, caller)
		if (err != nil) != opts.RequireProof || details.OneSided != opts.OneSided || r.Status != StatusSuccess {
			t.Errorf("%+v: %v, %s", opts, err, r.Bytes())
		}
	}
}

func TestACallerCannotTurnTheCalleesProofAgainstIt(t *testing.T) {
	t.Parallel()
	caller, callee := recorderWith(t, t.TempDir(), alice, RecorderOptions{}), recorderWith(t, t.TempDir(), bob, RecorderOptions{})
	handler := callee.Handler(testTerms, nil, answering("ok"))
	// The id comes first without a proof and with another body, so that the callee has two records of it.
	twice := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		first := requestWith(req.Header)
		first.Header.Del(callwire.Header)
		statusFrom(handler, first)
		handler.ServeHTTP(w, req)
	})
	must(postTo(t.Context(), caller.Transport(Party{DID: bob.did}, testTerms, directlyTo(twice)), bobURL, "pay more"))
	if got := pairedAs(t, caller, callee); len(recordsIn(callee.home)) != 2 || strings.Contains(got, "equivocation") {
		t.Error(got)
	}
}

func TestLongAndOddRequestsAreProven(t *testing.T) {
	t.Parallel()
	for path, body := range map[string]string{
		"":                               "",
		"/" + strings.Repeat("é&", 4000): `{"message":{"taskId":"a\nb","contextId":"` + strings.Repeat("c", 70000) + `"}}`,
	} {
		caller, callee := recorderWith(t, t.TempDir(), alice, RecorderOptions{}), recorderWith(t, t.TempDir(), bob, RecorderOptions{})
		strict := HTTPOptions{RequireProof: true}
		server := httptest.NewServer(callee.HandlerWith(testTerms, strict, answering("ok")))
		code := must(postTo(t.Context(), caller.TransportWith(Party{DID: bob.did}, testTerms, strict, nil), server.URL+path, body))
		server.Close()
		_, details := onlyRecord(t, callee)
		if code != http.StatusOK || details.TaskID+details.ContextID != "" || pairedAs(t, caller, callee) != "matched" {
			t.Errorf("HTTP %d, %+v", code, details)
		}
	}
}

func TestAFalseProofOfTheCalleeIsNotKept(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*callwire.Claims) testParty{
		"key":   func(*callwire.Claims) testParty { return carol },
		"input": func(c *callwire.Claims) testParty { c.InputHash = hashOf("other"); return bob },
		"path":  func(c *callwire.Claims) testParty { c.Path = "/"; return bob },
		"call":  func(c *callwire.Claims) testParty { c.CallID = "other"; return bob },
	} {
		caller := recorderWith(t, t.TempDir(), alice, RecorderOptions{})
		lying := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			claims := must(callwire.Parse(req.Header.Get(callwire.Header))).Claims
			signer := change(&claims)
			w.Header().Set(callwire.Header, must(callwire.Sign(callwire.Taken, claims, signer.key, bob.did)))
		})
		must(postTo(t.Context(), caller.Transport(Party{DID: bob.did}, testTerms, directlyTo(lying)), bobURL, ""))
		if _, details := onlyRecord(t, caller); details.Proof != "" {
			t.Errorf("another %s: the proof was kept", name)
		}
	}
}

func TestARecorderForEachCaller(t *testing.T) {
	t.Parallel()
	front, ofAlice := recorderWith(t, t.TempDir(), bob, RecorderOptions{}), recorderWith(t, t.TempDir(), bob, RecorderOptions{})
	handler := front.HandlerWith(testTerms, HTTPOptions{RecorderFor: func(caller Party, proven bool) (*Recorder, error) {
		if caller.DID != alice.did || !proven {
			t.Errorf("asked for %v, %v", caller, proven)
		}
		return ofAlice, nil
	}}, answering("ok"))
	header := signedHeaders(t)
	got := []int{statusFrom(handler, requestWith(header)), statusFrom(handler, requestWith(header))}
	if !slices.Equal(got, []int{200, 409}) || len(recordsIn(ofAlice.home)) != 1 || len(recordsIn(front.home)) != 0 {
		t.Errorf("got %v", got)
	}
	if got := statusFrom(front.Handler(testTerms, nil, answering("ok")), requestWith(header)); got != 409 {
		t.Errorf("a replay to the handler's own recorder got %d", got)
	}
}

// throughProxies serves an agent behind a callee's reverse proxy, and returns the URL of a caller's one before that.
// stop returns once both have recorded every call.
func throughProxies(t *testing.T, agent http.HandlerFunc) (caller, callee *Recorder, entrance string, stop func()) {
	caller = recorderWith(t, t.TempDir(), alice, RecorderOptions{WriteBehind: true})
	callee = recorderWith(t, t.TempDir(), bob, RecorderOptions{WriteBehind: true})
	proxyTo := func(server *httptest.Server) *httputil.ReverseProxy {
		return httputil.NewSingleHostReverseProxy(must(url.Parse(server.URL)))
	}
	last := httptest.NewServer(agent)
	middle := httptest.NewServer(callee.Handler(testTerms, nil, proxyTo(last)))
	outgoing := proxyTo(middle)
	outgoing.Transport = caller.Transport(Party{DID: bob.did}, testTerms, nil)
	first := httptest.NewServer(outgoing)
	return caller, callee, first.URL, func() {
		first.Close()
		middle.Close()
		last.Close()
		must(0, errors.Join(caller.Close(), callee.Close()))
	}
}

func TestStreamsPassAtOnceAndKeepWhatTheyDelivered(t *testing.T) {
	const (
		paid   = "data: paid\n\n"
		failed = "data: " + failedTask + "\n\n"
		done   = `data: {"jsonrpc":"2.0","result":{"message":{}}}` + "\n\n"
	)
	for name, c := range map[string]struct {
		mediaType, sent string
		breaks          bool
		want            Status
	}{
		"the caller stops at the final event": {"text/event-stream", paid + done, false, StatusSuccess},
		"the task fails":                      {"text/event-stream", paid + failed, false, StatusError},
		"the caller leaves":                   {"text/event-stream", paid, false, StatusTimeout},
		"the agent breaks":                    {"text/event-stream", paid, true, StatusError},
		"lines of JSON":                       {"application/x-ndjson", "{}\n{}\n", false, StatusTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			arrived := make(chan struct{})
			caller, callee, entrance, stop := throughProxies(t, func(w http.ResponseWriter, req *http.Request) {
				w.Header().Set("Content-Type", c.mediaType)
				fmt.Fprint(w, c.sent)
				w.(http.Flusher).Flush()
				<-arrived
				if c.breaks {
					panic(http.ErrAbortHandler)
				}
				<-req.Context().Done()
			})
			resp, err := http.Post(entrance, "", nil)
			must(0, err)
			must(io.ReadFull(resp.Body, make([]byte, len(c.sent))))
			close(arrived)
			if c.breaks {
				_, _ = io.Copy(io.Discard, resp.Body)
			}
			must(0, resp.Body.Close())
			stop()
			for _, rec := range []*Recorder{caller, callee} {
				r, details := onlyRecord(t, rec)
				output, _ := HomePayloads(rec.home).Get(r.OutputHash)
				if r.Status != c.want || !details.Cut || string(output) != c.sent || CheckProof(r, nil) != ProofVerified {
					t.Errorf("output %q of %s", output, r.Bytes())
				}
			}
			if got := pairedAs(t, caller, callee); got != "matched" {
				t.Error(got)
			}
		})
	}
}

func TestJSONInChunksHasItsOutcomeInTheProof(t *testing.T) {
	t.Parallel()
	caller, callee, entrance, stop := throughProxies(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Trailer", "Cost")
		fmt.Fprint(w, failedTask[:9])
		w.(http.Flusher).Flush()
		fmt.Fprint(w, failedTask[9:])
		w.Header().Set("Cost", "3")
	})
	resp, err := http.Post(entrance, "", nil)
	must(0, err)
	body := must(io.ReadAll(resp.Body))
	must(0, resp.Body.Close())
	stop()
	if string(body) != failedTask || resp.Trailer.Get("Cost") != "3" || resp.Header.Get("Cost") != "" {
		t.Errorf("got %s with %v and %v", body, resp.Header, resp.Trailer)
	}
	r, details := onlyRecord(t, caller)
	proof := must(callwire.Parse(details.Proof))
	if proof.Status != "error" || proof.OutputHash != r.OutputHash || details.PlainStatus != "success" || details.ContextID != "c1" {
		t.Errorf("%+v in %s", proof.Claims, r.Bytes())
	}
	if got := pairedAs(t, caller, callee); got != "matched" {
		t.Error(got)
	}
}

func TestDocumentsGoIntoBothChains(t *testing.T) {
	t.Parallel()
	const buyer, seller = "did:web:buyer.example", "did:web:seller.example"
	documents := map[string]*Document{
		buyer:  must(ParseDocument([]byte(webDocument(buyer, "k", alice)))),
		seller: must(ParseDocument([]byte(webDocument(seller, "k", bob)))),
	}
	resolve := func(_ context.Context, did string) (*Document, error) { return documents[did], nil }
	for keyID, p := range map[string]testParty{buyer + "#k": bob, buyer + "#other": alice} {
		if _, err := NewRecorder(t.TempDir(), p.key, RecorderOptions{KeyID: keyID, Resolve: resolve}); err == nil {
			t.Errorf("%s: a key that the document does not list was taken", keyID)
		}
	}
	callerHome, calleeHome := t.TempDir(), t.TempDir()
	var transport http.RoundTripper
	for range 2 {
		caller := recorderWith(t, callerHome, alice, RecorderOptions{KeyID: buyer + "#k", Resolve: resolve})
		callee := recorderWith(t, calleeHome, bob, RecorderOptions{KeyID: seller + "#k", Resolve: resolve})
		handler := callee.HandlerWith(testTerms, HTTPOptions{RequireProof: true}, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			for _, home := range []string{callerHome, calleeHome} {
				if _, anchored := inChain(home, callwire.DocumentEvent); len(anchored) == 0 {
					t.Error("a proof came before its document")
				}
			}
		}))
		transport = caller.TransportWith(Party{DID: seller}, testTerms, HTTPOptions{RequireProof: true}, directlyTo(handler))
		must(postTo(t.Context(), transport, bobURL, ""))
	}
	for home, want := range map[string][]string{callerHome: {buyer, seller}, calleeHome: {seller, buyer}} {
		records, anchored := inChain(home, callwire.DocumentEvent)
		var got []string
		for _, detail := range anchored {
			var doc callwire.Document
			must(0, json.Unmarshal(detail, &doc))
			got = append(got, must(ParseDocument(doc.Source)).DID)
		}
		proof := must(callwire.Parse(seenOfCall(records[1]).Proof))
		if !slices.Equal(got, want) || proof.Document != hashBytes(documents[want[1]].Source) {
			t.Errorf("documents of %v, want %v; the proof names %s", got, want, proof.Document)
		}
	}

	// A callee that looks up no documents serves such a caller all the same, and keeps no proof.
	caller := recorderWith(t, t.TempDir(), alice, RecorderOptions{KeyID: buyer + "#k"})
	callee := recorderWith(t, t.TempDir(), bob, RecorderOptions{})
	transport = caller.Transport(Party{DID: bob.did}, testTerms, directlyTo(callee.Handler(testTerms, nil, answering("ok"))))
	must(postTo(t.Context(), transport, bobURL, ""))
	if _, details := onlyRecord(t, callee); details.Proof != "" {
		t.Error("a proof that was not verified is kept")
	}
}
