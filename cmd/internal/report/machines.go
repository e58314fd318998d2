package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

// This file has the verdicts and the sums that all forms of an anchored fleet's report share.

// A FleetAudit is the audit of an anchored roster, with what the auditor asked for.
type FleetAudit struct {
	*fleet.Result
	Request fleet.Request
	Options audit.Options
}

// verdict is the word that opens the report. An OK that proves no record must not read as a clean bill of health.
func (f FleetAudit) verdict() string {
	if f.OK && f.Proved == 0 {
		return verdictNotAudited
	}
	return Verdict(f.Reason)
}

// isPartial reports whether the auditor left some of the roster's machines out.
func (f FleetAudit) isPartial() bool { return f.Only != "" && f.Enrolled > 1 }

// headline follows the verdict. It holds no stranger's text.
func (f FleetAudit) headline() string {
	switch {
	case !f.RosterProved:
		return "the roster could not be proved, so no machine was checked"
	case f.Enrolled == 0:
		return fmt.Sprintf("the fleet has enrolled no machine as of %s, so nothing was audited", timeOrUnknown(f.AsOf))
	case len(f.Machines) == 0:
		return "the evidence is not that of the machine named, so no machine was checked"
	}
	t := tallyOf(f.Machines)
	parts := []string{f.describePassing(t)}
	add := func(n uint64, format string, args ...any) {
		if n > 0 {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	if !f.isPartial() {
		add(t.failed, "%s failed", display.Number(t.failed))
		add(t.open, "%s not established", display.Number(t.open))
	}
	others := uint64(len(f.otherFindings()))
	add(others, "%s about the roster or the files", display.Count(others, "finding"))
	add(f.Proved, "%s proved", display.Count(f.Proved, "record"))
	add(f.Omitted, "%s not shown", display.Count(f.Omitted, "record"))
	add(f.Unanchored, "%s unanchored", display.Count(f.Unanchored, "record"))
	unstamped := unstampedIn(f.reports()...)
	add(unstamped, "no notary's time for %s", display.Count(unstamped, "record"))
	add(t.later, "%s anchored since, and not checked", display.Count(t.later, "record"))
	add(t.idle, "nothing anchored by %s", display.Count(t.idle, "machine"))
	if f.verdict() == verdictNotAudited {
		parts = append(parts, "no record is proved")
	}
	return strings.Join(parts, "; ")
}

func (f FleetAudit) describePassing(t machineTally) string {
	text := fmt.Sprintf("%s of %s pass", display.Number(t.passed), display.Count(f.Enrolled, "machine"))
	switch {
	case f.isPartial() && t.passed == 1:
		text = fmt.Sprintf("only 1 of %s was audited, and it passes", display.Count(f.Enrolled, "machine"))
	case f.isPartial():
		text = fmt.Sprintf("only 1 of %s was audited, and it does not pass", display.Count(f.Enrolled, "machine"))
	case t.passed == 1 || f.Enrolled == 1:
		text += "es"
	}
	if f.AsOf.IsZero() {
		return text + " as of an unknown time" + forPeriod(f.Since) + f.withExceptions()
	}
	return text + " as of " + display.Time(f.AsOf) + forPeriod(f.Since) + f.withExceptions()
}

// withExceptions ends a verdict, which must never be shown without their number.
func (f FleetAudit) withExceptions() string {
	if f.Exceptions == 0 {
		return ""
	}
	return ", with " + display.Count(f.Exceptions, "exception")
}

// otherFindings are those about the roster, and about files that are no machine's.
func (f FleetAudit) otherFindings() (findings []audit.Finding) {
	for _, finding := range f.Findings {
		if finding.Machine == "" {
			findings = append(findings, finding.Finding)
		}
	}
	return findings
}

// inOrder returns the machines gravest first. Of those that simply pass, the ones with a remark come first.
func (f FleetAudit) inOrder() []*fleet.Machine {
	var first, last []*fleet.Machine
	for _, m := range f.GravestFirst() {
		if isUnremarkable(m) {
			last = append(last, m)
		} else {
			first = append(first, m)
		}
	}
	return append(first, last...)
}

func isUnremarkable(m *fleet.Machine) bool { return m.OK && len(remarksOn(m)) == 0 }

// A machineTally sums up some machines. idle ones have anchored no record, and later records were anchored after their packs were made.
type machineTally struct {
	passed, failed, open, idle  uint64
	markedKeys, openJobs, later uint64
}

func tallyOf(machines []*fleet.Machine) (t machineTally) {
	for _, m := range machines {
		switch {
		case m.OK:
			t.passed++
		case m.Reason.Wrong():
			t.failed++
		default:
			t.open++
		}
		if isIdle(m) {
			t.idle++
		}
		for _, key := range m.Keys {
			if key.AnchoredFirst {
				t.markedKeys++
			}
			if isOpenJob(key) {
				t.openJobs++
			}
		}
		for _, chain := range m.Chains {
			t.later += missingFromAllCopies(chain)
		}
	}
	return t
}

// missingFromAllCopies is how many of a chain's records were anchored after the newest of its packs was made.
func missingFromAllCopies(chain *fleet.Chain) uint64 {
	if len(chain.Reports) == 0 {
		return 0
	}
	return missingSince(slices.MinFunc(chain.Reports, func(a, b *audit.Report) int { return cmp.Compare(missingSince(a), missingSince(b)) }))
}

func mayHaveRecords(key *fleet.Key) bool { return key.Anchored == nil || *key.Anchored > 0 }

// isIdle reports whether the machine is known to have anchored no record.
func isIdle(m *fleet.Machine) bool {
	return m.Proved == 0 && !slices.ContainsFunc(m.Keys, mayHaveRecords)
}

func isOpenJob(key *fleet.Key) bool {
	if !key.Job || key.Closed || key.Retired != nil || key.Anchored == nil {
		return false
	}
	return *key.Anchored > 0 || !key.LastAnchor.IsZero()
}

// remarksOn lists, in a few words each, what a machine's verdict does not tell.
func remarksOn(m *fleet.Machine) (remarks []string) {
	add := func(n uint64, noun, rest string) {
		if n > 0 {
			remarks = append(remarks, display.Count(n, noun)+rest)
		}
	}
	t := tallyOf([]*fleet.Machine{m})
	add(uint64(len(m.Exceptions)), "exception", "")
	add(m.Omitted, "record", " not shown")
	add(m.Unanchored, "record", " unanchored")
	add(t.later, "record", " anchored since, and not checked")
	add(t.openJobs, "job", " left open")
	add(t.markedKeys, "key", " "+markAnchoredFirst)
	if t.idle > 0 {
		remarks = append(remarks, "has anchored nothing")
	}
	if len(m.Notes) > 0 && len(remarks) == 0 {
		remarks = append(remarks, display.Count(len(m.Notes), "note"))
	}
	return remarks
}

// machineSummary is the last cell of a machine's row.
func machineSummary(m *fleet.Machine) string {
	var parts []string
	switch {
	case len(m.Chains) > 1:
		parts = append(parts, display.Count(len(m.Keys), "key")+" in "+display.Count(len(m.Chains), "chain"))
	case len(m.Keys) > 1:
		parts = append(parts, display.Count(len(m.Keys), "key"))
	case m.Keys[0].Anchored == nil:
		parts = append(parts, "what it has anchored is unknown")
	case !isIdle(m):
		parts = append(parts, display.Count(*m.Keys[0].Anchored, "record")+" anchored")
	}
	switch {
	case !slices.ContainsFunc(m.Keys, func(key *fleet.Key) bool { return key.Retired == nil }):
		parts = append(parts, "retired")
	case !slices.ContainsFunc(m.Keys, func(key *fleet.Key) bool { return !key.Closed }):
		parts = append(parts, "closed")
	}
	return strings.Join(append(parts, remarksOn(m)...), "; ")
}

// machineCount writes one of a machine's Counts, which is unknown if a lookup is missing.
func machineCount(m *fleet.Machine, n uint64, format func(uint64) string) string {
	if slices.ContainsFunc(m.Chains, func(chain *fleet.Chain) bool { return chain.AsOf.IsZero() }) {
		return unknownValue
	}
	return format(n)
}

// lastAnchorOf is unknown if any key's is, since that one could be the latest.
func lastAnchorOf(m *fleet.Machine) string {
	isUndated := func(key *fleet.Key) bool { return key.LastAnchor.IsZero() && (mayHaveRecords(key) || key.Closed) }
	switch {
	case slices.ContainsFunc(m.Keys, isUndated):
		return unknownValue
	case m.LastAnchor.IsZero():
		return "none"
	}
	return display.Time(m.LastAnchor)
}

// advice is that of all findings, without repeats.
func (f FleetAudit) advice() []string {
	all := &audit.Report{}
	for _, finding := range f.Findings {
		all.Findings = append(all.Findings, finding.Finding)
	}
	return adviceOf(all)
}
