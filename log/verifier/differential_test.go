package main

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/json"
	"hash/crc32"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log/internal/browser"
)

// damage changes a file in one of the ways that a cheat or an editor might.
func damage(rng *rand.Rand, file []byte) []byte {
	lines := slices.Collect(bytes.Lines(file))
	if len(lines) == 0 {
		return file
	}
	at, i, j := rng.IntN(len(file)), rng.IntN(len(lines)), rng.IntN(len(lines))
	odd := []string{"\n", "\r", "\r\n", " ", "\t", "0", "=", "\"", "\\", "{", "}", ",", "\x00", "\xff", "\ufeff", "—"}
	switch rng.IntN(8) {
	case 0:
		return slices.Concat(file[:at], []byte{file[at] ^ 1<<rng.IntN(8)}, file[at+1:])
	case 1:
		return slices.Concat(file[:at], []byte(odd[rng.IntN(len(odd))]), file[at:])
	case 2:
		return file[:at]
	case 3:
		lines = slices.Insert(lines, i, []byte(odd[rng.IntN(len(odd))]))
	case 4:
		lines[i] = slices.Concat(lines[i][:len(lines[i])-1], []byte(odd[rng.IntN(len(odd))]+"\n"))
	case 5:
		lines = slices.Delete(lines, i, i+1)
	case 6:
		lines = slices.Insert(lines, i, lines[j])
	case 7:
		lines[i], lines[j] = lines[j], lines[i]
	}
	return bytes.Join(lines, nil)
}

// tails are what a cheat or a crash might add to a chain. Several in a row make the odd cases.
var tails = []string{
	`{"ts":"2026-08-02T09:09:00Z"}`, `{"ts":"2026-08-02T08:00:00Z","a":{"b":"}"}}`, `{"ts":"2099-01-01T00:00:00Z"}`,
	`{"ts":"2026-08-02T09:09:00Z","T\u017f":1}`, `{"a":{"b":[1.5e+3,true,null]},"c":"\u00e9\"","d":-0.1E-2,"e":false}`,
	`{ "a":NaN}`, `{"a":{},`, "[", "]", "{", "}", `"`, "\\", "\n", "\n", "\r", " ", "\t", "\x00\x00",
}

