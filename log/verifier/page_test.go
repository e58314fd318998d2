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

func TestThePageFromDisk(t *testing.T) { browser.Each(t, testThePageFromDisk) }

func testThePageFromDisk(t *testing.T, tab *browser.Tab) {
	a := openForm(t, tab, onDisk())
	a.Inspect("verifier")
	a.want("#warning", "Do not trust a copy of this page that came from the log under audit")
	a.check("Choose a pack")

	a.Choose("#evidence", suite+"/pack/good/pack.zip")
	a.Choose("#policy-file", suite+"/pack/good/policy")
	a.check("Give the install's id")
	a.enter("#installs", " "+strings.ToUpper(suiteInstall))
	a.check("Not established: stale")
	a.Inspect("verifier-stale")

	a.enter("#as-of", suiteAsOf)
	a.check("OK: Complete as of 2026-08-02T09:09:59Z: 6 records as anchored, 0 unanchored")
	a.want("#result table", "3 to 4 2026-08-02T09:05:00Z")
	a.Inspect("verifier-good")
	a.Focus("#save")
	a.Press(browser.KeyEnter)
	var saved object
	if err := json.Unmarshal(a.Downloaded("anchorlog-report.json"), &saved); err != nil || saved["ok"] != true || saved["anchored"] != 6.0 {
		t.Errorf("the saved report is %v: %v", saved, err)
	}

	a.Choose("#evidence", suite+"/pack/truncated/pack.zip")
	a.check("Failed: truncated")
	a.want("#legend", "record 5: not shown to be as anchored 1 record: gone; nothing shows which")
	a.Inspect("verifier-cut")

	a.Choose("#evidence", suite+"/disclosure/hostile-text/disclosure")
	a.check("OK: Record 3 is as anchored")
	a.want("#record", `</script><img src=x onerror=alert(1)>\u001b[2J\u{202e}`)
	if browser.Get[bool](a.Tab, `document.querySelector("#result img") !== null`) {
		t.Error("a record's text became markup")
	}
	a.Inspect("verifier-disclosure")

	a.Choose("#evidence", suite+"/receipt/good/receipt.tlog-proof")
	a.check("OK: A statement of 4 records is in the log at index 2, witnessed by 2026-08-02T09:05:00Z")
	a.Inspect("verifier-receipt")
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

	browser.Get[bool](a.Tab, fmt.Sprintf(`(() => {
		const dataTransfer = new DataTransfer();
		for (const [name, data] of Object.entries(%s)) dataTransfer.items.add(new File([Uint8Array.from(atob(data), c => c.charCodeAt(0))], name));
		return document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
	})()`, must(json.Marshal(map[string][]byte{"trail.zip": must(os.ReadFile(pack)), "policy.txt": dev.Policy.Source}))))
	a.want("#chosen:not(:empty)", "trail.zip")
	a.enter("#installs", in.ID().String())
	a.check("5,000 records as anchored, 0 unanchored")
}
