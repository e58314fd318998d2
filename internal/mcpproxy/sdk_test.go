package mcpproxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

type note struct {
	Text string `json:"text"`
}

// newSDKServer has one tool, which fails unless its own call is in the home's chain already.
func newSDKServer(home string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "notes", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "echo"}, func(_ context.Context, _ *mcp.CallToolRequest, in note) (*mcp.CallToolResult, note, error) {
		chain, err := os.ReadFile(filepath.Join(home, oatr.ChainFile))
		if err != nil || !bytes.Contains(chain, fmt.Appendf(nil, "%q", in.Text)) {
			return nil, note{}, errors.New("the call is not on disk")
		}
		return nil, in, nil
	})
	return server
}

const sdkCalls = 10

// useSDKClient makes its calls all at once.
func useSDKClient(t *testing.T, transport mcp.Transport, revision, name string) {
	client := mcp.NewClient(&mcp.Implementation{Name: name, Version: "1"}, nil)
	session, err := client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	if err != nil {
		t.Error(err)
		return
	}
	defer session.Close()
	if got := session.InitializeResult().ProtocolVersion; got != revision {
		t.Errorf("the revision is %s", got)
	}
	if _, err := session.ListTools(t.Context(), nil); err != nil {
		t.Error(err)
	}
	var calls sync.WaitGroup
	for i := range sdkCalls {
		calls.Go(func() {
			result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "echo", Arguments: note{fmt.Sprint(name, " ", i)}})
			if err != nil || result.IsError {
				t.Errorf("call %d: %v, %+v", i, err, result)
			}
		})
	}
	calls.Wait()
}

// checkSDKRecords demands that each result is under the id of the call that it echoes.
func checkSDKRecords(t *testing.T, home string, clients int) {
	asked := map[string]string{}
	counts := map[string]int{}
	for _, r := range recordsOf(t, home) {
		payload := r.Action.Payload
		counts[r.Action.Type]++
		switch {
		case payload.Text("server") != "notes":
			t.Errorf("a record of another server: %+v", r)
		case r.Action.Type == "mcp_tool_call":
			asked[r.Action.ID] = string(payload["arguments"])
		case r.Action.Type == "mcp_tool_result" && string(objectOf(payload["result"])["structuredContent"]) != asked[r.Action.ID]:
			t.Errorf("%s is not the result of %s", payload, asked[r.Action.ID])
		}
	}
	if counts["mcp_tool_list"] != clients || len(asked) != clients*sdkCalls || counts["mcp_tool_result"] != clients*sdkCalls {
		t.Errorf("the records are %v", counts)
	}
}

func TestGoSDKOnStdio(t *testing.T) {
	for _, revision := range []string{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			home := newHome(t)
			proxyIn, clientOut := io.Pipe()
			clientIn, proxyOut := io.Pipe()
			var client sync.WaitGroup
			client.Go(func() { useSDKClient(t, &mcp.IOTransport{Reader: clientIn, Writer: clientOut}, revision, "ada") })
			_, err := RunStdio(Options{Home: home}, serverCommand("sdk", home), Stdio{In: proxyIn, Out: proxyOut, Err: os.Stderr})
			must(t, err)
			client.Wait()
			checkSDKRecords(t, home, 1)
		})
	}
}

// Two clients share each proxy, and so use the same request ids at the same time.
func TestGoSDKOnHTTP(t *testing.T) {
	for name, c := range map[string]struct {
		revision string
		opts     *mcp.StreamableHTTPOptions // nil for HTTP+SSE
	}{
		"HTTP+SSE":          {"2024-11-05", nil},
		"sessions, JSON":    {"2025-03-26", &mcp.StreamableHTTPOptions{JSONResponse: true}},
		"sessions, events":  {"2025-11-25", &mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)}},
		"stateless, JSON":   {"2026-07-28", &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true}},
		"stateless, events": {"2026-07-28", &mcp.StreamableHTTPOptions{Stateless: true}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			home := newHome(t)
			server := newSDKServer(home)
			getServer := func(*http.Request) *mcp.Server { return server }
			var handler http.Handler = mcp.NewSSEHandler(getServer, nil)
			if c.opts != nil {
				handler = mcp.NewStreamableHTTPHandler(getServer, c.opts)
			}
			web := newWeb(t, Options{Home: home}, handler.ServeHTTP)
			var clients sync.WaitGroup
			for client, path := range map[string]string{"ada": "", "bob": "/mcp"} {
				var transport mcp.Transport = &mcp.SSEClientTransport{Endpoint: web.url + path}
				if c.opts != nil {
					transport = &mcp.StreamableClientTransport{Endpoint: web.url + path}
				}
				clients.Go(func() { useSDKClient(t, transport, c.revision, client) })
			}
			clients.Wait()
			web.stop()
			checkSDKRecords(t, home, 2)
		})
	}
}

// A refusal has to reach each kind of client as an error, or that would wait for ever.
func TestGoSDKIsToldOfARefusal(t *testing.T) {
	t.Parallel()
	home := brokenHome(t)
	getServer := func(*http.Request) *mcp.Server { return newSDKServer(home) }
	opts := Options{Home: home, RequireRecord: true}
	for want, transport := range map[string]mcp.Transport{
		"503":                   &mcp.SSEClientTransport{Endpoint: newWeb(t, opts, mcp.NewSSEHandler(getServer, nil).ServeHTTP).url},
		"could not be recorded": &mcp.StreamableClientTransport{Endpoint: newWeb(t, opts, mcp.NewStreamableHTTPHandler(getServer, nil).ServeHTTP).url},
	} {
		client := mcp.NewClient(&mcp.Implementation{Name: "ada", Version: "1"}, nil)
		session, err := client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: "2025-11-25"})
		must(t, err)
		_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "echo", Arguments: note{"a"}})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		_ = session.Close()
	}
}
