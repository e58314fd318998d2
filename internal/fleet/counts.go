package fleet

import (
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// Counts add up the records that were handed over. A file that serves an old and a new chain counts once, and so
// does a chain of which there are several copies. A file counts for nothing if one of its chain's lookups is missing.
type Counts struct {
	// Proved records are shown, and as they were anchored. Unanchored ones follow the last anchor, so nothing vouches for them.
	Proved     uint64 `json:"proved"`
	Unanchored uint64 `json:"unanchored"`
	// Omitted records are in gaps, excused or not, or are those of a chain that was too old to be handed over.
	Omitted uint64 `json:"omitted,omitempty"`
}

func (c *Counts) add(other Counts) {
	c.Proved += other.Proved
	c.Unanchored += other.Unanchored
	c.Omitted += other.Omitted
}

// countRecords gives the result and its machines their Counts.
func (r *Result) countRecords() {
	// A clone's pack also serves the machine that it was cloned from, to which the clone's own records look unanchored.
	provedIn := map[string]uint64{}
	for _, m := range r.Machines {
		for path, report := range m.bestReports() {
			provedIn[path] = max(provedIn[path], provedBy(report))
		}
	}
	for _, m := range r.Machines {
		m.countRecords(provedIn)
		r.add(m.Counts)
	}
}

func provedBy(r *audit.Report) uint64 { return r.Matched + r.MatchedSince }

// omittedUpTo returns how many of a report's first records are in its gaps.
func omittedUpTo(r *audit.Report, last uint64) uint64 {
	var omitted uint64
	for _, g := range r.Gaps {
		if g.First <= last {
			omitted += min(g.Last, last) - g.First + 1
		}
	}
	return omitted
}

// bestReports returns, by its path, the report that proves most of each file. To an older chain, the newer one's records look unanchored.
func (m *Machine) bestReports() map[string]*audit.Report {
	best := map[string]*audit.Report{}
	for _, chain := range m.Chains {
		for _, r := range chain.Reports {
			if r.Evidence == nil || r.AsOf.IsZero() {
				continue
			}
			other := best[r.Evidence.Path]
			if other == nil || provedBy(r) >= provedBy(other) {
				best[r.Evidence.Path] = r
			}
		}
	}
	return best
}

// countRecords gives the machine its Counts. provedIn has the most records of each file that any machine's chain proves.
func (m *Machine) countRecords(provedIn map[string]uint64) {
	best := m.bestReports()
	survivors := m.survivorsByChain()
	for i, chain := range m.Chains {
		var most Counts
		for _, r := range chain.Reports {
			if r.Evidence == nil || best[r.Evidence.Path] != r {
				continue
			}
			// The survivors of a loss are not proved, but they were anchored, and their exception speaks of them.
			anchored := max(r.Anchored+r.MatchedSince, survivors[i+1], provedIn[r.Evidence.Path])
			most.Proved = max(most.Proved, provedBy(r)-omittedUpTo(r, provedBy(r)))
			most.Omitted = max(most.Omitted, r.Omitted)
			most.Unanchored = max(most.Unanchored, r.Records-min(r.Records, anchored))
		}
		for _, g := range chain.Gaps {
			most.Omitted = max(most.Omitted, g.Last)
		}
		m.add(most)
	}
}

// survivorsByChain returns, by a chain's number, the last record that an exception says has survived.
func (m *Machine) survivorsByChain() map[int]uint64 {
	survivors := map[int]uint64{}
	for _, e := range m.Exceptions {
		if e.Kind != roster.KindLost {
			continue
		}
		number := m.Key(e.Install).Chain
		survivors[number] = max(survivors[number], e.After)
	}
	return survivors
}
