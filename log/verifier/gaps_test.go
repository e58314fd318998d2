package main

import (
	"archive/zip"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/log/devlog"
	"github.com/anchorlog/anchorlog/log/internal/browser"
)

// A span is the records of one gap, numbered from 1.
type span struct{ first, last int }

// rootOver returns the root of the perfect tree of some lines.
func rootOver(lines [][]byte) tlog.Hash {
	if len(lines) == 1 {
		leaf := sha256.Sum256(bytes.TrimSuffix(lines[0], []byte("\n")))
		return tlog.RecordHash(leaf[:])
	}
	half := len(lines) / 2
	return tlog.NodeHash(rootOver(lines[:half]), rootOver(lines[half:]))
}

// leaveOut takes records out of a pack's chain, and puts their hashes in its file of gaps.
func leaveOut(files map[string][]byte, spans []span, start time.Time) {
	lines := slices.Collect(bytes.Lines(files["audit.jsonl"]))
	gaps := []byte("anchorlog/gaps/v1\n")
	for _, gap := range spans {
		gaps = fmt.Appendf(gaps, "%d %d", gap.first, gap.last)
		for skipped := gap.first - 1; skipped < gap.last; {
			size := 1
			for skipped%(2*size) == 0 && skipped+2*size <= gap.last {
				size *= 2
			}
			gaps = fmt.Appendf(gaps, " %s", rootOver(lines[skipped:skipped+size]))
			skipped += size
		}
		gaps = append(gaps, '\n')
		clear(lines[gap.first-1 : gap.last])
	}
	manifest := object{"format": "anchorlog/pack/v2"}
	if !start.IsZero() {
		manifest["since"] = start
	}
	files["audit.jsonl"], files["chain-gaps.txt"], files["manifest.json"] = bytes.Join(lines, nil), gaps, must(json.Marshal(manifest))
}

// changePack writes a pack again, after a function has changed its files.
func changePack(pack []byte, change func(files map[string][]byte)) []byte {
	in := must(zip.NewReader(bytes.NewReader(pack), int64(len(pack))))
	files := map[string][]byte{}
	for _, f := range in.File {
		if !f.FileInfo().IsDir() {
			files[f.Name] = must(fs.ReadFile(in, f.Name))
		}
	}
	change(files)
	var buffer bytes.Buffer
	out := zip.NewWriter(&buffer)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		must(must(out.Create(name)).Write(files[name]))
	}
	must(0, out.Close())
	return buffer.Bytes()
}

// someSuiteTime returns a time in the ten minutes in which the suite's statements were made.
func someSuiteTime(rng *rand.Rand) time.Time {
	return must(time.Parse(time.RFC3339, suiteAsOf)).Add(time.Duration(rng.IntN(60)) * 10 * time.Second)
}

// withRandomGaps leaves records and early receipts out of a pack, and says which. Most of the gaps are at the chain's start.
func withRandomGaps(rng *rand.Rand, pack []byte) (changed []byte, what string) {
	changed = changePack(pack, func(files map[string][]byte) {
		if files["chain-gaps.txt"] != nil {
			what = "its own gaps"
			return
		}
		records := bytes.Count(files["audit.jsonl"], []byte("\n"))
		var spans []span
		for first := pick(rng, 1, 1, 1, 2, 3); first <= records; {
			last := min(records, first+pick(rng, 0, 1, 1, 2, 3))
			spans = append(spans, span{first, last})
			first = last + pick(rng, 1, 1, 2, records, records, records)
		}
		start, dropped := pick(rng, time.Time{}, someSuiteTime(rng), someSuiteTime(rng).Add(5*time.Minute)), pick(rng, 0, 0, 1, 2)
		leaveOut(files, spans, start)
		for name, data := range files {
			if strings.HasSuffix(name, ".receipts") {
				receipts := slices.Collect(bytes.Lines(data))
				files[name] = bytes.Join(receipts[min(dropped, len(receipts)):], nil)
			}
		}
		what = fmt.Sprintf("the gaps %v, the start %v and %d receipts dropped", spans, start, dropped)
	})
	return changed, what
}

// The two verifiers must agree on any gaps and any period, in packs that are whole and in packs that are damaged too.
// ANCHORLOG_MUTANTS sets how many to try.
func TestBothVerifiersAgreeOnGaps(t *testing.T) {
	browser.Each(t, testBothVerifiersAgreeOnGaps)
}

