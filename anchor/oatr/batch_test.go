package oatr

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func draftsOf(t *testing.T, w *Writer, records ...string) []*Draft {
	var drafts []*Draft
	for _, record := range records {
		d, err := w.Prepare([]byte(record), Marks{})
		must(t, err)
		drafts = append(drafts, d)
	}
	return drafts
}

// crashedInBatch returns a home in which three records after the sealed ones are written, and not sealed.
func crashedInBatch(t *testing.T, sealed int) string {
	home := newHome(t, sealed)
	seal, sealPath := read(t, home, SealFile), filepath.Join(home, SealFile)
	w, err := OpenWriter(t.Context(), home)
	must(t, err)
	must(t, os.Remove(sealPath))
	must(t, os.Mkdir(sealPath, 0o700))
	appended, err := w.AppendDrafts(draftsOf(t, w, event(11), event(12), event(13)))
	if appended != 3 || !errors.Is(err, ErrUnsealed) {
		t.Fatal(appended, err)
	}
	must(t, w.Close())
	must(t, os.Remove(sealPath))
	write(t, home, SealFile, seal)
	return home
}

func TestDraftsBeyondOneBatch(t *testing.T) {
	home := newHome(t, 1)
	write(t, home, ChainFile, strings.TrimSpace(read(t, home, ChainFile)))
	w, err := OpenWriter(t.Context(), home)
	must(t, err)
	long := &Draft{rest: []byte(`,"event":"long","detail":"` + strings.Repeat("x", maxBatchSize) + `"`)}
	drafts := draftsOf(t, w, event(2), event(3))
	appended, err := w.AppendDrafts(append(append(drafts, long), drafts...))
	must(t, w.Close())
	if v := verify(t, home); err != nil || appended != 5 || !v.OK || v.Records != 6 {
		t.Fatalf("%d, %v: %+v", appended, err, v)
	}
	if _, err := os.Stat(filepath.Join(home, pendingFile)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the pending file stayed: %v", err)
	}
}

// A crash can stop a batch after any byte, and the repair that follows too.
func TestCrashAtEveryByteOfABatch(t *testing.T) {
	home := crashedInBatch(t, 1)
	before := len(lines(read(t, home, ChainFile), 0, 1))
	seal, pending := read(t, home, SealFile), read(t, home, pendingFile)
	record(t, home)
	full := read(t, home, ChainFile)
	for cut := before + 1; cut <= len(full); cut++ {
		// Only a line's ends differ from its middle.
		nearLineEnd := strings.Contains(full[cut-3:min(cut+3, len(full))], "\n")
		if !nearLineEnd && cut%29 != 0 {
			continue
		}
		write(t, home, ChainFile, full[:cut])
		write(t, home, SealFile, seal)
		write(t, home, pendingFile, pending)
		record(t, home)
		whole := strings.Count(full[:min(cut+1, len(full))], "\n")
		if whole < 4 {
			whole = 1 // a part of the batch goes altogether
		}
		chain, v := read(t, home, ChainFile), verify(t, home)
		if !v.OK || int(v.Records) != whole+1 || !strings.HasPrefix(chain, lines(full, 0, whole)) {
			t.Fatalf("cut at %d: %+v\n%s", cut, v, chain)
		}
	}
}

func TestOtherLinesThanWereAnnouncedAreRemoved(t *testing.T) {
	// The last record has no later link to break, and zeros are what a power cut can leave.
	for _, change := range [][2]string{{`"e13"`, `"e99"`}, {`"e12"`, "\x00\x00\x00\x00\x00"}} {
		home := crashedInBatch(t, 1)
		write(t, home, ChainFile, strings.Replace(read(t, home, ChainFile), change[0], change[1], 1))
		removed := lines(read(t, home, ChainFile), 1, 4)
		want := fmt.Sprintf(`"unsealedRecords":0,"removedBytes":%d,"removedSha256":"%x"`, len(removed), sha256.Sum256([]byte(removed)))
		record(t, home)
		repaired := read(t, home, ChainFile)
		if v := verify(t, home); !v.OK || v.Records != 2 || !strings.Contains(repaired, want) {
			t.Errorf("%q: %+v\n%s", change, v, repaired)
		}
	}
}

func TestAnAnnouncementWithNoLinesDoesNotOutliveTheNextWriter(t *testing.T) {
	home := crashedInBatch(t, 1)
	write(t, home, ChainFile, lines(read(t, home, ChainFile), 0, 1))
	seal := read(t, home, SealFile)
	record(t, home, event(2))
	write(t, home, SealFile, seal)
	record(t, home)
	if v := verify(t, home); !v.OK || v.Records != 3 || !strings.Contains(read(t, home, ChainFile), `"e2"`) {
		t.Fatalf("%+v", v)
	}
}

func TestOnlyAnAnnouncedBatchIsSealed(t *testing.T) {
	for name, change := range map[string]func(home string){
		"no announcement": func(home string) { must(t, os.Remove(filepath.Join(home, pendingFile))) },
		"a forged one": func(home string) {
			write(t, home, pendingFile, strings.Replace(read(t, home, pendingFile), `"records":3`, `"records":4`, 1))
		},
		"a record more than announced": func(home string) {
			pending, seal, chain := read(t, home, pendingFile), read(t, home, SealFile), read(t, home, ChainFile)
			record(t, home)
			write(t, home, ChainFile, chain+strings.Replace(lines(read(t, home, ChainFile), 4, 5), repairEvent, "forged", 1))
			write(t, home, SealFile, seal)
			write(t, home, pendingFile, pending)
		},
		"an old one, put back with its seal over later records": func(home string) {
			pending, seal := read(t, home, pendingFile), read(t, home, SealFile)
			write(t, home, ChainFile, lines(read(t, home, ChainFile), 0, 1))
			record(t, home, event(2), event(3))
			write(t, home, SealFile, seal)
			write(t, home, pendingFile, pending)
		},
		"one for an earlier seal": func(home string) {
			pending := read(t, home, pendingFile)
			record(t, home)
			seal := read(t, home, SealFile)
			record(t, home, event(1), event(2))
			write(t, home, SealFile, seal)
			write(t, home, pendingFile, pending)
		},
	} {
		home := crashedInBatch(t, 1)
		change(home)
		chain := read(t, home, ChainFile)
		if _, err := OpenWriter(t.Context(), home); reasonOf(err) != "chain-head-mismatch" || read(t, home, ChainFile) != chain {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestABatchIsSealedUnderANewKeyToo(t *testing.T) {
	home := crashedInBatch(t, 1)
	must(t, os.Remove(filepath.Join(home, KeyFile)))
	number, err := Reseal(t.Context(), home, nil)
	if v := verify(t, home); err != nil || number != 5 || !v.OK {
		t.Fatalf("%d, %v: %+v", number, err, v)
	}
}

// The sample is what a crash in the middle of a batch left, with version 1 of the pending file.
func TestStoredPendingBatch(t *testing.T) {
	home := t.TempDir()
	must(t, os.CopyFS(home, os.DirFS("testdata/pending-batch-v1")))
	if v := verify(t, home); v.OK || !strings.Contains(v.Findings[0].Detail, "the recorder crashed in a batch") {
		t.Fatalf("%+v", v.Findings[0])
	}
	record(t, home)
	if v := verify(t, home); !v.OK || v.Records != 5 {
		t.Fatalf("%+v", v)
	}
}
