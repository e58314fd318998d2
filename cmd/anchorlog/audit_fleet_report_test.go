package main

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"html"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/report"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

// A fleetReportRig adds a fleet, in the folder "fleet", and a folder "packs".
type fleetReportRig struct {
	*reportRig
	fleetID string
}

func newFleetReportRig(t *testing.T) *fleetReportRig {
	r := &fleetReportRig{reportRig: newReportRig(t)}
	r.fleetID = strings.TrimSpace(r.run(0, "", "fleet", "init", r.path("fleet"), "--policy", r.log.PolicyPath))
	if err := os.Mkdir(r.path("packs"), 0o700); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *fleetReportRig) newKey(home string, flags ...string) string {
	r.ids[home] = strings.TrimSpace(r.run(0, "", append([]string{"init", r.path(home), "--policy", r.log.PolicyPath}, flags...)...))
	return r.ids[home]
}

func (r *fleetReportRig) enrol(id, machine string, flags ...string) {
	r.run(0, "", append([]string{"fleet", "enrol", r.path("fleet"), id, machine}, flags...)...)
}

func (r *fleetReportRig) anchor(home string, records int) {
	r.record(home, records)
	r.run(0, "", "submit", r.path(home), "--retry-for", "1m")
}

func (r *fleetReportRig) handOver(homes ...string) {
	for _, home := range homes {
		r.run(0, "", "pack", r.path(home), "-o", r.path("packs", home+".zip"))
	}
}

// fleetForms are the four forms of one report. Each row of the sheet has its cells by their columns' names.
type fleetForms struct {
	result     fleet.Result
	text, page string
	sheet      []map[string]string
}

// auditInAllForms demands that the forms agree. It writes the page to NAME.html.
func (r *fleetReportRig) auditInAllForms(name string, code int, flags ...string) *fleetForms {
	r.t.Helper()
	args := []string{"audit", r.path("packs"), "--fleet", r.fleetID, "--fleet-pack", r.path(name + ".zip"), "--policy", r.log.PolicyPath, "--offline"}
	args = slices.Concat(args, flags)
	forms := &fleetForms{text: r.run(code, "", append(args, "--html", r.path(name+".html"))...)}
	forms.page = manualPage(r.t, r.path(name+".html"))
	if err := json.Unmarshal([]byte(r.run(code, "", append(args, "--json")...)), &forms.result); err != nil {
		r.t.Fatal(err)
	}
	rows, err := csv.NewReader(strings.NewReader(r.run(code, "", append(args, "--csv")...))).ReadAll()
	if err != nil || len(rows) != len(forms.result.Machines)+2 {
		r.t.Fatal(err, rows)
	}
	for _, row := range rows[1:] {
		cells := map[string]string{}
		for i, cell := range row {
			cells[rows[0][i]] = cell
		}
		forms.sheet = append(forms.sheet, cells)
	}
	checkPlainWords(r.t, name, forms.page)
	forms.checkVerdict(r.t)
	for _, m := range forms.result.Machines {
		forms.checkMachine(r.t, m)
	}
	return forms
}

func (r *fleetReportRig) packFleet(name string) {
	r.run(0, "", "fleet", "pack", r.path("fleet"), "-o", r.path(name+".zip"))
}

// demand looks for each of the words in the text, the page and the sheet.
func (f *fleetForms) demand(t *testing.T, wanted ...string) {
	t.Helper()
	for name, form := range map[string]string{"text": f.text, "page": html.UnescapeString(f.page), "CSV": fmt.Sprint(f.sheet)} {
		for _, words := range wanted {
			if !strings.Contains(form, words) {
				t.Errorf("the %s lacks %q; the text is:\n%s", name, words, f.text)
			}
		}
	}
}

