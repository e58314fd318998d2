package drop

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/owner"
)

func TestFullDisk(t *testing.T) {
	tests := map[string]func(*testing.T){}
	// Each amount of room lets a prune get a little further.
	for pages := range 7 {
		tests[fmt.Sprint(pages, " pages")] = func(t *testing.T) { pruneWithRoom(t, pages) }
	}
	together(t, tests)
}

func pruneWithRoom(t *testing.T, pages int) {
	home := t.TempDir()
	page := os.Getpagesize()
	if err := syscall.Mount("tmpfs", home, "tmpfs", 0, fmt.Sprint("size=", 64*page)); err != nil {
		t.Skipf("a small disk needs the right to mount a tmpfs: %v", err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(home, syscall.MNT_DETACH) })
	r := newRigIn(t, home)
	before := r.anchorOld(3)
	r.anchor("stays"+strings.Repeat(" ", page/3), 3)
	filler := r.path("filler")
	if err := os.WriteFile(filler, make([]byte, 64*page), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the disk did not fill: %v", err)
	}
	check(t, os.Truncate(filler, must(os.Stat(filler)).Size()-int64(pages*page)))

	_, err := Prune(t.Context(), home, before, Options{})
	t.Log(err)
	if pages == 0 && err == nil || err != nil && !strings.Contains(err.Error(), "no space") {
		t.Errorf("got %v", err)
	}
	r.wantSound(before)
	check(t, os.Remove(filler))
	r.prune(before)
	r.wantShown("stays", 3)
	r.wantTidy()
	r.wantSound(before)
}

func TestRootLeavesTheFilesWithTheirOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file away")
	}
	const user, group = 1234, 5678
	r := newRig(t)
	r.anchor("note", 2)
	if err := os.Chown(r.path(oatr.ChainFile), user, group); err != nil {
		t.Skipf("this root cannot give a file away: %v", err)
	}
	r.mustErase("1")
	for _, name := range []string{oatr.ChainFile, oatr.SealFile, gap.File} {
		hasUser, hasGroup, _ := owner.Of(must(os.Stat(r.path(name))))
		if hasUser != user || hasGroup != group {
			t.Errorf("%s belongs to %d:%d", name, hasUser, hasGroup)
		}
	}
}
