package install

import (
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

func warned(s *Status, reason string) bool {
	return slices.ContainsFunc(s.Warnings, func(f *oatr.Fault) bool { return f.Reason == reason })
}

func TestAFullStateDiskDoesNotStopAnchoring(t *testing.T) {
	t.Parallel()
	for name, before := range map[string]func(*fixture){
		"from the start":    func(*fixture) {},
		"after a statement": func(f *fixture) { f.submit(0) },
		"with only the key": func(f *fixture) { f.submit(0); f.loseAllButTheKey(); f.init(theLog.Policy, InitOptions{}) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, InitOptions{})
			before(f)
			working := f.state.Around
			f.state.Around = func(func() error) error { return errors.New("no space left on device") }
			var index uint64
			expectNewStatement := func(req request, records uint64) {
				t.Helper()
				s, err := f.attempt(t.Context(), client.Options{}, req)
				must(t, err)
				if s.Anchored != records || *s.Index <= index || s.Closed != req.close || !warned(s, "receipt-not-saved") {
					t.Fatalf("after index %d, with %d records: %+v", index, records, s)
				}
				index = *s.Index
			}
			f.record("a")
			expectNewStatement(request{confirm: true}, 1)
			expectNewStatement(request{beat: true}, 1)
			expectNewStatement(request{beat: true}, 1)
			f.record("b")
			expectNewStatement(request{confirm: true}, 2)
			expectNewStatement(request{close: true, whole: true}, 2)

			f.state.Around = working
			s := f.submit(2)
			if !f.saved().Close || len(s.Warnings) > 0 {
				t.Fatalf("%+v", s)
			}
		})
	}
}

func TestAnUnsavedFirstReceiptIsNotNeverAnchored(t *testing.T) {
	t.Parallel()
	f := newFixture(t, InitOptions{})
	f.record("a")
	// No file can take the place of a folder.
	must(t, os.Mkdir(f.ReceiptPath(), 0o700))
	s, err := f.Submit(t.Context(), client.Options{})
	if err != nil || !warned(s, "receipt-not-saved") {
		t.Fatalf("%+v, %v", s, err)
	}
	must(t, os.Remove(f.ReceiptPath()))
	if s, err := f.Status(t.Context(), nil); !errors.Is(err, client.ErrUnreachable) {
		t.Errorf("%+v, %v", s, err)
	}
}

func TestUnsealedRecordsAreNotUpToDate(t *testing.T) {
	t.Parallel()
	f := newFixture(t, InitOptions{})
	f.record("a")
	f.submit(1)
	seal := f.read(oatr.SealFile)
	f.record("b")
	f.write(oatr.SealFile, seal)
	f.write(oatr.ChainFile, f.read(oatr.ChainFile))
	status, err := f.Status(t.Context(), nil)
	must(t, err)
	for _, s := range []*Status{status, f.submit(1)} {
		if s.Unsealed != 1 || !warned(s, "unsealed") {
			t.Errorf("%+v", s)
		}
	}
	f.record()
	s := f.submit(3)
	if s.Unsealed != 0 || len(s.Warnings) > 0 {
		t.Errorf("%+v", s)
	}
}
