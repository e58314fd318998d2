package store

import (
	"slices"
	"sort"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/verdict"
)

// A Verdict is what a check found.
type Verdict struct {
	OK bool `json:"ok"`
	// Reason is that of the gravest finding, unless the verdict is OK.
	Reason a2a.Reason `json:"reason,omitempty"`
	// Findings are gravest first. Counts has their number by reason, with those that a limit left out.
	Findings []a2a.Finding         `json:"findings"`
	Counts   map[a2a.Reason]uint64 `json:"counts"`
	// OneSided counts the calls that are only one party's word, as the other side does not record or never got the request.
	// They have no finding: they fail no check, and a released client takes a reason that it does not know for an accusation.
	OneSided uint64 `json:"oneSided,omitempty"`
	// MatchedInPart counts those of the matched calls that leave something to one side's word.
	MatchedInPart uint64 `json:"matchedInPart,omitempty"`
}

func newVerdict() Verdict {
	return Verdict{OK: true, Findings: []a2a.Finding{}, Counts: map[a2a.Reason]uint64{}}
}

// add counts a finding, and lists it if it is among the first limit of its reason.
func (v *Verdict) add(f a2a.Finding, limit int) {
	if f.Reason == a2a.OneSided {
		v.OneSided++
		return
	}
	if f.MatchedInPart() {
		v.MatchedInPart++
	}
	v.Reason = verdict.Merge(v.Reason, f.Reason)
	v.OK = v.Reason == ""
	v.Counts[f.Reason]++
	if v.Counts[f.Reason] > uint64(limit) {
		return
	}
	// It goes after those that are as grave, so that findings of one reason stay in the order in which they arose.
	firstMilder := sort.Search(len(v.Findings), func(i int) bool { return v.Findings[i].Reason.Compare(f.Reason) > 0 })
	v.Findings = slices.Insert(v.Findings, firstMilder, f)
}

// Merge adds another verdict's findings.
func (v *Verdict) Merge(other Verdict) {
	v.Reason = verdict.Merge(v.Reason, other.Reason)
	v.OK = v.Reason == ""
	v.OneSided += other.OneSided
	v.MatchedInPart += other.MatchedInPart
	for reason, n := range other.Counts {
		v.Counts[reason] += n
	}
	v.Findings = append(v.Findings, other.Findings...)
	slices.SortStableFunc(v.Findings, func(a, b a2a.Finding) int { return a.Reason.Compare(b.Reason) })
}

// pairOne returns the verdict on the entries of one call.
func (snap *snapshot) pairOne(entries []a2a.Entry, chains []a2a.Chain, rules a2a.Rules) Verdict {
	v := newVerdict()
	for f := range a2a.PairWith(snap.evidence, slices.Values([][]a2a.Entry{entries}), chains, rules) {
		v.add(f, DefaultLimit)
	}
	return v
}
