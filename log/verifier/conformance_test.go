package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/log/internal/browser"
)

const suite = "../../docs/spec/conformance"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestPageIsUpToDate(t *testing.T) {
	if must(build()) != string(must(os.ReadFile("verify.html"))) {
		t.Fatal(`verify.html is not what src makes: run "make verifier"`)
	}
}

func onDisk() string {
	return (&url.URL{Scheme: "file", Path: filepath.ToSlash(must(filepath.Abs("verify.html")))}).String()
}

// openSuite opens verify.html, and adds to it the modules of suite that it lacks.
func openSuite(t *testing.T, tab *browser.Tab) {
	tab.Open(onDisk())
	script := &bundle{has: map[string]bool{}}
	for _, entry := range []string{"src/page.js", "suite/run.js"} {
		script.Reset()
		if err := script.add(entry); err != nil {
			t.Fatal(err)
		}
	}
	tab.Run(script.String())
}

type object = map[string]any

func runCase(tab *browser.Tab, kind string, files map[string][]byte, given any) (verdict object) {
	text := browser.Get[string](tab, fmt.Sprintf("$run.runCase(...%s)", must(json.Marshal([]any{kind, files, given}))))
	if err := json.Unmarshal([]byte(text), &verdict); err != nil {
		panic(err)
	}
	return verdict
}

// crashed tells a fault of the verifier from a refusal. Both are "no verdict".
func crashed(verdict object) bool {
	return strings.Contains(fmt.Sprint(verdict["findings"]), "could not be finished")
}

func readCase(dir string) (files map[string][]byte, expect object) {
	files = map[string][]byte{}
	folder := os.DirFS(dir)
	// A fleet's packs lie one folder down.
	for _, name := range slices.Concat(must(fs.Glob(folder, "*")), must(fs.Glob(folder, "*/*"))) {
		if !must(fs.Stat(folder, name)).IsDir() {
			files[name] = must(fs.ReadFile(folder, name))
		}
	}
	if err := json.Unmarshal(files["expect.json"], &expect); err != nil {
		panic(err)
	}
	delete(files, "expect.json")
	return files, expect
}

// differences compares as the suite's README says.
func differences(path string, want, got any) (found []string) {
	switch want := want.(type) {
	case object:
		if got, ok := got.(object); ok {
			for name := range want {
				found = append(found, differences(path+"."+name, want[name], got[name])...)
			}
			return found
		}
	case []any:
		if got, ok := got.([]any); ok && len(got) == len(want) {
			for i := range want {
				found = append(found, differences(fmt.Sprintf("%s[%d]", path, i), want[i], got[i])...)
			}
			return found
		}
	default:
		if want == got {
			return nil
		}
	}
	return []string{fmt.Sprintf("%s is %v, want %v", path, got, want)}
}

func TestConformance(t *testing.T) {
	browser.Each(t, func(t *testing.T, tab *browser.Tab) {
		openSuite(t, tab)
		checkCases(t, tab)
		checkTypedTimes(t, tab)
		checkStampsAreCalledUnchecked(t, tab)
		checkFirstFalseSignatureIsNamed(t, tab)
	})
}

func checkCases(t *testing.T, tab *browser.Tab) {
	cases := must(filepath.Glob(suite + "/*/*/expect.json"))
	if len(cases) < 40 {
		t.Fatalf("only %d cases in %s", len(cases), suite)
	}
	hasMLDSA := browser.Get[bool](tab, `crypto.subtle.generateKey("ML-DSA-44", false, ["sign"]).then(() => true, () => false)`)
	for _, file := range cases {
		dir := filepath.Dir(file)
		kind := filepath.Base(filepath.Dir(dir))
		files, want := readCase(dir)
		got := runCase(tab, kind, files, want["given"])
		if want["needs"] == "ml-dsa-44" && !hasMLDSA {
			want = object{"exit": 2.0}
		}
		// The page takes no roots, so it only has to survive such a case.
		if want["needs"] == "time-stamps" {
			want = object{}
		}
		for _, about := range []string{"about", "section", "breaks", "needs", "given"} {
			delete(want, about)
		}
		found := differences("", want, got)
		if crashed(got) {
			found = append(found, "the verifier crashed")
		}
		if got["shown"] != nil {
			found = append(found, faultsOfWording(got)...)
		}
		if len(found) > 0 {
			t.Errorf("%s/%s: %s\n\t%v", kind, filepath.Base(dir), strings.Join(found, "; "), got["findings"])
		}
	}
	t.Logf("%d cases; the browser has ML-DSA-44: %v", len(cases), hasMLDSA)
}

var (
	jargon     = regexp.MustCompile(`(?i)\b((un)?anchor\w*|chain|install|log|lookup|pack|policy|receipt|statement|witness\w*)\b`)
	activity   = regexp.MustCompile(`last statement by 20|last statement (is|at an) unknown|The install closed|has anchored nothing`)
	scriptLeak = regexp.MustCompile(`\b(undefined|null|NaN|Infinity)\b|\[object`)
)

