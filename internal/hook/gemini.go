package hook

import (
	"cmp"
	"path/filepath"
	"runtime"

	"github.com/anchorlog/anchorlog/internal/compose"
)

// gemini reads input such as this, which has no id for the call. A tool that failed has an error inside tool_response.
//
//	{"hook_event_name":"BeforeTool","session_id":"…","timestamp":"…","tool_name":"run_shell_command","tool_input":{"command":"ls"}}
//
// Any exit code above 1 blocks the action. If stdout is empty, Gemini takes stderr for the hook's answer.
var gemini = &Agent{
	Name:     "gemini",
	Title:    "Gemini CLI",
	Programs: []string{"gemini"},
	Folder: func(userHome string, getenv func(string) string) string {
		return filepath.Join(cmp.Or(getenv("GEMINI_CLI_HOME"), userHome), ".gemini")
	},
	SettingsFile:   "settings.json",
	Settings:       func(command []string) any { return geminiSettings(command, runtime.GOOS) },
	SettingsFiles:  "~/.gemini/settings.json, or a project's .gemini/settings.json",
	AllowsComments: true,
	Switches:       []Switch{{Key: "hooksConfig.enabled", Off: false}, {Key: "hooksConfig.disabled", IsList: true}},

	answers: answers{
		success: object{},
		failure: func(message string) object { return object{"systemMessage": message} },
	},
	dialect: dialect{
		stages: map[string]stage{"BeforeTool": requested, "AfterTool": completed},
		types: map[string]string{
			"run_shell_command": "shell", "write_file": "file_write", "replace": "file_write",
			"read_file": "file_read", "read_many_files": "file_read", "list_directory": "file_read",
			"glob": "file_read", "grep_search": "file_read", "search_file_content": "file_read",
			"web_fetch": "network", "google_web_search": "network",
		},
		session:    names{"session_id"},
		tool:       names{"tool_name"},
		toolEchoes: names{"mcp_context", "original_request_name"},
		arguments:  names{"tool_input"},
		result:     names{"tool_response"},
		failure:    names{"error"},
		path:       names{"file_path", "absolute_path", "dir_path"},
		mcpTool:    geminiMCPTool,
		refine:     geminiFailure,
	},
}

func geminiSettings(command []string, goos string) any {
	// A shell that cannot find the program exits with 127, which would block every tool.
	line := shLine(command) + " || exit 1"
	if goos == "windows" {
		line = powerShellLine(command) + "; if (-not $?) { exit 1 }"
	}
	hook := object{"name": "anchorlog", "type": "command", "command": line, "timeout": timeoutSeconds * 1000}
	return object{"hooks": onEach(group(hook), "SessionStart", "BeforeAgent", "BeforeTool", "AfterTool", "SessionEnd")}
}

// geminiMCPTool goes by mcp_context, since a server's tool may have the name of a built-in one.
func geminiMCPTool(input compose.Object, tool string) (server, name string, isMCP bool) {
	context := objectIn(input["mcp_context"])
	return context.Text("server_name"), cmp.Or(context.Text("tool_name"), tool), context != nil
}

// geminiFailure moves a tool's error out of its response, to where other agents have it.
func geminiFailure(input compose.Object, usual stage) stage {
	response := objectIn(input["tool_response"])
	if response["error"] == nil || string(response["error"]) == "null" {
		return usual
	}
	response.MoveTo(input, "error", "error")
	input["tool_response"] = compose.Raw(response)
	return failed
}
