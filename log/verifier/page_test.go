package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/log/devlog"
	"github.com/anchorlog/anchorlog/log/internal/browser"
)

// The suite's packs are of this install, and complete as of this time.
const (
	suiteInstall = "cb123ff6fe6a0acff17572824e68e23bf5223c7ad93be4e664de84d1d6f33ab5"
	suiteAsOf    = "2026-08-02T09:00:00Z"
)

const otherInstall = "3d4017c3e843895a92b70aa74d1b7ebc9c982ccf2ec4968cc0cd55f12af4660c"

// An auditor uses the form.
type auditor struct {
	*browser.Tab
	t *testing.T
}

func openForm(t *testing.T, tab *browser.Tab, address string) auditor {
	a := auditor{tab, t}
	a.Open(address)
	t.Cleanup(func() {
		for _, asked := range a.Requests() {
			if asked != address && !strings.HasPrefix(asked, "blob:") {
				t.Errorf("the page asked for %s", asked)
			}
		}
		if complaints := a.Complaints(); len(complaints) > 0 {
			t.Errorf("the browser complains: %q", complaints)
		}
	})
	return a
}

func (a auditor) enter(field, text string) {
	a.Run(fmt.Sprintf("document.querySelector(%q).select()", field))
	a.Focus(field)
	a.Press(browser.KeyBackspace + text)
}

func (a auditor) want(selector, want string) {
	a.t.Helper()
	if got := a.Text(selector); !strings.Contains(got, want) {
		a.t.Errorf("%s shows %q, want %q", selector, got, want)
	}
}

func (a auditor) check(verdict string) {
	a.t.Helper()
	if browser.Get[bool](a.Tab, `document.querySelector("#verdict") !== null`) {
		a.t.Error("a verdict stands beside inputs that it is not about")
	}
	a.Focus("#check")
	a.Press(browser.KeyEnter)
	got := a.Text("#verdict h2") + ": " + a.Text("#summary")
	if !strings.Contains(got, verdict) {
		a.t.Errorf("the verdict is %q, want %q", got, verdict)
	}
}

// drop lets go of files over the page.
func (a auditor) drop(files map[string][]byte) {
	a.Run(fmt.Sprintf(`{
		const dataTransfer = new DataTransfer();
		for (const [name, data] of Object.entries(%s)) dataTransfer.items.add(new File([Uint8Array.from(atob(data), c => c.charCodeAt(0))], name));
		document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
	}`, must(json.Marshal(files))))
}

func TestThePageFromDisk(t *testing.T) {
	browser.Each(t, func(t *testing.T, tab *browser.Tab) {
		a := openForm(t, tab, onDisk())
		a.checkEachKind()
		a.Open(onDisk())
		a.makeMistakes()
		a.Open(onDisk())
		a.askTooMuchOfAReceipt()
		a.Open(onDisk())
		a.checkUnderHistories()
	})
}

func (a auditor) checkEachKind() {
	a.Inspect("verifier")
	a.want("#warning", "Do not trust a copy of this page that came from the log under audit")
	a.check("Choose a pack")

	a.Choose("#evidence", suite+"/pack/good/pack.zip")
	a.Choose("#policy-file", suite+"/pack/good/policy")
	a.check("Give the install's id")
	a.enter("#installs", " "+strings.ToUpper(suiteInstall))
	a.check("Not established: stale")
	a.Inspect("verifier-stale")

	a.enter("#as-of", "2026-08-02 09:00")
	a.check(`No verdict: "As of" takes a time with its zone`)
	a.enter("#as-of", "2026-08-02 09:00 UTC")
	a.check("OK: Complete as of 2026-08-02T09:09:59Z: 6 records as anchored, 0 unanchored. The install made its last statement by 2026-08-02T09:")
	a.want("#opening", "The 6 records that this machine had registered are all here")
	a.want("#result", "Records file audit.jsonl")
	a.want("#result table", "3 to 4 2026-08-02T09:05:00Z")
	a.Inspect("verifier-good")
	a.Focus("#save")
	a.Press(browser.KeyEnter)
	var saved object
	if err := json.Unmarshal(a.Downloaded("anchorlog-report.json"), &saved); err != nil || saved["ok"] != true || saved["anchored"] != 6.0 {
		a.t.Errorf("the saved report is %v: %v", saved, err)
	}

	a.enter("#max-silence", "1s")
	a.check("Failed: silent")
	a.enter("#max-silence", "")

	a.Choose("#evidence", suite+"/pack/unanchored/pack.zip")
	a.check("OK: As of 2026-08-02T09:09:59Z: 6 records as anchored, 2 unanchored")
	a.want("#opening", "Nothing vouches for the 2 records after that")
	a.Inspect("verifier-tail")

	a.Choose("#evidence", suite+"/pack/start-lost/pack.zip")
	a.check("None of them is proved, and nothing shows which are missing")
	a.Choose("#evidence", suite+"/pack/truncated-at-a-statement/pack.zip")
	a.check("The chain ends at record 4 of the 6 that were anchored")
	a.want("#legend", "records 5 to 6: anchored, but gone")
	a.Choose("#evidence", suite+"/pack/truncated/pack.zip")
	a.check("Failed: truncated")
	a.want("#legend", "record 5: not shown to be as anchored 1 record: gone; nothing shows which")
	a.want("#next", "ask its owner for the original records")
	a.Inspect("verifier-cut")

	a.Choose("#evidence", suite+"/disclosure/hostile-text/disclosure")
	a.check("OK: Record 3 is as anchored")
	a.want("#record", `</script><img src=x onerror=alert(1)>\u001b[2J\u{202e}`)
	if browser.Get[bool](a.Tab, `document.querySelector("#result img") !== null`) {
		a.t.Error("a record's text became markup")
	}
	a.Inspect("verifier-disclosure")

	a.Choose("#evidence", suite+"/disclosure/selection-hostile-text/disclosure")
	a.check("OK: 3 selected records are as anchored")
	a.want("#result", "the selection is not proved complete")
	a.want("#selection", `</script><img src=x onerror=alert(1)>\u001b[2J\u{202e}`)
	a.Inspect("verifier-selection")
}

