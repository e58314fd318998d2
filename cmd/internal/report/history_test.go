package report

import (
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

func TestEveryFormSaysWhatItOwesToAHistory(t *testing.T) {
	ended, auditTime := someTime.AddDate(-2, 0, 0), someTime.AddDate(1, 0, 0)
	r := reportWith(100)
	r.Anchors = []audit.Anchor{
		{Log: "new.example", AsOf: someTime, Cosigners: []audit.Cosigner{{Name: "w", Key: "new-key", Time: someTime}}},
		{Log: "old.example", AsOf: auditTime, Ended: true, Policy: 2, Cosigners: []audit.Cosigner{{Name: "w", Key: "old-key", Time: ended}}},
	}
	// The oldest policy dates only a range that is joined to others.
	r.Ranges = []audit.Range{{First: 1, Last: 1, By: ended, Policy: 1}}
	for n := uint64(2); n <= 100; n++ {
		r.Ranges = append(r.Ranges, audit.Range{First: n, Last: n, By: ended, Policy: 2})
	}
	old := &policy.Policy{Witnesses: []*policy.Witness{{Name: "w"}}}
	options := audit.Options{Policy: &policy.Policy{
		Logs:    []*policy.Log{{Origin: "new.example"}, {Origin: "old.example", End: &policy.End{Unconfirmed: true}}},
		Earlier: []*policy.Earlier{{Number: 2, Policy: old, Replaced: ended}, {Number: 1, Policy: old, Replaced: ended}},
	}}

	var text, page, rosterText, rosterPage, rosterSheet strings.Builder
	Print(&text, r)
	listed := &fleet.Fleet{OK: true, Audited: 1, Rows: []*fleet.Row{{Report: r, Audited: true, Installs: []anchor.ID{{1}}}}}
	for _, err := range []error{
		NewPage(r, nil, options).Write(&page, "test"), NewFleetPage(listed, "roster", options).Write(&rosterPage, "test"),
		PrintFleet(&rosterText, listed), PrintFleetCSV(&rosterSheet, listed),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	m := &fleet.Machine{Name: "laptop"}
	addChain(m, numberedID(1), false, false)
	m.Chains[0].Reports[0] = r
	f := auditOf(m)
	f.Options = options
	fleetText, fleetPage, sheet := allForms(t, f)

	withPolicy := []string{page.String(), rosterPage.String(), fleetText, fleetPage, strings.Join(sheet[1], " ")}
	for _, form := range withPolicy {
		demandAll(t, form, "Earlier policy 2", "Replaced at 2024-03-02T14:05:00Z", "Ended log", "No quorum of witnesses", notProvedOfHistory)
	}
	for _, form := range append(withPolicy, text.String(), rosterText.String(), rosterSheet.String()) {
		demandAll(t, form, "earlier policies 1, 2", "old.example")
		if strings.Contains(form, "2027-") {
			t.Errorf("the audit's own time is given as the log's:\n%s", form)
		}
	}
	demandAll(t, text.String(), "old.example has ended", "at 2024-03-02T14:05:00Z by w, under earlier policy 2.", "(index 0), under earlier")
	demandAll(t, page.String(), "This log has ended", "2024-03-02T14:05:00Z</span>, under earlier policy 2")
	demandAll(t, fleetPage, "new-key", "old-key")
}
