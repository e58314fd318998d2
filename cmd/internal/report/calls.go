package report

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/internal/callbundle"
	"github.com/anchorlog/anchorlog/internal/display"
)

// Calls are what a page about calls between agents shows: a whole bundle, or one call in a bundle or a store.
type Calls struct {
	// Name is the path of the bundle, or that of the store or its URL.
	Name    string
	Rules   a2a.Rules
	Verdict store.Verdict
	Shown   []ShownCall
	// Bundle is nil for a store, and Whole is nil for one call.
	Bundle *callbundle.Case
	Whole  *callbundle.Checked
}

// callsBody is the part of a page that only those about calls have.
type callsBody struct {
	Title string
	// Parties are a bundle's, each with the short name that the page gives it.
	Parties []pageFact
	// Completeness answers whether anything is left out, and Lacking has the findings that say what.
	Completeness string
	Lacking      []plainFinding
	Tally        []string
	Calls        []callSection
	// Unlisted counts the calls for which the page has no room.
	Unlisted uint64
}

// A plainFinding is a finding in words for anybody, followed by its own.
type plainFinding struct {
	Reason          a2a.Reason
	Tone            string
	Meaning, Detail string
}

// partyNames gives a party's short name by its DID. A store's parties have none.
type partyNames map[string]string

// CallsPage returns the page of some calls.
func CallsPage(c Calls) *Page {
	reason := audit.Reason(c.Verdict.Reason)
	p := startPage(c.Name, pageVerdict{Verdict: Verdict(reason), Reason: reason})
	p.glossary = callTerms
	p.Calls = &callsBody{Title: "One call between agents, from"}
	names := partyNames{}
	if c.Bundle != nil {
		names = p.addBundle(c)
	} else {
		p.Facts = append(p.Facts, pageFact{Name: "Store", Code: c.Name})
		p.NotProved = append(p.NotProved, notShownByStore)
	}
	for i, shown := range c.Shown {
		p.Calls.Calls = append(p.Calls.Calls, shown.section(i+1, names))
	}
	if c.Whole != nil {
		p.addWhole(c.Whole, names)
	}
	p.Opening, p.Further = openCalls(c, names)
	p.addRules(c.Rules)
	p.NotProved = slices.Concat(notShownOfAnyCall, p.NotProved, []string{notProvedOfWitnesses})
	return p
}

// openCalls returns the first sentences of the page.
func openCalls(c Calls, names partyNames) (opening, further string) {
	v := c.Verdict
	switch {
	case !v.OK && verdict.ClassOf(v.Reason) == verdict.Wrong:
		return explainCallFinding(v.Findings[0], names).Meaning, "That is the gravest finding. The details, and any others, are below."
	case !v.OK:
		return "This does not settle the matter, and shows nobody to be at fault.", explainCallFinding(v.Findings[0], names).Meaning
	case c.Whole != nil && v.OneSided+v.MatchedInPart > 0:
		return "The parties contradict each other about no call in the period, but some things are only one party's word.",
			fmt.Sprintf("Of %s in all, they agree only in part on %d, and only one of them has an account of %d.",
				display.Count(c.Whole.Calls, "call"), v.MatchedInPart, v.OneSided)
	case v.OneSided > 0:
		return "This is only one party's word.",
			"The other side does not record its calls, or has no account of a request that got no answer. So there is nothing to compare."
	case v.MatchedInPart > 0:
		return agreeInPart, "The details below say which part."
	case c.Whole == nil:
		return "Both parties signed the same account of this call.", ""
	case c.Whole.Calls == 0:
		return "Neither party registered any call with the other in this period.", ""
	}
	count := display.Count(c.Whole.Calls, "call")
	return "The two parties signed the same account of every call in the period: " + count + " in all.",
		"No call that either of them registered in time is left out."
}

