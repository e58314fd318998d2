//go:build unix

package main

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/transparency-dev/tessera/api/layout"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
)

// backUpDatabase returns a function that puts Tessera's tables back as they are now.
func (r *clusterRig) backUpDatabase(name string) (restore func()) {
	var save, load string
	for _, table := range []string{"SeqCoord", "IntCoord", "Seq", "PubCoord", "GCCoord"} {
		save += fmt.Sprintf("CREATE TABLE %[1]s.%[2]s AS SELECT * FROM main.%[2]s;", name, table)
		load += fmt.Sprintf("DELETE FROM main.%[2]s; INSERT INTO main.%[2]s SELECT * FROM %[1]s.%[2]s;", name, table)
	}
	r.sql("CREATE DATABASE " + name + ";" + save)
	return func() {
		r.await("the backup is restored", func() bool { // it may lose a deadlock to a front end
			tx, err := r.SQL.Begin()
			r.ok(err)
			defer func() { _ = tx.Rollback() }()
			_, err = tx.Exec(load)
			return err == nil && tx.Commit() == nil
		})
	}
}

func TestClusterSignsNothingFromARestoredDatabase(t *testing.T) {
	r := startClusterRig(t)
	a, b := r.fronts[0], r.fronts[1]
	restore := []string{"log", "restore", "front0", "--policy", "policy"}
	r.crowd(a, 3)
	r.ok(a.stop())
	r.ok(b.stop())
	putBack := r.backUpDatabase("early")
	a.start()
	b.start()
	r.crowd(b, 3)

	// Running front ends stop by themselves.
	putBack()
	for _, f := range r.fronts {
		if r.await(f.name+" stops", f.hasExited); f.cmd.ProcessState.ExitCode() != cli.ExitWrong {
			t.Errorf("%s ended with %s", f.name, f.cmd.ProcessState)
		}
	}
	// One that remembers nothing does not start, and writes nothing.
	keys, checkpoint := r.keys(clusterName, ""), r.object("checkpoint")
	r.ok(os.RemoveAll(r.path("front1", "derived")))
	r.run(1, "as if restored from a backup", b.serveArgs()...)
	r.run(1, "FAILED (damaged)", "log", "check", "front1")
	if !slices.Equal(keys, r.keys(clusterName, "")) || !bytes.Equal(checkpoint, r.object("checkpoint")) {
		t.Fatal("a refused start changed the bucket")
	}
	r.run(0, "from 6 installs", restore...)
	a.start()
	r.crowd(a, 1)

	// The backup has all that is published, but the witnesses have cosigned more.
	r.ok(a.stop())
	putBack, checkpoint = r.backUpDatabase("late"), r.object("checkpoint")
	a.start()
	r.crowd(a, 2)
	r.ok(a.stop())
	putBack()
	r.putObject("checkpoint", checkpoint)
	r.run(1, "where the bucket has at least", b.serveArgs()...)

	// The database is gone altogether, in the middle of an integration that left a gap.
	r.putObject(layout.EntriesPath(1, 0), []byte("beyond the gap"))
	r.sql("DROP DATABASE main; CREATE DATABASE main")
	r.run(2, "holds no log", a.serveArgs()...)
	r.run(0, "from 9 installs", restore...)
	r.run(0, "from 9 installs", restore...)
	a.start()
	b.start()
	r.crowd(b, 2*layout.EntryBundleWidth)
	r.audit(b.client)

	// A bucket that lost a tile is refused too.
	r.ok(a.stop())
	r.ok(b.stop())
	_, err := r.S3.DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: new(clusterName), Key: new(layout.TilePath(1, 0, 2))})
	r.ok(err)
	r.run(1, "does not hold the database's tree", a.serveArgs()...)
}

// A failover can lose a batch that the database had acknowledged, before anything was signed for it.
func TestClusterForgetsAWriteThatTheDatabaseLost(t *testing.T) {
	r := startClusterRig(t)
	s := r.newSeries().next("first")
	r.whileLocked("IntCoord", func() {
		go r.fronts[0].client.Submit(t.Context(), s.leaf) //nolint:errcheck // it is sent again below
		r.await("the statement is sequenced", func() bool {
			var batches int
			r.sql("SELECT COUNT(*) FROM main.Seq WHERE v LIKE '%"+s.id().String()+"%'", &batches)
			return batches > 0
		})
		var size int
		r.sql("SELECT seq FROM main.IntCoord", &size)
		r.sql(fmt.Sprint("DELETE FROM main.Seq; UPDATE main.SeqCoord SET next = ", size))
	})
	r.await("the install gets its receipt", func() bool { return r.submit(r.fronts[0], s.leaf) == receipted })
	r.audit(r.fronts[1].client)
}

