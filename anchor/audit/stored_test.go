package audit

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/evidence/disclosure"
)

// The files in testdata/v1 were written by the first release's Pack and Disclose. Never make them again.
func stored(name string) []byte { return must(os.ReadFile(filepath.Join("testdata", "v1", name))) }

func storedAudit() ([]anchor.ID, Options) {
	return []anchor.ID{must(anchor.ParseID(string(stored("install"))))}, offline(Options{Policy: must(policy.Parse(stored("policy"))), AsOf: time.Unix(1, 0)})
}

func TestStoredEvidenceStillAudits(t *testing.T) {
	ids, opts := storedAudit()
	pack := expect(t, "ok", "testdata/v1/pack.zip", ids, opts)
	if pack.Anchored != 3 || pack.Unanchored != 1 || len(pack.Ranges) != 2 || !pack.WholeHistory {
		t.Errorf("%+v", pack)
	}
	r := expect(t, "ok", "testdata/v1/disclosure", ids, opts)
	if mentions(t, r.Disclosed.Text, `"event":"event 2"`); r.Disclosed.Number != 2 || !r.Ranges[0].By.Equal(pack.Ranges[0].By) {
		t.Errorf("%+v", r)
	}
}

// testdata/gaps has a pack for a period, of a home that was pruned of two records and then had two erased. Never write it again.
func TestAStoredPackWithGapsStillAudits(t *testing.T) {
	read := func(name string) []byte { return must(os.ReadFile(filepath.Join("testdata", "gaps", name))) }
	ids := []anchor.ID{must(anchor.ParseID(string(read("install"))))}
	opts := offline(Options{Policy: must(policy.Parse(read("policy"))), AsOf: time.Unix(1, 0)})
	opts.Since = time.Date(2026, time.December, 27, 14, 11, 18, 0, time.UTC)
	r := must(Audit(t.Context(), "testdata/gaps/pack.zip", ids, opts))
	for i := range r.Gaps {
		r.Gaps[i].By = time.Time{}
	}
	want := []Gap{{First: 1, Last: 2, Excuse: ExcusePeriod}, {First: 4, Last: 4, Reason: Withheld}, {First: 6, Last: 6, Reason: Withheld}}
	if r.Matched != 7 || r.Omitted != 4 || len(r.Findings) != 2 || !slices.Equal(r.Gaps, want) {
		t.Errorf("%+v", r)
	}
}

// testdata/thinned has a pack with the first and the last of four receipts. Never write it again.
func TestAStoredThinnedPackStillAudits(t *testing.T) {
	read := func(name string) []byte { return must(os.ReadFile(filepath.Join("testdata", "thinned", name))) }
	ids := []anchor.ID{must(anchor.ParseID(string(read("install"))))}
	opts := offline(Options{Policy: must(policy.Parse(read("policy"))), AsOf: time.Unix(1, 0)})
	r := expect(t, "ok", "testdata/thinned/pack.zip", ids, opts)
	if r.Matched != 4 || len(r.Ranges) != 2 || r.Resolution.duration() != r.Ranges[1].By.Sub(r.Ranges[0].By) {
		t.Errorf("%+v", r)
	}
}

// Whatever parses has one encoding, and whatever passes is the stored record.
func FuzzDisclosure(f *testing.F) {
	ids, opts := storedAudit()
	f.Add(stored("disclosure"))
	f.Add([]byte(disclosure.Header + "\nrecord 1\ntree 1 " + anchor.Hash{}.String() + "\nlookup 1\n\n\nx\n"))
	want := must(disclosure.Parse(stored("disclosure")))
	f.Fuzz(func(t *testing.T, file []byte) {
		d, err := disclosure.Parse(file)
		if err != nil {
			return
		}
		if !bytes.Equal(bytes.TrimRight(d.Bytes(), " \t\r\n"), bytes.TrimRight(file, " \t\r\n")) {
			t.Fatalf("encodes as %q", d.Bytes())
		}
		if r := must(Audit(t.Context(), saveAs(t, "d", string(file)), ids, opts)); r.OK &&
			(!slices.Equal(d.Numbers, want.Numbers) || !bytes.Equal(d.Records[0], want.Records[0])) {
			t.Fatalf("%+v passes", r.Disclosed)
		}
	})
}

// passesOnlyAsStored fails if a pack is OK with other records or an earlier time than the stored one.
func passesOnlyAsStored(f *testing.F) func(t *testing.T, path string) {
	ids, opts := storedAudit()
	want, chain := expect(f, "ok", "testdata/v1/pack.zip", ids, opts), strings.Split(unzip("testdata/v1/pack.zip")["audit.jsonl"], "\n")
	return func(t *testing.T, path string) {
		opts, same := opts, uint64(0)
		opts.Record = func(n uint64, line []byte) error {
			if string(line) == chain[n-1] {
				same++
			}
			return nil
		}
		if r, err := Audit(t.Context(), path, ids, opts); err == nil && r.OK && (same != want.Anchored || r.Ranges[0].By.Before(want.Ranges[0].By)) {
			t.Fatalf("%+v passes", r)
		}
	}
}

func FuzzPackZip(f *testing.F) {
	try := passesOnlyAsStored(f)
	f.Add(stored("pack.zip"))
	f.Fuzz(func(t *testing.T, file []byte) { try(t, saveAs(t, "pack.zip", string(file))) })
}

// A zip's checksums would keep a fuzzer from the files inside.
func FuzzPackFiles(f *testing.F) {
	try, pack := passesOnlyAsStored(f), unzip("testdata/v1/pack.zip")
	for name, data := range pack {
		f.Add(name, data)
	}
	f.Fuzz(func(t *testing.T, name, data string) {
		if _, ok := pack[name]; ok {
			try(t, pack.with(name, func(string) string { return data }).folder(t))
		}
	})
}