func (f *fleetForms) checkVerdict(t *testing.T) {
	t.Helper()
	verdict := strings.TrimSpace(report.Verdict(f.result.Reason) + " " + string(f.result.Reason))
	if f.result.OK && f.result.Proved == 0 {
		verdict = "NOT AUDITED"
	}
	headline, _, _ := strings.Cut(f.text, "\n")
	whole := f.sheet[0]
	inSheet := strings.TrimSpace(whole["verdict"] + " " + whole["reason"])
	if headline != verdict+": "+whole["summary"] || inSheet != verdict || allMatches(verdictAttributes, f.page)[0] != verdict {
		t.Errorf("the verdict is %q, but the text has %q, the CSV %q and the page %q", verdict, headline, inSheet, allMatches(verdictAttributes, f.page))
	}
	for _, top := range []string{headline, allMatches(`<h1>(.*)</h1>`, f.page)[0]} {
		if strings.Contains(top, display.Count(f.result.Exceptions, "exception")) != (f.result.Exceptions > 0) {
			t.Errorf("%q does not count %d exceptions", top, f.result.Exceptions)
		}
	}
	f.demand(t, whole["summary"])
	for _, own := range f.result.Fleets {
		f.demand(t, own.ID.String())
	}
	for _, finding := range f.result.Findings {
		f.demand(t, display.Text(finding.Detail))
	}
	if strings.Contains(f.text, "complete") {
		t.Errorf("the text calls something complete:\n%s", f.text)
	}
}

func (f *fleetForms) checkMachine(t *testing.T, m *fleet.Machine) {
	t.Helper()
	at := slices.IndexFunc(f.sheet, func(row map[string]string) bool { return row["machine"] == display.Cell(m.Name) })
	if at < 0 {
		t.Fatalf("the CSV has no row for %q", m.Name)
	}
	row := f.sheet[at]
	for column, want := range map[string]any{
		"verdict": report.Verdict(m.Reason), "reason": m.Reason, "exceptions": len(m.Exceptions), "proved": m.Proved, "unanchored": m.Unanchored,
	} {
		if row[column] != fmt.Sprint(want) {
			t.Errorf("%q: %s is %q in the CSV, want %v", m.Name, column, row[column], want)
		}
	}
	// The row has the same place in every form.
	onPage := allMatches(`<section class="row \w+"`+verdictAttributes+` data-install="(\w+)"`, f.page)[at-1]
	if onPage != fmt.Sprintf("%s %s %s", report.Verdict(m.Reason), m.Reason, m.Keys[0].ID) {
		t.Errorf("%q: the page has %q", m.Name, onPage)
	}
	inText := strings.Join(strings.Fields(strings.Split(f.text, "\n")[at+2]), " ")
	result := cmp.Or(string(m.Reason), "ok")
	if inText != fmt.Sprintf("%s %s %d %s %s", display.Text(m.Name), result, m.Proved, row["lastAnchor"], row["summary"]) {
		t.Errorf("%q: the table has %q", m.Name, inText)
	}
	for _, key := range m.Keys {
		f.demand(t, key.ID.String(), "enrolled by "+display.Time(key.Enrolled))
	}
	for _, e := range m.Exceptions {
		f.demand(t, "Declared by "+display.Time(e.Declared), "A restore from a backup and a rewrite look alike")
	}
	for _, chain := range m.Chains {
		for _, r := range chain.Reports {
			f.demand(t, r.Evidence.FileSHA256)
		}
	}
}

func (f *fleetForms) demandHeadline(t *testing.T, pattern string) {
	t.Helper()
	if len(allMatches(`^`+pattern+`\n`, f.text)) != 1 {
		t.Errorf("the headline is not %q:\n%s", pattern, f.text)
	}
}

// These would act in a page, a spreadsheet and a terminal.
const (
	hostileName   = "=1+1<img src=x>\u202eko\u009b2J"
	hostileReason = `</q><script>alert(1)</script>";=cmd|x` + "\u2066"
)

