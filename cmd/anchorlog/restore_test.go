//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/transparency-dev/tessera/api/layout"
)

func (r *rig) copyDir(to, from string) {
	r.Helper()
	r.ok(os.RemoveAll(r.path(to)))
	r.ok(os.CopyFS(r.path(to), os.DirFS(r.path(from))))
}

// flip damages the byte in the middle of a file.
func (r *rig) flip(name string) {
	r.Helper()
	data := []byte(r.read(name))
	data[len(data)/2] ^= 1
	r.write(name, string(data))
}

// mirror brings a monitor's folder up to date, and returns the log's size.
func (s *site) mirror(dir string) uint64 {
	s.Helper()
	size := s.settle()
	s.run(0, "ok: 1 log replayed", "monitor", dir, "--policy", "policy", "--once")
	return size
}

func (s *site) restore(code int, text, from string) {
	s.Helper()
	s.run(code, text, "log", "restore", "log", "--from", from, "--policy", "policy")
}

// carriesOn starts the log, and demands new receipts from the same witnesses and all the old ones.
func (s *site) carriesOn() {
	s.Helper()
	s.log.start().awaitReady()
	s.crowd(3)
	s.audit(s.client)
}

func (s *site) refusesToServe() {
	s.Helper()
	before := s.read("log/tiles/checkpoint")
	s.run(1, "Nothing new was signed", s.log.args...)
	if s.read("log/tiles/checkpoint") != before {
		s.Fatal("an outdated log published a checkpoint")
	}
}

func TestCheckFindsDamageAndRestoreMendsIt(t *testing.T) {
	s := newSite(t).start()
	s.crowd(300)
	size := s.mirror("mirror")
	s.run(2, "is in use", "log", "check", "log")
	s.restore(2, "is in use", "mirror")
	s.ok(s.log.stop())
	s.run(0, "300 statements from 300 installs", "log", "check", "log")
	s.run(0, `"accepted": 300`, "log", "check", "log", "--policy", "policy", "--json")
	s.write("stranger", s.log.line+s.newWitness("other").line+"quorum other\n")
	s.run(3, "NOT ESTABLISHED (untrusted)", "log", "check", "log", "--policy", "stranger")
	s.run(3, "nothing was changed", "log", "restore", "log", "--from", "mirror", "--policy", "stranger")

	s.copyDir("whole", "log")
	partial := layout.PartialTileSize(0, 1, size)
	last := []string{layout.EntriesPath(1, partial), layout.TilePath(0, 1, partial)}
	for _, file := range append(last, "tile/entries/000", "tile/0/000", "tile/1/000.p/1", "checkpoint", ".state/treeState") {
		path := filepath.Join("log/tiles", file)
		damages := map[string]func(){
			"flipped": func() { s.flip(path) },
			"cut":     func() { s.write(path, s.read(path)[:len(s.read(path))/2]) },
			"gone":    func() { s.ok(os.Remove(s.path(path))) },
		}
		if slices.Contains(last, file) {
			damages["longer"] = func() { s.write(path, s.read(path)+"x") }
		}
		if file == "checkpoint" { // its middle may be a witness's name, which only drops that line
			damages["flipped"] = func() { s.write(path, strings.Replace(s.read(path), fmt.Sprintln(size), fmt.Sprintln(size-1), 1)) }
			damages["cut"] = func() { s.write(path, s.read(path)[:30]) }
		}
		for how, damage := range damages {
			t.Log(file, how)
			damage()
			s.run(1, "FAILED (damaged)", "log", "check", "log", "--policy", "policy")
			s.write(path, s.read("whole/tiles", file))
		}
	}

	// What Tessera makes of a folder whose state and checkpoint are gone is not a new log.
	s.write("log/tiles/.state/treeState", `{"size":0,"root":"47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU="}`)
	s.ok(os.Remove(s.path("log/tiles/checkpoint")))
	s.run(1, "checkpoint: no such file", "log", "check", "log")
	s.copyDir("log", "whole")

	s.flip("log/tiles/tile/entries/000")
	s.copyDir("rotten", "mirror")
	bundles, _ := filepath.Glob(s.path("rotten/mirror/*/tile/entries/000"))
	s.flip(strings.TrimPrefix(bundles[0], s.dir))
	s.restore(1, "nothing was changed", "rotten")
	s.restore(2, "has no checkpoint", "w0")
	if left, _ := filepath.Glob(s.path("log/tiles.*")); left != nil {
		t.Errorf("a refused restore left %s", left)
	}
	s.restore(0, "restored "+rigOrigin, "mirror")
	if kept, _ := filepath.Glob(s.path("log/tiles.replaced-*/checkpoint")); len(kept) != 1 {
		t.Error("the old tiles were not kept")
	}
	s.carriesOn()
}

