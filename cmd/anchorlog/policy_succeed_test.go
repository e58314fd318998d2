//go:build unix

package main

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/cmd/internal/localcluster"
	"github.com/anchorlog/anchorlog/internal/policyfile"
)

// planSuccessor writes the policy "next", in which another log takes the place of the site's. That log is never served.
func (s *site) planSuccessor() {
	s.Helper()
	line := s.run(0, "", "log", "init", "successor", "--origin", "successor.example", "--url", "http://"+localcluster.FreeAddr())
	s.run(0, "", "policy", "new", "policy", line, "--without", rigOrigin, "-o", "next")
}

// succeed runs "policy succeed" from "policy" to "next", and returns the history. After a refusal there must be none.
func (s *site) succeed(code int, text string, flags ...string) *policy.Policy {
	s.Helper()
	s.ok(os.RemoveAll(s.path("history")))
	s.run(code, text, append([]string{"policy", "succeed", "policy", "next", "-o", "history"}, flags...)...)
	if code != 0 {
		if _, err := os.Stat(s.path("history")); err == nil {
			s.Fatalf("%q was refused, and wrote a history", flags)
		}
		return nil
	}
	history, err := policy.Parse([]byte(s.read("history")))
	s.ok(err)
	return history
}

// wantEnd demands that a history end the site's log at a size.
func (s *site) wantEnd(history *policy.Policy, size uint64, confirmed bool) *policy.End {
	s.Helper()
	end := history.Log(rigOrigin).End
	if end.Checkpoint.Size != size || end.Unconfirmed == confirmed {
		s.Fatalf("the log ends at %d, unconfirmed %t; want %d, unconfirmed %t", end.Checkpoint.Size, end.Unconfirmed, size, !confirmed)
	}
	return end
}

func TestSucceedEndsALogFromEveryKindOfMirror(t *testing.T) {
	s := newSite(t).startKeeping()
	s.planSuccessor()
	s.crowd(2)
	early := s.settle()
	s.run(0, "", "monitor", "short", "--policy", "policy", "--once")
	s.crowd(2)
	size := s.awaitWitnesses()

	s.succeed(2, "without a pin")
	s.succeed(2, "has no copy of the log", "--mirror", "w0")
	s.succeed(3, "still takes statements", "--mirror", "log")
	s.wantEnd(s.succeed(0, "UNCONFIRMED: it still takes statements", "--mirror", "log", "--unconfirmed"), size, false)
	if after := s.settle(); after != size {
		t.Fatalf("asking whether the log is open took it from %d leaves to %d", size, after)
	}

	s.run(0, "retired", "log", "retire", "log", "--confirm", rigOrigin)
	s.run(0, "", "monitor", "whole", "--policy", "policy", "--once")
	for _, mirror := range []string{"log", "log/tiles", s.url, "whole", "whole/mirror", "w1", s.witnesses[2].url} {
		s.wantEnd(s.succeed(0, "confirmed by a quorum", "--mirror", mirror), size, true)
	}
	moved := s.succeed(0, "", "--mirror", "short", "--mirror", "whole", "--archive", "https://archive.example/old/")
	s.wantEnd(moved, size, true)
	if url := moved.Log(rigOrigin).URL; url != "https://archive.example/old" {
		t.Errorf("the archive is at %s", url)
	}

	// The witnesses alone show that a mirror stops early, and no flag overrules a quorum of them.
	s.ok(s.log.stop())
	s.succeed(3, "stops early", "--mirror", "short")
	s.succeed(3, "stops early", "--mirror", "short", "--unconfirmed")

	s.ok(os.CopyFS(s.path("damaged"), os.DirFS(s.path("log/tiles"))))
	s.ok(os.RemoveAll(s.path("damaged/tile/entries")))
	s.succeed(3, "damaged or incomplete", "--mirror", "damaged")

	// One witness is no quorum, but those that are gone may have cosigned what it holds.
	s.ok(s.witnesses[0].stop())
	s.ok(s.witnesses[1].stop())
	s.succeed(3, "witnesses hold more", "--mirror", "short")

	// With all of them gone, nothing can tell a short mirror from a whole one.
	s.ok(s.witnesses[2].stop())
	s.wantEnd(s.succeed(0, "IS UNCONFIRMED", "--mirror", "whole"), size, false)
	s.wantEnd(s.succeed(0, "IS UNCONFIRMED", "--mirror", "short"), early, false)
	s.run(0, "UNCONFIRMED", "policy", "show", "history")

	// A witness's folder has only its own cosignature, so the log ends at the checkpoint in the last epoch.
	s.wantEnd(s.succeed(0, "a quorum can be shown only for", "--mirror", "w1"), size-1, false)
}

