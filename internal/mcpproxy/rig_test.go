package mcpproxy

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/compose"
)

// TestMain makes the test binary a server on stdio when its arguments are "serve" and a role.
func TestMain(m *testing.M) {
	if len(os.Args) < 3 || os.Args[1] != "serve" {
		slog.SetDefault(slog.New(slog.DiscardHandler))
		_ = os.Setenv("GORACE", "atexit_sleep_ms=0") // or each server lingers for a second
		os.Exit(m.Run())
	}
	switch os.Args[2] {
	case "echo":
		_, _ = io.Copy(os.Stdout, os.Stdin)
	case "long":
		fmt.Print(`{"id":1,"result":"`, strings.Repeat("x ", maxMessageSize/2+100_000), "\"}\nafter\n")
	case "sdk":
		_ = newSDKServer(os.Args[3]).Run(context.Background(), &mcp.StdioTransport{})
	}
}

func serverCommand(role ...string) []string { return append([]string{os.Args[0], "serve"}, role...) }

func newHome(t *testing.T) string { return filepath.Join(t.TempDir(), "home") }

// brokenHome returns a home in which nothing can be recorded.
func brokenHome(t *testing.T) string {
	home := newHome(t)
	must(t, os.WriteFile(home, nil, 0o600))
	return home
}

func skipLongMessagesIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("messages past the limit are slow under the race detector, so -short leaves them out")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func callLine(id, tool string) string {
	return `{"jsonrpc":"2.0","id":` + id + `,"method":"tools/call","params":{"name":"` + tool + `","arguments":{}}}`
}

func answerLine(id, result string) string {
	return `{"jsonrpc":"2.0","id":` + id + `,"result":` + result + `}`
}

type record struct {
	Event    string
	Detail   compose.Object
	Action   compose.Action
	Decision compose.Decision
}

func chainOf(t *testing.T, home string) []byte {
	chain, err := os.ReadFile(filepath.Join(home, oatr.ChainFile))
	if !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	return chain[:bytes.LastIndexByte(chain, '\n')+1]
}

func recordsOf(t *testing.T, home string) []record {
	var records []record
	for line := range bytes.Lines(chainOf(t, home)) {
		var r record
		must(t, json.Unmarshal(line, &r))
		records = append(records, r)
	}
	return records
}

// story gives each record a line, such as "call A pay" or "completed A pay 7". The letter stands for the action's id.
func story(t *testing.T, home string) []string {
	var lines, ids []string
	for _, r := range recordsOf(t, home) {
		if r.Event != "" {
			lines = append(lines, fmt.Sprintf("irregular %s %s", r.Detail.Text("from"), r.Detail["passedOn"]))
			continue
		}
		if !slices.Contains(ids, r.Action.ID) {
			ids = append(ids, r.Action.ID)
		}
		what := strings.TrimPrefix(r.Action.Type, "mcp_tool_")
		if what == "result" {
			what = r.Decision.Reason
		}
		line := fmt.Sprintf("%s %c %s", what, 'A'+slices.Index(ids, r.Action.ID), r.Action.Payload.Text("tool"))
		if result := r.Action.Payload["result"]; len(result) == 1 {
			line += " " + string(result)
		}
		lines = append(lines, strings.TrimSpace(line))
	}
	return lines
}

// wantStory takes the lines of a story with "; " between them.
func wantStory(t *testing.T, home, want string) {
	t.Helper()
	if got := strings.Join(story(t, home), "; "); got != want {
		t.Errorf("the records are\n%s\nwant\n%s", got, want)
	}
}
