// Package browser drives headless Chromium and Firefox for the tests of the log's pages.
// Neither browser can reach anything but loopback.
package browser

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience is for one step on a busy machine.
const patience = 2 * time.Minute

// Keys that [Tab.Press] knows, besides those that type a character.
const (
	KeyBackspace = "\b"
	KeyTab       = "\t"
	KeyEnter     = "\r"
)

// A driver is what each browser does in its own way. All else is JavaScript in the page.
type driver interface {
	navigate(address string) error
	// evaluate runs a script whose value is a string, or the promise of one.
	evaluate(script string) (string, error)
	press(keys string) error
	choose(selector, path string) error
	look(Screen) error
	screenshot() ([]byte, error)
	print() ([]byte, error)
}

var browsers = []struct {
	name     string
	program  string
	variable string // names another program
	start    func(tab *Tab, program string) (driver, error)
}{
	{"chromium", "chromium", "ANCHORLOG_CHROMIUM", startChromium},
	{"firefox", "firefox-esr", "ANCHORLOG_FIREFOX", startFirefox},
}

// A Tab is the one tab of a new browser. Its methods end the test if they fail.
type Tab struct {
	// Browser is "chromium" or "firefox".
	Browser string

	t         *testing.T
	driver    driver
	downloads string

	mu         sync.Mutex
	requests   []string
	complaints []string
}

// Each runs a subtest in each browser, one after the other. It skips that of a browser that is not installed.
// With -short, which the race tests use, it runs only the first: a race in Go needs no second browser to show.
func Each(t *testing.T, test func(*testing.T, *Tab)) {
	for i, browser := range browsers {
		t.Run(browser.name, func(t *testing.T) {
			if i > 0 && testing.Short() {
				t.Skip("skipped: -short takes one browser")
			}
			named := os.Getenv(browser.variable)
			program, err := exec.LookPath(cmp.Or(named, browser.program))
			if err != nil && named == "" {
				t.Skipf("skipped: needs %s on the PATH, or %s", browser.program, browser.variable)
			}
			tab := &Tab{Browser: browser.name, t: t, downloads: t.TempDir()}
			tab.must(err)
			tab.driver, err = browser.start(tab, program)
			if err != nil {
				t.Fatalf("starting %s: %v", program, err)
			}
			tab.Look(Light)
			test(t, tab)
		})
	}
}

func (b *Tab) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *Tab) noteRequest(address string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !strings.HasPrefix(address, "data:") {
		b.requests = append(b.requests, address)
	}
}

func (b *Tab) noteComplaint(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.complaints = append(b.complaints, text)
}

// Requests returns every URL that the tab has asked for.
func (b *Tab) Requests() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.requests)
}

// Complaints returns every uncaught exception and breach of a content security policy.
func (b *Tab) Complaints() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.complaints)
}

// Get returns the value of a JavaScript expression, by way of JSON. It waits for a promise.
func Get[T any](b *Tab, expression string) T {
	b.t.Helper()
	text, err := b.driver.evaluate("Promise.resolve(" + expression + ").then(value => JSON.stringify(value ?? null))")
	b.must(err)
	var value T
	b.must(json.Unmarshal([]byte(text), &value))
	return value
}

// Run runs JavaScript statements in the page's global scope.
func (b *Tab) Run(script string) {
	b.t.Helper()
	_, err := b.driver.evaluate(script + "\n;''")
	b.must(err)
}

// until waits for done to return no error, and ends the test with its last one if that takes too long.
func (b *Tab) until(done func() error) {
	b.t.Helper()
	deadline := time.Now().Add(patience)
	for err := done(); err != nil; err = done() {
		if time.Now().After(deadline) {
			b.t.Fatal(err)
		}
		<-time.After(10 * time.Millisecond)
	}
}

// Wait waits until a JavaScript expression is true. It outlasts a change of page, during which scripts fail.
func (b *Tab) Wait(condition string) {
	b.t.Helper()
	b.until(func() error {
		answer, err := b.driver.evaluate("String(Boolean(" + condition + "))")
		if err == nil && answer != "true" {
			return fmt.Errorf("this never came true: %s", condition)
		}
		return err
	})
}

// Open goes to an address, and waits for the page to load.
func (b *Tab) Open(address string) {
	b.t.Helper()
	b.must(b.driver.navigate(address))
}

// Press presses one key after another.
func (b *Tab) Press(keys string) {
	b.t.Helper()
	b.must(b.driver.press(keys))
}

// Follow presses keys that lead to another page, and returns that page's HTTP status once it has loaded.
func (b *Tab) Follow(keys string) int {
	b.t.Helper()
	b.Run("document.left = true")
	b.Press(keys)
	b.Wait(`!document.left && document.readyState === "complete"`)
	return Get[int](b, `performance.getEntriesByType("navigation")[0].responseStatus`)
}

// Focus gives an element the keyboard.
func (b *Tab) Focus(selector string) {
	b.t.Helper()
	b.Run(fmt.Sprintf("document.querySelector(%q).focus()", selector))
}

// Choose picks a file for a file input.
func (b *Tab) Choose(selector, path string) {
	b.t.Helper()
	path, err := filepath.Abs(path)
	b.must(err)
	b.must(b.driver.choose(selector, path))
}

// Text waits for an element, and returns its text as shown, with single spaces.
func (b *Tab) Text(selector string) string {
	b.t.Helper()
	element := fmt.Sprintf("document.querySelector(%q)", selector)
	b.Wait(element + "?.checkVisibility()")
	return strings.Join(strings.Fields(Get[string](b, element+".innerText")), " ")
}

// Downloaded waits until the browser has saved a file, and returns its content.
func (b *Tab) Downloaded(name string) []byte {
	b.t.Helper()
	var data []byte
	b.until(func() (err error) {
		data, err = os.ReadFile(filepath.Join(b.downloads, name))
		if err == nil && len(data) == 0 {
			return fmt.Errorf("the browser saved nothing in %s", name)
		}
		return err
	})
	return data
}