func testBothVerifiersAgreeOnGaps(t *testing.T, tab *browser.Tab) {
	openSuite(t, tab)
	cases := []string{
		"good", "closed", "heartbeats", "private", "plain-log", "two-keys", "two-logs", "unanchored", "rewritten", "late",
		"lag-at-limit", "unused-key", "silence-between", "silence-bounded-by-ts", "truncated", "history", "ended-log", "late-statement",
	}
	// Each browser gets other mutants.
	stream := uint64(crc32.ChecksumIEEE([]byte(tab.Browser)))
	path := filepath.Join(t.TempDir(), "pack.zip")
	seen := map[string]int{}
	for seed := range must(strconv.Atoi(cmp.Or(os.Getenv("ANCHORLOG_MUTANTS"), "200"))) {
		rng, name := rand.New(rand.NewPCG(uint64(seed), stream)), cases[seed%len(cases)]
		files, expect := readCase(filepath.Join(suite, "pack", name))
		pack, gaps := withRandomGaps(rng, files["pack.zip"])
		damaged := "nothing"
		if rng.IntN(2) == 0 {
			pack, damaged = damagePack(rng, pack)
		}
		files["pack.zip"] = pack
		must(0, os.WriteFile(path, pack, 0o644))
		q := convert[question](expect["given"])
		q.AsOf = must(time.Parse(time.RFC3339, suiteAsOf))
		q.Since = pick(rng, time.Time{}, someSuiteTime(rng), someSuiteTime(rng), someSuiteTime(rng))
		q.MaxLag = pick(rng, q.MaxLag, q.MaxLag, 60, 1800)
		q.MaxSilence = pick(rng, q.MaxSilence, q.MaxSilence, 100, 200, 400)
		q.Strict = rng.IntN(4) == 0

		want, why := auditInGo(t, path, files["policy"], q)
		js := runCase(tab, "pack", files, q)
		got := convert[essence](js)
		if got.Reason == "error" {
			got.Findings = nil
		}
		if !reflect.DeepEqual(got, want) || crashed(js) {
			t.Errorf("seed %d, %s with %s, %s damaged, asked %+v:\n\tGo: %+v\n\t\t%v\n\tJavaScript: %+v\n\t\t%v",
				seed, name, gaps, damaged, q, want, why, got, js["findings"])
		}
		for _, fault := range faultsOfWording(js) {
			t.Errorf("seed %d: %s", seed, fault)
		}
		seen[cmp.Or(want.Reason, "ok")]++
	}
	for _, reason := range []string{"ok", "withheld", "partial", "untrusted", "rewritten", "error"} {
		if seen[reason] == 0 {
			t.Errorf("no pack led to %s", reason)
		}
	}
	t.Log(seen)
}

// realPacks are of one chain in a real log, which was anchored in two halves.
type realPacks struct {
	id              anchor.ID
	policy          []byte
	since           time.Time // a time between the two halves
	period, riddled []byte    // the second half, and the whole chain without every other record
}

const recordsInAHalf = 20_000

func makeRealPacks(t *testing.T) realPacks {
	dev := must(devlog.Start(t.TempDir()))
	defer dev.Close()
	home, lines, path := t.TempDir(), filepath.Join(t.TempDir(), "app.log"), filepath.Join(t.TempDir(), "trail.zip")
	half := bytes.Repeat([]byte("something happened\n"), recordsInAHalf)
	must(0, os.WriteFile(lines, half, 0o644))
	in := must(install.Init(t.Context(), home, dev.Policy, install.InitOptions{File: lines}))
	must(in.Submit(t.Context(), client.Options{}))
	ids := []anchor.ID{in.ID()}
	firstHalf := must(audit.Audit(t.Context(), home, ids, audit.Options{Policy: dev.Policy})).Ranges[0]
	// Witnessed times are whole seconds, so the period starts with the next one.
	packs := realPacks{id: in.ID(), policy: dev.Policy.Source, since: firstHalf.By.UTC().Add(time.Second)}
	time.Sleep(time.Until(packs.since))
	must(0, os.WriteFile(lines, slices.Concat(half, half), 0o644))
	must(in.Submit(t.Context(), client.Options{}))

	pack := func(since time.Time) []byte {
		report, written, err := audit.Pack(t.Context(), path, home, ids, audit.Options{Policy: dev.Policy, Since: since})
		if !written {
			t.Fatalf("no pack: %v", err)
		}
		if !since.IsZero() && report.Omitted != recordsInAHalf {
			t.Fatalf("the pack since %v leaves out %d records, with the ranges %+v", since, report.Omitted, report.Ranges)
		}
		defer func() { _ = os.Remove(path) }()
		return must(os.ReadFile(path))
	}
	packs.period = pack(packs.since)
	var spans []span
	for record := 1; record < 2*recordsInAHalf; record += 2 {
		spans = append(spans, span{record, record})
	}
	packs.riddled = changePack(pack(time.Time{}), func(files map[string][]byte) { leaveOut(files, spans, time.Time{}) })
	return packs
}

func TestThePageShowsGaps(t *testing.T) {
	packs := makeRealPacks(t)
	since := packs.since.Format(time.RFC3339)
	browser.Each(t, func(t *testing.T, tab *browser.Tab) {
		a := openForm(t, tab, onDisk())
		a.drop(map[string][]byte{"period.zip": packs.period, "policy.txt": packs.policy})
		a.want("#chosen:not(:empty)", "period.zip")
		a.enter("#installs", packs.id.String())
		a.check("Not established (20,000 records not shown): partial")
		a.want(".gaps", "The pack was made for a later period than you asked about")
		a.Inspect("verifier-partial")

		a.enter("#since", "last quarter")
		a.check(`No verdict: "Since" takes a time`)
		a.enter("#since", since)
		a.check("OK (for the period since " + since + "; 20,000 records not shown): Complete for the period as of")
		a.want("#summary", "20,000 records as anchored, 20,000 not shown, 0 unanchored")
		a.want("#legend", "20,000 records: as anchored records 1 to 20,000: not shown, and excused")
		a.want(".gaps", "Excused. Anchored before the period")
		a.Inspect("verifier-period")

		a.drop(map[string][]byte{"riddled.zip": packs.riddled})
		a.want("#chosen:not(:empty)", "riddled.zip")
		a.check("20,000 records not shown): withheld: The evidence does not show record 3,")
		a.want(".gaps", "Not excused: 19,999 records in 19,999 gaps Excused: 1 record in 1 gap")
		a.want(".gaps p", "The table has 50 of 20,000 gaps")
		a.Inspect("verifier-riddled")
		a.Focus(".gaps button")
		a.Press(browser.KeyEnter)
		a.want(".gaps p", "The table has 550 of 20,000 gaps")
	})
}
