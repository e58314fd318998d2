package main

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/report"
	"github.com/anchorlog/anchorlog/cmd/internal/report/reporttest"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/log/devlog"
)

// A reportRig is a log, and a folder of homes to report on.
type reportRig struct {
	t   *testing.T
	dir string
	log *devlog.Server
	ids map[string]string // by home
}

func newReportRig(t *testing.T) *reportRig {
	dir := t.TempDir()
	l, err := devlog.Start(filepath.Join(dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return &reportRig{t: t, dir: dir, log: l, ids: map[string]string{}}
}

func (r *reportRig) path(names ...string) string {
	return filepath.Join(r.dir, filepath.Join(names...))
}

// run demands an exit code, and returns stdout.
func (r *reportRig) run(code int, stdin string, args ...string) string {
	r.t.Helper()
	var stdout, stderr strings.Builder
	root := newRoot()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	got := cli.Finish(root.ExecuteContextC(r.t.Context()))
	if got != code {
		r.t.Fatalf("%v: exit code %d, want %d\n%s%s", args, got, code, &stdout, &stderr)
	}
	return stdout.String()
}

func (r *reportRig) write(path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

func (r *reportRig) record(home string, n int) {
	r.run(0, strings.Repeat(`{"event":"deploy","detail":{}}`+"\n", n), "record", r.path(home))
}

// anchorTen makes a home with statements of 4 and of 10 records, and returns its lines.
func (r *reportRig) anchorTen(home string) []string {
	r.ids[home] = strings.TrimSpace(r.run(0, "", "init", r.path(home), "--policy", r.log.PolicyPath))
	for _, n := range []int{4, 6} {
		r.record(home, n)
		r.run(0, "", "submit", r.path(home), "--retry-for", "1m")
	}
	return slices.Collect(strings.Lines(manualPage(r.t, r.path(home, "audit.jsonl"))))
}

func (r *reportRig) setChain(home string, lines []string) {
	r.write(r.path(home, "audit.jsonl"), strings.Join(lines, ""))
}

// allMatches returns the groups of each match, joined by spaces.
func allMatches(pattern, text string) (found []string) {
	for _, groups := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, strings.TrimSpace(strings.Join(groups[1:], " ")))
	}
	return found
}

// reportCases are homes of ten anchored records, and what then happens to them.
var reportCases = []struct {
	home   string
	change func(r *reportRig, home string, lines []string)
	code   int
	// verdict is followed by the reason, and unproved has the first and last record of each band of the chart.
	verdict  string
	unproved []string
	says     string
}{
	{"intact", func(*reportRig, string, []string) {}, 0, "OK", nil, "complete as of"},
	{"tail", func(r *reportRig, home string, _ []string) { r.record(home, 3) }, 0, "OK", []string{"11 13"}, "Nothing vouches for the 3 records"},
	{"closed", func(r *reportRig, home string, _ []string) { r.run(0, "", "close", r.path(home)) }, 0, "OK", nil, "closed by 2"},
	{"after-close", func(r *reportRig, home string, _ []string) {
		r.run(0, "", "close", r.path(home))
		r.record(home, 2)
	}, 1, "FAILED after-close", []string{"11 12"}, "Records 1 to 10: proved unchanged. Records 11 to 12: not proved."},
	{"cut", func(r *reportRig, home string, lines []string) {
		r.setChain(home, lines[:6])
	}, 1, "FAILED truncated", []string{"5 10"}, "Records 1 to 4: proved unchanged. Records 5 to 6: not proved."},
	{"start-lost", func(r *reportRig, home string, lines []string) {
		r.setChain(home, lines[4:])
	}, 1, "FAILED truncated", []string{"1 10"}, "No record that was handed over is proved unchanged."},
	{"changed", func(r *reportRig, home string, lines []string) {
		lines[1] = strings.Replace(lines[1], "deploy", "review", 1)
		r.setChain(home, append(lines, lines[9]))
	}, 1, "FAILED rewritten", []string{"1 10", "11 11"}, "differs from the records that were registered"},
	{"erased", func(r *reportRig, home string, _ []string) { r.setChain(home, nil) }, 1, "FAILED erased", []string{"1 10"}, "none of them is in"},
}

const (
	verdictAttributes = ` data-verdict="([^"]*)" data-reason="([^"]*)"`
	findingsOnPage    = `class="finding"` + verdictAttributes
)

func TestReportsAgreeInEveryForm(t *testing.T) {
	t.Parallel()
	r := newReportRig(t)
	var roster string
	reports := map[string]*audit.Report{}
	for _, c := range reportCases {
		c.change(r, c.home, r.anchorTen(c.home))
		roster += fmt.Sprintln(r.ids[c.home], c.home, c.home)
		doc := r.run(c.code, "", "audit", r.path(c.home), "--install", r.ids[c.home], "--policy", r.log.PolicyPath, "--json", "--html", r.path(c.home+".html"))
		var result audit.Report
		if err := json.Unmarshal([]byte(doc), &result); err != nil {
			t.Fatal(err)
		}
		reports[c.home] = &result

		page := manualPage(t, r.path(c.home+".html"))
		checkVerdictOnPage(t, c.home, page, c.verdict, c.says, &result)
		checkPlainWords(t, c.home, page)
		bands := allMatches(`<rect class="band-(?:wrong|open)" data-first="(\d+)" data-last="(\d+)"`, page)
		if !slices.Equal(bands, c.unproved) {
			t.Errorf("%s: the chart marks %q, want %q", c.home, bands, c.unproved)
		}
	}

	r.write(r.path("roster"), roster)
	args := []string{"audit", "--roster", r.path("roster"), "--policy", r.log.PolicyPath}
	text := r.run(cli.ExitWrong, "", append(args, "--html", r.path("fleet.html"))...)
	page := manualPage(t, r.path("fleet.html"))
	checkPlainWords(t, "the fleet", page)
	sheet, err := csv.NewReader(strings.NewReader(r.run(cli.ExitWrong, "", append(args, "--csv")...))).ReadAll()
	if err != nil || len(sheet) != len(reportCases)+1 {
		t.Fatal(err, sheet)
	}
	for _, c := range reportCases {
		result := reports[c.home]
		section := allMatches(`(?s)(<section class="row [^>]*data-install="`+r.ids[c.home]+`".*?</section>)`, page)
		checkVerdictOnPage(t, c.home+" in the fleet", strings.Join(section, ""), c.verdict, c.says, result)
		checkRowInSheet(t, sheet, c.home, result)
		row := allMatches(`(?m)^`+c.home+` +\w{8} +(\S+) +10 .*`+report.Activity(result), text)
		if len(row) != 1 || !strings.HasSuffix(strings.ToLower(c.verdict), row[0]) || !strings.Contains(text, result.Evidence.FileSHA256) {
			t.Errorf("%s: the table has %q:\n%s", c.home, row, text)
		}
		for _, f := range result.Findings {
			if !strings.Contains(text, f.Detail) {
				t.Errorf("%s: the fleet's text lacks %q", c.home, f.Detail)
			}
		}
	}
	t.Run("on a phone", func(t *testing.T) {
		checkPagesFit(t, 320, r.path("fleet.html"), r.path("changed.html"), r.path("tail.html"))
	})
}

// checkVerdictOnPage takes the page of one audit, or a row of a fleet's.
func checkVerdictOnPage(t *testing.T, name, page, verdict, says string, r *audit.Report) {
	t.Helper()
	verdicts := allMatches(verdictAttributes, page)
	if len(verdicts) == 0 || verdicts[0] != verdict {
		t.Errorf("%s: the verdicts are %q, want %q first", name, verdicts, verdict)
	}
	var findings []string
	wanted := []string{says, report.Activity(r), r.Evidence.File, r.Evidence.FileSHA256}
	for _, f := range r.Findings {
		findings = append(findings, "FAILED "+string(f.Reason))
		wanted = append(wanted, f.Detail)
	}
	if !slices.Equal(allMatches(findingsOnPage, page), findings) {
		t.Errorf("%s: the findings are %q, want %q", name, allMatches(findingsOnPage, page), findings)
	}
	for _, words := range wanted {
		if words == "" || !strings.Contains(html.UnescapeString(page), words) {
			t.Errorf("%s: the page lacks %q", name, words)
		}
	}
	if strings.Contains(page, "complete as of") != (r.OK && r.Unanchored == 0) {
		t.Errorf("%s: \"complete\" does not follow the verdict and the %d unanchored records", name, r.Unanchored)
	}
	if len(allMatches(`(What to do</h2>\s<ol><li>\w|Next:</b> \w)`, page)) != 1 {
		t.Errorf("%s: there is no next step", name)
	}
}

func checkRowInSheet(t *testing.T, sheet [][]string, label string, r *audit.Report) {
	t.Helper()
	at := slices.IndexFunc(sheet, func(row []string) bool { return row[0] == label })
	if at < 0 {
		t.Fatalf("the CSV has no row for %s", label)
	}
	for column, want := range map[string]any{
		"verdict": report.Verdict(r.Reason), "reason": r.Reason, "records": r.Records, "anchored": 10, "matched": r.Matched, "unanchored": r.Unanchored,
		"lastStatement": display.Time(r.LastStatement), "closed": display.YesOrNo(strings.Contains(label, "close")), "fileSha256": r.Evidence.FileSHA256,
	} {
		got := sheet[at][slices.Index(sheet[0], column)]
		if got != fmt.Sprint(want) {
			t.Errorf("%s: %s is %q in the CSV, want %v", label, column, got, want)
		}
	}
}

// notProse matches markup, and the elements that hold names, paths and records.
var notProse = regexp.MustCompile(`(?s)<code.*?</code>|<pre.*?</pre>|<bdi.*?</bdi>|<[^>]*>`)

func checkPlainWords(t *testing.T, name, page string) {
	t.Helper()
	_, page, _ = strings.Cut(page, "<body>")
	body, glossary, _ := strings.Cut(page, `<section id="terms">`)
	openings := strings.Join(allMatches(`<p class="opening">(.+?)</p>`, body), " ")
	if openings == "" {
		t.Errorf("%s: there is no opening sentence", name)
	}
	explained := strings.Join(allMatches(`<dt>(.*?)</dt>`, glossary), " ") + " " + strings.Join(allMatches(`called its (\w+)`, glossary), " ")
	for _, word := range reporttest.Jargon {
		if reporttest.UsesWord(openings, word) {
			t.Errorf("%s: %q is in an opening sentence: %s", name, word, openings)
		}
		if reporttest.UsesWord(notProse.ReplaceAllString(body, " "), word) && !reporttest.UsesWord(explained, word) {
			t.Errorf("%s: %q is not explained", name, word)
		}
	}
	for _, reason := range allMatches(`class="finding" data-verdict="[^"]*" data-reason="([^"]*)"`, body) {
		if !strings.Contains(explained, "“"+reason+"”") {
			t.Errorf("%s: the finding %q is not explained", name, reason)
		}
	}
}

// checkPagesFit shows each page in a frame of that width, in which it must not scroll sideways.
func checkPagesFit(t *testing.T, width int, pages ...string) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on the PATH")
	}
	frames := "<!doctype html><meta charset=utf-8>"
	for _, page := range pages {
		frames += fmt.Sprintf(`<iframe width="%d" srcdoc="%s"></iframe>`, width, html.EscapeString(manualPage(t, page)))
	}
	frames += `<script>onload = () => {
		const pages = [...document.querySelectorAll("iframe")].map(frame => frame.contentDocument.documentElement);
		const measure = page => page.querySelectorAll("h1").length + " heading, " + (page.scrollWidth - page.clientWidth) + " too wide";
		document.body.textContent = pages.map(measure).join("; ");
	}</script>`
	dir := t.TempDir()
	path := filepath.Join(dir, "frames.html")
	if err := os.WriteFile(path, []byte(frames), 0o600); err != nil {
		t.Fatal(err)
	}
	dom, err := exec.CommandContext(t.Context(), chromium, "--headless", "--no-sandbox", "--disable-background-networking",
		"--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir="+filepath.Join(dir, "profile"), "--dump-dom", path).Output()
	if err != nil || strings.Count(string(dom), "1 heading, 0 too wide") != len(pages) {
		t.Errorf("%v: %.500s", err, dom)
	}
}