// dieAfterAStatement kills the log while its last leaf is a statement, and returns that statement with its index.
func (s *site) dieAfterAStatement() (series, uint64) {
	s.Helper()
	for range 20 {
		last := s.newSeries().next("first")
		s.anchor(last.leaf)
		s.log.kill()
		// A witness that has been stopped has no request of the dead log still under way.
		var size uint64
		for _, w := range s.witnesses {
			s.ok(w.stop())
			w.start()
			s.await(w.name+" is back", func() bool { status, _ := s.get(w.url + "/healthz"); return status != 0 })
			size = max(size, w.held())
		}
		head, err := policy.ParseHead([]byte(s.read("log/tiles/checkpoint")))
		s.ok(err)
		index := s.receipts[len(s.receipts)-1].Index
		if head.Size == index+1 && size == head.Size {
			return last, index
		}
		s.log.start().awaitReady() // an epoch was quicker than the kill
	}
	s.Fatalf("an epoch followed every statement")
	return series{}, 0
}

func TestSucceedKeepsLateStatements(t *testing.T) {
	s := newSite(t).startKeeping()
	s.planSuccessor()
	s.crowd(1)
	s.settle()
	last, index := s.dieAfterAStatement()

	history := s.succeed(0, "1 late statement;", "--mirror", "log")
	late := s.wantEnd(history, index+1, true).Late[last.id()]
	if late.Index != index || anchor.LeafHash(late.Leaf) != anchor.LeafHash(last.leaf) {
		t.Fatalf("the late statement is at %d, want %d:\n%s", late.Index, index, late.Leaf)
	}
	var shown policyfile.Description
	s.ok(json.Unmarshal([]byte(s.run(0, "", "policy", "show", "history", "--json")), &shown))
	if end := shown.Earlier[0].Logs[0].End; end.LateStatements != 1 || !end.Confirmed || end.LastEpoch >= index {
		t.Errorf("policy show gives %+v", end)
	}
	s.run(2, "has ended, and cannot come back", "policy", "succeed", "history", "policy", "-o", "again")
}

func TestSucceedPinsOnlyTheTreeThatTheOldWitnessesSaw(t *testing.T) {
	s := newSite(t).start()
	s.crowd(3)
	s.awaitWitnesses()
	fresh := s.newWitness("fresh").start()
	s.run(0, "", "policy", "new", s.log.line, fresh.line, "-o", "next")
	s.succeed(0, "Switch the log first")
	s.ok(s.log.stop())
	s.succeed(3, "has to be running")

	// The operator starts the log afresh under its old key, which a new witness cannot know.
	key := s.read("log/key")
	s.ok(os.RemoveAll(s.path("log")))
	s.run(0, "", "log", "init", "log", "--origin", rigOrigin, "--url", s.url)
	s.write("log/key", key)
	old := s.read("policy")
	s.setPolicy(1, fresh)
	// The log follows its file, so it gets one of its own.
	s.write("policy.log", s.read("policy"))
	s.log.args[slices.Index(s.log.args, "policy")] = "policy.log"
	s.log.start().awaitReady()
	s.write("policy", old)
	s.succeed(3, "lost leaves")
	s.crowd(16)
	s.succeed(1, "has shown two histories")
}

// testdata/history has a history with every kind of line, and a pack that was made with it. Never write them again.
func TestAStoredHistoryDatesAStoredPack(t *testing.T) {
	s := newSite(t)
	s.ok(os.CopyFS(s.dir, os.DirFS("testdata/history")))
	if shown := s.run(0, "", "policy", "show", "history"); shown != s.read("shown.txt") {
		t.Errorf("the history now reads:\n%s", shown)
	}
	id := strings.TrimSpace(s.read("id"))
	const times = "Record 1 existed by 2026-12-31T00:35:51Z (index 1), under earlier policy 1.\n" +
		"  Record 2 existed by 2026-12-31T00:35:54Z (index 5), under earlier policy 2."
	s.run(0, times, "audit", "trail.zip", "--offline", "--policy", "history", "--install", id,
		"--as-of", "2026-12-31T00:35:50Z", "--max-lag", "1m")
}