// faultsOfWording holds what the page shows for a verdict against what every report owes its reader.
func faultsOfWording(verdict object) (found []string) {
	shown := convert[struct{ Heading, Opening, Summary, Next, Glossary, Prose string }](verdict["shown"])
	require := func(holds bool, fault string) {
		if !holds {
			found = append(found, fmt.Sprintf("%s in %+v", fault, shown))
		}
	}
	require(shown.Opening != "" && !jargon.MatchString(shown.Opening), "no plain opening")
	require(shown.Next != "", "no next step")
	require(!strings.Contains(strings.ToLower(shown.Summary+shown.Next), "accept"), "an invitation to accept a fault")
	require(!scriptLeak.MatchString(shown.Prose), "a value that is not text")
	const terms = "Anchor Chain Erasure Exception Fleet Gap Install Lookup Pack Period Policy Receipt Retention Roster Statement Witness"
	for _, term := range strings.Fields(terms) {
		used := regexp.MustCompile(`(?i)\b` + term + `(s|es|ed)?\b`).MatchString(shown.Prose)
		require(!used || strings.Contains(shown.Glossary, term), "no explanation of "+term)
	}
	exceptions, isFleet := verdict["exceptions"]
	if isFleet && exceptions != 0.0 {
		require(strings.Contains(shown.Heading, fmt.Sprint(exceptions, " exception")), "no count of the exceptions")
	}
	if verdict["omitted"] != nil {
		require(strings.Contains(shown.Heading, " not shown"), "no count of the records that are not shown")
	}
	if verdict["since"] != nil {
		require(strings.Contains(shown.Heading, fmt.Sprint(verdict["since"])), "no period")
	}
	unanchored, isAudit := verdict["unanchored"]
	if isAudit {
		require(activity.MatchString(shown.Summary), "nothing about the last statement")
		require(unanchored == 0.0 || !strings.Contains(strings.ToLower(shown.Prose), "complete"), `"complete" over a tail`)
	}
	return found
}

// checkTypedTimes runs the cases that the command's flags pass too.
func checkTypedTimes(t *testing.T, tab *browser.Tab) {
	var cases struct {
		Now       time.Time
		Times     map[string]*time.Time
		Durations map[string]*float64
	}
	err := json.Unmarshal(must(os.ReadFile(suite+"/../typed-times.json")), &cases)
	if err != nil || len(cases.Times) == 0 || len(cases.Durations) == 0 {
		t.Fatalf("no typed times: %v", err)
	}
	want := map[string]string{}
	for typed, value := range cases.Times {
		call := fmt.Sprintf("parseTime(%q, %d / 1000)", typed, cases.Now.UnixMilli())
		want[call] = "null"
		if value != nil {
			want[call] = fmt.Sprint(value.UnixNano())
		}
	}
	for typed, seconds := range cases.Durations {
		call := fmt.Sprintf("parseDuration(%q)", typed)
		want[call] = "null"
		if seconds != nil {
			want[call] = fmt.Sprint(int64(*seconds * 1e9))
		}
	}
	for call, nanoseconds := range want {
		got := browser.Get[string](tab, "String($typed."+call+")")
		if got != nanoseconds {
			t.Errorf("%s is %s, want %s", call, got, nanoseconds)
		}
	}
}

// checkFirstFalseSignatureIsNamed spoils every signature on a checkpoint, and lets the check of the log's finish last.
func checkFirstFalseSignatureIsNamed(t *testing.T, tab *browser.Tab) {
	files, _ := readCase(suite + "/receipt/good")
	signature := regexp.MustCompile(`(?m)^(— (\S+) .{40}).{8}`)
	receipt := files["receipt.tlog-proof"]
	logName := signature.FindSubmatch(receipt)[2]
	files["receipt.tlog-proof"] = signature.ReplaceAll(receipt, []byte("${1}AAAAAAAA"))
	tab.Run(`{
		const verify = crypto.subtle.verify.bind(crypto.subtle);
		const checks = [];
		crypto.subtle.verify = async (...args) => {
			const result = verify(...args);
			if (checks.push(result) === 1) {
				await result;
				await Promise.all(checks);
				await new Promise((resolve) => setTimeout(resolve));
			}
			return result;
		};
	}`)
	defer tab.Run("delete crypto.subtle.verify")
	got := fmt.Sprint(runCase(tab, "receipt", files, nil)["findings"])
	if !strings.Contains(got, fmt.Sprintf("the signature of %s on the checkpoint is false", logName)) {
		t.Errorf("the log's signature is not the one named in %s", got)
	}
}

func checkStampsAreCalledUnchecked(t *testing.T, tab *browser.Tab) {
	hasStamps := map[string]bool{"pack/stamp-good": true, "disclosure/stamp-good": true, "pack/good": false, "disclosure/good": false}
	for name, want := range hasStamps {
		files, expect := readCase(filepath.Join(suite, name))
		got := runCase(tab, filepath.Dir(name), files, expect["given"])
		prose := convert[struct{ Prose string }](got["shown"]).Prose
		if got["ok"] != true || strings.Contains(prose, "time stamps, which this page has not checked") != want {
			t.Errorf("%s gives %v, and the page says: %s", name, got["findings"], prose)
		}
	}
}
