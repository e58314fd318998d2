package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
)

// A life is one machine's story, played with the real commands. It notes each
// statement as it is made, and so knows the truth without asking the verifier.
type life struct {
	*testing.T
	*modelWorld
	dice *rand.Rand

	dir, home, chain string
	plain            bool
	lineEnd          string
	written          int
	// unfinished is the rest of the line that a plain log's writer was in the middle of.
	unfinished string

	ids []string
	// states are the present key's state folders. There is one for each log that it anchors in.
	states   []string
	closed   bool
	promises []promise
	packs    []exhibit
	files    int

	// auditorPolicy names the logs that packs and audits ask.
	auditorPolicy string
	// The rest is for a life that lasts for years. If it has a plain log, that rotates. The oldest file is first.
	years   bool
	days    []day
	rotated []rotatedFile
	gone    gone
}

// A promise is a statement that a log accepted.
type promise struct {
	id, state string
	lines     []string // with their LFs
	closed    bool
	// It was made between these two times.
	from, to time.Time
}

// An exhibit is evidence as the auditor gets it.
type exhibit struct {
	path string
	ids  []string
	// chain is the file that a person would read. It is empty for a zip.
	chain  string
	isPack bool
	// promises is how many had been made when the evidence was.
	promises int
	period
	// lastGone is the number of its last record that the machine no longer had, or 0. hasHole says that it shows an older one.
	lastGone int
	hasHole  bool
}

func newLife(t *testing.T, w *modelWorld, seed uint64, c cheat) *life {
	l := &life{T: t, modelWorld: w, dice: rand.New(rand.NewPCG(seed, 0)), dir: filepath.Join(w.dir, fmt.Sprint("life", seed))}
	l.home = filepath.Join(l.dir, "home")
	l.chain = filepath.Join(l.home, "audit.jsonl")
	l.plain = c.onPlain || l.oneIn(2)
	l.years, l.gone, l.auditorPolicy = c.years, gone{}, w.bothLogs
	if l.years && (l.plain || !l.oneIn(3)) {
		l.auditorPolicy = w.policies[0]
	}
	l.lineEnd = pick(l, "\n", "\n", "\r\n")
	l.check(os.Mkdir(l.dir, 0o700))
	if l.plain {
		l.chain = filepath.Join(l.dir, "app.log")
		l.write(l.chain, "")
	}
	l.states = []string{filepath.Join(l.home, "anchor")}
	l.ids = []string{l.initState(l.states[0], l.policies[0])}
	return l
}

func pick[T any](l *life, choices ...T) T { return choices[l.dice.IntN(len(choices))] }

func (l *life) oneIn(n int) bool { return l.dice.IntN(n) == 0 }

func (l *life) check(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *life) read(path string) string {
	text, err := os.ReadFile(path)
	if !os.IsNotExist(err) {
		l.check(err)
	}
	return string(text)
}

func (l *life) write(path, text string) { l.check(os.WriteFile(path, []byte(text), 0o600)) }

func (l *life) appendToChain(text string) {
	l.Logf("append %q", text)
	l.write(l.chain, l.read(l.chain)+text)
}

func (l *life) newPath(suffix string) string {
	l.files++
	return filepath.Join(l.dir, fmt.Sprint("file", l.files, suffix))
}

// try runs a command in this process, since a life takes dozens.
func (l *life) try(stdin string, args ...string) (exit int, stdout string) {
	var out, complaints bytes.Buffer
	root := newRoot()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&complaints)
	exit = cli.Finish(root.ExecuteContextC(l.Context()))
	l.Logf("anchorlog %s: exit %d", strings.ReplaceAll(strings.Join(args, " "), l.dir+string(filepath.Separator), ""), exit)
	if exit != cli.ExitOK {
		l.Log(&complaints)
	}
	return exit, out.String()
}

func (l *life) must(stdin string, args ...string) string {
	l.Helper()
	exit, stdout := l.try(stdin, args...)
	if exit != cli.ExitOK {
		l.Fatalf("an honest command failed:\n%s", stdout)
	}
	return stdout
}

// play takes random honest steps. At its end some records are anchored, and there is a pack.
func (l *life) play() {
	steps := []func(){l.record, l.record, l.record, l.submit, l.submit, l.crash, l.close, l.newKey, l.secondLog, l.pack}
	if l.oneIn(4) {
		l.newKey()
	}
	l.record()
	l.record()
	l.submit()
	for range l.dice.IntN(10) {
		pick(l, steps...)()
	}
	if len(l.packs) == 0 {
		l.pack()
	}
}

func (l *life) record() {
	if l.closed {
		l.newKey()
	}
	for range 1 + l.dice.IntN(3) {
		l.writeRecord()
	}
}

