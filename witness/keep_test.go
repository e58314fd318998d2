package witness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/keeping"
	"github.com/anchorlog/anchorlog/internal/tile"
	"github.com/anchorlog/anchorlog/witness/internal/testlog"
)

func (r *rig) keeping() (stop func()) {
	r.cfg.Keep = true
	return r.replaying()
}

func (r *rig) keptDir() string { return filepath.Join(r.dir, "kept", originHash(origin)) }

// expectTiles demands that the witness serve every tile of the log's tree as the log does, and nothing beyond.
func (r *rig) expectTiles() {
	r.Helper()
	for t := range tile.All(r.log.Size()) {
		got := r.expect(200, r.do("GET", "/"+originHash(origin)+"/"+t.String(), ""))
		if got != string(r.log.Get("/"+t.String())) {
			r.Fatalf("%s differs from the log's", t)
		}
	}
	next := tile.Path{Entries: true, Number: r.log.Size() / 256, Width: int(r.log.Size()%256) + 1}
	r.expect(404, r.do("GET", "/"+originHash(origin)+"/"+next.String(), ""))
}

// fetchWithoutCosigning leaves the witness as a request does whose sender has died.
func (r *rig) fetchWithoutCosigning() {
	r.Helper()
	checkpoint, err := r.cfg.Policy.Open(r.log.Checkpoint())
	r.check(err)
	_, err = r.w.log(originHash(origin)).replay.check(r.Context(), checkpoint)
	r.check(err)
}

func TestLeavesAreOnDiskBeforeTheCosignature(t *testing.T) {
	r := newRig(t)
	stop := r.keeping()
	write := writeInPlace
	defer func() { writeInPlace = write }()
	for _, more := range []int{1, 254, 1, 1, 600, 3} {
		old := r.log.Size()
		r.log.Pad(more)
		writeInPlace = func(path string, data []byte, sync bool) error {
			for p := range tile.All(r.log.Size()) {
				stored, err := p.Read(context.Background(), registry.Folder(r.keptDir()), r.log.Size())
				if err != nil || !bytes.Equal(stored, r.log.Get("/"+p.String())) {
					t.Errorf("size %d is being cosigned without %s: %v", r.log.Size(), p, err)
				}
			}
			return write(path, data, sync)
		}
		answer := r.add(r.log.Request(old))
		r.expect(200, answer)
		if answer.Header().Get(keeping.Header) != fmt.Sprint(r.log.Size()) {
			t.Errorf("the header says %q", answer.Header().Get(keeping.Header))
		}
		r.expectTiles()
	}
	partials, _ := filepath.Glob(filepath.Join(r.keptDir(), "tile/*/*.p/*"))
	if len(partials) != 3 {
		t.Errorf("one partial bundle and two partial tiles are needed, and there are %q", partials)
	}

	t.Log("a restart with neither the log nor a saved replay")
	stop()
	r.close()
	r.check(os.RemoveAll(filepath.Join(r.dir, "replay")))
	r.log.Filter(func(string, []byte) []byte { return nil })
	r.keeping()
	r.expect(200, r.add(r.log.Request(r.log.Size())))
	r.expectTiles()
}

func TestNoCosignatureWhileLeavesCannotBeStored(t *testing.T) {
	r := newRig(t)
	r.keeping()
	r.log.Pad(3)
	r.expect(200, r.add(r.log.Request(0)))
	obstacle := filepath.Join(r.keptDir(), "tile/entries/001.p")
	r.check(os.WriteFile(obstacle, nil, 0o600))
	r.log.Pad(300)
	r.expect(503, r.add(r.log.Request(3)))
	r.expectSize(3)
	r.check(os.Remove(obstacle))
	r.expect(200, r.add(r.log.Request(3)))
	r.expectTiles()
}

func TestKeeperGivesUpOnlyUnsettledLeaves(t *testing.T) {
	for _, lost := range []int{5, 700} {
		for _, replaced := range []int{2, 300} {
			for _, restart := range []bool{false, true} {
				t.Run(fmt.Sprint(lost, replaced, restart), func(t *testing.T) {
					r := newRig(t)
					stop := r.keeping()
					r.log.Pad(10)
					r.expect(200, r.add(r.log.Request(0)))
					r.log.Pad(lost)
					r.fetchWithoutCosigning()
					if restart {
						stop()
						r.keeping()
					}
					restored := testlog.New(t, origin)
					restored.Pad(10)
					restored.Add([]byte("another leaf"))
					restored.Pad(replaced)
					r.log.Become(restored)
					r.expect(200, r.add(r.log.Request(10)))
					r.expectTiles()
					if _, err := os.Stat(filepath.Join(r.keptDir(), "tile/entries/001")); !errors.Is(err, fs.ErrNotExist) {
						t.Errorf("a bundle that was given up is still there: %v", err)
					}
					if testutil.ToFloat64(r.w.metrics.cheating) != 0 {
						t.Error("a restore is taken for cheating")
					}
				})
			}
		}
	}
}

func TestKeeperHoldsALogToWhatItPublished(t *testing.T) {
	r := newRig(t)
	r.log.Honest()
	r.keeping()
	r.await("the witness has followed the log", func() bool { return testutil.ToFloat64(r.w.metrics.replayed) == float64(r.log.Size()) })
	r.log.Pad(5)
	r.fetchWithoutCosigning()
	fork := testlog.New(t, origin)
	fork.Pad(40)
	r.log.Become(fork)
	if body := r.expect(422, r.add(fork.Request(0))); !strings.Contains(body, `"reason":"fork"`) {
		t.Fatal(body)
	}
}

func TestKeepingBeginsWithTheFirstLeaf(t *testing.T) {
	r := newRig(t)
	stop := r.replaying()
	r.log.Pad(300)
	r.expect(200, r.add(r.log.Request(0)))
	r.expect(404, r.do("GET", "/"+originHash(origin)+"/tile/entries/000", ""))
	stop()
	r.keeping()
	r.expect(200, r.add(r.log.Request(300)))
	r.expectTiles()
}
