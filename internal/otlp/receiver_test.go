package otlp

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/recorder"
)

func TestRefusals(t *testing.T) {
	const maxSize = 4 << 20
	r := newRig(t, Options{MaxSize: maxSize, Hosts: []string{"agent.test"}})
	good := spans(span("good"))
	isGzip := []string{"Content-Encoding", "gzip"}
	deepValue := ""
	for range maxDepth / 2 {
		deepValue = nest(deepValue, 5, 1)
	}
	largeResource := nest(strings.Repeat("x", 1<<20), 1, 1, 2, 1)
	for _, c := range []struct {
		status  int
		text    string
		e       encoding
		body    string
		headers []string
	}{
		{400, "not one whole JSON object", asJSON, good[:len(good)-1], nil},
		{400, "not one whole JSON object", asJSON, good + good, nil},
		{400, "not one whole JSON object", asJSON, `["hunter2"]`, nil},
		{400, "not one whole JSON object", asJSON, `{"x":` + strings.Repeat("[", 1<<20), nil},
		{400, `"traceId" near byte`, asJSON, spans(span("good"), `{"traceId":"hunter2"}`), nil},
		{400, `"spans" near byte`, asJSON, spans(`"hunter2"`), nil},
		{400, `"resourceSpans" near byte`, asJSON, `{"resourceSpans":{}}`, nil},
		{400, "nested more than", asJSON, spans(`{"attributes":[{"value":` + strings.Repeat(`{"arrayValue":{"values":[`, maxDepth)), nil},
		{400, "nested more than", asProtobuf, nest(deepValue, 1, 2, 2, 9, 2), nil},
		{400, "not OTLP in protobuf", asProtobuf, good, nil},
		{400, "not OTLP in protobuf", asProtobuf, nest("name", 1, 2, 2, 5)[:9], nil},
		{400, "is gzip, and is not", asJSON, good, isGzip},
		{400, "damaged or cut short", asJSON, gzipped(good)[:30], isGzip},
		{403, "Origin", asJSON, good, []string{"Origin", "https://page.example"}},
		{403, "page.example", asJSON, good, []string{"Host", "page.example"}},
		{413, "larger than 4.0 MiB", asJSON, good + strings.Repeat(" ", maxSize), nil},
		{413, "larger than 4.0 MiB", asJSON, good + strings.Repeat(" ", maxSize+1-len(good)), []string{"Transfer-Encoding", "chunked"}},
		{413, "inflates to more than", asProtobuf, strings.Repeat(gzipped(strings.Repeat("\x00", 1<<20)), 2000), isGzip},
		{413, "50000 spans", asProtobuf, nest(strings.Repeat(nest("", 2), 2_000_000), 1, 2), nil},
		{413, "50000 spans", asJSON, spans(strings.Repeat("{},", maxItems) + "{}"), nil},
		{413, "other parts", asProtobuf, nest(strings.Repeat(nest("", 11), maxParts), 1, 2, 2), nil},
		{413, "other parts", asProtobuf, nest(strings.Repeat(nest("", 3), maxParts), 1, 1, 3), nil},
		{413, "repeats its resource", asProtobuf, nest(largeResource+nest(strings.Repeat(nest("", 2), 17), 2), 1), nil},
		{415, "gzip", asProtobuf, "", []string{"Content-Encoding", "zstd"}},
		{415, "Content-Type", asJSON, good, []string{"Content-Type", "text/plain"}},
	} {
		got := r.post("/v1/traces", c.e, c.body, c.headers...)
		unmarshal := map[encoding]func([]byte, proto.Message) error{asJSON: protojson.Unmarshal, asProtobuf: proto.Unmarshal}[c.e]
		var message status.Status
		err := unmarshal([]byte(got.body), &message)
		if err != nil || got.header.Get("Content-Type") != string(c.e) || strings.Contains(got.body, "hunter2") {
			t.Errorf("%q: the answer is no Status in %s, or quotes the request: %v", c.text, c.e, got)
		}
		got.body = message.GetMessage()
		r.want(got, c.status, c.text)
	}
	r.want(r.post("/", asJSON, good), 404, "/v1/traces")
	r.want(r.post("/v1/metrics", asJSON, ""), 400, "JSON")
	r.want(r.post("/v1/traces", asProtobuf, ""), 200, "")
	r.want(r.post("/v1/logs", asJSON, "{}"), 200, "{}")
	if records := r.records(); len(records) != 0 {
		t.Errorf("%d records were written", len(records))
	}
	r.want(r.post("/v1/traces", asJSON, good+strings.Repeat(" ", maxSize-len(good)), "Host", "agent.test"), 200, "{}")
	r.wantLast(`"name":"good"`)
	r.await("every body's memory is given back", func() bool { return r.receiver.bodies.TryAcquire(heldPerBody * maxSize) })
}

