package mcpproxy

import (
	"io"
	"log/slog"
	"time"
)

// Once the server has exited, all that it wrote is in the pipe. These are far more than it takes to read that.
const (
	lingerTime  = time.Second
	lingerBytes = 4 << 20
)

// A lingeringReader reads a server's output, and ends soon after the server does,
// even if a process that the server started still has the pipe open.
type lingeringReader struct {
	pipe   io.Reader
	exited <-chan struct{}

	// What has been spent since the exit. Time counts only inside Read, so a slow client loses nothing.
	waited time.Duration
	read   int
	// buffer is where a read goes, since one that is abandoned may still write.
	buffer [64 << 10]byte
}

func (r *lingeringReader) Read(p []byte) (int, error) {
	if r.waited >= lingerTime || r.read >= lingerBytes {
		slog.Warn("the server has exited, and a process that it started still holds its output; that is no longer read")
		return 0, io.EOF
	}
	var n int
	var err error
	done := make(chan struct{})
	room := r.buffer[:min(len(p), len(r.buffer))]
	// Windows has no deadlines for pipes.
	go func() {
		defer close(done)
		n, err = r.pipe.Read(room)
	}()
	select {
	case <-done:
		return copy(p, room[:n]), err
	case <-r.exited:
	}
	start := time.Now()
	select {
	case <-done:
		r.waited += time.Since(start)
		r.read += n
		return copy(p, room[:n]), err
	case <-time.After(lingerTime - r.waited):
		r.waited = lingerTime
		return r.Read(p)
	}
}