func TestRestoreALostOrOutdatedLog(t *testing.T) {
	s := newSite(t).start()
	s.crowd(260)
	s.mirror("early")
	s.ok(s.log.stop())
	s.copyDir("backup", "log")
	s.log.start().awaitReady()
	s.crowd(20)
	catchUpAndStop := func() {
		s.mirror("mirror")
		s.log.kill()
	}
	catchUpAndStop()

	t.Log("an outdated backup")
	s.copyDir("log", "backup")
	s.refusesToServe()
	s.restore(0, "", "mirror")
	s.carriesOn()
	catchUpAndStop()

	t.Log("all but the key is lost")
	s.ok(os.RemoveAll(s.path("log")))
	s.restore(2, "restore the key", "mirror")
	s.ok(os.Mkdir(s.path("log"), 0o700))
	s.write("log/key", s.read("backup/key"))
	s.run(2, "log restore", s.log.args...)
	s.restore(0, "", "early")
	s.refusesToServe()
	s.restore(0, "", "mirror")
	s.carriesOn()
	catchUpAndStop()

	t.Log("Tessera's state is lost")
	s.ok(os.RemoveAll(s.path("log/tiles/.state")))
	s.refusesToServe()
	s.restore(0, "", "log/tiles")
	s.carriesOn()
	s.settle()
	s.log.kill()

	t.Log("an old bundle rots, and the mirror is behind")
	s.flip("log/tiles/tile/entries/000")
	s.restore(0, "", "early")
	s.carriesOn()
	s.mirror("mirror")

	t.Log("the same, after a crash between cosigning and publishing")
	published := s.read("log/tiles/checkpoint")
	s.crowd(5)
	s.log.kill()
	s.write("log/tiles/checkpoint", published)
	s.ok(os.RemoveAll(s.path("log/derived")))
	s.flip("log/tiles/tile/entries/000")
	s.restore(0, "", "mirror")
	s.carriesOn()
	size := s.settle()
	s.log.kill()

	t.Log("leaves that only the log had are damaged")
	s.flip(filepath.Join("log/tiles", layout.EntriesPath(1, layout.PartialTileSize(0, 1, size))))
	s.restore(1, "with the later ones in", "early")
}

// Only a log that has signed two histories can have such a mirror.
func TestRestoreRefusesAnotherHistory(t *testing.T) {
	s := newSite(t)
	s.initLog()
	s.setPolicy(1, s.newWitness("w0"))
	s.copyDir("new-log", "log")
	s.copyDir("new-w0", "w0")
	for _, installs := range []int{2, 9} {
		s.copyDir("other", "log")
		s.copyDir("log", "new-log")
		s.copyDir("w0", "new-w0")
		s.witnesses[0].start()
		s.log.start().awaitReady()
		s.crowd(installs)
		s.ok(s.log.stop())
		s.ok(s.witnesses[0].stop())
	}
	s.restore(1, "differ within", "other/tiles")
	s.run(1, "differ within", "log", "restore", "other", "--from", "log/tiles", "--policy", "policy")
}
