// Package verifiertest puts evidence to verify.html in each installed browser, and returns what the page shows.
// It is for tests only.
//
//	cases := []verifiertest.Case{{Evidence: "trail.zip", Policy: "policy", Installs: []string{id}, Strict: true}}
//	for _, shown := range verifiertest.Check(t, cases) {
//		if shown.Colour == verifiertest.Green && cheated[shown.Case] {
//			t.Errorf("%s says: %s", shown.Browser, shown.Headline)
//		}
//	}
//
// A browser takes seconds to start and a case far less than one, so gather the cases and make one call.
package verifiertest

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/log/internal/browser"
)

// A Case is what an auditor gives the form.
type Case struct {
	Evidence string // the path of a zipped pack, a disclosure or a receipt
	Policy   string // the path of a policy
	Installs []string

	// These are typed into their fields, as they would be after --since, --as-of, --max-lag, --max-silence and --accept-break.
	Since, AsOf, MaxLag, MaxSilence, AcceptBreaks string
	Strict, Plain                                 bool

	// Now is the time on the browser's clock. If it is zero, the clock is the machine's.
	Now time.Time
}

// A Colour is that of the box around a verdict.
type Colour string

// The colours, for exit codes 0, 1, 2 and 3.
const (
	Green Colour = "green"
	Red   Colour = "red"
	Grey  Colour = "grey"
	Amber Colour = "amber"
)

// colours are by the class of the verdict's box.
var colours = map[string]Colour{"good": Green, "bad": Red, "none": Grey, "slow": Amber}

// Shown is what one browser shows for one case.
type Shown struct {
	Browser string // "chromium" or "firefox"
	Case    int    // its position among the cases

	// Report is the file that "Save the report" gives. It has the members of section 7.1 of the
	// specification, with "ok", "exit", "reason" and "findings".
	Report json.RawMessage
	// Headline is the verdict's heading and its summary, as in "Failed: truncated: The chain ends at record 4…".
	Headline string
	// Opening is what the verdict comes to, in plain words.
	Opening string
	Colour  Colour
	// Text is all that the page shows about the case.
	Text string
}

// Check returns what each installed browser shows for each case. Every browser is a subtest
// of t, which is skipped if the browser is missing; with no browser at all, the result is empty.
func Check(t *testing.T, cases []Case) []Shown {
	t.Helper()
	address := copyPage(t)
	var all []Shown
	browser.Each(t, func(t *testing.T, tab *browser.Tab) {
		tab.Open(address)
		tab.Run(helpers)
		for i, c := range cases {
			shown := check(t, tab, c)
			shown.Case = i
			all = append(all, shown)
		}
		complaints := tab.Complaints()
		if len(complaints) > 0 {
			t.Errorf("the browser complains: %q", complaints)
		}
	})
	return all
}

// copyPage returns the address of a copy of verify.html. Reading the file here makes "go test" run again when it changes.
func copyPage(t *testing.T) string {
	_, source, _, _ := runtime.Caller(0)
	page, err := os.ReadFile(filepath.Join(filepath.Dir(source), "..", "verify.html"))
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "verify.html")
	if err := os.WriteFile(path, page, 0o644); err != nil {
		t.Fatal(err)
	}
	return (&url.URL{Scheme: "file", Path: filepath.ToSlash(path)}).String()
}

// helpers run in the page. They use its fields and buttons, and none of its functions.
const helpers = `
const machineClock = Date.now;

function submitForm(fields, now) {
	Date.now = now === null ? machineClock : () => now;
	for (const [id, value] of Object.entries(fields)) {
		const field = document.getElementById(id);
		field[field.type === "checkbox" ? "checked" : "value"] = value;
		field.dispatchEvent(new Event("input", {bubbles: true}));
	}
	document.getElementById("check").click();
}

// savedReport catches the file on its way to the disk.
function savedReport() {
	let file;
	URL.createObjectURL = blob => {
		file = blob;
		return "";
	};
	HTMLAnchorElement.prototype.click = () => {};
	document.getElementById("save").click();
	return file.text();
}`

// check fills in the form for one case, submits it, and reads the verdict.
func check(t *testing.T, tab *browser.Tab, c Case) Shown {
	fields, err := json.Marshal(map[string]any{
		"installs": strings.Join(c.Installs, "\n"), "as-of": c.AsOf, "max-lag": c.MaxLag, "max-silence": c.MaxSilence,
		"since": c.Since, "accept-breaks": c.AcceptBreaks, "strict": c.Strict, "plain": c.Plain,
	})
	if err != nil {
		t.Fatal(err)
	}
	now := "null"
	if !c.Now.IsZero() {
		now = fmt.Sprint(c.Now.UnixMilli())
	}
	tab.Choose("#evidence", c.Evidence)
	tab.Choose("#policy-file", c.Policy)
	tab.Run(fmt.Sprintf("submitForm(%s, %s)", fields, now))
	return Shown{
		Browser:  tab.Browser,
		Headline: tab.Text("#verdict h2") + ": " + tab.Text("#summary"),
		Opening:  tab.Text("#opening"),
		Colour:   colours[browser.Get[string](tab, `document.getElementById("verdict").classList[1]`)],
		Text:     tab.Text("#result"),
		Report:   json.RawMessage(browser.Get[string](tab, "savedReport()")),
	}
}
