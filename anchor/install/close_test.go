package install

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// crashed returns a home with one sealed record, and what leave does to it a minute ago.
func crashed(t *testing.T, leave func(f *fixture)) *fixture {
	f := newFixture(t, InitOptions{})
	f.record("a")
	leave(f)
	then := time.Now().Add(-time.Minute)
	must(t, os.Chtimes(f.ChainPath(), then, then))
	return f
}

func leaveUnsealed(f *fixture) {
	seal := f.read(oatr.SealFile)
	f.record("b")
	f.write(oatr.SealFile, seal)
}

func TestCloseRepairsWhatACrashLeft(t *testing.T) {
	t.Parallel()
	leaveTorn := func(f *fixture) { f.write(oatr.ChainFile, f.read(oatr.ChainFile)+`{"v":1,"pre`) }
	// The repair is a record too.
	for records, leave := range map[uint64]func(*fixture){3: leaveUnsealed, 2: leaveTorn} {
		f := crashed(t, leave)
		s, err := f.Close(t.Context(), client.Options{})
		must(t, err)
		closed := f.read(oatr.ChainFile)
		f.record()
		if !s.Closed || s.Anchored != records || f.read(oatr.ChainFile) != closed {
			t.Errorf("%+v, and then the chain is:\n%s", s, f.read(oatr.ChainFile))
		}
	}
}

func TestCloseLeavesNoRecordOutUnasked(t *testing.T) {
	t.Parallel()
	f := crashed(t, leaveUnsealed)
	f.remove(oatr.KeyFile)
	s, err := f.Close(t.Context(), client.Options{})
	if reasonOf(err) != "unsealed" || s.Closed {
		t.Fatalf("%+v: %v", s, err)
	}
	f.submit(1)
	s, err = f.CloseAtAnchor(t.Context(), client.Options{})
	if err != nil || !s.Closed {
		t.Errorf("%+v: %v", s, err)
	}
}

func TestCloseOfAPlainLogWithoutItsLastNewline(t *testing.T) {
	t.Parallel()
	for last, records := range map[string]uint64{`{"a":2}`: 2, `{"a":`: 1, "INFO req={id:7} too": 1} {
		f := newFixture(t, InitOptions{})
		f.write("app.log", `{"a":1}`+"\n"+last)
		f.init(theLog.Policy, InitOptions{File: filepath.Join(f.home, "app.log")})
		s, err := f.Close(t.Context(), client.Options{})
		must(t, err)
		if s.Anchored != records || warned(s, "unfinished-line") != (records == 1) {
			t.Errorf("%s: %+v", last, s)
		}
		_, err = f.Status(t.Context(), nil)
		must(t, err)
	}
}
