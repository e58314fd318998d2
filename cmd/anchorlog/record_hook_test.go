//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// A hookedSample is an agent as the tests play it.
type hookedSample struct {
	name string
	// inputs are a prompt, a call of "make NAME" and its result, in the session "s-NAME".
	inputs [3]string
	// success is the hook's stdout when all is well. failure is part of it otherwise, and failureCode the exit code.
	success, failure string
	failureCode      int
	// blocks tells the exit codes that stop the agent's action.
	blocks func(code int) bool
}

func hookedSamples() []hookedSample {
	sample := func(common string, members ...string) (inputs [3]string) {
		for i := range inputs {
			inputs[i] = `{` + common + `,"hook_event_name":` + members[i] + `}`
		}
		return inputs
	}
	isTwo := func(code int) bool { return code == 2 }
	return []hookedSample{
		{"claude-code", sample(`"session_id":"s-claude-code"`, `"UserPromptSubmit","prompt":"p"`,
			`"PreSkillShellCommand","tool_use_id":"1","tool_name":"Bash","tool_input":{"command":"make claude-code"}`,
			`"PostToolUse","tool_use_id":"2","tool_name":"Bash","tool_input":{"command":"make claude-code"},"tool_response":{}`,
		), "", "", 1, isTwo},
		{"codex", sample(`"session_id":"s-codex","transcript_path":null`, `"UserPromptSubmit","prompt":"p"`,
			`"PreToolUse","tool_use_id":"1","tool_name":"Bash","tool_input":{"command":"make codex"}`,
			`"PostToolUse","tool_use_id":"1","tool_name":"Bash","tool_input":{"command":"make codex"},"tool_response":"ok"`,
		), "", "", 1, isTwo},
		{"gemini", sample(`"session_id":"s-gemini","timestamp":"2026-08-02T09:14:07Z","transcript_path":"/u/.gemini/t"`,
			`"BeforeAgent","prompt":"p"`,
			`"BeforeTool","tool_name":"run_shell_command","tool_input":{"command":"make gemini"}`,
			`"AfterTool","tool_name":"run_shell_command","tool_input":{"command":"make gemini"},"tool_response":{"llmContent":"ok"}`,
		), "{}\n", `{"systemMessage":"anchorlog: NOT RECORDED: `, 1, func(code int) bool { return code > 1 }},
		{"cursor", sample(`"conversation_id":"s-cursor","cursor_version":"3"`, `"beforeSubmitPrompt","prompt":"p"`,
			`"preToolUse","tool_use_id":"1","tool_name":"Shell","tool_input":{"command":"make cursor"}`,
			`"postToolUse","tool_use_id":"1","tool_name":"Shell","tool_input":{"command":"make cursor"},"tool_output":"{}"`,
		), "{}\n", "{}\n", 1, isTwo},
		{"copilot", sample(`"session_id":"s-copilot","timestamp":"2026-08-02T09:14:07Z"`, `"UserPromptSubmit","prompt":"p"`,
			`"PreToolUse","tool_name":"Bash","tool_input":{"command":"make copilot"}`,
			`"PostToolUse","tool_name":"Bash","tool_input":{"command":"make copilot"},"tool_result":{"result_type":"success"}`,
		), "", `"type":"progress"}`, 0, func(code int) bool { return code != 0 }},
	}
}

// A hookEnding is how a process ended.
type hookEnding struct {
	stdout, stderr string
	code           int
}

