package audit

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/recordset"
	"github.com/anchorlog/anchorlog/internal/roster"
	"github.com/anchorlog/anchorlog/internal/source"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

const day = 24 * time.Hour

// without returns the files of a home that lacks some records. Each part of spans, as in "1-4,5-6", is a gap of its own.
func (o *owner) without(t testing.TB, spans string) files {
	var gaps gap.List
	for part := range strings.SplitSeq(spans, ",") {
		span := must(recordset.Parse(part))[0]
		b := gap.NewBuilder(span.First)
		for _, line := range o.lines[span.First-1 : span.Last] {
			b.AddRecord(anchor.RecordLeafHash(sha256.Sum256([]byte(line))))
		}
		gaps = append(gaps, b.Gap())
	}
	chain := ""
	for i, line := range o.lines {
		if !gaps.Records().Contains(uint64(i + 1)) {
			chain += line + "\n"
		}
	}
	home := files{oatr.ChainFile: chain, gap.File: string(must(gaps.Format()))}
	home[oatr.SealFile] = string(must(os.ReadFile(filepath.Join(o.home(t), oatr.SealFile))))
	return home
}

// daily anchors perDay records on each of that many days, the last of them yesterday. at(n) is noon before the nth statement.
func daily(days, perDay int) (l *scripted, o *owner, at func(n int) time.Time) {
	l, o = newScripted("log.test"), newOwner("a")
	start := time.Now().Truncate(time.Second).Add(-time.Duration(days+1) * day)
	for n := 1; n <= days; n++ {
		l.now = start.Add(time.Duration(n) * day)
		l.accept(o.recordAt(l.now.Add(-time.Minute), perDay, "event"))
	}
	l.now = time.Now()
	return l, o, func(n int) time.Time { return start.Add(time.Duration(n)*day - day/2) }
}

func since(opts Options, t time.Time) Options {
	opts.Since = t
	return opts
}

func excuses(r *Report) string {
	var parts []string
	for _, g := range r.Gaps {
		parts = append(parts, strings.Join(strings.Fields(fmt.Sprintf("%d-%d %s %s", g.First, g.Last, g.Excuse, g.Reason)), " "))
	}
	return strings.Join(parts, ", ")
}

func TestEveryGapHoldsAndFailsWithAnyHashDamaged(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a")
	for size := 1; size <= 9; size++ {
		l.accept(o.record(1))
		opts := offline(options(l))
		whole := unzip(packOf(t, o.home(t), o.ids(), options(l)))
		whole = whole.with(manifestName, func(s string) string { return strings.Replace(s, "pack/v1", "pack/v2", 1) })
		for first := 1; first <= size; first++ {
			for last := first; last <= size; last++ {
				span := fmt.Sprintf("%d-%d", first, last)
				home := o.without(t, span)
				pack := withChain(whole, home[oatr.ChainFile])
				pack[gap.File] = home[gap.File]
				r := expect(t, "withheld "+span, pack.zip(t), o.ids(), opts)
				if r.Matched != uint64(size) || r.Omitted != uint64(last-first+1) {
					t.Fatalf("%s of %d: %+v", span, size, r)
				}
				gaps := must(gap.Parse([]byte(pack[gap.File])))
				for i := range gaps[0].Hashes {
					gaps[0].Hashes[i][31] ^= 1
					pack[gap.File] = string(must(gaps.Format()))
					gaps[0].Hashes[i][31] ^= 1
					r := must(Audit(t.Context(), pack.zip(t), o.ids(), since(opts, time.Now().Add(time.Hour))))
					if r.Reason != Rewritten {
						t.Fatalf("%s of %d with hash %d damaged: %s", span, size, i, gist(r))
					}
				}
			}
		}
	}
}

