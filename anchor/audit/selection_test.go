package audit

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/evidence/disclosure"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

func selectionOf(t testing.TB, path string, numbers []uint64, ids []anchor.ID, opts Options) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), "disclosure")
	r, written, err := DiscloseRecords(t.Context(), out, path, numbers, ids, opts)
	if !written {
		t.Fatalf("no disclosure of %v: %+v, %v", numbers, r, err)
	}
	return out
}

// subsetsOf returns every set of at least two of the first n records.
func subsetsOf(n int) (subsets [][]uint64) {
	for members := range 1 << n {
		var numbers []uint64
		for i := range n {
			if members>>i&1 == 1 {
				numbers = append(numbers, uint64(i+1))
			}
		}
		if len(numbers) > 1 {
			subsets = append(subsets, numbers)
		}
	}
	return subsets
}

// anchorOneByOne adds records with a statement each, a second apart, and returns their times.
func anchorOneByOne(l *scripted, o *owner, count int) (times []time.Time) {
	for range count {
		l.now = l.now.Add(time.Second)
		l.accept(o.record(1))
		times = append(times, l.now)
	}
	return times
}

func timeInReport(r *Report, number uint64) time.Time {
	return r.Ranges[slices.IndexFunc(r.Ranges, func(g Range) bool { return g.First <= number && number <= g.Last })].By
}

func TestEverySelectionVerifiesAndFailsWithAnyDamage(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a")
	l.now = time.Now().Add(-time.Minute).Truncate(time.Second)
	var times []time.Time
	for size := 1; size <= 6; size++ {
		times = append(times, anchorOneByOne(l, o, 1)...)
		home := o.home(t)
		for _, numbers := range subsetsOf(size) {
			path := selectionOf(t, home, numbers, o.ids(), options(l))
			r := expect(t, "ok", path, o.ids(), offline(options(l)))
			if len(r.Selection) != len(numbers) || r.Disclosed != nil || r.Matched != uint64(len(numbers)) {
				t.Fatalf("%v of %d: %+v", numbers, size, r)
			}
			for i, number := range numbers {
				if r.Selection[i] != (Disclosed{number, o.lines[number-1]}) || !timeInReport(r, number).Equal(times[number-1]) {
					t.Fatalf("record %d in %v of %d: %+v", number, numbers, size, r)
				}
			}
			if bytes.Count(must(os.ReadFile(path)), []byte("prevHash")) != len(numbers) {
				t.Fatalf("%v of %d reveals more", numbers, size)
			}
			mentions(t, r.Notes, "not proved complete")
			damageEachPart(readDisclosure(path), func(d *disclosure.Disclosure) {
				if checkInclusion(d) == nil {
					t.Fatalf("this passes:\n%s", d.Bytes())
				}
			})
		}
	}
}

// damageEachPart calls try with each record, and each hash that proves them, damaged in turn.
func damageEachPart(d *disclosure.Disclosure, try func(*disclosure.Disclosure)) {
	parts := append([][]byte{d.Root[:]}, d.Records...)
	for i := range d.Inclusion {
		parts = append(parts, d.Inclusion[i][:])
	}
	for _, part := range parts {
		part[0] ^= 1
		try(d)
		part[0] ^= 1
	}
}

func TestADamagedSelectionNeverPasses(t *testing.T) {
	t.Parallel()
	l, o, start := threeAnchors()
	opts := offline(options(l))
	path := selectionOf(t, o.home(t), []uint64{5, 2, 5}, o.ids(), options(l))
	isFalse := func(d *disclosure.Disclosure) {
		r := expect(t, "bad-proof 2-5", saveDisclosure(t, d), o.ids(), opts)
		if r.Selection != nil || len(r.Ranges) > 0 {
			t.Errorf("%+v", r)
		}
	}
	d := readDisclosure(path)
	damageEachPart(d, isFalse)
	if len(d.Receipts) != 2 {
		t.Fatalf("%d receipts", len(d.Receipts))
	}
	for _, receipt := range d.Receipts {
		for i := range receipt.Proof {
			receipt.Proof[i][0] ^= 1
			isFalse(d)
			receipt.Proof[i][0] ^= 1
		}
	}
	d.Size = 1<<53 - 1
	isFalse(d)

	expect(t, "ok", path, o.ids(), options(l))
	opts.Since = start
	expect(t, "untrusted", path, o.ids(), opts)
	expect(t, "untrusted", disclosureOf(t, o.home(t), 2, o.ids(), options(l)), o.ids(), opts)
}

