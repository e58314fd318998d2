package oatr

import (
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
)

func TestManyWritersLeaveOneChain(t *testing.T) {
	home := filepath.Join(t.TempDir(), "new")
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 5 {
				w, err := OpenWriter(t.Context(), home)
				if err != nil {
					t.Error(err)
					return
				}
				// Under the lock, the position numbers the records.
				if err := w.Append([]byte(event(int(w.Position().Records) + 1))); err != nil {
					t.Error(err)
				}
				_ = w.Close()
			}
		})
	}
	wg.Wait()
	if v := verify(t, home); !v.OK || v.Records != 40 || !strings.Contains(lines(read(t, home, ChainFile), 39, 40), `"e40"`) {
		t.Fatalf("%+v", v)
	}
}

// A crash can stop an append after any byte, and the repair that follows too.
func TestCrashAtEveryByte(t *testing.T) {
	for _, sealed := range []int{0, 2} {
		home := newHome(t, sealed)
		before, seal := read(t, home, ChainFile), read(t, home, SealFile)
		record(t, home, event(8))
		write(t, home, SealFile, seal)
		record(t, home)
		full := read(t, home, ChainFile)
		for cut := len(before); cut <= len(full); cut++ {
			write(t, home, ChainFile, full[:cut])
			write(t, home, SealFile, seal)
			record(t, home, event(9))

			whole := strings.Count(full[:min(cut+1, len(full))], "\n")
			want := whole + 1
			if cut > len(before) {
				want++ // the repair's own record
			}
			chain, v := read(t, home, ChainFile), verify(t, home)
			if !v.OK || int(v.Records) != want || !strings.HasPrefix(chain, lines(full, 0, whole)) ||
				cut > len(before) && !strings.Contains(lines(chain, whole, whole+1), repairEvent) {
				t.Fatalf("cut at %d: %+v\n%s", cut, v, chain)
			}
		}
	}
}

func TestAppendAfterAnEditorsEnding(t *testing.T) {
	for _, ending := range []string{"", "\n\n", "\n\r\n \n", "\n "} {
		home := newHome(t, 2)
		write(t, home, ChainFile, strings.TrimSpace(read(t, home, ChainFile))+ending)
		record(t, home, event(3))
		if v := verify(t, home); !v.OK || v.Records != 3 {
			t.Errorf("%q: %+v", ending, v)
		}
	}
}

func TestWriterRefusesWhatNoCrashLeaves(t *testing.T) {
	home := newHome(t, 1)
	oldSeal := read(t, home, SealFile)
	record(t, home, event(2), event(3))
	chain, seal := read(t, home, ChainFile), read(t, home, SealFile)
	for name, c := range map[string][3]string{
		"cut":           {lines(chain, 0, 2), seal, "chain-head-mismatch"},
		"cut mid-line":  {chain[:len(chain)-5], seal, "chain-head-mismatch"},
		"emptied":       {"", seal, "chain-head-mismatch"},
		"two unsealed":  {chain, oldSeal, "chain-head-mismatch"},
		"unlinked line": {chain + lines(chain, 0, 1), seal, "chain-head-mismatch"},
		"fused":         {strings.TrimSpace(chain) + `{"v":1`, seal, "chain-head-mismatch"},
		"CRLF":          {strings.ReplaceAll(chain, "\n", "\r\n"), seal, "crlf-line-ends"},
		"forged seal":   {chain, strings.Replace(seal, `"seq":3`, `"seq":2`, 1), "chain-head-forged"},
	} {
		write(t, home, ChainFile, c[0])
		write(t, home, SealFile, c[1])
		if _, err := OpenWriter(t.Context(), home); reasonOf(err) != c[2] {
			t.Errorf("%s: %v", name, err)
		}
		if read(t, home, ChainFile) != c[0] || read(t, home, SealFile) != c[1] {
			t.Errorf("%s: the home was changed", name)
		}
	}
}

func TestWriterOnAPartOfAHome(t *testing.T) {
	for _, c := range []struct {
		records int
		gone    []string
		reason  string
	}{
		{0, []string{KeyFile, ChainFile}, "<nil>"}, // a crash while the home was made
		{1, []string{KeyFile}, "key-missing"},
		{1, []string{SealFile}, "chain-head-missing"},
		{1, []string{ChainFile}, "chain-head-mismatch"},
		{1, []string{SealFile, ChainFile}, "chain-head-missing-on-initialized-home"},
	} {
		home := newHome(t, c.records)
		for _, name := range c.gone {
			must(t, os.Remove(filepath.Join(home, name)))
		}
		w, err := OpenWriter(t.Context(), home)
		if reasonOf(err) != c.reason {
			t.Errorf("without %v: %v", c.gone, err)
		} else if err == nil {
			must(t, w.Close())
		}
	}
}

