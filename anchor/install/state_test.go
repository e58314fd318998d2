package install

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/statedir"
	"github.com/anchorlog/anchorlog/log/devlog"
)

func (f *fixture) loseAllButTheKey() {
	for _, name := range []string{statedir.ConfigFile, statedir.PolicyFile, statedir.ReceiptFile, statedir.FrontierFile} {
		f.remove("anchor/" + name)
	}
}

// twoLogs returns a policy with a second log, either one's witnesses making a quorum.
func twoLogs(t *testing.T) (*policy.Policy, *devlog.Server) {
	second, err := devlog.Start(t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, second.Close()) })
	var text strings.Builder
	for i, s := range []*devlog.Server{theLog, second} {
		var names []string
		for line := range strings.Lines(string(s.Policy.Source)) {
			if words := strings.Fields(line); len(words) > 0 && words[0] == "log" {
				text.WriteString(line)
			} else if len(words) > 0 && words[0] == "witness" {
				names = append(names, fmt.Sprint(words[1], "-", i))
				fmt.Fprintln(&text, "witness", names[len(names)-1], words[2])
			}
		}
		fmt.Fprintf(&text, "group g%d 3 %s\n", i, strings.Join(names, " "))
	}
	p, err := policy.Parse([]byte(text.String() + "group either any g0 g1\nquorum either\n"))
	must(t, err)
	if len(p.Logs) != 2 {
		t.Fatal("the logs share an origin")
	}
	return p, second
}

func TestAddingALogMovesNobody(t *testing.T) {
	t.Parallel()
	both, second := twoLogs(t)
	home := theLog.Policy.Logs[0].Origin
	f := newFixture(t, InitOptions{})
	for rankLogs(both, f.ID())[0].Origin == home {
		f = newFixture(t, InitOptions{})
	}
	f.record("a")
	f.submit(1)
	for n := uint64(2); n <= 3; n++ {
		f.init(both, InitOptions{})
		f.record("b")
		if s := f.submit(n); s.Log != home {
			t.Fatalf("moved to %s", s.Log)
		}
		f.loseAllButTheKey()
	}

	// A log that is away may be the one that knows the key.
	f.init(both, InitOptions{})
	if _, err := f.Submit(t.Context(), awayFrom(theLog.URL).options()); !errors.Is(err, client.ErrUnreachable) {
		t.Fatal(err)
	}
	f.submit(3)
	if _, err := Init(t.Context(), f.home, second.Policy, InitOptions{}); !errors.Is(err, policy.ErrUntrusted) {
		t.Fatalf("took a policy without its log: %v", err)
	}

	f.init(both, InitOptions{NewKey: true})
	if s := f.submit(3); s.Log != rankLogs(both, f.ID())[0].Origin {
		t.Fatalf("a new key went to %s", s.Log)
	}
}

func TestPrivacySurvives(t *testing.T) {
	t.Parallel()
	for _, fromTheStart := range []bool{true, false} {
		f := newFixture(t, InitOptions{Private: fromTheStart})
		f.submit(0)
		if !fromTheStart {
			f.init(theLog.Policy, InitOptions{Private: true})
			f.record("a")
			f.submit(1)
		} else {
			f.record("a")
		}
		f.loseAllButTheKey()
		for i, opts := range []InitOptions{{}, {NewKey: true}} {
			f.init(theLog.Policy, opts)
			f.record("b")
			if s := f.submit(uint64(2 + i)); !s.Private || f.saved().Head != nil {
				t.Fatalf("a head was published: %+v", s)
			}
		}
	}
}

// failing makes the nth change to a state folder fail, before or after it takes effect.
func failing(n int, after bool) (around func(func() error) error, happened *bool) {
	happened = new(bool)
	return func(change func() error) error {
		if n--; n > 0 {
			return change()
		}
		if after && !*happened {
			_ = change()
		}
		*happened = true // and so does every later one, as in a crash
		return errors.New("the disk failed")
	}, happened
}

