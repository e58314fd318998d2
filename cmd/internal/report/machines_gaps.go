package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// This file describes an anchored fleet's gaps, and lists its exceptions (section 10.7 of the specification).

const onlyTheirWord = "The reason is only the organisation's word."

// gapsOf returns the gaps of all a machine's chains, in no order.
func gapsOf(m *fleet.Machine) (gaps []audit.Gap) {
	for _, chain := range m.Chains {
		gaps = append(gaps, chain.Gaps...)
		for _, r := range chain.Reports {
			gaps = append(gaps, r.Gaps...)
		}
	}
	return gaps
}

// A gapSource is a file with gaps, or a chain of which nothing was handed over. Its name tells it from a machine's others.
type gapSource struct {
	name string
	gaps []audit.Gap
}

func gapSourcesOf(m *fleet.Machine) (sources []gapSource) {
	for i, chain := range m.Chains {
		name := ""
		if len(m.Chains) > 1 {
			name = fmt.Sprintf(" in chain %d", i+1)
		}
		if len(chain.Gaps) > 0 {
			sources = append(sources, gapSource{name, chain.Gaps})
		}
		for copyNumber, r := range chain.Reports {
			source := gapSource{name, r.Gaps}
			if len(chain.Reports) > 1 {
				source.name += fmt.Sprintf(" (copy %d)", copyNumber+1)
			}
			if len(r.Gaps) > 0 {
				sources = append(sources, source)
			}
		}
	}
	return sources
}

func (s gapSource) facts(most int) []pageFact {
	facts := gapFacts(s.gaps, most)
	for i := range facts {
		facts[i].Name += s.name
	}
	return facts
}

// listedGaps describes a machine's gaps for a person. Of many chains, such as a thousand old jobs, it takes those with a finding first.
func listedGaps(m *fleet.Machine) (facts []pageFact) {
	var unexcused, excused []gapSource
	for _, source := range gapSourcesOf(m) {
		if slices.ContainsFunc(source.gaps, func(g audit.Gap) bool { return !isExcused(g) }) {
			unexcused = append(unexcused, source)
		} else {
			excused = append(excused, source)
		}
	}
	sources := append(unexcused, excused...)
	for _, source := range sources[:min(len(sources), maxListed)] {
		facts = append(facts, source.facts(maxGapsInText)...)
	}
	if len(sources) > maxListed {
		text := fmt.Sprintf("The gaps of %s. %s", display.Count(len(sources)-maxListed, "more chain"), seeAll)
		facts = append(facts, pageFact{Name: "Not shown", Text: text})
	}
	return facts
}

// rotatedFilesOf names the files of those of a machine's logs that rotate.
func rotatedFilesOf(m *fleet.Machine) (facts []pageFact) {
	seen := map[string]bool{}
	for _, chain := range m.Chains {
		for _, r := range chain.Reports {
			if len(r.Files) > 0 && !seen[r.Evidence.Path] {
				seen[r.Evidence.Path] = true
				facts = append(facts, rotatedFileFacts(r)...)
			}
		}
	}
	return facts
}

// declaredAs writes what some exceptions say of records, such as "lost" or "erased or expired".
func declaredAs(exceptions []*fleet.Exception) string {
	var words []string
	for _, e := range exceptions {
		switch e.Kind {
		case roster.KindErased:
			words = appendOnce(words, "erased")
		case roster.KindRetain:
			words = appendOnce(words, "expired")
		default:
			words = appendOnce(words, "lost")
		}
	}
	slices.Sort(words)
	return strings.Join(words, " or ")
}

func isLoss(e *fleet.Exception) bool {
	return e.Kind != roster.KindErased && e.Kind != roster.KindRetain
}

// cautionOn says how little some exceptions prove.
func cautionOn(exceptions ...*fleet.Exception) string {
	if slices.ContainsFunc(exceptions, isLoss) {
		return restoreOrRewrite
	}
	return onlyTheirWord
}

// gapExceptionFact describes an erasure or a retention. declared is the sentence that gives its time.
func gapExceptionFact(e *fleet.Exception, declared string) pageFact {
	records := display.Count(e.Omitted, "record")
	if e.Kind == roster.KindErased {
		text := fmt.Sprintf("%s Erased, and so not shown: %s. The reason given is", declared, records)
		return pageFact{Name: fmt.Sprintf("Erasure for key %.8s…", e.Install), Text: text, Quote: e.Reason}
	}
	text := fmt.Sprintf("%s Expired, and so not shown: %s. The reason given is", declared, records)
	return pageFact{Name: "Retention of " + Age(time.Duration(e.Seconds)*time.Second), Text: text, Quote: e.Reason}
}

// A listedException is an entry that is in force, for one machine or, if it is a retention, for several.
type listedException struct {
	// Machine is the first one's name, and Others says how many more there are, if any.
	Machine, Others string
	Fact            pageFact
}

// listExceptions lists each entry once, as the first line counts them, and says how little they prove.
func (f FleetAudit) listExceptions() (listed []listedException, caution string) {
	var entries []*fleet.Exception
	machines := map[*fleet.Exception][]*fleet.Machine{}
	retentions := map[audit.Exception]*fleet.Exception{}
	for _, m := range f.inOrder() {
		for _, e := range m.Exceptions {
			terms := audit.Exception{Reason: e.Reason, Declared: e.Declared, Seconds: e.Seconds}
			entry := retentions[terms]
			if entry == nil {
				entry = new(*e)
				entries = append(entries, entry)
			} else {
				entry.Omitted += e.Omitted
			}
			if e.Kind == roster.KindRetain {
				retentions[terms] = entry
			}
			machines[entry] = append(machines[entry], m)
		}
	}
	for _, entry := range entries {
		first := machines[entry][0]
		item := listedException{Machine: first.Name, Fact: f.exceptionFact(first, entry)}
		if len(machines[entry]) > 1 {
			item.Others = " and " + display.Count(len(machines[entry])-1, "other")
		}
		listed = append(listed, item)
	}
	return listed, cautionOn(entries...)
}