func TestAnAnchoredFleetsReportsAgreeInEveryForm(t *testing.T) {
	t.Parallel()
	r := newFleetReportRig(t)
	r.newKey("early")
	r.anchor("early", 1)
	lines := fmt.Sprintf("%s early\n%s tail\n%s left-out\n%s idle\n%s ci --job\n%s ci --job\n",
		r.ids["early"], r.newKey("tail"), r.newKey("left-out"), r.newKey("idle"), r.newKey("done"), r.newKey("open"))
	r.run(0, lines, "fleet", "enrol", r.path("fleet"))
	for _, home := range []string{"tail", "left-out", "done", "open"} {
		r.anchor(home, 2)
	}
	r.record("tail", 3)
	r.run(0, "", "close", r.path("done"))
	r.run(0, "", "fleet", "retire", r.path("fleet"), r.ids["early"], "--reason", hostileReason)

	// The laptop anchors 4 and then 9 records, is restored to 5, and anchors 7 in a new chain.
	oldKey := r.newKey("laptop")
	r.enrol(oldKey, hostileName)
	r.anchor("laptop", 4)
	r.record("laptop", 1)
	chain, seal := manualPage(t, r.path("laptop", "audit.jsonl")), manualPage(t, r.path("laptop", "chain-head.json"))
	r.anchor("laptop", 4)
	r.write(r.path("laptop", "audit.jsonl"), chain)
	r.write(r.path("laptop", "chain-head.json"), seal)
	r.run(0, "", "close", r.path("laptop"), "--at-anchor")
	r.run(0, "", "fleet", "declare", r.path("fleet"), oldKey, "--lost-after", "5", "--reason", hostileReason)
	r.enrol(r.newKey("laptop", "--new-key"), hostileName, "--new-chain")
	r.anchor("laptop", 2)
	r.handOver("early", "tail", "done", "open", "laptop")
	r.packFleet("all")
	announced := time.Now().Truncate(time.Second).Add(time.Second)
	<-time.After(time.Until(announced))
	inTime := "--declared-before=" + display.Time(announced)

	all := r.auditInAllForms("all", cli.ExitWrong, inTime, "--fleet-as-of=1h", "--max-lag=1h")
	all.demandHeadline(t, `FAILED withheld: 5 of 6 machines pass as of 2\S+Z, with 1 exception; 1 failed; `+
		`14 records proved; 3 records unanchored; nothing anchored by 1 machine`)
	all.demand(t, "Records 1 to 4: proved unchanged. Record 5: said to survive, but not proved. Records 6 to 9: lost or replaced.",
		"11 entries proved", "At "+display.Time(announced), "as the auditor chose (--fleet-as-of)", "every record anchored within 1h",
		"1 key not shown to be enrolled first", "1 job left open", "retired", "That every machine was enrolled")
	if all.sheet[1]["machine"] != "left-out" || all.sheet[2]["machine"] != "'"+display.Text(hostileName) {
		t.Errorf("the gravest must come first, and then the exception: %v", all.sheet)
	}
	checkStrangersText(t, all)
	for _, term := range []string{"Announced", "Declare", "Enrol", "Enrolled first", "Entry", "Exception", "Fleet", "Job", "Retired"} {
		if !strings.Contains(all.page, "<dt>"+term+"</dt>") {
			t.Errorf("the glossary lacks %q", term)
		}
	}
	t.Run("on a phone", func(t *testing.T) { checkPagesFit(t, 320, r.path("all.html")) })

	// One file serves both of the laptop's chains. Its records count once, and none as unanchored.
	laptop := r.auditInAllForms("all", 0, inTime, "--machine", hostileName)
	laptop.demandHeadline(t, `OK: only 1 of 6 machines was audited, and it passes as of 2\S+Z, with 1 exception; 7 records proved`)
	checkStrangersText(t, laptop)
	if strings.Contains(laptop.page, `class="verdict ok"`) || strings.Contains(laptop.page, "<svg") {
		t.Error("an exception must not be green, and two chains have no one timeline")
	}

	undated := r.auditInAllForms("all", cli.ExitUnknown, "--machine", hostileName)
	tooSoon := "--declared-before=" + display.Time(announced.Add(-time.Hour))
	late := r.auditInAllForms("all", cli.ExitUnknown, tooSoon, "--machine", hostileName)
	undated.demand(t, "the auditor has not said when the audit was announced")
	late.demand(t, "not shown to be before the audit was announced")
	if !strings.Contains(allMatches(`<p class="opening">(.*)</p>`, undated.page)[0], "records were lost. Nothing shows that it said so before") {
		t.Errorf("the page opens with %q", allMatches(`<p class="opening">(.*)</p>`, undated.page))
	}

	tail := r.auditInAllForms("all", 0, "--machine", "tail")
	bands := allMatches(`<rect class="band-open" data-first="(\d+)" data-last="(\d+)"`, tail.page)
	if !slices.Equal(bands, []string{"3 5"}) || !strings.Contains(tail.page, "Nothing vouches for 3 records") {
		t.Errorf("the chart marks %q, in:\n%s", bands, tail.page)
	}
}

