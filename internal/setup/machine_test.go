package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/policy"
)

func TestAgentsAreFoundByFolderOrProgram(t *testing.T) {
	r := newRig(t)
	r.env["CLAUDE_CONFIG_DIR"] = t.TempDir()
	r.check(os.Symlink(r.Executable, filepath.Join(filepath.Dir(r.Executable), "codex")))
	agents, err := r.chooseAgents(nil)
	if err != nil || len(agents) != 2 || agents[0].Name != "claude-code" || agents[1].Name != "codex" {
		t.Errorf("found %v: %v", agents, err)
	}
}

func TestTheProgramHasALastingPath(t *testing.T) {
	r := newRig(t)
	other, stable := t.TempDir(), t.TempDir()
	r.write(filepath.Join(other, "anchorlog"), "another program")
	r.check(os.Symlink(r.Executable, filepath.Join(stable, "anchorlog")))
	r.env["PATH"] = strings.Join([]string{other, filepath.Dir(r.Executable), stable}, string(filepath.ListSeparator))
	if program, err := r.program(); program != filepath.Join(stable, "anchorlog") {
		t.Errorf("got %s: %v", program, err)
	}
	for _, folder := range []string{"/tmp/go-build123/b001/exe", "/cache/ab/" + digest(nil) + "-d"} {
		r.Executable = filepath.Join(folder, "anchorlog")
		_, err := r.program()
		wantText(t, fmt.Sprint(err), "temporary build")
	}
}

func TestAPolicySavedAnotherWayIsTheSame(t *testing.T) {
	r := newRig(t, "claude-code")
	r.setUp()
	resaved, err := policy.Parse([]byte("\ufeff# ours\r\n" + strings.ReplaceAll(string(r.opts.Policy.Source), "\n", "\r\n")))
	r.check(err)
	r.opts.Policy = resaved
	r.wantNoChanges()
}
