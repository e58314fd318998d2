package oatr

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// smallHome returns a home that has a disk to itself.
func smallHome(t *testing.T) string {
	home := t.TempDir()
	if err := syscall.Mount("tmpfs", home, "tmpfs", 0, "size=256k"); err != nil {
		t.Skipf("a small disk needs the right to mount a tmpfs: %v", err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(home, syscall.MNT_DETACH) })
	return home
}

func appendOnce(t *testing.T, home, record string) error {
	w, err := OpenWriter(t.Context(), home)
	if err != nil {
		return err
	}
	defer w.Close()
	return w.Append([]byte(record))
}

func TestOnAFullDiskTheChainHoldsWhatWasReported(t *testing.T) {
	page := os.Getpagesize()
	// Each amount of room lets an append get a little further, in a new home and in a used one.
	for c := range 10 {
		freePages, before := c/2, c%2
		home := smallHome(t)
		if before > 0 {
			record(t, home, event(0))
		}
		filler := filepath.Join(home, "filler")
		if err := os.WriteFile(filler, make([]byte, 1<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("the disk did not fill: %v", err)
		}
		must(t, os.Truncate(filler, int64(max(0, len(read(t, home, "filler"))-freePages*page))))
		var errs []error
		recorded := before
		for i := range 40 {
			err := appendOnce(t, home, fmt.Sprintf(`{"event":"try%d","detail":"%s"}`, i, strings.Repeat("x", page/3)))
			errs = append(errs, err)
			if err == nil {
				recorded++
			} else if !errors.Is(err, syscall.ENOSPC) {
				t.Fatal(err)
			}
		}
		must(t, os.Remove(filler))
		record(t, home, event(1))
		chain := read(t, home, ChainFile)
		for i, err := range errs {
			if strings.Contains(chain, fmt.Sprintf(`"try%d"`, i)) != (err == nil) {
				t.Errorf("with %d free pages, try %d gave %v, and the chain disagrees", freePages, i, err)
			}
		}
		if v := verify(t, home); !v.OK || int(v.Records) != recorded+1 || errs[len(errs)-1] == nil {
			t.Errorf("with %d free pages, %d were recorded: %+v", freePages, recorded, v)
		}
	}
}

func TestASealThatCannotBeReplacedLeavesOneUnsealedRecord(t *testing.T) {
	home := smallHome(t)
	record(t, home, event(1))
	// Nothing can be renamed onto a mount point.
	seal := filepath.Join(home, SealFile)
	must(t, syscall.Mount(seal, seal, "", syscall.MS_BIND, ""))
	for i := range 20 {
		if err := appendOnce(t, home, event(2+i)); err == nil || errors.Is(err, ErrUnsealed) != (i == 0) {
			t.Fatalf("try %d: %v", i, err)
		}
	}
	must(t, syscall.Unmount(seal, syscall.MNT_DETACH))
	record(t, home)
	if v := verify(t, home); !v.OK || v.Records != 3 {
		t.Fatalf("%+v\n%s", v, read(t, home, ChainFile))
	}
}

func TestANearlyFullDiskTakesWhatFitsOfABatch(t *testing.T) {
	home := smallHome(t)
	w, err := OpenWriter(t.Context(), home)
	must(t, err)
	appended, err := w.AppendDrafts(draftsOf(t, w, slices.Repeat([]string{event(1)}, 5000)...))
	must(t, w.Close())
	if v := verify(t, home); !errors.Is(err, syscall.ENOSPC) || appended < 1000 || !v.OK || int(v.Records) != appended {
		t.Fatalf("%d, %v: %+v", appended, err, v)
	}
}
