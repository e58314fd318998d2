//go:build unix

package main

import (
	"archive/zip"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() {
	// unpack ZIP DIR extracts a zip.
	scriptCommands["unpack"] = func(ts *testscript.TestScript, _ bool, args []string) {
		z, err := zip.OpenReader(ts.MkAbs(args[0]))
		ts.Check(err)
		defer z.Close()
		ts.Check(os.CopyFS(ts.MkAbs(args[1]), z))
	}
	// recorduntil ADDRESS REGEXP HOME... adds records to the homes until the metrics at that address match.
	scriptCommands["recorduntil"] = func(ts *testscript.TestScript, _ bool, args []string) {
		pattern := regexp.MustCompile(args[1])
		matched := eventually(func() bool {
			for _, home := range args[2:] {
				ts.Check(appendRecord(ts.MkAbs(home)))
			}
			resp, err := http.Get("http://" + args[0] + "/metrics")
			ts.Check(err)
			defer resp.Body.Close()
			metrics, err := io.ReadAll(resp.Body)
			ts.Check(err)
			return pattern.Match(metrics)
		})
		if !matched {
			ts.Fatalf("the metrics never matched %#q", args[1])
		}
	}
}

// TestReleases builds each commit that was released, and runs the scripts in
// testdata/released, in which that program is $RELEASED and today's is "anchorlog".
func TestReleases(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds every release")
	}
	t.Parallel()
	releases, err := os.ReadFile("../../.ci/releases")
	if err != nil {
		t.Fatal(err)
	}
	for _, commit := range strings.Fields(string(releases)) {
		t.Run(commit[:7], func(t *testing.T) {
			runScripts(t, "testdata/released", buildRelease(t, commit))
		})
	}
}

// buildRelease returns the path of the program.
func buildRelease(t *testing.T, commit string) string {
	if err := exec.Command("git", "cat-file", "-e", commit).Run(); err != nil {
		t.Skipf("it needs git, and a clone that has the commit %s: %v", commit, err)
	}
	source := t.TempDir()
	program := filepath.Join(source, "released")
	archive := filepath.Join(source, "source.tar")
	run := func(dir, tool string, args ...string) {
		cmd := exec.CommandContext(t.Context(), tool, args...)
		cmd.Dir = dir
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", cmd.Args, err, output)
		}
	}
	run("../..", "git", "archive", "-o", archive, commit)
	run(source, "tar", "-xf", archive)
	run(source, "go", "build", "-o", program, "./cmd/anchorlog")
	return program
}
