package setup

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/internal/textfile"
)

func TestUnitQuoting(t *testing.T) {
	unit, _ := defineUnit([]string{"/a b/5%h $x/anchorlog", "watch", `/it's "5%h" $HOME\;`})
	wantText(t, string(unit), `ExecStart="/a b/5%%h $x/anchorlog" "watch" "/it's \"5%%h\" $$HOME\\;"`+"\n")
	_, err := defineUnit([]string{"/it's/anchorlog"})
	wantText(t, fmt.Sprint(err), "has a quote")
}

func TestPlistQuoting(t *testing.T) {
	r := newRig(t)
	r.UserHome = "/Users/a&b"
	s, err := r.launchdAgent("tag")
	r.check(err)
	command := []string{"/a b/anchorlog", "watch", `/<it's> & "5%s" $x`}
	definition, err := s.define(command)
	r.check(err)
	var plist struct {
		Arguments []string `xml:"dict>array>string"`
	}
	r.check(xml.Unmarshal(definition, &plist))
	if !slices.Equal(plist.Arguments, command) {
		t.Errorf("got %q", plist.Arguments)
	}
}

func TestTaskQuoting(t *testing.T) {
	definition, err := defineTask(`PC\a&b`, []string{`C:\Program Files\anchorlog.exe`, "watch", `C:\a & 5% é`, "--state", `D:\`})
	if err != nil || !bytes.HasPrefix(definition, []byte("\xff\xfe")) {
		t.Fatalf("not UTF-16: %v", err)
	}
	decoder := xml.NewDecoder(textfile.NewReader(bytes.NewReader(definition)))
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	var task struct {
		User      string `xml:"Triggers>LogonTrigger>UserId"`
		Command   string `xml:"Actions>Exec>Command"`
		Arguments string `xml:"Actions>Exec>Arguments"`
	}
	err = decoder.Decode(&task)
	if fmt.Sprint(task) != `{PC\a&b "C:\Program Files\anchorlog.exe" "watch" "C:\a & 5% é" "--state" "D:\\"}` {
		t.Errorf("got %v: %v", task, err)
	}
	_, err = defineTask("a", []string{"anchorlog", `C:\%TEMP%`})
	wantText(t, fmt.Sprint(err), "for a variable")
}

func TestWhatEachManagerIsAsked(t *testing.T) {
	for system, want := range map[string][2]string{
		"linux":   {"systemctl --user daemon-reload\nsystemctl --user enable --now anchorlog-watch-TAG", "disable --now anchorlog-watch-TAG"},
		"darwin":  {"launchctl bootstrap gui/501 ~/Library/LaunchAgents/anchorlog.watch.TAG.plist", "bootout gui/501/anchorlog.watch.TAG"},
		"windows": {"/XML ~/.config/anchorlog/anchorlog-watch-TAG.xml /F\nschtasks /Run", "/Delete /TN anchorlog-watch-TAG /F"},
	} {
		r := newRig(t, "claude-code")
		r.OS = system
		asked := func() string {
			defer func() { r.calls = nil }()
			return strings.NewReplacer(tagOf(r.home()), "TAG", r.UserHome, "~").Replace(strings.Join(r.calls, "\n"))
		}
		r.setUp()
		wantText(t, asked(), want[0])
		r.Executable += "-moved"
		r.setUp()
		wantText(t, asked(), want[1], want[0])
		r.undo()
		wantText(t, asked(), want[1])
	}
}

func TestAServiceThatFailsOrIsEdited(t *testing.T) {
	r := newRig(t, "claude-code")
	r.opts.CA = "/etc/ca.pem"
	r.failing = "enable"
	p, err := r.prepare()
	r.check(err)
	wantText(t, fmt.Sprint(p.Apply(t.Context())), "the hooks are ready, but the service did not start")
	r.opts.CA = ""
	r.failing = "is-active"
	wantText(t, fmt.Sprint(r.setUp().Changes), "[{Start the systemd user unit")

	unit := r.inspect().Service.File
	wantText(t, r.read(unit), `"--ca" "/etc/ca.pem"`)
	edited := r.read(unit) + "# mine\n"
	r.write(unit, edited)
	wantText(t, fmt.Sprint(r.setUp().Warnings), "has been edited")

	r.failing = "disable"
	p, err = PrepareUndo(t.Context(), r.Machine, "")
	r.check(err)
	wantText(t, fmt.Sprint(p.Apply(t.Context())), "refused")
	r.failing = "systemctl"
	wantText(t, fmt.Sprint(r.undo().NextSteps), "run: systemctl --user disable")
	if _, err := os.Stat(unit); err == nil || r.read(unit+".edited") != edited {
		t.Error("the unit is still there, or its edits are not")
	}
}
