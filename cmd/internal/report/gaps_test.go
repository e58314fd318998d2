package report

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/cmd/internal/report/reporttest"
	"github.com/anchorlog/anchorlog/internal/fleet"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// reportWith passes, and has so many records, of which those in the gaps are not shown.
func reportWith(records uint64, gaps ...audit.Gap) *audit.Report {
	return &audit.Report{
		OK: true, Records: records, Anchored: records, Matched: records, Omitted: recordsIn(gaps), Gaps: gaps, AsOf: someTime,
		Anchors: []audit.Anchor{{AsOf: someTime}}, Ranges: []audit.Range{{First: 1, Last: records, By: someTime}},
		Evidence: &audit.Evidence{Kind: "pack", Path: "a.zip", File: "audit.jsonl"},
	}
}

func textAndPage(t *testing.T, r *audit.Report) (text, page string) {
	t.Helper()
	var textOut, pageOut strings.Builder
	Print(&textOut, r)
	if err := NewPage(r, nil, audit.Options{Policy: &policy.Policy{}, Since: r.Since}).Write(&pageOut, "test"); err != nil {
		t.Fatal(err)
	}
	return textOut.String(), pageOut.String()
}

func TestOneWithheldGapStandsOutAmongFiftyThousand(t *testing.T) {
	exception := &audit.Exception{Reason: "<b>\x1b" + strings.Repeat("long ", 190), Declared: someTime}
	var gaps []audit.Gap
	for n := uint64(2); n <= 100_000; n += 2 {
		gaps = append(gaps, audit.Gap{First: n, Last: n, By: someTime, Excuse: audit.ExcuseErasure, Exception: exception})
	}
	gaps[40_000] = audit.Gap{First: 80_002, Last: 80_002, By: someTime, Reason: audit.Withheld}
	r := reportWith(100_000, gaps...)
	r.OK, r.Reason = false, audit.Withheld
	r.Findings = []audit.Finding{{Reason: audit.Withheld, First: 80_002, Last: 80_002}}

	text, page := textAndPage(t, r)
	demandAll(t, text, "50,000 records shown, 50,000 not shown", "Record 80002, anchored by", "49,980 more gaps with 49,980 records")
	demandAll(t, page, "Record 80002</td>", "49,900 more gaps", `class="gap-failed" data-first="80002"`, "Proved unchanged: 50,000.")
	if len(text) > 10_000 || len(page) > 100_000 || strings.Contains(text+page, "\x1b") || strings.Contains(page, "<b>\\") {
		t.Errorf("the text has %d bytes and the page %d, or a reason is not escaped", len(text), len(page))
	}

	m := &fleet.Machine{Name: "laptop"}
	addChain(m, numberedID(1), false, false)
	m.Chains[0].Reports[0] = r
	_, _, sheet := allForms(t, auditOf(m))
	listed := 0
	for _, row := range sheet {
		listed += strings.Count(row[slices.Index(sheet[0], "gaps")], "Gap: ")
	}
	if listed != len(gaps) {
		t.Errorf("the CSV lists %d gaps", listed)
	}
}

func TestALongPrefixLeavesRoomInThePicture(t *testing.T) {
	p := drawTimeline(reportWith(1_000_100, audit.Gap{First: 1, Last: 1_000_000, By: someTime, Excuse: audit.ExcusePeriod}))
	strip := p.Gaps[0].Strips[0]
	if p.AxisStart != "999,975" || strip.Height > (plotBottom-plotTop)/4 || strip.Y+strip.Height != plotBottom {
		t.Errorf("%+v", p)
	}
}

func TestARosterFileWithAPeriod(t *testing.T) {
	r := reportWith(10, audit.Gap{First: 1, Last: 4, By: someTime, Excuse: audit.ExcusePeriod})
	r.Since = someTime.Add(time.Second)
	for n := range 365 {
		r.Files = append(r.Files, fmt.Sprint("app.log.", 364-n))
	}
	f := &fleet.Fleet{OK: true, Audited: 1, Rows: []*fleet.Row{{Report: r, Audited: true, Installs: []anchor.ID{{1}}}}}
	var text, page, sheet strings.Builder
	options := audit.Options{Policy: &policy.Policy{}, Since: r.Since}
	for _, err := range []error{PrintFleet(&text, f), NewFleetPage(f, "roster", options).Write(&page, "test"), PrintFleetCSV(&sheet, f)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	singleText, singlePage := textAndPage(t, r)
	for _, form := range []string{text.String(), page.String(), sheet.String(), singleText, singlePage} {
		demandAll(t, form, "Records 1 to 4", "from before the period", "2026-03-02T14:05:01Z", "app.log.364", "355 files", "app.log.0")
	}
	demandAll(t, text.String(), "OK: 1 of 1 pass, for the period from 2026-03-02T14:05:01Z; 6 records shown, 4 not shown\n")
	demandAll(t, page.String(), "(--since)", "older records are not shown")
	rows, err := csv.NewReader(strings.NewReader(sheet.String())).ReadAll()
	if err != nil || rows[0][17] != "nextStep" || rows[1][slices.Index(rows[0], "omitted")] != "4" {
		t.Errorf("%q, %v", rows, err)
	}
}

func TestARetentionIsListedOnce(t *testing.T) {
	var machines []*fleet.Machine
	for n := range 100 {
		m := &fleet.Machine{Name: fmt.Sprint("machine-", n)}
		addChain(m, numberedID(n), false, false)
		m.Exceptions = []*fleet.Exception{{Kind: roster.KindRetain, Reason: "our rule", Early: true, Omitted: 3, Seconds: 180 * 86400}}
		machines = append(machines, m)
	}
	text, page, _ := allForms(t, auditOf(machines...))
	for _, form := range []string{text, page} {
		demandAll(t, form, " and 99 others", "Retention of 180 days", "not shown: 300 records")
		if strings.Count(form, "our rule") != 1 || strings.Contains(form, "restore") {
			t.Errorf("%.6000s", form)
		}
	}
}

func TestGapsHavePlainWords(t *testing.T) {
	meanings := []string{openingOfPeriod(0, 1), openingOfPeriod(1, 1)}
	for _, reason := range []audit.Reason{audit.Withheld, audit.Declared, audit.Partial, audit.Untrusted} {
		r := reportWith(2, audit.Gap{First: 1, Last: 1, Reason: reason, Excuse: audit.ExcuseErasure})
		meanings = append(meanings, explainIn(r, audit.Finding{Reason: reason, First: 1, Last: 1}).meaning)
	}
	for _, meaning := range meanings {
		isJargon := func(word string) bool { return reporttest.UsesWord(meaning, word) }
		if slices.ContainsFunc(reporttest.Jargon, isJargon) || strings.Contains(meaning, "lost") {
			t.Error(meaning)
		}
	}
	demandAll(t, strings.Join(meanings, " "), "nothing excuses that", "were erased", "shorter period", "could not tell")
}
