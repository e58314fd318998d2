package a2a

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/callwire"
)

// DefaultGrace is how long a party has to record a call, unless the [Rules] say otherwise.
const DefaultGrace = time.Hour

// A recorder notes a call that is under way after 30 seconds, and then every 15 minutes.
// However short the grace period, a party that may still be in a call gets the time for its next note.
const (
	timeForFirstNote = time.Minute
	timeForNextNote  = 16 * time.Minute
)

func (r Rules) grace() time.Duration {
	if r.Grace == nil {
		return DefaultGrace
	}
	return max(0, *r.Grace)
}

// judgeProofs holds each proof in a claim's records against the party that signed it.
func (j *judge) judgeProofs(c *claim) {
	for _, holder := range c.records {
		details := j.accountOf(holder.Record).details
		if details == nil || details.Proof == "" || c.proved {
			continue
		}
		// Nearly always the signer has recorded what it signed, and then nothing turns on the signature.
		claims := callwire.PeekClaims(details.Proof)
		if claims != nil && j.hasRecordThatFits(holder, claims) {
			continue
		}
		c.proofState = CheckProof(holder.Record, j.evidence)
		if c.proofState == ProofVerified {
			c.proved = true
			proof, _ := heldProof(holder.Record)
			j.judgeUnkeptProof(c, holder, proof)
		}
	}
}

func otherRole(role Role) Role {
	if role == Caller {
		return Callee
	}
	return Caller
}

// isBy reports whether e is a record that a party made in a role. One whose key is not known is in the party's chain all the same.
func (e *Entry) isBy(party string, role Role) bool {
	isUsable := e.Record != nil && (e.Fault == "" || e.Fault == Unverified)
	return isUsable && e.Party == party && e.Record.Signer() == party && e.Record.Role() == role
}

// hasRecordThatFits reports whether a proof's signer has recorded the call as it signed for it.
func (j *judge) hasRecordThatFits(holder *Entry, proof *callwire.Claims) bool {
	signer, role := counterpartyOf(holder.Record), otherRole(holder.Record.Role())
	for _, e := range j.entries {
		if e.isBy(signer, role) && len(contradictions(j.accountOf(e.Record), proof)) == 0 {
			return true
		}
	}
	if !j.hasUnread(signer) {
		return false
	}
	// A flood of other records must neither hide the one that fits nor stand in for it.
	for r := range j.evidence.Records(holder.Record, role) {
		if len(contradictions(accountOf(r), proof)) == 0 {
			return true
		}
	}
	return false
}

// judgeUnkeptProof deals with a verified proof whose signer has no record that fits it.
func (j *judge) judgeUnkeptProof(c *claim, holder *Entry, proof *callwire.Proof) {
	role := otherRole(holder.Record.Role())
	var other *Entry
	first := slices.IndexFunc(j.entries, func(e *Entry) bool { return e.Counts() && e.isBy(proof.Signer(), role) })
	if first >= 0 {
		other = j.entries[first]
	}
	// A caller uses a callId once, so its other record is proof enough. A callee may have been sent the id twice.
	if other != nil && role == Caller {
		j.addContradiction(other, holder, proof)
		return
	}
	s := j.searchForProved(holder, proof)
	detail := fmt.Sprintf("%sthe %s %s signed for this call, in a proof that the %s's %s holds; a record that fits is %s",
		j.prefixFor(c), role, proof.Signer(), holder.Record.Role(), placeOf(holder), s.describe())
	switch {
	case !s.complete:
		j.addDoubt(Unverified, cmp.Or(s.cause, causeWithinGrace), nil, "%s", detail)
	case other != nil:
		j.addContradiction(other, holder, proof)
	default:
		j.add(Suppressed, nil, nil, "%s", detail)
		j.findings[len(j.findings)-1].Party = proof.Signer()
	}
}

func (j *judge) addContradiction(e, holder *Entry, proof *callwire.Proof) {
	fields := contradictions(j.accountOf(e.Record), &proof.Claims)
	j.add(Equivocation, e, fields, "the %s's %s differs in %s from the proof that it signed in the call, which %s holds",
		e.Record.Role(), placeOf(e), strings.Join(fields, ", "), placeOf(holder))
}

// searchForProved looks for the record that a proof's signer owes, and allows it the grace period to write that.
func (j *judge) searchForProved(holder *Entry, proof *callwire.Proof) search {
	s := newSearch(holder, otherRole(holder.Record.Role()))
	// The holder may have kept the proof for years, until its signer's record had expired.
	s.began = earlierOf(s.began, signedAt(&proof.Claims))
	// Witnesses give whole seconds, so even without a grace period the chains have to be from a later one.
	s.until = holder.AnchoredBy.Add(max(j.grace(), time.Second))
	if mayGoOn(holder.Record, proof) {
		s.until = laterOf(s.until, earlierOf(proof.Time, holder.AnchoredBy).Add(timeForFirstNote))
	}
	s.tooSoon = "is before the grace period ends at " + formatTime(s.until)
	j.allowForOpenNote(&s)
	if with := j.evidence.EnrolledWith(s.party, proof.Install); with != holder.Party {
		s.alsoWith = with
	}
	j.searchChains(&s)
	if s.alsoWith != "" {
		s.places = append(s.places, fmt.Sprintf("the proof names install %s, which is enrolled for calls with another party", proof.Install))
	}

	if holder.AnchoredBy.IsZero() {
		s.doubt("perhaps still to come, as no receipt says when the grace period began")
	}
	if _, lacksEvidence := j.evidence.(noEvidence); lacksEvidence {
		s.doubt("perhaps still to come, as the party's notes of open calls were not read")
	}
	// A fleet's roster is proved to be whole, so no install that a proof names can add to it.
	hasFleet := slices.ContainsFunc(j.chains[s.party], func(chain Chain) bool { return !chain.RosterAsOf.IsZero() })
	namesAnother := proof.Install != (anchor.ID{}) && !j.evidence.OnRoster(s.party, proof.Install)
	if namesAnother && hasFleet {
		s.places = append(s.places, fmt.Sprintf("the proof names install %s, which the party's fleet does not enrol", proof.Install))
	} else if namesAnother {
		s.doubt(fmt.Sprintf("perhaps in install %s, which the proof names and the roster does not give to that party", proof.Install))
		s.cause = causeNotImported
	}
	return s
}

// signedAt returns a proof's time, unless that is one which no honest party signs for its callId. Then it is the id's.
func signedAt(proof *callwire.Claims) time.Time {
	if isBeforeItsID(proof) {
		return timeOfCallID(proof.CallID)
	}
	return proof.Time
}

// isBeforeItsID reports whether claims are dated well before their own callId was made. A recorder signs no such
// claims, so a caller cannot get them from an honest callee by choosing an id from the future.
func isBeforeItsID(claims *callwire.Claims) bool {
	made := timeOfCallID(claims.CallID)
	return !made.IsZero() && made.Sub(claims.Time) > proofWindow
}

// timeOfCallID returns the time in a UUID of version 7, and zero for any other id.
func timeOfCallID(callID string) time.Time {
	id, err := uuid.Parse(callID)
	if err != nil || id.Version() != 7 || id.String() != callID {
		return time.Time{}
	}
	return time.Unix(id.Time().UnixTime())
}

// mayGoOn reports whether neither a proof nor its holder says that the call has ended.
func mayGoOn(holder *Record, proof *callwire.Proof) bool {
	_, response := holder.Times()
	return proof.Status == "" && (response.IsZero() || isCut(seenOfCall(holder)))
}

func earlierOf(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func laterOf(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
