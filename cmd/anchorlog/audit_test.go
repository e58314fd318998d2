package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet"
	"github.com/anchorlog/anchorlog/log/devlog"
)

var auditGuide, _ = os.ReadFile("../../docs/auditing.md")

func init() {
	scriptCommands["proxy"] = scriptProxy
	// nextsecond VAR waits for the clock's next second, which is later than every cosignature so far, and sets VAR to it.
	scriptCommands["nextsecond"] = func(ts *testscript.TestScript, _ bool, args []string) {
		next := time.Now().Truncate(time.Second).Add(time.Second)
		eventually(func() bool { return !time.Now().Before(next) })
		ts.Setenv(args[0], display.Time(next))
	}
	// auditguide WORDS FILE saves the one code block of the auditor's guide that has those words.
	scriptCommands["auditguide"] = func(ts *testscript.TestScript, _ bool, args []string) {
		var found []string
		for i, block := range strings.Split(string(auditGuide), "```") {
			if _, code, _ := strings.Cut(block, "\n"); i%2 == 1 && strings.Contains(code, args[0]) {
				found = append(found, code)
			}
		}
		if len(found) != 1 {
			ts.Fatalf("%d blocks have %q", len(found), args[0])
		}
		ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(found[0]), 0o600))
	}
}

// proxy replaying|slow URL POLICY NEW writes to NEW a policy that reaches the log at URL through
// a proxy. That repeats its first answer to each request for ever, or takes half a second.
func scriptProxy(ts *testscript.TestScript, _ bool, args []string) {
	target, err := url.Parse(args[1])
	ts.Check(err)
	var answers sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(answer, r)
		first, _ := answers.LoadOrStore(r.URL.String(), answer.Body.Bytes())
		if args[0] == "slow" {
			time.Sleep(500 * time.Millisecond)
			first = answer.Body.Bytes()
		}
		_, _ = w.Write(first.([]byte))
	}))
	ts.Defer(server.Close)
	ts.Check(os.WriteFile(ts.MkAbs(args[3]), []byte(strings.ReplaceAll(ts.ReadFile(args[2]), args[1], server.URL)), 0o600))
}

func TestAFleetOfHundreds(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	l, err := devlog.Start(filepath.Join(dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	lines, want := make([]string, 300), map[int]audit.Reason{17: audit.Truncated, 123: audit.Rewritten, 250: fleet.NoVerdict}
	var g errgroup.Group
	g.SetLimit(100)
	for i := range lines {
		g.Go(func() error {
			name := fmt.Sprint("host", i)
			file := filepath.Join(dir, name+".log")
			if err := os.WriteFile(file, []byte(name+"\nsecond\n"), 0o600); err != nil {
				return err
			}
			in, err := install.Init(t.Context(), filepath.Join(dir, name), l.Policy, install.InitOptions{File: file})
			if err != nil {
				return err
			}
			if lines[i] = fmt.Sprintln(in.ID(), name, name); i%10 == 9 {
				lines[i] = fmt.Sprintln(in.ID(), name)
			}
			in.RetryFor = time.Minute
			if _, err := in.Submit(t.Context(), client.Options{}); err != nil {
				return err
			}
			switch want[i] {
			case audit.Truncated:
				return os.WriteFile(file, []byte(name+"\n"), 0o600)
			case audit.Rewritten:
				return os.WriteFile(file, []byte(name+"\nother\n"), 0o600)
			case fleet.NoVerdict:
				return os.Remove(file)
			}
			return nil
		})
	}
	roster := filepath.Join(dir, "roster")
	if err := g.Wait(); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(roster, []byte(strings.Join(lines, "")), 0o600); err != nil {
		t.Fatal(err)
	}
	d := &demo{ctx: t.Context()}
	args := []string{"audit", "--roster", roster, "--policy", l.PolicyPath}
	table, err := d.try("", cli.ExitWrong, "FAILED: 267 of 300 pass, 2 failed, 1 not established, 30 only looked up", args...)
	if rows := strings.Split(table, "\n"); err != nil || !strings.HasPrefix(rows[3], "host17 ") || !strings.HasPrefix(rows[5], "host250 ") {
		t.Fatal(err, table)
	}
	doc, err := d.try("", cli.ExitWrong, "", append(args, "--json")...)
	var got fleet.Fleet
	if err != nil || json.Unmarshal([]byte(doc), &got) != nil || got.Reason != "truncated" || len(got.Findings) != 3 || len(got.Rows) != 300 {
		t.Fatal(err, doc)
	}
	for i, row := range got.Rows {
		if row.Reason != want[i] || (row.SilentSeconds != nil) != (i%10 == 9) {
			t.Errorf("host%d: %+v", i, row.Report)
		}
	}
}
