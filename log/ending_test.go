package log

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
)

// wantLookups checks that each install's lookup has its latest statement, under the epoch at that index.
func (r *rig) wantLookups(epochIndex uint64) {
	r.t.Helper()
	for _, in := range r.installs {
		lookup, answer, err := r.client.Lookup(r.t.Context(), in.id())
		check(r.t, err)
		if lookup.Epoch.Index != epochIndex || (answer.Statement == nil) != (in.prev == nil) {
			r.t.Fatalf("the lookup is under epoch %d, want %d, and has %v", lookup.Epoch.Index, epochIndex, answer.Statement)
		}
		if in.prev != nil && string(answer.Statement.Bytes()) != string(in.prev) {
			r.t.Errorf("the lookup of %s lacks its latest statement", in.id())
		}
	}
}

func TestRetireUnderLoad(t *testing.T) {
	r := startRig(t)
	var senders sync.WaitGroup
	for _, in := range r.newInstalls(8) {
		in.anchor(1)
		senders.Go(func() {
			for {
				_, err := in.try(1)
				problem, refused := errors.AsType[*client.Problem](err)
				if err != nil && (!refused || problem.Status != http.StatusServiceUnavailable) {
					if !refused || problem.Reason != "retired" {
						t.Error(err)
					}
					return
				}
			}
		})
	}
	ending, err := Retire(t.Context(), r.dir)
	senders.Wait()
	check(t, err)
	r.wantLookups(ending.LastEpoch)

	// A restart adds nothing, with or without the derived files, and a restore does not bring the log back to life.
	r.restart()
	r.wantLookups(ending.LastEpoch)
	check(t, r.stop())
	check(t, os.RemoveAll(r.path("derived")))
	mirror := t.TempDir()
	check(t, os.CopyFS(mirror, os.DirFS(r.path("tiles"))))
	must(Restore(t.Context(), r.dir, mirror, Settings{Origin: testOrigin, URL: r.front.URL}, r.policy, nil))
	r.start()
	r.wantLookups(ending.LastEpoch)

	_, err = r.newInstall().try(1)
	wantProblem(t, err, http.StatusGone, "retired")
	// An install whose answer was lost still gets its receipt.
	must(r.client.Submit(t.Context(), r.installs[0].prev))
	r.sendBatch([][]byte{r.installs[0].prev, r.installs[1].sign(1, ""), []byte("nonsense")}).want(t, "ok retired malformed")
	if page := string(r.request("GET", "/", nil).body); !strings.Contains(page, "This log is retired") || strings.Contains(page, "Join this") {
		t.Errorf("the page does not say that the log is retired:\n%s", page)
	}
	check(t, r.stop())
	if again := must(Retire(t.Context(), r.dir)); *again != *ending {
		t.Errorf("the log ended at %+v, and now ends at %+v", ending, again)
	}
	if _, err := Move(t.Context(), r.dir, "s3://unused", "", r.policy, nil); err == nil || !strings.Contains(err.Error(), "retired") {
		t.Errorf("moving a retired log: %v", err)
	}
}

// stopWithLateStatement stops a log whose last leaf is an install's second statement.
func (r *rig) stopWithLateStatement() (in *testInstall, late *client.Logged, epoch *anchor.Lookup) {
	in = r.newInstall()
	in.anchor(1)
	epoch, _, err := r.client.Lookup(r.t.Context(), in.id())
	check(r.t, err)
	r.log.state.mu.Lock()
	r.log.state.epoch.created = time.Now().Add(time.Hour) // so no other is due
	r.log.state.mu.Unlock()
	late = in.anchor(1)
	check(r.t, r.stop())
	return in, late, epoch
}

func TestRetireStoppedLog(t *testing.T) {
	r := startRig(t)
	_, late, _ := r.stopWithLateStatement()
	if _, err := Retire(t.Context(), r.dir); !errors.Is(err, ErrNoLastEpoch) {
		t.Fatalf("got %v, want ErrNoLastEpoch", err)
	}
	r.start()
	_, err := r.newInstall().try(1)
	wantProblem(t, err, http.StatusGone, "retired")
	ending := must(Retire(t.Context(), r.dir))
	if ending.LastEpoch != late.Receipt.Index+1 || ending.Leaves != ending.LastEpoch+1 {
		t.Errorf("after the statement at %d, the log ends at %+v", late.Receipt.Index, ending)
	}
	r.wantLookups(ending.LastEpoch)
}