func (a auditor) makeMistakes() {
	a.Choose("#evidence", suite+"/pack/good/pack.zip")
	a.Choose("#policy-file", suite+"/pack/good/policy")
	a.enter("#as-of", "2026-08-02")
	a.enter("#installs", otherInstall)
	a.check("Not established: untrusted")
	a.want("#opening", "not about the machine that you named")
	a.want("#next", "Check the id")
	if strings.Contains(a.Text("#result"), suiteInstall) {
		a.t.Error("the page offers the evidence's own id for copying")
	}
	a.Inspect("verifier-wrong-id")

	a.enter("#installs", suiteInstall)
	dev := must(devlog.Start(a.t.TempDir()))
	defer dev.Close()
	otherLog := filepath.Join(a.t.TempDir(), "policy")
	if err := os.WriteFile(otherLog, dev.Policy.Source, 0o644); err != nil {
		a.t.Fatal(err)
	}
	for _, wrongPolicy := range []string{suite + "/pack/two-logs/policy", otherLog} {
		a.Choose("#policy-file", wrongPolicy)
		a.check("Not established: untrusted")
		a.want("#next", "Check that you gave the right policy")
	}

	a.Choose("#policy-file", suite+"/pack/good/policy")
	a.check("OK: Complete")
	a.drop(map[string][]byte{"one.zip": []byte("PK"), "two.zip": []byte("PK")})
	a.want("#verdict.none", "Drop one piece of evidence")
	a.enter("#as-of", suiteAsOf)
	a.check("No verdict: Choose a pack")
	if browser.Get[string](a.Tab, `document.querySelector("#chosen").textContent`) != "" {
		a.t.Error("the old evidence is still named")
	}
}

func (a auditor) askTooMuchOfAReceipt() {
	const genuine = "OK: A statement of 4 records is in the log at index 2, witnessed by 2026-08-02T09:05:00Z"
	a.Choose("#evidence", suite+"/receipt/good/receipt.tlog-proof")
	a.Choose("#policy-file", suite+"/receipt/good/policy")
	a.check(genuine)
	a.Inspect("verifier-receipt")
	a.enter("#installs", otherInstall)
	a.check("Not established: untrusted: The receipt is for a statement of the install cb123ff6…")
	a.enter("#installs", suiteInstall)
	a.check(genuine)
	for _, field := range []string{"#as-of", "#max-lag", "#max-silence"} {
		a.enter(field, "1d")
		a.check("Not established: untrusted: A receipt cannot show")
		a.enter(field, "")
	}
	a.Focus("#strict")
	a.Press(" ")
	a.check(`Not established: untrusted: A receipt cannot show what you require under "Strict"`)
}

func TestTheServedPageChecksAPackOfItsLog(t *testing.T) {
	browser.Each(t, testTheServedPageChecksAPackOfItsLog)
}

func testTheServedPageChecksAPackOfItsLog(t *testing.T, tab *browser.Tab) {
	dev := must(devlog.Start(t.TempDir()))
	defer dev.Close()
	address := dev.URL + "/verify.html"
	response, err := http.Get(address)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if !bytes.Equal(must(io.ReadAll(response.Body)), must(os.ReadFile("verify.html"))) {
		t.Fatal("the log serves something other than verify.html")
	}

	a := openForm(t, tab, address)
	a.want("#served", "This copy came from a server")
	home, lines, pack := t.TempDir(), filepath.Join(t.TempDir(), "app.log"), filepath.Join(t.TempDir(), "trail.zip")
	if err := os.WriteFile(lines, bytes.Repeat([]byte("something happened\n"), 5000), 0o644); err != nil {
		t.Fatal(err)
	}
	in := must(install.Init(t.Context(), home, dev.Policy, install.InitOptions{File: lines}))
	must(in.Submit(t.Context(), client.Options{}))
	if _, written, err := audit.Pack(t.Context(), pack, home, []anchor.ID{in.ID()}, audit.Options{Policy: dev.Policy}); !written {
		t.Fatalf("no pack: %v", err)
	}

	a.drop(map[string][]byte{"trail.zip": must(os.ReadFile(pack)), "policy.txt": dev.Policy.Source})
	a.want("#chosen:not(:empty)", "trail.zip")
	a.enter("#installs", in.ID().String())
	a.check("5,000 records as anchored, 0 unanchored")
}
