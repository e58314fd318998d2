package main

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
)

const claudeCode = "claude-code"

// claudeVerdicts has the hook events that are about one tool call. A hook learns
// of a verdict only where it is asked for, so "allow" means that none was seen.
var claudeVerdicts = map[string][2]string{
	"PreToolUse":         {"allow", "requested; recorded, not policed"},
	"PermissionRequest":  {"require_approval", "the agent asked for permission"},
	"PermissionDenied":   {"deny", "the agent denied permission"},
	"PostToolUse":        {"allow", "completed"},
	"PostToolUseFailure": {"allow", "failed"},
}

// claudeTypes has the tools whose input is an action's payload. Any other is kept as an mcp_tool_call.
var claudeTypes = map[string]string{
	"Bash": "shell", "PowerShell": "shell", "Monitor": "shell",
	"Write": "file_write", "Edit": "file_write", "MultiEdit": "file_write", "NotebookEdit": "file_write",
	"Read": "file_read", "Glob": "file_read", "Grep": "file_read", "LS": "file_read", "NotebookRead": "file_read",
	"WebFetch": "network", "WebSearch": "network",
	"ListMcpResourcesTool": "mcp_tool_list", "ToolSearch": "mcp_tool_list",
}

func printClaudeSettings(cmd *cobra.Command, home string, secret []string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	if home, err = filepath.Abs(home); err != nil {
		return err
	}
	command := display.ShellWord(filepath.ToSlash(program)) + " record " + display.ShellWord(filepath.ToSlash(home)) + " --from " + claudeCode
	for _, pointer := range secret {
		command += " --redact " + display.ShellWord(pointer)
	}
	// With no matcher, a hook runs for every tool.
	entry := []any{map[string]any{"hooks": []any{map[string]string{"type": "command", "command": command}}}}
	hooks := map[string]any{"SessionStart": entry, "SessionEnd": entry}
	for event := range claudeVerdicts {
		hooks[event] = entry
	}
	fmt.Fprintln(cmd.ErrOrStderr(), "Merge this into ~/.claude/settings.json, or a project's .claude/settings.local.json:")
	return cli.PrintJSON(cmd, map[string]any{"hooks": hooks})
}

// hookInput records each JSON object of a hook's stdin, however it is laid out.
func (r *recorder) hookInput(in io.Reader) error {
	input, err := io.ReadAll(io.LimitReader(in, oatr.MaxRecordSize+1))
	if err != nil {
		return err
	}
	if len(input) > oatr.MaxRecordSize {
		return fmt.Errorf("the hook's input is longer than %d MiB, the limit for a record", oatr.MaxRecordSize>>20)
	}
	// A tool's output can hold any bytes, and the action is worth more than they are.
	input = quoteDeepValues(bytes.ToValidUTF8(input, []byte("\ufffd")))
	d := json.NewDecoder(bytes.NewReader(input))
	for done := 0; ; done++ {
		var hook jsonObject
		err := d.Decode(&hook)
		switch {
		case errors.Is(err, io.EOF) && done > 0:
			return nil
		case err != nil || hook.text("hook_event_name") == "" && hook.text("tool_name") == "":
			err = errors.New("stdin is not a hook's JSON object, with a hook_event_name")
		default:
			err = r.appendHook(hook)
		}
		if err != nil && done > 0 {
			return fmt.Errorf("stdin object %d: %w; %s before it recorded, and none from there on", done+1, err, display.Count(done, "record"))
		}
		if err != nil {
			return err
		}
	}
}

func (r *recorder) appendHook(hook jsonObject) error {
	const source = "the hook's input"
	hasResult, hasError := hook["tool_response"] != nil, hook["error"] != nil
	record := claudeRecord(hook, time.Now())
	var line bytes.Buffer
	e := json.NewEncoder(&line)
	e.SetEscapeHTML(false)
	if err := e.Encode(record); err != nil {
		return err
	}
	unmatched, err := r.append(source, line.Bytes(), claudeMarks(record, r.secret))
	for _, pointer := range unmatched {
		// One command line serves every event, and most events have no result or error to hide.
		if pointsInto(pointer, "/result") && !hasResult || pointsInto(pointer, "/error") && !hasError {
			continue
		}
		r.warnUnmatched(source, pointer, "A pointer starts inside the tool's input or, for an MCP tool, with /arguments")
	}
	return err
}

// A jsonObject keeps its values as they were written.
type jsonObject map[string]json.RawMessage

func (o jsonObject) text(name string) (s string) {
	_ = json.Unmarshal(o[name], &s) // anything but a string counts as none
	return s
}