// addBundle adds who the parties are, whether the file is complete, and what the arbiter brought.
func (p *Page) addBundle(c Calls) partyNames {
	scope := c.Bundle.Scope()
	names := partyNames{scope.Parties[0]: "Party A", scope.Parties[1]: "Party B"}
	for _, did := range scope.Parties {
		p.Calls.Parties = append(p.Calls.Parties, pageFact{Name: names[did], Code: did})
	}
	p.Calls.Parties = append(p.Calls.Parties, pageFact{Name: "Period", Text: scope.Period()})
	p.Calls.Completeness = "That is not proved. Calls between the two may be missing from this file, for these reasons."
	if scope.Complete {
		p.Calls.Completeness = "Yes. The file has every call between the two in the period that either had registered by " +
			display.Time(scope.Due) + ". That is proved by the log, and does not rest on the word of whoever made the file."
	}
	for _, f := range c.Verdict.Findings {
		if f.CallID == "" && (!scope.Complete || c.Whole == nil) {
			p.Calls.Lacking = append(p.Calls.Lacking, explainCallFinding(f, names))
		}
	}
	p.Facts = append(p.Facts, pageFact{Name: "File read", Code: c.Name}, pageFact{Name: "Its SHA-256", Code: scope.SHA256})
	for _, named := range c.Bundle.Fleets {
		p.Facts = append(p.Facts, pageFact{Name: "Fleet of " + names[named.DID], Code: named.ID.String()})
	}
	if !scope.RostersAsOf.IsZero() {
		p.Facts = append(p.Facts, pageFact{Name: "Rosters", Text: "Both are whole as of " + display.Time(scope.RostersAsOf)})
	}
	p.Facts = append(p.Facts, pageFact{Name: "Policy SHA-256", Code: fmt.Sprintf("%x", sha256.Sum256(c.Bundle.Policy.Source))})
	for _, warning := range c.Bundle.Policy.Warnings() {
		p.Warnings = append(p.Warnings, "The policy is weak: "+warning+".")
	}
	p.addHistory(c.Bundle.Policy)
	p.NotProved = append(p.NotProved, notShownByBundle...)
	if !c.Bundle.AskLogs {
		p.NotProved = append(p.NotProved, notShownOffline)
	}
	return names
}

// addWhole adds the counts of a whole bundle.
func (p *Page) addWhole(whole *callbundle.Checked, names partyNames) {
	body := p.Calls
	body.Title = "Calls between two parties, from"
	body.Unlisted = whole.Calls - uint64(len(body.Calls))
	body.Tally = append(body.Tally, fmt.Sprintf("The period has %s. The two accounts agree in %s.",
		display.Count(whole.Calls, "call"), display.Number(whole.Counts[a2a.Matched])))
	if whole.Bundle.OtherCalls > 0 {
		body.Tally = append(body.Tally, fmt.Sprintf("The file also has %s outside the period or with others, which this page leaves out.",
			display.Count(whole.Bundle.OtherCalls, "call")))
	}
	// A record that is too damaged to name its call has no section.
	for _, f := range whole.Findings {
		if f.CallID == "" && whole.Bundle.Complete {
			body.Lacking = append(body.Lacking, explainCallFinding(f, names))
		}
	}
	for _, chain := range whole.Chains {
		held := "No usable pack of"
		if !chain.AsOf.IsZero() {
			held = fmt.Sprintf("%s, as of %s:", display.Count(chain.Records, "record"), display.Time(chain.AsOf))
		}
		p.Facts = append(p.Facts, pageFact{Name: "Chain of " + names[chain.Party], Text: held + " install", Code: chain.Install.String()})
	}
}

func (p *Page) addRules(rules a2a.Rules) {
	if rules.Before.IsZero() {
		p.NotProved = append(p.NotProved, notShownWithoutDispute)
	} else {
		p.Facts = append(p.Facts, pageFact{Name: "Dispute began", Text: display.Time(rules.Before)})
	}
	grace := a2a.DefaultGrace
	if rules.Grace != nil {
		grace = *rules.Grace
	}
	allowed := fmt.Sprintf("%s to register a call, and %s between the parties' clocks", inWords(grace), inWords(rules.Skew))
	p.Facts = append(p.Facts, pageFact{Name: "Allowed", Text: allowed})
}

func inWords(d time.Duration) string {
	if d >= time.Minute && d%time.Minute == 0 {
		return display.Count(int64(d/time.Minute), "minute")
	}
	return display.Count(int64(d/time.Second), "second")
}
