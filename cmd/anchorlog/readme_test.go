package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() {
	// readme TEXT is "manual" for the README.
	scriptCommands["readme"] = func(ts *testscript.TestScript, _ bool, args []string) { typeBlock(ts, "README.md", args[0], 0) }
	// manual PAGE TEXT [CODE] types in the one block of commands on docs/PAGE.md that holds TEXT. The last has to exit with CODE.
	scriptCommands["manual"] = func(ts *testscript.TestScript, _ bool, args []string) {
		lastCode := 0
		if len(args) > 2 {
			var err error
			lastCode, err = strconv.Atoi(args[2])
			ts.Check(err)
		}
		typeBlock(ts, "docs/"+args[0]+".md", args[1], lastCode)
	}
	// manualfile PAGE TEXT FILE saves the one block of any kind on docs/PAGE.md that holds TEXT.
	scriptCommands["manualfile"] = func(ts *testscript.TestScript, _ bool, args []string) {
		block := findBlock(ts, anyBlock, "docs/"+args[0]+".md", args[1])
		ts.Check(os.WriteFile(ts.MkAbs(args[2]), []byte(block[2]), 0o600))
	}
	// instead OLD NEW... has later blocks read with NEW in the place of OLD, for the dates and paths that a test cannot use.
	scriptCommands["instead"] = func(ts *testscript.TestScript, _ bool, args []string) {
		ts.Setenv("INSTEAD", strings.Join(args, "\t"))
	}
}

var (
	readmeBlock      = regexp.MustCompile("(?ms)^```(sh|console)\n(.*?)^```")
	anyBlock         = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")
	readmeAssignment = regexp.MustCompile(`^(\w+)=\$\(`)
	// readmeVaries is what differs between two runs: times, the dev log's name and a leaf's index.
	readmeVaries = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]+Z|invalid/\w+|index \d+`)
)

// findBlock returns the match of a page's one block that holds text: all of it, its language and its content.
func findBlock(ts *testscript.TestScript, pattern *regexp.Regexp, path, text string) []string {
	page, err := os.ReadFile("../../" + path)
	ts.Check(err)
	var blocks [][]string
	for _, block := range pattern.FindAllStringSubmatch(string(page), -1) {
		if strings.Contains(block[2], strings.ReplaceAll(text, `\n`, "\n")) {
			blocks = append(blocks, block)
		}
	}
	if len(blocks) != 1 {
		ts.Fatalf("%d blocks of %s hold %q, want 1", len(blocks), path, text)
	}
	block := blocks[0]
	pairs := ts.Getenv("INSTEAD")
	if pairs != "" {
		block[2] = strings.NewReplacer(strings.Split(pairs, "\t")...).Replace(block[2])
	}
	return block
}

// typeBlock types in a page's one block of commands that holds text, in which \n stands for a line
// end. Where the block shows output, the commands must print it, with "…" for any
// lines. A watch goes on in the background, until "halt watch".
func typeBlock(ts *testscript.TestScript, path, text string, lastCode int) {
	block := findBlock(ts, readmeBlock, path, text)
	typed := strings.TrimSpace(strings.ReplaceAll(block[2], "\\\n", ""))
	transcript, steps := block[1] == "console", strings.Split(typed, "\n")
	if transcript {
		steps = strings.Split("\n"+typed, "\n$ ")
	}
	var all strings.Builder
	for i, step := range steps {
		command, shown, _ := strings.Cut(strings.TrimSpace(step), "\n")
		code := 0
		switch {
		case strings.HasPrefix(shown, "FAILED"):
			code = 1
		case i == len(steps)-1:
			code = lastCode
		}
		printed := typeIn(ts, command, code)
		if transcript && !matchesTranscript(printed, shown) {
			ts.Fatalf("%s printed\n%s\nand %s shows\n%s", command, printed, path, shown)
		}
		all.WriteString(printed)
	}
	fmt.Fprint(ts.Stdout(), all.String())
}

// typeIn runs one line in a shell, keeps a variable that it sets, and returns its stdout.
func typeIn(ts *testscript.TestScript, command string, code int) string {
	command, _, _ = strings.Cut(command, "  #")
	ts.Logf("$ %s", command)
	if strings.HasPrefix(command, "anchorlog watch ") {
		args := strings.Fields(strings.ReplaceAll(command, "~", ts.Getenv("HOME")))
		p, err := startProcess(ts.MkAbs("."), ts.MkAbs("watch.out"), []string{"GORACE=atexit_sleep_ms=0"}, args[1:]...)
		ts.Check(err)
		ts.Defer(p.kill)
		ts.Value(serversKey{}).(map[string]*process)["watch"] = p
		return ""
	}
	if variable := readmeAssignment.FindStringSubmatch(command); variable != nil {
		ts.Check(ts.Exec("sh", "-ec", command+`; printf %s "$`+variable[1]+`"`))
		ts.Setenv(variable[1], ts.ReadFile("stdout"))
		return ""
	}
	scriptExits(ts, false, []string{strconv.Itoa(code), "sh", "-c", command})
	return ts.ReadFile("stdout")
}

func matchesTranscript(printed, shown string) bool {
	steady := func(s string) string { return strings.TrimSpace(readmeVaries.ReplaceAllString(s, "X")) }
	pattern := strings.ReplaceAll(regexp.QuoteMeta(steady(shown)), "…", ".*")
	return regexp.MustCompile(`(?s)^` + pattern + `$`).MatchString(steady(printed))
}
