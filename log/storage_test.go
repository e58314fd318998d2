package log

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/log/internal/derived"
	"github.com/anchorlog/anchorlog/log/internal/guard"
	"github.com/anchorlog/anchorlog/log/internal/logdir"
	"github.com/anchorlog/anchorlog/log/internal/storage"
	"github.com/anchorlog/anchorlog/log/internal/storage/folder"
)

var errInjected = errors.New("injected failure")

// failAdds makes Tessera's Add report failure while the flag is set, before or after it takes effect.
func (r *rig) failAdds(after bool) *atomic.Bool {
	failing := new(atomic.Bool)
	r.tamper = func(l *Log) {
		add := l.tree.Appender.Add
		l.tree.Appender.Add = func(ctx context.Context, e *tessera.Entry) tessera.IndexFuture {
			if !failing.Load() {
				return add(ctx, e)
			}
			future := func() (tessera.Index, error) { return tessera.Index{}, nil }
			if after {
				future = add(ctx, e)
			}
			return func() (tessera.Index, error) {
				_, _ = future()
				return tessera.Index{}, errInjected
			}
		}
	}
	return failing
}

func beforeAndAfter(t *testing.T, test func(t *testing.T, after bool)) {
	t.Parallel()
	t.Run("before", func(t *testing.T) { test(t, false) })
	t.Run("after", func(t *testing.T) { test(t, true) })
}

// attempt has n new installs try once each, and returns how many got 503.
func (r *rig) attempt(n int) int {
	var refused atomic.Int64
	together(r.newInstalls(n), func(in *testInstall) {
		_, err := in.try(1)
		if p, ok := errors.AsType[*client.Problem](err); ok && p.Status == 503 {
			refused.Add(1)
		} else if err != nil {
			r.t.Error(err)
		}
	})
	return int(refused.Load())
}

func TestFailedAdds(t *testing.T) {
	beforeAndAfter(t, func(t *testing.T, after bool) {
		r := newRig(t)
		failing := r.failAdds(after)
		r.start()
		in := r.newInstall()
		in.anchor(1)
		failing.Store(true)
		r.attempt(20)
		_, _ = in.try(1)
		r.eventually("it is not ready", func() bool { return r.log.Ready() != nil })
		failing.Store(false)
		r.eventually("it is ready again, unaided", func() bool { return r.log.Ready() == nil })
		r.audit()
		page, _, err := r.client.Statements(t.Context(), in.id(), client.Query{Limit: 10})
		if err != nil || uint64(len(page)) != in.tree.Size() {
			t.Errorf("%d statements of one record each gave %d accepted ones: %v", in.tree.Size(), len(page), err)
		}
	})
}

// Storage has tiles only for the size at the end of a batch.
func TestTilesWhileABatchReturnsItsIndexes(t *testing.T) {
	r := newRig(t)
	var midBatch atomic.Int64
	r.tamper = func(l *Log) {
		add := l.tree.Appender.Add
		l.tree.Appender.Add = func(ctx context.Context, e *tessera.Entry) tessera.IndexFuture {
			future := add(ctx, e)
			return func() (tessera.Index, error) {
				index, err := future()
				if index.Index+1 < must(l.tree.IntegratedSize(ctx)) {
					midBatch.Add(1)
				}
				answer := httptest.NewRecorder()
				l.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/"+layout.EntriesPath(0, 1), nil))
				if answer.Code != http.StatusOK {
					t.Errorf("at index %d, the first leaf gives %d: %s", index.Index, answer.Code, answer.Body)
				}
				return index, err
			}
		}
	}
	r.start()
	r.eventually("a batch has several leaves", func() bool { return r.attempt(8) == 0 && midBatch.Load() > 2 })
	r.audit()
}

// A batch that fails half way leaves files at public paths. If it began a new
// tile, Tessera copies the surplus hashes into that tile's later versions.
func TestLargeBatchThatFailsHalfWay(t *testing.T) {
	r := startRig(t)
	check(t, r.stop())
	ctx, cancel := context.WithCancel(t.Context())
	options := tessera.NewAppendOptions().WithBatching(1000, storage.BatchAge).WithGarbageCollectionInterval(0)
	driver, _, err := folder.New(r.dir, logdir.Settings{}).Open(ctx, nil)
	check(t, err)
	closedGuard := guard.New(ctx, guard.Config{Signer: r.signer})
	appender, _, reader, err := tessera.NewAppender(ctx, driver, options.WithCheckpointSigner(closedGuard))
	check(t, err)
	growTo := func(size uint64) {
		var futures []tessera.IndexFuture
		for i := must(reader.IntegratedSize(ctx)); i < size; i++ {
			futures = append(futures, appender.Add(ctx, tessera.NewEntry(fmt.Append(nil, "inert ", i))))
		}
		for _, future := range futures {
			must(future())
		}
	}
	// Tessera writes every tile and then its state, so this is a batch whose last write failed.
	growTo(layout.TileWidth)
	state := folder.TreeStatePath(r.path(logdir.TilesDir))
	before := must(os.ReadFile(state))
	growTo(3 * layout.TileWidth)
	cancel()
	check(t, os.WriteFile(state, before, 0o644))

	r.start()
	for _, path := range []string{"/tile/0/001", "/tile/entries/001", "/tile/0/002", "/tile/1/000.p/3"} {
		if _, err := os.Stat(r.path(logdir.TilesDir, path)); err != nil {
			t.Fatalf("the failed batch left no %s", path)
		}
		if got := r.request("GET", path, nil).status; got != 404 {
			t.Errorf("%s, beyond the tree, gets HTTP %d", path, got)
		}
	}
	r.crowd(3)
	r.settled()
	width := uint8(must(r.client.Checkpoint(t.Context())).Size % layout.TileWidth)
	path, want := layout.TilePath(0, 1, width), int(width)*tlog.HashSize
	if onDisk := len(must(os.ReadFile(r.path(logdir.TilesDir, path)))); onDisk <= want {
		t.Errorf("%s has no surplus hashes, so this test no longer shows the hazard", path)
	}
	if served := len(r.request("GET", "/"+path, nil).body); served != want {
		t.Errorf("%s is served with %d bytes, want %d", path, served, want)
	}
	r.crowd(600)
	r.audit()
}

