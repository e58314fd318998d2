package store

import (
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
)

func (p *party) packSince(t *testing.T, since time.Time) string {
	path := filepath.Join(t.TempDir(), "period.zip")
	_, written, err := audit.Pack(ctx, path, p.home, []anchor.ID{p.in.ID()}, audit.Options{Policy: p.in.Policy(), Since: since})
	if !written {
		t.Fatalf("no pack: %v", err)
	}
	return path
}

func TestGaps(t *testing.T) {
	t.Parallel()
	a, b := newParty(t), newParty(t)
	call("first", a, b)
	b.anchor()
	firstPack := b.pack(t)
	call("second", a, b)
	b.anchor()
	since := nextSecond(nextSecond(time.Now()))
	call("third", a, b)
	a.add(a.sign(a2a.Caller, "lone", b))
	a.anchor()
	b.anchor()
	awaitLaterSecond(t, a, b)
	period := b.packSince(t, since)
	take := func(s *Store, path string, opts ImportOptions) *Imported {
		return must(s.Import(ctx, path, b.in.ID(), opts))
	}
	withCaller := func() *Store {
		s := newStore(t, a, b)
		must(s.Import(ctx, a.home, a.in.ID(), ImportOptions{}))
		return s
	}
	check := func(s *Store) string {
		return describe(must(s.Check(ctx, CheckOptions{Rules: a2a.Rules{Due: time.Now()}})).Verdict)
	}

	t.Run("a period is taken only if the operator asks for it, and can be filled in", func(t *testing.T) {
		s := withCaller()
		refused := take(s, period, ImportOptions{})
		expect(t, "without since", fmt.Sprint(refused.Refused, refused.Reason, refused.Added), fmt.Sprint(true, audit.Partial, 0))

		expect(t, "added", take(s, period, ImportOptions{Since: since}).Added, 1)
		expect(t, "number", must(s.Show(ctx, "third", a2a.Rules{})).Callee.Line, 3)
		expect(t, "check", check(s), "first:unverified lone:unverified second:unverified")
		expect(t, "again", take(s, period, ImportOptions{}).Added, 0)

		// The first pack ends inside the gap, so only the log can say that it is the same chain.
		expect(t, "log away", take(s, firstPack, logsAway).Reason, a2a.Unverified)
		expect(t, "older pack", take(s, firstPack, ImportOptions{}).Added, 1)
		expect(t, "check", check(s), "lone:unverified second:unverified")
		expect(t, "whole", take(s, b.home, ImportOptions{}).Added, 1)
		expect(t, "check", check(s), "lone:caller-only")
	})

	t.Run("a store keeps and exports what later evidence leaves out", func(t *testing.T) {
		s := withCaller()
		take(s, b.home, ImportOptions{})
		later := take(s, b.packSince(t, since), ImportOptions{})
		expect(t, "later", fmt.Sprint(later.OK, later.Added, later.Chain.Gaps == nil), "true 0 true")
		take(s, b.packSince(t, since), ImportOptions{})
		expect(t, "check", check(s), "lone:caller-only")

		exported := must(s.Export(ctx, b.did, t.TempDir()))
		expect(t, "packs", len(exported), 2)
		mine := withCaller()
		for _, path := range slices.Backward(exported) {
			take(mine, path, ImportOptions{})
		}
		expect(t, "check of the export", check(mine), "lone:caller-only")
	})

	t.Run("an interrupted import resumes", func(t *testing.T) {
		s := withCaller()
		must(s.db.Exec(`CREATE TRIGGER full BEFORE INSERT ON records BEGIN SELECT raise(FAIL, 'disk full'); END`))
		if _, err := s.Import(ctx, period, b.in.ID(), ImportOptions{Since: since}); err == nil {
			t.Fatal("the import did not fail")
		}
		expect(t, "accuses meanwhile", strings.Contains(check(s), "-only"), false)
		must(s.db.Exec(`DROP TRIGGER full`))
		expect(t, "added", take(s, period, ImportOptions{Since: since}).Added, 1)
		expect(t, "check", check(s), "first:unverified lone:unverified second:unverified")
	})

	t.Run("a gap hides no second chain", func(t *testing.T) {
		s := withCaller()
		take(s, period, ImportOptions{Since: since})
		twin := b.elsewhere(t)
		twin.lines[0] = `"event":"other","detail":{}`
		twin.anchor()
		must(0, s.Configure(ctx, nil, otherLog.Policy))
		expect(t, "fork", take(s, twin.home, ImportOptions{}).Reason, reasonFork)
	})
}

func TestACommittedStoreWithGapsOpens(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(0, os.CopyFS(dir, os.DirFS("testdata/v4")))
	s := must(Open(dir))
	defer s.Close()
	checked := must(s.Check(ctx, CheckOptions{}))
	expect(t, "check", fmt.Sprint(checked.Counts), "map[matched:1 unverified:3]")
	expect(t, "gap", checked.Chains[1].Gaps.Runs[0].Last, 2)
}
