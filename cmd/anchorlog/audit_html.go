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
	"github.com/anchorlog/anchorlog/internal/display"
)

var (
	//go:embed audit_html.tmpl
	auditPageSource string
	//go:embed audit_html.css
	auditPageStyle template.CSS
)

// An auditPage is a report for people, of one audit or of a fleet.
type auditPage struct {
	Subject string
	pageVerdict
	// Heading is the verdict, with what it must not be read without.
	Heading   string
	Facts     []pageFact
	NotProved []string
	Warnings  []string
	Version   string
	Made      time.Time

	// These are set for one audit.
	Report   *audit.Report
	Timeline *timelinePicture
	Ranges   []audit.Range

	// Groups is set for a fleet.
	Groups []pageGroup
}

// A pageVerdict is what a page says first, and what it says of each row of a fleet.
type pageVerdict struct {
	Verdict string
	Reason  audit.Reason
	// Tone is the class that gives it a colour: ok, failed or open.
	Tone string
	// Opening and Further are in plain words, and Summary in those of the command's text.
	Opening, Further, Summary string
	Findings                  []audit.Finding
	// Steps are for any reader, and Advice is for whoever runs the command.
	Steps, Advice []string
}

// A pageFact is a line of a table. Code is a name, a path or a hash that follows its text.
type pageFact struct{ Name, Text, Code string }

// A pageGroup is the rows of a fleet that have one outcome.
type pageGroup struct {
	Title string
	Rows  []pageRow
}

type pageRow struct {
	pageVerdict
	Label    string
	Installs []anchor.ID
	Facts    []pageFact
	Notes    []string
	// These are the row's cells in the overview.
	Counts   recordCounts
	Activity string
}

func toneOf(verdict string) string {
	switch verdict {
	case auditVerdict(""):
		return "ok"
	case auditVerdict(audit.Rewritten):
		return "failed"
	}
	return "open"
}

func newPage(subject string, v pageVerdict) *auditPage {
	p := &auditPage{Subject: subject, pageVerdict: v, Heading: v.Verdict, Version: buildVersion(), Made: time.Now()}
	p.Tone = toneOf(v.Verdict)
	if v.Reason != "" {
		p.Heading += ": " + string(v.Reason)
	}
	return p
}

// finish adds what the auditor demanded and trusted, without which a verdict means little.
func (p *auditPage) finish(o audit.Options) *auditPage {
	demands := []string{"A lookup as of " + display.Time(o.AsOf) + " or later"}
	if o.MaxLag > 0 {
		demands = append(demands, fmt.Sprintf("every record anchored within %v", o.MaxLag))
	}
	if o.MaxSilence > 0 {
		demands = append(demands, fmt.Sprintf("no silence longer than %v", o.MaxSilence))
	}
	if o.Strict {
		demands = append(demands, "no unanchored records")
	}
	p.Facts = append(p.Facts, pageFact{Name: "Demanded", Text: strings.Join(demands, "; ")})
	if len(o.AcceptBreaks) > 0 {
		lines := strings.ReplaceAll(strings.Trim(fmt.Sprint(o.AcceptBreaks), "[]"), " ", ", ")
		p.Warnings = append(p.Warnings, "The auditor chose to accept a broken link on these lines: "+lines+".")
	}
	if o.Plain {
		p.Facts = append(p.Facts, pageFact{Name: "Waived", Text: "Links between records were not checked"})
	}
	p.Facts = append(p.Facts, pageFact{Name: "Policy SHA-256", Code: fmt.Sprintf("%x", sha256.Sum256(o.Policy.Source))})
	for _, warning := range o.Policy.Warnings() {
		p.Warnings = append(p.Warnings, "The policy is weak: "+warning+".")
	}
	p.NotProved = append(p.NotProved,
		"That an id belongs to a given machine, or that the machine has had no other id. The auditor supplied the ids.",
		"That the policy's witnesses are independent and honest, and that a witness or a monitor checks the whole log. The result rests on both.")
	return p
}

// fileFacts name the file whose records were read.
func fileFacts(e *audit.Evidence) []pageFact {
	switch {
	case e.File == "" && e.Kind == "disclosure":
		return []pageFact{{Name: "File read", Code: e.Path}, {Name: "Its SHA-256", Code: e.SHA256}}
	case e.File == "":
		return []pageFact{{Name: "File read", Text: "None: there is no chain in", Code: e.Path}}
	}
	facts := []pageFact{{Name: "File read", Code: fileRead(e)}, {Name: "Its SHA-256", Code: e.FileSHA256}}
	if isZipped(e) {
		facts = append(facts, pageFact{Name: "Zip SHA-256", Code: e.SHA256})
	}
	return facts
}

