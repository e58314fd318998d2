package audit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

func TestCheatsAgainstARealLog(t *testing.T) {
	t.Parallel()
	l := realLog(t)
	opts := Options{Policy: l.Policy}
	o := newOwner("a").submit(t, l).record(3).submit(t, l).record(3).submit(t, l).submit(t, l).record(3).submit(t, l)

	r := expectBoth(t, "ok", o.home(t), o.ids(), opts)
	if r.Records != 9 || r.Matched != 9 || len(r.Ranges) != 3 || !r.WholeHistory || len(r.Anchors[0].Cosigners) < 3 || r.AsOf.IsZero() {
		t.Errorf("%+v", r)
	}
	if r := expectBoth(t, "ok", o.cut(9).record(2).home(t), o.ids(), opts); r.Unanchored != 2 || r.Matched != 9 {
		t.Errorf("%+v", r)
	}
	swapped := o.cut(3).line(o.lines[4]).line(o.lines[3])
	for _, line := range o.lines[5:] {
		swapped.line(line)
	}
	for want, home := range map[string]string{
		"truncated 7-9":                o.cut(6).home(t),
		"rewritten 4-6":                o.rewrite(5, 20).home(t),
		"rewritten 7-9":                o.rewrite(9, 9).home(t),
		"rewritten 1-3":                o.rewrite(1, 9).home(t),
		"truncated 1-9, rewritten 1-3": o.rewrite(2, 7).home(t),
		"erased 1-9":                   t.TempDir(),
		"rewritten 4-6, broken-link 4-4, broken-link 5-5, broken-link 6-6": swapped.home(t),
	} {
		expectBoth(t, want, home, o.ids(), opts)
	}
	expectBoth(t, "truncated 7-9", o.cut(8).home(t), o.ids(), opts)
	expectBoth(t, "erased 1-9", o.cut(0).home(t), o.ids(), opts)
	expectBoth(t, "never-anchored", o.home(t), newOwner("unknown").ids(), opts)
	opts.Strict = true
	expectBoth(t, "unanchored 10-11", o.cut(9).record(2).home(t), o.ids(), opts)

	idle := newOwner("idle").submit(t, l)
	expectBoth(t, "ok", idle.home(t), idle.ids(), opts)
	expectBoth(t, "never-anchored 1-2", idle.record(2).home(t), idle.ids(), opts)
}

func TestARewriteInASecondLog(t *testing.T) {
	t.Parallel()
	first, second := realLog(t), realLog(t)
	both := Options{Policy: joinPolicies(first, second)}
	o := newOwner("a").record(2).submit(t, first).record(2).submit(t, first)
	if r := expectBoth(t, "ok", o.home(t), o.ids(), both); len(r.Anchors) != 2 || r.Anchors[1].Latest != nil {
		t.Errorf("%+v", r.Anchors)
	}
	expect(t, "ok", disclosureOf(t, o.home(t), 3, o.ids(), both), o.ids(), offline(both))

	cheat := o.rewrite(3, 6).submit(t, second)
	home, only := cheat.home(t), Options{Policy: second.Policy}
	expectBoth(t, "rewritten 3-4", home, o.ids(), both)
	expectBoth(t, "truncated 1-6", o.home(t), o.ids(), both)
	// Evidence that leaves the first log out establishes nothing.
	expect(t, "untrusted", packOf(t, home, o.ids(), only), o.ids(), offline(both))
	expect(t, "untrusted", disclosureOf(t, home, 3, o.ids(), only), o.ids(), offline(both))
	if _, written, _ := Disclose(t.Context(), filepath.Join(t.TempDir(), "d"), home, 3, o.ids(), both); written {
		t.Error("a rewritten record was disclosed")
	}
	// Nor does an audit for which that log is away.
	check(first.Close())
	expect(t, "unreachable", home, o.ids(), both)
}

// Against a model: whatever is done to a chain, the verdict and its range follow from where the statements are.
func TestEveryChangeIsPlacedBetweenItsStatements(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		l, o := newScripted("log.test"), newOwner("a")
		seqs := []int{0}
		for i := range 1 + random.IntN(6) {
			l.accept(o.record(random.IntN(5) + 1 - min(i, 1)))
			seqs = append(seqs, len(o.lines))
		}
		n := len(o.lines)
		first := 1 + random.IntN(n+1)
		length := first - 1 + random.IntN(n+3-first)
		var want []string
		if length == 0 {
			want = append(want, fmt.Sprintf("erased 1-%d", n))
		} else if length < n {
			proved := 0
			for _, seq := range seqs {
				if seq < first {
					proved = seq
				}
			}
			want = append(want, fmt.Sprintf("truncated %d-%d", proved+1, n))
		}
		for i, seq := range seqs {
			if seq >= first && seq <= length {
				want = append(want, fmt.Sprintf("rewritten %d-%d", seqs[i-1]+1, seq))
				break
			}
		}
		if want == nil {
			want = []string{"ok"}
		}
		expectBoth(t, strings.Join(want, ", "), o.rewrite(first, length).home(t), o.ids(), options(l))
	}
}