type failingFile struct {
	derived.File
	failing *atomic.Bool
	after   bool
}

func (f failingFile) WriteAt(p []byte, offset int64) (int, error) {
	if !f.failing.Load() {
		return f.File.WriteAt(p, offset)
	}
	if f.after {
		_, _ = f.File.WriteAt(p[:len(p)-1], offset)
	}
	return 0, errInjected
}

func (f failingFile) Sync() error {
	if f.failing.Load() {
		return errInjected
	}
	return f.File.Sync()
}

// wantHistory checks the derived files through the route that needs them all.
func (r *rig) wantHistory(in *testInstall) {
	r.t.Helper()
	page, _, err := r.client.Statements(r.t.Context(), in.id(), client.Query{Limit: 100})
	if err != nil || uint64(len(page)) != in.tree.Size() {
		r.t.Fatalf("got %d statements of %d: %v", len(page), in.tree.Size(), err)
	}
}

func TestFailedDerivedWrites(t *testing.T) {
	beforeAndAfter(t, func(t *testing.T, after bool) {
		r := newRig(t)
		failing := new(atomic.Bool)
		r.tamper = func(l *Log) {
			l.derived.WrapFiles(func(f derived.File) derived.File { return failingFile{f, failing, after} })
		}
		r.start()
		in := r.newInstall()
		for _, restart := range []bool{false, true} {
			failing.Store(true)
			in.anchor(1)
			in.anchor(1)
			r.settled()
			r.wantHistory(in)
			if restart {
				check(t, r.stop())
				if !strings.Contains(r.output.String(), "cannot save a snapshot") {
					t.Error("the failure was not logged")
				}
				failing.Store(false)
				r.start()
			}
			failing.Store(false)
			in.anchor(1)
			r.restart()
			r.wantHistory(in)
		}
		r.audit()
	})
}

func TestDamagedDerivedFiles(t *testing.T) {
	t.Parallel()
	rewrite := func(name string, change func([]byte) []byte) func(*rig, []byte) {
		return func(r *rig, _ []byte) {
			path := r.path(logdir.DerivedDir, name)
			check(r.t, os.WriteFile(path, change(must(os.ReadFile(path))), 0o644))
		}
	}
	flip := func(b []byte) []byte { b[len(b)-9] ^= 1; return b }
	halve := func(b []byte) []byte { return b[:len(b)/2] }
	for name, c := range map[string]struct {
		damage   func(r *rig, oldSnapshot []byte)
		rebuilds bool
	}{
		"none":             {func(*rig, []byte) {}, false},
		"stale snapshot":   {func(r *rig, old []byte) { check(r.t, os.WriteFile(r.path(logdir.DerivedDir, "snapshot"), old, 0o644)) }, false},
		"no folder":        {func(r *rig, _ []byte) { check(r.t, os.RemoveAll(r.path(logdir.DerivedDir))) }, false},
		"no snapshot":      {func(r *rig, _ []byte) { check(r.t, os.Remove(r.path(logdir.DerivedDir, "snapshot"))) }, true},
		"corrupt snapshot": {rewrite("snapshot", flip), true},
		"short snapshot":   {rewrite("snapshot", halve), true},
		"corrupt history":  {rewrite("history", flip), true},
		"short history":    {rewrite("history", halve), true},
		"short archive":    {rewrite("archive", halve), true},
		"snapshot that cannot be written": {func(r *rig, _ []byte) {
			check(r.t, os.Remove(r.path(logdir.DerivedDir, "snapshot")))
			check(r.t, os.MkdirAll(r.path(logdir.DerivedDir, "snapshot", "in the way"), 0o755))
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := startRig(t)
			in := r.newInstall()
			in.anchor(1)
			check(t, r.stop())
			old := must(os.ReadFile(r.path(logdir.DerivedDir, "snapshot")))
			r.start()
			in.anchor(1)
			check(t, r.stop())

			c.damage(r, old)
			r.start()
			if said := strings.Contains(r.output.String(), "no usable snapshot"); said != c.rebuilds {
				t.Errorf("it said that it rebuilds: %v", said)
			}
			r.wantHistory(in)
			r.restart()
			r.audit()
		})
	}
}

// A record that rots in the middle of a derived file gives no wrong answer, and the next start mends it.
func TestRottenHistoryRecord(t *testing.T) {
	r := startRig(t)
	in := r.newInstall()
	first := in.anchor(1).Receipt.Index
	in.anchor(1)
	r.restart()
	f := must(os.OpenFile(r.path(logdir.DerivedDir, "history"), os.O_WRONLY, 0))
	const recordSize = 36
	must(f.WriteAt([]byte{0xff}, int64(first)*recordSize+20))
	check(t, f.Close())
	_, _, err := r.client.Statements(t.Context(), in.id(), client.Query{Limit: 100})
	wantProblem(t, err, 503, "overloaded")
	in.anchor(1)
	r.restart()
	r.wantHistory(in)
	r.audit()
}