func TestClusterTakesOverAFolder(t *testing.T) {
	r := newClusterRig(t)
	a, b := r.fronts[0], r.fronts[1]
	r.initLog()
	a.start()
	r.crowd(a, 2*layout.EntryBundleWidth+10)
	id := strings.TrimSpace(r.run(0, "", "init", "home", "--policy", "policy"))
	anchorOne := func() {
		r.run(0, "", "record", "home")
		r.run(0, "", "submit", "home", "--retry-for", "1m")
	}
	anchorOne()
	r.audit(a.client)

	// The store takes the first bundle and then fails or hangs, as told.
	var failing, hanging, hung atomic.Bool
	bucket := r.proxy(func(req *http.Request) (*http.Response, error) {
		if req.Method == http.MethodPut && strings.HasSuffix(req.URL.Path, "tile/entries/001") && failing.Load() {
			return &http.Response{StatusCode: http.StatusInsufficientStorage, Body: http.NoBody}, nil
		}
		resp, err := http.DefaultTransport.RoundTrip(req)
		if req.Method == http.MethodPut && req.URL.Path == "/main/checkpoint" && hanging.Swap(false) {
			hung.Store(true)
			<-req.Context().Done()
		}
		return resp, err
	}) + "/main"
	move := func(dir string) []string { return []string{"log", "move", dir, "--s3", bucket, "--mysql", r.dsn} }
	r.run(2, "is in use", move("front0")...)
	r.ok(a.stop())
	failing.Store(true)
	r.run(2, "the bucket "+bucket, move("front0")...)
	failing.Store(false)

	// Killed after the last write to the bucket, the folder is still the log, and may grow.
	hanging.Store(true)
	mover := r.background("move", move("front0")...)
	r.await("the move is all but done", hung.Load)
	mover.kill()
	a.start()
	anchorOne()
	r.ok(a.stop())
	r.ok(os.CopyFS(r.path("backup"), os.DirFS(r.path("front0"))))
	r.run(0, "moved "+clusterOrigin, move("front0")...)
	// Killed just after its commit, it has only the old tiles to put aside.
	r.ok(os.Rename(r.path("front0", "tiles.moved"), r.path("front0", "tiles")))
	r.run(0, "moved "+clusterOrigin, move("front0")...)
	r.run(2, "second history", "log", "restore", "front0", "--from", "front0/tiles.moved", "--policy", "policy")

	r.startBoth()
	anchorOne()
	r.crowd(b, layout.EntryBundleWidth)
	r.run(0, "", "audit", "home", "--policy", "policy", "--install", id, "--strict")
	r.audit(b.client)
	if old, err := b.client.Receipt(t.Context(), r.receipts[0].Index, 0); err != nil || !bytes.Equal(old.Receipt.Leaf, r.receipts[0].Leaf) {
		t.Errorf("a receipt from before the move is not served: %v", err)
	}
	if old, _ := policy.ParseHead([]byte(r.read("front0", "tiles.moved", "checkpoint"))); old.Size == 0 || old.Size >= r.publishedSize() {
		t.Errorf("the old tiles have %d leaves, and the bucket %d", old.Size, r.publishedSize())
	}

	// A copy of the folder from before the move neither overwrites the log nor continues its own tiles.
	r.run(2, "has already been served", move("backup")...)
	r.run(1, "lost part of its history", "log", "serve", "backup", "--policy", "policy", "--listen", "127.0.0.1:0")
	r.crowd(a, 1)
}

func TestClusterTakesOverAFolderWithUnpublishedLeaves(t *testing.T) {
	r := newClusterRig(t)
	a, b := r.fronts[0], r.fronts[1]
	r.initLog()
	a.start()
	r.crowd(a, 3)
	a.kill() // so that no snapshot saves reading the published tree
	// As after a crash between the witnesses' cosignatures and the checkpoint's write.
	published := r.read("front0", "tiles", "checkpoint")
	a.start()
	r.crowd(a, 3)
	a.kill()
	r.write("front0/tiles/checkpoint", published)

	r.run(0, "moved "+clusterOrigin, "log", "move", "front0", "--s3", r.bucket, "--mysql", r.dsn)
	r.startBoth()
	r.crowd(b, 1)
	r.audit(b.client)
}
