package hook

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/internal/compose"
)

func TestWindowsSettings(t *testing.T) {
	command := []string{"C:/Program Files/anchorlog.exe", "record", "C:/Ann's ‘$home"}
	const line = `'C:/Program Files/anchorlog.exe' record 'C:/Ann''s ‘‘$home'`
	for want, settings := range map[string]any{
		`"args":["record","C:/Ann's ‘$home"],"command":"C:/Program Files/anchorlog.exe","timeout":60,`: claudeSettings(command, "windows"),

		`"command":"& ` + line + `","timeout":60,`:            codexSettings(command, "windows"),
		`"command":"& ` + line + `; if (-not $?) { exit 1 }"`: geminiSettings(command, "windows"),
		`"timeout":60000,`:                                       geminiSettings(command, "windows"),
		`"command":"` + line + `","timeout":60}`:                 cursorSettings(command, "windows"),
		`"powershell":"& ` + line + `; exit 0","timeoutSec":60,`: copilotSettings(command),
	} {
		if got := string(compose.Raw(settings)); !strings.Contains(got, want) {
			t.Errorf("%s is not in %s", want, got)
		}
	}
}

func TestShellsGetEveryWordUnchanged(t *testing.T) {
	words := []string{"a b", "it's", "‘’‚‛", "$HOME", "`id`", "$(id)", `a\b`, "a,b", "@a", "~", "*", "#", "a;b&c", "é\u200d", "--redact="}
	command := append([]string{"printf", "%s|"}, words...)
	for shell, line := range map[string]string{"sh": shLine(command), "pwsh": powerShellLine(command)} {
		t.Run(shell, func(t *testing.T) {
			for _, program := range []string{shell, "printf"} {
				if _, err := exec.LookPath(program); err != nil {
					t.Skipf("it needs %s", program)
				}
			}
			got, err := exec.CommandContext(t.Context(), shell, "-c", line).Output()
			if want := strings.Join(words, "|") + "|"; err != nil || string(got) != want {
				t.Errorf("%s printed %s: %v", line, got, err)
			}
		})
	}
}