// take is text that also removes the member, if it was a string.
func (o jsonObject) take(name string) string {
	s := o.text(name)
	if s != "" {
		delete(o, name)
	}
	return s
}

// moveTo moves a member, unless that would overwrite one.
func (o jsonObject) moveTo(to jsonObject, name, newName string) {
	if value, ok := o[name]; ok && to[newName] == nil {
		delete(o, name)
		to[newName] = value
	}
}

func (o jsonObject) setText(name, s string) { o[name], _ = json.Marshal(s) }

// An actionRecord is what a decision record holds beyond the writer's own fields.
type actionRecord struct {
	TS     string `json:"ts"`
	Action struct {
		ID        string     `json:"id"`
		TS        string     `json:"ts"`
		Source    string     `json:"source"`
		SessionID string     `json:"sessionId"`
		Type      string     `json:"type"`
		Payload   jsonObject `json:"payload"`
		Context   jsonObject `json:"context"`
	} `json:"action"`
	Decision struct {
		Action   string   `json:"action"`
		Reason   string   `json:"reason"`
		Findings []string `json:"findings"`
	} `json:"decision"`
}

// claudeRecord maps a hook's input to a record. What has no place of its own stays in the context.
func claudeRecord(hook jsonObject, now time.Time) any {
	event, tool := cmp.Or(hook.text("hook_event_name"), "PreToolUse"), hook.text("tool_name")
	verdict, ok := claudeVerdicts[event]
	if !ok || tool == "" {
		return struct {
			Event  string     `json:"event"`
			Detail jsonObject `json:"detail"`
		}{claudeCode + "." + event, hook}
	}
	r := actionRecord{TS: now.UTC().Format("2006-01-02T15:04:05.000Z")}
	r.Decision.Action, r.Decision.Reason, r.Decision.Findings = verdict[0], cmp.Or(hook.take("reason"), verdict[1]), []string{}
	a := &r.Action
	a.ID, a.TS, a.Source, a.SessionID = cmp.Or(hook.take("tool_use_id"), rand.Text()), r.TS, claudeCode, hook.take("session_id")
	a.Type, a.Context = claudeTypes[tool], hook
	if a.Type != "" && json.Unmarshal(hook["tool_input"], &a.Payload) == nil && a.Payload != nil {
		delete(hook, "tool_input")
		a.Payload.moveTo(a.Payload, "file_path", "path")
		a.Payload.moveTo(a.Payload, "notebook_path", "path")
		if a.Type == "shell" {
			a.Type = commandType(a.Payload.text("command"))
		}
	} else {
		if a.Type, a.Payload = "mcp_tool_call", (jsonObject{}); strings.HasPrefix(event, "PostToolUse") {
			a.Type = "mcp_tool_result"
		}
		if rest, isMCP := strings.CutPrefix(tool, "mcp__"); isMCP {
			if server, name, ok := strings.Cut(rest, "__"); ok {
				tool = name
				a.Payload.setText("server", server)
			}
		}
		a.Payload.setText("tool", tool)
		hook.moveTo(a.Payload, "tool_input", "arguments")
	}
	hook.moveTo(a.Payload, "tool_response", "result")
	hook.moveTo(a.Payload, "error", "error")
	return r
}

var installsPackages = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:sudo )?(?:(?:npm|pnpm|yarn|bun) (?:install|i|add|ci)|(?:python3? -m |uv )?pip[3x]? install|` +
		`(?:uv|poetry|cargo|bundle|apk) add|go get|composer require|` +
		`(?:go|cargo|gem|bundle|poetry|composer|brew|apt|apt-get|dnf|yum|conda|winget|choco)(?: -y)? install)(?: |$)`)
})

var harmlessRedirects = strings.NewReplacer("2>&1", "", ">/dev/null", "", "> /dev/null", "")

// commandType says git or package_install only if every part of a command line is of
// that kind, so that the narrower type never hides another command or a write. Else it says shell.
func commandType(command string) (kind string) {
	if command = harmlessRedirects.Replace(command); strings.ContainsAny(command, "`(>") {
		return "shell"
	}
	isSeparator := func(r rune) bool { return strings.ContainsRune(";&|\n", r) }
	for part := range strings.FieldsFuncSeq(command, isSeparator) {
		words, this := strings.Fields(part), "shell"
		switch {
		case len(words) == 0 || words[0] == "cd":
			continue
		case words[0] == "git":
			this = "git"
		case installsPackages().MatchString(strings.Join(words, " ")):
			this = "package_install"
		}
		if this == "shell" || kind != "" && kind != this {
			return "shell"
		}
		kind = this
	}
	return cmp.Or(kind, "shell")
}
