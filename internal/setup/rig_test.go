package setup

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/hook"
)

// A rig is a machine in a temporary folder. Its service manager only notes what it is asked.
type rig struct {
	*Machine
	t    *testing.T
	opts Options
	env  map[string]string
	// calls has the commands that were run. Those that hold the text failing fail.
	calls   []string
	failing string
}

func newRig(t *testing.T, agents ...string) *rig {
	r := &rig{t: t, env: map[string]string{}, failing: "nothing fails"}
	r.Machine = &Machine{
		OS: "linux", UserHome: resolve(t.TempDir()), Executable: filepath.Join(resolve(t.TempDir()), "anchorlog"),
		Getenv: func(name string) string { return r.env[name] },
		User:   func() (*user.User, error) { return &user.User{Uid: "501", Username: `PC\a&b`}, nil },
		LookPath: func(name string) (string, error) {
			return exec.LookPath(filepath.Join(filepath.Dir(r.Executable), filepath.Base(name)))
		},
		Run: func(_ context.Context, command ...string) error {
			line := strings.Join(command, " ")
			r.calls = append(r.calls, line)
			if strings.Contains(line, r.failing) {
				return errors.New("refused")
			}
			return nil
		},
	}
	r.check(os.WriteFile(r.Executable, nil, 0o700))
	_, key, err := note.GenerateKey(strings.NewReader(strings.Repeat("seed", 8)), "log.invalid")
	r.check(err)
	r.opts.Policy, err = policy.Parse([]byte("log " + key + " https://log.invalid\nquorum none\n"))
	r.check(err)
	for _, name := range agents {
		r.opts.Agents = append(r.opts.Agents, hook.Find(name))
	}
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) home() string { return filepath.Join(r.UserHome, ".anchorlog") }

// path returns the settings of the first agent.
func (r *rig) path() string { return r.settingsPath(r.opts.Agents[0]) }

func (r *rig) write(path, text string) {
	r.t.Helper()
	r.check(os.MkdirAll(filepath.Dir(path), 0o700))
	r.check(os.WriteFile(path, []byte(text), 0o600))
}

func (r *rig) read(path string) string {
	r.t.Helper()
	data, err := os.ReadFile(path)
	r.check(err)
	return string(data)
}

func (r *rig) prepare() (*Plan, error) { return Prepare(r.t.Context(), r.Machine, r.opts) }

func (r *rig) setUp() *Plan {
	r.t.Helper()
	p, err := r.prepare()
	r.check(err)
	r.check(p.Apply(r.t.Context()))
	return p
}

func (r *rig) undo() *Plan {
	r.t.Helper()
	p, err := PrepareUndo(r.t.Context(), r.Machine, r.opts.Home)
	r.check(err)
	r.check(p.Apply(r.t.Context()))
	return p
}

func (r *rig) inspect() *Report {
	r.t.Helper()
	in, err := install.Open(r.home(), "")
	r.check(err)
	return Inspect(r.Machine, in, "")
}

// snapshot returns the mode and the content of all that is in the user's folder, but for the home.
func (r *rig) snapshot() map[string]string {
	files := map[string]string{}
	r.check(filepath.WalkDir(r.UserHome, func(path string, entry fs.DirEntry, err error) error {
		if path == r.home() {
			return fs.SkipDir
		}
		r.check(err)
		info, err := entry.Info()
		r.check(err)
		data, _ := os.ReadFile(path) // a folder has none
		files[path] = info.Mode().String() + string(data)
		return nil
	}))
	return files
}

func (r *rig) wantSnapshot(want map[string]string) {
	r.t.Helper()
	if got := r.snapshot(); !maps.Equal(got, want) {
		r.t.Fatalf("the files are\n%q\nwant\n%q", got, want)
	}
}

func (r *rig) wantNoChanges() {
	r.t.Helper()
	before := r.snapshot()
	if p := r.setUp(); len(p.Changes) > 0 {
		r.t.Fatalf("a second run changes %v", p.Changes)
	}
	r.wantSnapshot(before)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in\n%s", part, text)
		}
	}
}
