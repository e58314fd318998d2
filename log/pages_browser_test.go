package log

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log/internal/browser"
	"github.com/anchorlog/anchorlog/log/internal/pages"
)

func wantText(t *testing.T, tab *browser.Tab, selector, want string) {
	t.Helper()
	if got := tab.Text(selector); !strings.Contains(got, want) {
		t.Errorf("%s shows %q, want %q", selector, got, want)
	}
}

// tabTo presses Tab until the element has the focus, and checks that the focus shows all the way.
func tabTo(t *testing.T, tab *browser.Tab, selector string) {
	t.Helper()
	for range 60 {
		tab.Press(browser.KeyTab)
		if browser.Get[bool](tab, `document.activeElement !== document.body && getComputedStyle(document.activeElement).outlineStyle === "none"`) {
			t.Fatalf("the focus does not show on the way to %s", selector)
		}
		if browser.Get[bool](tab, fmt.Sprintf("document.activeElement.matches(%q)", selector)) {
			return
		}
	}
	t.Fatalf("the keyboard does not reach %s", selector)
}

// The log is behind a proxy that puts it under a path, and its visitor has no mouse.
func TestPagesInABrowser(t *testing.T) { browser.Each(t, testPagesInABrowser) }

func testPagesInABrowser(t *testing.T, tab *browser.Tab) {
	r := newRig(t)
	r.witnesses[0].line = strings.Replace(r.witnesses[0].line, "witness w0", `witness <img/src=x>`, 1)
	r.setPolicy(3, r.witnesses...)
	r.start()
	in := r.newInstall()
	for i := range pages.AnchorsPerPage + 5 {
		in.anchor(100 * (i % 4))
	}
	r.crowd(3)
	r.witnesses[3].set(down)
	in.anchor(1)
	proxy := httptest.NewServer(http.StripPrefix("/logs/1", r.log))
	defer proxy.Close()
	root := proxy.URL + "/logs/1/"
	r.eventually("the page shows all", func() bool {
		page := string(r.request("GET", "/", nil).body)
		return strings.Contains(page, "Not cosigning") && strings.Contains(page, `id="installs">4<`)
	})

	tab.Open(root)
	tab.Inspect("log")
	wantText(t, tab, "#state", "Taking statements")
	wantText(t, tab, "#statements", "29")
	wantText(t, tab, ".witnesses li:first-child", "<img/src=x>")
	wantText(t, tab, ".witnesses li:last-child", "Not cosigning")
	wantText(t, tab, "#quorum", "3 answering: none to spare")
	background := func(s browser.Screen) string {
		tab.Look(s)
		return browser.Get[string](tab, "getComputedStyle(document.body).backgroundColor")
	}
	if background(browser.Dark) == background(browser.Light) {
		t.Error("the dark page is the light one")
	}
	tabTo(t, tab, "a[download='policy.txt']")
	tab.Press(browser.KeyEnter)
	downloaded := must(policy.Parse(tab.Downloaded("policy.txt")))

	tab.Open(root)
	search := func(typed string) int {
		tabTo(t, tab, "input[name=id]") // which selects what is in it
		return tab.Follow(typed + browser.KeyEnter)
	}
	const hostile = `"><script>alert(1)</script>`
	if status := search(hostile); status != http.StatusBadRequest {
		t.Errorf("a wrong id gave HTTP %d", status)
	}
	wantText(t, tab, "#state", "64 hex digits")
	kept := browser.Get[string](tab, `document.querySelector("input[name=id]").value`)
	if kept != hostile {
		t.Errorf("the search box has %q", kept)
	}
	if status := search(strings.Repeat("0", 64)); status != http.StatusNotFound {
		t.Errorf("an unknown id gave HTTP %d", status)
	}
	tab.Inspect("unknown")

	tab.Open(root + "no/such/page")
	tab.Inspect("nowhere")
	wantText(t, tab, "h1", "Nothing is at this address")
	search(`"` + root + "installs/" + in.id().String()[:40] + " " + in.id().String()[40:] + `"`)
	wantText(t, tab, "h1", in.id().String())

	tab.Open(root)
	search(" " + strings.ToUpper(in.id().String()) + " ")
	tab.Inspect("install")
	wantText(t, tab, "h1", in.id().String())
	wantText(t, tab, "#records", "3,601")
	tabTo(t, tab, "a[rel=next]")
	tab.Follow(browser.KeyEnter)
	wantText(t, tab, "tbody tr:last-child", "Joined with no records")

	tabTo(t, tab, "input[name=record]")
	tab.Follow("1,201" + browser.KeyEnter)
	tab.Inspect("record")
	wantText(t, tab, "#found", "Record 1,201 was first anchored by statement 10")
	wantText(t, tab, "tr.found", "Records 1,201 to 1,300")
	tabTo(t, tab, "tr.found a")
	tab.Press(browser.KeyEnter)
	receipt := must(anchor.ParseReceipt(tab.Downloaded(in.id().String()[:12] + "-10.tlog-proof")))
	must(receipt.Verify(downloaded))
	if s := must(anchor.OpenStatement(receipt.Leaf)); s.ID != in.id() || s.Seq != 1300 {
		t.Errorf("the receipt is for %d records of %s", s.Seq, s.ID)
	}

	for _, url := range tab.Requests() {
		if !strings.HasPrefix(url, root) {
			t.Errorf("a page asked for %s", url)
		}
	}
	if complaints := tab.Complaints(); len(complaints) > 0 {
		t.Errorf("the browser complains: %q", complaints)
	}
	tab.Run(`document.body.append(Object.assign(document.createElement("script"), {text: "window.ran = true"}))`)
	if browser.Get[bool](tab, "window.ran === true") {
		t.Error("the content security policy lets a script run")
	}
	r.eventually("the browser reports the script", func() bool { return len(tab.Complaints()) > 0 })
}
