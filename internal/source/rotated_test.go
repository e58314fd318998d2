package source

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func textOf(t *testing.T, log Rotating, unneeded uint64) (string, gap.List) {
	t.Helper()
	content, err := log.StreamAfter(Shortcut{Records: unneeded})
	check(t, err)
	defer content.Close()
	text, err := io.ReadAll(content)
	check(t, err)
	return string(text), content.Gaps
}

// The sample's first file, of two lines, has been deleted.
func TestStoredLedger(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "app.log.1"), []byte("three\n"), 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "app.log"), []byte("four\nfive\n"), 0o600))
	text, gaps := textOf(t, RotatingLog(filepath.Join(dir, "app.log"), "app.log.*", "testdata/rotation-v1.json"), 0)
	if text != "three\nfour\nfive\n" || gaps.Records().String() != "1-2" {
		t.Fatalf("%q, with the gaps %v", text, gaps)
	}

	sample, err := os.ReadFile("testdata/rotation-v1.json")
	check(t, err)
	for _, change := range [][3]string{
		{`"version":1`, `"version":2`, "newer anchorlog"},
		{`"first":3`, `"first":2`, "out of order"},
		{`"last":4`, `"last":4503599627370496`, "too many"},
		{`"file":3`, `"file":9`, "do not fit"},
	} {
		path := filepath.Join(dir, "ledger")
		check(t, os.WriteFile(path, []byte(strings.Replace(string(sample), change[0], change[1], 1)), 0o600))
		_, err := readLedger(path)
		if err == nil || !strings.Contains(err.Error(), change[2]) {
			t.Errorf("%s: %v", change[1], err)
		}
	}
}

func TestSkippedFilesAreNotRead(t *testing.T) {
	dir := t.TempDir()
	then := time.Now().Add(-time.Hour)
	write := func(name, text string) {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		check(t, os.Chtimes(filepath.Join(dir, name), then, then))
	}
	write("app.log.2", "one\ntwo\n")
	write("app.log.1", "three")
	write("app.log", "four\n")
	log := RotatingLog(filepath.Join(dir, "app.log"), "app.log.*", filepath.Join(dir, "ledger"))
	snapshot, err := log.Snapshot(0)
	check(t, err)
	defer snapshot.Close()
	ending, err := snapshot.Read(t.Context(), ReadOptions{}, func(*oatr.Record) error { return nil })
	check(t, err)
	ending.Rotation.Ledger.Settle(4, nil)
	ledger, err := ending.Rotation.Ledger.Bytes()
	check(t, err)
	write("ledger", string(ledger))

	// Only a reading could find this change, since the stamp stays.
	write("app.log.2", "ONE\nTWO\n")
	for unneeded, wantNotes := range map[uint64]int{0: 1, 2: 0} {
		content, err := log.StreamAfter(Shortcut{Records: unneeded})
		check(t, err)
		check(t, content.Close())
		if len(content.Notes) != wantNotes || content.Gaps.Prefix() != 2 || len(content.Files) != 2 {
			t.Errorf("after %d records: %+v", unneeded, content)
		}
	}
}

func TestLedgerFollowsWhatIsKept(t *testing.T) {
	const hours, kept, keyChange = 10 * 365 * 24, 48, 1001
	var l Ledger
	var truth anchor.Tree
	builder := gap.NewBuilder(1)
	cuts := map[uint64]Cut{keyChange: CutAtKey}
	for hour := uint64(1); hour <= hours; hour++ {
		var end mark
		for range 2 {
			leaf := anchor.LeafHash(fmt.Append(nil, truth.Size()))
			truth.Append(leaf)
			builder.AddRecord(leaf)
			g := builder.Cut()
			end = mark{Lines: end.Lines + 1, Start: end.next(), Offset: end.next() + 1}
			l.Runs = append(l.Runs, run{First: g.First, Last: g.Last, Hashes: g.Hashes, File: hour, End: end})
		}
		l.Files = append(l.Files, knownFile{Serial: hour, End: end})
		if hour > kept {
			l.Files[len(l.Files)-1-kept].Gone = true
		}
		if hour%240 == 0 {
			cuts[truth.Size()-1] = CutAtLookup
			l.Settle(truth.Size(), cuts)
		}
	}
	file, err := l.Bytes()
	check(t, err)
	check(t, l.check())
	var tree anchor.Tree
	var gaps gap.List
	for _, r := range l.Runs {
		r.gap().AppendTo(&tree)
		gaps = append(gaps, r.gap())
	}
	if len(file) > 100<<10 || tree.Root() != truth.Root() || gaps.Hides(keyChange) || gaps.Hides(truth.Size()-1) {
		t.Fatalf("%d bytes, for %d files and %d runs", len(file), len(l.Files), len(l.Runs))
	}
}

func TestOrderOfNames(t *testing.T) {
	for _, names := range [][]string{
		{"app.log.10.gz", "app.log.9.gz", "app.log.1"},
		{"app.log-20251231.gz", "app.log-20260101"},
		{"app-2026-01-02T09-00-00.000.log", "app-2026-01-02T10-00-00.000.log"},
	} {
		var files []*logFile
		for _, name := range slices.Backward(names) {
			files = append(files, &logFile{path: name})
			if lettersOf(name) != lettersOf("app.log") {
				t.Errorf("%s is taken for another log's", name)
			}
		}
		sortOldestFirst(files)
		if !slices.EqualFunc(files, names, func(f *logFile, name string) bool { return f.path == name }) {
			t.Errorf("%q: %s is first", names, files[0].path)
		}
	}
}
