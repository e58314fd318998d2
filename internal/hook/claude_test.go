package hook

import (
	"encoding/json"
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

func FuzzRecords(f *testing.F) {
	f.Add(`{"hook_event_name":"PostToolUse","tool_name":"Bash","tool_input":{"command":"git x"},"tool_response":null}`)
	f.Add(`{"hook_event_name":"Stop"}`)
	f.Fuzz(func(t *testing.T, input string) {
		for _, agent := range agents {
			_ = agent.Records([]byte(input), []string{"/result", "/path"}, func(record *Record) error {
				if listing.Summarise(record.Line).Type == "" {
					t.Fatalf("%s made %s", agent.Name, record.Line)
				}
				return nil
			})
		}
	})
}
