package main

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/anchorlog/anchorlog/internal/stamp/stamptest"
)

func init() {
	// authority NAME FILE serves "openssl ts" at $NAME, and saves its root certificate in FILE.
	scriptCommands["authority"] = func(ts *testscript.TestScript, _ bool, args []string) {
		authority := stamptest.Start(ts.Value(testKey{}).(testing.TB), stamptest.Signer{RSA: true, Settings: "accuracy = secs:1"})
		ts.Setenv(args[0], authority.URL)
		ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(ts.ReadFile(filepath.Join(authority.Dir, "root.pem"))), 0o600))
	}
	// retry PROGRAM ARG... runs a program until it succeeds.
	scriptCommands["retry"] = func(ts *testscript.TestScript, _ bool, args []string) {
		if !eventually(func() bool { return ts.Exec(args[0], args[1:]...) == nil }) {
			ts.Fatalf("it never succeeded")
		}
	}
	// falsify PATTERN changes the signature of the first token in the one file that matches, and keeps the file's size.
	scriptCommands["falsify"] = func(ts *testscript.TestScript, _ bool, args []string) {
		paths, err := filepath.Glob(ts.MkAbs(args[0]))
		if err != nil || len(paths) != 1 {
			ts.Fatalf("%s matches %q: %v", args[0], paths, err)
		}
		text := []byte(ts.ReadFile(paths[0]))
		encoded := regexp.MustCompile(`(?m)^token (.*)$`).FindSubmatch(text)[1]
		token, err := base64.StdEncoding.DecodeString(string(encoded))
		ts.Check(err)
		token[len(token)-1] ^= 1
		base64.StdEncoding.Encode(encoded, token)
		ts.Check(os.WriteFile(paths[0], text, 0o600))
	}
}
