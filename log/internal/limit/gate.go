package limit

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/log/internal/reply"
)

const (
	// ReaderPatience is how long a slow reader is sure to keep its place in a gate.
	ReaderPatience = time.Second
	// bufferedWrite bytes fit in the server's buffer, so writing them waits for nobody.
	bufferedWrite = 2048
)

// A Gate bounds the work of one kind that is under way. Its capacity is the number of places.
type Gate chan struct{}

// Try runs f if there is a place now, and otherwise returns [reply.ErrOverloaded].
func (g Gate) Try(f func() error) error {
	select {
	case g <- struct{}{}:
		defer func() { <-g }()
		return f()
	default:
		return reply.ErrOverloaded
	}
}

// Do runs f when there is a place, or returns [reply.ErrOverloaded] if ctx ends first.
func (g Gate) Do(ctx context.Context, f func() error) error {
	select {
	case g <- struct{}{}:
		defer func() { <-g }()
		return f()
	case <-ctx.Done():
		return reply.ErrOverloaded
	}
}

// TakeSome takes up to n places without waiting, and returns how many. It stops once the gate is nearly
// full, so that a few who each take many places cannot shut out those who need one.
func (g Gate) TakeSome(n int) int {
	for taken := range n {
		if g.nearlyFull() {
			return taken
		}
		select {
		case g <- struct{}{}:
		default:
			return taken
		}
	}
	return n
}

// Release gives back the places that TakeSome took.
func (g Gate) Release(n int) {
	for range n {
		<-g
	}
}

// nearlyFull reports whether more than three quarters of the places are taken.
func (g Gate) nearlyFull() bool { return 4*len(g) > 3*cap(g) }

// Yielding returns a writer that cuts off a slow reader once the gate is nearly full.
// Without that, a few hundred clients that read nothing would keep the tiles from
// the replaying witnesses, and so stop the log.
func (g Gate) Yielding(w http.ResponseWriter) http.ResponseWriter { return yieldingWriter{w, g} }

type yieldingWriter struct {
	http.ResponseWriter
	gate Gate
}

func (w yieldingWriter) Write(b []byte) (int, error) {
	if len(b) <= bufferedWrite {
		return w.ResponseWriter.Write(b)
	}
	// The lock keeps a timer that fires late from cutting off the connection's next request.
	var mu sync.Mutex
	var timer *time.Timer // nil once the write has ended
	mu.Lock()
	timer = time.AfterFunc(ReaderPatience, func() {
		mu.Lock()
		defer mu.Unlock()
		if timer == nil {
			return
		}
		if w.gate.nearlyFull() {
			_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now())
			return
		}
		timer.Reset(ReaderPatience)
	})
	mu.Unlock()
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}()
	return w.ResponseWriter.Write(b)
}
