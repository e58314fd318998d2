package report

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
)

var (
	//go:embed page.tmpl
	pageTemplate string
	//go:embed calls.tmpl
	callsTemplate string
	//go:embed page.css
	pageStyle template.CSS
)

// A Page is an HTML report for people, of one audit, of a fleet, or of calls between agents.
type Page struct {
	Subject string
	pageVerdict
	// Heading is the verdict with its reason, or with the limit of an OK that covers only part of a fleet.
	Heading   string
	Facts     []pageFact
	NotProved []string
	Warnings  []string
	Made      time.Time

	// These are set for one audit.
	Report   *audit.Report
	Timeline *timelinePicture
	Ranges   []audit.Range
	Gaps     []listedGap

	// Groups is set for a fleet.
	Groups []pageGroup
	// These are set for a fleet with an anchored roster.
	OfAnchoredFleet bool
	Exceptions      []listedException
	// Caution says how little the exceptions prove.
	Caution string

	// Calls is set for calls between agents, whose page has a body of its own.
	Calls *callsBody

	glossary []pageTerm
	// explainOwn, if it is set, explains the page's own findings, which are then about no machine.
	explainOwn func(audit.Finding) explanation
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

// A pageFact is a line of a table. Code is a name, a path or a hash that follows its text, and Quote is a stranger's words.
type pageFact struct{ Name, Text, Code, Quote string }

// toneOf returns the CSS class that gives a verdict its colour.
func toneOf(verdict string) string {
	switch verdict {
	case Verdict(""):
		return "ok"
	case Verdict(audit.Rewritten):
		return "failed"
	}
	return "open"
}

func startPage(subject string, v pageVerdict) *Page {
	p := &Page{Subject: subject, pageVerdict: v, Heading: v.Verdict, Made: time.Now(), glossary: pageTerms}
	p.Tone = toneOf(v.Verdict)
	if v.Reason != "" {
		p.Heading += ": " + string(v.Reason)
	}
	return p
}

// addDemands adds what the auditor demanded and trusted, without which a verdict means little.
func (p *Page) addDemands(o audit.Options) {
	demands := []string{"A lookup as of " + display.Time(o.AsOf) + " or later"}
	if !o.Since.IsZero() {
		demands = append(demands, fmt.Sprintf("only the records anchored from %s on (--since)", display.Time(o.Since)))
	}
	if o.MaxLag > 0 {
		demands = append(demands, fmt.Sprintf("every record anchored within %v", o.MaxLag))
	}
	if o.TimeMember != "" {
		demands = append(demands, fmt.Sprintf("times taken from the member %q", o.TimeMember))
	}
	if o.MaxSilence > 0 {
		demands = append(demands, fmt.Sprintf("no silence longer than %v", o.MaxSilence))
	}
	if len(o.TSARoots) > 0 {
		demands = append(demands, "a notary's time (--tsa-roots)")
	}
	if o.Strict {
		demands = append(demands, "no unanchored records")
	}
	p.Facts = append(p.Facts, pageFact{Name: "Demanded", Text: strings.Join(demands, "; ")})
	if len(o.AcceptBreaks) > 0 {
		var lines []string
		for _, line := range o.AcceptBreaks {
			lines = append(lines, plainNumber(line))
		}
		p.Warnings = append(p.Warnings, "The auditor chose to accept a broken link on these lines: "+strings.Join(lines, ", ")+".")
	}
	if o.Plain {
		p.Facts = append(p.Facts, pageFact{Name: "Waived", Text: "Links between records were not checked"})
	}
	p.Facts = append(p.Facts, pageFact{Name: "Policy SHA-256", Code: fmt.Sprintf("%x", sha256.Sum256(o.Policy.Source))})
	for _, warning := range o.Policy.Warnings() {
		p.Warnings = append(p.Warnings, "The policy is weak: "+warning+".")
	}
	p.addHistory(o.Policy)
	p.NotProved = append(p.NotProved,
		"That an id belongs to a given machine, or that the machine has had no other id. The auditor supplied the ids.",
		notProvedOfWitnesses)
}

const notProvedOfWitnesses = "That the policy's witnesses are independent and honest, and that a witness or a monitor " +
	"checks the whole log. The result rests on both."

// fileFacts name the file whose records were read.
func fileFacts(e *audit.Evidence) []pageFact {
	switch {
	case e.File == "" && isDisclosure(e):
		return []pageFact{{Name: "File read", Code: e.Path}, {Name: "Its SHA-256", Code: e.SHA256}}
	case e.Gzip:
		return []pageFact{
			{Name: "File read", Code: e.File}, {Name: "Its SHA-256", Code: e.SHA256}, {Name: "SHA-256 unpacked", Code: e.FileSHA256},
		}
	case e.File == "":
		return []pageFact{{Name: "File read", Text: "None: there is no chain in", Code: e.Path}}
	}
	facts := []pageFact{{Name: "File read", Code: fileRead(e)}, {Name: "Its SHA-256", Code: e.FileSHA256}}
	if isZipped(e) {
		facts = append(facts, pageFact{Name: "Zip SHA-256", Code: e.SHA256})
	}
	return facts
}

// Write renders the page, and names the given version of anchorlog as its maker.
func (p *Page) Write(w io.Writer, version string) error {
	// The template escapes markup. Controls and direction overrides are left to "text".
	functions := template.FuncMap{
		"text":     display.Text,
		"time":     display.Time,
		"span":     recordSpan,
		"holds":    anchorHolds,
		"fileRead": fileRead,
		"under":    UnderPolicy,
		"verdict":  Verdict,
	}
	t, err := template.New("").Funcs(functions).Parse(pageTemplate + callsTemplate)
	if err != nil {
		return err
	}
	// The body comes first, since the terms to explain are those that it uses.
	var body strings.Builder
	bodyName := "body"
	if p.Calls != nil {
		bodyName = "calls"
	}
	if err := t.ExecuteTemplate(&body, bodyName, p); err != nil {
		return err
	}
	terms := append(termsUsedIn(body.String(), p.glossary), p.reasonTerms()...)
	return t.ExecuteTemplate(w, "page", struct {
		*Page
		Version string
		Style   template.CSS
		Body    template.HTML
		Terms   []pageTerm
	}{p, version, pageStyle, template.HTML(body.String()), terms})
}

// HeadSize is how much of a file's start [IsPage] needs.
const HeadSize = 1024

// pageHead matches the head of a page. Those of the first release name no generator, and are known by their title.
var pageHead = regexp.MustCompile(`^<!doctype html>\s+<html lang="en">\s+<head>\s+<meta charset="utf-8">\s+` +
	`<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">\s+` +
	`<meta name="viewport" [^>]*>\s+` +
	`(<meta name="generator" content="anchorlog audit">|<title>(OK|FAILED|NOT ESTABLISHED): audit of )`)

// IsPage reports whether a file that begins with head is a page that some release wrote.
func IsPage(head []byte) bool { return pageHead.Match(head) }
