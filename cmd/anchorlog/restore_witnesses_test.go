//go:build unix

package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/policy"
)

// startKeeping is start with two witnesses that keep the leaves, w1 and w2. Every quorum has one.
func (s *site) startKeeping(logFlags ...string) *site {
	s.Helper()
	s.initLog(logFlags...)
	s.setPolicy(2, s.newWitness("w0"), s.newWitness("w1", "--replay", "--keep"), s.newWitness("w2", "--replay", "--keep"))
	for _, w := range s.witnesses {
		w.start()
	}
	s.log.start().awaitReady()
	return s
}

// destroyLog leaves nothing of a dead log's folder but the operator's copy of the key.
func (s *site) destroyLog() {
	s.Helper()
	key := s.read("log/key")
	s.ok(os.RemoveAll(s.path("log")))
	s.ok(os.Mkdir(s.path("log"), 0o700))
	s.write("log/key", key)
}

// held returns the size that a witness has cosigned, or 0 if it does not say.
func (d *daemon) held() uint64 {
	_, body := d.site.get(fmt.Sprintf("%s/%x/checkpoint", d.url, sha256.Sum256([]byte(rigOrigin))))
	head, _ := policy.ParseHead([]byte(body))
	return head.Size
}

// awaitWitnesses demands that every witness cosign all that the log has published, and returns that size.
func (s *site) awaitWitnesses() uint64 {
	s.Helper()
	size := s.settle()
	for _, w := range s.witnesses {
		s.await(w.name+" has cosigned the whole log", func() bool { return w.held() >= size })
	}
	return size
}

// sendUntilKilled sends a new install's statement once, and kills the log as soon as condition holds.
func (s *site) sendUntilKilled(what string, condition func() bool) {
	s.Helper()
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	leaf := s.newSeries().next("first").leaf
	go func() { _, _ = s.client.Submit(ctx, leaf) }()
	s.await(what, condition)
	s.log.kill()
}

func TestRestoreTakesTheLargestTreeOfAnyWitness(t *testing.T) {
	s := newSite(t).startKeeping()
	w0, w1, w2 := s.witnesses[0], s.witnesses[1], s.witnesses[2]
	s.crowd(260)
	size := s.awaitWitnesses()
	w0.kill()
	w2.kill()
	s.sendUntilKilled("w1 alone has cosigned", func() bool { return w1.held() > size })
	s.destroyLog()
	w0.start().awaitReady()

	t.Log("a witness that is away may hold more")
	s.restore(2, "--without NAME", w1.url)
	s.run(2, "are a quorum", "log", "restore", "log", "--from", w1.url, "--policy", "policy", "--without", "w0", "--without", "w2")
	w2.start().awaitReady()

	t.Log("the largest tree is with a witness that does not serve its leaves")
	keeping := w1.args
	w1.args = slices.DeleteFunc(slices.Clone(keeping), func(arg string) bool { return arg == "--keep" })
	w1.restart()
	s.restore(1, "Going on would fork the log", w2.url)
	w1.args = keeping
	w1.restart()

	t.Log("the witness that is named is behind, and has a rotten bundle")
	s.flip(fmt.Sprintf("w2/kept/%x/tile/entries/000", sha256.Sum256([]byte(rigOrigin))))
	s.restore(0, fmt.Sprintf("size %d (0 published)", size+1), w2.url)
	s.carriesOn()

	t.Log("an idle log comes back with its checkpoint, even without one witness")
	size = s.awaitWitnesses()
	s.log.kill()
	w2.kill()
	s.destroyLog()
	s.run(0, fmt.Sprintf("size %d (%[1]d published)", size),
		"log", "restore", "log", "--from", w0.url, "--from", w1.url+"/", "--policy", "policy", "--without", "w2")
	s.run(0, "is whole", "log", "check", "log", "--policy", "policy")
}

// A plain witness that cosigned first would hold a tree whose leaves die with the log's disk.
func TestPlainWitnessNeverGetsAheadOfTheKeepers(t *testing.T) {
	s := newSite(t).startKeeping()
	w0, w1, w2 := s.witnesses[0], s.witnesses[1], s.witnesses[2]
	s.crowd(3)
	size := s.awaitWitnesses()
	w1.kill()
	w2.kill()
	s.sendUntilKilled("the log has given up on a new checkpoint", func() bool { return s.metric("log_quorum") == 0 })
	if w0.held() != size {
		t.Fatalf("the plain witness holds %d leaves, and the keepers %d", w0.held(), size)
	}
	s.destroyLog()
	w1.start().awaitReady()
	w2.start().awaitReady()
	s.restore(0, fmt.Sprintf("size %d ", size), w1.url)
	s.carriesOn()
	s.awaitWitnesses()
}
