package a2a

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
)

// A search is how far the store looked for a record that it does not have.
type search struct {
	// role and party are those of the record that was looked for.
	role  Role
	party string
	// places has a phrase for each chain, which says that the record is not there or that it may be.
	places []string
	// complete says that there is nowhere else that the record could be.
	complete bool
	// cause is set if there is a more likely one for that doubt than a missing import.
	cause string
}

// describe returns words that go on from "the record is".
func (s search) describe() string { return strings.Join(s.places, "; and ") }

// judgeLoneRecords judges a callId of which no claim has both sides. It says only where
// the other record is not: nothing can show that a call did not happen.
func (j *judge) judgeLoneRecords(caller, callee *Entry) {
	searches := make([]search, len(j.claims))
	allComplete := true
	for i, c := range j.claims {
		searches[i] = j.searchFor(c)
		allComplete = allComplete && searches[i].complete
	}
	// With nothing left to import, two records that have one party in common are taken for two accounts of one call.
	paired := allComplete && caller != nil && callee != nil
	if paired {
		j.compare(caller.Record, callee.Record, "")
	}
	for i, c := range j.claims {
		s := searches[i]
		detail := fmt.Sprintf("%sa valid record from the %s is %s", j.prefixFor(c), s.role, s.describe())
		switch {
		case paired && (c.caller == caller || c.callee == callee):
			// The record has just been compared with its other side.
		case j.awaitsKey(s):
			// The other side is among the entries, and has a finding of its own.
		case !allComplete:
			j.addDoubt(Unverified, cmp.Or(s.cause, causeNotImported), nil, "%s", detail)
		case s.role == Callee:
			j.add(CallerOnly, nil, nil, "%s", detail)
		default:
			j.add(CalleeOnly, nil, nil, "%s", detail)
		}
	}
}

// awaitsKey reports whether the record that was looked for may be one whose key the store does not know yet.
func (j *judge) awaitsKey(s search) bool {
	return slices.ContainsFunc(j.entries, func(e *Entry) bool {
		return e.Party == s.party && e.Fault == Unverified && e.Record != nil && e.Record.Role() == s.role
	})
}

// searchFor looks for the side that a claim lacks or, if it has both, for further records of the callee.
func (j *judge) searchFor(c *claim) search {
	s := search{role: Callee, party: c.calleeDID}
	if c.caller == nil {
		s = search{role: Caller, party: c.callerDID}
	}
	chains := j.chains[s.party]
	if len(chains) == 0 {
		s.places = []string{"not looked for, as the roster has no install of " + s.party}
		return s
	}
	s.complete = !j.awaitsKey(s)
	for _, chain := range chains {
		place, searched := j.searchIn(chain, c)
		if gap, ok := j.gapThatMayHold(chain, c); ok {
			place = "perhaps among records that the store lacks, and that " + gap.Why(j.Before) + "; otherwise it is " + place
			searched = false
			s.cause = causeGap
		}
		s.places = append(s.places, place)
		s.complete = s.complete && searched
	}
	if j.hasUnread(s.party) {
		s.places = append(s.places, "perhaps among its records with this callId that are too many to read")
		s.complete = false
	}
	return s
}

// searchIn says how much of a chain the store has, and whether that would include the record that is looked for.
func (j *judge) searchIn(chain Chain, c *claim) (place string, searched bool) {
	// A party is not told which installs another has.
	unnamed := chain.Install == anchor.ID{}
	switch {
	case chain.Lost:
		return "perhaps among the records that its party has declared lost", false
	case chain.AsOf.IsZero() && unnamed:
		return "perhaps in a chain that has not been imported", false
	case chain.AsOf.IsZero():
		return fmt.Sprintf("perhaps in the chain of install %s, which has not been imported", chain.Install), false
	case unnamed:
		place = "not among those that it has handed over, complete as of " + formatTime(chain.AsOf)
	default:
		place = fmt.Sprintf("not among the first %d records of install %s, complete as of %s",
			chain.Records, chain.Install, formatTime(chain.AsOf))
	}

	known := cmp.Or(c.caller, c.callee)
	// The signer's clock may be behind, so the call is known to be over only once the record has its anchor.
	overBy := cmp.Or(known.AnchoredBy, endOf(known.Record)).Truncate(time.Second)
	// Witnesses give whole seconds, so a call that ended in the second of an import may have come after it.
	if !c.twoSided() && !endOf(known.Record).Before(overBy) {
		overBy = overBy.Add(time.Second)
	}
	searchedTooSoon := cmp.Or(chain.SearchedUntil, chain.AsOf).Before(overBy)
	withinGrace := !known.AnchoredBy.Before(j.Due)
	switch {
	case searchedTooSoon && chain.AsOf.Before(overBy):
		return place + ", which may be before the call was anchored", false
	case searchedTooSoon:
		return place + ", but perhaps among those that were waiting for an anchor", false
	case chain.rosterEndsBefore(overBy):
		return place + ", but perhaps in an install that the store's copy of the party's roster lacks", false
	case chain.Logged > chain.Records && withinGrace:
		return place + ", but perhaps among those that were anchored since", false
	}
	return place, true
}
