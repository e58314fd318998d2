package browser

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// firefox is driven by WebDriver BiDi.
type firefox struct {
	*bidi
	page   string // the context of the tab
	window string // the context of the browser's own window, which can change preferences
}

// preferences keep Firefox on loopback. It looks up no names, and whatever it wants from
// elsewhere it has to ask of the proxy, which refuses. Loopback never goes through a proxy.
func preferences(proxy *net.TCPAddr) object {
	return object{
		"network.proxy.type":                               1,
		"network.proxy.http":                               proxy.IP.String(),
		"network.proxy.http_port":                          proxy.Port,
		"network.proxy.ssl":                                proxy.IP.String(),
		"network.proxy.ssl_port":                           proxy.Port,
		"network.proxy.allow_bypass":                       false,
		"network.proxy.failover_direct":                    false,
		"network.dns.disabled":                             true,
		"network.trr.mode":                                 5, // no DNS over HTTPS
		"network.http.http3.enable":                        false,
		"network.captive-portal-service.enabled":           false,
		"network.connectivity-service.enabled":             false,
		"media.peerconnection.enabled":                     false,
		"services.settings.server":                         "data:,#remote-settings-dummy/v1",
		"browser.download.alwaysOpenPanel":                 false, // it would take the keyboard
		"dom.ipc.processPrelaunch.enabled":                 false, // spare processes only slow the start
		"layout.css.prefers-color-scheme.content-override": colourSchemes[Light.Scheme],
	}
}

// colourSchemes are the values of the preference that chooses one.
var colourSchemes = map[string]int{"dark": 0, "light": 1}

// Firefox's log has no entry for a breach of a content security policy, so each page is made to write one.
const reportBreaches = `() => addEventListener("securitypolicyviolation", e => console.error("breach of " + e.violatedDirective))`

// launchFirefox runs Firefox with a new profile until the test ends, and returns the address at which it takes commands.
func launchFirefox(tab *Tab, program string) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	tab.t.Cleanup(proxy.Close)
	profile := tab.t.TempDir()
	var settings strings.Builder
	for name, value := range preferences(proxy.Listener.Addr().(*net.TCPAddr)) {
		fmt.Fprintf(&settings, "user_pref(%q, %#v);\n", name, value)
	}
	tab.must(os.WriteFile(filepath.Join(profile, "user.js"), []byte(settings.String()), 0o600))

	// System access is for the colour scheme, which BiDi has no command to change.
	cmd := exec.Command(program, "--headless", "--no-remote", "--profile", profile,
		"--remote-debugging-port", "0", "--remote-allow-system-access", "about:blank")
	// With the last of these, Firefox would rather crash than connect to another machine.
	cmd.Env = append(os.Environ(), "HOME="+profile, "MOZ_CRASHREPORTER_DISABLE=1", "MOZ_DISABLE_NONLOCAL_CONNECTIONS=1")
	// Firefox's own processes share this pipe, so Wait returns only once they too have left the profile.
	var output strings.Builder
	cmd.Stderr = &output
	cmd.WaitDelay = 10 * time.Second
	tab.must(cmd.Start())
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // it is killed
		close(ended)
	}()
	tab.t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		<-ended
	})

	var server struct {
		Host string `json:"ws_host"`
		Port int    `json:"ws_port"`
	}
	tab.until(func() error {
		select {
		case <-ended:
			tab.t.Fatalf("%s ended at once: %s", program, &output)
		default:
		}
		data, err := os.ReadFile(filepath.Join(profile, "WebDriverBiDiServer.json"))
		return cmp.Or(err, json.Unmarshal(data, &server))
	})
	return fmt.Sprintf("ws://%s:%d/session", server.Host, server.Port)
}

