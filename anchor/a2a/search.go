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
	// known is the other side's record. role and party are those of the record that is looked for.
	known *Entry
	role  Role
	party string
	// alsoWith is another counterparty whose chains are searched too, since the party's proof names one of them.
	alsoWith string
	// began is the earliest time at which the call may have begun.
	began time.Time
	// until is the time as of which the chains have to be complete. tooSoon goes on from "an earlier time, which".
	until   time.Time
	tooSoon string

	// places has a phrase for each chain, which says that the record is not there or that it may be.
	places []string
	// complete says that there is nowhere else that the record could be.
	complete bool
	// cause is set if there is a more likely one for that doubt than a missing import.
	cause string
}

func newSearch(known *Entry, role Role) search {
	began, _ := known.Record.Times()
	if !known.AnchoredBy.IsZero() {
		began = earlierOf(began, known.AnchoredBy)
	}
	return search{known: known, role: role, party: counterpartyOf(known.Record), began: began, complete: true}
}

// describe returns words that go on from "the record is".
func (s *search) describe() string { return strings.Join(s.places, "; and ") }

// doubt adds a place in which the record may be.
func (s *search) doubt(place string) {
	s.places = append(s.places, place)
	s.complete = false
}

// covers reports whether the record may be in a chain. A chain without an install stands for all that are kept for others.
func (s *search) covers(chain Chain) bool {
	isNamedByProof := s.alsoWith != "" && (chain.With == s.alsoWith || chain.Install == anchor.ID{})
	return chain.MayHold(s.known.Party) || isNamedByProof
}

// awaitsKey reports whether the record that was looked for may be one whose key the store does not know yet.
func (j *judge) awaitsKey(s search) bool {
	return slices.ContainsFunc(j.entries, func(e *Entry) bool {
		return e.Party == s.party && e.Fault == Unverified && e.Record != nil && e.Record.Role() == s.role
	})
}

// searchFor looks for the side that a claim lacks or, if it has both, for further records of the callee.
func (j *judge) searchFor(c *claim) search {
	known := cmp.Or(c.caller, c.callee)
	s := newSearch(known, otherRole(known.Record.Role()))
	// The signer's clock may be behind, so the call is known to be over only once the record has its anchor.
	s.until = cmp.Or(known.AnchoredBy, endOf(known.Record)).Truncate(time.Second)
	// Witnesses give whole seconds, so a call that ended in the second of an import may have come after it.
	if !c.twoSided() && !endOf(known.Record).Before(s.until) {
		s.until = s.until.Add(time.Second)
	}
	s.tooSoon = "may be before the call was anchored"
	if j.Secondhand && j.grace() > 0 {
		s.until = s.until.Add(j.grace())
		s.tooSoon = "is before the grace period ends at " + formatTime(s.until)
	}
	// A party that has recorded the call had noted it for that record's sake.
	if !c.twoSided() {
		j.allowForOpenNote(&s)
	}
	j.searchChains(&s)
	if j.awaitsKey(s) {
		s.complete = false
	}
	if j.hasUnread(s.party) {
		s.doubt("perhaps among its records with this callId that are too many to read")
	}
	return s
}

// allowForOpenNote gives the party the grace period from its last note that the call was under way.
func (j *judge) allowForOpenNote(s *search) {
	anchoredBy, noted := j.evidence.LastOpenNote(s.known.Record, s.role)
	if !noted {
		return
	}
	if anchoredBy.IsZero() {
		s.doubt("perhaps still to come, as the party has noted that the call was under way")
		return
	}
	until := anchoredBy.Add(max(j.grace(), timeForNextNote))
	if until.After(s.until) {
		s.until = until
		s.tooSoon = fmt.Sprintf("is before %s, when the grace period after its note that the call was under way ends", formatTime(until))
		s.cause = causeUnderWay
	}
}

// searchChains goes through those of the party's chains in which the record belongs.
func (j *judge) searchChains(s *search) {
	all := j.chains[s.party]
	if len(all) == 0 {
		s.doubt("not looked for, as the roster has no install of " + s.party)
		s.cause = causeNotImported
		return
	}
	chains := slices.DeleteFunc(slices.Clone(all), func(chain Chain) bool { return !s.covers(chain) })
	if len(chains) == 0 && all[0].rosterEndsBefore(s.until) {
		s.doubt("perhaps in an install that the store's copy of the party's roster lacks")
	} else if len(chains) == 0 {
		s.places = append(s.places, "in no chain, as the party's fleet enrols none for calls with "+s.known.Party)
	}
	// A call whose record has no details is judged as it was before there were notes.
	notesMatter := seenOfCall(s.known.Record) != nil
	for _, chain := range chains {
		place, searched := j.searchIn(chain, s)
		if searched && chain.NotesUnread && notesMatter {
			place += ", but perhaps still to come, as the chain's notes of open calls were not read"
			searched = false
			s.cause = causeNotesUnread
		}
		if gap, ok := j.gapThatMayHold(chain, s.began); ok {
			place = "perhaps among records that the store lacks, and that " + gap.Why(j.Before) + "; otherwise it is " + place
			searched = false
			s.cause = causeGap
		}
		if !searched && !chain.MayHold(s.known.Party) {
			s.cause = cmp.Or(s.cause, causeOtherChain)
		}
		s.places = append(s.places, place)
		s.complete = s.complete && searched
	}
}

// searchIn says how much of a chain the store has, and whether that would include the record that is looked for.
func (j *judge) searchIn(chain Chain, s *search) (place string, searched bool) {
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

	searchedTooSoon := cmp.Or(chain.SearchedUntil, chain.AsOf).Before(s.until)
	withinGrace := !s.known.AnchoredBy.Before(j.Due)
	switch {
	case searchedTooSoon && chain.AsOf.Before(s.until):
		return place + ", which " + s.tooSoon, false
	case searchedTooSoon:
		return place + ", but perhaps among those that were waiting for an anchor", false
	case chain.rosterEndsBefore(s.until):
		return place + ", but perhaps in an install that the store's copy of the party's roster lacks", false
	case chain.Logged > chain.Records && withinGrace:
		return place + ", but perhaps among those that were anchored since", false
	}
	return place, true
}
