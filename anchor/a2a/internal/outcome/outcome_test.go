package outcome

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
)

func rpc(result string) string { return `{"jsonrpc":"2.0","id":1,"result":` + result + `}` }

func call(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)
}

func task(state string) string {
	return `{"id":"t","contextId":"c","status":{"state":"` + state + `"}}`
}

func update(state string) string {
	return `{"statusUpdate":{"taskId":"t","contextId":"c","status":{"state":"` + state + `"}}}`
}

func summary(r *Reading) string {
	return fmt.Sprintf("%s/%s %s/%s", r.Failure.Status, r.Failure.Code, r.TaskID, r.ContextID)
}

func TestBodies(t *testing.T) {
	send := call("SendMessage", `{"message":{}}`)
	for name, c := range map[string]struct{ path, request, response, want string }{
		"completed":          {"/", send, rpc(`{"task":` + task("TASK_STATE_COMPLETED") + `}`), "/ t/c"},
		"failed":             {"/", send, rpc(`{"task":` + task("TASK_STATE_FAILED") + `}`), "error/other t/c"},
		"rejected in 0.3":    {"/", send, rpc(`{"kind":"task","id":"t","status":{"state":"rejected"}}`), "rejected/other t/"},
		"a message":          {"/", send, rpc(`{"message":{"contextId":"c"}}`), "/ /c"},
		"a follow-up":        {"/", call("message/send", `{"message":{"taskId":"t","contextId":"c"}}`), "", "/ t/c"},
		"poll of cancelled":  {"/", call("GetTask", `{"id":"t"}`), rpc(task("TASK_STATE_CANCELED")), "error/canceled t/c"},
		"cancel":             {"/", call("CancelTask", `{"id":"t"}`), rpc(task("TASK_STATE_CANCELED")), "/ t/c"},
		"cancel in 0.3":      {"/", call("tasks/cancel", `{"id":"t"}`), rpc(task("canceled")), "/ t/c"},
		"refused cancel":     {"/", call("CancelTask", `{"id":"t"}`), `{"jsonrpc":"2.0","error":{"code":-32002}}`, "error/other t/"},
		"push settings":      {"/", call("GetTaskPushNotificationConfig", `{"id":"p","taskId":"t"}`), rpc(`{}`), "/ t/"},
		"REST send":          {"/a/message:send", `{}`, `{"task":` + task("TASK_STATE_FAILED") + `}`, "error/other t/c"},
		"REST poll":          {"/v1/tasks/t", "", task("TASK_STATE_CANCELLED"), "error/canceled t/c"},
		"REST cancel":        {"/tasks/a%2Fb:cancel", "", task("TASK_STATE_CANCELED"), "/ a/b/c"},
		"REST push settings": {"/tasks/t/pushNotificationConfigs/p", "", `{}`, "/ t/"},
		"push notification":  {"/hook", update("TASK_STATE_FAILED"), "", "/ t/c"},
		"another API":        {"/jobs/t", "", task("failed"), "/ /"},
		"tool error":         {"/mcp", call("tools/call", `{}`), rpc(`{"content":[],"isError":true}`), "error/other /"},
		"tool":               {"/mcp", call("tools/call", `{}`), rpc(`{"structuredContent":{"isError":true},"isError":false}`), "/ /"},
		"MCP task":           {"/mcp", call("tools/call", `{}`), rpc(`{"task":{"taskId":"t","status":"working"}}`), "/ t/"},
		"failed MCP task":    {"/mcp", call("tasks/get", `{"taskId":"t"}`), rpc(`{"taskId":"t","status":"failed"}`), "error/other t/"},
		"MCP cancel":         {"/mcp", call("tasks/cancel", `{"taskId":"t"}`), rpc(`{"taskId":"t","status":"cancelled"}`), "/ t/"},
		"batch":              {"/mcp", `[]`, `[` + rpc(`{}`) + `,` + rpc(`{"isError":true}`) + `]`, "error/other /"},
		"null error":         {"/", send, `{"jsonrpc":"2.0","error":null,"result":{}}`, "/ /"},
		"repeated member":    {"/", send, rpc(`{"isError":false,"isError":true}`), "error/other /"},
		"not JSON":           {"/", "{", "{", "/ /"},
	} {
		r := Begin(c.path, []byte(c.request))
		r.Body([]byte(c.response))
		if got := summary(r); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestStreamsReadAlikeInAnyPieces(t *testing.T) {
	data := func(value string) string { return "data: " + value + "\n\n" }
	working := data(rpc(update("TASK_STATE_WORKING")))
	for name, c := range map[string]struct {
		path string
		// final is the stream through its final event, and rest is what follows. Without a final event, all is rest.
		final, rest, want string
	}{
		"completed":       {"/", working + data(rpc(update("TASK_STATE_COMPLETED"))), ": ping\n\n", "/ t/c"},
		"input required":  {"/", data(rpc(update("TASK_STATE_INPUT_REQUIRED"))), "", "/ t/c"},
		"waiting already": {"/", "", data(rpc(`{"task":` + task("TASK_STATE_INPUT_REQUIRED") + `}`)), "/ t/c"},
		"final in 0.3":    {"/", data(rpc(`{"kind":"status-update","taskId":"t","status":{"state":"working"},"final":true}`)), "", "/ t/"},
		"artifact":        {"/", "", data(rpc(`{"artifactUpdate":{"taskId":"t"}}`)), "/ t/"},
		"failed":          {"/message:stream", data(update("TASK_STATE_FAILED")), "", "error/other t/c"},
		"error":           {"/", working + data(`{"jsonrpc":"2.0","error":{"code":-1}}`), "", "error/other t/c"},
		"REST error":      {"/message:stream", data(`{"error":{"code":500}}`), "", "error/other /"},
		"error event":     {"/", "event: error\ndata: oops\n\n", "", "error/other /"},
		"MCP":             {"/", data(`{"jsonrpc":"2.0","method":"notifications/progress"}`) + data(rpc(`{"isError":true}`)), "", "error/other /"},
		"CRLF and lines":  {"/", "\ufeffdata:{\"jsonrpc\":\"2.0\",\r\ndata:\"result\":{\"isError\":true}}\r\n\r", "\n", "error/other /"},
		"unended event":   {"/", "", working + "data: " + rpc(update("TASK_STATE_FAILED")) + "\n", "/ t/c"},
		"more after all":  {"/", "", data(rpc(`{}`)) + data("paid"), "/ /"},
	} {
		whole := c.final + c.rest
		wantFinal := ""
		if c.final != "" {
			wantFinal = fmt.Sprintf("%x", sha256.Sum256([]byte(c.final)))
		}
		for cut := range len(whole) {
			r := Begin(c.path, nil)
			stream := r.Stream()
			stream.Take([]byte(whole[:cut]))
			stream.Take([]byte(whole[cut:]))
			if summary(r) != c.want || stream.ThroughFinal != wantFinal {
				t.Fatalf("%s, cut at %d: got %q and %q, want %q and %q", name, cut, summary(r), stream.ThroughFinal, c.want, wantFinal)
			}
		}
	}
}

func TestAnEndlessEventIsNotHeld(t *testing.T) {
	r := Begin("/", nil)
	stream := r.Stream()
	piece := []byte("data: " + strings.Repeat("x", 1<<20))
	for range 20 {
		stream.Take(piece)
		if len(stream.event) > maxEventSize {
			t.Fatalf("%d bytes are held", len(stream.event))
		}
	}
	stream.Take([]byte("\n\nevent: error\n\n"))
	if r.Failure.Status != "error" {
		t.Error("the event after it was not read")
	}
}
