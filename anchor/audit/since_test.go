package audit

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

func withChain(pack files, chain string) files {
	return pack.with(oatr.ChainFile, func(string) string { return chain })
}

func TestAPackIsHeldAgainstWhatWasAnchoredSince(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a").record(3)
	l.accept(o)
	opts := options(l)
	pack := unzip(packOf(t, o.home(t), o.ids(), opts))
	l.accept(o.record(2))

	expect(t, "ok", pack.folder(t), o.ids(), opts)
	expect(t, "rewritten 4-5", withChain(pack, o.rewrite(4, 5).chain()).folder(t), o.ids(), opts)
	expect(t, "rewritten 4-5", withChain(pack, o.rewrite(4, 9).chain()).zip(t), o.ids(), opts)
	// No statement is about four records, but the proof from three to five holds the fourth's hash.
	expect(t, "rewritten 4-4", withChain(pack, o.rewrite(4, 4).chain()).zip(t), o.ids(), opts)
	// Neither a blank line nor a missing LF hides a record from the comparison.
	forged := o.rewrite(4, 5)
	expect(t, "rewritten 4-5", withChain(pack, o.cut(3).chain()+"\n"+strings.Join(forged.lines[3:], "\n")).zip(t), o.ids(), opts)

	opts.Strict = true
	if r := expect(t, "ok", withChain(pack, o.chain()).zip(t), o.ids(), opts); r.MatchedSince != 2 || *r.AnchoredSince != 2 {
		t.Errorf("%+v", r)
	}
	expect(t, "unanchored 6-6", withChain(pack, o.cut(5).record(1).chain()).zip(t), o.ids(), opts)

	l.filter = mangle("/statements", func([]byte) []byte { return []byte(`{"statements":[]}`) })
	expect(t, "untrusted", withChain(pack, o.rewrite(4, 4).chain()).zip(t), o.ids(), Options{Policy: opts.Policy, Client: opts.Client})
}

func TestEvidenceIsHeldAgainstASecondLog(t *testing.T) {
	t.Parallel()
	first, second := newScripted("first.test"), newScripted("second.test")
	o, opts := newOwner("a").record(4), options(first, second)
	first.accept(o)
	pack, disclosure := packOf(t, o.home(t), o.ids(), opts), disclosureOf(t, o.home(t), 1, o.ids(), opts)

	fork := o.rewrite(3, 4)
	second.accept(fork)
	if r := expect(t, "rewritten 1-4", pack, o.ids(), opts); r.Matched != 0 {
		t.Errorf("%d records are matched", r.Matched)
	}
	expect(t, "rewritten 1-4", disclosure, o.ids(), opts)
	second.accept(fork.record(3))
	expect(t, "rewritten 1-4", pack, o.ids(), opts)
}

func TestALongerChainInASecondLogIsNotTakenOnTrust(t *testing.T) {
	t.Parallel()
	first, second := newScripted("first.test"), newScripted("second.test")
	o, opts := newOwner("a").record(3), options(first, second)
	first.accept(o)
	pack, disclosure := packOf(t, o.home(t), o.ids(), opts), disclosureOf(t, o.home(t), 2, o.ids(), opts)
	second.accept(o.rewrite(1, 5))
	expect(t, "untrusted 1-3", pack, o.ids(), opts)
	expect(t, "untrusted 2-2", disclosure, o.ids(), opts)
}

func TestAPackIsHeldAgainstALaterClose(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a").record(3)
	l.accept(o)
	pack := unzip(packOf(t, o.home(t), o.ids(), options(l)))
	o.closing = true
	l.accept(o)
	expect(t, "ok", pack.zip(t), o.ids(), options(l))
	expect(t, "after-close 4-5", withChain(pack, o.record(2).chain()).zip(t), o.ids(), options(l))
}

func TestAPackIsNotAccusedOfWhatWasAnchoredSince(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a").record(4)
	opts := options(l)
	opts.Strict = true
	tooEarly := packOf(t, o.home(t), o.ids(), opts)
	l.accept(o)
	expect(t, "stale", tooEarly, o.ids(), opts)

	// No hash in the proof from four to eight stands for records 5 to 7 alone.
	pack := packOf(t, o.record(3).home(t), o.ids(), opts)
	l.accept(o.record(1))
	expect(t, "untrusted 5-7", pack, o.ids(), opts)
}

func TestAnUnfinishedLineOfAPlainLogMayGrow(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a").line("one")
	l.accept(o)
	pack := packOf(t, saveAs(t, "app.log", "one\ntw"), o.ids(), options(l))
	l.accept(o.line("two"))
	expect(t, "ok", pack, o.ids(), options(l))
}

// A true tail is never accused, and one that differs is never counted as matched.
func TestTailsOfEveryLength(t *testing.T) {
	t.Parallel()
	random, caught := rand.New(rand.NewPCG(3, 4)), 0
	for range 60 {
		l, o := newScripted("log.test"), newOwner("a").record(1+random.IntN(9))
		l.accept(o)
		packed, opts := len(o.lines), options(l)
		pack := unzip(packOf(t, o.home(t), o.ids(), opts))
		for range 1 + random.IntN(3) {
			l.accept(o.record(1 + random.IntN(9)))
		}
		length := packed + 1 + random.IntN(len(o.lines)-packed)
		honest := expect(t, "ok", withChain(pack, o.cut(length).chain()).zip(t), o.ids(), opts)

		changed := packed + 1 + random.IntN(length-packed)
		r := must(Audit(t.Context(), withChain(pack, o.rewrite(changed, length).chain()).zip(t), o.ids(), opts))
		provable := uint64(changed-packed) <= honest.MatchedSince
		if provable != (r.Reason == Rewritten) || r.Anchored+r.MatchedSince >= uint64(changed) {
			t.Errorf("%s: %+v", fmt.Sprint(packed, changed, length, len(o.lines)), r)
		}
		if provable {
			caught++
		}
	}
	if caught < 30 {
		t.Errorf("only %d of 60 changes were caught", caught)
	}
}