func TestMetricsInJSON(t *testing.T) {
	r := newRig(t, Options{})
	body := `{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"sum":{"dataPoints":[{},{}]}},{"name":"a","histogram":{"dataPoints":[{}]}}]}]}]}`
	r.want(r.post("/v1/metrics", asJSON, body), 200, `"rejectedDataPoints":"3"`)
	if got := r.post("/v1/metrics", asJSON, "{}"); got.body != "{}" {
		t.Errorf("the answer to no metrics is %v", got)
	}
}

func TestManySenders(t *testing.T) {
	r := newRig(t, Options{})
	const senders, each = 8, 3
	var group sync.WaitGroup
	for sender := range senders {
		// Two senders' requests take more than one batch.
		padding := ""
		if sender < 2 {
			padding = strings.Repeat(".", batchSize/2)
		}
		var all []string
		for i := range each {
			all = append(all, span(fmt.Sprint(sender, "-", i), "padding", padding))
		}
		group.Go(func() {
			got := r.post("/v1/traces", asJSON, spans(all...))
			for got.status == http.StatusServiceUnavailable && strings.Contains(got.body, "other requests") {
				got = r.post("/v1/traces", asJSON, spans(all...))
			}
			r.want(got, 200, "{}")
		})
	}
	group.Wait()
	chain := strings.Join(r.records(), "")
	for sender := range senders {
		previous := -1
		for i := range each {
			name := fmt.Sprintf(`"name":"%d-%d"`, sender, i)
			if strings.Count(chain, name) != 1 || strings.Index(chain, name) < previous {
				t.Errorf("%s is missing, repeated or out of order", name)
			}
			previous = strings.Index(chain, name)
		}
	}
}

