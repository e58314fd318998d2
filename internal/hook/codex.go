package hook

import (
	"cmp"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/anchorlog/anchorlog/internal/compose"
)

// codex reads input that is laid out like Claude Code's. The tool apply_patch has its patch in place of a command:
//
//	{"hook_event_name":"PreToolUse","session_id":"…","tool_use_id":"…","tool_name":"apply_patch","tool_input":{"command":"*** Begin…"}}
//
// Exit code 2 blocks the action, and stdout may be given to the model.
var codex = &Agent{
	Name:     "codex",
	Title:    "Codex",
	Programs: []string{"codex"},
	Folder: func(userHome string, getenv func(string) string) string {
		return cmp.Or(getenv("CODEX_HOME"), filepath.Join(userHome, ".codex"))
	},
	SettingsFile:  "hooks.json",
	Settings:      func(command []string) any { return codexSettings(command, runtime.GOOS) },
	SettingsFiles: "~/.codex/hooks.json, or a project's .codex/hooks.json",
	NextStep:      "Start Codex, type /hooks and trust the new hooks. Until then it skips them, and nothing is recorded.",
	Switches: []Switch{
		{File: "config.toml", Key: "features.hooks", Off: false},
		{File: "config.toml", Key: "features.codex_hooks", Off: false}, // its older name
	},

	dialect: dialect{
		stages: map[string]stage{"PreToolUse": requested, "PermissionRequest": asked, "PostToolUse": completed},
		types: map[string]string{
			"Bash": "shell", "shell": "shell", "local_shell": "shell", "shell_command": "shell", "exec_command": "shell",
			"apply_patch": "file_write", "view_image": "file_read",
			"list_mcp_resources": "mcp_tool_list", "list_mcp_resource_templates": "mcp_tool_list",
		},
		session:   names{"session_id"},
		tool:      names{"tool_name"},
		arguments: names{"tool_input"},
		result:    names{"tool_response"},
		failure:   names{"error"},
		command:   names{"cmd"},
		patch:     names{"command", "input"},
		mcpTool:   splitMCPName,
	},
}

// isFromCodex tells Codex's input from Claude Code's. Codex's schemas demand turn_id and model within a turn, and
// either alone proves nothing. Outside a turn, only the place of the transcript tells.
func isFromCodex(input compose.Object) bool {
	transcript := strings.ReplaceAll(input.Text("transcript_path"), `\`, "/")
	return input["turn_id"] != nil && input["model"] != nil || strings.Contains(transcript, "/.codex/sessions/")
}

// codexSessionEndSeconds is the longest timeout that Codex allows for the end of a session.
const codexSessionEndSeconds = 3

func codexSettings(command []string, goos string) any {
	entry := func(seconds int) object {
		return group(object{"type": "command", "command": lineFor(goos, command), "timeout": seconds})
	}
	hooks := onEach(entry(timeoutSeconds), "SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse")
	hooks["SessionEnd"] = []any{entry(codexSessionEndSeconds)}
	return object{"hooks": hooks}
}
