package a2a

import (
	"fmt"
	"slices"
	"time"
)

// Gaps are the anchored records of a chain that were not searched, because no evidence showed them.
type Gaps struct {
	Runs []Gap `json:"runs"`
}

// A Gap is one run of such records. First and Last are 0 for a reader who may not learn the chain's size.
type Gap struct {
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	// By is a time by which its records were anchored.
	By time.Time `json:"by"`
	// Excuse is "period", "retention" or "erasure", as in an audit.
	Excuse string `json:"excuse"`
	// ExcusedFrom is when the party's fleet had declared the excuse and, for a retention,
	// the records had expired. It is zero for a period, which the party does not choose.
	ExcusedFrom time.Time `json:"excusedFrom,omitzero"`
}

const causeGap = "The party has erased records or let them expire, or only a period was imported. " +
	"Import an older pack that still has them, if anybody kept one."

// ExcusedBefore reports whether the excuse is shown to be older than a dispute. Only a period needs no such time.
func (g Gap) ExcusedBefore(dispute time.Time) bool {
	return g.ExcusedFrom.IsZero() || g.ExcusedFrom.Before(dispute.Truncate(time.Second))
}

// Why returns words that go on from "records that". dispute is when the dispute began, or zero.
func (g Gap) Why(dispute time.Time) string {
	if g.ExcusedFrom.IsZero() {
		return "were anchored by " + formatTime(g.By) + ", before the period that was imported"
	}
	why := fmt.Sprintf("the party's declared %s excuses from %s", g.Excuse, formatTime(g.ExcusedFrom))
	switch {
	case dispute.IsZero():
		return why + ", when it may have had a motive"
	case g.ExcusedBefore(dispute):
		return why + ", before the dispute began"
	}
	return why + ", which is not before the dispute began"
}

// All returns the runs. g may be nil.
func (g *Gaps) All() []Gap {
	if g == nil {
		return nil
	}
	return g.Runs
}

// leastExcused returns the first gap that is not excused early, or else the first. There has to be one.
func (j *judge) leastExcused(gaps []Gap) Gap {
	return gaps[max(0, slices.IndexFunc(gaps, func(g Gap) bool { return !g.ExcusedBefore(j.Before) }))]
}

// gapThatMayHold returns a gap of the chain in which a record of a call could be.
// Records that were anchored before a call began are not about it.
func (j *judge) gapThatMayHold(chain Chain, began time.Time) (Gap, bool) {
	began = began.Add(-max(j.Skew, witnessSkew))
	gaps := slices.DeleteFunc(slices.Clone(chain.Gaps.All()), func(g Gap) bool { return g.By.Before(began) })
	if len(gaps) == 0 {
		return Gap{}, false
	}
	return j.leastExcused(gaps), true
}

// gapWithNumbers returns a gap just before e in its chain, if those have room for all the numbers that are missing there.
func (j *judge) gapWithNumbers(e *Entry) (Gap, bool) {
	var between []Gap
	var room uint64
	for _, chain := range j.chains[e.Party] {
		for _, g := range chain.Gaps.All() {
			if chain.Install == e.Install && g.First > e.LineBefore && g.Last < e.Line {
				between = append(between, g)
				room += g.Last - g.First + 1
			}
		}
	}
	if room < e.Missing {
		return Gap{}, false
	}
	return j.leastExcused(between), true
}

// mayLack reports whether the record with that number may be in one of the chain's gaps.
func (c Chain) mayLack(number uint64) bool {
	return slices.ContainsFunc(c.Gaps.All(), func(g Gap) bool { return g.Last == 0 || g.First <= number && number <= g.Last })
}
