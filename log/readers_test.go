package log

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/log/internal/limit"
)

func TestStalledReadersYieldOnlyWhenTheirGateFills(t *testing.T) {
	const room = 4
	r := newRig(t)
	r.tamper = func(l *Log) {
		l.gates.tiles = make(limit.Gate, room)
		l.routes = l.newRoutes()
	}
	r.start()
	r.crowd(256)
	tiles := r.log.gates.tiles
	server := httptest.NewUnstartedServer(r.log)
	server.Config.ConnState = func(conn net.Conn, _ http.ConnState) { _ = conn.(*net.TCPConn).SetWriteBuffer(1) }
	server.Start()
	t.Cleanup(server.Close)
	// stall asks for more than the sockets hold, and reads nothing.
	stall := func() {
		conn := must(net.Dial("tcp", server.Listener.Addr().String()))
		t.Cleanup(func() { _ = conn.Close() })
		for range 20 {
			must(io.WriteString(conn, "GET /tile/entries/000 HTTP/1.1\r\nHost: log\r\n\r\n"))
		}
	}

	stall()
	<-time.After(2 * limit.ReaderPatience)
	r.eventually("a slow reader keeps its place while there is room", func() bool { return len(tiles) > 0 })
	for range 2 * room {
		stall()
	}
	<-time.After(limit.ReaderPatience / 2)
	r.eventually("there is room again", func() bool { return r.request("GET", "/checkpoint", nil).status == 200 })
	r.newInstall().anchor(1)
}
