//go:build unix

package main

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// startOTLP starts a receiver for the home "home", and returns its URL.
func startOTLP(r *rig, flags ...string) (*process, string) {
	receiver := r.background("otlp", append([]string{"otlp", "home", "--listen", "127.0.0.1:0"}, flags...)...)
	url, err := receiver.awaitURL()
	r.ok(err)
	return receiver, url
}

func TestOTLPCommand(t *testing.T) {
	r := newRig(t)
	r.run(2, "--redact takes an RFC 6901 pointer", "otlp", "home", "--listen", "127.0.0.1:0", "--redact", "pin")
	r.run(2, "--max-request takes a number", "otlp", "home", "--listen", "127.0.0.1:0", "--max-request", "0")
	r.write("file", "no folder")
	r.run(2, "file", "otlp", "file", "--listen", "127.0.0.1:0")

	receiver, url := startOTLP(r, "--max-request", "1", "--redact", "/mistyped")
	post := func(spanName string, wantStatus int) {
		body := `{"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"` + spanName + `"}]}]}]}`
		answer, err := http.Post(url+"/v1/traces", "application/json", strings.NewReader(body))
		r.ok(err)
		defer answer.Body.Close()
		if answer.StatusCode != wantStatus {
			t.Errorf("the status is %d, want %d", answer.StatusCode, wantStatus)
		}
	}
	post("execute_tool search", http.StatusOK)
	post(strings.Repeat("x", 1<<20), http.StatusRequestEntityTooLarge)
	// The receiver leaves the home free for others.
	r.run(0, "", "record", "home")
	post("chat", http.StatusOK)
	r.ok(receiver.stop())
	r.run(0, "3 records", "verify", "home")
	for _, warning := range []string{"larger than 1.0 MiB", "pointer=/mistyped"} {
		if strings.Count(receiver.output(), warning) != 1 {
			t.Errorf("the receiver does not say %q once:\n%s", warning, receiver.output())
		}
	}
}

// TestOTLPFromJavaScript has one program report the same work in each encoding. The Go exporters are in internal/otlp.
func TestOTLPFromJavaScript(t *testing.T) {
	dir, _ := filepath.Abs("testdata/otlp-js")
	_, sdkErr := os.Stat(filepath.Join(dir, "node_modules/@opentelemetry/api"))
	_, nodeErr := exec.LookPath("node")
	if sdkErr != nil || nodeErr != nil {
		t.Skip(`this needs Node.js 20 or later, and "make otlp-js"`)
	}
	r := newRig(t)
	receiver, url := startOTLP(r, "--redact", "/attributes/user.email")
	for _, run := range []struct{ encoding, compression string }{{"json", "gzip"}, {"protobuf", "none"}} {
		cmd := exec.CommandContext(t.Context(), "node", "agent.js", run.encoding)
		cmd.Dir = dir
		cmd.Env = slices.Concat(r.env, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + url, "OTEL_EXPORTER_OTLP_COMPRESSION=" + run.compression})
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("agent.js %s: %v\n%s", run.encoding, err, output)
		}
	}
	r.ok(receiver.stop())

	chain := r.read("home", "audit.jsonl")
	r.noSecret("the chain", chain)
	if strings.Contains(chain, "ann@example.com") {
		t.Errorf("--redact has left the address:\n%s", chain)
	}
	var contents []string
	for line := range strings.Lines(chain) {
		var record struct{ Action, Decision, Detail json.RawMessage }
		r.ok(json.Unmarshal([]byte(line), &record))
		contents = append(contents, string(slices.Concat(record.Action, record.Decision, record.Detail)))
	}
	if len(contents) != 8 || !slices.Equal(contents[:4], contents[4:]) {
		t.Fatalf("want the same 4 records from each encoding:\n%s", strings.Join(contents, "\n"))
	}

	r.run(0, "8 records", "verify", "home", "--schema")
	commands := r.run(0, "API_TOKEN=***REDACTED*** make deploy", "show", "home", "--type", "shell")
	if strings.Contains(commands, "login") {
		t.Errorf("another tool counts as a shell:\n%s", commands)
	}
	for _, want := range []string{"make deploy", "(failed) login", `otlp.span {"name":"invoke_agent helper"`, `otlp.log {"name":"gen_ai.user.message"`} {
		r.run(0, want, "show", "home", "--session", "conv-1")
	}
}
