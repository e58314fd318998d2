package journal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(t *testing.T, dir string) *Journal {
	j := New(dir)
	t.Cleanup(j.Release)
	return j
}

func replaceSync(t *testing.T, with func(*os.File) error) {
	syncFile = with
	t.Cleanup(func() { syncFile = (*os.File).Sync })
}

func segments(dir string) []string { return must(filepath.Glob(filepath.Join(dir, "*"+notesSuffix))) }

func TestNotesThatWaitShareOneSync(t *testing.T) {
	const count = 20
	j := open(t, t.TempDir())
	must(0, j.Prepare())
	s := j.current
	var syncs atomic.Int32
	replaceSync(t, func(*os.File) error {
		syncs.Add(1)
		for s.written.Load() < count {
			runtime.Gosched()
		}
		return nil
	})
	notes := make([]*Note, count)
	var wg sync.WaitGroup
	for i := range notes {
		wg.Go(func() { notes[i] = must(j.Add(fmt.Sprint(i), []byte(`{}`), nil)) })
	}
	wg.Wait()
	if got := syncs.Load(); got < 1 || got > 2 {
		t.Errorf("%d syncs", got)
	}
	must(0, j.Done(notes))
	if size := must(os.Stat(segments(j.dir)[0])).Size(); size != 0 {
		t.Errorf("%d bytes linger", size)
	}
}

func TestAFailedSyncRefusesTheNoteAndEndsItsFile(t *testing.T) {
	j := open(t, t.TempDir())
	first := must(j.Add("first", []byte(`{}`), nil))
	replaceSync(t, func(*os.File) error { return errors.New("no disk") })
	if _, err := j.Add("second", []byte(`{}`), nil); err == nil {
		t.Fatal("a note that is not on disk was taken")
	}
	syncFile = (*os.File).Sync
	third := must(j.Add("third", []byte(`{}`), nil))
	if third.segment == first.segment {
		t.Error("the file is still in use")
	}
	must(0, j.Done([]*Note{first, third}))
}

func TestALongCallKeepsOnlyItsOwnSegment(t *testing.T) {
	dir := t.TempDir()
	j := open(t, dir)
	long := must(j.Add("long", []byte(`1`), Blobs{"input": []byte("in")}))
	for i := range 4 {
		short := must(j.Add(fmt.Sprint(i), []byte(`{}`), Blobs{fmt.Sprint(i): make([]byte, segmentSize)}))
		must(0, j.Done([]*Note{short}))
	}
	must(0, j.Update(long, []byte(`2`), Blobs{"input": []byte("in")}))
	if got := len(segments(dir)); got != 2 {
		t.Errorf("%d segments", got)
	}

	var found []Orphan
	take := func(orphans []Orphan) bool { found = append(found, orphans...); return true }
	other := open(t, dir)
	must(0, other.Adopt(t.Context(), take))
	if len(found) != 0 {
		t.Fatal("the notes of a process that lives were taken")
	}
	// This is what the end of a process does.
	must(0, long.segment.file.Close())
	long.segment.unlock()
	must(0, other.Adopt(t.Context(), func([]Orphan) bool { return false }))
	must(0, other.Adopt(t.Context(), take))
	must(0, open(t, dir).Adopt(t.Context(), take))
	if len(found) != 1 || string(found[0].Content) != "2" || string(found[0].Blobs["input"]) != "in" {
		t.Fatalf("found %d notes", len(found))
	}
	must(0, other.Done([]*Note{found[0].Note}))
	j.Release()
	if got := segments(dir); len(got) != 0 {
		t.Errorf("%v are left", got)
	}
}

func TestAnIDIsClaimedOnceAmongProcesses(t *testing.T) {
	dir := t.TempDir()
	now := time.Date(2026, 3, 2, 12, 9, 59, 0, time.UTC)
	var firsts atomic.Int32
	var wg sync.WaitGroup
	for range 4 {
		j := open(t, dir)
		wg.Go(func() {
			for i := range 50 {
				if must(j.Claim(t.Context(), fmt.Sprint(i), now)) {
					firsts.Add(1)
				}
			}
		})
	}
	wg.Wait()
	if firsts.Load() != 50 {
		t.Errorf("%d claims of 50 ids were the first", firsts.Load())
	}

	// A crash tears the last id.
	j := open(t, dir)
	path := j.seen.path(periodOf(now))
	must(0, os.Truncate(path, 50*16+5))
	must(j.Claim(t.Context(), "next", now))
	for _, id := range []string{"49", "next"} {
		if !must(open(t, dir).Seen(id, now.Add(Memory))) {
			t.Errorf("%s is forgotten too soon", id)
		}
	}
	if !must(j.Claim(t.Context(), "next", now.Add(3*Memory))) {
		t.Error("an id is remembered for ever")
	}
	if _, err := os.Stat(path); err == nil {
		t.Error("an old file is kept")
	}
}
