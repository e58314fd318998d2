package hook

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/internal/compose"
)

// takeArguments makes the payload of a tool's arguments, and returns the action's type.
func (t *translation) takeArguments(tool string, stage stage) (actionType string) {
	if t.mcpTool != nil {
		server, name, isMCP := t.mcpTool(t.input, tool)
		if isMCP {
			return t.takeAsMCP(server, name, stage)
		}
	}
	actionType, isKnown := t.types[tool]
	if !isKnown {
		return t.takeAsMCP("", tool, stage)
	}
	arguments := t.arguments.in(t.input)
	if actionType == "file_write" && isPatch(t.input.Text(arguments)) {
		t.payload = compose.Object{}
		t.input.MoveTo(t.payload, arguments, "patch")
	} else {
		t.payload = t.input.TakeObject(arguments)
	}
	if t.payload == nil {
		return t.takeAsMCP("", tool, stage)
	}
	if actionType == "shell" {
		t.rename(t.command, "command")
		t.joinCommand()
		return compose.CommandType(t.payload.Text("command"))
	}
	t.rename(t.path, "path")
	if actionType == "file_write" {
		t.describePatch()
	}
	return actionType
}

// takeAsMCP is takeArguments for an MCP tool. It also serves for a tool that is not known, or whose arguments are no object.
func (t *translation) takeAsMCP(server, tool string, stage stage) (actionType string) {
	t.payload = compose.Object{}
	if server != "" {
		t.payload.SetText("server", server)
	}
	t.payload.SetText("tool", tool)
	t.input.MoveTo(t.payload, t.arguments.in(t.input), "arguments")
	if stage.hasRun {
		return "mcp_tool_result"
	}
	return "mcp_tool_call"
}

// rename gives a member of the payload the name that it has for every agent, unless that is taken.
func (t *translation) rename(oldNames names, newName string) {
	for _, name := range oldNames {
		if t.payload[name] != nil && t.payload[newName] == nil {
			t.payload.MoveTo(t.payload, name, newName)
			t.moved["/"+name] = "/" + newName
		}
	}
}

// joinCommand turns a command that is an array of words into a line, which is what people search and redaction knows.
// ["bash","-lc","git pull"] becomes the command "git pull" and the shell "bash -lc".
func (t *translation) joinCommand() {
	var words []string
	err := json.Unmarshal(t.payload["command"], &words)
	if err != nil || len(words) == 0 {
		return
	}
	// A pointer to one word now has to hide the line.
	t.moved["/command"] = "/command"
	runsScript := len(words) == 3 &&
		slices.Contains([]string{"sh", "bash", "zsh"}, path.Base(words[0])) &&
		slices.Contains([]string{"-c", "-lc"}, words[1])
	if runsScript && t.payload["shell"] == nil {
		t.payload["shell"] = compose.Raw(shLine(words[:2]))
		t.payload["command"] = compose.Raw(words[2])
		return
	}
	t.payload["command"] = compose.Raw(shLine(words))
}

// isPatch recognises the argument of the tool apply_patch.
func isPatch(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), "*** Begin Patch") }

// describePatch adds the file that a patch changes as the payload's path, or several as its paths.
func (t *translation) describePatch() {
	for _, name := range t.patch {
		if isPatch(t.payload.Text(name)) {
			t.rename(names{name}, "patch")
		}
	}
	if t.payload["path"] != nil || t.payload["paths"] != nil {
		return
	}
	var files []string
	for line := range strings.Lines(t.payload.Text("patch")) {
		heading, file, _ := strings.Cut(line, ": ")
		switch heading {
		case "*** Add File", "*** Update File", "*** Delete File", "*** Move to":
			files = append(files, strings.TrimSpace(file))
		}
	}
	if len(files) == 1 {
		t.payload["path"] = compose.Raw(files[0])
	} else if len(files) > 1 {
		t.payload["paths"] = compose.Raw(files)
		t.patchedFiles = len(files)
	}
}
