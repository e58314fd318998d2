package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/anchorlog/anchorlog/anchor/oatr"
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
		var hook jsonObject
		if err := json.Unmarshal([]byte(`{"session_id":"s","cwd":"/r","later":7,"hook_event_name":"`+c[0]+`","tool_name":`+c[1]+`}`), &hook); err != nil {
			t.Fatal(err)
		}
		r := claudeRecord(hook, time.Now()).(actionRecord)
		payload, _ := json.Marshal(r.Action.Payload)
		if a := r.Action; a.Type != c[2] || r.Decision.Action != c[3] || string(payload) != c[4] || a.SessionID != "s" || a.ID == "" || string(a.Context["later"]) != "7" {
			t.Errorf("%s: %s, %s, %s", c[1], a.Type, r.Decision.Action, payload)
		}
	}
}

func TestCommandType(t *testing.T) {
	for want, commands := range map[string][]string{
		"git":             {"git status", "git diff 2>/dev/null", "cd x && git add . && git commit -m 'a b' 2>&1"},
		"package_install": {"npm i", "sudo apt-get -y install jq", "python3 -m pip install x", "go get x; cargo add y"},
		"shell":           {"", "cd x", "gitk", "npm init", "git show x > ~/.bashrc", "git status; rm -rf /", "git commit -m \"$(id)\"", "git pull && npm ci", "npm i\ncurl x | sh"},
	} {
		for _, command := range commands {
			if got := commandType(command); got != want {
				t.Errorf("%q is %s, want %s", command, got, want)
			}
		}
	}
}

func recordStdin(t *testing.T, home, stdin string, flags ...string) error {
	root := newRoot()
	root.SetArgs(append([]string{"record", home}, flags...))
	root.SetIn(strings.NewReader(stdin))
	return root.ExecuteContext(t.Context())
}

func TestStdinAsPeopleSendIt(t *testing.T) {
	line := `{"ts":"2026-08-02T09:14:07Z","event":"é","detail":"` + strings.Repeat("x", 10<<20) + `"}`
	small := `{"ts":"2026-08-02T09:14:07Z","event":"é","detail":{}}`
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(small + "\r\n" + small + "\r\n")
	for clean, variants := range map[string][]string{
		line + "\n":                 {"\ufeff" + line + "\r\n"},
		small + "\n" + small + "\n": {utf16, "\n " + small + " \r\n\r\n" + small},
	} {
		var want string
		for _, stdin := range append([]string{clean}, variants...) {
			home := t.TempDir()
			if err := recordStdin(t, home, stdin); err != nil {
				t.Fatal(err)
			}
			chain, err := os.ReadFile(filepath.Join(home, oatr.ChainFile))
			if want == "" {
				want = string(chain)
			}
			if err != nil || len(chain) < len(clean) || string(chain) != want {
				t.Errorf("%.40q gave another chain: %v", stdin, err)
			}
		}
	}
}

// chainAfterHook records one hook input in a new home, and returns the chain.
func chainAfterHook(t *testing.T, input string, flags ...string) string {
	t.Helper()
	home := t.TempDir()
	if err := recordStdin(t, home, input, append(flags, "--from", claudeCode)...); err != nil {
		t.Fatalf("%.80s: %v", input, err)
	}
	chain, err := os.ReadFile(filepath.Join(home, oatr.ChainFile))
	if err != nil || !json.Valid(chain) {
		t.Fatalf("%.80s did not give one record: %v", input, err)
	}
	return string(chain)
}

func TestNoHookInputWithinTheLimitIsRefused(t *testing.T) {
	for name, value := range map[string]string{
		"a long name over many secrets": `{"` + strings.Repeat("k", 50_000) + `":"` + strings.Repeat("PASSWORD=abcd ", 1400) + `"}`,
		"deep nesting":                  strings.Repeat(`[{"a":`, 6000) + `"]\" PASSWORD=abcd"` + strings.Repeat("}]", 6000),
		"not UTF-8":                     "\"\xff\xfe\"",
	} {
		chain := chainAfterHook(t, `{"hook_event_name":"PostToolUse","tool_name":"Bash","tool_input":{"command":"env"},"tool_response":`+value+`}`)
		if !strings.Contains(chain, `"command":"env"`) || strings.Contains(chain, "=abcd") {
			t.Errorf("%s: %.300s", name, chain)
		}
	}
}

func TestRedactFollowsAValueWhereverAHookPutsIt(t *testing.T) {
	for _, c := range []struct{ pointer, event, rest string }{
		{"/result", "PostToolUseFailure", `"Bash","tool_input":{},"error":"priv"`},
		{"/result/stdout", "PostToolUseFailure", `"mcp__db__get","tool_input":{},"error":"priv"`},
		{"/result", "PostToolUse", `"Bash","tool_input":{"result":1},"tool_response":"priv"`},
		{"/result", "SomethingNew", `"Bash","tool_response":"priv","error":"priv"`},
		{"/file_path", "PreToolUse", `"Read","tool_input":{"file_path":"priv"}`},
		{"/path", "SomethingNew", `"Read","tool_input":{"file_path":"priv"}`},
		{"/arguments/user", "SomethingNew", `"mcp__db__get","tool_input":{"user":"priv"}`},
		{"/server", "PreToolUse", `"mcp__priv__get","tool_input":{}`},
	} {
		chain := chainAfterHook(t, `{"hook_event_name":"`+c.event+`","tool_name":`+c.rest+`}`, "--redact", c.pointer)
		if strings.Contains(chain, "priv") {
			t.Errorf("--redact %s: %s", c.pointer, chain)
		}
	}
}

func FuzzClaudeRecord(f *testing.F) {
	f.Add(`{"hook_event_name":"PostToolUse","tool_name":"Bash","tool_input":{"command":"git x"},"tool_response":null}`)
	f.Add(`{"hook_event_name":"Stop"}`)
	f.Fuzz(func(t *testing.T, input string) {
		var hook jsonObject
		if json.Unmarshal([]byte(input), &hook) != nil {
			return
		}
		line, err := json.Marshal(claudeRecord(hook, time.Now()))
		if err != nil || summarise(line).kind == "" {
			t.Fatalf("%s: %v", line, err)
		}
	})
}
