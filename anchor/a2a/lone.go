package a2a

import (
	"cmp"
	"fmt"

	"github.com/anchorlog/anchorlog/internal/callwire"
)

// judgeLoneRecords judges a callId of which no claim has both sides. It says only where
// the other record is not: nothing can show that a call did not happen.
func (j *judge) judgeLoneRecords(caller, callee *Entry) {
	if len(j.claims) == 1 && j.isOneSided(j.claims[0]) {
		known := cmp.Or(caller, callee).Record
		j.add(OneSided, nil, nil,
			"this is only the %s's word, as the other side does not record calls and is not on the roster", known.Role())
		return
	}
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
		if c.proofState != "" {
			detail += fmt.Sprintf("; the proof that is said to be the %s's %s", s.role, c.proofState.Describe())
		}
		switch {
		case c.proved:
			// The proof has a finding, which says more.
		case paired && (c.caller == caller || c.callee == callee):
			// The record has just been compared with its other side.
		case j.awaitsKey(s):
			// The other side is among the entries, and has a finding of its own.
		case !allComplete:
			j.addDoubt(Unverified, cmp.Or(s.cause, causeNotImported), nil, "%s", detail)
		case isRecovered(seenOfCall(s.known.Record)):
			j.addDoubt(Unverified, causeRecovered, nil, "%s; the %s recorded the call after a crash, and does not claim that it took place",
				detail, s.known.Record.Role())
		case s.role == Callee && j.accountOf(s.known.Record).sawNoResponse():
			j.add(OneSided, nil, nil, "this is only the caller's word, and it claims no response; %s", detail)
		case s.role == Callee:
			j.add(CallerOnly, nil, nil, "%s", detail)
		default:
			j.add(CalleeOnly, nil, nil, "%s", detail)
		}
	}
}

// isOneSided reports whether a sole claim is about a side that takes no part in recording.
// That is only the recorded side's word, so it does not count for a party that is on the roster.
func (j *judge) isOneSided(c *claim) bool {
	known := cmp.Or(c.caller, c.callee).Record
	other := counterpartyOf(known)
	details := seenOfCall(known)
	saysSo := other == callwire.Anonymous || (details != nil && details.OneSided && details.Proof == "")
	return saysSo && len(j.chains[other]) == 0
}

// counterpartyOf returns the DID of the side that did not sign a record.
func counterpartyOf(r *Record) string {
	if r.Role() == Caller {
		return r.CalleeDID
	}
	return r.CallerDID
}
