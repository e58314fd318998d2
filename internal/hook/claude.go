package hook

import (
	"cmp"
	"crypto/rand"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/compose"
	"github.com/anchorlog/anchorlog/internal/display"
)

const claudeName = "claude-code"

// claudeCode reads input such as this, where tool_response or error joins in once the tool has run:
//
//	{"hook_event_name":"PreToolUse","session_id":"…","tool_use_id":"…","tool_name":"Bash","tool_input":{"command":"ls"}}
var claudeCode = &Agent{
	Name:     claudeName,
	Title:    "Claude Code",
	Programs: []string{"claude"},
	Folder: func(userHome string, getenv func(string) string) string {
		return cmp.Or(getenv("CLAUDE_CONFIG_DIR"), filepath.Join(userHome, ".claude"))
	},
	SettingsFile:  "settings.json",
	Settings:      claudeSettings,
	SettingsFiles: "~/.claude/settings.json, or a project's .claude/settings.local.json",
	PointerHint:   "A pointer starts inside the tool's input or, for an MCP tool, with /arguments",

	accepts: func(input compose.Object) bool {
		return input.Text("hook_event_name") != "" || input.Text("tool_name") != ""
	},
	errNotInput: errors.New("stdin is not a hook's JSON object, with a hook_event_name"),
	translate:   translateClaude,
}

// claudeDecisions has the hook events that are about one tool call. A hook learns
// of a verdict only where it is asked for, so "allow" means that none was seen.
var claudeDecisions = map[string]compose.Decision{
	"PreToolUse":         {Action: "allow", Reason: "requested; recorded, not policed"},
	"PermissionRequest":  {Action: "require_approval", Reason: "the agent asked for permission"},
	"PermissionDenied":   {Action: "deny", Reason: "the agent denied permission"},
	"PostToolUse":        {Action: "allow", Reason: "completed"},
	"PostToolUseFailure": {Action: "allow", Reason: "failed"},
}

// claudeTypes has the tools whose input is an action's payload, with their action types.
// Any other is kept as a call to an MCP tool.
var claudeTypes = map[string]string{
	"Bash": "shell", "PowerShell": "shell", "Monitor": "shell",
	"Write": "file_write", "Edit": "file_write", "MultiEdit": "file_write", "NotebookEdit": "file_write",
	"Read": "file_read", "Glob": "file_read", "Grep": "file_read", "LS": "file_read", "NotebookRead": "file_read",
	"WebFetch": "network", "WebSearch": "network",
	"ListMcpResourcesTool": "mcp_tool_list", "ToolSearch": "mcp_tool_list",
}

func claudeSettings(command []string) any {
	words := make([]string, len(command))
	for i, word := range command {
		words[i] = display.ShellWord(word)
	}
	hook := map[string]string{"type": "command", "command": strings.Join(words, " ")}
	// With no matcher beside it, a hook runs for every tool.
	entries := []any{map[string]any{"hooks": []any{hook}}}
	byEvent := map[string]any{"SessionStart": entries, "SessionEnd": entries}
	for event := range claudeDecisions {
		byEvent[event] = entries
	}
	return map[string]any{"hooks": byEvent}
}

func translateClaude(input compose.Object, pointers []string, now time.Time) (*Record, error) {
	// This comes first, since claudeRecord moves these members out of the input.
	var absent []string
	if input["tool_response"] == nil {
		absent = append(absent, "/result")
	}
	if input["error"] == nil {
		absent = append(absent, "/error")
	}
	record := claudeRecord(input, now)
	line, err := compose.Encode(record)
	if err != nil {
		return nil, err
	}
	return &Record{Line: line, Marks: claudeMarks(record, pointers), absent: absent}, nil
}