func TestSlowSendersHoldOnlyWhatTheySent(t *testing.T) {
	const maxSize = 64 << 10
	r := newRig(t, Options{MaxSize: maxSize})
	stall := func(sent int) net.Conn {
		conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
		r.ok(err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = fmt.Fprintf(conn, "POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%-*s",
			maxSize, sent, spans(span("cut off")))
		r.ok(err)
		return conn
	}
	var stalled []net.Conn
	for range 4 * heldPerBody {
		stalled = append(stalled, stall(100))
	}
	r.want(r.post("/v1/traces", asJSON, spans(span("first"))), 200, "")

	r.await("the allowance is used up", func() bool {
		stalled = append(stalled, stall(maxSize/4))
		return r.post("/v1/traces", asJSON, "{}"+strings.Repeat(" ", maxSize/2)).status != http.StatusOK
	})
	for _, conn := range stalled {
		r.ok(conn.Close())
	}
	r.await("there is room again", func() bool { return r.post("/v1/traces", asJSON, spans(span("second"))).status == http.StatusOK })
	if records := r.records(); len(records) != 2 {
		t.Errorf("want only the two whole requests: %q", records)
	}
}

func TestPushingBack(t *testing.T) {
	r := newRig(t, Options{})
	r.ok(r.receiver.bodies.Acquire(t.Context(), heldPerBody*DefaultMaxSize))
	r.want(r.post("/v1/traces", asJSON, spans(span("a"))), 503, "too many bytes")
	r.receiver.bodies.Release(heldPerBody * DefaultMaxSize)

	r.ok(r.receiver.waiting.Acquire(t.Context(), maxWaiting))
	r.want(r.post("/v1/traces", asJSON, spans(span("a"))), 503, "too many requests")
	r.receiver.waiting.Release(maxWaiting)

	r.want(r.post("/v1/traces", asJSON, spans(span("a"))), 200, "{}")
	r.ok(os.Rename(r.chainPath(), r.chainPath()+".away"))
	r.ok(os.Mkdir(r.chainPath(), 0o700))
	r.want(r.post("/v1/traces", asJSON, spans(span("b"))), 503, "cannot record")
	r.ok(os.Remove(r.chainPath()))
	r.ok(os.Rename(r.chainPath()+".away", r.chainPath()))
	r.want(r.post("/v1/traces", asJSON, spans(span("b"))), 200, "{}")
	if records := r.records(); len(records) != 2 {
		t.Errorf("want one record each of a and b: %q", records)
	}
}

// TestNoSuccessWithoutTheDisk holds the home's lock, so that a request waits, and then stops the receiver.
func TestNoSuccessWithoutTheDisk(t *testing.T) {
	r := newRig(t, Options{})
	other, err := oatr.OpenWriter(t.Context(), r.receiver.opts.Home)
	r.ok(err)
	defer other.Close()
	answers := make(chan answer, 1)
	go func() {
		got := r.post("/v1/traces", asJSON, spans(span("a")))
		for strings.Contains(got.body, "too many requests") { // it has met the probe below
			got = r.post("/v1/traces", asJSON, spans(span("a")))
		}
		answers <- got
	}()
	r.await("the request waits", func() bool {
		isIdle := r.receiver.waiting.TryAcquire(maxWaiting)
		if isIdle {
			r.receiver.waiting.Release(maxWaiting)
		}
		return !isIdle
	})
	r.stop()
	r.want(<-answers, 503, "")
	if records := r.records(); len(records) != 0 {
		t.Errorf("records were written: %q", records)
	}
}

func TestControlCharactersAreLimited(t *testing.T) {
	r := newRig(t, Options{})
	r.want(r.post("/v1/traces", asProtobuf, nest(strings.Repeat("\x01", maxControls+1), 1, 2, 2, 5)), 413, "control characters")
}

func TestABodyThatYieldsNothingIsWarnedOf(t *testing.T) {
	r := newRig(t, Options{})
	const warning = "nothing was recorded"
	var logged bytes.Buffer
	r.receiver.warnings.logger = slog.New(slog.NewTextHandler(&logged, nil))
	if got := r.post("/v1/traces", asJSON, `{"resourceSpans":[ ]}`); got.body != "{}" {
		t.Errorf("the answer to an empty body is %v", got)
	}
	r.want(r.post("/v1/traces", asJSON, `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{}]}]}]}`), 200, warning)
	r.want(r.post("/v1/traces", asJSON, `{"resourceSpans":[{"instrumentationLibrarySpans":[{"spans":[{}]}]}]}`), 200, warning)
	r.want(r.post("/v1/traces", asProtobuf, nest("a", 1, 1000, 2, 5)), 200, warning)
	r.want(r.post("/v1/logs", asJSON, spans(span("a"))), 200, warning)
	r.want(r.post("/v1/metrics", asJSON, spans(span("a"))), 200, warning)
	r.receiver.warnings.mu.Lock()
	defer r.receiver.warnings.mu.Unlock()
	r.wantIn(logged.String(), warning)
}

// No request is known to give a record that the recorder refuses, so this one is put in by hand.
func TestARefusedRecordIsAPartialSuccess(t *testing.T) {
	r := newRig(t, Options{})
	refuseOne := func(content []byte, e encoding, w *writer) error {
		w.batch = append(w.batch, recorder.Entry{Record: []byte("[]")})
		return recordTraces(content, e, w)
	}
	req := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(spans(span("good"))))
	outcome, err := r.receiver.receive(req, signal{take: refuseOne}, asJSON)
	r.ok(err)
	if outcome.rejected != 1 || outcome.message == "" {
		t.Errorf("the outcome is %+v", outcome)
	}
	r.wantLast(`"name":"good"`)
}

func TestTheWaitForATurnEnds(t *testing.T) {
	r := newRig(t, Options{})
	r.receiver.turnWait = 10 * time.Millisecond
	r.ok(r.receiver.turn.Acquire(t.Context(), 1))
	r.want(r.post("/v1/traces", asJSON, spans(span("a"))), 503, "other requests")
	r.receiver.turn.Release(1)
	if records := r.records(); len(records) != 0 || !r.receiver.bodies.TryAcquire(heldPerBody*DefaultMaxSize) {
		t.Errorf("the request left records, or holds memory: %q", records)
	}
}

func TestASlowSenderIsToldToTryAgain(t *testing.T) {
	r := newRig(t, Options{})
	// The limit is the server's ReadTimeout. Here it starts after the headers, which a busy machine may be slow to read.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if err := http.NewResponseController(w).SetReadDeadline(time.Now().Add(10 * time.Millisecond)); err != nil {
			t.Error(err)
		}
		r.receiver.ServeHTTP(w, req)
	}))
	defer server.Close()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	r.ok(err)
	defer conn.Close()
	_, err = fmt.Fprint(conn, "POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 999\r\n\r\n",
		spans(span("a")))
	r.ok(err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	r.ok(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	r.ok(err)
	r.want(answer{response.StatusCode, response.Header, string(text)}, 503, "too slowly")
	if records := r.records(); len(records) != 0 {
		t.Errorf("records were written: %q", records)
	}
}