// addTail appends some tails to a chain, and may cut the last one short.
func addTail(rng *rand.Rand, chain []byte) []byte {
	for range rng.IntN(4) {
		chain = append(chain, pick(rng, tails...)...)
	}
	last := pick(rng, tails[:6]...)
	return append(chain, pick(rng, last, last+"\n", last[:rng.IntN(len(last))])...)
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// rezip writes a pack again, with one file changed.
func rezip(rng *rand.Rand, in *zip.Reader, name string, change func(*rand.Rand, []byte) []byte) []byte {
	var buffer bytes.Buffer
	out := zip.NewWriter(&buffer)
	for _, f := range in.File {
		data := must(fs.ReadFile(in, f.Name))
		if f.Name == name {
			data = change(rng, data)
		}
		header := &zip.FileHeader{Name: f.Name, Method: pick(rng, zip.Store, zip.Deflate)}
		must(must(out.CreateHeader(header)).Write(data))
	}
	if err := out.Close(); err != nil {
		panic(err)
	}
	return buffer.Bytes()
}

// damageHeader flips a bit in one of a zip's headers or descriptors, or in its end record.
func damageHeader(rng *rand.Rand, pack []byte) []byte {
	const longestHeader = 46
	starts := regexp.MustCompile("PK(\x01\x02|\x03\x04|\x05\x06|\x07\x08)").FindAllIndex(pack, -1)
	at := min(pick(rng, starts...)[0]+rng.IntN(longestHeader), len(pack)-1)
	pack[at] ^= 1 << rng.IntN(8)
	return pack
}

// damagePack damages a pack in one way, and says where.
func damagePack(rng *rand.Rand, pack []byte) (damaged []byte, where string) {
	in := must(zip.NewReader(bytes.NewReader(pack), int64(len(pack))))
	switch rng.IntN(4) {
	case 0:
		return damageHeader(rng, pick(rng, pack, rezip(rng, in, "", nil))), "a header"
	case 1:
		chain := slices.IndexFunc(in.File, func(f *zip.File) bool { return strings.HasSuffix(f.Name, "audit.jsonl") })
		return rezip(rng, in, in.File[chain].Name, addTail), "the tail"
	}
	name := pick(rng, in.File...).Name
	return rezip(rng, in, name, damage), name
}

// A question is what both verifiers are asked, under the names of the suite's "given".
type question struct {
	Installs   []anchor.ID `json:"installs"`
	Since      time.Time   `json:"since,omitzero"`
	AsOf       time.Time   `json:"asOf"`
	MaxLag     int         `json:"maxLag"`
	MaxSilence int         `json:"maxSilence"`
	Strict     bool        `json:"strict"`
}

// An essence is the part of a report that the specification fixes.
type essence struct {
	Reason   string
	Findings []struct {
		Reason      string
		First, Last uint64
	}
	Records, Anchored, Unanchored, Matched uint64
	AsOf, LastStatement                    string
	Closed                                 bool
	Evidence                               struct{ SHA256, File, FileSHA256 string }
	Since                                  string
	Omitted                                uint64
	Gaps                                   []struct {
		First, Last        uint64
		By, Excuse, Reason string
	}
	LongestLag struct{ Record uint64 }
	Resolution *audit.Resolution
}

func convert[T any](from any) (to T) {
	if err := json.Unmarshal(must(json.Marshal(from)), &to); err != nil {
		panic(err)
	}
	return to
}

// auditInGo returns what the command's verifier makes of evidence, and why.
func auditInGo(t *testing.T, path string, policyFile []byte, q question) (essence, any) {
	report, err := audit.Audit(t.Context(), path, q.Installs, audit.Options{
		Policy: must(policy.Parse(policyFile)), Offline: true, Since: q.Since, AsOf: q.AsOf, Strict: q.Strict,
		MaxLag: time.Duration(q.MaxLag) * time.Second, MaxSilence: time.Duration(q.MaxSilence) * time.Second,
	})
	if err != nil {
		return essence{Reason: "error"}, err
	}
	return convert[essence](report), report.Findings
}

// The suite has the faults that somebody thought of. On others too, the two verifiers must agree.
// ANCHORLOG_MUTANTS sets how many to try.
func TestBothVerifiersAgreeOnDamagedEvidence(t *testing.T) {
	browser.Each(t, testBothVerifiersAgreeOnDamagedEvidence)
}

func testBothVerifiersAgreeOnDamagedEvidence(t *testing.T, tab *browser.Tab) {
	openSuite(t, tab)
	cases := []string{
		"pack/good", "pack/closed", "pack/heartbeats", "pack/private", "pack/plain-log", "pack/two-keys", "pack/two-logs",
		"pack/unanchored", "pack/rewritten", "pack/late", "pack/lag-at-limit", "pack/unused-key", "pack/after-close-unused-key",
		"pack/silence-between", "pack/silence-bounded-by-ts", "pack/zip-64", "pack/torn-before-close",
		"disclosure/good", "disclosure/two-logs", "disclosure/selection", "disclosure/selection-two-logs",
		"pack/history", "pack/history-kept-lookup", "pack/ended-log", "pack/late-statement", "pack/moved-and-closed",
		"disclosure/history", "disclosure/late-statement",
		"pack/thinned-lag-at-limit", "pack/thinned-postdated", "pack/thinned-period",
	}
	// Each browser gets other mutants.
	stream := uint64(crc32.ChecksumIEEE([]byte(tab.Browser)))
	folder := t.TempDir()
	seen := map[string]int{}
	for seed := range must(strconv.Atoi(cmp.Or(os.Getenv("ANCHORLOG_MUTANTS"), "300"))) {
		rng, name := rand.New(rand.NewPCG(uint64(seed), stream)), cases[seed%len(cases)]
		files, expect := readCase(filepath.Join(suite, name))
		kind, evidence, damaged := filepath.Dir(name), "disclosure", "disclosure"
		if kind == "pack" {
			evidence = "pack.zip"
			files[evidence], damaged = damagePack(rng, files[evidence])
		} else {
			files[evidence] = damage(rng, files[evidence])
		}
		path := filepath.Join(folder, evidence)
		if err := os.WriteFile(path, files[evidence], 0o644); err != nil {
			t.Fatal(err)
		}
		q := convert[question](expect["given"])
		q.AsOf = must(time.Parse(time.RFC3339, suiteAsOf))
		q.MaxLag = pick(rng, q.MaxLag, q.MaxLag, 60, 1800)
		q.MaxSilence = pick(rng, q.MaxSilence, q.MaxSilence, 200, 400)
		q.Strict = rng.IntN(4) == 0

		want, why := auditInGo(t, path, files["policy"], q)
		js := runCase(tab, kind, files, q)
		got := convert[essence](js)
		if got.Reason == "error" {
			got.Findings = nil
		}
		if !reflect.DeepEqual(got, want) || crashed(js) {
			t.Errorf("seed %d, %s with %s damaged, asked %+v:\n\tGo: %+v\n\t\t%v\n\tJavaScript: %+v\n\t\t%v", seed, name, damaged, q, want, why, got, js["findings"])
		}
		seen[cmp.Or(want.Reason, "ok")]++
	}
	if len(seen) < 9 {
		t.Errorf("the damage led only to %q", slices.Collect(maps.Keys(seen)))
	}
	t.Log(seen)
}

// The suite has no room for a line of 64 MiB.
func TestWhatFollowsALineTooLongToReadHasNoTime(t *testing.T) {
	if testing.Short() {
		t.Skip("inflating 64 MiB is slow")
	}
	browser.Each(t, testWhatFollowsALineTooLongToReadHasNoTime)
}

func testWhatFollowsALineTooLongToReadHasNoTime(t *testing.T, tab *browser.Tab) {
	openSuite(t, tab)
	files, expect := readCase(filepath.Join(suite, "pack/good"))
	in := must(zip.NewReader(bytes.NewReader(files["pack.zip"]), int64(len(files["pack.zip"]))))
	// The random end keeps the zip too large to be refused as a bomb.
	line := bytes.Repeat([]byte("x"), 64<<20)
	rng := rand.New(rand.NewPCG(1, 1))
	for range 1 << 20 {
		line = append(line, byte('A'+rng.IntN(58)))
	}
	var pack bytes.Buffer
	out := zip.NewWriter(&pack)
	for _, f := range in.File {
		data := must(fs.ReadFile(in, f.Name))
		if f.Name == "audit.jsonl" {
			data = slices.Concat(data, line, []byte("\n"))
		}
		must(must(out.Create(f.Name)).Write(data))
	}
	must(0, out.Close())
	files["pack.zip"] = pack.Bytes()
	path := filepath.Join(t.TempDir(), "pack.zip")
	must(0, os.WriteFile(path, pack.Bytes(), 0o644))

	q := convert[question](expect["given"])
	q.AsOf, q.MaxLag = must(time.Parse(time.RFC3339, suiteAsOf)), 3600
	want, why := auditInGo(t, path, files["policy"], q)
	if want.Reason != "untrusted" || want.Findings[0].First != want.Anchored+1 {
		t.Errorf("Go: %+v\n%v", want, why)
	}
	if got := convert[essence](runCase(tab, "pack", files, q)); !reflect.DeepEqual(got, want) {
		t.Errorf("Go: %+v\nJavaScript: %+v", want, got)
	}
}