func checkStrangersText(t *testing.T, f *fleetForms) {
	t.Helper()
	if strings.ContainsAny(f.text+f.page+fmt.Sprint(f.sheet), "\u202e\u2066\u009b") {
		t.Error("a control character got through")
	}
	if len(allMatches(`<img|<script`, f.page)) > 0 || !strings.Contains(html.UnescapeString(f.page), "<q><bdi>"+display.Text(hostileReason)) {
		t.Error("the page does not show the name and the reason as text")
	}
	if !strings.Contains(f.text, strconv.Quote(hostileReason)) {
		t.Errorf("the text does not quote the reason:\n%s", f.text)
	}
	for _, row := range f.sheet {
		for column, cell := range row {
			if len(allMatches(`(^|;)[\s"]*[=+@-]`, cell)) > 0 {
				t.Errorf("%s has a formula: %q", column, cell)
			}
		}
	}
}

func TestAnAnchoredFleetsReportClaimsNothingThatWasNotChecked(t *testing.T) {
	t.Parallel()
	r := newFleetReportRig(t)
	r.packFleet("empty")
	r.auditInAllForms("empty", 0).demandHeadline(t, `NOT AUDITED: the fleet has enrolled no machine as of 2\S+Z, so nothing was audited`)

	r.enrol(r.newKey("home"), "laptop")
	r.packFleet("idle")
	r.auditInAllForms("idle", 0).demandHeadline(t, `NOT AUDITED: 1 of 1 machine passes as of .*; no record is proved`)

	// The clone goes on under a key of its own. Its pack serves both machines, and its own records are not the laptop's tail.
	r.anchor("home", 2)
	if err := os.CopyFS(r.path("clone"), os.DirFS(r.path("home"))); err != nil {
		t.Fatal(err)
	}
	r.enrol(r.newKey("clone", "--new-key"), "clone")
	r.anchor("clone", 3)
	r.handOver("home", "clone")
	r.packFleet("cloned")
	r.auditInAllForms("cloned", 0).demandHeadline(t, `OK: 2 of 2 machines pass as of 2\S+Z; 7 records proved`)

	r.write(r.path("packs", "damaged.zip"), "no zip")
	damaged := r.auditInAllForms("cloned", 2)
	damaged.demandHeadline(t, `.* error: 2 of 2 machines pass as of 2\S+Z; 1 finding about the roster or the files; 7 records proved`)
	if allMatches(`<p class="opening">(.*)</p>`, damaged.page)[0] != "A file that was handed over could not be read." {
		t.Errorf("the page opens with %q", allMatches(`<p class="opening">(.*)</p>`, damaged.page))
	}

	older := r.fleetID
	r.fleetID = strings.TrimSpace(r.run(0, "", "fleet", "init", r.path("next"), "--policy", r.log.PolicyPath, "--succeeds", older, "--last", "3"))
	r.run(0, "", "fleet", "pack", r.path("next"), "-o", r.path("next.zip"))
	r.auditInAllForms("next", cli.ExitUnknown).demandHeadline(t, `NOT ESTABLISHED untrusted: the roster could not be proved, so no machine was checked`)
	both := r.auditInAllForms("next", 2, "--fleet", older, "--fleet-pack", r.path("cloned.zip"))
	both.demand(t, older, r.fleetID, "3 entries proved", "1 entry proved", "It succeeds the fleet "+older[:8]+"…", "up to number 3")
	if !strings.Contains(r.run(0, "", "fleet", "show", r.path("next")), "are still enrolled") {
		t.Error("a successor's list reads as if the fleet had no machines")
	}
}
