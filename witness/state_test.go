package witness

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/witness/internal/testlog"
)

func (r *rig) expectRefusalToRun(path string) {
	r.Helper()
	if w, err := Open(r.dir, r.cfg); err == nil {
		r.Fatal("it opened", w.Close())
	} else if !strings.Contains(err.Error(), path) {
		r.Fatalf("%v does not name %s", err, path)
	}
}

func TestLostOrDamagedStateStopsTheWitness(t *testing.T) {
	r := newRig(t)
	r.log.Pad(3)
	r.expect(200, r.add(r.log.Request(0)))
	if _, err := Open(r.dir, r.cfg); !errors.Is(err, durable.ErrLocked) {
		t.Fatalf("a second process: %v", err)
	}
	r.close()
	for _, path := range []string{logListPath(r.dir), logStatePath(r.dir, origin)} {
		good, err := os.ReadFile(path)
		r.check(err)
		for i := range min(len(good), sectorSize) {
			flipped := bytes.Clone(good)
			flipped[i] ^= 1
			for _, bad := range [][]byte{flipped, good[:i]} {
				r.check(os.WriteFile(path, bad, 0o600))
				r.expectRefusalToRun(path)
			}
		}
		r.check(os.Remove(path))
		if err := Init(r.dir); !errors.Is(err, fs.ErrExist) {
			t.Fatalf("Init without %s: %v", path, err)
		}
		r.expectRefusalToRun(path)
		r.check(os.WriteFile(path, good, 0o600))
	}
	r.reopen()
	r.check(os.Remove(logStatePath(r.dir, origin)))
	r.expect(503, r.add(r.log.Request(3)))
	if r.w.retryWrites(); r.w.Ready() == nil {
		t.Fatal("ready without its state")
	}
	// While it runs, the witness still knows the latest state, and stores it again.
	r.check(os.WriteFile(logStatePath(r.dir, origin), nil, 0o600))
	r.w.retryWrites()
	r.check(r.w.Ready())
	r.reopen()
	r.expectSize(3)
}

func TestLogsComeAndGo(t *testing.T) {
	r := newRig(t)
	second := testlog.New(t, "second.example/"+strings.Repeat("long", 200))
	r.log.Pad(3)
	second.Pad(8)
	r.expect(200, r.add(r.log.Request(0)))
	r.cfg.Policy = testlog.Policy(second)
	r.reopen()
	r.expect(404, r.add(r.log.Request(3)))
	r.expect(200, r.add(second.Request(0)))
	// An older index forgets no record.
	r.check(os.WriteFile(logListPath(r.dir), encodeLogList(nil), 0o600))
	r.cfg.Policy = testlog.Policy(r.log, second)
	r.reopen()
	r.expectSize(3)
	r.expect(409, r.add(second.Request(0)))
	r.close()
	r.check(os.Rename(logStatePath(r.dir, second.Origin), logStatePath(r.dir, origin)))
	r.expectRefusalToRun(logStatePath(r.dir, origin))
}

// Two forks of one start are offered in turn while a write fails. Whatever
// part of it took effect, cosignatures leave for only one of them.
func TestFailedWritesNeverGiveTwoHistories(t *testing.T) {
	write := writeInPlace
	defer func() { writeInPlace = write }()
	for _, written := range []int{0, sectorSize, sectorSize + 40, 1 << 20} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(written, restart), func(t *testing.T) {
				r := newRig(t)
				other := testlog.New(t, origin)
				other.Pad(2)
				r.log.Pad(2)
				r.expect(200, r.add(r.log.Request(0)))
				before := r.held().Body.String()
				r.log.Pad(3)
				other.Add([]byte("other"))
				other.Pad(2)

				writeInPlace = func(path string, data []byte, sync bool) error {
					return errors.Join(write(path, data[:min(written, len(data))], sync), errors.New("the disk failed"))
				}
				r.expect(503, r.add(r.log.Request(2)))
				writeInPlace = write
				if r.w.Ready() == nil || r.held().Body.String() != before {
					t.Fatal("a failed write shows as a success")
				}
				cosigned := map[string]bool{}
				for range 2 {
					if restart {
						r.reopen()
					}
					for _, l := range []*testlog.Log{other, r.log} {
						if strings.HasPrefix(r.held().Body.String(), l.Head().Text()) || r.add(l.Request(2)).Code == 200 || r.add(l.Request(5)).Code == 200 {
							cosigned[l.Head().Text()] = true
						}
					}
					restart = true
				}
				if len(cosigned) != 1 || r.w.Ready() != nil {
					t.Fatalf("cosigned %v; ready: %v", cosigned, r.w.Ready())
				}
			})
		}
	}
}

func TestOneSyncForANewHeadAndNoneForTheSame(t *testing.T) {
	r, write, syncs := newRig(t), writeInPlace, 0
	defer func() { writeInPlace = write }()
	writeInPlace = func(path string, data []byte, sync bool) error {
		if sync {
			syncs++
		}
		return write(path, data, sync)
	}
	r.log.Pad(1)
	r.expect(200, r.add(r.log.Request(0)))
	r.expect(200, r.add(r.log.Request(1)))
	if syncs != 1 {
		t.Fatalf("%d syncs", syncs)
	}
}

var writeStored = flag.String("write-stored", "", "write a witness's folder here, as the sample of a new format")

func TestStoredFormat(t *testing.T) {
	r := newRig(t)
	r.log.Pad(5)
	if *writeStored != "" {
		r.expect(200, r.add(r.log.Request(0)))
		r.check(os.CopyFS(*writeStored, os.DirFS(r.dir)))
		return
	}
	r.dir = t.TempDir()
	r.check(os.CopyFS(r.dir, os.DirFS("testdata/v1")))
	r.reopen()
	defer r.close()
	if c, err := r.cfg.Policy.Verify(r.held().Body.Bytes()); err != nil || c.Head != r.log.Head() {
		t.Fatal(c, err)
	}
	r.log.Pad(1)
	r.expect(200, r.add(r.log.Request(5)))
}

func FuzzIndex(f *testing.F) {
	f.Add(encodeLogList([]knownLog{{origin: origin}, {origin: "b c", listedKey: "k"}}))
	f.Fuzz(func(t *testing.T, file []byte) {
		if origins, err := parseLogList(file); err == nil && !bytes.Equal(encodeLogList(origins), file) {
			t.Fatalf("%q became %q", file, encodeLogList(origins))
		}
	})
}

func FuzzRecord(f *testing.F) {
	file, _ := os.ReadFile(logStatePath("testdata/v1", origin))
	f.Add(file)
	f.Fuzz(func(t *testing.T, file []byte) {
		if r, err := parseLogState(file, origin); err == nil && r.cosigned != nil && !bytes.HasPrefix(file, r.encode()) {
			t.Fatalf("%q became %q", file, r.encode())
		}
	})
}
