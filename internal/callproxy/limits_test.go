package callproxy

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/internal/callwire"
)

// endless sends events of 64 KiB until its client leaves.
func endless(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	event := []byte("data: " + strings.Repeat("x", 64<<10-8) + "\n\n")
	for {
		if _, err := w.Write(event); err != nil {
			return
		}
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestEndlessStreamTakesNoMoreMemory(t *testing.T) {
	callee := startProxy(t, newParty(t), a2a.Callee, startAgent(t, endless))
	caller := startProxy(t, newParty(t), a2a.Caller, callee.url)
	before := liveHeap()
	resp, err := http.Get(caller.url)
	must(0, err)
	must(io.CopyN(io.Discard, resp.Body, 2*a2a.MaxPayloadSize))
	if grown := liveHeap() - before; grown > a2a.MaxPayloadSize/2 {
		t.Errorf("two proxies hold %d bytes of a stream that is too long to keep", grown)
	}
	_ = resp.Body.Close()
	for _, side := range []*testProxy{caller, callee} {
		r := side.records(t, 1)[0]
		want(t, "cut, with all that passed", r.Cut && r.OutputSize >= 2*a2a.MaxPayloadSize, true)
	}
}

func TestEndlessStreamIsCutOff(t *testing.T) {
	party := newParty(t)
	party.Peers = []string{callwire.Anonymous}
	party.MaxDuration = 200 * time.Millisecond
	ticking := func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for req.Context().Err() == nil && req.URL.Path == "/" {
			fmt.Fprint(w, "data: tick\n\n")
			w.(http.Flusher).Flush()
			<-time.After(time.Millisecond)
		}
	}
	caller := startProxy(t, party, a2a.Caller, startAgent(t, ticking))
	send("GET", caller.url, "")
	want(t, "outcome", caller.records(t, 1)[0].ErrorCode, "deadline-exceeded")
}

func TestSilentPeerIsGivenUp(t *testing.T) {
	agent := startAgent(t, func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/stream" {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, "data: paid\n\n")
			w.(http.Flusher).Flush()
		}
		<-req.Context().Done()
	})
	for _, role := range []a2a.Role{a2a.Caller, a2a.Callee} {
		party := newParty(t)
		party.Peers = []string{callwire.Anonymous}
		party.Timeout = 100 * time.Millisecond
		p := startProxy(t, party, role, agent)
		want(t, "status", send("GET", p.url, "").StatusCode, 504)
		streamed := send("GET", p.url+"/stream", "")
		records := p.records(t, 2)
		want(t, "outcome", records[0].Status, a2a.StatusTimeout)
		want(t, "the stream failed", records[1].Status != a2a.StatusSuccess, true)
		if streamed.StatusCode == http.StatusOK { // on a busy machine even its first event may be too late
			want(t, "bytes kept", records[1].OutputSize, int64(len(streamed.body)))
		}
	}
}

func TestClientThatDoesNotReadIsDropped(t *testing.T) {
	impatient := func(p *Proxy) { p.clientWait = 100 * time.Millisecond }
	callee := startProxy(t, newParty(t), a2a.Callee, startAgent(t, endless), impatient)
	conn := must(net.Dial("tcp", strings.TrimPrefix(callee.url, "http://")))
	defer conn.Close()
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: seller\r\n\r\n")
	await(t, "the call is recorded", func() bool { return len(recordsIn(callee.opts.Home)) == 1 })
	want(t, "cut", recordsIn(callee.opts.Home)[0].Cut, true)
}

// A deadlineWriter notes when the deadline for writing was last set.
type deadlineWriter struct {
	*httptest.ResponseRecorder
	setAt time.Time
}

func (w *deadlineWriter) SetWriteDeadline(time.Time) error {
	w.setAt = time.Now()
	return nil
}

func TestStreamMayEndLongAfterItsLastEvent(t *testing.T) {
	ended := make(chan time.Time, 1)
	callee := startProxy(t, newParty(t), a2a.Callee, startAgent(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: paid\n\n")
		w.(http.Flusher).Flush()
		<-time.After(50 * time.Millisecond)
		ended <- time.Now()
	}))
	w := &deadlineWriter{ResponseRecorder: httptest.NewRecorder()}
	callee.ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
	want(t, "the end of the stream has a deadline of its own", w.setAt.Before(<-ended), false)
}

func TestRequestsAreBounded(t *testing.T) {
	agent := startAgent(t, echo)
	callee := startProxy(t, newParty(t), a2a.Callee, agent)
	want(t, "too large", send("POST", callee.url, strings.Repeat("x", a2a.MaxPayloadSize+1)).StatusCode, 413)
	callee.records(t, 0)

	// A slow sender holds only what it has sent, and that only until it leaves.
	callee = startProxy(t, newParty(t), a2a.Callee, agent, func(p *Proxy) { p.budget.limit = 1000 })
	conn := must(net.Dial("tcp", strings.TrimPrefix(callee.url, "http://")))
	defer conn.Close()
	fmt.Fprint(conn, "POST / HTTP/1.1\r\nHost: seller\r\nContent-Length: 1000000\r\n\r\n", strings.Repeat("x", 900))
	await(t, "the start of the body is read", func() bool { return callee.budget.held.Load() == 900 })
	want(t, "over the budget", send("POST", callee.url, strings.Repeat("x", 200)).StatusCode, 503)
	await(t, "the refused body is given back", func() bool { return callee.budget.held.Load() == 900 })
	want(t, "within the budget", send("POST", callee.url, "{}").StatusCode, 200)
	_ = conn.(*net.TCPConn).CloseWrite()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(0, err)
	defer resp.Body.Close()
	want(t, "cut short", resp.StatusCode, 400)
	callee.records(t, 1)
	want(t, "held at the end", callee.budget.held.Load(), 0)
}
