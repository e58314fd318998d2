package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/anchorlog/anchorlog/anchor/a2a/store"
)

func init() {
	// a2a-expand FILE... replaces the variables in files.
	scriptCommands["a2a-expand"] = func(ts *testscript.TestScript, _ bool, args []string) {
		for _, name := range args {
			ts.Check(os.WriteFile(ts.MkAbs(name), []byte(os.Expand(ts.ReadFile(name), ts.Getenv)), 0o600))
		}
	}
	// a2a-clone FROM TO copies a folder.
	scriptCommands["a2a-clone"] = func(ts *testscript.TestScript, _ bool, args []string) {
		ts.Check(os.CopyFS(ts.MkAbs(args[1]), os.DirFS(ts.MkAbs(args[0]))))
	}
	// a2a-dispute VAR sets VAR to the next whole second, in another zone, and waits until a receipt would be late.
	scriptCommands["a2a-dispute"] = func(ts *testscript.TestScript, _ bool, args []string) {
		next := time.Now().Truncate(time.Second).Add(time.Second)
		<-time.After(time.Until(next.Add(time.Second)))
		ts.Setenv(args[0], next.In(time.FixedZone("", -7*3600)).Format(time.RFC3339))
	}
}

func TestATokensLineGivesItsRights(t *testing.T) {
	for line, want := range map[string]store.Rights{
		"party did:web:a": {Party: "did:web:a"}, "party did:web:a payloads": {Party: "did:web:a", Payloads: true},
		"auditor payloads": {Auditor: true}, "auditor court payloads": {Auditor: true, Payloads: true},
		"": {}, "auditor": {}, "party": {}, "build-7": {}, "admin x": {}, "party did:web:a auditor": {}, "auditor court no payloads": {},
	} {
		if got := rightsOf(strings.Fields(line)); got != want {
			t.Errorf("%q: %+v", line, got)
		}
	}
}

func FuzzParseCallLine(f *testing.F) {
	f.Add([]byte(` { "input" : {"a":1} , "verificationTier":0,"outputBase64":"AA==","callId":"c"} `))
	f.Fuzz(func(t *testing.T, line []byte) {
		if r, payloads, err := parseCallLine(line); err == nil && len(payloads) > 0 && r.PayloadStorageRef == "" {
			t.Fatal("payloads are kept, and the record does not say where")
		}
	})
}