func TestAPeriodGoesByAnchors(t *testing.T) {
	t.Parallel()
	l, o, at := daily(3, 4)
	opts := options(l)
	for _, c := range []struct {
		gaps          string
		since         time.Time
		want, excuses string
	}{
		{"1-4", at(2), "ok", "1-4 period"},
		{"1-3", at(2), "ok", "1-3 period"},
		{"1-12", at(4), "ok", "1-12 period"},
		{"1-4", time.Time{}, "withheld 1-4", "1-4 withheld"},
		{"1-4", at(1), "withheld 1-4", "1-4 withheld"},
		{"1-4", at(2).Add(-day / 2), "withheld 1-4", "1-4 withheld"},
		{"1-4", at(2).Add(-day/2 + 999*time.Millisecond), "withheld 1-4", "1-4 withheld"},
		{"1-6", at(2), "withheld 1-6", "1-6 withheld"},
		{"1-4,5-6", at(2), "withheld 5-6", "1-4 period, 5-6 withheld"},
		{"3-4", at(3), "withheld 3-4", "3-4 withheld"},
		{"1-4,9-9,10-10", at(2), "withheld 9-10", "1-4 period, 9-10 withheld"},
	} {
		home := o.without(t, c.gaps).folder(t)
		// A whole pack and a pack for the same period have to agree with the home.
		reports := []*Report{
			expect(t, c.want, home, o.ids(), since(opts, c.since)),
			expect(t, c.want, packOf(t, home, o.ids(), opts), o.ids(), since(offline(opts), c.since)),
		}
		for _, r := range reports {
			if excuses(r) != c.excuses || r.Records != 12 {
				t.Errorf("%s: %s in %d records", c.gaps, excuses(r), r.Records)
			}
		}
	}

	pack := packOf(t, o.home(t), o.ids(), since(opts, at(3)))
	if chain := unzip(pack)[oatr.ChainFile]; chain != strings.Join(o.lines[8:], "\n")+"\n" {
		t.Errorf("the pack has %q", chain)
	}
	for _, opts := range []Options{opts, offline(opts)} {
		expect(t, "ok", pack, o.ids(), since(opts, at(3)))
		expect(t, "partial 1-8", pack, o.ids(), opts)
		r := expect(t, "partial 1-8", pack, o.ids(), since(opts, at(2)))
		met := r.Gaps[0].By.Add(time.Second)
		mentions(t, r.Findings, formatTime(met))
		expect(t, "ok", pack, o.ids(), since(opts, met))
	}
	// A pack that fails its own period is no shorter one.
	short := packOf(t, o.without(t, "1-8").folder(t), o.ids(), since(opts, at(2)))
	expect(t, "withheld 1-8", short, o.ids(), since(offline(opts), at(2)))
	// Without a gap, a pack needs nothing new.
	mentions(t, unzip(packOf(t, o.home(t), o.ids(), since(opts, at(1))))[manifestName], "pack/v1")
}

func TestGapsThatAreRefusedOrInDoubt(t *testing.T) {
	t.Parallel()
	l, o, at := daily(2, 4)
	opts := since(options(l), at(3))
	refused(t, "only anchored records", o.cut(8).record(3).without(t, "9-9").folder(t), o.ids(), opts)
	refused(t, "only anchored records", o.cut(8).record(3).without(t, "1-10").folder(t), o.ids(), opts)
	expect(t, "never-anchored", o.without(t, "1-4").folder(t), newOwner("other").ids(), opts)

	pack := unzip(packOf(t, o.without(t, "1-4").folder(t), o.ids(), options(l)))
	expect(t, "truncated 1-8, broken-link 1-1", pack.with(manifestName, func(s string) string { return strings.Replace(s, "/v2", "/v1", 1) }).
		with(receiptsSuffix, l.receiptLines()).zip(t), o.ids(), offline(opts))
	delete(pack, gap.File)
	refused(t, "has no "+gap.File, pack.zip(t), o.ids(), offline(opts))

	// Neither a log that withholds its receipts nor new witnesses make an owner a cheat.
	home := o.without(t, "1-4").folder(t)
	l.filter = func(w http.ResponseWriter, r *http.Request, log http.HandlerFunc) {
		if strings.HasSuffix(r.URL.Path, "/statements") {
			http.Error(w, "away", http.StatusBadGateway)
			return
		}
		log(w, r)
	}
	expect(t, "unreachable 1-4", home, o.ids(), opts)
	l.filter, l.witness = nil, "new"
	expectBoth(t, "untrusted 1-4", home, o.ids(), since(options(l), at(3)))
}

