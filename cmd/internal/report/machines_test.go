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
)

// These tests are about results that take too long to bring about. The command's tests have those of real audits.

var someTime = time.Date(2026, 3, 2, 14, 5, 0, 0, time.UTC)

func numberedID(n int) anchor.ID { return anchor.ID{1, byte(n >> 16), byte(n >> 8), byte(n)} }

// addChain gives a machine a closed chain of five records, which are handed over or else withheld.
func addChain(m *fleet.Machine, id anchor.ID, job, withheld bool) {
	chain := &fleet.Chain{Installs: []anchor.ID{id}, Job: job, AsOf: someTime}
	m.Chains = append(m.Chains, chain)
	m.Keys = append(m.Keys, &fleet.Key{
		ID: id, Chain: len(m.Chains), Enrolled: someTime, Job: job, Anchored: new(uint64(5)), Closed: true, LastAnchor: someTime,
	})
	m.LastAnchor = someTime
	if withheld {
		m.Reason = audit.Withheld
		m.Findings = append(m.Findings, audit.Finding{Reason: audit.Withheld, Install: id, Detail: "no pack of " + id.String()})
	} else {
		file := &audit.Evidence{Path: id.String(), File: "file-" + id.String(), FileSHA256: strings.Repeat("ab", 32)}
		chain.Reports = []*audit.Report{{OK: true, Records: 5, Anchored: 5, Matched: 5, AsOf: someTime, Evidence: file}}
		m.Proved += 5
	}
	m.OK = m.Reason == ""
}

func auditOf(machines ...*fleet.Machine) FleetAudit {
	r := &fleet.Result{RosterProved: true, AsOf: someTime, Enrolled: len(machines), Machines: machines}
	for _, m := range machines {
		r.Proved += m.Proved
		r.Exceptions += len(m.Exceptions)
		for _, f := range m.Findings {
			r.Findings = append(r.Findings, fleet.Finding{Finding: f, Machine: m.Name})
			r.Reason = f.Reason
		}
	}
	r.OK = r.Reason == ""
	request := fleet.Request{Fleets: fleet.Source{IDs: []anchor.ID{{2}}}}
	return FleetAudit{Result: r, Request: request, Options: audit.Options{Policy: &policy.Policy{}}}
}

func allForms(t *testing.T, f FleetAudit) (text, page string, sheet [][]string) {
	t.Helper()
	var textOut, pageOut, csvOut strings.Builder
	for _, err := range []error{f.Print(&textOut), f.Page().Write(&pageOut, "test"), f.PrintCSV(&csvOut)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	sheet, err := csv.NewReader(strings.NewReader(csvOut.String())).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return textOut.String(), pageOut.String(), sheet
}

func demandAll(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, words := range wanted {
		if !strings.Contains(text, words) {
			t.Errorf("%q is not in:\n%.6000s", words, text)
		}
	}
}

func TestAThousandMachinesAreSummedUp(t *testing.T) {
	for withheld, notShown := range map[int]string{1: "950 more machines (950 ok)", 100: "950 more machines (50 withheld, 900 ok)"} {
		var machines []*fleet.Machine
		for n := range 1000 {
			m := &fleet.Machine{Name: fmt.Sprint("machine-", n)}
			addChain(m, numberedID(n), false, n >= 1000-withheld)
			machines = append(machines, m)
		}
		machines[500].Exceptions = []*fleet.Exception{{Install: numberedID(500), Reason: "a flood", Early: true, Records: 5}}
		text, page, sheet := allForms(t, auditOf(machines...))

		headline := fmt.Sprintf("FAILED withheld: %d of 1,000 machines pass as of 2026-03-02T14:05:00Z, with 1 exception;", 1000-withheld)
		demandAll(t, text, headline, notShown, "the gaps, keys, files, findings and notes of", `Machine "machine-500"`, `"a flood"`)
		if strings.Count(text, "\n") > 200 {
			t.Errorf("the text has %d lines", strings.Count(text, "\n"))
		}
		if len(sheet) != 1002 || strings.Count(page, `<section class="row `) != 1000 {
			t.Errorf("the CSV has %d rows, and the page %d", len(sheet), strings.Count(page, `<section class="row `))
		}
	}
}

func TestAThousandJobsAreSummedUp(t *testing.T) {
	m := &fleet.Machine{Name: "ci"}
	for n := range 1000 {
		addChain(m, numberedID(n), true, n == 700)
	}
	m.Keys[900].Closed = false
	text, page, sheet := allForms(t, auditOf(m))

	for _, form := range []string{text, page} {
		demandAll(t, form, "1 job left open", "990 more keys (990 jobs, 990 closed)", seeAll, numberedID(900).String())
		if strings.Count(form, numberedID(700).String()) != 2 || len(form) > 30_000 {
			t.Errorf("the withheld job needs its finding and its key, in a short report:\n%.6000s", form)
		}
	}
	columns := map[string]string{}
	for _, row := range sheet[2:] {
		for i, cell := range row {
			columns[sheet[0][i]] += cell + "\n"
			if len(cell) > 32_767 {
				t.Errorf("a spreadsheet would cut a cell of %s, with %d bytes", sheet[0][i], len(cell))
			}
		}
	}
	if !strings.HasPrefix(columns["row"], "machine\ncontinued\n") || strings.Count(columns["files"], "SHA-256") != 999 {
		t.Errorf("the rows are %q, with %d files", columns["row"], strings.Count(columns["files"], "SHA-256"))
	}
	for _, key := range m.Keys {
		demandAll(t, columns["installs"], key.ID.String())
		demandAll(t, columns["keys"], key.ID.String())
	}
}

func TestAnExceptionCallsNothingProvedThatFailed(t *testing.T) {
	m := &fleet.Machine{Name: "laptop"}
	addChain(m, numberedID(1), false, false)
	m.Chains[0].Reports[0].Matched = 2
	e := &fleet.Exception{Install: numberedID(1), Proved: 5, After: 6, Records: 9}
	demandAll(t, auditOf(m).exceptionFact(m, e).Text, "Records 1 to 2: proved unchanged. Records 3 to 5: not excused, and not proved. "+
		"Record 6: said to survive, but not proved. Records 7 to 9: lost or replaced.")
}

func TestALateRetirementIsNotPutAsALateEnrolment(t *testing.T) {
	m := &fleet.Machine{Reason: audit.Declared, Findings: []audit.Finding{{Reason: audit.Declared, Install: numberedID(1)}}}
	demandAll(t, machineOpening(m), explanations[audit.Declared].meaning)
}

func TestARostersFindingsAreNotPutAsAMachines(t *testing.T) {
	for reason := range explanations {
		f := auditOf()
		f.Result = &fleet.Result{Reason: reason, Findings: []fleet.Finding{{Finding: audit.Finding{Reason: reason}}}}
		opening := f.opening()
		isJargon := func(word string) bool { return reporttest.UsesWord(opening[0], word) }
		if !strings.Contains(opening[0], "list of") || slices.ContainsFunc(reporttest.Jargon, isJargon) {
			t.Errorf("%s: %q", reason, opening)
		}
		_, page, _ := allForms(t, f)
		demandAll(t, page, "No machine was checked.")
		if strings.Contains(page, explanations[reason].meaning) {
			t.Errorf("%s: the page says %q", reason, explanations[reason].meaning)
		}
	}
}
