//go:build unix

package main

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const mcpCall = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"pay","arguments":{"pin":"4711x","to":"ada"}}}` + "\n"

// mcpShell returns the command that wraps a shell script as its server.
func (r *rig) mcpShell(script string, flags ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	r.Cleanup(cancel)
	args := append([]string{"mcp", "home"}, flags...)
	cmd := exec.CommandContext(ctx, "anchorlog", append(args, "--", "/bin/sh", "-c", script)...)
	cmd.Dir, cmd.Env = r.dir, append([]string{"PATH=" + os.Getenv("PATH")}, r.env...)
	return cmd
}

// startMCP leaves the command's input open, and returns the server's first line and the output after that.
func (r *rig) startMCP(cmd *exec.Cmd) (string, io.Reader) {
	_, err := cmd.StdinPipe()
	r.ok(err)
	pipe, err := cmd.StdoutPipe()
	r.ok(err)
	r.ok(cmd.Start())
	stdout := bufio.NewReader(pipe)
	line, err := stdout.ReadString('\n')
	r.ok(err)
	return strings.TrimSpace(line), stdout
}

func TestMCPRecordsReadWell(t *testing.T) {
	r := newRig(t)
	const answer = `{"jsonrpc":"2.0","id":1,"result":{"isError":true}}`
	cmd := r.mcpShell(`read call; echo "$call" >&2; echo '`+answer+`'; exit 7`, "--name", "bank", "--redact", "/arguments/pin")
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(mcpCall), &stdout, &stderr
	_ = cmd.Run()
	if cmd.ProcessState.ExitCode() != 7 || stdout.String() != answer+"\n" || stderr.String() != mcpCall {
		t.Fatalf("%v with stdout %q and stderr %q", cmd.ProcessState, &stdout, &stderr)
	}
	r.run(0, "", "verify", "home", "--schema")
	r.run(0, `bank pay {"pin":`, "show", "home", "--type", "mcp_tool_call")
	r.run(0, `(failed) bank pay {"pin":`, "show", "home", "--type", "mcp_tool_result")
	if chain := r.read("home", "audit.jsonl"); strings.Contains(chain, "4711x") || strings.Count(chain, `"salt"`) != 2 {
		t.Errorf("the pin is there, or a salt is not:\n%s", chain)
	}
}

func TestMCPFailureToRecordIsLoud(t *testing.T) {
	r := newRig(t)
	r.write("home", "a file is in the way")
	for flag, want := range map[string]string{"--require-record=false": mcpCall, "--require-record": `"code":-32603`} {
		cmd := r.mcpShell("cat", flag)
		var stdout, stderr bytes.Buffer
		cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(mcpCall), &stdout, &stderr
		r.ok(cmd.Run())
		if !strings.Contains(stdout.String(), want) || strings.Count(stdout.String(), "\n") != 1 || !strings.Contains(stderr.String(), "NOT RECORDED") {
			t.Errorf("%s: stdout %q and stderr %q", flag, &stdout, &stderr)
		}
	}
}

func TestMCPEndsAsItsServerDoes(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct {
		script string
		send   syscall.Signal
		want   string
	}{
		{`echo up; exit 0`, 0, "exit status 0"},
		{`echo up; kill -KILL $$`, 0, "signal: killed"},
		{`echo up; kill -ALRM $$`, 0, "exit status 142"},
		{`echo up; exec cat`, syscall.SIGTERM, "signal: terminated"},
		{`trap 'exit 9' TERM; echo up; while :; do sleep 0.05; done`, syscall.SIGTERM, "exit status 9"},
		{`trap 'exit 8' USR1; echo up; while :; do sleep 0.05; done`, syscall.SIGUSR1, "exit status 8"},
	} {
		cmd := r.mcpShell(c.script)
		r.startMCP(cmd)
		if c.send != 0 {
			r.ok(cmd.Process.Signal(c.send))
		}
		_ = cmd.Wait()
		if cmd.ProcessState.String() != c.want {
			t.Errorf("%s: %v, want %s", c.script, cmd.ProcessState, c.want)
		}
	}
}

func TestMCPDoesNotWaitForAGrandchild(t *testing.T) {
	r := newRig(t)
	cmd := r.mcpShell(`sleep 300 & echo $!; printf last; exit 3`)
	line, stdout := r.startMCP(cmd)
	grandchild, err := strconv.Atoi(line)
	r.ok(err)
	defer func() { _ = syscall.Kill(grandchild, syscall.SIGKILL) }()
	rest, err := io.ReadAll(stdout)
	r.ok(err)
	_ = cmd.Wait()
	if string(rest) != "last" || cmd.ProcessState.ExitCode() != 3 {
		t.Errorf("%v after %q", cmd.ProcessState, rest)
	}
}

func TestMCPUsage(t *testing.T) {
	r := newRig(t)
	r.run(2, "either -- with the server's command, or --to URL", "mcp", "home", "cat")
	r.run(2, "either -- with the server's command, or --to URL", "mcp", "home", "--to", "http://127.0.0.1:1", "--", "cat")
	r.run(2, "--listen goes with --to", "mcp", "home", "--listen", "127.0.0.1:0", "--", "cat")
	r.run(2, "RFC 6901", "mcp", "home", "--redact", "pin", "--", "cat")
	r.run(2, "may not have a user", "mcp", "home", "--to", "http://ada:hunter2@127.0.0.1:1")
	r.run(2, "starting the server", "mcp", "home", "--", "./no-such-server")
}

// TestMCPJavaScript has the JavaScript SDK's client call the reference server. The Go SDK's turn is in internal/mcpproxy.
func TestMCPJavaScript(t *testing.T) {
	t.Parallel()
	dir, _ := filepath.Abs("testdata/mcp-js")
	everything := filepath.Join(dir, "node_modules/@modelcontextprotocol/server-everything/dist/index.js")
	_, sdkErr := os.Stat(everything)
	_, nodeErr := exec.LookPath("node")
	if sdkErr != nil || nodeErr != nil {
		t.Skip(`this needs Node.js 20 or later, and "make mcp-js"`)
	}
	runClient := func(r *rig, args ...string) {
		cmd := exec.CommandContext(r.Context(), "node", append([]string{"client.js"}, args...)...)
		cmd.Dir, cmd.Env = dir, append([]string{"PATH=" + os.Getenv("PATH")}, r.env...)
		if output, err := cmd.CombinedOutput(); err != nil {
			r.Fatalf("client.js: %v\n%s", err, output)
		}
	}
	check := func(r *rig, home string, tasks int) {
		r.run(0, "", "verify", home, "--schema")
		r.run(0, `(result) mcp-servers/everything echo {"message":"message 19"}`, "show", home)
		chain := r.read(home, "audit.jsonl")
		r.noSecret("the chain", chain)
		for text, want := range map[string]int{
			`"type":"mcp_tool_list"`: 1, `"type":"mcp_tool_call"`: 23 + tasks, `"type":"mcp_tool_result"`: 23 + 2*tasks,
			`"reason":"completed"`: 23 + tasks, `"reason":"failed"`: 1, `"reason":"interim: became a task"`: tasks, "mcp.irregular": 0,
		} {
			if got := strings.Count(chain, text); got != want {
				r.Errorf("%s has %s %d times, want %d", home, text, got, want)
			}
		}
	}

	t.Run("stdio", func(t *testing.T) {
		r := newRig(t)
		runClient(r, "stdio", "anchorlog", "mcp", r.path("home"), "--require-record", "--", "node", everything, "stdio")
		check(r, "home", 1)
	})
	t.Run("HTTP", func(t *testing.T) {
		r := newRig(t)
		server, err := startProgram("node", dir, r.path("server.out"), r.env, "server.js")
		r.ok(err)
		r.Cleanup(server.kill)
		serverURL, err := server.awaitURL()
		r.ok(err)
		for way, path := range map[string]string{"http": "/mcp", "sse": "/sse"} {
			proxy := r.background(way, "mcp", way, "--to", serverURL+path, "--listen", "127.0.0.1:0", "--require-record")
			url, err := proxy.awaitURL()
			r.ok(err)
			runClient(r, way, url)
			r.ok(proxy.stop())
			check(r, way, 0)
		}
	})
}
