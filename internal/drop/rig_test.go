package drop

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/logsearch"
	"github.com/anchorlog/anchorlog/internal/recordset"
	"github.com/anchorlog/anchorlog/internal/source"
	"github.com/anchorlog/anchorlog/log/devlog"
)

var server *devlog.Server

func TestMain(m *testing.M) {
	if os.Getenv(childHome) != "" {
		runChild()
		return
	}
	dir := must(os.MkdirTemp("", "drop"))
	server = must(devlog.Start(dir))
	m.Run()
	_ = server.Close()
	_ = os.RemoveAll(dir)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// together runs subtests all at once, since they mostly wait for the log.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var wg sync.WaitGroup
	for name, test := range tests {
		wg.Go(func() { t.Run(name, test) })
	}
	wg.Wait()
}

// A rig is a home with an install.
type rig struct {
	*testing.T
	home string
	in   *install.Install
	ids  []anchor.ID
}

func newRig(t *testing.T) *rig { return newRigIn(t, t.TempDir()) }

func newRigIn(t *testing.T, home string) *rig {
	r := &rig{T: t, home: home}
	r.newKey()
	return r
}

func (r *rig) newKey() {
	r.in = must(install.Init(r.Context(), r.home, server.Policy, install.InitOptions{NewKey: len(r.ids) > 0}))
	r.ids = append(r.ids, r.in.ID())
}

func (r *rig) path(name string) string { return filepath.Join(r.home, name) }

func (r *rig) read(name string) []byte { return must(os.ReadFile(r.path(name))) }

func (r *rig) write(name string, data []byte) { check(r.T, os.WriteFile(r.path(name), data, 0o600)) }

func (r *rig) record(text string, count int) {
	writer := must(oatr.OpenWriter(context.Background(), r.home))
	defer writer.Close()
	for range count {
		must(0, writer.Append(fmt.Appendf(nil, `{"event":"note","detail":{"text":%q}}`, text)))
	}
}

func (r *rig) anchor(text string, count int) *install.Status {
	r.Helper()
	r.record(text, count)
	status, err := r.in.Submit(r.Context(), client.Options{})
	check(r.T, err)
	return status
}

// anchorOld is anchor, and returns a time that is after this statement and not after any later one.
func (r *rig) anchorOld(count int) time.Time {
	index := *r.anchor("expired", count).Index
	// The receipt that the log keeps can be a little later than the one that the install got.
	log := must(client.New(server.Policy, server.Policy.Logs[0], client.Options{}))
	_, _, err := log.Lookup(r.Context(), r.in.ID())
	check(r.T, err)
	before := logsearch.TimeOf(must(log.Receipt(r.Context(), index, 0))).Add(time.Second)
	<-time.After(time.Until(before))
	return before
}

func (r *rig) prune(before time.Time) *Result {
	r.Helper()
	result, err := Prune(r.Context(), r.home, before, Options{})
	check(r.T, err)
	return result
}

func (r *rig) erase(records string) (*Result, error) {
	return Erase(r.Context(), r.home, must(recordset.Parse(records)), Options{})
}

func (r *rig) mustErase(records string) *Result {
	r.Helper()
	result, err := r.erase(records)
	check(r.T, err)
	return result
}

func (r *rig) gaps() gap.List {
	content := must(source.Home(r.home).Stream())
	defer content.Close()
	return content.Gaps
}

func (r *rig) wantGaps(want string) {
	r.Helper()
	var spans []recordset.Span
	for _, g := range r.gaps() {
		spans = append(spans, g.Span)
	}
	if fmt.Sprint(spans) != want {
		r.Errorf("the gaps are %v, want %s", spans, want)
	}
}

// holds reports whether any file in the home has some text.
func (r *rig) holds(text string) (found bool) {
	check(r.T, filepath.WalkDir(r.home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			found = found || bytes.Contains(must(os.ReadFile(path)), []byte(text))
		}
		return err
	}))
	return found
}

func (r *rig) wantShown(text string, want int) {
	r.Helper()
	got := bytes.Count(r.read(oatr.ChainFile), []byte(text))
	if got != want {
		r.Errorf("the chain has %q %d times, want %d", text, got, want)
	}
}

func (r *rig) verify() *oatr.Verdict {
	return must(oatr.Verify(r.Context(), r.home, oatr.VerifyOptions{Schema: true}))
}

func (r *rig) audit(since time.Time) *audit.Report {
	return must(audit.Audit(r.Context(), r.home, r.ids, audit.Options{Policy: server.Policy, Since: since}))
}

// wantSound demands that the local check, the install and an audit of the period all find nothing.
func (r *rig) wantSound(since time.Time) {
	r.Helper()
	verdict := r.verify()
	if !verdict.OK {
		r.Errorf("verify: %v", verdict.Findings)
	}
	if _, err := r.in.Status(r.Context(), &client.Options{}); err != nil {
		r.Errorf("status: %v", err)
	}
	report := r.audit(since)
	if !report.OK {
		r.Errorf("audit: %+v", report.Findings)
	}
}

func (r *rig) wantTidy() {
	r.Helper()
	for _, name := range []string{copyFile, gap.PendingFile} {
		if _, err := os.Stat(r.path(name)); err == nil {
			r.Errorf("%s is left", name)
		}
	}
	if r.holds("expired") {
		r.Error("the home still has a record that should be gone")
	}
}
