package main

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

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

func readCase(dir string) (files map[string][]byte, expect object) {
	files = map[string][]byte{}
	for _, entry := range must(os.ReadDir(dir)) {
		files[entry.Name()] = must(os.ReadFile(filepath.Join(dir, entry.Name())))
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

func TestConformance(t *testing.T) { browser.Each(t, testConformance) }

func testConformance(t *testing.T, tab *browser.Tab) {
	openSuite(t, tab)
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
		for _, about := range []string{"about", "section", "breaks", "needs", "given"} {
			delete(want, about)
		}
		found := differences("", want, got)
		if strings.Contains(fmt.Sprint(got["findings"]), "could not be finished") {
			found = append(found, "the verifier crashed")
		}
		if len(found) > 0 {
			t.Errorf("%s/%s: %s\n\t%v", kind, filepath.Base(dir), strings.Join(found, "; "), got["findings"])
		}
	}
	t.Logf("%d cases; the browser has ML-DSA-44: %v", len(cases), hasMLDSA)
}