func TestALongHistoryTakesAtMost50Requests(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a")
	const n = 6000
	for range n / 2 {
		l.accept(o.record(2))
	}
	for want, home := range map[string]string{
		"ok":                  o.home(t),
		"rewritten 4243-4244": o.rewrite(4244, n).home(t),
		"rewritten 513-514":   o.rewrite(513, n+1).home(t),
		"rewritten 5999-6000": o.rewrite(n, n).home(t),
		"truncated 5001-6000": o.cut(5000).home(t),
	} {
		l.requests = 0
		r := expect(t, want, home, o.ids(), options(l))
		if l.requests > 50 || r.WholeHistory || r.LongestLag != nil && r.LongestLag.Exact {
			t.Errorf("%s: %d requests, %+v", want, l.requests, r.LongestLag)
		}
	}
}

func TestALongPackIsCheckedWhole(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a")
	for range 2*client.MaxPage + 40 {
		l.accept(o.record(1))
	}
	pack := unzip(packOf(t, o.home(t), o.ids(), options(l)))
	r, next := expect(t, "ok", pack.zip(t), o.ids(), offline(options(l))), uint64(1)
	for _, g := range r.Ranges {
		if g.First != next || g.Index != g.Last-1 {
			t.Fatalf("after record %d comes %+v", next-1, g)
		}
		next = g.Last + 1
	}
	if len(r.Ranges) > maxRanges || next != r.Records+1 || !r.WholeHistory {
		t.Errorf("%d ranges up to %d", len(r.Ranges), next)
	}
	forged := pack.with(receiptsSuffix, func(s string) string { return strings.Replace(s, `\nindex 530\n`, `\nindex 531\n`, 1) })
	expect(t, "bad-proof", forged.zip(t), o.ids(), offline(options(l)))
	expect(t, "erased 1-552, bad-proof", forged.with(oatr.ChainFile, func(string) string { return "" }).zip(t), o.ids(), offline(options(l)))
}

func TestChainsAsPeopleHandThemOver(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a")
	l.accept(o.record(2))
	l.accept(o.record(2))
	chain := o.chain()
	for _, same := range []string{chain[:len(chain)-1], chain + "\n\n", chain + `{"v":1,"prevHa`} {
		if r := expectBoth(t, "ok", o.homeWith(t, same), o.ids(), options(l)); r.Records != 4 {
			t.Errorf("%d records in %q", r.Records, same)
		}
	}
	for cause, damaged := range map[string]string{
		"CRLF":            strings.ReplaceAll(chain, "\n", "\r\n"),
		"CR or":           strings.ReplaceAll(chain, "\n", "\r"),
		"byte-order mark": "\ufeff" + chain,
		"UTF-16":          must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(chain)),
		"pretty-printed":  strings.NewReplacer(`{"v`, "{\n  \"v", `,"`, ",\n  \"").Replace(chain),
		"empty line":      strings.Replace(chain, "\n", "\n\n", 1),
	} {
		home := o.homeWith(t, damaged)
		for _, path := range []string{home, packOf(t, home, o.ids(), options(l))} {
			mentions(t, expect(t, "rewritten 1-4", path, o.ids(), options(l)).Findings, cause)
		}
	}
	mentions(t, expect(t, "rewritten 1-4", saveAs(t, "copy.txt", strings.ReplaceAll(chain, "\n", "\r")), o.ids(), options(l)).Findings, "CR or")
	expectBoth(t, "truncated 3-4", o.homeWith(t, chain[:len(chain)-9]), o.ids(), options(l))

	// Harmless damage further on is no excuse for a rewrite.
	opts := options(l)
	opts.AcceptBreaks = []uint64{5}
	r := expectBoth(t, "rewritten 1-2", o.homeWith(t, o.rewrite(2, 4).chain()+"\n"+o.lines[0]+"\r\n"), o.ids(), opts)
	mentions(t, r.Findings, "the first change")
}

