package audit

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
)

// threeAnchors has records 1 to 2 wait a minute, 3 to 5 an hour, and 6 a second.
func threeAnchors() (l *scripted, o *owner, start time.Time) {
	l, o, start = newScripted("log.test"), newOwner("a"), time.Now().Add(-24*time.Hour).Truncate(time.Second)
	for i, lag := range []time.Duration{time.Minute, time.Hour, time.Second} {
		at := start.Add(time.Duration(i) * 2 * time.Hour)
		l.now = at.Add(lag)
		l.accept(o.recordAt(at, []int{2, 3, 1}[i], "event"))
	}
	l.now = time.Now()
	return l, o, start
}

func timesOf(r *Report, start time.Time) (times []string) {
	for _, g := range r.Ranges {
		times = append(times, fmt.Sprintf("%d-%d %v", g.First, g.Last, g.By.Sub(start)))
	}
	return times
}

func TestTimesAndLag(t *testing.T) {
	t.Parallel()
	l, o, start := threeAnchors()
	l.accept(o) // a heartbeat dates nothing
	opts, home := options(l), o.home(t)
	r := expectBoth(t, "ok", home, o.ids(), opts)
	if got := timesOf(r, start); !slices.Equal(got, []string{"1-2 1m0s", "3-5 3h0m0s", "6-6 4h0m1s"}) || *r.LongestLag != (Lag{3, 3600, true}) {
		t.Errorf("%q, %+v", got, r.LongestLag)
	}
	opts.MaxLag = time.Hour
	expectBoth(t, "ok", home, o.ids(), opts)
	opts.MaxLag = time.Hour - time.Second
	expect(t, "late 3-3", home, o.ids(), opts)
	expect(t, "late 3-3", packOf(t, home, o.ids(), opts), o.ids(), opts)
	expect(t, "untrusted 3-3", packOf(t, home, o.ids(), opts), o.ids(), offline(opts))
	expect(t, "ok", disclosureOf(t, home, 2, o.ids(), options(l)), o.ids(), offline(opts))
	expect(t, "untrusted 4-4", disclosureOf(t, home, 4, o.ids(), options(l)), o.ids(), offline(opts))

	// Never anchoring is no way round the limit, and a record that may yet be in time is not late.
	opts.MaxLag = 2 * time.Hour
	expectBoth(t, "ok", o.cut(6).record(1).home(t), o.ids(), opts)
	expectBoth(t, "late 8-8", o.cut(6).record(1).recordAt(start, 1, "old").home(t), o.ids(), opts)

	l.accept(o.line(fmt.Sprintf(`{"prevHash":"%x"}`, new(o.head())[:])))
	expectBoth(t, "untrusted 7-7", o.home(t), o.ids(), opts)
}

func TestLateNeedsProofThatNoReceiptIsEarlier(t *testing.T) {
	t.Parallel()
	l, o, _ := threeAnchors()
	opts, home := options(l), o.home(t)
	opts.MaxLag = 2*time.Hour + time.Minute
	pack := unzip(packOf(t, home, o.ids(), opts))
	expect(t, "ok", pack.zip(t), o.ids(), offline(opts))
	// A hole leaves open both whether a ts is postdated, and whether a record was late.
	expect(t, "untrusted 3-3, untrusted 1-1", pack.with(receiptsSuffix, l.receiptLines(1, 2)).zip(t), o.ids(), offline(opts))
	expect(t, "untrusted 6-6, untrusted 1-1", pack.with(receiptsSuffix, l.receiptLines()).zip(t), o.ids(), offline(opts))

	// The first statement is given under today's checkpoint, but the second's receipt clears its records.
	l.under[0], opts.MaxLag = uint64(len(l.leaves)), 5*time.Hour
	expect(t, "untrusted 1-1", pack.with(receiptsSuffix, l.receiptLines(0, 1, 2)).zip(t), o.ids(), offline(opts))
}

func TestACourierCannotMakeARecordLate(t *testing.T) {
	t.Parallel()
	l, o, _ := threeAnchors()
	opts := options(l)
	opts.MaxLag = 2 * time.Hour
	pack := unzip(packOf(t, o.home(t), o.ids(), opts))
	l.under[2] = uint64(len(l.leaves))
	swapped := pack.with(receiptsSuffix, l.receiptLines(0, 1, 2)).zip(t)
	delete(l.under, 2)
	expect(t, "untrusted 6-6", swapped, o.ids(), offline(opts))
	expect(t, "ok", swapped, o.ids(), opts)

	// The log's receipts do not excuse false ones in the pack.
	expect(t, "bad-proof", pack.with(receiptsSuffix, l.receiptLines(1, 0, 2)).zip(t), o.ids(), opts)

	for _, online := range []bool{false, true} {
		opts, exact := options(l), false
		opts.Offline, opts.Range = !online, func(r Range) error { exact = exact || r.Exact; return nil }
		if expect(t, "ok", swapped, o.ids(), opts); exact != online {
			t.Errorf("online is %v, and a range's Exact is %v", online, exact)
		}
	}
}

func TestMaxLagDoesNotPassWhatFollowsALineTooLongToRead(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a").record(1)
	l.accept(o)
	home := o.line(strings.Repeat("x", 64<<20+1)).home(t)
	opts := options(l)
	expect(t, "ok", home, o.ids(), opts)
	opts.MaxLag = time.Hour
	expect(t, "untrusted 2-2", home, o.ids(), opts)
}

