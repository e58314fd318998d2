package otlp

import (
	"cmp"
	"crypto/rand"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/internal/compose"
)

// The attributes that move from a tool's span to its payload.
const (
	argumentsName = "gen_ai.tool.call.arguments"
	resultName    = "gen_ai.tool.call.result"
)

// An action is a compose.Action whose payload and context keep their members in order.
type action struct {
	compose.Action
	Payload *payload    `json:"payload"`
	Context *spanDetail `json:"context"`
}

// A payload is what a tool was given, and what came of it.
type payload struct {
	// Command is a command line, and Shell is the words before it, if it was given as in ["bash", "-c", "ls"].
	Command   string `json:"command,omitempty"`
	Shell     string `json:"shell,omitempty"`
	Tool      string `json:"tool"`
	Arguments any    `json:"arguments,omitempty"`
	Result    any    `json:"result,omitempty"`
	Error     string `json:"error,omitempty"`

	// commandFrom points to where the command stood in the arguments, and argumentsFrom to the words after it, if those stood apart.
	commandFrom, argumentsFrom string
}

// isToolCall follows OpenTelemetry's conventions for generative AI and for MCP.
func isToolCall(span *spanDetail) bool {
	operation := span.Attributes.text("gen_ai.operation.name")
	onlyNamedSo := operation == "" && strings.HasPrefix(span.Name, "execute_tool ")
	return operation == "execute_tool" || onlyNamedSo || span.Attributes.text("mcp.method.name") == "tools/call"
}

// toolName falls back on the span's name, such as "execute_tool search".
func toolName(span *spanDetail) string {
	name := span.Attributes.text("gen_ai.tool.name")
	if name != "" || len(span.Name) > maxNameSize {
		return name
	}
	_, afterOperation, _ := strings.Cut(span.Name, " ")
	return cmp.Or(afterOperation, span.Name)
}

func hasFailed(span *spanDetail) bool {
	return span.Status == "error" || span.Attributes.text("error.type") != ""
}

// newAction moves a tool's input and output from its span to a payload. The rest of the span is the context.
func newAction(span *spanDetail, startNanoseconds uint64) *action {
	p := &payload{
		Tool:      toolName(span),
		Arguments: span.Attributes.take(argumentsName),
		Result:    span.Attributes.take(resultName),
	}
	if hasFailed(span) {
		p.Error = cmp.Or(span.StatusMessage, span.Attributes.text("error.type"), "error")
		span.StatusMessage = ""
	}
	actionType := "mcp_tool_call"
	if runsCommands(p.Tool, span.Attributes) {
		actionType = cmp.Or(p.takeCommand(), actionType)
	}
	start := timeOf(startNanoseconds)
	if startNanoseconds == 0 {
		start = time.Now()
	}
	common := compose.Action{
		ID:        cmp.Or(span.Attributes.text("gen_ai.tool.call.id"), span.SpanID, rand.Text()),
		TS:        compose.Timestamp(start),
		Source:    cmp.Or(span.service, "otlp"),
		SessionID: span.SessionID,
		Type:      actionType,
	}
	span.SessionID = ""
	return &action{Action: common, Payload: p, Context: span}
}

// newDecision always allows, since a span tells of a call that is over.
func newDecision(span *spanDetail) *compose.Decision {
	reason := "completed"
	if hasFailed(span) {
		reason = "failed"
	}
	return &compose.Decision{Action: "allow", Reason: reason, Findings: []string{}}
}
