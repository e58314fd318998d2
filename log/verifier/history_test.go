package main

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log/internal/browser"
)

// checkUnderHistories reads what the page says of earlier policies and of a log that has ended.
func (a auditor) checkUnderHistories() {
	a.Choose("#evidence", suite+"/receipt/history-second-policy/receipt.tlog-proof")
	a.Choose("#policy-file", suite+"/receipt/history-second-policy/policy")
	a.check("witnessed by 2026-08-02T09:05:00Z, under earlier policy 2.")

	a.enter("#installs", suiteInstall)
	a.enter("#as-of", suiteAsOf)
	a.Choose("#evidence", suite+"/pack/history/pack.zip")
	a.check("OK: Complete as of")
	a.want("#owed", "rest on the witnesses of earlier policies 1, 2.")
	a.want("#result table", "1 to 2 2026-08-02T09:02:30Z, under earlier policy 1")
	a.want("#history", "Earlier policy 2 Replaced at 2026-08-02T09:05:50Z")

	// A history is larger than a policy may be, and is known by its name when it is dropped.
	files, _ := readCase(suite + "/pack/ended-log")
	comments := strings.Repeat("#"+strings.Repeat(" ", 1023)+"\n", 1024)
	history := comments + strings.TrimSuffix(string(files["policy"]), "\n") + " unconfirmed\n"
	a.drop(map[string][]byte{"pack.zip": files["pack.zip"], "history.txt": []byte(history)})
	a.Wait(`document.querySelector("#policy").value.includes("unconfirmed")`)
	a.check("OK: Complete as of")
	a.want("#owed", "has ended, and its last word was checked.")
	a.want("#result .notice", "No quorum of witnesses confirmed where the log")
	a.want("#history", "Its end is unconfirmed.")
	a.want("#result", "As of its end: the log has ended")
	a.Inspect("verifier-history")

	a.checkFleet("ended-log", "OK: 2 of 2 machines pass")
	a.want("#machines", "rest on the witnesses of earlier policy 1.")
	a.want("#result", "History Times or lookups rest on the witnesses of earlier policy 1.")
	a.want("#history", "Ended log")
}

// A historyEssence is an essence, with what the report owes to a history.
type historyEssence struct {
	essence
	Anchors []struct {
		Log    string
		Policy int
		Ended  bool
	}
	Ranges []struct {
		First, Last uint64
		By          string
		Policy      int
	}
}

func auditUnderHistoryInGo(t *testing.T, path string, file []byte, q question) (historyEssence, any) {
	refused := historyEssence{essence: essence{Reason: "error"}}
	history, err := policy.Parse(file)
	if err != nil {
		return refused, err
	}
	report, err := audit.Audit(t.Context(), path, q.Installs, audit.Options{
		Policy: history, Offline: true, AsOf: q.AsOf,
		MaxLag: time.Duration(q.MaxLag) * time.Second, MaxSilence: time.Duration(q.MaxSilence) * time.Second,
	})
	if err != nil {
		return refused, err
	}
	return convert[historyEssence](report), report.Findings
}

// damageHistory damages a history's own lines more often than chance would, and in ways that can leave it readable.
func damageHistory(rng *rand.Rand, file []byte) []byte {
	lines := slices.Collect(bytes.Lines(file))
	var own []int
	for i, line := range lines {
		word, _, _ := strings.Cut(string(line), " ")
		if slices.Contains([]string{"earlier", "pin", "end", "late"}, word) {
			own = append(own, i)
		}
	}
	if len(own) == 0 || rng.IntN(3) == 0 {
		return damage(rng, file)
	}
	i := pick(rng, own...)
	fields := strings.Fields(string(lines[i]))
	field := 1 + rng.IntN(len(fields)-1)
	text := []byte(fields[field])
	text[rng.IntN(len(text))] = pick(rng, []byte("0123456789")...)
	fields[field] = string(text)
	lines[i] = []byte(strings.Join(fields, " ") + "\n")
	return bytes.Join(lines, nil)
}

// damageAnchors damages one of a pack's lookups or files of receipts, where the pin lines are.
func damageAnchors(rng *rand.Rand, pack []byte) []byte {
	return changePack(pack, func(files map[string][]byte) {
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool {
			return !strings.HasSuffix(name, ".lookup") && !strings.HasSuffix(name, ".receipts")
		})
		name := pick(rng, names...)
		files[name] = damage(rng, files[name])
	})
}

// The two verifiers must agree under a history that is damaged, or is another case's, and on damaged anchors under a good one.
// ANCHORLOG_MUTANTS sets how many to try.
func TestBothVerifiersAgreeOnHistories(t *testing.T) {
	browser.Each(t, testBothVerifiersAgreeOnHistories)
}

func testBothVerifiersAgreeOnHistories(t *testing.T, tab *browser.Tab) {
	openSuite(t, tab)
	var cases []string
	for _, pattern := range []string{"history*", "ended-log*", "late-*statement*", "moved-*"} {
		cases = append(cases, must(filepath.Glob(suite+"/pack/"+pattern))...)
	}
	// Each browser gets other mutants.
	stream := uint64(crc32.ChecksumIEEE([]byte(tab.Browser)))
	path := filepath.Join(t.TempDir(), "pack.zip")
	seen := map[string]int{}
	for seed := range must(strconv.Atoi(cmp.Or(os.Getenv("ANCHORLOG_MUTANTS"), "150"))) {
		rng, dir := rand.New(rand.NewPCG(uint64(seed), stream)), cases[seed%len(cases)]
		files, expect := readCase(dir)
		change := pick(rng, "history damaged", "history damaged", "anchors damaged", "anchors damaged", "another history")
		switch change {
		case "history damaged":
			files["policy"] = damageHistory(rng, files["policy"])
		case "anchors damaged":
			files["pack.zip"] = damageAnchors(rng, files["pack.zip"])
		default:
			files["policy"] = must(os.ReadFile(filepath.Join(pick(rng, cases...), "policy")))
		}
		must(0, os.WriteFile(path, files["pack.zip"], 0o644))
		q := convert[question](expect["given"])
		q.Since, q.Strict = time.Time{}, false
		q.AsOf = someSuiteTime(rng)
		q.MaxLag = pick(rng, q.MaxLag, 0, 60, 1800)
		q.MaxSilence = pick(rng, q.MaxSilence, 0, 200, 400)

		want, why := auditUnderHistoryInGo(t, path, files["policy"], q)
		js := runCase(tab, "pack", files, q)
		got := convert[historyEssence](js)
		if got.Reason == "error" {
			got.Findings = nil
		}
		// In print, an empty list is the same as none.
		if fmt.Sprint(got) != fmt.Sprint(want) || crashed(js) {
			t.Errorf("seed %d, %s with %s, asked %+v:\n\tGo: %+v\n\t\t%v\n\tJavaScript: %+v\n\t\t%v",
				seed, filepath.Base(dir), change, q, want, why, got, js["findings"])
		}
		seen[cmp.Or(want.Reason, "ok")]++
	}
	if len(seen) < 6 {
		t.Errorf("the changes led only to %q", slices.Collect(maps.Keys(seen)))
	}
	t.Log(seen)
}
