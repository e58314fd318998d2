package hook

import (
	"cmp"
	"path/filepath"

	"github.com/anchorlog/anchorlog/internal/compose"
)

// copilot reads input in two forms, neither of which has an id for the call. The first comes if the
// settings spell the event PreToolUse, and from VS Code. The second comes if they spell it preToolUse.
//
//	{"hook_event_name":"PreToolUse","session_id":"…","timestamp":"…","tool_name":"Bash","tool_input":{"command":"ls"}}
//	{"sessionId":"…","timestamp":1785662047000,"toolName":"bash","toolArgs":"{\"command\":\"ls\"}"}
//
// Any exit code but 0 blocks the tool. A line of the type "progress" is shown to the user, and decides nothing.
var copilot = &Agent{
	Name:     "copilot",
	Title:    "Copilot CLI",
	Programs: []string{"copilot"},
	Folder: func(userHome string, getenv func(string) string) string {
		return cmp.Or(getenv("COPILOT_HOME"), filepath.Join(userHome, ".copilot"))
	},
	SettingsFile:  "hooks/anchorlog.json",
	Settings:      copilotSettings,
	SettingsFiles: "~/.copilot/hooks/anchorlog.json, or a project's .github/hooks/anchorlog.json",
	Switches:      []Switch{{Key: "disableAllHooks", Off: true}, {File: "settings.json", Key: "disableAllHooks", Off: true}},

	answers: answers{
		mustSucceed: true,
		failure:     func(message string) object { return object{"type": "progress", "message": message} },
	},
	dialect: dialect{
		// PermissionRequest is not here, because Copilot fires it before it knows whether it has to ask.
		stages: map[string]stage{"PreToolUse": requested, "PostToolUse": completed, "PostToolUseFailure": failed},
		types: map[string]string{
			"bash": "shell", "powershell": "shell", "write_bash": "shell", "write_powershell": "shell",
			"create": "file_write", "edit": "file_write", "apply_patch": "file_write",
			"view": "file_read", "grep": "file_read", "rg": "file_read", "glob": "file_read",
			"web_fetch": "network", "web_search": "network",
			// The first form borrows Claude Code's names.
			"Bash": "shell", "Write": "file_write", "Edit": "file_write",
			"Read": "file_read", "Grep": "file_read", "Glob": "file_read", "WebFetch": "network", "WebSearch": "network",
			// VS Code has tools of its own.
			"run_in_terminal": "shell", "create_file": "file_write", "insert_edit_into_file": "file_write",
			"replace_string_in_file": "file_write", "multi_replace_string_in_file": "file_write",
			"read_file": "file_read", "list_dir": "file_read", "file_search": "file_read", "grep_search": "file_read",
			"fetch_webpage": "network",
		},
		session:      names{"session_id", "sessionId"},
		tool:         names{"tool_name", "toolName"},
		arguments:    names{"tool_input", "toolArgs", "toolInput"},
		result:       names{"tool_result", "toolResult", "tool_response"},
		failure:      names{"error"},
		promptEchoes: names{"initial_prompt", "initialPrompt", "transformedPrompt"},
		path:         names{"file_path", "filePath"},
		patch:        names{"input"},
		jsonStrings:  names{"tool_input", "toolArgs"},
		unnamedEvent: copilotEvent,
		refine:       copilotOutcome,
	},
}

func copilotSettings(command []string) any {
	hook := object{
		"type": "command",
		// The shell succeeds even if the program is gone or crashes.
		"bash":       shLine(command) + " || exit 0",
		"powershell": powerShellLine(command) + "; exit 0",
		"timeoutSec": timeoutSeconds,
	}
	// With these spellings, the input names its event.
	hooks := onEach(hook, "SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "SessionEnd")
	return object{"version": 1, "hooks": hooks}
}

// copilotEvent tells the event of the second form from its members, where they leave no doubt.
func copilotEvent(input compose.Object) string {
	has := func(name string) bool { return input[name] != nil }
	switch {
	case !has("timestamp"):
		return ""
	case has("hookEventName"):
		return input.Text("hookEventName")
	case has("toolResult"):
		return "PostToolUse"
	case has("toolArgs") && has("error"):
		return "PostToolUseFailure"
	case has("toolArgs"):
		return "PreToolUse"
	case has("prompt") && !has("transformedPrompt"):
		return "UserPromptSubmit"
	case has("source"):
		return "SessionStart"
	case has("reason"):
		return "SessionEnd"
	}
	return "unnamed"
}

// copilotOutcome reads how a call ended, since older versions give every ending to the hook for successes.
func copilotOutcome(input compose.Object, usual stage) stage {
	switch objectIn(input["toolResult"]).Text("resultType") {
	case "failure":
		return failed
	case "denied":
		return denied
	}
	return usual
}
