package setup

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/internal/hook"
	"github.com/anchorlog/anchorlog/internal/owner"
	"github.com/anchorlog/anchorlog/internal/remedy"
)

// A Machine is all that setup knows of its surroundings, so that a test can play any system.
type Machine struct {
	// OS is a value of runtime.GOOS.
	OS       string
	UserHome string
	// Executable is the file that this process runs.
	Executable string
	Getenv     func(string) string
	// User returns the current user.
	User func() (*user.User, error)
	// LookPath finds a program, and Run runs one. An error from Run holds what the program printed.
	LookPath func(name string) (string, error)
	Run      func(ctx context.Context, command ...string) error
}

// ThisMachine returns the machine as the current user has it.
func ThisMachine() (*Machine, error) {
	userHome, err := os.UserHomeDir()
	if err != nil {
		return nil, err
	}
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return &Machine{
		OS: runtime.GOOS, UserHome: userHome, Executable: executable,
		Getenv: os.Getenv, User: user.Current, LookPath: exec.LookPath, Run: run,
	}, nil
}

func run(ctx context.Context, command ...string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %s", strings.Join(command, " "), cmp.Or(strings.TrimSpace(string(output)), err.Error()))
	}
	return nil
}

// configFolder is the user's folder of settings, by the XDG rules, which ignore a relative path.
func (m *Machine) configFolder() string {
	named := m.Getenv("XDG_CONFIG_HOME")
	if filepath.IsAbs(named) {
		return named
	}
	return filepath.Join(m.UserHome, ".config")
}

func (m *Machine) agentFolder(agent *hook.Agent) string {
	folder := agent.Folder(m.UserHome, m.Getenv)
	absolute, _ := filepath.Abs(folder)
	return cmp.Or(absolute, folder)
}

func (m *Machine) settingsPath(agent *hook.Agent) string {
	return filepath.Join(m.agentFolder(agent), filepath.FromSlash(agent.SettingsFile))
}

// has reports whether an agent has its folder here, or a program on the PATH.
func (m *Machine) has(agent *hook.Agent) bool {
	info, err := os.Stat(m.agentFolder(agent))
	if err == nil && info.IsDir() {
		return true
	}
	return slices.ContainsFunc(agent.Programs, m.canRun)
}

func (m *Machine) canRun(program string) bool {
	_, err := m.LookPath(program)
	return err == nil
}

// checkUser refuses a run under sudo that has kept the user's HOME. The hooks could not write to a home of root's.
func (m *Machine) checkUser() error {
	info, err := os.Stat(m.UserHome)
	if err != nil {
		return fmt.Errorf("your home folder cannot be used: %w", err)
	}
	uid, _, known := owner.Of(info)
	if known && os.Geteuid() == 0 && uid != 0 {
		return fmt.Errorf("this runs as root, but %s is another user's; run it as the user who runs the agents", m.UserHome)
	}
	return nil
}

// program returns the path under which hooks and service run this program. A link on the PATH is
// preferred, since a package manager keeps that through upgrades and removes the version's own folder.
func (m *Machine) program() (string, error) {
	if isGoRunBuild(m.Executable) {
		return "", remedy.Errorf(remedy.TemporaryProgram, "%s is a temporary build, which will be gone when a hook needs it", m.Executable)
	}
	resolved := resolve(m.Executable)
	for _, folder := range filepath.SplitList(m.Getenv("PATH")) {
		for _, name := range []string{"anchorlog", "anchorlog.exe", filepath.Base(m.Executable)} {
			candidate := filepath.Join(folder, name)
			isLink := resolve(candidate) != candidate
			if filepath.IsAbs(candidate) && isLink && resolve(candidate) == resolved {
				return candidate, nil
			}
		}
	}
	return m.Executable, nil
}

// isGoRunBuild knows the places from which "go run" runs a program: go-build123/b001/exe/, and HASH-d/ in the build cache.
func isGoRunBuild(executable string) bool {
	folder := filepath.Dir(executable)
	name := filepath.Base(folder)
	isCached := len(name) == 64+len("-d") && strings.HasSuffix(name, "-d")
	return isCached || name == "exe" && strings.Contains(folder, string(filepath.Separator)+"go-build")
}

// resolve returns an absolute path without links, as far as the path exists.
func resolve(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil {
		return resolved
	}
	parent := filepath.Dir(path)
	if parent == path {
		return path
	}
	return filepath.Join(resolve(parent), filepath.Base(path))
}

// checkPath refuses a path that JSON, XML or a unit file could not hold.
func checkPath(path string) error {
	if !utf8.ValidString(path) || strings.ContainsFunc(path, unicode.IsControl) {
		return fmt.Errorf("%q has a control character or is not UTF-8, so it cannot be written into settings; use another path", path)
	}
	return nil
}