func TestAnEarlierKeyNeedsACut(t *testing.T) {
	t.Parallel()
	l, old := newScripted("log.test"), newOwner("old")
	l.now = time.Now().Add(-3 * day)
	l.accept(old.record(3))
	honest, cheat := old.cut(3).record(4), old.rewrite(2, 7)
	honest.key, honest.id = newOwner("new").key, newOwner("new").id
	cheat.key, cheat.id = newOwner("third").key, newOwner("third").id
	l.accept(honest)
	l.accept(cheat)
	l.now = time.Now()
	l.accept(honest.record(1))
	l.accept(cheat.record(1))
	opts := since(options(l), time.Now().Add(-day))

	ids := []anchor.ID{old.id, honest.id}
	expectBoth(t, "ok", honest.without(t, "1-3,4-7").folder(t), ids, opts)
	expectBoth(t, "untrusted 1-3", honest.without(t, "1-7").folder(t), ids, opts)
	if r := expectBoth(t, "ok", honest.without(t, "1-2").folder(t), ids, Options{Policy: opts.Policy, Client: opts.Client, Since: opts.Since}); r.Omitted != 2 {
		t.Errorf("%+v", r.Gaps)
	}
	ids = []anchor.ID{old.id, cheat.id}
	expect(t, "rewritten 1-3", packOf(t, cheat.home(t), ids, opts), ids, offline(opts))
	expectBoth(t, "untrusted 1-3", cheat.without(t, "1-7").folder(t), ids, opts)
}

func TestLagAndSilenceCountOnlyInThePeriod(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a")
	now := time.Now().Truncate(time.Second)
	anchorAt := func(ago, lag time.Duration) {
		l.now = now.Add(-ago)
		l.accept(o.recordAt(l.now.Add(-lag), 2, "event"))
	}
	anchorAt(100*time.Hour, 50*time.Hour)
	anchorAt(5*time.Hour, 0)
	anchorAt(3*time.Hour, 0)
	anchorAt(2*time.Hour, 0)
	anchorAt(time.Hour, 0)
	l.now = now
	opts := options(l)
	opts.MaxLag, opts.MaxSilence = time.Minute, 90*time.Minute
	home := o.home(t)
	expect(t, "late 1-1, silent", home, o.ids(), opts)
	expect(t, "silent", home, o.ids(), since(opts, now.Add(-6*time.Hour)))
	opts.Since = now.Add(-4 * time.Hour)
	expect(t, "ok", home, o.ids(), opts)
	packed := packOf(t, home, o.ids(), opts)
	expect(t, "ok", packed, o.ids(), opts)
	expect(t, "ok", packed, o.ids(), offline(opts))
	if lines := strings.Count(unzip(packed).ending(receiptsSuffix), "\n"); lines != 4 {
		t.Errorf("%d receipts", lines)
	}

	// A record that claims to be from before the period is in it all the same, and late.
	anchorAt(0, 10*time.Hour)
	packed = packOf(t, o.home(t), o.ids(), opts)
	mentions(t, unzip(packed)[oatr.ChainFile], "event 11")
	expect(t, "late 11-11", packed, o.ids(), opts)
}

func (f files) ending(suffix string) (content string) {
	f.with(suffix, func(s string) string { content = s; return s })
	return content
}

func TestReceiptsLeftOutHideNoSilence(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a").record(2)
	now := time.Now().Truncate(time.Second)
	l.now = now.Add(-9 * time.Hour)
	l.accept(o)
	l.now = now.Add(-time.Minute)
	heartbeat := l.accept(o)
	last := l.accept(o.record(1))
	l.now = now
	opts := options(l)
	pack := unzip(packOf(t, o.without(t, "1-2").folder(t), o.ids(), opts)).with(receiptsSuffix, l.receiptLines(heartbeat, last))
	erasure := &roster.Erasure{Records: must(recordset.Parse("1-2")), Place: roster.Place{Time: now.Add(-time.Second), Log: l.origin, EarliestIndex: 99}}
	opts = offline(opts)
	opts.Fleet = &roster.Terms{Erasures: []*roster.Erasure{erasure}, DeclaredBefore: now}
	expect(t, "ok", pack.zip(t), o.ids(), opts)
	opts.MaxSilence = time.Hour
	expect(t, "untrusted", pack.zip(t), o.ids(), opts)
}