func TestBrokenLinks(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a").record(2)
	l.accept(o.line(o.lines[1]).record(1))
	opts := options(l)
	mentions(t, expectBoth(t, "broken-link 3-3", o.home(t), o.ids(), opts).Findings, "the bytes are as anchored")
	mentions(t, expectBoth(t, "truncated 1-4, broken-link 3-3", o.cut(3).home(t), o.ids(), opts).Findings, "no anchor that was checked")
	opts.AcceptBreaks = []uint64{3}
	expectBoth(t, "ok", o.home(t), o.ids(), opts)
	expectBoth(t, "broken-link 5-5", o.cut(4).line(o.lines[0]).home(t), o.ids(), opts)
	expectBoth(t, "rewritten 1-4", o.rewrite(3, 4).home(t), o.ids(), opts)
}

func TestSeveralKeysOfOneChain(t *testing.T) {
	t.Parallel()
	l, old, next := newScripted("log.test"), newOwner("old"), newOwner("new")
	l.accept(old.record(3))
	honest, cheat := old.cut(3).record(2), old.rewrite(2, 5)
	honest.key, honest.id = next.key, next.id
	l.accept(honest)
	ids := []anchor.ID{old.id, next.id}
	expectBoth(t, "ok", honest.home(t), ids, options(l))
	expect(t, "ok", disclosureOf(t, honest.home(t), 5, ids, options(l)), ids, offline(options(l)))

	third := newOwner("third")
	cheat.key, cheat.id = third.key, third.id
	l.accept(cheat)
	expectBoth(t, "rewritten 1-3", cheat.home(t), []anchor.ID{old.id, third.id}, options(l))
}

// A statement that is made while the audit runs must not make the chain look cut.
func TestTheLookupComesBeforeTheChain(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a").record(1)
	home := o.home(t)
	l.filter = func(w http.ResponseWriter, r *http.Request, log http.HandlerFunc) {
		check(os.WriteFile(filepath.Join(home, oatr.ChainFile), []byte(o.record(1).chain()), 0o600))
		l.accept(o)
		log(w, r)
	}
	expect(t, "ok", home, o.ids(), options(l))
}

func TestAPlainLog(t *testing.T) {
	t.Parallel()
	l := realLog(t)
	opts, dir := Options{Policy: l.Policy}, t.TempDir()
	const text = "PK\x03\x04 starts it\r\n\n\xff not UTF-8\nlast\n"
	file := saveAs(t, "app.txt", text+"half a li")
	in := must(install.Init(t.Context(), dir, l.Policy, install.InitOptions{File: file}))
	must(in.Submit(t.Context(), client.Options{}))
	ids := []anchor.ID{in.ID()}
	if r := expectBoth(t, "ok", dir, ids, opts); r.Anchored != 4 || r.Evidence.LinksChecked {
		t.Errorf("%+v", r)
	}
	for i, line := range strings.Split(text, "\n")[:4] {
		if r := expect(t, "ok", disclosureOf(t, dir, uint64(i+1), ids, opts), ids, offline(opts)); r.Disclosed.Text != line {
			t.Errorf("disclosed %q for %q", r.Disclosed.Text, line)
		}
	}
	// The owner cannot have a disclosure judged in the log's place.
	check(os.Rename(disclosureOf(t, dir, 1, ids, opts), file))
	expect(t, "rewritten 1-4", dir, ids, opts)

	check(os.WriteFile(file, []byte("a new file\n"), 0o600))
	mentions(t, expect(t, "truncated 1-4", dir, ids, opts).Findings, "rotated")
	check(os.Remove(file))
	refused(t, "rotated", dir, ids, opts)
}

func TestWrongPathsAccuseNobody(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a").record(1)
	l.accept(o)
	home, opts := o.home(t), options(l)
	refused(t, "check the path", filepath.Join(home, "mistyped"), o.ids(), opts)
	refused(t, "is a seal", filepath.Join(home, oatr.SealFile), o.ids(), opts)
	refused(t, "is a receipt", saveAs(t, "r", string(l.receipt(0, 0).Bytes())), o.ids(), opts)
	refused(t, "gzip", saveAs(t, "audit.jsonl.gz", "\x1f\x8b"), o.ids(), opts)
	refused(t, "carries no lookup", home, o.ids(), offline(opts))
	// A folder without a chain is what erasing leaves, so that stands, with a hint.
	mentions(t, expect(t, "erased 1-1", files{"agent/audit.jsonl": o.chain()}.folder(t), o.ids(), opts).Findings, "agent, audit that")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Audit(ctx, home, o.ids(), opts); !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupted audit gave %v", err)
	}
}
