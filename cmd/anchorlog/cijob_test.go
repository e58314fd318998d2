package main

import (
	"bytes"
	"os"
	"regexp"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() {
	// cijob FILE copies the documented recipe for CI runners to FILE.
	scriptCommands["cijob"] = func(ts *testscript.TestScript, _ bool, args []string) {
		script, err := os.ReadFile("../../docs/service/ci-job.sh")
		ts.Check(err)
		ts.Check(os.WriteFile(ts.MkAbs(args[0]), script, 0o700))
	}
	// forcedcommand FILE saves the command of the manual's line for authorized_keys, as sshd would read it.
	scriptCommands["forcedcommand"] = func(ts *testscript.TestScript, _ bool, args []string) {
		page, err := os.ReadFile("../../docs/installs.md")
		ts.Check(err)
		line := regexp.MustCompile(`(?m)^restrict,command="(.*)" ssh-ed25519 `).FindSubmatch(page)
		if line == nil {
			ts.Fatalf("the page has no line for authorized_keys")
		}
		ts.Check(os.WriteFile(ts.MkAbs(args[0]), bytes.ReplaceAll(line[1], []byte(`\"`), []byte(`"`)), 0o600))
	}
}