func TestMaxLagNeedsOneTimeInEveryRecord(t *testing.T) {
	t.Parallel()
	now := formatTime(time.Now())
	for _, members := range []string{
		`"ts":"` + now + `","ts":"2020-01-01T00:00:00Z"`,
		`"ts":"` + now + `","t\u0073":"2020-01-01T00:00:00Z"`,
		`"ts":"` + now + `","TS":null`,
		`"ts":"` + now + `"}{"ts":"2020-01-01T00:00:00Z"`,
		`"ts":"` + now + "\",\"a\":\r{\"ts\":\"2020-01-01T00:00:00Z\"}\r",
		`"event":"undated"`,
		`"ts":"2020-01-01T00:00:00"`,
		`"ts":"2099-01-01T00:00:00Z"`,
	} {
		l, o := newScripted("log.test"), newOwner("a").record(1)
		l.accept(o)
		o.line(fmt.Sprintf(`{"prevHash":"%x",%s}`, new(o.head())[:], members))
		opts := options(l)
		opts.MaxLag = time.Hour
		expectBoth(t, "untrusted 2-2", o.home(t), o.ids(), opts)
		l.accept(o)
		expectBoth(t, "untrusted 2-2", o.home(t), o.ids(), opts)
		expect(t, "untrusted 2-2", disclosureOf(t, o.home(t), 2, o.ids(), options(l)), o.ids(), offline(opts))
		expectBoth(t, "ok", o.home(t), o.ids(), options(l))
	}
}

func TestALogCannotMakeARecordLate(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a")
	l.now = time.Now().Add(-time.Hour)
	l.accept(o.recordAt(l.now, 1, "event"))
	l.add((&anchor.Epoch{Checkpoint: l.checkpoint(1)}).Bytes())
	l.now = time.Now()
	l.under[0] = l.add([]byte("a later leaf")) + 1
	opts := options(l)
	opts.MaxLag = time.Minute
	mentions(t, expect(t, "untrusted 1-1", o.home(t), o.ids(), opts).Findings, "not the earliest")

	l.filter = mangle("/tile/entries/", func(b []byte) []byte { return b[:len(b)-1] })
	expect(t, "untrusted 1-1", o.home(t), o.ids(), opts)
	l.filter = mangle("/tile/entries/", func(b []byte) []byte { b[len(b)-1] ^= 1; return b })
	expect(t, "untrusted 1-1", o.home(t), o.ids(), opts)
}

func TestEvidenceOutlivesItsWitnesses(t *testing.T) {
	t.Parallel()
	l, o, start := threeAnchors()
	before := options(l)
	old := packOf(t, o.home(t), o.ids(), before)

	l.witness, l.now = "successor", start.Add(5*time.Hour)
	l.accept(o.recordAt(l.now, 1, "event"))
	l.now = time.Now()
	after, home := options(l), o.home(t)
	// Old receipts lose their times and nothing else: they still place a change, and make nobody late.
	if r := expectBoth(t, "ok", home, o.ids(), after); !slices.Equal(timesOf(r, start), []string{"1-7 5h0m0s"}) || r.LongestLag.Exact {
		t.Errorf("%q, %+v", timesOf(r, start), r.LongestLag)
	}
	expectBoth(t, "rewritten 3-5", o.rewrite(4, 7).home(t), o.ids(), after)
	expect(t, "ok", disclosureOf(t, home, 1, o.ids(), after), o.ids(), offline(after))
	after.MaxLag = 2 * time.Hour
	expectBoth(t, "untrusted 1-1", home, o.ids(), after)

	expect(t, "ok", old, o.ids(), offline(before))
	mentions(t, expect(t, "untrusted", old, o.ids(), offline(options(l))).Findings, "the policy of that time")
}

func TestRecordAndRangeCallbacks(t *testing.T) {
	t.Parallel()
	l, o, _ := threeAnchors()
	opts := options(l)
	var lines []string
	var lasts []uint64
	opts.Record = func(_ uint64, line []byte) error { lines = append(lines, string(line)); return nil }
	opts.Range = func(r Range) error { lasts = append(lasts, r.Last); return nil }
	expect(t, "ok", o.cut(6).record(1).home(t), o.ids(), opts)
	if !slices.Equal(lines, o.lines) || !slices.Equal(lasts, []uint64{2, 5, 6}) {
		t.Errorf("%d lines, and ranges that end at %v", len(lines), lasts)
	}
}

func TestLookup(t *testing.T) {
	t.Parallel()
	l, o, start := threeAnchors()
	for record, want := range map[uint64]string{0: "6 4h0m1s", 1: "2 1m0s", 3: "5 3h0m0s", 5: "5 3h0m0s"} {
		r, found, err := Lookup(t.Context(), o.id, record, options(l))
		check(err)
		if got := fmt.Sprint(found.Records, found.Time.Sub(start)); !r.OK || got != want {
			t.Errorf("record %d: %s, %s", record, gist(r), got)
		}
		must(must(anchor.ParseReceipt(found.Receipt)).Verify(options(l).Policy))
	}
	verdict := func(id anchor.ID, record uint64) string {
		r, _, err := Lookup(t.Context(), id, record, options(l))
		check(err)
		return gist(r)
	}
	mentions(t, verdict(o.id, 7), "unanchored 7-7")
	mentions(t, verdict(newOwner("b").id, 0), "never-anchored")
	l.filter = mangle("/v1/receipts/", func([]byte) []byte { return nil })
	mentions(t, verdict(o.id, 1), "untrusted")
}