func TestExceptions(t *testing.T) {
	t.Parallel()
	l, o, at := daily(10, 2)
	announced := at(9)
	named := func(records int) roster.NamedStatement {
		var tree anchor.Tree
		for _, line := range o.lines[:records] {
			tree.Append(anchor.RecordLeafHash(sha256.Sum256([]byte(line))))
		}
		return roster.NamedStatement{Records: uint64(records), Root: tree.Root()}
	}
	erased := func(records string, when time.Time, log string, index uint64, statement roster.NamedStatement) roster.Terms {
		place := roster.Place{Time: when, Log: log, Index: index, EarliestIndex: index}
		return roster.Terms{Erasures: []*roster.Erasure{{Place: place, Records: must(recordset.Parse(records)), Statement: statement}}}
	}
	retained := func(days int, when, replaced time.Time) roster.Terms {
		return roster.Terms{Retentions: []*roster.Retention{{Place: roster.Place{Time: when}, Age: time.Duration(days) * day, Replaced: replaced}}}
	}
	madeUp := roster.NamedStatement{Records: 1000}
	var never time.Time
	for name, c := range map[string]struct {
		gaps    string
		terms   roster.Terms
		since   time.Time
		excuses string
	}{
		"erased":                {"5-6", erased("5-6", at(5), "other", 0, named(8)), never, "5-6 erasure"},
		"more than declared":    {"5-7", erased("6", at(5), "other", 0, named(8)), never, "5-5 withheld, 6-6 erasure, 7-7 withheld"},
		"declared late":         {"5-6", erased("5-6", at(10), "other", 0, named(8)), never, "5-6 erasure declared"},
		"by the order in a log": {"5-6", erased("5-6", at(5), l.origin, 3, madeUp), never, "5-6 erasure"},
		"in advance":            {"5-6", erased("5-6", at(2), l.origin, 2, madeUp), never, "5-6 withheld"},
		"with a false root":     {"5-6", erased("5-6", at(2), "other", 9, roster.NamedStatement{Records: 8}), never, "5-6 withheld"},
		"with neither proof":    {"5-6", erased("5-6", at(2), "other", 9, madeUp), never, "5-6 untrusted"},
		"expired":               {"1-6", retained(5, at(1), never), never, "1-6 retention"},
		"expired since":         {"1-6,7-8", retained(5, at(1), never), never, "1-6 retention, 7-8 withheld"},
		"in the middle":         {"3-4", retained(5, at(1), never), never, "3-4 withheld"},
		"retained late":         {"1-6", retained(5, at(10), never), never, "1-6 retention declared"},
		"replaced":              {"1-2,3-6", retained(5, at(1), at(7)), never, "1-2 retention, 3-6 withheld"},
		"inside a period":       {"1-2,3-6", retained(5, at(1), never), at(2), "1-2 period, 3-6 withheld"},
	} {
		home := o.without(t, c.gaps).folder(t)
		pack := packOf(t, home, o.ids(), options(l))
		for path, opts := range map[string]Options{home: options(l), pack: offline(options(l))} {
			terms := c.terms
			terms.DeclaredBefore = announced
			opts.Fleet, opts.Since = &terms, c.since
			r := must(Audit(t.Context(), path, o.ids(), opts))
			excused := !slices.ContainsFunc(r.Gaps, func(g Gap) bool { return g.Reason != "" })
			if excuses(r) != c.excuses || r.OK != excused {
				t.Errorf("%s: %s: %s", name, excuses(r), gist(r))
			}
		}
	}
}

// installed gives a chain the state from which a pack takes its shortcut and its kept lookups.
func (o *owner) installed(dir string) statedir.Dir {
	state := statedir.Of(dir, "")
	check(os.MkdirAll(state.Path, 0o700))
	end := source.Bookmark{Offset: int64(len(o.chain()) - 1), Head: o.head()}
	check(state.WriteFrontier(statedir.Frontier{Records: uint64(len(o.lines)), Bookmark: end}))
	return state
}