func startFirefox(tab *Tab, program string) (driver, error) {
	address := launchFirefox(tab, program)
	ctx, cancel := context.WithCancel(context.Background())
	tab.t.Cleanup(cancel)
	conn, err := dialBiDi(ctx, address, func(event bidiMessage) {
		if event.Method == "network.beforeRequestSent" {
			tab.noteRequest(event.Params.Request.URL)
		} else if event.Params.Level == "error" {
			tab.noteComplaint(event.Params.Text)
		}
	})
	if err != nil {
		return nil, err
	}
	f := &firefox{bidi: conn}
	if err := f.call("session.new", object{"capabilities": object{}}, nil); err != nil {
		return nil, err
	}
	var page struct{ Context string }
	var windows struct{ Contexts []struct{ Context string } }
	err = errors.Join(
		f.call("browsingContext.create", object{"type": "tab"}, &page),
		f.call("browsingContext.getTree", object{"moz:scope": "chrome"}, &windows),
	)
	if err != nil || len(windows.Contexts) == 0 {
		return nil, cmp.Or(err, errors.New("it has no window"))
	}
	f.page = page.Context
	f.window = windows.Contexts[0].Context
	only := []string{f.page}
	return f, errors.Join(
		f.call("session.subscribe", object{"events": []string{"network.beforeRequestSent", "log.entryAdded"}, "contexts": only}, nil),
		f.call("script.addPreloadScript", object{"functionDeclaration": reportBreaches, "contexts": only}, nil),
		f.call("browser.setDownloadBehavior", object{"downloadBehavior": object{"type": "allowed", "destinationFolder": tab.downloads}}, nil),
	)
}

func (f *firefox) navigate(address string) error {
	return f.call("browsingContext.navigate", object{"context": f.page, "url": address, "wait": "complete"}, nil)
}

// A remoteValue is a string, or an element by its id.
type remoteValue struct {
	Value    any
	SharedID string
}

func (f *firefox) evaluateIn(where, script string) (remoteValue, error) {
	var answer struct {
		Result           remoteValue
		ExceptionDetails *struct{ Text string }
	}
	err := f.call("script.evaluate", object{"expression": script, "target": object{"context": where}, "awaitPromise": true}, &answer)
	if answer.ExceptionDetails != nil {
		err = errors.New(answer.ExceptionDetails.Text)
	}
	return answer.Result, err
}

func (f *firefox) evaluate(script string) (string, error) {
	result, err := f.evaluateIn(f.page, script)
	return fmt.Sprint(result.Value), err
}

// webDriverKeys turns our keys into WebDriver's code points for them.
var webDriverKeys = strings.NewReplacer(KeyBackspace, "\ue003", KeyTab, "\ue004", KeyEnter, "\ue006")

func (f *firefox) press(keys string) error {
	var strokes []object
	for _, key := range webDriverKeys.Replace(keys) {
		strokes = append(strokes, object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
	keyboard := object{"type": "key", "id": "keyboard", "actions": strokes}
	return f.call("input.performActions", object{"context": f.page, "actions": []object{keyboard}}, nil)
}

func (f *firefox) choose(selector, path string) error {
	input, err := f.evaluateIn(f.page, fmt.Sprintf("document.querySelector(%q)", selector))
	if err != nil {
		return err
	}
	return f.call("input.setFiles", object{"context": f.page, "element": object{"sharedId": input.SharedID}, "files": []string{path}}, nil)
}

func (f *firefox) look(s Screen) error {
	scheme := fmt.Sprintf(`Services.prefs.setIntPref("layout.css.prefers-color-scheme.content-override", %d)`, colourSchemes[s.Scheme])
	if _, err := f.evaluateIn(f.window, scheme); err != nil {
		return err
	}
	return f.call("browsingContext.setViewport", object{"context": f.page, "viewport": object{"width": s.Width, "height": s.Height}}, nil)
}

func (f *firefox) screenshot() ([]byte, error) {
	var picture struct{ Data []byte }
	err := f.call("browsingContext.captureScreenshot", object{"context": f.page, "origin": "document"}, &picture)
	return picture.Data, err
}

func (f *firefox) print() ([]byte, error) {
	var pdf struct{ Data []byte }
	a4 := object{"width": 21, "height": 29.7}
	err := f.call("browsingContext.print", object{"context": f.page, "page": a4}, &pdf)
	return pdf.Data, err
}
