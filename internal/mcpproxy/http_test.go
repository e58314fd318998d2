package mcpproxy

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/anchorlog/anchorlog/internal/httpclient"
)

// A web is a proxy in front of a server's path /mcp.
type web struct {
	*testing.T
	proxy *HTTPProxy
	url   string
	stop  func()
}

func newWeb(t *testing.T, opts Options, handler http.HandlerFunc) *web {
	server := httptest.NewServer(handler)
	to, err := url.Parse(server.URL + "/mcp")
	must(t, err)
	stopping, signal := context.WithCancel(t.Context())
	proxy := NewHTTP(stopping, opts, HTTPOptions{To: to, Transport: server.Client().Transport})
	front := httptest.NewServer(proxy)
	stop := sync.OnceFunc(func() {
		signal()
		front.Close()
		proxy.Close()
		server.Close()
	})
	t.Cleanup(stop)
	return &web{T: t, proxy: proxy, url: front.URL, stop: stop}
}

// want sends a request, whose headers are pairs of a name and a value, and demands a status and some text.
func (w *web) want(status int, text, method, path, body string, headers ...string) (string, http.Header) {
	w.Helper()
	req, err := http.NewRequestWithContext(w.Context(), method, w.url+path, strings.NewReader(body))
	must(w.T, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := httpclient.WithoutRedirects(nil).Do(req)
	must(w.T, err)
	defer resp.Body.Close()
	got, _ := io.ReadAll(resp.Body) // some tests cut it off
	if resp.StatusCode != status || !bytes.Contains(got, []byte(text)) {
		w.Errorf("%s %s: got %d %.300q, want %d and %q", method, path, resp.StatusCode, got, status, text)
	}
	return string(got), resp.Header
}

func gzipped(text string) string {
	var packed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return packed.String()
}

func TestRequestsThatNeverPass(t *testing.T) {
	skipLongMessagesIfShort(t)
	t.Parallel()
	unreachable := func(_ http.ResponseWriter, req *http.Request) { t.Errorf("%s reached the server", req.URL) }
	home := newHome(t)
	call := callLine("1", "a")
	long := call + strings.Repeat(" ", maxMessageSize)
	w := newWeb(t, Options{Home: home}, unreachable)
	w.want(403, "refuses browsers", "POST", "/", call, "Origin", "http://page.example")
	w.want(403, "answers only to", "POST", "/", call, "Host", "page.example")
	w.want(404, "serves only", "POST", "/token", call)
	w.want(413, `limit"},"id":1`, "POST", "/", long)
	w.want(413, "16 MiB", "POST", "/", gzipped(long), "Content-Encoding", "gzip")
	w.want(400, "could not be read", "POST", "/", call, "Content-Encoding", "gzip")
	w.want(415, "encoding", "POST", "/", call, "Content-Encoding", "br")
	w.want(415, "encoding", "POST", "/", call, "Content-Type", "application/json; charset=utf-7")
	must(t, w.proxy.room.Acquire(t.Context(), maxBodyBytes-10))
	w.want(503, "try again", "POST", "/", call)
	wantStory(t, home, strings.Repeat("irregular client false; ", 5)+"irregular client false")

	w = newWeb(t, Options{Home: brokenHome(t), RequireRecord: true}, unreachable)
	w.want(200, `could not be recorded"},"id":1`, "POST", "/", call)
	w.want(400, "not whole JSON", "POST", "/", call[:20])
}

func TestCompressedBodies(t *testing.T) {
	skipLongMessagesIfShort(t)
	t.Parallel()
	home := newHome(t)
	call := gzipped(callLine("1", "a"))
	endless := gzipped(strings.Repeat(" ", 1<<20))
	w := newWeb(t, Options{Home: home}, func(w http.ResponseWriter, req *http.Request) {
		if body, _ := io.ReadAll(req.Body); string(body) != call || req.Header.Get("Authorization") != "Bearer hunter2" {
			t.Errorf("the server got %q with %v", body, req.Header)
		}
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("Content-Type", req.Header.Get("Accept"))
		var err error
		for err == nil && req.URL.Query().Has("endless") {
			_, err = io.WriteString(w, endless)
		}
		fmt.Fprint(w, gzipped(answerLine("1", "1")))
	})
	headers := []string{"Content-Encoding", "gzip", "Authorization", "Bearer hunter2", "Mcp-Session-Id", "hunter2"}
	w.want(200, answerLine("1", "1"), "POST", "/?key=hunter2", call, headers...)
	w.want(502, "inflates to more than 16 MiB", "POST", "/?endless", call, headers...)
	await(t, "the call is given up", func() bool { return len(story(t, home)) == 4 })
	w.want(200, "", "POST", "/?endless", call, append(headers, "Accept", "text/event-stream")...)
	w.stop()
	wantStory(t, home, "call A a; completed A a 1; call B a; unanswered B a; call C a; unanswered C a")
	if bytes.Contains(chainOf(t, home), []byte("hunter2")) {
		t.Error("a credential is in the chain")
	}
}

func TestServerFailures(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		status  int
		want    string
	}{
		"it dies": {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, 502, "unanswered A a"},
		"it refuses": {func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"error":"invalid_token"}`, http.StatusUnauthorized)
		}, 401, "unanswered A a"},
		"it objects": {func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"id":1,"error":{}}`, http.StatusBadRequest)
		}, 400, "failed A a"},
		"it is mute": {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Type", "text/event-stream") }, 200, "unanswered A a"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			home := newHome(t)
			newWeb(t, Options{Home: home}, c.handler).want(c.status, "", "POST", "/", callLine("1", "a"))
			await(t, "the call has an outcome", func() bool { return len(story(t, home)) == 2 })
			wantStory(t, home, "call A a; "+c.want)
		})
	}
}

