package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

func TestTailsAddUpToTheWholeChain(t *testing.T) {
	t.Parallel()
	a, b := newParty(t), newParty(t)
	s, whole := newStore(t, a, b), newStore(t, a, b)
	_, as := serve(t, s)
	id := a.in.ID()
	for round, calls := range []int{5, 2, 0, 3} {
		for i := range calls {
			call(fmt.Sprint(round, "-", i), a, b)
		}
		a.anchor()
		awaitEpoch(a)
		a.lines = append(a.lines, `"event":"waiting","detail":{}`)
		a.write()
		a.lines = a.lines[:len(a.lines)-1]
		pushed := must(as("party", a.did).Import(ctx, a.home, id, ImportOptions{Policy: testLog.Policy}))
		expect(t, "the push", fmt.Sprint(pushed.OK, pushed.Added, pushed.Unanchored, len(s.tailPaths(id))), fmt.Sprint(true, calls, 1, round))
		must(whole.Import(ctx, a.home, id, ImportOptions{Whole: true}))
		nextSecond(time.Now().Add(time.Second))
	}
	expect(t, "the last tail leaves out the first round", readPackGaps(s.tailPaths(id)[2]).Prefix() >= 5, true)
	for _, callID := range []string{"0-0", "1-1", "3-0"} {
		got, want := must(s.Show(ctx, callID, a2a.Rules{})).Caller, must(whole.Show(ctx, callID, a2a.Rules{})).Caller
		expect(t, callID, fmt.Sprint(got.Line, got.AnchoredBy, got.Earliest), fmt.Sprint(want.Line, want.AnchoredBy, true))
	}

	describeExport := func(s *Store) string {
		path := must(s.Export(ctx, a.did, t.TempDir()))[0]
		r := must(audit.Audit(ctx, path, []anchor.ID{id}, audit.Options{Policy: testLog.Policy, Offline: true, AsOf: anyAge}))
		return fmt.Sprint(r.OK, r.WholeHistory, r.Matched, r.Unanchored, r.Omitted, len(r.Ranges), r.Evidence.FileSHA256)
	}
	exported := describeExport(s)
	expect(t, "the export", exported, describeExport(whole))
	expect(t, "it proves all", strings.HasPrefix(exported, "true true 10 1 0 "), true)
	expect(t, "tails after it", len(s.tailPaths(id)), 0)

	// A record that the store already has is edited in the home.
	a.lines[0] = strings.Replace(a.lines[0], `"pay"`, `"steal"`, 1)
	a.write()
	expect(t, "a rewrite", must(s.Import(ctx, a.home, id, ImportOptions{})).Reason, reasonFork)
}

// A party's own program can send any tail.
func TestATailHasToContinueTheStoresChain(t *testing.T) {
	t.Parallel()
	a, b := newParty(t), newParty(t)
	s := newStore(t, a, b)
	id := a.in.ID()
	tailOf := func(p *party, since time.Time) string {
		path := filepath.Join(t.TempDir(), "tail.zip")
		_, _, err := audit.Pack(ctx, path, p.home, []anchor.ID{id}, audit.Options{Policy: testLog.Policy, Since: since})
		return must(path, err)
	}
	refuses := func(what, tail string) {
		if _, err := s.putTail(ctx, id, tail, ImportOptions{}); !errors.Is(err, errNeedsWhole) || len(s.tailPaths(id)) > 0 {
			t.Errorf("%s: %v", what, err)
		}
	}
	call("one", a, b)
	a.anchor()
	older := tailOf(a, time.Time{})
	refuses("to an empty store", tailOf(a, time.Time{}))
	call("two", a, b)
	gather(s, a)
	refuses("an older one", older)
	call("skipped", a, b)
	a.anchor()
	refuses("one that leaves a record out", tailOf(a, muchLater))

	// Another log has anchored another chain of the same install.
	twin := a.elsewhere(t)
	slices.Reverse(twin.lines)
	twin.anchor()
	must(0, s.Configure(ctx, nil, otherLog.Policy))
	expect(t, "a fork", must(s.Import(ctx, twin.home, id, ImportOptions{})).Reason, reasonFork)
}

func TestADamagedPackIsReplacedAndABrokenLinkIsSeen(t *testing.T) {
	t.Parallel()
	a, b := newParty(t), newParty(t)
	s := newStore(t, a, b)
	id := a.in.ID()
	for _, callID := range []string{"one", "two"} {
		call(callID, a, b)
		gather(s, a)
	}
	must(0, os.WriteFile(s.tailPaths(id)[0], []byte("damaged"), 0o600))
	if _, err := s.Export(ctx, a.did, t.TempDir()); err == nil {
		t.Error("half a chain was exported")
	}
	gather(s, a)
	must(s.Export(ctx, a.did, t.TempDir()))

	// The audit of a tail could not see the link from its first record.
	end := must(s.endOf(ctx, id))
	nextSecond(end.AsOf.Add(time.Second))
	chain := filepath.Join(a.home, oatr.ChainFile)
	line := fmt.Appendf(nil, `{"v":1,"prevHash":"%s","ts":"2026-03-02T12:00:00Z","event":"x","detail":{}}`, hashOf("other"))
	must(0, os.WriteFile(chain, slices.Concat(must(os.ReadFile(chain)), line, []byte("\n")), 0o600))
	expect(t, "a broken link", must(s.Import(ctx, a.home, id, ImportOptions{})).Reason, a2a.Reason(audit.BrokenLink))
}