func TestSealTakesTheChainsPermissions(t *testing.T) {
	home := newHome(t, 0)
	must(t, os.Chmod(filepath.Join(home, ChainFile), 0o640))
	record(t, home, event(1))
	chain, err := os.Stat(filepath.Join(home, ChainFile))
	must(t, err)
	if seal, err := os.Stat(filepath.Join(home, SealFile)); err != nil || seal.Mode() != chain.Mode() {
		t.Fatal(seal, err)
	}
}

func TestAppendVerbatim(t *testing.T) {
	home := newHome(t, 0)
	w, err := OpenWriter(t.Context(), home)
	must(t, err)
	defer w.Close()
	detail := `{ "password": "<kept as it is>", "n": 1.50e3 }`
	must(t, w.AppendVerbatim("a2a.call", []byte(detail)))
	want := regexp.MustCompile(`"event":"a2a.call","detail":` + regexp.QuoteMeta(detail) + `,"salt":"[0-9a-f]{32}"}\n$`)
	if !want.MatchString(read(t, home, ChainFile)) {
		t.Error(read(t, home, ChainFile))
	}
	for _, bad := range []string{"{\n}", `1,"v":2`, ""} {
		if w.AppendVerbatim("x", []byte(bad)) == nil {
			t.Errorf("took %q", bad)
		}
	}
	if v := verify(t, home); !v.OK || v.Records != 1 {
		t.Errorf("%+v", v)
	}
}

func TestAnyNumberOfFailedRepairsIsRepaired(t *testing.T) {
	home := newHome(t, 2)
	seal := read(t, home, SealFile)
	record(t, home, event(3))
	for range 40 {
		write(t, home, SealFile, seal)
		record(t, home)
	}
	if v := verify(t, home); !v.OK || v.Records != 43 {
		t.Fatalf("%+v", v)
	}
}

func TestARecordWhoseSealCannotTakeItsPlace(t *testing.T) {
	home := newHome(t, 1)
	seal, sealPath := read(t, home, SealFile), filepath.Join(home, SealFile)
	w, err := OpenWriter(t.Context(), home)
	must(t, err)
	must(t, os.Remove(sealPath))
	must(t, os.Mkdir(sealPath, 0o700))
	if err := w.Append([]byte(event(2))); !errors.Is(err, ErrUnsealed) || w.Position().Records != 2 {
		t.Fatal(err)
	}
	if err := w.Append([]byte(event(3))); err == nil || errors.Is(err, ErrUnsealed) {
		t.Fatal(err)
	}
	must(t, w.Close())
	must(t, os.Remove(sealPath))
	write(t, home, SealFile, seal)
	record(t, home)
	chain := read(t, home, ChainFile)
	if v := verify(t, home); !v.OK || strings.Count(chain, `"e2"`) != 1 || strings.Contains(chain, `"e3"`) {
		t.Fatalf("%+v\n%s", v, chain)
	}
}

func TestOthersRecordWhileADraftIsPrepared(t *testing.T) {
	home := newHome(t, 1)
	first, err := OpenWriter(t.Context(), home)
	must(t, err)
	must(t, first.Close())
	d, err := first.Prepare([]byte(`{"event":"late","detail":{"pin":"1234"}}`), Marks{Payload: []string{"/pin"}})
	must(t, err)
	record(t, home, event(2))
	second, err := OpenWriter(t.Context(), home)
	must(t, err)
	must(t, second.AppendDraft(d))
	must(t, second.Close())
	key, err := ReadKey(home)
	must(t, err)
	digest := hex.EncodeToString(mac(key[:], []byte("1234"))[:8])
	if v := verify(t, home); !v.OK || v.Records != 3 || !strings.Contains(read(t, home, ChainFile), digest) {
		t.Fatalf("%+v\n%s", v, read(t, home, ChainFile))
	}
}

func TestARecordCannotPassForARepair(t *testing.T) {
	const detail = `"event":"anchorlog.repair","detail":{"sealedRecords":1,"unsealedRecords":1,"removedBytes":0`
	for _, forged := range []string{`{` + detail + `},"action":{}}`, `{` + detail + `},"event":"approval"}`, `{` + detail + `,"by":"x"}}`} {
		home := newHome(t, 1)
		seal := read(t, home, SealFile)
		record(t, home, forged, forged)
		write(t, home, SealFile, seal)
		if _, err := OpenWriter(t.Context(), home); reasonOf(err) != "chain-head-mismatch" {
			t.Errorf("%s: %v", forged, err)
		}
	}
}