// claudeRecord maps a hook's input to an compose.ActionRecord or an compose.EventRecord.
// It takes out of the input what has a place of its own, and the rest becomes the context.
func claudeRecord(input compose.Object, now time.Time) any {
	event := cmp.Or(input.Text("hook_event_name"), "PreToolUse")
	tool := input.Text("tool_name")
	usual, isAboutToolCall := claudeDecisions[event]
	if !isAboutToolCall || tool == "" {
		return compose.EventRecord{Event: claudeName + "." + event, Detail: input}
	}
	ts := compose.Timestamp(now)
	actionType, payload := claudePayload(input, event, tool)
	input.MoveTo(payload, "tool_response", "result")
	input.MoveTo(payload, "error", "error")
	return compose.ActionRecord{
		TS: ts,
		Action: compose.Action{
			ID:        cmp.Or(input.TakeText("tool_use_id"), rand.Text()),
			TS:        ts,
			Source:    claudeName,
			SessionID: input.TakeText("session_id"),
			Type:      actionType,
			Payload:   payload,
			Context:   input,
		},
		Decision: compose.Decision{
			Action:   usual.Action,
			Reason:   cmp.Or(input.TakeText("reason"), usual.Reason),
			Findings: []string{},
		},
	}
}

// claudePayload takes tool_input out of a hook's input, and makes an action's payload of it.
func claudePayload(input compose.Object, event, tool string) (actionType string, payload compose.Object) {
	actionType, isKnown := claudeTypes[tool]
	if isKnown {
		payload = input.TakeObject("tool_input")
	}
	if payload == nil {
		return claudeMCPPayload(input, event, tool)
	}
	payload.MoveTo(payload, "file_path", "path")
	payload.MoveTo(payload, "notebook_path", "path")
	if actionType == "shell" {
		actionType = compose.CommandType(payload.Text("command"))
	}
	return actionType, payload
}

// claudeMCPPayload is claudePayload for an MCP tool, which is named mcp__SERVER__TOOL.
// It also serves for a tool that is not known, or whose input is no object.
func claudeMCPPayload(input compose.Object, event, tool string) (actionType string, payload compose.Object) {
	payload = compose.Object{}
	rest, isMCP := strings.CutPrefix(tool, "mcp__")
	server, name, hasServer := strings.Cut(rest, "__")
	if isMCP && hasServer {
		payload.SetText("server", server)
		tool = name
	}
	payload.SetText("tool", tool)
	input.MoveTo(payload, "tool_input", "arguments")
	if strings.HasPrefix(event, "PostToolUse") {
		return "mcp_tool_result", payload
	}
	return "mcp_tool_call", payload
}

// claudeMarks follows each pointer into the payload to every place
// where a record from claudeRecord can hold the same value.
func claudeMarks(record any, pointers []string) oatr.Marks {
	// leftovers points to the members of the hook's input that did not move to the payload.
	leftovers := "/detail"
	var payload compose.Object
	asAction, isAction := record.(compose.ActionRecord)
	if isAction {
		leftovers = "/action/context"
		payload = asAction.Action.Payload
	}

	var marks oatr.Marks
	also := func(places ...string) { marks.Record = append(marks.Record, places...) }
	for _, pointer := range pointers {
		namesPath := pointer == "/file_path" || pointer == "/notebook_path"
		wasRenamed := namesPath && payload[pointer[1:]] == nil && payload["path"] != nil
		if wasRenamed {
			pointer = "/path"
		}
		marks.Payload = append(marks.Payload, pointer)

		wholePayload := pointer == ""
		if wholePayload || pointsInto(pointer, "/result") {
			also(leftovers + "/tool_response" + strings.TrimPrefix(pointer, "/result"))
			// A tool that fails gives all its output as the text of its error.
			also("/action/payload/error", leftovers+"/error")
		}
		if pointsInto(pointer, "/error") {
			also(leftovers + pointer)
		}
		namesTool := wholePayload || pointer == "/tool" || pointer == "/server"
		if namesTool && payload["tool"] != nil {
			also(leftovers + "/tool_name")
		}
		if isAction {
			continue
		}
		// An event that is not known to be about a tool call may still hold a tool's input.
		toolInput := leftovers + "/tool_input"
		also(toolInput + pointer)
		if pointsInto(pointer, "/arguments") {
			also(toolInput + strings.TrimPrefix(pointer, "/arguments"))
		}
		if pointer == "/path" {
			also(toolInput+"/file_path", toolInput+"/notebook_path")
		}
	}
	return marks
}
