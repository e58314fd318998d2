package setup

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/hook"
)

const usersSettings = `{
	"z": 1.50, "big": 12345678901234567890, "text": "\u00e9 <hunter2> // no comment",
	"hooks": {
		"PreToolUse": [
			{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint --key hunter2"}]}
		],
		"BeforeTool": [{"hooks": [{"command": "lint"}]}]
	},
	"a": []
}
`

func isSubsequence(part, whole string) bool {
	for i := range len(whole) {
		if part != "" && part[0] == whole[i] {
			part = part[1:]
		}
	}
	return part == ""
}

func TestMergeOnlyAddsAndUndoGivesBack(t *testing.T) {
	for name, c := range map[string]struct{ agent, text string }{
		"tabs":         {"claude-code", usersSettings},
		"BOM and CRLF": {"claude-code", "\ufeff" + strings.ReplaceAll(usersSettings, "\n", "\r\n")},
		"one line":     {"claude-code", `{"a":1,"hooks":{"Stop":[]}}`},
		"empty object": {"claude-code", "{}"},
		"comments":     {"gemini", "// top\n{\n  \"a\": 1, /* one */\n  \"hooks\": { // none yet\n  },\n  \"b\": 2 // two\n}\n// end"},
		"last comment": {"gemini", "{\r\n  \"b\": 2 // two\r\n}"},
		"flat":         {"cursor", "{\n  \"version\": 1,\n  \"hooks\": {\n    \"preToolUse\": [\n      {\"command\": \"lint\"}\n    ]\n  }\n}\n"},
		"no version":   {"cursor", "{\n  \"a\": 1\n}\n"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.agent)
			r.write(r.path(), c.text)
			before := r.snapshot()
			shown := fmt.Sprint(r.setUp().Changes)
			merged := r.read(r.path())
			if !isSubsequence(c.text, merged) || strings.Contains(shown, "hunter2") {
				t.Fatalf("showed %s, and wrote\n%s", shown, merged)
			}
			if strings.Contains(c.text, "\r\n") && strings.Count(merged, "\n") != strings.Count(merged, "\r\n") {
				t.Errorf("mixed line ends: %q", merged)
			}
			if got := r.inspect().Hooks[0]; got.State != "in-place" {
				t.Errorf("the hooks are %+v", got)
			}
			r.wantNoChanges()
			r.undo()
			r.wantSnapshot(before)

			// An edit outlives undo, even if setup has written the file again since.
			r.setUp()
			edit := func(text string) string { return strings.Replace(text, "{", `{"later": 1.0,`, 1) }
			r.write(r.path(), edit(merged))
			r.Executable += "-moved"
			r.setUp()
			r.undo()
			want := strings.Replace(edit(c.text), ",}", "\n}", 1)
			if got := r.read(r.path()); got != want || r.read(r.path()+".before-anchorlog") != c.text {
				t.Errorf("undo left\n%q\nwant\n%q", got, want)
			}
		})
	}
}

func TestAddedTextFollowsTheLayout(t *testing.T) {
	d, err := parseDocument([]byte("{\n\t\"a\": [], // mine\n\t\"b\": [1] // too\n}\n"), true)
	if err != nil {
		t.Fatal(err)
	}
	d.add(member(d.root, "a"), "", map[string]any{"c": "<&>"})
	d.add(member(d.root, "b"), "", []int{2})
	d.add(d.root, "d", 3)
	const want = "{\n\t\"a\": [\n\t\t{\n\t\t\t\"c\": \"<&>\"\n\t\t}\n\t], // mine\n\t\"b\": [1,[2]], // too\n\t\"d\": 3\n}\n"
	if d.text != want {
		t.Errorf("got\n%s", d.text)
	}
}