func TestEveryWriteFails(t *testing.T) {
	t.Parallel()
	initWith := func(opts InitOptions) func(*fixture) {
		return func(f *fixture) { _ = f.Install.init(f.t.Context(), opts) }
	}
	submit := func(f *fixture) { _, _ = f.Submit(f.t.Context(), client.Options{}) }
	for name, c := range map[string]struct {
		before, do func(*fixture)
		writes     int
	}{
		"first init": {func(f *fixture) { f.remove("anchor") }, initWith(InitOptions{}), 5},
		"init again": {func(*fixture) {}, initWith(InitOptions{}), 2},
		"new key":    {func(*fixture) {}, initWith(InitOptions{NewKey: true}), 7},
		"submit":     {func(*fixture) {}, submit, 2},
		"recovery":   {func(f *fixture) { f.loseAllButTheKey(); f.init(theLog.Policy, InitOptions{}) }, submit, 4},
	} {
		for n := range 2 * (c.writes + 1) {
			t.Run(fmt.Sprint(name, " ", n), func(t *testing.T) {
				t.Parallel()
				f := newFixture(t, InitOptions{})
				f.record("a")
				f.submit(1)
				id, key := f.ID(), f.read("anchor/key")
				f.record("b")
				c.before(f)
				var happened *bool
				f.state.Around, happened = failing(1+n/2, n%2 == 1)
				if c.do(f); *happened != (n/2 < c.writes) {
					t.Fatalf("there are not %d writes", c.writes)
				}
				f.init(theLog.Policy, InitOptions{})
				f.record("c")
				f.submit(3)
				if name != "first init" && f.ID() != id && f.read("anchor/retired/"+id.String()+".key") != key {
					t.Fatal("the old key is lost")
				}
			})
		}
	}
}

func TestDamagedState(t *testing.T) {
	t.Parallel()
	f := newFixture(t, InitOptions{})
	f.record(big, "b")
	f.submit(2)
	n := uint64(2)
	for _, c := range [][3]string{
		{statedir.FrontierFile, `"start":`, `"start":-`}, {statedir.FrontierFile, `"records":`, `"records":1`},
		{statedir.FrontierFile, `"hashes":[`, `"hashes":[],"x":[`}, {statedir.FrontierFile, `{`, ``}, {statedir.ReceiptFile, "index ", "index 1"},
	} {
		f.write("anchor/"+c[0], strings.Replace(f.read("anchor/"+c[0]), c[1], c[2], 1))
		f.record("c")
		n++
		f.submit(n)
	}

	key := f.read("anchor/key")
	seed := strings.Fields(key)[2]
	for _, c := range [][4]string{
		{statedir.KeyFile, seed[:8], "00000000", "key: line 1"}, {statedir.ConfigFile, `"log":`, `"log"`, "install.json: line 4"},
		{statedir.ConfigFile, `"version": 1`, `"version": 2`, "newer"}, {statedir.PolicyFile, "\nquorum", "\nquorom", "policy: line"},
	} {
		good := strings.TrimPrefix(f.read("anchor/"+c[0]), "\ufeff")
		bad := strings.Replace(good, c[1], c[2], 1)
		f.write("anchor/"+c[0], bad)
		if _, err := f.Submit(t.Context(), client.Options{}); err == nil || !strings.Contains(err.Error(), c[3]) || strings.Contains(err.Error(), seed[8:]) {
			t.Errorf("%s: %v", c[0], err)
		}
		if c[0] == statedir.KeyFile {
			if _, err := Init(t.Context(), f.home, theLog.Policy, InitOptions{}); err == nil || f.read("anchor/key") != bad {
				t.Errorf("init on a damaged key: %v", err)
			}
		}
		f.write("anchor/"+c[0], "\ufeff"+strings.NewReplacer("\r", "", "\n", "\r\n").Replace(good))
		f.submit(n)
	}

	f.remove("anchor/key")
	if _, err := Init(t.Context(), f.home, theLog.Policy, InitOptions{}); err == nil {
		t.Error("a lost key was replaced without --new-key")
	}
}

var update = flag.Bool("update", false, "write testdata/v1 if it is missing")

// The folder was written by the first release. Its log is gone, and its keys guard nothing.
func TestStoredFormat(t *testing.T) {
	if *update {
		f := newFixture(t, InitOptions{})
		f.record("a", "b")
		f.submit(2)
		f.record("c")
		f.remove("anchorlog.lock", "anchor/lock")
		must(t, os.CopyFS("testdata/v1", os.DirFS(f.home)))
	}
	home := filepath.Join(t.TempDir(), "v1")
	must(t, os.CopyFS(home, os.DirFS("testdata/v1")))
	in, err := Open(home, "")
	must(t, err)
	s, err := in.Status(t.Context(), nil)
	if err != nil || s.Records != 3 || s.Anchored != 2 || s.Time.IsZero() || !s.Checked.HMAC {
		t.Fatalf("%+v, %v", s, err)
	}
	if key, err := in.state.ReadKey(); err != nil || key.ID() != in.ID() || in.state.ReadFrontier().Records != 2 {
		t.Fatal(err)
	}
}
