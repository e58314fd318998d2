package main

import (
	"cmp"
	"encoding/json"
	"os/exec"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() { scriptCommands["runhook"] = scriptRunHook }

// A settingsHook is a hook in an agent's settings, or a group of them.
type settingsHook struct {
	Command, Bash string
	Args          []string
	Hooks         []settingsHook
}

// runhook SETTINGS EVENT INPUT runs the last hook of an event as an agent would, with the file INPUT on its stdin.
func scriptRunHook(ts *testscript.TestScript, _ bool, args []string) {
	var settings struct{ Hooks map[string][]settingsHook }
	ts.Check(json.Unmarshal([]byte(ts.ReadFile(args[0])), &settings))
	var hook settingsHook
	for hooks := settings.Hooks[args[1]]; len(hooks) > 0; hooks = hook.Hooks {
		hook = hooks[len(hooks)-1]
	}
	cmd := exec.Command("/bin/sh", "-c", cmp.Or(hook.Bash, hook.Command, "false"))
	if hook.Args != nil {
		cmd = exec.Command(hook.Command, hook.Args...)
	}
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
	cmd.Stdin = strings.NewReader(ts.ReadFile(args[2]))
	if output, err := cmd.CombinedOutput(); err != nil {
		ts.Fatalf("the hook failed: %v\n%s", err, output)
	}
}
