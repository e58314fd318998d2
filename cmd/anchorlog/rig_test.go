//go:build unix

package main

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
)

const rigOrigin = "log.example/test"

// A rig runs anchorlog's commands and servers as processes, in a folder that holds the file "policy".
type rig struct {
	*testing.T
	dir    string
	env    []string
	url    string // the log's
	policy *policy.Policy

	mu       sync.Mutex
	installs int
	receipts []*anchor.Receipt // every one that was returned
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	dir := t.TempDir()
	return &rig{T: t, dir: dir, env: []string{"GORACE=atexit_sleep_ms=0", "HOME=" + dir}}
}

func (r *rig) keep(receipt *anchor.Receipt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.receipts = append(r.receipts, receipt)
}

// write replaces a file in one step, so that a server that is just starting never reads half of it.
func (r *rig) write(name, text string) {
	r.Helper()
	r.ok(durable.WriteFile(r.path(name), []byte(text), 0o600))
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) await(what string, condition func() bool) {
	r.Helper()
	if !eventually(condition) {
		r.Fatalf("gave up waiting until %s", what)
	}
}

func (r *rig) path(elem ...string) string { return filepath.Join(r.dir, filepath.Join(elem...)) }

func (r *rig) read(elem ...string) string {
	text, err := os.ReadFile(r.path(elem...))
	r.ok(err)
	return string(text)
}

// run demands an exit code and some text of anchorlog, and returns its stdout. Leading arguments with = go into its environment.
func (r *rig) run(code int, text string, args ...string) string {
	r.Helper()
	env := append([]string{}, r.env...)
	for ; strings.Contains(args[0], "="); args = args[1:] {
		env = append(env, args[0])
	}
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "anchorlog", args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = r.dir, env, &stdout, &stderr
	if args[0] == "record" {
		cmd.Stdin = strings.NewReader(`{"type":"note"}` + "\n")
	}
	err := cmd.Run()
	output := stdout.String() + stderr.String()
	if cmd.ProcessState.ExitCode() != code || !strings.Contains(output, text) {
		r.Fatalf("%q: %v, want exit code %d and %q in:\n%s", args, err, code, text, output)
	}
	r.noSecret(fmt.Sprint(args), output)
	return stdout.String()
}

func (r *rig) noSecret(where, text string) {
	r.Helper()
	if strings.Contains(text, "hunter2") || strings.Contains(text, "w0rd") {
		r.Errorf("%s shows the password:\n%s", where, text)
	}
}

func (r *rig) background(name string, args ...string) *process {
	r.Helper()
	p, err := startProcess(r.dir, r.path(fmt.Sprint(name, "-", time.Now().UnixNano(), ".out")), r.env, args...)
	r.ok(err)
	r.Cleanup(func() {
		p.kill()
		if strings.Contains(p.output(), "DATA RACE") { // a killed process has no exit code to say so
			r.Errorf("%s has a data race", name)
		}
		if r.noSecret(name, p.output()); r.Failed() {
			r.Logf("%s:\n%s", name, p.output())
		}
	})
	return p
}

func (r *rig) clientAt(url string) *client.Client {
	p, err := policy.Parse([]byte(strings.Replace(r.read("policy"), r.url, url, 1)))
	r.ok(err)
	c, err := client.New(p, p.Logs[0], client.Options{})
	r.ok(err)
	return c
}

// A series is an install's statements up to one of them.
type series struct {
	key  ed25519.PrivateKey
	tree anchor.Tree
	leaf []byte
}

func (r *rig) newSeries() series {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.installs++
	seed := sha256.Sum256(fmt.Append(nil, r.installs))
	return series{key: ed25519.NewKeyFromSeed(seed[:])}
}

func (s series) id() anchor.ID { return anchor.IDOf(s.key) }

// next signs for one more record. Different records make rivals.
func (s series) next(record string) series {
	p := anchor.NewProver(s.tree)
	p.Append(anchor.LeafHash([]byte(record)))
	statement := &anchor.Statement{Seq: p.Size(), Root: p.Root(), Log: rigOrigin}
	var proofErr error
	if s.leaf != nil {
		statement.Log, statement.Prev = "", anchor.LeafHash(s.leaf)
		statement.Proof, proofErr = p.ConsistencyProof()
	}
	leaf, err := statement.Sign(s.key)
	if err := errors.Join(proofErr, err); err != nil {
		panic(err)
	}
	return series{s.key, p.Tree, leaf}
}

func isOutage(err error) bool {
	if p, ok := errors.AsType[*client.Problem](err); ok {
		return p.Status == http.StatusServiceUnavailable
	}
	return errors.Is(err, client.ErrUnreachable)
}

func (r *rig) wantOutage(err error) {
	if !isOutage(err) {
		r.Errorf("neither an answer nor an outage: %v", err)
	}
}

// audit replays the log that c reads, and demands every receipt's statement, accepted, at its index.
func (r *rig) audit(c *client.Client) {
	r.Helper()
	checkpoint, err := c.Checkpoint(r.Context())
	r.ok(err)
	replayer, err := registry.OpenReplayer(r.TempDir(), rigOrigin, slog.Default())
	r.ok(err)
	defer replayer.Close()
	accepted := map[uint64]anchor.Hash{}
	r.ok(replayer.Advance(r.Context(), c, checkpoint.Head, func(leaf *registry.Leaf) error {
		if leaf.Fault != nil {
			return leaf.Fault
		}
		if leaf.Accepted {
			accepted[leaf.Index] = leaf.Hash
		}
		return nil
	}))
	for _, receipt := range r.receipts {
		if accepted[receipt.Index] != anchor.LeafHash(receipt.Leaf) {
			r.Errorf("the receipt for index %d is not of an accepted statement in the log", receipt.Index)
		}
		head, err := policy.ParseHead(receipt.Checkpoint)
		r.ok(err)
		r.ok(replayer.Advance(r.Context(), c, head, nil))
	}
	r.run(0, "ok: 1 log replayed", "monitor", "monitor", "--policy", "policy", "--once")
}
