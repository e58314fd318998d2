package mcpproxy

import (
	"bytes"
	"crypto/rand"
	"strings"

	"github.com/anchorlog/anchorlog/internal/compose"
)

const (
	methodCallTool   = "tools/call"
	methodCancelTask = "tasks/cancel"
)

// A kind says what is recorded of a request and its answer.
type kind int

const (
	kindCall       kind = iota // both are recorded
	kindList                   // the answer is
	kindGreeting               // the answer has the server's name
	kindTaskStatus             // the answer may end a task
	kindTaskResult             // the answer is a task's result
	kindQuiet                  // neither is recorded
	kindTask                   // a call whose answer was a task
)

// kindOf takes every method that it does not know for a call, so that no new or misspelt one passes unseen.
func kindOf(method string) kind {
	switch method {
	case "tools/list", "resources/list", "resources/templates/list", "prompts/list":
		return kindList
	case "initialize", "server/discover":
		return kindGreeting
	case "tasks/get":
		return kindTaskStatus
	case "tasks/result":
		return kindTaskResult
	case "ping", "logging/setLevel", "completion/complete", "tasks/list",
		"resources/subscribe", "resources/unsubscribe", "subscriptions/listen":
		return kindQuiet
	}
	if strings.HasPrefix(method, "notifications/") {
		return kindQuiet
	}
	return kindCall
}

func (o *observer) newCall(ch *channel, m message) *call {
	return &call{
		channel:    ch,
		kind:       kindOf(m.method),
		actionID:   rand.Text(),
		method:     clip(m.method),
		server:     o.server,
		tool:       clip(m.method),
		requestID:  keepIfShort(m.id),
		isSalvaged: m.isSalvaged,
	}
}

// request handles a client's request or notification.
func (o *observer) request(ch *channel, m message) *call {
	params := objectOf(m.params)
	c := o.newCall(ch, m)
	if m.isJoined {
		o.takePlaceOfFirstLine(c)
	}
	switch {
	case m.method == methodCancelTask:
		c.taskID = clip(params.Text("taskId"))
		o.draftCall(c, m, params)
	case c.kind == kindCall:
		o.draftCall(c, m, params)
	case c.kind == kindTaskStatus || c.kind == kindTaskResult:
		c.taskID = clip(params.Text("taskId"))
	case m.method == "notifications/cancelled":
		o.cancel(ch, params)
	}
	// Quiet requests are kept too, or their answers would be taken for those of calls.
	if m.hasID() {
		c.key = requestKey(ch.scope, m.id)
		o.keep(c)
	}
	return c
}

// takePlaceOfFirstLine makes one action of a call that is spread over lines, and of what was salvaged from the first of them.
func (o *observer) takePlaceOfFirstLine(c *call) {
	first := o.calls.findRequest(c.channel, c.requestID)
	if first != nil && first.isSalvaged {
		c.actionID = first.actionID
		o.calls.remove(first)
	}
}

// draftRefused records the calls in a frame that is not passed on.
func (o *observer) draftRefused(ch *channel, f *frame, why string) {
	for _, m := range f.messages {
		if !m.isResponse() && kindOf(m.method) == kindCall {
			c := o.newCall(ch, m)
			o.draftCall(c, m, objectOf(m.params))
			o.draftOutcome(c, outcome{decision: "deny", reason: "refused", error: quote(why)})
		}
	}
}

// draftCall records a request. Any method but tools/call counts as a tool of that name, with its params as the arguments.
func (o *observer) draftCall(c *call, m message, params compose.Object) {
	payload := compose.Object{}
	payload.SetText("server", c.server)
	context := c.context()
	if m.method == methodCallTool && params.Text("name") != "" {
		c.tool = clip(params.Text("name"))
		params.MoveTo(payload, "name", "tool")
		params.MoveTo(payload, "arguments", "arguments")
		// What a user answered belongs where pointers can reach it.
		params.MoveTo(payload, "inputResponses", "inputResponses")
		if len(params) > 0 {
			context["params"] = encode(params)
		}
	} else {
		payload.SetText("tool", m.method)
		params.MoveTo(context, "_meta", "_meta")
		setIfAny(payload, "arguments", withoutMeta(m.params))
	}
	c.arguments = keepIfShort(payload["arguments"])
	o.draftAction(c, "mcp_tool_call", payload, context, compose.Decision{Action: "allow", Reason: "requested; recorded, not policed"})
}

// cancel records that the client no longer waits for a call. The server need not answer it, but still may.
func (o *observer) cancel(ch *channel, params compose.Object) {
	c := o.calls.findRequest(ch, params["requestId"])
	if c == nil || c.kind != kindCall || c.isSettled {
		return
	}
	c.isSettled = true
	text := "the client cancelled the call"
	if params.Text("reason") != "" {
		text += ": " + params.Text("reason")
	}
	o.draftOutcome(c, outcome{reason: "cancelled", error: quote(text)})
}

// keepIfShort copies a value, so that the table does not hold on to the whole frame.
func keepIfShort(value []byte) []byte {
	if len(value) > maxKeptSize {
		return nil
	}
	return bytes.Clone(value)
}

// clip bounds a name that a peer has chosen.
func clip(name string) string { return strings.Clone(name[:min(len(name), maxKeptSize)]) }
