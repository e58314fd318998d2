package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/chromedp/chromedp"
)

// benchBrowser compares verify.html in Chromium with an offline audit of the same pack.
func benchBrowser(b *bench) error {
	dev, err := b.startDev("dev")
	if err != nil {
		return err
	}
	records := b.scaled(1_000_000)
	home, pack := b.path("home"), b.path("pack.zip")
	in, err := b.newHome(dev, home, records)
	if err != nil {
		return err
	}
	for _, args := range [][]string{{"submit", home}, {"pack", home, "-o", pack}} {
		if _, err := b.runAnchorlog("", args...); err != nil {
			return err
		}
	}
	page, err := b.saveVerifier(dev)
	if err != nil {
		return err
	}
	if err := dev.stop(); err != nil {
		return err
	}
	tab, err := b.startChromium()
	if err != nil {
		return err
	}

	const asOf = "1d"
	fields := map[string]string{"policy": string(dev.policy.Source), "installs": in.ID().String(), "as-of": asOf}
	var commandSeconds, pageSeconds, pauses spread
	ratios, err := inRounds(func() (float64, error) {
		command, err := medianOf(3, func() error {
			_, err := b.runAnchorlog("", "audit", pack, "--offline", "--policy", dev.policyPath, "--install", in.ID().String(), "--as-of", asOf)
			return err
		})
		if err != nil {
			return 0, err
		}
		check, err := checkInPage(tab, page, pack, fields)
		if err != nil {
			return 0, err
		}
		if !check.Report.OK || check.Report.Anchored != records {
			return 0, fmt.Errorf("the page does not find %d records as anchored: %s", records, check.Summary)
		}
		commandSeconds = append(commandSeconds, command.Seconds())
		pageSeconds = append(pageSeconds, check.Seconds)
		pauses = append(pauses, check.LongestPauseMS)
		return check.Seconds / command.Seconds(), nil
	})
	if err != nil {
		return err
	}
	b.note(fmt.Sprintf("audit --offline of a pack of %d records", records), "%s s", commandSeconds.format("%.2f"))
	b.note("verify.html in Chromium, on the same pack", "%s s", pageSeconds.format("%.1f"))
	b.checkAtMost("the page's time against the command's", 20, ratios)
	b.note("longest pause of the page's thread", "%s ms", pauses.format("%.0f"))
	return nil
}

// saveVerifier saves the page that is built into the binary under test, and returns its address on disk.
func (b *bench) saveVerifier(dev *devLog) (string, error) {
	response, err := http.Get("http://" + dev.addr + "/verify.html")
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the log answers %s for verify.html", response.Status)
	}
	page, err := io.ReadAll(response.Body)
	if err != nil {
		return "", err
	}
	address := url.URL{Scheme: "file", Path: b.path("verify.html")}
	return address.String(), os.WriteFile(address.Path, page, 0o644)
}

// startChromium returns the tab of a headless Chromium that can resolve no name, and ends with the section.
func (b *bench) startChromium() (context.Context, error) {
	program := cmp.Or(os.Getenv("ANCHORLOG_CHROMIUM"), "chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"),
		chromedp.WSURLReadTimeout(2*time.Minute))
	allocator, release := chromedp.NewExecAllocator(b.ctx, options...)
	tab, closeTab := chromedp.NewContext(allocator)
	b.cleanup = append(b.cleanup, release, closeTab)
	if err := chromedp.Do(tab); err != nil {
		return nil, fmt.Errorf("starting %s (ANCHORLOG_CHROMIUM can name another): %w", program, err)
	}
	return tab, nil
}

// A pageCheck is what came of one press of the page's button.
type pageCheck struct {
	Seconds        float64 // from the press to the verdict
	LongestPauseMS float64 // between two turns of a timer that asks for one every 4 ms
	Summary        string
	Report         struct {
		OK       bool
		Anchored int
	}
}

// pressCheck fills in the form, presses the button, and gives a pageCheck. It catches the saved report on its way to the disk.
const pressCheck = `(async (fields) => {
	const byID = (id) => document.getElementById(id);
	for (const [id, value] of Object.entries(fields)) byID(id).value = value;
	const start = performance.now();
	let lastTurn = start;
	let longestPauseMS = 0;
	byID("check").click();
	while (!byID("verdict")) {
		await new Promise((resolve) => setTimeout(resolve, 4));
		longestPauseMS = Math.max(longestPauseMS, performance.now() - lastTurn);
		lastTurn = performance.now();
	}
	let saved;
	URL.createObjectURL = (blob) => { saved = blob; };
	HTMLAnchorElement.prototype.click = () => {};
	byID("save").click();
	const report = JSON.parse(await saved.text());
	return {seconds: (lastTurn - start) / 1000, longestPauseMS, summary: byID("summary").textContent, report};
})(%s)`

// checkInPage loads the page afresh, and has it check a pack. The fields are by their ids.
func checkInPage(tab context.Context, page, pack string, fields map[string]string) (pageCheck, error) {
	ctx, cancel := context.WithTimeout(tab, 20*time.Minute)
	defer cancel()
	fieldsJSON, err := json.Marshal(fields)
	if err != nil {
		return pageCheck{}, err
	}
	err = chromedp.Do(ctx, chromedp.Navigate(page), chromedp.SetUploadFiles(chromedp.CSS("#evidence"), []string{pack}))
	if err != nil {
		return pageCheck{}, err
	}
	return chromedp.Run(ctx, chromedp.Evaluate[pageCheck](fmt.Sprintf(pressCheck, fieldsJSON), chromedp.EvalAwaitPromise))
}