func TestAPageTellsAWrongIDFromAWrongPolicy(t *testing.T) {
	t.Parallel()
	r, other := newReportRig(t), newReportRig(t)
	r.anchorTen("home")
	r.run(0, "", "pack", r.path("home"), "-o", r.path("pack.zip"))
	r.run(0, "", "disclose", r.path("home"), "--record", "2", "-o", r.path("disclosure"))
	// This policy has the right log, and another log's witnesses.
	logLine := regexp.MustCompile(`(?m)^log .*$`)
	ownLog := logLine.FindString(manualPage(t, r.log.PolicyPath))
	r.write(r.path("strangers"), logLine.ReplaceAllLiteralString(manualPage(t, other.log.PolicyPath), ownLog))

	id, wrongID := r.ids["home"], strings.Repeat("ab", 32)
	const aboutID, aboutPolicy = "is about another id", "is about the right id"
	for _, c := range []struct {
		evidence, id, policy string
		code                 int
		opening, step        string
	}{
		{"pack.zip", wrongID, r.log.PolicyPath, cli.ExitUnknown, aboutID, "Compare the id"},
		{"disclosure", wrongID, r.log.PolicyPath, cli.ExitUnknown, aboutID, "Compare the id"},
		{"home", wrongID, r.log.PolicyPath, cli.ExitWrong, "No record is registered under the name", "Confirm the id"},
		{"pack.zip", id, other.log.PolicyPath, cli.ExitUnknown, aboutPolicy, "Confirm the policy"},
		{"pack.zip", id, r.path("strangers"), cli.ExitUnknown, aboutPolicy, "Confirm the policy"},
		{"disclosure", id, r.path("strangers"), cli.ExitUnknown, aboutPolicy, "Confirm the policy"},
		{"home", id, r.path("strangers"), cli.ExitUnknown, "an answer that this audit could not confirm", "Confirm the policy"},
	} {
		r.run(c.code, "", "audit", r.path(c.evidence), "--install", c.id, "--policy", c.policy, "--html", r.path("page.html"))
		page := manualPage(t, r.path("page.html"))
		checkPlainWords(t, c.evidence, page)
		opening, steps := allMatches(`<p class="opening">(.*)</p>`, page), allMatches(`<ol><li>(.*?)</li>`, page)
		if !strings.Contains(opening[0], c.opening) || !strings.HasPrefix(steps[0], c.step) || strings.Contains(page, `class="verdict ok"`) {
			t.Errorf("%+v: the page says %q and %q", c, opening, steps)
		}
	}
}