func TestEveryAgentFromNothing(t *testing.T) {
	for _, system := range []string{"linux", "darwin", "windows"} {
		r := newRig(t, hook.Names()...)
		r.OS = system
		r.UserHome = filepath.Join(r.UserHome, `it's 5% $a & é`)
		r.write(r.path(), "")
		before := r.snapshot()
		r.setUp()
		report := r.inspect()
		isWrong := func(h Hooks) bool { return h.State != "in-place" }
		if len(report.Hooks) != len(hook.All()) || slices.ContainsFunc(report.Hooks, isWrong) || !report.Service.Installed {
			t.Errorf("%s: %+v", system, report)
		}
		if system != "windows" { // where a task that does not run is started again
			r.wantNoChanges()
		}
		r.undo()
		r.wantSnapshot(before)
		r.read(filepath.Join(r.home(), "anchor", "key"))
	}
}

func TestRefusalsNameTheCauseAndChangeNothing(t *testing.T) {
	for text, cause := range map[string]string{
		"{\n\"a\": hunter2}":                  "line 2, column 6: this is not valid JSON",
		"{\"a\": 1 // hunter2\n}":             "comment",
		"{\"a\": [1,\n]}":                     "line 1: JSON allows no comma",
		"\xff\xfe{\x00}\x00":                  "UTF-16",
		`["hunter2"]`:                         "not a JSON object",
		`{"hooks": "hunter2"}`:                `"hooks" is not an object`,
		`{"hooks": {"PreToolUse": {}}}`:       `"PreToolUse" is not an array`,
		`{"hooks": {}, "hooks": {}}`:          "comes again",
		`{"hooks": {"Stop": [], "Stop": []}}`: "comes again",
		strings.Repeat("[", 1<<20):            "brackets",
	} {
		r := newRig(t, "claude-code", "codex")
		r.write(r.path(), text)
		before := r.snapshot()
		_, err := r.prepare()
		wantText(t, fmt.Sprint(err), cause, r.path())
		if strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("the error quotes the file: %v", err)
		}
		r.wantSnapshot(before)
	}
}

func TestPastedHooksAreReplaced(t *testing.T) {
	r := newRig(t, "claude-code")
	group := func(command string) string {
		return fmt.Sprintf(`{"hooks":[{"command":%q,"type":"command"}]}`, command)
	}
	old := group(`'/gone/al 1' record ~/agent --from claude-code --redact '/a b' --redact=/pin`)
	filtered := group(`scrub | anchorlog record "$HOME/agent" --from=claude-code`)
	text := `{"hooks":{"PreToolUse":[` + old + "," + group("lint") + "," + old + `],"Stop":[` + old + `],"PostToolUse":[` + filtered + `]}}`
	r.write(r.path(), text)

	p := r.setUp()
	if p.Home != filepath.Join(r.UserHome, "agent") {
		t.Fatalf("the home is %s, and not that of the hooks", p.Home)
	}
	wantText(t, fmt.Sprint(p.Warnings), "PostToolUse is part of a longer command")
	wantText(t, r.read(r.path()), group("lint"), `"PostToolUse":[`+filtered+"]")
	s, err := r.readSettings(r.opts.Agents[0], r.path(), p.Home)
	r.check(err)
	if len(s.calls()) != len(eventsOf(s.ours())) {
		t.Errorf("an event has two hooks:\n%s", s.text)
	}
	for _, f := range s.ours() {
		if f.event != "PostToolUse" && (f.program.text != r.Executable || fmt.Sprint(f.flags) != "[[--redact /a b] [--redact /pin]]") {
			t.Errorf("%s has %+v", f.event, f.call)
		}
	}
	r.wantNoChanges()

	// Undo puts the pasted hooks back into a file that has changed too.
	r.write(r.path(), s.text+"\n")
	r.undo()
	if got, want := r.read(r.path()), strings.Replace(text, ","+old, "", 1)+"\n"; got != want {
		t.Errorf("undo left\n%s\nwant\n%s", got, want)
	}
}

func TestUndoKeepsAFlagAddedToAPastedHook(t *testing.T) {
	r := newRig(t, "claude-code")
	r.write(r.path(), `{"hooks":{"Stop":[{"hooks":[{"command":"/gone record ~/.anchorlog --from claude-code"}]}]}}`)
	r.setUp()
	r.write(r.path(), strings.ReplaceAll(r.read(r.path()), "claude-code", "claude-code --redact /pin"))
	wantText(t, fmt.Sprint(r.undo().Warnings), "goes on recording Stop, since")
	wantText(t, r.read(r.path()), "--redact /pin")
}

