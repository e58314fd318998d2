package main

import (
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() {
	// a2a-expand FILE... replaces the variables in files.
	scriptCommands["a2a-expand"] = func(ts *testscript.TestScript, _ bool, args []string) {
		for _, name := range args {
			ts.Check(os.WriteFile(ts.MkAbs(name), []byte(os.Expand(ts.ReadFile(name), ts.Getenv)), 0o600))
		}
	}
	// a2a-clone FROM TO copies a folder.
	// proxy-get URL SIZE STATUS sends a header of that size, and demands the status.
	scriptCommands["proxy-get"] = func(ts *testscript.TestScript, _ bool, args []string) {
		size, _ := strconv.Atoi(args[1])
		req, err := http.NewRequest(http.MethodGet, args[0], nil)
		ts.Check(err)
		req.Header.Set("Authorization", strings.Repeat("x", size))
		resp, err := http.DefaultClient.Do(req)
		ts.Check(err)
		defer resp.Body.Close()
		if !strings.HasPrefix(resp.Status, args[2]) {
			ts.Fatalf("the status is %s", resp.Status)
		}
	}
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
