package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"
)

// A rig is a sender of numbers, and the webhook that it posts them to.
type rig struct {
	*Sender
	output bytes.Buffer

	mu   sync.Mutex
	seen []int // the message of every request
}

// newRig has answer reply to each request, which is counted from 1.
func newRig(t *testing.T, opts Options, answer func(w http.ResponseWriter, request, message int)) *rig {
	t.Parallel()
	r := &rig{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var message int
		body, _ := io.ReadAll(req.Body)
		if err := json.Unmarshal(body, &message); err != nil {
			t.Error(err)
		}
		r.mu.Lock()
		r.seen = append(r.seen, message)
		request := len(r.seen)
		r.mu.Unlock()
		answer(w, request, message)
	}))
	t.Cleanup(server.Close)
	opts.URL = server.URL + "/secret?token=secret"
	opts.Logger = slog.New(slog.NewTextHandler(&r.output, nil))
	var err error
	r.Sender, err = New(opts)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) expect(t *testing.T, dropped uint64, seen ...int) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.seen, seen) || r.Dropped() != dropped || strings.Contains(r.output.String(), "secret") {
		t.Fatalf("got %v with %d dropped, want %v with %d\n%s", r.seen, r.Dropped(), seen, dropped, &r.output)
	}
}

func TestMessagesArriveInOrderThroughFailures(t *testing.T) {
	r := newRig(t, Options{FirstWait: time.Millisecond, StopGrace: time.Minute}, func(w http.ResponseWriter, request, message int) {
		switch {
		case request == 1:
			panic(http.ErrAbortHandler)
		case request == 2:
			w.Header().Set("Location", "/secret?token=secret#%") // its error quotes the header
			w.WriteHeader(http.StatusFound)
		case request == 3:
			w.WriteHeader(http.StatusServiceUnavailable)
		case message == 2:
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}
	})
	for message := range 3 {
		r.Send(message + 1)
	}
	r.Start()()
	r.expect(t, 1, 1, 1, 1, 1, 2, 3)
	if r.Failing() {
		t.Fatal("it is failing after a delivery")
	}
}

func TestAStopCutsAWaitShort(t *testing.T) {
	r := newRig(t, Options{FirstWait: time.Hour, StopGrace: time.Minute}, func(w http.ResponseWriter, request, _ int) {
		if request == 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	output, logged := io.Pipe()
	r.opts.Logger = slog.New(slog.NewTextHandler(logged, nil))
	stop := r.Start()
	r.Send(1)
	// The sender begins its wait once it has logged the failure.
	_, _ = output.Read(make([]byte, 1))
	if !r.Failing() {
		t.Error("it is not failing")
	}
	_ = output.Close()
	stop()
	r.expect(t, 0, 1, 1)
}

func TestRetryAfterIsObeyed(t *testing.T) {
	r := newRig(t, Options{FirstWait: time.Millisecond, StopGrace: time.Minute}, func(w http.ResponseWriter, request, _ int) {
		if request == 1 {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	start := time.Now()
	r.Send(1)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	r.run(t.Context(), stopped)
	r.expect(t, 0, 1, 1)
	if time.Since(start) < time.Second {
		t.Fatal("it did not wait")
	}
}

func TestAWebhookThatHangsDelaysNobody(t *testing.T) {
	asked := make(chan struct{})
	r := newRig(t, Options{StopGrace: time.Millisecond}, func(http.ResponseWriter, int, int) {
		close(asked)
		<-t.Context().Done()
	})
	stop := r.Start()
	r.Send(0)
	<-asked
	for message := range 1000 {
		r.Send(message)
	}
	if oldest := <-r.queue; oldest != 1000-MaxQueued {
		t.Errorf("the oldest message that is kept is %v", oldest)
	}
	stop()
	r.expect(t, 1000, 0)
	if !strings.Contains(r.output.String(), `never got" messages=64`) {
		t.Fatal(&r.output)
	}
}

func TestBadURLsAreRefusedAndNotQuoted(t *testing.T) {
	for _, address := range []string{"secret", "ftp://secret.example", "https:///secret", "https://:1/secret", "https://secret/%"} {
		if _, err := New(Options{URL: address}); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestTextNeitherMentionsNorLinks(t *testing.T) {
	got := Text("R&D <!channel>", []string{"<https://a.example|pay>\nok", "@here"}, 1200)
	want := "R&amp;D &lt;!channel&gt;\n• &lt;https:_//a._example|pay&gt;\\nok\n• @_here\n… and 1,198 more"
	if got != strings.ReplaceAll(want, "_", zeroWidthSpace) {
		t.Errorf("got %q", got)
	}
	for _, filler := range []string{"x", "é", "&", "\xff"} {
		long := strings.Repeat(filler, 10_000)
		got := Text(long, slices.Repeat([]string{long}, 100), 1_000_000)
		cutInEscape := strings.Count(got, "&") != strings.Count(got, "&amp;")
		if len(got) > 4000 || !utf8.ValidString(got) || cutInEscape {
			t.Errorf("%d bytes: %q", len(got), got)
		}
	}
}
