//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	protocol "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/a2aproject/a2a-go/v2/a2asrv/push"

	"github.com/anchorlog/anchorlog/anchor/a2a"
)

// jsPeers returns the folder of the JavaScript client and server, or skips the test.
func jsPeers(t *testing.T) string {
	dir, _ := filepath.Abs("testdata/a2a-js")
	_, sdkErr := os.Stat(filepath.Join(dir, "node_modules/@a2a-js/sdk"))
	_, nodeErr := exec.LookPath("node")
	if sdkErr != nil || nodeErr != nil {
		t.Skip(`this needs Node.js 20 or later, and "make a2a-js"`)
	}
	return dir
}

// TestProxySDKs has a buyer call a seller, who delegates to an escrow and pushes to the buyer's webhook. No agent knows of the proxies.
func TestProxySDKs(t *testing.T) {
	t.Parallel()
	t.Run("Go", func(t *testing.T) { testSDKs(t, startGoAgent, runGoClient) })
	t.Run("JavaScript client", func(t *testing.T) {
		dir := jsPeers(t)
		testSDKs(t, startGoAgent, jsClient(dir))
	})
	t.Run("JavaScript server", func(t *testing.T) {
		dir := jsPeers(t)
		startAgent := func(r *rig, delegateURL string) string {
			p, err := startProgram("node", dir, r.path("agent.out"), r.env, "server.js", delegateURL)
			r.ok(err)
			r.Cleanup(p.kill)
			url, err := p.awaitURL()
			r.ok(err)
			return url
		}
		testSDKs(t, startAgent, runGoClient, jsClient(dir))
	})
}

// An sdkClient makes seven calls in each of the two bindings.
type sdkClient func(r *rig, agentURL, webhookURL string)

func jsClient(dir string) sdkClient {
	return func(r *rig, agentURL, webhookURL string) {
		cmd := exec.CommandContext(r.Context(), "node", "client.js", agentURL, webhookURL)
		cmd.Dir, cmd.Env = dir, r.env
		if output, err := cmd.CombinedOutput(); err != nil {
			r.Fatalf("client.js: %v\n%s", err, output)
		}
	}
}

func testSDKs(t *testing.T, startAgent func(r *rig, delegateURL string) string, clients ...sdkClient) {
	r := newProxyRig(t, "buyer", "seller", "escrow")
	var completions atomic.Int64
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		if body, _ := io.ReadAll(req.Body); bytes.Contains(body, []byte("TASK_STATE_COMPLETED")) {
			completions.Add(1)
		}
	}))
	defer webhook.Close()

	// Only the seller keeps a chain for each counterparty. Nobody is told another's DID.
	hooks := r.proxy("buyer", "callee", webhook.URL)
	escrow := r.proxy("escrow", "callee", startGoAgent(r.rig, ""))
	toHooks := r.proxy("seller", "caller", hooks.url, "--chain-per-peer")
	toEscrow := r.proxy("seller", "caller", escrow.url)
	seller := r.proxy("seller", "callee", startAgent(r.rig, toEscrow.url), "--push", hooks.url+"="+toHooks.url)
	toSeller := r.proxy("buyer", "caller", seller.url)
	for _, run := range clients {
		run(r.rig, toSeller.url, hooks.url+"/done")
	}
	rounds := 2 * len(clients)
	r.await("every push has come", func() bool { return completions.Load() == int64(rounds) })
	r.await("every push is answered", func() bool { return len(r.records("seller")) == rounds*(7+1+3) })
	for _, p := range []runningProxy{toSeller, seller, toEscrow, toHooks, escrow, hooks} {
		r.ok(p.stop())
	}

	outcomes, delegating := map[string]int{}, map[string]bool{}
	for _, record := range r.records("buyer") {
		outcomes[strings.TrimSpace(fmt.Sprint(record.Role(), " ", record.Status, " ", record.ErrorCode))]++
		input, err := a2a.HomePayloads(r.path("buyer")).Get(record.InputHash)
		r.ok(err)
		delegating[record.CallID] = bytes.Contains(input, []byte(`"delegate"`))
	}
	want := map[string]int{"caller success": 5 * rounds, "caller error other": rounds, "caller error canceled": rounds, "callee success": 3 * rounds}
	if !maps.Equal(outcomes, want) {
		t.Errorf("the buyer's outcomes are %v, want %v", outcomes, want)
	}
	for _, record := range r.records("escrow") {
		if !delegating[record.ParentCallID] {
			t.Errorf("the escrow's call has the parent %q, which is no call that was to be delegated, or has another child", record.ParentCallID)
		}
		delete(delegating, record.ParentCallID)
	}

	// The seller's chains are enrolled from the proxy's list, and the proxies have done all the anchoring.
	fleet := strings.TrimSpace(r.run(0, "", "fleet", "init", "fleet", "--policy", "log/policy"))
	enrol := exec.CommandContext(t.Context(), "anchorlog", "fleet", "enrol", "fleet")
	enrol.Dir, enrol.Env, enrol.Stdin = r.dir, r.env, strings.NewReader(r.read("seller/peers/enrol.txt"))
	if output, err := enrol.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("Enrolled 3 ids")) {
		t.Fatalf("fleet enrol: %v\n%s", err, output)
	}
	lines := strings.SplitAfter(r.roster, "\n")
	r.write("roster", lines[0]+lines[2])
	r.run(0, "", "a2a", "import", "store", "--roster", "roster", "--policy", "log/policy", "--fleet", r.dids["seller"]+"="+fleet,
		"--fleet-pack", "fleet", "buyer", "escrow", "seller")
	calls := rounds * (7 + 1 + 3)
	r.run(0, fmt.Sprintf("%d calls: %d matched\n", calls, calls), "a2a", "check", "store")
}

