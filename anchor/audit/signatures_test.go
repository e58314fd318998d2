package audit

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/sigmemo"
)

// signaturesIn counts the distinct signature lines in packs, wherever they are wrapped.
func signaturesIn(packs ...files) uint64 {
	distinct := map[string]bool{}
	var search func(text string)
	search = func(text string) {
		for line := range strings.Lines(text) {
			word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
			var receipt string
			switch {
			case json.Unmarshal([]byte(line), &receipt) == nil:
				search(receipt)
			case word == "extra" || word == "statement":
				search(string(must(base64.StdEncoding.DecodeString(rest))))
			case word == "—" && !strings.HasPrefix(rest, "anchorlog/pin/"):
				distinct[rest] = true
			}
		}
	}
	for _, pack := range packs {
		for _, text := range pack {
			search(text)
		}
	}
	return uint64(len(distinct))
}

// checksIn counts for the whole process, so its test must not run in parallel with others.
func checksIn(work func()) uint64 {
	before := sigmemo.Checks.Load()
	work()
	return sigmemo.Checks.Load() - before
}

func TestNoSignatureIsCheckedTwice(t *testing.T) {
	l, o, other := newScripted("log.example"), newOwner("counted"), newOwner("neighbour")
	// Over more than a page, ten receipts share each checkpoint, and the two installs have the same ones.
	for range 15 {
		for range 10 {
			l.accept(o.record(1))
			l.accept(other.record(1))
		}
		for i := l.tree.size - 20; i < l.tree.size; i++ {
			l.under[uint64(i)] = uint64(l.tree.size)
		}
	}
	for range client.MaxPage - 140 {
		l.accept(o.record(1))
	}
	opts := options(l)
	demands := func(opts Options) Options {
		opts.MaxLag, opts.MaxSilence = time.Hour, time.Hour
		return opts
	}
	home := o.home(t)
	var path string
	packing := checksIn(func() { path = packOf(t, home, o.ids(), opts) })
	otherPath := packOf(t, other.home(t), other.ids(), opts)
	inPack := signaturesIn(unzip(path))
	compare := func(what string, checks, want uint64) {
		t.Helper()
		if checks != want {
			t.Errorf("%s: %d checks of %d signatures", what, checks, want)
		}
	}
	compare("packing", packing, inPack)
	compare("offline", checksIn(func() { expect(t, "ok", path, o.ids(), offline(opts)) }), inPack)
	// The log is read for lag and again for silence. Only its new lookup's two checkpoints are not in the pack.
	compare("online", checksIn(func() { expect(t, "ok", path, o.ids(), demands(opts)) }), inPack+4)

	shared := offline(opts)
	shared.Policy = opts.Policy.Remembering()
	both := checksIn(func() {
		expect(t, "ok", path, o.ids(), shared)
		expect(t, "ok", otherPath, other.ids(), shared)
	})
	compare("two packs", both, signaturesIn(unzip(path), unzip(otherPath)))

	// What the first pack proved does not vouch for a good cosignature on another checkpoint.
	forged := unzip(path).with(receiptsSuffix, func(text string) string {
		receipt := l.receipt(0, 0)
		witnessLine := func(checkpoint []byte) int { return bytes.LastIndex(checkpoint, []byte("— ")) }
		later := l.checkpoint(40)
		receipt.Checkpoint = append(receipt.Checkpoint[:witnessLine(receipt.Checkpoint)], later[witnessLine(later):]...)
		_, rest, _ := strings.Cut(text, "\n")
		return string(must(json.Marshal(string(receipt.Bytes())))) + "\n" + rest
	})
	expect(t, "bad-proof", forged.zip(t), o.ids(), shared)
}

func TestHistoryChecksNoSignatureTwice(t *testing.T) {
	l, o := newScripted("log.example"), newOwner("old")
	for range 5 {
		l.accept(o.record(1))
	}
	earlier := options(l).Policy.Source
	pin := fmt.Sprintf("pin %s %d %s\n", l.origin, l.tree.size, must(tlog.TreeHash(l.tree.size, &l.tree)))
	l.witness = "new"
	l.accept(o.record(1))
	opts := options(l)
	history := fmt.Sprintf("anchorlog/history/v1\n%searlier %s\n%s%s", opts.Policy.Source, formatTime(l.now), earlier, pin)
	opts.Policy = must(policy.Parse([]byte(history)))

	path := packOf(t, o.home(t), o.ids(), opts)
	var r *Report
	checks := checksIn(func() { r = expect(t, "ok", path, o.ids(), offline(opts)) })
	if want := signaturesIn(unzip(path)); checks != want || r.Ranges[0].Policy != 1 {
		t.Errorf("%d checks of %d signatures, with the ranges %+v", checks, want, r.Ranges)
	}
}
