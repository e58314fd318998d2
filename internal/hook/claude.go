package hook

import (
	"cmp"
	"path/filepath"
	"runtime"
)

// claudeCode reads input such as this, where tool_response or error joins in once the tool has run:
//
//	{"hook_event_name":"PreToolUse","session_id":"…","tool_use_id":"…","tool_name":"Bash","tool_input":{"command":"ls"}}
//
// Exit code 2 blocks the action. Any other failure is shown to the user. After a prompt
// and at the start of a session, stdout is given to the model, so the hook prints nothing.
var claudeCode = &Agent{
	Name:     "claude-code",
	Title:    "Claude Code",
	Programs: []string{"claude"},
	Folder: func(userHome string, getenv func(string) string) string {
		return cmp.Or(getenv("CLAUDE_CONFIG_DIR"), filepath.Join(userHome, ".claude"))
	},
	SettingsFile:  "settings.json",
	Settings:      func(command []string) any { return claudeSettings(command, runtime.GOOS) },
	SettingsFiles: "~/.claude/settings.json, or a project's .claude/settings.local.json",
	AllowsMark:    true,
	Switches:      []Switch{{Key: "disableAllHooks", Off: true}},

	dialect: dialect{
		stages: map[string]stage{
			"PreToolUse":           requested,
			"PreSkillShellCommand": requested,
			"PermissionRequest":    asked,
			"PermissionDenied":     denied,
			"PostToolUse":          completed,
			"PostToolUseFailure":   failed,
		},
		types: map[string]string{
			"Bash": "shell", "PowerShell": "shell", "Monitor": "shell",
			"Write": "file_write", "Edit": "file_write", "MultiEdit": "file_write", "NotebookEdit": "file_write",
			"Read": "file_read", "Glob": "file_read", "Grep": "file_read", "LS": "file_read", "NotebookRead": "file_read",
			"WebFetch": "network", "WebSearch": "network",
			"ListMcpResourcesTool": "mcp_tool_list", "ToolSearch": "mcp_tool_list",
		},
		session:   names{"session_id"},
		tool:      names{"tool_name"},
		arguments: names{"tool_input"},
		result:    names{"tool_response"},
		failure:   names{"error"},
		path:      names{"file_path", "notebook_path"},
		mcpTool:   splitMCPName,
	},
}

func claudeSettings(command []string, goos string) any {
	// Other agents load these settings too. The line has no guard, for the reason in cursorSettings. They may not know
	// args, so that form is kept for Windows, where either Git Bash or PowerShell would run a line, and none suits both.
	hook := object{"type": "command", "command": shLine(command), "timeout": timeoutSeconds}
	if goos == "windows" {
		hook["command"] = command[0]
		hook["args"] = command[1:]
	}
	return object{"hooks": onEach(group(hook), "SessionStart", "UserPromptSubmit", "PreToolUse", "PreSkillShellCommand",
		"PermissionRequest", "PermissionDenied", "PostToolUse", "PostToolUseFailure", "SessionEnd")}
}
