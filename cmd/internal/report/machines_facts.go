package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

// This file describes an anchored fleet's roster, keys, files and exceptions, once for all forms of its report.

const (
	// maxListed is the most keys, files, findings or notes of one machine that a person is shown.
	maxListed = 10
	// seeAll follows whatever says that a list was cut.
	seeAll = "The JSON and CSV reports have all."

	markAnchoredFirst = "not shown to be enrolled first"
	restoreOrRewrite  = "A restore from a backup and a rewrite look alike, so nothing shows which it was. " + onlyTheirWord
)

// String gives a fact as one line. The quotes keep a stranger's words from posing as ours.
func (fact pageFact) String() string { return fact.Name + ": " + fact.value() }

// value is the fact without its name.
func (fact pageFact) value() string {
	text := strings.TrimSpace(fact.Text + " " + fact.Code)
	if fact.Quote != "" {
		text += " " + strconv.Quote(fact.Quote)
	}
	return text
}

func linesOf(facts []pageFact) (lines []string) {
	for _, fact := range facts {
		lines = append(lines, fact.String())
	}
	return lines
}

// firstFew returns at most maxListed items and, if there are more, a line that says so.
func firstFew[T any](items []T, noun string) (few []T, more []string) {
	if len(items) <= maxListed {
		return items, nil
	}
	return items[:maxListed:maxListed], []string{fmt.Sprintf("Not shown: %s. %s", display.Count(len(items)-maxListed, "more "+noun), seeAll)}
}

// rosterFacts name each fleet, and say how one succeeds another.
func (f FleetAudit) rosterFacts() (facts []pageFact) {
	for _, own := range f.Fleets {
		entries := display.Number(own.Entries) + " entries"
		if own.Entries == 1 {
			entries = "1 entry"
		}
		text := fmt.Sprintf("%s proved, as of %s, in", entries, timeOrUnknown(own.AsOf))
		facts = append(facts, pageFact{Name: "Fleet id", Code: own.ID.String()}, pageFact{Name: "Its roster", Text: text, Code: own.Path})
		if own.Report.Evidence.SHA256 != "" {
			facts = append(facts, pageFact{Name: "Its SHA-256", Code: own.Report.Evidence.SHA256})
		}
		if own.Succeeds != (anchor.ID{}) {
			const format = "It succeeds the fleet %.8s…, and stands by that one's entries up to number %d. " +
				"Of any later ones, only enrolments count."
			facts = append(facts, pageFact{Name: "Succession", Text: fmt.Sprintf(format, own.Succeeds, own.Last)})
		}
	}
	for _, id := range f.Request.Fleets.IDs {
		if !slices.ContainsFunc(f.Fleets, func(own *fleet.OwnChain) bool { return own.ID == id }) {
			facts = append(facts, pageFact{Name: "Fleet id", Text: "No roster was handed over for", Code: id.String()})
		}
	}
	return facts
}

// choiceFacts say what the auditor chose that only the audit of a fleet has. addDemands has the rest.
func (f FleetAudit) choiceFacts() []pageFact {
	facts := []pageFact{{Name: "Evidence", Code: f.Request.Evidence}}
	if f.Only != "" {
		facts = append(facts, pageFact{Name: "Only audited", Text: "The machine", Quote: f.Only})
	}
	announced := "The auditor gave no time (--declared-before), so no exception can pass"
	if !f.DeclaredBefore.IsZero() {
		announced = fmt.Sprintf("At %s, says the auditor (--declared-before); what was declared from then on excuses nothing",
			display.Time(f.DeclaredBefore))
	}
	roster := "A fresh one, as by default"
	if !f.Request.Fleets.AsOf.IsZero() {
		roster = fmt.Sprintf("One as of %s or later, as the auditor chose (--fleet-as-of)", display.Time(f.Request.Fleets.AsOf))
	}
	return append(facts, pageFact{Name: "Audit announced", Text: announced}, pageFact{Name: "Roster demanded", Text: roster})
}

// addDemandsTo adds what the auditor demanded and trusted, and which earlier policies the result is known to use.
func (f FleetAudit) addDemandsTo(p *Page) {
	p.addDemands(f.Options)
	p.Facts = append(p.Facts, earlierPolicyFacts(f.reports()...)...)
}

// keyFacts describe one of a machine's keys.
func keyFacts(m *fleet.Machine, key *fleet.Key) []pageFact {
	parts := []string{"enrolled by " + timeOrUnknown(key.Enrolled)}
	if key.AnchoredFirst {
		parts[0] += " (" + markAnchoredFirst + ")"
	}
	if len(m.Chains) > 1 {
		parts = append(parts, fmt.Sprintf("chain %d", key.Chain))
	}
	if key.Job {
		parts = append(parts, "a job")
	}
	if key.Anchored == nil {
		parts = append(parts, "what it has anchored is unknown")
	} else {
		parts = append(parts, display.Count(*key.Anchored, "record")+" anchored")
	}
	if !key.LastAnchor.IsZero() {
		parts = append(parts, "last anchor by "+display.Time(key.LastAnchor))
	}
	if key.Closed {
		parts = append(parts, "closed")
	} else if isOpenJob(key) {
		parts = append(parts, "left open")
	}
	facts := []pageFact{{Name: "Key", Text: strings.Join(parts, "; ") + "; id", Code: key.ID.String()}}
	if key.DID != "" {
		facts = append(facts, pageFact{Name: "Its calls", Text: "Those of", Quote: key.DID})
	}
	if key.With != "" {
		facts = append(facts, pageFact{Name: "Only with", Text: "The party", Quote: key.With})
	}
	if key.Retired != nil {
		text := fmt.Sprintf("By %s, for the reason", timeOrUnknown(key.Retired.Declared))
		facts = append(facts, pageFact{Name: "Retired", Text: text, Quote: key.Retired.Reason})
	}
	return facts
}

