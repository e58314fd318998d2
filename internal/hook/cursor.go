package hook

import (
	"path/filepath"
	"runtime"
	"strings"

	"github.com/anchorlog/anchorlog/internal/compose"
)

// cursor reads input such as this, where tool_output is JSON inside a string:
//
//	{"hook_event_name":"postToolUse","conversation_id":"…","tool_use_id":"…","tool_name":"Shell","tool_input":{…},"tool_output":"{…}"}
//
// Exit code 2 blocks the action, and so does a success that prints no JSON.
var cursor = &Agent{
	Name:          "cursor",
	Title:         "Cursor",
	Programs:      []string{"cursor", "cursor-agent"},
	Folder:        func(userHome string, _ func(string) string) string { return filepath.Join(userHome, ".cursor") },
	SettingsFile:  "hooks.json",
	Settings:      func(command []string) any { return cursorSettings(command, runtime.GOOS) },
	SettingsFiles: "~/.cursor/hooks.json, or a project's .cursor/hooks.json",
	RunsHooksOf:   claudeCode,

	answers: answers{success: object{}, failure: func(string) object { return object{} }},
	dialect: dialect{
		// Narrower events, such as beforeShellExecution and afterFileEdit, tell of the same calls again.
		// They are left to become events, so that no call is counted twice.
		stages: map[string]stage{
			"preToolUse": requested, "postToolUse": completed, "postToolUseFailure": failed,
			"PreToolUse": requested, "PostToolUse": completed, "PostToolUseFailure": failed,
		},
		types: map[string]string{
			"Shell": "shell", "Bash": "shell",
			"Write": "file_write", "Edit": "file_write", "StrReplace": "file_write", "Delete": "file_write",
			"Read": "file_read", "Grep": "file_read", "Glob": "file_read", "List": "file_read",
			"WebFetch": "network", "WebSearch": "network",
		},
		session:     names{"conversation_id", "session_id"},
		tool:        names{"tool_name"},
		arguments:   names{"tool_input"},
		result:      names{"tool_output", "result_json", "output"},
		failure:     names{"error_message"},
		path:        names{"file_path"},
		jsonStrings: names{"tool_input", "tool_output", "result_json"},
		mcpTool: func(_ compose.Object, tool string) (server, name string, isMCP bool) {
			name, isMCP = strings.CutPrefix(tool, "MCP:")
			return "", name, isMCP
		},
		refine: func(input compose.Object, usual stage) stage {
			if input.Text("failure_type") == "permission_denied" {
				return denied
			}
			return usual
		},
	},
}

func cursorSettings(command []string, goos string) any {
	// Cursor builds its own line around this one. It appends the input as a here-document, which
	// a guard such as "|| exit 1" would take for itself. On Windows it adds PowerShell's call operator.
	line := strings.TrimPrefix(lineFor(goos, command), "& ")
	hook := object{"command": line, "timeout": timeoutSeconds}
	hooks := onEach(hook, "sessionStart", "beforeSubmitPrompt", "preToolUse", "postToolUse", "postToolUseFailure", "sessionEnd")
	return object{"version": 1, "hooks": hooks}
}