func TestTwoHomesAreApart(t *testing.T) {
	r := newRig(t, "claude-code")
	r.setUp()
	first := r.read(r.path())
	r.opts.Home = filepath.Join(r.UserHome, "second")
	wantText(t, fmt.Sprint(r.setUp().Warnings), "also records in "+r.home())
	_, err := PrepareUndo(t.Context(), r.Machine, "")
	wantText(t, fmt.Sprint(err), "several homes")
	r.check(os.RemoveAll(r.opts.Home))
	r.undo()
	if r.read(r.path()) != first || !r.inspect().Service.Installed {
		t.Error("undoing one home touched the other")
	}
}

func TestLinksPermissionsAndBackups(t *testing.T) {
	r := newRig(t, "claude-code")
	target := filepath.Join(r.UserHome, "dotfiles", "claude.json")
	r.write(r.path()+".before-anchorlog", "an older backup")
	r.check(os.Symlink(target, r.path()))
	_, err := r.prepare()
	wantText(t, fmt.Sprint(err), "a link to a file that does not exist")
	r.write(target, usersSettings)
	r.check(os.Chmod(target, 0o440))
	_, err = r.prepare()
	wantText(t, fmt.Sprint(err), "read-only")

	r.check(os.Chmod(target, 0o640))
	before := r.snapshot()
	r.setUp()
	r.Executable += "-moved"
	r.setUp()
	after := r.snapshot()
	wantText(t, after[r.path()], "Lrwx")
	wantText(t, after[target], "-rw-r-----", "anchorlog-moved")
	if after[r.path()+".before-anchorlog.2"] != before[target] {
		t.Errorf("the backup is not the original: %q", after)
	}
	r.undo()
	r.wantSnapshot(before)
}

func TestAFileThatChangedStopsThePlan(t *testing.T) {
	r := newRig(t, "claude-code", "codex")
	p, err := r.prepare()
	r.check(err)
	r.write(r.settingsPath(r.opts.Agents[1]), "{}")
	before := r.snapshot()
	wantText(t, fmt.Sprint(p.Apply(t.Context())), "has changed since")
	r.wantSnapshot(before)
}

func TestASetupThatStopsHalfWayIsFinishedOrUndone(t *testing.T) {
	for stop, steps := 0, 1; stop < steps; stop++ {
		for _, finish := range []bool{false, true} {
			r := newRig(t, "claude-code")
			r.write(r.path(), usersSettings)
			before := r.snapshot()
			p, err := r.prepare()
			r.check(err)
			steps = len(p.steps)
			p.steps = p.steps[:stop]
			r.check(p.Apply(t.Context()))
			if finish {
				r.setUp()
				wantText(t, r.read(r.path()+".before-anchorlog"), usersSettings)
			}
			r.undo()
			r.wantSnapshot(before)
		}
	}
}

func TestSettingsThatTurnHooksOff(t *testing.T) {
	for _, c := range []struct{ agent, file, text, setting string }{
		{"claude-code", "settings.json", `{"disableAllHooks": true}`, "disableAllHooks"},
		{"gemini", "settings.json", `{"hooksConfig": {"enabled": false}}`, "hooksConfig.enabled"},
		{"gemini", "settings.json", `{"hooksConfig": {"disabled": ["anchorlog"]}}`, "hooksConfig.disabled"},
		{"codex", "config.toml", "model = 'x'\r\n[features]\r\nhooks = false # for now\r\n", "features.hooks"},
		{"copilot", "settings.json", `{"disableAllHooks": true}`, "disableAllHooks"},
	} {
		r := newRig(t, c.agent)
		r.write(filepath.Join(r.agentFolder(r.opts.Agents[0]), c.file), c.text)
		wantText(t, fmt.Sprint(r.setUp().Warnings), c.setting)
		wantText(t, fmt.Sprint(r.inspect().Hooks), "disabled by "+c.setting)
	}
	if isOffInTOML("[features]\n# hooks = false\n[other]\nhooks = false\n", hook.Find("codex").Switches[0]) {
		t.Error("a comment, or another table, turns hooks off")
	}
}

