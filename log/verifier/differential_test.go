package main

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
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

// damagePack damages one file of a pack, and names it.
func damagePack(rng *rand.Rand, pack []byte) (damaged []byte, name string) {
	in := must(zip.NewReader(bytes.NewReader(pack), int64(len(pack))))
	name = in.File[rng.IntN(len(in.File))].Name
	var buffer bytes.Buffer
	out := zip.NewWriter(&buffer)
	for _, f := range in.File {
		data := must(fs.ReadFile(in, f.Name))
		if f.Name == name {
			data = damage(rng, data)
		}
		must(must(out.Create(f.Name)).Write(data))
	}
	if err := out.Close(); err != nil {
		panic(err)
	}
	return buffer.Bytes(), name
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
		"pack/unanchored", "pack/rewritten", "pack/late", "pack/lag-at-limit", "disclosure/good", "disclosure/two-logs",
	}
	seen := map[string]int{}
	for seed := range must(strconv.Atoi(cmp.Or(os.Getenv("ANCHORLOG_MUTANTS"), "400"))) {
		rng, name := rand.New(rand.NewPCG(uint64(seed), 0)), cases[seed%len(cases)]
		files, expect := readCase(filepath.Join(suite, name))
		kind, evidence, damaged := filepath.Dir(name), "disclosure", "disclosure"
		if kind == "pack" {
			evidence = "pack.zip"
			files[evidence], damaged = damagePack(rng, files[evidence])
		} else {
			files[evidence] = damage(rng, files[evidence])
		}
		var given struct {
			Installs []anchor.ID `json:"installs"`
			MaxLag   int         `json:"maxLag"`
			AsOf     time.Time   `json:"asOf"`
		}
		path := filepath.Join(t.TempDir(), evidence)
		if err := cmp.Or(json.Unmarshal(must(json.Marshal(expect["given"])), &given), os.WriteFile(path, files[evidence], 0o644)); err != nil {
			t.Fatal(err)
		}
		given.AsOf = must(time.Parse(time.RFC3339, suiteAsOf))

		report, err := audit.Audit(t.Context(), path, given.Installs, audit.Options{
			Policy: must(policy.Parse(files["policy"])), Offline: true, AsOf: given.AsOf, MaxLag: time.Duration(given.MaxLag) * time.Second,
		})
		want, why := "unreadable", fmt.Sprint(err)
		if err == nil {
			want, why = cmp.Or(string(report.Reason), "ok"), fmt.Sprint(report.Findings)
		}
		js := runCase(tab, kind, files, given)
		got := map[any]string{0.0: "ok", 2.0: "unreadable"}[js["exit"]]
		if got = cmp.Or(got, fmt.Sprint(js["reason"])); got != want {
			t.Errorf("seed %d, %s with %s damaged:\n\tGo: %s %s\n\tJavaScript: %s %v", seed, name, damaged, want, why, got, js["findings"])
		}
		seen[want]++
	}
	if len(seen) < 6 {
		t.Errorf("the damage led only to %q", slices.Collect(maps.Keys(seen)))
	}
	t.Log(seen)
}
