package browser

import (
	"context"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// chromium is driven by the DevTools protocol.
type chromium struct {
	ctx context.Context
	tab *Tab
}

func startChromium(tab *Tab, program string) (driver, error) {
	c := &chromium{tab: tab}
	// chromedp turns the sandbox off for root only.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		chromedp.WSURLReadTimeout(patience))
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	tab.t.Cleanup(release)
	ctx, cancel := chromedp.NewContext(allocator, chromedp.WithListener(c.note))
	tab.t.Cleanup(cancel)
	c.ctx = ctx
	// The browser lives as long as the context of the first step, so that has no timeout.
	if err := chromedp.Do(ctx); err != nil {
		return nil, err
	}
	_, err := chromedp.CallBrowser(ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{
		Behavior: cdpbrowser.SetDownloadBehaviorBehaviorAllow, DownloadPath: tab.downloads,
	})
	return c, err
}

func (c *chromium) note(event any) {
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		c.tab.noteRequest(e.Request.URL)
	case *cdplog.EventEntryAdded:
		if e.Entry.Level == "error" && e.Entry.Source != "network" {
			c.tab.noteComplaint(e.Entry.Text)
		}
	case *runtime.EventExceptionThrown:
		text := e.ExceptionDetails.Text
		if e.ExceptionDetails.Exception != nil {
			text += " " + e.ExceptionDetails.Exception.Description
		}
		c.tab.noteComplaint(text)
	}
}

func run[T any](c *chromium, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (c *chromium) do(steps ...chromedp.Action[chromedp.Void]) error {
	_, err := run(c, chromedp.Steps(steps...))
	return err
}

func (c *chromium) navigate(address string) error { return c.do(chromedp.Navigate(address)) }

func (c *chromium) evaluate(script string) (string, error) {
	return run(c, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
}

func (c *chromium) press(keys string) error { return c.do(chromedp.KeyEvent(keys)) }

func (c *chromium) choose(selector, path string) error {
	return c.do(chromedp.SetUploadFiles(chromedp.CSS(selector), []string{path}))
}

func (c *chromium) look(s Screen) error {
	scheme := chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: s.Scheme}},
		})
		return err
	})
	return c.do(chromedp.EmulateViewport(s.Width, s.Height), scheme)
}

func (c *chromium) screenshot() ([]byte, error) { return run(c, chromedp.FullScreenshot(100)) }

func (c *chromium) print() ([]byte, error) {
	return run(c, chromedp.PrintToPDF(chromedp.PDFPaper(chromedp.PaperA4)))
}
