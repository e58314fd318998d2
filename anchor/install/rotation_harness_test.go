package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// A rotatingLog is an install of app.log, in its own folder, with every line that should be in its chain.
type rotatingLog struct {
	*fixture
	truth []string
	// clock dates the files in the past, so that nothing waits for a writer.
	clock time.Time
}

func newRotatingLog(t *testing.T, pattern string) *rotatingLog {
	l := &rotatingLog{fixture: &fixture{t: t, Install: &Install{home: t.TempDir()}}, clock: time.Now().Add(-24 * time.Hour)}
	l.write("app.log", "")
	l.init(theLog.Policy, InitOptions{File: l.path("app.log"), Rotated: pattern})
	return l
}

func (l *rotatingLog) path(name string) string { return filepath.Join(l.home, name) }

func (l *rotatingLog) touch(name string) {
	l.clock = l.clock.Add(time.Minute)
	must(l.t, os.Chtimes(l.path(name), l.clock, l.clock))
}

// appendText adds to a file, and not to the truth.
func (l *rotatingLog) appendText(name, text string) {
	file, err := os.OpenFile(l.path(name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	must(l.t, err)
	_, err = file.WriteString(text)
	must(l.t, err)
	must(l.t, file.Close())
	l.touch(name)
}

func (l *rotatingLog) log(lines ...string) { l.logTo("app.log", lines...) }

func (l *rotatingLog) logTo(name string, lines ...string) {
	l.appendText(name, strings.Join(lines, "\n")+"\n")
	l.truth = append(l.truth, lines...)
}

func (l *rotatingLog) rename(from, to string) { must(l.t, os.Rename(l.path(from), l.path(to))) }

// logrotate runs the real program once, with the given directives.
func (l *rotatingLog) logrotate(directives ...string) {
	l.t.Helper()
	program, err := exec.LookPath("logrotate")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/logrotate")
	}
	if err != nil {
		l.t.Skip("logrotate is not installed")
	}
	directives = append(slices.Clone(directives), "dateformat -%s")
	config := filepath.Join(l.t.TempDir(), "config")
	must(l.t, os.WriteFile(config, fmt.Appendf(nil, "%q {\n%s\n}\n", l.path("app.log"), strings.Join(directives, "\n")), 0o600))
	must(l.t, os.Chmod(l.home, 0o700))
	out, err := exec.CommandContext(l.t.Context(), program, "--force", "--state", config+".state", config).CombinedOutput()
	if err != nil {
		l.t.Fatalf("logrotate: %v\n%s", err, out)
	}
	// With dateext, each rotation needs a second of its own, so the newest name goes back to the test's clock.
	dated, _ := filepath.Glob(l.path("app.log-*"))
	l.clock = l.clock.Add(time.Minute)
	earlier := l.path(fmt.Sprint("app.log-", l.clock.Unix()))
	for _, file := range dated {
		if file > earlier {
			must(l.t, os.Rename(file, earlier+file[len(earlier):]))
		}
	}
	files, _ := filepath.Glob(l.path("app.log*"))
	for _, file := range slices.Backward(files) {
		info, err := os.Stat(file)
		if err == nil && info.ModTime().After(l.clock) {
			l.touch(filepath.Base(file))
		}
	}
}

// anchorAll demands that a submit anchors exactly the truth, and gives exactly these warnings.
func (l *rotatingLog) anchorAll(warnings ...string) {
	l.t.Helper()
	status, err := l.Submit(l.t.Context(), client.Options{})
	must(l.t, err)
	var tree anchor.Tree
	_, err = oatr.Read(strings.NewReader(strings.Join(l.truth, "\n")), oatr.ReadOptions{Plain: true}, func(r *oatr.Record) error {
		tree.Append(r.Leaf)
		return nil
	})
	must(l.t, err)
	if l.saved().Root != tree.Root() {
		l.t.Fatalf("%d records are anchored, which are not the %d of %q; warnings: %v", status.Anchored, len(l.truth), l.truth, status.Warnings)
	}
	var reasons []string
	for _, warning := range status.Warnings {
		reasons = append(reasons, warning.Reason)
	}
	if !slices.Equal(reasons, warnings) {
		l.t.Fatalf("want the warnings %v, got %v", warnings, status.Warnings)
	}
}

// audit demands these findings, such as "withheld 1-2", and that each record which is shown is the true one.
func (l *rotatingLog) audit(path string, findings ...string) *audit.Report {
	l.t.Helper()
	r := l.report(path)
	var got []string
	for _, f := range r.Findings {
		got = append(got, fmt.Sprintf("%s %d-%d", f.Reason, f.First, f.Last))
	}
	if !slices.Equal(got, findings) {
		l.t.Fatalf("want %v, got %+v; notes: %q", findings, r.Findings, r.Notes)
	}
	return r
}

func (l *rotatingLog) report(path string) *audit.Report {
	l.t.Helper()
	r, err := audit.Audit(l.t.Context(), path, l.ids(), audit.Options{Policy: theLog.Policy, Record: func(number uint64, line []byte) error {
		if l.truth[number-1] != string(line) {
			l.t.Errorf("record %d is %q, and not %q", number, line, l.truth[number-1])
		}
		return nil
	}})
	must(l.t, err)
	return r
}

func (l *rotatingLog) ids() []anchor.ID {
	ids, _, err := l.ChainIDs(l.t.Context(), client.Options{})
	must(l.t, err)
	return ids
}

// copyOfFolder has other times and inodes.
func (l *rotatingLog) copyOfFolder() string { return l.clone().home }
