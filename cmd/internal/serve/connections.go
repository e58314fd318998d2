package serve

import (
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const overloadedProblem = `{"title":"Service Unavailable","status":503,"reason":"overloaded",` +
	`"detail":"too many connections; try again shortly"}` + "\n"

var overloadedResponse = fmt.Appendf(nil, "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/problem+json\r\n"+
	"Retry-After: 1\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(overloadedProblem), overloadedProblem)

// maxRefusing is how many clients at a time are told why they are refused. Any more are just cut off.
const maxRefusing = 256

// limitedListener refuses connections beyond a limit at once, where leaving
// them in the kernel's queue would make their clients hang.
type limitedListener struct {
	net.Listener
	limit int64
	// plainHTTP says that a refusal can be explained without a TLS handshake.
	plainHTTP bool
	onRefusal func()

	open atomic.Int64
	// refusing holds one element for each refusal under way.
	refusing chan struct{}
}

func limitConnections(l net.Listener, limit int, plainHTTP bool, onRefusal func()) net.Listener {
	return &limitedListener{
		Listener:  l,
		limit:     int64(limit),
		plainHTTP: plainHTTP,
		onRefusal: onRefusal,
		refusing:  make(chan struct{}, budgetFor(descriptorLimit()).refusing),
	}
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.open.Load() < l.limit {
			l.open.Add(1)
			release := sync.OnceFunc(func() { l.open.Add(-1) })
			return &countedConn{TCPConn: conn.(*net.TCPConn), release: release}, nil
		}
		l.onRefusal()
		select {
		case l.refusing <- struct{}{}:
			go l.refuse(conn)
		default:
			_ = conn.Close()
		}
	}
}

func (l *limitedListener) refuse(conn net.Conn) {
	defer func() { <-l.refusing }()
	defer conn.Close()
	if !l.plainHTTP {
		return
	}
	// Answer only once the request is in: a client drops an answer that it did not ask for.
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	buf := make([]byte, maxHeaderSize)
	_, err := conn.Read(buf)
	if err != nil {
		return
	}
	_, _ = conn.Write(overloadedResponse)
	// Closing with the body unread would reset the connection, and lose the answer.
	for err == nil {
		_, err = conn.Read(buf)
	}
}

// A countedConn gives up its place under the limit when it is closed.
type countedConn struct {
	*net.TCPConn
	release func()
}

func (c *countedConn) Close() error {
	c.release()
	return c.TCPConn.Close()
}