func TestAPeriodCostsWhatItHolds(t *testing.T) {
	t.Parallel()
	l, o, at := daily(1000, 3)
	// That these records are never read shows in their being damaged.
	home := o.homeWith(t, strings.Replace(o.chain(), "event 20", "EVENT 20", 1))
	o.installed(home)
	for _, first := range []int{999, 1001, 343} {
		opts := since(options(l), at(first))
		l.requests = 0
		packed := packOf(t, home, o.ids(), opts)
		receipts := strings.Count(unzip(packed).ending(receiptsSuffix), "\n")
		if l.requests > 80 || receipts != 1002-first {
			t.Errorf("from day %d: %d requests and %d receipts", first, l.requests, receipts)
		}
		if r := expect(t, "ok", packed, o.ids(), offline(opts)); r.Omitted != uint64(first-1)*3 || !r.WholeHistory {
			t.Errorf("from day %d: %+v", first, r)
		}
	}

	// A wrong position costs a whole reading, and no more.
	home = o.home(t)
	state := o.installed(home)
	frontier := state.ReadFrontier()
	frontier.Records--
	check(state.WriteFrontier(frontier))
	opts := since(options(l), at(999))
	expect(t, "ok", packOf(t, home, o.ids(), opts), o.ids(), offline(opts))
}

func TestAPeriodEndsAtAKeptLookup(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a")
	start := time.Now().Truncate(time.Second).Add(-10 * day)
	var kept []*anchor.Lookup
	for n := range 5 {
		l.now = start.Add(time.Duration(n) * day)
		l.accept(o.line(fmt.Sprint("day ", n)).line(""))
		kept = append(kept, l.lookup(o.id))
	}
	l.now = time.Now()
	l.accept(o.line("today"))
	home := files{oatr.ChainFile: o.chain()}.folder(t)
	state := o.installed(home)
	for n, lookup := range kept {
		check(state.KeepLookup(lookup, l.origin, start.Add(time.Duration(n)*day)))
	}

	for _, c := range []struct {
		since, until time.Duration
		chain        string
	}{
		{0, day, "day 0\n\nday 1\n\n"},
		{day, 2*day - time.Hour, "day 1\n\nday 2\n\n"},
		{4 * day, 5 * day, "day 4\n\ntoday\n"},
	} {
		opts := since(options(l), start.Add(c.since))
		opts.Until = start.Add(c.until)
		packed := packOf(t, home, o.ids(), opts)
		if chain := unzip(packed)[oatr.ChainFile]; chain != c.chain {
			t.Errorf("the pack has %q, and not %q", chain, c.chain)
		}
		opts.AsOf, opts.Until = opts.Until, time.Time{}
		expect(t, "ok", packed, o.ids(), opts)
		expect(t, "ok", packed, o.ids(), offline(opts))
	}
	opts := options(l)
	opts.Until = start.Add(day)
	expect(t, "stale", packOf(t, home, o.ids(), opts), o.ids(), offline(options(l)))
}

func TestAPackWithGapsIsHeldAgainstWhatWasAnchoredSince(t *testing.T) {
	t.Parallel()
	l, o, at := daily(2, 3)
	opts := since(options(l), at(2))
	pack := unzip(packOf(t, o.home(t), o.ids(), opts))
	l.accept(o.record(5))
	shown := func(o *owner) string { return strings.Join(o.lines[3:], "\n") + "\n" }
	if r := expect(t, "ok", withChain(pack, shown(o.cut(8))).zip(t), o.ids(), opts); r.MatchedSince != 2 {
		t.Errorf("%+v", r)
	}
	expect(t, "rewritten 7-8", withChain(pack, shown(o.rewrite(8, 8))).zip(t), o.ids(), opts)
}

// The hash at the right edge of a consistency proof is of several subtrees, and must not be taken for one's.
func TestNoHonestPackDiffersFromALaterProof(t *testing.T) {
	t.Parallel()
	for anchored := 1; anchored <= 5; anchored++ {
		l, o := newScripted("log.test"), newOwner("a").record(anchored)
		l.accept(o)
		pack := unzip(packOf(t, o.home(t), o.ids(), options(l)))
		l.accept(o.record(15 - anchored))
		for packed := anchored; packed <= 15; packed++ {
			expect(t, "ok", withChain(pack, o.cut(packed).chain()).zip(t), o.ids(), options(l))
		}
	}
}