func (l *life) writeRecord() {
	if !l.plain {
		l.written++
		l.must(fmt.Sprintf(`{"event":"step","detail":{"n":%d}}`+"\n", l.written), "record", l.home)
		return
	}
	if l.unfinished != "" {
		// The writer was only slow, or it starts again on a new line.
		l.appendToChain(pick(l, l.unfinished, l.lineEnd))
		l.unfinished = ""
	}
	l.appendToChain(l.newLine() + l.lineEnd)
}

func (l *life) newLine() string {
	l.written++
	return fmt.Sprintf(`{"ts":%q,"detail":{"n":%d},"event":"step"}`, time.Now().UTC().Format(time.RFC3339Nano), l.written)
}

// crash loses the install's caches, or leaves half a line.
func (l *life) crash() {
	if l.oneIn(3) {
		l.Log("lose the receipt and the frontier")
		l.check(os.RemoveAll(filepath.Join(l.states[0], "receipt.tlog-proof")))
		l.check(os.RemoveAll(filepath.Join(l.states[0], "frontier.json")))
		return
	}
	l.record()
	line := l.newLine()
	cut := 1 + l.dice.IntN(len(line)-1)
	l.appendToChain(line[:cut])
	l.unfinished = line[cut:] + l.lineEnd
}

func (l *life) submit() { l.mustAnchor("submit", pick(l, l.states...)) }

func (l *life) close() {
	for _, state := range l.states {
		l.mustAnchor("close", state)
	}
	l.closed = true
}

func (l *life) mustAnchor(command, state string) {
	l.Helper()
	if !l.anchor(command, state) {
		l.Fatalf("an honest %s failed", command)
	}
}

// anchor runs submit or close, and notes the statement if one was made.
func (l *life) anchor(command, state string) (ok bool) {
	from := time.Now()
	exit, stdout := l.try("", command, l.home, "--state", state, "--json", "--retry-for", "1m")
	lines := l.allLines() // only now, since a close repairs what a crash left
	var status struct {
		Install        string
		Anchored       int
		Logged, Closed bool
	}
	l.check(json.Unmarshal([]byte(stdout), &status))
	if exit != cli.ExitOK {
		l.Log(stdout)
	} else if status.Logged {
		l.promises = append(l.promises, promise{status.Install, state, lines[:status.Anchored], status.Closed, from, time.Now()})
	}
	return exit == cli.ExitOK
}

func (l *life) initState(state, policy string, more ...string) (id string) {
	args := append([]string{"init", l.home, "--state", state, "--policy", policy}, more...)
	if l.plain {
		args = append(args, "--file", l.chain)
	}
	if l.plain && l.years {
		args = append(args, "--rotated", "app.log.*")
	}
	return strings.TrimSpace(l.must("", args...))
}

func (l *life) newKey() {
	l.states = l.states[:1]
	l.ids = append(l.ids, l.initState(l.states[0], l.policies[0], "--new-key"))
	l.closed = false
}

// secondLog has the present key anchor in the other log too.
func (l *life) secondLog() {
	if l.closed {
		l.newKey()
	}
	l.mustAnchor("submit", l.joinSecondLog())
}

func (l *life) joinSecondLog() (state string) {
	if len(l.states) == 1 {
		state = l.newPath(".state")
		l.check(os.Mkdir(state, 0o700))
		l.write(filepath.Join(state, "key"), l.read(filepath.Join(l.states[0], "key")))
		l.initState(state, l.policies[1])
		l.states = append(l.states, state)
	}
	return l.states[1]
}

func (l *life) pack() {
	e, written := l.tryPack()
	if !written {
		l.Fatal("an honest pack failed")
	}
	l.packs = append(l.packs, e)
}

func (l *life) tryPack() (e exhibit, written bool) {
	e = exhibit{path: l.newPath(".zip"), ids: slices.Clone(l.ids), isPack: true, promises: len(l.promises)}
	exit, _ := l.try("", "pack", l.home, "--policy", l.auditorPolicy, "-o", e.path)
	return e, exit == cli.ExitOK
}

// live is the machine's own folder or file.
func (l *life) live() exhibit {
	e := exhibit{path: pick(l, l.home, l.chain), ids: l.ids, chain: l.chain, promises: len(l.promises)}
	e.lastGone, e.hasHole = l.gone.between(0, math.MaxInt)
	if l.plain && l.years {
		// A person reads the rotated files one after the other.
		e.path, e.chain = l.home, l.newPath(".log")
		l.write(e.chain, strings.Join(l.onDisk(), ""))
	}
	return e
}