// startGoAgent starts an agent that does what its message's text says.
func startGoAgent(r *rig, delegateURL string) string {
	execute := func(ctx context.Context, task *a2asrv.ExecutorContext) iter.Seq2[protocol.Event, error] {
		return func(yield func(protocol.Event, error) bool) {
			text := task.Message.Parts[0].Text()
			var err error
			if text == "delegate" && delegateURL != "" {
				err = delegate(ctx, delegateURL, *task.Message)
			}
			if text == "plain" || text == "delegate" {
				yield(protocol.NewMessage(protocol.MessageRoleAgent, protocol.NewTextPart("done")), err)
				return
			}
			yield(protocol.NewSubmittedTask(task, task.Message), nil)
			switch text {
			case "wait":
				<-ctx.Done()
			case "fail":
				yield(protocol.NewStatusUpdateEvent(task, protocol.TaskStateFailed, nil), nil)
			default:
				yield(protocol.NewArtifactEvent(task, protocol.NewTextPart("paid")), nil)
				yield(protocol.NewStatusUpdateEvent(task, protocol.TaskStateCompleted, nil), nil)
			}
		}
	}
	sender := push.NewHTTPPushSender(&push.HTTPSenderConfig{AllowPrivateNetworks: true})
	handler := a2asrv.NewHandler(a2asrv.AgentExecutorFunc(execute), a2asrv.WithPushNotifications(push.NewInMemoryStore(), sender))
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	r.Cleanup(server.Close)
	mux.Handle("/rpc", a2asrv.NewJSONRPCHandler(handler))
	mux.Handle("/rest/", http.StripPrefix("/rest", a2asrv.NewRESTHandler(handler)))
	mux.Handle(a2asrv.WellKnownAgentCardPath, a2asrv.NewStaticAgentCardHandler(&protocol.AgentCard{
		Name:         "agent",
		Capabilities: protocol.AgentCapabilities{Streaming: true, PushNotifications: true},
		SupportedInterfaces: []*protocol.AgentInterface{
			protocol.NewAgentInterface(server.URL+"/rpc", protocol.TransportProtocolJSONRPC),
			protocol.NewAgentInterface(server.URL+"/rest", protocol.TransportProtocolHTTPJSON),
		},
	}))
	return server.URL
}

func newGoClient(ctx context.Context, url string, binding protocol.TransportProtocol) (*a2aclient.Client, error) {
	card, err := agentcard.DefaultResolver.Resolve(ctx, url)
	if err != nil {
		return nil, err
	}
	return a2aclient.NewFromCard(ctx, card, a2aclient.WithConfig(a2aclient.Config{PreferredTransports: []protocol.TransportProtocol{binding}}))
}

func delegate(ctx context.Context, url string, message protocol.Message) error {
	client, err := newGoClient(ctx, url, protocol.TransportProtocolJSONRPC)
	if err != nil {
		return err
	}
	message.TaskID, message.ContextID = "", ""
	_, err = client.SendMessage(ctx, &protocol.SendMessageRequest{Message: &message})
	return err
}

func runGoClient(r *rig, agentURL, webhookURL string) {
	ctx := r.Context()
	ask := func(text string) *protocol.SendMessageRequest {
		return &protocol.SendMessageRequest{Message: protocol.NewMessage(protocol.MessageRoleUser, protocol.NewTextPart(text))}
	}
	for _, binding := range []protocol.TransportProtocol{protocol.TransportProtocolJSONRPC, protocol.TransportProtocolHTTPJSON} {
		client, err := newGoClient(ctx, agentURL, binding)
		r.ok(err)
		pushed := ask("push")
		pushed.Config = &protocol.SendMessageConfig{PushConfig: &protocol.PushConfig{URL: webhookURL}}
		for _, request := range []*protocol.SendMessageRequest{ask("plain"), ask("fail"), ask("delegate"), pushed} {
			_, err = client.SendMessage(ctx, request)
			r.ok(err)
		}
		for _, err := range client.SendStreamingMessage(ctx, ask("stream")) {
			r.ok(err)
		}
		// The task is cancelled while its stream is open, which shows that the first event was not held back.
		for event, err := range client.SendStreamingMessage(ctx, ask("wait")) {
			r.ok(err)
			if task, isTask := event.(*protocol.Task); isTask && !task.Status.State.Terminal() {
				_, err := client.CancelTask(ctx, &protocol.CancelTaskRequest{ID: task.ID})
				r.ok(err)
			}
		}
	}
}
