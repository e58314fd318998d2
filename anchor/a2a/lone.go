package a2a

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
)

// A search is how far the store looked for the other side of a lone record.
type search struct {
	// role and party are those of the record that was looked for.
	role  Role
	party string
	// places says where it is not. If the search is not complete, it may be somewhere else.
	places   []string
	complete bool
}

// judgeLoneRecords judges a callId of which no claim has both sides. It says only where
// the other record is not: nothing can show that a call did not happen.
func (c *call) judgeLoneRecords(caller, callee *Entry) {
	searches := make([]search, len(c.claims))
	allComplete := true
	for i, claim := range c.claims {
		searches[i] = c.searchFor(claim)
		allComplete = allComplete && searches[i].complete
	}
	// With nothing left to import, two records that have one party in common are taken for two accounts of one call.
	paired := allComplete && caller != nil && callee != nil
	if paired {
		c.compare(caller.Record, callee.Record, "")
	}
	for i, claim := range c.claims {
		s := searches[i]
		detail := fmt.Sprintf("%sa valid record from the %s is %s", c.which(claim), s.role, strings.Join(s.places, "; and "))
		switch {
		case paired && (claim.caller == caller || claim.callee == callee):
		case c.awaitsKey(s):
			// The record is right there, and has its own finding.
		case !allComplete:
			c.doubt(Unverified, causeNotImported, nil, "%s", detail)
		case s.role == Callee:
			c.add(CallerOnly, nil, nil, "%s", detail)
		default:
			c.add(CalleeOnly, nil, nil, "%s", detail)
		}
	}
}

// awaitsKey reports whether the record that was looked for may be one whose key the store does not know yet.
func (c *call) awaitsKey(s search) bool {
	return slices.ContainsFunc(c.all, func(e *Entry) bool {
		return e.Party == s.party && e.Fault == Unverified && e.Record != nil && e.Record.Role() == s.role
	})
}

// searchFor looks for the side that a claim lacks or, if it has both, for further records of the callee.
func (c *call) searchFor(of *claim) search {
	s := search{role: Callee, party: of.calleeDID}
	if of.caller == nil {
		s = search{role: Caller, party: of.callerDID}
	}
	chains := c.chains[s.party]
	if len(chains) == 0 {
		s.places = []string{"not looked for, as the roster has no install of " + s.party}
		return s
	}
	s.complete = !c.awaitsKey(s)
	for _, chain := range chains {
		place, searched := c.searchIn(chain, of)
		s.places = append(s.places, place)
		s.complete = s.complete && searched
	}
	if c.hasUnread(s.party) {
		s.places = append(s.places, "perhaps among its records with this callId that are too many to read")
		s.complete = false
	}
	return s
}

// searchIn says how much of a chain the store has, and whether that would include the record that is looked for.
func (c *call) searchIn(chain Chain, of *claim) (place string, searched bool) {
	lone := cmp.Or(of.caller, of.callee)
	unnamed := chain.Install == anchor.ID{}
	switch {
	case chain.AsOf.IsZero() && unnamed:
		return "perhaps in a chain that has not been imported", false
	case chain.AsOf.IsZero():
		return fmt.Sprintf("perhaps in the chain of install %s, which has not been imported", chain.Install), false
	case unnamed:
		place = "not among those that it has handed over, complete as of " + stamp(chain.AsOf)
	default:
		place = fmt.Sprintf("not among the first %d records of install %s, complete as of %s", chain.Records, chain.Install, stamp(chain.AsOf))
	}
	// The signer's clock may be behind, so the call is known to be over only once the record has its anchor.
	over := cmp.Or(lone.AnchoredBy, endOf(lone.Record)).Truncate(time.Second)
	// Witnesses give whole seconds, so a call that ended in the second of an import may have come after it.
	if !of.twoSided() && !endOf(lone.Record).Before(over) {
		over = over.Add(time.Second)
	}
	tooEarly := cmp.Or(chain.SearchedUntil, chain.AsOf).Before(over)
	switch {
	case tooEarly && chain.AsOf.Before(over):
		return place + ", which may be before the call was anchored", false
	case tooEarly:
		return place + ", but perhaps among those that were waiting for an anchor", false
	case chain.Logged > chain.Records && !lone.AnchoredBy.Before(c.Due):
		return place + ", but perhaps among those that were anchored since", false
	}
	return place, true
}
