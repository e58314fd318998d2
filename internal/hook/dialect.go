package hook

import (
	"encoding/json"
	"strings"

	"github.com/anchorlog/anchorlog/internal/compose"
)

// A dialect is the design of one agent's hook input.
type dialect struct {
	// stages has the hook events that are about one tool call. Any other becomes an event record.
	stages map[string]stage
	// types has the tools whose arguments are an action's payload, with their action types.
	// Any other is kept as a call to an MCP tool.
	types map[string]string

	// These members of the input have a place of their own in a record.
	session, tool, arguments, result, failure names
	// These members of the input repeat the tool's name, and the user's prompt.
	toolEchoes, promptEchoes names
	// These members of the input may be JSON inside a string.
	jsonStrings names
	// These members of a tool's arguments become the payload's path, command and patch.
	path, command, patch names

	// The functions may be nil.

	// mcpTool recognises a tool of an MCP server. server is "" if the agent does not tell it.
	mcpTool func(input compose.Object, tool string) (server, name string, isMCP bool)
	// unnamedEvent returns the event of an input without a hook_event_name, or "" if it is not a hook's input.
	unnamedEvent func(input compose.Object) string
	// refine corrects the stage where the event alone does not tell how a call ended. It may change the input.
	refine func(input compose.Object, usual stage) stage
}

// A stage is how far a tool call has come. A hook learns of a verdict
// only where it is asked for, so "allow" means that none was seen.
type stage struct {
	decision, reason string
	hasRun           bool
}

var (
	requested = stage{decision: "allow", reason: "requested; recorded, not policed"}
	asked     = stage{decision: "require_approval", reason: "the agent asked for permission"}
	denied    = stage{decision: "deny", reason: "the agent denied permission"}
	completed = stage{decision: "allow", reason: "completed", hasRun: true}
	failed    = stage{decision: "allow", reason: "failed", hasRun: true}
)

// names are the names that one member may have, the preferred one first.
type names []string

// in returns the first of the names that an object has, or else the preferred one.
func (n names) in(o compose.Object) string {
	for _, name := range n {
		if o[name] != nil {
			return name
		}
	}
	return n[0]
}

// event returns the name of an input's event, or "" if it is not a hook's input.
func (d *dialect) event(input compose.Object) string {
	event := input.Text("hook_event_name")
	switch {
	case event != "":
		return event
	case d.unnamedEvent != nil:
		return d.unnamedEvent(input)
	case input.Text("tool_name") != "":
		return "PreToolUse"
	}
	return ""
}

// splitMCPName recognises a tool that is named mcp__SERVER__TOOL.
func splitMCPName(_ compose.Object, tool string) (server, name string, isMCP bool) {
	rest, hasPrefix := strings.CutPrefix(tool, "mcp__")
	server, name, hasServer := strings.Cut(rest, "__")
	return server, name, hasPrefix && hasServer
}

// objectIn returns nil, which has no members, for any value but an object.
func objectIn(value json.RawMessage) compose.Object {
	var o compose.Object
	_ = json.Unmarshal(value, &o)
	return o
}