func TestRedirectsLeadNowhereElse(t *testing.T) {
	t.Parallel()
	w := newWeb(t, Options{Home: newHome(t)}, func(w http.ResponseWriter, req *http.Request) {
		http.Redirect(w, req, strings.Replace(req.Header.Get("To"), "SELF", req.Host, 1), http.StatusTemporaryRedirect)
	})
	if _, header := w.want(307, "", "POST", "/", "", "To", "http://SELF/mcp/"); header.Get("Location") != "/mcp/" {
		t.Errorf("the location is %s", header.Get("Location"))
	}
	w.want(502, "redirects to http://other.example/mcp;", "POST", "/", "", "To", "http://other.example/mcp?key=1")
}

func TestAStreamIsResumed(t *testing.T) {
	for _, sessions := range [][2]string{{"", ""}, {"one", "two"}} {
		home := newHome(t)
		w := newWeb(t, Options{Home: home}, func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			if req.Method == http.MethodPost {
				fmt.Fprintf(w, "id: %s\ndata:\n\n", req.URL.RawQuery)
			} else {
				fmt.Fprintf(w, "data: %s\n\n", answerLine("1", req.Header.Get("Last-Event-Id")))
			}
		})
		w.want(200, "id: 1", "POST", "/?1", callLine("1", "a"), "Mcp-Session-Id", sessions[0])
		w.want(200, "id: 2", "POST", "/?2", callLine("1", "b"), "Mcp-Session-Id", sessions[1])
		w.want(200, "result", "GET", "/", "", "Mcp-Session-Id", sessions[1], "Last-Event-Id", "2")
		w.stop()
		wantStory(t, home, "call A a; call B b; completed B b 2; unanswered A a")
	}
}

func TestAnEndpointLeadsThroughTheProxy(t *testing.T) {
	t.Parallel()
	home := newHome(t)
	w := newWeb(t, Options{Home: home}, func(w http.ResponseWriter, req *http.Request) {
		if req.URL.RequestURI() == "/message?s=1" {
			fmt.Fprint(w, `{"status":"accepted"}`)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, ": alive\nevent: endpoint\ndata: http://%s/message?s=1\n\n: alive\n", req.Host)
		w.(http.Flusher).Flush()
		<-req.Context().Done()
	})
	resp, err := http.Get(w.url)
	must(t, err)
	defer resp.Body.Close()
	stream := bufio.NewReader(resp.Body)
	for want := range strings.Lines(": alive\nevent: endpoint\ndata: /message?s=1\n\n: alive\n") {
		if got, err := stream.ReadString('\n'); got != want {
			t.Fatalf("got %q and %v, want %q", got, err, want)
		}
	}
	w.want(200, "accepted", "POST", "/message?s=1", callLine("1", "a"))
	w.want(404, "", "POST", "/message?s=2", callLine("1", "a"))
	wantStory(t, home, "call A a")
	w.stop() // which the open stream must not hold up
	wantStory(t, home, "call A a; unanswered A a")
}

func TestEventsPassUnchanged(t *testing.T) {
	t.Parallel()
	const events = "\ufeffdata: {\"id\":1,\n: note\ndata:\"result\":1}\n\n\n: alive\nevent: message\ndata: {\"id\":2,\"result\":2}\n\ndata: {\"id\":3,\"result\":3}"
	const want = "answers no open call A  1; answers no open call B  2; answers no open call C  3"
	relay := func(t *testing.T, stream, want string, cut func(io.Reader) io.Reader) {
		home := newHome(t)
		x := &exchange{proxy: &HTTPProxy{observer: newObserver(Options{Home: home}, "server")}, channel: &channel{}}
		got, err := io.ReadAll(&eventReader{in: cut(strings.NewReader(stream)), exchange: x})
		if err != nil || string(got) != stream {
			t.Errorf("got %.200q and %v", got, err)
		}
		wantStory(t, home, want)
	}
	for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
		relay(t, strings.ReplaceAll(events, "\n", lineEnd), want, iotest.OneByteReader)
		relay(t, strings.ReplaceAll(events, "\n", lineEnd), want, iotest.DataErrReader)
	}
	t.Run("too long", func(t *testing.T) {
		skipLongMessagesIfShort(t)
		relay(t, "data: "+strings.Repeat("x ", maxMessageSize/2+100_000)+"\n\n"+events, "irregular server true; "+want, iotest.HalfReader)
	})
}
