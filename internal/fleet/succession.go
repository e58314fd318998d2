package fleet

import (
	"errors"
	"fmt"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
)

// A fleet's key can be lost or stolen. A new fleet then succeeds it, and names the last of its entries that still count in full.

// chainOf returns nil if that fleet's chain was not found.
func (p *Proof) chainOf(id anchor.ID) *OwnChain {
	i := slices.IndexFunc(p.Chains, func(c *OwnChain) bool { return c.ID == id })
	if i < 0 {
		return nil
	}
	return p.Chains[i]
}

func (c *OwnChain) isSuccessor() bool { return c.Succeeds != anchor.ID{} }

// judgeSuccessions holds each successor against the fleet that it names. given are the auditor's ids.
func (p *Proof) judgeSuccessions(given []anchor.ID) {
	for _, successor := range p.Chains {
		if !successor.isSuccessor() {
			continue
		}
		older := p.chainOf(successor.Succeeds)
		switch {
		case !slices.Contains(given, successor.Succeeds):
			successor.doubt(adviceGiveBothFleets, "it succeeds the fleet %s, whose id was not given", successor.Succeeds)
		case older == nil:
			// A finding already says that its chain is missing.
		case older.Report.Anchored < successor.Last:
			successor.doubt(adviceCheckFleetID, "it stands by %s of the fleet %.8s…, which has anchored only %d",
				countEntries(successor.Last), older.ID, older.Report.Anchored)
		case older.Report.Matched >= successor.Last:
			older.allowForThief()
		}
	}
}

func (c *OwnChain) doubt(advice, format string, args ...any) {
	f := audit.Finding{Reason: audit.Untrusted, Detail: fmt.Sprintf(format, args...), Advice: advice}
	c.findings = append(c.findings, aboutRoster(f, c.ID))
}

// allowForThief is for an older fleet whose good entries are all there. Somebody who stole its key may have
// anchored more, which the organisation cannot show. That accuses nobody, but it could hide an enrolment.
func (c *OwnChain) allowForThief() {
	before := len(c.findings)
	c.findings = slices.DeleteFunc(c.findings, func(f audit.Finding) bool {
		return f.Reason == audit.Truncated || f.Reason == audit.Rewritten
	})
	if len(c.findings) == before {
		return
	}
	first, last := c.Report.Matched+1, c.Report.Anchored
	unseen := fmt.Sprintf("entries %d to %d", first, last)
	if first == last {
		unseen = fmt.Sprintf("entry %d", first)
	}
	c.findings = append(c.findings, aboutRoster(audit.Finding{
		Reason: audit.Declared, First: first, Last: last, Advice: adviceUnseenEntries,
		Detail: fmt.Sprintf("its successor disowns %s, which the log holds and nobody shows, and which may enrol other ids", unseen),
	}, c.ID))
}

// foldRosters follows each fleet that succeeds no other to its last successor.
func (p *Proof) foldRosters() error {
	successorOf := map[anchor.ID]*OwnChain{}
	for _, chain := range p.Chains {
		if chain.isSuccessor() {
			successorOf[chain.Succeeds] = chain
		}
	}
	folded := 0
	for _, oldest := range p.Chains {
		if oldest.isSuccessor() && p.chainOf(oldest.Succeeds) != nil {
			continue
		}
		r := &Roster{}
		for chain := oldest; chain != nil; chain = successorOf[chain.ID] {
			r.take(chain, successorOf[chain.ID])
			folded++
		}
		p.Rosters = append(p.Rosters, r)
	}
	if folded < len(p.Chains) && p.Usable() {
		return errors.New("two of these fleets succeed the same one, or they succeed each other; ask their owner which is in use")
	}
	return nil
}

// take adds a fleet's entries. Its successor is nil if it has none.
func (r *Roster) take(chain, successor *OwnChain) {
	r.Chains = append(r.Chains, chain)
	for _, e := range chain.entries {
		if successor != nil && e.place.Number > successor.Last {
			r.ApplyDisowned(e.Entry, e.place)
		} else {
			r.Apply(e.Entry, e.place)
		}
	}
	chain.entries = nil
}
