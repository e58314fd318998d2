package hook

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/internal/compose"
	"github.com/anchorlog/anchorlog/internal/listing"
)

func TestClaudeMapping(t *testing.T) {
	for _, c := range [][5]string{
		{"PreToolUse", `"Bash","tool_input":{"command":"ls"}`, "shell", "allow", `{"command":"ls"}`},
		{"PermissionRequest", `"Write","tool_input":{"file_path":"/a","content":"b"}`, "file_write", "require_approval", `{"content":"b","path":"/a"}`},
		{"PermissionDenied", `"WebFetch","tool_input":{"url":"u"},"reason":"no"`, "network", "deny", `{"url":"u"}`},
		{"PostToolUse", `"Read","tool_input":{"file_path":"/a"},"tool_response":{"n":1.0}`, "file_read", "allow", `{"path":"/a","result":{"n":1.0}}`},
		{"PostToolUseFailure", `"Bash","tool_input":{"command":"git push"},"error":"e"`, "git", "allow", `{"command":"git push","error":"e"}`},
		{"PreToolUse", `"ListMcpResourcesTool","tool_input":{}`, "mcp_tool_list", "allow", `{}`},
		{"PreToolUse", `"mcp__my_db__run__sql","tool_input":{"q":1}`, "mcp_tool_call", "allow", `{"arguments":{"q":1},"server":"my_db","tool":"run__sql"}`},
		{"PostToolUse", `"mcp__db__get","tool_input":{},"tool_response":[]`, "mcp_tool_result", "allow", `{"arguments":{},"result":[],"server":"db","tool":"get"}`},
		{"PreToolUse", `"Teleport","tool_input":{"to":"x"}`, "mcp_tool_call", "allow", `{"arguments":{"to":"x"},"tool":"Teleport"}`},
		{"PreToolUse", `"Bash","tool_input":"ls"`, "mcp_tool_call", "allow", `{"arguments":"ls","tool":"Bash"}`},
	} {
		var hook compose.Object
		if err := json.Unmarshal([]byte(`{"session_id":"s","cwd":"/r","later":7,"hook_event_name":"`+c[0]+`","tool_name":`+c[1]+`}`), &hook); err != nil {
			t.Fatal(err)
		}
		record, err := claudeCode.translate(hook, nil, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		var r compose.ActionRecord
		if err := json.Unmarshal(record.Line, &r); err != nil {
			t.Fatal(err)
		}
		payload, _ := json.Marshal(r.Action.Payload)
		if a := r.Action; a.Type != c[2] || r.Decision.Action != c[3] || string(payload) != c[4] || a.SessionID != "s" || a.ID == "" || string(a.Context["later"]) != "7" {
			t.Errorf("%s: %s, %s, %s", c[1], a.Type, r.Decision.Action, payload)
		}
	}
}

// A translated is a record of either kind.
type translated struct {
	compose.ActionRecord
	Event string
}

func translateOne(t *testing.T, agent *Agent, input string) (record translated) {
	t.Helper()
	err := agent.Records(Input{text: []byte(input)}, nil, func(r *Record) error { return json.Unmarshal(r.Line, &record) })
	if err != nil {
		t.Fatalf("%s: %v", input, err)
	}
	return record
}

func TestOtherAgentsMapping(t *testing.T) {
	const (
		codexCall   = `{"session_id":"s","hook_event_name":"PreToolUse","tool_name":`
		geminiAfter = `{"session_id":"s","hook_event_name":"AfterTool","tool_name":`
		cursorEvent = `{"conversation_id":"s","hook_event_name":`
		copilotCall = `{"sessionId":"s","timestamp":1,"toolName":`
	)
	for _, c := range []struct {
		agent       *Agent
		input, want string
	}{
		{codex, codexCall + `"shell","tool_input":{"command":["/bin/bash","-lc","git pull"]}}`,
			`git allow {"command":"git pull","shell":"/bin/bash -lc"}`},
		{codex, codexCall + `"shell","tool_input":{"command":["rm","a b"]}}`, `shell allow {"command":"rm 'a b'"}`},
		{codex, codexCall + `"exec_command","tool_input":{"cmd":"ls"}}`, `shell allow {"command":"ls"}`},
		{codex, codexCall + `"apply_patch","tool_input":{"command":"*** Begin Patch\n*** Add File: a\n+*** Add File: b"}}`,
			`file_write allow {"patch":"*** Begin Patch\n*** Add File: a\n+*** Add File: b","path":"a"}`},
		{codex, codexCall + `"apply_patch","tool_input":"*** Begin Patch\n*** Update File: a\n*** Move to: b"}`,
			`file_write allow {"patch":"*** Begin Patch\n*** Update File: a\n*** Move to: b","paths":["a","b"]}`},
		{codex, codexCall + `"mcp__db__get","tool_input":{}}`, `mcp_tool_call allow {"arguments":{},"server":"db","tool":"get"}`},

		{gemini, geminiAfter + `"replace","tool_input":{"file_path":"a"},"tool_response":{"llmContent":"x","error":{"message":"e"}}}`,
			`file_write allow {"error":{"message":"e"},"path":"a","result":{"llmContent":"x"}}`},
		{gemini, geminiAfter + `"read_file","tool_input":{},"tool_response":{},"mcp_context":{"server_name":"fs","tool_name":"read"}}`,
			`mcp_tool_result allow {"arguments":{},"result":{},"server":"fs","tool":"read"}`},

		{cursor, cursorEvent + `"postToolUse","tool_name":"Shell","tool_input":{"command":"ls"},"tool_output":"{\n\"n\": 1.0}"}`,
			`shell allow {"command":"ls","result":{"n":1.0}}`},
		{cursor, cursorEvent + `"postToolUse","tool_name":"MCP:get","tool_input":"{}","tool_output":"{cut"}`,
			`mcp_tool_result allow {"arguments":{},"result":"{cut","tool":"get"}`},
		{cursor, cursorEvent + `"postToolUseFailure","tool_name":"Read","tool_input":{},"error_message":"no","failure_type":"permission_denied"}`,
			`file_read deny {"error":"no"}`},

		{copilot, copilotCall + `"bash","toolArgs":"{\"command\":\"ls\"}"}`, `shell allow {"command":"ls"}`},
		{copilot, copilotCall + `"view","toolArgs":{"path":"a"},"error":"e"}`, `file_read allow {"error":"e","path":"a"}`},
		{copilot, copilotCall + `"db-get","toolArgs":{},"toolResult":{"resultType":"denied"}}`,
			`mcp_tool_call deny {"arguments":{},"result":{"resultType":"denied"},"tool":"db-get"}`},
	} {
		record := translateOne(t, c.agent, c.input)
		action := record.Action
		got := action.Type + " " + record.Decision.Action + " " + string(compose.Raw(action.Payload))
		if got != c.want || action.Source != c.agent.Name || action.SessionID != "s" || action.ID == "" {
			t.Errorf("%s\n got %s from %s in session %q\nwant %s", c.input, got, action.Source, action.SessionID, c.want)
		}
	}
}

func TestEventsAreNamedAfterTheirSender(t *testing.T) {
	for input, want := range map[string]string{
		`{"hook_event_name":"UserPromptSubmit","session_id":"s","prompt":"timestamp"}`:        "claude-code.UserPromptSubmit",
		`{"hook_event_name":"beforeMCPExecution","conversation_id":"s","tool_name":"get"}`:    "cursor.beforeMCPExecution",
		`{"hook_event_name":"SessionStart","timestamp":"t","transcript_path":"/u/.gemini/t"}`: "gemini.SessionStart",
		`{"hook_event_name":"PermissionRequest","timestamp":"t","tool_name":"Bash"}`:          "copilot.PermissionRequest",
		`{"timestamp":1,"prompt":"p"}`:     "copilot.UserPromptSubmit",
		`{"timestamp":1,"source":"new"}`:   "copilot.SessionStart",
		`{"timestamp":1,"reason":"abort"}`: "copilot.SessionEnd",
		`{"timestamp":1,"agentName":"a"}`:  "copilot.unnamed",
	} {
		if got := translateOne(t, claudeCode, input).Event; got != want {
			t.Errorf("%s is %q, want %s", input, got, want)
		}
	}
}

func TestEqualCallsWithoutAnIDAreNotJoined(t *testing.T) {
	const input = `{"hook_event_name":"BeforeTool","tool_name":"glob","tool_input":{}}`
	first, second := translateOne(t, gemini, input), translateOne(t, gemini, input)
	if first.Action.ID == second.Action.ID {
		t.Errorf("both have the id %q", first.Action.ID)
	}
}

// endless is a string that never ends.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat("x", len(p))), nil }

func TestWhatCanBeReadOfBadInputIsRecorded(t *testing.T) {
	const start = `{"hook_event_name":"PostToolUse","tool_name":"Bash","tool_input":{"command":"cat big"},"tool_response":"`
	for _, c := range []struct {
		stdin   io.Reader
		cause   string
		records int
	}{
		{io.MultiReader(strings.NewReader(start), endless{}), "longer than 64 MiB", 1},
		{strings.NewReader(start + `"}` + start), "stdin object 2: the hook's input ends in the middle", 2},
		{strings.NewReader(start + `",}`), "not valid JSON", 1},
		{strings.NewReader(`{"tool_name":"Bash",}`), "not valid JSON", 0},
		{strings.NewReader(`[]`), "not a hook's JSON object", 0},
		{strings.NewReader(`null`), "not a hook's JSON object", 0},
		{strings.NewReader("\n"), "stdin is empty", 0},
	} {
		input, err := ReadInput(c.stdin)
		if err != nil {
			t.Fatal(err)
		}
		// The middle of the endless string adds nothing but time.
		input.text = input.text[:min(len(input.text), 1000)]
		var lines []string
		err = codex.Records(input, nil, func(r *Record) error {
			lines = append(lines, string(r.Line))
			return nil
		})
		if err == nil || !strings.Contains(err.Error(), c.cause) || len(lines) != c.records {
			t.Errorf("%s: %d records, and %v", c.cause, len(lines), err)
		}
		all := strings.Join(lines, "")
		if strings.Count(all, "cat big") != c.records || strings.Count(all, "anchorlog_incomplete") != min(c.records, 1) {
			t.Errorf("%s: %s", c.cause, all)
		}
	}
}

func FuzzRecords(f *testing.F) {
	f.Add(`{"hook_event_name":"PostToolUse","tool_name":"Bash","tool_input":{"command":"git x"},"tool_response":null}`)
	f.Add(`{"hook_event_name":"Stop"}`)
	f.Add(`{"timestamp":1,"toolName":"apply_patch","toolArgs":"*** Begin Patch\n*** Add File: a"}`)
	f.Add(`{"hook_event_name":"AfterTool","tool_name":"x","tool_response":{"error":1},"mcp_context":{}}`)
	f.Add(`{"hook_event_name":"PreToolUse","tool_name":"shell","tool_input":{"command":["sh","-c","x"]}}`)
	f.Fuzz(func(t *testing.T, input string) {
		for _, agent := range agents {
			_ = agent.Records(Input{text: []byte(input)}, []string{"/result", "/path"}, func(record *Record) error {
				if listing.Summarise(record.Line).Type == "" {
					t.Fatalf("%s made %s", agent.Name, record.Line)
				}
				return nil
			})
		}
	})
}

func TestCodexIsKnownOnlyBeyondDoubt(t *testing.T) {
	for members, want := range map[string]string{
		`"turn_id":"t","model":"m","transcript_path":null`:            "codex.Stop",
		`"transcript_path":"C:\\Users\\a\\.codex\\sessions\\r.jsonl"`: "codex.Stop",
		`"turn_id":"t"`: "claude-code.Stop",
		`"turn_id":"t","model":"m","prompt_id":"p"`:                          "claude-code.Stop",
		`"model":"m","transcript_path":"/a/.claude/projects/.codex/r.jsonl"`: "claude-code.Stop",
	} {
		if got := translateOne(t, claudeCode, `{"hook_event_name":"Stop",`+members+`}`).Event; got != want {
			t.Errorf("%s: got %s", members, got)
		}
	}
}