// endedAt returns a history in which the log ends with a statement that came after its last epoch.
func (r *rig) endedAt(late *client.Logged, epoch *anchor.Receipt) *policy.Policy {
	encode := base64.StdEncoding.EncodeToString
	last := late.Checkpoint
	text := fmt.Sprintf("anchorlog/history/v1\nquorum none\nearlier %s\n%spin %s %d %s\nend %[3]s %[6]d %s %s\nlate %[3]s %[9]s %d %s\n",
		time.Now().UTC().Format(time.RFC3339), r.policy.Source, testOrigin, last.Size, last.Root,
		epoch.Index, anchor.LeafHash(epoch.Leaf), encode(last.Note), late.Statement.ID, late.Receipt.Index, encode(late.Receipt.Leaf))
	return must(policy.Parse([]byte(text)))
}

func listFiles(t *testing.T, dir string) string {
	var list strings.Builder
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		fmt.Fprintln(&list, path, must(entry.Info()).ModTime())
		return err
	}))
	return list.String()
}

func TestArchive(t *testing.T) {
	r := startRig(t)
	short := t.TempDir()
	check(t, r.stop())
	check(t, os.CopyFS(short, os.DirFS(r.path("tiles"))))
	r.start()
	in, late, epoch := r.stopWithLateStatement()
	history := r.endedAt(late, epoch.Epoch)
	cfg := ArchiveConfig{History: history, Logger: slog.New(slog.DiscardHandler)}

	// The mirror goes on after the pin.
	r.start()
	stranger := r.newInstall()
	beyond := stranger.anchor(1)
	check(t, r.stop())
	before := listFiles(t, r.dir)
	archive := must(OpenArchive(t.Context(), r.dir, cfg))
	r.front.set(archive)
	c := must(client.New(history, history.Logs[0], client.Options{HTTP: r.front.Client()}))

	_, answer, err := c.Lookup(t.Context(), in.id())
	check(t, err)
	if !answer.Final || answer.Index != late.Receipt.Index {
		t.Errorf("the install's answer is %+v", answer)
	}
	_, answer, err = c.Lookup(t.Context(), stranger.id())
	if err != nil || !answer.Final || answer.Statement != nil {
		t.Errorf("an install from after the pin has %+v, %v", answer, err)
	}
	page, _, err := c.Statements(t.Context(), in.id(), client.Query{})
	check(t, err)
	if len(page) != 2 || page[0].Checkpoint.EarlierPolicy() != 1 || page[1].Checkpoint.Head != late.Checkpoint.Head {
		t.Errorf("the statements are %+v", page)
	}
	_, err = c.Receipt(t.Context(), beyond.Receipt.Index, 0)
	wantProblem(t, err, http.StatusNotFound, "not-found")
	_, err = r.newInstall().try(1)
	wantProblem(t, err, http.StatusGone, "retired")
	r.sendBatch([][]byte{in.prev, in.sign(1, "")}).want(t, "ok retired")
	if r.request("GET", fmt.Sprintf("/tile/entries/000.p/%d", late.Checkpoint.Size+1), nil).status != http.StatusNotFound {
		t.Error("the archive serves a leaf from after the pin")
	}
	for _, path := range []string{"/", "/installs/" + in.id().String()} {
		if got := r.request("GET", path, nil); got.status != http.StatusOK || !strings.Contains(string(got.body), "This is an archive") {
			t.Errorf("%s: HTTP %d\n%s", path, got.status, got.body)
		}
	}
	// Under the log's own policy, it replays as any log does.
	replayer := must(registry.OpenReplayer(t.TempDir(), testOrigin, cfg.Logger))
	defer replayer.Close()
	check(t, replayer.Advance(t.Context(), r.client, must(r.client.Checkpoint(t.Context())).Head, nil))
	check(t, archive.Close())
	if listFiles(t, r.dir) != before {
		t.Error("the archive wrote to its mirror")
	}

	if _, err := OpenArchive(t.Context(), short, cfg); !errors.Is(err, ErrDamaged) {
		t.Errorf("a short mirror: %v", err)
	}
	for _, kind := range []string{"entries", "0"} {
		damaged := t.TempDir()
		check(t, os.CopyFS(damaged, os.DirFS(r.path("tiles"))))
		for _, path := range must(filepath.Glob(filepath.Join(damaged, "tile", kind, "000.p", "*"))) {
			data := must(os.ReadFile(path))
			data[20] ^= 1
			check(t, os.WriteFile(path, data, 0o644))
		}
		if _, err := OpenArchive(t.Context(), damaged, cfg); !errors.Is(err, ErrDamaged) {
			t.Errorf("a mirror with damage in tile/%s: %v", kind, err)
		}
	}
	cfg.History = r.endedAt(late, late.Receipt)
	if _, err := OpenArchive(t.Context(), r.dir, cfg); err == nil || errors.Is(err, ErrDamaged) {
		t.Errorf("a history with the wrong epoch: %v", err)
	}
}