func newAuditPage(r *audit.Report, ids []anchor.ID, o audit.Options) *auditPage {
	v := pageVerdict{
		Verdict: auditVerdict(r.Reason), Reason: r.Reason, Opening: openingSentences(r), Further: provedRecords(r),
		Summary: describeActivity(r), Findings: r.Findings, Steps: nextSteps(r), Advice: auditAdvice(r),
	}
	if r.OK {
		v.Summary = auditSummary(r)
	}
	p := newPage(r.Evidence.Path, v)
	p.Report, p.NotProved = r, auditNotChecked(r)
	p.Timeline, p.Ranges = drawTimeline(r), fewerRanges(r.Ranges, 12)

	p.Facts = append(p.Facts, pageFact{Name: "Evidence", Text: "The " + r.Evidence.Kind, Code: r.Evidence.Path})
	p.Facts = append(p.Facts, fileFacts(r.Evidence)...)
	for _, id := range ids {
		p.Facts = append(p.Facts, pageFact{Name: "Install id", Code: id.String()})
	}
	if r.Evidence.Kind != "disclosure" {
		p.Facts = append(p.Facts, pageFact{Name: "Records", Text: countsOf(r, display.Number).String()})
	}
	if r.Evidence.Kind != "disclosure" && r.Records > 0 {
		p.Facts = append(p.Facts, pageFact{Name: "Records' root", Code: r.Evidence.Root.String()})
	}
	if r.LongestLag != nil {
		p.Facts = append(p.Facts, pageFact{Name: "Longest lag", Text: describeLag(r.LongestLag)})
	}
	return p.finish(o)
}

func newFleetPage(f *fleet, roster string, o audit.Options) *auditPage {
	sentences := f.openingSentences()
	p := newPage(roster, pageVerdict{
		Verdict: f.verdict(), Reason: audit.Reason(f.Reason), Opening: sentences[0], Further: strings.Join(sentences[1:], " "),
		Summary: f.summary(), Steps: f.nextSteps(),
	})
	if f.OK && f.Audited > 0 && f.Audited < len(f.Rows) {
		p.Heading, p.Tone = fmt.Sprintf("OK for %s of %s only", display.Number(f.Audited), display.Number(len(f.Rows))), "open"
	}
	for _, warning := range f.Warnings {
		p.Warnings = append(p.Warnings, "In the roster, "+warning+".")
	}
	p.Groups = []pageGroup{
		rowFailed: {Title: "Failed"}, rowNotEstablished: {Title: "Not established"}, rowOnlyLookedUp: {Title: "Not audited"}, rowPassed: {Title: "Passed"},
	}
	p.Facts = append(p.Facts, pageFact{Name: "Roster", Code: roster})
	for _, log := range o.Policy.Logs {
		p.Facts = append(p.Facts, pageFact{Name: "Log", Code: log.Origin})
	}
	seen := map[string]bool{}
	for _, row := range f.gravestFirst() {
		group := &p.Groups[row.outcome()]
		group.Rows = append(group.Rows, newPageRow(row))
		for _, a := range row.Anchors {
			for _, c := range a.Cosigners {
				if !seen[c.Name] {
					seen[c.Name] = true
					p.Facts = append(p.Facts, pageFact{Name: "Witness", Code: fmt.Sprintf("%s (%s)", c.Name, c.Key)})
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

func newPageRow(row *fleetRow) pageRow {
	shown := pageRow{
		Label: row.label(), Installs: row.Installs, Notes: row.Notes, Counts: countsOf(row.Report, display.Number), Activity: describeActivity(row.Report),
	}
	shown.pageVerdict = pageVerdict{
		Verdict: row.verdict(), Reason: row.Reason, Tone: toneOf(row.verdict()), Opening: row.meaning(), Further: provedRecords(row.Report),
		Summary: row.summary(), Findings: row.Findings, Steps: row.nextSteps(), Advice: auditAdvice(row.Report),
	}
	// The summary of a row that passes has its counts.
	if row.outcome() != rowPassed {
		shown.Facts = append(shown.Facts, pageFact{Name: "Records", Text: shown.Counts.String()})
	}
	for _, id := range row.Installs {
		shown.Facts = append(shown.Facts, pageFact{Name: idFactName(row.Report, id), Code: id.String()})
	}
	if !row.Audited {
		return shown
	}
	shown.Facts = append(shown.Facts, fileFacts(row.Evidence)...)
	if row.Evidence.NamedBy != "" {
		shown.Facts = append(shown.Facts, pageFact{Name: "Chosen by", Text: "The owner, not the auditor, in", Code: row.Evidence.NamedBy})
	}
	return shown
}

// idFactName marks an id whose series is closed, which a row with a later key would not show otherwise.
func idFactName(r *audit.Report, id anchor.ID) string {
	name := "Install id"
	for _, a := range r.Anchors {
		if a.Install != id || a.Latest == nil {
			continue
		}
		if !a.Latest.Closed {
			return "Install id"
		}
		name = "Closed id"
	}
	return name
}

// render writes the body first, since the terms to explain are those that it uses.
func (p *auditPage) render(w io.Writer) error {
	// The template escapes markup. Controls and direction overrides are left to "text".
	t, err := template.New("").Funcs(template.FuncMap{
		"text": display.Text, "time": display.Time, "span": recordSpan, "holds": anchorHolds, "fileRead": fileRead, "verdict": auditVerdict,
	}).Parse(auditPageSource)
	if err != nil {
		return err
	}
	var body strings.Builder
	if err := t.ExecuteTemplate(&body, "body", p); err != nil {
		return err
	}
	return t.ExecuteTemplate(w, "page", struct {
		*auditPage
		Style template.CSS
		Body  template.HTML
		Terms []pageTerm
	}{p, auditPageStyle, template.HTML(body.String()), append(termsUsedIn(body.String()), p.reasonTerms()...)})
}

// writeAuditPage does nothing if path is empty.
func writeAuditPage(path string, p *auditPage) error {
	if path == "" {
		return nil
	}
	// An audit can take long enough for another file to have taken the name.
	if err := checkReplaceable(path, isReport); err != nil {
		return err
	}
	return durable.Write(path, 0o600, p.render)
}