func runWithInput(t *testing.T, stdin string, words ...string) hookEnding {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", "CLAUDE_PROJECT_DIR=/repo")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return hookEnding{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// printedHooks returns the shell command for each event in the settings that the program prints.
func printedHooks(t *testing.T, home, agent string) map[string]string {
	t.Helper()
	type entry struct {
		Command, Bash string
		Hooks         []entry
	}
	var settings struct{ Hooks map[string][]entry }
	printed := runWithInput(t, "", "anchorlog", "record", home, "--from", agent, "--print-settings")
	if err := json.Unmarshal([]byte(printed.stdout), &settings); err != nil {
		t.Fatalf("%+v: %v", printed, err)
	}
	lines := map[string]string{}
	for event, entries := range settings.Hooks {
		hook := entries[0]
		if hook.Hooks != nil {
			hook = hook.Hooks[0]
		}
		lines[event] = hook.Command + hook.Bash
	}
	return lines
}

// fire runs the hook for an input's event, in the way of the agent.
func (s hookedSample) fire(t *testing.T, hooks map[string]string, input string) hookEnding {
	t.Helper()
	var members struct {
		Event string `json:"hook_event_name"`
	}
	if err := json.Unmarshal([]byte(input), &members); err != nil || hooks[members.Event] == "" {
		t.Fatalf("%s has no hook for %s: %v", s.name, input, err)
	}
	if s.name == "cursor" {
		// Cursor appends its input to the command, so only a simple command receives it.
		return runWithInput(t, "", "sh", "-c", hooks[members.Event]+" <<'END'\n"+input+"\nEND")
	}
	return runWithInput(t, input, "sh", "-c", hooks[members.Event])
}

func (s hookedSample) checkFailure(t *testing.T, what string, got hookEnding) {
	t.Helper()
	isAnswer := got.stdout == ""
	if s.failure != "" {
		isAnswer = strings.Contains(got.stdout, s.failure) && json.Valid([]byte(got.stdout))
	}
	if got.code != s.failureCode || !isAnswer || strings.Count(got.stderr, "NOT RECORDED") != 1 {
		t.Errorf("%s, %s: %+v", s.name, what, got)
	}
}

func TestPrintedSettingsRecordEveryAgent(t *testing.T) {
	t.Parallel()
	home := filepath.Join(t.TempDir(), "it's \"my\" $HOME `id` \\ hô\u200dme")
	for _, agent := range hookedSamples() {
		hooks := printedHooks(t, home, agent.name)
		for _, input := range agent.inputs {
			if got := agent.fire(t, hooks, input); got != (hookEnding{stdout: agent.success}) {
				t.Errorf("%s: %+v", input, got)
			}
		}
		session := runWithInput(t, "", "anchorlog", "show", home, "--session", "s-"+agent.name)
		if !strings.Contains(session.stdout, "\n3 of ") {
			t.Errorf("the session of %s: %+v", agent.name, session)
		}
	}
	commands := runWithInput(t, "", "anchorlog", "show", home, "--type", "shell")
	for _, agent := range hookedSamples() {
		if strings.Count(commands.stdout, "make "+agent.name) != 2 {
			t.Errorf("the commands of %s: %+v", agent.name, commands)
		}
	}
	if verdict := runWithInput(t, "", "anchorlog", "verify", home, "--schema"); verdict.code != 0 {
		t.Errorf("%+v", verdict)
	}
}

func TestNoFailureBlocksAnAgent(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	home, file := filepath.Join(dir, "home"), filepath.Join(dir, "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, agent := range hookedSamples() {
		call := agent.inputs[1]
		run := func(input string, args ...string) hookEnding {
			return runWithInput(t, input, append([]string{"anchorlog", "record"}, args...)...)
		}
		agent.checkFailure(t, "no input", run("", home, "--from", agent.name))
		agent.checkFailure(t, "no home", run(call, "--from="+agent.name))
		agent.checkFailure(t, "a wrong flag", run(call, home, "--typo", "--from", agent.name))
		agent.checkFailure(t, "a file as home", run(call, file, "--from", agent.name))
		// In these, only the input tells who is waiting.
		agent.checkFailure(t, "a wrong name", run(call, home, "--from", "typo"))
		agent.checkFailure(t, "broken input to Claude Code's hook", run(call[:len(call)-5], t.TempDir(), "--from", "claude-code"))
		agent.checkFailure(t, "no arguments", runWithInput(t, call, "anchorlog"))

		hooks := printedHooks(t, home, agent.name)
		for event, line := range hooks {
			hooks[event] = filepath.Join(dir, "gone") + line[strings.Index(line, " record "):]
		}
		if got := agent.fire(t, hooks, call); agent.blocks(got.code) || got.stderr == "" {
			t.Errorf("%s, with the program gone: %+v", agent.name, got)
		}
	}
	if chain, _ := os.ReadFile(filepath.Join(home, oatr.ChainFile)); len(chain) > 0 {
		t.Errorf("a failed hook recorded %s", chain)
	}
}

func TestASignalDoesNotBlockAnAgent(t *testing.T) {
	t.Parallel()
	// SIGQUIT ends a Go program as a fatal error does, usually with the exit code 2.
	for signal, want := range map[syscall.Signal]int{syscall.SIGTERM: 1, syscall.SIGQUIT: -1} {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", `ulimit -c 0; exec anchorlog record "$0" --from codex`, t.TempDir())
		stdin, err := cmd.StdinPipe()
		if err != nil {
			t.Fatal(err)
		}
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		// This is more than a pipe holds, so it returns only once the hook is reading.
		fmt.Fprint(stdin, strings.Repeat(" ", 2<<20))
		if err := cmd.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != want {
			t.Errorf("after %v: %v", signal, err)
		}
	}
}

func TestClaudeCodesHookNamesTheSender(t *testing.T) {
	t.Parallel()
	for _, agent := range hookedSamples()[2:] {
		home := t.TempDir()
		got := runWithInput(t, agent.inputs[1], "anchorlog", "record", home, "--from", "claude-code")
		chain, _ := os.ReadFile(filepath.Join(home, oatr.ChainFile))
		isLabelled := strings.Contains(string(chain), `"source":"`+agent.name+`"`) &&
			strings.Contains(string(chain), `"anchorlog_via":"claude-code"`)
		if got != (hookEnding{stdout: agent.success}) || !isLabelled {
			t.Errorf("%s: %+v\n%s", agent.name, got, chain)
		}
	}
}

func TestRedactionReachesEveryAgentsValues(t *testing.T) {
	t.Parallel()
	const (
		codexCall   = `{"hook_event_name":"PreToolUse","tool_name":`
		geminiAfter = `{"hook_event_name":"AfterTool","tool_name":"priv_get","tool_input":{},`
		cursorEvent = `{"hook_event_name":`
		copilotCall = `{"timestamp":1,"toolName":"db-get","toolArgs":`
	)
	for _, c := range []struct{ agent, pointer, input string }{
		{"codex", "", codexCall + `"shell","tool_input":{"command":["tool","--password","priv-4-ever"]}}`},
		{"codex", "/command/1", codexCall + `"shell","tool_input":{"command":["cat","priv"]}}`},
		{"codex", "/cmd", codexCall + `"exec_command","tool_input":{"cmd":"priv"}}`},
		{"codex", "/command", codexCall + `"apply_patch","tool_input":{"command":"*** Begin Patch\n+priv"}}`},
		{"codex", "/path", codexCall + `"apply_patch","tool_input":{"command":"*** Begin Patch\n*** Add File: private"}}`},
		{"codex", "/path", codexCall + `"apply_patch","tool_input":"*** Begin Patch\n*** Add File: private\n*** Add File: privacy"}`},
		{"gemini", "/tool", geminiAfter + `"mcp_context":{"server_name":"s","tool_name":"priv"}}`},
		{"gemini", "/error", strings.Replace(geminiAfter, "priv_", "", 1) + `"tool_response":{"llmContent":"priv","error":"priv"}}`},
		{"gemini", "/result", strings.Replace(geminiAfter, "priv_", "", 1) + `"tool_response":{"llmContent":"priv","error":"priv"}}`},
		{"cursor", "", cursorEvent + `"postToolUse","tool_name":"x","tool_output":"{\"password\":\"pri\\u0076\",\"token\":\"priv\"}"}`},
		{"cursor", "/result/name", cursorEvent + `"postToolUse","tool_name":"x","tool_output":"{\"name\":\"priv\"}"}`},
		{"cursor", "/result/name", cursorEvent + `"postToolUse","tool_name":"x","tool_output":"{\"name\":\"priv\",\"cut"}`},
		{"cursor", "/result", cursorEvent + `"postToolUseFailure","tool_name":"x","error_message":"priv"}`},
		{"cursor", "/result", cursorEvent + `"afterShellExecution","output":"priv"}`},
		{"cursor", "/path", cursorEvent + `"afterFileEdit","file_path":"priv"}`},
		{"cursor", "/arguments/name", cursorEvent + `"beforeMCPExecution","tool_input":"{\"name\":\"priv\"}"}`},
		{"copilot", "", copilotCall + `"{\"password\":\"priv\"}"}`},
		{"copilot", "/arguments/name", copilotCall + `"{\"name\":\"priv\"}"}`},
		{"copilot", "/arguments/name", copilotCall + `"{\"name\":\"priv\",\"cut"}`},
		{"copilot", "/result", copilotCall + `{},"toolResult":{"textResultForLlm":"priv"}}`},
		{"copilot", "/prompt", `{"timestamp":1,"source":"new","initialPrompt":"priv"}`},
	} {
		home := t.TempDir()
		flags := []string{"--from", c.agent}
		if c.pointer != "" {
			flags = append(flags, "--redact", c.pointer)
		}
		err := recordStdin(t, home, c.input, flags...)
		chain, _ := os.ReadFile(filepath.Join(home, oatr.ChainFile))
		if err != nil || !strings.Contains(string(chain), "REDACTED") || strings.Contains(string(chain), "priv") {
			t.Errorf("%s, --redact %q: %v\n%s", c.input, c.pointer, err, chain)
		}
	}
}

func TestAPanicDoesNotBlockAnAgent(t *testing.T) {
	cmd := newRecordCommand()
	cmd.SetContext(t.Context())
	// Without a recorder, the first record panics.
	r := &recording{cmd: cmd}
	err := r.fromHook(hookedAgent(cmd, []string{"--from", "codex"}), strings.NewReader(`{"hook_event_name":"Stop"}`))
	if err == nil || !strings.Contains(err.Error(), "a bug in anchorlog") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAHookHasAHooksExitCodes(t *testing.T) {
	for _, args := range []string{"home", "home --from text", "home --typo --from=text", "home --from copilot --print-settings"} {
		if agent := hookedAgent(newRecordCommand(), strings.Fields(args)); agent != nil {
			t.Errorf("%q counts as a hook of %s", args, agent.Name)
		}
	}
}
