package install

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log/devlog"
)

// theLog is shared: every test has its own installs.
var theLog *devlog.Server

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "log")
	if err == nil {
		theLog, err = devlog.Start(dir)
	}
	if err != nil {
		panic(err)
	}
	m.Run()
	if err := errors.Join(theLog.Close(), os.RemoveAll(dir)); err != nil {
		panic(err)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A fixture is an install with a home to record in.
type fixture struct {
	*Install
	t testing.TB
}

func newFixture(t testing.TB, opts InitOptions) *fixture {
	f := &fixture{t: t, Install: &Install{home: filepath.Join(t.TempDir(), "a hôme")}}
	f.init(theLog.Policy, opts)
	return f
}

func (f *fixture) init(p *policy.Policy, opts InitOptions) {
	f.t.Helper()
	in, err := Init(f.t.Context(), f.home, p, opts)
	must(f.t, err)
	f.Install = in
}

func (f *fixture) record(details ...string) {
	f.t.Helper()
	w, err := oatr.OpenWriter(f.t.Context(), f.home)
	must(f.t, err)
	for _, d := range details {
		must(f.t, w.AppendVerbatim("test", fmt.Appendf(nil, "%q", d)))
	}
	must(f.t, w.Close())
}

func (f *fixture) read(name string) string {
	f.t.Helper()
	file, err := os.ReadFile(filepath.Join(f.home, name))
	must(f.t, err)
	return string(file)
}

// write also dates the file back, so that no check waits for a recorder.
func (f *fixture) write(name, content string) {
	f.t.Helper()
	path, then := filepath.Join(f.home, name), time.Now().Add(-time.Hour)
	must(f.t, os.WriteFile(path, []byte(content), 0o600))
	must(f.t, os.Chtimes(path, then, then))
}

func (f *fixture) remove(names ...string) {
	for _, name := range names {
		must(f.t, os.RemoveAll(filepath.Join(f.home, name)))
	}
}

// setChain writes a chain and seals it, as whoever holds the machine can.
func (f *fixture) setChain(chain string) {
	key, err := oatr.ReadKey(f.home)
	must(f.t, err)
	end, err := oatr.Read(strings.NewReader(chain), oatr.ReadOptions{}, func(*oatr.Record) error { return nil })
	must(f.t, err)
	f.write(oatr.ChainFile, chain)
	f.write(oatr.SealFile, string(oatr.NewSeal(key, end.Records, end.Head).Bytes()))
}

func (f *fixture) clone() *fixture {
	home := filepath.Join(f.t.TempDir(), "clone")
	must(f.t, os.CopyFS(home, os.DirFS(f.home)))
	in, err := Open(home, "")
	must(f.t, err)
	return &fixture{in, f.t}
}

// submit demands success, and a saved receipt for exactly the first n lines of the file.
func (f *fixture) submit(n uint64) *Status {
	f.t.Helper()
	s, err := f.Submit(f.t.Context(), client.Options{})
	must(f.t, err)
	if saved := f.saved(); s.Anchored != n || saved.Seq != n || saved.Root != f.root(n) {
		f.t.Fatalf("want %d records anchored: %+v, %+v", n, s, saved)
	}
	return s
}

func (f *fixture) saved() *anchor.Statement {
	f.t.Helper()
	l, err := f.state.ReadReceipt(f.ID(), f.policy)
	must(f.t, err)
	must(f.t, l.Checkpoint.CheckQuorum())
	return l.Statement
}

func (f *fixture) root(n uint64) anchor.Hash {
	file, _ := os.ReadFile(f.ChainPath())
	var tree anchor.Tree
	_, _ = oatr.Read(strings.NewReader(string(file)), oatr.ReadOptions{Plain: true}, func(r *oatr.Record) error {
		if r.Records <= n {
			tree.Append(r.Leaf)
		}
		return nil
	})
	return tree.Root()
}

func (f *fixture) submitFails(reason string) {
	f.t.Helper()
	if _, err := f.Submit(f.t.Context(), client.Options{}); reasonOf(err) != reason {
		f.t.Fatalf("got %v, want %s", err, reason)
	}
}

func reasonOf(err error) string {
	if f, ok := errors.AsType[*oatr.Fault](err); ok {
		return f.Reason
	}
	return fmt.Sprint(err)
}

// A network stands between an install and the log. Its hook, if any, handles each request.
type network struct {
	mu   sync.Mutex
	hook func(*http.Request) (*http.Response, error)
}

func (n *network) set(hook func(*http.Request) (*http.Response, error)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.hook = hook
}

func (n *network) RoundTrip(r *http.Request) (*http.Response, error) {
	n.mu.Lock()
	hook := n.hook
	n.mu.Unlock()
	if hook == nil {
		hook = http.DefaultTransport.RoundTrip
	}
	return hook(r)
}

func (n *network) options() client.Options { return client.Options{HTTP: &http.Client{Transport: n}} }

func offline(*http.Request) (*http.Response, error) { return nil, errors.New("offline") }

func loseAnswer(r *http.Request) (*http.Response, error) {
	if resp, err := http.DefaultTransport.RoundTrip(r); err == nil {
		_ = resp.Body.Close()
	}
	return offline(r)
}

func awayFrom(url string) *network {
	return &network{hook: func(r *http.Request) (*http.Response, error) {
		if strings.HasPrefix(r.URL.String(), url+"/") {
			return offline(r)
		}
		return http.DefaultTransport.RoundTrip(r)
	}}
}
