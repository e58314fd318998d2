package main

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/durable"
)

// pageStart is how a report begins, and how an earlier one is recognised.
const pageStart = "<!doctype html>"

//go:embed audit_html.tmpl
var auditPageSource string

// An auditPage is a report for people, of one audit or of a fleet.
type auditPage struct {
	Subject, Summary string
	Reason           audit.Reason
	Facts            []pageFact
	NotProved        []string
	Version          string
	Made             time.Time

	Report   *audit.Report
	Advice   []string
	Timeline *timelinePicture
	Ranges   []audit.Range

	Rows []pageRow
}

type pageFact struct {
	Name, Value string
	Code        bool
}

type pageRow struct {
	*fleetRow
	Result, Detail string
}

func newPage(subject string, reason audit.Reason) *auditPage {
	return &auditPage{Subject: subject, Reason: reason, Version: buildVersion(), Made: time.Now()}
}

func (p *auditPage) fact(name, value string) { p.Facts = append(p.Facts, pageFact{name, value, false}) }
func (p *auditPage) code(name, value string) { p.Facts = append(p.Facts, pageFact{name, value, true}) }

// finish adds what the auditor demanded and trusted, without which a verdict means little.
func (p *auditPage) finish(o audit.Options) *auditPage {
	demands := []string{"Complete as of " + formatTime(o.AsOf) + " or later"}
	if o.MaxLag > 0 {
		demands = append(demands, fmt.Sprintf("every record anchored within %v", o.MaxLag))
	}
	if o.Strict {
		demands = append(demands, "no unanchored records")
	}
	if len(o.AcceptBreaks) > 0 {
		demands = append(demands, fmt.Sprintf("broken links accepted on lines %v", o.AcceptBreaks))
	}
	if o.Plain {
		demands = append(demands, "links not checked")
	}
	p.fact("Demanded", strings.Join(demands, "; "))
	p.code("Policy SHA-256", fmt.Sprintf("%x", sha256.Sum256(o.Policy.Source)))
	for _, warning := range o.Policy.Warnings() {
		p.fact("Weak policy", warning)
	}
	p.NotProved = append(p.NotProved,
		"That an id belongs to a given machine, or that the machine has had no other id. The auditor supplied the ids.",
		"That the policy's witnesses are independent and honest, and that a witness or a monitor replays the log. The verdict rests on both.")
	return p
}

func newAuditPage(r *audit.Report, ids []anchor.ID, o audit.Options) *auditPage {
	p := newPage(r.Evidence.Path, r.Reason)
	p.Report, p.Advice, p.NotProved = r, auditAdvice(r), auditNotChecked(r)
	p.Timeline, p.Ranges = drawTimeline(r), fewerRanges(r.Ranges, 12)
	if r.OK {
		p.Summary = auditSummary(r)
	}
	p.fact("Evidence", fmt.Sprintf("The %s %s", r.Evidence.Kind, r.Evidence.Path))
	for _, id := range ids {
		p.code("Install", id.String())
	}
	if r.Evidence.Kind != "disclosure" {
		p.fact("Records", fmt.Sprintf("%s in the evidence, %s anchored, %s shown to be as anchored, %s unanchored",
			grouped(r.Records), grouped(r.Anchored), grouped(r.Matched), grouped(r.Unanchored)))
	}
	if r.LongestLag != nil {
		p.fact("Longest lag", describeLag(r.LongestLag))
	}
	if r.Evidence.SHA256 != "" {
		p.code("Evidence SHA-256", r.Evidence.SHA256)
	}
	if r.Evidence.Kind != "disclosure" && r.Records > 0 {
		p.code("Records' root", r.Evidence.Root.String())
	}
	return p.finish(o)
}

func newFleetPage(f *fleet, roster string, o audit.Options) *auditPage {
	p := newPage(roster, audit.Reason(f.Reason))
	p.Summary = f.summary()
	p.fact("Roster", roster)
	for _, log := range o.Policy.Logs {
		p.fact("Log", log.Origin)
	}
	seen := map[string]bool{}
	for _, row := range f.gravestFirst() {
		result, detail := row.describe()
		p.Rows = append(p.Rows, pageRow{row, result, detail})
		for _, a := range row.Anchors {
			for _, c := range a.Cosigners {
				if !seen[c.Name] {
					seen[c.Name] = true
					p.fact("Cosigner", fmt.Sprintf("%s (%s)", c.Name, c.Key))
				}
			}
		}
	}
	p.NotProved = []string{"The records of an install that was only looked up, and any records after a last anchor.", auditNeverChecked}
	if o.Offline {
		p.NotProved = append(p.NotProved, "What has been anchored since each pack was made: the log was not asked.")
	}
	return p.finish(o)
}

// writeAuditPage does nothing if path is empty.
func writeAuditPage(path string, p *auditPage) error {
	if path == "" {
		return nil
	}
	// The template escapes markup. Controls and direction overrides are left to "text".
	t, err := template.New("").Funcs(template.FuncMap{
		"text": printable, "time": formatTime, "span": recordSpan, "holds": anchorHolds, "grouped": grouped[uint64], "verdict": auditVerdict,
		"class": func(reason audit.Reason) string { return strings.ToLower(strings.Fields(auditVerdict(reason))[0]) },
	}).Parse(auditPageSource)
	if err != nil {
		return err
	}
	return durable.Write(path, 0o600, func(w io.Writer) error { return t.Execute(w, p) })
}
