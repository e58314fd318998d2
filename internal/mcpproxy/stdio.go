package mcpproxy

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"
)

// stopWait is how long a signal waits for a client to take the last output of a server that has exited.
const stopWait = 2 * time.Second

// Stdio is the client's side of a server that runs as a child process.
type Stdio struct {
	In io.Reader
	// Out is closed when the server's output ends.
	Out io.WriteCloser
	// Err is the server's stderr.
	Err *os.File
	// Signals are passed on to the server.
	Signals <-chan os.Signal
}

// A stdioProxy is one run of a server.
type stdioProxy struct {
	observer *observer
	channel  *channel
	client   Stdio
	// clientOut is held from the first byte of a line to its last, so that a refusal never lands inside one.
	clientOut sync.Mutex
}

// RunStdio runs a command as the server, and returns how it ended once all records are written.
// It returns an error only if the command could not be started. A read of client.In may outlive it.
func RunStdio(opts Options, command []string, client Stdio) (*os.ProcessState, error) {
	server := exec.Command(command[0], command[1:]...)
	server.Stderr = client.Err
	server.SysProcAttr = dieWithParent()
	// Linux takes the thread that started a process for its parent.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	serverIn, serverOut, err := startWithPipes(server)
	if err != nil {
		return nil, fmt.Errorf("starting the server: %w", err)
	}
	defer serverOut.Close()

	session := rand.Text()
	p := &stdioProxy{
		observer: newObserver(opts, filepath.Base(command[0])),
		channel:  &channel{scope: session, session: session},
		client:   client,
	}
	exited := make(chan struct{})
	drained := make(chan struct{})
	go func() {
		defer close(exited)
		_ = server.Wait() // ProcessState says how it ended
	}()
	go func() {
		defer close(drained)
		p.passOutput(serverOut, exited)
	}()
	go p.passInput(serverIn)

	passSignals(client.Signals, server.Process, exited)
	select {
	case <-drained:
	case <-client.Signals:
		select {
		case <-drained:
		case <-time.After(stopWait):
		}
	}
	p.observer.close("the server ended")
	return server.ProcessState, nil
}

// startWithPipes makes the output's pipe itself, since Wait would close that of StdoutPipe before all of it is read.
func startWithPipes(server *exec.Cmd) (in io.WriteCloser, out *os.File, err error) {
	out, serversEnd, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer serversEnd.Close()
	server.Stdout = serversEnd
	in, err = server.StdinPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		_ = out.Close()
		return nil, nil, err
	}
	return in, out, nil
}

func passSignals(signals <-chan os.Signal, server *os.Process, exited <-chan struct{}) {
	for {
		select {
		case signal := <-signals:
			// On Windows this fails, but there the console has told the server already.
			_ = server.Signal(signal)
		case <-exited:
			return
		}
	}
}

// passInput passes the client's lines to the server, and then the end of its input.
func (p *stdioProxy) passInput(serverIn io.WriteCloser) {
	defer serverIn.Close()
	// With RequireRecord only whole messages pass, so the server is never left inside one.
	joinLines := !p.observer.opts.RequireRecord
	// These are about the line that is being delivered, which takes several pieces if it is too long.
	var current *frame
	var refusal string
	pump(p.client.In, joinLines, func(line piece) func() {
		var admissions []*admission
		for _, f := range line.frames {
			admissions = append(admissions, p.observer.fromClient(p.channel, f))
		}
		return func() {
			if len(line.frames) > 0 {
				current, refusal = line.frames[0], ""
			}
			for _, a := range admissions {
				refusal = cmp.Or(refusal, a.wait())
			}
			if refusal == "" {
				_, _ = serverIn.Write(line.bytes) // if the server has gone, the call is recorded as unanswered
				return
			}
			current.tail = lastBytes(slices.Concat(current.tail, lastBytes(line.bytes)))
			if !line.isUnfinished {
				p.refuse(current, refusal)
			}
		}
	})
}

// lastBytes returns enough of a line's end to hold an id.
func lastBytes(line []byte) []byte { return line[max(0, len(line)-maxKeptSize):] }

func (p *stdioProxy) refuse(f *frame, why string) {
	p.clientOut.Lock()
	defer p.clientOut.Unlock()
	_, _ = p.client.Out.Write(f.refusal(why)) // passOutput deals with a client that has gone
}

// passOutput passes the server's lines to the client, and then the end of its output.
func (p *stdioProxy) passOutput(serverOut *os.File, exited <-chan struct{}) {
	isInLine := false
	pump(&lingeringReader{pipe: serverOut, exited: exited}, true, func(line piece) func() {
		var commits []*commit
		for _, f := range line.frames {
			commits = append(commits, p.observer.fromServer(p.channel, f))
		}
		return func() {
			for _, c := range commits {
				c.wait()
			}
			if !isInLine {
				p.clientOut.Lock()
			}
			_, err := p.client.Out.Write(line.bytes)
			isInLine = line.isUnfinished
			if !isInLine {
				p.clientOut.Unlock()
			}
			if err != nil {
				// The server learns that its client has gone as it would without us, from a broken pipe.
				_ = serverOut.Close()
			}
		}
	})
	// These records come first, since a client may kill us as soon as it sees the end.
	p.observer.giveUpScope(p.channel.scope, "the server's output ended")
	_ = p.client.Out.Close()
}
