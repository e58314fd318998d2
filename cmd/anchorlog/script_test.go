package main

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// scriptCommands are what scripts can use beyond testscript's own. Other test files add to it.
var scriptCommands = map[string]func(ts *testscript.TestScript, neg bool, args []string){
	"exits":   scriptExits,
	"serve":   scriptServe,
	"halt":    scriptHalt,
	"await":   scriptAwait,
	"capture": scriptCapture,
}

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"anchorlog": main})
}

func TestScripts(t *testing.T) { runScripts(t, "testdata/script", "") }

// runScripts runs the scripts in dir. In them, $RELEASED is the program at that path, if there is one.
func runScripts(t *testing.T, dir, released string) {
	testscript.Run(t, testscript.Params{
		Dir:                 dir,
		Cmds:                scriptCommands,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("RELEASED", released)
			env.Setenv("VECTORS", os.Getenv("ANCHORLOG_VECTORS"))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Values[testKey{}] = env.T()
			env.Values[serversKey{}] = map[string]*process{}
			return nil
		},
		Condition: func(name string) (bool, error) {
			if name != "vectors" {
				return false, fmt.Errorf("unknown condition %q", name)
			}
			return os.Getenv("ANCHORLOG_VECTORS") != "", nil
		},
	})
}

// exits CODE PROGRAM ARG... is exec that demands one exit code.
func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	got := 0
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		exit, ok := err.(*exec.ExitError) //nolint:errorlint // Exec does not wrap
		if !ok {
			ts.Fatalf("%v", err)
		}
		got = exit.ExitCode()
	}
	if got != want {
		ts.Fatalf("exit code %d, want %d", got, want)
	}
}

// capture VAR REGEXP FILE sets VAR to the pattern's first group in FILE, which may be stdout or stderr.
func scriptCapture(ts *testscript.TestScript, _ bool, args []string) {
	m := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile(args[2]))
	if m == nil {
		ts.Fatalf("no match for %#q in %s", args[1], args[2])
	}
	ts.Setenv(args[0], m[1])
}

// await REGEXP FILE waits until FILE exists and matches.
func scriptAwait(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	var text []byte
	if !eventually(func() bool { text, _ = os.ReadFile(ts.MkAbs(args[1])); return pattern.Match(text) }) {
		ts.Fatalf("%s never matched %#q:\n%s", args[1], args[0], text)
	}
}

// These are the keys of a script's servers, and of its test.
type (
	serversKey struct{}
	testKey    struct{}
)

// serve NAME ARG... runs an anchorlog server until "halt NAME" or the script's
// end, with its output in NAME.out, and waits until it is ready. $NAME is its URL.
// If $SERVER is set, it is the path of the program to run.
func scriptServe(ts *testscript.TestScript, _ bool, args []string) {
	env := []string{"GORACE=atexit_sleep_ms=0"}
	for _, name := range []string{"HOME", "TMPDIR", "ANCHORLOG_CA", "ANCHORLOG_TOKEN"} {
		env = append(env, name+"="+ts.Getenv(name))
	}
	program := cmp.Or(ts.Getenv("SERVER"), "anchorlog")
	p, err := startProgram(program, ts.MkAbs("."), ts.MkAbs(args[0]+".out"), env, args[1:]...)
	ts.Check(err)
	ts.Defer(p.kill)
	ts.Value(serversKey{}).(map[string]*process)[args[0]] = p
	url, err := p.awaitURL()
	ts.Check(err)
	ts.Setenv(args[0], url)
	if strings.HasPrefix(url, "http:") && !eventually(func() bool { return isReady(url) }) {
		ts.Fatalf("%s never became ready:\n%s", args[0], p.output())
	}
}

// halt NAME interrupts a server and demands a clean exit.
func scriptHalt(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(ts.Value(serversKey{}).(map[string]*process)[args[0]].stop())
}

// A process is anchorlog, run in the background.
type process struct {
	cmd     *exec.Cmd
	outPath string
	exited  chan struct{}
}

func startProcess(dir, outPath string, env []string, args ...string) (*process, error) {
	return startProgram("anchorlog", dir, outPath, env, args...)
}

func startProgram(program, dir, outPath string, env []string, args ...string) (*process, error) {
	out, err := os.Create(filepath.Clean(outPath))
	if err != nil {
		return nil, err
	}
	defer out.Close()
	p := &process{cmd: exec.Command(program, args...), outPath: outPath, exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = dir, env, out, out
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() { _ = p.cmd.Wait(); close(p.exited) }()
	return p, nil
}

func (p *process) output() string {
	text, _ := os.ReadFile(p.outPath)
	return string(text)
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) awaitURL() (string, error) {
	var m []string
	listening := regexp.MustCompile(`(?m)^listening on (\S+)\n`)
	eventually(func() bool { m = listening.FindStringSubmatch(p.output()); return m != nil || p.hasExited() })
	if m == nil {
		return "", fmt.Errorf("%v did not start:\n%s", p.cmd.Args, p.output())
	}
	return m[1], nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

func (p *process) stop() error {
	_ = p.cmd.Process.Signal(os.Interrupt)
	if !eventually(p.hasExited) || !p.cmd.ProcessState.Success() {
		return fmt.Errorf("%v did not stop cleanly:\n%s", p.cmd.Args, p.output())
	}
	return nil
}

func isReady(url string) bool {
	resp, err := http.Get(url + "/readyz")
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

// eventually polls a condition. The deadline only keeps a broken test from hanging.
func eventually(condition func() bool) bool {
	for deadline := time.Now().Add(time.Minute); !condition(); <-time.After(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
