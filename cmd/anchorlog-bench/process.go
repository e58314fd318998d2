package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// A process is a program that the benchmark started, and ends with its section.
type process struct {
	cmd    *exec.Cmd
	output string        // the file with its stdout and stderr
	exited chan struct{} // closed once the program has ended
}

// start runs a program in the background.
func (b *bench) start(program string, args ...string) (*process, error) {
	out, err := os.CreateTemp(b.dir, "output")
	if err != nil {
		return nil, err
	}
	defer out.Close()
	p := &process{cmd: exec.CommandContext(b.ctx, program, args...), output: out.Name(), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = out, out
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	b.cleanup = append(b.cleanup, p.kill)
	return p, nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// stop asks the process to end, and waits until it has.
func (p *process) stop() error {
	_ = p.cmd.Process.Signal(os.Interrupt)
	return p.wait()
}

// wait returns once the process has ended, with an error unless it succeeded.
func (p *process) wait() error {
	<-p.exited
	if !p.cmd.ProcessState.Success() {
		return p.failure(p.cmd.ProcessState.String())
	}
	return nil
}

// failure returns an error that says what went wrong, and shows the end of the process's output.
func (p *process) failure(what string) error {
	text, _ := os.ReadFile(p.output)
	return fmt.Errorf("%s: %s:\n%s", p.cmd, what, text[max(0, len(text)-2000):])
}

// until polls a condition for as long as the process lives, ten minutes at most.
func (p *process) until(condition func() bool) error {
	deadline := time.After(10 * time.Minute)
	for !condition() {
		select {
		case <-p.exited:
			return p.failure("ended early")
		case <-deadline:
			return p.failure("took too long")
		case <-time.After(time.Millisecond):
		}
	}
	return nil
}

// runAnchorlog runs anchorlog to its end, and returns its stdout.
func (b *bench) runAnchorlog(stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(b.ctx, b.anchorlog, args...)
	var stderr bytes.Buffer
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w:\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

// procField returns the value of a "name: value" line.
func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(line, ":")
		if strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// proc returns the path of one of the process's files under /proc.
func (p *process) proc(file string) string {
	return fmt.Sprintf("/proc/%d/%s", p.cmd.Process.Pid, file)
}

// peakMemory returns the most that has been resident, in bytes.
func (p *process) peakMemory() int64 {
	kib, _ := strconv.ParseInt(strings.TrimSuffix(procField(p.proc("status"), "VmHWM"), " kB"), 10, 64)
	return kib << 10
}

// peakMemoryAtExit polls a short-lived process until it ends, and returns its peak memory. The figure that wait4
// gives would include the benchmark's own memory, which the child shares until its exec.
func (p *process) peakMemoryAtExit() (int64, error) {
	var peak int64
	for {
		peak = max(peak, p.peakMemory())
		select {
		case <-p.exited:
			return peak, p.wait()
		case <-time.After(time.Millisecond):
		}
	}
}

// bytesRead returns all that the process has read, whether from disk, the page cache or a socket.
func (p *process) bytesRead() int64 {
	n, _ := strconv.ParseInt(procField(p.proc("io"), "rchar"), 10, 64)
	return n
}

// cpuTime returns the user and system time so far, which Linux counts in ticks of 10 ms.
func (p *process) cpuTime() time.Duration {
	text, _ := os.ReadFile(p.proc("stat"))
	// The program's name is in parentheses and can hold spaces, so the fields are counted from its end.
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) < 13 {
		return 0
	}
	user, _ := strconv.Atoi(fields[11])
	system, _ := strconv.Atoi(fields[12])
	return time.Duration(user+system) * 10 * time.Millisecond
}

// diskUsed returns the size of all that is under dir, in whole 4 KiB blocks and with the folders.
func diskUsed(dir string) (int64, error) {
	var total int64
	err := filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // the log has deleted it in the meantime
		}
		if err != nil {
			return err
		}
		total += (info.Size() + 4095) / 4096 * 4096
		return nil
	})
	return total, err
}

// freeAddr returns a loopback address that was free a moment ago.
func freeAddr() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}

// answers reports whether a GET of url succeeds.
func answers(url string) bool {
	resp, err := http.Get(url)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}
