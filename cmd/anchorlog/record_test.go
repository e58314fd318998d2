package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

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
	if err := recordStdin(t, home, input, append(flags, "--from", "claude-code")...); err != nil {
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