func TestInspectSeesWhatIsWrong(t *testing.T) {
	r := newRig(t, "claude-code")
	r.setUp()
	merged := r.read(r.path())
	for text, want := range map[string]string{
		strings.Replace(merged, `"PreToolUse"`, `"Other"`, 1):         "incomplete no hook for all of PreToolUse",
		strings.ReplaceAll(merged, r.Executable, r.Executable+"-old"): "broken",
		strings.ReplaceAll(merged, r.home(), r.home()+"2"):            "missing",
		merged + "}": "unreadable",
	} {
		r.write(r.path(), text)
		wantText(t, fmt.Sprint(r.inspect().Hooks), want)
	}
	r.write(filepath.Join(r.home(), "audit.jsonl"), `{"ts":"2020-01-01T00:00:00.000Z"}`+"\n"+`{"ts":"2021-02-03T04:05:06.000Z"}`+"\n")
	wantText(t, r.inspect().LastRecordAt.String(), "2021-02-03 04:05:06")
}

func TestTheLedgerOfVersion1(t *testing.T) {
	l, err := readLedger("testdata/setup-v1.json")
	if err != nil || !l.isSaved() {
		t.Fatalf("the sample does not come out as it went in: %v", err)
	}
	r := newRig(t)
	path := filepath.Join(r.UserHome, "ledger")
	for text, want := range map[string]string{`{"version": 2, "home": []}`: "newer", "null": "damaged", `{"version": 1`: "damaged"} {
		r.write(path, text)
		_, err := readLedger(path)
		wantText(t, fmt.Sprint(err), want)
	}
}

func TestHomesAreUndoneInAnyOrder(t *testing.T) {
	for _, order := range []string{"abc", "acb", "bac", "bca", "cab"} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, "claude-code", "cursor") // the second has no file to start with
			r.write(r.path(), `{"a":1}`)
			before := r.snapshot()
			homes := t.TempDir()
			for _, name := range "abc" {
				r.opts.Home = filepath.Join(homes, string(name))
				r.setUp()
			}
			for _, name := range order {
				r.opts.Home = filepath.Join(homes, string(name))
				wantText(t, r.read(r.path()), filepath.ToSlash(r.opts.Home))
				r.undo()
			}
			r.wantSnapshot(before)
		})
	}
}

func TestAnEditOutlastsTwoHomes(t *testing.T) {
	r := newRig(t, "claude-code")
	r.write(r.path(), `{"a":1}`)
	homes := []string{t.TempDir(), t.TempDir()}
	for _, r.opts.Home = range homes {
		r.setUp()
	}
	r.write(r.path(), strings.Replace(r.read(r.path()), `"a":1`, `"a":2`, 1))
	for _, r.opts.Home = range homes {
		r.undo()
	}
	if got := r.read(r.path()); got != `{"a":2}` {
		t.Errorf("the file is %s", got)
	}
}

func TestTheVersionIsWritten(t *testing.T) {
	for _, agent := range []string{"cursor", "copilot"} {
		for _, text := range []string{"", `{"hooks":{}}`} {
			r := newRig(t, agent)
			r.write(r.path(), text)
			r.setUp()
			var written struct{ Version int }
			r.check(json.Unmarshal([]byte(r.read(r.path())), &written))
			if written.Version != 1 {
				t.Errorf("%s, from %q: the version is %d", agent, text, written.Version)
			}
		}
	}
}

func TestAHomeThatCannotTakeRecordsIsReported(t *testing.T) {
	r := newRig(t, "claude-code")
	r.setUp()
	for _, name := range []string{"redaction-patterns.txt", oatr.KeyFile} {
		if cause := r.inspect().CannotRecord; cause != "" {
			t.Errorf("a sound home: %s", cause)
		}
		path := filepath.Join(r.home(), name)
		r.write(path, "(")
		wantText(t, r.inspect().CannotRecord, name)
		wantText(t, fmt.Sprint(r.setUp().Warnings), "every hook fails", name)
		r.check(os.Remove(path))
	}
}