// listedKeys describes a machine's keys in order. Of many, it takes those that a reader needs most, and sums up the others.
func listedKeys(m *fleet.Machine) (keys []*fleet.Key, facts []pageFact) {
	concerned := map[anchor.ID]bool{}
	for _, finding := range m.Findings {
		concerned[finding.Install] = true
	}
	for _, e := range m.Exceptions {
		concerned[e.Install] = true
	}
	rank := func(key *fleet.Key) int {
		return slices.Index([]bool{concerned[key.ID], !key.Job, isOpenJob(key), key.AnchoredFirst, true}, true)
	}
	byRank := slices.SortedStableFunc(slices.Values(m.Keys), func(a, b *fleet.Key) int { return cmp.Compare(rank(a), rank(b)) })
	chosen := byRank[:min(len(byRank), maxListed)]
	var jobs, closed int
	for _, key := range m.Keys {
		if slices.Contains(chosen, key) {
			keys = append(keys, key)
			facts = append(facts, keyFacts(m, key)...)
			continue
		}
		if key.Job {
			jobs++
		}
		if key.Closed {
			closed++
		}
	}
	if len(keys) < len(m.Keys) {
		text := fmt.Sprintf("%s (%s, %s closed), and their files. %s",
			display.Count(len(m.Keys)-len(keys), "more key"), display.Count(jobs, "job"), display.Number(closed), seeAll)
		facts = append(facts, pageFact{Name: "Not shown", Text: text})
	}
	return keys, facts
}

// filesOf returns, once each, what was read for the chains of some of a machine's keys.
func filesOf(m *fleet.Machine, keys []*fleet.Key) (files []*audit.Evidence) {
	seen := map[string]bool{}
	for _, key := range keys {
		for _, r := range m.Chains[key.Chain-1].Reports {
			if r.Evidence != nil && !seen[r.Evidence.Path] {
				seen[r.Evidence.Path] = true
				files = append(files, r.Evidence)
			}
		}
	}
	return files
}

// exceptionFact says when an exception was declared and why, and what it leaves of the records.
func (f FleetAudit) exceptionFact(m *fleet.Machine, e *fleet.Exception) pageFact {
	when := "which is not shown to be before the audit was announced"
	if e.Early {
		when = "before the audit was announced"
	} else if f.DeclaredBefore.IsZero() {
		when = "and the auditor has not said when the audit was announced"
	}
	sentences := []string{fmt.Sprintf("Declared by %s, %s.", timeOrUnknown(e.Declared), when)}
	if !isLoss(e) {
		return gapExceptionFact(e, sentences[0])
	}
	say := func(first, last uint64, what string) {
		if first <= last {
			sentences = append(sentences, recordSpan(first, last)+": "+what+".")
		}
	}
	// The exception only says which records were checked. They may have failed that check.
	proved := e.Proved
	for _, r := range m.Chains[m.Key(e.Install).Chain-1].Reports {
		proved = min(proved, r.Matched)
	}
	if m.Omitted > 0 {
		say(1, proved, "proved unchanged, apart from any gap")
	} else {
		say(1, proved, "proved unchanged")
	}
	say(proved+1, e.Proved, "not excused, and not proved")
	say(e.Proved+1, e.After, "said to survive, but not proved")
	say(e.After+1, e.Records, "lost or replaced")
	sentences = append(sentences, "The reason given is")
	return pageFact{Name: fmt.Sprintf("Key %.8s…", e.Install), Text: strings.Join(sentences, " "), Quote: e.Reason}
}

// notProved lists what a reader might wrongly take the verdict to cover (section 9.10 of the specification).
func (f FleetAudit) notProved() []string {
	if len(f.Machines) == 0 {
		return []string{"Anything about any machine, or about its records."}
	}
	lines := []string{
		"That every machine was enrolled, or that a machine has no other id. The roster shows only which ids were enrolled, and when.",
	}
	add := func(applies bool, line string) {
		if applies {
			lines = append(lines, line)
		}
	}
	t := tallyOf(f.Machines)
	add(f.isPartial(), fmt.Sprintf("Anything about the fleet's %s.", display.Count(f.Enrolled-1, "other machine")))
	add(f.DeclaredBefore.IsZero(), "That the organisation chose which ids to enrol before it knew of this audit: no time was given for that.")
	add(t.markedKeys > 0, fmt.Sprintf("For %s %s: that it was not picked from several, after its records were made.",
		display.Count(t.markedKeys, "key"), markAnchoredFirst))
	lines = append(lines, notProvedOfGaps(f.Omitted, f.Since)...)
	add(f.Exceptions > 0, "What the records that an exception excuses once said, or that the reason given for it is true.")
	add(f.Unanchored > 0, fmt.Sprintf("%s: no anchor was there to compare with.", display.Count(f.Unanchored, "unanchored record")))
	add(!f.Request.Fleets.AsOf.IsZero(), "That no machine was enrolled after the roster's as-of time.")
	add(len(f.Options.Policy.Earlier) > 0, notProvedOfHistory)
	add(len(f.Options.TSARoots) > 0, stampProvesNoMore)
	add(len(f.Options.TSARoots) > 0, "A notary's time of the roster's entries. For that, audit the fleet's pack by itself.")
	add(f.Options.Offline && f.Options.MaxLag > 0, postdatingCanBeHidden)
	add(f.Options.Offline, "What has been anchored since each pack was made: the log was not asked.")
	return append(lines, "Whether records were made after a machine's last anchor, and deleted.", neverChecked, notProvedOfWitnesses)
}