func TestDisclosingFromAChainWithGaps(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a")
	l.now = time.Now().Add(-time.Minute).Truncate(time.Second)
	anchorOneByOne(l, o, 3)
	// The first statement that covers record 4 ends inside the gap of records 5 and 6.
	l.accept(o.record(2))
	times := anchorOneByOne(l, o, 4)

	var gaps gap.List
	for _, span := range []recordset.Span{{First: 1, Last: 3}, {First: 5, Last: 6}, {First: 9, Last: 9}} {
		builder := gap.NewBuilder(span.First)
		for _, line := range o.lines[span.First-1 : span.Last] {
			builder.AddRecord(anchor.RecordLeafHash(sha256.Sum256([]byte(line))))
		}
		gaps = append(gaps, builder.Gap())
	}
	chain := strings.Join([]string{o.lines[3], o.lines[6], o.lines[7], ""}, "\n")
	home := files{oatr.ChainFile: chain, gap.File: string(must(gaps.Format()))}.folder(t)
	want := map[uint64]time.Time{4: times[0], 7: times[1], 8: times[2]}
	for _, numbers := range [][]uint64{{4}, {7}, {8}, {4, 7}, {4, 8}, {7, 8}, {4, 7, 8}} {
		r := expect(t, "ok", selectionOf(t, home, numbers, o.ids(), options(l)), o.ids(), offline(options(l)))
		for _, number := range numbers {
			if !timeInReport(r, number).Equal(want[number]) {
				t.Errorf("record %d of %v: %+v", number, numbers, r.Ranges)
			}
		}
	}
	out := filepath.Join(t.TempDir(), "d")
	_, written, err := DiscloseRecords(t.Context(), out, home, []uint64{3, 4, 5, 6}, o.ids(), options(l))
	mentions(t, err, "a gap in place of records 3,5-6")
	if written {
		t.Error("it was written")
	}
}

func TestASelectionAtItsLimits(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a")
	for n := range 2 * disclosure.MaxRecords {
		o.line(fmt.Sprint(n + 1))
	}
	l.accept(o)
	chain := saveAs(t, "app.log", o.chain())
	var odd []uint64
	for i := range uint64(disclosure.MaxRecords) {
		odd = append(odd, 2*i+1)
	}
	r := expect(t, "ok", selectionOf(t, chain, odd, o.ids(), options(l)), o.ids(), offline(options(l)))
	if len(r.Selection) != len(odd) || r.Selection[len(odd)-1] != (Disclosed{199_999, "199999"}) {
		t.Errorf("%d records", len(r.Selection))
	}
	_, _, err := DiscloseRecords(t.Context(), filepath.Join(t.TempDir(), "d"), chain, append(odd, 2), o.ids(), options(l))
	mentions(t, err, "at most 100000 records")
}

func TestRecordsBeyondTheLastReceiptAreDatedByTheLookup(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a")
	const count = disclosure.MaxReceipts + 2
	l.now = time.Now().Add(-time.Hour).Truncate(time.Second)
	times := anchorOneByOne(l, o, count)
	l.now = time.Now().Truncate(time.Second)
	out := filepath.Join(t.TempDir(), "d")
	made, _, err := DiscloseRecords(t.Context(), out, o.home(t), recordset.Set{{First: 1, Last: count}}.Numbers(), o.ids(), options(l))
	check(err)
	mentions(t, made.Notes, disclosure.NoteCoarseTimes)
	r := expect(t, "ok", out, o.ids(), offline(options(l)))
	if !timeInReport(r, count-2).Equal(times[count-3]) || !timeInReport(r, count-1).Equal(l.now) {
		t.Errorf("%+v", r.Ranges[len(r.Ranges)-2:])
	}
}

func TestAStoredSelectionStillAudits(t *testing.T) {
	t.Parallel()
	id := must(anchor.ParseID("cb123ff6fe6a0acff17572824e68e23bf5223c7ad93be4e664de84d1d6f33ab5"))
	opts := Options{Policy: must(policy.Parse(must(os.ReadFile("testdata/selection/policy")))), AsOf: time.Unix(1, 0)}
	r := expect(t, "ok", "testdata/selection/disclosure", []anchor.ID{id}, offline(opts))
	if len(r.Selection) != 3 || r.Selection[2].Number != 5 || len(r.Ranges) != 3 {
		t.Errorf("%+v", r)
	}
}
